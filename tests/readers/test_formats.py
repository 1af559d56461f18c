"""How real tools deviate from each format, and how faults are reported."""

import base64

import numpy as np
import pytest
from PIL import Image
from pycocotools import mask as coco_mask

import explorer as ex
from explorer.readers.formats import coco as coco_reader
from tests.readers.scenes import (
    blocks,
    kinds,
    noise,
    png,
    put,
    random_scenes,
    voc_xml,
    write_coco,
    write_examples,
    write_yolo_polygons,
)

SQUARE = [2, 2, 8, 2, 8, 8, 2, 8]


def coco(root, annotations, categories=({"id": 1, "name": "a"},), images=None, **settings):
    if not (root / "images/a.jpg").exists():
        put(root / "images/a.jpg")
    entries = [{"image_id": 1, "category_id": 1, "bbox": [2, 2, 6, 6], **a} for a in annotations]
    images = images or [{"id": 1, "file_name": "a.jpg"}]
    put(root / "a.json", {"images": images, "annotations": entries, "categories": categories})
    return ex.load(root, **settings)


def names(data, position=0):
    return [data.classes[label] for label in data.records[position].labels]


def test_faulty_boxes_are_cleaned_and_reported_with_their_rows(tmp_path):
    written = [
        [1, 2, 3, 4], [1, 2, 3, 4], [30, 20, 9, 9], [40, 1, 2, 2], [9, 9, -4, -4], [5, 5, 0, 3],
        [float("nan"), 1, 2, 2], [1, 2, 3], ["1e1", "2,5", "3", 4], [0, 0, 32.01, 24],
    ]  # fmt: skip
    data = coco(tmp_path, [{"bbox": box} for box in written])
    kept = [[1, 2, 4, 6], [30, 20, 32, 24], [5, 5, 9, 9], [10, 2.5, 13, 6.5], [0, 0, 32, 24]]
    assert data[0].boxes.tolist() == kept
    assert [(p.file, p.row, p.kind[4:], p.action) for p in data.problems] == [
        ("a.json", 2, "duplicate", "left out"),
        ("a.json", 3, "clipped", "clipped"),
        ("a.json", 4, "outside", "left out"),
        ("a.json", 5, "inverted", "swapped them"),
        ("a.json", 6, "empty", "left out"),
        ("a.json", 7, "nan", "left out"),
        ("a.json", 8, "nan", "left out"),
    ]
    assert str(data.problems[1]) == (
        "a.json, row 3: box [30, 20, 9, 9] on images/a.jpg (32x24) reaches outside the image; "
        "clipped."
    )


def test_coco_ids_are_opaque_and_a_roboflow_parent_is_dropped(tmp_path):
    categories = [{"id": 0, "name": "things"}, {"id": "7", "name": 5, "supercategory": "things"}]
    entries = [
        {"image_id": "1", "category_id": 7.0, "iscrowd": None},
        {"category_id": 9, "iscrowd": "1"},
    ]
    data = coco(tmp_path, [*entries, {"image_id": 2}], categories)
    assert (data.classes, names(data)) == (["5", "9"], ["5", "9"])
    assert data[0].flags["crowd"].tolist() == [False, True]
    assert kinds(data) == ["missing_image", "unknown_class"]
    assert coco(tmp_path, [{"category_id": 0}], categories).classes == ["things", "5"]
    assert names(coco(tmp_path, entries[:1], categories, classes=["x", "5"])) == ["5"]


