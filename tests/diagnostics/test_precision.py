import ml_dtypes
import numpy as np
import pytest
from PIL import Image

import explorer as ex
from explorer.diagnostics.precision import arithmetic
from explorer.diagnostics.precision.figure import inset_window

HALVES = {"float16": np.float16, "bfloat16": ml_dtypes.bfloat16}


def blank(height, width, boxes, **more):
    return ex.Sample(np.zeros((height, width, 3), np.uint8), boxes=boxes, **more)


def mirrored(height, width, **settings):
    """One structure, so that these tests share a graph."""
    return ex.Pipeline([ex.Resize(height, width), ex.Flip(1)], **settings)


@pytest.fixture(scope="module")
def far_corner():
    sample = blank(3000, 4000, [[3001, 2001, 3334, 2218]], labels=[2049], name="<b>$x_{$.jpg")
    return ex.precision_report(mirrored(480, 640, precision="mixed_bfloat16"), sample)


def test_a_box_in_the_far_corner_by_hand(far_corner):
    np.testing.assert_allclose(far_corner.boxes, [[106.56, 320.16, 159.84, 354.88]])
    half, whole = far_corner.replays["bfloat16"], far_corner.replays["int32"]
    # [3008, 2000, 3328, 2224], times 0.16015625 in steps of 2 or 4, then taken from 640.
    assert half.boxes.tolist() == [[108, 320, 158, 356]]
    assert [round(step.error, 2) for step in half.steps] == [7, 1.84, 1.84]
    assert half.ious[0] == pytest.approx(50 * 34.72 / (53.28 * 34.72 + 50 * 1.28))
    assert whole.boxes.tolist() == [[107, 320, 160, 354]]
    assert (half.first_wrong, whole.first_wrong) == (0, 1)
    assert whole.steps[1].step == "Resize"
    assert half.changed_labels == {2049: 2048} and whole.changed_labels == {}
    assert far_corner.replays["uint8"].overflowed.tolist() == [True]
    assert "bfloat16" in far_corner.advice and "class 2049 becomes 2048" in far_corner.advice


def test_random_boxes_match_the_same_sums_in_numpy_without_retracing(far_corner):
    rng = np.random.default_rng(0)
    graphs = arithmetic._graph.cache_info().currsize
    for _ in range(15):
        height, width, new_height, new_width = rng.integers(50, 900, 4).tolist()
        low = rng.uniform(0, 0.5, (rng.integers(1, 9), 2))
        boxes = np.hstack([low, low + rng.uniform(0.01, 0.5, low.shape)]) * ([width, height] * 2)
        sample = blank(height, width, boxes)
        replays = ex.precision_report(mirrored(new_height, new_width), sample).replays
        scale, limit = [new_width / width, new_height / height] * 2, [new_width, new_height] * 2
        for name, dtype in HALVES.items():
            scaled = sample.boxes.astype(dtype) * np.array(scale, np.float32).astype(dtype)
            edge = np.array(limit, np.float32).astype(dtype)
            x0, y0, x1, y1 = np.minimum(scaled, edge).T
            expected = np.stack([edge[:1] - x1, y0, edge[:1] - x0, y1], 1).astype(float)
            np.testing.assert_array_equal(replays[name].boxes, expected)
        x0, y0, x1, y1 = (np.trunc(sample.boxes) * np.float32(scale)).astype(int).T
        expected = np.stack([new_width - x1, y0, new_width - x0, y1], 1)
        np.testing.assert_array_equal(replays["int32"].boxes, expected)
    assert arithmetic._graph.cache_info().currsize == graphs


def test_areas_overflow_and_thin_boxes_collapse():
    sample = blank(640, 640, [[0, 0, 300, 300], [0, 0, 250, 250], [600, 8, 601, 16]])
    replays = ex.precision_report(mirrored(640, 640), sample).replays
    assert replays["float16"].area_overflowed.tolist() == [True, False, False]
    assert "area of 1 box overflows" in replays["float16"].advice
    assert replays["bfloat16"].collapsed.tolist() == [False, False, True]
    assert replays["bfloat16"].worst == 2
    assert replays["int32"].harmless


