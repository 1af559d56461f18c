import json
import threading
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from scipy.special import expit, softmax
from sklearn.metrics import accuracy_score, average_precision_score, jaccard_score, r2_score

import explorer as ex
from explorer.diagnostics.model import Predictor, showing
from explorer.diagnostics.model.variants import around, held_call, is_random, sweeps_of
from explorer.drawing.overlay import overlay
from explorer.drawing.palette import Palette
from explorer.engine.preview import preview
from explorer.steps import STEP_TYPES
from tests.model.scenes import coco_ap50, detect, patches, segment, side_scores, sides, split

PLAIN, FLIP = ex.Pipeline(), ex.Pipeline([ex.Flip()])
FROZEN = Path(__file__).parents[1] / "frozen" / "v4"


@pytest.fixture(scope="module")
def labelled():
    return split(sides())


@pytest.fixture(scope="module")
def located():
    return split(patches())


def validation(data):
    return list(data.filter(split="val"))


def test_the_report_names_the_setting_that_breaks_the_model(labelled):
    report = ex.sensitivity(FLIP, labelled, side_scores)
    assert report.baseline == 1 and report.done and not report.at_chance
    np.testing.assert_array_equal(report.curves["flip", "horizontal"], [[0, 1], [1, 0]])
    np.testing.assert_array_equal(report.curves["flip", "vertical"], [[0, 1], [1, 1]])
    assert list(report.fragile) == [("flip", "horizontal")]
    assert sorted(report.fragile["flip", "horizontal"].flipped) == [*labelled.split_range("val")]
    assert "flip horizontal: at 1, within" in report.sentence
    assert "from 1.000 to 0.000" in str(report)
    position, picture = next(iter(report.pictures.items()))
    assert side_scores(picture[None]).argmax() != labelled[position].label
    assert "data:image/png" in report._repr_html_()


def test_the_json_is_as_frozen(labelled):
    ours = json.loads(ex.sensitivity(FLIP, labelled, side_scores, samples=8).to_json())
    frozen = json.loads((FROZEN / "sensitivity.json").read_text())
    assert ex.Pipeline.from_dict(ours.pop("pipeline")) == ex.Pipeline.from_dict(
        frozen.pop("pipeline")
    )
    assert ours == frozen


def test_each_value_reaches_the_pixels_alone_and_traces_nothing(labelled):
    pipeline = ex.Pipeline([ex.Invert(0.5), ex.BrightnessContrast(0.1, 0.3, probability=0.2)])
    seen, traces = [], showing.graphs.traces

    def model(images):
        seen.append(images[0])
        return side_scores(images)

    report = ex.sensitivity(pipeline, labelled, model, samples=2)
    assert showing.graphs.traces - traces <= 3
    source, same, inverted, *rest = seen
    np.testing.assert_array_equal([same, inverted], [source, 255 - source])
    assert report.curves["invert", "probability"][0].tolist() == [0, 1]
    shifts, gains = (report.curves["brightness_contrast", n][0] for n in ("brightness", "contrast"))
    assert {-1, -0.1, 0, 0.1, 1} <= set(shifts)
    expected = [*(source + 255 * v for v in shifts), *(source * (1 + v) for v in gains)]
    np.testing.assert_allclose(rest[: len(expected)], np.clip(expected, 0, 255), atol=0.501)


def test_the_model_gets_what_the_loader_gives(labelled):
    steps = [ex.Resize(6, 10, fit="pad"), ex.Normalize((0.4, 0.5, 0.6), 0.2)]
    pipeline = ex.Pipeline(steps, "mixed_float16", channels_first=True, pad_batch=4, batch_size=64)
    seen = []
    ex.sensitivity(pipeline, labelled, lambda x: seen.append(x) or np.zeros((len(x), 2)))
    (batch,) = pipeline.dataset(labelled, training=False).as_numpy_iterator()
    assert seen[0].dtype == np.float16 and seen[0].shape[1:] == (3, 8, 12)
    assert sorted(map(bytes, seen[0])) == sorted(map(bytes, batch["image"]))


def leaning(images):
    """The logit of class 1, which is wrong for some images."""
    return np.diff(side_scores(images))[:, 0] / 100 + (images[:, 0, 1, 0] % 4 - 2.0)


@pytest.mark.parametrize(
    "form",
    [
        lambda z: z,
        lambda z: expit(z)[:, None].astype(np.float16),
        lambda z: np.stack([-z, z], 1),
        lambda z: softmax(np.stack([0 * z, z], 1), 1).tolist(),
        lambda z: {"logits": np.stack([-z, z], 1), "features": z},
        lambda z: z > 0,
    ],
)
def test_accuracy_is_scikit_learns_for_any_form_of_scores(labelled, form):
    images, labels = zip(*((s.image, s.label) for s in validation(labelled)), strict=True)
    expected = accuracy_score(labels, leaning(np.stack(images)) > 0)
    assert 0.5 < expected < 1
    assert ex.sensitivity(PLAIN, labelled, lambda x: form(leaning(x))).baseline == expected


