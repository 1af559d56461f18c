"""`join`, `with_classes`, `select` and `folds`, on files whose pixels tell each class."""

import json
import shutil
import warnings
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import explorer as ex
from explorer.data.mask_pixels import mask_ids
from explorer.exporting.continuing import continue_export
from explorer.exporting.writing import import_export
from explorer.readers.loading import remake
from tests.core.support import column, exported, photo

pytestmark = pytest.mark.filterwarnings("ignore:As joined")
# Each class is painted in its own level of red, in the columns 4n to 4n + 4 for the nth of a list.
REDS = {"background": 0, "car": 40, "bus": 80, "dog": 120, "sky": 160}


def picture(names, seed):
    pixels = photo(8, 16, seed)
    pixels[..., 0] = 0
    for at, name in enumerate(names):
        pixels[:4, 4 * at : 4 * at + 4, 0] = REDS[name]
    return pixels


def write_coco(folder, names=("car", "bus"), count=3, seed=0, suffix="png"):
    """With polygons, so its masks are drawn."""
    (folder / "images").mkdir(parents=True, exist_ok=True)
    images, annotations = [], []
    for n in range(count):
        images.append({"id": n, "file_name": f"images/{n}.{suffix}", "height": 8, "width": 16})
        if not (file := folder / images[-1]["file_name"]).exists():
            Image.fromarray(picture(names, seed + n)).save(file)
        for at in range(len(names)):
            x = 4 * at
            shape = {"bbox": [x, 0, 4, 4], "segmentation": [[x, 0, x + 4, 0, x + 4, 4, x, 4]]}
            annotations.append({"id": len(annotations), "image_id": n, "category_id": at, **shape})
    categories = [{"id": at, "name": name} for at, name in enumerate(names)]
    content = {"images": images, "annotations": annotations, "categories": categories}
    (folder / "annotations.json").write_text(json.dumps(content))
    return ex.load(folder)


def write_masks(folder, names, form, seed=0):
    """Images with mask files, whose last row is to be ignored unless they are binary."""
    listed, ids = ["background", *names], np.zeros((8, 16), np.uint8)
    for at in range(len(names)):
        ids[:4, 4 * at : 4 * at + 4] = at + 1
    colours = [(0, 0, 0), (200, 0, 10), (0, 200, 20), (9, 9, 200)][: len(listed)]
    if form == "colour":
        mask = Image.fromarray(np.array(colours, np.uint8)[ids])
        listed = dict(zip(colours, listed, strict=True))
    elif form == "gif":
        mask = Image.fromarray(ids * 255)
    else:
        ids[-1] = 255
        mask = Image.fromarray(ids.astype(np.uint16) if form == "gray16" else ids)
        if form == "palette":
            mask.putpalette([level for level in range(256) for level in (level, 9, 255 - level)])
    for kind in ("images", "masks"):
        (folder / kind).mkdir(parents=True)
    for n in range(2):
        Image.fromarray(picture(names, seed + n)).save(folder / f"images/{n}.png")
        mask.save(folder / f"masks/{n}.{'gif' if form == 'gif' else 'png'}")
    return ex.load(folder, mask_classes=listed)


def assert_fits_its_pixels(image, mask, data, mapping):
    """Every pixel's mask class is what its red says, after `mapping`."""
    image, mask = np.asarray(image), np.asarray(mask)
    for name, red in REDS.items():
        found = set(mask[:-1][image[:-1, :, 0] == red].tolist())
        if found and (new := mapping.get(name, name)) is None:
            assert found == {data.ignore_id}
        elif found:
            assert [data.mask_classes[id_] for id_ in found] == [new]
    assert set(mask[-1].tolist()) in ({0}, {data.ignore_id})


def box_names(data):
    """For each box: the class that its pixels show, and the one that it has."""
    by_red = {red: name for name, red in REDS.items()}
    return Counter(
        (by_red[sample.image[int(box[1]), int(box[0]), 0]], data.classes[label])
        for sample in data
        for box, label in zip(sample.boxes, sample.labels, strict=True)
    )


def in_memory(labels, seed=0, **options):
    samples = [
        ex.Sample(photo(4, 4, seed + n), label=label, name=f"p{n // 2}_{n}")
        for n, label in enumerate(labels)
    ]
    return ex.load(samples, **options)


def names_in(data, split):
    return {data.records[at].name for at in data.split_range(split)}


