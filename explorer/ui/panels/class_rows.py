"""Merges, renames and drops classes, through `Dataset.with_classes`."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial

import ipywidgets as w

from explorer.base.wording import printable
from explorer.data.class_maps import class_names
from explorer.ui.state.data_choice import DataChoice
from explorer.ui.state.session import Session
from explorer.ui.widgets import parts


class ClassRows:
    def __init__(self, session: Session, load: Callable[[DataChoice], object]) -> None:
        self._session, self._load = session, load
        self._class = parts.make(w.Dropdown, "ax-old-class")
        about = "Another class, to merge the two; or a new name"
        self._name = parts.make(
            w.Combobox, "ax-new-class ax-submits", placeholder="another class, or a new name"
        )
        self._changes = parts.column(classes="ax-class-changes")
        drop = "Leave its boxes out, ignore its pixels, and leave out the images with this label"
        self.widget = parts.column(
            parts.text("Merge or drop classes", "ax-heading"),
            parts.field("class", "The class to change", self._class),
            parts.field("becomes", about, self._name),
            parts.row(
                parts.button("Drop", drop, lambda: self._change(None)),
                parts.button("Merge or rename", about, self._rename, classes="ax-submit ax-end"),
            ),
            self._changes,
            classes="ax-form ax-spaced ax-class-map",
        )
        session.follow("data", self._show)

    def _rename(self) -> None:
        if name := self._name.value.strip():
            self._change(name)
        else:
            self._session.notices.say("Type what the class becomes first.", "warning")

    def _change(self, new: str | None) -> None:
        """The map starts at the classes as loaded, so a change follows the earlier ones."""
        old, changes = self._class.value, self._session.choice.classes
        followed = {name: new if target == old else target for name, target in changes.items()}
        self._name.value = ""
        self._use({old: new, **followed})

    def _use(self, changes: Mapping[str, str | None]) -> None:
        real = {old: new for old, new in changes.items() if old != new}
        self._load(replace(self._session.choice, classes=real))

    def _row(self, old: str, changes: Mapping[str, str | None]) -> w.Widget:
        words = f"{old} is dropped" if changes[old] is None else f"{old} → {changes[old]}"
        take_back = partial(self._use, {name: new for name, new in changes.items() if name != old})
        return parts.row(
            parts.text(printable(words), "ax-grow"),
            parts.button("", "Take this change back", take_back, "times"),
        )

    def _show(self) -> None:
        session = self._session
        names, chosen = sorted(class_names(session.data)), self._class.value
        can_change = names and session.data.source_hint is None and not session.data_failure
        parts.set_visible(self.widget, bool(can_change))
        self._class.options = [(printable(name), name) for name in names]
        self._class.value = chosen if chosen in names else next(iter(names), None)
        self._name.options = names
        changes = session.choice.classes
        parts.set_children(self._changes, [self._row(old, changes) for old in changes])
