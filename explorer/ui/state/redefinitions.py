"""Follows the user's own steps when the notebook defines them again."""

from __future__ import annotations

from IPython.core.getipython import get_ipython

from explorer.steps.base import OWN_STEP_TYPES
from explorer.ui.state.drafts import fitted_to
from explorer.ui.state.session import Session


class Redefinitions:
    def __init__(self, session: Session) -> None:
        self._session, self._seen = session, dict(OWN_STEP_TYPES)
        self._shell = get_ipython()
        if self._shell is not None:
            self._shell.events.register("post_run_cell", self.follow)

    def follow(self, _: object = None) -> None:
        """Takes each new definition of a step in use, as a change that can be undone."""
        session, seen, self._seen = self._session, self._seen, dict(OWN_STEP_TYPES)
        new = {
            name: latest
            for name, latest in self._seen.items()
            if session.work.own_types.get(name, latest) is not latest
            and seen.get(name) is not latest
        }
        if new:
            with session.lock, session.notices.reporting():
                types = {**session.step_types, **new}
                session.adopt(session.drafted(fitted_to(session.draft, types), types))
                session.notices.say(f"The app now uses your new {' and '.join(new)}.")

    def close(self) -> None:
        if self._shell is not None:
            self._shell.events.unregister("post_run_cell", self.follow)
