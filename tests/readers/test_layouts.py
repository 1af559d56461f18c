"""Which files are photographs, which are their masks, and what the folders mean."""

import numpy as np
import pytest

import explorer as ex
from tests.readers.scenes import blocks, kinds, noise, put

# An image's path, and its mask's; {} is the sample's number.
PAIRS = [
    ("images/{}.jpg", "masks/{}.png"),
    ("train/{}.jpg", "train_masks/{}_mask.gif"),
    ("train/{}.png", "trainannot/{}.png"),
    ("{}.jpg", "{}.png"),
    ("{}_sat.jpg", "{}_mask.png"),
    ("case_{0}/scan_{0}.tif", "case_{0}/scan_{0}_mask.tif"),
    ("{}/image.png", "{}/label.png"),
    ("a/{}.png", "b/{}.png"),
    ("img/img_{}.jpg", "seg/seg_00{}.png"),
    ("training/images/2{}_training.tif", "training/1st_manual/2{}_manual1.gif"),
    ("Images/Image_0{}L.jpg", "Masks/Image_0{}L_1stHO.png"),
    ("image_2/um_00000{}.png", "gt_image_2/um_road_00000{}.png"),
    ("ISIC_Input/ISIC_{}.jpg", "ISIC_GroundTruth/ISIC_{}_Segmentation.png"),
    ("701_StillsRaw_full/f{}.png", "LabeledApproved_full/f{}_L.png"),
    ("img_dir/train/{}.jpg", "ann_dir/train/{}.png"),
    ("JPEGImages/480p/clip{}/0.jpg", "Annotations/480p/clip{}/0.png"),
    ("Tile {}/images/part.jpg", "Tile {}/masks/part.png"),
    ("segmentation/train/{}.png", "segmentation/train_labels/{}.png"),
    ("train/mask-{}_png.rf.0a1f.png", "train/mask-{}_png.rf.0a1f_mask.png"),
    ("images/{}.jpg", "masks/{}.jpg.png"),
    ("leftImg8bit/val/ulm/ulm_{}_leftImg8bit.png", "gtFine/val/ulm/ulm_{}_gtFine_labelIds.png"),
]


@pytest.mark.parametrize(("image", "mask"), PAIRS)
def test_each_image_finds_its_own_mask(tmp_path, image, mask):
    for number in (1, 2, 3):
        put(tmp_path / image.format(number), noise(seed=number))
        put(tmp_path / mask.format(number), blocks(0, number + 1))
    data = ex.load(tmp_path)
    assert [record.name for record in data.records] == [image.format(n) for n in (1, 2, 3)]
    assert [sample.mask.max() for sample in data] == [2, 3, 4]
    assert data.problems == []


def test_plain_photographs_and_noisy_masks_pair_by_their_folders(tmp_path):
    ids = np.random.default_rng(0).integers(0, 200, (24, 32), np.uint8)
    put(tmp_path / "images/a.png", blocks([9, 80, 9]))
    put(tmp_path / "masks/a.png", ids)
    np.testing.assert_array_equal(ex.load(tmp_path)[0].mask, ids)


def test_a_stray_mask_never_takes_another_image(tmp_path):
    for name in ("train/images/1", "train/images/2", "train/images/7", "val/images/1"):
        put(tmp_path / f"{name}.jpg")
    masks = {"train/masks/1": 2, "train/masks/2": 3, "train/masks/7_2": 4, "val/masks/1": 5}
    for name, id in {**masks, "val/masks/7": 6}.items():
        put(tmp_path / f"{name}.png", blocks(0, id))
    data = ex.load(tmp_path)
    assert [None if sample.mask is None else sample.mask.max() for sample in data] == [
        2,
        3,
        None,
        5,
    ]
    assert sorted((problem.kind, problem.file) for problem in data.problems) == [
        ("missing_mask", "train/images/7.jpg"),
        ("unused_mask", "train/masks/7_2.png"),
        ("unused_mask", "val/masks/7.png"),
    ]


def test_a_test_split_without_masks_stays_and_previews_do_not(tmp_path):
    for name in ("train/1", "train/2", "test/3", "test/4", "Visualization/1", "docs/logo"):
        put(tmp_path / f"{name}.jpg")
    for number in (1, 2):
        put(tmp_path / f"train_masks/{number}.png", blocks(0, 255))
    data = ex.load(tmp_path)
    assert [record.split for record in data.records] == ["train", "train", "test", "test"]
    assert [(problem.kind, problem.file) for problem in data.problems] == [("missing_mask", "test")]
    assert any("docs/logo.jpg" in note for note in data.notes)


def test_masks_that_match_nothing_are_not_taken_for_a_class(tmp_path):
    put(tmp_path / "images/a.jpg")
    put(tmp_path / "masks/b.png", blocks(0, 1))
    data = ex.load(tmp_path)
    assert (len(data), data.format, kinds(data)) == (1, "images", ["unused_mask"])
    with pytest.raises(ex.ExplorerError, match="No mask in"):
        ex.load(tmp_path, masks="masks")


def test_images_and_masks_can_be_named(tmp_path):
    put(tmp_path / "set/left/a.jpg")
    put(tmp_path / "set/right/a.jpg")
    put(tmp_path / "elsewhere/one/a.png", blocks(0, 3))
    put(tmp_path / "elsewhere/two/a.png", blocks(0, 4))
    by_argument = ex.load(tmp_path / "set", images="left", masks=tmp_path / "elsewhere/two")
    by_glob = ex.load(tmp_path / "set/l*/*.JPG", masks=tmp_path / "elsewhere/t*/*.png")
    for data in (by_argument, by_glob):
        assert [(sample.name, sample.mask.max()) for sample in data] == [("left/a.jpg", 4)]


