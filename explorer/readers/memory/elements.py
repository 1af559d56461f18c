"""The tensors of a tf.data element that has been read, which may be a batch.

`runtime/loading/roles.py` tells their roles from the specs of one sample.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from explorer.base.quiet import tf
from explorer.runtime.loading.roles import (
    GivenRoles,
    find_image,
    find_roles,
    flatten_element,
    join_keys,
    walk_element,
)

CHANNELS = (1, 3, 4)


class Part(NamedTuple):
    """One tensor, and the keys and positions that lead to it."""

    keys: tuple[str | int, ...]
    value: Any

    @property
    def path(self) -> str:
        return join_keys(self.keys)

    @property
    def rank(self) -> int:
        return int(self.value.shape.rank)


def parts_by_path(element: Any) -> dict[str, Part]:
    parts = (Part(*leaf) for leaf in walk_element(element))
    tensors = tf.Tensor | tf.RaggedTensor | tf.SparseTensor
    return {part.path: part for part in parts if isinstance(part.value, tensors)}


def is_batch(image: Part) -> bool:
    if image.value.dtype == tf.string:
        return image.rank == 1
    shape = image.value.shape
    gray_batch = image.rank == 3 and shape[0] not in CHANNELS and shape[2] not in (None, *CHANNELS)
    return image.rank == 4 or gray_batch


def find_parts(
    element: Any,
    element_spec: Any,
    given: GivenRoles,
    argument: str,
    find: Callable[..., dict[str, str]] = find_roles,
) -> dict[str, Part]:
    """Returns the element's tensors by role, as `find` tells them for one of its samples.

    Without `element_spec`, the tensors' own shapes serve. `argument` is named in errors.
    """
    parts, declared = parts_by_path(element), flatten_element(element_spec)

    def specs_of(batched: bool) -> dict[str, tf.TensorSpec]:
        return {p: _spec_of(part.value, declared.get(p), batched) for p, part in parts.items()}

    image = find_image(specs_of(batched=False), given, argument)
    if image is None:
        return {}
    specs = specs_of(is_batch(parts[image]))
    roles = find(specs, {**given, "image": image}, argument)
    # By its shape, a one-hot mask of three classes is a second image. Its values tell them apart.
    second = roles.get("paired/target", "paired/target")
    if "mask" not in {**roles, **given} and second.isdigit() and is_one_hot(parts[second].value):
        roles["mask"] = roles.pop("paired/target")
    return {role: parts[path] for role, path in roles.items()}


def _spec_of(value: Any, declared: Any, batched: bool) -> tf.TensorSpec:
    """Returns one sample's spec as declared, with the number of a table's columns filled in."""
    actual = value.bounding_shape() if isinstance(value, tf.RaggedTensor) else value.shape
    shape = value.shape if declared is None or declared.shape.rank is None else declared.shape
    sides = shape.as_list()[1:] if batched else shape.as_list()
    if len(sides) > 1 and sides[-1] is None and 0 < actual[-1] <= 5:
        sides[-1] = int(actual[-1])
    return tf.TensorSpec(sides, value.dtype)


def is_one_hot(value: Any) -> bool:
    """Whether the weights along the last axis always add up to 1."""
    weights = _to_array(value).astype(np.float32)
    return weights.shape[-1] > 1 and bool(np.allclose(weights.sum(axis=-1), 1, atol=0.02))


def split_batch(values: Mapping[str, Any], batched: bool) -> list[dict[str, np.ndarray]]:
    """Returns one dict of arrays for each sample, from dense, ragged or sparse tensors."""
    arrays = {
        role: _to_rows(value) if batched else [_to_array(value)] for role, value in values.items()
    }
    if len({len(rows) for rows in arrays.values()}) > 1:
        counts = ", ".join(f"{len(rows)} for {role}" for role, rows in arrays.items())
        raise ValueError(f"the batch sizes differ: {counts}")
    return [dict(zip(arrays, row, strict=True)) for row in zip(*arrays.values(), strict=True)]


def _to_rows(value: Any) -> Any:
    if isinstance(value, tf.RaggedTensor):
        return [_to_array(value[row]) for row in range(int(value.nrows()))]
    array = np.atleast_1d(_to_array(value))
    return [array[row, ...] for row in range(len(array))]  # an array even for bytes


def _to_array(value: Any) -> np.ndarray:
    if isinstance(value, np.ndarray):
        return value
    if isinstance(value, tf.SparseTensor):
        value = tf.sparse.to_dense(value)
    if isinstance(value, tf.RaggedTensor):
        value = value.to_tensor()
    return np.asarray(value.numpy(), object if value.dtype == tf.string else None)
