"""Files that could be read in more than one way are read as their makers mean them."""

import numpy as np
import pytest

import explorer as ex
from tests.readers.scenes import blocks, kinds, noise, put, table


def photos(root, *names):
    for name in names or ("a.png", "b.png", "c.png"):
        put(root / name)


def label_names(data):
    labels = (record.label for record in data.records)
    return [
        None if each is None else [data.classes[at] for at in np.atleast_1d(each).astype(int)]
        for each in labels
    ]


@pytest.mark.parametrize("count", [4, 5, 6, 7])
@pytest.mark.parametrize("has_header", [True, False])
def test_columns_of_0_and_1_are_never_boxes(tmp_path, count, has_header):
    photos(tmp_path)
    ticks = np.random.default_rng(count).integers(0, 2, (3, count))
    ticks[0] = 1
    rows = [[f"{stem}.png", *row] for stem, row in zip("abc", ticks, strict=True)]
    header = ["filename", "left", "top", "right", "bottom", "text", "q", "r"][: count + 1]
    put(tmp_path / "_classes.csv", table([header, *rows] if has_header else rows))
    data = ex.load(tmp_path)
    assert [r.label for r in data.records] == [tuple(np.flatnonzero(row)) for row in ticks]
    assert not data.has_boxes


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("t.csv", "file,age,legs,weight,price,grade\na.png,1,2,9,8,3\nb.png,2,4,7,9,1"),
        ("t.csv", "a.png,9,8,3,2,1\nb.png,7,9,2,4,0"),
        ("t.csv", "a.png,1,2,9,8,0.5\nb.png,2,4,7,9,0.25"),
        ("a.txt", "0 1 0 1 1"),
        ("a.txt", "2020 was a good year"),
        ("a.txt", "3 4 20 18 1"),
    ],
)
def test_numbers_that_only_happen_to_fit_are_no_boxes(tmp_path, name, text):
    photos(tmp_path, "a.png", "b.png"), put(tmp_path / name, text)
    data = ex.load(tmp_path)
    assert (data.format, data.unread) == ("images", [name])


def test_a_table_with_other_headings_is_read_by_position_if_asked(tmp_path):
    photos(tmp_path), put(tmp_path / "t.csv", "Bild,a,b,c,d,Art\na.png,1,2,9,8,owl")
    assert ex.load(tmp_path, format="csv").records[0].boxes.tolist() == [[1, 2, 9, 8]]


def test_several_possible_columns_offer_label(tmp_path):
    photos(tmp_path), put(tmp_path / "t.csv", "file,kind,size\na.png,owl,3\nb.png,fox,4")
    assert any("kind, size. label=" in note for note in ex.load(tmp_path).notes)
    assert ex.load(tmp_path, label="kind").classes == ["fox", "owl"]


def test_chexpert_is_multi_hot_and_its_uncertain_findings_are_a_decision(tmp_path):
    photos(tmp_path)
    rows = "a.png,1.0,-1.0,\nb.png,0.0,1.0,\nc.png,,,1.0"
    put(tmp_path / "t.csv", f"Path,Edema,Fracture,No Finding\n{rows}")
    wanted = {
        None: [["Edema"], ["Fracture"], []],
        "positive": [["Edema", "Fracture"], ["Fracture"], []],
        "unlabelled": [["Fracture"], [], None],
    }
    for uncertain, labels in wanted.items():
        data = ex.load(tmp_path, label=["Edema", "Fracture"], uncertain=uncertain)
        assert (data.label_form, label_names(data)) == ("classes", labels)
        assert any("uncertain=" in note for note in data.notes) == (uncertain is None)
    assert ex.load(tmp_path, label=["Edema", "Fracture", "No Finding"]).label_form == "classes"


def test_a_later_table_with_two_ticks_makes_all_labels_multi_hot(tmp_path):
    photos(tmp_path, "train/a.png", "valid/b.png")
    put(tmp_path / "train/_classes.csv", "filename,p,q\na.png,0,1")
    put(tmp_path / "valid/_classes.csv", "filename,p,q\nb.png,1,1")
    assert [record.label for record in ex.load(tmp_path).records] == [(1,), (0, 1)]


def polygon(label, low, high, **attributes):
    others = " ".join(f'{key}="{value}"' for key, value in attributes.items())
    points = f"{low},{low};{high},{low};{high},{high};{low},{high}"
    return f'<polygon label="{label}" points="{points}" {others}/>'


