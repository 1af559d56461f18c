"""Which column of a table of boxes holds what."""

from __future__ import annotations

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

from explorer.data.names import suffix_of, words
from explorer.readers.files.tables import Row, find_columns, heading
from explorer.readers.files.text import number
from explorer.readers.files.tree import IMAGE_SUFFIXES

FLAGS = {
    "crowd": "iscrowd crowd isgroupof groupof",
    "difficult": "difficult isdifficult",
    "truncated": "truncated istruncated",
    "occluded": "occluded isoccluded",
}
_COLUMNS = {
    "file": "filename filepath imagepath imagename imagefile imgpath imgname path file image img "
    "imageid imgid fname frame imagenames images id name",
    "class": "class classname label labelname category categoryname classes labels object "
    "objectclass celltype type name classid labelid categoryid",
    "xmin": "xmin minx bboxxmin left x0 xtl roix1 upperleftcornerx",
    "ymin": "ymin miny bboxymin top y0 ytl roiy1 upperleftcornery",
    "xmax": "xmax maxx bboxxmax right x2 xbr roix2 lowerrightcornerx",
    "ymax": "ymax maxy bboxymax bottom y2 ybr roiy2 lowerrightcornery",
    "x1": "x1",
    "y1": "y1",
    "x": "bboxx boxx x",
    "y": "bboxy boxy y",
    "cx": "xcenter centerx xcentre centrex cx xc",
    "cy": "ycenter centery ycentre centrey cy yc",
    "w": "bboxwidth boxwidth bboxw boxw w",
    "h": "bboxheight boxheight bboxh boxh h",
    "width": "width",
    "height": "height",
    "image_width": "imagewidth imgwidth imgw",
    "image_height": "imageheight imgheight imgh",
    "bbox": "bbox box boundingbox",
    "split": "split set subset",
    **FLAGS,
}
NOT_CLASSES = frozenset(
    "source url date time timestamp created updated annotator author user by comment comments "  # noqa: SIM905
    "note notes description license folder dir video camera id uuid fold".split()
)
_BOX_COLUMNS = (
    ("xyxy", "xmin ymin xmax ymax"),
    ("xyxy", "x1 y1 xmax ymax"),
    ("xyxy", "xmin ymin x1 y1"),
    *(
        (box_format, f"{corner} {size}")
        for size in ("w h", "width height")
        for box_format, corner in (
            ("center_xywh", "cx cy"),
            ("xywh", "xmin ymin"),
            ("xywh", "x1 y1"),
            ("xywh", "x y"),
        )
    ),
    ("xywh", "bbox"),
)
# For files without a header: RetinaNet's order, TensorFlow Object Detection's, and variants.
_HEADERLESS = (
    "file xmin ymin xmax ymax class",
    "file class xmin ymin xmax ymax",
    "file width height class xmin ymin xmax ymax",
    "file xmin ymin xmax ymax class width height",
)


@dataclass(frozen=True)
class Layout:
    columns: dict[str, int]
    box: tuple[int, ...]  # four columns, or one that holds all four numbers
    box_format: str
    size: tuple[int, ...]  # the image's height and width, if it has such columns
    first_row: int  # the line at which the data starts
    header: Sequence[str] = ()


@lru_cache(maxsize=1024)
def flag_named(name: str) -> str | None:
    """The flag that an attribute or a tag of this name sets."""
    return next(iter(find_columns([name], FLAGS)), None)


def spare_columns(layout: Layout) -> dict[str, int]:
    """Returns the columns that give no image, box, size, split or flag, by heading."""
    roles = (layout.columns.get(name) for name in ("file", "split", *FLAGS))
    taken = {*layout.box, *layout.size, *roles}
    return {name: at for at, name in enumerate(layout.header) if name and at not in taken}


def likely_class_column(layout: Layout, rows: Sequence[Row]) -> int | None:
    """Guesses the column of classes: the column of text with the fewest distinct values."""
    kinds = {}
    for name, at in spare_columns(layout).items():
        cells = [row[at] for _, row in rows if at < len(row) and row[at]]
        worded = [c for c in cells if math.isnan(number(c)) and re.search(r"[^\W\d]", c)]
        is_path = any(suffix_of(cell) in IMAGE_SUFFIXES for cell in cells)
        if 2 * len(worded) > len(rows) and not is_path and NOT_CLASSES.isdisjoint(words(name)):
            kinds[at] = len(set(cells))
    return min(kinds, key=lambda at: (kinds[at] == 1, kinds[at]), default=None)


