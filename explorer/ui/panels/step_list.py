"""The steps as cards to tune, add, remove, reorder and switch off."""

from __future__ import annotations

from collections.abc import Callable, Collection
from dataclasses import replace
from typing import Any

import ipywidgets as w

from explorer.engine.plan import further_resamplings
from explorer.steps import STAGES, Step
from explorer.steps.base import COMMON_FIELDS, Steps, with_keys
from explorer.steps.choosing import OneOf, Sequence, Views
from explorer.steps.output import Normalize
from explorer.steps.settings import defaults_of, settings_of
from explorer.ui.panels.forms import Form, mark_faulty, panel_of, show_faults
from explorer.ui.panels.normalize_button import NormalizeButton
from explorer.ui.panels.step_menu import StepMenu, sentence_of
from explorer.ui.state.drafts import Draft, DraftFault, draft_of, steps_within
from explorer.ui.state.session import Session, Topic
from explorer.ui.widgets import parts

MOST_OPEN_AT_FIRST = 3
VIEW_NAME = 'Its key in batch["views"], which also names its draws'
RESAMPLED = "Resamples the picture once more"
WHY_RESAMPLED = (
    "Geometric steps in a row share one resampling. Each further one takes time and softens the "
    "picture a little."
)


def _brief(value: Any) -> str:
    if isinstance(value, list | tuple):
        return f"({', '.join(map(_brief, value))})"
    if isinstance(value, dict):
        return str(value["type"]) if "type" in value else f"{len(value)} ids"
    return f"{value:.4g}" if isinstance(value, float) else str(value)


def _summary(step: Draft, step_type: type[Step]) -> str:
    """Lists the settings that differ from their defaults, or else the first two."""
    if step_type is Views:
        return ", ".join(view["key"] for view in step["steps"])
    defaults = defaults_of(step_type)
    names = [name for name in settings_of(step_type) if name not in COMMON_FIELDS]
    values = {name: _brief(step[name]) for name in names}
    telling = [n for n in names if n not in defaults or values[n] != _brief(defaults[n])]
    return ", ".join(f"{name} {values[name]}" for name in telling or names[:2])


def _rank(step_type: type[Step]) -> int:
    """Shrink comes first; Views and then normalisers come last. Equal ranks may be swapped."""
    return 2 if step_type.stage == "output" else step_type.is_last - step_type.is_first


