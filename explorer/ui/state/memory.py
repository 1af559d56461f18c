"""Keeps an app's work across kernel restarts, in Jupyter's data folder."""

from __future__ import annotations

import hashlib
import json
import os
from collections import Counter
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any, NamedTuple

from IPython.core.getipython import get_ipython
from jupyter_core.paths import jupyter_data_dir

from explorer.base.errors import ExplorerError
from explorer.base.files import atomic_path
from explorer.pipeline import Pipeline
from explorer.steps.migrations import migrate_step
from explorer.steps.settings import settings_of
from explorer.ui.state.drafts import (
    Draft,
    StepTypes,
    copy_of,
    draft_of,
    fitted_to,
    own_among,
    own_types_in,
    steps_within,
    types_with,
)
from explorer.ui.state.origin import Origin
from explorer.ui.state.session import Session
from explorer.ui.state.work import Work

FORMAT, VERSION = "augmentation-explorer-work", 2
_apps_per_run: Counter[str] = Counter()
# Running a cell again leaves its old app alive, which must not write over the new one's work.
_keepers: dict[Path, Memory] = {}


class WorkFiles(NamedTuple):
    cell: Path  # the same whenever a notebook's cell starts the same app
    notebook: Path  # the latest tuning of any app in the notebook


def _file_for(key: list[Any]) -> Path:
    name = hashlib.sha256(json.dumps(key).encode()).hexdigest()
    return Path(jupyter_data_dir(), "augmentation-explorer", f"{name[:24]}.json")


def files_for_this_cell(start: Pipeline, data_root: Path | None) -> WorkFiles | None:
    """None outside a notebook."""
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
    return WorkFiles(_file_for([*cell, repr(start), str(data_root)]), _file_for(cell[:1]))


def write(file: Path, work: Work) -> None:
    content = {
        "format": FORMAT,
        "version": VERSION,
        "pipeline": work.pipeline.to_dict(),
        "draft": work.draft,
        "preset": work.preset,
        "data": asdict(work.origin),
        "wanted_data": asdict(work.wanted),
    }
    with atomic_path(file, overwrite=True) as draft:
        draft.write_text(json.dumps(content) + "\n", encoding="utf-8")


def _migrated(content: Any) -> Any:
    """The content of a file of any version, in the layout of the newest."""
    if content["format"] != FORMAT or content["version"] not in (1, VERSION):
        raise ValueError(f"its version is {content['version']!r}, not {VERSION}")
    if content["version"] == 1:
        options = dict(content["data"])
        data = asdict(Origin(options.pop("sample_set"), options.pop("path")).choosing(**options))
        added = {"draft": content["pipeline"], "preset": None, "data": data, "wanted_data": data}
        content = {**content, **added}
    return content


def _current_draft(kept: Draft, pipeline: Pipeline, types: StepTypes) -> Draft:
    """A kept draft with today's settings. `pipeline` is the last possible one."""
    try:
        return draft_of(Pipeline.from_dict(kept, steps=own_among(types)))
    except ExplorerError:  # it holds an impossible value, which stays
        names = ["steps", *settings_of(Pipeline)]
        values = {name: kept[name] for name in names if name in kept}
        draft = copy_of({**draft_of(pipeline), **values})
        for step in steps_within(draft["steps"], types):
            step |= migrate_step(step["type"], step, kept["version"])
        return fitted_to(draft, types)


def _work_in(content: Any, types: StepTypes) -> Work:
    pipeline = Pipeline.from_dict(content["pipeline"], steps=own_among(types))
    draft = _current_draft(content["draft"], pipeline, types)
    wanted, origin = Origin(**content["wanted_data"]), Origin(**content["data"])
    return Work(draft, pipeline, wanted, origin, own_types_in(pipeline), content["preset"])


def read(file: Path, types: StepTypes | None = None) -> Work:
    try:
        return _work_in(_migrated(json.loads(file.read_bytes())), types or types_with({}))
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise ExplorerError(
            f"Your earlier work in {file} cannot be read: {str(error).rstrip('.')}. It is left as "
            "it is; delete it to have this app's work kept again."
        ) from None


class Memory:
    """Brings a session's earlier work back, and keeps each change from then on."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self._files = files_for_this_cell(session.pipeline, session.data.root)
        # What another cell of this notebook, or this one before an edit, was tuned to.
        self.earlier: Pipeline | None = None
        if (files := self._files) is not None:
            _keepers[files.cell] = self
            if files.cell.exists():
                self._recall(files.cell)
            else:
                self._offer(files.notebook)
        self._kept = session.work

    def _recall(self, file: Path) -> None:
        session = self._session
        try:
            work = read(file, session.step_types)
        except ExplorerError as error:
            self._files = None
            session.notices.say(str(error), "error")
            return
        if replace(work, preset=session.first.preset) != session.first:
            with session.notices.reporting():
                session.adopt(work)
            words = "Your work is as you left it."
            if session.data_failure:
                words = "Your pipeline is back. Your data will be too, once it can be opened."
            session.notices.say(
                words, "info", **{"Start over": lambda: session.adopt(session.first)}
            )

    def _offer(self, file: Path) -> None:
        session = self._session
        try:
            earlier = read(file, session.step_types).pipeline
        except ExplorerError:
            return
        if earlier != session.pipeline:
            self.earlier = earlier
            session.notices.say(
                "This cell is new or has changed, so the app starts as it says. "
                "The pipeline that you last tuned in this notebook is also under Presets.",
                "info",
                **{"Bring it back": lambda: session.use(earlier)},
            )

    def keep(self) -> None:
        session, work = self._session, self._session.work
        if self._files is None or _keepers[self._files.cell] is not self or work == self._kept:
            return
        self._kept = work
        try:
            write(self._files.cell, work)
            if work.pipeline != session.first.pipeline:
                write(self._files.notebook, work)
        except ExplorerError as error:
            self._files = None
            session.notices.say(f"Your work will not outlast the kernel. {error}", "error")
