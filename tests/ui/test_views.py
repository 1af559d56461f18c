"""What each view hands to the viewer, against the painted data."""

import json
import sys
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image
from tqdm import tqdm

import explorer as ex
from explorer.ui.viewer import tiles
from explorer.ui.viewer.frames import BoxStyle, DrawnBoxes, PicturePane, Raster
from explorer.ui.viewer.readout import read_out
from explorer.ui.views import scan
from explorer.ui.widgets.progress_bars import bars_sent_to
from tests.lab import wait_until
from tests.ui.scenes import LEFT_BOX, RED, RIGHT_BOX, TAG, gamma


def test_the_source_shows_the_window_and_why_boxes_were_dropped(start):
    ui = start(ex.Resize(400, 600), ex.Flip(1), ex.Crop(200, 200, position=(1, 0.5)))
    source, result = ui.frame.panes
    assert (*source.window.min(0), *source.window.max(0)) == pytest.approx((0, 50, 100, 150))
    assert [style.note for style in source.boxes.styles] == ["", "dropped: no area left"]
    assert result.boxes.xyxy.tolist() == [[40, 0, 160, 140]]
    assert "image float32 [200, 200, 3]" in result.caption


def test_the_window_of_a_turned_crop_is_turned(start):
    ui = start(ex.Affine(rotation=(45, 45)), ex.Crop(100, 100, position="center"))
    reach = 100 / np.sqrt(2)
    corners = [(150 - reach, 100), (150, 100 - reach), (150, 100 + reach), (150 + reach, 100)]
    np.testing.assert_allclose(sorted(ui.frame.panes[0].window.round(3).tolist()), corners, 1e-4)
    assert start(ex.Resize(64, 64, fit="pad")).frame.panes[0].window is None


def test_the_readout_has_the_values_that_training_gets(start):
    ui = start(ex.Pad(200, 400), ex.Normalize(), precision="mixed_float16")
    result = ui.frame.panes[1]
    assert read_out(result, 100.7, 50.2) == [
        "x 100, y 50: 0.863, 0.1177, 0.1177",
        "mask 1: brick",
        "brick [70.00, 40.00, 130.00, 120.00]",
    ]
    assert read_out(result, 10, 10) == ["x 10, y 10: 0, 0, 0 (padding)", "mask 255: ignored"]
    assert read_out(result, -1, 10) == []


def test_a_detail_tile_has_the_very_pixels_and_regions(start):
    picture = start(ex.Pad(200, 400)).frame.panes[1].picture
    tile = tiles.detail(picture, [48, 50, 72, 51], 1)
    pixels = np.frombuffer(tile["rgb"], np.uint8).reshape(-1, 3).tolist()
    assert pixels == [[0] * 3] * 2 + [[128] * 3] * 20 + [list(RED)] * 2
    regions = tile["regions"]
    runs = np.frombuffer(regions["runs"], "<i4").reshape(-1, 2)
    named = [(first, regions["classes"][place]["name"]) for first, place in runs]
    assert named == [(0, "padding"), (2, ""), (22, "brick")]


def test_a_remapped_class_keeps_its_name_and_colour(start):
    ui = start(ex.RemapLabels({0: 0, 1: 9, 2: 1}))
    before, after = (tiles.overview(p.picture, 300)["regions"]["classes"] for p in ui.frame.panes)
    assert [one["name"] for one in before] == ["", "brick", TAG]
    assert after == [before[0], before[2], before[1]]


def test_the_source_is_sent_once(start):
    ui = start(ex.Gamma(1, 2))
    viewer, sent = ui.one("viewer-widget"), []
    viewer.observe(sent.append, "stills")
    ui.type("setting-high", 3)
    assert (sent, len(viewer.frame["tiles"])) == ([], 1)
    ui.click("Next sample")
    assert len(sent) == 1


def test_a_click_in_a_grid_opens_that_draw(start):
    ui = start(ex.Gamma(0.5, 2))
    ui.view("Draws")
    ui.click("Next draws")
    cells = ui.frame.panes
    assert len({float(cell.picture.values[0, 0, 0]) for cell in cells}) == 12
    cells[2].on_click()
    assert ui.frame.panes[1].title == "Result: epoch 14"
    np.testing.assert_array_equal(ui.result, cells[2].picture.values)


