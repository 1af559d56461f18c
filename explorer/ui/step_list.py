"""The steps as cards to tune, add, remove, reorder and switch off."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import ipywidgets as w

from explorer import presets
from explorer.steps import STAGES, STEP_TYPES, Step
from explorer.steps.base import COMMON_FIELDS, Steps, with_keys
from explorer.steps.settings import defaults_of, settings_of
from explorer.ui import parts
from explorer.ui.forms import Form
from explorer.ui.session import Session

Saved = dict[str, Any]  # a step in the draft
MOST_OPEN_AT_FIRST = 3


def _stage(step: Saved) -> int:
    return STAGES.index(STEP_TYPES[step["type"]].stage)


def _brief(value: Any) -> str:
    if isinstance(value, list | tuple):
        return f"({', '.join(map(_brief, value))})"
    if isinstance(value, dict):
        return str(value["type"]) if "type" in value else f"{len(value)} ids"
    return f"{value:.4g}" if isinstance(value, float) else str(value)


def _summary(step: Saved) -> str:
    """The settings that say most: those without a default, or away from it, or else the first."""
    step_type = STEP_TYPES[step["type"]]
    defaults = defaults_of(step_type)
    names = [name for name in settings_of(step_type) if name not in COMMON_FIELDS]
    telling = [n for n in names if n not in defaults or _brief(step[n]) != _brief(defaults[n])]
    return ", ".join(f"{name} {_brief(step[name])}" for name in telling or names[:2])


class StepCard:
    def __init__(self, owner: StepList, step: Saved) -> None:
        self.owner, self.step = owner, step
        self.type = STEP_TYPES[step["type"]]
        self.is_open = False
        self._form: Form | None = None
        self._inner: dict[str, StepList] = {}
        self._inputs = parts.Inputs()
        switch = parts.make(w.Checkbox, "ax-enabled", indent=False, tooltip="Switch on or off")
        self._switch = self._inputs.on(switch, self._switched)
        about = (self.type.__doc__ or "").replace("`", "")
        self._title = parts.button(step["type"], about, self.toggle, "caret-right", "ax-title")
        self._note = parts.text(classes="ax-faint ax-grow ax-when")
        self.up = parts.button("", "Move up", lambda: owner.move(self, -1), "arrow-up")
        self.down = parts.button("", "Move down", lambda: owner.move(self, 1), "arrow-down")
        remove = parts.button("", "Remove this step", lambda: owner.remove(self), "times")
        self._summary = parts.text(classes="ax-faint ax-summary")
        self._body = parts.column(classes="ax-hidden")
        self.widget = parts.column(
            parts.row(self._switch, self._title, self._note, self.up, self.down, remove),
            self._summary,
            self._body,
            classes=f"ax-card ax-stage-{self.type.stage} ax-step-{step['type']}",
        )

    def _switched(self, on: bool) -> None:
        self.step["enabled"] = on
        self.owner.edited(None)

    def toggle(self) -> None:
        self.is_open = not self.is_open
        if self._form is None:
            self._build_body()
        self._title.icon = "caret-down" if self.is_open else "caret-right"
        parts.set_visible(self._body, self.is_open)
        self.show(self.step)

    def _build_body(self) -> None:
        kinds = settings_of(self.type)
        names = [name for name in kinds if name not in COMMON_FIELDS]
        if not self.owner.is_nested:  # the outer step's `when` decides for those within
            names.append("when")
        for name in names:
            if isinstance(kind := kinds[name], Steps):
                self._inner[name] = StepList(self.owner.edited, kind.allows, is_nested=True)
        plain = {name: kinds[name] for name in names if name not in self._inner}
        self._form = Form(plain, self.owner.edited)
        self._form.show(self.step)
        nested = [widget for one in self._inner.values() for widget in (one.widget, one.add_menu)]
        self._body.children = [*nested, self._form.widget]

    def show(self, step: Saved) -> None:
        self.step = step
        with self._inputs.writing():
            self._switch.value = step["enabled"]
        if self._form is not None:
            self._form.show(step)
        for name, inner in self._inner.items():
            inner.show(step[name])
        self._summary.value = parts.markup(_summary(step))
        parts.set_visible(self._summary, not self.is_open)

    def mark(self, training: bool) -> None:
        """Greys the card out unless its step runs."""
        when = "always" if self.owner.is_nested else self.step["when"]
        runs = self.step["enabled"] and when != ("eval" if training else "train")
        parts.set_class(self.widget, "ax-idle", not runs)
        self._note.value = parts.markup("" if when == "always" else f"{when} only")
        for inner in self._inner.values():
            inner.mark(training)


class StepList:
    """Edits a list of steps in place, and keeps it in stage order."""

    def __init__(
        self,
        edited: Callable[[object], object],
        allows: Callable[[type[Step]], bool] = lambda _: True,
        is_nested: bool = False,
    ) -> None:
        self.edited, self.is_nested = edited, is_nested
        self._steps: list[Saved] = []
        self._cards: list[StepCard] = []
        offered = sorted(filter(allows, STEP_TYPES.values()), key=lambda t: STAGES.index(t.stage))
        options = [(f"{one.stage}: {one.__name__}", one) for one in offered]
        prompt = "Add a choice…" if is_nested else "Add a step…"
        self.add_menu = parts.menu(prompt, "It joins its stage", options, self.add, "ax-add")
        self.widget = parts.column(classes="ax-cards")

    def show(self, steps: list[Saved], to_open: Saved | None = None) -> None:
        known = {(card.step["type"], card.step["key"]): card for card in self._cards}
        if len(known.keys() ^ {(step["type"], step["key"]) for step in steps}) > 1:
            known = {}  # another pipeline, whose cards start afresh
        few = len(steps) <= MOST_OPEN_AT_FIRST and not self.is_nested
        self._steps, self._cards = steps, []
        for position, step in enumerate(steps):
            card = known.get((step["type"], step["key"]))
            if card is None:
                card = StepCard(self, step)
                if few or step is to_open:
                    card.toggle()
            elif to_open is not None and card.is_open:
                card.toggle()  # so that the new card is in sight
            card.show(step)
            card.up.disabled = not self._can_swap(position - 1)
            card.down.disabled = not self._can_swap(position)
            self._cards.append(card)
        parts.set_children(self.widget, [card.widget for card in self._cards])

    def mark(self, training: bool) -> None:
        for card in self._cards:
            card.mark(training)

    def _can_swap(self, first: int) -> bool:
        steps = self._steps
        return 0 <= first < len(steps) - 1 and _stage(steps[first]) == _stage(steps[first + 1])

    def add(self, step_type: type[Step]) -> None:
        example = step_type.example()
        holders = [replace(example, key=step["key"]) for step in self._steps]
        step = with_keys([*holders, example])[-1].to_dict()
        self._steps.insert(sum(_stage(other) <= _stage(step) for other in self._steps), step)
        self._rearranged(step)

    def remove(self, card: StepCard) -> None:
        del self._steps[self._cards.index(card)]
        self._rearranged()

    def move(self, card: StepCard, by: int) -> None:
        position = self._cards.index(card)
        if self._can_swap(min(position, position + by)):
            self._steps.insert(position + by, self._steps.pop(position))
            self._rearranged()

    def _rearranged(self, added: Saved | None = None) -> None:
        self.show(self._steps, added)
        self.edited(None)


def steps_panel(session: Session) -> w.Widget:
    steps = StepList(session.draft_edited)
    preset_menu = parts.menu(
        "Presets…",
        "Replace the pipeline with a well-known recipe",
        [(name, name) for name in presets.NAMES],
        session.use_preset,
        "ax-presets",
    )
    steps.show(session.draft["steps"])
    steps.mark(session.draw.training)
    session.watch("draft", lambda: steps.show(session.draft["steps"]))
    session.watch("any", lambda: steps.mark(session.draw.training))
    return parts.column(parts.row(steps.add_menu, preset_menu, classes="ax-menus"), steps.widget)
