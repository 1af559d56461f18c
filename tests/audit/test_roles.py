"""`ex.load`, `make_dataset` and the audit give each tensor the same role, or all refuse."""

import numpy as np
import pytest

import explorer as ex
from explorer.base.quiet import tf
from explorer.diagnostics.audit.like_dataset import read_examples
from explorer.diagnostics.audit.settings import check_settings
from explorer.runtime.loading.keys import plan_keys
from explorer.runtime.loading.options import resolve_options
from explorer.runtime.loading.roles import flatten_element

pytestmark = pytest.mark.filterwarnings("ignore:The batches leave out")

IMAGE = np.random.default_rng(0).integers(0, 256, (20, 30, 3), np.uint8)
MASK = (IMAGE[..., :1] % 3).astype(np.uint8)
BOXES, SHARES = (
    np.float32([[2, 4, 12, 10], [15, 1, 23, 13]]),
    np.float32([[0.1, 0.2, 0.5, 0.6]] * 2),
)
IDS, CLASS, ONE_HOT = np.int64([1, 2]), np.int64(1), np.float32([0, 1, 0])
COCO = {"bbox": SHARES, "label": IDS, "area": IDS, "id": IDS, "is_crowd": IDS > 1}

# An element, and the paths of its image, boxes, labels, mask and label. A dash is for none.
ELEMENTS = {
    "tfds coco": (
        {"image": IMAGE, "image/id": CLASS, "objects": COCO},
        "image objects/bbox objects/label - -",
    ),
    "tfds voc": (
        {"image": IMAGE, "labels": IDS[:1], "objects": {"bbox": SHARES, "label": IDS, "pose": IDS}},
        "image objects/bbox objects/label - -",
    ),
    "tfds wider_face": (
        {"image": IMAGE, "faces": {"bbox": SHARES, "blur": IDS}},
        "image faces/bbox - - -",
    ),
    "tfds pets": (
        {"image": IMAGE, "label": CLASS, "species": CLASS, "segmentation_mask": MASK},
        "image - - segmentation_mask label",
    ),
    "tfds cityscapes": (
        {"image_left": IMAGE, "image_right": IMAGE, "segmentation_label": MASK},
        "image_left - - segmentation_label -",
    ),
    "tfds cifar100": ({"image": IMAGE, "coarse_label": CLASS, "label": CLASS}, "image - - - label"),
    "tfrecord": (
        {"image/encoded": tf.io.encode_png(IMAGE), "image/class/label": CLASS},
        "image/encoded - - - image/class/label",
    ),
    "keras": (
        {"images": IMAGE, "bounding_boxes": {"boxes": BOXES, "labels": IDS}, "labels": ONE_HOT},
        "images bounding_boxes/boxes bounding_boxes/labels - labels",
    ),
    "keras_cv": (
        {
            "images": IMAGE,
            "bounding_boxes": {"boxes": BOXES, "classes": IDS},
            "segmentation_masks": MASK,
        },
        "images bounding_boxes/boxes bounding_boxes/classes segmentation_masks -",
    ),
    "hugging face objects": (
        {"image": IMAGE, "objects": {"id": IDS, "bbox": BOXES, "category": IDS}},
        "image objects/bbox objects/category - -",
    ),
    "hugging face classes": ({"pixel_values": IMAGE, "labels": CLASS}, "pixel_values - - - labels"),
    "hugging face masks": (
        {"pixel_values": IMAGE, "labels": MASK[..., 0]},
        "pixel_values - - labels -",
    ),
    "hugging face scenes": ({"image": IMAGE, "annotation": MASK}, "image - - annotation -"),
    "hugging face detr": (
        {
            "pixel_values": IMAGE,
            "pixel_mask": MASK,
            "labels": {"boxes": BOXES, "class_labels": IDS},
        },
        "pixel_values labels/boxes labels/class_labels - -",
    ),
    "model garden": (
        {
            "image": IMAGE,
            "groundtruth_boxes": BOXES,
            "groundtruth_classes": IDS,
            "num_classes": CLASS,
        },
        "image groundtruth_boxes groundtruth_classes - -",
    ),
    "label for each box": ({"img": IMAGE, "bboxes": BOXES, "label": IDS}, "img bboxes label - -"),
    "image alone": (IMAGE, "0 - - - -"),
    "x, class": ((IMAGE, CLASS), "0 - - - 1"),
    "x, one-hot, weight": ((IMAGE, ONE_HOT, np.float32(0.5)), "0 - - - 1"),
    "x, mask, class": ((IMAGE, MASK, CLASS), "0 - - 1 2"),
    "x, boxes, labels, mask": ((IMAGE, BOXES, IDS, MASK[..., 0]), "0 1 2 3 -"),
    "x, dict": ((IMAGE, {"boxes": BOXES, "classes": IDS}), "0 1/boxes 1/classes - -"),
    "x, second image": ((IMAGE, IMAGE), "0 - - - -"),
}
ROLES = ("image", "boxes", "labels", "mask", "label")


def dataset_of(element):
    """The height, the width and the number of objects are not declared, as in most datasets."""

    def declare(value):
        shape = [None if side in (20, 30, 2) else side for side in value.shape]
        return tf.TensorSpec([None] if shape == [1] else shape, value.dtype)

    spec = tf.nest.map_structure(declare, element)
    return tf.data.Dataset.from_generator(lambda: [element], output_signature=spec)


def by_make_dataset(dataset, **options):
    return plan_keys(dataset.element_spec, resolve_options({}, **options)).roles


