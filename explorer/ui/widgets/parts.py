"""Small widgets in the app's style. Their looks are in static/*.css."""

from __future__ import annotations

import itertools
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from html import escape
from typing import Any

import ipywidgets as w

from explorer.engine.tracer import tracer
from explorer.ui.widgets import relay

_shared: dict[type, w.Widget] = {}
_serials = itertools.count()


def shared_model(kind: type) -> w.Widget:
    if kind not in _shared or _shared[kind].comm is None:
        _shared[kind] = kind()
    return _shared[kind]


def make(kind: type, classes: str = "", **traits: Any) -> Any:
    """A widget with CSS classes. Sharing its layout and style saves two of three models."""
    traits["layout"] = shared_model(w.Layout)
    if style := getattr(kind, "style", None):
        traits["style"] = shared_model(style.klass)
    if not hasattr(kind, "tooltip"):  # in ipywidgets 7, only buttons have one
        traits.pop("tooltip", None)
    return relay.watch(kind(_dom_classes=classes.split(), **traits))


def row(*children: w.Widget, classes: str = "") -> w.HBox:
    return make(w.HBox, f"ax-row {classes}", children=children)


def column(*children: w.Widget, classes: str = "") -> w.VBox:
    return make(w.VBox, f"ax-column {classes}", children=children)


def markup(words: str, tooltip: str = "") -> str:
    return f'<span title="{escape(tooltip)}">{escape(words)}</span>'


def text(words: str = "", classes: str = "", tooltip: str = "") -> w.HTML:
    return make(w.HTML, f"ax-text {classes}", value=markup(words, tooltip))


def facts(named: Mapping[str, str]) -> str:
    """Two columns, for a widget with the class ax-facts."""
    pairs = ((name, fact) for name, fact in named.items() if fact)
    return "".join(f"<span>{escape(words)}</span>" for pair in pairs for words in pair)


def field(label: str, tooltip: str, *controls: w.Widget, classes: str = "") -> w.HBox:
    return row(text(label, "ax-label", tooltip), *controls, classes=f"ax-field {classes}")


def button(
    label: str, tooltip: str, action: Callable[[], object], icon: str = "", classes: str = ""
) -> w.Button:
    classes = classes if label else f"ax-icon {classes}"
    made = make(w.Button, classes, description=label, tooltip=tooltip, icon=icon)
    made.on_click(tracer.paused()(lambda _: action()))
    return made


def number_box(tooltip: str, step: float = 1, classes: str = "") -> w.Text:
    """Text, since a browser's number field drops the keys that it dislikes: 1,5 becomes 15."""
    classes = f"ax-number ax-by-{step} {classes}"  # keys.js steps by this on ↑ and ↓
    return make(w.Text, classes, tooltip=tooltip, continuous_update=False)


def set_class(widget: w.DOMWidget, name: str, on: bool) -> None:
    if on:
        widget.add_class(name)
    else:
        widget.remove_class(name)


def set_visible(widget: w.DOMWidget, visible: bool) -> None:
    set_class(widget, "ax-hidden", not visible)


def unique_class(prefix: str) -> str:
    return f"{prefix}-{next(_serials)}"


def reveal(widget: w.DOMWidget) -> None:
    """Has focus.js scroll the widget into sight."""
    others = [name for name in widget._dom_classes if not name.startswith("ax-reveal")]
    widget._dom_classes = [*others, "ax-reveal", unique_class("ax-reveal")]


def set_words(line: w.HTML, words: str) -> None:
    """A line with no words takes no room."""
    line.value = markup(words)
    set_visible(line, bool(words))


@contextmanager
def busy(widget: w.DOMWidget) -> Iterator[None]:
    """Marks the widget once the block has taken a while, as a grid of heavy pictures does."""
    timer = threading.Timer(0.3, widget.add_class, ["ax-busy"])
    timer.start()
    try:
        yield
    finally:
        timer.cancel()
        timer.join()
        set_class(widget, "ax-busy", False)


def discard(widget: w.Widget) -> None:
    """Closes a widget and its children, which ipywidgets would otherwise keep for ever."""
    for child in getattr(widget, "children", ()):
        discard(child)
    widget.close()


def set_children(box: w.Box, children: Sequence[w.Widget]) -> None:
    gone = [child for child in box.children if child not in children]
    box.children = children
    for child in gone:
        discard(child)


class Inputs:
    """Tells what the user enters from what the app writes into the same widgets."""

    def __init__(self) -> None:
        self._writing = 0

    def on(self, widget: w.Widget, action: Callable[[Any], object]) -> Any:
        def changed(change: Any) -> None:
            if not self._writing:
                with tracer.paused():
                    action(change.new)

        widget.observe(changed, "value")
        return widget

    @contextmanager
    def writing(self) -> Iterator[None]:
        self._writing += 1
        try:
            yield
        finally:
            self._writing -= 1
