"""Geometric steps against painted pixels, NumPy and Pillow."""

from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

import explorer as ex
from explorer.engine.preview import preview
from explorer.steps import STEP_TYPES
from tests.core.reference import bilinear, nearest, source_window, with_coordinates
from tests.core.support import ROUNDING, bounds, dealt_pipelines, painted, photo

GEOMETRY = [s for s in STEP_TYPES.values() if s.stage == "geometry" and not s.takes("partner")]
IMAGE, PLACES = photo(60, 90), with_coordinates(60, 90)
SAMPLE = ex.Sample(IMAGE, mask=PLACES, boxes=[[20, 10, 50, 40]])


def run(*steps, sample=SAMPLE, **arguments):
    return ex.Pipeline(list(steps)).apply(sample, **arguments)


@pytest.mark.slow
@pytest.mark.parametrize("steps", dealt_pipelines(11, 1, GEOMETRY, copies=2), ids=range(11))
@pytest.mark.exhaustive(ci_cases=6)
def test_a_painted_rectangle_its_mask_and_its_box_coincide(steps):
    # Another border would show the rectangle again, and the other rule is for round objects.
    plain = {"border": "fill", "box_rule": "corners"}
    steps = [replace(s, **{n: v for n, v in plain.items() if hasattr(s, n)}) for s in steps]
    rng = np.random.default_rng(0)
    compared = 0
    for epoch in range(12):
        height, width = rng.integers(60, 140, 2)
        x0, y0 = rng.integers(5, 25, 2)
        sample = painted(height, width, [x0, y0, width - y0, height - x0])
        stages = preview(ex.Pipeline(steps), sample, epoch=epoch, training=epoch % 6 > 0)
        out, in_mask = stages[-1].sample, stages[-1].sample.mask == 1
        # Only a warp resamples a mask twice, and leaves a box larger than its object.
        warps = any(stage.step and stage.step.effect == "warp" for stage in stages)
        zoom = max(
            np.abs(stages[-1].matrix @ np.linalg.inv(s.matrix))[:2, :2].max() for s in stages
        )
        slack = 1 + zoom if warps else 0.511
        inner = out.image[..., 0] > 250
        if not len(out.boxes):
            assert not in_mask.any() or warps or any(type(s) is ex.IoUCrop for s in steps)
            continue
        if not in_mask.any():
            assert warps or (out.boxes[0, 2:] - out.boxes[0, :2]).min() < 1.1
            continue
        compared += 1
        beyond = (bounds(in_mask) - out.boxes[0]) * [-1, -1, 1, 1]
        assert beyond.max() <= slack
        assert warps or beyond.min() >= -slack
        assert (in_mask | ~inner).mean() > 0.99 and (out.image[in_mask, 0] > 50).mean() > 0.97
        if not warps and inner.any():
            lit = out.image[..., 0] > 127
            assert np.abs(bounds(lit) - out.boxes[0]).max() <= 1 + zoom / 2
    assert compared


@pytest.mark.parametrize("size", [(30, 45), (47, 31), (120, 180), (61, 200)])
def test_resize_is_on_pixel_centres(size):
    out = run(ex.Resize(*size))
    np.testing.assert_allclose(out.image, bilinear(IMAGE, *size), atol=ROUNDING)
    np.testing.assert_array_equal(out.mask, nearest(PLACES, *size))


def test_a_mask_tie_follows_the_order_of_flip_and_resize():
    resize, flip = ex.Resize(30, 45), ex.Flip(1, 1)
    np.testing.assert_array_equal(run(resize, flip).mask, nearest(PLACES, 30, 45)[::-1, ::-1])
    np.testing.assert_array_equal(run(flip, resize).mask, nearest(PLACES[::-1, ::-1], 30, 45))


@pytest.mark.parametrize(
    ("name", "method"),
    [("bilinear", Image.BILINEAR), ("bicubic", Image.BICUBIC), ("lanczos3", Image.LANCZOS)],
)
@pytest.mark.parametrize("window", [(25, 40), (6, 7)])
@pytest.mark.slow
def test_antialiased_resampling_is_pillows(name, method, window):
    resize = ex.Resize(25, 40, interpolation=name, antialias=True)
    out = run(resize, ex.Flip(1), ex.Crop(*window, position=(1, 1)))
    expected = np.asarray(Image.fromarray(IMAGE).resize((40, 25), method))[:, ::-1]
    np.testing.assert_allclose(out.image, expected[-window[0] :, -window[1] :], atol=1.5)


