"""The colour kernels, eagerly and at fixed numbers, against Pillow, SciPy and arithmetic."""

import numpy as np
import pytest
import tensorflow as tf
from PIL import Image, ImageEnhance, ImageOps

from explorer.runtime.ops import kernels
from tests.core.support import photo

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
        *[(kernels.adjust_sharpness, sharpened, [n], 1.5) for n in (0.1, 1, 1.9)],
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
