"""What precision and the scan say of keypoints and corners, against arithmetic by hand."""

import numpy as np

import explorer as ex
from explorer.diagnostics.scan.tally import PointCounts


def test_points_are_followed_through_a_mirror_in_each_dtype():
    sample = ex.Sample(
        np.zeros((8, 1024, 3), np.uint8),
        boxes=[[0, 0, 1024, 8]],
        keypoints=[[[1001.25, 2, 2], [0, 0, 0], [100, 3.5, 1]]],
        flip_pairs=[(0, 1)],
        corners=[[[0, 0], [1023, 0], [1023, 8], [0, 8]]],
    )
    report = ex.precision_report(ex.Pipeline([ex.Flip(1)]), sample)
    found = {dtype: one.points["keypoints"] for dtype, one in report.replays.items()}
    assert found["bfloat16"].true.tolist() == [[22.75, 2], [924, 3.5]]
    # From 512 on, bfloat16 has every fourth whole number and float16 every half.
    assert found["bfloat16"].points.tolist() == [[24, 2], [924, 3.5]]
    assert found["float16"].points.tolist() == [[23, 2], [924, 3.5]]
    assert found["int32"].points.tolist() == [[23, 2], [924, 3]]
    assert found["uint8"].overflowed.all()
    assert (found["bfloat16"].wrong_from, found["float16"].wrong_from) == ("source", None)
    assert report.replays["bfloat16"].points["corners"].errors.tolist() == [0, 1, 1, 0]
    assert "keypoints go wrong at the cast of the source and end up to 1.25 px" in report.advice
    rows, marked = report.table()
    assert rows[-2][:3] == ["keypoints", "0.25 px", "1.25 px, wrong from source"]
    assert (len(rows) - 2, 2) in marked and (len(rows) - 2, 1) not in marked


def test_the_scan_counts_lost_points_and_objects():
    masks = np.zeros((3, 10, 20), bool)
    masks[0, :, 2:14] = masks[1, :, 8:16] = True
    # The third's box reaches into the crop, but none of its pixels.
    masks[2, :, 12:18] = True
    sample = ex.Sample(
        np.zeros((10, 20, 3), np.uint8),
        boxes=[[2, 0, 14, 10], [8, 0, 16, 10], [9, 0, 18, 10]],
        object_masks=masks,
        keypoints=[[[3, 3, 2], [13, 3, 2]], [[15, 3, 1], [0, 0, 0]], [[13, 5, 2], [17, 5, 2]]],
        flip_pairs=[],
    )
    report = ex.scan(ex.Pipeline([ex.Crop(10, 10, position=(0, 0))]), [sample])
    assert report.keypoints == PointCounts(points=5, lost=4, with_object=2, bare_objects=1)
    assert (report.boxes.dropped, report.worst["points"]) == (1, [0])
    assert "Of 5 keypoints, 80% are lost (2 with their object)" in str(report)
