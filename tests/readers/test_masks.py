"""What the pixels of mask files mean."""

import struct
import zlib

import numpy as np
import pytest
from PIL import Image, ImageDraw

import explorer as ex
from explorer.check import check
from explorer.data.mask_pixels import mask_ids
from explorer.readers.files import images
from tests.readers.scenes import blocks, kinds, noise, put

BLACK, WHITE, RED, GREEN = [0, 0, 0], [255, 255, 255], [200, 0, 0], [0, 200, 0]


def load(root, *masks, suffix="png", files=(), save=(), **settings):
    for number, mask in enumerate(masks):
        put(root / f"images/{number:02}.jpg")
        put(root / f"masks/{number:02}.{suffix}", mask, **dict(save))
    for name, content in dict(files).items():
        put(root / name, content)
    return ex.load(root, **settings)


def paletted(indices, *colours):
    image = Image.fromarray(blocks(*indices))
    image.putpalette(np.ravel(colours).tolist())
    return image


def two_bit_png():
    """Stripes of 0, 1, 2 and 3. Pillow cannot write this."""
    rows = (b"\0" + bytes([0, 0, 85, 85, 170, 170, 255, 255])) * 24
    chunks = [b"IHDR" + struct.pack(">IIB4x", 32, 24, 2), b"IDAT" + zlib.compress(rows), b"IEND"]
    framed = (struct.pack(">I", len(c) - 4) + c + struct.pack(">I", zlib.crc32(c)) for c in chunks)
    return b"\x89PNG\r\n\x1a\n" + b"".join(framed)


# The stored mask, its extension, the ids that it means, and the id for padding.
STORED = {
    "ids": (blocks(0, 1, 15, 255), "png", [0, 1, 15, 255], 255),
    "ids as rgb": (blocks([0] * 3, [2] * 3, [7] * 3), "png", [0, 2, 7], 255),
    "ids in red": (blocks(BLACK, [1, 0, 0], [2, 0, 0]), "png", [0, 1, 2], 255),
    "ids in blue": (blocks(BLACK, [0, 0, 1], [0, 0, 2]), "png", [0, 1, 2], 255),
    "alpha only": (blocks([*WHITE, 0], [*WHITE, 255]), "png", [0, 1], 0),
    "16 bits": (blocks(0, 255, 26001, dtype=np.uint16), "png", [0, 255, 26001], -1),
    "16 bits, small": (blocks(0, 2, 3, dtype=np.uint16), "png", [0, 2, 3], 255),
    "16 bits, binary": (blocks(0, 65535, dtype=np.uint16), "png", [0, 1], 0),
    "32-bit tiff": (blocks(0, -1, 70000, dtype=np.int32), "tif", [0, -1, 70000], -1),
    "float tiff": (blocks(0, 2, 3, dtype=np.float32), "tif", [0, 2, 3], 255),
    "1 bit": (Image.fromarray(blocks(0, 1) > 0), "png", [0, 1], 0),
    "1-bit bmp": (Image.fromarray(blocks(0, 1) > 0), "bmp", [0, 1], 0),
    "2 bits": (two_bit_png(), "png", [0, 1, 2, 3], 255),
    "palette": (paletted([0, 1, 2], BLACK, RED, RED), "png", [0, 1, 2], 255),
    "palette bmp": (paletted([0, 2, 3], BLACK, RED, GREEN, WHITE), "bmp", [0, 2, 3], 255),
    "white first": (paletted([1, 0], WHITE, BLACK), "png", [0, 1], 0),
    "white first gif": (paletted([1, 0], WHITE, BLACK), "gif", [0, 1], 0),
    "gif ids": (blocks(0, 2, 15, 255), "gif", [0, 2, 15, 255], 255),
    "0 and 255": (blocks(0, 255), "png", [0, 1], 0),
    "0 and 1": (blocks(0, 1), "png", [0, 1], 0),
    "off-white": (blocks(0, 253), "png", [0, 1], 0),
    "gray levels": (blocks(0, 128, 255), "png", [0, 128, 255], -1),
    "one colour": (blocks(BLACK, RED), "png", [0, 1], 0),
    "colours": (blocks(RED, BLACK, GREEN), "png", [2, 0, 1], 255),
    "voc colours": (blocks(BLACK, [192, 128, 128], [224, 224, 192]), "png", [0, 15, 255], 255),
}


@pytest.mark.parametrize("case", STORED)
def test_a_mask_gives_the_ids_that_were_meant(tmp_path, case):
    stored, suffix, ids, ignore_id = STORED[case]
    data = load(tmp_path, stored, suffix=suffix)
    np.testing.assert_array_equal(data[0].mask, blocks(*ids, dtype=int))
    np.testing.assert_array_equal(mask_ids(data, 0), blocks(*ids, dtype=int))
    assert (data.ignore_id, data.problems) == (ignore_id, [])
    assert set(ids) - {ignore_id} <= set(data.mask_classes)


