"""python -m benchmarks.throughput PHOTOS"""

from __future__ import annotations

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np

from benchmarks.throughput.inputs import prepare
from benchmarks.throughput.report import draw_chart, ratios, table
from benchmarks.throughput.worker import PEERS
from benchmarks.throughput.workloads import WORKLOADS

QUIET = {"NO_ALBUMENTATIONS_UPDATE": "1", "TF_CPP_MIN_LOG_LEVEL": "3"}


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


def ask(process: subprocess.Popen[str], *order: Any) -> dict[str, Any]:
    assert process.stdin is not None and process.stdout is not None
    if order:
        print(json.dumps(order), file=process.stdin, flush=True)
    answer = process.stdout.readline()
    if not answer:
        raise SystemExit(f"{process.args!r} failed; its error is above.")
    return json.loads(answer)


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


def measure(workload: str, folder: Path, photos: list[Path], options: Any) -> dict[str, Any]:
    count = prepare(workload, folder, photos)
    repeats = max(round(WORKLOADS[workload].images_per_pass * options.length / count), 1)
    results, processes = {}, {}
    with ExitStack() as stack:
        for label, (name, variant) in contenders_of(workload).items():
            print(f"{workload}: starting {label}", file=sys.stderr)
            job = {"workload": workload, "folder": str(folder), "repeats": repeats, **variant}
            python = options.peer_python if name in PEERS else sys.executable
            command = [python, "-m", "benchmarks.throughput.worker", name, json.dumps(job)]
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
            processes[label] = subprocess.Popen(command, env=os.environ | QUIET, **pipes)
            process = stack.enter_context(processes[label])
            results[label] = ask(process) | ask(process, "memory")  # also warms up
            if name != "decoding":
                ask(process, "save", str(folder / f"{label}.npz"))
                reference = "ours, reduced JPEG" if variant.get("reduced") else "ours"
                saved = (dict(np.load(folder / f"{stem}.npz")) for stem in (reference, label))
                check_agreement(workload, label, *saved)
        time.sleep(1)  # for prefetching to come to rest
        rounds = [{k: ask(p, "time") for k, p in processes.items()} for _ in range(options.rounds)]
        for label, found in results.items():
            found |= {key: median(one[label][key] for one in rounds) for key in rounds[0][label]}
        results["ours"] |= ask(processes["ours"], "epochs", 20)
    return results


def main() -> None:
    parser = argparse.ArgumentParser(description="Compares an exported module with its peers.")
    parser.add_argument("photos", type=Path, help="a folder of JPEG photographs")
    parser.add_argument("--workloads", nargs="+", choices=WORKLOADS, default=list(WORKLOADS))
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--length", type=float, default=1, help="scales the images in a pass")
    parser.add_argument("--peer-python", default=sys.executable, help="a Python with the peers")
    parser.add_argument("--chart", type=Path, help="a PNG to write")
    options = parser.parse_args()
    photos = sorted(p for p in options.photos.rglob("*") if p.suffix.lower() in (".jpg", ".jpeg"))
    if not photos:
        parser.error(f"{options.photos} holds no JPEG. Name a folder of photographs.")
    results = {}
    for workload in options.workloads:
        with tempfile.TemporaryDirectory() as folder:
            results[workload] = measure(workload, Path(folder), photos, options)
        print(table({workload: results[workload]}), file=sys.stderr)
    print(f"{table(results)}\n\n{ratios(results)}")
    if options.chart:
        draw_chart(results, options.chart)


if __name__ == "__main__":
    main()
