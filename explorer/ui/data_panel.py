"""Opens data, says what loading found, and filters the samples on show."""

from __future__ import annotations

import os
from html import escape
from pathlib import Path

import ipywidgets as w

from explorer.base.wording import counted, printable
from explorer.data.dataset import Dataset
from explorer.readers.draft.options import FORMATS
from explorer.ui import parts
from explorer.ui.folder_browser import FolderBrowser
from explorer.ui.notices import explain
from explorer.ui.origin import Origin, sample_origin
from explorer.ui.session import Session

PROBLEMS_LISTED = 100


def _facts(data: Dataset) -> str:
    holds = {"boxes": data.has_boxes, "masks": data.has_masks, "labels": data.has_label}
    facts = {
        "format": data.format,
        "samples": f"{len(data):,}",
        "splits": ", ".join(f"{name} {len(data.split_range(name)):,}" for name in data.splits),
        "holds": ", ".join(["images", *(name for name, has in holds.items() if has)]),
        "classes": f"{len(data.classes) or len(data.mask_classes) or ''}",
        "problems": f"{len(data.problems) or 'none'}",
    }
    return "".join(
        f"<span>{n}</span><span>{escape(fact)}</span>" for n, fact in facts.items() if fact
    )


def _remarks(data: Dataset) -> str:
    problems = [str(problem) for problem in data.problems[:PROBLEMS_LISTED]]
    if unlisted := len(data.problems) - len(problems):
        problems.append(f"{unlisted:,} more are in app.data.problems.")
    return "".join(
        f'<div class="{kind}">{escape(line)}</div>'
        for kind, lines in (("ax-fault", problems), ("ax-faint", data.notes))
        for line in lines
    )


class DataPanel:
    def __init__(self, session: Session) -> None:
        self._session = session
        self._inputs = inputs = parts.Inputs()
        path_help = "A folder, an annotation file or a glob, on the machine that runs the kernel"
        self._path = parts.make(
            w.Text,
            "ax-path",
            placeholder="folder, annotation file or glob",
            tooltip=path_help,
            continuous_update=False,
        )
        formats = [("detect", ""), *zip(FORMATS, FORMATS, strict=True)]
        self._format = parts.make(w.Dropdown, "ax-format", options=formats)
        self._browser = FolderBrowser(self._picked)
        self._sample_data = parts.button(
            "Sample data", "Go back to the bundled samples", self._open_sample_data
        )
        self._why = parts.text(classes="ax-refusal")
        back = parts.button("Stay with the open data", "Give this choice up", self._stay)
        self._failure = parts.column(self._why, parts.row(back), classes="ax-failure")
        self._title = parts.text(classes="ax-heading")
        self._facts = parts.make(w.HTML, "ax-text ax-facts")
        self._remarks = parts.make(w.HTML, "ax-text ax-remarks")
        self._split = inputs.on(parts.make(w.Dropdown, "ax-split"), self._filter)
        self._class = inputs.on(parts.make(w.Dropdown, "ax-class"), self._filter)
        name = parts.make(w.Text, "ax-name", placeholder="part, or glob", continuous_update=False)
        self._name = inputs.on(name, self._filter)
        self._split_row = parts.field("split", "Show one split", self._split)
        self._class_row = parts.field("class", "Show samples that hold this class", self._class)
        self._matches = parts.text(classes="ax-hint ax-matches")
        self.widget = parts.column(
            parts.row(
                self._path,
                parts.button("Browse", "Look through folders", self._browse, "folder-open"),
            ),
            self._browser.widget,
            parts.row(
                parts.text("format", "ax-faint", "Name it where detection goes wrong"),
                self._format,
                self._sample_data,
                parts.button("Open", "Load this path", self._open, classes="ax-primary ax-open"),
            ),
            self._failure,
            self._title,
            self._facts,
            parts.text("Show only", "ax-heading"),
            self._split_row,
            self._class_row,
            parts.field("file name", "Show samples whose path matches", self._name),
            self._matches,
            self._remarks,
            classes="ax-spaced",
        )
        session.watch("data", self._show_data)
        self._show_data()

    def _browse(self) -> None:
        self._browser.toggle(Path(os.path.expanduser(self._path.value.strip())))

    def _picked(self, path: Path) -> None:
        with self._inputs.writing():
            self._path.value = str(path)

    def _open(self) -> None:
        typed = self._path.value.strip().strip("\"'")
        if not typed:
            self._session.notices.say("Type a path, or choose one with Browse.", "warning")
            return
        path = typed if typed.startswith("tfds:") else os.path.abspath(os.path.expanduser(typed))
        source, wanted = Origin(path=path), self._session.work.wanted
        # The choices made for one dataset go with it, and with no other.
        chosen = wanted if wanted.source == source else source
        self._load(chosen.choosing(format=self._format.value or None), typed)

    def _stay(self) -> None:
        self._session.choose_data(self._session.origin)

    def _open_sample_data(self) -> None:
        self._load(sample_origin(None), "the sample data")

    def _load(self, origin: Origin, name: str) -> None:
        notices = self._session.notices
        notices.say(f"Opening {name}…")
        with notices.reporting():
            if not self._session.choose_data(origin, afresh=True):
                self._browser.hide()
                return
            data = self._session.data
            self._browser.hide()
            found = f"Opened {counted(len(data), 'sample')} as {data.format}"
            if data.problems:
                notices.say(f"{found}, with {counted(len(data.problems), 'problem')}.", "warning")
            else:
                notices.say(f"{found}.", "done")

    def _show_data(self) -> None:
        data, origin = self._session.data, self._session.origin
        wanted = self._session.work.wanted
        classes = list(dict.fromkeys([*data.classes, *data.mask_classes.values()]))
        with self._inputs.writing():
            for dropdown, names in ((self._split, data.splits), (self._class, sorted(classes))):
                dropdown.options = [("all", ""), *((printable(name), name) for name in names)]
                dropdown.index = 0
            self._name.value = ""
            self._path.value = wanted.path or ""
            self._format.value = wanted.format or ""
        failure = self._session.data_failure
        parts.set_visible(self._failure, failure is not None)
        parts.set_words(self._why, explain(failure) if failure else "")
        parts.set_visible(self._split_row, bool(data.splits))
        parts.set_visible(self._class_row, bool(classes))
        parts.set_visible(self._sample_data, origin.sample_set is None)
        name = data.root.name if data.root else "Data from the notebook"
        self._title.value = parts.markup(
            f"Sample data: {origin.sample_set}" if origin.sample_set else printable(name)
        )
        self._facts.value, self._remarks.value = _facts(data), _remarks(data)
        self._matches.value = ""

    def _filter(self, _: object) -> None:
        session = self._session
        with session.notices.reporting():
            count = session.filter(
                split=self._split.value or None,
                classes=self._class.value or None,
                name=self._name.value.strip(),
            )
            words = f"{count:,} of {len(session.data):,} match. Scan and Export take them all."
            if not count:
                words = "Nothing matches, so the samples on show are unchanged."
            self._matches.value = parts.markup("" if count == len(session.data) else words)
