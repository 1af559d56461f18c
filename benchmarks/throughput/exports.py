"""Our pipeline for each workload, and its exported modules."""

from __future__ import annotations

import warnings
from collections import deque
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

import explorer as ex
from benchmarks.throughput.workloads import (
    EPOCHS,
    IMPORTED,
    PINNED_GAMMA,
    PINNED_HIFIC_SIZE,
    SHRUNK_SIDE,
    Job,
)


def pinned(pipeline: Any) -> Any:
    """The pipeline with each draw fixed as the other contenders fix theirs."""
    fixed = {
        "Flip": lambda step: ex.Flip(1),
        "Crop": lambda step: replace(step, position="center"),
        "BalancedGamma": lambda step: ex.Gamma(PINNED_GAMMA, PINNED_GAMMA),
        "RandomScale": lambda step: ex.Resize(*PINNED_HIFIC_SIZE),
        "RandomResizedCrop": lambda step: replace(step, scale=(1, 1), ratio=(0.01, 100)),
    }
    steps = [fixed.get(type(step).__name__, lambda step: step)(step) for step in pipeline.steps]
    return replace(pipeline, steps=steps, shuffle=False)


def pipeline_of(job: Job) -> Any:
    if job.workload == "imported":
        pipeline = ex.from_albumentations(IMPORTED)
    elif job.workload == "large":
        pipeline = ex.preset("yolov8")
        pipeline = replace(pipeline, steps=[ex.Shrink(SHRUNK_SIDE), *pipeline.steps])
    else:
        pipeline = ex.preset(job.workload)
    # Epochs pass quickly here, and the mosaics must not stop at the 90th.
    steps = [
        replace(step, until_epoch=EPOCHS) if getattr(step, "until_epoch", None) else step
        for step in pipeline.steps
    ]
    pipeline = replace(
        pipeline,
        steps=steps,
        batch_size=job.spec.batch_size,
        max_boxes=job.spec.max_boxes,
        fast_jpeg=job.reduced,
    )
    return pinned(pipeline) if job.pinned else pipeline


@cache
def data_in(folder: Path) -> Any:
    return ex.load((folder / "data").resolve())


def export(job: Job) -> None:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ex.ExplorerWarning)
        ex.export(pipeline_of(job), job.module, data_in(job.folder), overwrite=True)


def cache_megabytes(job: Job) -> dict[str, float]:
    """What an image of `large` takes in a cache on disk, with and without the first step."""
    pipeline, data, found = pipeline_of(job), data_in(job.folder), {}
    for label, steps in {"with": pipeline.steps, "without": pipeline.steps[1:]}.items():
        folder = job.folder / f"cache {label}"
        deque(
            replace(pipeline, steps=steps).dataset(data, training=False, split="all", cache=folder),
            0,
        )
        size = sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())
        found[label] = size / 2**20 / job.spec.files
    return found
