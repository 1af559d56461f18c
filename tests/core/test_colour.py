"""Colour steps and normalisers against NumPy, Pillow, colorsys and Keras."""

import colorsys
import io
import itertools
import math
from dataclasses import replace

import keras
import numpy as np
import pytest
from PIL import Image, ImageEnhance
from scipy import ndimage

import explorer as ex
from explorer.engine.preview import preview
from explorer.runtime.core.draws import start_draws
from explorer.runtime.ops.colour import draw_jitter_order
from explorer.steps import STEP_TYPES
from tests.core.support import ROUNDING, assert_exports_its_preview, photo

IMAGE = photo(40, 56)
COLOUR = [s for s in STEP_TYPES.values() if s.stage == "colour" and not s.takes("partner")]


def run(*steps, image=IMAGE, epoch=0, training=True, **settings):
    pipeline = ex.Pipeline(list(steps), **settings)
    return pipeline.apply(ex.Sample(image), epoch=epoch, training=training).image


def at_extreme(step, extreme):
    return preview(ex.Pipeline([step]), ex.Sample(IMAGE), extreme=extreme)[-1].sample.image


def test_gamma_covers_its_range_and_takes_the_middle_in_evaluation():
    ramp = np.arange(256, dtype=np.uint8)[None]
    out = run(ex.Gamma(0.5, 2.5, when="always"), image=ramp, training=False)
    np.testing.assert_allclose(out[0, :, 0], 255 * (ramp[0] / 255) ** 1.5, atol=ROUNDING)
    grays = [run(ex.Gamma(0.5, 2.5), image=ramp, epoch=n)[0, 51, 0] for n in range(60)]
    exponents = np.log(np.array(grays) / 255) / math.log(0.2)
    assert 0.5 <= exponents.min() < 0.65 and 2.35 < exponents.max() <= 2.5


@pytest.mark.parametrize(("extreme", "exponent"), [(1, 0.663), (0, 1.508)])
def test_balanced_gamma_has_the_published_range(extreme, exponent):
    out = at_extreme(ex.BalancedGamma(0.1), extreme)
    np.testing.assert_allclose(out, 255 * (IMAGE / 255) ** exponent, atol=0.1 + ROUNDING)


def test_bicubic_overshoot_gives_no_nan():
    stripes = np.tile(np.array([0, 0, 255, 255], np.uint8), (8, 4))
    out = run(ex.Resize(21, 45, interpolation="bicubic"), ex.Gamma(0.5, 0.5), image=stripes)
    assert out.min() == 0 and out.max() == pytest.approx(255)


@pytest.mark.parametrize(
    ("name", "enhancer"),
    [
        ("brightness", ImageEnhance.Brightness),
        ("contrast", ImageEnhance.Contrast),
        ("saturation", ImageEnhance.Color),
    ],
)
@pytest.mark.parametrize(("extreme", "factor"), [(0, 0.6), (1, 1.4)])
def test_color_jitter_is_pillows(name, enhancer, extreme, factor):
    amounts = {"brightness": 0, "contrast": 0, "saturation": 0, "hue": 0, name: 0.4}
    expected = enhancer(Image.fromarray(IMAGE)).enhance(factor)
    np.testing.assert_allclose(at_extreme(ex.ColorJitter(**amounts), extreme), expected, atol=1.5)


def test_hue_turns_as_in_colorsys():
    def turned(rgb):
        hue, saturation, value = colorsys.rgb_to_hsv(*rgb)
        return colorsys.hsv_to_rgb((hue + 0.2) % 1, saturation, value)

    expected = np.apply_along_axis(turned, 2, IMAGE.astype(float))
    np.testing.assert_allclose(at_extreme(ex.ColorJitter(0, 0, 0, 0.2), 1), expected, atol=ROUNDING)


