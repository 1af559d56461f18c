"""Keypoints, corners, object masks, maps, pairs and bands: by hand, and against painted pixels."""

import math
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image, ImageDraw

import explorer as ex
from explorer.base.quiet import tf
from explorer.exporting.writing import import_export
from tests.core.support import assert_exports_its_preview, assert_matches_preview, bounds, photo

BLANK = np.zeros((100, 100, 3), np.uint8)
EYES = ex.Sample(BLANK, keypoints=[[[40, 20, 2], [20, 22, 1]]], flip_pairs=[(0, 1)])
DIAMOND = [[50, 30], [70, 50], [50, 70], [30, 50]]


def run(sample, *steps, **settings):
    return ex.Pipeline(steps, **settings).apply(sample)


def rectangle(size, box):
    mask = np.zeros((size, size), bool)
    mask[box[1] : box[3], box[0] : box[2]] = True
    return mask


@pytest.mark.parametrize(
    ("step", "expected"),
    [
        (ex.Flip(1, 0), [[80, 22, 1], [60, 20, 2]]),
        (ex.Flip(0, 1), [[20, 78, 1], [40, 80, 2]]),
        (ex.Flip(1, 1), [[60, 80, 2], [80, 78, 1]]),
        (ex.Rotate90((1, 1)), [[20, 60, 2], [22, 80, 1]]),
    ],
)
def test_left_and_right_change_places_in_a_mirror_alone(step, expected):
    assert run(EYES, step).keypoints.tolist() == [expected]


def test_keypoints_on_pixel_centres():
    assert run(EYES, ex.Flip(1), keypoints_at="centers").keypoints[0, 0].tolist() == [79, 22, 1]


def test_a_mirror_without_pairs_is_refused_and_with_an_empty_list_is_not(recwarn):
    run(replace(EYES, flip_pairs=[]), ex.Flip(1))
    assert not recwarn.list
    with pytest.raises(ex.ExplorerError, match="no flip_pairs"):
        run(replace(EYES, flip_pairs=None), ex.Flip(1))


def test_a_point_that_is_cropped_away_keeps_its_slot_and_a_lone_one_is_its_object():
    points = [[[10, 25, 2], [40, 25, 2]], [[30, 5, 1], [0, 0, 0]], [[5, 5, 2], [0, 0, 0]]]
    crop = ex.Crop(100, 50, position=(0.4, 0))
    result = run(ex.Sample(BLANK, keypoints=points, labels=[1, 2, 3]), crop, min_size=4)
    assert result.keypoints.tolist() == [[[0, 0, 0], [20, 25, 2]], [[10, 5, 1], [0, 0, 0]]]
    assert (result.labels.tolist(), result.boxes[1].tolist()) == ([1, 2], [10, 5, 10, 5])


def test_a_turned_diamond_gets_a_tight_box():
    result = run(ex.Sample(BLANK, corners=[DIAMOND]), ex.Affine((45, 45)))
    np.testing.assert_allclose(result.boxes, [[35.86, 35.86, 64.14, 64.14]], atol=0.01)


def test_corners_stay_whole_while_box_and_visibility_follow_what_is_left():
    sample, crop = ex.Sample(BLANK, corners=[DIAMOND]), ex.Crop(100, 40, position=(0, 0))
    result = run(sample, crop, min_visibility=0.125)
    assert (result.corners.tolist(), result.boxes.tolist()) == ([DIAMOND], [[30, 40, 40, 60]])
    assert not len(run(sample, crop, min_visibility=0.126).corners)


def test_corners_are_refitted_in_the_batch():
    pipeline = ex.Pipeline([], corners_format="cxcywha", shuffle=False)
    slanted = [[10, 10], [50, 40], [44, 48], [4, 18]]
    (batch,) = pipeline.dataset(
        [ex.Sample(BLANK, corners=c) for c in ([slanted], [DIAMOND, slanted])]
    )
    expected = [[27, 29, 50, 10, math.atan2(3, 4)], [-1] * 5]
    np.testing.assert_allclose(batch["corners"][0], expected, atol=1e-4)


