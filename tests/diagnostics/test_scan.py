import gc
import weakref
from collections import Counter

import numpy as np
import pytest
from PIL import Image

import explorer as ex
from explorer.diagnostics.scan import geometry, scanning
from explorer.diagnostics.scan.tally import BoxCounts
from explorer.engine.preview import preview
from explorer.steps import STAGES, STEP_TYPES
from tests.core.support import mixed_samples, random_step

HOSTILE = "<i>$\\oops{$ 猫"
TOP_LEFT = ex.Pipeline([ex.Crop(50, 50, position=(0, 0)), ex.Pad(50, 100)], min_visibility=0.2)


def hand_made():
    image, mask = np.zeros((100, 100, 3), np.uint8), np.ones((100, 100), np.int32)
    mask[60:] = 2
    # Whole, half cut, outside, small, and a tenth left.
    boxes = [[0, 0, 20, 20], [40, 0, 60, 20], [70, 70, 90, 90], [5, 5, 8, 30], [48, 0, 68, 9]]
    data = ex.load(
        [
            ex.Sample(image, boxes=boxes, labels=[0, 0, 1, 1, 1], mask=mask),
            ex.Sample(image, boxes=boxes[2:3], labels=[1], mask=mask[::-1], name=HOSTILE),
            ex.Sample(image[:25], mask=mask[:25]),
        ]
    )
    data.classes = ["cat", HOSTILE]
    return data


@pytest.fixture(scope="module")
def report():
    return ex.scan(TOP_LEFT, hand_made())


def test_figures_by_hand(report):
    assert report.classes == {0: BoxCounts("cat", 2, 0, 1, 0), 1: BoxCounts(HOSTILE, 4, 3, 0, 1)}
    assert report.reasons == {"no area left": 2, "min_visibility": 1}
    assert (report.done, report.scanned, report.with_boxes, report.emptied) == (True, 3, 2, 1)
    assert (report.sizes_before.sum(), report.sizes_after.sum()) == (6, 3)
    assert report.padding == pytest.approx((0.5 + 0.5 + 0.75) / 3)
    second = report.mask_classes[2]
    assert (second.samples, second.vanished) == (2, 1)
    assert (second.share_before, second.share_after) == (8000 / 22500, 2000 / 6250)
    assert report.worst == {
        "dropped": [0, 1],
        "truncated": [0],
        "small": [0],
        "emptied": [1],
        "padding": [2, 0, 1],
        "vanished": [0],
    }


def test_names_stay_text_in_every_form(report):
    assert "50% are dropped" in repr(report) and HOSTILE in repr(report)
    html = report._repr_html_()  # drawing would fail on the name as mathtext
    assert "<i>" not in html and "&lt;i&gt;$" in html and "image/png" in html


def dealt():
    """Every step that can move a box, with random settings, so that none is named here."""
    rng = np.random.default_rng(3)
    alone = [t for t in STEP_TYPES.values() if t.stage in STAGES[:2] and not t.takes("partner")]
    alone.remove(ex.Tiles)  # the scan then sums up several results, which test_tiles.py checks
    # Each mixer has a pipeline of its own, as it traces all before it once for each partner.
    hands = [alone[n::3] for n in range(3)] + [
        [t] for t in STEP_TYPES.values() if t.takes("partner")
    ]
    steps = [[random_step(step_type, rng) for step_type in hand] for hand in hands]
    return [sorted(hand, key=lambda s: (not s.is_first, STAGES.index(s.stage))) for hand in steps]


@pytest.mark.parametrize("steps", dealt(), ids=lambda steps: type(steps[-1]).__name__)
@pytest.mark.slow
def test_scan_and_replay_follow_the_real_pipeline(steps):
    pipeline = ex.Pipeline(steps, min_size=3, drop_flags=["crowd"], max_boxes=5, seed=7)
    samples = mixed_samples(8)
    for sample in samples[2:5]:
        # A box that no crop can miss.
        sample.boxes[0] = [0, 0, *sample.image.shape[1::-1]]
    data = ex.load(samples)
    found = geometry.Geometry(pipeline, data, 7, 2, True)
    outcome = found.outcome(range(len(data)))
    assert 0 < np.count_nonzero(outcome.fates) < len(outcome.fates)
    for position, sample in enumerate(data):
        stages = preview(pipeline, sample, epoch=2, data=data)
        last, real = stages[-1], stages[-1].sample
        ghosts = ex.precision_report(pipeline, sample, stages=stages).replays["float16"].boxes
        np.testing.assert_allclose(ghosts, real.boxes, atol=0.4)
        own = outcome.tracks.boxes[-1][(outcome.owners == position) & (outcome.fates == 0)]
        assert outcome.boxes_out[position] == len(real.boxes)
        assert len(own) == last.fates[: len(sample.boxes)].count("kept")
        np.testing.assert_allclose(own, real.boxes[: len(own)], atol=1e-3)
        visibility = outcome.visibility[outcome.owners == position]
        np.testing.assert_allclose(visibility, last.visibility[: len(visibility)], atol=1e-6)
        if not found.pads_within:
            assert 1 - outcome.covered[position] == pytest.approx(last.padding.mean())
        else:
            cover = found.render_masks(position, True)
            np.testing.assert_array_equal(cover.real, ~last.padding.ravel())
            np.testing.assert_array_equal(cover.mask_after, real.mask.ravel())