def test_several_classes_numbers_and_a_metric_of_ones_own():
    x = np.stack([sample.image for sample in sides()])
    for y, model, metric in [
        (
            x[:, 0, :3, 0] % 2,
            lambda x: x[:, 0, :3, 0] % 2 + x[:, 1, :3, 0] % 3,
            average_precision_score,
        ),
        (x[:, 0, 0, 0] / 7, lambda x: x[:, 1, 1, 0] / 7, r2_score),
    ]:
        data = split((x, y))
        chosen = [sample.index for sample in validation(data)]
        expected = pytest.approx(metric(y[chosen], model(x[chosen].astype(float))), abs=1e-6)
        assert ex.sensitivity(PLAIN, data, model).baseline == expected
        own = ex.sensitivity(PLAIN, data, model, metric)
        assert (own.metric, own.baseline) == (metric.__name__, expected)


TILED = ex.Pipeline([ex.Crop(24, 32), ex.Flip()], box_format="rel_yxyx")


def test_mean_iou_through_tiles_is_scikit_learns_on_whole_images():
    samples = patches()
    for sample in samples:
        sample.mask[:, 8:12], sample.mask[:9, 20:] = 255, 0
    data = split(samples)
    truth, images = (np.stack([getattr(s, n) for s in validation(data)]) for n in ("mask", "image"))
    said = segment(images).argmax(-1)
    expected = jaccard_score(truth[truth != 255], said[truth != 255], average="macro")
    report = ex.sensitivity(TILED, data, segment)
    assert report.baseline == pytest.approx(expected) and expected < 0.99
    np.testing.assert_allclose(report.curves["flip", "horizontal"][1], expected)
    assert report.skipped == ["crop"] and not report.fragile


def test_ap_through_tiles_is_pycocotools_on_whole_images():
    samples = patches()
    for sample in samples[::3]:
        sample.boxes[0, [0, 2]] += 12
    data = split(samples)
    whole = validation(data)
    objects = [(s.boxes, s.labels, [0, 0]) for s in whole]
    # With equal scores the order of the images would decide, so the wrong boxes score lowest.
    is_wrong = [[s.index % 3 == 0, False] for s in whole]
    boxes, _, labels = detect(np.stack([s.image for s in whole]))
    expected = coco_ap50(
        objects, list(zip(boxes, 0.9 - 0.5 * np.array(is_wrong), labels, strict=True))
    )
    for sample in samples[::3]:
        sample.image[..., 2] = 9

    def model(images):
        boxes, scores, labels = detect(images)
        scores[:, 0] -= 0.5 * (images[:, 0, 0, 2] == 9)
        return boxes[..., [1, 0, 3, 2]] / [24, 32, 24, 32], scores, labels

    report = ex.sensitivity(TILED, split(samples), model)
    assert report.baseline == pytest.approx(expected) and 0.5 < expected < 1
    np.testing.assert_allclose(report.curves["flip", "vertical"][1], expected)


@pytest.mark.slow
@pytest.mark.exhaustive(ci_cases=0)
@pytest.mark.parametrize("model", [segment, detect])
def test_a_perfect_model_stays_perfect_when_its_tiles_are_shifted_apart(located, model):
    report = ex.sensitivity(ex.Pipeline([ex.Crop(24, 32), ex.Affine()]), located, model)
    scores = dict(zip(*report.curves["affine", "translation"], strict=True))
    assert scores[-0.25] == scores[0.25] == 1


@pytest.mark.slow
@pytest.mark.exhaustive(ci_cases=0)
def test_an_own_step_is_swept_and_bent_tiles_are_merged(located):
    @ex.image_step(gain=(0.0, 1.0))
    def dim(image, seed, gain=0.8):
        return image * gain

    pipeline = ex.Pipeline([ex.Crop(24, 32), dim(), ex.Elastic(mode="grid")])
    report = ex.sensitivity(pipeline, located, segment)
    values, scores = report.curves["dim", "gain"]
    np.testing.assert_array_equal(scores == 1, values > 0.5)
    assert report.curves["elastic", "probability"][1].min() > 0.9


def test_an_interrupt_before_the_baseline_gives_a_report_that_says_so(labelled):
    def model(images):
        raise KeyboardInterrupt

    report = ex.sensitivity(FLIP, labelled, model)
    assert "has not been scored" in report._repr_html_() and not report.done
    assert json.loads(report.to_json())["baseline"] is None


