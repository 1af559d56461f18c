"""The bar above the picture: which sample, which draw, undo and export."""

from __future__ import annotations

from collections.abc import Callable

import ipywidgets as w

from explorer.engine.preview import EPOCH
from explorer.ui.state.session import Session
from explorer.ui.widgets import parts
from explorer.ui.widgets.numbers import parse_number


class Toolbar:
    def __init__(self, session: Session, export: Callable[[], object]) -> None:
        self._session = session
        self._inputs = inputs = parts.Inputs()
        self._refusal = parts.text(classes="ax-refusal ax-hidden")

        def number(name: str, tooltip: str, action: Callable[[int], object]) -> w.Text:
            def typed(text: str) -> None:
                value = parse_number(text)
                if isinstance(value, str) or value % 1:
                    self.refresh()
                    parts.set_words(
                        self._refusal, f"The {name} is {text!r:.60}. Type a whole number."
                    )
                else:
                    action(int(value))

            return inputs.on(parts.number_box(tooltip, classes=f"ax-{name}"), typed)

        self._position = number("position", "Go to a sample by its number", self._go_to_number)
        self._count = parts.text(classes="ax-faint ax-count")
        epoch_help, seed_help = "Each epoch has draws of its own", "Saved with the pipeline"
        self._epoch = number("epoch", epoch_help, self._go_to_epoch)
        self._seed = number("seed", seed_help, self._set_seed)
        mode = parts.make(
            w.ToggleButtons,
            "ax-switch ax-mode",
            options=[("Training", True), ("Evaluation", False)],
            tooltips=["With random draws", "As validation data gets it: nothing is drawn"],
        )
        self._mode = inputs.on(mode, lambda training: session.go(training=training))
        self._again = parts.button("Draw again", "The next epoch (N)", self.draw_again, "random")
        self._undo = parts.button("", "Undo (Ctrl+Z)", session.undo, "undo")
        self._redo = parts.button("", "Redo (Ctrl+Shift+Z)", session.redo, "redo")
        self.widget = parts.row(
            parts.row(
                parts.button("", "Previous sample (←)", lambda: self.step(-1), "chevron-left"),
                self._position,
                self._count,
                parts.button("", "Next sample (→)", lambda: self.step(1), "chevron-right"),
            ),
            parts.row(
                self._again,
                parts.text("epoch", "ax-faint", epoch_help),
                self._epoch,
                parts.text("seed", "ax-faint", seed_help),
                self._seed,
            ),
            self._mode,
            parts.row(
                self._undo,
                self._redo,
                parts.button(
                    "Export",
                    "Write the tf.data package",
                    export,
                    "file-code",
                    "ax-primary ax-export",
                ),
                classes="ax-end",
            ),
            self._refusal,
            classes="ax-toolbar",
        )

    def step(self, by: int) -> None:
        self._session.go(position=self._session.draw.position + by)

    def draw_again(self) -> None:
        self._go_to_epoch(self._session.draw.epoch + 1)

    def _go_to_number(self, number: int) -> None:
        self._session.go(position=min(max(number, 1), len(self._session.shown)) - 1)

    def _go_to_epoch(self, epoch: int) -> None:
        self._session.go(epoch=min(max(epoch, 0), int(EPOCH.high)))

    def _set_seed(self, seed: int) -> None:
        self._session.draft["seed"] = seed
        self._session.draft_edited()

    def refresh(self) -> None:
        session = self._session
        with self._inputs.writing():
            self._position.value = str(session.draw.position + 1)
            self._epoch.value = str(session.draw.epoch)
            self._seed.value = str(session.draft["seed"])
            self._mode.value = session.draw.training
        faults = [f for f in session.impossibilities if f.owner is session.draft]
        parts.set_words(self._refusal, " ".join(f.words for f in faults if f.setting == "seed"))
        filtered = " matching" if len(session.shown) < len(session.data) else ""
        self._count.value = parts.markup(f"of {len(session.shown):,}{filtered}")
        self._again.disabled = not session.draw.training
        self._undo.disabled = not session.history.past
        self._redo.disabled = not session.history.future
