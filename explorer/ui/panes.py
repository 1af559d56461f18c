"""Turns a sample and the stages of its preview into panes."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from explorer.base.wording import counted, printable
from explorer.data.dataset import Dataset
from explorer.data.sample import Sample
from explorer.drawing.palette import Palette, css
from explorer.engine.preview import Stage
from explorer.steps.settings import Table, settings_of
from explorer.ui.frames import Boxes, BoxStyle, PicturePane, Raster
from explorer.ui.source_window import source_window

FARTHEST_EDGE = 100_000
LONGEST_NAME = 48


def shape_of(array: np.ndarray) -> str:
    return f"{array.dtype.name} {list(array.shape)}"


def class_boxes(
    xyxy: np.ndarray, labels: np.ndarray, palette: Palette, fates: Sequence[str] | None = None
) -> Boxes:
    """Boxes in their classes' colours. Those that `fates` drops are dashed and say why."""

    def style(label: int, fate: str) -> BoxStyle:
        note = "" if fate == "kept" else f"dropped: {fate}"
        name = printable(palette.box_name(label))
        return BoxStyle(name, css(palette.box_colour(label)), note, dashed=bool(note))

    kinds = list(zip(labels.tolist(), fates or ["kept"] * len(labels), strict=True))
    styles = {kind: style(*kind) for kind in set(kinds)}
    return Boxes(xyxy, [styles[kind] for kind in kinds])


def uniform_boxes(xyxy: np.ndarray, style: BoxStyle) -> Boxes:
    """Boxes that may be nonsense. Those with NaN are left out, and far edges are brought closer."""
    drawable = xyxy[~np.isnan(xyxy).any(axis=1)].clip(-FARTHEST_EDGE, FARTHEST_EDGE)
    return Boxes(drawable, [style] * len(drawable))


def _palette_after(stages: Sequence[Stage], data: Dataset) -> Palette:
    """Mask classes keep their names and colours when a step gives them other ids."""
    palette = Palette.of(data)
    for step in (stage.step for stage in stages):
        if step is not None and step.stage == "labels":
            for name, kind in settings_of(step).items():
                if isinstance(kind, Table):
                    palette = palette.remapped(getattr(step, name))
    return palette


def _label(sample: Sample, palette: Palette) -> list[str]:
    if sample.soft_label is not None:
        weights = sample.soft_label
        mixed = (
            f"{weights[i]:.2f} {palette.box_name(i)}" for i in np.flatnonzero(weights).tolist()
        )
        return [f"label {' + '.join(mixed)}"]
    return [] if sample.label is None else [f"label {palette.box_name(sample.label)}"]


def source_title(sample: Sample) -> str:
    """The end of a long path says more than its start."""
    name = printable(sample.name) or f"sample {sample.index}"
    return f"Source: {name if len(name) <= LONGEST_NAME else '…' + name[-LONGEST_NAME:]}"


def source_picture(sample: Sample, data: Dataset) -> Raster:
    return Raster(sample.image, sample.image, sample.mask, None, Palette.of(data), data.ignore_id)


def source_pane(sample: Sample, stages: Sequence[Stage], data: Dataset) -> PicturePane:
    """The sample as loaded, with the window that the result shows and the boxes that it lost."""
    picture = source_picture(sample, data)
    fates = stages[-1].fates[: len(sample.boxes)]
    facts = [shape_of(sample.image), *_label(sample, picture.palette)]
    if data.has_boxes:
        facts.append(counted(len(fates), "box", "boxes"))
        dropped = Counter(fate for fate in fates if fate != "kept")
        facts += [f"{count} dropped: {fate}" for fate, count in dropped.items()]
    return PicturePane(
        source_title(sample),
        picture,
        " · ".join(facts),
        class_boxes(sample.boxes, sample.labels, picture.palette, fates),
        window=source_window(stages),
        is_source=True,
    )


def result_pane(stages: Sequence[Stage], data: Dataset, title: str, **changes: Any) -> PicturePane:
    """The last of the stages, with its shapes and dtypes."""
    stage, palette = stages[-1], _palette_after(stages, data)
    sample = stage.sample
    assert sample is not None and stage.display is not None
    picture = Raster(
        stage.display, sample.image, sample.mask, stage.padding, palette, sample.ignore_id
    )
    facts = [f"image {shape_of(sample.image)}"]
    if sample.mask is not None:
        facts.append(f"mask {shape_of(sample.mask)}")
    if data.has_boxes:
        facts += [f"boxes {shape_of(sample.boxes)}", f"labels {shape_of(sample.labels)}"]
    caption = " · ".join([*facts, *_label(sample, palette)])
    pane = PicturePane(title, picture, caption, class_boxes(sample.boxes, sample.labels, palette))
    return replace(pane, **changes)
