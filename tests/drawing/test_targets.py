"""Shapes, objects, maps and bands in still pictures, judged by their pixels."""

import numpy as np
import pytest

import explorer as ex
from explorer.drawing.overlay import overlay
from explorer.drawing.palette import COLOURS, Palette
from explorer.drawing.planes import further_planes, scale_colours
from explorer.drawing.shapes import LEFT, RIGHT, shapes_of
from explorer.drawing.tiles import sample_tiles
from tests.notebooks import run_notebook

WHITE = np.full((60, 60, 3), 255, np.uint8)


def named(*names, skeleton=()):
    palette = Palette()
    palette.keypoint_names, palette.skeleton = names, skeleton
    return palette


def test_sides_bones_and_hidden_points_are_painted_where_they_are():
    points = [[[10.5, 10.5, 2], [50.5, 10.5, 2], [10.5, 50.5, 1], [0, 0, 0]]]
    sample = ex.Sample(WHITE, boxes=[[0, 0, 60, 60]], keypoints=points)
    palette = named("LeftHip", "r_hip", "left knee", "tail", skeleton=[(0, 2), (1, 3)])
    image, keys = overlay(sample, palette, (60, 60), names=False)
    at = image.getpixel
    assert (at((10, 10)), at((50, 10)), at((10, 50))) == (LEFT.colour, RIGHT.colour, (0, 0, 0))
    assert at((10, 30)) == LEFT.colour and at((25, 5)) == (255, 255, 255)
    assert {key.name for key in keys} == {"left", "right"}


def test_pairs_without_telling_names_are_not_called_left():
    sample = ex.Sample(WHITE, keypoints=[[[1, 1, 2], [9, 9, 2]]], flip_pairs=[(0, 1)])
    pens = [shape.pen for shape in shapes_of(sample, named("cleft", "bright"))]
    assert pens[0].colour != pens[1].colour and not {"left", "right"} & {p.name for p in pens}


def test_outlines_and_objects_are_painted_in_their_colours():
    corners = [[[30, 10], [50, 30], [30, 50], [10, 30]]]
    image, _ = overlay(ex.Sample(WHITE, corners=corners), Palette(), (60, 60), names=False)
    assert image.getpixel((40, 20)) == pytest.approx(COLOURS[0], abs=40)
    masks = np.zeros((2, 60, 60), bool)
    masks[0, 20:40, 20:40] = masks[1, 5:55, 5:55] = True
    image, _ = overlay(ex.Sample(0 * WHITE, object_masks=masks), Palette(), (60, 60), names=False)
    for place, colour in zip([(30, 30), (10, 10)], COLOURS, strict=False):
        assert image.getpixel(place) == pytest.approx(np.divide(colour, 2), abs=1)


def test_a_result_keeps_the_scale_of_its_source():
    source = ex.Sample(WHITE[:1, :4], maps={"depth": [[2, 4, 0, 65535]]})
    (plane,) = further_planes(ex.Sample(WHITE[:1, :3], maps={"depth": [[3, 0, 4]]}), source)
    assert plane.scale == (2, 4)
    np.testing.assert_array_equal(
        plane.display[0], [scale_colours()[128], [0] * 3, scale_colours()[255]]
    )


@pytest.mark.parametrize("count", [1, 2, 3, 4, 13])
def test_any_number_of_bands_is_shown_on_its_range(count):
    image = np.full((4, 4, count), 400, np.uint16)
    sample = ex.Sample(image, value_range=(0, 2000), paired={"clean": 2 * image}, label=0.5)
    tiles, _ = sample_tiles(sample, Palette(), (4, 4))
    assert [(name, tile.getpixel((1, 1))[0]) for name, tile in tiles] == [("", 51), ("clean", 102)]
    assert "2000 as white" in sample._repr_html_()


@pytest.mark.slow
def test_the_notebook_shows_each_kind(tmp_path):
    shown = run_notebook("targets", tmp_path)
    kinds = {"keypoints": "keypoints", "oriented": "corners", "objects": "object_masks"}
    for cell, words in {
        **kinds,
        "depth": "depth",
        "pairs": "[48, 48, 3]",
        "bands": "bands",
    }.items():
        assert "data:image/png" in shown[cell]["text/html"] and words in shown[cell]["text/html"]
    assert "warning" not in "".join(out.get("stderr", "") for out in shown.values()).lower()
