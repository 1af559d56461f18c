"""Steps within steps, policies, borders and the other warps."""

from collections import Counter

import numpy as np
import pytest
from PIL import Image, ImageEnhance, ImageOps
from scipy import ndimage

import explorer as ex
from explorer.engine.preview import preview
from tests.core.support import (
    ROUNDING,
    assert_exports_its_preview,
    bounds,
    mixed_samples,
    painted,
    photo,
)

SAMPLE = painted(40, 60, [10, 8, 30, 28])


def draws(steps, sample=SAMPLE, count=40, **options):
    return [preview(ex.Pipeline(steps), sample, epoch=n, **options)[-1] for n in range(count)]


def test_one_of_takes_any_step_as_often_as_its_weight_says_and_tells_which():
    inner = ex.Sequence([ex.Flip(1), ex.Crop(40, 30, (0, 0))])
    choice = ex.OneOf([ex.Resize(20, 30), ex.Gamma(2, 2, enabled=False), inner], [3, 9, 1])
    found = Counter(
        (tuple(s.drawn), s.size, len(s.sample.boxes)) for s in draws([choice], count=200)
    )
    assert found.keys() == {(("Resize",), (20, 30), 1), (("Flip", "Crop"), (40, 30), 0)}
    assert found[("Resize",), (20, 30), 1] == pytest.approx(150, abs=20)


def test_a_sequence_happens_whole_or_not_at_all():
    stages = draws([ex.Sequence([ex.Flip(1), ex.Flip(0, 1)], probability=0.5)])
    assert {tuple(stage.boxes[0]) for stage in stages} == {(10, 8, 30, 28), (30, 12, 50, 32)}


@pytest.mark.parametrize("step", [ex.Flip, ex.Crop])
def test_a_step_ends_at_its_epoch_and_draws_the_same_until_then(step):
    arguments = (1,) if step is ex.Flip else (30, 30)
    plain, ending = (draws([step(*arguments, until_epoch=n)], count=4) for n in (None, 2))
    expected = [stage.boxes.tolist() for stage in plain[:2]] + [SAMPLE.boxes.tolist()] * 2
    assert [stage.boxes.tolist() for stage in ending] == expected != expected[2:] * 2


@pytest.mark.slow
def test_views_share_a_sample_and_differ_in_their_draws(tmp_path):
    crop = [ex.RandomResizedCrop(16, 16)]
    views = ex.Views({"one": crop, "two": crop, "small": [ex.Resize(8, 8)]})
    pipeline, data = ex.Pipeline([views, ex.Normalize()], shuffle=False), ex.load(mixed_samples(2))
    (batch,), result = pipeline.dataset(data), pipeline.apply(data[0])
    assert ex.Pipeline.from_dict(pipeline.to_dict()) == pipeline
    assert not np.array_equal(result.views["one"].image, result.views["two"].image)
    small = ex.Pipeline([ex.Resize(8, 8), ex.Normalize()]).apply(data[0])
    np.testing.assert_allclose(batch["views"]["small"]["image"][0], small.image, atol=1e-5)
    np.testing.assert_allclose(batch["views"]["small"]["boxes"][0], small.boxes, atol=1e-4)
    np.testing.assert_allclose(
        batch["views"]["two"]["image"][0], result.views["two"].image, atol=1e-5
    )


def nested(depth):
    return ex.Flip() if depth == 0 else ex.OneOf([nested(depth - 1)])


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: nested(7), "nested over 6 deep"),
        (lambda: ex.Sequence([]), "no steps"),
        (lambda: ex.Views({}), "no view"),
        (lambda: ex.OneOf([ex.Normalize()]), "no normaliser"),
        (lambda: ex.OneOf([ex.Flip()], [1, 2]), "2 numbers for 1 steps"),
        (lambda: ex.OneOf([ex.Flip()], [0]), "all 0"),
        (lambda: ex.Pipeline([ex.Views.example(), ex.Flip()]), "only Normalize may follow"),
        (lambda: ex.RandAugment(magnitude=11, ops="timm"), "give 0 to 10"),
        (lambda: ex.Normalize(until_epoch=3), "Unset until_epoch"),
        (lambda: ex.Affine(height=9), "Set both"),
        (lambda: ex.ResizeShorter(9, largest=8), "below size"),
    ],
)
def test_an_impossible_choice_is_named(make, message):
    with pytest.raises(ex.ExplorerError, match=message):
        make()


