"""Opening data, exporting, saving and loading, without a browser."""

import inspect
import json
import re
import sys
from html import unescape
from pathlib import Path

import ipywidgets as w
import nbformat
import numpy as np
import pytest
from nbclient import NotebookClient
from PIL import Image, ImageOps

import explorer as ex
from explorer import bundled
from explorer.data.exports import find_export
from explorer.diagnostics.throughput import Throughput, trial
from explorer.ui.state import decoded
from tests.lab import wait_until
from tests.ui.scenes import TAG, write_painted


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize(
    "name", ["coco_tiny", "carvana", "voc_labelme_masks", "imagenet_folders", "exif_orientation"]
)
def test_other_peoples_data_opens_and_exports(start, shared, name):
    wanted = json.loads((shared / "datasets/expected.json").read_text())["datasets"][name]
    images = {image["path"]: image for image in wanted["images"]}
    ui = start(ex.Resize(48, 64))
    ui.open(shared / "datasets" / name)
    assert ui.message.startswith(f"Opened {len(images)} samples")
    for record in ui.app.data.records:
        source, image = ui.frame.panes[0], images[record.name]
        with Image.open(shared / "datasets" / name / record.name) as stored:
            assert source.picture.display.shape[1::-1] == ImageOps.exif_transpose(stored).size
        assert [style.name for style in source.boxes.styles] == [b["class"] for b in image["boxes"]]
        assert source.picture.mask is not None or not image["masks"]
        assert (ui.result.shape, ui.problem) == ((48, 64, 3), "")
        ui.click("Next sample")
    ui.click("Export", "toolbar")
    assert ex.Pipeline.load("my_pipeline") == ui.app.pipeline


def test_a_wrong_path_is_explained_and_the_data_stays(start, painted):
    ui = start()
    ui.open("nowhere")
    assert "nowhere" in ui.words("failure") and "Opened" not in ui.message
    assert ui.app.data.root == painted
    ui.click("Export", "toolbar")
    assert "Nothing was written" in ui.message
    ui.click("Stay with the open data")
    assert ui.problem == ""


def test_the_browser_walks_to_a_folder(start, tmp_path):
    folder = write_painted(tmp_path / "sets" / "mine")
    ui = start()
    ui.panel("Data")
    ui.click("Browse")
    for label in ("sets/", "↑ up", "sets/", "mine/"):
        ui.one("folders").label = label
    assert [label for label, _ in ui.one("folders").options] == ["↑ up", "annotations.json"]
    ui.click("Open")
    assert ui.app.data.root == folder


def test_problems_are_listed_as_text(start, tmp_path):
    folder = write_painted(tmp_path / "mine")
    annotations = folder / "annotations.json"
    annotations.write_text(annotations.read_text().replace("b.png", "<b>.png"))
    ui = start()
    ui.open(folder)
    assert "problem" in ui.message
    assert "&lt;b&gt;.png" in ui.words("remarks") and "<b>" not in ui.words("remarks")


def test_a_damaged_file_is_named_and_can_be_stepped_past(start, tmp_path):
    folder = write_painted(tmp_path / "mine")
    ui = start(data=folder)
    (folder / "b.png").write_bytes(b"no longer a PNG")
    ui.click("Next sample")
    assert "Cannot decode b.png" in ui.problem
    ui.click("Next sample")
    assert (ui.problem, ui.frame.panes[0].title) == ("", "Source: c.png")
    frame = ui.view("Samples")
    assert len(frame.panes) == 2 and "b.png" in frame.headline


def test_a_filter_narrows_what_is_shown_but_not_the_export(start):
    ui = start()
    ui.panel("Data")
    ui.choose("class", TAG)
    assert [pane.title for pane in ui.view("Samples").panes] == ["1. a.png", "2. c.png"]
    ui.type("name", "c.")
    assert ui.view("Preview").panes[0].title == "Source: c.png"
    ui.type("name", "zebra")
    assert "Nothing matches" in ui.words("matches")
    ui.click("Export", "toolbar")
    index = Path("my_pipeline/index.jsonl").read_text()
    assert all(name in index for name in ("a.png", "b.png", "c.png"))


def test_export_asks_before_it_overwrites(start):
    module = Path("pipeline.py")
    module.write_text("mine")
    ui = start(ex.Flip())
    ui.panel("Export")
    ui.type("module", module)
    ui.click("Export", "toolbar")
    ui.click("Cancel", "notices")
    assert module.read_text() == "mine"
    ui.click("Export", "toolbar")
    ui.click("Replace", "notices")
    assert ex.Pipeline.load(module) == ui.app.pipeline


