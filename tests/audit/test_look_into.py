import sys

import numpy as np
import pytest

import explorer as ex
from explorer.base.quiet import tf
from tests.audit.exports import imported

IMAGES = np.random.default_rng(0).integers(0, 256, (3, 20, 30, 3), dtype=np.uint8)
XYWH = [[[2, 4, 10, 6], [15, 1, 8, 12]], [], [[5, 5, 20, 10]]]
XYXY = [[[2, 4, 12, 10], [15, 1, 23, 13]], [], [[5, 5, 25, 15]]]
LABELS = [[1, 2], [], [0]]
MASKS = (IMAGES[..., 0] % 3).astype(np.int32)
MEAN, STD = np.float32([0.485, 0.456, 0.406]), np.float32([0.229, 0.224, 0.225])


def ragged():
    boxes = tf.ragged.constant(XYWH, tf.float32, ragged_rank=1, inner_shape=(4,))
    return boxes, tf.ragged.constant(LABELS)


def padded(fill, dtype=tf.float32):
    boxes, labels = ragged()
    return tf.cast(boxes.to_tensor(fill), dtype), labels.to_tensor(fill)


def plain(image=IMAGES, rows=None, mask=MASKS):
    boxes, labels = rows or ragged()
    element = {"image": image, "boxes": boxes, "labels": labels, "mask": mask}
    return tf.data.Dataset.from_tensor_slices(element)


def keras(rows, label_key):
    boxes = {"boxes": rows[0], label_key: tf.cast(rows[1], tf.float32)}
    element = {"images": IMAGES.astype("f"), "bounding_boxes": boxes}
    return tf.data.Dataset.from_tensors({**element, "segmentation_masks": MASKS[..., None]})


FORMS = {
    "unbatched": plain,
    "ragged batches": lambda: plain().ragged_batch(2),
    "padded with -1": lambda: keras(padded(-1), "labels"),
    "padded with 0": lambda: plain(rows=padded(0)).batch(2),
    "keras_cv": lambda: keras(ragged(), "classes"),
    "tuple": lambda: tf.data.Dataset.from_tensors((IMAGES, *padded(-1), MASKS)),
    "0 to 1": lambda: plain(IMAGES / 255),
    "-1 to 1": lambda: plain((IMAGES / 127.5 - 1).astype(np.float16)),
    "normalised, channels first": lambda: plain(
        ((IMAGES / 255 - MEAN) / STD).transpose(0, 3, 1, 2), padded(-1), MASKS[:, None]
    ).batch(3),
    "encoded": lambda: plain([tf.io.encode_png(image) for image in IMAGES]),
    "one-hot mask": lambda: plain(mask=tf.one_hot(MASKS, 3)),
}


def follow_hint(data, dataset=None, make_dataset=lambda **arguments: arguments):
    scope = {"tf": tf, "dataset": dataset, "make_dataset": make_dataset}
    exec(data.source_hint.replace("dataset = ...", ""), scope)
    return scope["batches"]


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_samples_and_a_hint_that_does_too(form):
    dataset = FORMS[form]()
    data = ex.load(dataset, box_format="xywh")
    arguments = follow_hint(data, dataset)
    assert len(data) == 3 and not data.problems and arguments["source_box_format"] == "xywh"
    for i, (sample, whole) in enumerate(zip(data, arguments["source"], strict=True)):
        assert np.array_equal(sample.image, IMAGES[i]) and np.array_equal(sample.mask, MASKS[i])
        assert (sample.boxes.tolist(), sample.labels.tolist()) == (XYXY[i], LABELS[i])
        real = whole["labels"].numpy() >= 0
        assert whole["boxes"].numpy()[real].tolist() == XYWH[i]
        assert np.allclose(whole["image"], IMAGES[i], atol=0.2)
        assert np.array_equal(whole["mask"], MASKS[i])


def test_an_endless_dataset_is_read_up_to_the_limit():
    assert len(ex.load(plain().repeat(), box_format="xywh")) == 64
    data = ex.load(plain().repeat().ragged_batch(4), box_format="xywh", limit=5)
    assert len(data) == 5 and "first 5 samples" in data.notes[0]


def test_dtypes_and_guesses_are_shown():
    dataset = plain((IMAGES / 255).astype(np.float16), padded(-1, tf.bfloat16)).batch(3)
    text = repr(ex.load(dataset.map(lambda e: {**e, "id": 7}), box_format="xywh"))
    for words in ("image float16[3, 20, 30, 3]", "boxes bfloat16[3, 2, 4]", "above 256", "0-1"):
        assert words in text
    assert "3 padding rows" in text and "Not used: id int32" in text


def test_another_box_format_changes_the_boxes_and_the_hint():
    with pytest.warns(ex.ExplorerWarning):
        data = ex.load(plain().repeat(), box_format="rel_xyxy")
    data = data.with_box_format("xywh")
    assert data[0].boxes.tolist() == XYXY[0] and "source_box_format='xywh'" in data.source_hint


