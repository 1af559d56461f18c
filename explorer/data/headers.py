"""Size, orientation and kind of an image, from its content and without decoding it.

JPEG and PNG are parsed here, since a large dataset has a hundred thousand of them and Pillow takes
several times as long. tifffile reads TIFF, and Pillow identifies everything else.
"""

from __future__ import annotations

import io
import struct
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO, NamedTuple

from PIL import Image

from explorer.base.limits import MAX_IMAGE_PIXELS
from explorer.base.problems import FileError
from explorer.data.tiff import TIFF_SIGNATURES, TiffLayout, tiff_layout

PNG_SIGNATURE = b"\x89PNG\r\n\x1a\n"
_SIGNATURES = (b"\xff\xd8\xff", PNG_SIGNATURE, b"GIF87a", b"GIF89a", *TIFF_SIGNATURES)
# Pillow runs an outside program for some other formats, such as EPS.
_FORMATS = ("JPEG", "PNG", "GIF", "BMP", "WEBP", "TIFF", "PPM", "JPEG2000", "AVIF")
_PNG_MODES = {0: "L", 2: "RGB", 3: "P", 4: "LA", 6: "RGBA"}
_TENSORFLOW_JPEG_PIXELS = 2**29 // 3
_ORIENTATION_TAG = 274
_REPLACE = "Replace or remove the file."
_pillow_lock = threading.RLock()


class ImageHeader(NamedTuple):
    format: str
    height: int  # as stored
    width: int
    mode: str
    bits: int = 8
    orientation: int = 1
    native: bool = False  # TensorFlow decodes the file correctly as it is
    tiff: TiffLayout | None = None  # set where `tiff_pixels` reads the file

    @property
    def upright(self) -> tuple[int, int]:
        return (self.width, self.height) if self.orientation > 4 else (self.height, self.width)


def has_image_signature(path: Path) -> bool:
    try:
        with path.open("rb") as stream:
            head = stream.read(16)
    except OSError:
        return False
    is_bmp = head.startswith(b"BM") and head[6:10] == bytes(4)
    return head.startswith(_SIGNATURES) or head[8:12] == b"WEBP" or is_bmp


def _check_size(name: str, height: int, width: int) -> None:
    if height * width > MAX_IMAGE_PIXELS:
        what = f"is {width}x{height}, above the limit of {MAX_IMAGE_PIXELS // 10**6} megapixels"
        raise FileError(name, what, "Reduce it, or cut it into tiles.")


@contextmanager
def opened(source: str | Path | bytes, name: str) -> Iterator[Image.Image]:
    """Opens an image with Pillow, within our size limit.

    Any decoding error becomes a `FileError`.
    """
    Image.init()
    formats = [format for format in _FORMATS if format in Image.OPEN]
    with _pillow_lock, warnings.catch_warnings():
        warnings.simplefilter("ignore")
        pillow_limit, Image.MAX_IMAGE_PIXELS = Image.MAX_IMAGE_PIXELS, None
        try:
            stream = io.BytesIO(source) if isinstance(source, bytes) else source
            with Image.open(stream, formats=formats) as image:
                _check_size(name, image.height, image.width)
                yield image
        except FileError:
            raise
        except Image.UnidentifiedImageError:
            raise FileError(name, "is not an image in a known format", _REPLACE) from None
        except Exception as error:  # Pillow's plugins raise a dozen types on damaged files
            raise FileError(name, f"cannot be decoded ({error})", _REPLACE) from error
        finally:
            Image.MAX_IMAGE_PIXELS = pillow_limit


def _orientation(exif: bytes) -> int:
    exif = exif.removeprefix(b"Exif\0\0")
    order = "<" if exif.startswith(b"II") else ">"
    try:
        (start,) = struct.unpack_from(order + "I", exif, 4)
        (count,) = struct.unpack_from(order + "H", exif, start)
        for at in range(start + 2, start + 2 + 12 * count, 12):
            tag, kind = struct.unpack_from(order + "HH", exif, at)
            if tag == _ORIENTATION_TAG:
                (value,) = struct.unpack_from(order + ("I" if kind == 4 else "H"), exif, at + 8)
                return value if 1 <= value <= 8 else 1
    except struct.error:
        pass  # damaged metadata does not spoil the picture
    return 1


def _reaches(stream: BinaryIO, end_mark: bytes, name: str) -> None:
    """Finds files that were cut short, which would otherwise stop a training run."""
    start = stream.tell()
    stream.seek(-len(end_mark), 2)
    if stream.read() != end_mark:
        stream.seek(start)
        if end_mark not in stream.read():
            raise FileError(name, "is cut short", _REPLACE)


