"""Text and numbers, as editors and spreadsheets on any system save them."""

from __future__ import annotations

import codecs
import math
import re
import unicodedata
from collections.abc import Callable, Container, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from bs4 import UnicodeDammit

from explorer.base.decisions import Decision
from explorer.base.limits import MAX_FILE_BYTES
from explorer.base.problems import FileError, Log
from explorer.base.wording import some

_MARKS = (codecs.BOM_UTF8, codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE, codecs.BOM_UTF32_BE)
# Short texts fit almost any encoding, so these are offered and never guessed.
_OFFERED = (
    "cp1252",
    "cp1250",
    "cp1251",
    "cp1254",
    "shift_jis",
    "gbk",
    "big5",
    "euc_kr",
    "mac_roman",
    "utf_16_le",
    "utf_16_be",
)
_BLANK_WORDS = frozenset(["", "false", "no", "none", "null", "unspecified", "unknown"])
_TRUE_WORDS = frozenset(["true", "yes", "y", "t"])


def decode_text(content: bytes, declared: str | None = None) -> tuple[str, str]:
    """The text and its encoding: that of a byte-order mark, or the first of these that fits."""
    if not content:
        return "", "utf-8"  # for which the library would log an error
    encodings = filter(None, ["utf-8", declared, "cp1252", "latin_1"])
    decoded = UnicodeDammit(content, user_encodings=encodings)
    # NUL is never text. It pads a file, or is half of a Latin letter in UTF-16 without a mark.
    return (decoded.unicode_markup or "").replace("\0", ""), decoded.original_encoding or "utf-8"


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


@dataclass
class TextFiles:
    """Reads the text files below a folder, and remembers those whose encoding was guessed."""

    root: Path
    encoding: str | None = None  # as the user gave it; a byte-order mark goes before it
    _guessed: dict[str, str] = field(default_factory=dict)
    _overruled: list[str] = field(default_factory=list)
    _used: bool = False

    def read(
        self,
        file: str,
        limit: int = MAX_FILE_BYTES,
        declared: Callable[[bytes], str | None] = lambda content: None,
    ) -> str:
        return self.decode(read_bytes(self.root, file, limit), file, declared)

    def decode(
        self, content: bytes, file: str, declared: Callable[[bytes], str | None] = lambda _: None
    ) -> str:
        """Decodes a file. Valid Unicode wins over a declared encoding, which is often stale."""
        self._used = True
        own = None if content.isascii() else declared(content)
        text, taken = decode_text(content, own)
        if self.encoding and not content.startswith(_MARKS):
            given = self._as_given(content, file, self.encoding)
            if taken == "utf-8" and given != text:
                self._overruled.append(file)
            return given
        if taken in ("cp1252", "latin_1"):
            self._guessed[file] = taken
        return text

    @staticmethod
    def _as_given(content: bytes, file: str, encoding: str) -> str:
        try:
            return content.decode(encoding)
        except UnicodeError:
            why = f"{file} is not {encoding} text."
            choice = Decision.among("encoding", encoding, why, ("utf-8", *_OFFERED))
            what, remedy = f"is not {encoding} text", "Give another encoding=, or none."
            raise FileError(file, what, remedy, None, [choice]) from None

    def peek(self, file: str, size: int = 8192, *, and_end: bool = False) -> str:
        """The start of a file, and perhaps its end, to tell its format by. "" if unreadable."""
        try:
            with (self.root / file).open("rb") as stream:
                head = stream.read(size)
                if and_end and len(head) == size:
                    stream.seek(-size, 2)
                    head += stream.read(size)
        except OSError:
            return ""
        if len(head) == size and b"\n" in head and not head.startswith(_MARKS[1:]):
            head = head[: head.rindex(b"\n")]  # so that no character is cut in half
        if self.encoding and not head.startswith(_MARKS):
            return head.decode(self.encoding, "replace")
        return decode_text(head)[0]

    def report(self, log: Log) -> None:
        if self.encoding and self._used:
            why = f"Text is read as {self.encoding}"
            why += (
                f", though this is valid UTF-8: {some(self._overruled)}."
                if self._overruled
                else "."
            )
            log.decide(
                "encoding", self.encoding, why, ("utf-8", *_OFFERED), noted=bool(self._overruled)
            )
        elif self._guessed:
            taken = list(dict.fromkeys(self._guessed.values()))
            names = " or ".join("Windows-1252" if each == "cp1252" else "Latin-1" for each in taken)
            why = f"Not Unicode, and read as {names}: {some(list(self._guessed))}."
            log.decide("encoding", taken[0], why, _OFFERED)


def lines_of(text: str) -> list[tuple[int, str]]:
    """The lines that hold something, stripped, with their numbers."""
    lines = enumerate(re.split(r"\r*\n|\r", text), 1)
    return [(row, kept) for row, line in lines if (kept := line.strip().strip("\x1a\ufeff"))]


def fields_of(line: str) -> list[str]:
    """The words of a label file's line."""
    fields = [field.strip(",\"'") for field in line.replace(";", " ").split()]
    # With spaces between the numbers a comma is a decimal mark; without, it is the separator.
    return fields if len(fields) >= 5 else [f.strip("\"' ") for f in line.strip(",").split(",")]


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
    """Whether a flag is set. Open Images' -1, which means unknown, is not."""
    return number(value) > 0 or (isinstance(value, str) and value.strip().lower() in _TRUE_WORDS)


def filled_keys(entry: Mapping[str, object], known: Container[str]) -> Iterator[str]:
    """Yields the keys that are not `known` and hold a value. Nested ones come as 'outer.inner'."""
    for key, value in entry.items():
        if key in known:
            continue
        if isinstance(value, dict):
            yield from (f"{key}.{k}" for k, v in value.items() if k not in known and is_filled(v))
        elif is_filled(value):
            yield key


def is_filled(value: object) -> bool:
    if isinstance(value, str):
        return value.strip().lower() not in _BLANK_WORDS and number(value) != 0
    return bool(value)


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
    return unicodedata.normalize("NFC", text).replace("\xa0", " ").strip().strip("\0\u200b\ufeff")


def plain_name(name: str) -> str:
    """Returns a name in a form to compare, so that 'Cat' equals 'cat' and '1.0' equals '1'."""
    is_number = re.fullmatch(r"[\d.,]+", name) and math.isfinite(number(name))
    return as_name(number(name)) if is_number else name.casefold()
