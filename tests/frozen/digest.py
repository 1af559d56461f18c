"""The frozen pipelines and samples, and each output as a short row of numbers."""

import json
import zlib
from pathlib import Path

import numpy as np

import explorer as ex
from explorer.engine.preview import preview

GRID = 6
FOLDER = Path(__file__).parent
LINES = [
    {**json.loads(line), "digests": folder / "digests.npz"}
    for folder in sorted(FOLDER.glob("v*/outputs"))
    for line in (folder / "pipelines.jsonl").read_text().splitlines()
]
PIPELINES = {line["name"]: line["pipeline"] for line in LINES}
DIGESTS = {line["name"]: line["digests"] for line in LINES}


def frozen_samples():
    stored = np.load(FOLDER / "v1" / "outputs" / "samples.npz")
    fields = ("image", "boxes", "labels", "mask", "label")
    return ex.load(
        ex.Sample(**{f: stored[f"{n}/{f}"] for f in fields}, flags={"crowd": stored[f"{n}/crowd"]})
        for n in range(4)
    )


def frozen_results(pipeline, mode, data):
    """From the preview, which also runs what `apply` refuses: the masks have arbitrary ids."""
    options = {"training": mode == "train", "data": data}
    return [preview(pipeline, data[n], epoch=n + 1, **options)[-1].sample for n in range(4)]


def count_pixel_values(sample):
    """How many of a digest's last values are of pixels."""
    return (GRID**2 + (GRID - 1) ** 2) * sample.image.shape[2]


def digest(sample):
    """Size, a checksum of the mask, labels, boxes, and the pixels and block means on a grid."""
    image = sample.image.astype(np.float64)
    rows, columns = (np.linspace(0, side - 1, GRID).astype(int) for side in image.shape[:2])
    blocks = [
        image[top : bottom + 1, left : right + 1].mean((0, 1))
        for top, bottom in zip(rows, rows[1:])
        for left, right in zip(columns, columns[1:])
    ]
    parts = [
        image.shape,
        zlib.crc32(np.ascontiguousarray(sample.mask, "<i4").tobytes()),
        sample.label,
        [] if sample.soft_label is None else sample.soft_label,
        sample.labels,
        sample.flags["crowd"],
        sample.boxes,
        image[np.ix_(rows, columns)],
        blocks,
    ]
    return np.concatenate([np.ravel(part).astype(np.float64) for part in parts])
