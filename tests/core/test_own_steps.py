"""The user's own functions as steps: previewed, saved and exported like ours."""

import math
import random
from math import radians

import numpy as np
import pytest
from IPython.core.interactiveshell import InteractiveShell

import explorer as ex
from explorer.base.quiet import tf
from explorer.engine import preview
from explorer.runtime.ops import colour
from explorer.steps import Step
from explorer.steps.base import OWN_STEP_TYPES
from tests.core.support import assert_exports_its_preview, bounds, mixed_samples, painted, photo

GAIN = 2.0
SAMPLE = ex.Sample(photo(20, 30))


@ex.image_step(strength=(0.0, 1.0))
def dim(image, seed, strength=0.5):
    """Darkens by up to `strength`."""
    share = tf.random.stateless_uniform([], seed)
    if share > 0.5:  # Python's `if`, as in Dataset.map
        share = 1.0
    return image * (1 - strength * share)


@ex.warp_step(degrees=(0, 45))
def tilt(size, seed, degrees=10):
    angle = tf.random.stateless_uniform([], seed, -1, 1) * degrees * math.pi / 180
    cos, sin = tf.cos(angle), tf.sin(angle)
    return [[cos, -sin, size[0] * sin / 2], [sin, cos, radians(1)], [0, 0, 1]]


@ex.image_step
def flip(image, seed):  # named like a function of the runtime
    return 255 - image


@pytest.fixture
def run_cell():
    shell = InteractiveShell()

    def run(code):
        shell.run_cell(f"import explorer as ex, tensorflow as tf\n{code}").raise_error()
        return shell.user_ns

    return run


def test_values_reach_the_function_and_sliders_never_retrace():
    @ex.image_step(gain=(0, 2))
    def scale(image, seed, gain=1, offset=3):
        return image * gain + offset

    def run(step):
        return preview.preview(ex.Pipeline([step]), SAMPLE, traced=True)[-1].sample

    run(scale())
    traces = preview.graphs.traces
    result = run(scale(gain=0.25))
    np.testing.assert_allclose(result.image, SAMPLE.image * 0.25 + 3)
    np.testing.assert_array_equal(run(scale(probability=0)).image, SAMPLE.image)
    assert preview.graphs.traces == traces
    with pytest.raises(ex.ExplorerError, match=r"scale: gain is 3. Give a number from 0 to 2"):
        scale(gain=3)


@pytest.mark.parametrize(
    "matrix", [[[1, 0, 7], [0, 1, -4], [0, 0, 1]], [[1.2, 0.1, 2], [0, 1.1, 3], [0.004, 0.002, 1]]]
)
def test_every_target_follows_an_own_matrix(matrix):
    step = ex.warp_step(lambda size, seed: matrix)
    result = ex.Pipeline([step()]).apply(painted(60, 80, [20, 10, 50, 40]))
    corners = np.array([[20, 10, 1], [50, 10, 1], [20, 40, 1], [50, 40, 1]]) @ np.transpose(matrix)
    corners = corners[:, :2] / corners[:, 2:]
    np.testing.assert_allclose(result.boxes, [[*corners.min(0), *corners.max(0)]], atol=1e-3)
    np.testing.assert_allclose(bounds(result.mask == 1), result.boxes[0], atol=1)
    np.testing.assert_allclose(bounds(result.image[..., 0] > 127), result.boxes[0], atol=1)


@pytest.mark.parametrize("name", ["mine", "mine.py"])
@pytest.mark.slow
def test_own_steps_are_exported_and_loaded(name, tmp_path):
    choice = ex.OneOf([flip(), ex.Grayscale()])
    steps = [ex.Resize(40, 48), dim(0.8, probability=0.7), tilt(), choice, ex.Crop(32, 32)]
    pipeline = ex.Pipeline(steps)
    path = assert_exports_its_preview(pipeline, ex.load(mixed_samples(3)), tmp_path / name)
    assert ex.Pipeline.load(path, steps=[dim, tilt, flip]) == pipeline
    with pytest.raises(ex.ExplorerError, match=r"'dim'.*steps=\[\.\.\.\]"):
        ex.Pipeline.load(path)
    pipeline.save(tmp_path / "p.json")
    assert "stateless" not in (tmp_path / "p.json").read_text()
    assert ex.Pipeline.load(tmp_path / "p.json", steps=[dim, tilt, flip]) == pipeline