def test_a_transparent_white_foreground_does_not_vanish(tmp_path):
    data = load(tmp_path, paletted([0, 1], BLACK, WHITE), suffix="gif", save={"transparency": 1})
    np.testing.assert_array_equal(data[0].mask, blocks(0, 1))


def test_palettes_that_an_optimiser_made_are_read_by_colour(tmp_path):
    data = load(tmp_path, paletted([0, 1], BLACK, RED), paletted([0, 1, 2], GREEN, BLACK, RED))
    assert [sample.mask[0, [0, 31]].tolist() for sample in data] == [[0, 2], [1, 2]]


@pytest.mark.parametrize("suffix", ["jpg", "png"])
@pytest.mark.parametrize("fills", [[WHITE], [RED, GREEN]])
def test_lossy_and_smoothed_masks_are_recovered(tmp_path, suffix, fills):
    large = Image.new("RGB", (1024, 768))
    for number, fill in enumerate(fills):
        ImageDraw.Draw(large).ellipse([60 + 480 * number, 99, 440 + 480 * number, 650], tuple(fill))
    put(tmp_path / "images/a.jpg", noise(192, 256))
    put(tmp_path / f"masks/a.{suffix}", large.resize((256, 192), Image.Resampling.LANCZOS))
    mask = ex.load(tmp_path)[0].mask
    disc = np.pi * 380 * 551 / 64
    np.testing.assert_allclose(np.bincount(mask.ravel())[1:], [disc] * len(fills), rtol=0.03)


def discs(*ids):
    y, x = np.mgrid[:96, :128]
    inside = [np.hypot(x - 21 - 42 * at, y - 45) < 19 for at in range(len(ids))]
    return np.select(inside, ids).astype(np.uint8)


@pytest.mark.parametrize("ids", [(1,), (1, 2), (1, 2, 3), (10, 20, 30), (20, 100, 120)])
def test_close_ids_in_a_jpeg_are_refused(tmp_path, ids):
    put(tmp_path / "images/a.jpg", noise(96, 128))
    put(tmp_path / "masks/a.jpg", discs(*ids))
    with pytest.raises(ex.ExplorerError, match=r"masks/a.jpg holds class ids as a JPEG.*as PNG"):
        ex.load(tmp_path)
    assert not ex.load(tmp_path, masks=False).has_masks


def test_ids_in_a_jpeg_that_lie_far_apart_are_restored(tmp_path):
    put(tmp_path / "images/a.jpg", noise(96, 128))
    put(tmp_path / "masks/a.jpg", discs(100, 200), quality=90)
    data = ex.load(tmp_path)
    assert list(data.mask_classes) == [0, 100, 200] and not data.problems
    assert np.array_equal(data[0].mask, discs(100, 200))


def test_255_is_decided_for_the_dataset_and_can_be_overridden(tmp_path):
    data = load(tmp_path, blocks(0, 255), blocks(0, 1, 2, 255))
    assert (data[0].mask.max(), data.ignore_id) == (255, 255)
    assert any("255 means ignore" in note for note in data.notes)
    forced = ex.load(tmp_path, mask_255="foreground")
    np.testing.assert_array_equal(forced[1].mask, blocks(0, 1, 1, 1))
    assert ex.load(tmp_path, mask_255="class").ignore_id == -1
    kept = load(tmp_path / "binary", blocks(0, 255), mask_255="ignore")
    assert (kept[0].mask.max(), kept.ignore_id) == (255, 255)


def test_binary_masks_in_both_conventions_agree(tmp_path):
    data = load(tmp_path, blocks(0, 255), blocks(0, 1))
    np.testing.assert_array_equal(data[0].mask, data[1].mask)


def test_check_finds_the_mask_that_the_survey_missed(tmp_path, monkeypatch):
    monkeypatch.setattr(images, "SURVEY_FILES", (1, 1))
    data = load(tmp_path, blocks(0, 255), blocks(0, 2, 255))
    assert data.problems == [] and any("1 of 2 masks" in note for note in data.notes)
    assert [problem.file for problem in check(data, progress=False).problems] == ["masks/01.png"]


