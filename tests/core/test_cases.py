"""Faults that are common in this job, each as a small input with its right answer."""

import keras
import numpy as np
import pytest
from PIL import Image

import explorer as ex
from explorer.base.quiet import tf
from explorer.runtime.targets.box_formats import BOX_FORMATS, from_xyxy, to_xyxy
from tests.core.support import column

MIRROR = ex.Flip(horizontal=1)


def blank(width, height, **annotations):
    return ex.Sample(np.zeros((height, width, 3), np.uint8), **annotations)


def first_batch(steps, samples, precision="float32", **options):
    return next(iter(ex.Pipeline(steps, precision).dataset(samples, shuffle=False, **options)))


@pytest.fixture(params=["float32", "mixed_float16", "mixed_bfloat16"])
def policy(request):
    keras.mixed_precision.set_global_policy(request.param)
    yield request.param
    keras.mixed_precision.set_global_policy("float32")


def test_a_padded_resize_gives_float32_boxes_under_any_policy(policy):
    sample = {"image": tf.zeros([960, 1280, 3], tf.uint8), "boxes": [[10, 10, 20, 20]]}
    source = tf.data.Dataset.from_tensors({**sample, "boxes": tf.constant(sample["boxes"])})
    steps = [ex.Resize(480, 640, fit="pad")]
    batch = first_batch(steps, source, policy, source_box_format="xywh", box_format="xywh")
    assert batch["image"].shape == (1, 480, 640, 3)
    assert batch["image"].dtype.name == policy.removeprefix("mixed_")
    assert batch["boxes"].dtype == tf.float32
    assert batch["boxes"].numpy().tolist() == [[[5, 5, 10, 10]]]


def test_nothing_is_rounded_along_a_chain(policy):
    sample = blank(4000, 3000, boxes=[[3001, 2001, 3334, 2218]], labels=[2049])
    out = ex.Pipeline([ex.Resize(480, 640), MIRROR], "mixed_bfloat16").apply(sample)
    xywh = from_xyxy(out.boxes, "xywh", [480, 640])
    np.testing.assert_allclose(xywh, [[106.56, 320.16, 53.28, 34.72]], atol=1e-4)
    assert out.labels.tolist() == [2049]


@pytest.mark.parametrize(
    ("box_format", "written"),
    [
        ("xyxy", [40, 10, 120, 50]),
        ("xywh", [40, 10, 80, 40]),
        ("yxyx", [10, 40, 50, 120]),
        ("center_xywh", [80, 30, 80, 40]),
        ("rel_xyxy", [0.2, 0.1, 0.6, 0.5]),
        ("rel_xywh", [0.2, 0.1, 0.4, 0.4]),
        ("rel_yxyx", [0.1, 0.2, 0.5, 0.6]),
        ("rel_center_xywh", [0.4, 0.3, 0.4, 0.4]),
    ],
)
def test_each_box_format_converts_both_ways(box_format, written):
    assert box_format in BOX_FORMATS
    corners = [[40, 10, 120, 50]]
    np.testing.assert_allclose(to_xyxy([written], box_format, [100, 200]), corners, atol=1e-5)
    np.testing.assert_allclose(from_xyxy(corners, box_format, [100, 200]), [written], atol=1e-6)


def test_integer_boxes_become_relative_without_truncation():
    corners = to_xyxy(tf.constant([[10, 10, 20, 20]]), "xywh", [100, 200])
    np.testing.assert_allclose(from_xyxy(corners, "rel_xyxy", [100, 200]), [[0.05, 0.1, 0.15, 0.3]])


def test_the_area_of_a_float16_box_does_not_overflow():
    sample = blank(400, 400, boxes=np.array([[0, 0, 300, 300]], np.float16))
    crop = [ex.Crop(400, 150, position=(0, 0))]
    assert len(ex.Pipeline(crop, min_visibility=0.5).apply(sample).boxes) == 1
    assert len(ex.Pipeline(crop, min_visibility=0.51).apply(sample).boxes) == 0