def _jpeg(stream: BinaryIO, name: str) -> ImageHeader | None:
    stream.seek(2)
    frame, orientation = None, None
    while True:
        lead, marker, length = struct.unpack(">BBH", stream.read(4))
        if lead != 0xFF or marker == 0xFF or length < 2:
            return None
        if marker == 0xDA:
            break
        body = stream.read(length - 2)
        if marker in (0xC0, 0xC1, 0xC2):
            frame = struct.unpack_from(">BHHB", body)
        elif marker == 0xE1 and orientation is None and body.startswith(b"Exif\0\0"):
            orientation = _orientation(body)
    if frame is None or frame[0] != 8 or frame[3] not in (1, 3, 4):
        return None
    _, height, width, channels = frame
    _check_size(name, height, width)
    _reaches(stream, b"\xff\xd9", name)
    native = height * width < _TENSORFLOW_JPEG_PIXELS
    mode = "L" if channels == 1 else "RGB"
    return ImageHeader("JPEG", height, width, mode, 8, orientation or 1, native)


def _png(stream: BinaryIO, name: str) -> ImageHeader | None:
    stream.seek(12)
    tag, width, height, bits, colour_type = struct.unpack(">4sIIBB7x", stream.read(21))
    if tag != b"IHDR" or colour_type not in _PNG_MODES:
        return None
    _check_size(name, height, width)
    orientation = 1
    while True:
        length, tag = struct.unpack(">I4s", stream.read(8))
        if tag == b"IDAT":
            break
        if tag == b"eXIf" and length < 1 << 20:
            orientation = _orientation(stream.read(length + 4))
        else:
            stream.seek(length + 4, 1)
    _reaches(stream, b"IEND\xaeB`\x82", name)
    return ImageHeader("PNG", height, width, _PNG_MODES[colour_type], bits, orientation, True)


def _tiff(source: str | bytes, name: str) -> ImageHeader | None:
    if (layout := tiff_layout(source, name)) is None:
        return None
    _check_size(name, layout.height, layout.width)
    mode, bits = "RGB" if layout.bands > 2 else "L", layout.bits
    if layout.has_palette:
        mode = "P"
    elif layout.dtype.kind in "if" or bits > 16:
        mode, bits = "F" if layout.dtype.kind == "f" else "I", max(bits, 16)
    return ImageHeader(
        "TIFF", layout.height, layout.width, mode, bits, layout.orientation, tiff=layout
    )


def _is_plain_bmp(stream: BinaryIO) -> bool:
    stream.seek(10)
    offset, header, width, height, _, bits, packing = struct.unpack("<IIiiHHI", stream.read(24))
    size = 54 + (width * 3 + 3) // 4 * 4 * abs(height)
    return (offset, header, bits, packing) == (54, 40, 24, 0) and stream.seek(0, 2) == size


def _by_pillow(source: str | bytes, stream: BinaryIO, name: str) -> ImageHeader:
    with opened(source, name) as image:
        format, bits, native = image.format or "", 8, False
        orientation = image.getexif().get(_ORIENTATION_TAG, 1)
        if format == "TIFF":
            if orientation != 1:
                image.load()  # Pillow turns a TIFF upright as it loads
                orientation = 1
        elif format == "GIF":
            # TensorFlow paints transparent pixels black, and misplaces a partial first frame.
            whole = image.tile[0][1] == (0, 0, *image.size)  # type: ignore[attr-defined]
            native = whole and "transparency" not in image.info
            stream.seek(-1, 2)
            if stream.read() != b";" or getattr(image, "is_animated", False):
                native = False
                image.load()
        elif format == "BMP":
            native = _is_plain_bmp(stream)
            if not native:
                image.load()
        elif image.mode.startswith("I"):
            bits = 16
        orientation = orientation if orientation in range(1, 9) else 1
        return ImageHeader(format, image.height, image.width, image.mode, bits, orientation, native)


def read_header(source: str | bytes, name: str) -> ImageHeader:
    """The header of a file, or of an image in memory. `name` is for messages."""
    try:
        with (
            io.BytesIO(source) if isinstance(source, bytes) else open(source, "rb", 8192) as stream
        ):
            head = stream.read(8)
            if not head:
                raise FileError(name, "is empty", _REPLACE)
            header = None
            if head.startswith(b"\xff\xd8\xff"):
                header = _jpeg(stream, name)
            elif head == PNG_SIGNATURE:
                header = _png(stream, name)
            elif head.startswith(TIFF_SIGNATURES):
                header = _tiff(source, name)
            header = header or _by_pillow(source, stream, name)
    except struct.error:
        raise FileError(name, "is cut short", _REPLACE) from None
    except OSError as error:
        raise FileError(name, f"cannot be read ({error.strerror})", _REPLACE) from error
    if not header.height or not header.width:
        raise FileError(name, "has no pixels", _REPLACE)
    return header
