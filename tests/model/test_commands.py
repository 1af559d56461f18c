"""The commands `trials` and `sensitivity`."""

import json
import signal
import sys
import warnings
import zipfile
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import explorer as ex
from explorer.base.quiet import tf
from explorer.cli import main
from explorer.diagnostics.model import model_files
from tests.model.scenes import sides

OWN_CODE = """
import signal
from explorer.base.quiet import tf
from tests.model.scenes import side_scores

calls = []

def predict(images):
    print("noise")
    return side_scores(images)

def interrupted(images):
    calls.append(images)
    if len(calls) == 4:  # after the baseline and the two values of the first curve
        signal.raise_signal(signal.SIGINT)
    return side_scores(images)

def make_model():
    calls.append(None)
    if len(calls) == 3:  # for the second seed
        signal.raise_signal(signal.SIGTERM)
    keras = tf.keras
    layers = [keras.layers.Rescaling(1 / 128, -0.8), keras.layers.Flatten(), keras.layers.Dense(2)]
    model = keras.Sequential(layers)
    model.compile(keras.optimizers.SGD(0.1), keras.losses.SparseCategoricalCrossentropy(True))
    return model
"""


@pytest.fixture
def command(tmp_path, monkeypatch, capsys):
    """Runs a command with a mirror, on class folders whose images are bright on one side."""
    for sample in sides():
        (folder := tmp_path / f"data/{sample.label}").mkdir(parents=True, exist_ok=True)
        Image.fromarray(sample.image).save(folder / sample.name)
    (tmp_path / "own_code.py").write_text(OWN_CODE)
    ex.Pipeline([ex.Flip(1)], batch_size=64).save(tmp_path / "flip.json")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(warnings, "formatwarning", warnings.formatwarning)
    monkeypatch.setattr(sys, "path", list(sys.path))

    def run(name, *words, split=("--val", "0.5")):
        return main([name, "data", "--config", "flip.json", *split, *words]), *capsys.readouterr()

    yield run
    sys.modules.pop("own_code", None)


def scores(printed):
    curves = json.loads(printed)["curves"]
    return {curve["setting"]: [point["score"] for point in curve["points"]] for curve in curves}


def test_sensitivity_prints_only_its_report(command):
    status, out, err = command(
        "sensitivity", "--predict", "own_code:predict", "--json", "-o", "a.png"
    )
    assert status == 0 and scores(out) == {"horizontal": [1, 0], "vertical": [1, 1]}
    assert "noise" in err and Image.open("a.png").format == "PNG"


def test_an_interrupt_prints_the_curves_that_are_finished(command):
    # A process that a shell starts in the background ignores the signal.
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        status, out, _ = command("sensitivity", "--predict", "own_code:interrupted", "--json")
    finally:
        signal.signal(signal.SIGINT, before)
    assert status == 130 and scores(out) == {"horizontal": [1, 0]}
    assert not json.loads(out)["done"]


@pytest.mark.slow
def test_trials_that_are_stopped_print_the_runs_that_are_finished(command):
    status, out, _ = command("trials", "--make-model", "own_code:make_model", "--json")
    assert status == 143
    assert json.loads(out)["scores"]["all"] == [0, None, None]
    assert json.loads(out)["scores"]["flip"] == [1, None, None]


def test_wrong_input_names_its_remedy(command, monkeypatch):
    assert "Add --val 0.2" in command("trials", split=())[2]
    assert "--model --predict is required" in command("sensitivity")[2]
    assert "no model at" in command("sensitivity", "--model", "own_code:predict")[2]
    for name in ("old.h5", "renamed.keras"):
        Path(name).write_bytes(b"\x89HDF\r\n\x1a\n")
        status, _, err = command("sensitivity", "--model", name)
        assert status == 2 and "is not a .keras file" in err and "--predict" in err
    zipfile.ZipFile("model.keras", "w").close()
    monkeypatch.setattr(model_files, "_keras_version", lambda: (2,))
    assert "with a Keras older than" in command("sensitivity", "--model", "model.keras")[2]
    assert "own_code" not in sys.modules


@pytest.mark.newest
def test_a_keras_file_loads_in_safe_mode_alone(command):
    keras = tf.keras
    model = keras.Sequential(
        [keras.Input((8, 8, 3)), keras.layers.Flatten(), keras.layers.Dense(2)]
    )
    is_right = np.indices((8, 8, 3))[1].ravel() >= 4
    model.set_weights([np.stack([~is_right, is_right], 1), np.zeros(2)])
    model.save("model.keras")
    status, out, _ = command("sensitivity", "--model", "model.keras", "--json")
    assert status == 0 and scores(out)["horizontal"] == [1, 0]

    model.add(keras.layers.Lambda(lambda x: (open("ran", "w").close(), x)[1]))
    model.save("code.keras")
    Path("ran").unlink(missing_ok=True)
    status, _, err = command("sensitivity", "--model", "code.keras")
    assert status == 2 and "safe mode" in err and not Path("ran").exists()