@pytest.mark.parametrize("window", [(60, 70), (9, 11)])
def test_a_window_between_source_pixels_is_resampled_exactly(window):
    out = run(ex.Resize(77, 101), ex.Crop(*window, position="center"))
    top, left = (77 - window[0]) // 2, (101 - window[1]) // 2
    part = np.s_[top : top + window[0], left : left + window[1]]
    np.testing.assert_allclose(out.image, bilinear(IMAGE, 77, 101)[part], atol=ROUNDING)
    np.testing.assert_array_equal(out.mask, nearest(PLACES, 77, 101)[part])


def test_two_resizes_resample_once():
    twice = run(ex.Resize(7, 9), ex.Resize(60, 90))
    np.testing.assert_allclose(twice.image, IMAGE, atol=1e-3)


@pytest.mark.parametrize(("align", "top"), [("center", 8), ("top_left", 0)])
def test_letterbox(align, top):
    out = ex.Pipeline([ex.Resize(50, 50, "pad", align)], fill=(1, 2, 3)).apply(SAMPLE)
    expected = np.tile([1.0, 2.0, 3.0], (50, 50, 1))
    expected[top : top + 33] = bilinear(IMAGE, 33, 50)
    np.testing.assert_allclose(out.image, expected, atol=ROUNDING)
    assert (out.mask == 255).sum() == 17 * 50
    np.testing.assert_allclose(out.boxes, [[100 / 9, 5.5 + top, 250 / 9, 22 + top]], atol=1e-4)


def test_cover_crops_the_middle():
    out = run(ex.Resize(40, 40, "crop"))
    np.testing.assert_allclose(out.image, bilinear(IMAGE, 40, 60)[:, 10:50], atol=ROUNDING)


@pytest.mark.parametrize(
    ("step", "size"),
    [
        (ex.ResizeShorter(30), (30, 45)),
        (ex.ResizeShorter(100, max_longer=120), (80, 120)),
        (ex.RandomScale(0.505, 0.505), (31, 46)),
        (ex.RandomScale(0.1, 0.2, min_side=64), (64, 96)),
        (ex.Pad(10, 93), (60, 93)),
        (ex.PadToMultiple(32), (64, 96)),
        (ex.PadToMultiple(30), (60, 90)),
        (ex.Trim(5, 7), (55, 83)),
    ],
)
@pytest.mark.slow
def test_sizes(step, size):
    assert run(step).image.shape == (*size, 3)


def test_an_odd_pixel_of_padding_goes_bottom_or_right():
    expected = np.pad(PLACES, [(0, 1), (1, 2)], constant_values=255)
    np.testing.assert_array_equal(run(ex.Pad(61, 93)).mask, expected)


def test_padding_after_a_crop_does_not_bring_back_what_was_cut():
    out = run(ex.Crop(10, 10, (0.5, 0.5)), ex.Pad(30, 30))
    np.testing.assert_array_equal(out.mask, np.pad(PLACES[25:35, 40:50], 10, constant_values=255))
    assert out.boxes.tolist() == [[10, 10, 20, 20]]


def test_a_crop_of_padding_alone_is_all_padding():
    steps = [ex.Resize(30, 30), ex.Pad(200, 200), ex.Crop(8, 8, (1, 0)), ex.GaussianBlur()]
    out = ex.Pipeline(steps, fill=9).apply(SAMPLE)
    assert (out.image == 9).all() and (out.mask == 255).all() and not len(out.boxes)


@pytest.mark.parametrize("step", [ex.Crop(58, 88), ex.Trim(2, 2)])
def test_a_random_window_reaches_every_position_and_is_centred_in_evaluation(step):
    corners = {source_window(run(step, epoch=epoch).mask, 90)[:2] for epoch in range(70)}
    assert corners == {(top, left) for top in range(3) for left in range(3)}
    evaluated = run(step, sample=ex.Sample(IMAGE), training=False)
    np.testing.assert_array_equal(evaluated.image, IMAGE[1:-1, 1:-1])


