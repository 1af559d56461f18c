"""Every combination of the Loader's settings is refused at a control, or gives batches."""

from itertools import product
from pathlib import Path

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
