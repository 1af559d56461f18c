"""Each preset on its sample data, against Pillow's decoding and NumPy."""

from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

import explorer as ex
from explorer.bundled import sample_data
from explorer.engine.preview import preview
from tests.core.reference import bilinear, nearest, source_window, with_coordinates
from tests.core.support import ROUNDING, assert_matches_preview

MEAN, STD = np.array([0.485, 0.456, 0.406]), np.array([0.229, 0.224, 0.225])


def opened(name):
    """The preset, its data, and the first image as Pillow decodes it."""
    data = ex.load(sample_data(name))
    image = np.asarray(Image.open(data.root / data.records[0].name).convert("RGB"))
    return ex.preset(name), data, image


def window_of(pipeline, image, epoch):
    """The drawn window, read from a mask of coordinates that goes through the same geometry."""
    steps = [step for step in pipeline.steps if step.stage == "geometry"]
    sample = ex.Sample(image, mask=with_coordinates(*image.shape[:2]))
    mask = ex.Pipeline(steps).apply(sample, epoch=epoch).mask
    top, left, bottom, right = source_window(mask, image.shape[1])
    direction = 1 if mask[0, 0] < mask[0, -1] else -1
    return lambda pixels: pixels[top:bottom, left:right][:, ::direction]


def test_detection():
    pipeline, data, image = opened("detection")
    batch = next(iter(pipeline.dataset(data, split="all", training=False, batch_size=1)))
    assert image.shape[:2] == (512, 512) and batch["image"].dtype == "float16"
    expected = np.pad(bilinear(image, 480, 480), [(0, 0), (0, 160), (0, 0)])
    np.testing.assert_allclose(batch["image"][0], expected, atol=ROUNDING)
    corners = data[0].boxes * 480 / 512
    xywh = np.hstack([corners[:, :2], corners[:, 2:] - corners[:, :2]])
    np.testing.assert_allclose(batch["boxes"][0], xywh, atol=1e-3)
    lefts = {round(float(pipeline.apply(data[0], epoch=n).boxes[0, 0]), 1) for n in range(10)}
    assert lefts == {round(float(x), 1) for x in (corners[0, 0], 640 - corners[0, 2])}


def test_cityscapes():
    pipeline, data, image = opened("cityscapes")
    label_ids = np.asarray(Image.open(data.root / data.records[0].mask.path))
    table = np.full(256, 255)
    table[[7, 8, 11, 12, 13, 17, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 31, 32, 33]] = range(19)
    for epoch in range(4):
        out, window = pipeline.apply(data[0], epoch=epoch), window_of(pipeline, image, epoch)
        np.testing.assert_array_equal(out.mask, table[window(label_ids)])
        source = window(image) / 255
        exponent = out.draws["balanced_gamma"]["gamma"]
        assert out.mask.shape == (512, 512) and 0.663 < exponent < 1.509
        np.testing.assert_allclose(out.image, 255 * source**exponent, atol=ROUNDING)
    remap, flip, crop, gamma = pipeline.steps
    combined = replace(
        pipeline, steps=[remap, ex.Trim(8, 8), flip, crop, gamma, ex.GroupNormalize(3)]
    )
    np.testing.assert_allclose(combined.apply(data[0]).image.std((0, 1), float), 1, atol=1e-3)


def test_imagenet():
    pipeline, data, image = opened("imagenet")
    batch = next(iter(pipeline.dataset(data, split="train", training=False)))
    expected = (bilinear(image, 256, 256)[16:240, 16:240] / 255 - MEAN) / STD
    np.testing.assert_allclose(batch["image"][0], expected.transpose(2, 0, 1), atol=ROUNDING / 57)
    for epoch in range(4):
        expected = (bilinear(window_of(pipeline, image, epoch)(image), 224, 224) / 255 - MEAN) / STD
        np.testing.assert_allclose(
            pipeline.apply(data[0], epoch=epoch).image, expected, atol=ROUNDING / 57
        )


@pytest.mark.parametrize("channels_first", [False, True])
def test_carvana(channels_first):
    pipeline, data, image = opened("carvana")
    batch = next(iter(pipeline.dataset(data, shuffle=False, channels_first=channels_first)))
    expected = np.pad(image, [(0, 0), (1, 1), (0, 0)]) / 255
    expected = expected.transpose(2, 0, 1) if channels_first else expected
    assert np.abs(batch["image"][0].numpy() - expected).max() < 1e-6
    is_car = np.asarray(Image.open(data.root / data.records[0].mask.path).convert("L")) > 127
    assert batch["mask"].dtype == "int32" and batch["mask"].shape == (2, 1280, 1920)
    assert np.array_equal(batch["mask"][0], np.pad(is_car, [(0, 0), (1, 1)]))


def test_hific():
    pipeline, data, image = opened("hific")
    for epoch in range(4):
        window = window_of(pipeline, image, epoch)(image)
        assert 256 / 0.952 < len(window) < 256 / 0.748
        expected = bilinear(window, 256, 256)
        np.testing.assert_allclose(
            pipeline.apply(data[0], epoch=epoch).image, expected, atol=ROUNDING
        )
    small = pipeline.apply(ex.Sample(image[:100, :100]))
    np.testing.assert_allclose(small.image, bilinear(image[:100, :100], 256, 256), atol=ROUNDING)
    batches = pipeline.dataset(str(sample_data("hific") / "*.jpg"), batch_size=3)
    assert [len(batch["image"]) for batch in batches] == [3] * (len(data) // 3)


@pytest.mark.parametrize(("name", "side", "fill"), [("yolo", 640, 114), ("segmentation", 512, 0)])
def test_the_long_recipes_letterbox_in_evaluation(name, side, fill):
    pipeline, data, image = opened(name)
    sample = ex.Sample(image[:256], mask=data[0].mask[:256])
    out = pipeline.apply(sample, training=False)
    margins = [(side // 4, side // 4), (0, 0)]
    expected = bilinear(image[:256], side // 2, side)
    expected = np.pad(expected, [*margins, (0, 0)], constant_values=fill) / 255
    levels = out.image if fill else out.image * STD + MEAN
    np.testing.assert_allclose(levels, expected, atol=ROUNDING / 255)
    mask = np.pad(nearest(sample.mask, side // 2, side), margins, constant_values=255)
    np.testing.assert_array_equal(out.mask, mask)


@pytest.mark.parametrize("name", ["yolo", "segmentation"])
@pytest.mark.slow
@pytest.mark.exhaustive(ci_cases=0)
def test_the_long_recipes_train_on_their_preview(name):
    pipeline, data, _ = opened(name)
    batch = next(iter(pipeline.dataset(data, batch_size=2, box_format="xyxy", prefetch=0)))
    for row, index in enumerate(batch["index"].numpy()):
        assert_matches_preview(batch, row, preview(pipeline, data[index], data=data)[-1].sample)