def test_a_box_does_not_outlive_its_object():
    ell = rectangle(100, [0, 0, 20, 100]) | rectangle(100, [0, 80, 100, 100])
    sample = ex.Sample(BLANK, object_masks=[ell])
    assert run(sample, ex.Crop(50, 50, (1, 0))).object_masks.shape == (0, 50, 50)
    assert run(sample, ex.Crop(50, 50, (1, 1))).boxes.tolist() == [[0, 30, 50, 50]]


def test_overlapping_objects_and_one_with_only_a_box_survive():
    boxes = [[0, 0, 10, 10], [6, 6, 14, 14], [1, 15, 5, 19]]
    masks = np.array([rectangle(20, box) for box in boxes]) & [[[True]], [[True]], [[False]]]
    result = run(ex.Sample(BLANK[:20, :20], boxes=boxes, object_masks=masks), ex.Flip(1))
    np.testing.assert_array_equal(result.object_masks, masks[..., ::-1])
    assert result.boxes.tolist() == [[10, 0, 20, 10], [6, 6, 14, 14], [15, 15, 19, 19]]


def test_bands_keep_their_values_and_their_range_counts_as_0_to_255():
    sample = ex.Sample(np.array([[[1000, 2000, 3000, 4000]]], np.uint16), value_range=(0, 10000))
    assert run(sample, ex.Flip(1)).image.tolist() == [[[1000, 2000, 3000, 4000]]]
    result = run(sample, ex.Gamma(2, 2), ex.Pad(1, 2, "top_left"), fill=51)
    np.testing.assert_allclose(result.image[0], [[100, 400, 900, 1600], [2000] * 4], rtol=1e-4)
    normalised = run(sample, ex.Normalize((0, 0.1, 0.2, 0.3), 0.5))
    np.testing.assert_allclose(normalised.image, 0.2, rtol=1e-4)
    with pytest.raises(ex.ExplorerError, match="Grayscale: it needs RGB, and the images have 4"):
        run(sample, ex.Grayscale())


def test_depth_is_neither_blended_nor_normalised():
    sample = ex.Sample(BLANK[:1, :2], maps={"depth": [[0, 2000]]})
    steps = ex.Resize(1, 4), ex.Pad(1, 6), ex.Gamma(2, 2), ex.Normalize()
    depth = run(sample, *steps, precision="mixed_float16", fill=9).maps["depth"]
    assert (depth.tolist(), depth.dtype) == ([[0, 0, 0, 2000, 2000, 0]], np.float32)


def test_a_pair_stays_aligned_at_its_own_scale_and_takes_colour_on_request():
    small = photo(12, 16)
    sample = ex.Sample(small, paired={"target": small.repeat(4, 0).repeat(4, 1)})
    steps = ex.Crop(8, 8), ex.Rotate90((1, 1)), ex.Affine(translation=(0.25, 0.25)), ex.Gamma(2, 2)
    for paired_color, exponent in [(True, 1), (False, 2)]:
        result = run(sample, *steps, ex.Normalize(), paired_color=paired_color)
        enlarged = result.image.repeat(4, 0).repeat(4, 1)
        np.testing.assert_allclose(result.paired["target"] ** exponent, enlarged, atol=0.51 / 255)


def test_a_mosaic_keeps_instances_apart():
    sample = ex.Sample(BLANK[:8, :8], mask=np.tile([0, 1, 2, 255], (8, 2)))
    data = ex.load([sample] * 2, mask_kind="instance")
    mosaic = ex.Pipeline([ex.Mosaic(16, 16, (0.5, 0.5), (0.5, 0.5))])
    assert np.unique(mosaic.apply(data[0], data=data).mask).tolist() == [*range(9), 255]


