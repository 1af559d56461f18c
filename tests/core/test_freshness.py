"""Nothing stale: whatever is stored is either current, or says that it is not."""

import json
import os
import random
import shutil
import subprocess
import sys
import warnings
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

import explorer as ex
from explorer.base.quiet import tf
from explorer.exporting.writing import import_export
from tests.core.support import column

PLAIN = ex.Pipeline([], "uint8", shuffle=False)


class Project:
    """Flat 8x8 images with one box each, and what a fresh read must give."""

    def __init__(self, folder, count=3):
        self.folder, self.levels, self.widths = folder, [], []
        (folder / "data/images").mkdir(parents=True)
        for _ in range(count):
            self.add()

    def add(self):
        self.levels.append(0)
        self.widths.append(2)
        self.paint(len(self.levels) - 1, 10 * len(self.levels))
        self.annotate(0, self.widths[0])

    def paint(self, number, level):
        self.levels[number] = level
        Image.new("RGB", (8, 8), (level,) * 3).save(self.folder / f"data/images/{number}.png")

    def annotate(self, number, width):
        self.widths[number] = width
        rows = list(enumerate(self.widths))
        content = {
            "images": [{"id": n, "file_name": f"{n}.png"} for n, _ in rows],
            "annotations": [
                {"image_id": n, "category_id": 1, "bbox": [0, 0, w, 4]} for n, w in rows
            ],
            "categories": [{"id": 1, "name": "cone"}],
        }
        (self.folder / "data/annotations.json").write_text(json.dumps(content))

    def export(self, name="mine", data=None):
        return ex.export(PLAIN, self.folder / name, data or self.folder / "data", overwrite=True)


def read(dataset):
    (batch,) = dataset
    return batch["image"][:, 0, 0, 0].numpy().tolist(), batch["boxes"][:, 0, 2].numpy().tolist()


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path / "project")


@pytest.mark.parametrize("name", ["mine", "mine.py"])
def test_a_corrected_annotation_reaches_training_in_the_same_process(name, project):
    module = import_export(project.export(name))
    assert read(module.make_dataset()) == ([10, 20, 30], [2, 2, 2])
    project.annotate(1, 5)
    project.export(name)
    with pytest.warns(UserWarning, match=r"have changed.*new index is read"):
        assert read(module.make_dataset()) == ([10, 20, 30], [2, 5, 2])
    project.add()
    assert read(import_export(project.export(name)).make_dataset())[1] == [2, 5, 2, 2]


