import base64
import io
import re
from itertools import combinations

import ml_dtypes
import numpy as np
import pytest
from PIL import Image
from skimage.color import rgb2lab

import explorer as ex
from explorer.cli import main
from explorer.diagnostics.sheet import contact_sheet
from explorer.drawing.fonts import legible
from explorer.drawing.masks import count_ids
from explorer.drawing.overlay import outline, overlay
from explorer.drawing.palette import COLOURS, Palette
from explorer.drawing.planes import displayable

# Linear RGB as seen with normal vision, protanopia and deuteranopia (Viénot et al., 1999).
VISIONS = [
    np.eye(3),
    [[0.11238, 0.88762, 0], [0.11238, 0.88762, 0], [0.00401, -0.00401, 1]],
    [[0.29275, 0.70725, 0], [0.29275, 0.70725, 0], [-0.02234, 0.02234, 1]],
]


@pytest.mark.parametrize("vision", VISIONS)
def test_the_first_dozen_colours_differ_for_every_eye(vision):
    linear = (np.array(COLOURS[:12]) / 255) ** 2.2
    seen = rgb2lab(np.clip(linear @ np.transpose(vision), 0, 1) ** (1 / 2.2))
    assert min(np.linalg.norm(a - b) for a, b in combinations(seen, 2)) > 12


def test_a_name_has_one_colour_as_a_box_as_a_mask_and_once_remapped():
    palette = Palette(["cat", "dog"], {0: "background", 5: "sky", 9: "dog", 12: "cat"})
    assert (
        palette.box_colour(1) == palette.mask_colour(9) == palette.remapped({9: 0}).mask_colour(0)
    )
    assert len({palette.mask_colour(id_) for id_ in (5, 9, 12)}) == 3
    assert palette.is_clear(0) and not palette.remapped({9: 0}).is_clear(0)


def test_ids_are_counted_as_numpy_counts_them():
    mask = np.random.default_rng(0).choice([-1, 0, 26001], (9, 7)).repeat(3, 1)
    assert count_ids(mask) == dict(zip(*np.unique(mask, return_counts=True), strict=True))


@pytest.mark.parametrize("x", [10, 10.2, 10.5, 10.85])
def test_a_line_has_its_weight_centred_on_the_fractional_edge(x):
    image = Image.new("RGB", (40, 20))
    outline(image, (x, 2, 35, 18), (255, 255, 255), 2)
    row = np.asarray(image)[10, :20, 0] / 255
    assert row.sum() == pytest.approx(2, abs=0.01)
    assert np.average(np.arange(20) + 0.5, weights=row) == pytest.approx(x, abs=0.01)


def test_mask_padding_and_boxes_are_drawn_where_they_are():
    mask, padding = np.zeros((40, 60), int), np.zeros((40, 60), bool)
    mask[:20, :20], mask[:, 50:], padding[:, 50:] = 1, 255, True
    boxes = [[30, 10, 40, 30], [np.nan, 0, 5, 5]]
    sample = ex.Sample(np.full((40, 60, 3), 100, np.uint8), boxes=boxes, mask=mask)
    palette = Palette(["cat"], {0: "background", 1: "cat"})
    image, keys = overlay(sample, palette, (120, 120), padding=padding, names=False)
    pixels, colour = np.asarray(image), np.array(palette.box_colour(0))
    assert [key.name for key in keys] == ["cat", "padding"]
    np.testing.assert_allclose(pixels[10, 10], 75 + colour / 4, atol=1)
    np.testing.assert_allclose(pixels[40, 59:61], [25 + colour * 0.75] * 2, atol=1)
    assert (pixels[65:, :100] == 100).all()
    assert (pixels[:, 100:] != 100).mean() == 1 / 8


@pytest.mark.parametrize(
    "convert",
    [
        lambda x: x.astype(np.float16),
        lambda x: (x / 255).astype(ml_dtypes.bfloat16),
        lambda x: ((x / 255 - 0.45) / 0.22).astype(np.float32),
        lambda x: x[..., :1] / 255,
        lambda x: x.astype(np.int32) * 257,
    ],
)
def test_a_sample_of_any_range_looks_like_its_source(convert):
    source = np.tile(np.arange(256.0)[None, :, None], (8, 1, 3))
    html = ex.Sample(convert(source), name="<b>")._repr_html_()
    shown = Image.open(io.BytesIO(base64.b64decode(re.search('base64,(.*?)"', html)[1])))
    np.testing.assert_allclose(np.asarray(shown), source, atol=1)
    assert "<b>" not in html


def test_nan_is_shown_and_said():
    shown, note = displayable(np.array([[[np.nan], [200.0]]]))
    assert shown.tolist() == [[[255, 0, 255], [200, 200, 200]]] and "NaN" in note


def test_what_no_font_has_is_escaped():
    assert legible("é\n\U0010fffd")[0] == "é\\n\\U0010fffd"


def test_a_pipeline_lists_its_steps_and_changed_settings():
    html = ex.Pipeline([ex.Flip(0.25), ex.Gamma(1, 2, enabled=False)], cache="<b>")._repr_html_()
    cells = re.findall("<td[^>]*>(.*?)</td>", html)
    assert cells[:4] == ["geometry", "Flip", "horizontal=0.25, vertical=0", "training"]
    assert cells[-1] == "switched off" and "&lt;b&gt;" in html and "batch_size" not in html


def test_the_preview_command_draws_each_sample_beside_its_draws(tmp_path):
    images, sheet = tmp_path / "data/images", tmp_path / "sheet.png"
    images.mkdir(parents=True)
    for name in ("a", "b"):
        Image.new("RGB", (70, 30), (51, 102, 204)).save(images / f"{name}.png")
    pipeline = ex.Pipeline([ex.Gamma(2, 2)])
    pipeline.save(tmp_path / "p.json")
    command = [
        "preview",
        str(images.parent),
        "--config",
        str(tmp_path / "p.json"),
        "-o",
        str(sheet),
    ]
    assert main(command) == 0
    pixels = np.asarray(Image.open(sheet))
    counts = [(pixels == colour).all(2).sum() for colour in [(51, 102, 204), (10, 41, 163)]]
    assert counts == [2 * 280 * 120, 8 * 280 * 120]
    assert main(command) == 2
    with pytest.raises(ex.ExplorerError, match="inside the dataset"):
        contact_sheet(pipeline, images.parent, images / "sheet.png")
