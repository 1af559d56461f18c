"""Views of one draw: beside its source, step by step, and beside a pinned pipeline's."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from explorer.base.wording import counted
from explorer.engine.preview import Stage
from explorer.pipeline import Pipeline
from explorer.ui.state.differences import differences
from explorer.ui.state.drafts import SEED_AND_LOADER
from explorer.ui.state.session import Draw
from explorer.ui.viewer.frames import Frame
from explorer.ui.viewer.panes import choices_made, result_pane, result_panes, shape_of, source_panes
from explorer.ui.viewer.tile_grid import tile_at, tile_outlines
from explorer.ui.views.base import BaseView
from explorer.ui.views.predictions import Predictions
from explorer.ui.widgets import parts


def draw_name(draw: Draw) -> str:
    if not draw.training:
        return "evaluation"
    if draw.extreme is None:
        return f"epoch {draw.epoch}"
    return {0: "every draw at its lowest", 1: "every draw at its highest"}.get(
        draw.extreme,  # type: ignore[call-overload]
        "every draw in the middle",
    )


def with_tile(title: str, draw: Draw, stages: Sequence[Stage]) -> str:
    """Says so if the picture is only one tile of its sample."""
    count = stages[-1].tile_count
    return title if count == 1 else f"{title}, tile {draw.tile % count}"


def result_title(draw: Draw, stages: Sequence[Stage]) -> str:
    return with_tile(f"Result: {draw_name(draw)}", draw, stages)


class PreviewView(BaseView):
    title = "Preview"
    help = "The source and the result, side by side"

    def build(self) -> None:
        self._predictions = Predictions(self.session)
        self._truth = Frame()

    def close(self) -> None:
        self._predictions.close()

    def with_prediction(self) -> Frame:
        """The last frame again, with what the model has said since."""
        return self._predictions.added_to(self._truth)

    def frame(self) -> Frame:
        session = self.session
        stages = session.stages()
        sources = source_panes(session.sample(), stages, session.look)
        title, count = result_title(session.draw, stages), stages[-1].tile_count
        if (grid := tile_outlines(stages)) is not None:
            sources[0] = replace(
                sources[0],
                caption=f"{sources[0].caption} · {counted(count, 'tile')}: click one",
                grid=grid,
                on_point=lambda x, y: session.go(tile=tile_at(grid, x, y)),
            )
        results = result_panes(stages, session.look, title)
        self._truth = Frame(sources + results, together=math.gcd(len(sources), len(results)))
        self._predictions.ask(stages, sources[0], results[0])
        return self.with_prediction()


class StripView(BaseView):
    title = "Step strip"
    help = "The sample after each step, with its shape, dtype and value range"

    def frame(self) -> Frame:
        session = self.session
        # Precision touches only the finished image, so the steps are shown without it.
        stages = session.stages(pipeline=replace(session.pipeline, precision="float32"), strip=True)
        source = source_panes(session.sample(), stages, session.look)[0]
        panes = [replace(source, title="Source", is_source=False)]
        for count, stage in enumerate(stages[1:], 1):
            title = with_tile(f"{count}. {type(stage.step).__name__}", session.draw, [stage])
            panes.append(result_pane(stages[: count + 1], session.look, title))
        if session.pipeline.precision != "float32" or len(stages) == 1:
            title = f"Output: {session.pipeline.precision}"
            panes.append(result_pane(session.stages(), session.look, title))
        for place, pane in enumerate(panes):
            values = pane.picture.values
            numbers = values if values.dtype.kind in "iu" else values.astype(np.float32, copy=False)
            facts = [shape_of(values), f"{numbers.min():.4g} to {numbers.max():.4g}"]
            if session.data.has_boxes:
                facts.append(counted(len(pane.boxes.xyxy), "box", "boxes"))
            facts += choices_made(stages[place : place + 1])
            panes[place] = replace(pane, caption=" · ".join(facts))
        return Frame(panes)


class CompareView(BaseView):
    title = "Compare"
    help = "A pinned pipeline beside the current one, on the same draws"

    def build(self) -> None:
        self._pinned = self.session.pipeline
        self.controls = parts.row(
            parts.button(
                "Pin current", "Compare with the pipeline as it is", self._pin, "thumbtack"
            ),
            parts.button("Back to pinned", "Take its steps and output", self._go_back, "reply"),
        )

    def _pin(self) -> None:
        self._pinned = self.session.pipeline
        self.session.changed()

    def _as_pinned(self) -> Pipeline:
        """The seed and the loader are no part of the comparison, and stay as they are."""
        current = self.session.pipeline.settings()
        return replace(self._pinned, **{name: current[name] for name in SEED_AND_LOADER})

    def _go_back(self) -> None:
        self.session.adopt(self.session.work.with_pipeline(self._pinned, SEED_AND_LOADER))

    def frame(self) -> Frame:
        session = self.session
        changes = "; ".join(differences(self._as_pinned(), session.pipeline))
        sides = {"Pinned": session.stages(pipeline=self._pinned), "Current": session.stages()}
        pinned, current = (
            result_panes(stages, session.look, with_tile(title, session.draw, stages))
            for title, stages in sides.items()
        )
        return Frame(
            pinned + current,
            f"Since pinning: {changes}." if changes else "Pinned. Change a setting to compare.",
            together=math.gcd(len(pinned), len(current)),
        )