def test_a_disk_cache_holds_neither_gaps_nor_old_pixels_nor_damage(project, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    module, image = import_export(project.export()), project.folder / "data/images/1.png"
    cache = {"cache": "~/cache [1]"}
    image.unlink()
    assert read(module.make_dataset(**cache, skip_errors=True))[0] == [10, 30]
    project.paint(1, 77)
    dataset = module.make_dataset(**cache)
    assert read(dataset)[0] == [10, 77, 30]
    files = [path for path in (tmp_path / "cache [1]").rglob("*") if path.is_file()]
    assert len(files) == 3
    other = Project(tmp_path / "other")
    other.paint(0, 99)
    assert read(module.make_dataset(**cache, root=other.folder / "data"))[0] == [99, 20, 30]
    for file in files:
        file.write_bytes(file.read_bytes().replace(b"\x4d\x4d", b"\0\0"))
    assert read(dataset)[0] == [10, 77, 30]
    shutil.rmtree(project.folder / "data")
    assert read(dataset)[0] == [10, 77, 30]


def test_a_shard_that_falls_short_is_named(project, capfd):
    shards = ex.pack(project.folder / "data", project.folder / "shards", shards=2)
    module, first = import_export(project.export()), min(shards.glob("*.tfrecord"))
    strict, lenient = (module.make_dataset(shards, epochs=1, skip_errors=s) for s in (False, True))
    content = first.read_bytes()
    for left, indexes in [(b"", [1]), (content[: len(content) * 3 // 4], [0, 1]), (None, [1])]:
        first.unlink() if left is None else first.write_bytes(left)
        with pytest.raises(tf.errors.OpError, match=first.name):
            list(strict)
        capfd.readouterr()
        assert column(lenient, "index") == indexes
        assert first.name in capfd.readouterr().err


def test_an_index_is_stale_by_content_and_not_by_time(project, tmp_path, recwarn):
    project.export()
    copy = shutil.copytree(project.folder, tmp_path / "copy", copy_function=shutil.copyfile)
    module = import_export(copy / "mine")
    module.make_dataset()
    assert not recwarn.list
    project.folder = copy
    project.annotate(0, 3)
    os.utime(copy / "data/annotations.json", (0, 0))
    with pytest.warns(UserWarning, match=r"is older than .*annotations\.json"):
        module.make_dataset()


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.slow
def test_any_sequence_of_work_gives_the_current_data_or_says_otherwise(seed, project, tmp_path):
    rng, name = random.Random(seed), ["mine", "mine.py"][seed]
    module, reads = import_export(project.export(name)), 0
    for turn in range(30):
        number = rng.randrange(len(project.levels))
        action = rng.choice(["paint", "annotate", "export", "move", "import", "read", "read"])
        if action == "paint":
            project.paint(number, rng.randrange(256))
        elif action == "annotate":
            project.annotate(number, rng.randrange(1, 8))
        elif action == "export":
            project.export(name)
        elif action == "move":
            project.folder = project.folder.rename(tmp_path / f"moved {turn}")
        if action in ("move", "import"):
            module = import_export(project.folder / name)
        if action == "read":
            with warnings.catch_warnings(record=True) as said:
                warnings.simplefilter("always")
                cache = rng.choice([None, "memory", tmp_path / "cache"])
                levels, widths = read(module.make_dataset(cache=cache))
            is_stale = any("is older than" in str(warning.message) for warning in said)
            assert levels == project.levels and (widths == project.widths) != is_stale
            reads += 1
    assert reads > 3


def test_drafts_of_a_killed_export_are_cleared_by_the_next(project):
    code = (
        "import os, pathlib, sys; from explorer.base.files import atomic_folder\n"
        "with atomic_folder(pathlib.Path(sys.argv[1])) as draft: (draft / 'x').touch(); os._exit(1)"
    )
    subprocess.run([sys.executable, "-c", code, project.folder / "mine"])
    assert len(list(project.folder.glob(".draft-*"))) == 1
    project.export()
    assert not list(project.folder.glob(".draft-*"))


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs /dev/full")
def test_a_full_disk_is_one_clear_message(project, monkeypatch):
    data, writer = ex.load(project.folder / "data"), tf.io.TFRecordWriter
    monkeypatch.setattr(tf.io, "TFRecordWriter", lambda _: writer("/dev/full"))
    with pytest.raises(ex.ExplorerError, match=r"Cannot write .*shards.*No space left"):
        ex.pack(data, project.folder / "shards")
    monkeypatch.setattr("tempfile.TemporaryFile", lambda **_: open("/dev/full", "w+b"))  # noqa: SIM115
    with pytest.raises(ex.ExplorerError, match=r"No space left.*TMPDIR"):
        PLAIN.dataset(data)
    assert [path.name for path in project.folder.iterdir()] == ["data"]


def test_annotations_are_never_replaced_by_a_saved_pipeline(project):
    path = project.folder / "data/annotations.json"
    before = path.read_bytes()
    with pytest.raises(ex.ExplorerError, match="never replaced"):
        PLAIN.save(path, overwrite=True)
    assert path.read_bytes() == before
    np.testing.assert_equal(read(PLAIN.dataset(path))[1], [2, 2, 2])


def test_data_that_was_loaded_before_an_edit_is_not_exported_in_silence(project):
    data = ex.load(project.folder / "data")
    project.add()
    with pytest.warns(ex.ExplorerWarning, match=r"annotations\.json has changed since this data"):
        project.export(data=data)


def test_images_that_have_no_path_relative_to_the_root_are_exported(project, tmp_path):
    """As on another Windows drive."""
    data = ex.load(project.folder / "data")
    records = [
        replace(
            record, image=replace(record.image, path=(data.root / record.image.path).as_posix())
        )
        for record in data.records
    ]
    elsewhere = replace(data, records=records, root=tmp_path / "other", file_stamps={})
    assert read(import_export(project.export(data=elsewhere)).make_dataset())[0] == [10, 20, 30]