def test_a_coordinate_beyond_float16_is_inf_and_a_rotation_makes_it_nan():
    box, turn = np.full((1, 4), 7e4), np.array([[[0.5, -0.5, 0], [0.5, 0.5, 0], [0, 0, 1]]])
    bounds, after = np.array([[0.0, 0, 99, 99]]), np.array([[0.0, 99, 0, 99]])
    ghost, overflowed = arithmetic.moved(("float16",), box[None], turn, bounds, box, after)
    assert np.isnan(ghost[0, 0]).tolist() == [True, False, True, False] and overflowed.all()


def test_integer_boxes_collapse_when_made_relative():
    sample = blank(100, 200, [[10, 10, 30, 30]])
    replays = ex.precision_report(mirrored(100, 200, box_format="rel_xyxy"), sample).replays
    whole = replays["int32"]
    assert whole.steps[whole.first_wrong].step == "to rel_xyxy"
    assert whole.boxes.tolist() == [[0, 0, 0, 0]]
    centred = ex.precision_report(mirrored(100, 200, box_format="center_xywh"), sample)
    assert centred.replays["int32"].boxes.tolist() == [[170, 10, 190, 30]]


def test_ids_that_change_are_named_even_without_boxes():
    sample = blank(1, 4, [], mask=[[3, 257, 26001, 255]])
    report = ex.precision_report(mirrored(1, 4), sample)
    assert report.replays["bfloat16"].changed_mask_ids == {257: 256, 26001: 25984}
    assert report.replays["float16"].changed_mask_ids == {26001: 26000}
    assert report.replays["uint8"].changed_mask_ids == {257: 1, 26001: 145}
    assert report.replays["int32"].worst is None
    assert "mask id 257 becomes 256" in repr(report)


def test_a_quarter_turn_and_the_ellipse_rule_are_followed():
    sample = blank(40, 50, [[5.3, 4.1, 30.7, 28.2], [20.5, 10.5, 47.1, 39.9]])
    pipeline = ex.Pipeline([ex.Rotate90((1, 1)), ex.Affine(rotation=(20, 40), box_rule="ellipse")])
    for epoch in range(5):
        report = ex.precision_report(pipeline, sample, epoch=epoch)
        true = pipeline.apply(sample, epoch=epoch).boxes
        # Below 64, float16 has steps of 1/32: a wrong matrix or rule would be off by pixels.
        assert 0 < np.abs(report.replays["float16"].boxes - true).max() < 0.15
        assert 0.5 < np.abs(report.replays["int32"].boxes - true).max() < 4


def test_the_inset_closes_in_on_a_small_error():
    window = inset_window(np.array([0.0, 0, 400, 300]), np.array([0.0, 0, 400.5, 300.25]))
    assert window.tolist() == [397.25, 297.125, 403.25, 303.125]


def test_the_report_shows_and_saves(far_corner, tmp_path):
    rows, marked = far_corner.table()
    assert rows[2][:1] + rows[2][3:4] == ["Resize", "0.88 px, IoU 0.959"] and (2, 3) in marked
    assert "first wrong" in repr(far_corner)
    assert "<b>" not in far_corner._repr_html_()
    pixels = np.asarray(Image.open(far_corner.save(tmp_path / "report.png")))[..., :3]
    assert (pixels == (0xE6, 0x9F, 0)).all(2).sum() > 100
    with pytest.raises(ex.ExplorerError, match="exists already"):
        far_corner.save(tmp_path / "report.png")
    with pytest.raises(ex.ExplorerError, match=r"ending in \.png"):
        far_corner.save(tmp_path / "report.pdf")
    with pytest.raises(ex.ExplorerError, match="Give a Pipeline and a Sample"):
        ex.precision_report([ex.Flip()], None)