CLASS_LAYOUTS = {
    "plain": {"cat": "cat", "dog": "dog"},
    "splits": {"train/cat": "cat", "Training2/dog": "dog", "valid/dog": "dog"},
    "a class called train": {"bus": "bus", "train": "train"},
    "and inside a split": {"train/bus": "bus", "train/train": "train", "test/train": "train"},
    "face masks": {"with_mask": "with_mask", "without_mask": "without_mask"},
    "mask and no mask": {"mask": "mask", "face": "face"},
    "unpacked twice": {"seg_train/seg_train/sea": "sea", "seg_test/seg_test/ice": "ice"},
    "images inside": {"train/n01/images": "n01", "train/n02/images": "n02", "val/images": None},
    "splits inside": {"cat/train": "cat", "cat/test": "cat", "dog/train": "dog", "dog/test": "dog"},
    "unlabelled test": {"set/train/cat": "cat", "set/train/dog": "dog", "set/test": None},
    "nested": {"all/cat/young": "cat", "all/cat/old": "cat", "all/dog": "dog"},
    "a stray folder": {"pets/cat": "cat", "pets/dog": "dog", "docs": None},
    "test data": {"test_data/train/a": "a", "test_data/val/b": "b"},
}


@pytest.mark.parametrize("layout", CLASS_LAYOUTS)
def test_folders_name_the_classes(tmp_path, layout):
    labels = CLASS_LAYOUTS[layout]
    for folder in labels:
        put(tmp_path / folder / "1.jpg")
    data = ex.load(tmp_path)
    assert data.classes == sorted(set(labels.values()) - {None})
    found = {r.name[:-6]: None if r.label is None else data.classes[r.label] for r in data.records}
    assert found == labels
    assert kinds(data) == ["missing_label"] * list(labels.values()).count(None)


def test_split_folders_alone_are_not_classes(tmp_path):
    for folder in ("Test", "training", "valid"):
        put(tmp_path / folder / "1.jpg")
    data = ex.load(tmp_path)
    assert (data.has_label, data.splits) == (False, ["train", "val", "test"])
    assert [record.index for record in ex.load(tmp_path, split="Validation").records] == [1]
    with pytest.raises(ex.ExplorerError, match="It has: train, val, test"):
        ex.load(tmp_path, split="extra")


def test_globs_ignore_case_and_take_brackets_as_they_are(tmp_path):
    for name in ("a.jpg", "b.JPG", "c.png", "sub/d.jpg", "._e.jpg"):
        put(tmp_path / "[2024]" / name, format="JPEG")
    names = [
        [r.name for r in ex.load(f"{tmp_path}/[2024]/{g}").records] for g in ("*.jpg", "**/*.jpg")
    ]
    assert names == [["a.jpg", "b.JPG"], ["a.jpg", "b.JPG", "sub/d.jpg"]]
    assert len(ex.load(tmp_path / "[2024]/c.png")) == 1


@pytest.mark.parametrize(
    ("source", "settings", "message"),
    [
        ("absent", {}, "does not exist"),
        ("empty", {}, "holds no images"),
        ("*.bmp", {}, "holds no images"),
        ("set.zip", {}, "Unpack it"),
        ("table.csv", {}, "needs a column of images"),
        (".", {"format": "coco"}, "holds no coco data"),
        (".", {"format": "widerface"}, "Use one of: 'coco'"),
        (".", {"box_format": "xxyy"}, "Use one of: 'xyxy'"),
        (".", {"images": "absent"}, "given as images"),
        (".", {"mask255": "ignore"}, "no setting 'mask255'"),
        (".", {"classes": 3}, "a list of names"),
    ],
)
def test_wrong_input_says_what_to_do(tmp_path, source, settings, message):
    (tmp_path / "empty").mkdir()
    put(tmp_path / "a.jpg")
    put(tmp_path / "set.zip", b"PK\3\4")
    put(tmp_path / "table.csv", "city,size\nUlm,large\n")
    with pytest.raises(ex.ExplorerError, match=message):
        ex.load(tmp_path / source, **settings)


def test_cityscapes_extra_images_are_a_split_of_their_own(tmp_path):
    for split, kind in {"train": "gtFine", "train_extra": "gtCoarse", "val": "gtFine"}.items():
        put(tmp_path / f"leftImg8bit/{split}/ulm/ulm_{len(split)}_leftImg8bit.png")
        put(tmp_path / f"{kind}/{split}/ulm/ulm_{len(split)}_{kind}_labelIds.png", blocks(7, 26))
    data = ex.load(tmp_path)
    assert [record.split for record in data.records] == ["train", "val", "train_extra"]
    assert (len(ex.load(tmp_path, split="train")), data.problems) == (1, [])


def test_a_bare_glob_is_sought_in_the_source_too(tmp_path, monkeypatch):
    for name in ("set/a_LR.png", "set/a_HR.png", "work/other.png"):
        put(tmp_path / name)
    monkeypatch.chdir(tmp_path / "work")
    assert [r.name for r in ex.load(tmp_path / "set", images="*_LR.png").records] == ["a_LR.png"]