TABLES = {
    "class_dict.csv": "Name; R; G; B\nsky;200;0;0\nroad side;0;200;0\n",
    "colors.csv": "id,class,color\n0,sky,#C80000\n1,road side,#00c800\n",
    "label_colors.txt": "200 0 0\tsky\n0 200 0\t\troad side\n",
    "labelmap.txt": "# label:color_rgb:parts:actions\nsky:200,0,0::\nroad side:0,200,0::\n",
    "labels.txt": "sky 200 0 0\nroad side 0 200 0\n",
    "classes.json": {"sky": RED, "road side": GREEN},
    "meta.json": {
        "classes": [
            {"title": "sky", "color": "#C80000"},
            {"title": "road side", "color": "#00C800"},
        ]
    },
}
LISTS = {
    "codes.txt": "sky\nroad side\n\ncar\n",
    "classes.txt": "0 sky\n1 road side\n2 car\n",
    "labels.txt": "sky,road side,car",
    "_classes.csv": "Pixel Value, Class\n0, sky\n1, road side\n2, car",
    "classes.csv": "car,2\nsky,0\nroad side,1\n",
    "id2label.json": {"0": "sky", "1": "road side", "2": "car"},
    "classes.yaml": "names: [sky, road side, car]",
    "class_dict.csv": "name,r,g,b\nsky,0,0,0\nroad side,9,9,200\ncar,200,9,9\n",
}


@pytest.mark.parametrize("file", TABLES)
def test_a_colour_table_gives_ids_and_reports_other_colours(tmp_path, file):
    data = load(tmp_path, blocks(GREEN, RED, WHITE), files={file: TABLES[file]})
    np.testing.assert_array_equal(data[0].mask, blocks(1, 0, 255))
    assert (data.mask_classes, kinds(data)) == ({0: "sky", 1: "road side"}, ["unknown_colour"])


@pytest.mark.parametrize("file", LISTS)
def test_a_class_list_names_ids_and_reports_others(tmp_path, file):
    data = load(tmp_path, blocks(0, 2, 9), files={file: LISTS[file]})
    np.testing.assert_array_equal(data[0].mask, blocks(0, 2, 9))
    assert data.mask_classes == {0: "sky", 1: "road side", 2: "car"}
    assert kinds(data) == ["unknown_class"]


def test_colours_can_be_named_by_argument(tmp_path):
    data = load(tmp_path, blocks(GREEN, RED), mask_classes={(200, 0, 0): "a", (0, 200, 0): "b"})
    np.testing.assert_array_equal(data[0].mask, blocks(1, 0))


def test_a_mask_that_does_not_fit_never_stops_the_rest(tmp_path):
    fine = blocks(0, 2)
    data = load(tmp_path, fine, fine[::2, ::2], fine[:10], b"not a picture")
    np.testing.assert_array_equal(data[1].mask, fine)
    assert [sample.mask is None for sample in data] == [False, False, True, True]
    assert kinds(data) == ["mask_size", "mask_size", "unreadable_mask"]


def test_a_mask_in_the_stored_frame_turns_with_its_photograph(tmp_path):
    exif = Image.Exif()
    exif[274] = 6
    for name, mask in (("stored", blocks(0, 2)), ("upright", np.rot90(blocks(0, 2), -1))):
        put(tmp_path / f"images/{name}.jpg", exif=exif)
        put(tmp_path / f"masks/{name}.png", mask)
    for sample in ex.load(tmp_path):
        np.testing.assert_array_equal(sample.mask, np.rot90(blocks(0, 2), -1))


def test_instance_masks_give_boxes(tmp_path):
    ids = np.zeros((24, 32), np.uint16)
    ids[2:5, 3:9], ids[10:24, 30:32], ids[20, 1] = 1, 700, 700
    put(tmp_path / "images/a.jpg")
    put(tmp_path / "instances/a.png", ids)
    data = ex.load(tmp_path, classes=["cell"])
    assert (data[0].boxes.tolist(), data.classes) == ([[3, 2, 9, 5], [1, 10, 32, 24]], ["cell"])
    np.testing.assert_array_equal(data[0].mask, ids)
    assert not ex.load(tmp_path, mask_kind="class").has_boxes


def test_a_file_for_each_object_gives_one_instance_mask(tmp_path):
    put(tmp_path / "0a1b/images/0a1b.png")
    put(tmp_path / "0a1b/masks/77c.png", blocks(255, 0, 0, 0))
    put(tmp_path / "0a1b/masks/9fe.png", blocks(0, 0, 255, 0))
    (sample,) = ex.load(tmp_path)
    np.testing.assert_array_equal(sample.mask, blocks(1, 0, 2, 0))
    assert sample.boxes.tolist() == [[0, 0, 8, 24], [16, 0, 24, 24]]


def test_a_table_of_one_colour_works(tmp_path):
    data = load(tmp_path, blocks(GREEN, RED, WHITE), mask_classes={"a": RED})
    np.testing.assert_array_equal(data[0].mask, blocks(255, 0, 255))
