"""Other people's datasets with the further kinds of label, against what reference readers found."""

import json
import warnings
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import explorer as ex

# The format, and what has to be asked for because it costs memory or changes the pixels.
SETS = {
    "coco_kp_minicoco": ("coco", {"object_masks": True}),
    "coco_panoptic": ("coco", {"object_masks": True}),
    "cvat_boxes_street": ("cvat", {}),
    "hf_imagefolder_captions": ("images", {}),
    "inst_coco_rle": ("coco", {"object_masks": True}),
    "kaggle_rle_gi": ("run_lengths", {"object_masks": True, "bands": "all"}),
    "kitti_object": ("kitti", {}),
    "label_studio_boxes": ("label_studio", {}),
    "obb_dota_devkit": ("dota", {}),
    "pair_depth_7scenes": ("images", {}),
    "pair_sr_set5": ("images", {}),
    "tiff_sen1floods": ("image_mask_pairs", {"bands": "all"}),
    "yolo_pose_swim": ("yolo", {}),
}
UNNAMED_CLASSES = {"yolo_pose_swim": ["0"]}
UNNAMED_KEYPOINTS = {"yolo_pose_swim": list(map(str, range(17)))}
TASK_IDS = {
    "00 (10).png": 1,
    "download (1).jpg": 95,
    "download.jpg": 97,
    "images (15).jpg": 104,
    "images (6).jpg": 113,
    "istockphoto-1256137042-612x612.jpg": 149,
}
PROBLEMS = {"cvat_boxes_street": {"bad_shape": 1}}  # a polyline


@pytest.fixture(scope="module")
def expected(shared):
    return json.loads((shared / "more-datasets/expected.json").read_text())


def source_id(name, image):
    """COCO names each image after its id."""
    file = Path(image["file"])
    return int(file.stem) if SETS[name][0] == "coco" else image.get("id", TASK_IDS.get(file.name))


def assert_same_objects(data, sample, image):
    objects = [each for each in image.get("objects", []) if each.get("shape") != "polyline"]
    objects = [each for each in objects if each.get("isthing", 1)]  # sky is only in the mask
    boxes = np.reshape([each["xyxy"] for each in objects], (-1, 4))
    np.testing.assert_allclose(
        sample.boxes, boxes.clip(0, [image["width"], image["height"]] * 2), atol=0.01
    )
    assert [data.classes[label] for label in sample.labels] == [each["class"] for each in objects]
    for at, each in enumerate(objects):
        for key in each.keys() & {"keypoints", "corners"}:
            np.testing.assert_allclose(getattr(sample, key)[at], each[key], atol=0.01)
        if "mask_area" in each:
            assert sample.object_masks[at].sum() == each["mask_area"]
        for key in each.keys() & {"iscrowd", "difficult", "truncated", "occluded"}:
            assert sample.flags[key.removeprefix("is")][at] == (0 < each[key] < 3)


def assert_same_planes(data, sample, image, keeps_bands):
    if paired := image.get("paired"):
        [plane] = {**sample.maps, **sample.paired}.values()
        with Image.open(data.root / paired["file"]) as stored:
            np.testing.assert_array_equal(plane, np.asarray(stored))
        assert (plane.shape[:2], plane.max()) == (
            (paired["height"], paired["width"]),
            paired["max"],
        )
    if mask := image.get("mask"):
        counts = Counter()
        labels = {e["id"]: data.classes.index(e["class"]) + 1 for e in image.get("objects", [])}
        for id, count in mask["counts"].items():
            counts[labels.get(int(id), data.ignore_id) if labels else int(id)] += count
        assert dict(zip(*np.unique(sample.mask, return_counts=True), strict=True)) == counts
    assert (data.value_range is not None) == keeps_bands
    if keeps_bands:
        stored = (image["channels"], image["dtype"], image["min"], image["max"])
        assert (
            sample.image.shape[2],
            sample.image.dtype,
            sample.image.min(),
            sample.image.max(),
        ) == stored
        assert data.value_range[0] <= image["min"] and image["max"] <= data.value_range[1]
    if "channel_means" in image:
        means = sample.image.mean(axis=(0, 1), dtype=float)
        np.testing.assert_allclose(means, image["channel_means"], atol=1e-3)


@pytest.mark.parametrize("name", SETS)
def test_a_dataset_is_found_with_no_arguments_and_agrees(shared, expected, name):
    wanted, root, (format, asked) = expected[name], shared / "more-datasets" / name, SETS[name]
    images = {image["file"]: image for image in wanted["images"]}
    with warnings.catch_warnings():
        warnings.simplefilter("error", ex.ExplorerWarning)
        plain, data = ex.load(root), ex.load(root, **asked)
    for each in (plain, data):
        assert (each.format, sorted(r.name for r in each.records)) == (format, sorted(images))
        assert Counter(problem.kind for problem in each.problems) == PROBLEMS.get(name, {})
    assert all(f"{argument}=" in " ".join(plain.notes) for argument in asked)
    assert data.classes == (wanted["class_names"] or UNNAMED_CLASSES.get(name, []))
    assert data.keypoint_names == (wanted["keypoint_names"] or UNNAMED_KEYPOINTS.get(name, []))
    assert data.flip_pairs == (wanted["flip_pairs"] and list(map(tuple, wanted["flip_pairs"])))
    for sample, record in zip(data, data.records, strict=True):
        image = images[sample.name]
        assert sample.image.shape[:2] == (image["height"], image["width"])
        assert record.source_id == source_id(name, image)
        assert_same_objects(data, sample, image)
        assert_same_planes(data, sample, image, keeps_bands="bands" in asked)
        assert "text" not in image or data.unread == ["train/metadata.jsonl"]


@pytest.mark.parametrize("part", ["obb_dota_devkit/labelTxt", "kitti_object/training/label_2"])
def test_a_folder_of_labels_finds_its_images(shared, part):
    assert len(ex.load(shared / "more-datasets" / part)) == 1


def test_coco_keeps_its_ids_and_its_skeleton(shared):
    data = ex.load(shared / "more-datasets/coco_kp_minicoco")
    assert [data.keypoint_names[at] for at in data.skeleton[0]] == ["left_ankle", "left_knee"]
    data = ex.load(shared / "more-datasets/inst_coco_rle")
    assert data.class_ids[data.classes.index("stop sign")] == 13
