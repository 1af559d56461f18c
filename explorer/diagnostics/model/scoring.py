"""Calls a model on finished images, merges what it says of tiles, and scores that."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np

from explorer.base.errors import ExplorerError
from explorer.base.quiet import on_cpu, tf
from explorer.data.dataset import Dataset
from explorer.diagnostics.model.intervals import Score, jackknife
from explorer.diagnostics.model.metrics import Detections, Objects
from explorer.diagnostics.model.showing import IGNORED, PADDING, Shown, Tile
from explorer.diagnostics.model.tasks import OneClass, Task, choose_task, tasks_of
from explorer.drawing.fonts import shortened
from explorer.runtime.core.objects import FATES
from explorer.runtime.targets.merging import merge_tile_boxes, merge_tile_masks
from explorer.steps.spec import PipelineSpec

Model = Callable[[Any], Any]
Metric = Callable[[Any, Any], float]


def describe_error(error: BaseException) -> str:
    """An error's type and the start of its message. TensorFlow's begin with a stack of calls."""
    text = str(error).rpartition("\n\n")[2] if isinstance(error, tf.errors.OpError) else str(error)
    words = " ".join(text.replace("\x1b[1m", "").replace("\x1b[0m", "").split())
    return f"{type(error).__name__}: {shortened(words, 400)}"


def batch_function(model: Any) -> Model:
    if not callable(model):
        raise ExplorerError(
            f"model is {model!r:.60}. Give a Keras model, or a function of a batch of images."
        )
    # Unlike a call, this runs as a graph, and a detector then decodes its boxes.
    function: Model = getattr(model, "predict_on_batch", model)
    return function


class Caller:
    """Gives a model its images as an export would, and reads what comes back."""

    def __init__(self, pipeline: PipelineSpec, data: Dataset, model: Model) -> None:
        self._model = batch_function(model)
        tasks_of(data)
        self.pipeline, self.data = pipeline, data
        self.task: Task | None = None  # known from the first outputs on
        self.input = ""  # the first batch, in words

    def predict(self, images: Sequence[np.ndarray]) -> list[Any]:
        """A prediction for each finished image. Neighbours of one size share a batch."""
        found: list[Any] = []
        for _, group in groupby(images, np.shape):
            alike, most = list(group), self.pipeline.batch_size
            for start in range(0, len(alike), most):
                found += self._predict_batch(np.stack(alike[start : start + most]))
        return found

    def _predict_batch(self, batch: np.ndarray) -> Sequence[Any]:
        first, multiple = self.pipeline.channels_first, self.pipeline.pad_batch or 1
        height, width = batch.shape[2:] if first else batch.shape[1:3]
        below, right = -height % multiple, -width % multiple
        if below or right:
            sides = [(0, below), (0, right)]
            batch = np.pad(batch, [(0, 0), (0, 0), *sides] if first else [(0, 0), *sides, (0, 0)])
        if not self.input:
            low, high = float(batch.min()), float(batch.max())
            self.input = f"{batch.dtype} images from {low:.3g} to {high:.3g}"
        try:
            outputs = self._model(batch)
        except Exception as error:
            raise ExplorerError(
                f"The model raised {describe_error(error)} (on a NumPy batch of {batch.dtype}, "
                f"with shape {batch.shape})."
            ) from error
        self.task = self.task or choose_task(outputs, self.pipeline, self.data)
        return self.task.read(outputs, len(batch), (height, width), (height + below, width + right))


class Result(NamedTuple):
    """A model on one variant of the samples."""

    score: Score
    is_at_chance: bool
    rightness: dict[int, float]  # by position, from 0 to 1


class Scorer(Caller):
    def __init__(
        self, pipeline: PipelineSpec, data: Dataset, model: Model, metric: Metric | None
    ) -> None:
        super().__init__(pipeline, data, model)
        if metric is not None and not callable(metric):
            raise ExplorerError(
                f"metric is {metric!r:.60}. Give a function of the targets and the predictions."
            )
        self._metric = metric

    @property
    def is_accuracy(self) -> bool:
        return self._metric is None and isinstance(self.task, OneClass)

    @property
    def metric_name(self) -> str:
        if self._metric is None:
            return self.task.metric_name if self.task else "score"
        name = str(getattr(self._metric, "__name__", ""))
        return name if name.isidentifier() else "score"

    def score(self, samples: Iterable[Shown], tick: Callable[[], object]) -> Result:
        """`tick` is called after each batch."""
        tallies, pairs = {}, []
        for position, truth, decided in self._pairs(samples, tick):
            assert self.task is not None
            tallies[position] = self.task.tally(truth, decided)
            pairs += [(truth, decided)] if self._metric else []
        task, counted = self.task, list(tallies.values())
        if task is None or not counted:
            raise ExplorerError("No validation sample has a label. Give some that have.")
        score = jackknife(self._own_metric, pairs) if pairs else jackknife(task.score, counted)
        if not np.isfinite(score.value):
            raise ExplorerError(
                f"The {self.metric_name} is {score.value}: the validation samples hold nothing "
                "that it can score. Give more samples, or ones with labels."
            )
        rightness = {position: task.rightness(tally) for position, tally in tallies.items()}
        return Result(score, task.is_at_chance(counted), rightness)

    def _own_metric(self, pairs: Sequence[Any]) -> float:
        assert self._metric is not None and self.task is not None
        columns: list[Any] = [list(column) for column in zip(*pairs, strict=True)]
        if self.task.target != "boxes" and len({np.shape(truth) for truth in columns[0]}) == 1:
            columns = [np.stack(column) for column in columns]
        try:
            if hasattr(self._metric, "reset_state"):  # a Keras metric adds up all its calls
                self._metric.reset_state()
            return float(self._metric(*columns))
        except Exception as error:
            raise ExplorerError(
                f"The metric raised {describe_error(error)}. It has to give one number for the "
                "targets and the predictions of all samples."
            ) from error

    def _pairs(self, samples: Iterable[Shown], tick: Callable[[], object]) -> Iterator[Any]:
        """Yields each sample's position, truth and prediction."""
        for group in _in_batches(samples, self.pipeline.batch_size):
            rows = iter(self.predict([tile["image"] for one in group for tile in one.tiles]))
            assert self.task is not None
            for position, tiles in group:
                truth, prediction = self._whole(position, tiles, [next(rows) for _ in tiles])
                if truth is not None:
                    yield position, truth, self.task.decide(prediction)
            tick()

    def _whole(self, position: int, tiles: list[Tile], rows: list[Any]) -> tuple[Any, Any]:
        """One sample's truth and prediction: on the finished image, or on the source of tiles."""
        assert self.task is not None
        if self.task.target == "label":
            label: Any = self.data.records[position].label
            if isinstance(label, tuple):
                label = np.isin(np.arange(self.task.classes), label).astype(np.float32)
            return label, rows[0] if len(rows) == 1 else np.mean(rows, 0)
        geometry = _stack([tile["geometry"] for tile in tiles]) if "geometry" in tiles[0] else None
        if self.task.target == "boxes":
            found = rows[0] if geometry is None else merge_boxes(rows, geometry)
            return self._objects(position, tiles, geometry), found
        masks = [tile["mask"][..., None] for tile in tiles]
        if geometry is None:
            return masks[0][..., 0].clip(IGNORED), rows[0]
        truth = merge_masks(masks, geometry)[..., 0].clip(IGNORED)
        if rows[0].dtype.kind != "f" or min(mask.min() for mask in masks) > PADDING:
            return truth, merge_masks(rows, geometry)
        # One tile's padding may lie over what another shows, and must not enter their average.
        weighted = [
            np.concatenate([row, np.ones_like(mask, np.float32)], 2) * (mask != PADDING)
            for row, mask in zip(rows, masks, strict=True)
        ]
        merged = merge_masks(weighted, geometry)
        return truth, merged[..., :-1] / np.maximum(merged[..., -1:], 1e-6)

    def _objects(self, position: int, tiles: list[Tile], geometry: Any) -> Objects:
        """What the steps left of the objects. One that a filter drops counts like a crowd."""
        record, pieces = self.data.records[position], []
        for tile in tiles:
            rows = np.flatnonzero(tile["fates"] != FATES.index("no area left")).astype(np.int32)
            boxes = tile["boxes"][rows].astype(np.float32)
            pieces.append(Detections(boxes, np.ones(len(rows), np.float32), rows))
        # Merged as predictions are, since pieces that a warp has pulled apart cannot be joined.
        boxes, _, rows = pieces[0] if geometry is None else merge_boxes(pieces, geometry)
        is_dropped = np.all([tile["fates"] != 0 for tile in tiles], 0)
        crowd = record.flags.get("crowd", False) | is_dropped
        return Objects(boxes, record.labels[rows], crowd[rows])


