"""Remedies that are tried by building the layer in another way and running it again."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from typing import Any
from unittest import mock

import numpy as np

from explorer.base.quiet import tf
from explorer.diagnostics.audit.probes import Probe
from explorer.diagnostics.audit.subject import Subject, layers_in


def _set_policy(layer: Any, policy: Any) -> None:
    if hasattr(layer, "_set_dtype_policy"):  # Keras 2
        layer._set_dtype_policy(policy)
    else:
        layer.dtype_policy = policy


@contextmanager
def with_float32(subject: Subject, only: str | None = None) -> Iterator[Any]:
    """As if every layer, or those of the class `only`, had been given dtype="float32"."""
    precision = tf.keras.mixed_precision
    with ExitStack() as undo:
        if only is None:
            # Reaches the layers that a function builds while it is traced, too.
            undo.callback(precision.set_global_policy, precision.global_policy())
            precision.set_global_policy("float32")
        function = subject.make()
        for layer in layers_in(function):
            if only in (None, type(layer).__name__):
                undo.callback(_set_policy, layer, layer.dtype_policy)
                _set_policy(layer, precision.Policy("float32"))
        yield function


@contextmanager
def with_settings(subject: Subject, **settings: Any) -> Iterator[Any]:
    """As if the layers that have these settings had been given these values."""
    function = subject.make()
    with ExitStack() as undo:
        for layer in layers_in(function):
            for name in settings.keys() & vars(layer).keys():
                undo.callback(setattr, layer, name, getattr(layer, name))
                setattr(layer, name, settings[name])
        yield function


@contextmanager
def with_nearest_masks(subject: Subject) -> Iterator[Any]:
    """As if tf.image.resize had been told to take the nearest pixel of one-channel tensors."""
    resize = tf.image.resize

    def resize_masks(images: Any, size: Any, *arguments: Any, **keywords: Any) -> Any:
        if images.shape[-1] == 1:
            return resize(images, size, method="nearest")
        return resize(images, size, *arguments, **keywords)

    with (
        with_settings(subject, interpolation="nearest") as function,
        mock.patch.object(tf.image, "resize", resize_masks),
    ):
        yield function


@contextmanager
def with_guarded_powers(subject: Subject) -> Iterator[Any]:
    """As if negative values had been clipped before each power, root and logarithm."""

    def guarded(operation: Callable[..., Any]) -> Callable[..., Any]:
        def call(x: Any, *arguments: Any, **keywords: Any) -> Any:
            if tf.is_tensor(x) and x.dtype.is_floating:
                x = tf.maximum(x, 1e-6)
            return operation(x, *arguments, **keywords)

        return call

    places = [(tf, "pow"), (tf, "sqrt"), (tf.image, "adjust_gamma"), (tf.Tensor, "__pow__")]
    with ExitStack() as undo:
        for home, name in places + [(tf.math, name) for name in ("pow", "sqrt", "log")]:
            undo.enter_context(mock.patch.object(home, name, guarded(getattr(home, name))))
        yield subject.make()


@contextmanager
def on_the_image_alone(subject: Subject) -> Iterator[Any]:
    layer = subject.make()
    yield lambda sample: {**sample, "images": layer(sample["images"], training=True)}


def padded(probe: Probe, least_hw: tuple[int, int]) -> Probe:
    """The probe with zeros added below and to the right, which moves nothing."""
    extra = np.maximum(0, np.subtract(least_hw, probe.size_hw))
    return replace(probe, image=np.pad(probe.image, [(0, extra[0]), (0, extra[1]), (0, 0)]))