class StepCard:
    def __init__(self, owner: StepList, step: Draft) -> None:
        self.owner, self.step = owner, step
        self.type = owner.type_of(step)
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
        self.resampling = parts.text(RESAMPLED, "ax-faint ax-resampling ax-hidden", WHY_RESAMPLED)
        self._name = None
        if owner.holds_views:
            name = parts.make(w.Text, "ax-view-name", continuous_update=False)
            self._name = self._inputs.on(name, self._renamed)
        naming = [parts.field("name", VIEW_NAME, self._name)] if self._name else []
        classes = f"ax-card ax-stage-{self.type.stage} ax-step-{step['type']}"
        self.widget = parts.column(
            parts.row(self._switch, self._title, self._note, self.up, self.down, remove),
            *naming,
            self.resampling,
            self._summary,
            self._body,
            self._refusal,
            classes=f"{classes} {parts.unique_class('ax-card')}",
        )

    def _switched(self, on: bool) -> None:
        self.step["enabled"] = on
        self.owner.session.draft_edited()

    def _renamed(self, typed: str) -> None:
        name, session = typed.strip(), self.owner.session
        others = [step["key"] for step in self.owner.steps if step is not self.step]
        if name and name.isprintable() and name not in others:
            self.step["key"] = name
            session.draft_edited()
        else:
            session.notices.say(
                f"A view cannot be named {name!r}. Give each its own name.", "warning"
            )
        self.show(self.step)

    def toggle(self) -> None:
        self.is_open = not self.is_open
        if self._form is None:
            self._build_body()
        self._title.icon = "caret-down" if self.is_open else "caret-right"
        parts.set_visible(self._body, self.is_open)
        self.show(self.step)
        self.mark(self.owner.session.faults)

    def _build_body(self) -> None:
        owner, kinds = self.owner, settings_of(self.type)
        names = [name for name in kinds if name not in COMMON_FIELDS]
        if not owner.is_nested:  # the outer step's `when` decides for those within
            names.append("when")
        if not _rank(self.type):
            names.append("until_epoch")
        for name in names:
            if isinstance(kind := kinds[name], Steps):
                self._inner[name] = StepList(owner.session, owner.menu, kind, self)
        plain = [name for name in names if name not in self._inner]
        self._form = Form(self.type, plain, owner.session.draft_edited)
        self._form.show(self.step)
        nested = [widget for one in self._inner.values() for widget in (one.widget, one.add_button)]
        self._body.children = [*nested, self._form.widget]
        if self.type is Normalize:
            measure = NormalizeButton(owner.session, lambda: self.step)
            self._body.children += (parts.row(measure.widget),)

    def show(self, step: Draft) -> None:
        self.step = step
        with self._inputs.writing():
            self._switch.value = step["enabled"]
            if self._name is not None:
                self._name.value = step["key"]
        if self._form is not None:
            self._form.show(step)
            if self.type is OneOf and step.get("weights") is None:
                self._form.suggest("weights", [[1.0] * len(step["steps"])])
        for name, inner in self._inner.items():
            inner.show(step.setdefault(name, []))
        self._summary.value = parts.markup(_summary(step, self.type))
        parts.set_visible(self._summary, not self.is_open)

    def mark(self, faults: list[DraftFault]) -> None:
        """Greys the card out unless its step runs, and shows its faults, also when folded."""
        session = self.owner.session
        when = "always" if self.owner.is_nested else self.step["when"]
        runs = self.step["enabled"] and when != ("eval" if session.draw.training else "train")
        note = "" if when == "always" else f"{when} only"
        if when != "eval" and isinstance(until := self.step.get("until_epoch"), int):
            note = f"until epoch {until}"
            runs = runs and not (session.draw.training and session.draw.epoch >= until)
        parts.set_class(self.widget, "ax-idle", not runs)
        self._note.value = parts.markup(note)
        within = list(steps_within([self.step], session.step_types)) if faults else []
        faults = [fault for fault in faults if any(fault.owner is step for step in within)]
        mark_faulty(self.widget, faults)
        if self.is_open and (form := self._form) is not None:
            form.mark(faults)
            for inner in self._inner.values():
                inner.mark(faults)
            faults = [f for f in faults if f.owner is self.step and f.setting not in form.names]
        show_faults(self._refusal, faults)


