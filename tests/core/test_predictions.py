"""Predictions find their way back to the source by the formats that `geometry` holds."""

import numpy as np
import pytest

import explorer as ex
from explorer.base.quiet import tf
from explorer.exporting.writing import import_export
from explorer.runtime.targets.box_formats import BOX_FORMATS
from explorer.runtime.targets.predictions import return_boxes, return_masks, return_points
from tests.core.support import painted

SAMPLE = painted(20, 40, [12, 4, 22, 10], keypoints=[[[14, 6, 2]]])
STEPS = [ex.Crop(20, 30, (1, 0)), ex.Resize(40, 90)]
# The crop has cut away the ten columns on the left.
SEEN_MASK = np.where(np.arange(40) < 10, 7, SAMPLE.mask)


@pytest.fixture(scope="module")
def module(tmp_path_factory):
    folder = tmp_path_factory.mktemp("export") / "mine"
    return import_export(ex.export(ex.Pipeline(STEPS), folder, [SAMPLE] * 2))


def augmented(module, **settings):
    sample = {name: getattr(SAMPLE, name) for name in ("image", "boxes", "mask")}
    sample["overrides"] = {"geometry": True, **settings}
    return module.augment(sample, seed=0, epoch=0, index=0)


@pytest.mark.parametrize("box_format", BOX_FORMATS)
def test_boxes_are_read_in_the_format_that_they_were_made_in(box_format, module):
    result = augmented(module, box_format=box_format)
    back = return_boxes(result["boxes"], result["geometry"], None)
    np.testing.assert_allclose(back, [[12, 4, 22, 10]], atol=1e-4)


@pytest.mark.slow
def test_a_saved_model_follows_the_formats_of_each_batch(module, tmp_path):
    formats = {"box_format": "rel_yxyx", "keypoints_at": "centers", "channels_first": True}
    (usual,) = module.make_dataset(geometry=True, ignore_id=7)
    (other,) = module.make_dataset(geometry=True, ignore_id=7, **formats)
    assert all(part.dtype != tf.string for part in other["geometry"].values())

    def to_source(boxes, points, ids, scores, geometry):
        return (
            return_boxes(boxes, geometry, None),
            return_points(points, geometry, None),
            return_masks(ids, geometry, None, None)[0],
            return_masks(scores, geometry, None, None)[0],
        )

    def inputs(batch, axis):
        scores = tf.one_hot(batch["mask"], 2, axis=axis)
        return batch["boxes"], batch["keypoints"], batch["mask"], scores, batch["geometry"]

    specs = list(tf.nest.map_structure(tf.TensorSpec.from_tensor, inputs(usual, 3)))
    specs[3] = tf.TensorSpec([2, None, None, None])
    holder = tf.Module()
    holder.to_source = tf.function(to_source, input_signature=specs)
    tf.saved_model.save(holder, str(tmp_path))
    for function in (to_source, tf.saved_model.load(str(tmp_path)).to_source):
        for batch, axis in [(usual, 3), (other, 1)]:
            boxes, points, ids, scores = function(*inputs(batch, axis))
            np.testing.assert_allclose(boxes[0], SAMPLE.boxes, atol=1e-4)
            np.testing.assert_allclose(points[0], SAMPLE.keypoints, atol=1e-4)
            np.testing.assert_array_equal(ids, SEEN_MASK)
            np.testing.assert_array_equal(np.argmax(scores, axis - 1), SAMPLE.mask)


def test_a_geometry_without_the_format_is_named(module):
    result = augmented(module)
    del result["geometry"]["box_format"]
    with pytest.raises(ValueError, match="geometry has no box_format"):
        return_boxes(result["boxes"], result["geometry"], None)


def test_nothing_is_mapped_back_through_a_bend(tmp_path):
    module = import_export(ex.export(ex.Pipeline([ex.Elastic("lens")]), tmp_path / "mine"))
    result = augmented(module)
    with pytest.raises(tf.errors.InvalidArgumentError, match="Elastic has bent"):
        return_boxes(result["boxes"], result["geometry"], None)
    geometry = module.preprocess(SAMPLE.image)["geometry"]
    np.testing.assert_allclose(return_boxes(SAMPLE.boxes[None], geometry, None)[0], SAMPLE.boxes)