def by_load(dataset):
    notes = (note.split() for note in ex.load(dataset).notes if " arrived as " in note)
    return {words[1]: words[4] for words in notes}


def by_audit(dataset):
    parts = read_examples(check_settings(like=dataset, ignore_id=255, draws=2), {})[2]
    return {role: part.path for role, part in parts.items()}


@pytest.mark.parametrize("name", ELEMENTS)
def test_all_three_find_the_same_roles(name):
    element, paths = ELEMENTS[name]
    dataset = dataset_of(element)

    def listed(found):
        return [found.get(role, "-") for role in ROLES]

    assert listed(by_make_dataset(dataset)) == paths.split()
    for form in (dataset, dataset.batch(1)):
        assert listed(by_load(form)) == paths.split()
        assert listed(by_audit(form))[:4] == paths.split()[:4]  # an image's label is passed on


@pytest.mark.parametrize(
    ("element", "words"),
    [
        ({"left": {"image": IMAGE}, "right": {"image": IMAGE}}, "'left/image', 'right/image'"),
        ({"image": IMAGE, "fg_mask": MASK, "bg_mask": MASK}, "is the mask"),
        ({"image": IMAGE, "bboxes": BOXES, "class": IDS, "category": IDS}, "is the labels"),
    ],
)
def test_two_tensors_for_one_role_are_refused(element, words):
    for find, argument in ((by_make_dataset, "keys"), (by_load, "layout"), (by_audit, "roles")):
        with pytest.raises((ValueError, ex.ExplorerError), match=f"{words}.* {argument}="):
            find(dataset_of(element))


@pytest.mark.parametrize(
    ("element", "layout", "words", "keys"),
    [
        (
            {"image": IMAGE, "objects": {"bbox": SHARES, "type": IDS}},
            "dict",
            "'labels': 'objects/type'",
            {"labels": "objects/type"},
        ),
        (
            {"image": IMAGE, "boxes": BOXES, "label": np.array([b"a", b"b"], object)},
            "dict",
            "into numbers",
            {"labels": None, "label": None},
        ),
        ((IMAGE, np.zeros((2, 5), "f")), "dict", "5 columns", {"boxes": None}),
        (
            {"image": IMAGE, "fine_label": CLASS, "coarse_label": CLASS},
            "dict",
            "is the label",
            {"label": "fine_label"},
        ),
        (
            {"image": IMAGE, "label": CLASS, "weight": np.float32(2)},
            "tuple",
            "'weight': 'weight'",
            {"weight": "weight"},
        ),
        (
            {"image": IMAGE, "mask": MASK, "sample_weight": MASK},
            "tuple",
            "'maps/weight'",
            {"maps/weight": "sample_weight"},
        ),
    ],
)
def test_what_would_train_wrongly_is_refused_until_keys_settles_it(element, layout, words, keys):
    dataset = dataset_of(tf.nest.map_structure(tf.constant, element))
    with pytest.raises(ValueError, match=words) as refusal:
        by_make_dataset(dataset, layout=layout)
    assert "keys=" in str(refusal.value)
    plan = plan_keys(dataset.element_spec, resolve_options({}, layout=layout, keys=keys))
    assert {role: (plan.roles | plan.of_image).get(role) for role in keys} == keys


def test_a_sample_weight_reaches_fit_unasked():
    element = {"image": IMAGE, "label": CLASS, "sample_weight": np.float32(0.25)}
    ((_, _, weight),) = ex.Pipeline().dataset(dataset_of(element), layout="tuple")
    assert weight.numpy().tolist() == [0.25]


def test_coordinates_of_unknown_format_are_left_out_of_training():
    element = {"image": IMAGE, "landmarks": np.zeros((2, 5, 3), "f"), "head_bbox": SHARES[0]}
    assert by_make_dataset(dataset_of(element)) == {"image": "image"}
    assert by_audit(dataset_of(element))["keypoints"] == "landmarks"


def test_a_load_keeps_the_crowd_flag_and_the_box_format_that_make_dataset_would():
    dataset = dataset_of({"image": IMAGE, "objects": COCO})
    data = ex.load(dataset)
    assert data[0].flags["crowd"].tolist() == [False, True]
    np.testing.assert_allclose(data[0].boxes[0], [6, 2, 18, 10], atol=1e-5)
    scope = {"tf": tf, "dataset": dataset, "make_dataset": lambda source, **_: source}
    exec(data.source_hint.replace("dataset = ...", ""), scope)
    assert by_make_dataset(scope["batches"])["flags/crowd"] == "flags/crowd"
    assert flatten_element(next(iter(scope["batches"])))["flags/crowd"].numpy().tolist() == [0, 1]


@pytest.mark.parametrize(
    ("wrong", "right", "role"),
    [(MASK + np.float32(0.3), np.float32(MASK), "maps/depth"), (BOXES[0], np.eye(4)[1], "boxes")],
)
def test_a_tuple_part_whose_values_do_not_fit_its_guessed_role_is_refused(wrong, right, role):
    def first_batch(second, **options):
        own = tf.data.Dataset.from_tensors((IMAGE, second))
        return next(iter(ex.Pipeline().dataset(own, **options)))

    with pytest.raises(tf.errors.InvalidArgumentError, match=f"Part 1 .* keys=: {role} "):
        first_batch(wrong)
    assert role.removeprefix("maps/") in first_batch(wrong, keys={role: "1"})
    assert first_batch(right).keys() & {"mask", "label"}
