"""Finds the sample data and the notebooks that ship with the package."""

from __future__ import annotations

from pathlib import Path

from explorer.base.errors import ExplorerError

_PACKAGE = Path(__file__).resolve().parent


def _folder(name: str) -> Path:
    # A wheel holds these inside the package; a checkout or editable install, beside it.
    inside = _PACKAGE / name
    return inside if inside.is_dir() else _PACKAGE.parent / name


def sample_data(preset: str | None = None) -> Path:
    """The folder that suits a preset. Presets with no set of their own get the default set."""
    folder = _folder("sample_data")
    sets = {path.name: path for path in folder.iterdir() if path.is_dir()}
    return sets.get(preset or "default", sets["default"])


def notebook(name: str) -> Path:
    """A bundled notebook, by its name with or without `.ipynb`."""
    notebooks = {path.stem: path for path in _folder("notebooks").glob("*.ipynb")}
    try:
        return notebooks[name.removesuffix(".ipynb")]
    except KeyError:
        raise ExplorerError(
            f"There is no notebook named {name!r}. Choose from {', '.join(sorted(notebooks))}."
        ) from None
