"""No fault may rest on a guess of the audit's, and no pass on something that was not compared."""

import random
import sys
from functools import partial

import numpy as np
import pytest

import explorer as ex
from explorer.base.quiet import tf
from tests.audit import functions as f
from tests.audit import zoo

pytestmark = pytest.mark.usefixtures("float32_alone")
audit = partial(ex.audit, draws=4, progress=False)
quick = partial(audit, sizes=[(192, 192)])


def kinds(report):
    return [finding.kind for finding in report.findings]


def mirror_boxes(boxes, width):
    x0, y0, x1, y1 = tf.unstack(boxes, 4, axis=-1)
    return tf.stack([width - x1, y0, width - x0, y1], axis=-1)


def test_a_width_and_a_height_follow_the_probe():
    def sample(size, count):
        return zoo.photo(size), zoo.shares(count) * 100, np.float32(size[1]), np.float32(size[0])

    def right(image, boxes, a, b):
        return image[:, ::-1], mirror_boxes(boxes, a), a, b

    def wrong(image, boxes, a, b):
        return image[:, ::-1], mirror_boxes(boxes, b), a, b

    like = zoo.dataset_of(sample)
    assert kinds(audit(right, "xyxy", like=like)) == []
    assert kinds(audit(wrong, "xyxy", like=like)) == ["box_drift"]


@pytest.mark.parametrize("columns", [2, 3])
def test_a_flat_vector_of_30_is_read_by_its_values(columns):
    points = np.resize(np.float32([[20, 30, 2], [50, 70, 1]])[:, :columns], 30)
    like = tf.data.Dataset.from_tensors((zoo.photo((96, 96)), points))

    def flip(image, keypoints):
        return image[:, ::-1], tf.where(np.arange(30) % columns == 0, 96 - keypoints, keypoints)

    assert kinds(audit(flip, like=like, flip_pairs=[])) == []
    unmoved = audit(lambda image, keypoints: (image[::-1], keypoints), like=like, flip_pairs=[])
    assert kinds(unmoved) == ["keypoint_drift"]


@pytest.mark.parametrize(("slip", "expected"), [(0, []), (5, ["box_drift"])])
def test_boxes_may_be_integers(slip, expected):
    def flip(image, boxes):
        return image[:, ::-1], mirror_boxes(boxes, tf.shape(image, tf.int64)[1] + slip)

    assert kinds(quick(flip, "xyxy", roles=("image", "boxes"), pixels="uint8")) == expected


def test_a_crash_on_a_dtype_that_the_audit_chose_is_not_blamed():
    def flip(image, boxes):
        return image, boxes + tf.constant(0, tf.int16)

    assert kinds(quick(flip, "xyxy", roles=("image", "boxes"), pixels="uint8")) == ["unchecked"]


@pytest.mark.parametrize("also_varies", [False, True])
@pytest.mark.parametrize("nested", [False, True])
def test_a_python_coin_is_found_within_a_tf_function(nested, also_varies):
    @tf.function
    def flip(image, mask):
        if also_varies:
            image = tf.image.random_brightness(image, 0.1)
        return (image[::-1], mask[::-1]) if random.random() < 0.5 else (image, mask)

    function = (lambda image, mask: flip(image, mask)) if nested else flip
    assert kinds(audit(function, like=zoo.unit_pairs())) == ["same_draws"]
    assert not tf.config.functions_run_eagerly()


def _halves(batch):
    return tf.concat([batch[:, :, :96], tf.roll(batch, 1, 0)[:, :, 96:]], axis=2)


def _batches(second):
    return tf.data.Dataset.from_tensors((zoo.photo((192, 192)), second)).repeat(2).batch(2)


def test_a_mask_must_follow_a_patch_from_another_sample():
    like = _batches(zoo.stripes((192, 192), range(7)))
    assert kinds(audit(lambda x, y: (_halves(x), _halves(y)), like=like)) == []
    (finding,) = audit(lambda x, y: (_halves(x), y), like=like).findings
    assert finding.kind == "mask_misaligned" and finding.picture.startswith(b"\x89PNG")

    def mix_up(x, y):
        x = tf.cast(x, tf.float32)
        return 0.55 * x + 0.45 * tf.roll(x, 1, 0), y

    assert kinds(audit(mix_up, like=like)) == []


def test_a_patch_from_another_sample_brings_its_boxes():
    def right(images, boxes):
        return _halves(images), tf.concat([boxes, tf.roll(boxes, 1, 0)], axis=1)

    like, sizes = _batches(zoo.shares(3) * 100), {"box_format": "xyxy"}
    like = like.map(lambda x, y: (x, tf.tile(y, [1, 2, 1])))
    assert kinds(audit(right, like=like, **sizes)) == []
    assert kinds(audit(lambda x, y: (_halves(x), y), like=like, **sizes)) == ["box_lost"]


