"""Shrink: against Pillow, and the cache that holds its result."""

from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

import explorer as ex
from explorer.exporting.writing import import_export
from tests.core.support import ROUNDING, assert_exports_its_preview, exported, painted, photo

SIZES = {(300, 410): (73, 100), (390, 250): (100, 64), (60, 90): (60, 90)}


@pytest.fixture
def photos(tmp_path):
    for kind in ("images", "masks"):
        (tmp_path / "data" / kind).mkdir(parents=True)
    for number, size in enumerate(SIZES):
        image = photo(*size, number)
        Image.fromarray(image).save(tmp_path / f"data/images/{number}.jpg")
        Image.fromarray(image[..., 0] // 64).save(tmp_path / f"data/masks/{number}.png")
    return ex.load(tmp_path / "data")


@pytest.mark.parametrize(("size", "shrunk"), SIZES.items())
def test_it_gives_pillows_bytes_and_never_enlarges(size, shrunk):
    image = photo(*size)
    result = ex.Pipeline([ex.Shrink(100)]).apply(ex.Sample(image)).image
    expected = np.asarray(Image.fromarray(image).resize(shrunk[::-1], Image.BILINEAR))
    assert (result == result.round()).all()
    assert np.abs(result - expected).max() <= (size != shrunk)


def test_later_steps_see_only_its_result_and_targets_follow():
    sample, zoom = painted(200, 400, (40, 80, 120, 160)), ex.Resize(100, 200)
    small = ex.Pipeline([ex.Shrink(100)]).apply(sample)
    both = ex.Pipeline([ex.Shrink(100), zoom]).apply(sample)
    assert small.boxes.tolist() == [[10, 20, 30, 40]]
    assert (small.mask == painted(50, 100, (10, 20, 30, 40)).mask).all()
    np.testing.assert_allclose(both.image, ex.Pipeline([zoom]).apply(small).image, atol=ROUNDING)


def test_it_comes_first():
    ex.Pipeline([ex.Flip(enabled=False), ex.Shrink(9)])
    with pytest.raises(ex.ExplorerError, match="Move it before Flip"):
        ex.Pipeline([ex.Flip(), ex.Shrink(9)])
    with pytest.raises(ex.ExplorerError, match="no normaliser, Shrink"):
        ex.OneOf([ex.Shrink(9)])
    with pytest.raises(ex.ExplorerError, match="Unset until_epoch"):
        ex.Shrink(9, until_epoch=3)


@pytest.mark.slow
def test_a_disk_cache_holds_the_small_planes_of_each_size_apart(photos, tmp_path):
    def cached_bytes():
        return sum(path.stat().st_size for path in tmp_path.glob("cache/decoded/*/*"))

    for side, pixels in [(100, 73 * 100 + 100 * 64 + 60 * 90), (50, 37 * 50 + 50 * 32 + 33 * 50)]:
        before, pipeline = cached_bytes(), ex.Pipeline([ex.Shrink(side), ex.Flip()], batch_size=1)
        assert_exports_its_preview(pipeline, photos, tmp_path / "p.py", cache=tmp_path / "cache")
        assert 0 < cached_bytes() - before - 4 * pixels < 6 * 60  # each file has a head and a tail


@pytest.mark.slow
@pytest.mark.exhaustive(ci_cases=0)
def test_a_cached_mosaic_needs_no_file_again_and_is_the_preview(photos, tmp_path):
    pipeline = ex.Pipeline([ex.Shrink(100), ex.Mosaic(64, 64)], fast_jpeg=True, cache="memory")
    dataset = import_export(assert_exports_its_preview(pipeline, photos, tmp_path / "p"))
    batches = dataset.make_dataset()
    first = next(iter(batches))
    for path in photos.root.glob("*/*"):
        path.unlink()
    assert not np.array_equal(next(iter(batches))["image"], first["image"])


def test_boxes_find_their_way_back_to_the_full_size(tmp_path):
    sample = painted(200, 400, (40, 80, 120, 160))
    pipeline = ex.Pipeline([ex.Shrink(100), ex.Resize(64, 64, fit="pad")])
    module = exported(replace(pipeline, geometry=True), ex.load([sample]), tmp_path)
    (batch,) = module.make_dataset()
    back = module.boxes_to_source(batch["boxes"], batch["geometry"])
    np.testing.assert_allclose(back[0], sample.boxes, atol=1e-3)
