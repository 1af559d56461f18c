"""Random datasets are written in each format and read back: clean, re-saved and mangled."""

import os
import re
import shutil
import unicodedata
import warnings

import numpy as np
import pytest

import explorer as ex
from explorer.check import check
from tests.readers.scenes import CLASSES, WRITERS, put, random_scenes

each_writer = pytest.mark.parametrize("write", WRITERS, ids=lambda write: write.__name__)
TEXT_SUFFIXES = (".json", ".xml", ".txt", ".csv", ".yaml", ".pbtxt")
MANGLINGS = int(os.environ.get("EXPLORER_MANGLINGS", "10"))


def assert_reads_back(root, write, scenes):
    format, has_boxes, has_masks = WRITERS[write]
    data = ex.load(root)
    assert (data.format, data.splits, data.problems) == (format, ["train", "val"], [])
    assert (len(data), data.has_boxes, data.has_masks) == (len(scenes), has_boxes, has_masks)
    by_stem = {scene.stem: scene for scene in scenes}
    for position, sample in enumerate(data):
        stem = sample.name.rpartition("/")[2].rpartition(".")[0]
        scene = by_stem.pop(unicodedata.normalize("NFC", stem))
        assert (sample.index, data.records[position].split) == (position, scene.split)
        np.testing.assert_array_equal(sample.image, scene.image)
        if has_boxes:
            np.testing.assert_allclose(sample.boxes, np.reshape(scene.boxes, (-1, 4)), atol=1e-3)
            assert [data.classes[i] for i in sample.labels] == [CLASSES[i] for i in scene.labels]
        if has_masks:
            np.testing.assert_array_equal(sample.mask, scene.mask())
    if has_masks and format != "voc":
        assert list(data.mask_classes.values()) == ["background", *CLASSES]


@each_writer
@pytest.mark.parametrize("seed", (0, 2))
def test_a_dataset_reads_back_as_written(tmp_path, write, seed):
    scenes = random_scenes(seed)
    write(tmp_path / "data [v2]", scenes)
    assert_reads_back(tmp_path / "data [v2]", write, scenes)


def files_in(root):
    return sorted(path for path in root.rglob("*") if path.is_file())


def resave(encoding, newline="\n"):
    def change(root):
        for path in files_in(root):
            if path.suffix in TEXT_SUFFIXES:
                text = path.read_text("utf-8").replace("\n", newline) + 2 * newline
                path.write_bytes(text.encode(encoding))

    return change


def upper_case_extensions(root):
    for path in files_in(root):
        path.rename(path.with_suffix(path.suffix.upper()))


def decomposed_image_names(root):
    for path in root.rglob("*.png"):
        path.rename(path.with_name(unicodedata.normalize("NFD", path.name)))


def clutter(root):
    for path in files_in(root):
        put(path.with_name(f"._{path.name}"), b"\0\5\26\7")
        put(path.with_name(".DS_Store"), b"\0\0\0\1Bud1")
        put(path.parent / ".ipynb_checkpoints" / path.name, path.read_bytes())
        put(root / "__MACOSX" / path.relative_to(root), path.read_bytes())
    put(root / "README.txt", "Some pictures.\n")


def linked_folders(root):
    for folder in [path for path in root.iterdir() if path.is_dir()]:
        elsewhere = folder.rename(root.with_name(f"store of {folder.name}"))
        folder.symlink_to(elsewhere)
        (elsewhere / "loop").symlink_to(root)


def wrapped_in_folders(root):
    inner = root.rename(root.with_name("moving"))
    (root / "archive").mkdir(parents=True)
    inner.rename(root / "archive" / "Traffic-3")


RESAVINGS = {
    "bom crlf": resave("utf-8-sig", "\r\n"),
    "utf-16": resave("utf-16", "\r\n"),
    "utf-16 without a mark": resave("utf-16-be"),
    "windows-1252 cr": resave("cp1252", "\r"),
    "upper case": upper_case_extensions,
    "decomposed": decomposed_image_names,
    "clutter": clutter,
    "links": linked_folders,
    "wrapped": wrapped_in_folders,
}


@each_writer
@pytest.mark.parametrize("change", RESAVINGS)
def test_files_as_people_save_them_give_the_same(tmp_path, write, change):
    scenes = random_scenes(7, count=3)
    write(tmp_path / "data", scenes)
    RESAVINGS[change](tmp_path / "data")
    assert_reads_back(tmp_path / "data", write, scenes)


ODD_VALUES = [
    *(b"", b"null", b"NaN", b"-1", b"1e999", b"9" * 30, b"[]", b"{}", b"[[]]", b"true", b'"x"'),
    *(b"0", b"0.5", b"\0", b"\xff", b'"\\ud800"', b'{"a": 1}', b"[1, [2]]", b"-5e30", b'""', b"\n"),
]


def mangle(content, random):
    at = int(random.integers(len(content) + 1))
    choice = random.integers(8)
    if choice == 0:
        return content[:at]
    if choice == 1:
        return content[:at] + random.bytes(3) + content[at + 3 :]
    if choice == 2:
        return content[:at] + content[at + int(random.integers(1, 40)) :]
    pattern = rb"\[[^][]*\]|\{[^{}]*\}" if choice == 3 else rb'"[^"\n]*"|[\d.]+|(?<=>)[^<]+'
    for _ in range(random.integers(1, 4)):
        if values := list(re.finditer(pattern, content)):
            start, end = values[random.integers(len(values))].span()
            content = content[:start] + ODD_VALUES[random.integers(len(ODD_VALUES))] + content[end:]
    return content


@each_writer
def test_mangled_files_give_only_errors_of_ours_or_problems(tmp_path, write):
    root = tmp_path / "data"
    write(root, random_scenes(1, count=3))
    files = files_in(root)
    weights = np.array([1 if path.suffix == ".png" else 4 for path in files])
    reported = 0
    for seed in range(MANGLINGS):
        random = np.random.default_rng(seed)
        path = files[random.choice(len(files), p=weights / weights.sum())]
        original = path.read_bytes()
        path.write_bytes(mangle(original, random))
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("error")
                warnings.simplefilter("ignore", ex.ExplorerWarning)
                data = ex.load(root)
        except ex.ExplorerError:
            reported += 1
        else:
            result = check(data, progress=False)
            reported += not result.ok
            assert str(result).encode() and result.to_json()
            for record in data.records:
                corners = np.clip(record.boxes, 0, [record.width, record.height] * 2)
                assert (corners[:, 2:] > corners[:, :2]).all() and (corners == record.boxes).all()
                assert set(record.labels.tolist()) <= set(range(len(data.classes)))
        path.write_bytes(original)
    assert reported >= MANGLINGS / 5


@each_writer
def test_loading_writes_nothing_and_survives_a_move(tmp_path, write):
    scenes = random_scenes(2)
    write(tmp_path / "here", scenes)
    before = {path: path.read_bytes() for path in files_in(tmp_path)}
    assert check(ex.load(tmp_path / "here"), progress=False).ok
    assert {path: path.read_bytes() for path in files_in(tmp_path)} == before
    assert_reads_back(shutil.move(tmp_path / "here", tmp_path / "there"), write, scenes)
