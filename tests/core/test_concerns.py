"""Every argument is obeyed or answered, and what would train wrongly is refused."""

import os
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

import explorer as ex
from explorer.base.quiet import tf
from explorer.engine.concerns import find_concerns, refuse_concerns
from explorer.engine.preview import preview
from explorer.exporting.writing import import_export
from explorer.presets import NAMES
from explorer.readers.raw.known import CITYSCAPES_NAMES, CITYSCAPES_TRAIN_NAMES
from explorer.runtime.targets.image_checks import refuse_unit_range_dataset
from tests.core.support import bounds, mixed_samples, painted, run_standalone

SMALL = [ex.Resize(16, 16)]


@pytest.fixture(scope="module")
def data():
    return ex.load(mixed_samples(3))


def test_settings_given_to_make_dataset_are_obeyed(tmp_path):
    data = ex.load([painted(4, 8, [0, 0, 4, 4])] * 2)
    pipeline = ex.Pipeline([ex.Pad(8, 8, "top_left"), ex.MixUp()])
    module = import_export(ex.export(pipeline, tmp_path / "mine", data))
    (batch,) = module.make_dataset(precision="uint8", fill=114, min_size=500, ignore_id=7)
    assert batch["image"].dtype == tf.uint8 and (batch["image"][:, 4:].numpy() == 114).all()
    assert (batch["mask"][:, 4:].numpy() == 7).all() and (batch["labels"].numpy() == -1).all()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"steps": []}, "steps has no effect"),
        ({"target": "mask"}, "target has no effect"),
        ({"repeats": 2, "epochs": 1}, "repeats has no effect"),
        ({"source_box_format": "xywh"}, "source_box_format has no effect"),
        ({"precision": "uint8"}, "do not fit precision uint8"),
    ],
)
@pytest.mark.slow
def test_an_argument_that_cannot_be_obeyed_warns(arguments, message, data):
    with pytest.warns(UserWarning, match=message):
        ex.Pipeline([ex.Normalize()], batch_size=1).dataset(data, **arguments)


def test_keras_masks_follow_channels_first(data):
    (batch,) = ex.Pipeline(SMALL, layout="keras", channels_first=True).dataset(data)
    assert (batch["images"].shape, batch["segmentation_masks"].shape) == (
        (3, 3, 16, 16),
        (3, 1, 16, 16),
    )


@pytest.mark.parametrize(
    ("steps", "settings", "setting"),
    [
        (SMALL, {"layout": "tuple"}, "target"),
        (SMALL, {"layout": "tuple", "target": "soft_label"}, "target"),
        (SMALL, {"layout": "keras", "flags": True}, "layout"),
        (SMALL, {"remainder": "drop"}, "remainder"),
        ([*SMALL, ex.RandomScale(1, 2)], {}, "batch_size"),
    ],
)
def test_export_warns_in_the_words_with_which_the_loader_refuses(
    steps, settings, setting, data, tmp_path
):
    pipeline = ex.Pipeline(steps, **settings)
    (concern,) = find_concerns(pipeline, data)
    assert (concern.setting, concern.is_fatal) == (setting, True)
    with pytest.warns(ex.ExplorerWarning, match=concern.message[:30]):
        ex.export(pipeline, tmp_path / "mine", data)
    with pytest.raises(ex.ExplorerError, match=concern.message[:30]):
        pipeline.dataset(data)


def test_remapping_train_ids_as_if_they_were_label_ids_is_refused():
    remap = ex.Pipeline(ex.preset("cityscapes").steps[:1])
    sample = ex.Sample(np.zeros((1, 3, 3), np.uint8), mask=[[0, 11, 13]])
    trained, labelled = (
        ex.load([sample], mask_classes=names)
        for names in (CITYSCAPES_TRAIN_NAMES, CITYSCAPES_NAMES)
    )
    assert not find_concerns(remap, labelled)
    assert_refused(remap, trained, r"remapped already.*'road'")
    on_purpose = {**dict.fromkeys(range(19), 255), **remap.steps[0].mapping}
    refuse_concerns(ex.Pipeline([ex.RemapLabels(on_purpose)]), trained)


def assert_refused(pipeline, data, message):
    """Everywhere but in the app, which draws the picture and shows the concern."""
    assert [concern.is_fatal for concern in find_concerns(pipeline, data)] == [True]
    for use in (lambda: pipeline.apply(data[0]), lambda: refuse_concerns(pipeline, data)):
        with pytest.raises(ex.ExplorerError, match=message):
            use()
    assert preview(pipeline, data[0])[-1].sample is not None


