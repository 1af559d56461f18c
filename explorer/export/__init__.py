"""Writing a pipeline as a standalone module, and data as an index or as TFRecord shards."""

from __future__ import annotations

import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from explorer.pipeline import Pipeline


# The work is imported on use: `import explorer` comes here, and must not load TensorFlow.
def export(
    pipeline: Pipeline,
    path: str | os.PathLike[str] = "pipeline.py",
    data: Any = None,
    overwrite: bool = False,
) -> Path:
    """Writes a tf.data module that needs only TensorFlow, and `data`'s index beside it."""
    from explorer.export.writing import write_export

    return write_export(pipeline, Path(path).expanduser(), data, overwrite)


def pack(
    data: Any, folder: str | os.PathLike[str], overwrite: bool = False, shards: int | None = None
) -> Path:
    """Writes `data` as TFRecord shards, which any exported module takes as its `source`.

    `shards` is the number of files per split; by default each holds about 128 MB.
    """
    from explorer.export.shards import write_shards

    return write_shards(data, Path(folder).expanduser(), overwrite, shards)
