"""The steps as cards to tune, add, remove, reorder and switch off."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import ipywidgets as w

from explorer.steps import STAGES, Step
from explorer.steps.base import COMMON_FIELDS, Steps, with_keys
from explorer.steps.settings import defaults_of, settings_of
from explorer.ui import parts
from explorer.ui.drafts import Draft, steps_within, type_of, value_in
from explorer.ui.forms import Form
from explorer.ui.session import Session
from explorer.ui.step_menu import StepMenu, sentence_of

MOST_OPEN_AT_FIRST = 3


def _stage(step: Draft) -> int:
    return STAGES.index(type_of(step).stage)


def _brief(value: Any) -> str:
    if isinstance(value, list | tuple):
        return f"({', '.join(map(_brief, value))})"
    if isinstance(value, dict):
        return str(value["type"]) if "type" in value else f"{len(value)} ids"
    return f"{value:.4g}" if isinstance(value, float) else str(value)


def _summary(step: Draft) -> str:
    """The settings that say most: those without a default, or away from it, or else the first."""
    step_type = type_of(step)
    defaults = defaults_of(step_type)
    names = [name for name in settings_of(step_type) if name not in COMMON_FIELDS]
    values = {name: _brief(value_in(step, step_type, name)) for name in names}
    telling = [n for n in names if n not in defaults or values[n] != _brief(defaults[n])]
    return ", ".join(f"{name} {values[name]}" for name in telling or names[:2])


class StepCard:
    def __init__(self, owner: StepList, step: Draft) -> None:
        self.owner, self.step = owner, step
        self.type = type_of(step)
        self.is_open = False
        self._form: Form | None = None
        self._inner: dict[str, StepList] = {}
        self._inputs = parts.Inputs()
        switch = parts.make(w.Checkbox, "ax-enabled", indent=False, tooltip="Switch on or off")
        self._switch = self._inputs.on(switch, self._switched)
        about = sentence_of(self.type)
        self._title = parts.button(step["type"], about, self.toggle, "caret-right", "ax-title")
        self._note = parts.text(classes="ax-faint ax-grow ax-when")
        self.up = parts.button("", "Move up", lambda: owner.move(self, -1), "arrow-up")
        self.down = parts.button("", "Move down", lambda: owner.move(self, 1), "arrow-down")
        remove = parts.button("", "Remove this step", lambda: owner.remove(self), "times")
        self._summary = parts.text(classes="ax-faint ax-summary")
        self._body = parts.column(classes="ax-hidden")
        self._refusal = parts.text(classes="ax-refusal ax-hidden")
        classes = f"ax-card ax-stage-{self.type.stage} ax-step-{step['type']}"
        self.widget = parts.column(
            parts.row(self._switch, self._title, self._note, self.up, self.down, remove),
            self._summary,
            self._body,
            self._refusal,
            classes=f"{classes} {parts.unique_class('ax-card')}",
        )

    def _switched(self, on: bool) -> None:
        self.step["enabled"] = on
        self.owner.session.draft_edited()

    def toggle(self) -> None:
        self.is_open = not self.is_open
        if self._form is None:
            self._build_body()
        self._title.icon = "caret-down" if self.is_open else "caret-right"
        parts.set_visible(self._body, self.is_open)
        self.show(self.step)
        self.mark()

    def _build_body(self) -> None:
        owner, kinds = self.owner, settings_of(self.type)
        names = [name for name in kinds if name not in COMMON_FIELDS]
        if not owner.is_nested:  # the outer step's `when` decides for those within
            names.append("when")
        for name in names:
            if isinstance(kind := kinds[name], Steps):
                self._inner[name] = StepList(owner.session, owner.menu, kind)
        plain = [name for name in names if name not in self._inner]
        self._form = Form(self.type, plain, owner.session.draft_edited)
        self._form.show(self.step)
        nested = [widget for one in self._inner.values() for widget in (one.widget, one.add_button)]
        self._body.children = [*nested, self._form.widget]

    def show(self, step: Draft) -> None:
        self.step = step
        with self._inputs.writing():
            self._switch.value = step["enabled"]
        if self._form is not None:
            self._form.show(step)
        for name, inner in self._inner.items():
            inner.show(step.setdefault(name, []))
        self._summary.value = parts.markup(_summary(step))
        parts.set_visible(self._summary, not self.is_open)

    def mark(self) -> None:
        """Greys the card out unless its step runs, and shows its faults, also when folded."""
        session = self.owner.session
        when = "always" if self.owner.is_nested else self.step["when"]
        runs = self.step["enabled"] and when != ("eval" if session.draw.training else "train")
        parts.set_class(self.widget, "ax-idle", not runs)
        self._note.value = parts.markup("" if when == "always" else f"{when} only")
        faults = [
            fault
            for fault in session.faults
            if any(fault.owner is step for step in steps_within([self.step]))
        ]
        parts.set_class(self.widget, "ax-faulty", bool(faults))
        if self.is_open and self._form is not None:
            self._form.mark(faults)
            faults = [f for f in faults if f.owner is self.step and f.setting is None]
            for inner in self._inner.values():
                inner.mark()
        parts.set_words(self._refusal, " ".join(fault.words for fault in faults))


class StepList:
    """Edits a list of steps in place. `kind` is the setting that holds it, within a step."""

    def __init__(self, session: Session, menu: StepMenu, kind: Steps | None = None) -> None:
        self.session, self.menu, self.is_nested = session, menu, kind is not None
        self._steps: list[Draft] = []
        self._cards: list[StepCard] = []
        self.add_button = parts.button(
            "Add a step",
            "Search the steps, and see each one's effect",
            lambda: menu.open(kind.allows if kind else lambda _: True, self.add),
            "plus",
            "ax-add",
        )
        self.widget = parts.column(classes="ax-cards")

    def show(self, steps: list[Draft], to_open: Draft | None = None) -> None:
        known = {(card.type, card.step["key"]): card for card in self._cards}
        if len(known.keys() ^ {(type_of(step), step["key"]) for step in steps}) > 1:
            known = {}  # another pipeline, whose cards start afresh
        few = len(steps) <= MOST_OPEN_AT_FIRST and not self.is_nested
        self._steps, self._cards = steps, []
        for position, step in enumerate(steps):
            card = known.get((type_of(step), step["key"]))
            if card is None:
                card = StepCard(self, step)
                if few or step is to_open:
                    card.toggle()
            card.show(step)
            if step is to_open:
                parts.reveal(card.widget)
            card.up.disabled = not self._can_swap(position - 1)
            card.down.disabled = not self._can_swap(position)
            self._cards.append(card)
        parts.set_children(self.widget, [card.widget for card in self._cards])

    def mark(self) -> None:
        for card in self._cards:
            card.mark()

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
        if card in self._cards:  # a double click comes twice
            del self._steps[self._cards.index(card)]
            self._rearranged()

    def move(self, card: StepCard, by: int) -> None:
        position = self._cards.index(card)
        if self._can_swap(min(position, position + by)):
            self._steps.insert(position + by, self._steps.pop(position))
            self._rearranged()

    def _rearranged(self, added: Draft | None = None) -> None:
        self.show(self._steps, added)
        self.session.draft_edited()


def steps_panel(session: Session, menu: StepMenu, open_presets: Callable[[], object]) -> w.Widget:
    steps = StepList(session, menu)
    about = "Start from a well-known recipe"
    presets = parts.button("Presets", about, open_presets, "book", "ax-presets")
    session.follow("draft", lambda: steps.show(session.draft["steps"]))
    session.follow("any", steps.mark)
    return parts.column(parts.row(steps.add_button, presets, classes="ax-menus"), steps.widget)
