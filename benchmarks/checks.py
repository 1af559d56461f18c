"""What the checks of a long-lived project cost: python -m benchmarks.checks CHECKOUT

CHECKOUT is another checkout of this project, such as an earlier release. Each takes the same
small, distinct JPEGs through `with_splits`, an export and its first batch, in fresh processes.
"""

from __future__ import annotations

import argparse
import io
import json
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from PIL import Image

HERE = Path(__file__).parents[1]
PREPARE = """
import json, sys, time, explorer as ex
pipeline, data = ex.Pipeline([ex.Resize(64, 64), ex.Flip()]), ex.load(sys.argv[1])
times = {}
for name, call in {
    "with_splits": lambda: data.with_splits(val=0.2),
    "with_splits, stratified": lambda: data.with_splits(val=0.2, stratify=True),
}.items():
    start = time.perf_counter()
    split = call()
    times[name] = time.perf_counter() - start
start = time.perf_counter()
ex.export(pipeline, sys.argv[2], split, overwrite=True)
times["export"] = time.perf_counter() - start
start = time.perf_counter()
next(iter(pipeline.dataset(split)))
print(json.dumps({**times, "first batch, Pipeline.dataset": time.perf_counter() - start}))
"""
FIRST_BATCH = """
import importlib, json, pathlib, sys, time, tensorflow
export = pathlib.Path(sys.argv[2])
sys.path.insert(0, str(export.parent))
module, start = importlib.import_module(export.name), time.perf_counter()
next(iter(module.make_dataset()))
print(json.dumps({"first batch": time.perf_counter() - start}))
"""


def write_data(root: Path, layout: str, count: int) -> None:
    """JPEGs of 4 to 14 kB that share a few hundred lengths, so that most must be read to differ."""
    rng, pictures = np.random.default_rng(0), []
    for quality in rng.integers(40, 97, 500).tolist():
        pixels = Image.fromarray(rng.integers(0, 256, (112, 112, 3), np.uint8))
        pixels.save(stream := io.BytesIO(), "JPEG", quality=quality)
        pictures.append(stream.getvalue())
    for number in range(count):
        picture = pictures[number % len(pictures)]
        files = {f"class_{number % 100}/{number}.jpg": picture}
        if layout == "yolo":
            files = {f"images/{number}.jpg": picture, f"labels/{number}.txt": b"0 .5 .5 .2 .2\n"}
        for name, content in files.items():
            (root / name).parent.mkdir(parents=True, exist_ok=True)
            comment = b"\xff\xfe\x00\x0a%08d" % number
            is_jpeg = content is picture
            (root / name).write_bytes(content[:2] + comment + content[2:] if is_jpeg else content)


def measure(checkout: Path, data: Path, export: Path) -> dict[str, float]:
    times = {}
    for code in (PREPARE, FIRST_BATCH):
        command = [sys.executable, "-c", code, str(data), str(export)]
        done = subprocess.run(command, cwd=checkout, capture_output=True, text=True)
        if done.returncode:
            sys.exit(done.stderr)
        times |= json.loads(done.stdout.splitlines()[-1])
    return times


def main() -> None:
    parser = argparse.ArgumentParser(description="Compares splitting and starting with a checkout.")
    parser.add_argument("checkout", type=Path)
    parser.add_argument("--samples", type=int, default=100_000)
    options = parser.parse_args()
    for layout in ("class folders", "yolo"):
        with tempfile.TemporaryDirectory() as folder:
            write_data(data := Path(folder, "data"), layout, options.samples)
            other = measure(options.checkout, data, Path(folder, "other"))
            this = measure(HERE, data, Path(folder, "this_one"))
        for name, seconds in this.items():
            change = f"{seconds / other[name]:.2f}x, {seconds - other[name]:+.2f} s"
            print(f"{layout:15}{name:32}{other[name]:6.2f} s to {seconds:6.2f} s   {change}")


if __name__ == "__main__":
    main()
