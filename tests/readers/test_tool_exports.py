"""Create ML, VIA, Supervisely and NPZ: real exports, and what else their documentation allows."""

import base64
import io
import json
import math
import zipfile
import zlib

import numpy as np
import pytest
from PIL import Image

import explorer as ex
from explorer.readers.detect import _READERS
from explorer.readers.formats import run_lengths
from explorer.readers.memory import npz
from explorer.readers.raw.options import LoadOptions
from explorer.readers.sources import searches
from tests.readers.scenes import WRITERS, kinds, noise, put, random_scenes, table

SOURCES = {
    "createml_thermal": "",
    "via_project_stationery": "annotations/image-annotation-project.json",
    "supervisely_lemons": "meta.json",
    "multilabel_henna": "",
}


def objects(data, at=0):
    record = data.records[at]
    pairs = zip(record.labels, record.boxes.round(2).tolist(), strict=True)
    return [(data.classes[label], box) for label, box in pairs]


def expected(shared, name):
    return json.loads((shared / "tool-exports/expected.json").read_text())[name]


@pytest.mark.parametrize("name", SOURCES)
def test_a_real_export_agrees_from_its_folder_and_its_file(shared, name):
    wanted, root = expected(shared, name), shared / "tool-exports" / name
    images = {image["file"]: image for image in wanted["images"]}
    for source in {root, root / SOURCES[name]}:
        data = ex.load(source, object_masks=name == "supervisely_lemons")
        assert data.format == wanted["format"].replace("multilabel_csv", "table")
        assert (data.classes, data.problems) == (wanted["classes"], [])
        assert sorted(record.name for record in data.records) == sorted(images)
        assert {*data.annotation_files} == {
            str(path.relative_to(root)) for path in root.rglob("*.[jc]s*")
        }
        for at, record in enumerate(data.records):
            image = images[record.name]
            listed = image.get("objects", [])
            assert (record.width, record.split) == (image["width"], image.get("split"))
            assert objects(data, at) == [(each["class"], each["xyxy"]) for each in listed]
            assert [data.classes[each] for each in record.label or ()] == image.get("labels", [])
            areas = [mask.sum() for mask in record.object_masks()] if data.has_masks else []
            assert areas == [each["area"] for each in listed if "area" in each]


@pytest.mark.parametrize("part", ["", "BreastMNIST.npz"])
def test_medmnist_agrees(shared, part):
    [wanted] = expected(shared, "npz_breastmnist")["images"]
    data = ex.load(shared / "tool-exports/npz_breastmnist" / part)
    assert (data.format, data.classes, data.annotation_files) == (
        "npz",
        ["0", "1"],
        [wanted["file"]],
    )
    for split, count in wanted["count"].items():
        own = data.filter(split=split)
        assert (len(own), own[0].image[..., 0].sum()) == (
            count,
            wanted["first_image_pixel_sum"][split],
        )
        assert [record.label for record in own.records[:5]] == wanted["first_five_labels"][split]


def createml(image="a.png", keys=("image", "annotations")):
    box = {"label": "owl", "coordinates": {"x": 10, "y": 8, "width": 6, "height": 4}}
    return dict(zip(keys, [image, [box]], strict=True))


@pytest.mark.parametrize("keys", [("image", "annotations"), ("imagefilename", "annotation")])
def test_createml_has_centres_and_a_damaged_entry_costs_only_itself(tmp_path, keys):
    put(tmp_path / "a.png"), put(tmp_path / "b.png")
    entries = [createml(keys=keys), 7, {keys[0]: "b.png", keys[1]: [{"label": "owl"}]}]
    data = ex.load(put(tmp_path / "labels.json", entries))
    assert (objects(data), objects(data, 1)) == ([("owl", [7, 6, 13, 10])], [])
    assert [(problem.kind, problem.row) for problem in data.problems] == [
        ("bad_row", 2),
        ("bad_row", 3),
    ]


def test_createml_with_a_file_for_each_image_or_with_classes_alone(tmp_path):
    for stem in ("a", "test_b", "c"):
        put(tmp_path / f"boxes/{stem}.png"), put(tmp_path / f"tags/{stem}.png")
    for stem in ("a", "test_b"):
        put(tmp_path / f"boxes/{stem}.json", [createml("renamed.png")])
    data = ex.load(tmp_path / "boxes")
    assert [(len(r.boxes), r.split) for r in data.records] == [
        (1, None),
        (1, None),
        (0, "unlabelled"),
    ]
    assert data.annotation_files == ["a.json", "test_b.json"]
    put(tmp_path / "tags/x.json", [{"image": "a.png", "annotations": ["sea", "dog"]}])
    data = ex.load(tmp_path / "tags")
    assert (data.classes, data.records[0].label, data.has_boxes) == (["dog", "sea"], (0, 1), False)


