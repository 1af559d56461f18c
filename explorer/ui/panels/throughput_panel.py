"""Measures the exported module."""

from __future__ import annotations

import threading
from collections.abc import Mapping
from html import escape

import ipywidgets as w

from explorer.ui.state.session import Session
from explorer.ui.widgets import parts
from explorer.ui.widgets.background import Background


def _bars(shares: Mapping[str, float]) -> str:
    return "".join(
        f'<div style="--ax-share: {share:.1%}"><span>{escape(name)}</span>'
        f"<span>{f'{share:.0%}' if share >= 0.005 else '&lt;1%'}</span></div>"
        for name, share in shares.items()
    )


class ThroughputPanel:
    def __init__(self, session: Session) -> None:
        self._session = session
        self._measured: object = None
        self._result = parts.text(classes="ax-throughput")
        self._verdict = parts.text(classes="ax-verdict ax-slowest ax-hidden")
        self._shares = parts.make(w.HTML, "ax-text ax-shares ax-hidden")
        self._stale = parts.text("The settings have changed since.", "ax-hint ax-hidden")
        tooltip = "Run the exported module in a process of its own for a few seconds"
        self.job = Background("Measure", tooltip, self._measure, session.notices)
        self.widget = parts.column(
            parts.text("Throughput", "ax-heading"),
            parts.text("The exported module on this machine's CPU, with no model.", "ax-hint"),
            parts.row(self.job.button),
            self._stale,
            self._result,
            self._verdict,
            self._shares,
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
        self._show("Starting TensorFlow and measuring…")
        try:
            found = measure(
                session.pipeline, session.data, training=session.draw.training, cancel=cancel
            )
        finally:
            self._show("")
        if found is not None:
            self._show(str(found).partition("\n")[0], found.verdict, found.shares)
            parts.reveal(self.widget)
        self._measured = found and subject
        self._mark_if_stale()

    def _show(
        self, words: str, verdict: str = "", shares: Mapping[str, float] | None = None
    ) -> None:
        self._result.value = parts.markup(words)
        parts.set_words(self._verdict, verdict)
        self._shares.value = _bars(shares or {})
        parts.set_visible(self._shares, bool(shares))
