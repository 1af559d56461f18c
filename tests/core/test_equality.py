"""What you see is what you train on: random pipelines, previewed and exported."""

import subprocess
import sys
import warnings

import numpy as np
import pytest
from PIL import Image

import explorer as ex
from tests.core.support import (
    assert_exports_its_preview,
    assert_matches_preview,
    dealt_pipelines,
    mixed_samples,
    photo,
)

pytestmark = pytest.mark.filterwarnings("ignore:Images come out in unequal sizes")
PRECISIONS = ["float32", "mixed_float16", "mixed_bfloat16", "uint8"]


@pytest.fixture(scope="module")
def data():
    return ex.load(mixed_samples())


def check_export(pipeline, data, folder, training=True, name="package", **options):
    return assert_exports_its_preview(pipeline, data, folder / "out" / name, training, **options)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("number", "steps"), list(enumerate(dealt_pipelines(10, 0))), ids=range(10)
)
def test_an_export_equals_its_preview_and_passes_ruff(number, steps, data, tmp_path):
    normalises = any(step.stage == "output" for step in steps)
    pipeline = ex.Pipeline(
        steps,
        PRECISIONS[number % (3 if normalises else 4)],
        seed=number,
        fill=[0, 114, (1, 2, 3)][number % 3],
        min_visibility=number % 2 * 0.3,
        drop_flags=["crowd"] * (number % 5 == 0),
    )
    name = ["pipeline.py", "package"][number % 2]
    path = check_export(
        pipeline, data, tmp_path, number % 4 != 2, name, cache=number % 3 == 1, split="all"
    )
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        assert ex.Pipeline.load(path) == pipeline
    ruff = [sys.executable, "-m", "ruff", "check", "--isolated", "--no-cache", "--line-length=100"]
    for rules in ([], ["--select=E,F,W,I,B,UP,SIM,C4"]):
        done = subprocess.run([*ruff, *rules, tmp_path / "out"], capture_output=True, text=True)
        assert done.returncode == 0, done.stdout


def test_the_comparison_fails_on_a_batch_that_lost_its_boxes():
    sample = ex.Sample(photo(8, 8), boxes=[[1, 1, 5, 5]], labels=[0])
    batch = {"image": [sample.image], "boxes": [sample.boxes], "labels": [sample.labels]}
    assert_matches_preview(batch, 0, sample)
    with pytest.raises(KeyError):
        assert_matches_preview({"image": batch["image"]}, 0, sample)


@pytest.mark.slow
def test_a_cached_mask_takes_ids_beyond_a_byte(tmp_path):
    steps = [ex.RemapLabels({0: 300, 1: -1}), ex.Pad(128, 128), ex.Affine(20)]
    data = ex.load(mixed_samples(2))
    for number, chosen in enumerate([steps, steps[1:]]):
        check_export(ex.Pipeline(chosen, ignore_id=-7), data, tmp_path / str(number), cache=True)


@pytest.mark.parametrize("interpolation", ["bilinear", "nearest"])
@pytest.mark.slow
def test_a_compiled_warp_equals_the_previews(interpolation, tmp_path):
    """Large and sharp, so that one rounding step in a coordinate would show."""
    noise = np.random.default_rng(0).integers(0, 2, (700, 1500, 3), np.uint8) * 255
    data = ex.load([ex.Sample(noise, mask=noise[..., 0] // 255)])
    turn = ex.Affine(40, scale=(0.7, 1.3), interpolation=interpolation)
    steps = [ex.Pad(720, 1600), turn, ex.Crop(690, 1400), ex.Flip()]
    check_export(ex.Pipeline(steps, fill=114), data, tmp_path)


@pytest.fixture(scope="module")
def jpegs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("jpegs")
    for orientation in range(1, 9):
        exif = Image.Exif()
        exif[0x0112] = orientation if orientation % 3 else 1
        image = Image.fromarray(photo(160 + orientation, 256 - 8 * orientation, orientation))
        image.save(folder / f"{orientation}.jpg", exif=exif)
    Image.fromarray(photo(128, 128)).save(folder / "plain.png")
    return ex.load(folder)


@pytest.mark.parametrize(
    ("fast_jpeg", "cache"), [(False, False), (True, False), (True, "memory"), (True, "disk")]
)
@pytest.mark.slow
@pytest.mark.exhaustive(ci_cases=2)
def test_decoding_only_a_window_changes_nothing(fast_jpeg, cache, jpegs, tmp_path):
    pipeline = ex.Pipeline([ex.Rotate90(), ex.RandomResizedCrop(24, 24)], fast_jpeg=fast_jpeg)
    check_export(pipeline, jpegs, tmp_path, cache=tmp_path / "cache" if cache == "disk" else cache)


def test_fast_jpeg_gives_pillows_reduced_pixels(tmp_path):
    Image.fromarray(photo(160, 240)).save(tmp_path / "a.jpg")
    reduced = Image.open(tmp_path / "a.jpg")
    reduced.draft("RGB", (60, 40))
    sample, steps = ex.load(tmp_path)[0], [ex.Resize(40, 60)]
    np.testing.assert_array_equal(ex.Pipeline(steps, fast_jpeg=True).apply(sample).image, reduced)
    assert np.abs(ex.Pipeline(steps).apply(sample).image - np.asarray(reduced)).max() > 2


@pytest.mark.parametrize(
    "name", ["coco_tiny", "carvana", "voc_labelme_masks", "imagenet_folders", "exif_orientation"]
)
@pytest.mark.slow
@pytest.mark.exhaustive(ci_cases=1)
def test_real_datasets_train_on_what_the_preview_shows(name, shared, tmp_path):
    steps = [ex.RandomScale(0.4, 0.6), ex.Crop(200, 260), ex.Flip(), ex.Gamma(0.8, 1.25)]
    check_export(ex.Pipeline(steps), ex.load(shared / "datasets" / name), tmp_path)
