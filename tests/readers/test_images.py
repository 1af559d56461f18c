"""Every kind of image file decodes to what Pillow shows."""

import os
import runpy
import struct

import numpy as np
import pytest
from PIL import Image, ImageOps

import explorer as ex
from explorer.data.pixels import encode_png
from tests.readers.scenes import kinds, noise, put

KINDS = [
    *(("JPEG", mode, {}) for mode in ("RGB", "L", "CMYK")),
    ("JPEG", "RGB", {"progressive": True}),
    *(("PNG", mode, {}) for mode in ("RGB", "RGBA", "L", "LA", "P", "1")),
    ("GIF", "P", {}),
    ("GIF", "P", {"transparency": 3}),
    ("GIF", "P", {"save_all": True, "append_images": [Image.new("P", (31, 24))]}),
    *(("BMP", mode, {}) for mode in ("RGB", "RGBA", "L", "P", "1")),
    ("WEBP", "RGB", {}),
    ("WEBP", "RGBA", {"lossless": True}),
    *(("TIFF", mode, {}) for mode in ("RGB", "CMYK", "P", "1")),
    ("TIFF", "RGB", {"compression": "tiff_lzw"}),
]


def test_every_kind_is_known_by_its_content(tmp_path):
    for number, (format, mode, options) in enumerate(KINDS):
        name = f"{number}{['.jpg', '.PNG', '', '.dat'][number % 4]}"
        put(tmp_path / name, Image.fromarray(noise(24, 31)).convert(mode), format=format, **options)
    data = ex.load(tmp_path)
    assert (len(data), data.problems) == (len(KINDS), [])
    for sample in data:
        with Image.open(tmp_path / sample.name) as image:
            error = np.abs(sample.image.astype(int) - np.asarray(image.convert("RGB"))).max()
            assert error <= (image.mode == "CMYK"), (image.format, image.mode)


@pytest.mark.parametrize("suffix", ["jpg", "png", "webp", "tif"])
def test_all_eight_orientations_come_out_upright(tmp_path, suffix):
    for orientation in range(1, 9):
        exif = Image.Exif()
        exif[274] = orientation
        put(tmp_path / f"{orientation}.{suffix}", exif=exif)
    data = ex.load(tmp_path)
    assert [record.height for record in data.records] == [24] * 4 + [32] * 4
    for sample in data:
        with Image.open(tmp_path / sample.name) as image:
            np.testing.assert_array_equal(sample.image, ImageOps.exif_transpose(image))


def colour_tiff(pixels):
    """Uncompressed 16-bit RGB, which Pillow cannot write."""
    height, width = pixels.shape[:2]
    tags = {256: width, 257: height, 258: 16, 262: 2, 273: 98, 277: 3, 279: pixels.nbytes}
    entries = b"".join(struct.pack("<HHII", tag, 4, 1, value) for tag, value in tags.items())
    return b"II*\0\x08\0\0\0\x07\0" + entries + bytes(4) + pixels.astype("<u2").tobytes()


def test_12_bit_images_keep_their_contrast_under_one_scale(tmp_path):
    bright = np.random.default_rng(0).integers(0, 4096, (24, 32, 3), np.uint16)
    stored = {
        "a.png": bright[..., 0],
        "b.tif": bright[..., 0] // 4,
        "c.png": bright,
        "d.tif": bright,
    }
    for name, pixels in stored.items():
        write = {"c.png": encode_png, "d.tif": colour_tiff}.get(name, np.ascontiguousarray)
        put(tmp_path / name, write(pixels))
    data = ex.load(tmp_path)
    assert any("0-4095 is scaled to 0-255" in note for note in data.notes)
    for sample, pixels in zip(data, stored.values(), strict=True):
        assert np.abs(sample.image - np.atleast_3d(pixels) / 4095 * 255).max() <= 0.5
    assert ex.load(tmp_path, white_level=65535)[0].image.max() == 16


def test_float_images_are_scaled_as_the_note_says(tmp_path):
    put(tmp_path / "a.tif", np.float32([[0, 0.2, 1]]))
    assert ex.load(tmp_path)[0].image[0, :, 0].tolist() == [0, 51, 255]
    put(tmp_path / "b.tif", np.float32([[-1000, 0, 4000]]))
    data = ex.load(tmp_path)
    assert [sample.image[0, :, 0].tolist() for sample in data] == [[51, 51, 51], [0, 51, 255]]
    assert "-1000 to 4000 is scaled to 0-255" in data.notes[0]


@pytest.mark.parametrize("suffix", ["jpg", "png", "gif", "bmp", "webp", "tif"])
def test_damaged_files_are_left_out_and_reported(tmp_path, suffix):
    content = put(tmp_path / f"good.{suffix}", noise(64, 64)).read_bytes()
    put(tmp_path / f"half.{suffix}", content[: len(content) // 2])
    put(tmp_path / f"empty.{suffix}", b"")
    put(tmp_path / f"page.{suffix}", "<html>Not found</html>")
    put(tmp_path / f"trailer.{suffix}", content + b"more bytes")
    data = ex.load(tmp_path)
    assert [sample.name for sample in data] == [f"good.{suffix}", f"trailer.{suffix}"]
    assert kinds(data) == ["unreadable_image"] * 3


def test_the_exported_module_decodes_every_kind_alike(tmp_path):
    exif = Image.Exif()
    exif[274] = 6
    for number, (format, mode, options) in enumerate(KINDS):
        image = Image.fromarray(noise(24, 31)).convert(mode)
        put(tmp_path / f"data/{number}.img", image, format=format, **options)
    put(tmp_path / "data/turned.webp", exif=exif)
    put(tmp_path / "data/deep.tif", noise()[..., 0] * np.uint16(16))
    put(tmp_path / os.fsdecode(b"data/caf\xe9.png"), noise()[..., 0] * np.uint16(9))
    data = ex.load(tmp_path / "data")
    ex.export(ex.Pipeline([]), tmp_path / "pipeline.py", data)
    make_dataset = runpy.run_path(str(tmp_path / "pipeline.py"))["make_dataset"]
    batches = list(make_dataset(training=False, split="all", batch_size=1))
    assert len(batches) == len(KINDS) + 3
    for sample, batch in zip(data, batches, strict=True):
        np.testing.assert_array_equal(batch["image"][0], sample.image)
