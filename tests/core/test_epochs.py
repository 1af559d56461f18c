"""The order of samples and epochs: shuffled whatever the source, and the same after a resume."""

import json

import numpy as np
import pytest

import explorer as ex
from explorer.base.quiet import tf
from explorer.exporting.writing import import_export
from tests.core.support import column

PLAIN = ex.Pipeline([], "uint8", batch_size=2)


def numbered(count, classes):
    """Class after class."""
    images = np.arange(count, dtype=np.uint8)[:, None, None, None] * np.ones((2, 2, 3), np.uint8)
    return images, np.arange(count) * classes // count


@pytest.fixture(scope="module")
def module(tmp_path_factory):
    return import_export(
        ex.export(PLAIN, tmp_path_factory.mktemp("epochs") / "mine", numbered(6, 2))
    )


@pytest.mark.parametrize("taken", [1, 3])
@pytest.mark.parametrize("cache", [None, "memory"])
@pytest.mark.slow
def test_the_default_iterator_goes_on_from_a_checkpoint(taken, cache, module, tmp_path):
    def start():
        return iter(module.make_dataset(cache=cache).repeat())

    def take(iterator, count):
        batches = [next(iterator) for _ in range(count)]
        return column(batches, "epoch"), column(batches, "index")

    first, second = start(), start()
    take(first, 3 + taken)
    path = tf.train.Checkpoint(iterator=first).save(tmp_path / "checkpoint")
    tf.train.Checkpoint(iterator=second).restore(path)
    epochs, order = take(second, 6)
    assert epochs == [number // 6 for number in range(6 + 2 * taken, 18 + 2 * taken)]
    assert (epochs, order) == take(first, 6)


def fit(dataset, *callbacks, **options):
    """The epoch of the batches in each of Keras's epochs."""

    def epoch(epochs, _):
        return epochs

    model = tf.keras.Sequential([tf.keras.layers.Dense(1)])
    model.compile("sgd", "mse", metrics=[epoch])
    pairs = dataset.map(lambda b: (tf.zeros([2, 1]), tf.cast(b["epoch"][:, None], tf.float32)))
    callbacks = [*callbacks, ex.sync_epochs(pairs)]
    return model.fit(pairs, callbacks=callbacks, verbose=0, **options).history["epoch"]


@pytest.mark.slow
def test_keras_decides_the_epoch_whatever_was_read_before(module):
    train = module.make_dataset()
    next(iter(train))
    assert fit(train, epochs=2) == [0, 1]
    assert fit(train, initial_epoch=5, epochs=8) == [5, 6, 7]
    assert [set(column(train, "epoch")) for _ in range(2)] == [{8}, {9}]
    assert fit(train.repeat(), initial_epoch=2, epochs=5, steps_per_epoch=3) == [2, 3, 4]
    assert fit(module.make_dataset(repeats=2), initial_epoch=1, epochs=3) == [2.5, 4.5]


def test_a_run_that_keras_restores_goes_on_with_its_draws(module, tmp_path):
    def stop(epoch, _):
        if epoch == 2:
            raise KeyboardInterrupt

    def run(*more):
        backup = tf.keras.callbacks.BackupAndRestore(str(tmp_path))
        build = tf.keras.callbacks.LambdaCallback(
            on_train_begin=lambda _: backup.model.built or backup.model.build((None, 1))
        )
        return fit(module.make_dataset(), build, backup, *more, epochs=4)

    with pytest.raises(KeyboardInterrupt):
        run(tf.keras.callbacks.LambdaCallback(on_epoch_begin=stop))
    assert run() == [2, 3]


def test_fixed_epochs_must_start_where_keras_does(module):
    options = {"initial_epoch": 2, "epochs": 4, "steps_per_epoch": 3}
    assert fit(module.make_dataset(epochs=2, first_epoch=2), **options) == [2, 3]
    with pytest.raises(ValueError, match="Pass first_epoch=2"):
        fit(module.make_dataset(epochs=4), **options)
    with pytest.raises(ValueError, match="make_dataset did not make"):
        module.sync_epochs(tf.data.Dataset.range(3))


def class_order(dataset):
    """How much the label follows the position: 1 for class after class."""
    labels = column(dataset, "label")
    return abs(np.corrcoef(labels, range(len(labels)))[0, 1])


def test_shards_of_sorted_data_train_shuffled_and_workers_change_shards(module, tmp_path):
    shards = ex.pack(numbered(4000, 10), tmp_path / "shards", shards=2)
    assert class_order(module.make_dataset(shards, batch_size=500)) < 0.1
    worker = module.make_dataset(shards, batch_size=500, num_shards=2)
    first, second = (set(column(worker, "index")) for _ in range(2))
    assert len(first) == len(second) == 2000 and first.isdisjoint(second)


@pytest.mark.slow
def test_shards_that_were_not_written_shuffled_are_shuffled_in_full(module, tmp_path, monkeypatch):
    monkeypatch.setattr("random.Random.shuffle", lambda *_: None)
    shards = ex.pack(numbered(4000, 10), tmp_path / "shards")
    header = json.loads((shards / "shards.json").read_text())
    del header["splits"][0]["shuffled"]
    (shards / "shards.json").write_text(json.dumps(header))
    assert class_order(module.make_dataset(shards, batch_size=500, shuffle=False)) > 0.99
    assert class_order(module.make_dataset(shards, batch_size=500)) < 0.1


def test_a_dataset_of_ones_own_that_is_sorted_by_class_is_refused(module):
    source = tf.data.Dataset.from_tensor_slices(numbered(1500, 2))
    with pytest.raises(tf.errors.OpError, match="sorted by class"):
        list(module.make_dataset(source, batch_size=500))
    shuffled = source.shuffle(len(source), seed=0, reshuffle_each_iteration=False)
    assert class_order(module.make_dataset(shuffled, batch_size=500)) < 0.1


def test_evaluation_scores_each_sample_once_whatever_training_does_with_its_last_batch():
    data, options = ex.load(numbered(5, 2)), {"training": False, "split": "all"}
    for remainder in ("drop", "fill"):
        pipeline = ex.Pipeline([], batch_size=2, remainder=remainder, layout="tuple")
        assert [len(labels) for _, labels in pipeline.dataset(data, **options)] == [2, 2, 1]
    with pytest.raises(ex.ExplorerError, match="scored twice"):
        pipeline.dataset(data, remainder="fill", **options)
