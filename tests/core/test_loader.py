"""Order, batches, epochs, shards and layouts, through an exported module."""

import numpy as np
import pytest
from PIL import Image

import explorer as ex
from explorer.base.quiet import tf
from explorer.runtime.loading.options import resolve_options
from explorer.runtime.loading.source import shuffle_places
from tests.core.support import assert_matches_preview, column, exported, mixed_samples

PIPELINE = ex.Pipeline([ex.Crop(32, 24), ex.Flip()], batch_size=4, seed=7)
SAMPLES = mixed_samples(10)


@pytest.fixture(scope="module")
def data():
    return ex.load(SAMPLES)


@pytest.fixture(scope="module")
def module(data, tmp_path_factory):
    return exported(PIPELINE, data, tmp_path_factory.mktemp("loader"))


@pytest.fixture(scope="module")
def shards(data, tmp_path_factory):
    return ex.pack(data, tmp_path_factory.mktemp("pack") / "shards", shards=4)


def own_dataset():
    def generate():
        for sample in SAMPLES:
            yield {key: getattr(sample, key) for key in signature}

    signature = {
        "image": tf.TensorSpec([None, None, 3], tf.uint8),
        "boxes": tf.TensorSpec([None, 4], tf.float64),
        "labels": tf.TensorSpec([None], tf.int64),
        "mask": tf.TensorSpec([None, None], tf.uint8),
        "label": tf.TensorSpec([], tf.int64),
    }
    return tf.data.Dataset.from_generator(generate, output_signature=signature)


@pytest.fixture(params=["index", "shards", "dataset"])
def source(request, shards):
    return {"index": None, "shards": shards, "dataset": own_dataset()}[request.param]


def assert_all_match(batches, data):
    for batch in batches:
        for row, (index, epoch) in enumerate(zip(batch["index"], batch["epoch"], strict=True)):
            assert_matches_preview(batch, row, PIPELINE.apply(data[int(index)], epoch=int(epoch)))


@pytest.mark.parametrize("cache", [False, True])
@pytest.mark.slow
@pytest.mark.exhaustive(ci_cases=3)
def test_each_iterator_is_the_next_epoch_with_samples_shuffled(module, source, data, cache):
    dataset = module.make_dataset(source, first_epoch=2, cache=cache)
    iter(dataset)  # made but never read, as Keras does
    epochs = [list(dataset) for _ in range(2)]
    assert [set(column(batches, "epoch")) for batches in epochs] == [{2}, {3}]
    orders = [column(batches, "index") for batches in epochs]
    assert all(sorted(order) == list(range(10)) for order in orders)
    assert len({frozenset(order[:4]) for order in orders}) > 1
    assert [len(batch["index"]) for batch in epochs[0]] == [4, 4, 2]
    assert_all_match(epochs[0] + epochs[1], data)


@pytest.mark.slow
def test_fixed_epochs_replay_resume_and_ignore_the_global_seed(module, source):
    dataset = module.make_dataset(source, epochs=3)
    whole = list(dataset)
    order = column(whole, "index")
    assert column(dataset, "index") == order
    tf.random.set_seed(0)
    resumed = list(module.make_dataset(source, epochs=1, first_epoch=2))
    tf.random.set_seed(None)
    assert column(resumed, "index") == order[20:]
    assert column(resumed, "image") == column(whole, "image")[20:]


@pytest.mark.parametrize("source", ["index", "dataset"], indirect=True)
def test_evaluation_keeps_the_order(module, source):
    batches = module.make_dataset(source, training=False, split="all")
    sizes = np.array([sample.image.shape[:2] for sample in SAMPLES])
    tiles = np.ceil(sizes / (32, 24)).astype(int).prod(1)
    assert column(batches, "index") == np.repeat(range(10), tiles).tolist()


@pytest.mark.parametrize(("remainder", "sizes"), [("drop", [4, 4]), ("fill", [4, 4, 4])])
def test_a_last_partial_batch(module, remainder, sizes):
    dataset = module.make_dataset(remainder=remainder, epochs=2)
    batches = list(dataset)
    assert dataset.element_spec["image"].shape == (4, 32, 24, 3)
    assert dataset.element_spec["mask"].shape == (4, 32, 24)
    assert [len(batch["index"]) for batch in batches] == sizes * 2
    assert module.steps_per_epoch(remainder=remainder) == len(sizes)
    if remainder == "fill":
        assert column(batches, "valid") == ([True] * 10 + [False] * 2) * 2


