"""Turns a sample and the stages of its preview into panes."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from explorer.base.wording import counted, printable
from explorer.data.dataset import Dataset
from explorer.data.kinds import PLANE_KINDS, held_by
from explorer.data.sample import Sample
from explorer.drawing.palette import Palette, css
from explorer.drawing.planes import further_planes, image_plane, kept_rows, object_ids
from explorer.drawing.shapes import count_points, shapes_of
from explorer.engine.preview import Stage
from explorer.steps.base import Step
from explorer.steps.settings import Table, settings_of
from explorer.ui.state.looks import Look
from explorer.ui.viewer.frames import BoxStyle, DrawnBoxes, PicturePane, Raster
from explorer.ui.viewer.source_window import source_window

FARTHEST_EDGE = 100_000
LONGEST_NAME = 48
VALUES_LISTED = 4
# The viewer sends a source again only if its arrays are others than before.
_sources: WeakKeyDictionary[Sample, tuple[object, dict[str, Raster]]] = WeakKeyDictionary()


def shape_of(array: np.ndarray) -> str:
    return f"{array.dtype.name} {list(array.shape)}"


def class_boxes(sample: Sample, palette: Palette, fates: Sequence[str] | None = None) -> DrawnBoxes:
    """Boxes in their classes' colours. Those that `fates` drops are dashed and say why."""

    def style(label: int, fate: str) -> BoxStyle:
        note = "" if fate == "kept" else f"dropped: {fate}"
        name = printable(palette.box_name(label))
        colour, faint = css(palette.box_colour(label)), sample.corners is not None
        return BoxStyle(name, colour, note, dashed=bool(note), faint=faint)

    labels = sample.labels.tolist()
    kinds = list(zip(labels, fates or ["kept"] * len(labels), strict=True))
    styles = {kind: style(*kind) for kind in set(kinds)}
    return DrawnBoxes(sample.boxes, [styles[kind] for kind in kinds])


def uniform_boxes(xyxy: np.ndarray, style: BoxStyle) -> DrawnBoxes:
    """Boxes that may be nonsense. Those with NaN are left out, and far edges are brought closer."""
    drawable = xyxy[~np.isnan(xyxy).any(axis=1)].clip(-FARTHEST_EDGE, FARTHEST_EDGE)
    return DrawnBoxes(drawable, [style] * len(drawable))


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
    label = sample.label if sample.soft_label is None else sample.soft_label
    return [] if label is None else [f"label {palette.label_name(label)}"]


def _in_words(value: Any) -> str:
    if isinstance(value, tuple):
        listed = [*map(_in_words, value[:VALUES_LISTED]), *["…"][: len(value) > VALUES_LISTED]]
        return f"({', '.join(listed)})"
    if isinstance(value, float):
        return f"{round(value, 0 if abs(value) >= 100 else 3) + 0:g}"
    return ("no", "yes")[value] if isinstance(value, bool) else str(value)


def _draws_in_words(step: Step, values: Mapping[str, Any]) -> list[str]:
    """One fact for the step, such as "Gamma: gamma 1.2", and one for each step within it."""
    words = [
        f"{name.replace('_', ' ')} {_in_words(value)}"
        for name, value in values.items()
        if name not in ("happened", "steps")
    ]
    if not words and "happened" in values:
        words = ["applied" if values["happened"] else "skipped"]
    facts = [printable(f"{type(step).__name__}: {', '.join(words)}")] if words else []
    for inner in step.inner_steps():
        facts += _draws_in_words(inner, values.get("steps", {}).get(inner.key, {}))
    return facts


def choices_made(stages: Sequence[Stage]) -> list[str]:
    """What each step drew, in words."""
    return [fact for one in stages if one.step for fact in _draws_in_words(one.step, one.draws)]


def source_title(sample: Sample) -> str:
    """The end of a long path says more than its start."""
    name = printable(sample.name) or f"sample {sample.index}"
    return f"Source: {name if len(name) <= LONGEST_NAME else '…' + name[-LONGEST_NAME:]}"


def _further_pictures(sample: Sample, look: Look, stage: Stage | None = None) -> dict[str, Raster]:
    source = None
    if stage is not None and held_by(sample, PLANE_KINDS):
        source = look.data[look.data.position_of_index(sample.index) or 0]
    pictures = {}
    for plane in further_planes(sample, source, stage.levels if stage else None, look.bands):
        padding = None
        if stage is not None and stage.padding is not None and stage.padding.any():
            zoom = len(plane.display) // len(stage.padding)
            padding = stage.padding.repeat(zoom, 0).repeat(zoom, 1)
        pictures[plane.name] = Raster(plane.display, plane.values, None, padding, scale=plane.scale)
    return pictures


