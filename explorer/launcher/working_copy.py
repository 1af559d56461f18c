"""Decides which notebook a launch opens, in which folder, and with what code."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import count, takewhile
from pathlib import Path
from typing import Any

from explorer import bundled
from explorer.base.files import atomic_path

_PATH_OPTIONS = ("images", "masks", "classes", "mask_classes")


@dataclass(frozen=True)
class Request:
    """What the command line asked for."""

    data: str | None = None
    load_options: Mapping[str, Any] = field(default_factory=dict)
    preset: str | None = None
    config: str | None = None


@dataclass(frozen=True)
class WorkingCopy:
    """The notebook to open, which may not exist yet, and the source of its app cell."""

    path: Path
    code: str
    notes: tuple[str, ...] = ()

    def create_if_missing(self) -> None:
        if os.path.lexists(self.path):
            return
        notebook = _template()
        notebook["cells"][0]["source"] = self.code.splitlines(keepends=True)
        with atomic_path(self.path) as draft:
            draft.write_text(json.dumps(notebook, indent=1) + "\n", encoding="utf-8")


def choose_working_copy(request: Request) -> WorkingCopy:
    """Picks the first notebook that holds this request's cell, or else the first unused name."""
    folder, notes = Path.cwd(), []
    if reason := _reason_to_avoid(folder, request):
        folder = Path.home() / "augmentation-explorer-notebooks"
        notes.append(f"The current folder {reason}, so the notebook and exports go to {folder}.")
    code, stem = app_code(request, folder), _stem(request)
    names = (f"{stem}.ipynb" if number == 1 else f"{stem}-{number}.ipynb" for number in count(1))
    paths = (folder / name for name in names)
    path = next(path for path in paths if not os.path.lexists(path) or _holds_cell(path, code))
    if path.stem != stem and not path.exists():
        notes.append(f"{stem}.ipynb starts the app differently, and is left as it is.")
    return WorkingCopy(path, code, tuple(notes))


def app_code(request: Request, folder: Path) -> str:
    """The template's cell with the request filled in, for a kernel that runs in `folder`."""

    def located(text: str) -> str:
        text = os.path.expanduser(text)
        stays = folder == Path.cwd() or text.startswith("tfds:")
        return text if stays else os.path.abspath(text)

    values = {}
    if request.data is not None:
        arguments = [repr(located(request.data))]
        for name, value in request.load_options.items():
            is_path = name in _PATH_OPTIONS and value is not False
            arguments.append(f"{name}={located(value) if is_path else value!r}")
        values["data"] = f"ex.load({', '.join(arguments)})"
    if request.preset is not None:
        values["pipeline"] = f"ex.preset({request.preset!r})"
    elif request.config is not None:
        values["pipeline"] = f"ex.Pipeline.load({located(request.config)!r})"

    lines = []
    for line in "".join(_template()["cells"][0]["source"]).splitlines():
        name = line.partition(" = ")[0]
        lines.append(f"{name} = {values[name]}" if name in values else line)
    return "\n".join(lines)


def _template() -> dict:
    return json.loads(bundled.notebook("app").read_text(encoding="utf-8"))


def _stem(request: Request) -> str:
    parts = ["augment"]
    if request.data is not None:
        parts.append(_fixed_part(request.data).stem)
    parts.append(request.preset or Path(request.config or "").stem)
    return "-".join(re.findall(r"\w+", " ".join(parts), re.ASCII))[:80]


def _holds_cell(path: Path, code: str) -> bool:
    try:
        cells = json.loads(path.read_text(encoding="utf-8"))["cells"]
        return any(c["cell_type"] == "code" and "".join(c["source"]) == code for c in cells)
    except (OSError, ValueError, KeyError, TypeError):
        return False


def _fixed_part(source: str) -> Path:
    """Returns the absolute path; for a glob, that of the folder before its first wildcard."""
    path = Path(os.path.expanduser(source))
    if not os.path.exists(path):
        path = Path(*takewhile(lambda part: not re.search(r"[*?[]", part), path.parts))
    return Path(os.path.abspath(path))


def _dataset_folder(source: str) -> Path:
    path = _fixed_part(source)
    folder = path.parent if os.path.isfile(path) else path
    # COCO and VOC keep the images beside this folder, so the dataset starts one level up.
    return (folder.parent if folder.name.lower() == "annotations" else folder).resolve()


def _reason_to_avoid(folder: Path, request: Request) -> str | None:
    sources = [request.data, *(request.load_options.get(name) for name in _PATH_OPTIONS)]
    if any(source and folder.is_relative_to(_dataset_folder(source)) for source in sources):
        return "is part of the dataset"
    if not os.access(folder, os.W_OK):
        return "is read-only"
    return None
