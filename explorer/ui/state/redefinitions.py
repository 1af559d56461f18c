"""Follows the user's own steps when the notebook defines them, or defines them again."""

from __future__ import annotations

from IPython.core.getipython import get_ipython

from explorer.steps.base import OWN_STEP_TYPES
from explorer.ui.state.session import Session
from explorer.ui.state.waiting import describe_waiting_settings


class Redefinitions:
    def __init__(self, session: Session) -> None:
        self._session, self._seen = session, dict(OWN_STEP_TYPES)
        self._shell = get_ipython()
        if self._shell is not None:
            self._shell.events.register("post_run_cell", self.follow)

    def follow(self, _: object = None) -> None:
        """Takes each new definition of a step in use, as a change that can be undone."""
        session, seen, self._seen = self._session, self._seen, dict(OWN_STEP_TYPES)
        work = session.work
        defined = {name: one for name, one in self._seen.items() if seen.get(name) is not one}
        again = {n: one for n, one in defined.items() if work.own_types.get(n, one) is not one}
        if session.is_behind or not (again or (defined and work.waiting)):
            return
        with session.lock, session.notices.reporting():
            now = work.with_definitions({**session.step_types, **again})
            if now == work:
                return
            session.adopt(now)
            used = [name for name in defined if name in now.own_types]
            words = [f"The app now uses your new {' and '.join(used)}."]
            session.notices.say(" ".join(words + describe_waiting_settings(now.waiting)))

    def close(self) -> None:
        if self._shell is not None:
            self._shell.events.unregister("post_run_cell", self.follow)
