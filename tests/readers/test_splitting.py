"""`with_splits`: stable as the data grows, with groups and copies kept together."""

import hashlib
import shutil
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


def split_of(data):
    return {record.name: record.split for record in data.records}


def test_samples_keep_their_index_and_the_seed_decides():
    whole = labelled([None] * 30)
    data = whole.with_splits(val=0.2)
    train, val = members(data).values()
    assert sorted(train + val) == list(range(30))
    assert [data[data.position_of_index(i)].name for i in range(30)] == [s.name for s in whole]
    assert (
        members(whole.with_splits(0.2)) == members(data) != members(whole.with_splits(0.2, seed=1))
    )
    assert (whole.splits, data.filter(split="val").position_of_index(train[0])) == ([], None)


def test_a_split_is_a_matter_of_the_seed_and_the_name_alone():
    """Users' splits depend on this hash, so it is written out here."""
    for name, split in split_of(labelled([0, 1] * 200).with_splits(0.2, 0.1, seed=3)).items():
        rank = int(hashlib.sha256(f"3 {name}".encode()).hexdigest()[:12], 16) / 16**12
        assert split == ("val" if rank < 0.2 else "test" if rank >= 0.9 else "train")


@pytest.mark.parametrize("seed", range(5))
def test_new_samples_move_no_old_one_or_at_most_as_many_when_stratified(seed):
    rng = np.random.default_rng(seed)
    labels, count = rng.choice(4, 260, p=[0.6, 0.2, 0.15, 0.05]).tolist(), 200
    for added in (1, 1, 1, 1, 1, 5, 50):
        for stratify in (False, True):
            before, after = (
                split_of(labelled(labels[:n]).with_splits(0.2, seed=seed, stratify=stratify))
                for n in (count, count + added)
            )
            moved = sum(after[name] != split for name, split in before.items())
            assert moved <= (added if stratify else 0)
        count += added


@pytest.mark.parametrize("seed", range(10))
def test_stratified_each_class_gets_its_share(seed):
    labels = [*np.random.default_rng(seed).choice(4, 120, p=[0.6, 0.2, 0.1, 0.1]), 4]
    data = labelled(labels).with_splits(val=0.2, test=0.1, seed=seed, stratify=True)
    counts = Counter((record.split, record.label) for record in data.records)
    for label, total in Counter(labels).items():
        for split, share in {"val": 0.2, "test": 0.1}.items():
            exact = share * total
            assert abs(counts[split, label] - exact) <= (0.5 + 1e-9 if exact >= 1 else 1)
    assert counts["train", 4] == 1


def test_a_split_that_would_be_empty_takes_the_lowest_lot():
    data = labelled([0] * 4)
    lowest = min(range(4), key=lambda i: hashlib.sha256(f"0 p0_{i}".encode()).digest())
    assert members(data.with_splits(val=1e-9))["val"] == [lowest]
    assert members(data.with_splits(val=1 - 1e-9))["train"] == [lowest]


