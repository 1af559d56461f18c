"""Class lists and colour tables: text, CSV, JSON, YAML and TensorFlow label maps."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from explorer.base.errors import ExplorerError
from explorer.base.limits import MAX_CLASSES
from explorer.base.problems import FileError, Log
from explorer.base.wording import brief
from explorer.data.names import folder_of, split_in, stem_of, suffix_of, words
from explorer.readers.files.documents import read_json, read_yaml
from explorer.readers.files.tables import find_columns, rows_of
from explorer.readers.files.text import TextFiles, as_name, lines_of, whole_number
from explorer.readers.files.tree import IMAGE_SUFFIXES, Tree
from explorer.readers.raw.options import LoadOptions
from explorer.readers.raw.raw_samples import Found, Search

_LIST_WORDS = {"class", "classes", "classnames", "labels", "label", "labelmap", "names", "codes"}
_LIST_WORDS |= {"categories", "colors", "colours", "colormap", "palette", "legend", "meta"}
_COLUMNS = {
    "name": "name classname classnames labelname displayname title class label category classes",
    "id": "id classid labelid index idx value pixelvalue",
    "red": "r red",
    "green": "g green",
    "blue": "b blue",
    "colour": "color colour rgb hex colorrgb rgbvalues",
}
_TOTALS = ("total", "totals", "sum")
_THREE = r"[(\[]?\s*(\d{1,3})[\s,;]+(\d{1,3})[\s,;]+(\d{1,3})\s*[)\]]?"
_LINE_FORMS = (
    re.compile(rf"(?P<colour>{_THREE})[\s,;:]+(?P<name>.*[^\d\s,;].*)"),
    re.compile(rf"(?:(?P<id>\d+)[\s,;:]+)?(?P<name>.+?)[\s,;:]+(?P<colour>{_THREE})(:.*)?"),
    re.compile(r"(?P<name>.+?)[\s,;:]+(?P<colour>#[0-9a-fA-F]{6})"),
    re.compile(r"(?P<id>\d+)[\s,;:=]+(?P<name>.+)"),
    re.compile(r"(?P<name>.+?)\s*[,;:=\t]\s*(?P<id>\d+)[,;]*"),
    re.compile(r"(?P<name>[^:]+):{3}"),
)
_QUOTED = r"""("(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*')"""


class Legend(NamedTuple):
    names: dict[int, str]
    colours: dict[int, int]  # 0xRRGGBB to id
    file: str
    aliases: Mapping[str, str] = {}  # a label map's `name`, to its `display_name`
    given: bool = False

    def by_position(self) -> list[str]:
        """The names, for formats whose labels are positions."""
        return [self.names.get(id, str(id)) for id in range(max(self.names) + 1)]


def _colour(value: Any) -> int | None:
    if isinstance(value, str):
        if re.fullmatch(r"#[0-9a-fA-F]{6}", value.strip()):
            return int(value.strip()[1:], 16)
        match = re.fullmatch(_THREE, value.strip())
        value = match.groups() if match else None
    if not isinstance(value, list | tuple) or len(value) not in (3, 4):
        return None
    levels = [n for n in map(whole_number, value[:3]) if n is not None and 0 <= n < 256]
    return int.from_bytes(bytes(levels), "big") if len(levels) == 3 else None


def _legend(entries: Iterable[tuple[Any, Any, Any]], file: str) -> Legend | None:
    """Makes a legend of (id, name, colour) triples. An entry without an id takes its position."""
    legend = Legend({}, {}, file)
    for position, (written_id, name, written_colour) in enumerate(entries):
        id = whole_number(written_id)
        id = position if id is None else id
        if name is None or isinstance(name, list | dict) or id >= MAX_CLASSES:
            return None
        if id >= 0:
            legend.names.setdefault(id, as_name(name))
            if (colour := _colour(written_colour)) is not None:
                legend.colours.setdefault(colour, id)
    return legend if legend.names else None


def _entry(key: Any, value: Any) -> tuple[Any, Any, Any]:
    if isinstance(value, Mapping):
        values = list(value.values())
        at = {k: values[i] for k, i in find_columns(list(map(str, value)), _COLUMNS).items()}
        id = at.get("id", key)
        # Some tools put a database key under "id".
        id = id if (whole_number(id) or 0) < 65536 else None
        return id, at.get("name", key), at.get("colour")
    if _colour(value) is not None:
        return None, key, value
    if _colour(key) is not None:
        return None, value, key
    if key is not None and whole_number(key) is None:
        return (value, key, None) if whole_number(value) is not None else (None, None, None)
    return key, value, None


def legend_of(value: Any, file: str) -> Legend | None:
    """Makes a legend of a list of names, or of a mapping between names and ids or colours."""
    if isinstance(value, Mapping):
        for key in ("names", "classes", "labels", "categories", "id2label"):
            if isinstance(value.get(key), list | dict):
                return legend_of(value[key], file)
        return _legend((_entry(*item) for item in value.items()), file)
    if isinstance(value, Sequence) and not isinstance(value, str):
        return _legend((_entry(None, item) for item in value), file)
    return None


def _unquote(literal: str) -> str:
    def unescape(match: re.Match[bytes]) -> bytes:
        code = match[1]
        return bytes([int(code, 8) & 255]) if code[0] in b"01234567" else code

    raw = literal[1:-1].encode("utf-8", "replace")
    return re.sub(rb"\\([0-7]{1,3}|[\\'\"])", unescape, raw).decode("utf-8", "replace")


def _label_map(text: str, file: str) -> Legend | None:
    entries, aliases, depth = [], {}, 0
    item: dict[str, str] = {}
    for key, value, brace in re.findall(
        r"#[^\r\n]*|(\w+)\s*:\s*(-?\d+|" + _QUOTED[1:] + "|([{}])", text
    ):
        depth += {"{": 1, "}": -1}.get(brace, 0)
        if key and depth == 1:
            item[key] = _unquote(value) if value[0] in "'\"" else value
        elif brace == "}" and depth == 0:
            entries.append((item.get("id"), item.get("display_name", item.get("name")), None))
            if "name" in item and "display_name" in item:
                aliases[as_name(item["name"])] = as_name(item["display_name"])
            item = {}
    legend = _legend(entries, file)
    return legend and legend._replace(aliases=aliases)


def _table(text: str, file: str) -> Legend | None:
    rows = [cells for _, cells in rows_of(text)]
    for start, cells in enumerate(rows[:10]):
        columns = find_columns(cells, _COLUMNS)
        if len(columns) > 1 or (columns and start == 0 and suffix_of(file) == "csv"):
            columns.setdefault("name", min(set(range(len(cells) + 1)) - set(columns.values())))
            entries: list[tuple[Any, Any, Any]] = []
            for row in rows[start + 1 :]:
                at = {key: row[column] for key, column in columns.items() if column < len(row)}
                colour = at.get("colour") or [at.get(key) for key in ("red", "green", "blue")]
                numbers = [at.get(key) for key in ("id", "red", "green", "blue")]
                has_value = _colour(colour) is not None or any(
                    whole_number(n) is not None for n in numbers
                )
                # A row of units or totals is not a class.
                if len(columns) < 2 or (has_value and at.get("name", "").lower() not in _TOTALS):
                    unnamed = (at.get("id") or str(len(entries))) if len(columns) > 1 else None
                    entries.append(
                        (at.get("id"), at.get("name") or unnamed or at.get("name"), colour)
                    )
            return _legend(entries, file)
    return None


def _lines(text: str, file: str) -> Legend | None:
    lines = [line for _, line in lines_of(text) if not re.match(r"#(\s|$)", line)]
    if suffix_of(file) in ("csv", "tsv"):
        lines = [",".join(cells).strip(",") for _, cells in rows_of(text)]
    for form in _LINE_FORMS if max(map(len, lines), default=0) < 300 else ():
        matches = [match.groupdict() for line in lines if (match := form.fullmatch(line))]
        ids = [int(match["id"]) for match in matches if match.get("id")]
        # "10 mph" and "20 mph" are names; a numbered list starts at 0 or 1.
        numbered = min(ids, default=0) <= 1 and len(set(ids)) == len(ids)
        if matches and len(matches) == len(lines) and numbered:
            return _legend(((m.get("id"), m["name"], m.get("colour")) for m in matches), file)
    if len(lines) == 1:
        lines = lines[0].split(",")
    return _legend(((None, line, None) for line in lines if line != "__ignore__"), file)


def read_legend(texts: TextFiles, file: str) -> Legend | None:
    suffix = suffix_of(file)
    if suffix in ("json", "yaml", "yml"):
        return legend_of((read_json if suffix == "json" else read_yaml)(texts, file), file)
    text = texts.read(file)
    if re.search(r"^\s*item\s*:?\s*\{", text, re.MULTILINE) or suffix == "pbtxt":
        return _label_map(text, file)
    if any(suffix_of(word) in IMAGE_SUFFIXES for word in re.split(r'[\s,;"]', text[:2000])):
        return None  # a list of images
    return _table(text, file) or _lines(text, file)


def given_legend(options: LoadOptions, argument: str, log: Log) -> Legend | None:
    """The class list that `classes` or `mask_classes` gives. Logs the argument as obeyed."""
    if (value := getattr(options, argument)) is None:
        return None
    if isinstance(value, str | os.PathLike):
        texts, value = (
            TextFiles(Path(), options.encoding),
            os.path.abspath(os.path.expanduser(value)),
        )
        legend = read_legend(texts, value)
        texts.report(log)
    else:
        legend = legend_of(value, f"{argument}=")
    if legend is None:
        raise ExplorerError(
            f"{argument} is {brief(value)}, which names no classes with ids below the limit of "
            f"{MAX_CLASSES:,}. Give a list."
        )
    log.decide(argument, value, "The names are those that were given.", noted=False)
    return legend._replace(given=True)


def given_classes(options: LoadOptions, log: Log) -> list[str] | None:
    legend = given_legend(options, "classes", log)
    return legend.by_position() if legend else None


def note_legend(search: Search, argument: str, legend: Legend, why: str) -> None:
    """Logs where a class list came from, unless the user gave it."""
    if not legend.given:
        is_file = legend.file in search.tree.files
        search.log.decide(argument, str(search.root / legend.file) if is_file else None, why)


def is_class_list(file: str) -> bool:
    if suffix_of(file) in ("names", "labels", "pbtxt"):
        return True
    stem = stem_of(file)
    return bool(_LIST_WORDS.intersection(words(stem))) and not split_in(stem)


def find_legends(tree: Tree, besides: Iterable[str] = ()) -> list[Legend]:
    """The class lists among a dataset's files, the outermost first."""
    suffixes = ("txt", "names", "labels", "pbtxt", "csv", "tsv", "json", "yaml", "yml")
    taken = set(besides)
    files = tree.with_suffix(*suffixes)
    stems = set(map(stem_of, tree.images)) if files else set()
    files = [file for file in files if stem_of(file) not in stems and is_class_list(file)]
    legends = []
    for file in sorted(files, key=lambda file: len(folder_of(file)))[:50]:
        try:
            if file in taken or os.path.getsize(tree.root / file) > 5e6:
                continue
            if legend := read_legend(tree.texts, file):
                legends.append(legend)
        except FileError as error:
            tree.log.add("unreadable_file", file, error.what, "not read", error.row)
    return legends


def declared_classes(search: Search, found: Found) -> None:
    """Takes the classes' order, or their names, from a class list.

    For formats that name classes.
    """
    used = {str(each.label) for sample in found.samples for each in sample.objects}
    used |= {name for sample in found.samples for name in sample.classes}
    given = given_legend(search.options, "classes", search.log)
    for legend in [given] if given else find_legends(search.tree, found.files):
        names = [legend.names[id] for id in sorted(legend.names)]
        by_number = {str(id): name for id, name in legend.names.items()}
        is_numbered = used.isdisjoint(names) and 2 * len(used & set(by_number)) > len(used)
        renamed = (
            by_number
            if is_numbered
            else {
                alias: name for alias, name in legend.aliases.items() if alias in used - set(names)
            }
        )
        named = used & {*names, *renamed}
        if not (given or is_numbered or 2 * len(named) >= len(used) > 0):
            continue
        for sample in found.samples if renamed else ():
            sample.rename_classes(renamed)
            sample.objects = [
                each._replace(label=renamed.get(str(each.label), each.label))
                for each in sample.objects
            ]
        spare = {"background", "_background_", "__background__", "__ignore__"} - used
        found.classes = names if given or is_numbered else [n for n in names if n not in spare]
        found.class_ids = dict(enumerate(sorted(legend.names))) if is_numbered else {}
        found.files.append(legend.file)
        note_legend(search, "classes", legend, f"The classes come from {legend.file}.")
        return
