"""Short digests of files, and compact JSON for an index's long lists. No TensorFlow is needed."""

from __future__ import annotations

import base64
import hashlib
import json
import os
import zlib
from typing import Any, BinaryIO

DIGEST_WINDOW = 4096
# These are hashed in part: almost any edit changes their length, or all the bytes after it.
COMPRESSED_SUFFIXES = (".jpg", ".jpeg", ".png")


def digest_stream(stream: BinaryIO, size: int, whole: bool) -> str:
    """Returns 16 hex digits: of all bytes, or of the length and the start, middle and end."""
    digest = hashlib.sha256()
    if size <= 3 * DIGEST_WINDOW:
        digest.update(stream.read(size))
    elif whole:
        while block := stream.read(2**20):
            digest.update(block)
    else:
        digest.update(b"%d" % size)
        for start in (0, (size - DIGEST_WINDOW) // 2, size - DIGEST_WINDOW):
            stream.seek(start)
            digest.update(stream.read(DIGEST_WINDOW))
    return digest.hexdigest()[:16]


def needs_whole_digest(name: str) -> bool:
    return not name.lower().endswith(COMPRESSED_SUFFIXES)


def digest_local_file(path: str, whole: bool | None = None) -> str:
    """Returns a file's digest. By default, JPEGs and PNGs are read in part and others whole."""
    with open(path, "rb", buffering=0) as file:
        whole = needs_whole_digest(path) if whole is None else whole
        return digest_stream(file, os.fstat(file.fileno()).st_size, whole)


def join_path(root: str, name: str) -> str:
    return name if name[:1] == "/" or name[1:3] == ":/" else f"{root}/{name}"


def stamp_local_file(path: str) -> tuple[int, int] | None:
    """Returns the size, and when the file was last written or renamed. None if it is missing."""
    try:
        status = os.stat(path)
    except OSError:
        return None
    return status.st_size, status.st_ctime_ns if os.name == "posix" else status.st_mtime_ns


def pack_json(value: Any) -> str:
    text = json.dumps(value, separators=(",", ":"))
    return base64.urlsafe_b64encode(zlib.compress(text.encode(), 1)).decode()


def unpack_json(packed: str) -> Any:
    return json.loads(zlib.decompress(base64.urlsafe_b64decode(packed)))
