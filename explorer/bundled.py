"""Finds the sample data and the notebooks that ship with the package."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from explorer.base.errors import ExplorerError

_PACKAGE = Path(__file__).resolve().parent
_SETS_OF_PRESETS = {
    "deit": "imagenet",
    "dino": "imagenet",
    "yolov8_pose": "keypoints",
    "yolov8_obb": "oriented",
    "mask_rcnn": "objects",
    "super_resolution": "pairs",
    "satellite": "bands",
}
_OPTIONS: dict[str, dict[str, Any]] = {
    "objects": {"object_masks": True, "masks": False},
    "bands": {"bands": "all", "value_range": (0, 10000)},
}


def _folder(name: str) -> Path:
    # A wheel holds these inside the package; a checkout or editable install, beside it.
    inside = _PACKAGE / name
    return inside if inside.is_dir() else _PACKAGE.parent / name


def sample_data(preset: str | None = None) -> Path:
    """A set by its name, or the one that suits a preset. Any other name gets the default set."""
    folder = _folder("sample_data")
    sets = {path.name: path for path in folder.iterdir() if path.is_dir()}
    name = preset or "default"
    return sets.get(_SETS_OF_PRESETS.get(name, name), sets["default"])


def sample_options(preset: str | None = None) -> dict[str, Any]:
    """The arguments of `load` that show all of `sample_data(preset)`."""
    return dict(_OPTIONS.get(sample_data(preset).name, {}))


def notebook(name: str) -> Path:
    """A bundled notebook, by its name with or without `.ipynb`."""
    notebooks = {path.stem: path for path in _folder("notebooks").glob("*.ipynb")}
    try:
        return notebooks[name.removesuffix(".ipynb")]
    except KeyError:
        raise ExplorerError(
            f"There is no notebook named {name!r}. Choose from {', '.join(sorted(notebooks))}."
        ) from None