@pytest.mark.parametrize(
    "model",
    [
        segment,
        lambda x: segment(x).argmax(-1),
        lambda x: segment(x).transpose(0, 3, 1, 2),
        lambda x: segment(x).repeat(2, 1).repeat(2, 2),
        lambda x: dict(zip(["boxes", "confidence", "labels"], detect(x), strict=True)),
    ],
)
def test_a_perfect_model_scores_one_in_any_form(located, model):
    assert ex.sensitivity(PLAIN, located, model).baseline == 1


def test_a_binary_mask_has_a_background_class_and_its_padding_does_not_count():
    data = split([ex.Sample(s.image, mask=s.mask > 0) for s in patches()])
    pipeline = ex.Pipeline([ex.Pad(64, 64)], fill=255, ignore_id=0)
    assert ex.sensitivity(pipeline, data, lambda x: x.max(-1) / 255).baseline == 1
    everything = ex.sensitivity(pipeline, data, lambda x: np.ones(x.shape[:3], np.float32))
    share = np.mean([sample.mask for sample in validation(data)])
    assert everything.baseline == pytest.approx(share / 2) and everything.at_chance


def test_a_baseline_at_chance_level_names_likely_causes_and_gives_no_verdict(labelled, located):
    report = ex.sensitivity(FLIP, labelled, lambda x: side_scores(x) * [0, 1])
    assert report.at_chance and not report.fragile
    assert "chance level" in report.sentence and "float32 images from 20 to 209" in report.sentence
    relative = ex.sensitivity(replace(PLAIN, box_format="rel_xyxy"), located, detect)
    assert relative.at_chance and "box format is rel_xyxy" in relative.sentence


@pytest.mark.parametrize(
    ("data", "model", "message"),
    [
        ("labelled", lambda x: np.zeros((len(x), 5)), r"shape \(8, 5\).*each of the 2 classes"),
        ("labelled", lambda x: x, r"shape \(8, 8, 8, 3\)"),
        ("labelled", lambda x: np.full(len(x), 2), "class 2, and the data has the classes 0 to 1"),
        ("labelled", lambda x: side_scores(x) * np.nan, "gave NaN"),
        ("labelled", lambda x: None, "gave None"),
        ("labelled", lambda x: (x, x), "gave 2 outputs"),
        ("labelled", lambda x: 1 / 0, r"raised ZeroDivisionError.*float32.*\(8, 8, 8, 3\)"),
        ("labelled", "model.keras", "Give a Keras model"),
        ("located", lambda x: segment(x)[..., :2], "each of the 3 classes at each pixel"),
        ("located", lambda x: segment(x)[:, 1:], "at each pixel"),
        ("located", side_scores, "the data has no label"),
        ("located", lambda x: detect(x)[::-1], r"Expected \(boxes, scores, labels\)"),
        ("located", lambda x: [detect(x)[at] for at in (0, 2, 1)], "not whole numbers"),
        ("located", lambda x: (*detect(x)[:2], detect(x)[2] + 1), "class 2"),
    ],
)
def test_a_model_that_does_not_fit_is_refused_with_the_cause(request, data, model, message):
    with pytest.raises(ex.ExplorerError, match=message):
        ex.sensitivity(PLAIN, request.getfixturevalue(data), model)


def test_a_model_that_raises_later_leaves_the_finished_curves(labelled):
    calls = iter(range(9))  # three batches each for the baseline and for two points

    def model(images):
        if next(calls, None) is None:
            raise MemoryError("out of room")
        return side_scores(images)

    with pytest.warns(ex.ExplorerWarning, match="flip vertical failed.*MemoryError: out of room"):
        report = ex.sensitivity(replace(FLIP, batch_size=6), labelled, model, samples=18)
    assert list(report.curves) == [("flip", "horizontal")] and "out of room" in str(report)


def test_cancelling_from_another_thread_keeps_the_finished_curves(labelled):
    cancel, reports = threading.Event(), []

    def watch(report):
        if report.curves:
            cancel.set()

    def work():
        reports.append(
            ex.sensitivity(FLIP, labelled, side_scores, on_progress=watch, cancel=cancel)
        )

    (thread := threading.Thread(target=work)).start()
    thread.join()
    (report,) = reports
    assert list(report.curves) == [("flip", "horizontal")]
    assert report.progress == 3 / 5 and report.seconds_left > 0 and "60%" in str(report)
    assert report.is_current(replace(FLIP, prefetch=3), labelled)
    assert not report.is_current(ex.Pipeline([ex.Flip(0.4)]), labelled)
    assert not report.is_current(FLIP, labelled.filter(split="val"))


