"""Steps in any order: each one sees what the one before it made."""

import numpy as np
import pytest
from PIL import Image

import explorer as ex
from explorer.engine.plan import further_resamplings
from tests.core.support import painted, photo


def test_colour_before_geometry_is_not_colour_after_it():
    image = np.zeros((4, 8, 3), np.uint8)
    image[:, ::2] = 255
    steps = [ex.Gamma(2, 2), ex.Resize(4, 4)]
    first, second = (ex.Pipeline(order).apply(ex.Sample(image)) for order in (steps, steps[::-1]))
    np.testing.assert_allclose(first.image, 127.5, atol=0.5)
    np.testing.assert_allclose(second.image, 63.75, atol=0.5)


def test_a_colour_step_between_two_resizes_resamples_twice():
    image = photo(32, 32)
    steps = [ex.Resize(8, 8, interpolation="nearest"), ex.Gamma(1, 1), ex.Resize(32, 32)]
    small = Image.fromarray(image[2::4, 2::4])
    result = ex.Pipeline(steps).apply(ex.Sample(image))
    np.testing.assert_allclose(result.image, small.resize((32, 32), Image.BILINEAR), atol=1.01)


def test_padding_stays_padding_through_colour_geometry_and_a_late_remap():
    steps = [
        ex.Pad(20, 20, "top_left"),
        ex.Gamma(2, 2),
        ex.Affine(translation=(0.25, 0.25)),
        ex.RemapLabels({1: 7}, default=9),
        ex.Flip(1),
    ]
    result = ex.Pipeline(steps, fill=100).apply(painted(10, 10, [2, 3, 6, 8]))
    mask, image = np.full((20, 20), 255), np.full((20, 20), 100)
    mask[5:15, 5:15], image[5:15, 5:15] = 9, 0
    mask[8:13, 9:13], image[8:13, 9:13] = 7, 255
    np.testing.assert_array_equal(result.mask, mask)
    np.testing.assert_allclose(result.image[..., 0], image, atol=1e-3)
    assert result.boxes.tolist() == [[9, 8, 13, 13]]


def test_geometry_goes_on_after_the_image_was_cropped_away():
    away = [ex.Pad(40, 40, "top_left"), ex.Crop(10, 10, (1, 1)), ex.Gamma(2, 2), ex.Resize(6, 6)]
    result = ex.Pipeline(away, fill=9).apply(painted(10, 10, [2, 3, 6, 8]))
    assert (result.image == 9).all() and (result.mask == 255).all() and not len(result.boxes)


@pytest.mark.parametrize(
    ("steps", "keys"),
    [
        ([ex.Resize(9, 9), ex.Flip(), ex.RandomScale(1, 2), ex.Gamma(1, 2)], []),
        ([ex.Gamma(1, 2), ex.Crop(9, 9), ex.Affine()], []),
        ([ex.Resize(9, 9), ex.Gamma(1, 2), ex.Crop(5, 5), ex.Resize(8, 8)], ["resize_2"]),
        ([ex.Resize(9, 9), ex.Gamma(1, 2, when="eval"), ex.Resize(8, 8)], []),
        ([ex.Resize(9, 9), ex.Mosaic(9, 9), ex.Affine(), ex.Resize(8, 8)], ["affine", "resize_2"]),
    ],
)
def test_where_further_resamplings_fall(steps, keys):
    assert further_resamplings(ex.Pipeline(steps).steps, training=True) == keys
