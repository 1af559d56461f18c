"""A project that lives for months: its data grows and is corrected, and its model is kept."""

import random
import shutil
import warnings

import numpy as np
import pytest
from PIL import Image

import explorer as ex
from explorer.cli import main
from explorer.exporting.writing import import_export
from tests.core.support import column

PLAIN = ex.Pipeline([], "uint8", batch_size=256)


class Farm:
    """Class folders of tiny pictures, each of which shows its own number."""

    def __init__(self, folder, classes=("cow", "pig"), count=20):
        self.folder, self.files, self.made = folder, {}, 0
        for name in classes:
            self.add(name, count)

    @property
    def photos(self):
        return self.folder / "photos"

    @property
    def path(self):
        return self.folder / "mine"

    def put(self, number, name):
        (self.photos / name).parent.mkdir(parents=True, exist_ok=True)
        Image.new("RGB", (4, 4), (number % 256, number // 256, 0)).save(self.photos / name)
        self.files[name] = number

    def add(self, class_name, count=1):
        for _ in range(count):
            self.made += 1
            self.put(self.made, f"{class_name}/{self.made}.png")

    def delete(self, name):
        (self.photos / name).unlink()
        return self.files.pop(name)

    def export(self, keeps=False, afresh=False, **split):
        data = ex.load(self.photos, classes=self.path if keeps else None)
        data = data.with_splits(0.25, keep=self.path if keeps else None, **split)
        return ex.export(PLAIN, self.path, data, overwrite=True, afresh=afresh)

    def contents(self):
        files = (file for file in self.folder.rglob("*") if "__pycache__" not in file.parts)
        return {file: file.is_file() and file.read_bytes() for file in files}


def pictures(module, dataset):
    """The number that each picture shows, with the name of its label."""
    return [
        (int(pixel[0]) + 256 * int(pixel[1]), module.CLASSES[label])
        for batch in dataset
        for pixel, label in zip(batch["image"][:, 0, 0].numpy(), batch["label"], strict=True)
    ]


@pytest.fixture
def farm(tmp_path):
    return Farm(tmp_path / "farm")


@pytest.mark.parametrize("seed", [0, *(pytest.param(n, marks=pytest.mark.slow) for n in (1, 2))])
@pytest.mark.exhaustive(ci_cases=1)
def test_any_life_keeps_scores_honest_and_labels_in_place_or_is_refused(seed, farm, tmp_path):
    rng, trained, labels, deleted = random.Random(seed), set(), {}, []
    new_classes = iter(["ant", "bee", "dog", "elk", "yak", *map(str, range(30))])
    farm.export()
    exported, refusals, reads = dict(farm.files), 0, 0
    for turn in range(14):
        for action in rng.choices(range(8), k=rng.randrange(3) if turn else 0):
            name, other = rng.choice(sorted(farm.files)), rng.choice(["cow", "pig"])
            if action == 0:
                farm.add(other, rng.randrange(1, 6))
            elif action == 1:
                deleted.append(farm.delete(name))
            elif action in (2, 3):  # relabel or rename
                folder = other if action == 2 else name.split("/")[0]
                number = farm.delete(name)
                farm.put(number, f"{folder}/{number} on day {turn}.png")
            elif action == 4:
                farm.add(next(new_classes), 3)
            elif action == 5:
                farm.folder = farm.folder.rename(tmp_path / f"moved {turn} {rng.random()}")
            elif action == 6 and deleted:
                farm.put(number := deleted.pop(), f"{other}/{number} is back.png")
            elif action == 7:
                farm.put(farm.files[name], name.replace(".png", " copy.png"))
        if turn and rng.random() < 0.7:
            before, options = farm.contents(), {"stratify": rng.random() < 0.3}
            try:
                farm.export(keeps=False, **options)
            except ex.ExplorerError as error:
                assert "afresh=True" in str(error) and farm.contents() == before
                farm.export(keeps=True, **options)
                refusals += 1
            exported = dict(farm.files)

        module, options = import_export(farm.path), {"first_epoch": turn, "epochs": 1}
        if exported != farm.files:
            with pytest.raises(ValueError, match=r"has changed since.*snapshot=True"):
                module.make_dataset()
            options["snapshot"] = True
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Skipped")
            train = pictures(module, module.make_dataset(**options))
            scored = pictures(module, module.make_dataset(training=False, **options))
        still_there = exported.items() & farm.files.items()
        assert sorted(train + scored) == sorted((n, name.split("/")[0]) for name, n in still_there)
        trained |= {number for number, _ in train}
        assert trained.isdisjoint(number for number, _ in scored)
        for label, name in enumerate(module.CLASSES):
            assert labels.setdefault(name, label) == label
        reads += bool(scored)
    assert refusals and reads > 10


@pytest.mark.parametrize("kind", ["package", "file", "shards"])
def test_a_new_class_is_refused_until_the_old_ones_keep_their_labels(kind, farm):
    path = farm.folder / ("mine.py" if kind == "file" else "mine")

    def write(data, **options):
        if kind == "shards":
            return ex.pack(data, path, overwrite=True, **options)
        return ex.export(PLAIN, path, data, overwrite=True, **options)

    write(ex.load(farm.photos))
    farm.add("ant")
    before = farm.contents()
    with pytest.raises(ex.ExplorerError, match=r"'cow' would go from 0 to 1.*classes=.*mine"):
        write(ex.load(farm.photos))
    assert farm.contents() == before
    write(data := ex.load(farm.photos, classes=path))
    assert data.classes == ["cow", "pig", "ant"]
    with pytest.raises(ex.ExplorerError, match=r"would now be scored.*val=0.5, keep=.*mine"):
        write(data.with_splits(0.5))
    with pytest.raises(ex.ExplorerError, match=r"val split would be empty.*afresh=True"):
        data.with_splits(0.5, keep=path)
    write(ex.load(farm.photos).with_splits(0.5), afresh=True)
    assert ex.load(farm.photos, classes=path).classes == ["ant", "cow", "pig"]


def test_a_class_that_was_gone_for_a_while_keeps_its_label(farm):
    farm.add("yak", 2)
    farm.export()
    shutil.rmtree(farm.photos / "yak")
    farm.export()
    farm.add("zebu", 2)
    with pytest.raises(ex.ExplorerError, match="2 would mean 'zebu' in place of 'yak'"):
        farm.export()
    assert import_export(farm.export(keeps=True)).CLASSES == ["cow", "pig", "yak", "zebu"]


def test_the_id_of_a_mask_class_that_is_gone_is_not_given_to_another(tmp_path):
    def export(*names):
        sample = ex.Sample(np.zeros((4, 4, 3), np.uint8), mask=np.eye(4, dtype=int))
        data = ex.load([sample], mask_classes=["background", *names])
        ex.export(ex.Pipeline(), tmp_path / "out", data, overwrite=True)

    export("cat", "dog")
    export("cat")
    with pytest.raises(ex.ExplorerError, match="2 would mean 'bird' in place of 'dog'"):
        export("cat", "bird")
    export("cat", "dog", "bird")


def test_a_trained_image_that_was_moved_to_the_val_folder_goes_back_with_keep(tmp_path):
    farm = Farm(tmp_path, ["train/cow", "train/pig", "val/cow", "val/pig"], 2)
    ex.export(PLAIN, farm.path, farm.photos)
    farm.put(farm.delete("train/cow/1.png"), "val/cow/new.png")
    with pytest.raises(ex.ExplorerError, match=r"val/cow/new.png.*with_splits\(val=0, keep="):
        ex.export(PLAIN, farm.path, farm.photos, overwrite=True)
    data = ex.load(farm.photos).with_splits(val=0, keep=farm.path)
    ex.export(PLAIN, farm.path, data, overwrite=True)
    assert "val/cow/new.png" in [record.name for record in data.filter(split="train").records]


def test_the_command_refuses_and_keeps_alike(farm, monkeypatch, capsys):
    monkeypatch.chdir(farm.folder)
    PLAIN.save("plain.json")
    command = ["export", "photos", "--config", "plain.json", "-o", "mine", "--overwrite"]
    assert main([*command, "--val", "0.2"]) == 0
    farm.add("ant", 10)
    command += ["--val", "0.5"]
    assert main(command) == main([*command, "--classes", "mine"]) == 2
    assert "--keep" in capsys.readouterr().err
    assert main([*command, "--classes", "mine", "--keep", "mine", "--stratify"]) == 0
    assert import_export(farm.path).CLASSES == ["cow", "pig", "ant"]
    assert main([*command, "--afresh"]) == 0


def test_there_is_no_score_without_a_validation_split(farm):
    with pytest.raises(ex.ExplorerError, match=r"no validation split.*split='all'"):
        PLAIN.dataset(farm.photos, training=False)


@pytest.mark.parametrize("packs", [False, True])
def test_images_without_a_label_serve_only_for_prediction(packs, tmp_path):
    labels = [0, None, 1, 1, None, 0, 1]
    data = ex.load([ex.Sample(np.zeros((2, 2, 3), np.uint8), label=each) for each in labels])
    module = import_export(ex.export(PLAIN, tmp_path / "mine", data))
    source = ex.pack(data, tmp_path / "shards") if packs else None
    assert sorted(column(module.make_dataset(source), "label")) == [0, 0, 1, 1, 1]
    with pytest.warns(UserWarning, match="leaves out the 2 images that have no label"):
        scored = module.make_dataset(source, split="all", training=False)
    assert sorted(column(scored, "index")) == [0, 2, 3, 5, 6]
    unlabelled = module.make_dataset(source, split="unlabelled", training=False)
    assert column(unlabelled, "index") == [1, 4]
    with pytest.raises(ValueError, match="no labels to train on"):
        module.make_dataset(source, split="unlabelled")
    assert len(data.with_splits(0.4).split_range("unlabelled")) == 2


def test_mask_classes_are_those_of_the_batches(tmp_path):
    sample = ex.Sample(np.zeros((1, 4, 3), np.uint8), mask=[[0, 3, 7, 9]])
    data = ex.load([sample], mask_classes={0: "void", 3: "car", 7: "bus", 9: "sky"})
    assert data.mask_classes == import_export(ex.export(PLAIN, tmp_path / "a", data)).MASK_CLASSES
    remap = ex.Pipeline([ex.RemapLabels({3: 1, 7: 1, 9: 0})])
    module = import_export(ex.export(remap, tmp_path / "b", data))
    assert module.MASK_CLASSES == {0: "sky", 1: "bus, car"}
