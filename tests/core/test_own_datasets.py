"""A tf.data.Dataset of the user's own, in the forms that people have them."""

import numpy as np
import pytest

import explorer as ex
from explorer.base.quiet import tf
from explorer.runtime.loading.keys import plan_keys
from explorer.runtime.loading.options import resolve_options
from tests.core.support import ROUNDING, assert_matches_preview, column, exported, photo


def spec(*shape, dtype=tf.float32):
    return tf.TensorSpec(shape, dtype)


IMAGE, BOXES, TEXT = spec(None, None, 3, dtype=tf.uint8), spec(None, 4), spec(dtype=tf.string)
CLASS, CLASSES = spec(dtype=tf.int64), spec(None, dtype=tf.int64)
MASK = spec(None, None, 1, dtype=tf.uint8)
COCO = {
    "image": np.zeros((20, 40, 3), np.uint8),
    "image/filename": "a.jpg",
    "image/id": 139,
    "weight": 0.25,
    "objects": {
        "bbox": [[0.1, 0.05, 0.5, 0.25], [0.0, 0.6, 1.0, 0.9], [0.5, 0.25, 1.0, 0.5]],
        "label": [7, 8, 9],
        "is_crowd": [False, False, True],
        "text": ["left", "right", "middle"],
    },
}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("element", "roles"),
    [
        (IMAGE, {}),
        ((IMAGE, spec(5)), {"label": "1"}),
        ((IMAGE, MASK), {"mask": "1"}),
        ((IMAGE, IMAGE), {"paired/target": "1"}),
        ((IMAGE, BOXES, CLASSES), {"boxes": "1", "labels": "2"}),
        ((IMAGE, MASK, CLASS), {"mask": "1", "label": "2"}),
        ((IMAGE, MASK, spec(None, None)), {"mask": "1", "maps/weight": "2"}),
        ((IMAGE, CLASS, spec()), {"label": "1", "weight": "2"}),
        ((IMAGE, {"boxes": BOXES, "labels": CLASSES}), {"boxes": "1/boxes", "labels": "1/labels"}),
        ({"image": IMAGE, "bbox": spec(4), "label": CLASS}, {"boxes": "bbox", "label": "label"}),
        ({"image": IMAGE, "boxes": BOXES, "label": CLASSES}, {"boxes": "boxes", "labels": "label"}),
        (
            {
                "images": IMAGE,
                "bounding_boxes": {"boxes": BOXES, "classes": CLASSES},
                "segmentation_masks": MASK,
                "labels": spec(5),
            },
            {
                "boxes": "bounding_boxes/boxes",
                "labels": "bounding_boxes/classes",
                "mask": "segmentation_masks",
                "label": "labels",
            },
        ),
    ],
)
def test_parts_are_found_by_name_or_by_form(element, roles):
    plan = plan_keys(element, resolve_options({}))
    assert plan.roles.pop("image") in ("0", "image", "images")
    assert plan.roles | plan.of_image == roles


def test_kept_fields_of_objects_leave_with_their_objects():
    own = tf.data.Dataset.from_tensors(COCO)
    own = own.map(lambda x: {**x, "captions": tf.unique(["one", "two", "three", "four"]).y})
    pipeline = ex.Pipeline([ex.Crop(20, 20, position=(0, 0))], max_boxes=3, flags=True)
    with pytest.warns(UserWarning) as caught:
        dataset = pipeline.dataset(own, keep=["objects", "captions"], ids=True, remainder="fill")
    assert [str(each.message).split(".")[0] for each in caught] == [
        "The batches leave out the source's 'weight'"
    ]
    first = tf.nest.map_structure(lambda part: part[0].numpy(), next(iter(dataset)))
    np.testing.assert_allclose(first["boxes"][:2], [[2, 2, 10, 10], [10, 10, 20, 20]], atol=1e-5)
    assert first["labels"].tolist() == [7, 9, -1]
    assert first["flags"]["crowd"].tolist() == [False, True, False]
    assert first["objects/text"].tolist() == [b"left", b"middle", b""]
    assert first["captions"].tolist() == [b"one", b"two", b"three", b"four"]
    assert (first["name"], first["source_id"]) == (b"a.jpg", 139)


