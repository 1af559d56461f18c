"""Tells the formats of JSON files apart, by the keys that each of them alone has."""

from __future__ import annotations

import re

from explorer.readers.raw.raw_samples import Search


def _keys(*names: str) -> re.Pattern[str]:
    return re.compile(rf'"({"|".join(names)})"\s*:')


# A format fits if the text has all of its patterns. The first format that fits is taken.
_EVIDENCE = (
    ("labelme", [_keys("shapes", "imagePath", "imageData")]),
    ("label_studio", [_keys("from_name", "completed_by", "lead_time", "was_cancelled")]),
    ("label_studio", [_keys("inner_id", "rectanglelabels", "polygonlabels")]),
    ("label_studio", [_keys("annotation_id"), _keys("annotator")]),
    ("label_studio", [re.compile(r'\A\s*\[[^]]*"\\?/data\\?/(upload|local-files)')]),
    ("via", [_keys("_via_settings", "_via_img_metadata", "shape_attributes")]),
    ("via", [_keys("file_attributes"), _keys("regions")]),
    ("supervisely", [_keys("classTitle")]),
    ("supervisely", [_keys("objects"), _keys("tags"), re.compile(r'"size"\s*:\s*\{')]),
    (
        "createml",
        [
            re.compile(r"\A\W*\["),
            _keys("image", "image[Ff]ile[Nn]ame"),
            re.compile(r'"coordinates"\s*:\s*\{|"annotations?"\s*:\s*\[\s*["\]]'),
        ],
    ),
)


def format_of(text: str) -> str | None:
    """Tells the format from a file's start and end. COCO has no keys of its own, and gives None."""
    fitting = (name for name, patterns in _EVIDENCE if all(p.search(text) for p in patterns))
    return next(fitting, None)


def folders_of(search: Search, format: str) -> list[str]:
    """All JSON files in the folders that have some of this format."""
    return search.like(["json"], lambda text: format_of(text) == format, and_end=True)


def files_of(search: Search, format: str) -> list[str]:
    """The JSON files that show this format, or that the user has said are in it."""
    if search.named and search.options.format == format:
        return search.named
    files = folders_of(search, format)
    return [file for file in files if format_of(search.texts.peek(file, and_end=True)) == format]
