"""Evaluation loses no label to a random window, and tiles are samples like any other."""

from collections import Counter

import numpy as np
import pytest
import tensorflow as tf
from PIL import Image

import explorer as ex
from explorer.exporting.writing import import_export
from explorer.presets import NAMES
from tests.core.support import (
    assert_exports_its_preview,
    exported,
    mixed_samples,
    painted,
    photo,
)

SIZES = [(40, 70), (20, 24), (64, 64), (33, 100), (50, 31)]
TILES = [6, 1, 4, 8, 2]  # of 32x32
ALL = {"training": False, "split": "all"}


def numbered(height, width):
    """Each pixel's id in the mask says where it is."""
    mask = 300 + np.arange(height * width).reshape(height, width)
    return ex.Sample(photo(height, width, height), mask=mask, boxes=[[2, 3, width - 1, 15]])


@pytest.fixture(scope="module")
def data():
    return ex.load([numbered(*size) for size in SIZES])


@pytest.fixture(scope="module")
def module(data, tmp_path_factory):
    pipeline = ex.Pipeline([ex.Tiles(32, 32)], batch_size=4)
    return exported(pipeline, data, tmp_path_factory.mktemp("tiles"))


def tiles_of(batches):
    return [
        (int(index), int(tile))
        for batch in batches
        for index, tile, valid in zip(
            batch["index"], batch["tile"], batch.get("valid", batch["index"] >= 0), strict=True
        )
        if valid
    ]


EVERY_TILE = [(index, tile) for index, count in enumerate(TILES) for tile in range(count)]


@pytest.mark.parametrize(
    ("overlap", "tops", "lefts"),
    [(0, [0, 8], [0, 32, 38]), (0.5, [0, 8], [0, 16, 32, 38]), (0.25, [0, 8], [0, 24, 38])],
)
def test_tiles_run_row_by_row_and_the_last_ends_at_the_edge(overlap, tops, lefts):
    sample, pipeline = numbered(40, 70), ex.Pipeline([ex.Tiles(32, 32, overlap)])
    corners = [(top, left) for top in tops for left in lefts]
    for tile, (top, left) in enumerate(corners):
        result = pipeline.apply(sample, tile=tile)
        np.testing.assert_array_equal(result.image, sample.image[top : top + 32, left : left + 32])
        np.testing.assert_array_equal(result.mask, sample.mask[top : top + 32, left : left + 32])
    with pytest.raises(ex.ExplorerError, match=f"has {len(corners)} tiles"):
        pipeline.apply(sample, tile=len(corners))


def test_an_image_smaller_than_a_tile_is_one_padded_tile():
    result = ex.Pipeline([ex.Tiles(32, 32)]).apply(painted(20, 24, (0, 0, 24, 20)))
    assert result.boxes.tolist() == [[4, 6, 28, 26]] and (result.mask == 1).sum() == 20 * 24


@pytest.mark.parametrize(
    "step", [ex.Crop(32, 32), ex.BoxCrop(32, 32), ex.ClassCrop(32, 32)], ids=repr
)
def test_a_random_window_at_the_images_scale_becomes_tiles(step):
    sample, pipeline = numbered(40, 70), ex.Pipeline([step])
    masks = [pipeline.apply(sample, training=False, tile=tile).mask for tile in range(6)]
    assert np.shape(masks) == (6, 32, 32) and set(np.ravel(masks)) == set(sample.mask.ravel())


@pytest.mark.parametrize(
    "steps",
    [
        [ex.RandomResizedCrop(40, 70, scale=(0.1, 0.2))],
        [ex.Trim(9, 9, share=0.3)],
        [ex.IoUCrop()],
        [ex.ScaleJitter(40, 70, 1.5, 2)],
    ],
    ids=repr,
)
def test_a_stretched_window_becomes_the_whole_image(steps):
    sample = numbered(40, 70)
    result = ex.Pipeline(steps).apply(sample, training=False)
    np.testing.assert_array_equal(result.mask, sample.mask)


def test_a_fixed_crop_and_data_with_only_a_label_keep_the_centre():
    image = photo(40, 70)
    cases = [
        (ex.Crop(32, 32), ex.Sample(image, label=1)),
        (ex.Crop(32, 32, position="center"), ex.Sample(image, boxes=[[0, 0, 5, 5]])),
    ]
    for step, sample in cases:
        result = ex.Pipeline([step]).apply(sample, training=False)
        np.testing.assert_array_equal(result.image, image[4:36, 19:51])