SQUARE = {"name": "polygon", "all_points_x": [2, 8, 8, 2], "all_points_y": [3, 3, 9, 9]}
REGIONS = [
    {"shape_attributes": shape, "region_attributes": {"animal": name, "id": str(at)}}
    for at, (name, shape) in enumerate(
        [
            ("owl", SQUARE),
            ("fox", {"name": "circle", "cx": 20, "cy": 6, "r": 4}),
            (
                "fox",
                {"name": "ellipse", "cx": 20, "cy": 17, "rx": 5, "ry": 2, "theta": math.pi / 2},
            ),
            ("fox", {"name": "polyline", "all_points_x": [1, 5, 9], "all_points_y": [1, 5, 1]}),
        ]
    )
]


def via_entry(regions, name="a.png", **attributes):
    entry = {"filename": name, "size": 9, "regions": regions, "file_attributes": attributes}
    return {f"{name}9": entry}


def via_table(regions):
    header = "#filename file_size file_attributes region_count region_id region_shape_attributes"
    rows = [
        ["a.png", 9, "{}", len(regions), at, *map(json.dumps, region.values())]
        for at, region in enumerate(regions)
    ]
    return table([[*header.split(), "region_attributes"], *rows])


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("via_region_data.json", via_entry(dict(enumerate(REGIONS)))),
        ("annotations.json", via_entry(REGIONS)),
        ("project.json", {"_via_settings": {}, "_via_img_metadata": via_entry(REGIONS)}),
        ("export.csv", via_table(REGIONS)),
    ],
    ids=["version 1", "export", "project", "table"],
)
def test_via_in_each_of_its_forms(tmp_path, name, content):
    put(tmp_path / "a.png"), put(tmp_path / name, content)
    data = ex.load(tmp_path)
    assert objects(data) == [
        ("owl", [2, 3, 8, 9]),
        ("fox", [16, 2, 24, 10]),
        ("fox", [18, 12, 22, 22]),
    ]
    assert (data.format, kinds(data), (data[0].mask == 2).sum()) == ("via", ["bad_shape"], 36)
    assert ex.load(tmp_path, label="id").classes == ["0", "1", "2"]


def test_via_classes_from_options_from_names_of_attributes_and_of_whole_images(tmp_path):
    def load(entries, declared=None):
        project = {"_via_img_metadata": entries, "_via_attributes": {"region": declared}}
        return ex.load(put(tmp_path / "x.json", project))

    def regions(*attributes):
        return via_entry([{"shape_attributes": SQUARE, "region_attributes": a} for a in attributes])

    put(tmp_path / "a.png"), put(tmp_path / "b.png")
    options = {"type": {"options": {"1": "owl", "2": "ant"}}}
    data = load(regions({"type": {"2": True}, "Occluded": "yes"}), options)
    assert (data.classes, objects(data)[0][0]) == (["owl", "ant"], "ant")
    assert data.records[0].flags["occluded"].tolist() == [True]
    assert load(regions({"owl": "1", "ant": ""}, {"ant": "1"})).classes == ["ant", "owl"]
    assert load(regions({})).classes == ["object"]
    data = load({**via_entry([], weather=""), **via_entry([], "b.png", weather="fog")})
    assert [(r.name, r.label) for r in data.records] == [("b.png", 0), ("a.png", None)]
    assert (data.classes, data.has_boxes) == (["fog"], False)


def test_via_flags_may_be_the_options_of_a_checkbox(tmp_path):
    rect = {"name": "rect", "x": 1, "y": 2, "width": 5, "height": 6}
    marks = [{"truncated": True, "side": True}, {"side": True}, {}]
    regions = [
        {
            "shape_attributes": {**rect, "x": x},
            "region_attributes": {"name": "not_defined", "class": "cow", "booleans": ticked},
        }
        for x, ticked in enumerate(marks)
    ]
    put(tmp_path / "a.png")
    put(tmp_path / "via.json", via_entry(regions))
    data = ex.load(tmp_path)
    assert (data.classes, data[0].flags["truncated"].tolist()) == (["cow"], [True, False, False])


