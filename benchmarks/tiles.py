"""What tiles cost, and what merging them loses: python -m benchmarks.tiles [DATA]

DATA is a dataset with boxes, on which pycocotools scores a perfect model through tiles.
"""

from __future__ import annotations

import argparse
import contextlib
import io
import itertools
import json
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

import explorer as ex
from explorer.base.quiet import tf
from explorer.data.dataset import Dataset
from explorer.exporting.writing import import_export

HEIGHT, WIDTH, SIDE = 6000, 8000, 512
TILES = 12 * 16
# Each runs in a fresh process, and prints the CPU and wall time of its second pass, and its memory.
MEASURE = """
import glob, json, resource, sys, time, tensorflow as tf
{}
for _ in range(2):
    start = time.process_time(), time.perf_counter()
    for _ in dataset: pass
times = time.process_time() - start[0], time.perf_counter() - start[1]
print(json.dumps([*times, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024]))
"""
DECODING = """
def decode(path):
    return tf.io.decode_jpeg(tf.io.read_file(path), dct_method="INTEGER_ACCURATE")[0, 0]
dataset = tf.data.Dataset.from_tensor_slices(glob.glob("large/*.jpg")).map(decode, 2)
"""
STEPS_ALONE = """
import steps_alone
tile = {{"image": tf.io.decode_jpeg(tf.io.read_file("tile.jpg"))}}
dataset = steps_alone.make_dataset(tf.data.Dataset.from_tensors(tile).repeat({}), shuffle=False)
"""
TILED = "import tiled; dataset = tiled.make_dataset(training={}, split='all')"


def write_photos(folder: Path, count: int) -> None:
    rng = np.random.default_rng(0)
    coarse = Image.fromarray(rng.integers(0, 240, (150, 200, 3), np.uint8))
    grain = np.tile(rng.integers(0, 16, (1000, 1000, 3), np.uint8), (6, 8, 1))
    picture = Image.fromarray(
        np.asarray(coarse.resize((WIDTH, HEIGHT), Image.Resampling.BILINEAR)) + grain
    )
    picture.crop((0, 0, SIDE, SIDE)).save(folder / "tile.jpg")
    picture.save(stream := io.BytesIO(), "JPEG", quality=90)
    (folder / "large").mkdir(exist_ok=True)
    for number in range(count):
        (folder / "large" / f"{number}.jpg").write_bytes(stream.getvalue() + bytes(number))


def measure(code: str, folder: Path) -> np.ndarray:
    command = [sys.executable, "-c", MEASURE.format(code)]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    if done.returncode:
        sys.exit(done.stderr)
    return np.array(json.loads(done.stdout.splitlines()[-1]))


def compare_cost(folder: Path, count: int) -> None:
    write_photos(folder, count)
    steps = [ex.Flip(), ex.Gamma(0.8, 1.2), ex.Normalize()]
    tiled = ex.Pipeline([ex.Tiles(SIDE, SIDE), *steps])
    ex.export(tiled, folder / "tiled", folder / "large", overwrite=True)
    ex.export(ex.Pipeline(steps), folder / "steps_alone", overwrite=True)
    decoding = measure(DECODING, folder)
    alone = measure(STEPS_ALONE.format(count * TILES), folder)
    found = measure(TILED.format(True), folder)
    cpu, wall, _ = found / (decoding + alone)
    images = (found[2] - alone[2]) / (HEIGHT * WIDTH * 3 / 2**20)
    print(
        f"{count} photos: {cpu:.2f}x the CPU time and {wall:.2f}x the wall time of decoding each "
        f"once plus the steps. Memory beyond that of the steps: {images:.1f} decoded photos"
    )


def average_precision(truth: list[dict[str, Any]], found: list[dict[str, Any]]) -> list[float]:
    """At an IoU of 0.5, and over 0.5 to 0.95."""
    from pycocotools.coco import COCO
    from pycocotools.cocoeval import COCOeval

    with contextlib.redirect_stdout(io.StringIO()):
        coco = COCO()
        coco.dataset = {
            "info": {},
            "images": [{"id": id_} for id_ in {box["image_id"] for box in truth}],
            "categories": [{"id": id_} for id_ in {box["category_id"] for box in truth}],
            "annotations": [
                {**box, "id": n, "iscrowd": 0, "area": box["bbox"][2] * box["bbox"][3]}
                for n, box in enumerate(truth, 1)
            ],
        }
        coco.createIndex()
        scoring = COCOeval(coco, coco.loadRes(found), "bbox")
        scoring.evaluate()
        scoring.accumulate()
        scoring.summarize()
    return [scoring.stats[1], scoring.stats[0]]


def as_coco(index: int, boxes: np.ndarray, labels: np.ndarray) -> list[dict[str, Any]]:
    return [
        {"image_id": index, "category_id": label, "bbox": [x, y, x1 - x, y1 - y], "score": 1.0}
        for (x, y, x1, y1), label in zip(boxes.tolist(), labels.tolist(), strict=True)
    ]


def score_perfect_model(data: Dataset, overlap: float, noise: float, folder: Path) -> None:
    """The recipe of docs/large-images.md, for a model that gives each tile's own boxes.

    Each of their edges is off by up to `noise` pixels.
    """
    most = max(len(record.boxes) for record in data.records)
    pipeline = ex.Pipeline([ex.Tiles(256, 256, overlap)], max_boxes=most)
    module = import_export(ex.export(pipeline, folder / "scored", data, overwrite=True))
    rows = module.make_dataset(training=False, split="all", batch_size=1, geometry=True)
    found, tile_count, rng = [], 0, np.random.default_rng(0)
    for index, tiles in itertools.groupby(rows, lambda row: int(row["index"][0])):
        batch = tf.nest.map_structure(lambda *parts: tf.concat(parts, 0), *tiles)
        predicted = batch["boxes"] + rng.uniform(-noise, noise, batch["boxes"].shape)
        tile_count += len(predicted)
        scores = tf.ones_like(batch["labels"], tf.float32)
        boxes, _, labels = module.merge_boxes(predicted, scores, batch["labels"], batch["geometry"])
        found += as_coco(index, boxes.numpy(), labels.numpy())
    truth = [box for one in data.records for box in as_coco(one.index, one.boxes, one.labels)]
    at_half, overall = average_precision(truth, found)
    print(
        f"overlap {overlap}, noise {noise} px: {tile_count} tiles, "
        f"{len(found)} boxes for {len(truth)}, "
        f"AP {at_half:.3f} at 0.5 and {overall:.3f} over 0.5-0.95"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description="Measures tiles of large photos, or scores DATA.")
    parser.add_argument("data", nargs="?", type=Path)
    path = parser.parse_args().data
    with tempfile.TemporaryDirectory() as folder:
        if path is None:
            for count in (4, 16):
                compare_cost(Path(folder), count)
        else:
            data = ex.load(path, masks=False)
            for overlap, noise in itertools.product([0, 0.25], [0, 2]):
                score_perfect_model(data, overlap, noise, Path(folder))


if __name__ == "__main__":
    main()
