import json
import os
import runpy
import shutil
import signal
import subprocess
import sys
import warnings
from dataclasses import fields
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import explorer as ex
from explorer import cli
from explorer.base.load_arguments import FILE_ARGUMENTS
from explorer.bundled import sample_data
from explorer.cli import main
from explorer.data.kinds import PLANE_KINDS
from explorer.readers.raw.options import LoadOptions

SCRIPT = Path(sys.executable).with_name("augmentation-explorer")


@pytest.fixture
def command(tmp_path, monkeypatch, capsys):
    """Runs the command in this process, in a folder where `data` holds three flat images."""
    (tmp_path / "data").mkdir()
    for level in (40, 120, 200):
        Image.new("RGB", (32, 24), (level,) * 3).save(tmp_path / f"data/{level:03}.png")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(warnings, "formatwarning", warnings.formatwarning)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "0")
    monkeypatch.setattr(sys, "path", list(sys.path))

    def run(*words):
        status = main([str(word) for word in words])
        return status, *capsys.readouterr()

    return run


@pytest.mark.slow
@pytest.mark.parametrize(
    ("words", "expected"),
    [
        (["-m", "explorer", "--help"], "--no-browser"),
        (["-m", "explorer", "export", "--help"], "--box-format"),
        ([SCRIPT, "--version"], f"augmentation-explorer {ex.__version__}\n"),
    ],
)
def test_help_and_version_import_nothing_heavy(words, expected):
    line = [sys.executable, "-X", "importtime", *words]
    done = subprocess.run(line, capture_output=True, text=True, check=True)
    assert expected in done.stdout
    imported = {row.rpartition("|")[2].strip() for row in done.stderr.splitlines()}
    assert "explorer.cli" in imported
    assert not imported & {"tensorflow", "numpy", "jupyterlab"}


@pytest.mark.parametrize(
    ("line", "named"),
    [
        ("export data -o p.py", "--preset"),
        ("export data --preset yolo", "-o"),
        ("export data --preset yolo --config p.json -o p.py", "--config"),
        ("export data --preset detecton -o p.py", "detection"),
        ("export data --config gone.json -o p.py", "gone.json"),
        ("export gone --preset detection -o p.py", "gone"),
        ("preview data --config data/040.png -o s.png", "040.png"),
        ("pack data -o shards --format nonsense", "nonsense"),
        ("pack data -o shards --split nonsense", "nonsense"),
        ("pack data -o shards --box-format nonsense", "nonsense"),
        ("pack data -o shards --val 20", "20"),
        ("pack data -o shards --split-seed 1", "--val"),
        ("check gone", "gone"),
        ("check", "DATA"),
        ("check data/040.png data/120.png", "quotes"),
        ("check data --jso", "--jso"),
        ("audit augment", "MODULE:NAME"),
        ("audit gone:augment", "No module named 'gone'"),
        ("audit json:gone", "no attribute 'gone'"),
        ("audit json:loads more", "'more' follows"),
        ("audit copy:copy --draws many", "draws is 'many'"),
        ("--port 70000", "70000"),
        ("--split val", "DATA"),
        ("exprot data --preset yolo -o p.py", "export"),
    ],
)
def test_wrong_input_is_one_message_and_writes_nothing(command, line, named):
    status, out, err = command(*line.split())
    assert (status, out) == (2, "")
    assert err.startswith("error: ") and err.count("\n") == 1
    assert named in err
    assert [path.name for path in Path().iterdir()] == ["data"]


def test_export_writes_a_module_that_runs_and_serves_as_a_config(command):
    ex.Pipeline([ex.Resize(6, 8)]).save("p.json")
    status, out, _ = command("export", "data", "--config", "p.json", "-o", "out/p.py")
    assert status == 0
    assert "out/p.py" in out and "out/p.index.jsonl" in out
    [batch] = runpy.run_path("out/p.py")["make_dataset"](batch_size=3, shuffle=False)
    assert batch["image"].shape == (3, 6, 8, 3)
    assert np.mean(batch["image"], axis=(1, 2, 3)) == pytest.approx([40, 120, 200])
    assert command("export", "data", "--config", "out/p.py", "-o", "again.py")[0] == 0
    assert ex.Pipeline.load("again.py") == ex.Pipeline.load("p.json")


