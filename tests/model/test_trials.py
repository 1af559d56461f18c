import json
import random
import threading
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import explorer as ex
from explorer.base.quiet import tf
from explorer.diagnostics.model import TrialsReport, left_out
from explorer.diagnostics.model.intervals import Score
from explorer.diagnostics.model.trials_report import Run
from explorer.diagnostics.model.variants import is_random
from tests.model.scenes import patches, sides, split
from tests.notebooks import run_notebook

keras = tf.keras
NORMALIZE = ex.Normalize(0.45, 0.3)
# A mirror swaps the two classes. The turn never happens.
HARMFUL = ex.Pipeline([ex.Flip(1.0), ex.Rotate90(probability=0), NORMALIZE])
ONE_STEP = ex.Pipeline([ex.Flip(1.0), NORMALIZE])
thorough = pytest.mark.exhaustive(ci_cases=0)


@pytest.fixture(scope="module")
def labelled():
    return split(sides())


def linear(optimizer=None, loss=None, layers=()):
    model = keras.Sequential([keras.layers.Flatten(), *layers, keras.layers.Dense(2)])
    loss = loss or keras.losses.SparseCategoricalCrossentropy(from_logits=True)
    model.compile(optimizer or keras.optimizers.Adam(0.02), loss)
    return model


def true_logit(labels, scores):
    """Unlike an accuracy, it shows any difference in the weights."""
    return np.mean((scores[:, 1] - scores[:, 0]) * (2 * labels - 1))


def draws_of_every_generator():
    weights = keras.initializers.GlorotUniform()((1,))
    return random.random(), np.random.random(), float(tf.random.uniform(())), float(weights[0])


@pytest.mark.slow
def test_runs_are_paired_and_nothing_of_the_users_is_changed(labelled):
    shared = keras.layers.Dense(4)
    shared.build((None, 192))
    weights, reports = shared.get_weights(), []
    keras.utils.set_random_seed(7)
    expected = draws_of_every_generator()
    keras.utils.set_random_seed(7)

    def make_model():
        model = linear(layers=[shared])
        keras.mixed_precision.set_global_policy("mixed_bfloat16")
        return model

    # The turn changes no pixel, so the run without it is trained as the run with all steps is.
    pipeline = replace(HARMFUL, steps=HARMFUL.steps[1:])
    report = ex.trials(pipeline, labelled, make_model, 2, 2, true_logit, on_progress=reports.append)
    assert report.scores["all"] == report.scores["rotate90"] == report.scores["none"]
    assert len(set(report.scores["all"])) == 2 and min(report.scores["all"]) > 1
    assert report.verdicts == {"rotate90": "unclear"} and report.done
    assert draws_of_every_generator() == expected
    assert keras.mixed_precision.global_policy().name == "float32"
    np.testing.assert_array_equal(shared.get_weights()[0], weights[0])
    assert [r.progress for r in reports] == sorted(r.progress for r in reports)
    assert next(r for r in reports if r.seconds_left).progress <= 1 / 4
    tf.random.set_seed(None)


@pytest.mark.slow
@thorough
def test_a_step_that_swaps_the_classes_hurts_again_and_again(labelled):
    report = ex.trials(HARMFUL, labelled, epochs=4, seeds=2)
    assert report.scores == {"all": [0, 0], "none": [1, 1], "flip": [1, 1], "rotate90": [0, 0]}
    assert report.verdicts == {"flip": "hurts", "rotate90": "unclear"}
    first, second = (ex.trials(ONE_STEP, labelled, None, 1, 1, true_logit) for _ in range(2))
    assert first.scores == second.scores


@pytest.mark.slow
@thorough
def test_a_run_is_what_fit_gives_on_the_pipelines_own_batches(labelled):
    def make_model():
        model = linear(keras.optimizers.SGD(0.01, momentum=0.9))
        model.build((None, 8, 8, 3))
        model.set_weights([np.zeros_like(weight) for weight in model.get_weights()])
        return model

    pipeline = ex.Pipeline([ex.Flip(0.3), NORMALIZE], layout="tuple")
    report = ex.trials(pipeline, labelled, make_model, 3, 2, true_logit)
    model, batches = make_model(), pipeline.dataset(labelled, seed=1)
    model.fit(batches, epochs=3, verbose=0, shuffle=False, callbacks=[ex.sync_epochs(batches)])
    expected = ex.sensitivity(pipeline, labelled, model, true_logit).baseline
    assert report.scores["all"][1] == pytest.approx(expected, rel=1e-4)