def test_the_extremes_are_the_ends_of_the_ranges(start):
    ui = start(ex.Gamma(0.5, 2))
    cells = ui.view("Extremes").panes
    levels = [cell.picture.values[0, 0, 0] for cell in cells]
    assert levels == pytest.approx([gamma(128, g) for g in (0.5, 1.25, 2)], abs=0.5)
    cells[2].on_click()
    assert ui.result[0, 0, 0] == levels[2]


def test_the_strip_casts_only_at_the_end(start):
    ui = start(ex.Crop(100, 100, (0, 0)), ex.Normalize(0.5, 0.5), precision="mixed_float16")
    assert [(pane.title, pane.caption) for pane in ui.view("Step strip").panes] == [
        ("Source", "uint8 [200, 300, 3] · 30 to 220 · 2 boxes"),
        ("1. Crop", "float32 [100, 100, 3] · 30 to 220 · 1 box"),
        ("2. Normalize", "float32 [100, 100, 3] · -0.7647 to 0.7255 · 1 box"),
        ("Output: mixed_float16", "float16 [100, 100, 3] · -0.7646 to 0.7256 · 1 box"),
    ]


def test_tone_shows_the_curves_and_the_shifted_histogram(start):
    _, curves, before, after = start(ex.Gamma(2, 2)).view("Tone").panes
    np.testing.assert_allclose(curves.series[-1].y, gamma(np.arange(256), 2), atol=0.05)
    assert (before.series[0].y.argmax(), after.series[0].y.argmax()) == (128, 64)


def test_tone_at_an_extreme_compares_one_picture_with_itself(start):
    ui = start(ex.Crop(100, 100), ex.Gamma(1, 1))
    ui.view("Extremes").panes[0].on_click()
    *_, before, after = ui.view("Tone").panes
    # The lowest crop is the top left corner, where the brick covers 60 x 60 pixels.
    assert before.series[0].y[RED[0]] == after.series[0].y[RED[0]] == pytest.approx(36)


def test_tone_of_views_is_of_the_first_before_and_after_its_own_colour_steps(start):
    crop = ex.Crop(100, 100, position=(0, 0))
    ui = start(ex.Views({"near": [crop, ex.Gamma(2, 2)], "far": [ex.Flip()]}), ex.Normalize())
    _, curves, before, after = ui.view("Tone").panes
    assert "first view, near" in ui.frame.headline and "128 becomes 64 to 64" in curves.caption
    # The brick covers 60 x 60 pixels of that crop, and the rest is gray.
    assert before.series[0].y[128] == after.series[0].y[64] == pytest.approx(64)


def test_compare_uses_the_same_draws_on_both_sides(start):
    ui = start(ex.Crop(100, 100), ex.Gamma(1, 1))
    ui.view("Compare")
    ui.type("seed", 5)
    ui.type("setting-high", 2)
    ui.type("setting-low", 2)
    pinned, current = (pane.picture.values for pane in ui.frame.panes)
    np.testing.assert_allclose(current, gamma(pinned, 2), atol=0.501)
    assert ui.frame.headline == "Since pinning: Gamma low 1.0 → 2.0; Gamma high 1.0 → 2.0."
    ui.click("Pin current")
    np.testing.assert_array_equal(ui.frame.panes[0].picture.values, current)


def test_precision_draws_the_ghost_and_follows_the_controls(start):
    ui = start(ex.Resize(200, 300), precision="mixed_bfloat16")
    ui.type("position", 3)
    whole, inset = ui.view("Precision").panes
    # bfloat16 has only even numbers from 256 on, and rounds a tie to a multiple of four.
    assert whole.boxes.xyxy.tolist() == [[257, 101, 259, 103], [256, 101, 260, 103]]
    assert inset.focus[0] < 256 and inset.focus[2] < 270
    assert ui.frame.tables[0].rows[0].marked == [2, 4]
    ui.type("setting-width", 600)
    assert ui.frame.panes[0].boxes.xyxy[1].tolist() == [512, 101, 520, 103]
    ui.choose("dtype", "float16")
    assert ui.frame.panes[0].boxes.xyxy[1].tolist() == [514, 101, 518, 103]