def test_coco_images_are_found_however_their_paths_are_written(tmp_path):
    for name in ("b c.JPG", "d.png", "e.jpg", "cats/1.jpg", "dogs/2.jpg"):
        put(tmp_path / "images" / name)
    written = ["C:\\Users\\x\\a.jpg", "/content/b%20c.jpg", "d.jpg", "./images/e", "dogs/1.jpg"]
    images = [
        {"id": id, "file_name": name, "width": 32, "height": 24}
        for id, name in enumerate(written, 1)
    ]
    images[1]["width"] = 0
    data = coco(tmp_path, [{}], images=images)
    assert [(r.name[7:], len(r.boxes), r.width) for r in data.records] == [
        ("a.jpg", 1, 32), ("b c.JPG", 0, 32), ("d.png", 0, 32), ("e.jpg", 0, 32),
    ]  # fmt: skip
    assert [(p.kind, p.row) for p in data.problems] == [("missing_image", 5), ("declared_size", 2)]


def declaring(width, height):
    return [{"id": 1, "file_name": "a.jpg", "width": width, "height": height}]


def test_annotations_follow_an_image_that_was_resized(tmp_path):
    outline = [40, 20, 60, 20, 60, 40, 40, 40]
    entry = {"bbox": [40, 20, 20, 20], "segmentation": [outline], "keypoints": [50, 30, 2]}
    data = coco(tmp_path, [entry], images=declaring(64, 48), object_masks=True)
    inside = np.zeros((24, 32), bool)
    inside[10:20, 20:30] = True
    assert data[0].boxes.tolist() == [[20, 10, 30, 20]] and kinds(data) == ["declared_size"]
    assert data[0].keypoints.tolist() == [[[25, 15, 2]]]
    assert np.array_equal(data[0].mask, inside) and np.array_equal(data[0].object_masks[0], inside)


def test_a_declared_size_that_the_boxes_do_not_fit_is_ignored(tmp_path):
    data = coco(tmp_path, [{"bbox": [20, 2, 11, 6]}], images=declaring(24, 32))
    assert data[0].boxes.tolist() == [[20, 2, 31, 8]] and kinds(data) == ["declared_size"]


def test_boxes_that_fit_both_sizes_are_not_guessed_at(tmp_path):
    with pytest.raises(ex.ExplorerError, match=r'64x24 for images/a.jpg.*declared_size="rescale"'):
        coco(tmp_path, [{}], images=declaring(64, 24))
    for reading, box in [("rescale", [1, 2, 4, 8]), ("ignore", [2, 2, 8, 8])]:
        assert ex.load(tmp_path, declared_size=reading)[0].boxes.tolist() == [box]
    others = [{"id": id, "file_name": f"{id}.jpg"} for id in range(2, 12)]
    for image in others:
        put(tmp_path / "images" / image["file_name"])
    entries = [{"image_id": id} for id in range(1, 12)]
    data = coco(tmp_path, entries, images=[*declaring(64, 24), *others])
    assert [r.name for r in data.records if r.split == "unlabelled"] == ["images/a.jpg"]


def test_an_ambiguous_image_names_the_argument_that_settles_it(tmp_path):
    put(tmp_path / "one/a.jpg")
    put(tmp_path / "other/a.jpg")
    put(tmp_path / "a.json", {"images": [{"id": 1, "file_name": "a.jpg"}]})
    with pytest.raises(ex.ExplorerError, match=r"could be any of .*images="):
        ex.load(tmp_path)
    assert ex.load(tmp_path, images="other").records[0].name == "other/a.jpg"


@pytest.mark.parametrize(
    "segmentation",
    [[SQUARE], SQUARE, [[], SQUARE], [[2, 2], [8, 2], [8, 8], [2, 8]], [list(map(str, SQUARE))]],
)
def test_a_polygon_covers_the_pixels_inside_it(tmp_path, segmentation):
    data = coco(tmp_path, [{"segmentation": segmentation, "bbox": []}])
    assert (data[0].mask[2:8, 2:8].sum(), data[0].mask.sum()) == (36, 36)
    assert (data[0].boxes.tolist(), data.problems) == ([[2, 2, 8, 8]], [])