def _blend(batch, share):
    batch = tf.cast(batch, tf.float32)
    return share * batch + (1 - share) * tf.roll(batch, 1, 0)


def test_a_blend_brings_the_boxes_of_both_samples():
    def right(x, y, share):
        return _blend(x, share), tf.concat([y, tf.roll(y, 1, 0)], axis=1)

    like = _batches(np.tile(zoo.shares(3), (2, 1)) * 100)
    for share in (0.5, 0.9):
        assert kinds(audit(partial(right, share=share), "xyxy", like=like)) == []
    assert kinds(audit(lambda x, y: (_blend(x, 0.5), y), "xyxy", like=like)) == ["box_lost"]


def test_a_soft_mask_suits_a_blend_and_not_a_patch():
    like = _batches(np.float32(zoo.stripes((192, 192), [0, 1])))
    for share in (0.6, 0.9):
        blend = partial(_blend, share=share)
        assert kinds(audit(lambda x, y, blend=blend: (blend(x), blend(y)), like=like)) == []
    assert kinds(audit(lambda x, y: (_halves(x), _blend(y, 0.5)), like=like)) == ["mask_misaligned"]


def _rarely_brighter(images):
    return tf.cast(images, tf.float32) + tf.where(tf.random.uniform([]) < 0.1, 40.0, 0.0)


@pytest.mark.parametrize(
    ("function", "expected"),
    [
        (lambda x, y: (_halves(x), 0.9 * _blend(tf.one_hot(y, 4), 0.5) + 0.025), []),
        (lambda x, y: (_halves(x), _blend(tf.one_hot(y, 4), 0.7)), ["label_changed"]),
        (lambda x, y: (_blend(x, 0.8), _blend(tf.one_hot(y, 4), 0.2)), ["label_changed"]),
        (lambda x, y: (_halves(x), y), ["unchecked"]),
        (lambda x, y: (_rarely_brighter(x), y), []),
    ],
    ids=["smoothed", "patch", "blend", "unmixed labels", "no mixing"],
)
def test_a_class_has_the_same_share_of_the_label_as_of_the_pixels(function, expected):
    assert kinds(audit(function, like=_batches(np.int64(2)), draws=24)) == expected


def test_labels_that_are_mixed_with_another_dataset_are_not_passed():
    def mix_up(one, other):
        share = tf.random.uniform([])
        return _blend(one[0], share), share * one[1] + (1 - share) * other[1]

    like = tf.data.Dataset.zip(*(_batches(one_hot) for one_hot in np.eye(3, dtype="f")[:2]))
    assert kinds(audit(mix_up, like=like)) == ["unchecked"]


def test_a_tf_function_is_not_left_with_the_seed_of_the_audit():
    @tf.function
    def brighten(image, mask):
        return image + tf.random.uniform([]) / 10, mask

    assert audit(brighten, like=zoo.unit_pairs()).ok
    training = zoo.unit_pairs().map(brighten).map(lambda image, _: image[0, 0, 0])
    assert list(training.as_numpy_iterator()) != list(training.as_numpy_iterator())


def test_boxes_are_checked_beside_a_mask_for_each_object():
    element = zoo.photo((96, 128)), zoo.shares(3), np.ones((3, 96, 128), np.uint8)
    flip = lambda image, boxes, masks: (image[::-1], boxes, masks[:, ::-1])  # noqa: E731
    report = audit(flip, "rel_xyxy", like=tf.data.Dataset.from_tensors(element))
    assert kinds(report) == ["box_drift", "unchecked"]


@pytest.mark.parametrize(
    ("target", "kind"),
    [
        (zoo.stripes((192, 192), range(7)), "mask_misaligned"),
        (zoo.shares(3) * 100, "box_lost"),
        (np.float32([[20, 30], [50, 70], [80, 40]]), "keypoint_drift"),
    ],
    ids=["mask", "boxes", "keypoints"],
)
def test_targets_must_stay_with_their_sample_when_a_batch_is_reordered(target, kind):
    like = _batches(target)
    assert kinds(audit(lambda x, y: (x[::-1], y[::-1]), like=like)) == []
    assert kinds(audit(lambda x, y: (x[::-1], y), like=like)) == [kind]


