"""Predictions on tiles come back as one prediction for the image. The model here is perfect."""

import numpy as np
import pytest
import tensorflow as tf
from PIL import Image

import explorer as ex
from tests.core.support import exported, photo, run_standalone

SIZE = (100, 150)


@pytest.fixture(scope="module")
def modules(tmp_path_factory):
    data = ex.load([ex.Sample(photo(8, 8), boxes=[[0, 0, 4, 4]])])
    steps = {
        "plain": [ex.Crop(50, 50)],
        "overlap": [ex.Tiles(48, 64, 0.25)],
        "doubled": [ex.Tiles(50, 50), ex.Resize(100, 100)],
        "whole": [ex.Resize(200, 300)],
    }
    return {
        name: exported(ex.Pipeline(one, batch_size=1), data, tmp_path_factory.mktemp(name))
        for name, one in steps.items()
    }


def detect(geometry, boxes, labels):
    """The visible part of each box in each tile, by arithmetic of this test's own."""
    boxes, found, kinds = np.array(boxes, float).reshape(-1, 2, 2), [], []
    for matrix, size in zip(geometry["matrix"].numpy(), geometry["size"].numpy(), strict=True):
        moved = np.clip(boxes * matrix.diagonal()[:2] + matrix[:2, 2], 0, size[::-1])
        found.append(moved.reshape(-1, 4))
        kinds.append(np.where((moved[:, 1] > moved[:, 0]).all(1), labels, -1))
    return np.float32(found), np.full(np.shape(kinds), 0.9, np.float32), np.int32(kinds)


def merged(module, boxes, labels=0):
    geometry = module.preprocess(photo(*SIZE))["geometry"]
    found, _, _ = module.merge_boxes(*detect(geometry, boxes, labels), geometry)
    return sorted(found.numpy().round(3).tolist())