def test_a_step_that_is_defined_again_in_a_notebook_runs_and_exports_anew(run_cell, tmp_path):
    cell = "@ex.image_step\ndef shift(image, seed):\n    return image + {}"
    old = ex.Pipeline([run_cell(cell.format(1))["shift"]()])
    old.apply(SAMPLE)
    new = ex.Pipeline([run_cell(cell.format(2))["shift"]()])
    assert new != old and OWN_STEP_TYPES["shift"] is type(new.steps[0])
    for amount, pipeline in enumerate([old, new], 1):
        np.testing.assert_array_equal(pipeline.apply(SAMPLE).image, SAMPLE.image + float(amount))
        recipe = ex.export(pipeline, tmp_path / str(amount)) / "recipe.py"
        assert f"def shift(image, seed):\n    return image + {amount}\n" in recipe.read_text()
    with pytest.raises(ex.ExplorerError, match="two different steps are named shift"):
        ex.Pipeline([type(old.steps[0])(), type(new.steps[0])()])


def test_a_notebook_variable_is_previewed_afresh_and_refused_by_name(run_cell, tmp_path):
    cell = "gain = 2\n@ex.image_step\ndef scale(image, seed):\n    return image * gain"
    pipeline = ex.Pipeline([run_cell(cell)["scale"]()])
    pipeline.apply(SAMPLE)
    run_cell("gain = 3")
    np.testing.assert_array_equal(pipeline.apply(SAMPLE).image, SAMPLE.image * 3.0)
    with pytest.raises(ex.ExplorerError, match="scale takes gain from outside"):
        ex.export(pipeline, tmp_path / "mine")
    assert not list(tmp_path.iterdir())


def test_what_cannot_be_copied_is_refused(tmp_path):
    @ex.image_step
    def borrows(image, seed, gain=GAIN):
        return image * gain * len(photo(1, 1))

    names = {}
    exec("def typed(image, seed): return image", names)
    typed = ex.image_step(names["typed"])

    class Mine(Step, function=colour.grayscale, stage="colour"):
        pass

    np.testing.assert_array_equal(ex.Pipeline([typed()]).apply(SAMPLE).image, SAMPLE.image)
    refusals = {borrows: "takes GAIN from", typed: "no source for typed", Mine: "subclass of Step"}
    for step, message in refusals.items():
        for name in ("mine", "mine.py"):
            with pytest.raises(ex.ExplorerError, match=message):
                ex.export(ex.Pipeline([step()]), tmp_path / name)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("decorator", "function", "message"),
    [
        (ex.image_step, lambda image, seed: tf.cast(image, tf.uint8), "returned uint8.*float32"),
        (ex.image_step, lambda image, seed: None, "returned None"),
        (ex.image_step, lambda image, seed: image[..., 0], "of shape.*write a warp_step"),
        (ex.image_step, lambda image, seed: image[1:], "changed the shape"),
        (ex.image_step, lambda image, seed: image / image.shape[0], r"fails.*tf\.shape"),
        (ex.warp_step, lambda size, seed: tf.eye(2), r"shape \(2, 2\).*3x3"),
        (ex.warp_step, lambda size, seed: tf.zeros([3, 3]), "has no inverse"),
    ],
)
def test_a_wrong_result_is_named(decorator, function, message):
    function.__name__ = "mine"
    with pytest.raises(ex.ExplorerError, match=f"mine .*{message}"):
        ex.Pipeline([decorator(function)()]).apply(SAMPLE)


@pytest.mark.parametrize(
    ("ranges", "function", "message"),
    [
        ({}, lambda image: image, "must take image and seed"),
        ({"gain": (0, 1)}, lambda image, seed: image, "no parameter gain"),
        ({}, lambda image, seed, gain: image, "gain would get no value"),
        ({"gain": (1, 0)}, lambda image, seed, gain: image, "range of gain"),
        ({"gain": (0, 1)}, lambda image, seed, gain=2: image, "gain is 2"),
        ({"when": (0, 1)}, lambda image, seed, when=1: image, "has a when already"),
    ],
)
def test_a_wrong_definition_is_named(ranges, function, message):
    with pytest.raises(ex.ExplorerError, match=message):
        ex.image_step(**ranges)(function)


def test_stateful_randomness_warns():
    def stateful(image, seed):
        return tf.image.random_brightness(image, 9)

    with pytest.warns(ex.ExplorerWarning, match=r"stateful draws with .*stateful randomness"):
        ex.Pipeline([ex.image_step(stateful)()]).apply(SAMPLE)


def test_randomness_that_would_be_drawn_only_once_is_refused():
    def with_python(image, seed):
        return image * random.random()

    def with_own_import(image, seed):
        import numpy

        return image * numpy.random.default_rng().random()

    def with_fixed_table(image, seed):
        return image * np.float32(np.random.default_rng(0).random())

    for function in (with_python, with_own_import):
        with pytest.raises(ex.ExplorerError, match=f"{function.__name__} .*runs once"):
            ex.Pipeline([ex.image_step(function)()]).apply(SAMPLE)
    result = ex.Pipeline([ex.image_step(with_fixed_table)()]).apply(SAMPLE)
    np.testing.assert_allclose(result.image, SAMPLE.image * np.random.default_rng(0).random(), 1e-6)
