"""Which epoch an iterator reads, and the callback that lets Keras decide that."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import tensorflow as tf


class EpochCounter:
    """Gives each new iterator of a dataset the next epoch."""

    # The table's keys: the next epoch, the epoch that started last, and 1 while Keras sets them.
    NEXT, RUNNING, IS_SYNCED = range(3)

    def __init__(self, first_epoch: int, per_pass: int) -> None:
        self.per_pass = per_pass
        # A table, since a distribution strategy would mirror a tf.Variable.
        self.table = tf.lookup.experimental.MutableHashTable(
            tf.int64, tf.int64, 0, experimental_is_anonymous=True
        )
        self.write(self.NEXT, first_epoch)

    def read(self, key: int) -> tf.Tensor:
        return self.table.lookup(tf.constant(key, tf.int64))

    def write(self, key: int, value: Any) -> tf.Operation:
        return self.table.insert(tf.constant(key, tf.int64), tf.cast(value, tf.int64))

    def passes(self, read_epochs: Callable[[tf.data.Dataset], tf.data.Dataset]) -> tf.data.Dataset:
        """Returns a dataset of which each new iterator reads the next epoch.

        `read_epochs` makes batches from a dataset of epoch numbers.
        """

        def look_up_epoch(is_end: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
            epoch = self.read(self.NEXT)
            after = tf.maximum(epoch, (self.read(self.RUNNING) + self.per_pass) * is_end)
            with tf.control_dependencies([self.write(self.NEXT, after)]):
                return tf.identity(is_end), epoch

        def start(_: tf.Tensor, epoch: tf.Tensor) -> tf.data.Dataset:
            # Restoring an iterator runs this again with the saved epoch, which resets the counter.
            # Keras makes iterators that it never finishes. Under it, only a finished one counts.
            following = epoch + self.per_pass * (1 - self.read(self.IS_SYNCED))
            noted = [self.write(self.RUNNING, epoch), self.write(self.NEXT, following)]
            with tf.control_dependencies(noted):
                return read_epochs(tf.data.Dataset.range(epoch, epoch + self.per_pass))

        # The second element is asked for only when the pass has been read to its end.
        ends = tf.data.Dataset.range(2).map(look_up_epoch)
        return ends.filter(lambda is_end, _: tf.equal(is_end, 0)).flat_map(start)

    def sync(self, keras_epoch: int, is_first: bool) -> None:
        self.write(self.IS_SYNCED, 1)
        self.write(self.NEXT, keras_epoch * self.per_pass)

    def release(self) -> None:
        self.write(self.IS_SYNCED, 0)


class FixedEpochs:
    """Replaces the counter when `epochs=` is given. It only checks where Keras starts."""

    def __init__(self, first_epoch: int) -> None:
        self.first_epoch = first_epoch

    def sync(self, keras_epoch: int, is_first: bool) -> None:
        if is_first and keras_epoch != self.first_epoch:
            raise ValueError(
                f"Keras starts at epoch {keras_epoch}, and the dataset's epochs= are fixed from "
                f"{self.first_epoch} on. Pass first_epoch={keras_epoch}, or leave epochs= out."
            )

    def release(self) -> None:
        pass


def find_counters(dataset: Any) -> list[EpochCounter | FixedEpochs]:
    """Returns a dataset's epoch counter, or those of the datasets that it was made from."""
    if hasattr(dataset, "epoch_counter"):
        return [dataset.epoch_counter]
    sources: list[Any] = getattr(dataset, "_inputs", list)()  # tf.data has no public way to ask
    return [counter for source in sources for counter in find_counters(source)]


def make_epoch_callback(dataset: tf.data.Dataset) -> Any:
    """Returns a Keras callback that makes the dataset's epoch the one that `fit` is in."""
    if not (counters := find_counters(dataset)):
        raise ValueError(
            "sync_epochs got something that make_dataset did not make. Pass the dataset that you "
            "train on, as in model.fit(train, callbacks=[sync_epochs(train)])."
        )

    class SyncEpochs(tf.keras.callbacks.Callback):
        def on_train_begin(self, logs: Any = None) -> None:
            self.is_first = True

        def on_epoch_begin(self, epoch: int, logs: Any = None) -> None:
            for counter in counters:
                counter.sync(int(epoch), self.is_first)
            self.is_first = False

        def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
            # Keras 2 makes the next iterator before it says that the next epoch begins.
            self.on_epoch_begin(int(epoch) + 1)

        def on_train_end(self, logs: Any = None) -> None:
            for counter in counters:
                counter.release()

    return SyncEpochs()