@pytest.fixture
def pair(tmp_path):
    old = write_coco(tmp_path / "data/old")
    return old, write_coco(tmp_path / "data/new", ("dog", "car"), seed=10, suffix="tif")


# Joining


def test_classes_are_matched_by_name_and_a_class_that_one_lacks_is_said(pair):
    with pytest.warns(ex.ExplorerWarning, match=r"1 \(old\) has no labels for 1 class: dog"):
        data = ex.join(pair)
    assert data.classes == ["car", "bus", "dog"] and "as background" in data.notes[-1]
    assert data.mask_classes == {0: "background", 1: "car", 2: "bus", 3: "dog"}
    assert box_names(data) == {("car", "car"): 6, ("bus", "bus"): 3, ("dog", "dog"): 3}
    for sample in data:
        assert_fits_its_pixels(sample.image, sample.mask, data, {})
    assert len({record.index for record in data.records}) == 6
    assert pair[1].classes == ["dog", "car"] and pair[1][0].labels.tolist() == [0, 1]


def test_a_join_reads_no_pixels_and_equal_classes_need_no_warning(tmp_path, monkeypatch):
    parts = [write_coco(tmp_path / name, seed=10 * n) for n, name in enumerate("abc")]
    monkeypatch.setattr("explorer.data.decoding._decode", None)
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        data = ex.join([ex.join(parts[:2]), tmp_path / "c"])
    assert [record.name for record in data.records][::3] == [
        "images/0.png",
        "images/0.png (dataset 2)",
        "images/0.png (dataset 3)",
    ]
    assert [record.image.path for record in data.records][::3] == [
        f"{name}/images/0.png" for name in "abc"
    ]


def test_every_form_of_mask_follows_a_join_and_a_class_map(tmp_path):
    forms = {
        "gray": ["car", "sky"],
        "palette": ["sky", "bus", "car"],
        "gray16": ["dog", "car"],
        "colour": ["bus", "dog", "sky"],
        "gif": ["dog"],
    }
    parts = [write_masks(tmp_path / f, names, f, 9 * len(f)) for f, names in forms.items()]
    parts.append(write_masks(tmp_path / "other colours", ["car", "bus"], "colour"))
    mapping = {"car": "vehicle", "bus": "vehicle", "sky": None}
    joined = ex.join(parts)
    # In two steps, so that one table follows another.
    data = joined.with_classes({"bus": "car"}).with_classes({"car": "vehicle", "sky": None})
    assert data.mask_classes == {0: "background", 1: "vehicle", 2: "dog"}
    for at, sample in enumerate(data):
        assert_fits_its_pixels(sample.image, sample.mask, data, mapping)
        np.testing.assert_array_equal(mask_ids(data, at), sample.mask)
    assert set(data[0].mask[-1]) == {255}
    for part in parts[:2] + parts[3:4]:
        alone = part.with_classes({"sky": None})
        assert_fits_its_pixels(alone[0].image, alone[0].mask, alone, {"sky": None})

    # The cache folder is filled under the old ids first.
    options = {"batch_size": 12, "cache": tmp_path / "cache"}
    list(ex.Pipeline().dataset(joined, **options))
    module = exported(ex.Pipeline(), data, tmp_path)
    assert data.mask_classes == module.MASK_CLASSES
    for source in (None, ex.pack(data, tmp_path / "shards")):
        (batch,) = module.make_dataset(source, **options)
        for image, mask in zip(batch["image"], batch["mask"], strict=True):
            assert_fits_its_pixels(image, mask, data, mapping)


def test_keypoints_are_matched_by_name_and_follow_a_class_map(tmp_path):
    def write(folder, points, seed):
        write_coco(folder, count=1, seed=seed)
        content = json.loads((folder / "annotations.json").read_text())
        for category in content["categories"]:
            category |= {"keypoints": list(points), "skeleton": [[1, 2]]}
        for at, entry in enumerate(content["annotations"]):
            entry["keypoints"] = [n for y in points.values() for n in (4 * at + 1, y, 2)]
        (folder / "annotations.json").write_text(json.dumps(content))
        return ex.load(folder, object_masks=True)

    first = write(tmp_path / "a", {"nose": 1, "left_eye": 2, "right_eye": 3}, 0)
    second = write(tmp_path / "b", {"right_eye": 3, "tail": 0.5, "left_eye": 2}, 5)
    data = ex.join([first, second]).with_classes({"car": None})
    assert data.keypoint_names == ["nose", "left_eye", "right_eye", "tail"]
    assert (data.flip_pairs, data.skeleton) == ([(1, 2)], [(0, 1), (2, 3)])
    assert data[0].keypoints.tolist() == [[[5, 1, 2], [5, 2, 2], [5, 3, 2], [0, 0, 0]]]
    assert data[1].keypoints.tolist() == [[[0, 0, 0], [5, 2, 2], [5, 3, 2], [5, 0.5, 2]]]
    np.testing.assert_array_equal(data[1].object_masks, [data[1].image[..., 0] == REDS["bus"]])


