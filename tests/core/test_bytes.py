"""8-bit images stay in bytes. A kernel is held to its float form, and that to other libraries."""

import numpy as np
import pytest
import tensorflow as tf
from PIL import Image

import explorer as ex
from explorer.runtime.core import filtering
from explorer.runtime.core.compiling import without_xla
from explorer.runtime.loading.recycling import LARGE_BYTES
from explorer.steps import STEP_TYPES
from tests.core.support import ROUNDING, assert_exports_its_preview, photo, random_step

IMAGE = photo(61, 83)
FLOATS = IMAGE.astype(np.float32)
SINGLE_KERNELS = [
    step
    for step in STEP_TYPES.values()
    if step.stage in ("colour", "geometry") and not step.takes("partner")
    if step not in (ex.Tiles, ex.ColorJitter)
]


def run(steps, image, **arguments):
    return ex.Pipeline(steps).apply(ex.Sample(image), **arguments).image


@pytest.mark.parametrize("step_type", SINGLE_KERNELS, ids=lambda step: step.__name__)
def test_bytes_are_the_floats_rounded_without_bias(step_type):
    step = random_step(step_type, np.random.default_rng(1))
    narrow, wide = run([step], IMAGE), run([step], FLOATS)
    assert (narrow == np.round(narrow)).all()
    # A blur rounds after each axis.
    assert np.abs(narrow - wide).max() <= (1 if step_type is ex.GaussianBlur else ROUNDING)
    # A table for the levels has only 256 errors to average over.
    assert abs((narrow - wide).mean()) < 0.1


def test_halving_has_many_ties_and_still_no_bias():
    image = photo(120, 160)
    assert abs(run([ex.Resize(60, 80)], image).mean() - image.mean()) < 0.01


@pytest.mark.parametrize("antialias", [False, True])
@pytest.mark.parametrize("method", ["bilinear", "bicubic", "lanczos3", "area"])
def test_every_interpolation_is_tensorflows(method, antialias):
    # TensorFlow's plain bicubic takes its weights from a coarse table.
    tolerance = 0.2 if (method, antialias) == ("bicubic", False) else 0.01
    for size in [(40, 50), (130, 7), (3, 90), (1, 1)]:
        expected = tf.image.resize(FLOATS, size, method, antialias=antialias).numpy().clip(0, 255)
        steps = [ex.Resize(*size, interpolation=method, antialias=antialias), ex.Flip(1, 1)]
        np.testing.assert_allclose(run(steps, FLOATS), expected[::-1, ::-1], atol=tolerance)


def test_a_band_has_every_tap_once_at_any_scale():
    rng = np.random.default_rng(0)
    for length, count in [*rng.integers(1, 200, (40, 2)), *rng.integers(1, [900, 40], (20, 2))]:
        step = length / count
        centres = (np.arange(count) + 0.5) * step - 0.5
        for antialias in (False, True):
            arguments = tf.constant(centres), tf.constant(step), tf.constant(length, tf.int32)
            band = filtering.make_band(*arguments, "bilinear", antialias)
            distances = np.abs(np.arange(length) - centres[:, None])
            expected = np.maximum(1 - distances / (max(step, 1) if antialias else 1), 0)
            matrix = filtering.apply_band(tf.eye(length), band)[:count]
            np.testing.assert_allclose(matrix, expected / expected.sum(1)[:, None], atol=1e-5)


def test_antialiasing_in_many_strips_is_pillows():
    image = np.random.default_rng(0).integers(0, 256, (1500, 1100, 3), np.uint8)
    assert image.size > 4 * filtering.STRIP_VALUES
    expected = np.asarray(Image.fromarray(image).resize((190, 333), Image.BICUBIC))
    resized = run([ex.Resize(333, 190, interpolation="bicubic", antialias=True)], image)
    assert np.abs(resized - expected).max() <= 1 and abs((resized - expected).mean()) < 0.02


def test_without_xla_the_steps_give_the_same_within_a_level():
    noise, blur = ex.GaussianNoise(5, 5), ex.GaussianBlur(2, 2)
    for step in [ex.Resize(40, 50), ex.Affine(rotation=(20, 20)), ex.HsvJitter(), noise, blur]:
        compiled = run([step], IMAGE)
        with without_xla():
            difference = run([step], IMAGE) - compiled
        assert np.abs(difference).max() <= 1 and np.abs(difference).mean() < 0.02


def test_noise_is_independent_between_neighbours_channels_and_samples():
    gray, step = np.full((128, 128, 3), 128, np.float32), ex.GaussianNoise(10, 10)
    noise, other = ((run([step], gray, index=index) - 128) / 10 for index in (0, 1))
    rolled = [np.roll(noise, 1, axis) for axis in range(3)]
    for second in [other, *rolled]:
        assert abs((noise * second).mean()) < 0.02
        assert abs(np.corrcoef(noise.ravel() ** 2, second.ravel() ** 2)[0, 1]) < 0.02
    assert (noise**4).mean() == pytest.approx(3, abs=0.15)
    shared = run([ex.GaussianNoise(10, 10, per_channel=False)], gray)
    assert (shared == shared[..., :1]).all() and shared.std() == pytest.approx(10, abs=0.3)


@ex.image_step
def third(image, seed):
    return image / 3 + 200


def test_an_own_steps_result_is_neither_rounded_nor_clipped(tmp_path):
    expected = IMAGE / 3 + 200
    chosen = ex.OneOf([third(), ex.Resize(9, 9)], weights=(1, 0))
    for step in [third(), ex.Sequence([third()]), chosen]:
        np.testing.assert_allclose(
            run([step, ex.Invert(probability=1)], IMAGE), 255 - expected, atol=1e-4
        )
    steps = [
        ex.Resize(20, 20),
        ex.OneOf([third(), ex.Gamma(0.5, 2)]),
        ex.Sequence([third()]),
        ex.Gamma(0.5, 2),
    ]
    data = ex.load([ex.Sample(IMAGE)] * 3)
    assert_exports_its_preview(ex.Pipeline(steps), data, tmp_path / "own")


def test_a_large_batch_is_never_overwritten_while_it_is_held():
    side, count = 700, 23
    assert 3 * side * side * 3 * 4 > LARGE_BYTES
    own = tf.data.Dataset.range(count).map(lambda n: tf.fill([side, side, 3], tf.cast(n, tf.uint8)))
    pipeline = ex.Pipeline([ex.Normalize(std=1 / 255)], batch_size=3, shuffle=False)
    batches, held = pipeline.dataset(own), {}
    for number, batch in enumerate(batches):
        expected = np.arange(count)[3 * number : 3 * number + 3]
        np.testing.assert_allclose(batch["image"][:, -1, -1, -1], expected, atol=1e-4)
        # Some are let go, some are held as tensors, and some as arrays that share their memory.
        if number in (1, 2, 4):
            held[number] = batch["image"] if number == 1 else np.asarray(memoryview(batch["image"]))
    assert number == 7
    for number, images in held.items():
        np.testing.assert_allclose(
            np.mean(images[:, ::99], (1, 2, 3)), 3 * number + np.arange(3), atol=1e-3
        )
