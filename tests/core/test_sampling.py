"""`sampling`: how often each sample comes, in every way of reading an export."""

import math
from collections import Counter

import numpy as np
import pytest
import tensorflow as tf

import explorer as ex
from explorer.runtime.loading.balancing import Sampler, repeat_factors
from explorer.runtime.loading.options import resolve_options
from tests.core.support import column, exported, exported_file, photo

LABELS = [0, 0, 1, 0, 0, 0, 2, 0, 0, 1, 0, 0]


def labelled(labels=LABELS):
    return ex.load([ex.Sample(photo(8, 8, n), label=label) for n, label in enumerate(labels)])


@pytest.fixture(scope="module")
def module(tmp_path_factory):
    pipeline = ex.Pipeline([ex.GaussianNoise()], sampling="balanced", batch_size=5)
    return exported(pipeline, labelled(), tmp_path_factory.mktemp("sampled"))


def test_repeat_factors_follow_the_lvis_formula():
    sets = [(0,)] * 90 + [(0, 1)] * 4 + [(0, 1, 2)] + [()] * 5
    factors = repeat_factors(sets, "repeat_factor", 0.2)
    assert factors[:90] + factors[95:] == [1] * 95
    assert factors[90:95] == pytest.approx([2] * 4 + [math.sqrt(20)])


def test_balanced_draws_a_class_and_then_a_sample_that_has_it():
    factors = repeat_factors([(0,), (0,), (0,), (0, 1), ()], "balanced", 0)
    assert factors == [0.5, 0.5, 0.5, 2.5, 1]


@pytest.mark.parametrize("seed", range(6))
def test_every_epoch_has_one_length_and_each_sample_comes_as_often_as_its_factor(seed):
    rng = np.random.default_rng(seed)
    sets = [tuple(np.flatnonzero(rng.random(4) < [0.8, 0.3, 0.1, 0.03])) for _ in range(300)]
    sampling = ["balanced", "repeat_factor"][seed % 2]
    config = {"sampling": sampling, "repeat_threshold": 0.5, "seed": seed, "shuffle": seed < 4}
    sampler = Sampler(sets, resolve_options(config))
    factors, counts = np.array(repeat_factors(sets, sampling, 0.5)), []
    assert sampler.length == round(factors.sum())
    for epoch in range(60):
        numbers, repeats = sampler.locate(tf.range(sampler.length, dtype=tf.int64), epoch)
        counts.append(np.bincount(numbers, minlength=300))
        wanted = [(at, repeat) for at in range(300) for repeat in range(counts[-1][at])]
        assert sorted(zip(numbers.numpy(), repeats.numpy(), strict=True)) == wanted
    assert (counts >= np.floor(factors)).all() and (counts <= np.floor(factors) + 1).all()
    np.testing.assert_allclose(np.mean(counts, 0), factors, atol=0.05)


def test_an_export_trains_on_equal_shares_and_each_repeat_has_its_own_draws(module):
    dataset = module.make_dataset()
    assert len(dataset) == module.steps_per_epoch() == 3
    epochs = [list(dataset) for _ in range(4)]
    for batches in epochs:
        assert Counter(column(batches, "label")) == {0: 4, 1: 4, 2: 4}
        assert len(set(map(repr, column(batches, "image")))) == 12
    assert {index for batches in epochs for index in column(batches, "index")} == set(range(12))
    again = module.make_dataset(epochs=1, first_epoch=2, cache="memory")
    assert column(again, "image") == column(epochs[2], "image")


def test_workers_share_an_epoch_of_repeats(module):
    options = {"sampling": "repeat_factor", "repeat_threshold": 0.75, "num_shards": 2}
    shards = [list(module.make_dataset(shard_index=at, batch_size=1, **options)) for at in (0, 1)]
    assert len(shards[0]) == len(shards[1]) == module.steps_per_epoch(batch_size=1, **options) == 8
    counts = Counter(column([*shards[0], *shards[1]], "label"))
    assert counts == {0: 9, 1: 4, 2: 3}  # 9 * 1, 2 * sqrt(4.5) and 1 * sqrt(9)


def test_evaluation_and_sampling_false_take_each_sample_once(module):
    assert column(module.make_dataset(training=False, split="all"), "label") == LABELS
    assert sorted(column(module.make_dataset(sampling=False), "index")) == list(range(12))


def test_sources_without_an_index_are_refused_by_name(module, tmp_path):
    own = tf.data.Dataset.from_tensors({"image": photo(8, 8), "label": 1})
    for source, name in [(ex.pack(labelled(), tmp_path / "s"), "shards"), (own, "of your own")]:
        for function in (module.make_dataset, module.steps_per_epoch):
            with pytest.raises(ValueError, match=f"'balanced' does not work with .*{name}.*=False"):
                function(source)


def test_data_without_classes_is_refused(tmp_path):
    data = ex.load([ex.Sample(photo(8, 8), label=0.5)])
    with pytest.raises(ex.ExplorerError, match=r"has none\. Leave sampling unset"):
        ex.export(ex.Pipeline(sampling="balanced"), tmp_path / "out", data)


def test_masks_are_read_for_their_classes_only_if_the_pipeline_samples(tmp_path):
    masks = [np.full((8, 8), id_) for id_ in (0, 0, 0, 7)]
    masks[0][0] = 255
    data = ex.load([ex.Sample(photo(8, 8), mask=mask) for mask in masks])
    with pytest.raises(ValueError, match="export it again with its data"):
        exported(ex.Pipeline(), data, tmp_path).make_dataset(sampling="balanced")
    with pytest.raises(ex.ExplorerError, match="Pass the data to export"):
        exported(ex.Pipeline(sampling="balanced"), None, tmp_path)
    assert column(ex.Pipeline().dataset(data, sampling="balanced"), "index").count(3) == 2


@pytest.mark.slow
@pytest.mark.exhaustive(ci_cases=0)
def test_boxes_tiles_and_mixing_in_a_single_file(tmp_path):
    def boxed(width):
        sizes = [(8, 16)] * 3 + [(8, width)]
        samples = [ex.Sample(photo(*size), boxes=[[1, 1, 4, 4]]) for size in sizes]
        samples[3].labels[:] = 1
        return ex.load(samples)

    pipeline = ex.Pipeline([ex.Tiles(8, 8), ex.MixUp()], sampling="balanced", batch_size=1)
    module = exported_file(pipeline, boxed(16), tmp_path)
    indexes = column(module.make_dataset(), "index")
    assert (len(indexes), indexes.count(3), module.steps_per_epoch()) == (8, 4, 8)
    with pytest.raises(ex.ExplorerError, match="from 2 to 3 tiles, so with sampling"):
        pipeline.dataset(boxed(24))


@pytest.mark.slow
@pytest.mark.exhaustive(ci_cases=0)
def test_the_data_service_hands_out_every_repeat_once(module):
    service = tf.data.experimental.service
    dispatcher = service.DispatchServer()
    address = dispatcher.target.split("://")[1]
    workers = [service.WorkerServer(service.WorkerConfig(address)) for _ in range(2)]
    dataset = module.make_dataset(epochs=2)
    served = dataset.apply(service.distribute(service.ShardingPolicy.DYNAMIC, dispatcher.target))
    assert sorted(column(served, "image")) == sorted(column(dataset, "image"))
    del workers
