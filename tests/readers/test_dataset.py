"""Lists of samples, filters, box formats and the check."""

import json
import subprocess
import sys

import numpy as np
import pytest

import explorer as ex
from explorer.check import check, run
from explorer.data.box_formats import BOX_FORMATS, from_xyxy, to_xyxy
from explorer.readers.ranking import rank_box_formats
from tests.readers.scenes import (
    CLASSES,
    WRITERS,
    blocks,
    noise,
    put,
    random_scenes,
    write_coco,
    write_pairs,
)

# The box [40, 10, 120, 50] on a 200x100 image.
WRITTEN = {
    "xyxy": [40, 10, 120, 50],
    "xywh": [40, 10, 80, 40],
    "yxyx": [10, 40, 50, 120],
    "center_xywh": [80, 30, 80, 40],
    "rel_xyxy": [0.2, 0.1, 0.6, 0.5],
    "rel_xywh": [0.2, 0.1, 0.4, 0.4],
    "rel_yxyx": [0.1, 0.2, 0.5, 0.6],
    "rel_center_xywh": [0.4, 0.3, 0.4, 0.4],
}


def test_samples_come_back_as_they_were_given():
    mask = blocks(-1, 0, 26001, 2**30, dtype=np.int32)
    first = ex.Sample(
        noise(), boxes=[[1, 2, 3, 4]], labels=[2049], flags={"crowd": [1]}, mask=mask, label=0
    )
    data = ex.load([first, ex.Sample(noise(5, 7)[..., :1], label=3, name="b", index=9)])
    np.testing.assert_array_equal(data[0].image, first.image)
    np.testing.assert_array_equal(data[0].mask, mask)
    assert (data[0].boxes.tolist(), data[0].flags["crowd"].tolist()) == ([[1, 2, 3, 4]], [True])
    assert (data.classes[data[0].labels[0]], data[1].label, data[1].index) == ("2049", 3, 1)
    assert (data[1].image.shape, data[1].mask) == ((5, 7, 3), None)


def test_samples_of_other_ranges_are_scaled():
    np.testing.assert_array_equal(ex.load([ex.Sample(noise() / 255)])[0].image, noise())
    np.testing.assert_array_equal(ex.load([ex.Sample(noise() - 100.0)])[0].image, noise())


@pytest.mark.parametrize("source", [[], [noise()], 3, {"a": 1}, None])
def test_other_sources_are_refused(source):
    with pytest.raises(ex.ExplorerError, match=r"ex\.Sample"):
        ex.load(source)


def test_filters_keep_each_index(tmp_path):
    scenes = random_scenes(3, count=10)
    write_coco(tmp_path, scenes)
    data = ex.load(tmp_path)
    zebras = [i for i, scene in enumerate(scenes) if 3 in scene.labels]
    assert 0 < len(zebras) < 10
    for wanted in ("zebra", 3, ["zebra"]):
        assert [sample.index for sample in data.filter(classes=wanted)] == zebras
    assert [record.index for record in data.filter(name="ÉTÉ [1]").records] == [2, 7]
    part = data.filter(name="upper*.png").filter(split="valid")
    assert (part[0].index, part.splits, part.split_range("val")) == (9, ["val"], range(1))
    assert len(data.filter(name="absent").filter(classes=0)) == 0
    assert repr(data) == "<Dataset coco: 10 images (train 8, val 2), boxes, masks, 4 classes>"
    with pytest.raises(ex.ExplorerError, match="no class 'emu'"):
        data.filter(classes="emu")


def test_a_class_that_only_masks_have_filters_too(tmp_path):
    scenes = random_scenes(3, count=10)
    write_pairs(tmp_path, scenes)
    found = ex.load(tmp_path).filter(classes=CLASSES[1]).records
    assert {r.name for r in found} == {f"{s.split}/{s.stem}.png" for s in scenes if 1 in s.labels}


@pytest.mark.parametrize("box_format", BOX_FORMATS)
def test_conversions_agree_with_arithmetic(box_format):
    np.testing.assert_allclose(
        to_xyxy(WRITTEN[box_format], box_format, 100, 200), [WRITTEN["xyxy"]]
    )
    np.testing.assert_allclose(
        from_xyxy(WRITTEN["xyxy"], box_format, 100, 200), [WRITTEN[box_format]]
    )


