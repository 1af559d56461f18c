"""The colour kernels, eagerly and at fixed numbers, against Pillow, OpenCV and colorsys."""

import colorsys
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf
from PIL import Image, ImageEnhance, ImageOps

from explorer.runtime.ops import convolving, filters, kernels, tones
from tests.core.support import photo

OPENCV = dict(np.load(Path(__file__).with_name("opencv.npz")))  # see opencv_references.py
DIM = (photo(40, 56) * [0.5, 0.7, 0.3] + [20, 0, 90]).astype(np.uint8)
IMAGES = [photo(40, 56), DIM, DIM[:2, :1], np.full((20, 20, 3), 77, np.uint8)]


def adjusted(kernel, image, *arguments, **options):
    return kernel(tf.constant(image, tf.float32), *arguments, **options).numpy()


def sharpened(image, factor):
    return ImageEnhance.Sharpness(image).enhance(factor)


@pytest.mark.parametrize(
    ("kernel", "pillows", "arguments", "tolerance"),
    [
        (kernels.adjust_invert, ImageOps.invert, [], 0),
        *[(kernels.adjust_solarize, ImageOps.solarize, [n], 0) for n in (0, 77, 99.2, 256)],
        *[(kernels.adjust_posterize, ImageOps.posterize, [n], 0) for n in (1, 4, 8)],
        (kernels.adjust_equalize, ImageOps.equalize, [], 0),
        # Pillow truncates.
        (kernels.adjust_auto_contrast, ImageOps.autocontrast, [], 1.001),
        *[(convolving.adjust_sharpness, sharpened, [n], 1.5) for n in (0.1, 1, 1.9)],
    ],
)
def test_kernels_are_pillows(kernel, pillows, arguments, tolerance):
    for image in IMAGES:
        expected = np.asarray(pillows(Image.fromarray(image), *arguments))
        np.testing.assert_allclose(adjusted(kernel, image, *arguments), expected, atol=tolerance)
    bands = np.dstack([DIM, DIM[..., :2]])
    expected = np.asarray(pillows(Image.fromarray(DIM), *arguments))[..., [0, 1, 2, 0, 1]]
    np.testing.assert_allclose(adjusted(kernel, bands, *arguments), expected, atol=tolerance)


@pytest.mark.parametrize("kernel", [kernels.adjust_equalize, kernels.adjust_auto_contrast])
def test_padding_stays_out_of_a_histogram(kernel):
    padded = np.hstack([DIM, np.zeros_like(DIM), np.full_like(DIM, 255)])
    weights = np.arange(3 * 56)[None, :, None] < np.full((40, 1, 1), 56)
    out = adjusted(kernel, padded, tf.constant(weights, tf.uint8))
    np.testing.assert_array_equal(out[:, :56], adjusted(kernel, DIM))


@pytest.mark.parametrize(
    ("name", "kernel", "arguments", "tolerance"),
    [
        ("equalize", kernels.adjust_equalize, [None, "opencv"], 1),
        ("clahe_uneven", tones.adjust_clahe, [3, 2, 3], 0.51),
        ("clahe_even", tones.adjust_clahe, [40, 2, 4], 0.51),
        ("median", filters.adjust_median, [5], 0),
        ("box", convolving.adjust_blur, [np.inf, 5], 0.51),
        ("gaussian", convolving.adjust_blur, [2, 5], 1),
        ("motion", filters.adjust_motion_blur, [7, 30], 0.51),
        ("motion_ahead", filters.adjust_motion_blur, [7, 45, 0.5], 0.51),
        ("emboss", filters.adjust_emboss, [0.4, 0.5], 0.51),
        ("gain", kernels.adjust_gain, [0.8, 25.5], 1),
    ],
)
def test_kernels_are_opencvs(name, kernel, arguments, tolerance):
    image = OPENCV["image"][..., 1:2] if name.startswith("clahe") else OPENCV["image"]
    np.testing.assert_allclose(adjusted(kernel, image, *arguments), OPENCV[name], atol=tolerance)
    assert np.isfinite(adjusted(kernel, image[:1, :2], *arguments)).all()


def test_sharpness_is_albumentations_within_the_outermost_pixels():
    out = adjusted(convolving.adjust_sharpness, OPENCV["image"], 1 + 13 * 0.3, 0.6)
    np.testing.assert_allclose(out[1:-1, 1:-1], OPENCV["sharpen"][1:-1, 1:-1], atol=0.51)


@pytest.mark.parametrize(
    ("name", "kernel", "arguments"),
    [
        ("clahe_lab", tones.adjust_clahe, [3, 2, 2]),
        ("hsv_shift", kernels.adjust_hsv, [0.1, (1, 1), (30, -20)]),
    ],
)
def test_other_colour_spaces_differ_by_opencvs_rounding_to_8_bits(name, kernel, arguments):
    errors = np.abs(adjusted(kernel, OPENCV["image"], *arguments) - OPENCV[name])
    assert errors.mean() < 1.2 and np.quantile(errors, 0.99) < 5


def test_hsv_is_colorsys():
    def changed(rgb):
        hue, saturation, value = colorsys.rgb_to_hsv(*rgb)
        return colorsys.hsv_to_rgb((hue - 0.1) % 1, min(saturation * 1.5, 1), min(value * 1.3, 255))

    out = adjusted(kernels.adjust_hsv, IMAGES[0], -0.1, (1.5, 1.3), (0, 0))
    np.testing.assert_allclose(out, np.apply_along_axis(changed, 2, IMAGES[0] * 1.0), atol=0.01)


@pytest.mark.parametrize(("low", "high", "odd"), [(3, 7, [3, 5, 7]), (2, 6, [3, 5]), (4, 4, [5])])
def test_odd_sizes_are_equally_likely(low, high, odd):
    sizes = filters.odd_between(low, high, tf.constant([*np.arange(0.5, 60) / 60, 1])).numpy()
    assert sizes.tolist() == [*np.repeat(odd, 60 // len(odd)), odd[-1]]