def test_random_resized_crop_stretches_a_window_within_its_ranges():
    step = ex.RandomResizedCrop(64, 96, scale=(0.2, 0.5), ratio=(0.8, 1.5))
    shares = []
    for epoch in range(25):
        out = run(step, epoch=epoch)
        top, left, bottom, right = source_window(out.mask, 90)
        shares.append((bottom - top) * (right - left) / PLACES.size)
        assert 0.77 < (right - left) / (bottom - top) < 1.55
        expected = bilinear(IMAGE[top:bottom, left:right], 64, 96)
        np.testing.assert_allclose(out.image, expected, atol=ROUNDING)
    assert 0.19 < min(shares) < 0.25 and 0.45 < max(shares) < 0.51


def test_random_resized_crop_falls_back_to_the_largest_allowed_window():
    out = run(ex.RandomResizedCrop(64, 96, scale=(1, 1), ratio=(0.5, 1)))
    top, left, bottom, right = source_window(out.mask, 90)
    assert (top, bottom, right - left) == (0, 60, 60)


def test_flips_are_independent_and_off_in_evaluation():
    firsts = [run(ex.Flip(0.5, 0.25), epoch=epoch).mask[0, 0] for epoch in range(300)]
    corners = PLACES[0, 0], PLACES[0, -1], PLACES[-1, 0], PLACES[-1, -1]
    shares = [firsts.count(corner) / 300 for corner in corners]
    np.testing.assert_allclose(shares, [0.375, 0.375, 0.125, 0.125], atol=0.07)
    always = ex.Flip(1, 0.99, when="always")
    assert run(ex.Flip(1), always, training=False).mask[0, 0] == PLACES[0, -1]


def test_switching_a_step_off_leaves_the_other_draws_alone():
    with_flip = run(ex.Flip(0), ex.Crop(20, 20), ex.Gamma(0.5, 2), seed=5)
    without = run(ex.Flip(0, enabled=False), ex.Crop(20, 20), ex.Gamma(0.5, 2), seed=5)
    np.testing.assert_array_equal(with_flip.image, without.image)


def test_seed_epoch_and_index_each_change_the_draw():
    draws = [{}, {"seed": 1}, {"epoch": 1}, {"index": 1}, {"seed": 2**40}]
    assert len({run(ex.Crop(2, 2), **draw).mask[0, 0] for draw in draws}) == 5


@pytest.mark.parametrize("turns", range(4))
def test_rotate90_is_numpys(turns):
    out = run(ex.Crop(50, 70, (1, 0)), ex.Rotate90(turns), ex.Crop(40, 30, (0, 1)))
    np.testing.assert_array_equal(out.image, np.rot90(IMAGE[:50, 20:], turns)[-40:, :30])
    np.testing.assert_array_equal(out.mask, np.rot90(PLACES[:50, 20:], turns)[-40:, :30])


def test_affine_rotation_is_pillows():
    step = ex.Affine(rotation=(30, 30), translation=(0.1, 0.1))
    out = ex.Pipeline([step], fill=77).apply(SAMPLE)
    shift = {"angle": 30, "translate": (9, 6)}
    mask = np.asarray(Image.fromarray(PLACES).rotate(**shift, fillcolor=255))
    image = np.asarray(Image.fromarray(IMAGE).rotate(**shift, resample=Image.BILINEAR))
    assert (out.mask == mask).mean() > 0.995
    inside = (mask != 255) & (out.mask != 255)
    np.testing.assert_allclose(out.image[inside], image[inside], atol=1.01)
    assert (out.image[out.mask == 255] == 77).all()


def test_affine_scale_and_shear_move_a_box_as_by_hand():
    out = run(ex.Affine(scale=0.5, shear=(45, 45)))
    # About (45, 30): x = 45 + (dx - dy) / 2 and y = 30 + dy / 2.
    np.testing.assert_allclose(out.boxes, [[27.5, 20, 57.5, 35]], atol=1e-4)


