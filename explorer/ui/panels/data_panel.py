"""Opens data, says what loading found, and filters the samples on show."""

from __future__ import annotations

import os
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import ipywidgets as w

from explorer.base.problems import Problem
from explorer.base.wording import counted, printable
from explorer.data.dataset import Dataset
from explorer.data.schema import further_planes
from explorer.ui.panels.class_rows import ClassRows
from explorer.ui.panels.decision_rows import DecisionRows
from explorer.ui.panels.join_rows import JoinRows
from explorer.ui.panels.split_rows import SplitRows
from explorer.ui.state.data_choice import DataChoice, sample_choice
from explorer.ui.state.session import Session
from explorer.ui.widgets import parts
from explorer.ui.widgets.folder_browser import FolderBrowser
from explorer.ui.widgets.notices import explain

PROBLEMS_LISTED = 100


def _facts(data: Dataset) -> str:
    holds = {
        counted(data.schema.planes[0].channels, "band"): data.value_range,
        "boxes": data.has_boxes,
        counted(len(data.keypoint_names), "keypoint"): data.keypoint_names,
        "corners": data.has_corners,
        "masks": data.has_masks,
        "object masks": data.has_object_masks,
        "labels": data.has_label,
        **{field.own_name: True for field in further_planes(data.schema)},
    }
    return parts.facts(
        {
            "samples": f"{len(data):,}",
            "splits": ", ".join(f"{name} {len(data.split_range(name)):,}" for name in data.splits),
            "holds": ", ".join(["images", *(name for name, has in holds.items() if has)]),
            "classes": f"{len(data.classes) or len(data.mask_classes) or ''}",
            "problems": f"{len(data.problems) or 'none'}",
        }
    )


