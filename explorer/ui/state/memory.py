"""Keeps an app's work across kernel restarts, in Jupyter's data folder."""

from __future__ import annotations

import hashlib
import json
import os
from collections import Counter, defaultdict
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple

from IPython.core.getipython import get_ipython
from jupyter_core.paths import jupyter_data_dir

from explorer.base.errors import ExplorerError
from explorer.pipeline import Pipeline
from explorer.ui.state.session import Session
from explorer.ui.state.waiting import WaitingSettings, describe_waiting_settings
from explorer.ui.state.work import Work
from explorer.ui.state.work_files import read, write
from explorer.ui.widgets import parts

NOT_KEPT = "Your work will not outlast the kernel. Save the pipeline in the Export tab."
_apps_per_run: Counter[str] = Counter()
# Running a cell again leaves its old app alive, and a reloaded page may show that one. So all
# the apps of a cell have the same work. The one that came on screen last is last in its list.
_apps_of_cell: defaultdict[Path, list[Memory]] = defaultdict(list)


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


def _numbered(file: Path, number: int) -> Path:
    """A file that cannot be read is left alone, and the work goes on under the next number."""
    return file if number == 1 else file.with_suffix(f".{number}.json")


class StandingNote:
    """Stays above the messages for as long as it holds. They go at the next change."""

    def __init__(
        self, session: Session, name: str, label: str, action: Callable[[], object]
    ) -> None:
        self._words = parts.text()
        answer = parts.row(parts.button(label, "", action))
        classes = f"ax-notice ax-warning ax-{name} ax-hidden"
        self._widget = parts.column(self._words, answer, classes=classes)
        notices = session.notices.widget
        notices.children = [self._widget, *notices.children]

    def show(self, words: str) -> None:
        self._words.value = parts.markup(words)
        parts.set_visible(self._widget, bool(words))


class Memory:
    """Brings a session's earlier work back, and keeps each change from then on."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self._files = files_for_this_cell(session.pipeline, session.data.root)
        self._number = 1  # of the cell's file
        self._earlier: Work | None = None
        self._apps = [] if self._files is None else _apps_of_cell[self._files.cell]
        self._failure, self._is_failure_known = "", False
        self._failure_note = StandingNote(session, "not-kept", "Dismiss", self._accept_failure)
        self._waiting_note = StandingNote(session, "waiting", "Go on without", self._give_up_steps)
        self._behind_note = StandingNote(session, "behind", "Show it", session.changed)
        with session.lock:
            if self._files is not None:
                self._recall(self._files)
            self._kept, self._shared = session.work, (session.work, session.data)
            self._apps.append(self)
            self._share()
        # Only after the picture: a pipeline that kills the kernel must not greet the next one.
        session.watch("shown", self.keep)
        # With a number here, ipywidgets counts the widget's views, which tells of a new page.
        session.notices.widget._view_count = 0
        session.notices.widget.observe(self._views_counted, "_view_count")

    @property
    def earlier(self) -> Work | None:
        """What another cell of this notebook, or this one before an edit, was tuned to."""
        return self._earlier and self._earlier.with_definitions(self._session.step_types)

    def _recall(self, files: WorkFiles) -> None:
        session = self._session
        free = next(n for n in count(1) if not os.path.exists(_numbered(files.cell, n)))
        if unwritten := [app for app in self._open_apps() if app._failure]:
            work = unwritten[0]._session.work.with_definitions(session.step_types)
            self._number, self._failure = unwritten[0]._number, unwritten[0]._failure
        elif free == 1:
            self._offer(files.notebook)
            return
        else:
            try:
                work = read(_numbered(files.cell, free - 1), session.step_types)
                self._number = free - 1
            except ExplorerError as error:
                self._number = free
                words = "It is left as it is, and your work from now on is kept beside it."
                session.notices.say(f"{error} {words}", "error")
                return
        if replace(work, preset=session.first.preset) != session.first:
            with session.notices.reporting():
                session.adopt(work)
            words = "Your work is as you left it."
            if session.data_failure:
                words = "Your pipeline is back. Your data will be too, once it can be opened."
            elif work.waiting:
                words = "The rest of your work is as you left it."
            session.notices.say(
                " ".join([*describe_waiting_settings(work.waiting), words]),
                "info",
                **{"Start over": lambda: session.adopt(session.first)},
            )

    def _offer(self, file: Path) -> None:
        session = self._session
        with suppress(ExplorerError):
            work = read(file, session.step_types)
            if work.waiting or work.draft != session.work.draft:
                self._earlier = work
                session.notices.say(
                    "This cell is new or has changed, so the app starts as it says. "
                    "The pipeline that you last tuned in this notebook is also under Presets.",
                    "info",
                    **{"Bring it back": self._bring_back},
                )

    def _bring_back(self) -> None:
        if (earlier := self.earlier) is not None:
            self._session.adopt(self._session.work.with_tuning_of(earlier))

    def _give_up_steps(self) -> None:
        work = self._session.work
        waiting = tuple(one for one in work.waiting if isinstance(one, WaitingSettings))
        self._session.adopt(replace(work, waiting=waiting))

    def _accept_failure(self) -> None:
        self._is_failure_known = True
        self._failure_note.show("")

    def keep(self) -> None:
        session, now = self._session, self._session.work
        if (now, session.data) != self._shared:
            self._shared = now, session.data
            self._share()
        if now != self._kept or self._failure:
            self._failure = self._write(now)
            self._kept = now
        self._is_failure_known &= bool(self._failure)
        self._failure_note.show("" if self._is_failure_known else self._failure)
        self._behind_note.show("")
        names = " and ".join(session.work.undefined_steps)
        self._waiting_note.show(
            names
            and f"Your pipeline lacks {names}, which this kernel has not defined yet. "
            "Run the cell that defines it, and it returns to its place."
        )

    def _write(self, work: Work) -> str:
        """Returns why it failed, if it did."""
        if self._files is None:
            is_in_kernel = hasattr(get_ipython(), "kernel")
            return f"{NOT_KEPT} This kernel is not told its notebook." if is_in_kernel else ""
        try:
            write(_numbered(self._files.cell, self._number), work)
            if work.draft != self._session.first.draft:
                write(self._files.notebook, work)
        except ExplorerError as error:
            return f"{NOT_KEPT} {str(error).removesuffix(' Choose another place.')}"
        return ""

    # The other apps of this cell

    def _open_apps(self) -> list[Memory]:
        self._apps[:] = [app for app in self._apps if app._session.notices.widget.comm is not None]
        return self._apps

    def _share(self) -> None:
        """Only the app that came on screen last is drawn again: the others are seldom seen."""
        for app in self._open_apps():
            if app is not self:
                app._session.take_over_from(self._session)
                app._kept, app._shared, app._number = self._session.work, self._shared, self._number
                app._behind_note.show("Another app of this cell has newer work.")
        if (on_screen := self._apps[-1:]) and on_screen[0] is not self:
            on_screen[0]._session.changed()

    def _views_counted(self, change: Any) -> None:
        with self._session.lock:
            if change.new > change.old and self in self._apps:
                self._apps.sort(key=lambda app: app is self)
                if self._session.is_behind:
                    self._session.notices.dismiss()
                    self._session.changed()