def test_export_writes_a_package_and_prints_the_lines_that_use_it(command):
    ex.Pipeline([ex.Resize(6, 8)]).save("p.json")
    status, out, _ = command("export", "data", "--config", "p.json", "-o", "out/from_the_command")
    wrote, usage = out.split("\n\n")
    assert (status, wrote) == (0, "Wrote out/from_the_command and out/from_the_command/index.jsonl")
    names = {}
    exec(usage, names)
    assert next(iter(names["make_dataset"](batch_size=3)))["image"].shape == (3, 6, 8, 3)
    assert command("export", "data", "--config", "out/from_the_command", "-o", "again")[0] == 0
    assert ex.Pipeline.load("again") == ex.Pipeline.load("p.json")


@pytest.mark.parametrize(
    ("words", "runner", "devices"),
    [
        ("export data --preset yolo -o p", "_export", "-1"),
        ("preview data --preset yolo -o s.png", "_preview", "-1"),
        ("check data", "_check", "-1"),
        ("pack data -o shards", "_pack", "-1"),
        ("audit mine:augment", "_audit", "0"),
        ("data", "_launch", "0"),
    ],
)
def test_the_gpu_is_hidden_unless_the_users_code_runs(command, monkeypatch, words, runner, devices):
    monkeypatch.setattr(cli, runner, lambda _: print(os.environ["CUDA_VISIBLE_DEVICES"]))
    assert command(*words.split()) == (0, f"{devices}\n", "")


@pytest.mark.parametrize("output", ["p", "p.py"])
def test_sigterm_leaves_no_draft(command, monkeypatch, output):
    def terminate(*_):
        assert list(Path().glob(".draft-*"))
        signal.raise_signal(signal.SIGTERM)

    monkeypatch.setattr("explorer.exporting.writing.write_index", terminate)
    usual = signal.getsignal(signal.SIGTERM)
    assert command("export", "data", "--preset", "detection", "-o", output)[0] == 143
    assert [path.name for path in Path().iterdir()] == ["data"]
    assert signal.getsignal(signal.SIGTERM) is usual


def test_audit_exits_with_one_only_for_findings(command):
    Path("src").mkdir()
    Path("src/audited_by_command.py").write_text(
        "import tensorflow as tf\n"
        "def data(): return tf.data.Dataset.from_tensors((tf.ones((90, 99, 3)), tf.eye(90, 99)))\n"
        "def right(x, y): return x[::-1], y[::-1]\n"
        "def wrong(x, y): return x[::-1], y\n"
    )
    module = "src/audited_by_command.py"
    status, out, _ = command("audit", f"{module}:right", "--like", f"{module}:data")
    assert status == 0 and out.startswith("Audit of right: ok\n  Probes of 90x99")
    said = ["--roles", "image,mask", "--sizes", "[(80, 70)]", "-o", "report.png"]
    status, out, _ = command("audit", "audited_by_command:wrong", *said)
    assert status == 1 and "80x70" in out and "flipped but the mask is not" in out
    assert Image.open("report.png").height > 300


@pytest.mark.parametrize(("name", "output"), [("export", "p.py"), ("preview", "sheet.png")])
def test_a_file_is_replaced_only_when_asked(command, name, output):
    Path(output).write_text("mine")
    line = [name, "data", "--preset", "detection", "-o", output]
    status, _, err = command(*line)
    assert (status, Path(output).read_text()) == (2, "mine")
    assert "--overwrite" in err
    assert command(*line, "--overwrite")[0] == 0
    assert Path(output).stat().st_size > 1000


def test_preview_shows_the_images(command):
    assert command("preview", "data", "--preset", "detection", "-o", "sheet.png")[0] == 0
    with Image.open("sheet.png") as sheet:
        shares = np.array(sheet.convert("L").histogram()) / (sheet.width * sheet.height)
    assert shares[[40, 120, 200]].min() > 0.03