def test_each_op_of_rand_augment_is_pillows():
    image = Image.fromarray(photo(48, 64) // 2 + 40)

    def signed(change):
        return [change(sign) for sign in (-1, 1)]

    def moved(*terms):
        return image.transform(image.size, Image.AFFINE, terms, Image.NEAREST)

    enhancers = {
        name: getattr(ImageEnhance, name.title())
        for name in ("brightness", "color", "contrast", "sharpness")
    }
    expected = {
        **{n: signed(lambda s, e=e: e(image).enhance(1 + s * 0.45)) for n, e in enhancers.items()},
        "identity": [image],
        "posterize": [ImageOps.posterize(image, 6)],
        "solarize": [ImageOps.solarize(image, 127.5)],
        "auto contrast": [ImageOps.autocontrast(image)],
        "equalize": [ImageOps.equalize(image)],
        "rotate": signed(lambda s: image.rotate(15 * s)),
        "shear x": signed(lambda s: moved(1, 0.15 * s, 0, 0, 1, 0)),
        "shear y": signed(lambda s: moved(1, 0, 0, 0.15 * s, 1, 0)),
        "translate x": signed(lambda s: moved(1, 0, 14 * s, 0, 1, 0)),
        "translate y": signed(lambda s: moved(1, 0, 0, 0, 1, 10 * s)),
    }
    step = ex.RandAugment(1, 15, interpolation="nearest")
    stages = draws([step], ex.Sample(np.asarray(image)), 90)
    assert {stage.drawn[0] for stage in stages} == expected.keys()
    for stage in stages:
        errors = [np.abs(stage.sample.image - np.asarray(e)) for e in expected[stage.drawn[0]]]
        assert min((error > 2).mean() for error in errors) < 0.01, stage.drawn


@pytest.mark.slow
def test_nested_steps_and_policies_are_exported_as_previewed(tmp_path):
    mixers = ex.OneOf([ex.MixUp(), ex.CutMix()], [1, 2], probability=0.8)
    steps = [ex.Resize(32, 32, until_epoch=4), ex.TrivialAugment(), mixers]
    pipeline = ex.Pipeline(steps, label_smoothing=0.1)
    path = assert_exports_its_preview(pipeline, ex.load(mixed_samples(3)), tmp_path / "mine")
    with pytest.warns(ex.ExplorerWarning) as said:
        assert ex.Pipeline.load(path) == pipeline
        (path / "recipe.py").write_text(
            (path / "recipe.py").read_text().replace("until(4)", "until(5)")
        )
        ex.Pipeline.load(path)
    assert len(said) == 1


@pytest.mark.parametrize(
    ("border", "mode"), [("reflect", "reflect"), ("symmetric", "symmetric"), ("repeat", "edge")]
)
def test_a_border_is_numpys(border, mode):
    sample = ex.Sample(photo(5, 6), mask=photo(5, 6)[..., 0], boxes=[[1, 1, 3, 3]])
    result = ex.Pipeline([ex.Pad(25, 12, border=border)]).apply(sample)
    np.testing.assert_array_equal(result.image, np.pad(sample.image, [(10,), (3,), (0,)], mode))
    np.testing.assert_array_equal(result.mask, np.pad(sample.mask, [(10,), (3,)], mode))
    assert result.boxes.tolist() == [[4, 11, 6, 13]]


def test_a_turn_with_a_reflecting_border_is_scipys():
    image = photo(32, 32)
    result = ex.Pipeline([ex.Affine((30, 30), border="reflect")]).apply(ex.Sample(image))
    expected = ndimage.rotate(image.astype(float), 30, reshape=False, order=1, mode="mirror")
    np.testing.assert_allclose(result.image, expected, atol=ROUNDING)


def test_affine_takes_its_result_from_the_middle_of_a_larger_canvas():
    result = ex.Pipeline([ex.Affine(height=20, width=40)]).apply(SAMPLE)
    np.testing.assert_array_equal(result.image, SAMPLE.image[10:30, 10:50])


@pytest.mark.parametrize(
    "step",
    [ex.Perspective(fit="shrink"), ex.Elastic(alpha=300), ex.Elastic("lens", distortion=(0.5, 1))],
    ids=["perspective", "smooth", "lens"],
)
def test_a_distorted_box_goes_around_its_pixels(step):
    stages = draws([step], count=10)
    for stage in stages:
        np.testing.assert_allclose(bounds(stage.sample.mask == 1), stage.boxes[0], atol=1.1)
    assert max(np.abs(stage.boxes - SAMPLE.boxes).max() for stage in stages) > 1


def test_smooth_noise_is_as_strong_as_simards():
    rows = np.tile(np.arange(200, dtype=np.float32)[:, None], 200)
    stages = draws([ex.Elastic(alpha=100, sigma=6)], ex.Sample(rows), 4)
    noise = np.random.default_rng(0).uniform(-1, 1, (600, 600))
    moves = [(stage.sample.image[..., 0] - rows)[20:-20, 20:-20] for stage in stages]
    assert np.std(moves) == pytest.approx(100 * ndimage.gaussian_filter(noise, 6).std(), rel=0.15)


def test_iou_crop_keeps_a_centre_or_does_not_crop_and_zoom_out_keeps_all():
    stages = draws([ex.IoUCrop()], count=100)
    assert 10 < sum(stage.size == (40, 60) for stage in stages) < 50
    for stage in stages:
        (height, width), centre = stage.size, stage.matrix @ [20, 18, 1]
        assert 0 < centre[0] < width and 0 < centre[1] < height and 0.5 <= width / height <= 2
    stages = draws([ex.ZoomOut(2, 3, probability=1)], count=10)
    assert all(80 <= s.size[0] <= 120 and (s.sample.mask == 1).sum() == 400 for s in stages)


def test_the_shorter_side_is_drawn_from_a_list():
    sizes = {stage.size[0] for stage in draws([ex.ResizeShorter(16, largest=33, multiple=8)])}
    assert sizes == {16, 24, 32}
    assert ex.Pipeline([ex.Resize(30, 30, fit="inside")]).apply(SAMPLE).image.shape == (20, 30, 3)


def test_settings_of_the_published_recipes():
    data = ex.load(mixed_samples(3))
    settings = {
        "zero_padding": True,
        "label_smoothing": 0.3,
        "min_size": 999,
        "filter_boxes": "train",
    }
    pipeline = ex.Pipeline([ex.Pad(128, 128, "top_left"), ex.Normalize(0.5, 0.1)], **settings)
    trained, tested = (pipeline.apply(data[0], training=t, data=data) for t in (True, False))
    assert not trained.image[-1].any() and trained.image[0, 0].all()
    np.testing.assert_allclose(
        [trained.soft_label, tested.soft_label], [[0.8, 0.1, 0.1], [1, 0, 0]]
    )
    assert (len(trained.boxes), len(tested.boxes)) == (0, len(data[0].boxes))
