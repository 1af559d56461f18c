"""One sample's histograms before and after the colour steps, with the pipeline's curves."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING
from weakref import WeakKeyDictionary, ref

import numpy as np
from PIL import Image, ImageChops

from explorer.data.sample import Sample
from explorer.diagnostics.tone.curves import tone_curves
from explorer.diagnostics.tone.measures import Histogram, ToneMeasures
from explorer.drawing import markup
from explorer.drawing.markup import percent
from explorer.engine.preview import Stage, preview
from explorer.pipeline import Pipeline
from explorer.steps.base import Step, walk
from explorer.steps.choosing import Views
from explorer.steps.colour import Gamma

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from explorer.data.dataset import Dataset


class ToneReport(ToneMeasures):
    def figure(self) -> Figure:
        from explorer.diagnostics.tone.figure import tone_figure

        return tone_figure(self)

    def _repr_png_(self) -> bytes:
        from explorer.drawing.figures import png_of

        return png_of(self.figure())

    def save(self, path: str | os.PathLike[str], *, overwrite: bool = False) -> Path:
        """Writes the figure as a PNG."""
        return markup.save_png(path, self._repr_png_, overwrite)

    def __repr__(self) -> str:
        before, after, curves = self.before, self.after, self.curves
        left_out = f", leaving out {', '.join(curves.left_out)}" if curves.left_out else ""
        return (
            f"Gray 128 becomes {curves.low[128]:.0f} to {curves.high[128]:.0f}{left_out}. "
            f"Clipped at 0: {percent(before.black)} of the pixels before, {percent(after.black)} "
            f"after. At 255: {percent(before.white)} before, {percent(after.white)} after."
        )


# A colour slider leaves the geometry alone, so a read-only sample is not rendered again for it.
_last_before: WeakKeyDictionary[Sample, tuple[object, Histogram]] = WeakKeyDictionary()


def histogram(stage: Stage) -> Histogram:
    assert stage.display is not None and stage.padding is not None
    real = Image.fromarray(~stage.padding) if stage.padding.any() else None
    pixels = stage.display
    bands = Image.fromarray(pixels if pixels.shape[2] == 3 else pixels[..., 0]).split()
    counts = np.array([band.histogram(real) for band in bands])
    darkest = brightest = bands[0]
    for band in bands[1:]:
        darkest, brightest = ImageChops.darker(darkest, band), ImageChops.lighter(brightest, band)
    total = max(int(counts[0].sum()), 1)
    return Histogram(
        counts, darkest.histogram(real)[0] / total, brightest.histogram(real)[255] / total
    )


def _changes_content(step: Step) -> bool:
    return step.stage in ("labels", "geometry") or step.takes("partner")


def _without_colour(step: Step) -> Step:
    """Makes the colour steps within a step idle. They keep their places in any choice."""
    if not any(map(_changes_content, walk([step]))):
        return Gamma(1, 1, probability=0, key=step.key, enabled=step.enabled)
    inner = step.inner_steps()
    if isinstance(step, Views):  # the histograms are those of the first
        inner = [view for view in inner if view.enabled][:1]
    return replace(step, steps=tuple(map(_without_colour, inner))) if inner else step  # type: ignore[call-arg]


def tone_report(
    pipeline: Pipeline,
    sample: Sample,
    *,
    seed: int | None = None,
    epoch: int = 0,
    training: bool = True,
    data: Dataset | None = None,
    stages: Sequence[Stage] | None = None,
    extreme: float | None = None,
    tile: int = 0,
) -> ToneReport:
    """Returns the pipeline's tone curves, and one sample's histograms before and after.

    Pass a preview of the same draw as `stages` to save running it again. With `Views`, the
    report is of the first view.
    """

    def stages_of(steps: Pipeline) -> list[Stage]:
        return preview(
            steps,
            sample,
            seed=seed,
            epoch=epoch,
            training=training,
            data=data,
            extreme=extreme,
            tile=tile,
        )

    stages = stages_of(pipeline) if stages is None else stages
    curves, after = tone_curves(pipeline, training), histogram(stages[-1])
    if not any(stage.step and stage.step.stage in ("colour", "choice") for stage in stages):
        return ToneReport(curves, after, after)
    # Mixing steps stay: "before" is the same picture, with the colours that its sources had.
    ran = [stage.step for stage in stages if stage.step]
    steps = [_without_colour(step) for step in ran if any(map(_changes_content, walk([step])))]
    if steps == ran[: len(steps)] and stages[len(steps)].display is not None:
        return ToneReport(curves, histogram(stages[len(steps)]), after)
    geometry = replace(pipeline, steps=steps)
    draw = (geometry, seed, epoch, training, extreme, tile, sample.index, data and ref(data))
    if sample.image.flags.writeable or _last_before.get(sample, (None,))[0] != draw:
        _last_before[sample] = draw, histogram(stages_of(geometry)[-1])
    return ToneReport(curves, _last_before[sample][1], after)