def _source_pictures(sample: Sample, look: Look) -> dict[str, Raster]:
    """Returns the image under the key "", and each map and paired image under its name."""
    if sample not in _sources or _sources[sample][0] != look.bands:
        image = Raster(
            image_plane("", sample.image, sample.value_range, bands=look.bands).display,
            sample.image,
            sample.mask,
            palette=Palette.of(look.data),
            ignore_id=look.data.ignore_id,
            objects=object_ids(sample),
            object_masks=sample.object_masks,
        )
        pictures = {"": image, **_further_pictures(sample, look)}
        for picture in pictures.values():
            if picture.display is not picture.values:
                picture.display.setflags(write=False)
        _sources[sample] = look.bands, pictures
    return _sources[sample][1]


def without_masks(picture: Raster) -> Raster:
    return replace(picture, mask=None, objects=None, object_masks=None)


def source_picture(sample: Sample, look: Look) -> Raster:
    return _source_pictures(sample, look)[""]


def source_panes(sample: Sample, stages: Sequence[Stage], look: Look) -> list[PicturePane]:
    """The sample as loaded, with the window that the result shows and what it lost."""
    pictures, window = dict(_source_pictures(sample, look)), source_window(stages)
    image, count = pictures.pop(""), len(sample.boxes)
    fates = stages[-1].fates[:count]
    if is_tiled := stages[-1].tile_count > 1:  # what this tile lacks, another has
        fates = ["kept" if fate == "no area left" else fate for fate in fates]
    facts = [shape_of(sample.image), *_label(sample, image.palette)]
    if look.data.has_boxes:
        facts.append(counted(len(fates), "box", "boxes"))
        dropped = Counter(fate for fate in fates if fate != "kept")
        facts += [f"{number} dropped: {fate}" for fate, number in dropped.items()]
    if points := count_points(sample):
        left = (stages[-1].columns["keypoints"][kept_rows(fates), :, 2] > 0).sum()
        lost = 0 if is_tiled else points - left
        facts.append(counted(points, "point") + (f", {lost} lost" if lost > 0 else ""))
    first = PicturePane(
        source_title(sample),
        image,
        " · ".join(facts),
        class_boxes(sample, image.palette, fates),
        shapes_of(sample, image.palette, look.shift, fates),
        window=window,
        is_source=True,
    )
    return [first] + [
        PicturePane(
            f"Source: {name}",
            picture,
            shape_of(picture.values),
            window=None if window is None else window * (len(picture.values) / len(sample.image)),
            is_source=True,
        )
        for name, picture in pictures.items()
    ]


def _finished_pane(
    sample: Sample, levels: np.ndarray, stage: Stage | None, palette: Palette, look: Look
) -> PicturePane:
    """The pane of a result, or of one of its views. Only the first view has a `stage`."""
    rows = None if stage is None else kept_rows(stage.fates)
    picture = Raster(
        image_plane("", sample.image, None, levels, look.bands).display,
        sample.image,
        sample.mask,
        None if stage is None else stage.padding,
        palette,
        sample.ignore_id,
        object_ids(sample, rows),
        sample.object_masks,
        object_rows=rows,
    )
    names = ["image", "mask", "boxes", "labels"] if look.data.has_boxes else ["image", "mask"]
    arrays = {n: getattr(sample, n) for n in [*names, "keypoints", "corners", "object_masks"]}
    facts = [f"{name} {shape_of(array)}" for name, array in arrays.items() if array is not None]
    caption = " · ".join([*facts, *_label(sample, palette)])
    shapes = shapes_of(sample, palette, look.shift)
    return PicturePane("", picture, caption, class_boxes(sample, palette), shapes)


def _with_draws(pane: PicturePane, stages: Sequence[Stage]) -> PicturePane:
    drawn = choices_made(stages)
    return replace(pane, caption=" · ".join([*drawn, pane.caption]), drawn=drawn)


def result_pane(stages: Sequence[Stage], look: Look, title: str, **changes: Any) -> PicturePane:
    """The image of the last of the stages, with its shapes and dtypes."""
    stage, palette = stages[-1], _palette_after(stages, look.data)
    assert stage.sample is not None
    pane = _finished_pane(stage.sample, stage.levels["image"], stage, palette, look)
    return replace(_with_draws(pane, stages), **{"title": title, **changes})


def result_panes(stages: Sequence[Stage], look: Look, title: str) -> list[PicturePane]:
    """The result's image or its views, and then its pairs and maps."""
    stage = stages[-1]
    assert stage.sample is not None
    views = list(stage.sample.views.items())
    panes = [result_pane(stages, look, f"{title}, {views[0][0]}" if views else title)]
    for name, view in views[1:]:
        levels, palette = stage.levels[f"views/{name}"], panes[0].picture.palette
        own = [replace(one, draws=view.draws.get(one.step.key, {})) for one in stages if one.step]
        pane = _finished_pane(view, levels, None, palette, look)
        panes.append(replace(_with_draws(pane, own), title=name))
    for name, picture in _further_pictures(stage.sample, look, stage).items():
        panes.append(PicturePane(name, picture, shape_of(picture.values)))
    return panes