def test_splits_are_kept_and_samples_without_one_train(pair):
    old = pair[0].with_splits(val=0.4)
    data = ex.join([pair[1], old])
    assert data.splits == ["train", "val"] and names_in(data, "val") == names_in(old, "val")
    assert len(names_in(data, "train")) == 6 - len(names_in(old, "val"))


def test_a_sample_has_the_same_split_alone_and_joined():
    old, new = in_memory([0] * 30), in_memory([0] * 40, seed=100)
    joined = names_in(ex.join([old, new]).with_splits(0.3), "val")
    alone = names_in(new.with_splits(0.3), "val")
    assert {name.removesuffix(" (dataset 2)") for name in joined} == alone


def test_a_test_split_without_labels_is_not_scored_as_background(tmp_path):
    def write(folder, seed, test_rows):
        for split, rows in {"train": "0 0.5 0.5 0.2 0.2", "test": test_rows}.items():
            for kind in ("images", "labels"):
                (folder / kind / split).mkdir(parents=True)
            Image.fromarray(photo(8, 8, seed + len(split))).save(folder / f"images/{split}/a.png")
            if rows:
                (folder / f"labels/{split}/a.txt").write_text(rows)
        return ex.load(folder)

    data = ex.join([write(tmp_path / "a", 0, ""), write(tmp_path / "b", 9, "0 0.5 0.5 0.4 0.4")])
    assert [len(record.boxes) for record in data.filter(split="test").records] == [1]
    assert names_in(data, "unlabelled") == {"images/test/a.png"}


def test_data_whose_only_target_is_a_map_still_trains_after_a_join():
    parts = [[ex.Sample(photo(4, 4, n), maps={"depth": np.full((4, 4), n)})] for n in (1, 2)]
    assert [(s.provenance.split, s.maps["depth"][0, 0]) for s in ex.join(parts)] == [
        (None, 1),
        (None, 2),
    ]


def test_one_picture_in_two_splits_is_refused(pair, tmp_path):
    shutil.copytree(tmp_path / "data/old", tmp_path / "copy")
    for old, copy in [(pair[0], ex.load(tmp_path / "copy")), (in_memory([0, 1]),) * 2]:
        with pytest.raises(ex.ExplorerError, match=r"in val of dataset 1.*same picture.*select"):
            ex.join([old.with_splits(val=0.4), copy])
    both = ex.join([pair[0], tmp_path / "copy"])
    assert any("share 3 pictures" in note for note in both.notes)
    assert len(names_in(both.with_splits(0.4), "val")) % 2 == 0


def test_datasets_that_do_not_fit_are_refused_with_the_remedy(pair):
    def bands(count, high=1000):
        return ex.load([ex.Sample(np.ones((4, 4, count), np.uint16), value_range=(0, high))])

    def points(count):
        return ex.load([ex.Sample(photo(4, 4), keypoints=np.ones((1, count, 3)))])

    for parts, message in [
        ([ex.load(pair[0].root, masks=False), pair[1]], r"2 \(new\) has masks.*masks=False"),
        ([in_memory([0]), pair[0]], "has labels of whole images.*same kinds of label"),
        ([in_memory([0]), in_memory([0.5])], "form 'class'.*form 'number'.*label_form="),
        ([bands(4), bands(5)], "4 bands.*5 bands.*bands="),
        ([bands(4), bands(4, 10)], "value range.*value_range="),
        ([points(2), points(3)], "cannot be matched.*keypoints=False"),
        ([], "Give a list of datasets"),
        (pair[0], "Give a list of datasets"),
    ]:
        with pytest.raises(ex.ExplorerError, match=message):
            ex.join(parts)


def test_names_that_differ_only_in_spelling_are_pointed_out():
    with pytest.warns(ex.ExplorerWarning, match="'Tabby cat' and 'tabby_cat' are different"):
        ex.join([in_memory([0], classes=["Tabby cat"]), in_memory([0], 5, classes=["tabby_cat"])])


