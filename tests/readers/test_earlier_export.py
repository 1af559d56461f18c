"""classes=EXPORT: no class changes its label when the data grows or shrinks."""

import numpy as np
import pytest

import explorer as ex
from tests.readers.scenes import CLASSES, WRITERS, blocks, noise, put, random_scenes, table

RED, GREEN, BLUE, BLACK = (200, 0, 9), (0, 200, 9), (9, 0, 200), (0, 0, 0)


@pytest.fixture
def export(tmp_path_factory):
    def write(data, name="my_pipeline"):
        path = tmp_path_factory.mktemp("exports") / name
        ex.export(ex.Pipeline([ex.Resize(8, 8)]), path, data=data)
        return path

    return write


def named(*classes):
    return ex.load([ex.Sample(noise(), label=0)], classes=classes)


@pytest.mark.parametrize("name", ["my_pipeline", "my_pipeline.py"])
def test_a_new_class_comes_last_and_one_that_is_gone_keeps_its_label(tmp_path, export, name):
    for animal in ("cow", "hen", "pig"):
        put(tmp_path / animal / "a.png")
    earlier = export(ex.load(tmp_path), name)
    (tmp_path / "hen").rename(tmp_path / "ant")
    data = ex.load(tmp_path, classes=earlier)
    assert (data.classes, data.class_ids) == (["cow", "hen", "pig", "ant"], [0, 1, 2, 3])
    assert {r.name: r.label for r in data.records} == {
        "cow/a.png": 0,
        "pig/a.png": 2,
        "ant/a.png": 3,
    }
    assert [each.chosen for each in data.decisions if each.argument == "classes"] == [str(earlier)]
    assert data.problems == []


def test_every_format_matches_its_boxes_and_outlines_by_name(tmp_path, export):
    scenes = random_scenes(3, count=3)
    kept = ["gone", CLASSES[scenes[0].labels[0]]]
    earlier = export(named(*kept))
    for write, (_, has_boxes, _) in WRITERS.items():
        if not has_boxes:
            continue
        write(root := tmp_path / write.__name__, scenes)
        plain, data = ex.load(root), ex.load(root, classes=earlier)
        assert data.classes == kept + [name for name in plain.classes if name not in kept]
        assert len(set(data.class_ids)) == len(data.classes)
        if data.format in ("coco", "yolo", "tfrecord"):
            ids = dict(zip(data.classes, data.class_ids, strict=True))
            assert [ids[name] for name in plain.classes] == plain.class_ids
        for before, after in zip(plain, data, strict=True):
            assert [data.classes[i] for i in after.labels] == [
                plain.classes[i] for i in before.labels
            ]
            if data.format in ("coco", "yolo") and data.has_masks:
                ids = [0, *(data.classes.index(name) + 1 for name in plain.classes)]
                np.testing.assert_array_equal(after.mask, np.array(ids)[before.mask])


def test_several_classes_and_arrays_of_names_follow_the_export(tmp_path, export):
    earlier = export(named("pig", "cow"))
    put(tmp_path / "a.png"), put(tmp_path / "b.png")
    put(tmp_path / "t.csv", table([["file", "tags"], ["a.png", "ant|cow"], ["b.png", "Pig"]]))
    assert [r.label for r in ex.load(tmp_path, classes=earlier).records] == [(1, 2), (0,)]
    data = ex.load((np.stack([noise()] * 2), ["ant", "cow"]), classes=earlier)
    assert (data.classes, [r.label for r in data.records]) == (["pig", "cow", "ant"], [2, 1])


def test_classes_that_are_only_numbers_take_the_names_by_position(tmp_path, export):
    earlier = export(named("pig", "cow"))
    put(tmp_path / "yolo/a.png"), put(tmp_path / "yolo/a.txt", "1 .5 .5 .2 .2\n2 .5 .5 .4 .4")
    data = ex.load(tmp_path / "yolo", classes=earlier)
    assert (data.classes, data.records[0].labels.tolist()) == (["pig", "cow", "2"], [1, 2])
    assert ex.load([ex.Sample(noise(), label=1)], classes=earlier).classes == ["pig", "cow"]
    put(tmp_path / "folders/1/a.png"), put(tmp_path / "folders/2/b.png")
    with pytest.raises(ex.ExplorerError, match="the numbers 1, 2"):
        ex.load(tmp_path / "folders", classes=earlier)


@pytest.mark.parametrize("names", [None, {BLACK: "ground", RED: "road", GREEN: "tree"}])
def test_a_new_colour_does_not_renumber_the_others(tmp_path, export, names):
    put(tmp_path / "images/a.png"), put(tmp_path / "masks/a.png", blocks(BLACK, GREEN, RED))
    before = ex.load(tmp_path, mask_classes=names)
    earlier, ids = export(before), before[0].mask[0, [0, 16, 31]].tolist()
    put(tmp_path / "masks/a.png", blocks(BLACK, BLUE, RED))
    data = ex.load(tmp_path, classes=earlier)
    assert data[0].mask[0, [0, 16, 31]].tolist() == [ids[0], 3, ids[2]]
    assert data.mask_classes == {**before.mask_classes, 3: "colour (9, 0, 200)"}


def test_folders_of_binary_masks_keep_their_ids_and_stored_ids_stay(tmp_path, export):
    def layer(name, *values):
        put(tmp_path / f"layers/masks/{name}/a.png", blocks(*values))

    put(tmp_path / "layers/images/a.png"), layer("liver", 255, 0, 0), layer("spleen", 0, 255, 0)
    earlier = export(ex.load(tmp_path / "layers"))
    layer("aorta", 0, 0, 255)
    data = ex.load(tmp_path / "layers", classes=earlier)
    assert data[0].mask[0, [0, 16, 31]].tolist() == [1, 2, 3]
    put(tmp_path / "ids/images/a.png"), put(tmp_path / "ids/masks/a.png", blocks(0, 2, 7))
    data = ex.load(tmp_path / "ids", classes=earlier)
    assert data[0].mask[0, [0, 16, 31]].tolist() == [0, 2, 7]
    assert data.mask_classes == {0: "background", 1: "liver", 2: "spleen", 7: "7"}


def test_an_export_that_is_not_there_is_named(tmp_path):
    put(tmp_path / "cow/a.png")
    with pytest.raises(ex.ExplorerError, match=r"my_pipeline does not exist.*first export"):
        ex.load(tmp_path, classes="my_pipeline")
    with pytest.raises(ex.ExplorerError, match="cow is no export"):
        ex.load(tmp_path, classes=tmp_path / "cow")
