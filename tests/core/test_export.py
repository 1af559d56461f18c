"""The exported files: standalone, movable, minimal, careful with what is there."""

import json
import os
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import explorer as ex
from explorer.base.quiet import tf
from explorer.exporting.module import module_source
from explorer.steps import STEP_TYPES
from tests.core.support import (
    assert_matches_preview,
    column,
    exported,
    exported_file,
    import_module,
    photo,
    run_standalone,
)

FROZEN = Path(__file__).parents[1] / "frozen" / "v1"
CROP = ex.Pipeline([ex.Resize(16, 16)], batch_size=2, shuffle=False)


@pytest.fixture
def folder(tmp_path):
    for kind in ("images", "masks"):
        (tmp_path / "data" / kind).mkdir(parents=True)
    for number, suffix in enumerate(["jpg", "png", "tiff", "jpg"]):
        image = photo(48, 64, number)
        Image.fromarray(image).save(tmp_path / f"data/images/{number}.{suffix}")
        Image.fromarray(image[..., 0] // 64).save(tmp_path / f"data/masks/{number}.png")
    return tmp_path / "data"


@pytest.mark.slow
def test_a_moved_module_runs_on_moved_data_without_explorer(folder, tmp_path):
    pipeline, data = ex.Pipeline([ex.Crop(30, 30), ex.Gamma(0.5, 2)]), ex.load(folder)
    expected = [pipeline.apply(sample) for sample in data]
    ex.export(pipeline, tmp_path / "out/pipeline.py", data)
    shutil.move(tmp_path / "out", tmp_path / "elsewhere")
    shutil.move(folder, tmp_path / "moved [2]")
    with pytest.raises(ValueError, match=r"images/0\.jpg is not in .*root="):
        import_module(tmp_path / "elsewhere/pipeline.py").make_dataset()
    code = """
        import numpy, pipeline
        (batch,) = pipeline.make_dataset(root="../moved [2]")
        numpy.savez("batch.npz", **batch)
    """
    run_standalone(code, tmp_path / "elsewhere")
    batch = np.load(tmp_path / "elsewhere/batch.npz")
    for row, index in enumerate(batch["index"]):
        assert_matches_preview(batch, row, expected[index])


def test_a_module_holds_only_its_own_steps():
    for step_type in STEP_TYPES.values():
        definition = f"\ndef {step_type.function.__name__}("
        assert definition in module_source(ex.Pipeline([step_type.example()]))
        off = ex.Pipeline.from_dict(
            {"version": 1, "steps": [{**step_type.example().to_dict(), "enabled": False}]}
        )
        assert definition not in module_source(off)
    code = module_source(ex.preset("detection"))
    assert "py_function" not in code and "numpy_function" not in code
    assert code.index("CONFIG = ") < code.index("def augment(") == code.index("def ")


def test_loading_a_module_does_not_run_it_and_notices_edits(tmp_path):
    path = ex.export(CROP, tmp_path / "p.py")
    path.write_text(path.read_text() + "\nraise SystemExit\n")
    assert ex.Pipeline.load(path) == CROP
    path.write_text(path.read_text().replace("height=16", "height=32"))
    with pytest.warns(ex.ExplorerWarning, match="differ from those in its CONFIG"):
        ex.Pipeline.load(path)
    path.write_text("CONFIG = print('ran')")
    with pytest.raises(ex.ExplorerError, match="never run"):
        ex.Pipeline.load(path)


def test_without_data_the_module_asks_for_a_source(tmp_path):
    with pytest.raises(ValueError, match=r"make_dataset\(source="):
        exported_file(CROP, None, tmp_path).make_dataset()
    endless = tf.data.Dataset.from_tensors({"image": photo(8, 8)}).repeat()
    with pytest.raises(ValueError, match="only the start of this data"):
        exported_file(CROP, ex.load(endless), tmp_path).make_dataset()
    assert not list(tmp_path.glob("out/*.jsonl"))


@pytest.mark.parametrize("existing", ["p.py", "p.index.jsonl", "p.files/0.png"])
def test_nothing_is_overwritten_unasked(existing, folder, tmp_path):
    (tmp_path / "out" / existing).parent.mkdir(parents=True)
    (tmp_path / "out" / existing).write_text("mine")
    with pytest.raises(ex.ExplorerError, match="exists already"):
        ex.export(CROP, tmp_path / "out/p.py", folder)
    assert [p.read_text() for p in (tmp_path / "out").rglob("*") if p.is_file()] == ["mine"]


def test_a_failed_export_or_pack_leaves_the_old_one_whole(folder, tmp_path):
    data = ex.load(folder)
    ex.export(CROP, tmp_path / "out/p.py", data)
    ex.pack(data, tmp_path / "out/shards")

    def snapshot():
        return {
            path: path.is_file() and path.read_bytes() for path in (tmp_path / "out").rglob("*")
        }

    before = snapshot()
    (folder / "images/2.tiff").unlink()
    with pytest.raises(ex.ExplorerError, match=r"2\.tiff"):
        ex.export(ex.Pipeline(), tmp_path / "out/p.py", data, overwrite=True)
    with pytest.raises(ex.ExplorerError, match=r"2\.tiff"):
        ex.pack(data, tmp_path / "out/shards", overwrite=True, shards=2)
    assert snapshot() == before


def test_neither_the_dataset_nor_a_strangers_folder_is_written_into(folder, tmp_path):
    with pytest.raises(ex.ExplorerError, match="inside the dataset"):
        ex.export(CROP, folder / "images/p.py", folder)
    with pytest.raises(ex.ExplorerError, match="pack did not write"):
        ex.pack(folder, tmp_path, overwrite=True)


@pytest.mark.parametrize("linked", [False, True])
def test_images_and_masks_outside_the_root_are_read_but_not_written_into(linked, tmp_path):
    root, pictures, truth = (tmp_path / name for name in ("project", "pictures", "truth"))
    for made in (root / "annotations", pictures, truth):
        made.mkdir(parents=True)
    for number in (1, 2):
        Image.new("RGB", (16, 16), (50 * number, 0, 0)).save(pictures / f"{number}.png")
        Image.new("L", (16, 16), number).save(truth / f"{number}.png")
    rows = "filename,xmin,ymin,xmax,ymax,class\n1.png,1,1,5,5,a\n2.png,1,1,5,5,a\n"
    (root / "annotations/boxes.csv").write_text(rows)
    if linked:
        (root / "images").symlink_to(pictures)
        (root / "masks").symlink_to(truth)
    data = ex.load(root) if linked else ex.load(root, images=pictures, masks=truth)

    for taken in (pictures, truth, root / "annotations"):
        before = sorted(taken.iterdir())
        with pytest.raises(ex.ExplorerError, match="inside the dataset"):
            ex.export(CROP, taken / "p.py", data)
        with pytest.raises(ex.ExplorerError, match="inside the dataset"):
            ex.pack(data, taken / "shards")
        assert sorted(taken.iterdir()) == before
    ex.export(CROP, tmp_path / "beside.py", data)
    (batch,) = import_module(ex.export(CROP, root / "p.py", data)).make_dataset()
    assert batch["image"][:, 0, 0, 0].numpy().tolist() == [50, 100]
    assert batch["mask"][:, 0, 0].numpy().tolist() == [1, 2]


def test_names_stay_text(tmp_path):
    names = [
        'q"uote',
        "back\\u0041slash",
        "new\nline",
        "'''\"\"\"",
        "é 猫 [1] %#",
        os.fsdecode(b"\xff"),
    ]
    for number, name in enumerate(names):
        (tmp_path / "data" / name).mkdir(parents=True)
        Image.new("L", (4, 4), number).save(tmp_path / "data" / name / f"{name}.png")
    data = ex.load(tmp_path / "data")
    pipeline = ex.Pipeline([ex.Flip(key='") or print("')], drop_flags=names[:5], shuffle=False)
    module = exported_file(pipeline, data, tmp_path)
    levels = [image[0][0][0] for image in column(module.make_dataset(), "image")]
    assert levels == [sample.image[0, 0, 0] for sample in data] and len(set(levels)) == 6
    assert pipeline.to_dict() == module.CONFIG
    lines = (tmp_path / "out/pipeline.index.jsonl").read_bytes().splitlines()
    assert [json.loads(line)["name"] for line in lines[1:]] == [sample.name for sample in data]


def damage(path, how):
    content = path.read_bytes()
    if how == "missing":
        path.unlink()
    elif how == "resized":
        Image.open(path).resize((128, 96)).save(path)
    else:
        middle = len(content) // 2
        zeroed = content[:middle] + bytes(40) + content[middle + 40 :]
        path.write_bytes({"cut": content[:middle], "text": b"<html>", "zeroed": zeroed}[how])


@pytest.mark.parametrize(
    ("name", "how"),
    [
        ("images/0.jpg", "missing"),
        ("images/3.jpg", "cut"),
        ("images/3.jpg", "resized"),
        ("images/1.png", "zeroed"),
        ("masks/2.png", "text"),
    ],
)
@pytest.mark.slow
@pytest.mark.exhaustive(ci_cases=1)
def test_a_bad_file_is_named_or_on_request_skipped_and_logged(name, how, folder, tmp_path, capfd):
    module = exported(CROP, folder, tmp_path)
    strict, lenient = (module.make_dataset(skip_errors=skips) for skips in (False, True))
    damage(folder / name, how)
    with pytest.raises(tf.errors.OpError, match=name):
        list(strict)
    with pytest.raises(ValueError, match=name):
        module.make_dataset()
    others = [index for index in range(4) if index != int(Path(name).stem)]
    for make_dataset in (lambda: lenient, lambda: module.make_dataset(skip_errors=True)):
        capfd.readouterr()
        assert column(make_dataset(), "index") == others
        logged = [line for line in capfd.readouterr().err.splitlines() if "Skipped" in line]
        assert [name in line for line in logged] == [True]


def test_a_bad_file_in_shards_is_named(folder, tmp_path):
    damage(folder / "images/1.png", "zeroed")
    dataset = exported(CROP, None, tmp_path).make_dataset(ex.pack(folder, tmp_path / "shards"))
    with pytest.raises(tf.errors.OpError, match=r"images/1\.png"):
        list(dataset)


@pytest.mark.parametrize("packs", [False, True])
@pytest.mark.slow
def test_a_damaged_partner_is_named_and_not_the_sample_that_drew_it(packs, folder, tmp_path, capfd):
    damage(folder / "images/1.png", "zeroed")
    data = ex.load(folder).filter(name="[01].*")
    module = exported(ex.Pipeline([ex.MixUp()], batch_size=1, shuffle=False), data, tmp_path)
    source = ex.pack(data, tmp_path / "shards") if packs else None
    for worker in range(1 if packs else 2):  # so that each of the two comes first
        options = {} if packs else {"num_shards": 2, "shard_index": worker}
        with pytest.raises(tf.errors.OpError, match=r"images/1\.png"):
            list(module.make_dataset(source, **options))
    capfd.readouterr()
    assert not list(module.make_dataset(source, skip_errors=True))
    logged = "".join(line for line in capfd.readouterr().err.splitlines() if "Skipped" in line)
    assert "1.png" in logged and "whose partner" in logged and "0.jpg" not in logged


@pytest.mark.parametrize("cache", ["memory", "disk"])
@pytest.mark.slow
def test_a_cache_spares_the_files_and_belongs_to_one_export(cache, folder, tmp_path):
    cache = tmp_path / "cache" if cache == "disk" else cache
    dataset = exported(CROP, folder, tmp_path).make_dataset(cache=cache)
    first = column(dataset, "image")
    Image.new("RGB", (64, 48)).save(folder / "images/0.jpg")
    assert column(dataset, "image") == first
    again = exported(CROP, folder, tmp_path).make_dataset(cache=cache)
    assert not np.any(column(again, "image")[0])


@pytest.mark.slow
def test_the_graph_stays_small_for_a_million_records_on_any_file_system(folder, tmp_path):
    module = exported_file(CROP, folder, tmp_path)
    header, line, *_ = (tmp_path / "out/pipeline.index.jsonl").read_text().splitlines()
    header = json.loads(header)
    header["splits"][0]["count"] = 1_000_000
    with (tmp_path / "large.jsonl").open("w") as index:
        index.write(json.dumps(header) + "\n")
        index.writelines(line.replace('"index":0', f'"index":{n}') + "\n" for n in range(10**6))
    source = f"file://{tmp_path}/large.jsonl"
    dataset = module.make_dataset(source, root=f"file://{folder}", epochs=1, shuffle=True)
    assert len(dataset._as_serialized_graph().numpy()) < 1_000_000
    assert max(column(dataset.take(10), "index")) > 500_000
    (tmp_path / "large.jsonl").unlink()


@pytest.mark.filterwarnings("error::explorer.base.errors.ExplorerWarning")
def test_what_version_1_stored_still_opens(tmp_path):
    """tests/frozen/v1 is never regenerated: users have files just like these."""
    expected = np.load(FROZEN / "batch.npz")
    pipeline = ex.Pipeline.load(FROZEN / "pipeline.json")
    assert ex.Pipeline.load(FROZEN / "pipeline.py") == pipeline
    assert len(ex.Pipeline.load(FROZEN / "every_step.json").steps) == 29
    old, new = import_module(FROZEN / "pipeline.py"), exported(pipeline, None, tmp_path)
    sources = [(old, None), (new, FROZEN / "pipeline.index.jsonl"), (new, FROZEN / "shards")]
    for module, source in sources:
        (batch,) = module.make_dataset(source, shuffle=False)
        for key in expected:
            # The image is from 0 to 1, and today's steps round it to whole levels.
            rounding = 2 / 255 if key == "image" and module is new else 0
            np.testing.assert_allclose(batch[key], expected[key], atol=1e-3 + rounding)


def test_a_packed_mask_of_version_1_still_opens(tmp_path):
    (batch,) = exported(ex.Pipeline([]), None, tmp_path).make_dataset(FROZEN / "bits.index.jsonl")
    assert batch["mask"].numpy().tolist() == [[[1] * n + [0] * (11 - n) for n in (8, 9, 10)]]


def test_gif_masks_of_any_width_arrive_as_drawn(tmp_path):
    rng = np.random.default_rng(0)
    masks = [rng.random((5, width)) < 0.5 for width in (7, 8, 9, 63)]
    for kind, suffix in [("images", "png"), ("masks", "gif")]:
        (tmp_path / "data" / kind).mkdir(parents=True)
        for number, mask in enumerate(masks):
            Image.fromarray(mask).save(tmp_path / "data" / kind / f"{number}.{suffix}")
    module = exported(ex.Pipeline([], batch_size=1, shuffle=False), tmp_path / "data", tmp_path)
    assert column(module.make_dataset(), "mask") == [mask.tolist() for mask in masks]


def test_an_edit_to_the_finished_sample_is_never_bypassed(folder, tmp_path):
    pipeline = ex.Pipeline([ex.Normalize(0.5, 0.25)], channels_first=True, shuffle=False)
    module = exported(pipeline, folder, tmp_path)
    (plain,) = module.make_dataset(batch_size=4)
    image = np.asarray(Image.open(folder / "images/1.png")).transpose(2, 0, 1)
    np.testing.assert_allclose(plain["image"][1], (image / 255 - 0.5) / 0.25, atol=1e-5)
    original = module.augment

    def edited(sample, **keys):
        result = original(sample, **keys)
        return {**result, "image": -result["image"], "mask": result["mask"] + 300}

    module.augment = edited
    (batch,) = module.make_dataset(batch_size=4)
    np.testing.assert_allclose(batch["image"], -plain["image"], atol=1e-5)
    np.testing.assert_array_equal(batch["mask"], plain["mask"] + 300)


@pytest.mark.parametrize(("lost", "remainder"), [(1, "drop"), (3, "keep")])
def test_a_bad_file_is_named_wherever_it_falls_in_a_batch(lost, remainder, folder, tmp_path):
    dataset = exported(CROP, folder, tmp_path).make_dataset(batch_size=3, remainder=remainder)
    damage(folder / f"masks/{lost}.png", "text")
    with pytest.raises(tf.errors.OpError, match=f"masks/{lost}.png"):
        list(dataset)