# Classes


def test_classes_are_merged_dropped_and_swapped(tmp_path):
    data = write_coco(tmp_path, ("sky", "car", "dog", "bus"), count=1)
    mapping = {"car": "vehicle", "bus": "vehicle", "sky": None}
    merged = data.with_classes(mapping)
    assert (merged.classes, merged.class_ids) == (["vehicle", "dog"], [1, 2])
    assert box_names(merged) == {("car", "vehicle"): 1, ("dog", "dog"): 1, ("bus", "vehicle"): 1}
    assert len(merged.with_box_format("xywh")[0].boxes) == 3
    for each in [mapping, {"car": "dog", "dog": "car"}, {"sky": "background"}]:
        changed = data.with_classes(each)
        assert list(changed.mask_classes.values()) == ["background", *changed.classes]
        assert_fits_its_pixels(changed[0].image, changed[0].mask, changed, each)


def test_labels_of_whole_images_follow():
    data = in_memory([0, 1, 2, 3], classes=["crane", "cat", "crane", "lynx"])
    changed = data.with_classes({"lynx": "cat"})
    assert changed.classes == ["crane", "cat", "crane"]
    assert [sample.label for sample in changed] == [0, 1, 2, 1]
    assert [(s.index, s.label) for s in data.with_classes({"crane": None})] == [(1, 0), (3, 1)]
    several = in_memory(np.array([[1.0, 0, 1], [0, 1, 0]]), classes=["a", "b", "c"])
    assert [s.label.tolist() for s in several.with_classes({"a": "c", "b": None})] == [[1], [0]]


def test_mask_ids_with_gaps_stay():
    data = ex.load([ex.Sample(photo(1, 4), mask=[[0, 7, 26, 30]])])
    assert data.with_classes({"7": None, 30: 26})[0].mask.tolist() == [[0, 255, 26, 26]]


def test_a_wrong_class_map_is_refused(pair):
    for mapping, message in [
        ({"Cars": "x"}, r"no class 'Cars'\. Did you mean 'car'"),
        ({"zebra": None}, "It has: car, bus"),
        ({"car": ""}, "Give its new name, or None"),
        (["car"], "Give a dict"),
        ({"car": None, "bus": None}, "drop every class"),
    ]:
        with pytest.raises(ex.ExplorerError, match=message):
            pair[0].with_classes(mapping)
    with pytest.raises(ex.ExplorerError, match="masks=False and object_masks=True"):
        ex.load(pair[0].root, mask_kind="instance").with_classes({"car": None})


# Selecting and folds


def test_samples_are_selected_by_name_position_or_function():
    data = in_memory([0, 1, 1, 0])
    for which in (["p1_2", "p0_1"], [2, -3, 1], np.array([0, 1, 1, 0], bool), lambda r: r.label):
        assert [sample.index for sample in data.select(which)] == [1, 2]
    for which, message in [
        (["p1_9"], "no sample 'p1_9'. Did you mean"),
        ([4], "Give positions below 4"),
        ([], "selection is empty"),
        (lambda record: False, "selection is empty"),
        (lambda record: record.pixels, "failed on 'p0_0'.*It gets a record"),
        ([True], "1 booleans for 4 samples"),
        ([0.5], "Give names, positions"),
    ]:
        with pytest.raises(ex.ExplorerError, match=message):
            data.select(which)


@pytest.mark.parametrize("stratify", [False, True])
def test_each_sample_is_in_val_once_and_groups_stay_together(stratify):
    data = in_memory([0] * 32 + [1] * 8).with_splits(0.2, 0.1, group=lambda name: name[:3])
    tested = names_in(data, "test")
    folds = data.folds(4, stratify=stratify, group=lambda name: name.split("_")[0])
    scored = [names_in(fold, "val") for fold in folds]
    assert sorted([*tested, *(n for names in scored for n in names)]) == sorted(
        record.name for record in data.records
    )
    for fold, names in zip(folds, scored, strict=True):
        assert names and len(fold) == 40 and names_in(fold, "test") == tested
        trained = {name.split("_")[0] for name in names_in(fold, "train")}
        assert trained.isdisjoint(name.split("_")[0] for name in names)
    assert names_in(remake(folds[2].origin), "val") == scored[2]