@pytest.mark.slow
@thorough
def test_runs_are_paired_under_mixed_precision_with_dropout_and_batch_statistics(labelled):
    def make_model():
        # Keras 2 draws the dropout from a state that cannot be reset.
        rate = 0.3 if hasattr(keras, "ops") else 0
        return linear(layers=[keras.layers.BatchNormalization(), keras.layers.Dropout(rate)])

    pipeline = ex.Pipeline(HARMFUL.steps[1:], "mixed_float16")
    keras.mixed_precision.set_global_policy("mixed_float16")
    try:
        report = ex.trials(pipeline, labelled, make_model, 4, 1, true_logit)
        assert keras.mixed_precision.global_policy().name == "mixed_float16"
    finally:
        keras.mixed_precision.set_global_policy("float32")
    assert report.scores["all"] == report.scores["none"] and report.scores["all"][0] > 0.5


def multi_label():
    return split([replace(s, label=np.float32([s.label, 1 - s.label, 1])) for s in sides()])


@pytest.mark.slow
@thorough
@pytest.mark.parametrize(
    ("make_data", "pipeline"),
    [
        (
            lambda: split(sides()),
            ex.Pipeline([ex.MixUp(), NORMALIZE], "mixed_float16", channels_first=True),
        ),
        (multi_label, ex.Pipeline([ex.Flip(0, 0.5)], "uint8", label_smoothing=0.1)),
        (
            lambda: split(patches(24)),
            ex.Pipeline([ex.Crop(42, 30)], "mixed_bfloat16", channels_first=True, batch_size=2),
        ),
    ],
    ids=["soft labels", "several classes", "masks with padding and tiles"],
)
def test_the_built_in_network_learns(make_data, pipeline):
    report = ex.trials(pipeline, make_data(), epochs=25, seeds=1)
    assert not report.failures and not report.at_chance
    assert min(report.scores["all"] + report.scores["none"]) > 0.8
    assert set(report.verdicts.values()) == {"unclear"} and "2 finished seeds" in str(report)


@pytest.mark.slow
@thorough
def test_a_loss_that_turns_nan_and_cancelling_keep_the_finished_runs(labelled):
    is_broken, cancel = tf.Variable(0.0), threading.Event()
    sound = keras.losses.SparseCategoricalCrossentropy(from_logits=True)

    def make_model():
        return linear(loss=lambda y, scores: sound(y, scores) * tf.sqrt(1 - 2 * is_broken))

    def watch(report):
        is_broken.assign(float(bool(report.scores["all"]) and not report.failures))
        if len(report.scores["all"]) == 2:
            cancel.set()

    report = ex.trials(ONE_STEP, labelled, make_model, 3, on_progress=watch, cancel=cancel)
    assert report.scores == {"all": [0, 0], "none": [], "flip": []} and report.progress == 0.5
    assert "The run 'flip' with seed 0 failed. The loss turned NaN in step 1" in str(report)
    assert json.loads(report.to_json())["scores"]["all"] == [0, 0, None]
    assert "data:image/png" in report._repr_html_()
    is_broken.assign(1.0)
    with pytest.raises(ex.ExplorerError, match="The loss turned NaN"):
        ex.trials(ONE_STEP, labelled, make_model)
    with pytest.raises(ex.ExplorerError, match=r"targets of float32\[None, 2\].*Categorical"):
        ex.trials(ex.Pipeline([ex.MixUp()]), labelled, linear)


@pytest.mark.slow
@thorough
def test_a_detector_is_trained_on_boxes_and_scored_on_what_it_decodes():
    class OneBox(keras.Model):
        """Learns where the first object lies, without looking."""

        def __init__(self):
            super().__init__()
            self.corners = self.add_weight(name="corners", shape=(1, 4), initializer="zeros")

        def call(self, images):
            return tf.zeros_like(images[:, :1, 0, :1]) + self.corners

        def compute_loss(self, x=None, y=None, y_pred=None, sample_weight=None):
            return tf.reduce_mean(tf.square(y["boxes"][:, :1] - y_pred))

        def compute_metrics(self, *_, **__):
            return {"size": tf.norm(self.corners)}

        def predict_step(self, data):
            boxes = super().predict_step(data)
            return {"boxes": boxes, "confidence": boxes[..., 0], "labels": 0 * boxes[..., 0]}

    def make_model():
        (model := OneBox()).compile(keras.optimizers.SGD(1.0))
        return model

    data = split([replace(sample, boxes=[[1, 1, 4, 7]], labels=[0]) for sample in sides()])
    report = ex.trials(replace(ONE_STEP, box_format="rel_yxyx"), data, make_model, seeds=2)
    assert report.metric == "AP at 0.5" and report.verdicts == {"flip": "hurts"}
    assert report.scores == {"all": [0, 0], "none": [1, 1], "flip": [1, 1]}


