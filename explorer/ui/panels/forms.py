"""Rows of controls that edit a part of the draft in place."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from functools import partial
from typing import Any

import ipywidgets as w

from explorer.data.dataset import Dataset
from explorer.engine.concerns import batch_targets
from explorer.pipeline import Pipeline
from explorer.runtime.loading.options import TARGETS
from explorer.steps.settings import defaults_of, settings_of
from explorer.ui.panels.cache_note import CacheNote
from explorer.ui.state.drafts import LOADER_SETTINGS, OUTPUT_SETTINGS, Draft, DraftFault
from explorer.ui.state.session import Session
from explorer.ui.widgets import parts
from explorer.ui.widgets.controls import control_for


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
            control.show(values[name])

    def suggest(self, name: str, values: Sequence[Any]) -> None:
        self._controls[name].suggest(values)
        self._controls[name].show(self._values[name])

    def annotate(self, name: str, note: w.Widget) -> None:
        self._rows[name].children = [*self._rows[name].children, note]

    def leave_out(self, idle: Collection[str]) -> None:
        """Hides settings that would change nothing, unless they have been set."""
        defaults = defaults_of(self._owner)
        for name, row in self._rows.items():
            is_idle = name in idle and self._values[name] == defaults[name]
            parts.set_visible(row, not is_idle)

    def mark(self, faults: Sequence[DraftFault]) -> None:
        """Puts each fault's message under its control."""
        for name, row in self._rows.items():
            own = [f for f in faults if f.owner is self._values and f.setting == name]
            if own and name not in self._messages:
                self._messages[name] = parts.text(classes="ax-refusal")
                row.children = [*row.children, self._messages[name]]
            if name in self._messages:
                show_faults(self._messages[name], own)


def _settings_form(session: Session, names: list[str]) -> Form:
    form = Form(Pipeline, names, session.draft_edited, spelt_out=True)
    session.follow("draft", lambda: form.show(session.draft))
    session.follow("any", lambda: form.mark(session.faults))
    return form


def _idle_settings(data: Dataset) -> list[str]:
    has_use = {
        "label_smoothing": data.has_label and data.label_form != "number",
        "keypoints_at": bool(data.keypoint_names),
        "corners_format": data.has_corners,
        "paired_color": bool(data.schema.of_kind("paired")),
    }
    return [name for name in has_use if not has_use[name]]


def output_panel(session: Session) -> w.Widget:
    form = _settings_form(session, OUTPUT_SETTINGS)
    # An undo or other data replaces the draft, so a row never goes from under the pointer.
    session.follow("draft", lambda: form.leave_out(_idle_settings(session.data)))
    return parts.column(parts.text("What each finished sample is like.", "ax-hint"), form.widget)


def loader_panel(session: Session) -> w.Widget:
    def offer_targets() -> None:
        held = batch_targets(session.pipeline, session.data)
        form.suggest("target", list(dict.fromkeys([*held, *TARGETS])))

    form = _settings_form(session, LOADER_SETTINGS)
    form.annotate("cache", CacheNote(session).widget)
    session.follow("any", offer_targets)
    hint = "How samples become batches. make_dataset can override each of these."
    return parts.column(parts.text(hint, "ax-hint"), form.widget)
