"""Rows of controls that edit a part of the draft in place."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import ipywidgets as w

from explorer.pipeline import Pipeline
from explorer.steps.settings import Scalar, Setting, settings_of
from explorer.ui import parts
from explorer.ui.controls import control_for
from explorer.ui.session import Session


class Form:
    def __init__(
        self,
        kinds: Mapping[str, Setting],
        edited: Callable[[object], object],
        spelt_out: bool = False,
    ) -> None:
        """With `spelt_out`, the help stands under each control as well as in its tooltip."""
        self._edited = edited
        self._values: dict[str, Any] = {}
        self._controls = {
            name: control_for(kind, partial(self._set, name)) for name, kind in kinds.items()
        }
        rows = []
        for name, control in self._controls.items():
            kind = kinds[name]
            label = name.replace("_", " ") + (f" ({kind.unit})" if kind.unit else "")
            tooltip = f"{kind.help}. Takes {kind.expected()}."
            line = parts.field(label, tooltip, *control.widgets)
            helps = [parts.text(kind.help, "ax-faint ax-help")] if spelt_out else []
            rows.append(parts.column(line, *control.below, *helps, classes=f"ax-setting-{name}"))
        self.widget = parts.column(*rows)

    def _set(self, name: str, value: Any) -> None:
        self._values[name] = value
        control = self._controls[name]
        self._edited(control if isinstance(control.kind, Scalar) else None)

    def show(self, values: dict[str, Any]) -> None:
        self._values = values
        for name, control in self._controls.items():
            control.show(values[name])


def _settings_panel(session: Session, hint: str, names: list[str]) -> w.Widget:
    kinds = settings_of(Pipeline)
    form = Form({name: kinds[name] for name in names}, session.draft_edited, spelt_out=True)
    form.show(session.draft)
    session.watch("draft", lambda: form.show(session.draft))
    return parts.column(parts.text(hint, "ax-hint"), form.widget)


# Pipeline lists the settings of one sample, the seed (which the toolbar has), and the loader's.
_NAMES = list(settings_of(Pipeline))
_SEED = _NAMES.index("seed")


def output_panel(session: Session) -> w.Widget:
    return _settings_panel(session, "What each finished sample is like.", _NAMES[:_SEED])


def loader_panel(session: Session) -> w.Widget:
    hint = "How samples become batches. make_dataset can override each of these."
    return _settings_panel(session, hint, _NAMES[_SEED + 1 :])
