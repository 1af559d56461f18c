"""The published recipes, and the settings that only they need. See also benchmarks/recipes."""

from dataclasses import replace

import keras
import numpy as np
import pytest
import tensorflow as tf

import explorer as ex
from explorer.bundled import sample_data, sample_options
from explorer.engine.preview import preview
from explorer.presets import NAMES, PURPOSES
from tests.core.support import exported

BLANK = ex.Sample(np.zeros((40, 60, 3), np.uint8), boxes=[[10, 8, 30, 36]], labels=[0])
# What each sample of a batch holds. yolov8 has the steps of the two that are named after it.
SHAPES = {
    "deit": {"image": (224, 224, 3), "soft_label": (3,)},
    "retinanet": {"image": (640, 640, 3), "boxes": (None, 4)},
    "ssd": {"image": (300, 300, 3), "boxes": (None, 4)},
    "detr": {"image": (None, None, 3), "padding_mask": (None, None), "boxes": (None, 4)},
    "segformer": {"image": (512, 512, 3), "mask": (512, 512)},
    "yolov8_pose": {"image": (640, 640, 3), "keypoints": (None, None, 3)},
    "yolov8_obb": {"image": (640, 640, 3), "corners": (None, 5)},
    "mask_rcnn": {"image": (1024, 1024, 3), "object_masks": (None, 1024, 1024)},
    "dino": {"image": (224, 224, 3), "local_1": (96, 96, 3)},
    "super_resolution": {"image": (48, 48, 3), "target": (192, 192, 3)},
    "satellite": {"image": (64, 64, 6), "mask": (64, 64)},
}


def last_stages(step, count):
    pipeline = ex.Pipeline([step])
    return [preview(pipeline, BLANK, epoch=epoch)[-1] for epoch in range(count)]


def test_every_preset_has_a_purpose_and_survives_json():
    assert tuple(PURPOSES) == NAMES and set(SHAPES) < set(NAMES)
    assert len({str(ex.preset(name).to_dict()) for name in NAMES}) == len(NAMES)
    for pipeline in map(ex.preset, NAMES):
        assert ex.Pipeline.from_dict(pipeline.to_dict()) == pipeline


@pytest.mark.slow
@pytest.mark.parametrize("name", SHAPES)
@pytest.mark.exhaustive(ci_cases=1)
def test_recipes_export_and_feed_fit(name, tmp_path):
    pipeline, data = ex.preset(name), ex.load(sample_data(name), **sample_options(name))
    if name == "dino":  # the other seven local views are the same, and each takes seconds to trace
        views, normalize = pipeline.steps
        pipeline = replace(pipeline, steps=[ex.Views(views.steps[1:3]), normalize])
    seen = []

    class Model(keras.Model):
        def call(self, batch):
            return batch

        def train_step(self, batch):
            seen.append({**batch, **{n: v["image"] for n, v in batch.get("views", {}).items()}})
            return {"loss": tf.reduce_mean(batch["image"])}

    model = Model()
    model.compile(run_eagerly=True)
    batches = exported(pipeline, data, tmp_path).make_dataset(batch_size=2, prefetch=0)
    model.fit(batches.take(1), verbose=0, shuffle=False)
    for key, shape in SHAPES[name].items():
        assert seen[0][key].shape.is_compatible_with((2, *shape)), key
    assert np.isfinite(seen[0]["image"]).all() and np.std(seen[0]["image"]) > 0.05


def test_a_crop_draws_its_sides_within_the_image():
    sizes = np.array([stage.size for stage in last_stages(ex.Crop(38, 19, up_to=44), 60)])
    assert (set(sizes[:, 0]), set(sizes[:, 1])) == ({38, 39, 40}, {19, 20, 21, 22})
    stages = last_stages(ex.Crop(28, 56, up_to=50, keep_ratio=True), 20)
    assert {stage.size for stage in stages} == {(28, 56), (29, 58), (30, 60)}


@pytest.mark.parametrize(
    ("step", "most"),
    [
        (ex.Trim(0, 0, share=0.1), [5, 3, 5, 3]),
        (ex.Trim(0, 0, share=1, share_of="margin"), [9, 7, 29, 3]),
    ],
)
def test_trim_takes_a_share_from_each_edge(step, most):
    stages = last_stages(step, 100)
    before = np.array([-stage.matrix[:2, 2] for stage in stages])
    lost = np.hstack([before, [60, 40] - before - [stage.size[::-1] for stage in stages]])
    assert lost.min(0).tolist() == [0] * 4 and lost.max(0).tolist() == most


def test_affine_has_ranges_of_its_own_for_the_vertical():
    step = ex.Affine(scale=2, scale_y=(0.5, 0.5), shear_y=(45, 45), translation_y=(0.1, 0.1))
    (stage,) = last_stages(step, 1)
    moved = stage.matrix @ [[30, 31, 30], [20, 20, 21], [1, 1, 1]]
    np.testing.assert_allclose(moved[:2].T, [[30, 24], [32, 22], [30, 24.5]], atol=1e-9)
    for stage in last_stages(ex.Affine(90, keep_whole=True), 5):
        corners = (stage.matrix @ [[0, 60, 0, 60], [0, 0, 40, 40], [1] * 4])[:2]
        np.testing.assert_allclose([corners.min(1), corners.max(1)], [[0, 0], [60, 40]], atol=1e-9)


def test_a_closed_mosaic_keeps_the_sample_and_cut_mix_may_overhang():
    data = ex.load([replace(BLANK, image=BLANK.image + level) for level in (0, 1)])
    mosaic = ex.Pipeline([ex.Mosaic(80, 80, alone="keep", until_epoch=1)])
    first, second = (mosaic.apply(data[0], epoch=epoch, data=data) for epoch in (0, 1))
    assert (first.image.shape, second.image.shape) == ((80, 80, 3), (40, 60, 3))
    np.testing.assert_array_equal(second.boxes, BLANK.boxes)
    # A share s covers s (1 - √s / 4)² of the canvas, on average over all centres.
    cut_mix = ex.Pipeline([ex.CutMix(100, overhang=True)])
    shares = [cut_mix.apply(data[0], epoch=n, data=data).image.mean() for n in range(100)]
    assert np.mean(shares) == pytest.approx(0.5 * (1 - 0.5**0.5 / 4) ** 2, abs=0.03)