def test_keys_name_any_path_and_images_may_be_encoded():
    pixels = photo(8, 10)
    element = {"in": {"png": tf.io.encode_png(pixels)}, "rects": [[1, 2, 3, 4]], "age": 3.7}
    keys = {"image": "in/png", "boxes": "rects", "label": "age"}
    own = tf.data.Dataset.from_tensors(element)
    (batch,) = ex.Pipeline(batch_size=1).dataset(own, keys=keys, source_box_format="xywh")
    np.testing.assert_array_equal(batch["image"][0], pixels)
    assert column([batch], "boxes") == [[[1, 2, 4, 6]]]
    assert column([batch], "label") == [np.float32(3.7)]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"keys": {"boxes": "objects/box"}}, "keys names 'objects/box'.*objects/bbox"),
        ({"keys": {"box": "objects/bbox"}}, "keys has 'box', which is no part"),
        ({"keys": {"image": None}}, "no 'image'.*image/filename"),
        ({"keep": ["wieght"]}, "keep names 'wieght'.*weight"),
        ({"keep": {"weight": "rows"}}, "keep says 'rows' of 'weight'"),
    ],
)
def test_wrong_keys_are_named(options, message):
    with pytest.raises(ex.ExplorerError, match=message):
        ex.Pipeline().dataset(tf.data.Dataset.from_tensors(COCO), **options)


def test_a_bbox_in_pixels_is_not_taken_for_tfdss():
    own = tf.data.Dataset.from_tensors({"image": COCO["image"], "bbox": [[2.0, 2, 9, 9]]})
    with pytest.raises(tf.errors.InvalidArgumentError, match=r"bbox is read.*source_box_format"):
        list(ex.Pipeline(batch_size=1).dataset(own))


def test_a_mask_under_a_usual_name_leaves_the_label_the_default_target():
    element = {"image": COCO["image"], "label": 2, "segmentation_mask": COCO["image"][..., :1]}
    ((_, target),) = ex.Pipeline().dataset(tf.data.Dataset.from_tensors(element), layout="tuple")
    assert target.numpy().tolist() == [2]


def test_one_hot_triples_are_mixed_within_a_window():
    count = 65
    images = np.arange(count, dtype=np.uint8)[:, None, None, None] + np.zeros((2, 2, 3), np.uint8)
    weights = np.arange(count) / 100
    own = tf.data.Dataset.from_tensor_slices((images, np.eye(count, dtype="f"), weights))
    pipeline = ex.Pipeline([ex.MixUp(8.0)], shuffle=False, batch_size=count)
    ((mixed, labels, found),) = pipeline.dataset(own, layout="tuple", epochs=1)
    np.testing.assert_allclose(mixed[:, 0, 0, 0], labels.numpy() @ np.arange(count), atol=ROUNDING)
    np.testing.assert_array_equal(found, weights)
    rows, partners = np.nonzero(labels.numpy() * (1 - np.eye(count)))
    # Each has another sample, also the one that is alone in the last block.
    assert rows.tolist() == list(range(count))
    assert set(rows // 32 - partners // 32) == {0, 1}


@pytest.mark.slow
def test_kept_fields_stay_with_their_objects_through_two_mixes():
    numbers = np.arange(6)[:, None]
    boxes = np.tile([[[0, 0, 8, 8]]], [6, 1, 1])
    own = {"image": np.zeros((6, 8, 8, 3), np.uint8), "boxes": boxes, "labels": numbers}
    own = tf.data.Dataset.from_tensor_slices({**own, "area": 10 * (numbers + 1)})
    (batch,) = ex.Pipeline([ex.CutMix(), ex.MixUp(8.0)]).dataset(own, keep="area")
    assert batch["labels"].shape[1] == 4
    np.testing.assert_array_equal(batch["area"], 10 * (batch["labels"] + 1))


def test_class_numbers_are_mixed_once_their_count_is_known():
    own = tf.data.Dataset.from_tensor_slices((np.zeros((2, 2, 2, 3), np.uint8), [0, 2]))
    pipeline = ex.Pipeline([ex.MixUp(8.0)])
    with pytest.raises(ex.ExplorerError, match="Pass class_count="):
        pipeline.dataset(own)
    (batch,) = pipeline.dataset(own, class_count=3)
    assert (batch["soft_label"].numpy() > 0).tolist() == [[True, False, True]] * 2


@pytest.mark.slow
def test_shards_that_fit_a_window_make_mosaics_as_the_preview_does(tmp_path, monkeypatch):
    samples = [ex.Sample(photo(8 + n, 9, n), boxes=[[1, 1, 7, 7]], label=n) for n in range(5)]
    data, pipeline = ex.load(samples), ex.Pipeline([ex.Mosaic(16, 16)], shuffle=False)
    monkeypatch.setattr("random.Random.shuffle", lambda *_: None)  # the window is then the split
    shards = ex.pack(data, tmp_path / "shards", shards=2)
    (batch,) = exported(pipeline, data, tmp_path).make_dataset(shards, first_epoch=2)
    for row, sample in enumerate(data):
        assert_matches_preview(batch, row, pipeline.apply(sample, epoch=2, data=data))