def test_mirroring_needs_flip_pairs_unless_there_is_one_keypoint(tmp_path):
    image, flip = np.zeros((8, 8, 3), np.uint8), ex.Pipeline([ex.Flip(1)])
    two, one = np.float32([[[1, 1, 2], [3, 4, 2]]]), np.float32([[[1, 1, 2]]])
    data = ex.load([ex.Sample(image, keypoints=two)])
    assert_refused(flip, data, "no flip_pairs")
    refuse_concerns(flip, data, flip_pairs=[(0, 1)])
    refuse_concerns(ex.Pipeline([ex.Flip(0), ex.Rotate90()]), data)
    assert flip.apply(ex.Sample(image, keypoints=one)).keypoints.tolist() == [[[7, 1, 2]]]
    augment = import_export(ex.export(flip, tmp_path / "mine")).augment
    with pytest.raises(ValueError, match="no flip_pairs"):
        augment({"image": image, "keypoints": two}, seed=0, epoch=0, index=0)
    result = augment({"image": image, "keypoints": one}, seed=0, epoch=0, index=0)
    assert result["keypoints"].numpy().tolist() == [[[7, 1, 2]]]


@pytest.mark.parametrize(
    ("steps", "value_range", "precision", "message"),
    [
        ([ex.Normalize(-10, 0.0001)], None, "mixed_float16", "110,000, which are inf in float16"),
        (
            [ex.Normalize(-10, 1)],
            None,
            "mixed_bfloat16",
            "10 to 11, of which bfloat16 tells only 17",
        ),
        ([], (0, 65535), "mixed_float16", "65,535, which are inf in float16"),
        ([], (1000, 1010), "mixed_bfloat16", "tells only 3 apart"),
    ],
)
def test_values_that_16_bits_cannot_hold_are_refused(
    steps, value_range, precision, message, tmp_path
):
    image = np.full((4, 4, 3), value_range[0] if value_range else 9, np.float32)
    data, pipeline = ex.load([ex.Sample(image, value_range=value_range)]), ex.Pipeline(steps)
    assert_refused(replace(pipeline, precision=precision), data, message)
    refuse_concerns(replace(pipeline, precision=precision), data, precision="float32")
    module = import_export(ex.export(pipeline, tmp_path / "mine", data))
    with pytest.raises(ValueError, match=message):
        module.make_dataset(precision=precision)


def test_the_presets_fit_both_kinds_of_16_bits():
    for name in NAMES:
        for precision in ("mixed_float16", "mixed_bfloat16"):
            assert not find_concerns(replace(ex.preset(name), precision=precision), None)


def test_floats_from_0_to_1_are_refused_and_a_dark_frame_is_not(tmp_path):
    unit = np.full((4, 4, 3), 0.5, np.float32)
    with pytest.raises(ex.ExplorerError, match="count as black"):
        ex.Pipeline().apply(ex.Sample(unit))
    module = import_export(ex.export(ex.Pipeline(), tmp_path / "mine"))
    for use in (
        module.preprocess,
        lambda x: module.augment({"image": x}, seed=0, epoch=0, index=0),
    ):
        with pytest.raises(ValueError, match="count as black"):
            use(unit)
        with pytest.raises(tf.errors.InvalidArgumentError, match="count as black"):
            tf.function(use)(tf.constant(unit))
        assert use(unit * 2)["image"].numpy().max() == 1  # whole numbers, as cast from bytes
    frames = tf.data.Dataset.from_tensor_slices
    with pytest.raises((ValueError, tf.errors.InvalidArgumentError), match="count as black"):
        list(module.make_dataset(frames([unit] * 3)))
    (batch,) = module.make_dataset(frames([unit * 200, unit]), shuffle=False)
    assert batch["image"][:, 0, 0, 0].numpy().tolist() == [100, 0.5]
    refuse_unit_range_dataset(frames([unit, unit * 200]))
    with pytest.raises(ValueError, match="count as black"):
        refuse_unit_range_dataset(frames([unit * 0, unit * 2]))


def test_evaluation_loses_no_box_to_max_boxes(tmp_path):
    sample = {"image": np.zeros((8, 8, 3), np.uint8), "boxes": [[n, 0, 4, 4] for n in range(3)]}
    augment = import_export(ex.export(ex.Pipeline(max_boxes=1), tmp_path / "mine")).augment
    assert len(augment(sample, seed=0, epoch=0, index=0)["boxes"]) == 1
    with pytest.raises(tf.errors.OpError, match=r"max_boxes is too low.*\[2\]"):
        augment(sample, seed=0, epoch=0, index=0, training=False)