def test_cvat_follows_z_order_holes_and_groups(tmp_path):
    shapes = [
        polygon("rug", 0, 10, z_order=1, group_id=4),
        polygon("cup", 8, 12, z_order=0),
        polygon("background", 2, 4, z_order=2),
        polygon("rug", 20, 22, group_id=4),
    ]
    photos(tmp_path, "a.png")
    put(
        tmp_path / "x.xml",
        f'<annotations><image name="a.png">{"".join(shapes)}</image></annotations>',
    )
    data = ex.load(tmp_path, object_masks=True)
    wanted = np.zeros((24, 32), int)
    wanted[8:12, 8:12], wanted[:10, :10], wanted[2:4, 2:4], wanted[20:22, 20:22] = 1, 2, 0, 2
    np.testing.assert_array_equal(data[0].mask, wanted)
    assert (data.classes, data[0].boxes.tolist()) == (
        ["cup", "rug"],
        [[0, 0, 22, 22], [8, 8, 12, 12]],
    )
    assert data[0].object_masks.sum(axis=(1, 2)).tolist() == [100 - 4 + 4, 16]


def short_row(id, stem, **results):
    done = {"annotator": 1, "annotation_id": id} if results else {}
    return {"image": f"/data/upload/1/{stem}.png", "camera": "north", "id": id, **results, **done}


def rectangle(x):
    return {"x": x, "y": 0, "width": 25, "height": 50, "rectanglelabels": ["owl"]}


def test_json_min_takes_the_last_annotation_of_a_task(tmp_path):
    photos(tmp_path)
    rows = [short_row(1, "a", label=[rectangle(x)]) for x in (0, 50)]
    data = ex.load(put(tmp_path / "x.json", [*rows, short_row(2, "b")]))
    assert [(r.boxes.tolist(), r.split) for r in data.records] == [
        ([[16, 0, 24, 12]], None),
        ([], "unlabelled"),
    ]


def test_json_min_choices_stand_under_their_controls(tmp_path):
    photos(tmp_path)
    rows = [
        short_row(1, "a"),
        short_row(2, "b", sentiment="cat"),
        short_row(3, "c", sentiment="dog"),
    ]
    put(tmp_path / "x.json", rows)
    assert label_names(ex.load(tmp_path)) == [["cat"], ["dog"], None]
    put(
        tmp_path / "x.json",
        [short_row(1, "a", wet="yes", dark="no"), short_row(2, "b", wet="no", dark="yes")],
    )
    assert label_names(ex.load(tmp_path)) == [["dark: no", "wet: yes"], ["dark: yes", "wet: no"]]
    assert label_names(ex.load(tmp_path, label="wet")) == [["yes"], ["no"]]


def test_label_studio_results_go_to_the_image_that_they_name(tmp_path):
    def load(*targets):
        results = [
            {
                "from_name": "x",
                "to_name": name,
                "type": "rectanglelabels",
                "value": rectangle(50 * at),
            }
            for at, name in enumerate(targets)
        ]
        task = {
            "data": {"image1": "a.png", "image2": "b.png"},
            "annotations": [{"result": results}],
        }
        return {
            r.name: r.boxes[:, 0].tolist()
            for r in ex.load(put(tmp_path / "x.json", [task])).records
        }

    photos(tmp_path)
    assert load("image2") == {"b.png": [0]}
    assert load("img2", "img1") == {"a.png": [16], "b.png": [0]}
    with pytest.raises(ex.ExplorerError, match="the name of its field"):
        load("left", "right")


@pytest.mark.parametrize(("side", "box"), [(100, [20, 20, 24, 30]), (50, [10, 10, 12, 15])])
def test_relative_runs_on_the_size_that_the_table_gives(tmp_path, side, box):
    put(tmp_path / "a.png", noise(side, side))
    put(
        tmp_path / "t.csv",
        "ImageId,EncodedPixels,Height,Width\na,2020 10 90 10 90 10 90 10,100,100",
    )
    sample = ex.load(tmp_path)[0]
    assert sample.boxes.tolist() == [box]
    assert (
        sample.mask[box[1] : box[3], box[0] : box[2]].sum()
        == sample.mask.sum()
        == 40 * side**2 / 1e4
    )


