"""Resampling in plain NumPy, written from the definitions in the docs."""

import numpy as np


def bilinear(image, height, width):
    result = image.astype(np.float64)
    for axis, size in enumerate((height, width)):
        length = result.shape[axis]
        places = (np.arange(size) + 0.5) * length / size - 0.5
        result = np.apply_along_axis(
            lambda line, places=places: np.interp(places, np.arange(len(line)), line), axis, result
        )
    return result


def nearest(mask, height, width):
    rows = (2 * np.arange(height) + 1) * mask.shape[0] // (2 * height)
    columns = (2 * np.arange(width) + 1) * mask.shape[1] // (2 * width)
    return mask[rows][:, columns]


def with_coordinates(height, width):
    """A mask whose ids say where each pixel came from."""
    return np.arange(height * width, dtype=np.int32).reshape(height, width) + 1000


def source_window(mask, source_width):
    """(top, left, bottom, right) of the source pixels in a result's `with_coordinates` mask."""
    rows, columns = np.divmod(mask[mask >= 1000] - 1000, source_width)
    return rows.min(), columns.min(), rows.max() + 1, columns.max() + 1
