import random
from functools import partial

import numpy as np
import pytest

import explorer as ex
from explorer.base.quiet import tf
from explorer.diagnostics.audit.settings import MASK_IDS
from tests.audit import functions as f
from tests.audit.exports import imported

# One small probe keeps the suite quick; the tests on Keras layers use large ones.
quick = partial(ex.audit, sizes=[(131, 177)], draws=6, progress=False)
# With this said, nothing that goes wrong can be put down to a misunderstanding.
SAID = {"box_format": "xyxy", "output_box_format": "xyxy", "mask_ids": MASK_IDS, "padding": True}
OTHER_SIZES = {
    "crop larger than the image": [(131, 177), (300, 400)],
    "int truncation": [(300, 401)],
    "first box lost": [(300, 401)],
}


def kinds(report):
    return [finding.kind for finding in report.findings]


@pytest.mark.slow
@pytest.mark.usefixtures("float32_alone")
@pytest.mark.parametrize("name", f.CORRECT)
def test_correct_functions_raise_no_alarm(name):
    report = quick(lambda: f.CORRECT[name], draws=4)
    assert report.ok, report
    assert "in 4 of 4 draws" in str(report) or "in 1 of 1 draws" in str(report)


@pytest.mark.slow
@pytest.mark.usefixtures("float32_alone")
@pytest.mark.parametrize("name", f.WRONG)
def test_wrong_functions_are_found_and_named(name):
    function, expected, words = f.WRONG[name]
    report = quick(lambda: function, sizes=OTHER_SIZES.get(name, [(131, 177)]), **SAID)
    assert not report.ok and kinds(report) == expected, report
    assert words in str(report.findings[0])
    assert report.findings[0].tried == (name == "seeded op")


@pytest.mark.slow
def test_the_distance_is_measured_in_output_pixels():
    (finding,) = quick(f.chain(f.on("boxes", lambda b: tf.add(b, [3, 0, 3, 0])), _doubled)).findings
    assert finding.pixels == pytest.approx(6, abs=0.15)
    assert finding.policies == ("float32", "mixed_float16", "mixed_bfloat16")


def _doubled(sample):
    return f.resize(sample, (262, 354))


@pytest.mark.slow
@pytest.mark.usefixtures("float32_alone")
@pytest.mark.parametrize(
    ("function", "words"),
    [
        (f.colour(lambda image: image * 0), "could not be found again"),
        (f.colour(lambda image: tf.random.normal(tf.shape(image))), "could not be found again"),
        (lambda sample: sample["image"], "Neither boxes nor a mask"),
        (f.on("mask", lambda mask: tf.one_hot(mask, 5)), "not one id per pixel"),
    ],
)
def test_what_cannot_be_checked_is_never_ok(function, words):
    report = quick(function, draws=2, layout="dict", pixels="uint8", targets=["boxes", "mask"])
    assert not report.ok and not report and kinds(report) == ["unchecked"]
    assert "could not check" in str(report) and words in str(report)


@pytest.mark.slow
@pytest.mark.usefixtures("float32_alone")
def test_a_small_crop_of_a_large_probe_is_checked_with_finer_dots():
    large = partial(quick, sizes=[(500, 700)], targets="boxes")

    def crop(sample, slip):
        mask = sample["image"][..., 0]
        cropped = f.crop({**sample, "mask": mask, "boxes": sample["boxes"] + slip})
        return {key: cropped[key] for key in sample}

    assert large(partial(crop, slip=0)).ok
    assert kinds(large(partial(crop, slip=1))) == ["box_drift"]


@pytest.mark.usefixtures("float32_alone")
def test_a_function_of_separate_arguments_in_another_box_format():
    def flip(image, bboxes, labels, top=1.0):
        y0, x0, y1, x1 = tf.unstack(bboxes, axis=1)
        return image[::-1], tf.stack([top - y1, x0, top - y0, x1], axis=1), labels

    assert quick(flip, "rel_yxyx").ok
    assert kinds(quick(flip, "rel_xyxy")) == ["box_drift"]


def test_a_function_that_reads_the_policy_is_blamed_only_under_it():
    def make():
        dtype = tf.keras.mixed_precision.global_policy().compute_dtype
        return f.on("labels", f.through(dtype))

    findings = quick(make).findings
    assert [finding.policies for finding in findings] == [("mixed_float16",), ("mixed_bfloat16",)]
    assert not any(finding.tried for finding in findings)  # only its author can change it


@pytest.mark.usefixtures("float32_alone")
def test_a_seed_needs_the_epoch():
    def brighter(sample, seed):
        return f.colour(lambda x: tf.image.stateless_random_brightness(x, 30, seed))(sample)

    assert quick(brighter).ok
    assert kinds(quick(lambda sample, index: brighter(sample, [index, 0]))) == ["same_draws"]


@pytest.mark.slow
@pytest.mark.usefixtures("float32_alone")
@pytest.mark.parametrize(
    ("make_pipeline", "settings"),
    [
        (lambda: ex.preset("detection"), {"output_box_format": "xywh"}),
        (lambda: ex.preset("cityscapes"), {"mask_ids": {0: 255, 7: 0, 26: 13, 33: 18}}),
    ],
    ids=["detection", "cityscapes"],
)
def test_our_own_exports_raise_no_alarm(make_pipeline, settings, tmp_path):
    image = np.zeros((8, 8, 3), np.uint8)
    data = ex.load([ex.Sample(image, boxes=[[1, 1, 5, 5]], mask=image[..., 0] + 7)])
    ex.export(make_pipeline(), tmp_path / "pipeline.py", data)
    report = quick(imported(tmp_path / "pipeline.py").augment, draws=2, **settings)
    assert report.ok, report


@pytest.mark.parametrize("error", [None, ValueError, KeyboardInterrupt])
def test_the_policy_and_seeds_are_restored_whatever_happens(error):
    precision = tf.keras.mixed_precision

    def make():
        if error and precision.global_policy().name == "mixed_float16":
            raise error
        return f.mirror

    precision.set_global_policy("mixed_bfloat16")
    tf.random.set_seed(5)
    before = random.getstate(), np.random.get_state()[1].copy()
    try:
        try:
            outcome = kinds(quick(make, draws=2))
        except KeyboardInterrupt:
            outcome = "interrupted"
        assert outcome == {None: [], ValueError: ["crash"], KeyboardInterrupt: "interrupted"}[error]
        assert precision.global_policy().name == "mixed_bfloat16"
        assert tf.compat.v1.random.get_seed(None)[0] == 5
        assert random.getstate() == before[0] and (np.random.get_state()[1] == before[1]).all()
    finally:
        precision.set_global_policy("float32")
        tf.random.set_seed(None)


@pytest.mark.parametrize(
    ("make_layer", "settings", "words"),
    [
        (3, {}, "make_layer is 3"),
        (lambda: None, {}, "returned None"),
        (lambda: 1 / 0, {}, "ZeroDivisionError"),
        (f.mirror, {"box_format": "coco"}, "box_format is 'coco'.*xywh"),
        (f.mirror, {"layout": "torch"}, "layout is 'torch'"),
        (f.mirror, {"sizes": (480, 640)}, "sizes holds 480"),
        (f.mirror, {"targets": []}, "targets is"),
        (f.mirror, {"labels": [-1]}, "labels holds -1"),
        (f.mirror, {"mask_ids": [0]}, "only 0"),
        (f.mirror, {"draws": 0}, "draws is 0"),
    ],
)
def test_wrong_arguments_are_explained(make_layer, settings, words):
    with pytest.raises(ex.ExplorerError, match=words):
        ex.audit(make_layer, **settings)
