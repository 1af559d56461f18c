"""JSON, XML and YAML, parsed within the limits and without running or fetching anything."""

from __future__ import annotations

import json
import re
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from typing import Any
from xml.etree.ElementTree import Element, ParseError, TreeBuilder
from xml.parsers import expat

import yaml
from defusedxml import DefusedXmlException
from defusedxml.ElementTree import DefusedXMLParser

from explorer.base.limits import MAX_YAML_BYTES, MAX_YAML_VALUES
from explorer.base.problems import FileError
from explorer.base.progress import ticker
from explorer.base.wording import printable
from explorer.readers.files.text import TextFiles

_REPAIR = "Repair it, or export it again."


def _too_deep(file: str) -> FileError:
    return FileError(file, "is nested hundreds of levels deep, too deep to be read", _REPAIR)


def _showing_progress(hook: Callable[[dict], Any], file: str) -> Callable[[dict], Any]:
    tick = ticker(f"Parsing {printable(file)}")

    def counting(entry: dict) -> Any:
        tick()
        return hook(entry)

    return counting


def read_json(texts: TextFiles, file: str, hook: Callable[[dict], Any] | None = None) -> Any:
    text = texts.read(file).rstrip("\x1a")
    try:
        return json.loads(text, object_hook=hook and _showing_progress(hook, file), strict=False)
    except RecursionError:
        raise _too_deep(file) from None
    except json.JSONDecodeError as error:
        what = f"is not valid JSON ({error.msg}, column {error.colno})"
        raise FileError(file, what, _REPAIR, error.lineno) from None
    except ValueError as error:
        raise FileError(file, "holds a number with thousands of digits", _REPAIR) from error


class _PlainTags(TreeBuilder):
    """Builds a tree with lower-case tags and no namespaces."""

    def start(self, tag: Any, attrs: Any) -> Element:
        return super().start(tag.rpartition("}")[2].lower(), attrs)

    def end(self, tag: str) -> Element:
        return super().end(tag.rpartition("}")[2].lower())


def _declared_encoding(content: bytes) -> str | None:
    """expat reads the declaration, but would refuse a body in Shift-JIS or GBK."""
    declared = []
    parser = expat.ParserCreate()
    parser.XmlDeclHandler = lambda version, encoding, standalone: declared.append(encoding)
    with suppress(expat.ExpatError, ValueError, LookupError):
        parser.Parse(content[: content.find(b">") + 1].lstrip())
    return next((name for name in declared if name and not name.lower().startswith("utf")), None)


def read_xml(texts: TextFiles, file: str) -> Element:
    text = texts.read(file, declared=_declared_encoding).rstrip("\x1a")
    text = re.sub(r"^\s*<\?xml[^>]*>", "", text)
    if "<![CDATA[" not in text:
        text = re.sub(r"&(?!#?\w+;)", "&amp;", text)  # tools that print XML leave & in paths
    parser = DefusedXMLParser(target=_PlainTags())
    try:
        parser.feed(text)
        return parser.close()
    except DefusedXmlException:
        what = "declares XML entities, which are not read"
        raise FileError(file, what, "Remove its DOCTYPE.") from None
    except (ParseError, UnicodeError) as error:
        raise FileError(file, f"is not valid XML ({error})", _REPAIR) from None


def _check_yaml_size(document: yaml.Node, file: str) -> None:
    """Counts the values that aliases would expand to, without expanding them."""

    @cache
    def size(node: yaml.Node) -> int:
        if isinstance(node, yaml.MappingNode):
            return 1 + sum(size(key) + size(value) for key, value in node.value)
        return 1 + (sum(map(size, node.value)) if isinstance(node, yaml.SequenceNode) else 0)

    if size(document) > MAX_YAML_VALUES:
        what = f"expands to more than the limit of {MAX_YAML_VALUES:,} values"
        raise FileError(file, what, "Write it without nested aliases.")


def read_yaml(texts: TextFiles, file: str) -> Any:
    """Every scalar stays a string: `no`, `010` and `null` are good class names."""
    text = texts.read(file, MAX_YAML_BYTES).replace("\t", "  ").rstrip("\x1a")
    text = text.replace("\xa0", " ")  # as in text copied from a web page
    # Windows paths in double quotes would be read as escapes.
    text = re.sub(r'"[A-Za-z]:\\[^"\n]*"', lambda path: path[0].replace("\\", "/"), text)
    try:
        loader = yaml.BaseLoader(text)
        if (document := loader.get_single_node()) is None:
            return None
        _check_yaml_size(document, file)
        return loader.construct_document(document)
    except RecursionError:
        raise _too_deep(file) from None
    except (yaml.YAMLError, OverflowError, ValueError) as error:
        if isinstance(error, FileError):
            raise
        mark = getattr(error, "problem_mark", None)
        what = f"is not valid YAML ({getattr(error, 'problem', None) or 'unreadable characters'})"
        raise FileError(file, what, _REPAIR, mark.line + 1 if mark else None) from None


def as_dict(value: Any) -> dict[str, Any]:
    """A part of a document that should be a mapping. Anything else counts as an empty one."""
    return value if isinstance(value, dict) else {}


def dicts_in(value: Any) -> list[dict[str, Any]]:
    """The mappings in a part of a document that should be a list of them."""
    return [each for each in value if isinstance(each, dict)] if isinstance(value, list) else []
