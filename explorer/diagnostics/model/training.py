"""Trains one Keras model again and again, from each seed's first weights."""

from __future__ import annotations

import inspect
import random
import re
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import numpy as np

from explorer.base.errors import ExplorerError
from explorer.base.quiet import tf
from explorer.diagnostics.model.scoring import describe_error
from explorer.runtime.loading.epochs import make_epoch_callback

_LABEL_FORMS = (
    "Steps that mix or smooth labels give a weight for each class, and need a loss such as "
    "CategoricalCrossentropy; otherwise classes are whole numbers."
)
_NAME_CLASH = (
    "Keras numbers unnamed layers anew in each thread, so give a name to each layer that is made "
    "outside make_model."
)


@contextmanager
def _seeded(seed: int, policy: Any) -> Iterator[None]:
    """Seeds what Keras draws its first weights from, and sets the policy. Both are put back."""
    policies = tf.keras.mixed_precision
    # After set_random_seed, Keras 2 takes a generator of its own in place of Python's.
    private = getattr(inspect.getmodule(tf.keras.backend.get_uid), "_SEED_GENERATOR", None)
    generator = getattr(private, "generator", None) or random

    def use(wanted: Any) -> None:
        if policies.global_policy().name != wanted.name:
            policies.set_global_policy(wanted)

    with ExitStack() as undo:
        undo.callback(use, policies.global_policy())
        undo.callback(generator.setstate, generator.getstate())
        undo.callback(np.random.set_state, np.random.get_state())
        use(policy)
        generator.seed(seed)
        np.random.seed(seed % 2**32)
        yield


def _make_seeded(make_model: Callable[[], Any], seed: int, policy: Any, example: np.ndarray) -> Any:
    """Returns a built model whose first weights depend on the seed."""
    try:
        with _seeded(seed, policy):
            model = make_model()
            if isinstance(model, tf.keras.Model) and not model.built:
                model(tf.convert_to_tensor(example))
    except Exception as error:
        advice = (
            f" {_NAME_CLASH}"
            if re.search("unique names|names should be unique", str(error))
            else ""
        )
        raise ExplorerError(f"make_model raised {describe_error(error)}{advice}") from error
    if not isinstance(model, tf.keras.Model) or getattr(model, "optimizer", None) is None:
        raise ExplorerError(
            f"make_model gave {model!r:.60}. It has to return a Keras model that is compiled, "
            "with an optimizer and a loss."
        )
    return model


def _values(variables: list[Any]) -> list[np.ndarray]:
    return [np.array(variable.numpy()) for variable in variables]


def _assign(variables: list[Any], values: list[np.ndarray]) -> None:
    for variable, value in zip(variables, values, strict=True):
        variable.assign(value)


class Trainer:
    """All runs share one model, whose state is reset, so that Keras traces it only once."""

    def __init__(
        self, make_model: Callable[[], Any], policy: Any, example: np.ndarray, seed: int
    ) -> None:
        self._make = lambda seed: _make_seeded(make_model, seed, policy, example)
        self.model = self._make(seed)
        self._start: tuple[int | None, list[np.ndarray]] = (None, [])
        self._is_spent = False

    def _first_weights(self, seed: int) -> list[np.ndarray]:
        if self._start[0] != seed:
            other = self._make(seed)
            if other is self.model or other.optimizer is self.model.optimizer:
                raise ExplorerError(
                    "make_model gave the same model or optimizer twice, which trials would train "
                    "over. Build and compile a new one in each call."
                )
            if [v.shape for v in other.variables] != [v.shape for v in self.model.variables]:
                raise ExplorerError("make_model gave two different networks. Build the same one.")
            self._start = seed, _values(other.variables)
        return self._start[1]

    def _optimizer_state(self) -> list[Any]:
        """Its variables. Where they cannot all be reset, the next run gets a new model."""
        optimizer, is_keras_2 = self.model.optimizer, not hasattr(tf.keras, "ops")
        # Keras 2 hides a loss scale from `variables`, and its legacy optimizers build late.
        if not hasattr(optimizer, "build") or (is_keras_2 and hasattr(optimizer, "loss_scale")):
            self._is_spent = True
            return []
        if is_keras_2 or not optimizer.built:
            with getattr(self.model, "distribute_strategy", tf.distribute.get_strategy()).scope():
                optimizer.build(self.model.trainable_variables)
        return list(optimizer.variables)

    @contextmanager
    def starting_from(self, seed: int) -> Iterator[Any]:
        """Yields the model. Its state is put back after, since the user may hold some layers."""
        first = self._first_weights(seed)
        if self._is_spent:
            self.model = self._make(seed)
        weights = list(self.model.variables)
        state = [*weights, *self._optimizer_state()]
        before = _values(state)
        _assign(weights, first)
        try:
            yield self.model
        finally:
            _assign(state, before)


def train(model: Any, batches: tf.data.Dataset, on_step: Callable[[int], object]) -> None:
    """Makes one pass over the batches. `on_step` gets the number of steps made, and may raise."""

    class Follow(tf.keras.callbacks.Callback):
        def on_train_batch_end(self, batch: int, logs: Any = None) -> None:
            loss = float((logs or {}).get("loss", 0))
            if not np.isfinite(loss):
                raise ExplorerError(
                    f"The loss turned {'NaN' if np.isnan(loss) else 'infinite'} in step "
                    f"{batch + 1}. Lower the learning rate, add a Normalize step, or check that "
                    "the loss suits the model's outputs and ignores the masks' padding."
                )
            on_step(batch + 1)

    callbacks = [Follow(), make_epoch_callback(batches)]
    try:
        model.fit(batches, shuffle=False, verbose=0, callbacks=callbacks)
    except ExplorerError:
        raise
    except Exception as error:
        images, targets = tf.nest.map_structure(
            lambda spec: f"{spec.dtype.name}{spec.shape.as_list()}", batches.element_spec[:2]
        )
        advice = "" if isinstance(targets, dict) else f" {_LABEL_FORMS}"
        raise ExplorerError(
            f"Training raised {describe_error(error)} (on images of {images} and targets of "
            f"{targets}).{advice}"
        ) from error
