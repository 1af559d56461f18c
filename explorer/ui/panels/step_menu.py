"""The picker of steps: their groups and sentences, and each one's effect on a sample."""

from __future__ import annotations

import base64
import inspect
import io
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any

import numpy as np
from PIL import Image

from explorer.data.dataset import Dataset
from explorer.data.sample import Sample
from explorer.engine.preview import preview
from explorer.pipeline import Pipeline
from explorer.steps import STEP_TYPES, Step
from explorer.steps.settings import settings_of
from explorer.ui.panels.step_aliases import aliases_of
from explorer.ui.state.session import Session
from explorer.ui.widgets.picker import PickerPlace, Thumbnail

_GROUPS = {
    "own": "Your own",
    "geometry": "Size and geometry",
    "colour": "Colour and detail",
    "choice": "Choices, groups and views",
    "mixing": "Mixing samples",
    "labels": "Mask ids",
    "output": "Normalisers, which come last",
}
TELLING_DRAW = 0.25  # away from the middle, where many steps change nothing
THUMBNAIL_SIDE = 192
LARGEST_COLOUR_SIDE = 640


def sentence_of(step_type: type[Step]) -> str:
    first_paragraph = inspect.cleandoc(step_type.__doc__ or "").partition("\n\n")[0]
    return " ".join(first_paragraph.replace("`", "").split())


def _grouped(step_types: Iterable[type[Step]]) -> dict[str, dict[str, str]]:
    groups: dict[str, dict[str, str]] = {title: {} for title in _GROUPS.values()}
    for one in step_types:
        group = "mixing" if one.takes("partner") else one.stage
        title = _GROUPS.get(group if one in STEP_TYPES.values() else "own", group.capitalize())
        groups.setdefault(title, {})[one.__name__] = sentence_of(one)
    return groups


def _shrunk(pixels: np.ndarray, side: int) -> Image.Image:
    image = Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels)
    image.thumbnail((side, side))
    return image


def _effect(step_type: type[Step], sample: Sample, data: Dataset) -> Thumbnail:
    """The step alone, made to happen, and the size that it gives if that is another."""
    step = step_type.example()
    if "probability" in settings_of(step):
        step = replace(step, probability=1)  # type: ignore[call-arg]
    if step.stage in ("colour", "output") and not step.takes("partner"):
        if sample.value_range is None:
            sample = Sample(np.asarray(_shrunk(sample.image, LARGEST_COLOUR_SIDE)))
        else:
            stride = -(-max(sample.image.shape[:2]) // LARGEST_COLOUR_SIDE)
            sample = Sample(sample.image[::stride, ::stride], value_range=sample.value_range)
    source, *_, result = preview(
        Pipeline([step]), sample, data=data, extreme=TELLING_DRAW, traced=False
    )
    assert result.display is not None
    encoded = io.BytesIO()
    _shrunk(result.display, THUMBNAIL_SIDE).convert("RGB").save(encoded, "JPEG", quality=88)
    return Thumbnail(
        f"data:image/jpeg;base64,{base64.b64encode(encoded.getvalue()).decode()}",
        "" if result.size == source.size else "{} by {}".format(*result.size),
    )


def _in_words(settings: dict[str, Any]) -> str:
    return ", ".join(f"{name.replace('_', ' ')} {value}" for name, value in settings.items())


class StepMenu:
    def __init__(self, session: Session, place: PickerPlace) -> None:
        self._session, self._place = session, place
        self._pictured: Sample | None = None
        self._pictures: dict[type[Step], Thumbnail] = {}

    def open(self, allows: Callable[[type[Step]], bool], add: Callable[[Step], object]) -> None:
        offered = {name: one for name, one in self._session.step_types.items() if allows(one)}
        aliases = {name: aliases_of(one) for name, one in offered.items()}
        meant = {
            alias: (offered[name], settings)
            for name, known in aliases.items()
            for alias, settings in known.items()
        }

        def choose(name: str) -> None:
            step_type, settings = (offered[name], {}) if name in offered else meant[name]
            add(replace(step_type.example(), **settings))

        self._place.open(
            "Add a step",
            _grouped(offered.values()),
            choose,
            lambda name: self.picture(offered[name]),
            {name: {a: _in_words(s) for a, s in known.items()} for name, known in aliases.items()},
        )

    def picture(self, step_type: type[Step]) -> Thumbnail:
        with self._session.lock:
            sample, data = self._session.sample(), self._session.decoded
        if sample is not self._pictured:
            self._pictured, self._pictures = sample, {}
        pictures = self._pictures
        if step_type not in pictures:
            pictures[step_type] = _effect(step_type, sample, data)
        return pictures[step_type]
