"""`sample.draws` holds the values that were really used: each is checked against the result."""

import math

import numpy as np
import pytest
import tensorflow as tf

import explorer as ex
from explorer.engine.plan import make_plan, run_plan
from explorer.engine.preview import preview
from explorer.runtime.core.draws import start_draws

IMAGE = np.random.default_rng(0).integers(40, 200, (48, 64, 3), np.uint8)
SAMPLE = ex.Sample(IMAGE, boxes=[[10, 10, 40, 30]])


def results(*steps, count=4, sample=SAMPLE, **options):
    options.setdefault("traced", False)
    return [preview(ex.Pipeline(steps), sample, epoch=n, **options)[-1] for n in range(count)]


def test_a_flip_and_a_gamma_explain_the_pixels():
    pipeline, seen = (
        ex.Pipeline([ex.Resize(48, 64), ex.Flip(), ex.Gamma(0.5, 2, probability=0.5)]),
        set(),
    )
    for epoch in range(12):
        result = pipeline.apply(SAMPLE, epoch=epoch)
        assert list(result.draws) == ["flip", "gamma"]
        flip, gamma = result.draws.values()
        assert list(flip) == ["horizontal"]
        assert ("gamma" in gamma) == gamma["happened"]
        source = IMAGE[:, ::-1] if flip["horizontal"] else IMAGE
        expected = 255 * (source / 255) ** gamma.get("gamma", 1)
        np.testing.assert_allclose(result.image, expected, atol=0.6)
        seen.add((flip["horizontal"], gamma["happened"]))
    assert len(seen) == 4


def test_the_values_of_an_affine_give_its_matrix():
    for stage in results(ex.Affine((-40, 40), (0.5, 2), translation=(-0.2, 0.2))):
        drawn = stage.sample.draws["affine"]
        assert "shear" not in drawn
        angle = math.radians(drawn["rotation"])
        turn = np.array([[math.cos(angle), math.sin(angle)], [-math.sin(angle), math.cos(angle)]])
        np.testing.assert_allclose(stage.matrix[:2, :2], turn * drawn["scale"], atol=1e-5)
        centre = np.array([0.5 + drawn["translation"], 0.5 + drawn["translation_y"]]) * [64, 48]
        np.testing.assert_allclose((stage.matrix @ [32, 24, 1])[:2], centre, atol=1e-4)


@pytest.mark.parametrize(
    "step",
    [
        ex.Crop(20, 30),
        ex.BoxCrop(20, 30),
        ex.Trim(5, 9),
        ex.RandomResizedCrop(20, 30),
        ex.ScaleJitter(40, 40),
        ex.ZoomOut(probability=1),
    ],
    ids=repr,
)
def test_a_window_is_what_the_result_shows_of_the_step_before(step):
    before = ex.Resize(96, 128)
    for stage in results(before, step, count=2):
        x0, y0, x1, y1 = np.array(stage.draws["window"]) / 2
        corners = stage.matrix @ [[x0, x1], [y0, y1], [1, 1]]
        np.testing.assert_allclose(corners[:2].T, [[0, 0], stage.size[::-1]], atol=1e-3)


def _erased(image, drawn):
    for x0, y0, x1, y1 in np.array(drawn["holes"], int):
        image[y0:y1, x0:x1] = 0
    return image


@pytest.mark.parametrize(
    ("step", "redo"),
    [
        (ex.Rotate90(), lambda x, drawn: np.rot90(x, drawn["turns"])),
        (ex.ChannelShuffle(), lambda x, drawn: x[..., list(drawn["order"])]),
        (ex.ColorJitter(0.2, 0, 0, 0), lambda x, drawn: x * (1 + drawn["brightness"])),
        (ex.Solarize(60, 180), lambda x, drawn: np.where(x >= drawn["threshold"], 255 - x, x)),
        (ex.Posterize(1, 6), lambda x, drawn: x - x % 2 ** (8 - drawn["bits"])),
        (ex.Erase(holes=(1, 3), probability=1), _erased),
        (
            ex.BrightnessContrast(per_channel=True),
            lambda x, d: x * np.add(1, d["contrast"]) + np.multiply(255, d["brightness"]),
        ),
    ],
    ids=lambda value: type(value).__name__,
)
def test_the_result_can_be_made_again_from_the_values(step, redo):
    for stage in results(step, count=3):
        expected = redo(IMAGE.astype(float), stage.draws).clip(0, 255)
        np.testing.assert_allclose(stage.sample.image, expected, atol=0.6)


def test_a_mix_names_its_partner_and_its_share():
    data = ex.load([ex.Sample(np.full((8, 8, 3), 50 * n, np.uint8)) for n in range(5)])
    for stage in results(ex.MixUp(alpha=4), sample=data[0], data=data):
        level = 50 * stage.draws["partner"] * stage.draws["share"]
        assert level > 0
        np.testing.assert_allclose(stage.sample.image, level, atol=0.6)


@pytest.mark.parametrize("traced", [False, True])
def test_a_branch_gives_the_values_of_the_step_that_it_took(traced):
    both = ex.Sequence([ex.Flip(1), ex.Crop(20, 30, (0, 0), until_epoch=6)])
    inner = [ex.Invert(enabled=False), ex.Gamma(2, 3), both]
    seen = set()
    for epoch, stage in enumerate(results(ex.OneOf(inner), count=12, traced=traced)):
        drawn = stage.sample.draws["one_of"]
        ((key, own),) = drawn["steps"].items()
        assert drawn["choice"] == key
        if key == "gamma":
            expected = 255 * (IMAGE / 255) ** own["gamma"]
        else:
            assert own["steps"] == {"flip": {"horizontal": True}, "crop": {"happened": epoch < 6}}
            expected = IMAGE[:20, :-31:-1] if epoch < 6 else IMAGE[:, ::-1]
        np.testing.assert_allclose(stage.sample.image, expected, atol=0.6)
        seen.add((key, epoch < 6))
    assert len(seen) == 4


def test_each_view_has_its_own_values():
    (stage,) = results(ex.Views({"a": [ex.Gamma(1, 2)], "b": [ex.Gamma(2, 3)]}), count=1)
    for name, view in stage.sample.views.items():
        gamma = view.draws["views"]["steps"][name]["steps"]["gamma"]["gamma"]
        np.testing.assert_allclose(view.image, 255 * (IMAGE / 255) ** gamma, atol=0.6)


def test_only_the_preview_pays_for_notes():
    plan = make_plan(ex.Pipeline([ex.Crop(20, 30), ex.Flip(), ex.Gamma(1, 2)]).steps)

    def op_types(notes):
        def run():
            list(
                run_plan(plan, {"image": tf.constant(IMAGE)}, {}, start_draws(0, 0, 0, True), notes)
            )

        graph = tf.function(run, autograph=False).get_concrete_function().graph
        return {op.type for op in graph.get_operations()}

    assert "SerializeTensor" in op_types(True) - op_types(False)
