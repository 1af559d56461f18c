"""What object masks cost beside boxes alone: python -m benchmarks.targets

50 overlapping discs in 800x720 JPEG photographs, through scale jitter and a flip to 640x640.
Figures are CPU time per image, the least of several passes taken in turns.
"""

from __future__ import annotations

import tempfile
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np
from PIL import Image

import explorer as ex
from explorer.base.quiet import tf
from explorer.bundled import sample_data
from explorer.exporting.writing import import_export

OBJECTS, IMAGES, PASSES = 50, 16, 7
HEIGHT, WIDTH = 720, 800


def discs(folder: Path) -> ex.Dataset:
    rng, photos = np.random.default_rng(0), ex.load(sample_data())
    rows, columns = np.ogrid[:HEIGHT, :WIDTH]
    samples = []
    for number in range(IMAGES):
        photo = Image.fromarray(photos[number % len(photos)].image).resize((WIDTH, HEIGHT))
        photo.save(folder / f"{number:02}.jpg", quality=90)
        circles = rng.uniform([0, 0, 15], [HEIGHT, WIDTH, 70], (OBJECTS, 3))
        masks = [(rows - y) ** 2 + (columns - x) ** 2 < radius**2 for y, x, radius in circles]
        samples.append(ex.Sample(np.asarray(photo), object_masks=masks))
    data, files = ex.load(samples), ex.load(folder)
    pairs = zip(data.records, files.records, strict=True)
    return replace(data, records=[replace(r, image=f.image) for r, f in pairs], root=files.root)


def main() -> None:
    pipeline = ex.Pipeline([ex.ScaleJitter(640, 640, 0.8, 1.25), ex.Flip()], batch_size=4)
    with tempfile.TemporaryDirectory() as name:
        (photos := Path(name, "photos")).mkdir()
        data = discs(photos)
        boxes = import_export(
            ex.export(pipeline, Path(name, "a"), replace(data, has_object_masks=False))
        )
        masks, unfilled = (import_export(ex.export(pipeline, Path(name, n), data)) for n in "bc")
        whole: Callable[..., dict[str, tf.Tensor]] = unfilled.augment
        # The masks still move and decide the boxes; only the NxHxW output is not made.
        unfilled.augment = lambda *args, **keys: {
            key: value for key, value in whole(*args, **keys).items() if key != "object_masks"
        }
        datasets = {
            "boxes alone": boxes.make_dataset(),
            "object masks, apart from the output": unfilled.make_dataset(),
            "object masks": masks.make_dataset(),
        }
        best = dict.fromkeys(datasets, np.inf)
        for _ in range(PASSES):
            for label, dataset in datasets.items():
                start = time.process_time()
                for _ in dataset:
                    pass
                best[label] = min(best[label], (time.process_time() - start) / IMAGES)
    for label, seconds in best.items():
        print(f"{label:38}{seconds * 1000:7.1f} ms {seconds / best['boxes alone']:6.2f}x")


if __name__ == "__main__":
    main()