def test_grayscale_and_one_channel_are_pillows_luminance():
    expected = np.asarray(Image.fromarray(IMAGE).convert("L"))[..., None]
    np.testing.assert_allclose(run(ex.Grayscale()), np.repeat(expected, 3, 2), atol=1)
    np.testing.assert_allclose(run(channels=1), expected, atol=0.51)


@pytest.mark.parametrize(("sigma", "image"), [(1.5, IMAGE), (4, IMAGE[:5, :2])])
def test_gaussian_blur_is_a_mirrored_convolution(sigma, image):
    radius = math.ceil(3 * sigma)
    kernel = np.exp(-0.5 * (np.arange(-radius, radius + 1) / sigma) ** 2)
    expected = np.pad(image.astype(float), [(radius, radius)] * 2 + [(0, 0)], "reflect")
    for axis in (0, 1):
        expected = np.apply_along_axis(np.convolve, axis, expected, kernel / kernel.sum(), "valid")
    for dtype, tolerance in [(np.float32, 1e-3), (np.uint8, 1)]:
        blurred = run(ex.GaussianBlur(sigma, sigma), image=image.astype(dtype))
        np.testing.assert_allclose(blurred, expected, atol=tolerance)


def test_gaussian_noise_has_the_asked_deviation_and_changes_each_epoch():
    gray = np.full((64, 64, 3), 128, np.float32)
    step = ex.GaussianNoise(10, 10, when="always")
    first, second = (run(step, image=gray, epoch=epoch).ravel() - 128 for epoch in (0, 1))
    assert abs(first.mean()) < 0.3 and first.std() == pytest.approx(10, abs=0.2)
    assert (abs(first) < 10).mean() == pytest.approx(0.683, abs=0.02)
    assert abs(np.corrcoef(first, second)[0, 1]) < 0.05
    assert run(step, image=gray, training=False).std() == pytest.approx(10, abs=0.2)


def test_jpeg_quality_is_close_to_pillows_at_that_quality_alone():
    def distance_to_pillow(quality):
        file = io.BytesIO()
        Image.fromarray(IMAGE).save(file, "JPEG", quality=quality)
        return np.abs(run(ex.JpegQuality(20, 20)) - np.asarray(Image.open(file))).mean()

    assert distance_to_pillow(20) < 1.2 and distance_to_pillow(30) > 4


def test_a_step_for_evaluation_draws_for_each_sample_and_alike_in_every_epoch(tmp_path):
    steps = [
        ex.GaussianNoise(5, 9),
        ex.ColorJitter(),
        ex.Affine(20),
        ex.Sequence([ex.Gamma(0.5, 1.5)]),
    ]
    data = ex.load([ex.Sample(photo(16, 16))] * 2)
    steps = [replace(step, when="eval") for step in steps]
    for step in steps:
        first, later, other = (
            ex.Pipeline([step]).apply(data[n], epoch=epoch, training=False).image
            for n, epoch in [(0, 0), (0, 5), (1, 0)]
        )
        np.testing.assert_array_equal(first, later)
        assert np.abs(first - data[0].image).max() > 1 and np.abs(first - other).max() > 1
    path = assert_exports_its_preview(
        ex.Pipeline(steps), data, tmp_path / "mine", False, split="all"
    )
    assert ex.Pipeline.load(path) == ex.Pipeline(steps)


def test_a_crop_for_evaluation_stays_centred():
    sample, crop = ex.Sample(photo(16, 16)), ex.Crop(8, 8, when="eval")
    for step in (crop, ex.Sequence([crop], when="eval")):
        result = ex.Pipeline([step]).apply(sample, training=False)
        np.testing.assert_array_equal(result.image, sample.image[4:12, 4:12])


