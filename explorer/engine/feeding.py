"""Passes samples from Python into a graph, for the preview and the scan. Exports never do this."""

from __future__ import annotations

import re
import threading
import weakref
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np

from explorer.base.errors import ExplorerError
from explorer.base.quiet import tf
from explorer.data.arrays import Arrays
from explorer.data.schema import MASK, MEMBERS, REGIONS
from explorer.runtime.core.pixels import offer_pixels
from explorer.runtime.core.scene import Pool, SampleDict
from explorer.runtime.core.schema import Schema, nest_fields
from explorer.runtime.loading.decode import Stored, offer_reductions

# The whole numbers of a row. Partners come from the `pool_size` positions from `pool_start` on.
ROW_NUMBERS = (
    *("position", "pool_start", "pool_size", "neighbour", "neighbour_seed", "index", "tile"),
    *("height", "width", "ignore_id"),
)

# Gives the named arrays of the sample at a position.
Supply = Callable[[int, Collection[str]], Arrays]


class StepFailedError(ExplorerError):
    """A check within the graph refused one sample."""


def number_arrays(**numbers: int) -> Arrays:
    return {name: np.array(n, np.int64) for name, n in numbers.items()}


_tensors: dict[int, tf.Tensor] = {}


def as_tensor(array: np.ndarray) -> tf.Tensor:
    """Converts an array. A read-only one is copied only once, not at every move of a slider."""
    if array.flags.writeable:
        return tf.convert_to_tensor(array)
    if id(array) not in _tensors:
        _tensors[id(array)] = tf.convert_to_tensor(array.copy())
        weakref.finalize(array, _tensors.pop, id(array), None)
    return _tensors[id(array)]


class Feeder:
    """Makes the runtime's sample from a row, which is a dict of tensors as in `specs`.

    The graph calls back into Python for partners, and with `planes_on_demand` for planes too.
    TensorFlow prunes what no result depends on, so such a plane is read only if it is needed.
    """

    def __init__(
        self,
        schema: Schema,
        has_located_labels: bool,
        planes_on_demand: bool = False,
        jpeg: bool = False,
    ) -> None:
        """`has_located_labels` describes the dataset, whose fields may differ from `schema`."""
        self.schema, self._has_located_labels = schema, has_located_labels
        specs = {f.name: tf.TensorSpec([None, *f.shape], f.dtype) for f in schema.columns}
        for field in schema.planes:
            # Ids come as HxW, as a sample has them, so that a read-only mask is copied just once.
            pixel = () if field in (MASK, REGIONS) else field.shape
            specs[field.name] = tf.TensorSpec([None, None, *pixel], field.dtype)
        costly = [field.name for field in (*schema.planes, *MEMBERS)] if planes_on_demand else []
        self._on_demand = {name: specs.pop(name) for name in costly if name in specs}
        self.specs = {**dict.fromkeys(ROW_NUMBERS, tf.TensorSpec([], tf.int64)), **specs}
        if schema.label is not None:
            self.specs["label"] = tf.TensorSpec(schema.label.shape, schema.label.dtype)
        if jpeg:
            self.specs["jpeg"] = tf.TensorSpec([], tf.string)
        self._lock = threading.Lock()
        self._supply: Supply | None = None
        self._failure: ExplorerError | None = None

    def open(self, row: Mapping[str, tf.Tensor]) -> SampleDict:
        position, start = row["position"], row["pool_start"]
        size = tf.cast(tf.stack([row["height"], row["width"]]), tf.int32)
        for name, spec in self._on_demand.items():
            row = {**row, **self._fetch(position, {name: spec})}
        flat = {field.name: row[field.name] for field in self.schema.columns}
        for field in self.schema.planes:
            pixels = row[field.name]
            pixels = pixels[..., None] if pixels.shape.rank == 2 else pixels
            flat[field.name] = offer_pixels(pixels)._replace(shape=field.shape, zoom=field.zoom)
        if "jpeg" in row:
            jpeg = Stored(row["jpeg"], tf.constant(0), ["jpeg"], size)
            flat["image"] = offer_reductions(
                flat["image"], lambda: jpeg, tf.not_equal(row["jpeg"], "")
            )

        def fetch(place: tf.Tensor) -> SampleDict:
            other = self.open(self._fetch(start + place, self.specs))
            return {**other, "pool": other["pool"]._replace(neighbour=None)}

        neighbour = row["neighbour"], row["neighbour_seed"]
        return {
            **nest_fields(flat),
            "size": size,
            "index": row["index"],
            "tile": row["tile"],
            "has_located_labels": self._has_located_labels,
            "label": row.get("label"),
            **dict(self.schema.facts),
            "ignore_id": row["ignore_id"],
            "pool": Pool(position - start, row["pool_size"], fetch, *neighbour),
        }

    @contextmanager
    def supplying(self, supply: Supply) -> Iterator[None]:
        """Wraps one run, eager or traced. TensorFlow's errors are raised as their causes."""
        with self._lock:
            self._supply, self._failure = supply, None
            try:
                yield
            except tf.errors.OpError as error:
                raise self._failure or explain_failure(error) from None
            finally:
                self._supply = None

    def _fetch(self, position: tf.Tensor, specs: Mapping[str, Any]) -> dict[str, tf.Tensor]:
        # TensorFlow keeps the callable for ever, which must not keep a graph or a dataset.
        method: Any = weakref.WeakMethod(self._arrays)
        dtypes = [spec.dtype for spec in specs.values()]
        # Stateful calls take turns. Side by side, decoders would wait for each other's threads.
        stateful = "image" in specs
        parts = tf.numpy_function(
            lambda at: method()(int(at), list(specs)), [position], dtypes, stateful=stateful
        )
        pairs = zip(specs.items(), tf.nest.flatten(parts), strict=True)
        return {name: tf.ensure_shape(part, spec.shape) for (name, spec), part in pairs}

    def _arrays(self, position: int, names: list[str]) -> list[np.ndarray]:
        assert self._supply is not None
        try:
            arrays = self._supply(position, names)
        except ExplorerError as error:
            self._failure = error
            raise
        return [arrays[name] for name in names]


def explain_failure(error: tf.errors.OpError) -> Exception:
    if isinstance(error, tf.errors.ResourceExhaustedError):
        return StepFailedError("There is not enough memory for this output. Make it smaller.")
    failed = re.search(r"assertion failed: \[\] \[(.*?)\] (\[.*?\])", error.message)
    return error if failed is None else StepFailedError(f"{failed[1]} {failed[2]}.")
