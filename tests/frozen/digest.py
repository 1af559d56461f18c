"""A finished sample as one short row of numbers, so that large outputs can be frozen."""

import zlib

import numpy as np

GRID = 6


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
