"""A model's prediction for one preview, in a form that can be drawn."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from explorer.base.errors import ExplorerError
from explorer.data.dataset import Dataset
from explorer.data.sample import Sample
from explorer.diagnostics.model.metrics import Detections
from explorer.diagnostics.model.scoring import Caller, Model, merge_boxes, merge_masks
from explorer.engine.preview import Stage
from explorer.steps.base import walk
from explorer.steps.distorting import Elastic
from explorer.steps.spec import PipelineSpec

LEAST_SCORE = 0.3  # of a box that is drawn


@dataclass(frozen=True)
class Prediction:
    """One of `label`, `mask` and `detections` is set."""

    label: Any = None  # a probability for each class, or the number
    mask: np.ndarray | None = None  # HxW ids; on the source, -1 where the result shows nothing
    detections: Detections | None = None

    def sure_detections(self) -> Detections:
        assert self.detections is not None
        boxes, scores, _ = self.detections
        sure = (scores >= LEAST_SCORE) & (boxes[:, 2:] > boxes[:, :2]).all(1)
        return Detections(*(part[sure] for part in self.detections))

    def on(self, sample: Sample) -> Sample:
        """The sample's image with this prediction in place of its targets, for `overlay`."""
        targets: dict[str, Any] = {}
        if self.mask is not None:
            targets["mask"] = np.where(self.mask < 0, sample.ignore_id, self.mask)
        if self.detections is not None:
            boxes, _, labels = self.sure_detections()
            targets = {"boxes": boxes, "labels": labels}
        known: dict[str, Any] = {"value_range": sample.value_range, "ignore_id": sample.ignore_id}
        drawn = Sample(sample.image, name=sample.name, **known, **targets)
        drawn.label = self.label
        return drawn


def _bends_or_mixes(stage: Stage) -> bool:
    if stage.step is None or not stage.draws.get("happened", True):
        return False
    kinds = [type(step) for step in walk([stage.step])]
    ran = [kind for kind in kinds if kind is kinds[0] or kind.__name__ in stage.drawn]
    return any(kind is Elastic or kind.takes("partner") for kind in ran)


class Predictor:
    """Keep one for a model and its data: it learns from the outputs whether they are logits."""

    def __init__(self, model: Model, data: Dataset) -> None:
        self._model, self._data, self._are_logits = model, data, False

    def __call__(
        self, pipeline: PipelineSpec, stages: list[Stage]
    ) -> tuple[Prediction, Prediction | None]:
        """Takes what `preview` gave. Returns the prediction on the result, and on the source.

        For masks and boxes the second is None after a step has bent or mixed the image. Of an
        image's tiles it has only this one.
        """
        last, caller = stages[-1], Caller(pipeline, self._data, self._model)
        if last.sample is None:
            raise ExplorerError("The last stage has no picture. Pass all that preview gave.")
        image = last.sample.image
        (row,) = caller.predict([image.transpose(2, 0, 1) if pipeline.channels_first else image])
        task: Any = caller.task
        self._are_logits = task.are_logits = task.are_logits or self._are_logits
        if task.target == "label":
            return (same := Prediction(label=task.probabilities(row))), same
        sizes = {"size": last.size, "source_size": stages[0].size}
        geometry = {name: np.array([size], np.int32) for name, size in sizes.items()}
        geometry["matrix"] = last.matrix[None]
        leads_back = not any(map(_bends_or_mixes, stages))
        if task.target == "boxes":
            back = Prediction(detections=merge_boxes([row], geometry)) if leads_back else None
            return Prediction(detections=row), back
        ids = task.decide(row)
        if not leads_back:
            return Prediction(mask=ids), None
        return Prediction(mask=ids), Prediction(
            mask=merge_masks([ids[..., None]], geometry)[..., 0]
        )