def test_using_the_likeliest_format_mends_the_boxes(start, painted):
    with pytest.warns(ex.ExplorerWarning, match="implausible"):
        ui = start(data=ex.load(painted, box_format="yxyx"))
    frame = ui.view("Box formats")
    assert (len(frame.panes), frame.panes[0].title) == (8, "1. xywh")
    assert "xywh is likelier than yxyx" in frame.headline
    assert not any(pane.on_click for pane in frame.panes)
    frame.panes[0].button[1]()
    assert ui.view("Preview").panes[1].boxes.xyxy.tolist() == [list(LEFT_BOX), list(RIGHT_BOX)]


def test_tied_formats_keep_their_places(start):
    image = np.zeros((40, 40, 3), np.uint8)
    ui = start(data=[ex.Sample(image, boxes=[[4, 8, 12, 16]])])
    panes = ui.view("Box formats").panes
    assert "cannot be told apart" in ui.frame.headline
    panes[1].button[1]()
    titles = [[pane.title.split()[1] for pane in shown] for shown in (panes, ui.frame.panes)]
    assert titles[0] == titles[1] and ui.frame.panes[1].marked


def test_box_formats_turn_with_a_turned_photo(start, tmp_path):
    folder, exif = tmp_path / "turned", Image.Exif()
    folder.mkdir()
    exif[0x0112] = 6
    Image.new("RGB", (60, 40)).save(folder / "a.jpg", exif=exif)
    content = {
        "images": [{"id": 1, "file_name": "a.jpg", "width": 60, "height": 40}],
        "annotations": [{"id": 1, "image_id": 1, "category_id": 1, "bbox": [5, 10, 20, 8]}],
        "categories": [{"id": 1, "name": "brick"}],
    }
    (folder / "annotations.json").write_text(json.dumps(content))
    (in_use,) = [pane for pane in start(data=folder).view("Box formats").panes if pane.marked]
    # A quarter turn clockwise sends (x, y) to (40 - y, x).
    assert in_use.boxes.xyxy.tolist() == [[22, 5, 30, 25]]


def test_compare_names_the_ids_that_changed_and_leaves_the_loader_alone(start, undrawn):
    table = {old: old for old in range(30)}
    ui = start(ex.RemapLabels(table))
    ui.view("Compare")
    ui.app.pipeline = ex.Pipeline([ex.RemapLabels({**table, 25: 3})], seed=4, batch_size=2)
    assert ui.frame.headline == "Since pinning: RemapLabels mapping of 25: 25 → 3."
    ui.click("Back to pinned")
    assert ui.app.pipeline == ex.Pipeline([ex.RemapLabels(table)], seed=4, batch_size=2)


def test_an_edge_at_zero_has_no_sign():
    pixels = np.zeros((4, 4, 3), np.uint8)
    boxes = DrawnBoxes(np.array([[-0.0, -1e-9, 2, 2]]), [BoxStyle("a", "#000000")])
    pane = PicturePane("", Raster(pixels, pixels), boxes=boxes)
    assert read_out(pane, 1, 1)[-1] == "a [0.00, 0.00, 2.00, 2.00]"


def test_progress_bars_go_to_the_app_and_other_output_passes(capsys):
    bars = []
    with bars_sent_to(bars.append):
        list(tqdm(range(2), desc="Reading", leave=False))
        print("a warning", file=sys.stderr)
    assert bars[0].startswith("Reading") and bars[-1] == ""
    assert capsys.readouterr().err == "a warning\n"


@pytest.mark.slow
def test_data_without_boxes_has_every_view(start, painted):
    ui = start(ex.Flip(), data=str(painted / "*.png"), channels=1, precision="mixed_bfloat16")
    for title in ui.app._tabs.buttons:
        if title not in ("Model", "Statistics"):
            assert ui.view(title).panes
    assert "no validation split" in ui.view("Model").headline
    assert ui.view("Statistics").headline == "The data has no classes."
    wait_until(lambda: ui.view("Scan").tables, "the scan")
    assert "no boxes" in ui.view("Box formats").headline


def finished(ui):
    wait_until(lambda: not ui.app._views["Scan"]._job.is_running, "the scan's end")
    return ui.frame


@pytest.mark.slow
def test_the_scan_counts_and_leads_to_the_worst_sample(start):
    ui = start(ex.Crop(200, 220, position=(0, 0)))
    ui.view("Scan")
    findings, worst, *_ = finished(ui).tables
    assert findings.rows[0].cells[0].startswith("Of 4 boxes, 50% are dropped")
    next(row for row in worst.rows if row.cells[1] == "Left without boxes").on_click()
    assert ui.frame.panes[0].title == "Source: c.png"
    ui.type("setting-width", 300)
    assert "changed since" in ui.frame.headline
    ui.click("Scan again")
    assert finished(ui).tables[0].rows[0].cells[0].startswith("Of 4 boxes, 0% are dropped")


