"""How the audit finds the call, and what it says where it cannot be sure."""

from functools import partial

import numpy as np
import pytest
from scipy import ndimage

import explorer as ex
from explorer.base.quiet import tf
from tests.audit import functions as f
from tests.audit import zoo

pytestmark = pytest.mark.usefixtures("float32_alone")
audit = partial(ex.audit, draws=4, progress=False)
quick = partial(audit, sizes=[(131, 177)])
TWO_SIZES = [(100, 120), (150, 200)]


def only_finding(report, kind):
    assert [finding.kind for finding in report.findings] == [kind], report
    return report.findings[0]


def flip_relative(image, boxes):
    x0, y0, x1, y1 = tf.unstack(boxes, 4, axis=-1)
    return tf.image.flip_left_right(image), tf.stack([1 - x1, y0, 1 - x0, y1], axis=-1)


def test_a_forgotten_box_format_is_suggested_and_a_wrong_one_is_a_fault():
    finding = only_finding(quick(flip_relative), "unchecked")
    assert finding.tried and "box_format='rel_xyxy'" in finding.remedy
    finding = only_finding(quick(flip_relative, "xyxy"), "box_drift")
    assert finding.tried and "takes the boxes for rel_xyxy" in finding.cause


def test_a_conversion_is_suggested_as_the_output_format():
    def to_centres(image, boxes):
        return image, tf.concat([(boxes[:, :2] + boxes[:, 2:]) / 2, boxes[:, 2:] - boxes[:, :2]], 1)

    finding = only_finding(quick(to_centres, "xyxy"), "unchecked")
    assert "output_box_format='center_xywh'" in finding.remedy


def test_shapes_are_unknown_unless_the_data_has_one_size():
    def by_shape(image, boxes):
        return flip_relative(image, boxes / ([image.shape[1], image.shape[0]] * 2))

    formats = {"box_format": "xyxy", "output_box_format": "rel_xyxy"}
    assert (
        "tf.shape" in only_finding(audit(by_shape, sizes=TWO_SIZES, **formats), "unchecked").cause
    )
    fixed = tf.data.Dataset.from_tensors((zoo.photo((90, 130)), zoo.shares(2) * 80))
    assert audit(by_shape, like=fixed, **formats).ok


def test_a_size_that_fails_is_a_crash_only_if_the_data_has_it():
    crop = partial(f.crop, size=(200, 200))
    finding = only_finding(ex.audit(crop, draws=2, progress=False), "unchecked")
    assert finding.tried and "sizes=[(701, 467), (1050, 2963)]" in finding.remedy


def test_a_function_that_nothing_suits_is_unchecked_until_its_input_is_described():
    def broken(image, mask):
        return tf.no_such_op(image), mask

    assert "like=" in only_finding(quick(broken), "unchecked").remedy
    finding = only_finding(audit(broken, like=zoo.unit_pairs()), "crash")
    assert "no_such_op" in finding.message and isinstance(finding.error, AttributeError)


def test_a_crash_on_the_users_own_samples_is_found_and_one_on_probes_alone_is_not_blamed():
    def first_box(image, boxes):
        return image + tf.cast(boxes[0, 0] * 0, image.dtype), boxes

    def at_most_three(image, boxes):
        return image, boxes + tf.gather(tf.zeros((3, 4)), tf.range(len(boxes)))

    like = zoo.dataset_of(lambda size, count: (zoo.photo(size), zoo.shares(3 - count)))
    only_finding(audit(first_box, like=like), "crash")
    assert "your own samples" in only_finding(audit(at_most_three, like=like), "unchecked").cause


def test_an_untouched_target_is_a_fault_only_if_the_data_has_it():
    boxes_alone = lambda sample: {**sample, **_flipped(sample["image"], sample["boxes"])}  # noqa: E731
    finding = only_finding(quick(boxes_alone, "rel_xyxy"), "unchecked")
    assert "targets=('boxes',)" in finding.remedy
    only_finding(quick(boxes_alone, "rel_xyxy", targets=["boxes", "mask"]), "mask_misaligned")
    classifier = lambda x, y: (tf.image.flip_left_right(x), y)  # noqa: E731
    with pytest.raises(ex.ExplorerError, match=r"takes as \(x, y\). Pass like="):
        quick(classifier)
    assert quick(classifier, roles=("image", "label")).ok


def _flipped(image, boxes):
    return dict(zip(("image", "boxes"), flip_relative(image, boxes), strict=True))


@pytest.mark.parametrize(
    ("settings", "note"), [({"mask_ids": {1: 0, 2: 1, 3: 2}}, ""), ({}, "7 became 6")]
)
def test_a_change_of_mask_ids_that_may_be_meant_is_a_note(settings, note):
    report = quick(lambda image, mask: (image, mask - 1), **settings)
    assert report.ok and note in " ".join(report.notes), report


@pytest.mark.parametrize(
    ("function", "remedy"),
    [
        (lambda image, mask: (image, tf.cast(mask, tf.uint8)), "mask_ids="),
        (lambda image, mask: (image, mask / 255), "mask_ids="),
        (lambda image, mask: (tf.sqrt(100 - tf.cast(image, tf.float32)), mask), "pixels="),
        (lambda image, keypoints: (image[::-1], keypoints), "like="),
    ],
    ids=["ids in a byte", "binary mask", "pixels", "keypoints"],
)
def test_a_fault_on_data_that_the_audit_made_up_is_only_a_question(function, remedy):
    findings = quick(function).findings
    assert {finding.kind for finding in findings} == {"unchecked"}
    assert any(remedy in finding.remedy for finding in findings)


