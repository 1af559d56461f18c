"""Reads an Albumentations pipeline from a file, a dict or live objects, as its saved dict."""

from __future__ import annotations

import copy
import os
import sys
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from explorer.base.errors import ExplorerError
from explorer.base.files import PathLike
from explorer.readers.files.documents import read_json, read_yaml
from explorer.readers.files.text import TextFiles

NAME_KEY = "__class_fullname__"
_YAML_WORDS = {"null": None, "~": None, "": None, "true": True, "false": False}


def is_albumentations_file(path: PathLike) -> bool:
    file = Path(path).expanduser()
    if file.suffix.lower() == ".py" or not os.path.isfile(file):
        return False
    return NAME_KEY in TextFiles(file.parent).peek(file.name, 2**16)


def as_saved(source: Any) -> tuple[Mapping[str, Any], str]:
    """The outermost transform, and the version of Albumentations where that is known."""
    if isinstance(source, str | os.PathLike):
        saved = _read_file(Path(source).expanduser())
    elif isinstance(source, list | tuple):
        saved = {NAME_KEY: "Compose", "p": 1, "transforms": [_describe(item) for item in source]}
    else:
        saved = _describe(source)
    outermost = saved.get("transform", saved) if isinstance(saved, Mapping) else None
    if not isinstance(outermost, Mapping) or NAME_KEY not in outermost:
        raise ExplorerError(
            f"{source!r:.80} is not an Albumentations pipeline. Give a Compose, the dict from "
            "A.to_dict, or a JSON or YAML file from A.save."
        )
    return outermost, str(saved.get("__version__") or _installed_version(source))


def _installed_version(source: Any) -> str:
    if isinstance(source, str | os.PathLike | Mapping):
        return ""  # another version may have saved it
    return getattr(sys.modules.get("albumentations"), "__version__", "")


def _read_file(file: Path) -> Any:
    texts = TextFiles(Path())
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


def _describe(transform: Any) -> Any:
    """Returns a live transform's saved dict. One that cannot be saved gets only its name."""
    # The second name is that of the first releases of 1.4.
    method = next((n for n in ("to_dict_private", "_to_dict") if hasattr(transform, n)), None)
    if method is None:
        name = getattr(transform, "__name__", type(transform).__name__)
        return (
            {NAME_KEY: f"{getattr(transform, '__module__', '')}.{name}"}
            if callable(transform)
            else transform
        )
    if hasattr(transform, "__getitem__"):
        hollow = copy.copy(transform)
        hollow.transforms = []
        inner = [_describe(item) for item in transform.transforms]
        return {**getattr(hollow, method)(), "transforms": inner}
    try:
        return getattr(transform, method)()
    except (NotImplementedError, ValueError):
        return {NAME_KEY: f"{type(transform).__module__}.{type(transform).__name__}"}