def test_save_and_load(start):
    ui = start(ex.Resize(20, 30))
    ui.panel("Export")
    ui.click("Save", "side")
    ui.app.pipeline = ex.Pipeline()
    ui.click("Save", "side")
    assert "exists already" in ui.message
    ui.click("Load", "side")
    assert ui.result.shape == (20, 30, 3)
    ui.type("saved", "absent.json")
    ui.click("Load", "side")
    assert "Cannot read absent.json" in ui.message


def test_the_question_goes_with_the_name(start):
    Path("old.py").write_text("mine")
    ui = start()
    ui.panel("Export")
    ui.type("module", "old.py")
    ui.click("Write")
    assert "old.py exists" in ui.message
    ui.type("module", "new.py")
    assert not ui.all("notices", w.Button)
    assert "Wrote new.py" in ui.export() and Path("old.py").read_text() == "mine"


def test_an_export_that_gives_no_batch_is_not_called_written(start, monkeypatch):
    def fail(usage, cancel):
        raise ex.ExplorerError("Cannot decode b.png.")

    ui = start()
    monkeypatch.setattr(trial, "first_batch", fail)
    verdict = ui.export()
    assert "gives no batch. Cannot decode b.png" in verdict and "Wrote" not in verdict


def test_saving_never_replaces_the_annotations(start, tmp_path):
    folder = write_painted(tmp_path / "mine")
    (folder / "images").mkdir()
    for image in folder.glob("*.png"):
        image.rename(folder / "images" / image.name)
    before = (folder / "annotations.json").read_bytes()
    ui = start(data=folder)
    ui.panel("Export")
    ui.type("saved", folder / "annotations.json")
    ui.click("Save", "side")
    for button in ui.all("notices", w.Button):
        if button.description == "Replace":
            button.click()
    assert ui.all("notices error") and (folder / "annotations.json").read_bytes() == before


@pytest.mark.parametrize("name", ["train_aug.py", "my-aug.py", "out/sub/aug.py", "out/my-aug"])
def test_the_lines_to_copy_and_the_code_match_the_name(start, name, monkeypatch):
    ui = start()
    ui.panel("Export")
    ui.type("module", name)
    assert f"Wrote {name}." in ui.export()
    monkeypatch.setattr(sys, "path", ["", *sys.path])
    names, imported = {}, set(sys.modules)
    lines = unescape(re.sub("<.*?>", "", ui.words("lines")))
    exec(lines.partition("\ntrain = ")[0], names)  # the rest would trace a graph
    for module in set(sys.modules) - imported:
        if module.startswith(Path(name).stem):
            del sys.modules[module]
    assert (
        Path(inspect.getfile(names["make_dataset"])).resolve().is_relative_to(Path(name).resolve())
    )
    if name == "train_aug.py":
        ui.view("Code")
        ui.choose("code-view", "As one file")
        assert "train_aug.index.jsonl" in ui.words("code")


def test_measuring_reports_and_goes_out_of_date(start, monkeypatch, undrawn):
    def measure(pipeline, data, **_):
        shares = {"Reading": 0.7, "<b>": 0.298, "Flip": 0.002}
        return Throughput(50, 9000, pipeline.batch_size, 1, 9, 3, len(data), shares, "It reads.")

    monkeypatch.setattr("explorer.diagnostics.throughput.measure", measure)
    ui = start(batch_size=2)
    ui.panel("Export")
    ui.click("Measure")
    wait_until(lambda: not ui.app._throughput.job.is_running, "the measurement")
    assert "per batch of 2 (over 3.0 s, on 3 samples" in ui.words("throughput")
    assert "It reads." in ui.words("slowest") and "It reads." not in ui.words("throughput")
    rows = re.findall("<span>(.*?)</span>", ui.words("shares"))
    assert rows == ["Reading", "70%", "&lt;b&gt;", "30%", "Flip", "&lt;1%"]
    ui.type("seed", 1)
    assert "out of date. What has changed since: seed 0 → 1." in ui.words("stale")
    assert "50 images/s" in ui.words("side pages")
    ui.click("Undo")
    assert "out of date" not in ui.words("side pages")
    ui.open(write_painted(Path("other")))
    ui.panel("Export")
    assert "the data" in ui.words("stale") and "images/s" not in ui.words("side pages")


def test_an_export_that_is_behind_says_so_in_place_of_its_batch(start, undrawn):
    ui = start(ex.Resize(20, 30))
    assert "Wrote" in ui.export()
    ui.app.pipeline = ex.Pipeline([ex.Resize(20, 40)])
    assert "my_pipeline is behind" in ui.verdict and "Resize width 30 → 40" in ui.verdict
    assert not re.search("Wrote|untried|make_dataset", ui.words("side pages"))
    ui.click("Undo")
    assert "Wrote" in ui.verdict and "untried" in ui.words("batch")


