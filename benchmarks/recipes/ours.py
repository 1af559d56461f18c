"""The same recipes as pipelines, and the time to their first picture."""

from __future__ import annotations

import json
import time
import warnings
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

import explorer as ex
from benchmarks.recipes.measures import SHRINK, measure
from explorer.bundled import sample_data
from explorer.engine.preview import preview
from explorer.steps.settings import settings_of


def shrunk(step: Any) -> Any:
    changes = {
        name: value // SHRINK
        for name, kind in settings_of(step).items()
        if (kind.unit == "px" or name == "multiple")
        and isinstance(value := getattr(step, name), int)
        and value > 1
    }
    if inner := step.inner_steps():
        changes["steps"] = [shrunk(one) for one in inner]
    return replace(step, **changes)


def pipeline_for(folder: Path, name: str) -> Any:
    if name.endswith(".json"):
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", ex.ExplorerWarning)
            return ex.from_albumentations(folder / name)
    pipeline = ex.preset(name.split()[0])
    steps = [shrunk(step) for step in pipeline.steps]
    if name == "dino":
        steps[0] = steps[0].steps[1]
    return replace(pipeline, steps=steps)


def results(folder: Path, name: str) -> Iterator[dict[str, list[float]]]:
    """A mask of ones shows where the padding is."""
    samples = []
    for file, boxes in json.loads((folder / "samples.json").read_text()).items():
        image = np.asarray(Image.open(folder / file))
        ones = np.ones(image.shape[:2], np.uint8)
        samples.append(ex.Sample(image, boxes=boxes, labels=[0] * len(boxes), mask=ones))
    pipeline = replace(
        pipeline_for(folder, name), box_format="xyxy", pad_batch=None, label_smoothing=0
    )
    start = 90 if name.endswith("90") else 0
    options = {"batch_size": 1, "shuffle": False, "epochs": 80, "first_epoch": start}
    for batch in pipeline.dataset(ex.load(samples), **options).as_numpy_iterator():
        boxes = batch["boxes"][0][batch["labels"][0] >= 0]
        yield measure(batch["image"][0], boxes, batch["mask"][0] != 1)


def first_picture_seconds(name: str) -> float:
    """CPU time of the first preview, which traces the pipeline."""
    data = ex.load(sample_data(name))
    sample = data[0]
    preview(ex.Pipeline(), sample)  # the app shows the source in any case
    start = time.process_time()
    preview(ex.preset(name), sample, data=data)
    return time.process_time() - start
