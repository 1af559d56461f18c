"""What would train or score wrongly is put right while loading, or refused."""

import numpy as np
import pytest
import tifffile

import explorer as ex
from tests.readers.scenes import blocks, kinds, noise, put, table, voc_xml


def splits_of(data):
    return {record.name: record.split for record in data.records}


@pytest.mark.parametrize(
    ("header", "first", "second", "empty"),
    [
        (["label"], ["cow"], ["pig"], [""]),
        (["label"], ["1.5"], ["2.5"], ["NaN"]),
        (["tags"], ["cow|pig"], ["pig"], [""]),
        (["cow", "pig"], [1, 1], [0, 0], ["", ""]),
    ],
)
def test_images_without_a_cell_or_a_row_are_set_aside(tmp_path, header, first, second, empty):
    for name in "abcd":
        put(tmp_path / f"{name}.png")
    rows = [["file", *header], ["a.png", *empty], ["b.png", *first], ["c.png", *second]]
    put(tmp_path / "labels.csv", table(rows))
    data = ex.load(tmp_path)
    assert [(r.name, r.index, r.split, r.label is None) for r in data.records] == [
        ("b.png", 1, None, False),
        ("c.png", 2, None, False),
        ("a.png", 0, "unlabelled", True),
        ("d.png", 3, "unlabelled", True),
    ]
    assert any(note.startswith("2 images without a label") for note in data.notes)
    assert len(ex.load(tmp_path, split="unlabelled")) == 2


def test_a_split_with_no_label_at_all_keeps_its_name(tmp_path):
    for name in ("train/cow/a.png", "train/pig/b.png", "train/c.png", "test/d.png"):
        put(tmp_path / name)
    data = ex.load(tmp_path)
    assert data.splits == ["train", "test", "unlabelled"]
    assert [r.name for r in data.records[2:]] == ["test/d.png", "train/c.png"]


@pytest.mark.parametrize("y", [[np.nan, 0, 1], [None, "a", "b"], [-1, 0, 1], [None, 0, 1]])
def test_arrays_and_samples_with_a_gap(y):
    data = ex.load((np.stack([noise()] * 3), y))
    wanted = [(1, None, 0), (2, None, 1), (0, "unlabelled", None)]
    assert [(r.index, r.split, r.label) for r in data.records] == wanted
    data = ex.load([ex.Sample(noise(), label=label) for label in (None, 0, 1)])
    assert [(r.index, r.split, r.label) for r in data.records] == wanted


@pytest.mark.parametrize(("values", "split"), [((0, 255), "unlabelled"), ((0, 1, 2), None)])
def test_a_missing_mask_is_set_aside_where_it_would_be_background(tmp_path, values, split):
    put(tmp_path / "images/a.png"), put(tmp_path / "images/b.png")
    put(tmp_path / "masks/a.png", blocks(*values))
    assert splits_of(ex.load(tmp_path)) == {"images/a.png": None, "images/b.png": split}


def test_an_image_whose_boxes_are_unknown_is_not_background(tmp_path):
    for name in "abcd":
        put(tmp_path / f"{name}.png")
    put(tmp_path / "a.xml", voc_xml([("cow", [1, 1, 5, 5])]))
    put(tmp_path / "b.xml", voc_xml([]))
    put(tmp_path / "c.xml", "<annotation><object>")
    assert list(splits_of(ex.load(tmp_path)).values()) == [None, None, "unlabelled", "unlabelled"]


def test_a_tag_on_a_few_images_with_boxes_sets_none_aside(tmp_path):
    put(tmp_path / "a.png"), put(tmp_path / "b.png")
    box = '<box label="cow" xtl="1" ytl="1" xbr="5" ybr="5"/>'
    images = (
        f'<image name="a.png">{box}<tag label="dark"/></image><image name="b.png">{box}</image>'
    )
    put(tmp_path / "annotations.xml", f"<annotations>{images}</annotations>")
    assert [(r.split, r.label) for r in ex.load(tmp_path).records] == [(None, (1,)), (None, ())]


def test_an_object_without_its_outline_is_not_background(tmp_path):
    put(tmp_path / "a.png")
    shapes = (
        '<polygon label="cow" points="0,0;4,0;0,4"/>'
        '<box label="cow" xtl="0" ytl="0" xbr="4" ybr="4"/>'
        '<box label="cow" xtl="10" ytl="2" xbr="14" ybr="5"/>'
        '<box label="sign" xtl="20" ytl="2" xbr="24" ybr="5"/>'
    )
    put(tmp_path / "x.xml", f'<annotations><image name="a.png">{shapes}</image></annotations>')
    ignored = ex.load(tmp_path)[0].mask == 255
    assert ignored[2:5, 10:14].sum() == ignored.sum() == 12


def test_samples_whose_masks_mean_different_things_are_refused():
    first, second = (
        ex.load([ex.Sample(noise(), mask=blocks(0, 1))], mask_classes=["ground", name])
        for name in ("cow", "ant")
    )
    assert ex.load([*first, *first]).mask_classes == {0: "ground", 1: "cow"}
    with pytest.raises(ex.ExplorerError, match=r"'ant'.*'cow'.*ex\.join.*classes by name"):
        ex.load([*first, *second])