@pytest.mark.parametrize("name", ["plain", "overlap", "whole"])
@pytest.mark.parametrize("size", [SIZE, (30, 70)])
def test_a_merged_mask_equals_the_truth(modules, name, size):
    module, image = modules[name], photo(*size) // 64 * 64
    batch = module.preprocess(image)
    if name == "whole":
        image = np.zeros_like(image)
        batch["image"] *= 0
    ids = tf.cast(batch["image"][..., 0] / 64, tf.int32)
    np.testing.assert_array_equal(module.merge_masks(ids, batch["geometry"]), image[..., 0] // 64)
    scores = module.merge_masks(tf.one_hot(ids, 4), batch["geometry"])
    np.testing.assert_allclose(scores, np.eye(4)[image[..., 0] // 64], atol=1e-5)


def test_overlapping_scores_are_averaged(modules):
    module = modules["overlap"]
    geometry = module.preprocess(photo(48, 112))["geometry"]
    scores = tf.ones([2, 12, 16, 1]) * tf.reshape([1.0, 3.0], [2, 1, 1, 1])  # a stride of 4
    row = module.merge_masks(scores, geometry)[20, :, 0].numpy()
    np.testing.assert_allclose(row, [1] * 48 + [2] * 16 + [3] * 48, atol=1e-5)


@pytest.mark.parametrize("name", ["plain", "overlap", "doubled", "whole"])
@pytest.mark.parametrize(
    "boxes",
    [
        [[40, 10, 70, 30]],  # over one seam
        [[5, 20, 145, 90]],  # over all of them
        [[40, 10, 70, 30], [40, 31, 70, 45]],  # neighbours that one seam cuts
        [[20, 10, 46, 30], [53, 10, 90, 30]],  # neighbours on either side of it
        [[10, 10, 90, 90], [45, 45, 60, 60]],  # one within another
        [],
    ],
    ids=str,
)
def test_each_object_comes_out_once_and_whole(modules, name, boxes):
    assert merged(modules[name], boxes) == sorted(boxes)


def test_pieces_of_two_classes_stay_apart(modules):
    boxes = [[30, 10, 50, 30], [50, 10, 70, 30]]
    assert merged(modules["plain"], boxes, [0, 1]) == boxes
    assert merged(modules["overlap"], boxes) == boxes  # the strip that both tiles show tells


@pytest.mark.parametrize("name", ["plain", "overlap"])
def test_random_objects_that_do_not_touch_come_back(modules, name):
    rng = np.random.default_rng(0)
    for _ in range(10):
        taken, boxes = np.zeros(SIZE, bool), []
        for x, y, width, height in rng.integers([0, 0, 4, 4], [140, 90, 60, 60], (25, 4)).tolist():
            x1, y1 = min(x + width, SIZE[1]), min(y + height, SIZE[0])
            if not taken[max(y - 4, 0) : y1 + 4, max(x - 4, 0) : x1 + 4].any():
                taken[y:y1, x:x1] = True
                boxes.append([x, y, x1, y1])
        assert merged(modules[name], boxes) == sorted(boxes)


def test_a_joined_box_has_its_best_score_and_the_best_come_first(modules):
    module = modules["plain"]
    geometry = module.preprocess(photo(50, 100))["geometry"]
    boxes, _, labels = detect(geometry, [[40, 10, 70, 30], [5, 35, 20, 45]], [3, 4])
    _, scores, labels = module.merge_boxes(boxes, [[0.25, 0.5], [0.75, 1]], labels, geometry)
    assert (scores.numpy().tolist(), labels.numpy().tolist()) == ([0.75, 0.5], [3, 4])


def test_tiles_of_two_images_and_scores_of_another_shape_are_refused(modules):
    module = modules["plain"]
    geometry = module.preprocess(photo(50, 100))["geometry"]
    twice = {name: tf.concat([part, part], 0) for name, part in geometry.items()}
    with pytest.raises(ValueError, match="several images"):
        module.merge_masks(tf.zeros([4, 50, 50, 2]), twice)
    with pytest.raises(ValueError, match="several images"):
        module.merge_boxes(*detect(twice, [[0, 0, 9, 9]], 0), twice)
    with pytest.raises(ValueError, match="a row for each tile"):
        module.merge_masks(tf.zeros([3, 50, 50, 2]), geometry)
    with pytest.raises(ValueError, match="scores"):
        module.merge_masks(tf.zeros([2, 50]), geometry)
    with pytest.raises((ValueError, tf.errors.OpError), match="masks"):
        module.merge_masks(tf.zeros([2, 37, 50, 2]), geometry)
    with pytest.raises(ValueError, match="scores"):
        module.merge_boxes(tf.zeros([2, 3, 4]), tf.zeros([2, 4]), tf.zeros([2, 3]), geometry)


def discs(size, seed):
    """Red discs on a dark, grainy ground, and their mask."""
    rng = np.random.default_rng(seed)
    y, x = np.mgrid[: size[0], : size[1]]
    centres = rng.uniform(0, size, (size[0] * size[1] // 500, 2))
    mask = np.any([np.hypot(y - row, x - column) < 8 for row, column in centres], 0)
    image = rng.integers(0, 60, (*size, 3)) + mask[..., None] * [180, 0, 0]
    return image.astype(np.uint8), mask.astype(np.int32)


@pytest.mark.slow
@pytest.mark.exhaustive(ci_cases=0)
def test_a_segmenter_trained_on_crops_serves_a_large_photo_without_the_explorer(tmp_path):
    pairs = [discs((64, 96), seed) for seed in range(12)]
    data = ex.load([ex.Sample(image, mask=mask) for image, mask in pairs]).with_splits(0.25)
    steps = [ex.Crop(32, 32), ex.Flip(), ex.Normalize(0.3, 0.2)]
    ex.export(ex.Pipeline(steps, batch_size=3, layout="tuple"), tmp_path / "crops", data)
    image, mask = discs((330, 325), 99)
    Image.fromarray(image).save(tmp_path / "large.png")
    training = """
        import crops, tensorflow as tf
        tf.keras.utils.set_random_seed(0)
        model = tf.keras.Sequential([tf.keras.Input([32, 32, 3]), tf.keras.layers.Conv2D(2, 1)])
        loss = tf.keras.losses.SparseCategoricalCrossentropy(from_logits=True)
        model.compile(tf.keras.optimizers.Adam(0.1), loss, metrics=["accuracy"])
        whole = crops.make_dataset(training=False)
        history = model.fit(crops.make_dataset(), validation_data=whole, epochs=15, verbose=0)
        print(history.history["val_accuracy"][-1], sum(len(images) for images, _ in whole))

        @tf.function(input_signature=[tf.TensorSpec([], tf.string)])
        def serve(content):
            batch = crops.preprocess(content)
            scores = model(batch["image"])
            boxes = tf.ones_like(scores[:, :1, 0, :1]) * [0, 0, 32, 32]
            ones = tf.ones_like(boxes[..., 0])
            return {
                "mask": tf.argmax(crops.merge_masks(scores, batch["geometry"]), -1),
                "boxes": crops.merge_boxes(boxes, ones, ones, batch["geometry"])[0],
            }

        archive = tf.keras.export.ExportArchive()
        archive.track(model)
        archive.add_endpoint("serve", serve)
        archive.write_out("segmenter")
    """
    accuracy, tiles = run_standalone(training, tmp_path).splitlines()[0].split()
    assert float(accuracy) > 0.99 and int(tiles) == 6 * len(data.split_range("val"))
    serving = """
        import sys, numpy as np, tensorflow as tf
        sys.modules["crops"] = None
        loaded = tf.saved_model.load("segmenter")
        np.savez("served", **loaded.serve(tf.io.read_file("large.png")))
    """
    run_standalone(serving, tmp_path)
    served = np.load(tmp_path / "served.npz")
    assert (served["mask"] == mask).mean() > 0.99 and served["boxes"].tolist() == [[0, 0, 325, 330]]