def test_groups_stay_together_and_where_they_are_as_they_grow():
    def patient(name):
        return name.split("_")[0]

    data = labelled([0, 1] * 20).with_splits(0.3, group=patient)
    train, val = ({index // 4 for index in each} for each in members(data).values())
    assert (train | val, train & val) == (set(range(10)), set())
    earlier = ex.load([ex.Sample(PIXEL, name=f"p{n}_a") for n in range(10)])
    assert members(earlier.with_splits(0.3, group=patient))["val"] == sorted(val)


@pytest.mark.parametrize("stratify", [False, True])
def test_copies_and_roboflows_variants_lie_in_one_split(stratify, tmp_path):
    for n in range(20):
        put(tmp_path / f"cow/{n}.png", noise(seed=n))
        for variant in range(3):
            put(
                tmp_path / f"pig/{n}_jpg.rf.{variant}{n:031x}.jpg",
                noise(seed=100 + 3 * n + variant),
            )
    before = split_of(ex.load(tmp_path).with_splits(0.5, stratify=stratify))
    for n in range(20):
        shutil.copy(tmp_path / f"cow/{n}.png", tmp_path / f"cow/{n} (1).png")
    after = split_of(ex.load(tmp_path).with_splits(0.5, stratify=stratify))
    assert after.items() >= before.items()
    for n in range(20):
        assert after[f"cow/{n} (1).png"] == after[f"cow/{n}.png"]
        assert len({split for name, split in after.items() if f"/{n}_jpg" in name}) == 1
    assert Counter(after.values())["val"] > 20


def test_files_that_differ_only_where_a_quick_look_misses_it_are_no_copies(tmp_path):
    for n in range(20):
        pixels = np.zeros((128, 128, 3), np.uint8)
        pixels[30, n] = 255
        put(tmp_path / f"{n}.bmp", pixels)
    assert len(ex.load(tmp_path).with_splits(0.5, stratify=True).split_range("val")) == 10


def test_other_splits_stay_and_take_in_their_copies(tmp_path):
    for number in range(6):
        put(tmp_path / f"train/{number}.png", noise(seed=number))
    put(tmp_path / "test/same.png", noise(seed=5))
    put(tmp_path / "test/converted.bmp", noise(seed=3))
    data = ex.load(tmp_path).with_splits(val=0.2, stratify=True)
    assert [len(each) for each in members(data).values()] == [4, 1, 3]
    assert split_of(data)["train/5.png"] == "test"
    [problem] = check(data, progress=False).problems
    assert (problem.kind, problem.file, "train/3.png" in problem.what) == (
        "split_leak",
        "test/converted.bmp",
        True,
    )
    with pytest.raises(ex.ExplorerError, match="has a val split already"):
        data.with_splits(val=0.5)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"group": len}, "4 samples in 1 group"),
        ({"group": int}, "group failed on 'p0_0'"),
        ({"val": 20}, "val is 20"),
        ({"val": 0.5, "test": 0.5}, "add up to 1"),
        ({"keep": "nowhere"}, "keep is 'nowhere', which is no export"),
    ],
)
def test_what_cannot_be_split_is_refused(arguments, message):
    with pytest.raises(ex.ExplorerError, match=message):
        labelled([0] * 4).with_splits(**arguments)


def export_to(path, data):
    ex.export(ex.Pipeline([ex.Resize(8, 8)]), path, data=data, overwrite=True)


def test_a_sample_that_has_trained_is_never_scored_though_it_was_unlabelled_between(tmp_path):
    root, path = tmp_path / "data", tmp_path / "exported.py"

    def load_with(last_row):
        rows = ["image,label,split", "0.png,cat,train", "1.png,dog,train", "2.png,cat,val"]
        (root / "labels.csv").write_text("\n".join([*rows, last_row]))
        return ex.load(root)

    for number in range(4):
        put(root / f"{number}.png", noise(seed=number))
    export_to(path, load_with("3.png,dog,train"))
    between = load_with("3.png,,train")
    assert split_of(between)["3.png"] == "unlabelled"
    export_to(path, between)
    with pytest.raises(ex.ExplorerError, match=r"would now be scored, such as '3\.png'"):
        export_to(path, load_with("3.png,dog,val"))


def test_keep_mends_a_leak_in_data_that_has_no_train_split_left(tmp_path):
    root, path = tmp_path / "data", tmp_path / "exported.py"
    for number, split in enumerate(["train", "val", "test"]):
        put(root / f"{split}/{number}.png", noise(seed=number))
    export_to(path, ex.load(root))
    (root / "train/0.png").rename(root / "test/0.png")
    with pytest.raises(ex.ExplorerError, match=r"with_splits\(val=0, keep="):
        export_to(path, ex.load(root))
    data = ex.load(root).with_splits(val=0, keep=path)
    assert split_of(data) == {"test/0.png": "train", "val/1.png": "val", "test/2.png": "test"}
