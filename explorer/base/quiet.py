"""Imports TensorFlow without its start-up chatter: `from explorer.base.quiet import tf`."""

from __future__ import annotations

import os
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager

__all__ = ["tf"]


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


if "tensorflow" not in sys.modules:
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    with _native_stderr_held():
        import tensorflow

        tensorflow.config.list_physical_devices()

import tensorflow as tf  # noqa: E402
