"""Every combination of the Loader's settings is refused at a control, or gives batches."""

from dataclasses import replace
from itertools import product
from pathlib import Path
from types import SimpleNamespace

import ipywidgets as w
import numpy as np
import pytest

import explorer as ex
from explorer.exporting.writing import import_export
from explorer.steps.settings import settings_of

STRIDE = 7
KINDS = settings_of(ex.Pipeline)
# These decide whether there is a batch at all. The rest take their turns beside them.
DECISIVE = {
    "layout": KINDS["layout"].choices,
    "target": (None, *KINDS["target"].choices),
    "flags": (False, True),
    "geometry": (False, True),
    "remainder": KINDS["remainder"].choices,
    "batch_size": (2, 4),
}


def samples():
    image, mask = np.zeros((8, 8, 3), np.uint8), np.ones((8, 8), np.int32)
    return ex.load([ex.Sample(image, boxes=[[1, 1, 5, 5]], mask=mask) for _ in range(3)])


def should_be_refused(layout, target, flags, geometry, remainder, batch_size):
    """For three samples with boxes and masks."""
    return (
        (layout != "dict" and (flags or geometry))
        or (layout == "tuple" and target not in ("boxes", "mask"))
        or (remainder == "drop" and batch_size > 3)
    )


def test_a_refusal_stands_at_its_control_and_stops_the_export(start):
    ui = start()
    ui.panel("Loader")
    ui.choose("setting-layout", "tuple")
    assert "one target" in ui.words("setting-target refusal")
    ui.click("Export", "toolbar")
    assert "Nothing was written" in ui.message and not Path("my_pipeline").exists()
    ui.one("setting-target", w.Checkbox).value = True
    ui.choose("setting-target", "mask")
    assert ui.problem == "" and "Wrote" in ui.export()


@pytest.mark.slow
@pytest.mark.exhaustive(ci_cases=0)
def test_every_combination_is_refused_on_screen_or_iterates(start):
    ui = start(data=samples())
    ui.panel("Loader")
    allowed = []
    for values in product(*DECISIVE.values()):
        settings = dict(zip(DECISIVE, values, strict=True))
        ui.app.pipeline = ex.Pipeline(**settings)
        is_refused = any("ax-refusal" in one._dom_classes for one in ui.all("side pages"))
        assert is_refused == should_be_refused(**settings), settings
        # Only the tuple layout looks at the target.
        if not is_refused and (settings["layout"] == "tuple" or settings["target"] is None):
            allowed.append(settings)

    ui.app.pipeline = ex.Pipeline()
    ui.export()
    make_dataset = import_export(Path("my_pipeline")).make_dataset
    # Each takes a second to trace. With a stride of 1, this tries them all.
    for turn, settings in enumerate(allowed[::STRIDE]):
        others = {
            "ragged": turn % 2 == 0,
            "shuffle": turn % 3 == 0,
            "cache": turn % 5 == 0,
            "repeats": 1 + (turn % 4 == 0),
            "prefetch": turn % 3,
            "parallelism": 1 + turn % 2,
            "skip_errors": turn % 6 == 1,
        }
        size = settings["batch_size"]
        batches = 3 // size if settings["remainder"] == "drop" else -(-3 // size)
        found = len(list(make_dataset(**settings, **others)))
        assert found == batches * others["repeats"], (settings, others)


def test_the_size_of_the_cache_follows_shrink_and_the_machine(start, undrawn, monkeypatch):
    monkeypatch.setattr("psutil.virtual_memory", lambda: SimpleNamespace(total=4_000_000))
    images = [ex.Sample(np.zeros((600, 900, 3), np.uint8)) for _ in range(4)]
    ui = start(ex.Resize(200, 200, fit="pad"), data=ex.load(images).with_splits(val=0.25))
    ui.panel("Loader")
    assert "Would hold 4.9 MB for the 3 images of the train split." in ui.words("cache-size")
    assert "Shrink(300) as the first step would cut it to about 540.0 kB" in ui.words("cache-hint")
    assert "4.0 MB of memory. Name a folder" in ui.words("cache-warning")
    ui.app.pipeline = replace(ui.app.pipeline, cache="folder")
    assert "Will hold 4.9 MB" in ui.words("cache-size") and "memory" not in ui.words("cache-note")
    ui.app.pipeline = ex.Pipeline([ex.Shrink(90), ex.Resize(20, 20)])
    assert "48.6 kB for the 3 images of the train split, after Shrink(90)" in ui.words("cache-size")
    assert len(ui.all("cache-note", w.HTML)) == 1


def test_shrink_is_added_first_and_stays_there(start, undrawn):
    ui = start(ex.RemapLabels({1: 2}), ex.Flip())
    ui.add("Shrink")
    assert ui.step_names == ["Shrink", "RemapLabels", "Flip"]
    ui.click("Move down", "step-Shrink")
    ui.click("Move up", "step-RemapLabels")
    assert ui.step_names == ["Shrink", "RemapLabels", "Flip"] and not ui.problem
    ui.click("Add a step")
    assert "Shrink" not in ui.offered
