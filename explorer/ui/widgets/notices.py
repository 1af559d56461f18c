"""Messages and questions. An exception in a widget's callback would reach nobody."""

from __future__ import annotations

import logging
import warnings
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager

from explorer.base.errors import ExplorerError, ExplorerWarning
from explorer.ui.widgets import parts
from explorer.ui.widgets.progress_bars import bars_sent_to

_log = logging.getLogger("explorer")


def explain(error: Exception) -> str:
    if isinstance(error, ExplorerError):
        return str(error)
    _log.error("The app met an unexpected error", exc_info=error)
    return f"Unexpected {type(error).__name__}: {error!s:.300} (View > Show Log Console has more.)"


class Notices:
    """A problem, which stays for as long as it holds, and below it the latest message."""

    def __init__(self, lock: AbstractContextManager[object]) -> None:
        self._lock = lock
        self.problem = self.message = ""
        self._problem = parts.text(classes="ax-notice ax-error ax-problem ax-hidden")
        self._message = parts.column()
        self._progress = parts.text(classes="ax-notice ax-hidden")
        lines = self._problem, self._message, self._progress
        self.widget = parts.column(*lines, classes="ax-notices")

    def show_progress(self, bar: str) -> None:
        parts.set_words(self._progress, bar)

    def set_problem(self, words: str) -> None:
        self.problem = words
        parts.set_words(self._problem, words)

    def say(self, words: str, tone: str = "info", **answers: Callable[[], object]) -> None:
        """`tone` is info, done, warning or error. Each of `answers` becomes a button."""

        def answer(label: str) -> None:
            self.dismiss()
            with self.reporting():
                answers[label]()

        buttons = [parts.button(label, "", lambda x=label: answer(x)) for label in answers]  # type: ignore[misc]
        body = parts.column(parts.text(words), parts.row(*buttons), classes="ax-grow")
        close = parts.button("", "Dismiss", self.dismiss, "times")
        self.message = words
        parts.set_children(
            self._message, [parts.row(body, close, classes=f"ax-notice ax-message ax-{tone}")]
        )

    def dismiss(self) -> None:
        self.message = ""
        parts.set_children(self._message, [])

    @contextmanager
    def showing_warnings(self) -> Iterator[None]:
        # Two threads that caught warnings at once could leave them caught for good.
        with self._lock, warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", ExplorerWarning)
            yield
        if ours := [str(one.message) for one in caught if one.category is ExplorerWarning]:
            self.say(" ".join(dict.fromkeys(ours)), "warning")

    @contextmanager
    def reporting(self) -> Iterator[None]:
        """Shows what goes wrong, or is warned of, in the block."""
        try:
            with self.showing_warnings(), bars_sent_to(self.show_progress):
                yield
        except Exception as error:
            self.say(explain(error), "error")
