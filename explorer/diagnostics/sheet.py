"""A contact sheet: some samples, each beside what the pipeline makes of it."""

from __future__ import annotations

import os
import textwrap
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageOps

from explorer.base.errors import ExplorerError
from explorer.base.wording import counted
from explorer.data.dataset import Dataset
from explorer.data.sample import Sample
from explorer.drawing.lettering import PALE_INK, Key, caption, legend, png_bytes, stacked
from explorer.drawing.markup import save_png
from explorer.drawing.masks import output_palette
from explorer.drawing.palette import Palette
from explorer.drawing.shapes import count_points
from explorer.drawing.tiles import sample_tiles
from explorer.engine.preview import preview
from explorer.exporting.guarding import refuse_inside_data
from explorer.pipeline import Pipeline
from explorer.readers.loading import as_dataset

SAMPLES, EPOCHS = 8, 4
CELL, GAP = (280, 240), 10


def _facts(sample: Sample, data: Dataset) -> str:
    facts = ["{}x{}".format(*sample.image.shape)]
    if data.has_boxes:
        facts.append(counted(len(sample.boxes), "box", "boxes"))
    if data.keypoint_names:
        facts.append(counted(count_points(sample), "point"))
    if sample.label is not None:
        facts.append(Palette(data.classes).label_name(sample.label))
    return ", ".join(facts)


def _cell(pictures: list[tuple[str, Image.Image]], title: str, facts: str) -> Image.Image:
    """Stacks the captions and the image, and below them any views, paired images and maps."""
    parts = [caption(title, CELL[0]), caption(facts, CELL[0], 11, PALE_INK)]
    for name, picture in pictures:
        parts += [caption(name, CELL[0], 11, PALE_INK), picture] if name else [picture]
    return stacked(parts)


def draw_sheet(pipeline: Pipeline, data: Dataset, seed: int | None, training: bool) -> Image.Image:
    positions = np.linspace(0, len(data) - 1, min(len(data), SAMPLES)).round().astype(int).tolist()
    before, after = Palette.of(data), output_palette(pipeline, data, training)
    keys: list[Key] = []
    rows = []
    shift = 0.5 if pipeline.keypoints_at == "centers" else 0.0
    for position in positions:
        sample = data[position]
        pictures, found = sample_tiles(sample, before, CELL, shift=shift)
        name = f"{position}: {sample.name.rpartition('/')[2]}"
        cells = [_cell(pictures, name, _facts(sample, data))]
        keys += found
        for epoch in range(EPOCHS if training else 1):
            last = preview(pipeline, sample, seed=seed, epoch=epoch, training=training, data=data)[
                -1
            ]
            assert last.sample is not None
            pictures, found = sample_tiles(
                last.sample, after, CELL, stage=last, source=sample, shift=shift
            )
            title = f"epoch {epoch}" if training else "evaluation"
            cells.append(_cell(pictures, title, _facts(last.sample, data)))
            keys += found
        rows.append(stacked(cells, GAP, across=True))
    if not training:
        rows = [stacked(rows[at : at + 2], 3 * GAP, across=True) for at in range(0, len(rows), 2)]
    width = rows[0].width
    steps = " → ".join(type(step).__name__ for step in pipeline.steps if step.runs(training))
    title = (
        f"{steps or 'No steps'}. Seed {pipeline.seed if seed is None else seed}; "
        f"{len(positions)} of {counted(len(data), 'sample')}. Sizes are height x width."
    )
    heading = [caption(line, width, 14) for line in textwrap.wrap(title, width // 9)]
    return ImageOps.expand(stacked([*heading, legend(keys, width), *rows], GAP), GAP, "white")


def contact_sheet(
    pipeline: Pipeline,
    data: Any,
    path: str | os.PathLike[str],
    *,
    overwrite: bool = False,
    seed: int | None = None,
    training: bool = True,
) -> Path:
    """Writes a PNG of up to eight samples from across the data, each in its first four epochs.

    `seed` defaults to the pipeline's, which is 0 unless set.
    """
    if not isinstance(pipeline, Pipeline):
        raise ExplorerError(f"contact_sheet got {pipeline!r:.60}. Give an ex.Pipeline.")
    dataset = as_dataset(data)
    refuse_inside_data(Path(path).expanduser(), dataset)
    return save_png(
        path, lambda: png_bytes(draw_sheet(pipeline, dataset, seed, training)), overwrite
    )