def test_half_precision_agrees_with_the_report_of_each_sample():
    rng = np.random.default_rng(1)
    lows = rng.uniform(0, 300, (6, 4, 2))
    boxes = np.concatenate([lows, lows + rng.uniform(0.5, 290, lows.shape)], 2)
    image = np.zeros((600, 600, 3), np.uint8)
    data = ex.load([ex.Sample(image, boxes=rows, labels=[0, 1, 2, 257]) for rows in boxes])
    pipeline = ex.Pipeline([ex.Resize(700, 900), ex.Flip()], box_format="xywh")
    report = ex.scan(pipeline, data)
    for dtype, half in report.halves.items():
        replays = [ex.precision_report(pipeline, sample).replays[dtype] for sample in data]
        errors, ious = (np.hstack([getattr(r, n) for r in replays]) for n in ("errors", "ious"))
        assert half.largest_error == pytest.approx(errors.max())
        assert half.wrong == ((errors >= 0.5) | (ious < 0.9)).sum()
    assert report.halves["bfloat16"].changed_labels == {257: 256}
    assert report.halves["float16"].area_overflowed > 0


@pytest.fixture
def on_disk(tmp_path):
    """Forty images with masks. The images are gone once they are loaded."""
    for folder in ("images", "masks"):
        (tmp_path / folder).mkdir()
        for number in range(40):
            ids = np.tile(np.uint8([1, 1, 2, 7]), (4 if number == 5 else 12, 3))
            Image.fromarray(ids).save(tmp_path / folder / f"{number:02}.png")
    data = ex.load(tmp_path)
    for image in (tmp_path / "images").iterdir():
        image.unlink()
    return data


def test_reports_refine_and_only_the_masks_that_are_needed_are_read(on_disk, monkeypatch):
    reads, read = Counter(), geometry.mask_ids
    monkeypatch.setattr(geometry, "mask_ids", lambda d, at: reads.update([at]) or read(d, at))
    first, *_, last = scanning(ex.Pipeline([ex.Affine(scale=(0.5, 0.5))]), on_disk, masks=False)
    assert (first.scanned, first.done, last.scanned, last.done) == (32, False, 40, True)
    assert "32 random samples of 40" in repr(first)
    assert first.padding is None and last.padding == pytest.approx(0.75)
    assert not reads
    assert ex.scan(ex.Pipeline(), on_disk, samples=3).masks_scanned == len(reads) == 3


def test_failures_are_named_and_the_rest_is_scanned(on_disk):
    (on_disk.root / "masks/09.png").write_bytes(b"no picture")
    on_disk.mask_classes = {1: "road", 2: "car", 7: "sky"}
    report = ex.scan(ex.Pipeline([ex.RemapLabels({2: 0, 7: 1}), ex.Trim(6, 0)]), on_disk)
    assert report.worst["failed"] == [5, 9] and report.masks_scanned == 38
    assert "images/05.png: Trim would leave no pixels" in repr(report)
    assert "mask is missing, damaged" in report.failures[9]
    assert {id_: c.name for id_, c in report.mask_classes.items()} == {0: "car", 1: "sky"}


def test_a_panorama_is_scanned_and_a_cancelled_scan_lets_go_of_the_data():
    data = ex.load([ex.Sample(np.zeros((1, 20000, 3), np.uint8), boxes=[[0, 0, 999, 1]])] * 3)
    reports = scanning(ex.Pipeline([ex.Resize(8, 40)]), data, samples=2)
    assert next(reports).boxes == BoxCounts("all classes", 2, 0, 0, 2)
    alive = weakref.ref(data)
    del data, reports
    gc.collect()
    assert alive() is None


def test_bad_arguments_are_named_at_once():
    with pytest.raises(ex.ExplorerError, match="samples is 0"):
        scanning(TOP_LEFT, hand_made(), samples=0)
    with pytest.raises(ex.ExplorerError, match=r"Give an ex\.Pipeline"):
        ex.scan("detection", hand_made())
