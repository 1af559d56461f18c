"""The picker of steps: their groups and sentences, and each one's effect on a sample."""

from __future__ import annotations

import base64
import inspect
import io
from collections.abc import Callable, Iterable

import numpy as np
from PIL import Image

from explorer.data.sample import Sample
from explorer.engine.preview import preview
from explorer.pipeline import Pipeline
from explorer.steps import STEP_TYPES, Step
from explorer.ui.picker import PickerPlace
from explorer.ui.session import Session

_GROUPS = {
    "geometry": "Size and geometry",
    "colour": "Colour and detail",
    "mixing": "Mixing samples",
    "labels": "Mask ids",
    "output": "Normalisers, which come last",
}
THUMBNAIL_SIDE = 192
LARGEST_COLOUR_SIDE = 640


def sentence_of(step_type: type[Step]) -> str:
    first_paragraph = inspect.cleandoc(step_type.__doc__ or "").partition("\n\n")[0]
    return " ".join(first_paragraph.replace("`", "").split())


def _grouped(step_types: Iterable[type[Step]]) -> dict[str, dict[str, str]]:
    groups: dict[str, dict[str, str]] = {title: {} for title in _GROUPS.values()}
    for one in step_types:
        title = _GROUPS.get("mixing" if one.takes("partner") else one.stage, one.stage.capitalize())
        groups.setdefault(title, {})[one.__name__] = sentence_of(one)
    return groups


def _shrunk(pixels: np.ndarray, side: int) -> Image.Image:
    image = Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels)
    image.thumbnail((side, side))
    return image


class StepMenu:
    def __init__(self, session: Session, place: PickerPlace) -> None:
        self._session, self._place = session, place
        self._pictured: Sample | None = None
        self._pictures: dict[type[Step], str] = {}

    def open(
        self, allows: Callable[[type[Step]], bool], add: Callable[[type[Step]], object]
    ) -> None:
        offered = {name: one for name, one in STEP_TYPES.items() if allows(one)}
        self._place.open(
            "Add a step",
            _grouped(offered.values()),
            lambda name: add(offered[name]),
            lambda name: self.picture(offered[name]),
        )

    def picture(self, step_type: type[Step]) -> str:
        """The step alone on the current sample, with draws so low that whatever can happen does."""
        with self._session.lock:
            sample, data = self._session.sample(), self._session.decoded
        if sample is not self._pictured:
            self._pictured, self._pictures = sample, {}
        pictures = self._pictures
        if step_type not in pictures:
            if step_type.stage in ("colour", "output") and not step_type.takes("partner"):
                sample = Sample(np.asarray(_shrunk(sample.image, LARGEST_COLOUR_SIDE)))
            result = preview(Pipeline([step_type.example()]), sample, data=data, extreme=0)[-1]
            assert result.display is not None
            encoded = io.BytesIO()
            _shrunk(result.display, THUMBNAIL_SIDE).convert("RGB").save(encoded, "JPEG", quality=88)
            digits = base64.b64encode(encoded.getvalue()).decode()
            pictures[step_type] = f"data:image/jpeg;base64,{digits}"
        return pictures[step_type]
