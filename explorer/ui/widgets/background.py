"""Long work in a thread, so that the sliders stay live."""

from __future__ import annotations

import threading
from collections.abc import Callable

from explorer.ui.widgets import parts
from explorer.ui.widgets.notices import Notices, explain
from explorer.ui.widgets.progress_bars import bars_sent_to


class Background:
    """A button that starts `work` and, while that runs, sets the event that it was given."""

    def __init__(
        self, label: str, tooltip: str, work: Callable[[threading.Event], object], notices: Notices
    ) -> None:
        self._label, self._work, self._notices = label, work, notices
        self._cancel = threading.Event()
        self.is_running = False
        self.button = parts.button(label, tooltip, self.toggle, "play")

    def toggle(self) -> None:
        if self.is_running:
            self.cancel()
            return
        self.is_running, self._cancel = True, threading.Event()
        self.button.description, self.button.icon = "Cancel", "stop"
        threading.Thread(target=self._run, daemon=True).start()

    def cancel(self) -> None:
        self._cancel.set()

    def _run(self) -> None:
        try:
            with bars_sent_to(self._notices.show_progress):
                self._work(self._cancel)
        except Exception as error:
            self._notices.say(explain(error), "error")
        finally:
            self.is_running = False
            self.button.description, self.button.icon = self._label, "play"
