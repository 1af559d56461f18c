"""Nothing stale: whatever is stored is either current, or says that it is not."""

import json
import os
import shutil
import subprocess
import sys
import time
from dataclasses import replace
from functools import partial
from pathlib import Path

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
    lenient = module.make_dataset(**cache, skip_errors=True)
    image.unlink()
    assert read(lenient)[0] == [10, 30]
    project.paint(1, 77)
    dataset = import_export(project.export()).make_dataset(**cache)
    assert read(dataset)[0] == [10, 77, 30]
    files = [path for path in (tmp_path / "cache [1]").rglob("*") if path.is_file()]
    assert len(files) == 3
    other = Project(tmp_path / "other")
    other.paint(0, 99)
    assert read(import_export(other.export()).make_dataset(**cache))[0] == [99, 20, 30]
    for file in files:
        file.write_bytes(file.read_bytes().replace(b"\x4d\x4d", b"\0\0"))
    assert read(dataset)[0] == [10, 77, 30]
    shutil.rmtree(project.folder / "data")
    assert read(dataset)[0] == [10, 77, 30]


@pytest.mark.parametrize("skip_errors", [False, True])
def test_training_goes_on_when_the_caches_disk_is_full(skip_errors, tmp_path, capfd):
    resource = pytest.importorskip("resource")
    data = ex.load([ex.Sample(np.full((400, 400, 3), n, np.uint8)) for n in range(8)])
    dataset = PLAIN.dataset(data, cache=tmp_path / "cache", skip_errors=skip_errors)
    usual = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (400_000, usual[1]))  # an image takes 480,000
    try:
        epochs = [next(iter(dataset))["image"][:, -1, -1, 0].numpy().tolist() for _ in range(2)]
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, usual)
    assert epochs == [list(range(8))] * 2
    assert capfd.readouterr().err.count("is full or cannot be written") == 1