@pytest.mark.parametrize("with_masks", [False, True])
def test_erase_takes_what_it_covers_off_the_objects(with_masks):
    """Each object is a painted square of its own level, so its pixels tell what is left."""
    boxes = np.array([[x, y, x + 4, y + 4] for x in (1, 9, 17) for y in (2, 10, 18)])
    masks = np.zeros((9, 24, 24), bool)
    for mask, (x0, y0, x1, y1) in zip(masks, boxes, strict=True):
        mask[y0:y1, x0:x1] = True
    levels = np.tensordot(np.arange(1, 10), masks, 1)
    image = np.repeat(levels[..., None], 3, 2).astype(np.uint8)
    more = {"object_masks": masks} if with_masks else {}
    sample = ex.Sample(image, boxes=boxes, labels=range(9), **more)
    erase, lost = ex.Erase(holes=(1, 3), height=(5, 14), width=(5, 14), probability=0.8), 0
    pipeline = ex.Pipeline([ex.Pad(30, 34), erase], min_visibility=0.3)
    for epoch in range(12):
        result = pipeline.apply(sample, epoch=epoch)
        shown = result.image[..., 0] == np.arange(1, 10)[:, None, None]
        assert result.labels.tolist() == np.flatnonzero(shown.sum((1, 2)) >= 0.3 * 16).tolist()
        if with_masks:
            np.testing.assert_array_equal(result.object_masks, shown[result.labels])
        lost += 9 - len(result.labels)
    assert lost > 5


def test_erase_paints_one_rectangle_of_the_asked_area_and_shape():
    step = ex.Erase(scale=0.08, ratio=2, value=(1, 2, 3))
    out = run(step, image=np.full((100, 100, 3), 200, np.uint8))
    top, left = np.argwhere(out[..., 0] != 200)[0]
    expected = Image.new("RGB", (100, 100), (200, 200, 200))
    expected.paste((1, 2, 3), (left, top, left + 40, top + 20))
    np.testing.assert_array_equal(out, expected)


def test_erase_paints_several_holes_in_pixels_or_in_shares():
    step = ex.Erase(holes=(2, 4), height=(3, 3), width=(0.01, 0.01))
    white, counts = np.full((300, 200, 3), 255, np.uint8), set()
    for epoch in range(20):
        holes = ndimage.find_objects(ndimage.label(run(step, image=white, epoch=epoch) == 0)[0])
        assert {white[hole].shape for hole in holes} == {(3, 2, 3)}
        counts.add(len(holes))
    assert counts == {2, 3, 4}


def test_erased_noise_is_a_clipped_standard_normal_after_imagenets_normaliser():
    normalize = ex.Normalize((0.485, 0.456, 0.406), (0.229, 0.224, 0.225))
    out = run(ex.Erase(1, 1, "noise"), normalize, image=np.zeros((80, 80, 3), np.uint8))
    np.testing.assert_allclose(out.mean((0, 1)), 0, atol=0.05)
    np.testing.assert_allclose(out.std((0, 1)), 0.97, atol=0.03)


@pytest.mark.parametrize(("order", "count"), [("random", 6), ("ssd", 2)])
def test_color_jitter_takes_its_changes_in_a_drawn_order(order, count):
    enhancers = [ImageEnhance.Brightness, ImageEnhance.Contrast, ImageEnhance.Color]
    step, found = ex.ColorJitter(0.9, 0.9, 0.9, 0, order=order, key="jitter"), set()
    for epoch in range(40):
        draws = start_draws(0, epoch, 0, True).of("jitter")
        factors = 1 + 0.9 * (2 * draws.uniform(4).numpy() - 1)
        turns = tuple(n for n in draw_jitter_order(draws.of("order"), order).numpy() if n < 3)
        expected = Image.fromarray(IMAGE)
        for turn in turns:
            expected = enhancers[turn](expected).enhance(factors[turn])
        # Pillow truncates after each change, and the later ones magnify that.
        np.testing.assert_allclose(run(step, epoch=epoch), expected, atol=6)
        found.add(turns)
    assert len(found) == count


def test_color_jitter_makes_each_change_with_its_own_chance():
    step = ex.ColorJitter(0.5, 0, 0.5, 0, each=0.5)
    unchanged = [np.array_equal(run(step, epoch=epoch), IMAGE) for epoch in range(100)]
    assert np.mean(unchanged) == pytest.approx(0.25, abs=0.1)


