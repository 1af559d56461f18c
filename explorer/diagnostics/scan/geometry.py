"""Runs a pipeline's own runtime functions on records, without their images.

Masks are offered to every step. TensorFlow prunes what no result depends on, so a mask is read
only where a step looks at it, or where the mask itself is asked for.
"""

from __future__ import annotations

import weakref
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from explorer.base.quiet import tf
from explorer.data.dataset import Dataset
from explorer.data.mask_pixels import mask_ids
from explorer.diagnostics.precision.replay import UNBOUNDED, Tracks, step_matrices
from explorer.engine.running import as_picture, calls_of, states
from explorer.pipeline import Pipeline
from explorer.runtime.core.draws import float64, start_draws
from explorer.runtime.core.output import canvas_mask, canvas_real, describe_geometry
from explorer.runtime.core.scene import Picture, Pixels, Scene, held, moved
from explorer.runtime.core.view import covered_pixels, on_canvas
from explorer.runtime.targets.boxes import as_xyxy, clipped, fates

# What is known of a sample. The pool is its split, from which partners come.
FACTS = ("position", "index", "height", "width", "pool_start", "pool_size", "box_count")


class Outcome(NamedTuple):
    """What becomes of B samples, and of the N boxes that are their own."""

    positions: np.ndarray  # B
    sizes: np.ndarray  # Bx2, of the output
    covered: np.ndarray  # B, the share of the output in the rectangle that the image covers
    boxes_out: np.ndarray  # B, with those of partners
    owners: np.ndarray  # N, from 0 to B - 1
    labels: np.ndarray
    visibility: np.ndarray
    fates: np.ndarray  # positions in FATES
    tracks: Tracks


class Cover(NamedTuple):
    """One sample's pixels, the image aside."""

    real: np.ndarray  # HxW booleans, false on padding
    mask_before: np.ndarray | None  # after the steps on labels
    mask_after: np.ndarray | None


def _blank(window: tf.Tensor, channels: int = 3) -> tf.Tensor:
    return tf.ones([window[2] - window[0], window[3] - window[1], channels], tf.uint8)


def _outline(state: Scene | Picture) -> Picture:
    """Where things lie between two steps. Unlike an output, this may have any size."""
    if isinstance(state, Picture):
        return state
    view, _, objects, about = state
    assert objects is not None
    place = covered_pixels(view)
    objects = clipped(objects, on_canvas(view, objects.boxes), place)
    about = moved(about, tf.linalg.diag(view.scale), view.offset)
    return Picture(None, None, None, place, view.size, objects, about)


def _from_python(method: Callable[..., Any], position: tf.Tensor, specs: list[Any]) -> list[Any]:
    # TensorFlow keeps the callable for ever, which must not keep the dataset.
    weak: Any = weakref.WeakMethod(method)
    dtypes = [spec.dtype for spec in specs]
    parts = tf.numpy_function(lambda at: weak()(int(at)), [position], dtypes, stateful=False)
    return [tf.ensure_shape(part, spec.shape) for part, spec in zip(parts, specs, strict=True)]


