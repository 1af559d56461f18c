"""JSON, XML and YAML, parsed within the limits and without running or fetching anything."""

from __future__ import annotations

import json
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element, ParseError, TreeBuilder

import numpy as np
import yaml
from defusedxml import DefusedXmlException
from defusedxml.ElementTree import DefusedXMLParser

from explorer.base.limits import MAX_NESTING, MAX_YAML_BYTES, MAX_YAML_VALUES
from explorer.base.problems import FileError
from explorer.base.progress import ticker
from explorer.base.wording import printable
from explorer.readers.files.text import decode_text, read_bytes, read_text

_REPAIR = "Repair it, or export it again."
_NOT_STRUCTURE = bytes(byte for byte in range(256) if byte not in b'[]{}"')
_DEPTH_STEP = np.zeros(256, np.int8)
_DEPTH_STEP[list(b"[{")], _DEPTH_STEP[list(b"]}")] = 1, -1


def _too_deep(file: str) -> FileError:
    return FileError(file, f"is nested deeper than the limit of {MAX_NESTING} levels", _REPAIR)


def _json_depth(text: str, piece: int = 1 << 22) -> int:
    deepest = depth = 0
    in_string, escape = False, b""
    for start in range(0, len(text), piece):
        chunk = escape + text[start : start + piece].encode("utf-8", "replace")
        if b"\\" in chunk:
            chunk = chunk.replace(b"\\\\", b"").replace(b'\\"', b"")
        escape = b"\\" if chunk.endswith(b"\\") else b""
        # Two quotes side by side change nothing, and are most of what is left.
        marks = np.frombuffer(chunk.translate(None, _NOT_STRUCTURE).replace(b'""', b""), np.uint8)
        if len(marks):
            quoted = np.logical_xor.accumulate(marks == ord('"')) ^ in_string
            depths = depth + np.cumsum(_DEPTH_STEP[marks] * ~quoted)
            deepest, depth = max(deepest, int(depths.max())), int(depths[-1])
            in_string = bool(quoted[-1])
    return deepest


def _showing_progress(hook: Callable[[dict], Any], file: str) -> Callable[[dict], Any]:
    tick = ticker(f"Parsing {printable(file)}")

    def counting(entry: dict) -> Any:
        tick()
        return hook(entry)

    return counting


def read_json(root: Path, file: str, hook: Callable[[dict], Any] | None = None) -> Any:
    text = read_text(root, file)
    if _json_depth(text) > MAX_NESTING:
        raise _too_deep(file)
    try:
        return json.loads(text, object_hook=hook and _showing_progress(hook, file), strict=False)
    except json.JSONDecodeError as error:
        what = f"is not valid JSON ({error.msg}, column {error.colno})"
        raise FileError(file, what, _REPAIR, error.lineno) from None
    except ValueError as error:
        raise FileError(file, "holds a number with thousands of digits", _REPAIR) from error


class _ShallowBuilder(TreeBuilder):
    """Builds a tree with lower-case tags and no namespaces."""

    def __init__(self, file: str) -> None:
        super().__init__()
        self._file = file
        self._depth = 0

    def start(self, tag: Any, attrs: Any) -> Element:
        self._depth += 1
        if self._depth > MAX_NESTING:
            raise _too_deep(self._file)
        return super().start(tag.rpartition("}")[2].lower(), attrs)

    def end(self, tag: str) -> Element:
        self._depth -= 1
        return super().end(tag.rpartition("}")[2].lower())


def read_xml(root: Path, file: str) -> Element:
    content = read_bytes(root, file)
    # Editors change the encoding and leave the declaration, so it is only a fallback.
    declared = re.match(rb"\s*<\?xml[^>]*encoding=[\"']([\w-]+)", content)
    fallback = declared[1].decode() if declared else "utf"
    text = decode_text(content, "cp1252" if fallback.lower().startswith("utf") else fallback)
    text = re.sub(r"^\s*<\?xml[^>]*>", "", text)
    if "<![CDATA[" not in text:
        text = re.sub(r"&(?!#?\w+;)", "&amp;", text)  # tools that print XML leave & in paths
    parser = DefusedXMLParser(target=_ShallowBuilder(file))
    try:
        parser.feed(text)
        return parser.close()
    except DefusedXmlException:
        what = "declares XML entities, which are not read"
        raise FileError(file, what, "Remove its DOCTYPE.") from None
    except (ParseError, UnicodeError) as error:
        raise FileError(file, f"is not valid XML ({error})", _REPAIR) from None


def _check_yaml_size(text: str, file: str) -> None:
    """Counts the values that aliases would expand to, from the parser's events alone."""
    sizes: dict[str | None, int] = {}
    opened: list[tuple[str | None, int]] = []
    total = 0
    for event in yaml.parse(text, yaml.BaseLoader):
        if isinstance(event, yaml.CollectionStartEvent):
            opened.append((event.anchor, total))
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, before = opened.pop()
            sizes[anchor] = total - before
        total += sizes.get(event.anchor, 1) if isinstance(event, yaml.AliasEvent) else 1
        if len(opened) > MAX_NESTING:
            raise _too_deep(file)
        if total > MAX_YAML_VALUES:
            what = f"expands to more than the limit of {MAX_YAML_VALUES:,} values"
            raise FileError(file, what, "Write it without nested aliases.")


def read_yaml(root: Path, file: str) -> Any:
    """Every scalar stays a string: `no`, `010` and `null` are good class names."""
    text = decode_text(read_bytes(root, file, MAX_YAML_BYTES)).replace("\t", "  ").rstrip("\x1a")
    # Windows paths in double quotes would be read as escapes.
    text = re.sub(r'"[A-Za-z]:\\[^"\n]*"', lambda path: path[0].replace("\\", "/"), text)
    try:
        _check_yaml_size(text, file)
        return yaml.load(text, yaml.BaseLoader)
    except (yaml.YAMLError, OverflowError, ValueError) as error:
        if isinstance(error, FileError):
            raise
        mark = getattr(error, "problem_mark", None)
        what = f"is not valid YAML ({getattr(error, 'problem', None) or 'unreadable characters'})"
        raise FileError(file, what, _REPAIR, mark.line + 1 if mark else None) from None
