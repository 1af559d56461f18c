"""resample_once, and the compiled kernels at sizes on both sides of their padding."""

import colorsys
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

import explorer as ex
from explorer.base.quiet import tf
from explorer.engine.plan import further_resamplings
from explorer.engine.preview import preview
from explorer.runtime.ops import kernels
from tests.core.support import assert_exports_its_preview, photo

TURN = ex.Affine(30, (0.6, 1.5), translation=(-0.2, 0.2))


def ramps(number):
    """Red is twice x and green twice y, so bilinear resampling is exact. Blue tells the sample."""
    height, width = 70 + 9 * number, 110 - 11 * number
    y, x = np.mgrid[: 2 * height, : 2 * width]
    large = np.dstack([x, y, np.full_like(x, 50 * number)]).astype(np.uint8)
    image = large[::2, ::2]
    more = {"mask": image[..., 0] // 32, "paired": {"large": large}}
    return ex.Sample(image, boxes=[[10, 12, 50, 60]], labels=[number], **more)


def test_a_zoom_back_gives_the_source_where_two_resamplings_blur():
    sample = ex.Sample(photo(64, 80))
    pipeline = ex.Pipeline([ex.Resize(16, 20), ex.Affine(scale=(4, 4), height=64, width=80)])
    assert np.abs(pipeline.apply(sample).image - sample.image).mean() > 3
    once = replace(pipeline, resample_once=True).apply(sample)
    np.testing.assert_allclose(once.image, sample.image, atol=0.01)


@pytest.mark.parametrize(
    "steps",
    [
        [ex.Flip(0.5, 0.5), ex.Mosaic(120, 140), ex.Flip(), ex.Crop(100, 100), TURN],
        [ex.Rotate90(), ex.Resize(90, 90, fit="pad"), ex.Perspective()],
    ],
    ids=["mosaic", "letterbox"],
)
@pytest.mark.slow
@pytest.mark.exhaustive(ci_cases=1)
def test_only_the_pixels_change_and_those_hardly_on_a_ramp(steps):
    data, twice = ex.load(map(ramps, range(4))), ex.Pipeline(steps, fill=255)
    for epoch in range(12):
        old, new = (
            preview(pipeline, data[epoch % 4], epoch=epoch, data=data)[-1]
            for pipeline in (twice, replace(twice, resample_once=True))
        )
        np.testing.assert_array_equal(new.padding, old.padding)
        np.testing.assert_array_equal(new.sample.mask, old.sample.mask)
        np.testing.assert_allclose(new.sample.boxes, old.sample.boxes, atol=1e-4)
        for name, levels in old.levels.items():
            # Two resamplings also blend along the seams.
            assert np.mean(np.abs(new.levels[name].astype(int) - levels).max(2) > 1) < 0.08


@pytest.mark.slow
def test_windows_of_jpegs_give_the_preview_also_when_reduced(tmp_path):
    for number, size in enumerate([(300, 410), (390, 250), (161, 190)]):
        Image.fromarray(photo(*size, number)).save(tmp_path / f"{number}.jpg")
    pipeline = ex.Pipeline([ex.Mosaic(96, 96), TURN], resample_once=True, fast_jpeg=True)
    assert_exports_its_preview(pipeline, ex.load(tmp_path), tmp_path.with_name("once.py"))


@pytest.mark.parametrize(
    ("steps", "keys"),
    [
        ([ex.Resize(9, 9), ex.Mosaic(9, 9), ex.Flip(), TURN], []),
        ([ex.Resize(9, 9, antialias=True), TURN], ["affine"]),
        ([ex.Resize(9, 9), ex.Gamma(1, 2), TURN], ["affine"]),
        ([ex.Resize(9, 9), TURN, ex.Perspective()], ["perspective"]),
    ],
)
def test_the_app_marks_only_the_resamplings_that_are_left(steps, keys):
    assert further_resamplings(ex.Pipeline(steps).steps, training=True, once=True) == keys


@pytest.mark.parametrize("size", [(1, 1), (64, 64), (17, 241), (225, 224)])
def test_a_compiled_kernel_treats_every_pixel_of_any_size(size):
    image = np.random.default_rng(0).integers(0, 256, (*size, 3)).astype(np.float32)
    turned = kernels.adjust_hue(tf.constant(image), -0.3).numpy()
    assert turned.shape == image.shape
    for pixel, found in zip(image.reshape(-1, 3)[::-37], turned.reshape(-1, 3)[::-37], strict=True):
        hue, *rest = colorsys.rgb_to_hsv(*pixel.tolist())
        np.testing.assert_allclose(found, colorsys.hsv_to_rgb((hue - 0.3) % 1, *rest), atol=1e-3)
