"""New photos on their way to a model, and predictions on their way back."""

import io
import json

import numpy as np
import pytest
from PIL import Image, ImageOps
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

import explorer as ex
from explorer.base.quiet import tf
from explorer.data.pixels import encode_png
from explorer.exporting.writing import import_export
from explorer.runtime.loading.exif import FileBytes, read_orientation
from explorer.runtime.loading.photos import DataFacts, decode_photo
from tests.core.support import column, exported, photo, run_standalone

LETTERBOX = ex.Pipeline([ex.Flip(), ex.Resize(32, 48, "pad"), ex.Normalize()], batch_size=3)
IDS = [900, 7, 2**40]


def encoded(pixels, format, orientation=1, endian="<", **options):
    exif, stream = Image.Exif(), io.BytesIO()
    exif[271], exif[274], exif.endian = "A maker", orientation, endian
    Image.fromarray(pixels).save(stream, format, exif=exif, **options)
    return stream.getvalue()


@pytest.fixture(scope="module")
def coco(tmp_path_factory):
    """Three photos of unequal sizes, two of them stored on their sides."""
    folder, rng = tmp_path_factory.mktemp("coco"), np.random.default_rng(0)
    (folder / "images").mkdir()
    images, annotations = [], []
    for n, (name, turn) in enumerate([("a.jpg", 1), ("b.jpg", 6), ("c.png", 8)]):
        height, width = 150 + 31 * n, 260 - 70 * n
        pixels = photo(*((height, width) if turn == 1 else (width, height)), n)
        (folder / "images" / name).write_bytes(encoded(pixels, "PNG" if n == 2 else "JPEG", turn))
        images.append({"id": IDS[n], "file_name": name, "height": height, "width": width})
        for category in [3, 18, 90][: n + 1]:
            box = rng.uniform(5, 55, 4).tolist()
            annotation = {"image_id": IDS[n], "category_id": category, "bbox": box, "iscrowd": 0}
            annotations.append({**annotation, "id": len(annotations) + 1, "area": box[2] * box[3]})
    categories = [{"id": id, "name": f"class {id}"} for id in (3, 18, 90)]
    whole = {"info": {}, "images": images, "annotations": annotations, "categories": categories}
    (folder / "annotations.json").write_text(json.dumps(whole))
    return folder


@pytest.fixture(scope="module")
def module(coco, tmp_path_factory):
    return import_export(ex.export(LETTERBOX, tmp_path_factory.mktemp("out") / "letterbox", coco))


@pytest.fixture(scope="module")
def evaluated(module):
    (batch,) = module.make_dataset(training=False, split="all", geometry=True, ids=True)
    return batch


def average_precision(module, batches, data, annotations):
    results = []
    for batch in batches:
        boxes = module.boxes_to_source(batch["boxes"], batch["geometry"]).numpy().tolist()
        ids = column([batch], "source_id")
        for id, own, labels in zip(ids, boxes, batch["labels"].numpy(), strict=True):
            results += [
                {
                    "image_id": id,
                    "category_id": data.class_ids[label],
                    "bbox": [x0, y0, x1 - x0, y1 - y0],
                    "score": 1,
                }
                for (x0, y0, x1, y1), label in zip(own, labels, strict=True)
                if label >= 0
            ]
    truth = COCO(annotations)
    truth.dataset.setdefault("info", {})
    scoring = COCOeval(truth, truth.loadRes(results), "bbox")
    scoring.evaluate(), scoring.accumulate(), scoring.summarize()
    return scoring.stats[0]


def test_ground_truth_through_a_letterbox_and_back_scores_1(module, evaluated, coco):
    score = average_precision(module, [evaluated], ex.load(coco), coco / "annotations.json")
    assert score == pytest.approx(1)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("packed", [False, True])
def test_ids_follow_their_samples(module, coco, packed, tmp_path):
    source = ex.pack(coco, tmp_path / "shards") if packed else None
    options = {"training": False, "split": "all", "shuffle": True, "epochs": 2}
    dataset = module.make_dataset(source, ids=True, **options)
    batches = list(dataset)
    names = [name[-5:].decode() for name in column(batches, "name")]
    expected = dict(zip(["a.jpg", "b.jpg", "c.png"], IDS, strict=True))
    assert column(batches, "source_id") == [expected[name] for name in names]
    assert len(names) == 6


