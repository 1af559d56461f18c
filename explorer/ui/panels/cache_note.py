"""What the cache would hold, beside its setting."""

from __future__ import annotations

import psutil

from explorer.base.wording import counted, printable
from explorer.diagnostics.throughput.cache_size import holdings_of, shrink_side, suggest_shrink
from explorer.diagnostics.throughput.measuring import format_bytes
from explorer.ui.state.session import Session
from explorer.ui.widgets import parts

# The system, TensorFlow and the model need the rest.
USABLE_MEMORY = 0.8


class CacheNote:
    def __init__(self, session: Session) -> None:
        self._session = session
        self._subject: object = None
        self._size = parts.text(classes="ax-cache-size")
        self._too_large = parts.text(classes="ax-refusal ax-mild ax-cache-warning")
        self._hint = parts.text(classes="ax-faint ax-cache-hint")
        self.widget = parts.column(self._size, self._too_large, self._hint, classes="ax-cache-note")
        session.follow("any", self._refresh)

    def _refresh(self) -> None:
        pipeline, data = self._session.pipeline, self._session.data
        geometry = [step for step in pipeline.steps if step.stage == "geometry"]
        if self._subject == (subject := (data, geometry, pipeline.cache)):
            return
        self._subject, holdings = subject, holdings_of(data)
        parts.set_visible(self.widget, holdings is not None)
        if holdings is None:
            return
        side = shrink_side(pipeline)
        size = holdings.cache_bytes(side)
        images = counted(holdings.images, "image")
        of_split = f" of the {printable(holdings.split)} split" if holdings.split else ""
        parts.set_words(
            self._size,
            f"{'Will hold' if pipeline.cache else 'Would hold'} {format_bytes(size)} for the "
            f"{images}{of_split}{f', after Shrink({side})' if side else ''}.",
        )
        hint = warning = ""
        if suggested := suggest_shrink(pipeline, data):
            hint = (
                f"The images are much larger than the output. Shrink({suggested}) as the first "
                f"step would cut it to about {format_bytes(holdings.cache_bytes(suggested))}."
            )
        memory = psutil.virtual_memory().total
        if pipeline.cache in (None, "memory") and size > memory * USABLE_MEMORY:
            warning = (
                f"That is too much for this machine's {format_bytes(memory)} of memory. Name a "
                f"folder as the cache, or {'lower max side in' if side else 'add the step'} Shrink."
            )
        parts.set_words(self._hint, hint)
        parts.set_words(self._too_large, warning)
