"""A row of tabs, in groups, whose pages are made when they are first opened."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import partial

import ipywidgets as w

from explorer.ui.widgets import parts


class Tabs:
    def __init__(
        self,
        groups: Mapping[str, Mapping[str, str]],
        make_page: Callable[[str], w.Widget | None],
        opened: Callable[[], object] = lambda: None,
    ) -> None:
        """`groups` gives, under each heading, its tabs' titles and tooltips."""
        self._make_page, self._opened = make_page, opened
        self.current = ""
        self._pages: dict[str, w.Widget | None] = {}
        self.buttons = {
            title: parts.button(title, tooltip, partial(self.open, title))
            for tabs in groups.values()
            for title, tooltip in tabs.items()
        }
        rows = [
            parts.row(
                *([parts.text(heading, "ax-group-name")] if heading else []),
                *(self.buttons[title] for title in tabs),
                classes="ax-tab-group",
            )
            for heading, tabs in groups.items()
        ]
        self.bar = parts.row(*rows, classes="ax-tabs")
        self.body = parts.column(classes="ax-pages")

    def open(self, title: str) -> None:
        for name, button in self.buttons.items():
            parts.set_class(button, "ax-current", name == title)
        if title not in self._pages:
            self._pages[title] = self._make_page(title)
            self.body.children = [page for page in self._pages.values() if page is not None]
        self.current = title  # only now: another thread may draw the current page at any time
        for name, page in self._pages.items():
            if page is not None:
                parts.set_visible(page, name == title)
        self._opened()