class Geometry:
    def __init__(
        self, pipeline: Pipeline, data: Dataset, seed: int, epoch: int, training: bool
    ) -> None:
        self.data, self.config = data, pipeline.to_dict()
        self.draw_keys = (seed, epoch, training)
        self.calls = [
            call
            for call in calls_of(pipeline.steps, training)
            if call.step_type.stage in ("labels", "geometry") or call.step_type.takes("partner")
        ]
        self.unreadable: set[int] = set()  # positions whose mask could not be read
        # Whether padding can lie within the covered rectangle. Known once `outcome` has run.
        self.pads_within = False
        self.specs = [
            tf.TensorSpec([None, len(FACTS)], tf.int64),
            tf.TensorSpec([None, 4], tf.float32),
            tf.TensorSpec([None], tf.int32),
            tf.TensorSpec([None, len(data.flag_names)], tf.bool),
        ]

    def outcome(self, positions: Sequence[int]) -> Outcome:
        facts, _, labels, _ = arrays = self._arrays(*positions)
        per_sample, per_box = (part.numpy() for part in self._many(*map(tf.constant, arrays)))
        stage_count = len(self.calls) + 1
        stages = per_sample[:, 3:].reshape(len(facts), stage_count, 13).swapaxes(0, 1)
        sizes, places = per_sample[:, :2].astype(int), stages[..., 9:].copy()
        covered = (places[-1, :, 2:] - places[-1, :, :2]).prod(1) / sizes.prod(1)
        places[0] = UNBOUNDED
        owners = np.repeat(np.arange(len(facts)), facts[:, -1])
        tracks = Tracks(
            per_box[:, 2:].reshape(len(owners), stage_count, 4).swapaxes(0, 1),
            step_matrices(stages[..., :9].reshape(stage_count, -1, 3, 3))[:, owners],
            places[:, owners],
            sizes[owners],
        )
        boxes_out, fate = per_sample[:, 2].astype(int), per_box[:, 1].astype(int)
        return Outcome(
            facts[:, 0], sizes, covered, boxes_out, owners, labels, per_box[:, 0], fate, tracks
        )

    def cover(self, position: int, with_masks: bool) -> Cover:
        graph = self._cover_with_masks if with_masks else self._cover_alone
        real, *masks = (
            part.numpy()[..., 0] for part in graph(*map(tf.constant, self._arrays(position)))
        )
        return Cover(real > 0, *(masks or [None, None]))

    def _arrays(self, *positions: int) -> list[np.ndarray]:
        records = [self.data.records[position] for position in positions]
        facts = []
        for position, record in zip(positions, records, strict=True):
            pool = self.data.split_range(record.split)
            size, count = (record.height, record.width), len(record.boxes)
            facts.append([position, record.index, *size, pool.start, len(pool), count])
        labels = np.concatenate([record.labels for record in records], dtype=np.int32)
        flags = np.zeros((len(labels), len(self.data.flag_names)), bool)
        for column, name in enumerate(self.data.flag_names):
            flags[:, column] = np.concatenate(
                [r.flags[name] if name in r.flags else np.zeros(len(r.boxes)) for r in records]
            )
        boxes = np.concatenate([record.boxes for record in records], dtype=np.float32)
        return [np.array(facts, np.int64), boxes, labels, flags]

    def _mask(self, position: int) -> np.ndarray:
        record, ids = self.data.records[position], mask_ids(self.data, position)
        if ids is None or ids.shape != (record.height, record.width):
            if record.mask is not None:
                self.unreadable.add(position)
            ignore_id = self.config["ignore_id"]
            missing = self.data.ignore_id if ignore_id is None else ignore_id
            ids = np.full((record.height, record.width), missing, np.int32)
        return np.ascontiguousarray(ids[..., None])

    def _sample(self, pixels: Pixels, facts: tf.Tensor, *per_box: tf.Tensor) -> dict[str, Any]:
        position, index, height, width, pool_start, pool_size, _ = tf.unstack(facts)
        boxes, labels, flags = per_box
        mask = None
        if self.data.has_masks:
            (mask,) = _from_python(self._mask, position, [tf.TensorSpec([None, None, 1], tf.int32)])

        def fetch(place: tf.Tensor) -> dict[str, Any]:
            theirs, *columns = _from_python(self._arrays, pool_start + place, self.specs)
            return self._sample(pixels, theirs[0], *columns)

        return {
            "size": tf.stack([height, width]),
            "pixels": pixels._replace(mask=held(mask)),
            "boxes": boxes,
            "labels": labels,
            "flags": {name: flags[:, at] for at, name in enumerate(self.data.flag_names)},
            "index": index,
            "ignore_id": self.data.ignore_id,
            "pool": (position - pool_start, pool_size, fetch),
        }

    def _states(
        self, pixels: Pixels, facts: tf.Tensor, *per_box: tf.Tensor
    ) -> list[Scene | Picture]:
        sample, (seed, epoch, training) = self._sample(pixels, facts, *per_box), self.draw_keys
        draws = start_draws(seed, epoch, sample["index"], training)
        return list(states(self.calls, self.config, 0, sample, draws))

    def _one(self, facts: tf.Tensor, *per_box: tf.Tensor) -> list[tf.Tensor]:
        """A row of numbers for the sample, and one for each of its boxes."""

        def note_reading(window: tf.Tensor) -> tf.Tensor:
            # Only a step that builds a new canvas, such as a warp or a mix, reads this layer.
            self.pads_within = True
            return _blank(window, 1)

        found = self._states(Pixels(real=note_reading), facts, *per_box)
        last = found[-1]
        result: Any = as_picture(
            last._replace(pixels=Pixels()) if isinstance(last, Scene) else last
        )
        objects, own = result.objects, tf.shape(per_box[0])[0]
        fate = fates(objects, self.config)
        row = [result.size, tf.math.count_nonzero(fate == 0, dtype=tf.float64)]
        columns = [objects.visibility[:own, None], float64(fate[:own, None])]
        pictures: list[Any] = [*map(_outline, found[:-1]), result]
        for picture in pictures:
            row += [describe_geometry(picture)["matrix"], as_xyxy(picture.place)]
            columns.append(as_xyxy(picture.objects.boxes)[:own])
        return [tf.concat([tf.reshape(part, [1, -1]) for part in row], 1), tf.concat(columns, 1)]

    def _traced(self, work: Callable[..., Any]) -> Any:
        return tf.function(work, autograph=False).get_concrete_function(*self.specs)

    @cached_property
    def _many(self) -> Any:
        def loop(facts: tf.Tensor, *per_box: tf.Tensor) -> list[tf.Tensor]:
            def add_one(at: tf.Tensor, start: tf.Tensor, results: list[Any]) -> list[Any]:
                own = facts[at]
                end = start + own[-1]
                found = self._one(own, *(column[start:end] for column in per_box))
                written = [old.write(at, new) for old, new in zip(results, found, strict=True)]
                return [at + 1, end, written]

            count = tf.shape(facts)[0]
            empty = [tf.TensorArray(tf.float64, count, infer_shape=False) for _ in range(2)]
            # One sample at a time, which leaves the other threads to the preview.
            *_, results = tf.while_loop(
                lambda at, *_: at < count,
                add_one,
                [0, tf.constant(0, tf.int64), empty],
                parallel_iterations=1,
            )
            return [result.concat() for result in results]

        return self._traced(loop)

    def _cover(self, with_masks: bool, facts: tf.Tensor, *per_box: tf.Tensor) -> list[tf.Tensor]:
        # Steps keep track of padding only beside an image.
        found = self._states(Pixels(image=_blank), facts[0], *per_box)
        result = as_picture(found[-1])
        if not with_masks:
            return [canvas_real(result)]
        relabelled: Any = found[sum(call.step_type.stage == "labels" for call in self.calls)]
        before = relabelled.pixels.mask(tf.cast([0, 0, facts[0, 2], facts[0, 3]], tf.int32))
        return [canvas_real(result), before, canvas_mask(result)]

    @cached_property
    def _cover_alone(self) -> Any:
        return self._traced(lambda *arrays: self._cover(False, *arrays))

    @cached_property
    def _cover_with_masks(self) -> Any:
        return self._traced(lambda *arrays: self._cover(True, *arrays))
