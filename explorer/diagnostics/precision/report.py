"""The precision report of one sample: made from a preview, shown as text, HTML or a picture."""

from __future__ import annotations

import os
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from explorer.base.errors import ExplorerError
from explorer.data.sample import Sample
from explorer.diagnostics.precision import replay as boxes_in
from explorer.diagnostics.precision.arithmetic import DTYPES, changed_ids
from explorer.diagnostics.precision.findings import FLAGS, Replay, StepError
from explorer.diagnostics.precision.measures import PrecisionMeasures
from explorer.diagnostics.precision.points import point_replays
from explorer.diagnostics.precision.replay import UNBOUNDED, Tracks, replay, step_matrices
from explorer.drawing import markup
from explorer.engine.preview import Stage, preview
from explorer.pipeline import Pipeline

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from explorer.data.dataset import Dataset


class PrecisionReport(PrecisionMeasures):
    def figure(self, table: bool = True) -> Figure:
        """The ghosts over the true boxes, and each dtype's worst box magnified."""
        from explorer.diagnostics.precision.figure import precision_figure

        return precision_figure(self, table)

    def save(self, path: str | os.PathLike[str], *, overwrite: bool = False) -> Path:
        """Writes the figure, with its table, as a PNG."""
        from explorer.drawing.figures import png_of

        return markup.save_png(path, lambda: png_of(self.figure()), overwrite)

    def __repr__(self) -> str:
        rows = [["dtype", "step", "error", "IoU", ""]]
        for one in self.replays.values():
            for place, step in enumerate(one.steps if len(self.boxes) else []):
                notes = ["first wrong", *step.flags] if place == one.first_wrong else step.flags
                figures = [f"{step.error:.2f} px", f"{step.iou:.3f}", ", ".join(notes)]
                rows.append([one.dtype if place == 0 else "", step.step, *figures])
            rows += [["", kind, "", "", str(points)] for kind, points in one.points.items()]
            rows += [[one.dtype, "ids", "", "", change] for change in one.changes]
        return f"{markup.text_table(rows)}\n{self.advice}" if len(rows) > 1 else self.advice

    def _repr_html_(self) -> str:
        from explorer.drawing.figures import png_of

        return markup.html_block(
            markup.html_image(png_of(self.figure(table=False)), "Ghost boxes over the true ones"),
            markup.html_table(*self.table()),
            markup.html_paragraph(self.advice, bold=True),
        )


def _tracks(stages: Sequence[Stage], rows: np.ndarray) -> tuple[Tracks, np.ndarray]:
    """Returns the tracks of the boxes in `rows`, and SxN booleans: whether each exists yet."""
    present = rows < np.array([len(stage.boxes) for stage in stages])[:, None]
    boxes = np.zeros((*present.shape, 4))
    for place in reversed(range(len(stages))):
        boxes[place] = boxes[min(place + 1, len(stages) - 1)]
        boxes[place, present[place]] = stages[place].boxes[rows[present[place]]]
    moves = np.concatenate([np.zeros_like(present[:1]), present[:-1]])
    matrices = step_matrices(np.stack([stage.matrix for stage in stages]))
    places = np.stack([stage.place for stage in stages])
    tracks = Tracks(
        boxes,
        np.where(moves[..., None, None], matrices[:, None], np.eye(3)),
        np.where(moves[..., None], places[:, None], UNBOUNDED),
        np.tile(stages[-1].size, (len(rows), 1)),
    )
    return tracks, present


def _ids_at_risk(ids: np.ndarray | None) -> np.ndarray:
    """Returns the ids that a cast might change, without repeats in a row. 0 to 255 are safe."""
    if ids is None or not ids.size or (ids.min() >= 0 and ids.max() <= 255):
        return np.zeros(0, np.int32)
    flat = ids.reshape(-1)
    return np.append(flat[1:][flat[1:] != flat[:-1]], flat[0])


def _replays(stages: Sequence[Stage], rows: np.ndarray, box_format: str) -> dict[str, Replay]:
    result = stages[-1].sample
    assert result is not None
    tracks, present = _tracks(stages, rows)
    truth, ghosts, overflowed = replay(tracks, box_format, DTYPES)
    names = ["source", *(type(stage.step).__name__ for stage in stages[1:])]
    points = point_replays(stages, rows, names)
    too_large = boxes_in.area_overflowed(ghosts, DTYPES)
    if len(truth) > len(names):
        names.append(f"to {box_format}")
        present = np.concatenate([present, present[-1:]])
        too_large[:, -1] &= not box_format.startswith("rel_")
    errors = np.where(present, boxes_in.distance(ghosts, truth), 0)
    ious = np.where(present, boxes_in.iou(ghosts, truth), 1)
    flags = {
        "nan": np.isnan(ghosts).any(-1),
        "overflowed": overflowed,
        "collapsed": boxes_in.collapsed(ghosts),
        "area_overflowed": too_large,
    }
    counts = [(flags[flag] & present).sum(-1).tolist() for flag in FLAGS]
    figures = [errors.max(-1, initial=0).tolist(), ious.min(-1, initial=1).tolist(), *counts]
    is_class = isinstance(result.label, int | np.integer)
    labels = np.append(result.labels, result.label) if is_class else result.labels
    labels_changed = changed_ids(DTYPES, _ids_at_risk(labels))
    mask_changed = changed_ids(DTYPES, _ids_at_risk(result.mask))
    return {
        dtype: Replay(
            dtype=dtype,
            boxes=ghosts[d, -1],
            errors=errors[d, -1],
            ious=ious[d, -1],
            nan=flags["nan"][d, -1],
            overflowed=overflowed[d, -1],
            collapsed=flags["collapsed"][d, -1],
            area_overflowed=too_large[d].any(0),
            steps=[StepError(*row) for row in zip(names, *(f[d] for f in figures), strict=True)],
            changed_labels=labels_changed[d],
            changed_mask_ids=mask_changed[d],
            points=points[dtype],
        )
        for d, dtype in enumerate(DTYPES)
    }


def precision_report(
    pipeline: Pipeline,
    sample: Sample,
    *,
    seed: int | None = None,
    epoch: int = 0,
    training: bool = True,
    data: Dataset | None = None,
    stages: Sequence[Stage] | None = None,
) -> PrecisionReport:
    """What float16, bfloat16, int32 and uint8 would do to this sample's boxes, points and ids.

    The pipeline itself never does any of it. Pass a preview as `stages` to save running it again.
    """
    if not isinstance(pipeline, Pipeline) or not isinstance(sample, Sample):
        raise ExplorerError(
            f"precision_report got a {type(pipeline).__name__} and a {type(sample).__name__}. "
            "Give a Pipeline and a Sample, such as data[0]. For your own layers, use ex.audit."
        )
    if stages is None:
        stages = preview(pipeline, sample, seed=seed, epoch=epoch, training=training, data=data)
    last = stages[-1]
    assert last.display is not None
    rows = np.flatnonzero([fate == "kept" for fate in last.fates])
    replays = _replays(stages, rows, pipeline.box_format)
    dtype = pipeline.precision.removeprefix("mixed_")
    if dtype not in replays:
        only_float16_harms = replays["bfloat16"].harmless and not replays["float16"].harmless
        dtype = "float16" if only_float16_harms else "bfloat16"
    return PrecisionReport(
        sample.name, last.display, last.boxes[rows], last.labels[rows], replays, dtype
    )
