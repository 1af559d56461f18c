"""One saved layer, and the scale that pixel values have when they reach it."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from explorer.base.errors import ExplorerError
from explorer.importing.arguments import Arguments, ImportState, Range, as_levels
from explorer.importing.keras.sources import is_from_keras

_WITHOUT_EFFECT = (
    "name trainable dtype seed autocast batch_input_shape build_input_shape auto_vectorize "
    "batchwise segmentation_classes data_format bounding_box_format"
)


@dataclass
class ScaledState(ImportState):
    """The layers' values at this point are `level * gain + offset`, for levels of 0 to 255."""

    gain: Any = 1.0  # one number, or an array with one for each channel
    offset: Any = 0.0
    is_scale_known: bool = False  # a layer has set the scale, or has said what it takes


class Layer(Arguments):
    state: ScaledState

    def __init__(self, saved: Any, state: ScaledState) -> None:
        config = saved.get("config") if isinstance(saved, Mapping) else None
        if not isinstance(config, Mapping) or not isinstance(saved.get("class_name"), str):
            raise ExplorerError(f"{saved!r:.80} is not a Keras layer. Give only layers.")
        # Before Keras 2.13 no module was saved, and keras-cv's names had a prefix.
        package, _, name = saved["class_name"].rpartition(">")
        module = saved.get("module", package or "keras")
        if not is_from_keras(module):
            name = f"{module or 'custom'}.{name}"
        super().__init__(name, config, state)
        self.is_keras_cv = str(module).startswith("keras_cv")
        self.get(_WITHOUT_EFFECT)

    def chance(self, name: str = "factor") -> float:
        """The probability of a layer that first draws it from a range."""
        probability = sum(self.span(name, 1, start=0)) / 2
        if not 0 <= probability <= 1:
            raise self.unfit(name, self.get(name), "numbers from 0 to 1")
        return probability

    def take_input_range(self, low: float, high: float) -> None:
        """Records that the images were scaled to this range before the first layer."""
        self.state.gain, self.state.offset = (high - low) / 255, low
        if (low, high) != (0, 255):
            self.note(f"it takes {low:g} to {high:g}, so the images are scaled to that first")

    def check_value_range(self) -> None:
        """Notes a `value_range` that is not the range of the values that reach the layer."""
        if self.get("value_range") is None:
            return
        (low, high), state = self.span("value_range"), self.state
        if low == high:
            raise self.unfit("value_range", [low, high], "two different numbers")
        if not state.is_scale_known:
            self.take_input_range(low, high)
        state.is_scale_known = True
        least, most = np.min(state.offset), np.max(255 * state.gain + state.offset)
        if not np.allclose((least, most), (low, high), atol=(high - low) / 100):
            self.note(
                f"its value_range is {low:g} to {high:g}, but it gets {least:.3g} to {most:.3g}. "
                "Keras goes by value_range, and the step by the true range"
            )

    def levels(self, value: Any) -> Any:
        """Converts a colour from the scale of this point in the stack to levels."""
        levels = (np.asarray(value, float) - self.state.offset) / self.state.gain
        return as_levels(np.round(levels).tolist())


def rounded(span: Range) -> Range:
    return round(span[0], 4), round(span[1], 4)
