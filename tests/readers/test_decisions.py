"""Decisions as values: each can be passed back, and no argument or file is ignored in silence."""

import json
import os
import re
import warnings

import numpy as np
import pytest

import explorer as ex
from explorer.base.load_arguments import LOAD_ARGUMENTS
from explorer.base.problems import LoadError
from explorer.check import check
from tests.readers.scenes import WRITERS, blocks, noise, put, random_scenes, voc_xml, write_coco

each_writer = pytest.mark.parametrize("write", WRITERS, ids=lambda write: write.__name__[6:])
ARGUMENTS = {
    "box_format": "yxyx",
    "masks": False,
    "classes": ["zebra", "no", "other"],
    "label": False,
    "mask_classes": ["sky", "sea", "ice", "oak", "elm"],
    "mask_kind": "instance",
    "mask_255": "class",
    "voc_offset": "all",
    "yolo_rows": "keypoints",
    "white_level": 1000,
}


def decided(holder):
    return {decision.argument: decision for decision in holder.decisions}


def load_noting_warnings(source, **arguments):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        data = ex.load(source, **arguments)
    return data, [str(each.message) for each in caught if "no effect" in str(each.message)]


def reading(data):
    rows = [(r.name, r.split, r.boxes.tolist(), r.labels.tolist(), r.label) for r in data.records]
    return rows, data.classes, data.mask_classes, data.ignore_id


@each_writer
def test_a_choice_passed_back_changes_nothing_and_each_alternative_is_obeyed(tmp_path, write):
    write(tmp_path, random_scenes(3, count=3))
    data = ex.load(tmp_path)
    assert len(decided(data)) == len(data.decisions) and "format" in decided(data)
    for decision in data.decisions:
        assert (str(decision) in data.notes) == decision.noted
        again, ignored = load_noting_warnings(tmp_path, **{decision.argument: decision.chosen})
        assert (reading(again), ignored) == (reading(data), []), decision
        for value in decision.alternatives[:2]:
            other, ignored = load_noting_warnings(tmp_path, **{decision.argument: value})
            assert (decided(other)[decision.argument].chosen, ignored) == (value, [])
            assert decision.describe(value) != decision.describe(decision.chosen)
    offers = re.findall(r"\b(\w+)=", " ".join(data.notes))
    assert set(offers) & set(LOAD_ARGUMENTS) <= set(decided(data))
    if write.__name__ == "write_open_images":
        assert "column 'Source', column 'Confidence'" in data.unread[0]
    else:
        assert data.unread == []


def assert_obeyed_or_warned(source):
    plain = ex.load(source)
    for name, value in ARGUMENTS.items():
        data, ignored = load_noting_warnings(source, **{name: value})
        has_nothing_to_drop = name == "masks" and not plain.has_masks
        if not has_nothing_to_drop:
            assert (reading(data) != reading(plain)) != bool(ignored), name
        assert all(line.startswith(f"{name}=") and line in data.notes for line in ignored)


@each_writer
def test_an_argument_changes_the_data_or_gets_a_warning(tmp_path, write):
    write(tmp_path, random_scenes(3, count=3))
    assert_obeyed_or_warned(tmp_path)


@pytest.mark.parametrize("kind", ["samples", "tf.data"])
def test_data_in_memory_obeys_or_warns_too(tmp_path, kind):
    from explorer.base.quiet import tf

    parts = {"boxes": np.float32([[1, 2, 9, 8]]), "labels": np.int32([1]), "mask": blocks(0, 2)}
    source = [ex.Sample(noise(), **parts)]
    if kind == "tf.data":
        source = tf.data.Dataset.from_tensors({"image": noise(), **parts})
    assert_obeyed_or_warned(source)
    for name, value in {"format": "coco", "images": "x", "encoding": "gbk"}.items():
        with pytest.warns(ex.ExplorerWarning, match=f"^{name}=.* has no effect"):
            assert len(ex.load(source, **{name: value})) == 1
    with pytest.raises(ex.ExplorerError, match="masks='x' has no effect"):
        ex.load(source, masks="x")


