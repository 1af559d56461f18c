"""Imports TensorFlow without its start-up messages. Other modules import `tf` from here."""

from __future__ import annotations

import os
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import wraps
from typing import ParamSpec, TypeVar

__all__ = ["on_cpu", "tf"]
Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


@contextmanager
def _native_stderr_held() -> Iterator[None]:
    """Holds back file descriptor 2, where C++ writes before any log level applies."""
    kept = os.dup(2)
    with tempfile.TemporaryFile() as held:
        os.dup2(held.fileno(), 2)
        try:
            yield
        except BaseException:
            held.seek(0)
            os.write(kept, held.read())
            raise
        finally:
            os.dup2(kept, 2)
            os.close(kept)


# TensorFlow would take all of a GPU's memory with its first op, even one on the CPU.
os.environ.setdefault("TF_FORCE_GPU_ALLOW_GROWTH", "true")
if "tensorflow" not in sys.modules:
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    with _native_stderr_held():
        import tensorflow

        tensorflow.config.list_physical_devices()

import tensorflow as tf  # noqa: E402


def on_cpu(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """Makes a function run its ops on the CPU, as tf.data does. A GPU would round differently."""

    @wraps(function)
    def placed(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        with tf.device("/CPU:0"):
            return function(*args, **kwargs)

    return placed
