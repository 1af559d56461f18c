"""Holds a result that does not follow the controls, and says when it is behind them."""

from __future__ import annotations

import ipywidgets as w

from explorer.ui.state.basis import Basis
from explorer.ui.state.session import Session
from explorer.ui.widgets import parts


class ResultBox:
    """A result that is behind is hidden until Undo makes it true again.

    With `for_comparing` it stays in sight, under the warning, as long as the data is the same.
    """

    def __init__(self, session: Session, *content: w.Widget, for_comparing: bool = False) -> None:
        self._for_comparing = for_comparing
        self._result: tuple[Basis, str] | None = None
        self._warning = parts.text(classes="ax-verdict ax-warning ax-stale ax-hidden")
        self._content = parts.column(*content, classes="ax-spaced")
        self.widget = parts.column(self._warning, self._content, classes="ax-spaced")
        session.watch("any", self._refresh)

    def rest_on(self, basis: Basis, if_behind: str) -> None:
        with basis.session.lock:
            self._result = basis, if_behind
            self._refresh()

    def clear(self) -> None:
        self._result = None
        parts.set_words(self._warning, "")

    def _refresh(self) -> None:
        if (result := self._result) is None:
            return
        basis, if_behind = result
        changes = basis.changes()
        parts.set_words(self._warning, f"{if_behind} {changes}" if changes else "")
        can_compare = self._for_comparing and not basis.is_of_other_data
        parts.set_visible(self._content, not changes or can_compare)