@pytest.mark.parametrize("layout", ["dict", "tuple"])
@pytest.mark.slow
def test_the_lines_to_copy_do_as_the_loader_says_and_validate(start, undrawn, monkeypatch, layout):
    samples = [ex.Sample(np.full((4, 4, 3), n, np.uint8), label=n % 2) for n in range(20)]
    data = ex.load(samples).with_splits(0.2)
    ui = start(data=data, layout=layout, batch_size=10, remainder="drop")
    ui.panel("Export")
    ui.type("module", f"as_{layout}")
    ui.export()
    monkeypatch.setattr(sys, "path", [str(Path.cwd()), *sys.path])
    names, lines = {}, unescape(re.sub("<.*?>", "", ui.words("lines")))
    exec(lines, names)
    (train,), (val,) = names["train"], names["val"]
    image = "image" if layout == "dict" else 0
    assert len(train[image]) == 10 and "validation_data=val" in lines
    scored = {sample.index for sample in data.filter(split="val")}
    assert set(val[image].numpy()[:, 0, 0, 0]) == scored and len(scored) < 10


@pytest.mark.parametrize("name", ["code.py", "random", "out/numpy.py", "explorer", "__main__.py"])
def test_an_export_that_would_hide_a_module_is_refused(tmp_path, name):
    with pytest.raises(ex.ExplorerError, match=r"would hide .*Choose another name"):
        ex.export(ex.Pipeline(), tmp_path / name)
    assert not list(tmp_path.iterdir())


def test_another_librarys_file_leaves_the_loader_and_the_precision(start, undrawn):
    flip = {"__class_fullname__": "HorizontalFlip", "p": 0.25}
    saved = {"__class_fullname__": "Compose", "p": 1.0, "transforms": [flip]}
    Path("pipeline.json").write_text(json.dumps({"__version__": "2.0.8", "transform": saved}))
    ui = start(ex.Gamma(1, 2), precision="mixed_float16", batch_size=3, seed=5, min_size=9)
    ui.panel("Export")
    ui.click("Load", "side")
    now = ui.app.pipeline
    assert (ui.step_names, now.steps[0].horizontal) == (["Flip"], 0.25)
    assert (now.precision, now.batch_size, now.seed, now.min_size) == ("mixed_float16", 3, 5, 0)
    assert "min_size 9" in ui.message


def test_only_the_latest_samples_stay_decoded(painted, monkeypatch):
    monkeypatch.setattr(decoded, "BYTES_KEPT", 2 * 200 * 300 * 7)
    data = decoded.DecodedDataset(ex.load(painted))
    first, second = data[0], data[1]
    assert data[0] is first
    data[2]
    assert data[0] is first and data[1] is not second


@pytest.mark.slow
def test_the_app_builds_without_a_browser_and_prints_nothing(tmp_path):
    notebook = nbformat.read(bundled.notebook("app"), 4)
    NotebookClient(notebook, resources={"metadata": {"path": tmp_path}}).execute()
    hint, output = notebook.cells[0].outputs
    assert "The app is loading" in hint.data["text/plain"]
    assert "application/vnd.jupyter.widget-view+json" in output.data
    models = notebook.metadata.widgets["application/vnd.jupyter.widget-state+json"]["state"]
    (frame,) = [model["state"]["frame"] for model in models.values() if "frame" in model["state"]]
    assert [(pane["height"], pane["width"]) for pane in frame["panes"]] == [(512, 512), (480, 640)]


def add_pictures(folder, numbers):
    folder.mkdir(parents=True, exist_ok=True)
    for number in numbers:
        Image.new("RGB", (8, 8), (number, len(folder.name), 0)).save(folder / f"{number}.png")


def test_exporting_again_keeps_classes_and_splits_until_told_to_start_afresh(start, tmp_path):
    def splits():
        return {member.name: member.split for member in find_export("my_pipeline").members}

    def export_again():
        ui.click("Export", "toolbar")
        ui.click("Replace")

    add_pictures(tmp_path / "pets" / "cat", range(10))
    add_pictures(tmp_path / "pets" / "goat", range(10))
    ui = start(data=str(tmp_path / "pets"), batch_size=2)
    ui.click("Export", "toolbar")
    ui.panel("Data")
    ui.type("share-val", 0.3)
    export_again()
    assert "val split would be empty" in ui.message and set(splits().values()) == {None}
    ui.click("Start afresh")
    before = splits()
    assert set(before.values()) == {"train", "val"}

    add_pictures(tmp_path / "pets" / "alpaca", range(10))
    ui.panel("Data")
    ui.type("share-val", 0.6)
    export_again()
    assert "keeps the classes and splits" in ui.message
    assert find_export("my_pipeline").classes == ui.app.data.classes == ["cat", "goat", "alpaca"]
    assert len(splits()) == 30 and splits().items() >= before.items()
    ui.click("Start afresh")
    assert find_export("my_pipeline").classes == ui.app.data.classes == ["alpaca", "cat", "goat"]
    assert "gave this batch" in ui.verdict