def test_a_classification_tuple_with_gray_images_and_one_hot_labels():
    dataset = tf.data.Dataset.from_tensors((IMAGES[:2, ..., 0], tf.one_hot([4, 0], 5)))
    data = ex.load(dataset)
    assert [sample.label for sample in data] == [4, 0]
    assert np.array_equal(data[1].image[..., 2], IMAGES[1, ..., 0])
    assert [int(e["label"]) for e in follow_hint(data, dataset)["source"]] == [4, 0]


def test_unusual_keys_can_be_named_and_stay_text_in_the_hint():
    key = 'x"]\nraise SystemExit #'
    dataset = plain().map(lambda e: {key: e["image"], "a": {"b": e["boxes"]}})
    data = ex.load(dataset, box_format="xywh", layout={"image": key, "boxes": "a/b"})
    assert data[2].boxes.tolist() == XYXY[2]
    assert next(iter(follow_hint(data, dataset)["source"]))["boxes"].shape == (2, 4)


def test_an_export_runs_on_the_whole_dataset_by_following_the_hint(tmp_path):
    dataset = plain().ragged_batch(2)
    data = ex.load(dataset, box_format="xywh", limit=1)
    ex.export(
        ex.Pipeline([ex.Resize(40, 60)], batch_size=3, shuffle=False), tmp_path / "p.py", data
    )
    (batch,) = follow_hint(data, dataset, imported(tmp_path / "p.py").make_dataset)
    assert batch["boxes"][2, 0].numpy().tolist() == [10, 10, 50, 30]


@pytest.mark.parametrize(
    ("make", "settings", "words"),
    [
        (lambda: plain().take(0), {}, "empty"),
        (lambda: tf.data.Dataset.range(3), {}, "which is the image"),
        (lambda: plain(rows=padded(-1)).batch(1).batch(1), {}, "batched at most once"),
        (lambda: plain(["a.jpg"] * 3), {}, "no JPEG"),
        (lambda: plain().map(lambda e: tf.io.read_file("absent.jpg")), {}, "absent.jpg"),
        (plain, {"limit": 0}, "limit is 0"),
        (plain, {"feature": "rgb"}, "no 'rgb'.*image uint8"),
        (plain, {"layout": "coco"}, "layout is 'coco'"),
        (plain, {"split": "train"}, "has none"),
    ],
)
def test_wrong_input_is_explained(make, settings, words):
    with pytest.raises(ex.ExplorerError, match=words):
        ex.load(make(), **settings)


@pytest.fixture(scope="module")
def tfds_folder(tmp_path_factory):
    import tensorflow_datasets as tfds

    class TinyShapes(tfds.core.GeneratorBasedBuilder):
        VERSION = tfds.core.Version("1.0.0")

        def _info(self):
            objects = {
                "bbox": tfds.features.BBoxFeature(),
                "label": tfds.features.ClassLabel(names=["disc", "star"]),
            }
            features = {
                "image": tfds.features.Image(),
                "negative": tfds.features.Image(),
                "objects": tfds.features.Sequence(objects),
            }
            return tfds.core.DatasetInfo(
                builder=self, features=tfds.features.FeaturesDict(features)
            )

        def _split_generators(self, _):
            return {"train": self._generate_examples([0, 1]), "test": self._generate_examples([2])}

        def _generate_examples(self, positions):
            for i in positions:
                objects = [{"bbox": tfds.features.BBox(0.1, 0.2, 0.5, 0.6), "label": "star"}]
                yield i, {"image": IMAGES[i], "negative": 255 - IMAGES[i], "objects": objects}

    folder = tmp_path_factory.mktemp("tfds")
    with pytest.MonkeyPatch.context() as patch:
        # TFDS would otherwise ask its public bucket about the name.
        patch.setattr(tfds.core.utils.gcs_utils, "_is_gcs_disabled", True)
        TinyShapes(data_dir=folder).download_and_prepare()
        yield folder


def test_tfds_gives_its_box_format_and_class_names(tfds_folder):
    data = ex.load("tfds:tiny_shapes", data_dir=tfds_folder)
    assert len(data) == 2 and data.classes == ["disc", "star"] and "train split" in data.notes[0]
    assert np.allclose(data[0].boxes, [[6, 2, 18, 10]]) and data[0].labels.tolist() == [1]


def test_tfds_with_a_named_feature_and_split(tfds_folder):
    data = ex.load("tfds:tiny_shapes", split="test", feature="negative", data_dir=tfds_folder)
    assert len(data) == 1 and np.array_equal(data[0].image, 255 - IMAGES[2])
    arguments = follow_hint(data)
    assert arguments["source_box_format"] == "rel_yxyx"
    assert np.array_equal(next(iter(arguments["source"]))["image"], 255 - IMAGES[2])


def test_tfds_mistakes_are_explained(tfds_folder, tmp_path, monkeypatch):
    with pytest.raises(ex.ExplorerError, match=r"no split 'dev'. It has: train, test"):
        ex.load("tfds:tiny_shapes", split="dev", data_dir=tfds_folder)
    with pytest.raises(ex.ExplorerError, match="download_and_prepare"):
        ex.load("tfds:tiny_shapes", data_dir=tmp_path)
    monkeypatch.setitem(sys.modules, "tensorflow_datasets", None)
    with pytest.raises(ex.ExplorerError, match=r"augmentation-explorer\[tfds\]"):
        ex.load("tfds:tiny_shapes")