def test_preprocess_and_folders_give_what_evaluation_gave(module, evaluated, coco):
    files = sorted((coco / "images").iterdir())
    upright = np.asarray(ImageOps.exif_transpose(Image.open(files[1])))
    for row, image in [(0, files[0]), (1, files[1].read_bytes()), (1, upright), (2, str(files[2]))]:
        one = module.preprocess(image)
        np.testing.assert_allclose(one["image"][0], evaluated["image"][row], atol=1.01 / 255)
        assert abs(np.mean(one["image"][0] - evaluated["image"][row])) < 0.02 / 255
        for key, value in evaluated["geometry"].items():
            np.testing.assert_allclose(one["geometry"][key], value[row : row + 1])
    (batch,) = module.make_dataset(coco / "images", training=False, ids=True)
    np.testing.assert_allclose(batch["image"], evaluated["image"], atol=1e-4)
    assert column([batch], "name") == [b"a.jpg", b"b.jpg", b"c.png"]
    assert module.steps_per_epoch(files, batch_size=2) == 2


@pytest.mark.slow
def test_a_saved_model_preprocesses_bytes_as_evaluation_does(coco, tmp_path):
    steps = [ex.ResizeShorter(20), ex.Normalize()]
    pipeline = ex.Pipeline(steps, fast_jpeg=True, pad_batch=16, batch_size=1, geometry=True)
    module = exported(pipeline, coco, tmp_path)

    @tf.function(input_signature=[tf.TensorSpec([], tf.string)])
    def serve(content):
        batch = module.preprocess(content)
        (back,) = module.masks_to_source(batch["padding_mask"], batch["geometry"])
        corner = module.points_to_source(tf.zeros([1, 2]), batch["geometry"])
        box = module.boxes_to_source(tf.constant([[[0.0, 0, 999, 999]]]), batch["geometry"])
        return batch["image"], back, corner, box

    saved = tf.Module()
    saved.serve = serve
    tf.saved_model.save(saved, str(tmp_path / "model"))
    code = f"""
    import glob, numpy as np, tensorflow as tf
    model = tf.saved_model.load("model")
    for n, path in enumerate(sorted(glob.glob({str(coco / "images" / "*")!r}))):
        np.savez(str(n), *model.serve(tf.io.read_file(path)))
    """
    run_standalone(code, tmp_path)
    for n, batch in enumerate(module.make_dataset(training=False, split="all")):
        image, back, corner, box = np.load(tmp_path / f"{n}.npz").values()
        height, width = 150 + 31 * n, 260 - 70 * n
        np.testing.assert_allclose(image, batch["image"], atol=1.01 / 255)
        assert back.shape == (height, width) and not back.any()
        np.testing.assert_allclose([*corner[0], *box[0, 0]], [0, 0, 0, 0, width, height], atol=1e-3)


@pytest.fixture(scope="module")
def decode():
    signature = [tf.TensorSpec([], tf.string)]
    return tf.function(lambda x: decode_photo(x, DataFacts(4095)), signature, autograph=False)


@pytest.mark.parametrize("format", ["JPEG", "PNG", pytest.param("WEBP", marks=pytest.mark.newest)])
def test_every_orientation_is_pillows(decode, format):
    for turn in range(10):
        content = encoded(photo(9, 14), format, turn, "<>"[turn % 2], lossless=True)
        expected = ImageOps.exif_transpose(Image.open(io.BytesIO(content)))
        np.testing.assert_array_equal(decode(content), expected)


def test_other_modes_are_pillows_or_refused(decode):
    def saved(mode, format):
        Image.fromarray(photo(9, 14)).convert(mode).save(stream := io.BytesIO(), format)
        return stream.getvalue()

    for kind in ["L JPEG", "CMYK JPEG", "P PNG", "RGBA PNG", "1 PNG", "P GIF", "RGB BMP"]:
        content = saved(*kind.split())
        expected = np.asarray(Image.open(io.BytesIO(content)).convert("RGB"), int)
        np.testing.assert_allclose(decode(content), expected, atol="CMYK" in kind)
    for content in [saved("P", "BMP"), saved("RGB", "TIFF"), b""]:
        with pytest.raises(tf.errors.InvalidArgumentError, match="is no JPEG, PNG"):
            decode(content)


