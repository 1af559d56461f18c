"""Measures the exported module."""

from __future__ import annotations

import threading
from collections.abc import Mapping
from html import escape

import ipywidgets as w

from explorer.ui.panels.result_box import ResultBox
from explorer.ui.state.basis import Basis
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
        self._result = parts.text(classes="ax-throughput")
        self._verdict = parts.text(classes="ax-verdict ax-slowest ax-hidden")
        self._shares = parts.make(w.HTML, "ax-text ax-shares ax-hidden")
        self._box = ResultBox(
            session, self._result, self._verdict, self._shares, for_comparing=True
        )
        tooltip = "Run the exported module in a process of its own for a few seconds"
        self.job = Background("Measure", tooltip, self._measure, session.notices)
        self.widget = parts.column(
            parts.text("Throughput", "ax-heading"),
            parts.text("The exported module on this machine's CPU, with no model.", "ax-hint"),
            parts.row(self.job.button),
            self._box.widget,
            classes="ax-spaced",
        )

    def _measure(self, cancel: threading.Event) -> None:
        from explorer.diagnostics.throughput import measure

        basis, found = Basis.of(self._session, "training"), None
        self._show("Starting TensorFlow and measuring…")
        self._box.rest_on(basis, "This measurement is out of date.")
        try:
            with basis.dating_errors():
                found = measure(basis.pipeline, basis.data, training=basis.training, cancel=cancel)
        finally:
            if found is None:
                self._show("")
                self._box.clear()
        if found is not None:
            self._show(str(found).partition("\n")[0], found.verdict, found.shares)
            parts.reveal(self.widget)

    def _show(
        self, words: str, verdict: str = "", shares: Mapping[str, float] | None = None
    ) -> None:
        self._result.value = parts.markup(words)
        parts.set_words(self._verdict, verdict)
        self._shares.value = _bars(shares or {})
        parts.set_visible(self._shares, bool(shares))