def test_what_cannot_be_tried_is_refused_before_training(labelled):
    model, boxes = linear(), split([replace(sample, mask=None) for sample in patches(8)])
    for pipeline, data, make_model, message in [
        (ex.Pipeline([ex.Resize(8, 8)]), labelled, None, "no random step"),
        (ex.Pipeline([ex.Flip(key="all")]), labelled, None, "another key"),
        (ONE_STEP, labelled.filter(split="val"), None, "no train split"),
        (ONE_STEP, boxes, None, "pass make_model"),
        (ONE_STEP, labelled, model, "Give a function"),
        (ONE_STEP, labelled, lambda: model, "same model"),
        (ONE_STEP, labelled, lambda: keras.Sequential([keras.layers.Flatten()]), "compiled"),
        (ONE_STEP, labelled, lambda: {}["width"], "make_model raised KeyError"),
    ]:
        with pytest.raises(ex.ExplorerError, match=message):
            ex.trials(pipeline, data, make_model)


def test_leaving_a_step_out_keeps_the_size_and_the_form_of_the_labels():
    steps = [ex.Crop(6, 6), ex.RandomResizedCrop(4, 4, when="train"), ex.Flip(), ex.MixUp()]
    fixed = [ex.Crop(4, 4, "center"), ex.Equalize(when="always"), ex.Gamma(1, 2, when="eval")]
    fixed += [ex.Rotate90((1, 1), when="always"), ex.Flip(1.0, when="always")]
    pipeline = ex.Pipeline([*steps, *fixed])
    keys = [step.key for step in pipeline.steps if is_random(step)]
    assert keys == ["crop", "random_resized_crop", "flip", "mix_up"]
    assert list(left_out(pipeline, keys).steps) == [
        ex.Crop(6, 6, "center", when="train"),
        ex.Crop(6, 6, when="eval"),
        ex.Resize(4, 4, when="train"),
        ex.Flip(enabled=False),
        ex.MixUp(probability=0),
        *fixed,
    ]


def report_of(data, at_chance=False, **scores):
    runs = {
        name: {seed: Run(Score(v, np.full(20, v)), at_chance) for seed, v in enumerate(values)}
        for name, values in scores.items()
    }
    known = {"metric": "accuracy", "samples": 200, "epochs": 5, "seeds": [0, 1, 2]}
    state = {"at_chance": at_chance, "failures": {}, "progress": 1.0, "seconds_left": 0.0}
    return TrialsReport(pipeline=HARMFUL, data=data, runs=runs, **known, **state)


SCORES = {
    "all": [0.80, 0.70, 0.75],
    "none": [0.85, 0.70, 0.90],
    "flip": [0.90, 0.80, 0.86],
    "<b>": [0.77, 0.66, 0.73],
    "rotate90": [0.80, 0.71, 0.74],
}


def test_the_report_gives_verdicts_and_says_which_may_be_luck(labelled):
    report = report_of(labelled, **SCORES)
    assert report.verdicts == {"flip": "hurts", "<b>": "helps", "rotate90": "unclear"}
    assert (
        report.sentence
        == "In accuracy, flip hurts (-0.103), <b> helps (+0.030); 1 step is unclear."
    )
    assert "Allowing for that, <b> would be unclear" in str(report) and "not proof" in str(report)
    assert "<b>" not in report._repr_html_()
    at_chance = report_of(labelled, True, **SCORES)
    assert set(at_chance.verdicts.values()) == {"unclear"} and "chance level" in at_chance.sentence


def test_the_json_is_as_frozen(labelled):
    def read(text):
        entries = json.loads(text, parse_float=lambda digits: round(float(digits), 9))
        return entries | {"pipeline": ex.Pipeline.from_dict(entries["pipeline"])}

    frozen = Path(__file__).parents[1] / "frozen" / "v4" / "trials.json"
    assert read(report_of(labelled, **SCORES).to_json()) == read(frozen.read_text())


@pytest.mark.slow
@pytest.mark.newest
@thorough
def test_the_notebook_finds_a_better_pipeline(tmp_path):
    shown = run_notebook("better_pipeline", tmp_path)
    assert "flip hurts" in shown["trials"]["text/plain"]
    assert "most fragile to" in shown["sensitivity"]["text/plain"]
    before, after = (float(line.split()[-1]) for line in shown["test"]["stdout"].splitlines())
    assert after > before
    assert not list(tmp_path.iterdir())
