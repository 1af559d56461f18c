"""A list to walk through the kernel's folders with."""

from __future__ import annotations

import os
from collections.abc import Callable
from pathlib import Path

import ipywidgets as w

from explorer.base.wording import printable
from explorer.ui.widgets import parts

ANNOTATION_SUFFIXES = (".json", ".yaml", ".yml", ".csv", ".tfrecord", ".record", ".txt", ".names")
MOST_ENTRIES = 1000


def _entries(folder: Path) -> list[tuple[str, Path]]:
    folders, files = [], []
    with os.scandir(folder) as found:
        for entry in found:
            if entry.name.startswith("."):
                continue
            if entry.is_dir():
                folders.append((f"{printable(entry.name)}/", Path(entry.path)))
            elif entry.name.lower().endswith(ANNOTATION_SUFFIXES):
                files.append((printable(entry.name), Path(entry.path)))
    return [*sorted(folders), *sorted(files)]


class FolderBrowser:
    """A click enters a folder or chooses a file; either way `picked` hears of it."""

    def __init__(self, picked: Callable[[Path], object], button: str) -> None:
        """`button` is the one to press once the place is found."""
        self._picked, self._button = picked, button
        self._is_open = False
        self._inputs = parts.Inputs()
        self._list = self._inputs.on(parts.make(w.Select, "ax-folders", rows=8), self._go)
        self._note = parts.text(classes="ax-hint")
        self.widget = parts.column(self._list, self._note, classes="ax-hidden")

    def toggle(self, start: Path) -> None:
        if self._is_open:
            self.hide()
            return
        start = Path(os.path.abspath(start))
        self._go(next(path for path in (start, *start.parents) if os.path.isdir(path)))
        self._is_open = True
        parts.set_visible(self.widget, True)

    def hide(self) -> None:
        self._is_open = False
        parts.set_visible(self.widget, False)

    def _go(self, path: Path | None) -> None:
        if path is None:
            return
        self._picked(path)
        if not os.path.isdir(path):
            return
        try:
            entries = _entries(path)
            note = f"In {printable(path.name or str(path))}. Press {self._button} to take it."
        except OSError as error:
            entries, note = [], f"Cannot list {printable(path.name)}: {error.strerror}."
        if len(entries) > MOST_ENTRIES:
            note += f" Only the first {MOST_ENTRIES:,} are listed; type the path of another."
        with self._inputs.writing():
            self._list.index = None
            self._list.options = [("↑ up", path.parent), *entries[:MOST_ENTRIES]]
            self._list.index = None
        self._note.value = parts.markup(note)
