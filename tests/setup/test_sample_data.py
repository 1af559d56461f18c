from random import Random

import numpy as np
import pytest
from PIL import Image
from pycocotools.coco import COCO

import explorer as ex
from explorer.bundled import notebook, sample_data, sample_options
from sample_data.rebuild import scenes
from sample_data.rebuild.canvas import Canvas
from sample_data.rebuild.default_set import write_default

DEFAULT = sample_data()


@pytest.fixture(scope="module")
def coco():
    return COCO(DEFAULT / "annotations.json")


def pixels(path):
    with Image.open(path) as image:
        return np.asarray(image.convert("RGB"), int)


def extent(mask):
    rows, columns = np.nonzero(mask)
    return [columns.min(), rows.min(), columns.max() + 1, rows.max() + 1]


def test_it_is_under_five_megabytes():
    files = [path for path in DEFAULT.parent.rglob("*") if path.is_file()]
    assert 0 < sum(path.stat().st_size for path in files) < 5_000_000


def test_every_photograph_is_credited():
    credits = (DEFAULT.parent / "CREDITS.md").read_text()
    files = [*sample_data("hific").iterdir(), *(DEFAULT / "images").iterdir()]
    names = {path.stem for path in files if not path.stem.startswith("scene_")}
    assert {name for name in names if f"`{name}`" in credits} == names != set()


def test_presets_without_a_set_get_the_default_one():
    assert {sample_data(name) for name in ("detection", "yolo", "segmentation")} == {DEFAULT}


def test_an_unknown_notebook_is_refused_with_the_choices():
    with pytest.raises(ex.ExplorerError, match=r"'nope'.*app"):
        notebook("nope")


def test_the_default_set_loads_as_pycocotools_reads_it_with_tight_boxes(coco):
    data = ex.load(DEFAULT)
    assert (len(data), data.problems) == (len(coco.imgs), [])
    ids = {f"images/{image['file_name']}": image["id"] for image in coco.imgs.values()}
    for sample in data:
        expected = np.zeros(sample.image.shape[:2], np.int32)
        boxes = []
        for annotation in coco.imgToAnns[ids[sample.name]]:
            visible = coco.annToMask(annotation) > 0
            assert not expected[visible].any(), "objects overlap, so their order would matter"
            expected[visible] = data.classes.index(coco.cats[annotation["category_id"]]["name"]) + 1
            boxes.append(extent(visible))
        assert sample.boxes.tolist() == boxes
        assert np.array_equal(sample.mask, expected)


def test_the_default_set_has_the_hard_cases(coco):
    boxes = {
        (image["width"], image["height"]): [a["bbox"] for a in coco.imgToAnns[image["id"]]]
        for image in coco.imgs.values()
    }
    assert boxes[1918, 1280] and boxes[200, 100] and not boxes[640, 480]
    assert any(x > 3800 and y > 2800 and max(w, h) < 16 for x, y, w, h in boxes[4000, 3000])


def test_a_generated_mask_covers_the_pixels_that_differ_from_the_empty_scene(coco):
    backdrop = Canvas(1280, 1918)
    scenes.lake(backdrop, scenes.DAWN, Random("scene_1918x1280"))
    change = np.abs(pixels(DEFAULT / "images/scene_1918x1280.jpg") - backdrop.picture()).max(axis=2)
    [image] = [image for image in coco.imgs.values() if image["width"] == 1918]
    mask = np.any([coco.annToMask(a) for a in coco.imgToAnns[image["id"]]], axis=0)
    # JPEG blurs edges, so ask for the mask to fit better where it is than one pixel away.
    steps = [(0, 0), (0, 1), (0, -1), (1, 0), (-1, 0)]
    misses = [(np.roll(mask, step, (0, 1)) != (change > 40)).sum() for step in steps]
    assert np.argmin(misses) == 0
    assert (change[~mask] > 60).sum() < 0.01 * mask.sum()


def test_the_script_rebuilds_the_default_annotations(tmp_path, coco):
    write_default(tmp_path)
    rebuilt = COCO(tmp_path / "annotations.json")
    assert (rebuilt.imgs, rebuilt.cats) == (coco.imgs, coco.cats)
    for number, annotation in coco.anns.items():
        # Pillow's releases differ in the odd pixel at a polygon's corner.
        assert rebuilt.anns[number]["bbox"] == pytest.approx(annotation["bbox"], abs=1)
        assert rebuilt.anns[number]["area"] == pytest.approx(annotation["area"], rel=0.01, abs=9)