def _layout(columns: dict[str, int], first_row: int, header: Sequence[str] = ()) -> Layout | None:
    if columns.get("class") == columns.get("file"):
        columns.pop("class", None)
    for box_format, needed in _BOX_COLUMNS:
        if "file" in columns and all(name in columns for name in needed.split()):
            # Width and height describe the image unless the box needs them.
            sizes = [("image_height", "image_width")]
            if "width" not in needed:
                sizes.append(("height", "width"))
            size = next((pair for pair in sizes if set(pair) <= set(columns)), ())
            box = tuple(columns[name] for name in needed.split())
            return Layout(
                columns, box, box_format, tuple(columns[name] for name in size), first_row, header
            )
    return None


def _fits(cells: Sequence[str], names: Sequence[str]) -> bool:
    numbers = [
        cell for cell, name in zip(cells, names, strict=False) if name not in ("file", "class")
    ]
    return (
        len(cells) >= len(names)
        and not any(cells[len(names) :])
        and suffix_of(cells[0]) in IMAGE_SUFFIXES
        and not (any(cells[1:]) and any(math.isnan(number(cell)) for cell in numbers))
    )


def _box_numbers(layout: Layout, rows: Sequence[Row]) -> list[list[float]]:
    listed = (cells for line, cells in rows if line >= layout.first_row)
    boxes = ([number(cells[at]) for at in layout.box if at < len(cells)] for cells in listed)
    return [box for box in boxes if len(box) == 4 and all(map(math.isfinite, box))]


def _are_booleans(layout: Layout, rows: Sequence[Row]) -> bool:
    """Whether the four columns say yes or no, as classes called left, top and so on would."""
    boxes = _box_numbers(layout, rows)
    is_whole_image = bool(layout.header) and all(box == [0, 0, 1, 1] for box in boxes)
    values = {value for box in boxes for value in box}
    return bool(values) and values <= {0, 1, -1} and not is_whole_image


def _shows_boxes(layout: Layout, rows: Sequence[Row]) -> bool:
    """Whether the values of a table without a header fit this order of columns."""
    width = len(layout.columns)
    if any(sum(map(bool, cells)) >= width - 1 for line, cells in rows if line < layout.first_row):
        return False
    at = layout.columns["class"]
    classes = [
        number(c[at]) for line, c in rows if line >= layout.first_row and any(c[at : at + 1])
    ]
    if any(map(math.isnan, classes)):
        return not _are_booleans(layout, rows)
    boxes = _box_numbers(layout, rows)
    ordered = sum(x0 < x1 and y0 < y1 for x0, y0, x1, y1 in boxes)
    are_classes = all(each.is_integer() for each in classes)
    return are_classes and ordered >= 0.8 * len(boxes) and not _are_booleans(layout, rows)


def find_layout(rows: Sequence[Row], is_asked: bool) -> Layout | None:
    """Finds the columns from a file's first rows. `is_asked`: the user says it has boxes."""
    # Rows without a box fit any order of columns, so they are asked last.
    is_rejected = False
    for line, cells in sorted(rows, key=lambda row: not any(row[1][1:])):
        columns = find_columns(cells, _COLUMNS)
        # Whatever its heading, a column of file names says more than one of ids.
        below = next((row for at, row in rows if at > line), [])
        files = [at for at, cell in enumerate(below) if suffix_of(cell) in IMAGE_SUFFIXES]
        if files and ("file" not in columns or heading(cells[columns["file"]]) == "id"):
            columns["file"] = files[0]
        if layout := _layout(columns, line + 1, cells):
            return layout if is_asked or not _are_booleans(layout, rows) else None
        for order in map(str.split, _HEADERLESS):
            if _fits(cells, order):
                first = next(at for at, row in rows if suffix_of(row[0]) in IMAGE_SUFFIXES)
                layout = _layout({name: column for column, name in enumerate(order)}, first)
                if layout and (is_asked or _shows_boxes(layout, rows)):
                    return layout
                is_rejected = True
        if is_rejected:
            break
    return None
