"""`with_splits`, and pictures that are in two splits."""

from collections import Counter

import numpy as np
import pytest

import explorer as ex
from explorer.check import check
from tests.readers.scenes import noise, put

PIXEL = np.zeros((2, 2, 3), np.uint8)


def labelled(labels):
    return ex.load([ex.Sample(PIXEL, label=c, name=f"p{i // 4}_{i}") for i, c in enumerate(labels)])


def members(data):
    return {split: [r.index for r in data.filter(split=split).records] for split in data.splits}


def test_samples_keep_their_index_and_the_seed_decides():
    whole = labelled([None] * 10)
    data = whole.with_splits(val=0.2)
    train, val = members(data).values()
    assert (len(train), len(val), sorted(train + val)) == (8, 2, list(range(10)))
    assert [data[data.position_of_index(i)].name for i in range(10)] == [s.name for s in whole]
    assert (
        members(whole.with_splits(0.2)) == members(data) != members(whole.with_splits(0.2, seed=1))
    )
    assert (whole.splits, data.filter(split="val").position_of_index(train[0])) == ([], None)


@pytest.mark.parametrize("seed", range(10))
def test_each_class_gets_its_share(seed):
    labels = [*np.random.default_rng(seed).choice(4, 120, p=[0.6, 0.2, 0.1, 0.1]), 4]
    data = labelled(labels).with_splits(val=0.2, test=0.1, seed=seed)
    counts = Counter((record.split, record.label) for record in data.records)
    for label, total in Counter(labels).items():
        for split, share in {"val": 0.2, "test": 0.1}.items():
            assert abs(counts[split, label] - share * total) < 1.5
    assert counts["train", 4] == 1


def test_groups_stay_together():
    data = labelled([0, 1] * 20).with_splits(0.3, group=lambda name: name.split("_")[0])
    train, val = ({index // 4 for index in each} for each in members(data).values())
    assert (len(train), len(val), train & val) == (7, 3, set())


def test_other_splits_stay_and_a_copy_in_two_is_reported(tmp_path):
    for number in range(5):
        put(tmp_path / f"train/{number}.png", noise(seed=number))
    put(tmp_path / "test/copy.bmp", noise(seed=3))
    data = ex.load(tmp_path).with_splits(val=0.2)
    assert {split: len(each) for split, each in members(data).items()} == {
        "train": 4,
        "val": 1,
        "test": 1,
    }
    [problem] = check(data, progress=False).problems
    assert (problem.kind, problem.file, "train/3.png" in problem.what) == (
        "split_leak",
        "test/copy.bmp",
        True,
    )
    with pytest.raises(ex.ExplorerError, match="has a val split already"):
        data.with_splits(val=0.5)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"val": 0.05}, "val split would be empty: it is 0.05 of 4 samples"),
        ({"group": len}, "in 1 group"),
        ({"group": int}, "group failed on 'p0_0'"),
        ({"val": 20}, "val is 20"),
        ({"val": 0.5, "test": 0.5}, "add up to 1"),
    ],
)
def test_what_cannot_be_split_is_refused(arguments, message):
    with pytest.raises(ex.ExplorerError, match=message):
        labelled([0] * 4).with_splits(**arguments)
