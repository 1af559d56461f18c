"""The user's trained model and `make_model`, made fit to be called from the app's threads."""

from __future__ import annotations

import threading
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from explorer.base.quiet import tf
from explorer.diagnostics.model.scoring import batch_function
from explorer.diagnostics.model.trying import check_make_model


@dataclass(frozen=True, eq=False)
class Given:
    """No two are equal, so giving a model again says that it may have been trained further."""

    original: Any
    call: Callable[..., Any]


def given_model(model: Any) -> Given | None:
    """The preview and a report take turns, since many models cannot run twice at once."""
    if model is None:
        return None
    function, lock = batch_function(model), threading.Lock()

    def call(images: Any) -> Any:
        with lock:
            return function(images)

    return Given(model, call)


def given_make_model(make_model: Any) -> Given | None:
    """Keras 3 has a dtype policy for each thread, so that of the user's cell is taken along."""
    if make_model is None:
        return None
    check_make_model(make_model)
    policy = tf.keras.mixed_precision.global_policy()

    def call() -> Any:
        tf.keras.mixed_precision.set_global_policy(policy)  # `trials` puts the old one back
        return make_model()

    return Given(make_model, call)