def test_other_masks_are_offered_as_globs_that_load(tmp_path):
    for city in ("ulm", "jena"):
        put(tmp_path / f"leftImg8bit/val/{city}/{city}_01_leftImg8bit.png")
        for kind, id in {"labelIds": 26, "labelTrainIds": 13}.items():
            put(tmp_path / f"gtFine/val/{city}/{city}_01_gtFine_{kind}.png", blocks(0, id))
    masks = decided(ex.load(tmp_path))["masks"]
    assert (masks.takes, masks.title, masks.alternatives[1:]) == ("path", "Masks", (False,))
    data = ex.load(tmp_path, masks=masks.alternatives[0])
    assert ([sample.mask.max() for sample in data], data.problems) == ([13, 13], [])
    assert ex.load(tmp_path, masks=decided(data)["masks"].alternatives[0])[0].mask.max() == 26


def failure(source, **arguments):
    with pytest.raises(LoadError) as caught:
        ex.load(source, **arguments)
    return decided(caught.value)


def test_an_error_carries_the_decisions_that_settle_it(tmp_path):
    put(tmp_path / "one/a.png", noise(8, 1300))
    put(tmp_path / "other/a.png")
    put(tmp_path / "train.csv", 'file,class,xmin,ymin,xmax,ymax\na.png,owl,1,1,"1,250",5\n')
    assert failure(tmp_path)["decimal"].alternatives == (".", ",")
    choices = failure(tmp_path, decimal=".")
    assert (choices["decimal"].chosen, choices["images"].takes) == (".", "path")
    settled = {"decimal": ".", "images": choices["images"].alternatives[0]}
    assert ex.load(tmp_path, **settled).records[0].boxes.tolist() == [[1, 1, 1250, 5]]
    assert failure(tmp_path, split="val", **settled)["split"].alternatives == ("all", "train")
    assert failure(tmp_path, label="kind", **settled)["label"].alternatives == ("class", False)
    assert failure(tmp_path, masks="absent")["masks"].chosen == "absent"
    assert failure(tmp_path, encoding="klingon")["encoding"].chosen == "klingon"


def test_another_box_format_changes_the_decision_and_its_note(tmp_path):
    put(tmp_path / "a.jpg")
    put(tmp_path / "a.csv", "a.jpg,1,2,9,8,owl")
    data = ex.load(tmp_path).with_box_format("xywh")
    decision = decided(data)["box_format"]
    assert (decision.chosen, decision.alternatives[0]) == ("xywh", "xyxy")
    assert [note for note in data.notes if "box_format=" in note] == [str(decision)]


def test_a_problem_leads_to_its_sample(tmp_path):
    for name in "abcd":
        put(tmp_path / f"images/{name}.jpg")
        put(
            tmp_path / f"labels/{name}.txt",
            {"b": "x y", "c": "0 .5 .5 0 0"}.get(name, "0 .5 .5 1 1"),
        )
        put(tmp_path / f"masks/{name}.png", blocks(0, 1)[: 5 if name == "d" else 24])
    put(tmp_path / "labels/gone.txt", "0 .5 .5 1 1")
    data = ex.load(tmp_path)
    wanted = {"bad_row": 1, "box_empty": 2, "mask_size": 3, "missing_image": None}
    assert {problem.kind: data.position_of(problem) for problem in data.problems} == wanted
    part = data.filter(name="c.jpg")
    assert {p.kind for p in part.problems if part.position_of(p) == 0} == {"box_empty"}
    report = json.loads(check(data, progress=False).to_json())
    assert list(report["problems"][0]) == ["kind", "file", "row", "what", "action"]


