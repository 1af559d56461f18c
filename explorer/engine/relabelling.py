"""Applies only a pipeline's label steps, such as RemapLabels, to a mask."""

from __future__ import annotations

import numpy as np

from explorer.base.quiet import on_cpu
from explorer.engine.plan import make_plan, run_plan
from explorer.runtime.core.draws import start_draws
from explorer.runtime.core.rectangles import as_window
from explorer.steps.spec import PipelineSpec


@on_cpu
def relabel(
    pipeline: PipelineSpec, ids: np.ndarray, ignore_id: int, training: bool
) -> np.ndarray | None:
    """Returns the HxW ids after the label steps, or None if there is no such step."""
    plan = make_plan([step for step in pipeline.steps if step.stage == "labels"], training)
    if not plan:
        return None
    sample = {"size": ids.shape, "mask": ids, "ignore_id": ignore_id}
    *_, last = run_plan(plan, sample, pipeline.to_dict(), start_draws(0, 0, 0, training))
    return last.planes["mask"].source.read(as_window(last.view.visible)).numpy()[..., 0]
