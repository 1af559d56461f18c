"""Other people's datasets, against what reference readers found in them."""

import json
import runpy
import warnings
from collections import Counter

import numpy as np
import pytest
from PIL import Image, ImageOps
from pycocotools.coco import COCO

import explorer as ex

NAMES = [
    *("camvid_ids", "carvana", "cityscapes_mmseg", "cmyk_jpeg", "coco_icevision"),
    *("coco_labelme_export", "coco_tiny", "csv_raccoon", "exif_orientation", "imagenet_folders"),
    *("labelme_polygons", "labelme_primitives", "labelme_rectangles", "oxford_pets", "pennfudan"),
    *("pngsuite", "rgb_masks_hangul", "tfrecord_raccoon", "voc_2012_sample", "voc_bccd"),
    *("voc_labelme_masks", "yolo_roboflow_cones", "yolo_seg_potholes"),
]
FORMATS = {"yolo_seg": "yolo", "carvana": "image_mask_pairs", "pennfudan": "voc"}
PROBLEMS = {
    "labelme_polygons": {"box_clipped": 1},
    "labelme_primitives": {"bad_shape": 3},
    "rgb_masks_hangul": {"unknown_colour": 5},
    "voc_2012_sample": {"missing_mask": 1},
    "voc_bccd": {"box_empty": 2},
}


@pytest.fixture(scope="module")
def expected(shared):
    return json.loads((shared / "datasets/expected.json").read_text())["datasets"]


def cleaned_boxes(image):
    """The documented clean-ups: groups joined, __ignore__ and empty boxes left out, clipping."""
    groups = {}
    for row, box in enumerate(image["boxes"]):
        key = row if box["group_id"] is None else (box["class"], box["group_id"])
        groups.setdefault(key, []).append(box)
    for parts in groups.values():
        corners = np.array([part["xyxy"] for part in parts])
        box = np.concatenate([corners[:, :2].min(axis=0), corners[:, 2:].max(axis=0)])
        if parts[0]["source"] == "mask":  # the reference gives the first and the last pixel
            box = np.floor(box) + np.array([0, 0, 1, 1])
        box = box.clip(0, [image["width"], image["height"]] * 2)
        if (box[2:] > box[:2]).all() and parts[0]["class"] != "__ignore__":
            yield {**parts[0], "xyxy": box}


def assert_same_mask(data, sample, image, names):
    mask = min(image["masks"], key=lambda mask: mask["kind"])
    counts = Counter()
    for stored, count in mask["counts"].items():
        if "," in stored:
            ids = {name: id for id, name in data.mask_classes.items()}
            counts[ids.get(names.get(stored), data.ignore_id)] += count
        else:
            counts[int(stored)] += count
    assert dict(zip(*np.unique(sample.mask, return_counts=True), strict=True)) == counts


def assert_same_pixels(sample, path):
    with Image.open(path) as stored:
        if stored.mode.startswith("I"):
            reference = np.rint(np.asarray(stored) / 257)[..., None]
        else:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                reference = np.asarray(ImageOps.exif_transpose(stored).convert("RGB"))
    # Pillow truncates 16-bit colour, and rounds CMYK its own way.
    assert np.abs(sample.image.astype(int) - reference).max() <= 1, path


@pytest.mark.parametrize("name", NAMES)
def test_a_dataset_loads_with_no_arguments_and_agrees(shared, expected, name):
    wanted, root = expected[name], shared / "datasets" / name
    with warnings.catch_warnings():
        warnings.simplefilter("error", ex.ExplorerWarning)
        data = ex.load(root)
    assert data.format == FORMATS.get(wanted["format"], wanted["format"])
    assert Counter(problem.kind for problem in data.problems) == PROBLEMS.get(name, {})
    has_boxes = any(image["boxes"] for image in wanted["images"])
    assert data.has_boxes == has_boxes
    if has_boxes or any(image["label"] for image in wanted["images"]):
        assert data.classes == [each for each in wanted["class_names"] if each != "__ignore__"]
    if wanted["mask_names"] and name not in ("carvana", "rgb_masks_hangul"):
        named = {int(id): each for id, each in wanted["mask_names"].items() if id != "255"}
        assert data.mask_classes == named
    images = {(i["record"] or {"filename": i["path"]})["filename"]: i for i in wanted["images"]}
    assert sorted(record.name for record in data.records) == sorted(images)
    for sample in data:
        image = images[sample.name]
        boxes = list(cleaned_boxes(image))
        np.testing.assert_allclose(
            sample.boxes, np.reshape([b["xyxy"] for b in boxes], (-1, 4)), atol=1e-3
        )
        assert [data.classes[label] for label in sample.labels] == [b["class"] for b in boxes]
        for flag, key in (("crowd", "iscrowd"), ("difficult", "difficult")):
            assert list(sample.flags.get(flag, [False] * len(boxes))) == [
                bool(b[key]) for b in boxes
            ]
        assert image["label"] == (None if sample.label is None else data.classes[sample.label])
        if image["masks"]:
            assert_same_mask(data, sample, image, wanted["mask_names"])
        if image["record"]:
            assert sample.image.shape == (image["height"], image["width"], 3)
        else:
            assert_same_pixels(sample, root / sample.name)


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize("name", ["coco_tiny", "coco_icevision", "coco_labelme_export"])
def test_coco_masks_are_those_of_pycocotools(shared, name):
    data = ex.load(shared / "datasets" / name)
    coco = COCO(data.root / data.annotation_files[0])
    ids = {id: position + 1 for position, id in enumerate(coco.cats)}
    for sample, image_id in zip(data, coco.imgs, strict=True):
        layers = [(coco.annToMask(each) > 0, each) for each in coco.imgToAnns[image_id]]
        reference = np.zeros(sample.image.shape[:2], int)
        for inside, each in sorted(layers, key=lambda layer: -layer[0].sum()):
            reference[inside] = ids[each["category_id"]]
        np.testing.assert_array_equal(sample.mask, reference)