def _in_batches(samples: Iterable[Shown], size: int) -> Iterator[list[Shown]]:
    group: list[Shown] = []
    for sample in samples:
        group.append(sample)
        if sum(len(one.tiles) for one in group) >= size:
            yield group
            group = []
    if group:
        yield group


def _stack(parts: Sequence[Any]) -> Any:
    return tf.nest.map_structure(lambda *leaves: np.stack(leaves), *parts)


_GEOMETRY = {
    "matrix": tf.TensorSpec([None, 3, 3], tf.float64),
    "size": tf.TensorSpec([None, 2], tf.int32),
    "source_size": tf.TensorSpec([None, 2], tf.int32),
    "tile": tf.TensorSpec([None], tf.int32),
}


@cache
def _mask_merger(dtype: str) -> Any:
    return tf.function(
        lambda masks, geometry: merge_tile_masks(masks, geometry, False, -1),
        input_signature=[tf.TensorSpec([None] * 4, dtype), _GEOMETRY],
        autograph=False,
    )


@cache
def _box_merger() -> Any:
    parts = [([None, None, 4], "float32"), ([None, None], "float32"), ([None, None], "int32")]
    return tf.function(
        lambda *found: merge_tile_boxes(*found, 0.5, "xyxy"),  # type: ignore[call-arg]
        input_signature=[*(tf.TensorSpec(*part) for part in parts), _GEOMETRY],
        autograph=False,
    )


def _numbered(geometry: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    return geometry | {"tile": np.arange(len(geometry["size"]), dtype=np.int32)}


@on_cpu
def merge_masks(masks: Sequence[np.ndarray], geometry: dict[str, np.ndarray]) -> np.ndarray:
    """The HxWxC masks of one image's tiles, on its source. What no tile shows is -1."""
    return _mask_merger(masks[0].dtype.name)(np.stack(masks), _numbered(geometry)).numpy()


@on_cpu
def merge_boxes(rows: Sequence[Detections], geometry: dict[str, np.ndarray]) -> Detections:
    """The detections in one image's tiles, on its source."""
    most = max(1, *(len(row.scores) for row in rows))

    def padded(part: np.ndarray) -> np.ndarray:
        return np.concatenate([part, np.full((most - len(part), *part.shape[1:]), -1, part.dtype)])

    parts = _stack([[padded(part) for part in row] for row in rows])
    return Detections(*(part.numpy() for part in _box_merger()(*parts, _numbered(geometry))))