def painted_scene(number):
    """Two objects: a red and a green polygon in every target, with a blue dot at a keypoint."""
    rng, size = np.random.default_rng(number), (96 + 8 * number, 88)
    canvas, corners, masks, points = Image.new("RGB", (size[0] * 2, size[1] * 2)), [], [], []
    for label, centre in enumerate([(28, 28), (66, 58)]):
        angle = rng.uniform(0, np.pi)
        turn = np.array([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]])
        corners.append(np.array([[-18, -11], [18, -11], [18, 11], [-18, 11]]) @ turn + centre)
        colour = [(255, 0, 0), (0, 255, 0)][label]
        ImageDraw.Draw(canvas).polygon(list(map(tuple, corners[-1] * 2 - 0.5)), colour)
        x, y = centre
        canvas.paste((*colour[:2], 255), (2 * x - 10, 2 * y - 10, 2 * x + 10, 2 * y + 10))
        points.append([[x, y, 2], [0, 0, 0]])
    large = np.asarray(canvas)
    image = np.asarray(canvas.reduce(2))
    masks = [image[..., label] > 127 for label in (0, 1)]
    return ex.Sample(
        image,
        labels=[0, 1],
        keypoints=points,
        flip_pairs=[],
        corners=corners,
        object_masks=masks,
        maps={"depth": masks[0] * 1000.5 + masks[1] * 2000.5},
        paired={"target": large},
    )


@pytest.fixture(scope="module")
def scenes():
    return ex.load([painted_scene(number) for number in range(3)])


RECIPES = {
    "view": [
        ex.ZoomOut(1, 1.5),
        ex.Rotate90(),
        ex.Flip(0.5, 0.5),
        ex.RandomResizedCrop(80, 96, (0.4, 1)),
    ],
    "warps": [ex.Affine(40, (0.8, 1.2), 10), ex.Perspective(), ex.Elastic(alpha=200)],
    "pastes": [ex.Flip(), ex.Mosaic(128, 128), ex.CutMix()],
    "choice": [
        ex.Shrink(70),
        ex.OneOf([ex.Elastic("grid"), ex.Crop(64, 64), ex.CopyPaste(0.7)]),
        ex.Pad(99, 99),
    ],
}


@pytest.mark.parametrize("name", RECIPES)
@pytest.mark.slow
@pytest.mark.exhaustive(ci_cases=2)
def test_every_target_is_where_its_pixels_are(name, scenes):
    pipeline, seen = ex.Pipeline(RECIPES[name]), 0
    for epoch in range(8):
        result = pipeline.apply(scenes[epoch % 3], epoch=epoch, data=scenes)
        image, labels = result.image, result.labels
        for label, depth in enumerate([1000.5, 2000.5]):
            painted, owned = image[..., label] > 127, result.object_masks[labels == label].any(0)
            assert (painted != owned).sum() <= 0.15 * painted.sum() + 8
            np.testing.assert_array_equal(result.maps["depth"] == depth, owned)
            target = result.paired["target"][..., label].reshape(len(image), 2, -1, 2).mean((1, 3))
            assert ((target > 127) != painted).sum() <= 0.15 * painted.sum() + 8
        for row, mask in enumerate(result.object_masks):
            assert result.boxes[row].tolist() == bounds(mask).tolist()
            low, high = result.corners[row].min(0) - 3, result.corners[row].max(0) + 3
            assert (result.boxes[row, :2] >= low).all() and (result.boxes[row, 2:] <= high).all()
            x, y, visibility = result.keypoints[row, 0]
            if visibility:
                near = image[max(int(y) - 1, 0) : int(y) + 1, max(int(x) - 1, 0) : int(x) + 1]
                assert near[..., 2].max() > 200 and near[..., labels[row]].max() > 200
                seen += 1
    assert seen > 5


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "file", "cache"), [("warps", "a.py", "memory"), ("choice", "a", "disk")]
)
@pytest.mark.exhaustive(ci_cases=1)
def test_every_target_is_exported_as_previewed(name, file, cache, scenes, tmp_path):
    cache = tmp_path / "cache" if cache == "disk" else cache
    assert_exports_its_preview(ex.Pipeline(RECIPES[name]), scenes, tmp_path / file, cache=cache)


def test_a_blend_keeps_the_whole_masks_of_both(scenes):
    pair = scenes.filter(name="0")
    result = ex.Pipeline([ex.Flip(), ex.MixUp(50)]).apply(pair[0], data=pair)
    assert result.object_masks.sum((1, 2)).tolist() == pair[0].object_masks.sum((1, 2)).tolist() * 2