def test_labelme_masks_are_those_that_labelme_exported(shared):
    folder = shared / "datasets"
    drawn = ex.load(folder / "labelme_polygons", classes="labels.txt")
    for ours, theirs in zip(drawn, ex.load(folder / "voc_labelme_masks"), strict=True):
        assert np.sum(ours.mask != theirs.mask) <= 1


def test_boxes_from_instance_masks_match_the_written_ones(shared):
    root = shared / "datasets/pennfudan"
    written = ex.load(root, voc_offset="minima")
    derived = ex.load(root, format="image_mask_pairs")
    assert written.mask_classes == {0: "background", 1: "instance 1", 2: "instance 2"}
    for ours, theirs in zip(derived.records, written.records, strict=True):
        np.testing.assert_array_equal(ours.boxes, theirs.boxes)


def test_instances_take_their_classes_from_the_class_masks(shared):
    voc = ex.load(shared / "datasets/voc_labelme_masks", mask_kind="instance")
    assert [voc.classes[label] for label in voc.records[0].labels] == ["person", "person", "bottle"]
    city = ex.load(shared / "datasets/cityscapes_mmseg", mask_kind="instance")
    assert [city.classes[label] for label in city.records[0].labels][:5] == ["person"] * 4 + ["car"]
    assert 26000 in city[0].mask


@pytest.mark.parametrize(
    ("source", "count"),
    [
        ("coco_tiny/instances_train2017_small.json", 16),
        ("csv_raccoon/data/raccoon_labels.csv", 8),
        ("tfrecord_raccoon/data/*.record", 40),
        ("voc_bccd/Annotations", 6),
        ("voc_bccd/Annotations/BloodImage_00000.xml", 1),
        ("labelme_rectangles/data_annotated/2011_000003.json", 1),
        ("yolo_roboflow_cones/data.yaml", 10),
        ("yolo_roboflow_cones/valid", 2),
        ("yolo_seg_potholes/train/data.yaml", 5),
        ("oxford_pets/annotations/xmls", 3),
    ],
)
def test_a_part_of_a_dataset_finds_the_rest(shared, source, count):
    data = ex.load(shared / "datasets" / source)
    whole = ex.load(shared / "datasets" / source.split("/")[0])
    assert len(data) == count
    assert {data.classes[label] for label in data.records[0].labels} <= set(whole.classes)
    assert any(np.array_equal(data.records[0].boxes, record.boxes) for record in whole.records)


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.slow
@pytest.mark.exhaustive(ci_cases=6)
def test_the_exported_module_gives_the_same_samples(shared, name, tmp_path):
    data = ex.load(shared / "datasets" / name)
    path = tmp_path / "pipeline.py"
    ex.export(ex.Pipeline([]), path, data)
    module = runpy.run_path(str(path))
    batches = module["make_dataset"](training=False, split="all", batch_size=1)
    for sample, batch in zip(data, batches.as_numpy_iterator(), strict=True):
        assert batch["index"][0] == sample.index
        np.testing.assert_array_equal(batch["image"][0], sample.image)
        if data.has_boxes:
            real = batch["labels"][0] >= 0
            np.testing.assert_allclose(batch["boxes"][0][real], sample.boxes, atol=1e-3)
            np.testing.assert_array_equal(batch["labels"][0][real], sample.labels)
        if data.has_masks:
            mask = data.ignore_id if sample.mask is None else sample.mask
            np.testing.assert_array_equal(np.squeeze(batch["mask"][0]), mask)
        if data.has_label:
            assert batch["label"][0] == sample.label