def test_a_shard_that_falls_short_is_named(project, capfd):
    shards = ex.pack(project.folder / "data", project.folder / "shards", shards=2)
    module, first = import_export(project.export()), min(shards.glob("*.tfrecord"))
    strict, lenient = (module.make_dataset(shards, epochs=1, skip_errors=s) for s in (False, True))
    content = first.read_bytes()
    for left, count in [(b"", 1), (content[: len(content) * 3 // 4], 2), (None, 1)]:
        first.unlink() if left is None else first.write_bytes(left)
        with pytest.raises(tf.errors.OpError, match=first.name):
            list(strict)
        capfd.readouterr()
        assert len(set(column(lenient, "index"))) == count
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
    with pytest.raises(ValueError, match=r"annotations\.json has changed.*snapshot=True"):
        module.make_dataset()
    assert read(module.make_dataset(snapshot=True)) == ([10, 20, 30], [2, 2, 2])


def test_an_export_beside_another_projects_data_reads_its_own_or_none(project, tmp_path):
    other = Project(tmp_path / "other")
    for number in range(3):
        other.paint(number, 99)
    module = import_export(project.export().rename(other.folder / "mine"))
    assert read(module.make_dataset())[0] == [10, 20, 30]
    moved = project.folder.rename(tmp_path / "moved")
    for snapshot in (False, True):
        with pytest.raises(ValueError, match=r"None of the images in .*other.*root="):
            module.make_dataset(snapshot=snapshot)
    assert read(module.make_dataset(root=moved / "data"))[0] == [10, 20, 30]


def test_a_dataset_made_before_an_export_never_pairs_its_labels_with_new_pixels(tmp_path):
    def export(*levels):
        samples = [ex.Sample(np.full((4, 4, 3), n, np.uint8), label=n) for n in levels]
        return ex.export(PLAIN, tmp_path / "mine", samples, overwrite=True)

    dataset = import_export(export(1, 2)).make_dataset()
    export(2, 1)
    (batch,) = dataset
    assert batch["image"][:, 0, 0, 0].numpy().tolist() == batch["label"].numpy().tolist() == [1, 2]
    export(3, 4)
    with pytest.raises(tf.errors.OpError, match="is missing"):
        list(dataset)


def test_every_label_file_of_many_is_watched_and_so_is_a_new_one(tmp_path):
    for folder in ("images", "labels"):
        (tmp_path / "data" / folder).mkdir(parents=True)
    for number in range(1100):
        Image.new("L", (2, 2)).save(tmp_path / f"data/images/{number}.png")
        if number:
            (tmp_path / f"data/labels/{number}.txt").write_text(f"{number % 2} .5 .5 1 1")
    module = import_export(ex.export(PLAIN, tmp_path / "mine", tmp_path / "data"))
    for name in ("labels/train.cache", "labels/notes.txt", "images/.DS_Store", "history.json"):
        (tmp_path / "data" / name).write_text("no label")
    module.make_dataset()
    for number, change in [(0, "is new"), (1000, "has changed"), (1001, "has changed")]:
        (tmp_path / f"data/labels/{number}.txt").write_text(f"{1 - number % 2} .5 .5 1 1")
        with pytest.raises(ValueError, match=f"labels/{number}.txt {change}"):
            module.make_dataset()


def test_exporting_twice_gives_equal_bytes_and_hides_the_home(project, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(project.folder))

    def contents(folder):
        return {file.relative_to(folder): file.read_bytes() for file in folder.rglob("*.*")}

    for write in (partial(ex.export, PLAIN), lambda path, data, **o: ex.pack(data, path, **o)):
        for place in (project.folder / "inside", tmp_path / "outside"):
            first = contents(write(place, project.folder / "data"))
            assert contents(write(place, project.folder / "data", overwrite=True)) == first
            assert not any(b"project/" in content for content in first.values())
            shutil.rmtree(place)
    moved = ex.export(PLAIN, tmp_path / "outside", project.folder / "data").rename(tmp_path / "b")
    assert read(import_export(moved).make_dataset())[0] == [10, 20, 30]


@pytest.mark.parametrize("name", ["mine", "mine.py"])
def test_exporting_again_keeps_the_users_files_and_without_data_the_index(name, tmp_path):
    def samples(*levels):
        made = [ex.Sample(np.full((4, 4, 3), n, np.uint8), label=n % 2) for n in levels]
        return ex.load(made, classes=["even", "odd"])

    path = ex.export(PLAIN, tmp_path / name, samples(1, 2))
    copies = tmp_path / "mine.files" if path.suffix else path / "files"
    (copies / "0.png").write_text("mine")
    ex.export(PLAIN, path, samples(3, 4), overwrite=True)
    ex.export(replace(PLAIN, label_smoothing=0.2), path, overwrite=True)
    assert (copies / "0.png").read_text() == "mine" and len(list(copies.iterdir())) == 3
    module = import_export(path)
    (batch,) = module.make_dataset()
    assert batch["image"][:, 0, 0, 0].numpy().tolist() == [3, 4]
    np.testing.assert_allclose(batch["soft_label"], [[0.1, 0.9], [0.9, 0.1]], atol=1e-6)
    assert module.CLASSES == ["even", "odd"]


@pytest.mark.parametrize("url", ["ram://x", "gs://bucket/x.py", Path("s3://bucket/x")])
def test_a_url_is_no_place_to_write(url, project, monkeypatch):
    monkeypatch.chdir(project.folder)
    for write in (partial(ex.export, PLAIN), partial(ex.pack, "data"), PLAIN.save):
        with pytest.raises(ex.ExplorerError, match="is a URL"):
            write(url)
    assert os.listdir() == ["data"]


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
    time.sleep(0.02)  # a file's time moves in ticks
    project.add()
    with pytest.raises(ex.ExplorerError, match=r"annotations\.json has changed. Load it again"):
        project.export(data=data)
    with pytest.raises(ex.ExplorerError, match=r"annotations\.json has changed"):
        PLAIN.dataset(data)
    assert read(PLAIN.dataset(data, snapshot=True))[0] == [10, 20, 30]


def test_images_that_have_no_path_relative_to_the_root_are_exported(project, tmp_path):
    """As on another Windows drive."""
    data = ex.load(project.folder / "data")
    records = [
        replace(
            record, image=record.image._replace(path=(data.root / record.image.path).as_posix())
        )
        for record in data.records
    ]
    elsewhere = replace(data, records=records, root=tmp_path / "other", annotation_files=())
    assert read(import_export(project.export(data=elsewhere)).make_dataset())[0] == [10, 20, 30]
