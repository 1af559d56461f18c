"""Keeps an app's work across kernel restarts, in Jupyter's data folder."""

from __future__ import annotations

import hashlib
import json
import os
from collections import Counter
from dataclasses import asdict
from pathlib import Path
from typing import NamedTuple

from IPython.core.getipython import get_ipython
from jupyter_core.paths import jupyter_data_dir

from explorer.base.errors import ExplorerError
from explorer.base.files import atomic_path
from explorer.pipeline import Pipeline
from explorer.ui.session import Origin

FORMAT, VERSION = "augmentation-explorer-work", 1
_apps_per_run: Counter[str] = Counter()


class Kept(NamedTuple):
    pipeline: Pipeline
    origin: Origin


def file_for_this_cell(start: Pipeline, data_root: Path | None) -> Path | None:
    """The same file whenever a notebook's cell starts the same app. None outside a notebook."""
    shell = get_ipython()
    if shell is None or not hasattr(shell, "get_parent"):
        return None
    notebook = os.environ.get("JPY_SESSION_NAME") or shell.user_ns.get("__vsc_ipynb_file__")
    request = shell.get_parent()
    if not notebook or "code" not in request.get("content", {}):
        return None
    run = request["header"]["msg_id"]
    _apps_per_run[run] += 1
    cell = [os.path.abspath(notebook), request["content"]["code"].strip(), _apps_per_run[run]]
    name = hashlib.sha256(json.dumps([*cell, repr(start), str(data_root)]).encode()).hexdigest()
    return Path(jupyter_data_dir(), "augmentation-explorer", f"{name[:24]}.json")


def write(file: Path, kept: Kept) -> None:
    content = {
        "format": FORMAT,
        "version": VERSION,
        "pipeline": kept.pipeline.to_dict(),
        "data": asdict(kept.origin),
    }
    with atomic_path(file, overwrite=True) as draft:
        draft.write_text(json.dumps(content) + "\n", encoding="utf-8")


def read(file: Path) -> Kept:
    try:
        content = json.loads(file.read_bytes())
        if (content["format"], content["version"]) != (FORMAT, VERSION):
            raise ValueError(f"its version is {content['version']!r}, not {VERSION}")
        return Kept(Pipeline.from_dict(content["pipeline"]), Origin(**content["data"]))
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise ExplorerError(
            f"Your earlier work in {file} cannot be read: {error}. It is left as it is; "
            "delete it to have this app's work kept again."
        ) from None