class DataPanel:
    def __init__(self, session: Session) -> None:
        self._session = session
        self._remarked: Dataset | None = None
        self._inputs = inputs = parts.Inputs()
        path_help = "A folder, an annotation file or a glob, on the machine that runs the kernel"
        self._path = parts.make(
            w.Text,
            "ax-path ax-submits",
            placeholder="folder, annotation file or glob",
            tooltip=path_help,
        )
        self._browser = FolderBrowser(self._picked, "Open")
        self._sample_data = parts.button(
            "Sample data", "Go back to the bundled samples", self._open_sample_data
        )
        about = "Go back to the data that the notebook passes"
        self._cell_data = parts.row(parts.button("The cell's data", about, self._open_cell_data))
        self._why = parts.text(classes="ax-refusal")
        back = parts.button("Stay with the open data", "Give this choice up", self._stay)
        self._failure = parts.column(self._why, parts.row(back), classes="ax-failure")
        self._title = parts.text(classes="ax-heading")
        self._facts = parts.make(w.HTML, "ax-text ax-facts")
        self._decisions = DecisionRows(self._decide)
        self._decisions_heading = parts.text(classes="ax-heading")
        self._remarks = parts.column(classes="ax-spaced ax-remarks")
        self._split = inputs.on(parts.make(w.Dropdown, "ax-split"), self._filter)
        self._class = inputs.on(parts.make(w.Dropdown, "ax-class"), self._filter)
        name = parts.make(w.Text, "ax-name", placeholder="part, or glob", continuous_update=False)
        self._name = inputs.on(name, self._filter)
        self._split_row = parts.field("split", "Show one split", self._split)
        self._class_row = parts.field("class", "Show samples that hold this class", self._class)
        self._matches = parts.text(classes="ax-hint ax-matches")
        self._filters = parts.column(
            parts.text("Show only", "ax-heading"),
            self._split_row,
            self._class_row,
            parts.field("file name", "Show samples whose path matches", self._name),
            self._matches,
        )
        browse = parts.button("Browse", "Look through folders", self._browse, "folder-open")
        classes = "ax-primary ax-submit ax-end"
        self.widget = parts.column(
            parts.column(
                parts.row(self._path),
                self._browser.widget,
                parts.row(
                    browse,
                    self._sample_data,
                    parts.button("Join", "Add this path to the data that is open", self._join),
                    parts.button("Open", "Load this path", self._open, classes=classes),
                ),
                self._cell_data,
                classes="ax-form ax-spaced",
            ),
            self._failure,
            self._title,
            self._facts,
            self._decisions_heading,
            self._decisions.widget,
            JoinRows(session, self._load).widget,
            ClassRows(session, self._reshape).widget,
            SplitRows(session, self._reshape).widget,
            self._filters,
            self._remarks,
            classes="ax-spaced",
        )
        session.follow("data", self._show_data)

    def _browse(self) -> None:
        self._browser.toggle(Path(os.path.expanduser(self._path.value.strip())))

    def _picked(self, path: Path) -> None:
        self._path.value = str(path)

    def _typed_path(self) -> str | None:
        typed = self._path.value.strip().strip("\"'")
        if not typed:
            self._session.notices.say("Type a path, or choose one with Browse.", "warning")
            return None
        return typed if typed.startswith("tfds:") else os.path.abspath(os.path.expanduser(typed))

    def _open(self) -> None:
        if path := self._typed_path():
            self._load(self._session.choices_for(DataChoice(path=path)), path, afresh=True)

    def _join(self) -> None:
        session, wanted = self._session, self._session.work.wanted
        if not (path := self._typed_path()):
            return
        known = session.choices_for(DataChoice(path=path))
        if known.source == wanted.source or path in [one.path for one in wanted.joined]:
            session.notices.say("That is open already. Type another dataset's path.", "warning")
            return
        added = DataChoice(path=path, options=known.options)
        self._load(replace(wanted, joined=(*wanted.joined, added)), path)

    def _decide(self, argument: str, value: Any) -> None:
        self._load(self._session.work.wanted.choosing(**{argument: value}), "the data again")

    def _reshape(self, choice: DataChoice) -> None:
        with self._session.notices.reporting():
            self._session.choose_data(choice)

    def _stay(self) -> None:
        self._session.choose_data(self._session.choice)

    def _open_sample_data(self) -> None:
        self._load(self._session.choices_for(sample_choice(None)), "the sample data")

    def _open_cell_data(self) -> None:
        self._load(self._session.choices_for(DataChoice()), "the cell's data")

    def _load(self, choice: DataChoice, name: str, afresh: bool = False) -> None:
        session, notices = self._session, self._session.notices
        notices.say(f"Opening {name}…")
        self._browser.hide()
        with notices.reporting():
            if session.choose_data(choice, afresh):
                data = session.data
                found = f"Opened {counted(len(data), 'sample')} as {data.format}"
                if count := len(data.problems):
                    words = f"{found}, with {counted(count, 'problem')}."
                    notices.say(words, "warning", Show=lambda: parts.reveal(self._remarks))
                else:
                    notices.say(f"{found}.", "done")

    def _show_data(self) -> None:
        session = self._session
        data, wanted, failure = session.data, session.work.wanted, session.data_failure
        self._path.value = wanted.path or ""
        parts.set_visible(self._sample_data, wanted.sample_set is None)
        parts.set_visible(self._cell_data, session.has_cell_data and wanted.source != DataChoice())
        parts.set_words(self._why, explain(failure) if failure else "")
        parts.set_visible(self._failure, failure is not None)
        for about_open_data in (self._title, self._facts, self._filters, self._remarks):
            parts.set_visible(about_open_data, failure is None)
        decisions = getattr(failure or data, "decisions", [])
        if wanted.joined:
            decisions = session.decisions_for(wanted.first)
        self._decisions.show(decisions, wanted.options, Path(wanted.path or data.root or ""))
        heading = "What may settle it" if failure else "How it is read"
        parts.set_words(self._decisions_heading, heading if self._decisions.widget.children else "")

        roots = [part.root for part in data.parts or [data]]
        name = " + ".join(printable(one.name) if one else "Data from the notebook" for one in roots)
        sample_set = None if data.parts else session.choice.sample_set
        self._title.value = parts.markup(f"Sample data: {sample_set}" if sample_set else name)
        self._facts.value = _facts(data)
        self._show_filters(data)
        if data is not self._remarked:
            self._remarked = data
            parts.set_children(self._remarks, self._remarks_on(data))

    def _show_filters(self, data: Dataset) -> None:
        classes = sorted({*data.classes, *data.mask_classes.values()})
        if self._session.shown is data:
            with self._inputs.writing():
                for dropdown, names in ((self._split, data.splits), (self._class, classes)):
                    dropdown.options = [("all", ""), *((printable(name), name) for name in names)]
                    dropdown.index = 0
                self._name.value = self._matches.value = ""
        parts.set_visible(self._split_row, bool(data.splits))
        parts.set_visible(self._class_row, bool(classes))

    def _remarks_on(self, data: Dataset) -> list[w.Widget]:
        def line(problem: Problem) -> w.Widget:
            if (position := data.position_of(problem)) is None:
                return parts.text(str(problem), "ax-fault")
            show = partial(self._session.go_to_index, data.records[position].index)
            return parts.button(str(problem), "Show this sample", show, classes="ax-fault")

        problems = list(map(line, data.problems[:PROBLEMS_LISTED]))
        if unlisted := len(data.problems) - len(problems):
            problems.append(parts.text(f"{unlisted:,} more are in app.data.problems.", "ax-fault"))
        said = set(map(str, data.decisions))
        notes = [parts.text(note, "ax-faint") for note in data.notes if note not in said]
        return [
            widget
            for heading, lines in (("Problems", problems), ("Notes", notes))
            if lines
            for widget in (parts.text(heading, "ax-heading"), *lines)
        ]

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