class StepList:
    """Edits a list of steps in place. Within a step, `kind` is the setting of `holder`."""

    def __init__(
        self,
        session: Session,
        menu: StepMenu,
        kind: Steps | None = None,
        holder: StepCard | None = None,
    ) -> None:
        self.session, self.menu, self.is_nested = session, menu, kind is not None
        self._holder = holder
        self.holds_views = holder is not None and holder.type is Views
        self.steps: list[Draft] = []
        self._cards: list[StepCard] = []
        self.add_button = parts.button(
            "Add a view" if self.holds_views else "Add a step",
            "Search the steps, and see each one's effect",
            lambda: menu.open(kind.allows if kind else self._has_room_for, self.add),
            "plus",
            "ax-add",
        )
        self.widget = parts.column(classes="ax-cards")

    def show(self, steps: list[Draft], to_open: Draft | None = None) -> None:
        known = {(card.step["type"], card.step["key"]): card for card in self._cards}
        if len(known.keys() ^ {(step["type"], step["key"]) for step in steps}) > 1:
            known = {}  # another pipeline, whose cards start afresh
        few = len(steps) <= MOST_OPEN_AT_FIRST and not self.is_nested
        self.steps, self._cards = steps, []
        for position, step in enumerate(steps):
            card = old = known.get((step["type"], step["key"]))
            if card is None or card.type is not self.type_of(step):  # new, or defined again
                card = StepCard(self, step)
                if old.is_open if old else few or step is to_open:
                    card.toggle()
            card.show(step)
            if step is to_open:
                parts.reveal(card.widget)
            card.up.disabled = not self._can_swap(position - 1)
            card.down.disabled = not self._can_swap(position)
            self._cards.append(card)
        parts.set_children(self.widget, [card.widget for card in self._cards])

    def mark(self, faults: list[DraftFault], resampling: Collection[str] = ()) -> None:
        for card in self._cards:
            card.mark(faults)
            parts.set_visible(card.resampling, card.step["key"] in resampling)

    def type_of(self, step: Draft) -> type[Step]:
        return self.session.step_types[step["type"]]

    def _has_room_for(self, step_type: type[Step]) -> bool:
        return not (step_type.is_first and any(self.type_of(one).is_first for one in self.steps))

    def _can_swap(self, first: int) -> bool:
        pair = self.steps[first : first + 2] if first >= 0 else []
        ranks = [_rank(self.type_of(one)) for one in pair]
        # A loaded pipeline may have steps that are switched off before Shrink, which can pass them.
        return len(pair) == 2 and ranks[0] >= ranks[1]

    def add(self, example: Step) -> None:
        step_type = type(example)
        holders = [replace(example, key=step["key"]) for step in self.steps]
        added = with_keys([*holders, example])[-1]
        if self.holds_views and step_type is not Sequence:  # so that it can take more steps
            added = Sequence((example,), key=added.key)
        step, before = draft_of(added), list(self.steps)
        self.steps.insert(self._place_for(step_type), step)
        self._rearranged(before, step)

    def _place_for(self, step_type: type[Step]) -> int:
        """After the last step of its own group or an earlier one, which spares a resampling."""
        if self._holder is not None and self._holder.type is not Sequence:
            return len(self.steps)

        def order(one: type[Step]) -> tuple[int, int]:
            return _rank(one), STAGES.index(one.stage)

        types = enumerate(map(self.type_of, self.steps), 1)
        return max((at for at, one in types if order(one) <= order(step_type)), default=0)

    def remove(self, card: StepCard) -> None:
        if card in self._cards:  # a double click comes twice
            before = list(self.steps)
            del self.steps[self._cards.index(card)]
            # As after Undo, an open picker closes: the list that it adds to may have gone too.
            self._rearranged(before, None, "draft")

    def move(self, card: StepCard, by: int) -> None:
        position, before = self._cards.index(card), list(self.steps)
        if self._can_swap(min(position, position + by)):
            self.steps.insert(position + by, self.steps.pop(position))
            self._rearranged(before)

    def _rearranged(self, before: list[Draft], added: Draft | None = None, *topics: Topic) -> None:
        self.show(self.steps, added)
        if (holder := self._holder) is not None:
            weights = holder.step.get("weights") if holder.type is OneOf else None
            if isinstance(weights, list) and len(weights) == len(before):
                # Each step keeps its weight, and a new one is as likely as the average.
                known = {id(step): weight for step, weight in zip(before, weights, strict=True)}
                usual = round(sum(weights) / len(weights), 4) if weights else 1.0
                holder.step["weights"] = [known.get(id(step), usual) for step in self.steps]
            holder.show(holder.step)
        self.session.draft_edited(None, *topics)


def steps_panel(session: Session, menu: StepMenu, open_presets: Callable[[], object]) -> w.Widget:
    steps = StepList(session, menu)
    about = "Start from a well-known recipe"
    presets = parts.button("Presets", about, open_presets, "book", "ax-presets")
    of_all_steps = parts.text(classes="ax-refusal")

    def mark() -> None:
        faults = session.faults
        pipeline, training = session.pipeline, session.draw.training
        steps.mark(faults, further_resamplings(pipeline.steps, training, pipeline.resample_once))
        own = (fault for fault in faults if panel_of(fault, session.draft) == "Steps")
        show_faults(of_all_steps, [fault for fault in own if fault.owner is session.draft])

    session.follow("draft", lambda: steps.show(session.draft["steps"]))
    session.follow("any", mark)
    menus = parts.row(steps.add_button, presets, classes="ax-menus")
    return parts.column(menus, steps.widget, of_all_steps)
