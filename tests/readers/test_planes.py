"""Maps, paired images, bands, and masks with a folder for each class."""

import numpy as np
import pytest
import tifffile

import explorer as ex
from explorer.check import check
from tests.readers.scenes import blocks, kinds, noise, put


def depth(seed, size=(24, 32)):
    return np.random.default_rng(seed).integers(0, 60000, size, np.uint16)


def tiff(path, values, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    tifffile.imwrite(
        path, values, photometric="minisblack", **({"planarconfig": "contig"} | options)
    )


@pytest.mark.parametrize(
    ("image", "plane"),
    [
        ("{s}/rgb/{n}.jpg", "{s}/depth/{n}.png"),
        ("{s}/rgb_0000{n}.jpg", "{s}/sync_depth_0000{n}.png"),
        ("images/{s}/{n}.jpg", "depths/{s}/{n}_depth.png"),
    ],
)
def test_depth_is_found_by_its_name_in_each_scene(tmp_path, image, plane):
    for seed, (s, n) in enumerate((s, n) for s in ("hall", "yard") for n in (1, 2)):
        put(tmp_path / image.format(s=s, n=n))
        put(tmp_path / plane.format(s=s, n=n), depth(seed))
    data = ex.load(tmp_path)
    assert (len(data), data.unread, data.problems) == (4, [], [])
    assert all(np.array_equal(sample.maps["depth"], depth(sample.index)) for sample in data)
    without = ex.load(tmp_path, maps=False)
    assert (len(without), without[0].maps) == (4, {})


def test_a_map_that_is_missing_or_of_another_shape_names_its_file(tmp_path):
    for name, size in {"a": (24, 32), "b": (12, 16), "c": (24, 9), "d": None}.items():
        put(tmp_path / f"images/{name}.jpg")
        put(tmp_path / f"masks/{name}.png", blocks(0, 1, 2))
        if size:
            put(tmp_path / f"depth/{name}.png", depth(0, size))
    data = ex.load(tmp_path)
    assert sorted((p.file, p.kind) for p in data.problems) == [
        ("depth/b.png", "plane_size"),
        ("depth/c.png", "plane_size"),
        ("images/d.jpg", "missing_plane"),
    ]
    assert (len(data), data.has_masks) == (2, True)
    assert np.array_equal(data[1].maps["depth"][::2, ::2], depth(0, (12, 16)))


def test_named_maps_may_be_numpy_files_but_never_pickles(tmp_path):
    flow = np.random.default_rng(0).normal(size=(24, 32, 2))
    (tmp_path / "motion").mkdir()
    for name, values in {"a": flow, "b": np.array([{}])}.items():
        put(tmp_path / f"{name}.jpg")
        np.save(tmp_path / f"motion/{name}.npy", values)
    data = ex.load(tmp_path, maps="flow=motion/*.npy")
    assert np.array_equal(data[0].maps["flow"], flow.astype(np.float32))
    assert [problem.file for problem in data.problems] == ["motion/b.npy"]
    with pytest.raises(ex.ExplorerError, match="another key of a batch"):
        ex.load(tmp_path, maps={"mask": "motion"})


@pytest.mark.parametrize(
    ("image", "pair", "zoom"),
    [
        ("DIV2K_train_LR_bicubic/X2/000{}x2.png", "DIV2K_train_HR/000{}.png", 2),
        ("input/{}.png", "target/{}.png", 1),
        ("our485/low/{}.png", "our485/high/{}.png", 1),
    ],
)
def test_pairs_are_found_by_telling_names(tmp_path, image, pair, zoom):
    for n in range(3):
        put(tmp_path / image.format(n))
        put(tmp_path / pair.format(n), noise(24 * zoom, 32 * zoom + (n == 2), seed=n))
    data = ex.load(tmp_path)
    assert (len(data), data.schema.planes[1]) == (2, ("paired/target", "uint8", (3,), zoom))
    assert np.array_equal(data[1].paired["target"], noise(24 * zoom, 32 * zoom, seed=1))
    assert [(p.kind, p.file) for p in data.problems] == [("plane_size", pair.format(2))]


@pytest.mark.parametrize(
    "paths",
    [("low/", "medium/", "high/"), ("low_risk/", "high_risk/"), ("low/low_", "high/high_")],
)
def test_classes_called_low_and_high_are_no_pairs(tmp_path, paths):
    for path in paths:
        put(tmp_path / f"{path}1.png")
    assert len(ex.load(tmp_path).classes) == len(paths)


def test_equal_stems_alone_make_no_pairs_and_flat_targets_stay_masks(tmp_path):
    for n in range(3):
        for folder in ("one/day", "one/night", "two/input"):
            put(tmp_path / f"{folder}/{n}.png", noise(seed=n))
        put(tmp_path / f"two/target/{n}.png", blocks(0, 1))
    assert ex.load(tmp_path / "one").classes == ["day", "night"]
    assert list(ex.load(tmp_path / "one", paired={"dark": "night"})[0].paired) == ["dark"]
    assert (ex.load(tmp_path / "two").has_masks, ex.load(tmp_path / "two")[0].paired) == (True, {})
    put(tmp_path / "small/0.png", noise(12, 16))
    with pytest.raises(ex.ExplorerError, match=r"0\.png: is 16x12 .* no whole multiple"):
        ex.load(tmp_path / "two/input/0.png", paired={"target": tmp_path / "small"})


@pytest.mark.parametrize("layout", ["contig", "separate", "pages"])
def test_bands_keep_their_values(tmp_path, layout):
    values = depth(1, (6, 8, 5)) // 16
    stored = values if layout == "contig" else np.moveaxis(values, 2, 0)
    tiff(tmp_path / "a.tif", stored, planarconfig=None if layout == "pages" else layout)
    data = ex.load(tmp_path, bands="all")
    assert np.array_equal(data[0].image, values) and data.value_range == (0, 4095)
    assert (data[0].image.dtype, data.notes[0][:9]) == (np.uint16, "0 to 4095")
    chosen = ex.load(tmp_path, bands="4,0", value_range="0,10000")[0]
    assert np.array_equal(chosen.image, values[..., [4, 0]]) and chosen.value_range == (0, 10000)
    with pytest.raises(ex.ExplorerError, match=r"band 5, but a\.tif has 5 bands"):
        ex.load(tmp_path, bands=[5])


def test_nan_and_unequal_bands_name_their_files(tmp_path):
    values = np.full((6, 8, 2), -7.5, np.float32)
    tiff(tmp_path / "a.tif", values)
    values[2, 3, 1] = np.nan
    tiff(tmp_path / "b.tif", values)
    tiff(tmp_path / "c.tif", np.zeros((6, 8, 5), np.float32))
    data = ex.load(tmp_path, value_range=(-50, 0))
    assert [(p.kind, p.file) for p in data.problems] == [
        ("band_count", "c.tif"),
        ("nan_pixels", "b.tif"),
    ]
    assert data[1].image[2, 3].tolist() == [-7.5, -50]
    assert check(data, progress=False).problems == data.problems


@pytest.mark.parametrize(
    "arguments",
    [{"bands": "red"}, {"bands": []}, {"value_range": 5}, {"keypoints": 17}, {"maps": 3}],
    ids=str,
)
def test_a_malformed_argument_is_named(tmp_path, arguments):
    with pytest.raises(ex.ExplorerError, match=f"^{next(iter(arguments))} is .* Give"):
        ex.load(tmp_path, **arguments)


def test_a_folder_of_binary_masks_for_each_class_gives_one_mask(tmp_path):
    for name in "ab":
        put(tmp_path / f"images/{name}.jpg")
        put(tmp_path / f"masks/Road/{name}.png", blocks(0, 255, 255, 255))
    put(tmp_path / "masks/lane line/a.png", blocks(0, 0, 1, 0))
    data = ex.load(tmp_path)
    assert data.mask_classes == {0: "background", 1: "Road", 2: "lane line"}
    assert [sample.mask[0, ::8].tolist() for sample in data] == [[0, 1, 2, 1], [0, 1, 1, 1]]
    assert (kinds(data), data.unread) == ([], [])
    assert ex.load(tmp_path, mask_classes=["lane line"])[0].mask[0, ::8].tolist() == [0, 2, 1, 2]


def test_two_annotators_are_not_two_classes(tmp_path):
    put(tmp_path / "images/a.jpg")
    for folder in ("expert_ann", "rater_bob"):
        put(tmp_path / f"masks/{folder}/a.png", blocks(0, 255))
    assert ex.load(tmp_path).mask_classes == {0: "background", 1: "foreground"}