def test_an_output_past_the_limit_is_refused_before_it_is_made():
    with pytest.raises(ex.ExplorerError, match="134 million in all"):
        ex.Pipeline([ex.Resize(16384, 16384)]).apply(painted(4, 4, [0, 0, 2, 2]))


def test_hific_draws_uniformly_from_the_range_that_is_left():
    (scale, _), sample = ex.preset("hific").steps, ex.Sample(np.zeros((300, 300, 3), np.uint8))
    sides = [len(ex.Pipeline([scale]).apply(sample, epoch=n).image) for n in range(200)]
    assert min(sides) >= 256 and sides.count(256) < 10
    assert np.mean(sides) / 300 == pytest.approx((256 / 300 + 0.95) / 2, abs=0.008)


def test_a_mask_strays_from_its_box_by_half_a_pixel_of_each_grid_that_it_was_on():
    """A warp puts the mask on whole pixels. A later zoom magnifies those, but not the box."""
    pipeline = ex.Pipeline([ex.Affine(scale=(0.7, 1.3), translation=0.1), ex.Resize(240, 240)])
    results = [pipeline.apply(painted(24, 24, [8, 9, 13, 15]), epoch=n) for n in range(30)]
    strays = [np.abs(bounds(result.mask == 1) - result.boxes[0]).max() for result in results]
    assert 2 < max(strays) <= 0.5 * 10 + 0.5


def test_messages_name_the_cause_in_a_saved_pipeline():
    with pytest.raises(ex.ExplorerError, match=r"the text '1'.*without quotes"):
        ex.Pipeline.from_dict({"version": "1", "steps": []})
    with pytest.raises(ex.ExplorerError, match=r"'seed\\xa0' \(it holds a space"):
        ex.Pipeline.from_dict({"version": 1, "steps": [], "seed\xa0": 1})


@pytest.mark.slow
@pytest.mark.exhaustive(ci_cases=0)
def test_an_export_runs_with_tensorflows_numpy_behaviour(tmp_path):
    steps = [ex.Affine(9), ex.ClassCrop(32, 32), ex.ColorJitter(), ex.CutMix()]
    steps += [ex.RandomResizedCrop(24, 24), ex.GaussianBlur(), ex.Rotate90(), ex.Normalize()]
    package = ex.export(ex.Pipeline(steps), tmp_path / "mine", mixed_samples(3))
    code = """
        import numpy, tensorflow as tf
        tf.experimental.numpy.experimental_enable_numpy_behavior()
        import mine
        numpy.savez("batch.npz", **next(iter(mine.make_dataset(cache="cache"))))
    """
    run_standalone(code, tmp_path)
    (expected,) = import_export(package).make_dataset()
    for key, values in np.load(tmp_path / "batch.npz").items():
        assert values.dtype == expected[key].dtype
        np.testing.assert_allclose(values, expected[key], atol=1e-3)


@pytest.mark.slow
def test_our_graphs_run_on_the_first_cpu_whatever_device_the_user_chose():
    """A second logical CPU stands in for a GPU."""
    code = """
import os, tensorflow as tf
(cpu,) = tf.config.list_physical_devices("CPU")
tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * 2)
import explorer as ex
from explorer.bundled import sample_data
from explorer.diagnostics.tone import tone_report
pipeline, data = ex.Pipeline([ex.Resize(8, 8), ex.Gamma(1, 2)]), ex.load(sample_data())
tf.debugging.set_log_device_placement(True)
with tf.device("/CPU:1"):
    ex.precision_report(pipeline, data[0]), tone_report(pipeline, data[0]), ex.scan(pipeline, data)
assert os.environ["TF_FORCE_GPU_ALLOW_GROWTH"] == "true"
"""
    environment = {**os.environ, "TF_CPP_MIN_LOG_LEVEL": "0"}
    done = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, env=environment
    )
    log = done.stdout + done.stderr
    assert done.returncode == 0, log[-2000:]
    assert "BroadcastTo): /job:localhost/replica:0/task:0/device:CPU:0" in log
    assert not [line for line in log.splitlines() if line.endswith("device:CPU:1")]


def test_data_for_evaluation_alone_is_no_concern():
    samples = [ex.Sample(np.zeros((4, 4, 3), np.uint8), name=str(n)) for n in range(30)]
    data = ex.load(samples).with_splits(val=0.3, test=0.3)
    held_out = data.select(lambda record: record.split != "train")
    pipeline = ex.Pipeline(batch_size=64, remainder="drop")
    assert [one.setting for one in find_concerns(pipeline, data)] == ["remainder"]
    assert find_concerns(pipeline, held_out) == []