@pytest.mark.parametrize(
    ("numbers", "box_format"),
    [((0, 0, 20, 12), "xywh"), ((10 / 32, 0.25, 20 / 32, 0.5), "rel_center_xywh")],
)
def test_createml_with_another_anchor_or_unit_is_not_misread(tmp_path, numbers, box_format):
    box = {
        "label": "cow",
        "coordinates": dict(zip(("x", "y", "width", "height"), numbers, strict=True)),
    }
    put(tmp_path / "a.png")
    put(tmp_path / "annotations.json", [{"imagefilename": "a.png", "annotation": box}])
    with pytest.raises(ex.ExplorerError, match="implausible as center_xywh"):
        ex.load(tmp_path)
    assert ex.load(tmp_path, box_format=box_format)[0].boxes.tolist() == [[0, 0, 20, 12]]


def bitmap(inside, origin):
    image, out = Image.fromarray(np.uint8(inside)), io.BytesIO()
    image.putpalette([0, 0, 0, 255, 255, 255])
    image.save(out, "PNG", transparency=0)
    return {"data": base64.b64encode(zlib.compress(out.getvalue())).decode(), "origin": origin}


def supervisely(root, listed, tags=(), name="ds/a.png", classes=()):
    folder, _, file = name.rpartition("/")
    meta = [{"title": "owl", "shape": "any"}, {"title": "ant", "shape": "any"}, *classes]
    put(root / "meta.json", {"classes": meta, "tags": [{"name": "wet"}, {"name": "dry"}]})
    put(root / folder / "img" / file)
    size = {"height": 24, "width": 32}
    put(root / folder / f"ann/{file}.json", {"tags": list(tags), "size": size, "objects": listed})


def shape(kind, name, exterior, *interior):
    points = {"exterior": exterior, "interior": list(interior)}
    return {"classTitle": name, "geometryType": kind, "points": points}


def square(low, high):
    return [[low, low], [high, low], [high, high], [low, high]]


def test_supervisely_shapes_include_their_last_pixel_and_later_ones_lie_on_top(tmp_path):
    covered = {"classTitle": "ant", "bitmap": bitmap([[0, 0, 0], [0, 1, 1]], [8, 1])}
    damaged = {"classTitle": "ant", "geometryType": "bitmap", "bitmap": {"origin": [0, 0]}}
    ring = shape("polygon", "owl", square(2, 9), square(4, 6))
    supervisely(tmp_path, [covered, ring, damaged], ["train", {"name": "by", "value": "me"}])
    supervisely(tmp_path, [shape("rectangle", "ant", [[1, 2], [5, 6]])], ["val"], "ds/b.png")
    put(tmp_path / "ds/masks_machine/a.png", np.full((24, 32), 7, np.uint8))
    wanted = np.zeros((24, 32), int)
    wanted[2, 9:11], wanted[2:10, 2:10], wanted[4:7, 4:7] = 2, 1, 0
    for source in (tmp_path, tmp_path / "ds", tmp_path / "ds/ann"):
        data = ex.load(source)
        assert (data.classes, data.splits, data.has_label) == (
            ["owl", "ant"],
            ["train", "val"],
            False,
        )
        assert objects(data) == [("ant", [9, 2, 11, 3]), ("owl", [2, 2, 10, 10])]
        assert objects(data, 1) == [("ant", [1, 2, 6, 7])]
        assert [p.row for p in data.problems if p.kind == "bad_shape"] == [3]
        np.testing.assert_array_equal(data[0].mask, wanted)


def test_supervisely_tags_alone_are_classes_and_graphs_are_keypoints(tmp_path):
    for name, tag in {"a": "dry", "b": "wet"}.items():
        supervisely(tmp_path / "tags", [], [{"name": tag, "value": None}], f"ds/{name}.png")
    data = ex.load(tmp_path / "tags")
    assert (data.classes, [r.label for r in data.records]) == (["wet", "dry"], [1, 0])
    config = {
        "nodes": {"n": {"label": "nose"}, "t": {"label": "tail"}},
        "edges": [{"src": "n", "dst": "t"}],
    }
    graph = {"classTitle": "fox", "nodes": {"t": {"loc": [9, 8]}, "n": {"loc": [2, 3]}}}
    declared = {"title": "fox", "shape": "graph", "geometry_config": config}
    supervisely(tmp_path / "pose", [graph], classes=[declared])
    data = ex.load(tmp_path / "pose")
    assert (data.keypoint_names, data.skeleton) == (["nose", "tail"], [(0, 1)])
    assert data.records[0].columns["keypoints"].tolist() == [[[2, 3, 2], [9, 8, 2]]]


IMAGES = np.stack([noise(8, 9, seed) for seed in range(3)])