def test_nan_in_bands_in_memory_is_the_low_end():
    image = np.full((4, 4, 5), 7, np.float32)
    image[0, 0, 1], image[1, 1, 4] = np.nan, np.inf
    data = ex.load([ex.Sample(image, value_range=(2, 9))])
    assert (data[0].image[0, 0, 1], data[0].image[1, 1, 4], data[0].image[2, 2, 2]) == (2, 2, 7)
    assert kinds(data) == ["nan_pixels"] and np.isnan(image[0, 0, 1])


@pytest.mark.parametrize("dtype", [np.float32, np.int16, np.int32])
def test_one_value_is_one_gray_in_every_image(tmp_path, dtype):
    images = [blocks(-9999, 500, top, dtype=dtype) for top in (200, 1000, 4000)]
    for at, image in enumerate(images):
        tifffile.imwrite(tmp_path / f"{at}.tif", image)
    for source in (tmp_path, np.stack(images)):
        grays = [sample.image[0, [0, 16, 31], 0].tolist() for sample in ex.load(source)]
        assert grays == [[0, 32, 13], [0, 32, 64], [0, 32, 255]]
    assert ex.load(tmp_path, white_level=1000)[2].image[0, [16, 31], 0].tolist() == [128, 255]


def test_an_image_and_its_pair_share_their_scale_and_nan_does_not_change_it():
    dark, bright = (blocks(500, top, dtype=np.uint16) for top in (1000, 4000))
    sample = ex.load([ex.Sample(dark, paired={"target": bright})])[0]
    assert sample.image[0, 0, 0] == sample.paired["target"][0, 0, 0] == 31
    sample = ex.load([ex.Sample(blocks(np.nan, 0.4, 1.02, dtype=np.float32))])[0]
    assert sample.image[0, [0, 16, 31], 0].tolist() == [0, 102, 255]


def test_a_float_image_far_beyond_the_measured_ones_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr("explorer.readers.files.images.SURVEY_FILES", (1, 1))
    for name, top in {"a": 1, "b": 900}.items():
        tifffile.imwrite(tmp_path / f"{name}.tif", blocks(0, top, dtype=np.float32))
    with pytest.raises(ex.ExplorerError, match=r"b\.tif: holds values from 0 to 900.*white_level="):
        ex.load(tmp_path)[1]


def test_implausible_boxes_are_refused_unless_their_format_is_given():
    samples = [ex.Sample(noise(), boxes=[[20, 15, 5, 4]])]
    with pytest.raises(ex.ExplorerError, match=r'implausible as xyxy.*box_format="xywh"'):
        ex.load(samples)
    assert ex.load(samples, box_format="xywh").records[0].boxes.tolist() == [[20, 15, 25, 19]]
    with pytest.warns(ex.ExplorerWarning, match="implausible"):
        ex.load(samples, box_format="xyxy")


def test_labels_that_were_asked_for_and_are_not_there_are_refused(tmp_path):
    put(tmp_path / "cow/a.png"), put(tmp_path / "pig/b.png")
    for asked in ({"label": "age"}, {"label_form": "number"}):
        with pytest.raises(ex.ExplorerError, match="has no effect on this data"):
            ex.load(tmp_path, **asked)


def test_samples_keep_their_datasets_classes_and_splits_unless_classes_disagree(tmp_path):
    for name in ("a/train/cow", "a/train/pig", "a/val/pig", "b/ant", "b/pig"):
        put(tmp_path / name / "x.png")
    first, second = ex.load(tmp_path / "a"), ex.load(tmp_path / "b")
    again = ex.load(list(first)[::-1])
    assert (again.classes, again.splits) == (["cow", "pig"], ["train", "val"])
    assert [(r.split, r.label) for r in again.records] == [("train", 1), ("train", 0), ("val", 1)]
    with pytest.raises(ex.ExplorerError, match=r"0 is 'ant'.*'cow'.*ex\.join"):
        ex.load([*first, *second])
    both = [ex.load(tmp_path / name, classes=["cow", "pig", "ant"]) for name in "ab"]
    data = ex.load([*both[0], *both[1]])
    assert [data.classes[r.label] for r in data.records] == ["cow", "pig", "ant", "pig", "pig"]


def test_each_coco_split_has_its_own_class_ids(tmp_path):
    for split, names in {"train": ["ship", "car"], "val": ["car", "ship"]}.items():
        put(tmp_path / f"{split}/a.png")
        categories = [{"id": id, "name": name} for id, name in enumerate(names, 1)]
        images = [{"id": 1, "file_name": "a.png"}]
        put(tmp_path / f"{split}/annotations.json", {"images": images, "categories": categories})
    data = ex.load(tmp_path)
    assert (data.classes, data.filter(split="train").class_ids) == (["ship", "car"], [1, 2])
    assert data.filter(split="val").class_ids == ex.load(tmp_path, split="val").class_ids == [2, 1]
    with pytest.raises(ex.ExplorerError, match="one glob"):
        data.filter(name=["a", "b"])


@pytest.mark.parametrize("last", ["", None])
def test_a_class_called_none_in_an_array_is_trained_on(last):
    data = ex.load((np.zeros((3, 8, 8, 3), np.uint8), np.array(["None", "crack", last])))
    assert data.classes == ["None", "crack"]
    assert [(r.label, r.split) for r in data.records] == [
        (0, None),
        (1, None),
        (None, "unlabelled"),
    ]
