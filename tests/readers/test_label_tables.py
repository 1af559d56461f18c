"""Tables of whole-image labels and of run lengths, and arrays."""

import json

import numpy as np
import pytest

import explorer as ex
from tests.readers.scenes import kinds, noise, put, table


def load(root, text, name="train.csv", **arguments):
    for stem in "abc":
        put(root / f"train_images/{stem}.png")
    put(root / name, text)
    return ex.load(root, **arguments)


def labels(data):
    def named(label):
        if isinstance(label, tuple):
            return [data.classes[each] for each in label]
        return data.classes[label] if isinstance(label, int) else label

    return [named(record.label) for record in sorted(data.records, key=lambda r: r.index)]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("id,site,breed\na,x,pug\nb,y,Irish setter\nc,y,pug", ["pug", "Irish setter", "pug"]),
        ("a.png,pug\nb.png,fox\nc.png,pug", ["pug", "fox", "pug"]),
        ("My dogs\n\nlabel;file\n2;a.png\n10.0;b.png\n;c.png", ["2", "10", None]),
        ('image,class\na,"tench, Tinca"\nb,eel\nc,eel', ["tench, Tinca", "eel", "eel"]),
        ("image,tags\na,haze road\nb,road\nc,", [["haze", "road"], ["road"], None]),
        ("Id,Target\na,16 0\nb,7\nc,0 7", [["0", "16"], ["7"], ["0", "7"]]),
        (
            "file,finding\na,Mass|Cyst\nb,No finding\nc,Mass",
            [["Cyst", "Mass"], ["No finding"], ["Mass"]],
        ),
        ("filename, rust, scab\na.png,1,1\nb.png,0,1\nc.png,0,0", [["rust", "scab"], ["scab"], []]),
        ("filename,scab,rust\na.png,1,0\nb.png,0,1\nc.png,1,0", ["scab", "rust", "scab"]),
        ("file,label\na,x\na,y\nb,x\nb,z\nc,z", [["x", "y"], ["x", "z"], ["z"]]),
        ("file;score\na;0,5\nb;-2\nc;1,25", [0.5, -2.0, 1.25]),
        ('file,score\na,0.5\nb,"1,234.5"\nc,-2.25', [0.5, 1234.5, -2.25]),
        ("file,score\na,0.5\nb,#DIV/0!\nc,-2.25", [0.5, None, -2.25]),
        ("file,p,q\na,1e0,1\nb,0,?\nc,0,1", [["p", "q"], None, ["q"]]),
        ("file,age\na,31\nb,4\nc,n/a", [31.0, 4.0, None]),
    ],
)
def test_labels_are_found_with_no_arguments(tmp_path, text, expected):
    data = load(tmp_path, text)
    splits = ["train", "unlabelled"] if None in expected else ["train"]
    assert (data.format, labels(data), data.splits) == ("table", expected, splits)
    assert kinds(data) == ["missing_label"] * expected.count(None)


def test_a_named_column_and_its_form(tmp_path):
    load(tmp_path, "image_id,age,target\na,30,1\nb,41,10\nc,52,2\ngone,1,1")
    data = ex.load(tmp_path / "train.csv", images="train_images", label="target")
    assert [sample.label for sample in data] == [1, 10, 2]
    assert (kinds(data), data.unread) == (["missing_image"], ["column 'age' in train.csv"])
    assert labels(ex.load(tmp_path, label="target", label_form="number")) == [1.0, 10.0, 2.0]
    with pytest.raises(ex.ExplorerError, match=r"no column 'kind'.*'age', 'target'"):
        ex.load(tmp_path, label="kind")


def test_a_test_table_without_the_column_gives_no_labels(tmp_path):
    put(tmp_path / "test.csv", "id,age\nc,52")
    for arguments in ({}, {"label": "target"}):
        data = load(tmp_path, "id,age,target\na,30,1\nb,41,0", **arguments)
        assert (labels(data), data.splits) == (["1", "0", None], ["train", "test"])
    with pytest.raises(ex.ExplorerError, match="other values than 0 and 1 in the column 'age'"):
        ex.load(tmp_path, label=["age", "target"])


def test_ids_and_classes_that_are_both_small_numbers(tmp_path):
    for number in range(4):
        put(tmp_path / f"{number}.png")
    put(tmp_path / "labels.csv", "label,id\n1,0\n0,1\n1,2\n1,3")
    assert [sample.label for sample in ex.load(tmp_path)] == [1, 0, 1, 1]


def test_class_folders_stay_unless_a_table_says_more(tmp_path):
    for name in ("cat/a", "cat/b", "dog/c"):
        put(tmp_path / f"{name}.png")
    for text, format in {
        "file,label\na,1\nb,1\nc,0": "class_folders",
        "file,age\na,1\nb,2\nc,1": "class_folders",
        "file,label\na,ill\nb,well\nc,ill": "table",
    }.items():
        put(tmp_path / "metadata.csv", text)
        assert ex.load(tmp_path).format == format