def test_a_running_scan_leaves_the_controls_live_and_can_be_cancelled(start, monkeypatch):
    real = scan.scanning

    def endless(*arguments, **options):
        first = next(real(*arguments, **options))
        while True:
            yield first

    monkeypatch.setattr(scan, "scanning", endless)
    ui = start(ex.Resize(50, 50))
    wait_until(lambda: ui.view("Scan").tables, "the first figures")
    ui.type("setting-width", 70)
    assert ui.result.shape == (50, 70, 3)
    ui.click("Cancel", "scan")
    assert 0 < ui.one("progress").value < 1
    assert "stopped early" in finished(ui).tables[0].header[0]


def test_a_scan_with_nothing_to_show_says_why(start, monkeypatch, undrawn):
    real = scan.scanning

    def cancelled_at_once(*arguments, **options):
        ui.click("Cancel", "scan")
        yield replace(next(real(*arguments, **options)), padding=None, progress=0.1)

    def failing(*_, **__):
        raise ex.ExplorerError("It cannot run.")

    ui = start(data=[ex.Sample(np.zeros((4, 4, 3), np.uint8))])
    monkeypatch.setattr(scan, "scanning", failing)
    ui.view("Scan")
    assert "not scanned" in finished(ui).headline and ui.message == "It cannot run."
    monkeypatch.setattr(scan, "scanning", cancelled_at_once)
    ui.click("Scan again")
    (table,) = finished(ui).tables
    assert "stopped early" in table.header[0] and "Nothing is measured" in table.rows[0].cells[0]


@pytest.mark.slow
def test_a_scan_counts_every_view(painted):
    views = ex.Views({"whole": [ex.Flip()], "left": [ex.Crop(200, 220, position=(0, 0))]})
    report = ex.scan(ex.Pipeline([views]), painted)
    # Two of the four boxes lie to the right of the crop, and one of them is its sample's only one.
    assert (report.boxes.boxes, report.boxes.dropped, report.emptied) == (8, 2, 1)
    assert report.output_sizes == {(200, 300): 3, (200, 220): 3} and report.masks_scanned == 6
    assert "2 views" in repr(report) and "cannot share a batch" not in repr(report)
    assert all(len(set(ranked)) == len(ranked) for ranked in report.worst.values())


def test_the_code_follows_the_controls(start):
    ui = start(ex.Resize(50, 50))
    ui.view("Code")
    ui.type("setting-width", 777)
    assert ">777<" in ui.words("code") and "make_dataset" not in ui.words("code")
    ui.choose("code-view", "As one file")
    assert "make_dataset" in ui.words("code")


def test_a_click_on_the_grid_shows_that_tile(start):
    image = np.random.default_rng(0).integers(0, 256, (40, 70, 3), np.uint8)
    data = [ex.Sample(image, boxes=[[1, 1, 9, 9]])]
    ui = start(ex.Flip(1), ex.Crop(32, 32), data=data)
    assert ui.frame.panes[0].grid is None
    ui.choose("mode", "Evaluation")
    source = ui.frame.panes[0]
    assert len(source.grid) == 6 and "dropped" not in source.caption
    source.on_point(68, 38)
    np.testing.assert_array_equal(ui.result, image[8:, 38:])
    assert len(ui.view("Draws").panes) == 6
    for title in ("Samples", "Step strip", "Compare", "Precision", "Code", "Tone"):
        assert any(pane.title.endswith(", tile 5") for pane in ui.view(title).panes), title


def test_tone_counts_the_tile_on_show(start):
    image = np.repeat(np.array([[10, 128]], np.uint8), 32, 1)[..., None].repeat(32, 0).repeat(3, 2)
    ui = start(ex.Tiles(32, 32), ex.Gamma(2, 2, when="always"), data=[ex.Sample(image)])
    ui.choose("mode", "Evaluation")
    ui.view("Tone")
    ui.app._session.go(tile=1)
    *_, before, after = ui.frame.panes
    assert before.series[0].y[128] == after.series[0].y[64] == 100