def test_dota_with_both_tasks_gives_the_oriented_boxes(tmp_path):
    photos(tmp_path, "images/a.png")
    put(tmp_path / "labelTxt-hbb/a.txt", "2 2 10 2 10 10 2 10 ship 0")
    put(tmp_path / "labelTxt-obb/a.txt", "6 2 10 6 6 10 2 6 ship 0")
    data = ex.load(tmp_path)
    assert data.records[0].columns["corners"].tolist() == [[[6, 2], [10, 6], [6, 10], [2, 6]]]
    assert (data.problems, data.unread) == ([], ["labelTxt-hbb/a.txt"])


@pytest.mark.parametrize("source", ["", "data.yaml"])
@pytest.mark.parametrize("folder", ["masks", "dense"])
def test_ultralytics_semantic_masks(tmp_path, source, folder):
    for split in ("train", "val"):
        put(tmp_path / f"images/{split}/a.jpg")
        put(tmp_path / f"{folder}/{split}/a.png", blocks(0, 7, 26, 1))
    text = f"train: images/train\nval: images/val\nmasks_dir: {folder}\nnames: [road, wall, car]\n"
    put(tmp_path / "data.yaml", f"{text}label_mapping: {{0: ignore_label, 7: 0, 26: 2}}")
    data = ex.load(tmp_path / source)
    assert (data.splits, data.has_boxes, data.problems, data.unread) == (
        ["train", "val"],
        False,
        [],
        [],
    )
    assert data.mask_classes == {0: "road", 1: "wall", 2: "car"}
    assert data[1].mask[0, ::8].tolist() == [255, 0, 2, 1]
    put(tmp_path / "data.yaml", text)
    assert ex.load(tmp_path / source)[0].mask[0, ::8].tolist() == [0, 7, 26, 1]


@pytest.mark.parametrize(("line", "metres"), [("", 1.5), ("depth_scale: 100", 15)])
def test_ultralytics_depth_is_in_metres(tmp_path, line, metres):
    photos(tmp_path, "images/train/a.jpg", "images/val/b.jpg")
    put(tmp_path / "depth/train/a.png", blocks(1500, dtype=np.uint16))
    (tmp_path / "depth/val").mkdir()
    np.save(tmp_path / "depth/val/b.npy", blocks(2.5, dtype=np.float32))
    put(tmp_path / "d.yaml", f"train: images/train\nval: images/val\nnames:\n  0: depth\n{line}")
    for source in (tmp_path, tmp_path / "d.yaml"):
        data = ex.load(source)
        assert [sample.maps["depth"][0, 0] for sample in data] == [metres, 2.5]
        assert (data.has_boxes, data.classes, data.unread) == (False, [], [])


def test_a_pose_yaml_with_cr_line_ends_or_too_many_keypoints(tmp_path):
    photos(tmp_path, "images/a.png")
    put(tmp_path / "labels/a.txt", "0 .5 .5 .4 .4 .5 .5 2")
    put(tmp_path / "data.yaml", "# pose\rkpt_shape: [1, 3]\rnames: [owl]\r")
    assert ex.load(tmp_path).classes == ["owl"]
    put(tmp_path / "data.yaml", "kpt_shape: [1000000000, 3]\nnames: [owl]")
    data = ex.load(tmp_path)
    assert (kinds(data), len(data.keypoint_names)) == (["limit"], 1)
    with pytest.raises(ex.ExplorerError, match="up to 10,000"):
        ex.load(tmp_path, keypoints=(10**9, 3))


def test_single_points_are_not_implausible_boxes():
    data = ex.load([ex.Sample(noise(), keypoints=[[[5, 6, 2]], [[9, 4, 2]]])])
    assert (data.records[0].boxes.tolist(), data.problems) == ([[5, 6, 5, 6], [9, 4, 9, 4]], [])


def test_an_image_in_two_splits_is_kept_in_the_first(tmp_path):
    photos(tmp_path)
    for split, stems in {"train": "ab", "val": "bc"}.items():
        rows = [[f"{stem}.png", 1, 1, 5, 5] for stem in stems]
        put(tmp_path / f"{split}.csv", table([["file", "xmin", "ymin", "xmax", "ymax"], *rows]))
    data = ex.load(tmp_path)
    assert [record.split for record in data.records] == ["train", "train", "val"]
    assert kinds(data) == ["duplicate_image"]
