from functools import partial

import pytest

import explorer as ex
from explorer.base.quiet import tf

# Wide enough for float16 to lose whole pixels, and low enough to be quick.
audit = partial(ex.audit, sizes=[(200, 2963)], draws=2, progress=False)
LAYERS = tf.keras.layers


def by_case(report):
    return {(f.kind, policy): f for f in report.findings for policy in f.policies}


@pytest.mark.slow
@pytest.mark.newest
@pytest.mark.parametrize(
    ("make", "least_drift"),
    [
        (lambda: LAYERS.RandomFlip(bounding_box_format="xyxy"), {"float16": 0.9, "bfloat16": 3}),
        (
            lambda: LAYERS.Resizing(240, 640, bounding_box_format="xywh"),
            {"float16": 0.1, "bfloat16": 0.5},
        ),
    ],
    ids=["RandomFlip", "Resizing"],
)
def test_keras_3_rounds_boxes_and_ids_under_mixed_policies(make, least_drift):
    found = by_case(audit(make))
    kinds = ("box_drift", "label_changed", "mask_changed")
    assert set(found) == {(kind, f"mixed_{half}") for kind in kinds for half in least_drift}
    for half, least in least_drift.items():
        assert found["box_drift", f"mixed_{half}"].pixels > least
    assert found["label_changed", "mixed_float16"].message == "Label 2049 became 2048."
    assert "257 became 256, 1203 became 1200" in found["label_changed", "mixed_bfloat16"].message
    assert "26001 became 25984" in found["mask_changed", "mixed_bfloat16"].message
    assert all(f.tried and 'dtype="float32"' in f.remedy for f in found.values())


@pytest.mark.newest
def test_a_random_crop_larger_than_the_image_is_wrong_in_float32():
    layer = LAYERS.RandomCrop(256, 256, bounding_box_format="xyxy")
    finding = by_case(audit(layer, sizes=[(100, 200)]))["box_drift", "float32"]
    assert finding.pixels > 50
    assert "ex.from_keras(layers)" in finding.remedy


@pytest.mark.newest
def test_a_built_layer_is_audited_as_it_is_and_left_as_it_was():
    layer = LAYERS.RandomFlip(bounding_box_format="xyxy", dtype="mixed_bfloat16")
    report = audit(layer, sizes=[(96, 128)])
    assert {f.policies for f in report.findings} == {("mixed_bfloat16",)}
    assert by_case(report)["label_changed", "mixed_bfloat16"].tried
    assert layer.dtype_policy.name == "mixed_bfloat16"


@pytest.mark.slow
@pytest.mark.newest
def test_a_missing_box_format_is_explained():
    (finding,) = audit(
        LAYERS.RandomFlip(), targets="boxes", layout="keras", sizes=[(96, 128)], draws=2
    ).findings
    assert "not told their format" in finding.cause
    assert finding.tried and "bounding_box_format='xyxy'" in finding.remedy


@pytest.mark.slow
@pytest.mark.newest
def test_a_sequential_that_rounds_between_right_layers_is_named_itself():
    def make():
        flip = LAYERS.RandomFlip(bounding_box_format="xyxy", dtype="float32")
        return tf.keras.Sequential([flip])

    (finding,) = audit(make, targets="boxes", sizes=[(64, 400)], draws=2).findings
    assert finding.kind == "box_drift"
    assert finding.policies == ("mixed_bfloat16",) and finding.tried
    assert finding.stage == "the Sequential around the layers"


def letterbox_then_flip(**resizing):
    import keras_cv

    resize = keras_cv.layers.Resizing(
        240, 640, pad_to_aspect_ratio=True, bounding_box_format="xywh", **resizing
    )
    flip = keras_cv.layers.RandomFlip(bounding_box_format="xywh")
    return lambda sample: flip(resize(sample))


@pytest.mark.keras_cv
def test_the_keras_cv_crash_is_explained_and_mending_one_layer_is_not_enough():
    found = by_case(audit(letterbox_then_flip, targets="boxes"))
    assert set(found) == {("crash", "mixed_float16"), ("crash", "mixed_bfloat16")}
    for (_, policy), finding in found.items():
        half = policy.removeprefix("mixed_")
        assert f"Resizing tells tf.map_fn to expect {half}" in finding.cause
        (attempt,) = finding.not_enough
        assert "Resizing alone ends the crash" in attempt and "labels have changed" in attempt
        assert finding.tried and "every augmentation layer" in finding.remedy


@pytest.mark.keras_cv
def test_a_default_flip_after_a_mended_resizing_rounds_again():
    # Only some draws move a box by enough in float16.
    found = by_case(audit(partial(letterbox_then_flip, dtype="float32"), targets="boxes", draws=16))
    kinds, halves = ("box_drift", "label_changed"), ("mixed_float16", "mixed_bfloat16")
    assert set(found) == {(kind, half) for kind in kinds for half in halves}
