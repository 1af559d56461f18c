"""Further kinds of label in the app, on samples whose every value is known."""

import ipywidgets as w
import numpy as np
import pytest

import explorer as ex
from explorer.drawing.planes import scale_colours
from explorer.ui.state.data_choice import Datasets, sample_choice
from explorer.ui.viewer import tiles
from explorer.ui.viewer.readout import read_out

DEPTH = np.tile(np.float32([1] * 15 + [5] * 15), (20, 1))


def everything():
    """Five bands of 20x30, two objects that overlap, a map and a pair of twice the size."""
    image = np.tile(np.uint16([0, 200, 400, 600, 1000]), (20, 30, 1))
    masks = np.zeros((2, 20, 30), bool)
    masks[0, 2:18, 2:20] = masks[1, 4:8, 4:8] = True
    return ex.Sample(
        image,
        value_range=(0, 1000),
        object_masks=masks,
        keypoints=[[[3.25, 5, 2], [12, 15, 1]], [[0, 0, 0], [6, 6, 2]]],
        flip_pairs=[(0, 1)],
        corners=[[[10, 2], [20, 10], [10, 18], [2, 10]], [[4, 4], [8, 4], [8, 8], [4, 8]]],
        maps={"depth": DEPTH},
        paired={"sharp": image.repeat(2, 0).repeat(2, 1)},
    )


def test_an_object_has_one_number_in_the_source_and_the_result(start):
    masks = np.zeros((2, 20, 30), bool)
    masks[0, 2:8, 2:8] = masks[1, 2:8, 22:28] = True
    sample = ex.Sample(np.zeros((20, 30, 3), np.uint8), object_masks=masks)
    source, result = start(ex.Crop(20, 10, (1, 0)), data=[sample]).frame.panes
    assert len(result.boxes.xyxy) == 1
    assert read_out(source, 25, 5)[1] == read_out(result, 5, 5)[1] == "object 1: 0"


def test_every_kind_is_shown_and_read_out(start):
    ui = start(ex.Flip(1), data=[everything()])
    source, _, _, result, sharp, depth = ui.frame.panes
    assert (ui.problem, ui.frame.together, sharp.title, depth.title) == ("", 3, "sharp", "depth")
    assert sharp.picture.display.shape == (40, 60, 3)
    assert (read_out(depth, 1, 1), depth.picture.scale) == (["x 1, y 1: 5"], (1, 5))
    np.testing.assert_array_equal(depth.picture.display[0, [0, -1]], scale_colours()[[255, 0]])

    assert read_out(source, 3.5, 5, reach=1)[:3] == [
        "x 3, y 5: 0, 200, 400, 600, 1000",
        "object 0: 0",
        f"{ui.app.data.keypoint_names[0]}, visibility 2: (3.25, 5)",
    ]
    mirrored = f"{ui.app.data.keypoint_names[1]}, visibility 2: (26.75, 5)"
    assert mirrored in read_out(result, 26.5, 5, reach=1)
    assert "corners: (20, 2) (10, 10) (20, 18) (28, 10)" in read_out(result, 20, 10)
    assert read_out(result, 24.5, 5.5)[1:3] == ["object 0: 0", "object 1: 0"]
    hollow = [shape.points.tolist() for shape in result.shapes if shape.pen.is_broken]
    assert hollow == [[[18, 15]]]
    colours = [
        {one["colour"] for one in tiles.overview(pane.picture, 99)["regions"]["classes"]}
        for pane in (source, result)
    ]
    assert colours[0] == colours[1] and len(colours[0] - {None}) == 2

    assert result.picture.display[0, 0].tolist() == [0, 51, 102]
    ui.one("bands", w.Dropdown).value = 4
    for place in (0, 1, 3, 4):
        assert ui.frame.panes[place].picture.display[0, 0].tolist() == [255, 51, 102]
    sample = ui.app._session.sample()
    held = sample.object_masks, sample.maps["depth"], sample.paired["sharp"]
    assert not any(array.flags.writeable for array in held)

    assert len(ui.view("Draws").panes) == 36
    ui.panel("Loader")
    ui.one("setting-target", w.Checkbox).value = True
    ui.choose("setting-target", "depth")
    assert ui.app.pipeline.target == "depth"
    ui.panel("Output")
    assert all(ui.all(f"setting-{n}") for n in ("paired_color", "corners_format", "keypoints_at"))


@pytest.mark.slow
def test_every_view_takes_every_kind(start):
    ui = start(ex.Flip(1), ex.Gamma(1, 2), data=[everything()])
    for title in ("Samples", "Extremes", "Step strip", "Tone", "Compare", "Box formats", "Scan"):
        assert ui.view(title).panes
    titles = [pane.title.partition(":")[0] for pane in ui.view("Precision").panes]
    assert titles[2:] == ["Worst of the corners", "Worst of the keypoints"]


def test_settings_and_bands_that_the_data_has_no_use_for_are_left_out(start, undrawn):
    ui = start(corners_format="cxcywha")
    ui.panel("Output")
    shown = {name for widget in ui.all("") for name in widget._dom_classes}
    assert "ax-setting-corners_format" in shown  # it is set, so it can be unset
    assert not shown & {"ax-setting-keypoints_at", "ax-setting-paired_color", "ax-bands"}


@pytest.mark.parametrize(("label", "words"), [(2.5, "label 2.5"), ([1, 0, 1], "label 0 + 2")])
def test_a_label_may_be_a_number_or_several_classes(start, label, words):
    ui = start(data=[ex.Sample(np.zeros((4, 4, 3), np.uint8), label=label)])
    assert all(words in pane.caption for pane in ui.frame.panes)
    assert ui.view("Precision").tables[0].rows[-1].cells[1:] == ["unchanged"] * 4


def test_a_preset_opens_its_sample_data_whole():
    assert Datasets(None).open(sample_choice("mask_rcnn")).has_object_masks
    assert Datasets(None).open(sample_choice("satellite")).value_range == (0, 10000)


def test_splits_are_set_undone_and_kept(start, undrawn, kept):
    samples = [ex.Sample(np.full((4, 4, 3), n, np.uint8), label=n % 2) for n in range(20)]

    def sizes(ui):
        return [len(ui.app.data.split_range(name)) for name in ("train", "val", "test")]

    ui = start(data=samples)
    ui.type("position", 8)
    ui.panel("Data")
    ui.type("share-val", "20%")
    ui.type("share-test", "0,1")
    assert sizes(ui) == [14, 5, 1] and ui.result[0, 0, 0] == 7
    wanted = ex.load(samples).with_splits(0.2, 0.1)
    assert [one.index for one in ui.app.data.records] == [one.index for one in wanted.records]
    ui.choose("split", "val")
    assert ui.result[0, 0, 0] in {one.index for one in wanted.filter(split="val").records}
    ui.type("share-test", "lots")
    assert "'lots'" in ui.message and sizes(ui) == [14, 5, 1]
    ui.type("share-test", 0.9)
    assert "add up to 1.1" in ui.words("failure")
    ui.click("Undo")
    ui.click("Undo")
    assert sizes(ui) == [15, 5, 0] and ui.one("share-test", w.Text).value == "0"
    assert sizes(start(data=samples)) == [15, 5, 0]
