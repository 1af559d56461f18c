"""YOLO's paths as Ultralytics resolves them, and the one decision on what its rows are."""

from array import array

import numpy as np
import pytest

import explorer as ex
from explorer.readers.formats.yolo_rows import guess_rows
from tests.readers.scenes import noise, put

BOX = "0 .5 .5 .2 .2"


def write_set(root, label=0):
    for split in ("train", "val"):
        put(root / f"images/{split}/a.jpg")
        put(root / f"labels/{split}/a.txt", f"{label} .5 .5 .2 .2")


def write_config(path, base):
    return put(path, f"path: {base}\ntrain: images/train\nval: images/val\nnames: [old, new]")


def labels(data):
    return [(r.split, *(data.classes[label] for label in r.labels)) for r in data.records]


@pytest.mark.parametrize("old", ["v1", "."])
@pytest.mark.parametrize("written", ["v2", "./v2/", "/content/sets/v2", "C:\\sets\\v2"])
@pytest.mark.parametrize("source", ["data.yaml", "."])
def test_only_the_folder_that_path_names_is_read(tmp_path, old, written, source):
    write_set(tmp_path / old)
    write_set(tmp_path / "v2", 1)
    write_config(tmp_path / "data.yaml", written)
    data = ex.load(tmp_path / source)
    assert (labels(data), data.problems) == ([("train", "new"), ("val", "new")], [])
    assert any("Left out" in note for note in data.notes)


@pytest.mark.parametrize("place", ["project/sets/x", "project/datasets/sets/x"])
def test_path_may_be_relative_to_the_working_folder_or_to_datasets(tmp_path, monkeypatch, place):
    write_set(tmp_path / place, 1)
    config = write_config(tmp_path / "elsewhere/deep/x.yaml", "sets/x")
    monkeypatch.chdir(tmp_path / "project")
    assert labels(ex.load(config)) == [("train", "new"), ("val", "new")]


def test_a_dot_means_the_folder_of_the_yaml(tmp_path, monkeypatch):
    write_set(tmp_path / "v1")
    write_set(tmp_path / "v2", 1)
    monkeypatch.chdir(tmp_path / "v1")
    assert labels(ex.load(write_config(tmp_path / "v2/x.yaml", ".")))[0] == ("train", "new")


@pytest.mark.parametrize("val_folder", ["train", "val"])
@pytest.mark.parametrize("config", ["", "train: train.txt\nval: val.txt\nnames: [a]"])
def test_an_image_that_no_list_names_is_in_no_split(tmp_path, val_folder, config):
    for name in ("train/a", "train/b", f"{val_folder}/c"):
        put(tmp_path / f"images/{name}.jpg")
        put(tmp_path / f"labels/{name}.txt", BOX)
    put(tmp_path / "train.txt", "./images/train/a.jpg")
    put(tmp_path / "val.txt", f"./images/{val_folder}/c.jpg")
    put(tmp_path / "data.yaml", config)
    data = ex.load(tmp_path)
    assert [(r.name[-5], r.split) for r in data.records] == [
        ("a", "train"),
        ("c", "val"),
        ("b", None),
    ]
    assert "In no split, and placed last: images/train/b.jpg." in data.notes


@pytest.mark.parametrize(
    ("rest", "kind"),
    [
        (" .45 .45 .55 .45 .5 .55", "keypoints"),
        (" 0 0 0" * 17, "keypoints"),
        (" .45 .55 1" * 17, "keypoints"),
        (" .45 .55 .83" * 17, "keypoints"),
        (" .9 1", "boxes"),
    ],
)
def test_what_follows_a_box_is_not_taken_for_a_polygon(tmp_path, rest, kind):
    for name in "ab":
        put(tmp_path / f"{name}.png", noise(100, 100))
        put(tmp_path / f"{name}.txt", BOX + rest)
    data = ex.load(tmp_path)
    np.testing.assert_allclose(data.records[0].boxes, [[40, 40, 60, 60]])
    [decision] = (each for each in data.decisions if each.argument == "yolo_rows")
    assert (decision.chosen, str(decision) in data.notes, data.has_masks) == (kind, True, False)
    assert bool(data.keypoint_names) == (kind == "keypoints")
    assert (data.unread or data.keypoint_names) and ex.load(
        tmp_path, yolo_rows="polygons"
    ).has_masks


def test_one_odd_row_among_polygons_is_a_polygon_too(tmp_path):
    put(tmp_path / "a.png", noise(100, 100))
    put(tmp_path / "a.txt", "0 .5 .5 .2 .2 .9 1\n0 .1 .1 .3 .1 .3 .3 .1 .3")
    np.testing.assert_allclose(
        ex.load(tmp_path).records[0].boxes, [[20, 20, 90, 100], [10, 10, 30, 30]]
    )


@pytest.mark.parametrize("count", [3, 30])
def test_random_oriented_boxes_and_poses_are_told_apart(count):
    for seed in range(30):
        random = np.random.default_rng(seed)
        centres, sizes = random.uniform(0.2, 0.8, (count, 2)), random.uniform(0.02, 0.3, (count, 2))
        turns = np.exp(1j * random.uniform(0, 6.3, (count, 1)))
        corners = (sizes @ [[1, 1, -1, -1], [1j, -1j, -1j, 1j]]) / 2 * turns
        oriented = np.stack([corners.real, corners.imag], axis=2) + centres[:, None]
        points = centres[:, None] + sizes[:, None] * random.uniform(-0.5, 0.5, (count, 5, 2))
        poses = np.hstack([centres, sizes, points.reshape(count, -1)])
        for rows, kind in ((oriented.reshape(count, -1), "oriented"), (poses, "keypoints")):
            assert guess_rows([array("d", row) for row in rows])[0] == kind, seed


def test_a_class_number_above_the_limit_says_so(tmp_path):
    put(tmp_path / "a.png")
    put(tmp_path / "a.txt", f"{BOX}\n1000000 .5 .5 .2 .2")
    [problem] = ex.load(tmp_path).problems
    assert str(problem) == (
        "a.txt, row 2: class '1000000' is above 999,999, the limit for a class number; left out."
    )
