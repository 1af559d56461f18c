"""The classes of TFRecord files."""

import explorer as ex
from tests.readers.scenes import kinds, noise, png, put, write_examples

IDS, TEXTS = "image/object/class/label", "image/object/class/text"


def records(path, features, count=2):
    sides = {"xmin": 0.1, "ymin": 0.1, "xmax": 0.5, "ymax": 0.5}
    boxes = {f"image/object/bbox/{s}": [v + n / 9 for n in range(count)] for s, v in sides.items()}
    write_examples(path, [{"image/encoded": [png(noise())], **boxes, **features}])
    return path


def test_ids_with_a_gap_have_the_same_labels_in_every_file(tmp_path):
    train = ex.load(records(tmp_path / "train.record", {IDS: [1, 2, 3]}, 3))
    val = ex.load(records(tmp_path / "val.record", {IDS: [1, 3]}))
    assert val.class_ids == [1, 2, 3]
    assert (train.records[0].labels.tolist(), val.records[0].labels.tolist()) == ([0, 1, 2], [0, 2])


def test_two_ids_with_one_text_are_reported(tmp_path):
    data = ex.load(records(tmp_path / "a.record", {IDS: [1, 2], TEXTS: [b"crane", b"crane"]}))
    assert (data.classes, kinds(data)) == (["crane"], ["class_ids"])


def test_imagenet_style_box_labels_are_read_and_further_labels_mentioned(tmp_path):
    features = {"image/object/bbox/label": [2, 1], "image/class/label": [1, 2], "depth": [0.5]}
    data = ex.load(records(tmp_path / "a.record", features))
    assert (data.classes, data.records[0].labels.tolist()) == (["1", "2"], [1, 0])
    assert data.unread == ["depth, every image/class/label after the first in a.record"]


def test_a_label_map_is_matched_by_name_and_by_display_name(tmp_path):
    records(tmp_path / "a.record", {TEXTS: [b"/m/02", b"cat"]})
    items = enumerate(["cat", "dog", "owl"], 1)
    text = "".join(f'item {{ name: "/m/0{n}" id: {n} display_name: "{c}" }}\n' for n, c in items)
    put(tmp_path / "map.pbtxt", text)
    data = ex.load(tmp_path)
    assert (data.classes, data.records[0].labels.tolist()) == (["cat", "dog", "owl"], [1, 0])
