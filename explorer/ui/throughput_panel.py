"""Measures the exported module."""

from __future__ import annotations

import threading

from explorer.ui import parts
from explorer.ui.background import Background
from explorer.ui.session import Session


class ThroughputPanel:
    def __init__(self, session: Session) -> None:
        self._session = session
        self._measured: object = None
        self._result = parts.text(classes="ax-throughput")
        self._stale = parts.text("The settings have changed since.", "ax-hint ax-hidden")
        tooltip = "Run the exported module in a process of its own for a few seconds"
        self.job = Background("Measure", tooltip, self._measure, session.notices)
        self.widget = parts.column(
            parts.text("Throughput", "ax-heading"),
            parts.text("The exported module on this machine's CPU, with no model.", "ax-hint"),
            parts.row(self.job.button),
            self._result,
            self._stale,
            classes="ax-spaced",
        )
        session.watch("any", self._mark_if_stale)

    def _subject(self) -> object:
        return self._session.pipeline, self._session.data, self._session.draw.training

    def _mark_if_stale(self) -> None:
        parts.set_visible(self._stale, self._measured not in (None, self._subject()))

    def _measure(self, cancel: threading.Event) -> None:
        from explorer.diagnostics.throughput import measure

        session, subject, found = self._session, self._subject(), None
        self._measured = None
        self._mark_if_stale()
        self._result.value = parts.markup("Starting TensorFlow and measuring…")
        try:
            found = measure(
                session.pipeline, session.data, training=session.draw.training, cancel=cancel
            )
        finally:
            self._result.value = parts.markup(str(found or ""))
        self._measured = found and subject
        self._mark_if_stale()
