"""Rows of controls that edit a part of the draft in place."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import ipywidgets as w

from explorer.pipeline import Pipeline
from explorer.steps.settings import settings_of
from explorer.ui import parts
from explorer.ui.controls import control_for
from explorer.ui.drafts import LOADER_SETTINGS, OUTPUT_SETTINGS, Draft, DraftFault, value_in
from explorer.ui.session import Session


def panel_of(fault: DraftFault, draft: Draft) -> str:
    if fault.owner is draft and fault.setting in OUTPUT_SETTINGS:
        return "Output"
    return "Loader" if fault.owner is draft and fault.setting in LOADER_SETTINGS else "Steps"


def mark_faulty(widget: w.DOMWidget, faults: Sequence[DraftFault]) -> None:
    parts.set_class(widget, "ax-faulty", bool(faults))
    parts.set_class(widget, "ax-mild", bool(faults) and not any(f.is_fatal for f in faults))


def show_faults(line: w.HTML, faults: Sequence[DraftFault]) -> None:
    parts.set_words(line, " ".join(fault.words for fault in faults))
    parts.set_class(line, "ax-mild", not any(fault.is_fatal for fault in faults))


class Form:
    def __init__(
        self,
        owner: type,
        names: Sequence[str],
        edited: Callable[[object], object],
        spelt_out: bool = False,
    ) -> None:
        """With `spelt_out`, the help stands under each control as well as in its tooltip."""
        self._owner, self._edited = owner, edited
        self._values: Draft = {}
        kinds = settings_of(owner)
        self._controls = {
            name: control_for(kinds[name], partial(self._set, name)) for name in names
        }
        self.names = names
        self._rows: dict[str, w.VBox] = {}
        self._messages: dict[str, w.HTML] = {}
        for name, control in self._controls.items():
            kind = kinds[name]
            label = name.replace("_", " ") + (f" ({kind.unit})" if kind.unit else "")
            tooltip = f"{kind.help}. Takes {kind.expected()}."
            line = parts.field(label, tooltip, *control.widgets)
            helps = [parts.text(kind.help, "ax-faint ax-help")] if spelt_out else []
            self._rows[name] = parts.column(
                line, *control.below, *helps, classes=f"ax-setting-{name}"
            )
        self.widget = parts.column(*self._rows.values())

    def _set(self, name: str, value: Any, slider: object = None) -> None:
        self._values[name] = value
        self._edited(slider)

    def show(self, values: Draft) -> None:
        self._values = values
        for name, control in self._controls.items():
            control.show(value_in(values, self._owner, name))

    def mark(self, faults: Sequence[DraftFault]) -> None:
        """Puts each fault's message under its control."""
        for name, row in self._rows.items():
            own = [f for f in faults if f.owner is self._values and f.setting == name]
            if own and name not in self._messages:
                self._messages[name] = parts.text(classes="ax-refusal")
                row.children = [*row.children, self._messages[name]]
            if name in self._messages:
                show_faults(self._messages[name], own)


def _settings_panel(session: Session, hint: str, names: list[str]) -> w.Widget:
    form = Form(Pipeline, names, session.draft_edited, spelt_out=True)
    session.follow("draft", lambda: form.show(session.draft))
    session.follow("any", lambda: form.mark(session.faults))
    return parts.column(parts.text(hint, "ax-hint"), form.widget)


def output_panel(session: Session) -> w.Widget:
    return _settings_panel(session, "What each finished sample is like.", OUTPUT_SETTINGS)


def loader_panel(session: Session) -> w.Widget:
    hint = "How samples become batches. make_dataset can override each of these."
    return _settings_panel(session, hint, LOADER_SETTINGS)