def test_damaged_metadata_gives_some_orientation():
    read = tf.function(lambda x: read_orientation(FileBytes(x)), [tf.TensorSpec([], tf.string)])
    rng = np.random.default_rng(0)
    for format in ("JPEG", "PNG", "WEBP") * 40:
        content = np.frombuffer(encoded(photo(4, 4), format, 6), np.uint8).copy()
        content[rng.integers(4, 100, 4)] = rng.choice([0, 255, 128], 4)
        assert 1 <= read(content[: rng.integers(300)].tobytes()) <= 8


@pytest.mark.parametrize("options", [{}, {"value_range": (0, 4095)}])
def test_16_bit_photos_are_read_as_the_data_was(options, tmp_path):
    (tmp_path / "scans").mkdir()
    content = encode_png(np.array([[0, 1000, 4000]], np.uint16))
    (tmp_path / "scans" / "a.png").write_bytes(content)
    found = exported(ex.Pipeline(), ex.load(tmp_path / "scans", **options), tmp_path)
    expected = [[0], [1000], [4000]] if options else [[0] * 3, [62] * 3, [249] * 3]
    assert found.preprocess(content)["image"][0, 0].numpy().tolist() == expected


def test_an_unreadable_photo_is_named(module, coco, tmp_path):
    good, bad = coco / "images" / "a.jpg", tmp_path / "cut short.jpg"
    with pytest.raises(ValueError, match="has no images"):
        module.make_dataset(tmp_path)
    bad.write_bytes(good.read_bytes()[:900])
    with pytest.raises(ValueError, match=r"cut short\.jpg' is missing or cannot be decoded"):
        module.preprocess(bad)
    with pytest.raises(tf.errors.InvalidArgumentError, match=r"cut short\.jpg"):
        list(module.make_dataset([good, bad], training=False))
    with pytest.raises(ValueError, match=r"shape \(3, 20, 20\)"):
        module.preprocess(np.zeros((3, 20, 20)))


# Source pixel (x, y) is shown at (14 - 2y, 2x - 4): turned, doubled, and with two columns cut off.
TURNED = {
    "matrix": np.array([[[0, -2, 14], [2, 0, -4], [0, 0, 1.0]]]),
    "size": np.array([[8, 16]]),
    "source_size": np.array([[5, 6]]),
    **{name: np.array([0]) for name in ("box_format", "keypoints_at", "channels_first")},
    "ignore_id": np.array([255]),
}


def test_masks_and_points_come_back_through_a_turn_and_a_crop(module):
    ids = np.arange(30).reshape(5, 6) + 2**25
    small = np.pad(np.rot90(ids[:, 2:], -1), [[0, 0], [2, 1]])
    expected = np.where(np.arange(6) < 2, 255, ids)
    for shown in (small, small.repeat(2, 0).repeat(2, 1)):
        (back,) = module.masks_to_source(shown[None], TURNED)
        np.testing.assert_array_equal(back, expected)
    places = np.stack(np.meshgrid(np.arange(16) + 0.5, np.arange(8) + 0.5))
    (back,) = module.masks_to_source(places[None], TURNED, channels_first=True, fill=-1)
    np.testing.assert_allclose(back[:, 1, 3], [11, 3], atol=1e-5)
    assert back[:, 1, 0].numpy().tolist() == [-1, -1]
    points = module.points_to_source([[[[11, 3, 2], [0, 0, 0]]]], TURNED)
    np.testing.assert_allclose(points, [[[[3.5, 1.5, 2], [0, 0, 0]]]])
    np.testing.assert_allclose(module.points_to_source([[10.5, 2.5]], TURNED, "centers"), [[3, 1]])


@pytest.mark.parametrize(
    ("name", "shape"),
    [
        ("boxes", (3, 5, 6)),
        ("boxes", (2, 5, 4)),
        ("points", (3, 5, 4)),
        ("points", (6, 5, 2)),
        ("masks", (2, 32, 48)),
        ("masks", (3, 48, 32)),
        ("masks", (3, 5, 32, 48)),
    ],
)
def test_a_prediction_of_the_wrong_shape_is_named(module, evaluated, name, shape):
    with pytest.raises(ValueError, match=rf"{name} has shape . ?{shape[0]},? +{shape[1]}"):
        getattr(module, f"{name}_to_source")(np.zeros(shape), evaluated["geometry"])
