"""Text and numbers, as editors and spreadsheets on any system save them."""

from __future__ import annotations

import codecs
import math
import re
import unicodedata
from pathlib import Path

from explorer.base.limits import MAX_FILE_BYTES
from explorer.base.problems import FileError

_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
_TRUE_WORDS = frozenset(["true", "yes", "y", "t"])


def decode_text(content: bytes, fallback: str = "cp1252") -> str:
    for mark, encoding in _MARKS:
        if content.startswith(mark):
            return content.decode(encoding, "replace")
    head = content[:400]
    if head.count(0) * 4 > len(head):
        little = head[1::2].count(0) > head[::2].count(0)
        return content.decode("utf-16-le" if little else "utf-16-be", "replace")
    try:
        return content.decode("utf-8-sig")
    except UnicodeDecodeError:
        content = content.removeprefix(codecs.BOM_UTF8)
    try:
        return content.decode(fallback)
    except (ValueError, LookupError):
        return content.decode("latin-1")


def read_bytes(root: Path, file: str, limit: int = MAX_FILE_BYTES) -> bytes:
    try:
        size = (root / file).stat().st_size
        if size > limit:
            most = f"{limit / 1e9:g} GB" if limit >= 1e9 else f"{limit / 1e6:g} MB"
            what = f"holds {size:,} bytes, above the limit of {most}"
            raise FileError(file, what, "Split it into smaller files.")
        return (root / file).read_bytes()
    except OSError as error:
        what = f"cannot be read ({error.strerror})"
        raise FileError(file, what, "Check its path and permissions.") from error


def read_text(root: Path, file: str) -> str:
    return decode_text(read_bytes(root, file))


def peek(root: Path, file: str, size: int = 8192, *, and_end: bool = False) -> str:
    """The start of a file, to tell its format by. An unreadable file gives nothing."""
    try:
        with (root / file).open("rb") as stream:
            head = stream.read(size)
            if and_end and len(head) == size:
                stream.seek(-size, 2)
                return (head + stream.read(size)).replace(b"\0", b"").decode("latin-1")
    except OSError:
        return ""
    if len(head) == size and b"\n" in head and b"\0" not in head:
        head = head[: head.rindex(b"\n")]  # never half a character
    return decode_text(head)


def lines_of(text: str) -> list[tuple[int, str]]:
    """The lines that hold something, stripped, with their numbers."""
    lines = enumerate(re.split(r"\r*\n|\r", text), 1)
    return [(row, kept) for row, line in lines if (kept := line.strip().strip("\x1a\ufeff"))]


def number(value: object) -> float:
    """A number, or a string of one with a decimal point or comma. Anything else is NaN."""
    try:
        return float(value)  # type: ignore[arg-type]
    except (TypeError, OverflowError):
        return math.nan
    except ValueError:
        text = unicodedata.normalize("NFKC", str(value))
        text = re.sub(r"[\s'\u2019\u200b\ufeff]", "", text).replace("\u2212", "-")
    try:
        return float(text.replace(",", "."))
    except ValueError:
        return math.nan


def whole_number(value: object) -> int | None:
    parsed = number(value)
    return int(parsed) if parsed.is_integer() else None


def is_true(value: object) -> bool:
    """A flag. Open Images writes -1 for unknown, which is not set."""
    return number(value) > 0 or (isinstance(value, str) and value.strip().lower() in _TRUE_WORDS)


def declared_size(height: object, width: object) -> tuple[int, int] | None:
    rows, columns = whole_number(height), whole_number(width)
    return None if rows is None or columns is None else (rows, columns)


def as_name(value: object) -> str:
    """A class name or an id as text, so that 7, 7.0 and '7' are the same."""
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    # JSON can spell half a surrogate pair, which no file or widget could then hold.
    text = str(value).encode("utf-8", "replace").decode()
    # Names that look the same are the same class.
    return unicodedata.normalize("NFC", text).replace("\xa0", " ").strip().strip("\u200b\ufeff")
