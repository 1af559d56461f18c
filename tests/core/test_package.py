"""The package export: short, editable, movable, and never in the way of the user's work."""

import filecmp
import importlib
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest

import explorer as ex
from explorer.exporting.copying import RUNTIME, runtime_files
from explorer.exporting.writing import import_export, usage_lines
from tests.core.support import mixed_samples, run_standalone
from tests.core.test_own_steps import dim

FROZEN = Path(__file__).parents[1] / "frozen" / "v1"
FIRST = ex.Pipeline([ex.Resize(16, 24, fit="pad"), ex.Flip(), ex.Gamma(0.8, 1.25)], batch_size=2)
BRIGHTNESS = (
    "    scene = ops.recolour(scene, lambda image: tf.image.random_brightness(image, 20))\n"
)


@pytest.fixture(scope="module")
def data():
    return ex.load(mixed_samples(3))


@pytest.fixture
def importable(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    yield tmp_path
    for name in [name for name in sys.modules if name.startswith(("mine", "my-aug"))]:
        del sys.modules[name]


def add_line(recipe, line):
    recipe.write_text(recipe.read_text().replace("    return ops.", f"{line}    return ops."))


def test_the_recipe_is_short_and_the_runtime_is_ours_byte_for_byte(data, tmp_path):
    package = ex.export(FIRST, tmp_path / "mine", data)
    assert sorted(path.name for path in package.iterdir()) == [
        "__init__.py", "files", "index.jsonl", "pipeline.json", "recipe.py", "runtime",
    ]  # fmt: skip
    assert len((package / "recipe.py").read_text().splitlines()) <= 60
    for file in runtime_files():
        assert filecmp.cmp(file, package / "runtime" / file.relative_to(RUNTIME), shallow=False)
    single = import_export(ex.export(FIRST, tmp_path / "single.py"))
    assert import_export(package).__all__ == single.__all__


def test_the_documented_edit_works_for_any_sizes_and_batch_size(data, tmp_path):
    # The size is equal for all, though the graph cannot know it, so the loader has to try.
    pipeline = ex.Pipeline([ex.Pad(128, 128)], batch_size=3, shuffle=False)
    package = ex.export(pipeline, tmp_path / "mine", data)
    assert BRIGHTNESS in (package / "recipe.py").read_text().split('"""')[1]
    add_line(package / "recipe.py", BRIGHTNESS)
    (batch,) = import_export(package).make_dataset()
    for image, sample in zip(batch["image"], data, strict=True):
        plain = pipeline.apply(sample)
        change = (image.numpy() - plain.image)[plain.mask != 255]
        assert 0 < abs(change.mean()) <= 20 and np.ptp(change) < 1e-3


def test_loading_runs_nothing_and_tells_an_edited_recipe(tmp_path, recwarn):
    recipe = ex.export(FIRST, tmp_path / "mine") / "recipe.py"
    recipe.write_text(recipe.read_text().replace("scene = ", "scene  =  ") + "raise SystemExit\n")
    assert ex.Pipeline.load(tmp_path / "mine") == ex.Pipeline.load(recipe) == FIRST
    assert not recwarn.list
    printed = recipe.read_text()
    edits = [("low=0.8", "low=0.7"), ('"flip"', '"other"'), ("if training", "if not training")]
    for old, new in [*edits, ("    return", f"{BRIGHTNESS}    return"), ("def ", "deff ")]:
        recipe.write_text(printed.replace(old, new))
        with pytest.warns(ex.ExplorerWarning, match="differ from those in its CONFIG"):
            assert ex.Pipeline.load(tmp_path / "mine") == FIRST


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("module", sorted(FROZEN.glob("module_heads/*.py")), ids=lambda p: p.stem)
def test_what_an_earlier_release_printed_counts_as_unedited(module):
    assert ex.Pipeline.load(module).steps


def test_an_edited_recipe_and_the_users_files_outlive_a_new_export(tmp_path, recwarn):
    package = ex.export(FIRST, tmp_path / "mine")
    (package / "notes").mkdir()
    (package / "notes/runs.txt").write_text("mine")
    with pytest.raises(ex.ExplorerError, match="exists already"):
        ex.export(FIRST, package)
    ex.export(FIRST, package, overwrite=True)
    assert not recwarn.list
    for number in (1, 2):
        add_line(package / "recipe.py", f"    # edit {number}\n")
        with pytest.warns(ex.ExplorerWarning, match=f"kept as .*recipe.edited-{number}.py"):
            ex.export(FIRST, package, overwrite=True)
    assert ["# edit 1" in path.read_text() for path in sorted(package.glob("recipe*"))] == [1, 0, 0]
    assert (package / "notes/runs.txt").read_text() == "mine"


def test_an_edited_single_file_is_copied_aside_too(tmp_path):
    path = ex.export(FIRST, tmp_path / "mine.py")
    path.write_text(edited := path.read_text().replace("low=0.8", "low=0.7"))
    with pytest.warns(ex.ExplorerWarning, match="had been edited"):
        ex.export(FIRST, path, overwrite=True)
    assert (tmp_path / "mine.edited-1.py").read_text() == edited


def test_a_folder_that_is_not_an_export_is_neither_replaced_nor_loaded(tmp_path):
    (tmp_path / "__init__.py").write_text("mine")
    with pytest.raises(ex.ExplorerError, match="export did not write, so it is never replaced"):
        ex.export(FIRST, tmp_path, overwrite=True)
    with pytest.raises(ex.ExplorerError, match="export did not write"):
        ex.Pipeline.load(tmp_path)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]


@pytest.mark.parametrize("name", ["mine", "mine.py"])
@pytest.mark.slow
def test_a_new_export_is_noticed_and_a_reload_brings_it(name, data, importable):
    ex.export(FIRST, name, data)
    module = importlib.import_module("mine")
    ex.export(ex.Pipeline([ex.Resize(17, 24)]), name, data.filter(name="0"), overwrite=True)
    with pytest.raises(ValueError, match="have changed"):
        module.steps_per_epoch()
    (batch,) = importlib.reload(module).make_dataset()
    assert batch["image"].shape == (1, 17, 24, 3)


@pytest.mark.parametrize("name", ["out/mine", "my-aug.py", "from.tfrecord.py"])
@pytest.mark.slow
def test_the_lines_to_copy_run_as_they_stand(name, data, importable):
    names = {}
    exec(usage_lines(ex.export(FIRST, name, data), FIRST, data), names)
    batch = next(iter(names["train"]))
    assert batch["image"].shape == (2, 16, 24, 3) and {"boxes", "labels"} <= set(batch)


@pytest.mark.slow
def test_a_moved_package_with_an_own_step_trains_without_explorer(shared, tmp_path):
    data = ex.load(shared / "datasets/coco_tiny")
    pipeline = ex.Pipeline([ex.Resize(72, 72, fit="pad"), dim(), ex.Crop(64, 64)], batch_size=4)
    shutil.move(ex.export(pipeline, tmp_path / "out/mine", data), tmp_path / "moved")
    code = """
        import tensorflow as tf
        from moved import make_dataset

        counts = make_dataset(split="all").map(
            lambda b: (b["image"] / 255, tf.reduce_sum(tf.cast(b["labels"] >= 0, tf.float32), 1))
        )
        model = tf.keras.Sequential([tf.keras.layers.GlobalAvgPool2D(), tf.keras.layers.Dense(1)])
        model.compile(tf.keras.optimizers.SGD(0.05), "mse")
        losses = model.fit(counts, epochs=6, verbose=0).history["loss"]
        assert losses[-1] < losses[0], losses
    """
    run_standalone(code, tmp_path)
