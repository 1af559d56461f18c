"""The JavaScript and CSS in static/, in the form that anywidget takes."""

from __future__ import annotations

import re
from pathlib import Path

_STATIC = Path(__file__).with_name("static")
_IMPORT = re.compile(r'^import \{[^}]*\} from "\./([\w.]+)";\n', re.MULTILINE)


def bundle(name: str) -> str:
    """A module after those that it imports, as one: anywidget serves no second file."""
    done: set[str] = set()

    def with_imports(name: str) -> str:
        if name in done:
            return ""
        done.add(name)
        source = (_STATIC / name).read_text(encoding="utf-8")
        return "".join(map(with_imports, _IMPORT.findall(source))) + _IMPORT.sub("", source)

    return with_imports(name)


def styles() -> str:
    return "".join(file.read_text(encoding="utf-8") for file in sorted(_STATIC.glob("*.css")))
