"""python -m benchmarks.throughput PHOTOS"""

from __future__ import annotations

import argparse
import os
import sys
import tempfile
from contextlib import ExitStack
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.throughput.inputs import photos_in, prepare
from benchmarks.throughput.race import Contender, race
from benchmarks.throughput.report import draw_chart, ratios, table
from benchmarks.throughput.worker import PEERS
from benchmarks.throughput.workloads import WORKLOADS


def contenders_of(workload: str) -> dict[str, tuple[str, dict[str, bool]]]:
    """By label: the function that builds it, and its variant."""
    found = {"ours": ("ours", {}), "ours, cached": ("ours", {"cache": True})}
    if workload == "yolo":
        return {**found, "Albumentations": ("albumentations", {})}
    found["plain tf.data"] = ("plain", {})
    if workload in ("detection", "carvana"):
        found["Keras layers"] = ("keras_layers", {})
    found |= {"Albumentations": ("albumentations", {}), "torchvision": ("torchvision", {})}
    found["decoding alone"] = ("decoding", {})
    if workload == "carvana":
        found["Albumentations, masks as PNG"] = ("albumentations", {"png_masks": True})
    # Only here does a source shrink by half or more, so that the decoder can reduce it.
    if workload == "detection":
        for label in ("ours", "plain tf.data", "Albumentations", "torchvision"):
            found[f"{label}, reduced JPEG"] = (found[label][0], {"reduced": True})
    return found


def check_agreement(workload: str, label: str, ours: Any, theirs: Any) -> None:
    def require(holds: Any, what: str) -> None:
        if not holds:
            raise SystemExit(f"{workload}: the {what} of {label} disagree with ours.")

    for key in set(ours) - {"index", "epoch"}:
        alike = (ours[key].shape, ours[key].dtype) == (theirs[key].shape, theirs[key].dtype)
        require(alike, f"shape and dtype of the {key}")
    if workload == "yolo":  # each library lays a mosaic out in its own way
        return
    difference = np.abs(ours["image"].astype(np.float32) - theirs["image"]).mean()
    require(difference <= WORKLOADS[workload].tolerance, f"pixels (by {difference:.3f})")
    for key in {"mask", "label", "labels"} & set(ours):
        require(np.array_equal(ours[key], theirs[key]), key)
    if "boxes" in ours:
        require(np.abs(ours["boxes"] - theirs["boxes"])[ours["labels"] >= 0].max() < 0.01, "boxes")


def fastest_pool(python: str, name: str, job: dict[str, Any], seconds: float) -> dict[str, Any]:
    cores = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
    with ExitStack() as stack:
        trials = {}
        for pool, workers in product(("processes", "threads"), (cores, cores + 1)):
            settings = job | {"pool": pool, "workers": workers}
            trials[pool, workers] = stack.enter_context(Contender(python, name, settings))
        for trial in trials.values():
            trial.get_ready()
        speeds = race(trials, seconds)
    pool, workers = max(speeds, key=lambda trial: speeds[trial]["images_per_second"])
    return {"pool": pool, "workers": workers}


def measure(workload: str, folder: Path, options: argparse.Namespace) -> dict[str, Any]:
    common = {"workload": workload, "folder": str(folder)}
    results: dict[str, dict[str, Any]] = {}
    with ExitStack() as stack:
        contenders = {}
        for label, (name, variant) in contenders_of(workload).items():
            print(f"{workload}: starting {label}", file=sys.stderr)
            job, python, results[label] = common | variant, sys.executable, {}
            if name in PEERS:
                python = options.peer_python
                job |= fastest_pool(python, name, job, options.seconds / 6)
                results[label]["loading"] = f"{job['workers']} {job['pool']}"
            contender = contenders[label] = stack.enter_context(Contender(python, name, job))
            if name != "decoding":
                contender.ask("save", str(folder / f"{label}.npz"))
                reference = "ours, reduced JPEG" if variant.get("reduced") else "ours"
                saved = (dict(np.load(folder / f"{stem}.npz")) for stem in (reference, label))
                check_agreement(workload, label, *saved)
            results[label] |= contender.get_ready()
        for label, figures in race(contenders, options.seconds).items():
            results[label] |= figures
    with Contender(sys.executable, "ours", common) as ours:
        results["ours"] |= ours.ask("epochs", 20)
    return results


def main() -> None:
    parser = argparse.ArgumentParser(description="Compares an exported module with its peers.")
    parser.add_argument("photos", type=Path, help="a folder of JPEG photographs")
    parser.add_argument("--workloads", nargs="+", choices=WORKLOADS, default=list(WORKLOADS))
    parser.add_argument("--seconds", type=float, default=20, help="for each contender")
    parser.add_argument("--peer-python", default=sys.executable, help="a Python with the peers")
    parser.add_argument("--chart", type=Path, help="a PNG to write")
    options = parser.parse_args()
    photos = photos_in(options.photos)
    results = {}
    for workload in options.workloads:
        with tempfile.TemporaryDirectory() as folder:
            prepare(workload, Path(folder), photos)
            results[workload] = measure(workload, Path(folder), options)
        print(table({workload: results[workload]}), file=sys.stderr)
    print(f"{table(results)}\n\n{ratios(results)}")
    if options.chart:
        draw_chart(results, options.chart)


if __name__ == "__main__":
    main()