@pytest.mark.parametrize(
    ("source", "workers"),
    [("index", 3), ("shards", 3), ("shards", 4), ("dataset", 3)],
    indirect=["source"],
)
@pytest.mark.slow
@pytest.mark.exhaustive(ci_cases=2)
def test_shards_are_disjoint_cover_the_data_and_are_equally_long(module, source, data, workers):
    seen = []
    for worker in range(workers):
        batches = list(
            module.make_dataset(source, num_shards=workers, shard_index=worker, batch_size=3)
        )
        assert len(batches) == module.steps_per_epoch(num_shards=workers, batch_size=3)
        indices, valid = column(batches, "index"), column(batches, "valid")
        assert len(indices) == -(-10 // workers)
        seen += [index for index, is_own in zip(indices, valid, strict=True) if is_own]
        assert_all_match(batches, data)
    assert sorted(seen) == list(range(10))


@pytest.mark.parametrize("count", [2, 4097, 5000, 65_537, 262_145])
def test_the_epochs_order_is_a_permutation(count):
    places = tf.range(count, dtype=tf.int64)
    first, second = (shuffle_places(places, count, e, resolve_options({}, seed=1)) for e in (0, 1))
    assert np.array_equal(np.sort(first), places)
    assert count == 2 or (
        np.mean(first == second) < 0.01 and abs(np.corrcoef(first, places)[0, 1]) < 0.05
    )


@pytest.mark.slow
def test_layouts(module):
    def first(**options):
        return next(iter(module.make_dataset(training=False, split="all", **options)))

    plain = first()
    assert set(plain) == {"image", "index", "epoch", "tile", "boxes", "labels", "mask", "label"}
    for layout, key in (("keras", "labels"), ("keras_cv", "classes")):
        batch = first(layout=layout)
        np.testing.assert_array_equal(batch["bounding_boxes"][key], plain["labels"])
        np.testing.assert_array_equal(batch["segmentation_masks"][..., 0], plain["mask"])
    image, mask = first(layout="tuple", target="mask", channels=1, channels_first=True)
    assert image.shape == (4, 1, 32, 24)
    np.testing.assert_array_equal(mask, plain["mask"])


def test_ragged_boxes_and_flags(data):
    batch = next(
        iter(ex.Pipeline([ex.Resize(8, 8)]).dataset(data, shuffle=False, ragged=True, flags=True))
    )
    assert batch["labels"].to_list() == [sample.labels.tolist() for sample in SAMPLES[:8]]
    assert batch["flags"]["crowd"].to_list() == [s.flags["crowd"].tolist() for s in SAMPLES[:8]]


def test_truncation_is_reported(data, capfd):
    with pytest.warns(UserWarning, match="max_boxes is 1"):
        dataset = ex.Pipeline([ex.Resize(8, 8)]).dataset(data, max_boxes=1)
    assert dataset.element_spec["boxes"].shape.as_list() == [None, 1, 4]
    list(dataset)
    logged = capfd.readouterr().err.count("max_boxes left out")
    assert logged == sum(len(sample.boxes) > 1 for sample in SAMPLES) > 0


@pytest.mark.parametrize("box_format", ["xyxy", "rel_yxyx"])
@pytest.mark.slow
def test_predicted_boxes_map_back_to_the_source(data, tmp_path, box_format):
    steps = [ex.Rotate90(), ex.Resize(40, 56, "pad"), ex.Flip(0.5, 0.5), ex.Affine(scale=0.8)]
    module = exported(ex.Pipeline(steps, box_format=box_format, geometry=True), data, tmp_path)
    batch = next(iter(module.make_dataset(batch_size=10, shuffle=False)))
    back = module.boxes_to_source(batch["boxes"], batch["geometry"]).numpy()
    for boxes, sample in zip(back, SAMPLES, strict=True):
        np.testing.assert_allclose(boxes[: len(sample.boxes)], sample.boxes, atol=1e-3)


def test_augment_works_in_the_users_own_map_and_eagerly(module, data):
    def augment(index, sample):
        return module.augment(sample, seed=7, epoch=5, index=index)

    mapped = list(own_dataset().enumerate().map(augment))
    for index, result in enumerate([augment(0, next(iter(own_dataset()))), *mapped[1:]]):
        batch = {key: [value.numpy()] for key, value in result.items()}
        assert_matches_preview(batch, 0, PIPELINE.apply(data[index], epoch=5))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"layout": "tuple"}, "Set target to mask or boxes or label"),
        ({"layout": "torch"}, "layout is 'torch'"),
        ({"batch_size": 0}, "batch_size is 0"),
        ({"batchsize": 2}, "no loader argument 'batchsize'"),
        ({"shard_index": 1}, "below num_shards"),
        ({"split": "val"}, "no split 'val'"),
        ({"remainder": "drop", "batch_size": 11}, "no batch of 11 from 10"),
    ],
)
def test_wrong_arguments(data, options, message):
    with pytest.raises(ex.ExplorerError, match=message):
        PIPELINE.dataset(data, **options)


def test_unequal_sizes_are_refused_before_training(data):
    equal = ex.load([SAMPLES[0]] * 2)
    for steps, samples in [
        ([], data),
        ([], own_dataset()),
        ([ex.Rotate90(probability=0.01)], equal),
    ]:
        with pytest.raises(ex.ExplorerError, match=r"unequal sizes.*Add a Resize or Crop"):
            ex.Pipeline(steps).dataset(samples)
    assert next(iter(ex.Pipeline([ex.Pad(128, 128)]).dataset(data)))["image"].shape[1:3] == (
        128,
        128,
    )


@pytest.mark.slow
def test_splits(tmp_path):
    for split, count in (("train", 3), ("valid", 2)):
        (tmp_path / "data" / split).mkdir(parents=True)
        for number in range(count):
            Image.new("RGB", (4, 4)).save(tmp_path / "data" / split / f"{number}.png")
    module = exported(ex.Pipeline(shuffle=False), tmp_path / "data", tmp_path)
    for source in (None, ex.pack(tmp_path / "data", tmp_path / "shards", shards=2)):
        assert sorted(column(module.make_dataset(source), "index")) == [0, 1, 2]
        assert column(module.make_dataset(source, training=False), "index") == [3, 4]
        everything = module.make_dataset(source, split="all", num_shards=2, shard_index=0)
        first, second, last = column(everything, "index")
        assert {first, second} < {0, 1, 2} and last == 4
