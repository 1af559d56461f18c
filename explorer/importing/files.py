"""Reads the files that other libraries save, and tells whose a file is. Nothing in them is run."""

from __future__ import annotations

import os
import re
from contextlib import suppress
from pathlib import Path
from typing import Any

from explorer.base.files import PathLike
from explorer.readers.files.documents import read_json, read_yaml
from explorer.readers.files.text import TextFiles

_YAML_WORDS = {"null": None, "~": None, "": None, "true": True, "false": False}
# Keys that our own JSON has nowhere, unless in the settings of a user's own step.
_SIGNS = {
    "Ultralytics": r"""(?m)(^|[{, ])["']?(imgsz|mosaic|fliplr|hsv_h)["']?\s*:""",
    "Albumentations": "__class_fullname__",
    "Keras": r"""\bclass_name["']?\s*:""",
}


def library_of(path: PathLike) -> str | None:
    """The library that saved a file. None if it is ours, or nobody's that we know."""
    file = Path(path).expanduser()
    if file.suffix.lower() == ".py" or not os.path.isfile(file):
        return None
    if file.suffix.lower() in (".keras", ".h5"):
        return "Keras"
    head = TextFiles(file.parent).peek(file.name, 2**16)
    if re.search(r'"steps"\s*:\s*\[', head):
        return None
    return next((name for name, sign in _SIGNS.items() if re.search(sign, head)), None)


def describe_source(source: Any) -> str:
    """The subject of a sentence about a source. A file's name already starts the message."""
    return "It" if isinstance(source, str | os.PathLike) else f"{source!r:.80}"


def read_saved(path: PathLike) -> Any:
    """Parses a JSON or YAML file."""
    file, texts = Path(path).expanduser(), TextFiles(Path())
    is_json = texts.peek(str(file)).lstrip().startswith("{")
    if is_json and file.suffix.lower() not in (".yaml", ".yml"):
        return read_json(texts, str(file))
    return _typed(read_yaml(texts, str(file)))


def _typed(value: Any) -> Any:
    """Converts text to numbers, booleans and None. The YAML reader leaves all values as text."""
    if isinstance(value, dict):
        return {key: _typed(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_typed(item) for item in value]
    for number in (int, float):
        with suppress(ValueError, TypeError):
            return number(value)
    return _YAML_WORDS.get(str(value).lower(), value)
