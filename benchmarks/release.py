"""This checkout's exports beside another's: python -m benchmarks.release CHECKOUT PHOTOS

Each writes its presets as single files, which then take turns in one process. Figures are CPU time
per image, the least of several passes.
"""

from __future__ import annotations

import os
import subprocess
import sys
import tempfile
import time
import warnings
from pathlib import Path

from explorer.exporting.writing import import_export

PRESETS = ("imagenet", "detection", "segmentation", "yolo")
BATCHES, PASSES = 6, 5
EXPORT = """
import sys, explorer as ex
data = ex.load(sys.argv[1])
for name in sys.argv[3:]:
    ex.export(ex.preset(name), f"{sys.argv[2]}/{name}.py", data)
"""


def main(checkout: str, photos: str) -> None:
    checkouts = {"other": os.path.abspath(checkout), "this": str(Path(__file__).parents[1])}
    warnings.simplefilter("ignore")
    with tempfile.TemporaryDirectory() as folder:
        for label, code in checkouts.items():
            command = [sys.executable, "-c", EXPORT, os.path.abspath(photos), f"{folder}/{label}"]
            environment = {**os.environ, "PYTHONPATH": code}
            subprocess.run([*command, *PRESETS], cwd=code, env=environment, check=True)
        for name in PRESETS:
            modules = {
                label: import_export(Path(folder, label, f"{name}.py")) for label in checkouts
            }
            options = {"batch_size": 8, "epochs": 99, "prefetch": 0, "parallelism": 1}
            streams = {label: iter(m.make_dataset(**options)) for label, m in modules.items()}
            best = dict.fromkeys(streams, float("inf"))
            for _ in range(PASSES):
                for label, stream in streams.items():
                    start = time.process_time()
                    for _ in range(BATCHES):
                        next(stream)
                    best[label] = min(best[label], (time.process_time() - start) / BATCHES / 8)
            figures = "  ".join(
                f"{label} {seconds * 1000:6.2f} ms" for label, seconds in best.items()
            )
            print(f"{name:14}{figures}  {best['this'] / best['other']:.2f}x")


if __name__ == "__main__":
    main(*sys.argv[1:])
