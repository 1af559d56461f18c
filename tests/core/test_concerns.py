"""Every argument is obeyed or answered, and a doubtful pipeline is doubted aloud."""

import os
import subprocess
import sys

import numpy as np
import pytest

import explorer as ex
from explorer.base.quiet import tf
from explorer.engine.concerns import find_concerns
from explorer.exporting.writing import import_export
from explorer.readers.draft.known import CITYSCAPES_NAMES, CITYSCAPES_TRAIN_NAMES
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


def test_remapping_train_ids_as_if_they_were_label_ids_warns(tmp_path):
    remap = ex.Pipeline(ex.preset("cityscapes").steps[:1])
    sample = ex.Sample(np.zeros((1, 3, 3), np.uint8), mask=[[0, 11, 13]])
    trained, labelled = (
        ex.load([sample], mask_classes=names)
        for names in (CITYSCAPES_TRAIN_NAMES, CITYSCAPES_NAMES)
    )
    assert not find_concerns(remap, labelled)
    for use in (lambda: remap.apply(trained[0]), lambda: ex.export(remap, tmp_path / "a", trained)):
        with pytest.warns(ex.ExplorerWarning, match=r"remapped already.*'road'"):
            use()


def test_values_that_would_be_inf_or_black_warn(tmp_path, capfd):
    unit = np.full((4, 4, 3), 0.5, np.float32)
    with pytest.warns(ex.ExplorerWarning, match="inf in float16"):
        ex.Pipeline([ex.Normalize(-10, 0.0001)], "mixed_float16").apply(ex.Sample(unit * 255))
    with pytest.warns(ex.ExplorerWarning, match="all but black"):
        ex.Pipeline().apply(ex.Sample(unit))
    module = import_export(ex.export(ex.Pipeline(), tmp_path / "mine"))
    with pytest.warns(UserWarning, match="all but black"):
        module.augment({"image": unit}, seed=0, epoch=0, index=0)
    for image, logs in [(unit, 1), (unit * 255, 0)]:
        list(module.make_dataset(tf.data.Dataset.from_tensors(image).repeat(3)))
        assert capfd.readouterr().err.count("all but black") == logs


def test_an_output_past_the_limit_is_refused_before_it_is_made():
    with pytest.raises(ex.ExplorerError, match="134 million in all"):
        ex.Pipeline([ex.Resize(16384, 16384)]).apply(painted(4, 4, [0, 0, 2, 2]))


def test_hific_draws_uniformly_from_the_range_that_is_left():
    (scale, _), sample = ex.preset("hific").steps, ex.Sample(np.zeros((300, 300, 3), np.uint8))
    sides = [len(ex.Pipeline([scale]).apply(sample, epoch=n).image) for n in range(200)]
    assert min(sides) >= 256 and sides.count(256) < 10
    assert np.mean(sides) / 300 == pytest.approx((256 / 300 + 0.95) / 2, abs=0.008)
    assert "min_side_raises" not in ex.RandomScale(0.75, 0.95, 256).to_dict()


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
    assert "ResizeBilinear): /job:localhost/replica:0/task:0/device:CPU:0" in log
    assert not [line for line in log.splitlines() if line.endswith("device:CPU:1")]
