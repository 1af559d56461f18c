"""A control for each decision of loading, derived from the decision alone."""

from __future__ import annotations

import json
import os
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import ipywidgets as w

from explorer.base.decisions import Decision
from explorer.base.load_arguments import LOAD_ARGUMENTS, Takes
from explorer.ui.widgets import parts
from explorer.ui.widgets.folder_browser import FolderBrowser
from explorer.ui.widgets.numbers import parse_number

ANOTHER = "another…"
_PROMPTS = {"path": "folder or glob", "names": "cat, dog, or a file", "mapping": '{"key": "value"}'}


def parse_choice(takes: Takes, typed: str) -> Any:
    """Text that does not fit goes on as it is, for `load` to refuse by name."""
    typed = typed.strip().strip("\"'")
    if takes == "number":
        return parse_number(typed) if typed else None
    if takes in ("names", "mapping") and typed.startswith(("[", "{")):
        try:
            return json.loads(typed)
        except ValueError:
            return typed
    is_file = Path(typed).suffix[1:].isalpha() or os.path.exists(typed)
    if takes == "names" and typed and ("," in typed or not is_file):
        return [name.strip() for name in typed.split(",") if name.strip()]
    return typed or None


class DecisionRow:
    def __init__(self, decision: Decision, choose: Callable[[Any], object]) -> None:
        self._choose, self._takes = choose, decision.takes
        self._values: list[Any] = []
        self._start = Path()
        self._inputs = parts.Inputs()
        self._menu = self._inputs.on(parts.make(w.Dropdown), self._chosen)
        self._why = parts.text(classes="ax-faint ax-help")
        self._typed = parts.make(w.Text, "ax-submits", placeholder=_PROMPTS.get(self._takes, ""))
        self._browser = FolderBrowser(lambda path: setattr(self._typed, "value", str(path)), "Use")
        browse = parts.button("", "Look through folders", self._browse, "folder-open")
        parts.set_visible(browse, self._takes in ("path", "names"))
        use = parts.button("Use", "Load the data with this", self._use, classes="ax-submit")
        self._other = parts.column(
            parts.row(self._typed, browse, use), self._browser.widget, classes="ax-other"
        )
        about = f"{decision.argument}= {LOAD_ARGUMENTS[decision.argument].does}"
        self.widget = parts.column(
            parts.field(decision.title, about, self._menu),
            self._other,
            self._why,
            classes=f"ax-form ax-decision-{decision.argument}",
        )

    def show(self, decision: Decision, is_users: bool, start: Path) -> None:
        """`is_users`: whether it was chosen here, and can be taken back."""

        def label(value: Any) -> str:
            return decision.describe(value).removeprefix(f"{os.path.realpath(start)}{os.sep}")

        current = label(decision.chosen)
        # Sorted, so that the list is the same whichever is chosen.
        values = {label(one): one for one in (*decision.alternatives, decision.chosen)}
        values = dict(sorted(values.items()))
        if is_users:
            values[label(None)] = None
        labels = [*values] if decision.takes == "choice" else [*values, ANOTHER]
        self._values, self._start = list(values.values()), start
        with self._inputs.writing():
            self._menu.options = [(words, place) for place, words in enumerate(labels)]
            self._menu.label = current
        self._menu.tooltip = f"{current}. {decision.why}"
        parts.set_words(self._why, decision.why if decision.noted else "")
        parts.set_visible(self._other, False)
        self._browser.hide()

    def _chosen(self, place: int) -> None:
        parts.set_visible(self._other, place == len(self._values))
        if place < len(self._values):
            self._choose(self._values[place])

    def _browse(self) -> None:
        self._browser.toggle(self._start / os.path.expanduser(self._typed.value.strip()))

    def _use(self) -> None:
        self._choose(parse_choice(self._takes, self._typed.value))


class DecisionRows:
    def __init__(self, choose: Callable[[str, Any], object]) -> None:
        self._choose = choose
        self._rows: dict[str, DecisionRow] = {}
        self.widget = parts.column(classes="ax-decisions")

    def show(self, decisions: Sequence[Decision], chosen: Mapping[str, Any], start: Path) -> None:
        """`chosen` are the user's own choices. Browsing begins at `start`."""
        by_argument = {decision.argument: decision for decision in decisions}
        for name in (chosen.keys() & LOAD_ARGUMENTS.keys()) - by_argument.keys():
            by_argument[name] = Decision.among(name, chosen[name], "It has no effect on this data.")
        rows = {}
        for name in filter(by_argument.__contains__, LOAD_ARGUMENTS):
            decision = by_argument[name]
            row = self._rows.get(name) or DecisionRow(decision, partial(self._choose, name))
            row.show(decision, name in chosen, start)
            rows[name] = row
        self._rows = rows
        parts.set_children(self.widget, [row.widget for row in rows.values()])