def test_a_sample_without_objects_is_tiled_like_the_rest_of_its_data():
    data = ex.load([ex.Sample(photo(40, 70)), ex.Sample(photo(40, 70), boxes=[[0, 0, 5, 5]])])
    result = ex.Pipeline([ex.Crop(32, 32)]).apply(data[0], training=False, tile=5)
    np.testing.assert_array_equal(result.image, data[0].image[8:, 38:])


def test_evaluation_gives_every_tile_once_and_in_order(module):
    assert tiles_of(module.make_dataset(**ALL)) == EVERY_TILE
    assert module.steps_per_epoch(**ALL) == 6


def test_training_shuffles_tiles_across_images_and_anew_in_each_epoch(module):
    found = tiles_of(module.make_dataset(epochs=2, remainder="fill"))
    first, second = found[:21], found[21:]
    assert sorted(first) == sorted(second) == EVERY_TILE and first != second
    assert len({index for index, _ in first[:4]}) > 2
    assert found == tiles_of(module.make_dataset(epochs=2, remainder="fill"))
    assert len(list(module.make_dataset(epochs=1))) == module.steps_per_epoch() == 6
    assert len(list(module.make_dataset(remainder="drop"))) == 5


@pytest.mark.parametrize("workers", [2, 4])
@pytest.mark.slow
def test_workers_share_the_tiles_and_take_equal_steps(module, workers):
    options = {**ALL, "batch_size": 2, "remainder": "fill", "num_shards": workers}
    parts = [list(module.make_dataset(**options, shard_index=at)) for at in range(workers)]
    assert sorted(tile for part in parts for tile in tiles_of(part)) == EVERY_TILE
    assert {len(part) for part in parts} == {module.steps_per_epoch(**options)}


def test_shards_an_own_dataset_and_photos_give_the_same_tiles(module, data, tmp_path):
    def images(source, **options):
        batches = module.make_dataset(source, training=False, batch_size=1, **options)
        return sorted(batch["image"].numpy().tobytes() for batch in batches)

    wanted = images(None, split="all")
    assert len(wanted) == 21
    shards = ex.pack(data, tmp_path / "shards")
    assert images(shards, split="all") == wanted
    own = tf.data.Dataset.from_generator(
        lambda: ({"image": sample.image, "mask": sample.mask} for sample in data),
        output_signature={
            "image": tf.TensorSpec([None, None, 3], tf.uint8),
            "mask": tf.TensorSpec([None, None], tf.int32),
        },
    )
    assert images(own) == wanted
    (photos := tmp_path / "photos").mkdir()
    for sample in data:
        Image.fromarray(sample.image).save(photos / f"{sample.index}.png")
    assert images(photos) == wanted
    for source, more in [(shards, {"split": "all"}), (own, {}), (photos, {})]:
        assert module.steps_per_epoch(source, training=False, **more) == 6


def test_later_steps_draw_for_each_tile_and_earlier_ones_for_the_image():
    sample = ex.Sample(np.full((16, 64, 3), 100, np.uint8))

    def levels(steps):
        return {ex.Pipeline(steps).apply(sample, tile=tile).image[0, 0, 0] for tile in range(4)}

    assert len(levels([ex.Tiles(16, 16), ex.Gamma(0.5, 2)])) == 4
    assert len(levels([ex.Gamma(0.5, 2), ex.Tiles(16, 16)])) == 1


def every_target(seed):
    rng, (height, width) = np.random.default_rng(seed), SIZES[seed]
    masks = np.zeros((2, height, width), bool)
    masks[0, 2:18, 3:20], masks[1, 10:, 12:] = True, True
    return ex.Sample(
        photo(height, width, seed),
        mask=masks[0].astype(int),
        object_masks=masks,
        keypoints=rng.uniform(12, 18, (2, 1, 2)),
        maps={"depth": rng.random((height, width))},
        paired={"sharp": photo(2 * height, 2 * width)},
        flow=rng.random((height, width, 2)),
        label=seed % 2,
    )


