"""Presets and imports beside the libraries that they come from, over many draws.

python -m benchmarks.recipes PHOTOS [--saved FOLDER] [--python PYTHON] [--only NAME ...]

PHOTOS is a dataset with boxes, FOLDER holds JSON files from Albumentations, and PYTHON has
albumentations, torchvision, timm, ultralytics, kornia, mmsegmentation and mmcv-lite.
"""

from __future__ import annotations

import argparse
import json
import subprocess
import sys
import tempfile
from itertools import islice
from pathlib import Path

import numpy as np
from PIL import Image
from scipy.stats import ks_2samp

import explorer as ex
from benchmarks.recipes import ours
from benchmarks.recipes.measures import MEASURES, SHRINK, gathered, shrunk_albumentations
from benchmarks.recipes.theirs import RECIPES


def write_photographs(source: str, folder: Path) -> None:
    """Small copies of those that have boxes, with labels as Ultralytics reads them."""
    (folder / "images").mkdir(exist_ok=True)
    (folder / "labels").mkdir(exist_ok=True)
    data, listed = ex.load(source), {}
    for index in range(len(data)):
        sample = data[index]
        if not len(sample.boxes) or min(sample.image.shape[:2]) < 320:
            continue
        large = Image.fromarray(sample.image)
        small = large.resize((large.width // SHRINK, large.height // SHRINK))
        small.save(folder / f"images/{index:04}.png")
        shares = np.clip(sample.boxes / (large.size * 2), 0, 1)
        listed[f"images/{index:04}.png"] = (shares * (small.size * 2)).tolist()
        low, high = shares[:, :2], shares[:, 2:]
        rows = np.hstack([0 * low[:, :1], (low + high) / 2, high - low])
        np.savetxt(folder / f"labels/{index:04}.txt", rows, "%.6g")
    (folder / "samples.json").write_text(json.dumps(listed))


def compared(own: list[float], other: list[float]) -> str:
    """Both means, and the largest gap between the two cumulative distributions."""
    gap = ks_2samp(np.round(own, 3), np.round(other, 3), method="asymp").statistic
    return f"{np.mean(own):.3g} / {np.mean(other):.3g} ({gap:.2f})"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos")
    parser.add_argument("--saved", type=Path)
    parser.add_argument("--python", default=sys.executable)
    parser.add_argument("--draws", type=int, default=1000)
    parser.add_argument("--only", nargs="+")
    arguments = parser.parse_args()
    for name in [] if arguments.only else ["detection", "deit", "yolov8"]:
        print(f"First picture of {name}: {ours.first_picture_seconds(name):.2f} s")
    files = sorted(arguments.saved.glob("*.json")) if arguments.saved else []
    names = arguments.only or [*RECIPES, *(file.name for file in files)]
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        write_photographs(arguments.photos, folder)
        for file in files:
            small = shrunk_albumentations(json.loads(file.read_text()))
            (folder / file.name).write_text(json.dumps(small))
        command = ["-m", "benchmarks.recipes.theirs", temporary, str(arguments.draws), *names]
        subprocess.run([arguments.python, *command], check=True, stdout=sys.stderr)
        print(f"| Recipe | {' | '.join(MEASURES)} |", "|---" * (len(MEASURES) + 1) + "|", sep="\n")
        for name in names:
            own = gathered(islice(ours.results(folder, name), arguments.draws))
            other = json.loads((folder / f"{name}.theirs").read_text())
            cells = [compared(own[m], other[m]) if m in other else "" for m in MEASURES]
            print(f"| {name} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