def samples_written_as(box_format, masks, height=60, width=100):
    random = np.random.default_rng(0)
    for _ in range(30):
        size = random.integers(6, 25, 2)
        x0, y0 = random.integers(0, [width, height] - size)
        box = [x0, y0, x0 + size[0], y0 + size[1]]
        mask = np.zeros((height, width), np.uint8)
        mask[box[1] : box[3], box[0] : box[2]] = 1
        boxes = from_xyxy(box, box_format, height, width)
        yield ex.Sample(noise(height, width), boxes=boxes, mask=mask if masks else None)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("box_format", BOX_FORMATS)
def test_the_true_format_ranks_first_and_a_wrong_one_warns(box_format):
    right = ex.load(samples_written_as(box_format, masks=True), box_format=box_format)
    assert right.problems == []
    for wrong in set(BOX_FORMATS) - {box_format}:
        with pytest.warns(ex.ExplorerWarning, match=f'box_format="{box_format}"'):
            data = ex.load(samples_written_as(box_format, masks=True), box_format=wrong)
    best = rank_box_formats(data)[0]
    assert (best.box_format, best.same_as, best.mask_agreement) == (
        box_format,
        (),
        pytest.approx(1),
    )
    mended = data.with_box_format(box_format)
    assert (mended.box_format, mended.problems) == (box_format, [])
    np.testing.assert_array_equal(mended[3].boxes, right[3].boxes)


def test_readings_that_cannot_be_told_apart_say_so():
    data = ex.load(samples_written_as("xyxy", masks=False, height=100))
    assert "xyxy: 100% inside, 100% of positive size; cannot be told from yxyx" in str(
        rank_box_formats(data)[0]
    )


@pytest.mark.filterwarnings("ignore::explorer.base.errors.ExplorerWarning")
@pytest.mark.parametrize(
    "write", [w for w in WRITERS if WRITERS[w][1] and "polygons" not in w.__name__]
)
def test_every_reader_obeys_box_format(tmp_path, write):
    write(tmp_path, scenes := random_scenes(0, count=3))
    data, other = ex.load(tmp_path), ex.load(tmp_path, box_format="rel_xywh")
    size = scenes[0].image.shape[:2]
    np.testing.assert_allclose(
        to_xyxy(other.raw_boxes(0), data.box_format, *size), scenes[0].boxes, atol=1e-3
    )
    assert not np.array_equal(other.records[0].boxes, data.records[0].boxes)
    np.testing.assert_array_equal(other.with_box_format(data.box_format)[0].boxes, data[0].boxes)


def test_a_dataset_built_from_records_has_raw_boxes_too():
    loaded = ex.load([ex.Sample(noise(), boxes=[[1, 2, 3, 4]])])
    data = ex.Dataset(list(loaded.records), loaded.schema)
    assert data.with_box_format("xywh")[0].boxes.tolist() == [[1, 2, 4, 6]]


def test_check_finds_damage_that_headers_do_not_show(tmp_path, capsys):
    content = put(tmp_path / "good.png").read_bytes()
    assert run(str(tmp_path), as_json=False) == 0
    assert "Decoded 1 of 1. No problems." in capsys.readouterr().out
    put(tmp_path / "bad.png", content[:99] + bytes(50) + content[149:])
    assert run(str(tmp_path), as_json=True) == 1
    report = json.loads(capsys.readouterr().out)
    assert (report["schema_version"], report["images"], report["decoded"]) == (1, 2, 1)
    assert [(p["kind"], p["file"]) for p in report["problems"]] == [("undecodable", "bad.png")]


def test_the_summary_stays_short(tmp_path):
    put(tmp_path / "good.png")
    for number in range(50):
        put(tmp_path / f"{number}.png", b"")
    lines = str(check(ex.load(tmp_path), progress=False)).splitlines()
    assert len(lines) < 10 and "and 47 more" in lines[-1]


def test_loading_does_not_import_tensorflow(tmp_path):
    write_coco(tmp_path, random_scenes(0))
    code = "import sys, explorer; explorer.load(sys.argv[1]); sys.exit('tensorflow' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code, tmp_path], check=False).returncode == 0
