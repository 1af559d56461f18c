"""The arrays in a NumPy archive. Sizes are tested first, and nothing is unpickled."""

from __future__ import annotations

import math
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tokenize import TokenError
from typing import NamedTuple

import numpy as np
from numpy.lib import format as npy

from explorer.base.limits import MAX_NPZ_BYTES, MAX_NPZ_RATIO, SMALL_NPZ_BYTES
from explorer.base.problems import FileError
from explorer.base.wording import brief

_SAVE_AGAIN = "Save it again with np.savez."
_FAULTS = (OSError, ValueError, EOFError, RuntimeError, SyntaxError, TokenError)


class StoredArray(NamedTuple):
    file: str
    key: str


@contextmanager
def _archive(root: Path, file: str, fault: str) -> Iterator[zipfile.ZipFile]:
    try:
        with zipfile.ZipFile(root / file) as archive:
            yield archive
    except FileError:
        raise
    except (*_FAULTS, zipfile.BadZipFile, zlib.error) as error:
        raise FileError(file, f"{fault} ({error})", _SAVE_AGAIN) from None


def list_arrays(root: Path, file: str) -> list[StoredArray]:
    with _archive(root, file, "is not a NumPy archive") as archive:
        members = [each for each in archive.infolist() if each.filename.endswith(".npy")]
        packed = (root / file).stat().st_size
    size = sum(member.file_size for member in members)
    if size > MAX_NPZ_BYTES:
        what = f"unpacks to {size:,} bytes, above the limit of {MAX_NPZ_BYTES / 1e9:g} GB"
        raise FileError(file, what, "Save its images as files, or a part of them.")
    if size > max(SMALL_NPZ_BYTES, MAX_NPZ_RATIO * packed):
        what = f"unpacks to {size:,} bytes, above the limit of {MAX_NPZ_RATIO} times its size"
        raise FileError(file, what, "If that is right, save it without compression.")
    if any(
        each.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED) for each in members
    ):
        raise FileError(file, "is compressed in a way that NumPy does not write", _SAVE_AGAIN)
    return [StoredArray(file, member.filename.removesuffix(".npy")) for member in members]


def read_shape(root: Path, stored: StoredArray) -> tuple[int, ...]:
    """Reads an array's shape from its header, and checks it against the size in the archive."""
    name, key = f"{stored.key}.npy", brief(stored.key)
    with _archive(root, stored.file, f"has a damaged array {key}") as archive:
        with archive.open(name) as stream:
            is_first_version = npy.read_magic(stream) == (1, 0)
            read = npy.read_array_header_1_0 if is_first_version else npy.read_array_header_2_0
            shape, _, dtype = read(stream)
            size = archive.getinfo(name).file_size - stream.tell()
        if dtype.hasobject:
            what = f"has pickled objects in {key}, which are never read"
            raise FileError(stored.file, what, "Save numbers or strings, in arrays of one shape.")
        if (
            math.prod(shape) * dtype.itemsize != size
            or min(shape, default=0) < 0
            or not dtype.itemsize
        ):
            what = f"has {size:,} bytes in {key}, which claims to be {dtype} of shape {shape}"
            raise FileError(stored.file, what, _SAVE_AGAIN)
    return shape


def read_array(root: Path, stored: StoredArray) -> np.ndarray:
    read_shape(root, stored)
    with (
        _archive(root, stored.file, f"has a damaged array {brief(stored.key)}") as archive,
        archive.open(f"{stored.key}.npy") as stream,
    ):
        return npy.read_array(stream, allow_pickle=False)
