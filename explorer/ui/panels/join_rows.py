"""The datasets that are joined to the first, each with its own decisions."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import ipywidgets as w

from explorer.base.wording import printable
from explorer.ui.panels.decision_rows import DecisionRows
from explorer.ui.state.data_choice import DataChoice
from explorer.ui.state.session import Session
from explorer.ui.widgets import parts


class JoinRows:
    def __init__(self, session: Session, load: Callable[[DataChoice, str], object]) -> None:
        self._session, self._load = session, load
        self.widget = parts.column(classes="ax-joined")
        session.follow("data", self._show)

    def _replace(self, place: int, *others: DataChoice) -> None:
        wanted = self._session.work.wanted
        joined = (*wanted.joined[:place], *others, *wanted.joined[place + 1 :])
        self._load(replace(wanted, joined=joined), "the data again")

    def _section(self, place: int, choice: DataChoice) -> w.Widget:
        def decide(argument: str, value: Any) -> None:
            self._replace(place, choice.choosing(**{argument: value}))

        path, decisions = Path(choice.path or ""), DecisionRows(decide)
        decisions.show(self._session.decisions_for(choice), choice.options, path)
        title = f"Dataset {place + 2}: {printable(path.name)}"
        remove = partial(self._replace, place)
        return parts.column(
            parts.row(
                parts.text(title, "ax-heading ax-grow", printable(str(path))),
                parts.button("", "Take this dataset out", remove, "times"),
            ),
            decisions.widget,
        )

    def _show(self) -> None:
        joined = self._session.work.wanted.joined
        parts.set_children(self.widget, [self._section(*item) for item in enumerate(joined)])
        parts.set_visible(self.widget, bool(joined))
