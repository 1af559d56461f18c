"""Sets shares of the training samples aside, through `Dataset.with_splits`."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial

from explorer.ui.state.data_choice import SPLITS_MADE, DataChoice
from explorer.ui.state.session import Session
from explorer.ui.widgets import parts
from explorer.ui.widgets.numbers import format_number, parse_number


class SplitRows:
    def __init__(self, session: Session, load: Callable[[DataChoice], object]) -> None:
        self._session, self._load, self._inputs = session, load, parts.Inputs()
        self._boxes, self._rows = {}, {}
        for name in SPLITS_MADE:
            about = f"The share of the training samples that becomes {name}, such as 0.2 or 20%"
            box = parts.number_box(about, 0.05)
            self._boxes[name] = self._inputs.on(box, partial(self._typed, name))
            self._rows[name] = parts.field(f"{name} share", about, box, classes=f"ax-share-{name}")
        self._call = parts.text(classes="ax-faint ax-help ax-split-call")
        heading = parts.text("Set aside", "ax-heading")
        self.widget = parts.column(heading, *self._rows.values(), self._call)
        session.follow("data", self._show)

    def _typed(self, name: str, typed: str) -> None:
        share = parse_number(typed.strip().removesuffix("%") or "0")
        if not isinstance(share, str) and "%" in typed:
            share /= 100
        if isinstance(share, str) or not 0 <= share < 1:
            words = f"The {name} share is {typed!r}. Type one below 1, such as 0.2 or 20%."
            self._session.notices.say(words, "warning")
        else:
            wanted = self._session.work.wanted
            shares = {**wanted.shares, name: share}
            self._load(replace(wanted, shares={n: one for n, one in shares.items() if one}))
        self._show()

    def _show(self) -> None:
        session = self._session
        data, wanted = session.data, session.work.wanted
        own = set(data.splits) - set(session.choice.shares) if len(data.splits) > 1 else set()
        offered = {name for name in SPLITS_MADE if name not in own or name in wanted.shares}
        is_open = replace(wanted, shares={}) == replace(session.choice, shares={})
        can_split = is_open and offered and data.source_hint is None
        parts.set_visible(self.widget, bool(can_split or wanted.shares))
        with self._inputs.writing():
            for name, box in self._boxes.items():
                box.value = format_number(wanted.shares.get(name, 0))
                parts.set_visible(self._rows[name], name in offered)
        shares = ", ".join(f"{name}={wanted.shares.get(name, 0)}" for name in SPLITS_MADE)
        words = f"The export has these splits. In Python: data.with_splits({shares})"
        parts.set_words(self._call, words if wanted.shares and not session.data_failure else "")
