"""TIFF files give the values that were written into them."""

import numpy as np
import pytest
import tifffile
from PIL import Image

import explorer as ex
from tests.readers.scenes import blocks, noise, put

EIGHT = noise()
DEEP = EIGHT.astype(np.uint16) * 257
GRAY = np.repeat(EIGHT[..., :1], 3, axis=2)
BANDS = {"photometric": "minisblack", "planarconfig": "contig"}
# What is written and how; what must come out; and what a note must say.
CASES = {
    "planar": (np.moveaxis(DEEP, 2, 0), {"photometric": "rgb", "planarconfig": "separate"}, EIGHT),
    "white is zero": (65535 - DEEP[..., 0], {"photometric": "miniswhite"}, GRAY),
    "turned": (EIGHT[..., 0], {"extratags": [(274, "H", 1, 6)]}, np.rot90(GRAY, -1)),
    "int8": ((EIGHT[..., 0] // 2).astype(np.int8), {}, GRAY // 2),
    "negative": (np.int8([[-128, 0, 127]]), {}, np.uint8([[[0] * 3, [128] * 3, [255] * 3]])),
    "float": (np.float32(EIGHT / 255), {"photometric": "rgb"}, EIGHT),
    "three gray bands": (EIGHT, BANDS, EIGHT),
    "big, tiled, packed": (DEEP, {"bigtiff": True, "tile": (16, 16), "compression": "zstd"}, EIGHT),
    "four bands": (np.dstack([DEEP, DEEP[..., 0]]), {"photometric": "rgb"}, EIGHT, "Of 4 bands"),
    "two bands": (EIGHT[..., :2], BANDS, GRAY, "Of 2 bands"),
    "13 bands": (np.tile(DEEP, 5)[..., :13], BANDS, EIGHT, "Of 13 bands"),
    "pages": (np.stack([EIGHT[..., n % 3] for n in range(10)]), {}, GRAY, "several pages"),
}


@pytest.mark.parametrize("case", CASES)
def test_an_image_has_the_written_values_and_a_note_on_the_rest(tmp_path, case):
    written, options, wanted, *said = CASES[case]
    tifffile.imwrite(tmp_path / "a.tif", written, **options)
    data = ex.load(tmp_path)
    np.testing.assert_array_equal(data[0].image, wanted)
    notes = [note for note in data.notes if "left out: a.tif" in note]
    assert len(notes) == len(said) and all(words in notes[0] for words in said)


@pytest.mark.parametrize("dtype", ["uint8", "int8", "uint16", "int16", "uint32", "float32"])
def test_a_mask_keeps_its_ids(tmp_path, dtype):
    ids = blocks(0, 3, -1 if dtype[0] != "u" else 7, dtype=dtype)
    put(tmp_path / "images/a.jpg")
    tifffile.imwrite(put(tmp_path / "masks/a.tif", b""), ids, compression="lzw")
    np.testing.assert_array_equal(ex.load(tmp_path)[0].mask, ids)


def test_palette_and_one_bit_masks_keep_their_ids(tmp_path):
    palette = Image.fromarray(blocks(0, 1, 2))
    palette.putpalette([0, 0, 0, 128, 0, 0, 0, 128, 0])
    for name, mask in {"palette": palette, "bits": Image.fromarray(blocks(0, 1) > 0)}.items():
        put(tmp_path / name / "images/a.jpg")
        put(tmp_path / name / "masks/a.tif", mask)
        np.testing.assert_array_equal(ex.load(tmp_path / name)[0].mask, np.asarray(mask))