@pytest.mark.slow
def test_every_target_comes_through_shards_and_an_own_dataset(scenes, tmp_path):
    pipeline = ex.Pipeline([ex.Resize(40, 48), ex.Flip()], shuffle=False)
    module = import_export(ex.export(pipeline, tmp_path / "mine", scenes))
    first = scenes[0]
    fields = ("image", "labels", "keypoints", "corners", "object_masks", "maps", "paired")
    own = tf.data.Dataset.from_tensors({name: getattr(first, name) for name in fields})
    (packed,) = module.make_dataset(ex.pack(scenes, tmp_path / "shards"), max_boxes=3)
    (ragged,) = module.make_dataset(own, ragged=True)
    assert sorted(packed["index"].numpy()) == [0, 1, 2]
    for row, index in enumerate(packed["index"].numpy().tolist()):
        assert_matches_preview(packed, row, pipeline.apply(scenes[index]))
    assert_matches_preview(ragged, 0, pipeline.apply(first))
    assert (
        packed["object_masks"].shape == (3, 3, 40, 48)
        and not packed["keypoints"][:, 2].numpy().any()
    )
    ((_, target),) = module.make_dataset(layout="tuple", target="target")
    assert target.shape == (3, 80, 96, 3)


def test_bands_and_labels_that_are_numbers_are_exported(tmp_path):
    bands = np.random.default_rng(0).integers(0, 9000, (2, 12, 12, 5), np.uint16)
    samples = [ex.Sample(b, value_range=(0, 9000), label=n + 0.25) for n, b in enumerate(bands)]
    pipeline = ex.Pipeline(
        [ex.Resize(8, 8), ex.CutMix(), ex.GaussianBlur(), ex.Normalize(0.5, 0.2)]
    )
    assert_exports_its_preview(pipeline, ex.load(samples), tmp_path / "mine")


def test_a_batch_is_padded_to_its_largest_image(scenes):
    (batch,) = ex.Pipeline([], pad_batch=32, shuffle=False, channels_first=True).dataset(scenes)
    assert batch["image"].shape == (3, 3, 96, 128) and batch["target"].shape == (3, 3, 192, 256)
    assert (~batch["padding_mask"].numpy()).sum((1, 2)).tolist() == [88 * w for w in (96, 104, 112)]
    np.testing.assert_array_equal(batch["object_masks"][0, :, :88, :96], scenes[0].object_masks)
    assert batch["depth"].numpy().sum() == pytest.approx(sum(s.maps["depth"].sum() for s in scenes))


@pytest.mark.slow
@pytest.mark.parametrize("target", ["keypoints", "target", "label"])
@pytest.mark.exhaustive(ci_cases=0)
def test_a_small_model_learns_from_the_export(target, scenes, tmp_path):
    layers = tf.keras.layers
    head = [layers.GlobalAvgPool2D(), layers.Dense(12), layers.Reshape((2, 2, 3))]
    if target == "target":
        head = [layers.UpSampling2D(), layers.Conv2D(3, 1)]
    if target == "label":
        flat = [np.full((8, 8, 6), 1000 * n, np.uint16) for n in range(4)]
        scenes = [ex.Sample(f, value_range=(0, 4000), label=n + 0.5) for n, f in enumerate(flat)]
        head = [layers.GlobalAvgPool2D(), layers.Dense(1)]
    pipeline = ex.Pipeline([ex.Resize(16, 16), ex.Normalize()], layout="tuple", target=target)
    model = tf.keras.Sequential([layers.Conv2D(4, 1), *head])
    model.compile(tf.keras.optimizers.Adam(0.05), "mse")
    batches = import_export(ex.export(pipeline, tmp_path / "mine", scenes)).make_dataset(repeats=8)
    losses = model.fit(batches, epochs=4, verbose=0).history["loss"]
    assert losses[-1] < losses[0] / 2


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("coco_kp_minicoco", {"object_masks": True}),
        ("pair_depth_7scenes", {}),
        ("tiff_sen1floods", {"bands": "all"}),
    ],
)
def test_real_sets_of_the_new_kinds_train_on_their_preview(name, options, shared, tmp_path):
    data = ex.load(shared / "more-datasets" / name, **options)
    data = data.filter(name=data.records[0].name)
    pipeline = ex.Pipeline([ex.RandomResizedCrop(48, 64, (0.3, 1))])
    assert_exports_its_preview(pipeline, data, tmp_path / "mine", split="all")