def test_hugging_face_metadata(tmp_path):
    rows = [
        {"file_name": f"{s}.png", "label": n, "text": "x"}
        for s, n in zip("abc", (1, 0, 1), strict=True)
    ]
    text = "\n".join(map(json.dumps, rows)) + "\n{cut"
    data = load(tmp_path, text, "train_images/metadata.jsonl", classes=["no", "yes"])
    assert (labels(data), kinds(data)) == (["yes", "no", "yes"], ["bad_row"])
    row = {"file_name": "a.png", "objects": {"bbox": [[1, 2, 3, 4]], "categories": [2]}}
    sample = load(tmp_path, json.dumps(row), "train_images/metadata.jsonl", format="table")[0]
    assert (sample.boxes.tolist(), sample.labels.tolist()) == ([[1, 2, 4, 6]], [2])


def runs_of(flat):
    edges = np.flatnonzero(np.diff(flat, prepend=0, append=0)) + 1
    edges[1::2] -= edges[::2]
    return " ".join(map(str, edges))


@pytest.mark.parametrize("order", ["rows", "columns"])
@pytest.mark.parametrize("seed", range(3))
def test_run_lengths_show_their_order_on_oblong_images(tmp_path, order, seed):
    y, x = np.mgrid[:24, :32]
    centre = np.random.default_rng(seed).uniform(0, 24, 2)
    disc = np.hypot(x - centre[0], y - centre[1]) < 9
    runs = runs_of(disc.ravel("C" if order == "rows" else "F"))
    rows = [["ImageId_ClassId", "EncodedPixels"], ["a.png_1", ""], ["a.png_2", runs]]
    data = load(tmp_path, table([*rows, ["b.png_1", ""], ["c.png_1", "760 20"]]))
    assert np.array_equal(data[0].mask, disc) and not data[1].mask.any()
    assert data[0].boxes.tolist() == [
        [x[disc].min(), y[disc].min(), x[disc].max() + 1, y[disc].max() + 1]
    ]
    assert [(p.kind, p.row) for p in data.problems] == [("bad_shape", 5)]


@pytest.mark.parametrize("order", ["rows", "columns"])
def test_on_square_images_the_order_is_that_whose_outlines_fit_the_images(tmp_path, order):
    rows, masks = [["ImageId", "EncodedPixels"]], np.zeros((4, 40, 40), bool)
    for n, mask in enumerate(masks):
        mask[3 + n : 14, 20 : 33 + n] = True
        put(tmp_path / f"{n}.png", noise(40, 40, n) // 8 + np.uint8(150) * mask[..., None])
        rows.append([f"{n}.png", runs_of(mask.ravel("C" if order == "rows" else "F"))])
    put(tmp_path / "train.csv", table(rows))
    assert np.array_equal([sample.mask for sample in ex.load(tmp_path)], masks)


def test_an_order_that_nothing_shows_is_asked_for(tmp_path):
    put(tmp_path / "a.png", noise(400, 400))
    stripes = np.arange(160_000) % 2
    put(tmp_path / "train.csv", f"id,rle_mask\na,{runs_of(stripes)}")  # a cell of half a megabyte
    with pytest.raises(ex.ExplorerError, match=r'train.csv: .* Pass run_order="columns"') as caught:
        ex.load(tmp_path)
    assert caught.value.decisions[0].alternatives == ("columns", "rows")
    assert ex.load(tmp_path, run_order="columns")[0].mask[1].all()
    assert ex.load(tmp_path, run_order="rows")[0].mask[:, 1].all()


X = np.stack([noise(6, 8, seed) for seed in range(3)])


@pytest.mark.parametrize(
    ("y", "expected"),
    [
        (np.uint8([[2], [0], [1]]), ["2", "0", "1"]),
        (["b", "a", "b"], ["b", "a", "b"]),
        ([0.5, 2, 3], [0.5, 2.0, 3.0]),
        (np.eye(4)[[1, 0, 1]], ["1", "0", "1"]),
        ([[1, 1], [0, 1], [0, 0]], [["0", "1"], ["1"], []]),
    ],
)
def test_arrays_with_labels(y, expected):
    data = ex.load((X, y))
    assert labels(data) == expected and np.array_equal(data[2].image, X[2])


def test_arrays_with_masks_bands_or_faults():
    assert np.array_equal(ex.load((X[..., 0], X[..., 1] % 3))[1].mask, X[1, ..., 1] % 3)
    assert np.array_equal(ex.load(X[..., :2], value_range=(0, 255))[1].image, X[1, ..., :2])
    with pytest.raises(ex.ExplorerError, match="3 images but y has 2"):
        ex.load((X, [0, 1]))
    with pytest.raises(ex.ExplorerError, match=r"x has shape \(3, 144\)"):
        ex.load((X.reshape(3, -1), [0, 1, 2]))
