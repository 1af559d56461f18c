"""Reads a saved Keras model without running anything that the file holds."""

from __future__ import annotations

import re
import zipfile
from pathlib import Path
from typing import Any

from explorer.base.errors import ExplorerError
from explorer.base.files import PathLike
from explorer.base.quiet import tf
from explorer.diagnostics.model.scoring import describe_error

# The oldest Keras whose safe mode we have checked. That of Keras 2.15 imports any module that the
# file names, and unpickles weights.
SAFE_KERAS = (3, 15)
_REMEDY = "If you trust it, load it in a module of your own, and pass --predict MODULE:NAME."


def _keras_version() -> tuple[int, ...]:
    version = tf.keras.version() if hasattr(tf.keras, "version") else "2"
    return tuple(map(int, re.findall(r"\d+", version)[:2]))


def load_model(path: PathLike) -> Any:
    # Absolute, since Keras would download a path that looks like an address.
    file = Path(path).expanduser().absolute()
    if not file.exists():
        raise ExplorerError(f"There is no model at {path}. Give a .keras file.")
    if file.suffix != ".keras" or not zipfile.is_zipfile(file):
        raise ExplorerError(
            f"{path} is not a .keras file. Other formats, such as .h5 and SavedModel, can run code "
            f"when they are loaded. {_REMEDY}"
        )
    if _keras_version() < SAFE_KERAS:
        raise ExplorerError(
            f"Loading {path} could run code that it holds, with a Keras older than "
            f"{SAFE_KERAS[0]}.{SAFE_KERAS[1]}. {_REMEDY}"
        )
    try:
        return tf.keras.models.load_model(file, compile=False, safe_mode=True)
    except Exception as error:
        raise ExplorerError(
            f"{path} does not load in Keras's safe mode, which takes no Lambda layer and no layer "
            f"of your own. {_REMEDY} Keras raised {describe_error(error)}"
        ) from error