ROTATED = "<attributes><attribute><name>rotation</name><value>{}</value></attribute></attributes>"
SHAPE = {"label": "a", "points": [[1, 1], [5, 5]], "shape_type": "rectangle"}
COCO = {"images": [{"id": 1, "file_name": "a.jpg"}], "categories": [{"id": 1, "name": "a"}]}
BOX = {"image_id": 1, "category_id": 1, "bbox": [1, 1, 4, 4]}
YOLO = {"labels/a.txt": "0 .5 .5 .2 .2"}
UNREAD = {
    "notes/a.txt": {"notes/a.txt": "a plane"},
    "3D boxes in label_2/a.txt": {"label_2/a.txt": "Car 0 0 1.5 1 1 9 9 1 1 1 1 1 1 0"},
    "cvat.xml": {"cvat.xml": "<annotations><image/></annotations>", **YOLO},
    "instances/a.png": {"masks/a.png": blocks(0, 1), "instances/a.png": blocks(0, 1, 2)},
    "extra.csv": {"extra.csv": "name,age\na.jpg,3", **YOLO},
    "boxes.mat": {"boxes.mat": b"MATLAB", "README.txt": "Hello"},
    "more/*.pts (3 files)": {f"more/{n}.pts": "1 2" for n in range(3)},
    "<part> in a.xml": {"a.xml": voc_xml([("a", [1, 1, 5, 5])], extra="<part><name/></part>")},
    "attribute rotation in a.xml": {
        "a.xml": voc_xml([("a", [1, 1, 5, 5])], extra=ROTATED.format(30))
    },
    "flags.night in a.json": {
        "a.json": {"shapes": [SHAPE], "flags": {"night": True, "day": False}}
    },
    "shapes.flags.hid in a.json": {"a.json": {"shapes": [{**SHAPE, "flags": {"hid": True}}]}},
    "attributes.rotation in a.json": {
        "a.json": {
            **COCO,
            "annotations": [{**BOX, "attributes": {"rotation": 9, "occluded": False}}],
        }
    },
    "label_mapping in x.yaml": {"x.yaml": "names: [a]\nlabel_mapping:\n  7: 0", **YOLO},
    "column 'angle' in a.csv": {"a.csv": "file,class,x,y,w,h,angle\na.jpg,a,1,1,4,4,30"},
}


@pytest.mark.parametrize("unread", UNREAD)
def test_labels_that_are_not_read_are_mentioned_by_check_too(tmp_path, unread):
    put(tmp_path / "images/a.jpg")
    for name, content in UNREAD[unread].items():
        put(tmp_path / name, content)
    data = ex.load(tmp_path)
    assert (data.unread, data.problems) == ([unread], [])
    report = str(check(data, progress=False))
    assert f"Not read: {unread}." in report and "No problems" not in report


def test_a_class_list_that_was_not_used_is_offered(tmp_path):
    put(tmp_path / "a.jpg")
    put(tmp_path / "a.json", {"shapes": [SHAPE]})
    put(tmp_path / "labels.txt", "b\na\n")
    [offered] = decided(ex.load(tmp_path))["classes"].alternatives
    data = ex.load(tmp_path, classes=offered)
    assert (data.classes, data.unread) == (["b", "a"], [])


def test_a_part_that_holds_nothing_is_not_mentioned(tmp_path):
    put(tmp_path / "a.jpg")
    put(tmp_path / "a.xml", voc_xml([("a", [1, 1, 5, 5])], extra=ROTATED.format(0.0)))
    assert str(check(ex.load(tmp_path), progress=False)).endswith("No problems.")


def test_images_on_another_drive_keep_their_whole_path(tmp_path, monkeypatch):
    scenes = random_scenes(0, count=3)
    write_coco(tmp_path / "d", scenes)
    (tmp_path / "c").mkdir()
    (tmp_path / "d/annotations").rename(tmp_path / "c/annotations")
    relpath = os.path.relpath

    def as_on_windows(path, start=os.curdir):
        if str(path).startswith(str(tmp_path / "d")):
            raise ValueError("path is on mount 'D:', start on mount 'C:'")
        return relpath(path, start)

    monkeypatch.setattr(os.path, "relpath", as_on_windows)
    data = ex.load(tmp_path / "c", images=tmp_path / "d")
    assert (len(data), data.problems) == (3, []) and os.path.isabs(data[0].name)
    np.testing.assert_array_equal(data[0].image, scenes[0].image)
