"""Reads and scores a model's outputs: for a class, several classes, a number, masks or boxes."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from scipy.special import expit, softmax

from explorer.base.errors import ExplorerError
from explorer.base.quiet import on_cpu, tf
from explorer.data.dataset import Dataset
from explorer.diagnostics.model import metrics
from explorer.diagnostics.model.metrics import Detections
from explorer.drawing.masks import output_palette
from explorer.runtime.targets.box_formats import to_xyxy
from explorer.steps.spec import PipelineSpec

Size = tuple[int, int]
# A score is at chance level if it has come less than this share of the way from there to 1.
LEAST_SKILL = 0.05
_BOX_KEYS = (("boxes",), ("scores", "confidence"), ("labels", "classes"))


def as_array(values: Any) -> np.ndarray:
    """Converts a tensor of any library. Floats become float32."""
    if hasattr(values, "detach"):
        values = values.detach().cpu()
    array = np.asarray(values)
    if array.dtype.kind in "OSU":
        raise ExplorerError(f"The model gave {values!r:.60}. It has to give an array of scores.")
    array = array if array.dtype.kind in "biu" else array.astype(np.float32, copy=False)
    if np.isnan(array).any():
        raise ExplorerError(
            "The model gave NaN. Check its weights, and that it was trained on this pipeline's "
            "precision and normalisation."
        )
    return array


def _only_output(outputs: Any) -> Any:
    if isinstance(outputs, Mapping) and (len(outputs) == 1 or "logits" in outputs):
        return outputs.get("logits", next(iter(outputs.values())))
    is_wrapped = isinstance(outputs, list | tuple) and len(outputs) == 1 and np.ndim(outputs[0]) > 1
    return outputs[0] if is_wrapped else outputs


class Task:
    """One model's outputs, for one of the data's targets."""

    target: str  # its key in a batch
    metric_name: str

    def __init__(self, pipeline: PipelineSpec, data: Dataset) -> None:
        self.pipeline, self.classes = pipeline, len(data.classes)
        self.are_logits = False  # true from the first score outside 0 to 1 on

    def read(self, outputs: Any, count: int, size: Size, padded: Size) -> Sequence[Any]:
        """Checks the outputs for `count` images, and returns a prediction for each.

        The images have `size`, and the model got them `padded` at the bottom and right.
        """
        raise NotImplementedError

    def decide(self, prediction: Any) -> Any:
        """Turns a prediction into what a metric gets, once its tiles have been merged."""
        return prediction

    def tally(self, truth: Any, decided: Any) -> Any:
        """What `score` needs to know of one sample."""
        return truth, decided

    def score(self, tallies: Sequence[Any]) -> float:
        raise NotImplementedError

    def chance(self, tallies: Sequence[Any]) -> float:
        """The score of these predictions if they had nothing to do with the images."""
        return 0.0

    def is_at_chance(self, tallies: Sequence[Any]) -> bool:
        score, chance = self.score(tallies), self.chance(tallies)
        luck = 0.0
        if self.target == "label":
            luck = 1.96 * np.sqrt(chance * (1 - chance) / len(tallies))
        return bool(score < min(chance + max(LEAST_SKILL * (1 - chance), luck), 1))

    def rightness(self, tally: Any) -> float:
        """From 0 to 1, for one sample. NaN if there is nothing to get right."""
        return self.score([tally])

    def _scores(self, outputs: Any) -> np.ndarray:
        scores = as_array(_only_output(outputs))
        if scores.dtype.kind == "f" and not self.are_logits and scores.size:
            self.are_logits = bool(scores.min() < -1e-3 or scores.max() > 1 + 1e-3)
        return scores

    def _is_positive(self, scores: np.ndarray) -> np.ndarray:
        return scores > (0 if self.are_logits else 0.5)

    def _check_ids(self, ids: np.ndarray) -> None:
        if ids.size and (ids.min() < 0 or ids.max() >= self.classes):
            raise ExplorerError(
                f"The model gave class {ids.min() if ids.min() < 0 else ids.max()}, and the data "
                f"has the classes 0 to {self.classes - 1}. {_OTHER_CLASSES}"
            )


_OTHER_CLASSES = (
    "If it was trained on other classes, load the data with classes= as it was trained, or wrap "
    "the model in a function that gives these."
)


def _wrong_shape(shape: tuple[int, ...], wanted: str) -> ExplorerError:
    return ExplorerError(f"The model gave shape {shape}. Expected {wanted}. {_OTHER_CLASSES}")


class OneClass(Task):
    target, metric_name = "label", "accuracy"

    def read(self, outputs: Any, count: int, size: Size, padded: Size) -> Sequence[Any]:
        scores = self._scores(outputs)
        if scores.dtype.kind != "f" and scores.shape in ((count,), (count, 1)):
            ids = scores.astype(int).ravel()
            self._check_ids(ids)
            return list((ids[:, None] == np.arange(self.classes)).astype(np.float32))
        allowed = [(count, self.classes), *([(count,), (count, 1)] if self.classes == 2 else [])]
        if scores.shape not in allowed:
            raise _wrong_shape(
                scores.shape, f"{allowed[0]}: a score for each of the {self.classes} classes"
            )
        return list(scores.reshape(count, -1))

    def labels(self, scores: np.ndarray) -> np.ndarray:
        has_one_output = scores.shape[-1] < self.classes
        return (
            self._is_positive(scores[..., 0]).astype(int) if has_one_output else scores.argmax(-1)
        )

    def probabilities(self, scores: np.ndarray) -> np.ndarray:
        if len(scores) < self.classes:
            second = expit(scores) if self.are_logits else scores
            return np.concatenate([1 - second, second])
        return softmax(scores) if self.are_logits else scores

    def score(self, tallies: Sequence[Any]) -> float:
        truth, scores = _stacked(tallies)
        return float(np.mean(truth == self.labels(scores)))

    def chance(self, tallies: Sequence[Any]) -> float:
        truth, scores = _stacked(tallies)
        true, said = (np.bincount(x, minlength=self.classes) for x in (truth, self.labels(scores)))
        return float(true @ said / len(truth) ** 2)


def _stacked(tallies: Sequence[Any]) -> list[np.ndarray]:
    return [np.array(column) for column in zip(*tallies, strict=True)]


class SeveralClasses(Task):
    target, metric_name = "label", "mean AP"

    def read(self, outputs: Any, count: int, size: Size, padded: Size) -> Sequence[Any]:
        scores, wanted = self._scores(outputs), (count, self.classes)
        if scores.shape != wanted:
            raise _wrong_shape(
                scores.shape, f"{wanted}: a score for each of the {self.classes} classes"
            )
        return list(scores.astype(np.float32))

    def probabilities(self, scores: np.ndarray) -> np.ndarray:
        return expit(scores) if self.are_logits else scores

    def score(self, tallies: Sequence[Any]) -> float:
        return metrics.label_precision(*_stacked(tallies))

    def chance(self, tallies: Sequence[Any]) -> float:
        # A rare class has an AP well above its share by luck, so the scores are really dealt anew.
        truth, scores = _stacked(tallies)
        dealt = (np.roll(scores, shift, 0) for shift in range(1, min(max(len(scores), 2), 9)))
        return float(np.mean([metrics.label_precision(truth, other) for other in dealt]))

    def rightness(self, tally: Any) -> float:
        return float(np.array_equal(tally[0] > 0.5, self._is_positive(tally[1])))


class Number(Task):
    target, metric_name = "label", "R²"

    def read(self, outputs: Any, count: int, size: Size, padded: Size) -> Sequence[Any]:
        numbers = self._scores(outputs)
        if numbers.shape not in ((count,), (count, 1)):
            raise ExplorerError(
                f"The model gave shape {numbers.shape}. Expected {(count,)}, since each image's "
                "label is one number."
            )
        return list(numbers.ravel())

    def probabilities(self, scores: np.ndarray) -> np.ndarray:
        return scores

    def score(self, tallies: Sequence[Any]) -> float:
        truth, numbers = _stacked(tallies)
        return float(1 - np.mean((truth - numbers) ** 2) / truth.var()) if truth.var() else np.nan


class Masks(Task):
    """A prediction is HxWxC scores, or HxWx1 ids."""

    target, metric_name = "mask", "mean IoU"

    def __init__(self, pipeline: PipelineSpec, data: Dataset) -> None:
        super().__init__(pipeline, data)
        ignore_id = data.ignore_id if pipeline.ignore_id is None else pipeline.ignore_id
        # In a binary mask the ignore id, 0, is the background class too.
        self.ignored = ignore_id or None
        ids = output_palette(pipeline, data, training=False).mask_classes.keys() - {self.ignored}
        self.classes = max([*ids, 1]) + 1

    @on_cpu
    def read(self, outputs: Any, count: int, size: Size, padded: Size) -> Sequence[Any]:
        given = self._scores(outputs)
        depths = {self.classes, self.classes + (self.ignored == self.classes)}
        if given.dtype.kind != "f":
            depths = {1}
        elif self.classes == 2:
            depths.add(1)
        ways = [given[..., None]] if given.ndim == 3 else []
        if given.ndim == 4:
            ways = [given, given.transpose(0, 2, 3, 1)][
                :: -1 if self.pipeline.channels_first else 1
            ]

        def fits(way: np.ndarray) -> bool:
            across, down = padded[1] / max(way.shape[2], 1), padded[0] / max(way.shape[1], 1)
            is_whole = across == down and not max(down, 1 / down) % 1
            return len(way) == count and way.shape[3] in depths and is_whole

        if (scores := next(filter(fits, ways), None)) is None:
            raise _wrong_shape(
                given.shape,
                f"{(count, *padded, self.classes)}: a score for each of the {self.classes} classes "
                "at each pixel, or on a grid that is a whole number of times coarser",
            )
        if scores.dtype.kind != "f":
            self._check_ids(scores := scores.astype(np.int32))
        if scores.shape[1:3] != padded:
            method = "bilinear" if scores.dtype.kind == "f" else "nearest"
            scores = tf.image.resize(scores, padded, method).numpy()
        return list(scores[:, : size[0], : size[1], : self.classes])

    def decide(self, prediction: np.ndarray) -> np.ndarray:
        if prediction.shape[2] > 1:
            return prediction.argmax(2).astype(np.int32)
        is_score = prediction.dtype.kind == "f"
        return (self._is_positive(prediction) if is_score else prediction)[..., 0].astype(np.int32)

    def tally(self, truth: np.ndarray, decided: np.ndarray) -> np.ndarray:
        if truth.max() >= self.classes:
            raise ExplorerError(
                f"A mask holds the id {truth.max()}, and the classes go up to {self.classes - 1}. "
                "Name all classes when you load the data, or set the pipeline's ignore_id."
            )
        return metrics.count_pixels(truth, decided, self.classes)

    def score(self, tallies: Sequence[Any]) -> float:
        return metrics.mean_iou(*np.sum(tallies, 0))

    def chance(self, tallies: Sequence[Any]) -> float:
        _, true, predicted = np.sum(tallies, 0).astype(float)
        return metrics.mean_iou(true * predicted / max(true.sum(), 1), true, predicted)


class Boxes(Task):
    target, metric_name = "boxes", "AP at 0.5"

    @on_cpu
    def read(self, outputs: Any, count: int, size: Size, padded: Size) -> Sequence[Any]:
        if isinstance(outputs, Mapping):
            outputs = [next((outputs[k] for k in keys if k in outputs), ()) for keys in _BOX_KEYS]
        parts = [[as_array(row) for row in part] if np.iterable(part) else [] for part in outputs]
        rows = list(zip(*parts, strict=True)) if set(map(len, parts)) == {count} else []
        if not rows or not all(
            scores.ndim == 1
            and labels.shape == scores.shape
            and (boxes.shape == (len(scores), 4) or boxes.size == scores.size == 0)
            for boxes, scores, labels in rows
        ):
            shapes = [(len(part), *part[0].shape) if part else () for part in parts]
            raise ExplorerError(
                f"The model gave shapes {shapes}. Expected (boxes, scores, labels) as "
                f"[{count}, N, 4], [{count}, N] and [{count}, N], with a label of -1 for padding."
            )
        boxes = np.concatenate([row[0].reshape(-1, 4) for row in rows])
        xyxy = to_xyxy(tf.constant(boxes), self.pipeline.box_format, size).numpy()
        ends, found = np.cumsum([len(row[1]) for row in rows]), []
        for own, (_, scores, labels) in zip(np.split(xyxy, ends[:-1]), rows, strict=True):
            if (labels % 1).any():
                raise ExplorerError(
                    "The model's labels are not whole numbers. Give (boxes, scores, labels), in "
                    "that order."
                )
            real = labels >= 0
            self._check_ids(labels[real])
            found.append(
                Detections(own[real], scores[real].astype("float32"), labels[real].astype("int32"))
            )
        return found

    def tally(self, truth: metrics.Objects, decided: Detections) -> metrics.Matches:
        return metrics.match_boxes(truth, decided)

    def score(self, tallies: Sequence[Any]) -> float:
        return metrics.box_precision(tallies)


LABEL_TASKS = {"class": OneClass, "classes": SeveralClasses, "number": Number}


def tasks_of(data: Dataset) -> dict[str, type[Task]]:
    """What the data can score a model on, by target. Raises if that is nothing."""
    found: dict[str, type[Task]] = {}
    if data.has_label:
        found["label"] = LABEL_TASKS[data.label_form]
    if data.has_masks and not data.has_instance_ids:
        found["mask"] = Masks
    if data.has_boxes:
        found["boxes"] = Boxes
    if not found:
        raise ExplorerError(
            "The data has no image labels, class masks or boxes, so there is nothing to score a "
            "model on. Load it with its annotations."
        )
    return found


def choose_task(outputs: Any, pipeline: PipelineSpec, data: Dataset) -> Task:
    """Tells by the form of a model's outputs which target it predicts."""
    tasks, only = tasks_of(data), _only_output(outputs)
    is_three = isinstance(outputs, tuple | list) and len(outputs) == 3
    if (isinstance(outputs, Mapping) and "boxes" in outputs) or (is_three and "boxes" in tasks):
        target = "boxes"
    elif isinstance(only, Mapping | tuple) or (isinstance(only, list) and _differ(only)):
        raise ExplorerError(
            f"The model gave {len(only)} outputs. Wrap it in a function that gives one array of "
            "scores, or (boxes, scores, labels) for data with boxes."
        )
    else:
        shape = as_array(only).shape
        target = "mask" if len(shape) > 2 else "label"
        if target not in tasks and "boxes" not in tasks:
            target = next(iter(tasks))  # whose own check says what it expects
        elif target not in tasks:
            raise ExplorerError(
                f"The model gave one array of shape {shape}, and the data has no {target}. For "
                "its boxes, give (boxes, scores, labels)."
            )
    if target not in tasks:
        raise ExplorerError(f"The model gave boxes, and the data has only {' and '.join(tasks)}.")
    return tasks[target](pipeline, data)


def _differ(parts: list[Any]) -> bool:
    return len({np.shape(part) for part in parts}) > 1
