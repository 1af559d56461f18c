"""Neighbours in the epoch's order mix each other. Each image here is flat, and is its own class."""

import numpy as np
import pytest
import tensorflow as tf
from PIL import Image

import explorer as ex
from tests.core.support import assert_matches_preview, exported

COUNT = 17
made = []


@ex.image_step
def noted(image, seed):
    def note(level):
        made.append(int(level) // 10)
        return np.float32(0)

    return image + tf.reshape(tf.numpy_function(note, [image[0, 0, 0]], tf.float32), [])


def write_flat_images(folder, classes):
    for number, label in enumerate(classes):
        (folder / f"{label:02}").mkdir(parents=True, exist_ok=True)
        Image.new("RGB", (8, 8), (10 * number,) * 3).save(folder / f"{label:02}/{number:02}.png")
    return ex.load(folder)


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return write_flat_images(tmp_path_factory.mktemp("flat"), range(COUNT))


def order_and_partners(batches):
    order, partners = [], []
    for batch in batches:
        weights, labels = batch["soft_label"].numpy(), batch["label"].numpy()
        np.testing.assert_allclose(
            batch["image"][:, 0, 0, 0], weights @ np.arange(COUNT) * 10, atol=0.51
        )
        order += labels.tolist()
        partners += (weights * (1 - np.eye(COUNT)[labels])).argmax(1).tolist()
    return order, partners


def neighbours_in(order):
    return [order[at ^ 1] if at ^ 1 < len(order) else order[-2] for at in range(len(order))]


@pytest.mark.filterwarnings("ignore::explorer.ExplorerWarning")
def test_each_sample_is_made_once_and_a_failed_chance_makes_no_partner(data):
    pipeline = ex.Pipeline([noted(), ex.MixUp(50)], batch_size=3)
    batches = pipeline.dataset(data, epochs=1)
    made.clear()
    order, partners = order_and_partners(batches)
    assert sorted(made) == sorted(order) == list(range(COUNT))
    assert partners == neighbours_in(order)

    rare = ex.Pipeline([noted(), ex.MixUp(50, probability=0.3)], shuffle=False, batch_size=COUNT)
    batches = rare.dataset(data)
    made.clear()
    (batch,) = batches
    mixed = int((batch["soft_label"].numpy().max(1) < 1).sum())
    assert 0 < mixed < COUNT and len(made) == COUNT + mixed


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::explorer.ExplorerWarning")
def test_a_mosaic_that_does_not_happen_runs_no_partner_through_the_steps(data):
    pipeline = ex.Pipeline([noted(), ex.Mosaic(16, 16, probability=0.5)], batch_size=COUNT)
    batches = pipeline.dataset(data)
    made.clear()
    (batch,) = batches
    mosaics = int((batch["soft_label"].numpy().max(1) < 1).sum())
    assert 0 < mosaics < COUNT and len(made) == COUNT + 3 * mosaics
    for row, index in enumerate(batch["index"].numpy()[:4]):
        assert_matches_preview(batch, row, pipeline.apply(data[index], data=data))


def test_the_preview_and_an_unshuffled_run_have_the_partners_of_training(data, tmp_path):
    pipeline = ex.Pipeline([ex.Flip(), ex.MixUp(50)], batch_size=4)
    module = exported(pipeline, data, tmp_path)
    batches = module.make_dataset(first_epoch=2)
    iterator = iter(batches)
    first = next(iterator)
    saved = tf.train.Checkpoint(iterator).save(str(tmp_path / "iterator"))
    order, partners = order_and_partners([first, *iterator])
    assert partners == neighbours_in(order)
    shown = [
        pipeline.apply(data[at], epoch=2, data=data).draws["mix_up"]["partner"] for at in order
    ]
    assert shown == partners
    unshuffled = order_and_partners(module.make_dataset(first_epoch=2, shuffle=False))
    assert dict(zip(*unshuffled, strict=True)) == dict(zip(order, partners, strict=True))
    restored = iter(batches)
    tf.train.Checkpoint(restored).restore(saved)
    assert order_and_partners(restored) == (order[4:], partners[4:])


def test_partners_follow_the_sampling_with_their_own_repeats_draws(tmp_path):
    data = write_flat_images(tmp_path, [0] * 8 + [1])
    pipeline = ex.Pipeline([ex.Gamma(0.5, 2), ex.MixUp(50)], sampling="balanced", batch_size=9)
    batches = list(pipeline.dataset(data, epochs=6))
    labels = np.concatenate([batch["soft_label"] for batch in batches])
    assert labels.mean(0) == pytest.approx([0.5, 0.5], abs=0.05)
    for epoch, batch in enumerate(batches[:2]):
        for row, index in enumerate(batch["index"].numpy()):
            if index < 8:  # these come at most once
                assert_matches_preview(
                    batch, row, pipeline.apply(data[index], epoch=epoch, data=data)
                )


@pytest.mark.slow
def test_a_damaged_file_is_named_or_is_the_only_one_skipped(tmp_path):
    data = write_flat_images(tmp_path / "data", range(COUNT))
    module = exported(ex.Pipeline([ex.MixUp(50)], batch_size=3), data, tmp_path)
    batches, skipping = module.make_dataset(), module.make_dataset(skip_errors=True)
    (tmp_path / "data/05/05.png").write_bytes(b"damaged")
    with pytest.raises(tf.errors.InvalidArgumentError, match=r"05/05\.png"):
        list(batches)
    order, partners = order_and_partners(skipping)
    assert sorted(order) == [n for n in range(COUNT) if n != 5]
    assert partners == neighbours_in(order)


@pytest.mark.slow
def test_a_dataset_of_ones_own_is_paired_whatever_its_sizes():
    def make(n):
        return tf.fill([4 + n, 9, 3], tf.cast(10 * n, tf.uint8)), n

    own = tf.data.Dataset.range(COUNT).shuffle(COUNT, 0, False).map(make)
    batches = ex.Pipeline([ex.Resize(4, 4), ex.MixUp(50)]).dataset(own, class_count=COUNT)
    order, partners = order_and_partners(batches)
    assert partners == neighbours_in(order)