@pytest.mark.parametrize("rule", ["corners", "ellipse"])
def test_each_box_rule_is_tight_on_its_own_shape(rule):
    y, x = np.mgrid[:200, :200] + 0.5
    reach = (np.hypot if rule == "ellipse" else np.maximum)(abs(x - 90) / 50, abs(y - 110) / 20)
    sample = ex.Sample(np.zeros((200, 200, 3)), mask=reach <= 1, boxes=[[40, 90, 140, 130]])
    for epoch in range(5):
        out = run(ex.Affine(180, (0.8, 1.1), 15, box_rule=rule), sample=sample, epoch=epoch)
        np.testing.assert_allclose(out.boxes[0], bounds(out.mask == 1), atol=1.7)


def test_scale_jitter_shrinks_into_the_corner_or_crops():
    small = run(ex.ScaleJitter(60, 60, 0.5, 0.5))
    np.testing.assert_allclose(small.image[:20, :30], bilinear(IMAGE, 20, 30), atol=ROUNDING)
    assert (small.mask != 255).sum() == 20 * 30
    large = run(ex.ScaleJitter(60, 60, 3, 3), sample=ex.Sample(IMAGE), training=False)
    np.testing.assert_allclose(large.image, bilinear(IMAGE, 120, 180)[30:90, 60:120], atol=ROUNDING)


def test_box_crop_always_keeps_enough_of_a_box():
    sample = painted(300, 400, [350, 20, 380, 60])
    shares = [
        (run(ex.BoxCrop(50, 50, 0.6), sample=sample, epoch=epoch).mask == 1).sum() / (30 * 40)
        for epoch in range(40)
    ]
    assert 0.6 <= min(shares) < 0.8 and max(shares) == 1
    too_large = run(ex.BoxCrop(10, 10, 0.9), sample=sample)
    assert (too_large.mask == 1).all()
    assert run(ex.BoxCrop(50, 50), sample=ex.Sample(IMAGE)).image.shape == (50, 50, 3)


def test_class_crop_avoids_windows_of_one_class():
    sample = painted(40, 80, [40, 0, 80, 40])

    def dominated(step):
        masks = [run(step, sample=sample, epoch=epoch).mask for epoch in range(40)]
        return sum(np.bincount(mask.ravel()).max() / mask.size > 0.75 for mask in masks)

    assert dominated(ex.ClassCrop(32, 32, 0.75)) <= 2
    assert dominated(ex.Crop(32, 32)) > 18


@pytest.mark.parametrize(
    "step",
    [ex.RandomScale(2, 2, probability=0.3), ex.Trim(4, 4, probability=0.3),
     ex.Rotate90(2, probability=0.3), ex.Affine((20, 20), probability=0.3)],
)  # fmt: skip
def test_a_probability_is_how_often_a_step_happens(step):
    unchanged = [np.array_equal(run(step, epoch=epoch).image, IMAGE) for epoch in range(100)]
    assert 58 <= sum(unchanged) <= 82


def test_remap_labels_sends_unlisted_ids_to_the_default():
    sample = ex.Sample(np.zeros((1, 6, 3)), mask=[[-1, 0, 7, 8, 255, 26001]])

    def remapped(*arguments):
        return run(ex.RemapLabels(*arguments), sample=sample).mask[0].tolist()

    assert remapped({7: 0, 8: 1}) == [255, 255, 0, 1, 255, 255]
    assert remapped({-1: 4, 26001: 2, 10**6: 3}, 9) == [4, 9, 9, 9, 9, 2]


def test_only_the_output_has_a_longest_side():
    panorama = ex.Sample(np.full((2, 20000, 3), 7, np.uint8))
    assert (run(ex.Flip(), ex.Resize(4, 100), sample=panorama).image == 7).all()


@pytest.mark.parametrize(
    ("step", "message"),
    [(ex.Trim(60, 0), "Trim would leave no pixels"), (ex.ResizeShorter(16000), "over 16384")],
)
def test_an_impossible_size_is_refused_with_the_samples_name(step, message):
    with pytest.raises(ex.ExplorerError, match=f"cat.png.*{message}"):
        run(step, sample=ex.Sample(IMAGE, name="cat.png"))