@pytest.mark.parametrize("share", [0, 0.02, 0.5, 1])
def test_run_lengths_decode_as_pycocotools_encoded_them(tmp_path, share):
    inside = np.random.default_rng(0).random((24, 32)) < share
    packed = coco_mask.encode(np.asfortranarray(inside, np.uint8))["counts"].decode()
    edges = np.flatnonzero(np.diff(inside.T.ravel(), prepend=False))
    for counts in (packed, np.diff([0, *edges, inside.size]).tolist()):
        data = coco(tmp_path, [{"segmentation": {"size": [24, 32], "counts": counts}}])
        np.testing.assert_array_equal(data[0].mask, inside)


@pytest.mark.parametrize("tested_at_once", [0, 10])
def test_a_faulty_shape_leaves_its_box_and_the_other_shapes(tmp_path, monkeypatch, tested_at_once):
    monkeypatch.setattr(coco_reader, "_SHAPES_TESTED_AT_ONCE", tested_at_once)
    faulty = [[[1, 1, 5, 5]], {"size": [24, 32], "counts": [5, 9000]}, [[1, 1, 5, None, 3, 9]]]
    data = coco(
        tmp_path,
        [{"segmentation": s, "bbox": [i, 1, 2, 2]} for i, s in enumerate([*faulty, [SQUARE]])],
    )
    assert (len(data[0].boxes), (data[0].mask == 1).sum(), (data[0].mask == 255).sum()) == (
        4,
        36,
        4,
    )
    assert sorted(p.row for p in data.problems if p.kind == "bad_shape") == [1, 2, 3]


def test_255_is_a_real_class_among_many(tmp_path):
    categories = [{"id": id, "name": f"c{id}"} for id in range(1, 301)]
    data = coco(tmp_path, [{"category_id": 300, "segmentation": [SQUARE]}], categories)
    assert (data[0].mask.max(), data.ignore_id, data.mask_classes[300]) == (300, -1, "c300")