def test_folds_stay_as_the_data_grows_and_can_have_exact_shares():
    for small, large in zip(*(in_memory([0] * n).folds(3) for n in (30, 50)), strict=True):
        assert names_in(small, "val") <= names_in(large, "val")
    for fold in in_memory([0] * 15 + [1] * 5).folds(5, stratify=True):
        assert Counter(r.label for r in fold.filter(split="val").records) == {0: 3, 1: 1}
    assert [len(fold.split_range("val")) for fold in in_memory([0] * 4).folds(4)] == [1] * 4


def test_copies_share_a_fold_and_too_many_folds_are_refused(pair, tmp_path):
    shutil.copytree(tmp_path / "data/old", tmp_path / "copy")
    data = ex.join([pair[0], tmp_path / "copy"])
    for fold in data.folds(3):
        first, second = fold.filter(split="val")
        np.testing.assert_array_equal(first.image, second.image)
    with pytest.raises(ex.ExplorerError, match=r"4 folds for 3 groups.*fewer folds"):
        data.folds(4)
    with pytest.raises(ex.ExplorerError, match="at least 2"):
        data.folds(1)


# Exports


def test_an_export_of_joined_data_moves_and_notices_changes(tmp_path):
    project = tmp_path / "project"
    parts = [write_masks(project / n, ["car"], "gray", len(n)) for n in ("a", "other/b")]
    data = ex.join(parts).select([0, 2, 3])
    with pytest.raises(ex.ExplorerError, match="inside the dataset"):
        ex.export(ex.Pipeline(), project / "other/b/images/out", data)
    ex.export(ex.Pipeline(), project / "other/out", data)
    moved = project.rename(tmp_path / "moved")
    module = import_export(moved / "other/out")
    assert sorted(column(module.make_dataset(), "index")) == [0, 2, 3]
    shutil.copy(moved / "a/images/1.png", moved / "other/b/images/new.png")
    shutil.copy(moved / "a/images/1.png", moved / "other/b/masks/0.png")
    with pytest.raises(ValueError, match=r"b/masks/0\.png has changed, other/b/images/new\.png is"):
        module.make_dataset()


def test_a_change_between_two_loads_is_noticed_by_export(tmp_path):
    old = write_coco(tmp_path / "old")
    write_coco(tmp_path / "old", count=4)
    data = ex.join([old, write_coco(tmp_path / "new", seed=9)])
    with pytest.raises(ex.ExplorerError, match=r"old/annotations\.json has changed.*ex\.join"):
        ex.export(ex.Pipeline(), tmp_path / "out", data)
    assert len(remake(data.origin)) == 7


def test_exporting_shaped_data_again_keeps_classes_and_splits(pair, tmp_path, monkeypatch):
    def export(data):
        return ex.export(ex.Pipeline(), "out", data, overwrite=True)

    monkeypatch.chdir(tmp_path)
    first = ex.join(pair).with_classes({"bus": "coach"}).with_splits(0.3, stratify=True)
    export(first)
    assert len(list(Path("out/files").iterdir())) == 3  # the TIFFs, converted
    old = write_coco(pair[0].root, count=9)
    turned = ex.join([pair[1], old]).with_classes({"bus": "coach"})
    with pytest.raises(ex.ExplorerError, match=r"use data\.with_classes\(keep='out'\)"):
        export(turned.with_splits(0.3, keep="out"))
    grown = continue_export(turned.with_splits(0.5, seed=3), Path("out"))
    export(grown)
    assert (grown.classes, grown.mask_classes) == (first.classes, first.mask_classes)
    assert names_in(first, "train") <= names_in(grown, "train") and len(grown) == 12
    for sample in grown:
        assert_fits_its_pixels(sample.image, sample.mask, grown, {"bus": "coach"})


def test_a_fold_is_not_exported_over_another(pair, tmp_path):
    first, second = pair[0].folds(2)
    for fold in (first, first):
        ex.export(ex.Pipeline(), tmp_path / "out", fold, overwrite=True)
    with pytest.raises(ex.ExplorerError, match="another fold, export it under a name of its own"):
        ex.export(ex.Pipeline(), tmp_path / "out", second, overwrite=True)


def test_a_selection_by_position_means_the_same_samples_once_the_data_has_grown(tmp_path):
    (tmp_path / "d").mkdir()
    for name in "bc":
        Image.fromarray(photo(4, 4, ord(name))).save(tmp_path / f"d/{name}.png")
    chosen = ex.load(tmp_path / "d").select([0])
    Image.fromarray(photo(4, 4)).save(tmp_path / "d/a.png")
    assert [sample.name for sample in remake(chosen.origin)] == ["b.png"]