def test_a_mask_rotated_with_cubic_splines_is_blended_and_not_misplaced():
    def turn(image, mask):
        return ndimage.rotate(image, 23, reshape=False), ndimage.rotate(mask, 23, reshape=False)

    report = quick(turn, draws=2)
    assert not only_finding(report, "mask_blended").tried
    assert "NumPy function" in " ".join(report.notes)


def _gray(size, _):
    return zoo.photo(size)[..., :1] / np.float32(127.5) - 1, zoo.stripes(size, [0, 4])


def _encoded():
    image, mask = zoo.photo((90, 130)), zoo.stripes((90, 130), [0, 255])
    return tf.data.Dataset.from_tensors((tf.io.encode_jpeg(image), mask))


def _with_seeds():
    return tf.data.Dataset.zip(zoo.unit_pairs(), tf.data.Dataset.random(1).batch(2))


def _ragged():
    def sample(size, count):
        return {"image": zoo.photo((90, 130)), "boxes": zoo.shares(count), "id": np.int64(count)}

    fixed = zoo.dataset_of(sample).map(
        lambda s: {**s, "image": tf.reshape(s["image"], (90, 130, 3))}
    )
    return fixed.ragged_batch(2)


def _flip_both(image, mask):
    return image[::-1], mask[::-1]


@pytest.mark.parametrize(
    ("make_like", "function", "words"),
    [
        (lambda: zoo.dataset_of(_gray), _flip_both, "(-1 to 1)"),
        (_encoded, lambda data, mask: _flip_both(tf.io.decode_jpeg(data), mask), "string pixels"),
        (
            _with_seeds,
            lambda pair, seed: tuple(tf.image.stateless_random_flip_up_down(p, seed) for p in pair),
            "(0-1)",
        ),
        (
            _ragged,
            lambda s: _flipped(s["image"], s["boxes"].to_tensor(-1)),
            "batches",
        ),
        (
            lambda: tf.data.Dataset.from_tensors((zoo.photo((90, 130)), zoo.shares(1)[0])),
            flip_relative,
            "(rel_xyxy)",
        ),
    ],
    ids=["gray", "encoded", "seeds", "ragged", "one box"],
)
def test_probes_take_the_form_of_the_dataset(make_like, function, words):
    report = audit(function, like=make_like())
    assert report.ok and words in report.notes[0], report
    assert "Not returned" not in str(report) and "With no boxes" not in str(report)


def test_keypoints_in_a_mirror_need_flip_pairs_and_none_is_an_answer():
    unswapped = zoo.pose_flip(fault=True)
    assert "flip_pairs" in only_finding(audit(unswapped, like=zoo.poses()), "unchecked").remedy
    assert audit(unswapped, like=zoo.poses(), flip_pairs=[]).ok
    wrong = audit(zoo.pose_flip(fault=False), like=zoo.poses(), flip_pairs=[(1, 3), (2, 4)])
    assert only_finding(wrong, "keypoint_drift").picture.startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        (lambda: {"like": [1]}, "like is a list"),
        (lambda: {"like": zoo.pets().take(0)}, "like is empty"),
        (lambda: {"like": tf.data.Dataset.from_tensors(("a.png", 1))}, "decoded images"),
        (lambda: {"like": zoo.pets(), "targets": "boxes"}, "like has no boxes"),
        (lambda: {"like": zoo.poses(), "flip_pairs": [(4, 5)]}, "5 keypoints"),
        (lambda: {"roles": ("image", "depth")}, "roles is 'depth'"),
        (lambda: {"roles": ("mask",)}, "Name the image"),
        (lambda: {"pixels": "float"}, "pixels is 'float'.*unit"),
        (lambda: {"flip_pairs": [(1, 2), (2, 3)]}, "each position once"),
        (lambda: {"flip_pairs": [1, 2]}, "flip_pairs is"),
    ],
)
def test_a_wrong_description_is_explained(settings, words):
    with pytest.raises(ex.ExplorerError, match=words):
        ex.audit(f.mirror, **settings())


def _pair(second):
    return tf.data.Dataset.from_tensors((zoo.photo((90, 130)), second))


def test_a_one_hot_mask_is_checked_and_a_second_image_is_not_taken_for_a_mask():
    def resize(first, second):
        return tf.image.resize(first, (99, 99)), tf.image.resize(second, (99, 99)) / 255

    report = audit(resize, like=_pair(zoo.photo((90, 130))))
    assert "'1' of shape [90, 130, 3] was not" in only_finding(report, "unchecked").message
    report = audit(resize, like=_pair(zoo.photo((90, 130))), roles=("image", None))
    assert report.ok and "passed on and not checked" in str(report), report
    one_hot = _pair(np.eye(3, dtype=np.float32)[zoo.stripes((90, 130), [0, 1, 2])[..., 0]])
    assert audit(_flip_both, like=one_hot).ok
    only_finding(audit(lambda image, mask: (image[::-1], mask), like=one_hot), "mask_misaligned")


def test_merged_ids_a_filter_on_a_flag_and_padding_with_zeros_are_no_faults():
    def easy_ones(example):
        objects = example["objects"]
        boxes, labels = (objects[key][~objects["is_difficult"]] for key in ("bbox", "label"))
        return example["image"], tf.pad(boxes, [(0, 3), (0, 0)]), tf.pad(labels, [(0, 3)])

    assert audit(easy_ones, like=zoo.voc(), sizes=[(300, 400)]).ok
    trimap = _pair(zoo.stripes((90, 130), [1, 2, 3]))
    assert audit(lambda image, mask: (image, tf.cast(mask != 2, tf.int32)), like=trimap).ok