@pytest.mark.parametrize(
    ("arrays", "labels"),
    [
        ({"x_train": IMAGES, "y_train": [2, 0, 1], "x_test": IMAGES[:1]}, [2, 0, 1, None]),
        ({"train_images": IMAGES, "train_labels": [[1, 1], [0, 0], [0, 1]]}, [(0, 1), (), (1,)]),
        ({"X": np.moveaxis(IMAGES, 3, 1) / 255, "Y": ["b", "a", "b"]}, [1, 0, 1]),
        ({"arr_0": IMAGES, "arr_1": [[0.5], [1], [2]]}, [0.5, 1, 2]),
    ],
)
def test_npz_under_the_usual_names(tmp_path, arrays, labels):
    np.savez_compressed(tmp_path / "set.npz", **arrays)
    data = ex.load(tmp_path)
    assert ([record.label for record in data.records], data.unread) == (labels, [])
    np.testing.assert_array_equal(data[1].image, IMAGES[1])


def test_npz_in_several_files_and_with_masks(tmp_path):
    for split in ("train", "test"):
        np.savez(tmp_path / f"k-{split}-imgs.npz", IMAGES)
        np.savez(tmp_path / f"k-{split}-labels.npz", IMAGES[..., 0] % 3)
    data = ex.load(tmp_path)
    assert (data.splits, len(data)) == (["train", "test"], 6)
    np.testing.assert_array_equal(data[4].mask, IMAGES[1, ..., 0] % 3)
    np.savez(tmp_path / "other.npz", x=IMAGES)
    with pytest.raises(ex.ExplorerError, match="several datasets"):
        ex.load(tmp_path)


def write_claim(path, shape, content):
    header = io.BytesIO()
    described = {"descr": "|u1", "fortran_order": False, "shape": shape}
    np.lib.format.write_array_header_1_0(header, described)
    with zipfile.ZipFile(path, "a", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("x_val.npy", header.getvalue() + content)
    return path


def test_npz_that_is_pickled_damaged_or_too_large(tmp_path, monkeypatch):
    def refused(path, message):
        with pytest.raises(ex.ExplorerError, match=message):
            ex.load(path)

    np.savez(path := tmp_path / "a.npz", x=np.array([IMAGES[0], None], object))
    refused(path, "pickled objects in 'x'")
    np.savez(path, x=np.zeros((2, 8, 8, 8)))
    refused(path, "not a stack of 2D images")
    np.savez(path, weights=IMAGES)
    refused(path, "no array of images among: weights")
    refused(put(tmp_path / "b.npz", "text"), "not a NumPy archive")
    refused(write_claim(tmp_path / "c.npz", (10**6, 1000, 1000), b"1"), "claims to be uint8")
    np.savez(path, x_train=IMAGES)
    data = ex.load(write_claim(path, (1, 8, 8), bytes(99)))
    assert (data.splits, kinds(data)) == (["train"], ["unreadable_file"])
    monkeypatch.setattr("explorer.readers.files.npz.SMALL_NPZ_BYTES", 1000)
    refused(write_claim(tmp_path / "d.npz", (1, 1000, 1000), bytes(10**6)), "100 times its size")
    monkeypatch.setattr("explorer.readers.files.npz.MAX_NPZ_BYTES", 1000)
    refused(tmp_path / "d.npz", "unpacks to 1,000,128 bytes")


def test_no_reader_takes_the_files_of_another_format(tmp_path, shared):
    """Each reader is asked alone, so that an earlier one cannot hide its mistake."""
    roots = {shared / "tool-exports" / name for name in [*SOURCES, "npz_breastmnist"]}
    more = ("cvat_boxes_street", "label_studio_boxes", "obb_dota_devkit", "kitti_object")
    roots.update(shared / "more-datasets" / name for name in more)
    for write in WRITERS:
        if "tfrecord" not in write.__name__:
            write(tmp_path / write.__name__, random_scenes(3, count=3))
            roots.add(tmp_path / write.__name__)
    for root in roots:
        own = ex.load(root).format
        search, _ = next(searches(root, LoadOptions()))
        takers = {"npz"} if npz.has_images(search) else set()
        for format, reader in {**_READERS, "run_lengths": run_lengths}.items():
            if (files := reader.candidates(search)) and reader.read(search, files).samples:
                takers.add(format)
        assert takers == {own} - {"table", "image_mask_pairs"}, root.name


@pytest.mark.parametrize(
    "document", [{"images": [{"url": "a.png"}]}, [{"name": "a.png", "labels": [1]}], {"a": 1}]
)
def test_json_of_no_known_format_is_named_as_that(tmp_path, document):
    put(tmp_path / "a.png"), put(tmp_path / "annotations.json", document)
    assert [problem.what for problem in ex.load(tmp_path).problems] == [
        "is JSON in no known format"
    ]
    with pytest.raises(ex.ExplorerError, match="no known format") as caught:
        ex.load(tmp_path / "annotations.json")
    assert "COCO" not in str(caught.value)