def test_channel_shuffle_gives_every_order():
    pixel = np.array([[[0, 1, 2]]], np.uint8)
    orders = {tuple(run(ex.ChannelShuffle(), image=pixel, epoch=n)[0, 0]) for n in range(40)}
    assert orders == set(itertools.permutations(range(3)))


def test_normalisers_take_any_number_of_bands():
    ex.Normalize([0.1] * 13, 0.2).check_output(13)
    ex.GroupNormalize(4).check_output(None)
    with pytest.raises(ex.ExplorerError, match="have 4 values but channels is 13"):
        ex.Normalize([0.1] * 4).check_output(13)
    with pytest.raises(ex.ExplorerError, match="mean has 4 values and std has 3"):
        ex.Normalize([0.1] * 4, [1] * 3).check_output(None)
    with pytest.raises(ex.ExplorerError, match="Use 1 or 2 or 4"):
        ex.GroupNormalize(3).check_output(4)


def test_one_of_applies_exactly_one_step_with_its_probability():
    choices = [ex.Gamma(2, 2), ex.Gamma(3, 3), ex.Gamma(4, 4, enabled=False)]
    step = ex.OneOf(choices, probability=0.8)
    gray = np.full((1, 1, 3), 127.5, np.float32)
    found = [round(255 / run(step, image=gray, epoch=epoch)[0, 0, 0]) for epoch in range(200)]
    assert set(found) == {2, 4, 8}
    np.testing.assert_allclose(
        [found.count(n) / 200 for n in (2, 4, 8)], [0.2, 0.4, 0.4], atol=0.08
    )


@pytest.mark.parametrize("step_type", COLOUR)
@pytest.mark.slow
def test_colour_changes_the_image_but_not_the_padding(step_type):
    geometry = [ex.Affine((20, 20)), ex.Pad(50, 60)]
    plain, changed = (
        preview(ex.Pipeline(steps, fill=114), ex.Sample(IMAGE), epoch=3)[-1]
        for steps in (geometry, [*geometry, step_type.example()])
    )
    assert 0.3 < changed.padding.mean() < 0.5
    assert (changed.sample.image[changed.padding] == 114).all()
    assert np.abs(changed.sample.image - plain.sample.image).max() > 0.5


def test_normalize_includes_the_padding():
    mean, std = np.array([0.4, 0.5, 0.6]), np.array([0.2, 0.25, 0.3])
    out = run(ex.Pad(42, 56), ex.Normalize(mean, std))
    padded = np.pad(IMAGE, [(1, 1), (0, 0), (0, 0)])
    np.testing.assert_allclose(out, (padded / 255 - mean) / std, atol=1e-5)


@pytest.mark.parametrize(
    ("step", "groups"), [(ex.GroupNormalize(1), 1), (ex.GroupNormalize(channels_per_group=1), 3)]
)
@pytest.mark.parametrize("before", [[], [ex.Normalize(0.3, (1, 2, 9))]])
@pytest.mark.slow
def test_group_normalize_is_keras_without_scale_and_offset(step, groups, before):
    layer = keras.layers.GroupNormalization(groups, epsilon=1e-5, center=False, scale=False)
    steps = [ex.Trim(3, 3), ex.Pad(42, 56), *before]
    np.testing.assert_allclose(run(*steps, step), layer(run(*steps)[None])[0], atol=2e-4)


def test_group_normalize_turns_a_flat_image_into_zeros():
    assert not run(ex.GroupNormalize(3), image=np.full((9, 9, 3), 255, np.uint8)).any()


def test_uint8_is_rounded_not_truncated():
    resize = ex.Resize(17, 23, antialias=True)
    assert (run(resize, image=np.full_like(IMAGE, 255), precision="uint8") == 255).all()
    assert np.abs(run(resize, precision="uint8") - run(resize)).max() <= 0.5
