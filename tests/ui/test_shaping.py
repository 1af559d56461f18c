"""Joining, changing classes, the balance and Normalize's numbers, in the app."""

import shutil
from pathlib import Path

import ipywidgets as w
import numpy as np
import pytest

import explorer as ex
from explorer.exporting.writing import import_export
from tests.core.support import column, photo
from tests.lab import wait_until
from tests.readers.test_shaping import write_coco

VERSION_4 = Path(__file__).parents[1] / "frozen/v4/kept_work.json"


def change_class(ui, old, new):
    ui.choose("old-class", old)
    ui.type("new-class", new or "")
    ui.click("Merge or rename" if new else "Drop", "class-map")


def test_shaped_data_is_undone_kept_and_exported(start, kept, undrawn, tmp_path):
    write_coco(tmp_path / "old", count=5)
    write_coco(tmp_path / "new", ("dog", "sky"), count=1, seed=9)
    ui = start(data=tmp_path / "old")
    ui.panel("Data")
    ui.type("path", "new")
    ui.click("Join")
    assert len(ui.app.data) == 6 and "learns it as background" in ui.message
    for old, new in [("bus", "car"), ("car", "vehicle"), ("sky", None), ("dog", "vehicle")]:
        change_class(ui, old, new)
    assert ui.app.data.classes == ["vehicle"]
    ui.click("Undo")
    assert ui.app.data.classes == ["vehicle", "dog"]
    ui.view("Statistics")
    ui.choose("sampling", "balanced")
    assert [row.cells for row in ui.frame.tables[0].rows] == [
        ["vehicle", "10", "90.9%", "6", "66.7%"],
        ["dog", "1", "9.1%", "3", "33.3%"],
    ]
    ui.app.close()

    ui = start(data=tmp_path / "old")
    assert "Wrote" in ui.export()
    module = import_export(Path("my_pipeline"))
    labels = np.concatenate(column(module.make_dataset(), "labels"))
    assert module.CLASSES == ["vehicle", "dog"]
    assert np.bincount(labels[labels >= 0]).tolist() == [6, 3]
    ui.panel("Data")
    ui.click("Take this dataset out")
    assert (len(ui.app.data), ui.app.data.classes) == (5, ["vehicle"])


def test_a_refused_join_is_settled_by_the_second_datasets_own_decisions(start, undrawn, tmp_path):
    for seed, name in enumerate(("old", "new")):
        write_coco(tmp_path / name, seed=9 * seed)
    ui = start(data=ex.load(tmp_path / "old", masks=False))
    ui.panel("Data")
    ui.type("path", "new")
    ui.click("Join")
    assert "masks=False" in ui.words("failure") and len(ui.app.data) == 3
    menu = ui.one("joined decision-masks", w.Dropdown)
    menu.label = "leaves masks out"
    assert len(ui.app.data) == 6 and not ui.problem


def test_work_kept_by_version_4_is_restored(start, kept, undrawn, tmp_path):
    write_coco(tmp_path / "old")
    write_coco(tmp_path / "new", ("dog", "sky"), seed=9)
    shutil.copy(VERSION_4, kept.cell)
    app = start(data=None).app
    assert (len(app.data), app.data.classes, app.data.has_masks) == (6, ["car", "dog"], False)
    assert app.pipeline == ex.Pipeline([ex.Flip()], sampling="repeat_factor", repeat_threshold=0.2)


@pytest.mark.parametrize("channels", [3, 1])
def test_normalize_takes_the_datas_numbers(channels, start, undrawn):
    image = photo(20, 30)
    ui = start(ex.Normalize(0.5, 0.5), data=[ex.Sample(image)], channels=channels)
    ui.click("Use the data's mean and std")
    wait_until(lambda: ui.message, "the numbers")
    values = image.reshape(-1, 3) / 255
    values = values if channels == 3 else values @ [0.299, 0.587, 0.114]
    (step,) = ui.app.pipeline.steps
    np.testing.assert_allclose([step.mean, step.std], [values.mean(0), values.std(0)], atol=1e-4)
    ui.click("Undo")
    assert ui.app.pipeline.steps[0].mean == 0.5


def test_the_balance_of_masks_and_the_pixels_are_read_in_the_background(start, undrawn):
    ui = start(data=[ex.Sample(photo(4, 4), mask=np.full((4, 4), id_)) for id_ in (0, 0, 0, 2)])
    ui.view("Statistics")
    (table,) = wait_until(lambda: ui.frame.tables, "the balance")
    assert [row.cells for row in table.rows] == [["0", "3", "75%"], ["2", "1", "25%"]]
    ui.choose("statistics-page", "Pixels and sizes")
    wait_until(lambda: "All images are 4x4" in ui.frame.headline, "the pixels")


def test_data_with_only_val_and_test_is_exported_for_evaluation(start, undrawn):
    whole = ex.load([ex.Sample(photo(4, 4, n), label=0) for n in range(9)]).with_splits(0.3, 0.3)
    data = whole.select(lambda record: record.split != "train")
    ui = start(data=data)
    assert not ui.problem and "Wrote" in ui.export()
    assert "val = make_dataset(split=" in ui.words("lines") and "train =" not in ui.words("lines")
    with pytest.raises(ex.ExplorerError, match=r"no split to train on.*filter\(split='val'\)"):
        ex.statistics(data)
