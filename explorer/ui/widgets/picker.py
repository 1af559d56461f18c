"""A searchable sheet to choose from, which lies over the picture. See static/picker.js."""

from __future__ import annotations

import threading
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import anywidget
import ipywidgets as w
import traitlets

from explorer.engine.tracer import tracer
from explorer.ui import scripts
from explorer.ui.widgets import parts, relay
from explorer.ui.widgets.notices import explain

Groups = Mapping[str, Mapping[str, str]]  # by title, each entry's name and sentence
Aliases = Mapping[str, Mapping[str, str]]  # by entry, its other names and what each one sets


class Thumbnail(NamedTuple):
    picture: str  # a data URL
    note: str  # stands in its corner


class Picker(anywidget.AnyWidget):
    """`chosen` gets a name, an alias or None. `picture` runs in a thread, and may be slow."""

    _esm = scripts.bundle("picker.js")

    title = traitlets.Unicode().tag(sync=True)
    groups: traitlets.List[Any] = traitlets.List().tag(sync=True)
    has_pictures = traitlets.Bool().tag(sync=True)

    def __init__(
        self,
        title: str,
        groups: Groups,
        chosen: Callable[[str | None], object],
        picture: Callable[[str], Thumbnail] | None,
        aliases: Aliases,
    ) -> None:
        self._chosen, self._picture = chosen, picture
        self._in_sight: list[str] = []
        self._drawn: set[str] = set()
        self._closed = threading.Event()
        self._painter = ThreadPoolExecutor(1)

        def describe(name: str, about: str) -> dict[str, Any]:
            return {"name": name, "about": about, "aliases": list(aliases.get(name, {}).items())}

        listed = [
            (group, [describe(*entry) for entry in entries.items()])
            for group, entries in groups.items()
            if entries
        ]
        layout = parts.shared_model(w.Layout)
        super().__init__(title=title, groups=listed, has_pictures=bool(picture), layout=layout)
        self.on_msg(lambda _, message, __: self.answer(message))

    @tracer.paused()
    def answer(self, message: Mapping[str, Any]) -> None:
        if self._closed.is_set():  # the second click of a double click
            return
        if message["kind"] == "choose":
            self._chosen(message["name"])
        else:
            self._in_sight = message["names"]
            self._painter.submit(self._draw_those_in_sight)

    def _draw_those_in_sight(self) -> None:
        while self._picture and not self._closed.is_set():
            name = next((name for name in self._in_sight if name not in self._drawn), None)
            if name is None:
                return
            self._drawn.add(name)
            try:
                relay.send(self, {"name": name, **self._picture(name)._asdict()})
            except Exception as error:
                relay.send(self, {"name": name, "failure": explain(error)})

    def close(self) -> None:
        self._closed.set()
        self._painter.shutdown(wait=False, cancel_futures=True)
        super().close()


class PickerPlace:
    """Holds one picker at a time."""

    def __init__(self) -> None:
        self.widget = parts.column(classes="ax-picker-place")

    def open(
        self,
        title: str,
        groups: Groups,
        action: Callable[[str], object],
        picture: Callable[[str], Thumbnail] | None = None,
        aliases: Aliases | None = None,
    ) -> None:
        def chosen(name: str | None) -> None:
            self.close()
            if name is not None:
                action(name)

        parts.set_children(self.widget, [Picker(title, groups, chosen, picture, aliases or {})])

    def close(self) -> None:
        parts.set_children(self.widget, [])