@pytest.mark.parametrize(
    ("steps", "training"),
    [
        ([ex.Flip(), ex.Tiles(32, 32, 0.25), ex.Rotate90(), ex.Gamma(0.5, 2)], True),
        ([ex.Tiles(48, 48), ex.Crop(32, 32)], False),
    ],
)
@pytest.mark.slow
def test_the_export_gives_the_previews_tiles_for_every_target(steps, training, tmp_path):
    data, pipeline = ex.load(map(every_target, range(3))), ex.Pipeline(steps)
    path = assert_exports_its_preview(pipeline, data, tmp_path / "out", training, split="all")
    assert ex.Pipeline.load(path) == pipeline


@pytest.mark.slow
def test_tiles_are_mixed_with_tiles_of_other_images(tmp_path):
    pipeline = ex.Pipeline([ex.Tiles(48, 48), ex.MixUp(probability=1), ex.Flip()])
    data = ex.load(mixed_samples(3))
    module = import_export(assert_exports_its_preview(pipeline, data, tmp_path / "out"))
    shards = ex.pack(data, tmp_path / "shards")
    mixed = module.make_dataset(shards)
    assert sorted(tiles_of(mixed)) == sorted(tiles_of(module.make_dataset()))


def test_what_has_no_fixed_or_sensible_number_of_tiles_is_refused(data, tmp_path):
    with pytest.raises(ex.ExplorerError, match="overlap"):
        ex.Tiles(32, 32, 1)
    with pytest.raises(ex.ExplorerError, match="over 10,000 tiles"):
        ex.Pipeline([ex.Tiles(2, 2)]).apply(ex.Sample(photo(400, 400)))
    with pytest.raises(ex.ExplorerError, match="Tiles"):
        ex.OneOf([ex.Tiles(8, 8)])
    with pytest.raises(ex.ExplorerError, match="depending on a draw"):
        ex.Pipeline([ex.RandomScale(0.5, 2), ex.Tiles(32, 32)]).dataset(data)


def test_augment_alone_never_gives_a_part_for_the_whole(module):
    with pytest.raises((ValueError, tf.errors.OpError), match="has several tiles"):
        module.augment({"image": photo(40, 70)}, seed=0, epoch=0, index=0)
    result = module.augment({"image": photo(40, 70), "tile": 5}, seed=0, epoch=0, index=0)
    np.testing.assert_array_equal(result["image"], photo(40, 70)[8:, 38:])


def scattered(height, width):
    """Small objects in each corner and in the middle, each of a class of its own."""
    mask, boxes = np.zeros((height, width), np.int32), []
    for x, y in [(0, 0), (width - 24, 0), (0, height - 24), (width - 24, height - 24), (90, 90)]:
        boxes.append([x, y, x + 24, y + 24])
        mask[y : y + 24, x : x + 24] = len(boxes)
    points = [[[x + 1, y + 1]] for x, y, *_ in boxes]
    return ex.Sample(photo(height, width), boxes=boxes, mask=mask, keypoints=points)


def test_scan_follows_each_label_into_the_tile_that_shows_it():
    data = ex.load([scattered(200, 330), scattered(150, 140)])
    report = ex.scan(ex.Pipeline([ex.Crop(100, 100)]), data, training=False)
    assert (report.boxes.boxes, report.boxes.dropped, report.keypoints.lost) == (10, 0, 0)
    assert report.boxes.truncated == 1  # the seams at 100 cut the middle one of the first image
    assert report.padding == 0 and not any(c.vanished for c in report.mask_classes.values())
    centred = ex.scan(ex.Pipeline([ex.Crop(100, 100, position="center")]), data, training=False)
    assert Counter(centred.reasons)["no area left"] >= 5


@pytest.mark.slow
# The other two are for image labels, and ask for a centred crop by name.
@pytest.mark.parametrize("name", [name for name in NAMES if name not in ("imagenet", "deit")])
@pytest.mark.exhaustive(ci_cases=3)
def test_no_preset_loses_a_label_in_evaluation(name):
    data = ex.load([scattered(600, 1300), scattered(700, 400)])
    steps = [step for step in ex.preset(name).steps if not isinstance(step, ex.RemapLabels)]
    report = ex.scan(ex.Pipeline(steps, **ex.preset(name).settings()), data, training=False)
    assert (report.boxes.dropped, report.keypoints.lost, report.failures) == (0, 0, {})
    assert not any(counts.vanished for counts in report.mask_classes.values())