def test_the_test_split_is_never_read(tmp_path):
    for number, sample in enumerate(sides(12)):
        folder = tmp_path / ["train", "val", "test"][number % 3] / str(sample.label)
        folder.mkdir(parents=True, exist_ok=True)
        Image.fromarray(sample.image).save(folder / sample.name)
    data = ex.load(tmp_path)
    for file in [*tmp_path.glob("test/*/*"), *tmp_path.glob("train/*/*")]:
        file.unlink()
    assert ex.sensitivity(PLAIN, data, side_scores).samples == 4
    for lacking in (data.filter(split="test"), data.filter(split="train"), ex.load(sides(4))):
        for function, more in [(ex.sensitivity, [side_scores]), (ex.trials, [])]:
            with pytest.raises(ex.ExplorerError, match=r"no validation split.*with_splits"):
                function(FLIP, lacking, *more)


def test_a_prediction_for_a_preview_lies_on_the_result_and_on_the_source(located, labelled):
    pipeline, sample = ex.Pipeline([ex.Flip(1.0), ex.Pad(48, 64)]), located[0]
    stages = preview(pipeline, sample, traced=False)
    for model, name in [(segment, "mask"), (detect, "boxes")]:
        found = Predictor(model, located)(pipeline, stages)
        for prediction, truth in zip(found, [stages[-1].sample, sample], strict=True):
            drawn = prediction.on(truth)
            expected = getattr(truth, name)
            np.testing.assert_allclose(getattr(drawn, name), np.where(expected == 255, 0, expected))
            assert overlay(drawn, Palette.of(located), (64, 64))[0].width == 64
    for probability in (0, 1):
        bent = ex.Pipeline([ex.Sequence([ex.Elastic()], probability=probability)])
        back = Predictor(segment, located)(bent, preview(bent, sample, traced=False))[1]
        assert (back is None) == probability
    first = replace(PLAIN, channels_first=True, precision="mixed_float16")
    seen = []
    predict = Predictor(lambda x: seen.append(x) or np.array([[2.0]]), labelled)
    result, _ = predict(first, preview(first, labelled[0], traced=False))
    assert seen[0].shape == (1, 3, 8, 8) and seen[0].dtype == np.float16
    np.testing.assert_allclose(result.label, expit([-2, 2]), atol=1e-6)


def test_a_blur_is_held_at_the_size_at_which_training_blurs():
    steps = [
        ex.RandomResizedCrop(8, 8, when="train"),
        ex.GaussianBlur(),
        ex.Resize(8, 8, when="eval"),
    ]
    late, early = ex.Pipeline(steps), ex.Pipeline([steps[1], steps[0], steps[2]])
    assert [len(plan) for plan in around(late, late.steps[1])] == [1, 0]
    assert [len(plan) for plan in around(early, early.steps[0])] == [0, 1]


SWEPT = [
    name
    for name, kind in STEP_TYPES.items()
    if is_random(kind.example()) and any(sweeps_of(kind.example()))
]


@pytest.mark.slow
@pytest.mark.exhaustive(ci_cases=1)
@pytest.mark.parametrize("name", sorted(SWEPT, key=lambda name: name != "BalancedGamma"))
def test_every_setting_changes_the_picture_as_it_sweeps(name):
    image = np.random.default_rng(0).integers(30, 220, (32, 32, 3), np.uint8)
    data = ex.load([ex.Sample(image, boxes=[[4, 4, 20, 20]], index=at) for at in range(4)])
    suited = {"Trim": ex.Trim(4, 4), "CLAHE": ex.CLAHE(rows=1, columns=1)}
    sizing = ex.Resize(32, 32) if name == "ScaleJitter" else ex.Crop(32, 32, "center")
    pipeline = ex.Pipeline([suited.get(name, STEP_TYPES[name].example()), sizing])
    samples, (before, after) = (
        showing.Samples(pipeline, data, range(4)),
        around(pipeline, pipeline.steps[0]),
    )
    for sweep in sweeps_of(pipeline.steps[0]):
        variants = [showing.Variant(before, held_call(sweep, v), after) for v in sweep.values]
        shown = np.array([[one.tiles[0]["image"] for one in samples.show(v)] for v in variants])
        assert np.isfinite(shown).all() and sweep.values == sorted(sweep.values)
        assert len({pictures.tobytes() for pictures in shown}) >= min(len(shown), 4), sweep
        if name not in ("JpegQuality", "CLAHE", "RandAugment", "RandomResizedCrop", "ScaleJitter"):
            assert np.abs(shown - image).max((1, 2, 3, 4)).min() < 0.51, sweep
        if name in ("BalancedGamma", "ColorJitter"):  # signed amounts, the same for each sample
            assert (shown == shown[:, :1]).all() and sweep.values[0] == -sweep.values[-1]