def test_streets_hold_label_ids_that_match_their_colours():
    data = ex.load(sample_data("cityscapes"))
    assert (len(data), data.splits, data.problems) == (8, ["train", "val"], [])
    for sample in data:
        assert min(sample.mask.shape) >= 512
        assert set(np.unique(sample.mask)) == {1, 7, 8, 11, 17, 19, 20, 21, 23, 24, 26}
        no_entry_red = (sample.image == (0xD6, 0x33, 0x3F)).all(axis=2)
        assert set(sample.mask[no_entry_red]) == {20}


def test_car_masks_cover_the_coloured_pixels():
    data = ex.load(sample_data("carvana"))
    assert (len(data), data.problems) == (4, [])
    for sample in data:
        assert sample.mask.shape == (1280, 1918)
        assert np.unique(sample.mask).tolist() == [0, 1]
        coloured = np.ptp(sample.image, axis=2) > 60  # the studio is gray
        assert sample.mask[coloured].mean() > 0.995
        assert coloured[sample.mask == 1].mean() > 0.4


def test_the_classes_can_be_learnt_from_the_training_split():
    def thumbnails(split):
        data = ex.load(sample_data("imagenet"), split=split)
        assert data.classes == ["balloon", "boat", "car"]
        small = [np.ravel(Image.fromarray(sample.image).resize((12, 12))) / 255 for sample in data]
        return np.array(small), np.array([record.label for record in data.records])

    (train, train_labels), (val, val_labels) = thumbnails("train"), thumbnails("val")
    weights = np.linalg.lstsq(train, np.eye(3)[train_labels], rcond=None)[0]
    assert np.mean((val @ weights).argmax(axis=1) == val_labels) > 0.85


def test_the_plain_photographs_have_no_annotations():
    data = ex.load(sample_data("hific"))
    assert (len(data), data.problems) == (8, [])
    assert not (data.has_boxes or data.has_masks or data.has_label)


def sample_set(name):
    data = ex.load(sample_data(name), **sample_options(name))
    assert (data.problems, data.unread) == ([], [])
    assert sum(path.stat().st_size for path in data.root.rglob("*.*")) < 300_000
    return data


def test_the_dancers_face_us_and_have_dark_eyes():
    data = sample_set("yolov8_pose")
    points = np.concatenate([sample.keypoints for sample in data])
    assert (points.shape[1], len(data.flip_pairs), set(points[..., 2].flat)) == (17, 8, {0, 1, 2})
    sample = data[1]
    [(left, right)] = sample.keypoints[:, 1:3, :2].astype(int)
    assert left[0] > right[0]
    assert max(sample.image[y, x].max() for x, y in (left, right)) < 90


def test_the_harbours_corners_are_rectangles_around_what_is_not_water():
    for sample in sample_set("yolov8_obb"):
        a, b, c, _ = np.moveaxis(sample.corners, 1, 0)
        assert np.abs(((a - b) * (c - b)).sum(axis=1)).max() < 12
        x, y = (0.15 * (a + b) / 2 + 0.85 * (a + c) / 2 + 0.25 * (b - a)).astype(int).T
        red, _, blue = sample.image[y, x].T.astype(int)
        assert (red > blue)[sample.labels == 0].all()  # the wooden deck


def test_each_object_has_a_mask_that_fills_its_box():
    for sample in sample_set("mask_rcnn"):
        assert list(map(extent, sample.object_masks)) == sample.boxes.tolist()


def test_the_ground_comes_nearer_towards_the_bottom():
    depth = sample_set("depth")[0].maps["depth"]
    assert depth[0].max() == 0 and (np.diff(depth[260:].max(axis=1)) < 0).all()


def test_a_pair_is_four_times_its_image():
    for sample in sample_set("super_resolution"):
        reduced = np.asarray(Image.fromarray(sample.paired["target"]).reduce(4), int)
        assert np.abs(reduced - sample.image).mean() < 3


def test_water_is_dark_in_the_infrared():
    data = sample_set("satellite")
    sample = data[0]
    assert (sample.image.shape[2], sample.value_range, data.mask_classes[1]) == (
        6,
        (0, 1e4),
        "water",
    )
    assert np.array_equal(sample.image[..., 3] < 1000, sample.mask == 1)