@pytest.mark.parametrize("orientation", [5, 6, 7, 8])
def test_annotations_in_the_stored_frame_turn_with_the_photograph(tmp_path, orientation):
    pixels, exif = np.zeros((30, 40, 3), np.uint8), Image.Exif()
    pixels[:5, :10], exif[274] = 255, orientation
    put(tmp_path / "images/a.jpg", pixels, format="PNG", exif=exif)
    entry = {"bbox": [0, 0, 10, 5], "segmentation": [[0, 0, 10, 0, 10, 5, 0, 5]]}
    images = [{"id": 1, "file_name": "a.jpg", "width": 40, "height": 30}]
    sample = coco(tmp_path, [entry], images=images)[0]
    rows, columns = np.nonzero(sample.image[..., 0])
    assert sample.boxes.tolist() == [[columns.min(), rows.min(), columns.max() + 1, rows.max() + 1]]
    assert orientation != 6 or sample.boxes.tolist() == [[25, 0, 30, 10]]
    np.testing.assert_array_equal(sample.mask, sample.image[..., 0] // 255)


def test_a_whole_file_beside_its_parts_adds_nothing_twice(tmp_path):
    for name in "abc":
        put(tmp_path / f"images/{name}.jpg")
    for file, listed in {"all": "abc", "train": "a", "val": "b", "captions_val": "b"}.items():
        put(
            tmp_path / f"{file}.json",
            {"images": [{"id": n, "file_name": f"{n}.jpg"} for n in listed]},
        )
    put(tmp_path / "test.json", '{"images": [{"id"')
    data = ex.load(tmp_path)
    assert [(r.name[7], r.split) for r in data.records] == [
        ("a", "train"),
        ("b", "val"),
        ("c", None),
    ]
    assert kinds(data) == ["duplicate_image", "duplicate_image", "unreadable_file"]


def test_voc_reads_flags_and_offsets_but_not_parts(tmp_path):
    part = "<part><name>hand</name><bndbox><xmin>1</xmin></bndbox></part><difficult>1</difficult>"
    put(tmp_path / "a.jpg")
    xml = voc_xml([("dog", [1, "2.5", 11, 12])], extra=part).replace("x.jpg", "C:\\R&D\\old.jpg")
    put(tmp_path / "a.xml", f'\n<?xml version="1.0" encoding="utf-16"?>{xml}')
    wanted = {None: [1, 2.5, 11, 12], "minima": [0, 1.5, 11, 12], "all": [0, 1.5, 10, 11]}
    for offset, box in wanted.items():
        data = ex.load(tmp_path, voc_offset=offset)
        assert (data[0].boxes.tolist(), data.classes, data.problems) == ([box], ["dog"], [])
    assert {name for name, values in data[0].flags.items() if values[0]} == {"difficult"}


def test_voc_goes_on_past_bad_and_absent_files(tmp_path):
    for name in "abcd":
        put(tmp_path / f"JPEGImages/{name}.jpg")
    files = {"a": voc_xml([("owl", [1, 1, 5, 5]), ("dog", [1, 1, 5, 5])]), "b": "<annotation><obj"}
    files.update(renamed=voc_xml([], filename="c.jpg"), lost=voc_xml([]))
    for stem, text in files.items():
        put(tmp_path / f"Annotations/{stem}.xml", text)
    put(tmp_path / "labels.txt", "_background_\ndog\ncat\n")
    put(tmp_path / "ImageSets/Main/trainval.txt", "a\nb\n")
    put(tmp_path / "ImageSets/Main/test.txt", "c\nd\n")
    put(tmp_path / "ImageSets/Main/dog_val.txt", "a  1\nb -1\n")
    data = ex.load(tmp_path)
    assert [record.split for record in data.records] == ["train", "test", *["unlabelled"] * 2]
    assert (data.classes, names(data)) == (["dog", "cat", "owl"], ["owl", "dog"])
    assert kinds(data) == [
        "missing_annotation",
        "missing_image",
        "unknown_class",
        "unreadable_file",
    ]


@pytest.mark.parametrize(
    "row",
    [
        "1 0.5 0.5 0.25 0.5",
        "1.0\t5e-1\t0,5\t.25\t0,5",
        "1,0.5,0.5,0.25,0.5",
        "1 0.5 0.5 0.25 0.5 0.93",
        "1 0.5 0.5 0.25 0.5 0.93 17",
        "1 0.5 0.5 0.25 0.5 0.4 0.4 2 0 0 0",
        "1 0.375 0.25 0.625 0.25 0.5 0.75",
        "1 0.375 0.25 0.625 0.25 0.5 0.75 0.93",
    ],
)
def test_every_kind_of_yolo_row_gives_its_box(tmp_path, row):
    put(tmp_path / "a.jpg")
    put(tmp_path / "a.txt", row)
    put(tmp_path / "classes.txt", "10 mph\n20 mph\n")
    data = ex.load(tmp_path)
    assert (data[0].boxes.tolist(), names(data), data.problems) == (
        [[12, 6, 20, 18]],
        ["20 mph"],
        [],
    )


def test_yolo_backgrounds_bad_rows_and_names_that_yaml_would_change(tmp_path):
    for name in "abc":
        put(tmp_path / f"one/images/{name}.jpg")
    put(tmp_path / "one/labels/a.txt", "3 .5 .5 .2 .2\nperson 1 2\n5 .5 .5 .2 .2")
    put(tmp_path / "one/labels/b.txt", "")
    put(tmp_path / "fit.txt", "data/one/images/a.jpg\ndata/one/images/b.jpg\n")
    put(
        tmp_path / "x.yml",
        'train: "D:\\new\\fit.txt"\nval: [../one/images]\nnames: [no, on, 010, null]',
    )
    data = ex.load(tmp_path)
    assert data.classes == ["no", "on", "010", "null", "4", "5"]
    assert [record.split for record in data.records] == ["train", "train", "val"]
    assert [(p.kind, p.row) for p in data.problems] == [("bad_row", 2), ("unknown_class", 3)]
    assert any("1 image with an empty label file, and 1 with none" in note for note in data.notes)


def test_a_yolo_yaml_may_lie_apart_from_its_data(tmp_path):
    put(tmp_path / "sets/x/images/train/a.jpg")
    put(tmp_path / "sets/x/labels/train/a.txt", "0 0.5 0.5 0.25 0.5")
    config = put(tmp_path / "project/x.yaml", "path: ../sets/x\ntrain: images/train\nnames: [owl]")
    assert names(ex.load(config)) == ["owl"]


@pytest.mark.parametrize(
    "text",
    [
        "filename,width,height,class,xmin,ymin,xmax,ymax\na.jpg,32,24,owl,4,6,12.5,18",
        "Boxes, spring\n\n File Name ; X Min;X Max;Y Min;Y Max;Class\n;;;;;\nA.JPG;4;12,5;6;18;owl",
        "sep=;\npath;label;x1;y1;x2;y2\nC:\\x\\a.jpg;owl;4;6;1,25E+01;18",
        'image\tlabel\tx0\ty0\tx1\ty1\n"a.jpg"\t"owl"\t"4"\t6\t12,5\t18',
        "label_name,bbox_x,bbox_y,bbox_width,bbox_height,image_name\nowl,4,6,8.5,12,a.jpg",
        ",filename,class,xmin,ymin,width,height\n0,a.jpg,owl,4,6,8.5,12",
        'image_id,width,height,bbox,label\na,32,24,"[4, 6, 8.5, 12]",owl',
        "image,cx,cy,w,h,class\na.jpg,0.2578125,0.5,0.265625,0.5,owl",
        'a.jpg,4,6,"12,5",18,owl',
        "a.jpg,4,6,12.5,18,owl,32,24",
        "id,Bild,class,xmin,ymin,xmax,ymax\n7,a.jpg,\xa0owl,\uff14,6,\uff11\uff12\uff0e5,18",
    ],
)
def test_csv_columns_are_found_by_name(tmp_path, text):
    put(tmp_path / "a.jpg")
    put(tmp_path / "boxes.csv", text)
    data = ex.load(tmp_path)
    assert (data[0].boxes.tolist(), names(data), data.problems) == ([[4, 6, 12.5, 18]], ["owl"], [])


def test_an_ambiguous_number_names_the_argument_that_settles_it(tmp_path):
    put(tmp_path / "a.png", noise(8, 1300))
    put(tmp_path / "boxes.csv", 'file,class,xmin,ymin,xmax,ymax\na.png,owl,1,1,"1,250",5\n')
    with pytest.raises(ex.ExplorerError, match=r"row 2: '1,250' .*decimal="):
        ex.load(tmp_path)
    assert [ex.load(tmp_path, decimal=mark)[0].boxes[0, 2] for mark in ".,"] == [1250, 1.25]


def test_boxes_and_masks_from_different_files_join(tmp_path):
    put(tmp_path / "images/a.jpg")
    put(tmp_path / "masks/a.png", blocks(0, 255))
    put(tmp_path / "boxes.csv", "images/a.jpg,16,0,32,24,owl")
    sample = ex.load(tmp_path)[0]
    assert (sample.boxes.tolist(), sample.mask.sum()) == ([[16, 0, 32, 24]], 16 * 24)
    assert ex.load(tmp_path, masks=False)[0].mask is None


def test_tfrecords_go_on_past_bad_records_and_a_cut_end(tmp_path):
    sides = zip(("ymin", "xmin", "ymax", "xmax"), (0.25, 0.125, 0.5, 0.75), strict=True)
    good = {f"image/object/bbox/{side}": [value] for side, value in sides}
    good.update({"image/encoded": [png(noise())], "image/object/class/text": [b"owl"]})
    good["image/object/is_crowd"] = [1]
    by_name = {**good, "image/encoded": [b""], "image/filename": [b"a.jpg"]}
    path = tmp_path / "x.tfrecord"
    write_examples(path, [good, {**good, "image/encoded": [b"junk"]}, by_name, good])
    put(path, path.read_bytes()[:-9])
    put(tmp_path / "a.jpg")
    data = ex.load(tmp_path)
    assert [(s.name, s.boxes.tolist(), s.flags["crowd"][0]) for s in data] == [
        (name, [[4, 6, 24, 12]], True) for name in ("x.tfrecord#1", "a.jpg")
    ]
    assert [(p.kind, p.row) for p in data.problems] == [("bad_row", 2), ("unreadable_file", 4)]


def test_deeplab_records_give_class_masks(tmp_path):
    mask = {"image/segmentation/class/encoded": [png(blocks(0, 3, 255))]}
    write_examples(tmp_path / "val-00000-of-00001", [{"image/encoded": [png(noise())], **mask}])
    data = ex.load(tmp_path)
    np.testing.assert_array_equal(data[0].mask, blocks(0, 3, 255))
    assert (data.splits, data.has_boxes) == (["val"], False)


def test_an_empty_table_and_an_empty_class_are_reported(tmp_path):
    put(tmp_path / "a.jpg")
    put(tmp_path / "train.csv", "a.jpg,1,1,5,5,cafe\u0301\na.jpg,2,2,5,5,\na.jpg,3,3,5,5,caf\xe9")
    put(tmp_path / "val.csv", "")
    data = ex.load(tmp_path)
    assert names(data) == ["caf\xe9", "unnamed", "caf\xe9"]
    assert [(p.file, p.row) for p in data.problems] == [("val.csv", None), ("train.csv", 2)]


def test_an_rle_of_another_size_is_a_problem(tmp_path):
    data = coco(tmp_path, [{}, {"segmentation": {"size": [12, 16], "counts": [96, 96]}}])
    [problem] = (each for each in data.problems if each.kind == "mask_size")
    assert (problem.row, data.position_of(problem)) == (2, 0) and "16x12" in problem.what
    wanted = blocks(0, 1)
    wanted[2:8, 2:8] = 255  # the object that has only a box
    np.testing.assert_array_equal(data[0].mask, wanted)


@pytest.mark.parametrize("write", [write_coco, write_yolo_polygons])
def test_outlines_give_an_id_for_each_object_when_asked(tmp_path, write):
    scenes = random_scenes(4)
    write(tmp_path, scenes)
    data = ex.load(tmp_path, mask_kind="instance")
    for sample in data:
        scene = next(each for each in scenes if each.stem in sample.name)
        scene.labels = range(len(scene.boxes))
        np.testing.assert_array_equal(sample.mask, scene.mask())
    assert data.mask_classes[4] == "instance 4"


def test_a_labelme_mask_has_the_box_of_its_pixels(tmp_path):
    put(tmp_path / "a.jpg")
    patch = base64.b64encode(png(np.full((4, 4), 255, np.uint8))).decode()
    shape = {"label": "a", "shape_type": "mask", "points": [[10, 10], [13, 13]], "mask": patch}
    put(tmp_path / "a.json", {"shapes": [shape]})
    sample = ex.load(tmp_path)[0]
    assert sample.boxes.tolist() == [[10, 10, 14, 14]]
    assert sample.mask[10:14, 10:14].sum() == sample.mask.sum() == 16


@pytest.mark.parametrize("name", ["a.jpg", " a.jpg", "x\\y.jpg"])
def test_odd_image_names_and_annotations_that_repeat_them(tmp_path, name):
    put(tmp_path / "images" / name)
    data = coco(tmp_path, [{"file_name": name}], images=[{"id": 1, "file_name": name}])
    [record] = data.records
    assert (record.name, record.boxes.tolist()) == (f"images/{name}", [[2, 2, 8, 8]])
    assert data.problems == []