@pytest.mark.parametrize("precision", ["mixed_float16", "mixed_bfloat16", "uint8"])
def test_mask_ids_stay_integers(precision):
    sample = blank(6, 4, mask=np.full((4, 6), 26001))
    mask = ex.Pipeline([ex.Resize(7, 9)], precision).apply(sample).mask
    assert mask.dtype == np.int32
    assert np.unique(mask).tolist() == [26001]


@pytest.mark.parametrize(
    ("size", "box", "step", "expected"),
    [
        ((100, 100), [30, 20, 50, 40], ex.Crop(60, 60, (0.25, 0.125)), [20, 15, 40, 35]),
        ((10, 4), [1, 0, 4, 2], MIRROR, [6, 0, 9, 2]),
        ((100, 20), [10, 5, 30, 15], MIRROR, [70, 5, 90, 15]),
        ((200, 100), [120, 40, 160, 80], ex.Crop(256, 256), [148, 118, 188, 158]),
    ],
)
def test_boxes_land_where_arithmetic_by_hand_puts_them(size, box, step, expected):
    assert ex.Pipeline([step]).apply(blank(*size, boxes=[box])).boxes.tolist() == [expected]


def test_labels_and_flags_go_with_their_boxes():
    boxes = [[70, 70, 90, 90], [10, 10, 20, 20]]
    sample = blank(100, 100, boxes=boxes, labels=[2, 1], flags={"crowd": [False, True]})
    out = ex.Pipeline([ex.Crop(50, 50, (0, 0))]).apply(sample)
    assert out.boxes.tolist() == [[10, 10, 20, 20]]
    assert (out.labels.tolist(), out.flags["crowd"].tolist()) == ([1], [True])
    assert ex.Pipeline(drop_flags=["crowd"]).apply(sample).labels.tolist() == [2]
    assert ex.Pipeline(min_size=10.5).apply(sample).labels.tolist() == [2]


def test_unequal_box_counts_are_padded_or_ragged():
    samples = [blank(8, 8, boxes=[[1, 1, 3, 3 + n] for n in range(count)]) for count in (2, 0, 1)]
    batch = first_batch([], samples, max_boxes=3)
    assert batch["boxes"].shape == (3, 3, 4)
    assert batch["labels"].numpy().tolist() == [[0, 0, -1], [-1, -1, -1], [0, -1, -1]]
    ragged = ex.Pipeline().dataset(samples, batch_size=2, remainder="drop", ragged=True)
    assert ragged.element_spec["boxes"].shape.as_list() == [2, None, 4]


def test_resizing_invents_no_class():
    out = ex.Pipeline([ex.Resize(1, 4)]).apply(blank(2, 1, mask=[[0, 8]]))
    assert out.mask.tolist() == [[0, 0, 8, 8]]


def test_a_palette_mask_gives_its_indices(tmp_path):
    for folder in ("images", "masks"):
        (tmp_path / folder).mkdir()
    Image.new("RGB", (4, 1)).save(tmp_path / "images/a.png")
    mask = Image.frombytes("P", (4, 1), bytes([0, 1, 15, 255]))
    mask.putpalette(np.random.default_rng(0).integers(0, 256, 768).tolist())
    mask.save(tmp_path / "masks/a.png")
    assert first_batch([], tmp_path)["mask"].numpy().tolist() == [[[0, 1, 15, 255]]]


def test_padding_takes_no_real_class():
    out = ex.Pipeline([ex.Pad(1, 4)], fill=114).apply(blank(2, 1, mask=[[3, 3]]))
    assert out.mask.tolist() == [[255, 3, 3, 255]]
    assert out.image[0, :, 0].tolist() == [114, 0, 0, 114]


@pytest.mark.parametrize("cache", ["memory", "disk"])
def test_a_cache_leaves_the_draws_fresh_and_the_mask_in_step(cache, tmp_path):
    sample = ex.Sample(np.array([[10, 20]], np.uint8), mask=[[1, 2]])
    dataset = ex.Pipeline([ex.Flip()]).dataset(
        [sample], cache=tmp_path if cache == "disk" else cache, repeats=20
    )
    batches = list(dataset)
    rows = [image[0][0][0] for image in column(batches, "image")]
    pairs = set(zip(rows, (tuple(mask[0]) for mask in column(batches, "mask")), strict=True))
    assert pairs == {(10, (1, 2)), (20, (2, 1))}