def test_the_number_of_objects_follows_the_probe():
    def sample(size, count):
        boxes = np.pad(zoo.shares(count), [(0, 8 - count), (0, 0)])
        return {"image": zoo.photo((192, 192)), "boxes": boxes, "valid": np.int32(count)}

    def unpad(sample, slip=0):
        return sample["image"], sample["boxes"][: sample["valid"] - slip]

    like = tf.data.Dataset.from_tensors(sample(0, 2)).concatenate(
        tf.data.Dataset.from_tensors(sample(0, 3))
    )
    assert kinds(audit(unpad, like=like)) == []
    assert kinds(audit(partial(unpad, slip=1), like=like)) == ["box_lost"]


@pytest.mark.parametrize(
    ("change", "is_named"),
    [(lambda boxes: tf.round(boxes) + 2, False), (f.through(tf.bfloat16), True)],
    ids=["shifted", "rounded"],
)
def test_half_precision_is_blamed_only_for_errors_that_it_can_make(change, is_named):
    size = (100, 250) if not is_named else (100, 1200)
    (finding,) = audit(lambda image, boxes: (image, change(boxes)), "xyxy", sizes=[size]).findings
    assert finding.kind == "box_drift" and ("float16" in finding.cause) == is_named


@pytest.mark.parametrize(
    "function",
    [
        lambda image, mask: sys.exit(0),
        lambda image, mask: None,
        lambda image, mask: (image[:0], mask[:0]),
        lambda image, mask: (tf.complex(image, image), tf.strings.as_string(mask)),
        lambda image, mask: (image > 2, mask > 0),
        lambda image, mask: (image * np.nan, tf.cast(mask, tf.float32) * np.nan),
    ],
    ids=["exit", "nothing", "empty", "complex", "boolean", "nan"],
)
def test_whatever_the_function_does_ends_in_a_report(function):
    like = tf.data.Dataset.from_tensors((zoo.photo((64, 64)) / 255, zoo.stripes((64, 64), [0, 1])))
    report = audit(function, like=like)
    assert not report.ok and "data:image/png" in report._repr_html_()


def test_rows_of_an_unknown_kind_are_unchecked_only_if_the_image_moves():
    like = zoo.dataset_of(lambda size, n: (zoo.photo(size), np.resize(zoo.shares(3), (n, 15))))
    (finding,) = audit(lambda image, rows: (image[:, ::-1], rows), like=like).findings
    assert finding.kind == "unchecked" and "roles=" in finding.remedy
    assert audit(lambda image, rows: (255 - image, rows), like=like).ok
    assert audit(lambda image, rows: image[:, ::-1], like=like).ok


def test_keypoints_that_are_right_with_y_first_are_asked_about():
    flip = lambda image, points: (image[::-1], points * [-1, 1] + [96, 0])  # noqa: E731
    like = tf.data.Dataset.from_tensors((zoo.photo((96, 128)), np.float32([[20, 30], [50, 70]])))
    (finding,) = audit(flip, like=like, flip_pairs=[]).findings
    assert finding.kind == "unchecked" and "keypoint_format='yx'" in finding.remedy


def test_keypoints_that_all_leave_the_picture_have_drifted():
    def flip(sample):
        return {"image": sample["image"][:, ::-1], "joints": sample["joints"] * [-1, 1, 1]}

    assert kinds(audit(flip, like=zoo.poses(), flip_pairs=[])) == ["keypoint_drift"]


@pytest.mark.parametrize(("shift", "expected"), [(128, []), (120, ["box_drift"])])
def test_a_mosaic_gets_its_four_samples(shift, expected):
    def mosaic(images, boxes):
        a, b, c, d = tf.unstack(tf.image.resize(images, (128, 128)), 4)
        offsets = shift * np.float32([[0, 0], [1, 0], [0, 1], [1, 1]])[:, None, [0, 1, 0, 1]]
        canvas = tf.concat([tf.concat([a, b], 1), tf.concat([c, d], 1)], 0)
        return canvas, tf.reshape(boxes * 128 / 192 + offsets, [-1, 4])

    like = _batches(zoo.shares(3) * 100).unbatch().repeat(2).batch(4)
    assert kinds(quick(mosaic, "xyxy", like=like)) == expected


def test_two_ops_with_one_seed_fall_out_of_step_in_a_parallel_map():
    flip = partial(tf.image.random_flip_left_right, seed=42)
    (finding,) = audit(lambda x, y: (flip(x), flip(y)), like=zoo.unit_pairs().repeat()).findings
    assert finding.kind == "mask_misaligned" and "num_parallel_calls" in finding.message

    def one_draw(x, y):
        both = flip(tf.concat([x, tf.cast(y, tf.float32)], 2))
        return tf.image.random_brightness(both[..., :3], 0.1, seed=42), both[..., 3:]

    assert audit(one_draw, like=zoo.unit_pairs().repeat()).ok