def test_pack_writes_the_chosen_split(command):
    import tensorflow as tf

    line = ["pack", sample_data("imagenet"), "--split", "val", "-o", "shards"]
    assert command(*line)[0] == 0
    shards = [str(path) for path in Path("shards").glob("*.tfrecord*")]
    assert len(list(tf.data.TFRecordDataset(shards))) == 24
    assert command(*line)[0] == 2
    assert command(*line, "--overwrite")[0] == 0


def test_shares_of_the_data_are_set_aside(command):
    for level in range(7):
        Image.new("RGB", (32, 24), (level,) * 3).save(f"data/{level:03}.png")
    pipeline = ex.Pipeline([ex.Resize(6, 8)])
    pipeline.save("p.json")
    flags = ["--val", "0.2", "--test", "0.3", "--split-seed", "4", "--stratify"]
    assert command("export", "data", "--config", "p.json", "-o", "p.py", *flags)[0] == 0
    make_dataset = runpy.run_path("p.py")["make_dataset"]
    expected = ex.load("data").with_splits(0.2, 0.3, seed=4, stratify=True)
    for split, count in (("val", 2), ("test", 3)):
        [batch] = make_dataset(split=split, batch_size=count, shuffle=False)
        levels = [sample.image.mean() for sample in expected.filter(split=split)]
        assert np.mean(batch["image"], axis=(1, 2, 3)) == pytest.approx(levels)


def test_the_settings_of_load_have_flags(command):
    def masks(*flags):
        return json.loads(command("check", sample_data(), "--json", *flags)[1])["masks"]

    assert (masks("--mask-kind", "instance"), masks("--no-masks")) == (8, 0)


def test_every_argument_of_load_for_files_has_a_flag(command):
    rows = "file,Art,Ort,xmin,ymin,xmax,ymax\n040.png,кошка,дом,1,1,9,9\n"
    Path("data/boxes.csv").write_bytes(rows.encode("cp1251"))

    def classes(*flags):
        return json.loads(command("check", "data", "--json", *flags)[1])["classes"]

    assert classes("--encoding", "cp1251", "--label", "Ort") == ["дом"]
    assert classes("--no-label") == ["object"]
    names = {field.name for field in fields(LoadOptions)} - {"earlier", "planes"}
    names |= {"split", *PLANE_KINDS}
    assert set(FILE_ARGUMENTS) == names
    assert "object_masks" in command("check", "data", "--object-masks")[1]
    for name in names - {"object_masks"}:
        assert "expected one argument" in command("check", "data", f"--{name.replace('_', '-')}")[2]


def test_check_exits_with_one_only_for_problems(command):
    assert command("check", "data")[0] == 0
    Path("data/broken.png").write_text("not an image")
    status, out, _ = command("check", "data", "--json")
    assert status == 1
    assert "broken.png" in json.dumps(json.loads(out))


def test_images_and_masks_can_be_named(command):
    shutil.copytree(sample_data("carvana") / "train", "cars/left")
    shutil.copytree(sample_data("carvana") / "train_masks", "cars/right")
    paths = ["--images", "cars/left", "--masks", "cars/right"]
    assert command("export", "cars", *paths, "--preset", "carvana", "-o", "p.py")[0] == 0
    lines = [json.loads(line) for line in Path("p.index.jsonl").read_text().splitlines()[1:]]
    assert lines[0]["name"] == "left/car1_01.jpg" and all(line["mask"] for line in lines)


def test_files_that_are_left_out_are_named_or_counted(command):
    for number in range(13):
        Path(f"data/broken{number:02}.png").write_text("not an image")
    status, _, err = command("export", "data", "--preset", "detection", "-o", "p.py")
    *named, rest = [line for line in err.splitlines() if line.startswith("warning: ")]
    assert status == 0
    assert [f"broken{number:02}.png" in line for number, line in enumerate(named)] == [True] * 10
    assert "3 more" in rest


@pytest.mark.slow
def test_warnings_are_plain_lines():
    script = (
        "import warnings, explorer as ex, explorer.cli\n"
        "explorer.cli.main(['check'])\n"
        "warnings.warn('ours', ex.ExplorerWarning); warnings.warn('theirs')"
    )
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.stderr.splitlines()[1:3] == ["warning: ours", "<string>:3: UserWarning: theirs"]
