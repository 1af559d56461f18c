"""Reads an Albumentations pipeline from a file, a dict or live objects, as its saved dict."""

from __future__ import annotations

import copy
import os
import sys
from collections.abc import Mapping
from typing import Any

from explorer.base.errors import ExplorerError
from explorer.importing.files import describe_source, read_saved

NAME_KEY = "__class_fullname__"


def as_saved(source: Any) -> tuple[Mapping[str, Any], str]:
    """The outermost transform, and the version of Albumentations where that is known."""
    if isinstance(source, str | os.PathLike):
        saved = read_saved(source)
    elif isinstance(source, list | tuple):
        saved = {NAME_KEY: "Compose", "p": 1, "transforms": [_describe(item) for item in source]}
    else:
        saved = _describe(source)
    outermost = saved.get("transform", saved) if isinstance(saved, Mapping) else None
    if not isinstance(outermost, Mapping) or NAME_KEY not in outermost:
        raise ExplorerError(
            f"{describe_source(source)} is not an Albumentations pipeline. Give a Compose, the "
            "dict from A.to_dict, or a JSON or YAML file from A.save."
        )
    return outermost, str(saved.get("__version__") or _installed_version(source))


def _installed_version(source: Any) -> str:
    if isinstance(source, str | os.PathLike | Mapping):
        return ""  # another version may have saved it
    return getattr(sys.modules.get("albumentations"), "__version__", "")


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
