"""Fills in Normalize's mean and std from the training split."""

from __future__ import annotations

import threading
from collections.abc import Callable

from explorer.base.wording import counted
from explorer.diagnostics.statistics.gathering import positions_to_count
from explorer.diagnostics.statistics.pixels import PixelTotals, pick_at_random, reading
from explorer.ui.state.drafts import Draft
from explorer.ui.state.session import Session
from explorer.ui.widgets.background import Background

MOST_IMAGES = 2000  # which gives the mean to about 0.003
LEAST_STD = 0.0001  # that Normalize takes


class NormalizeButton:
    def __init__(self, session: Session, find_step: Callable[[], Draft]) -> None:
        self._session, self._find_step = session, find_step
        about = f"Measures them on the training split, from up to {MOST_IMAGES:,} images"
        self._job = Background("Use the data's mean and std", about, self._measure, session.notices)
        self.widget = self._job.button

    def _measure(self, cancel: threading.Event) -> None:
        session, data = self._session, self._session.data
        totals = PixelTotals.none(data.schema.planes[0].channels)
        for one in reading(data, pick_at_random(positions_to_count(data), MOST_IMAGES), False):
            if cancel.is_set():
                return
            totals.add(one)
        with session.lock:
            step = self._find_step()
            if data is not session.data or not any(one is step for one in session.draft["steps"]):
                session.notices.say("The data or the step has changed since. Measure again.")
                return
            mean, std = totals.mean_and_std(gray=session.pipeline.channels == 1)
            # A band that never varies has nothing to scale.
            std = tuple(value if value >= LEAST_STD else 1.0 for value in std)
            for name, values in {"mean": mean, "std": std}.items():
                rounded = [float(f"{value:.4g}") for value in values]
                step[name] = rounded if len(rounded) > 1 else rounded[0]
            session.draft_edited(None, "draft")
            words = f"Normalize has the mean and std of {counted(totals.images, 'training image')}."
            session.notices.say(words, "done", Undo=session.undo)
