"""The preview's graph. Samples, numbers and draws are its inputs, so none of them retraces."""

from __future__ import annotations

import threading
import weakref
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from explorer.base.errors import ExplorerError
from explorer.base.quiet import tf
from explorer.data.sample import Sample
from explorer.engine.running import Call, as_picture, elements_of, states, with_numbers
from explorer.runtime.core.draws import start_draws
from explorer.runtime.core.output import (
    canvas_real,
    describe_geometry,
    finish,
    output_channels,
    to_uint8,
)
from explorer.runtime.core.scene import Picture, Pixels, Scene, decoded_pixels
from explorer.runtime.loading.decode import Stored
from explorer.runtime.loading.index import reducible
from explorer.runtime.targets.boxes import as_xyxy, fates

NUMBER_SETTINGS = ("fill", "ignore_id", "min_visibility", "min_size", "max_boxes")


class GraphForm(NamedTuple):
    """Everything, numbers aside, that decides a graph."""

    training: bool
    strip: bool
    extreme: bool
    is_uint8: bool
    has_mask: bool
    has_label: bool
    flag_names: tuple[str, ...]
    class_count: int


def sample_arrays(
    sample: Sample, form: GraphForm, fast_jpeg: bool, ignore_id: int
) -> list[np.ndarray]:
    mask = sample.mask
    if mask is None:
        mask = np.full(sample.image.shape[:2] if form.has_mask else (0, 0), ignore_id, np.int32)
    count = len(sample.boxes)
    flags = [sample.flags.get(name, np.zeros(count, bool)) for name in form.flag_names]
    jpeg, orientation = sample._jpeg if fast_jpeg and sample._jpeg else (b"", 0)
    image = sample.image if sample.image.shape[2] == 3 else np.repeat(sample.image, 3, 2)
    return [
        np.asarray(image, np.uint8 if form.is_uint8 else np.float32),
        np.asarray(mask, np.int32),
        np.asarray(sample.boxes, np.float32),
        np.asarray(sample.labels, np.int32),
        np.array(flags, bool).reshape(len(flags), count),
        np.array(jpeg if orientation == 1 else b"", object),
        np.array([sample.index, -1 if sample.label is None else sample.label], np.int64),
    ]


_tensors: dict[int, tf.Tensor] = {}


def _tensor(array: np.ndarray) -> tf.Tensor:
    """Read-only arrays are copied into TensorFlow once, not at every move of a slider."""
    if array.flags.writeable:
        return tf.convert_to_tensor(array)
    if id(array) not in _tensors:
        _tensors[id(array)] = tf.convert_to_tensor(array.copy())
        weakref.finalize(array, _tensors.pop, id(array), None)
    return _tensors[id(array)]


class Graph:
    """One traced graph. Partners are fetched from Python, which only the preview may do."""

    def __init__(
        self, calls: list[Call], numbers: list[Any], fixed: dict[str, Any], form: GraphForm
    ):
        self.calls, self.numbers, self.fixed, self.form = calls, numbers, fixed, form
        self.lock = threading.Lock()
        self.fetch: Callable[[int], list[np.ndarray]] | None = None
        self.failure: ExplorerError | None = None
        self.specs = [
            tf.TensorSpec([None, None, 3], tf.uint8 if form.is_uint8 else tf.float32),
            tf.TensorSpec([None, None], tf.int32),
            tf.TensorSpec([None, 4], tf.float32),
            tf.TensorSpec([None], tf.int32),
            tf.TensorSpec([len(form.flag_names), None], tf.bool),
            tf.TensorSpec([], tf.string),
            tf.TensorSpec([2], tf.int64),
        ]
        inputs = [tf.TensorSpec([None], tf.float64), tf.TensorSpec([6], tf.int64), *self.specs]
        self.function = tf.function(self._trace, autograph=False).get_concrete_function(*inputs)

    def run(self, fetch: Callable[[int], list[np.ndarray]] | None, *inputs: np.ndarray) -> Any:
        with self.lock:
            self.fetch, self.failure = fetch, None
            try:
                return self.function(*map(_tensor, inputs))
            except tf.errors.OpError:
                if self.failure is not None:
                    raise self.failure from None
                raise
            finally:
                self.fetch = None

    def _fetch_arrays(self, position: np.ndarray) -> list[np.ndarray]:
        assert self.fetch is not None
        try:
            return self.fetch(int(position))
        except ExplorerError as error:
            self.failure = error
            raise

    def _sample(self, tensors: list[tf.Tensor], ignore_id: tf.Tensor) -> dict[str, Any]:
        image, mask, boxes, labels, flags, jpeg, ids = tensors
        pixels, size = decoded_pixels(
            {"image": image, "mask": mask if self.form.has_mask else None}
        )
        if self.fixed["fast_jpeg"] and self.form.is_uint8:
            stored = Stored(jpeg, tf.constant(0), ["jpeg"], size)
            pixels = reducible(pixels, stored, tf.strings.length(jpeg) > 0)
        return {
            "size": size,
            "pixels": pixels,
            "boxes": boxes,
            "labels": labels,
            "flags": {name: flags[row] for row, name in enumerate(self.form.flag_names)},
            "label": ids[1] if self.form.has_label else None,
            "index": ids[0],
            "ignore_id": ignore_id,
        }

    def _trace(self, numbers: tf.Tensor, whole: tf.Tensor, *tensors: tf.Tensor) -> list[Any]:
        inputs = elements_of(numbers)
        calls, values = with_numbers([self.calls, self.numbers], lambda _: next(inputs))
        seed, epoch, index, ignore_id, position, count = tf.unstack(whole)
        draws = start_draws(seed, epoch, index, self.form.training)
        if self.form.extreme:
            draws = draws._replace(forced=next(inputs))

        def in_pool(parts: Any, place: tf.Tensor) -> dict[str, Any]:
            return {**self._sample(list(parts), ignore_id), "pool": (place, count, fetch)}

        def fetch(place: tf.Tensor) -> dict[str, Any]:
            parts = tf.numpy_function(self._fetch_arrays, [place], [s.dtype for s in self.specs])
            return in_pool(map(tf.ensure_shape, parts, [s.shape for s in self.specs]), place)

        config = {
            **self.fixed,
            **dict(zip(NUMBER_SETTINGS, values, strict=True)),
            "channels_first": False,
            "box_format": "xyxy",
            "geometry": False,
            "log_truncation": False,
        }
        found = list(
            states(calls, config, self.form.class_count, in_pool(tensors, position), draws)
        )
        return [_outputs(state, self.form.strip or state is found[-1]) for state in found]


def _outputs(state: Scene | Picture, with_pixels: bool) -> dict[str, Any]:
    if isinstance(state, Scene) and not with_pixels:
        state = state._replace(pixels=Pixels())
    picture = as_picture(state)
    objects = picture.objects
    assert objects is not None
    outputs = {
        **describe_geometry(picture),
        "place": as_xyxy(picture.place),
        "boxes": as_xyxy(objects.boxes),
        "labels": objects.labels,
        "visibility": objects.visibility,
        "fates": fates(objects, picture.about.config),
    }
    if with_pixels:
        outputs["finished"] = finish(picture)
        outputs["display"] = to_uint8(output_channels(picture))
        outputs["real"] = canvas_real(picture)
    return outputs
