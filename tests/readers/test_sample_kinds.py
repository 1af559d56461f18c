"""Samples in memory with keypoints, corners, object masks, maps, pairs and bands."""

import numpy as np
import pytest

import explorer as ex

IMAGE = np.arange(6 * 8 * 3, dtype=np.uint8).reshape(6, 8, 3)
DIAMOND = [[4, -1], [7, 2], [4, 5], [1, 2]]


def test_objects_without_boxes_get_their_bounds():
    points = ex.Sample(IMAGE, keypoints=[[[1, 2, 2], [5, 4, 1], [7, 7, 0]]])
    assert points.boxes.tolist() == [[1, 2, 5, 4]]
    assert ex.Sample(IMAGE, corners=[DIAMOND]).boxes.tolist() == [[1, 0, 7, 5]]
    masks = np.zeros((2, 6, 8))
    masks[0, 1:3, 2:7] = 1
    assert ex.Sample(IMAGE, object_masks=masks).boxes.tolist() == [[2, 1, 7, 3], [0, 0, 0, 0]]


def test_columns_follow_their_boxes_through_cleaning():
    masks = np.eye(48, dtype=bool)[:4].reshape(4, 6, 8)
    first = ex.Sample(
        IMAGE,
        boxes=[[20, 20, 30, 30], [1, 1, 4, 4], [0, 0, 2, 2], [1, 1, 4, 4]],
        labels=[0, 0, -1, 0],
        keypoints=[[[25, 25]], [[2, 2]], [[1, 1]], [[3, 3]]],
        corners=np.add([DIAMOND] * 4, np.arange(4)[:, None, None]),
        object_masks=masks,
        flip_pairs=[],
    )
    dot, plain = ex.Sample(IMAGE, keypoints=[[[3, 2]]]), ex.Sample(IMAGE, boxes=[[1, 2, 3, 4]])
    data = ex.load([first, dot, plain])
    assert (data.keypoint_names, data.flip_pairs, data.has_corners) == (["0"], [], True)
    assert data[0].keypoints.tolist() == [[[2, 2, 2]], [[3, 3, 2]]]
    assert data[0].corners[:, 0].tolist() == [[5, 0], [7, 2]]
    assert np.array_equal(data[0].object_masks, masks[[1, 3]])
    assert data[1].boxes.tolist() == [[3, 2, 3, 2]]
    assert data[2].keypoints.tolist() == [[[0, 0, 0]]]
    assert data[2].corners.tolist() == [[[1, 2], [3, 2], [3, 4], [1, 4]]]
    assert data[2].object_masks.shape == (1, 6, 8) and not data[2].object_masks.any()


def test_planes_come_back_as_they_were():
    rng = np.random.default_rng(0)
    maps = {"depth": rng.random((6, 8), np.float32), "flow": rng.random((6, 8, 2), np.float32)}
    large = rng.integers(0, 256, (12, 16, 3), np.uint8)
    data = ex.load([ex.Sample(IMAGE, maps=maps, paired={"target": large}), ex.Sample(IMAGE)])
    assert [(p.kind, p.file) for p in data.problems] == [("missing_plane", "sample 1")]
    assert {name: form for name, *form in data.schema.planes if "masks" not in name} == {
        "image": ["uint8", (3,), 1],
        "maps/depth": ["float32", (), 1],
        "maps/flow": ["float32", (2,), 1],
        "paired/target": ["uint8", (3,), 2],
    }
    assert all(np.array_equal(data[0].maps[name], maps[name]) for name in maps)
    assert np.array_equal(data[0].paired["target"], large)


@pytest.mark.parametrize(("given", "kept"), [("uint16",) * 2, ("int8", "int16"), ("f8", "float32")])
def test_a_value_range_keeps_channels_and_values(given, kept):
    bands = np.arange(96).reshape(4, 6, 4).astype(given)
    sample = ex.load([ex.Sample(bands, value_range=(0, 100), paired={"target": bands})])[0]
    assert (sample.image.dtype, sample.value_range) == (kept, (0, 100))
    assert np.array_equal(sample.image, bands) and np.array_equal(sample.paired["target"], bands)


def test_labels_may_be_numbers_or_several_classes():
    numbers = ex.load([ex.Sample(IMAGE, label=value) for value in (3.5, -2)])
    assert (numbers.label_form, numbers.classes) == ("number", [])
    assert [repr(sample.label) for sample in numbers] == ["3.5", "-2.0"]
    several = ex.load([ex.Sample(IMAGE, label=hot) for hot in ([1, 1, 0], [0, 1, 0])])
    assert (several.label_form, several.records[0].label) == ("classes", (0, 1))
    assert several[1].label.tolist() == [0, 1, 0]
    assert len(several.filter(classes=0)) == 1


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"keypoints": [[1, 2, 2]]}, "For one object"),
        ({"keypoints": [[[1, 2]]], "boxes": []}, "keypoints has 1 objects for 0 boxes"),
        ({"keypoints": [[[1, 2]] * 2], "flip_pairs": [(1, 2)]}, "names keypoint 2"),
        ({"flip_pairs": [(0, 1), (1, 2)]}, "at most once"),
        ({"corners": [[1, 2, 3, 4]]}, "corners has shape"),
        ({"object_masks": np.zeros((6, 8))}, "object_masks has shape"),
        ({"maps": {"mask": np.zeros((6, 8))}}, "another key of a batch"),
        ({"maps": np.zeros((6, 8))}, "Give a dict"),
        ({"maps": {"depth": np.zeros((3, 4))}}, "but the image is"),
        ({"paired": {"target": np.zeros((12, 8, 3))}}, "whole multiple"),
        ({"paired": {"target": np.zeros((6, 8, 5))}}, "value_range="),
        ({"value_range": (1, 1)}, "low < high"),
    ],
)
def test_a_wrong_field_is_named(fields, message):
    with pytest.raises(ex.ExplorerError, match=f"Sample 'a': .*{message}"):
        ex.Sample(IMAGE, name="a", **fields)


def test_samples_that_disagree_are_named():
    samples = [ex.Sample(IMAGE, keypoints=np.ones((1, count, 3))) for count in (2, 3)]
    with pytest.raises(ex.ExplorerError, match="keypoints is 2 in 'sample 0' but 3 in 'sample 1'"):
        ex.load(samples)
