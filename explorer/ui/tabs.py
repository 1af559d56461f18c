"""A row of tabs whose pages are made when they are first opened."""

from __future__ import annotations

from collections.abc import Callable, Mapping

import ipywidgets as w

from explorer.ui import parts


class Tabs:
    def __init__(
        self,
        tooltips: Mapping[str, str],
        make_page: Callable[[str], w.Widget | None],
        opened: Callable[[], object] = lambda: None,
    ) -> None:
        self._make_page, self._opened = make_page, opened
        self.current = ""
        self._pages: dict[str, w.Widget | None] = {}
        self._inputs = parts.Inputs()
        bar = parts.make(
            w.ToggleButtons, "ax-tabs", options=list(tooltips), tooltips=list(tooltips.values())
        )
        self.bar = self._inputs.on(bar, self.open)
        self.body = parts.column(classes="ax-pages")

    def open(self, title: str) -> None:
        with self._inputs.writing():
            self.bar.value = title
        if title not in self._pages:
            self._pages[title] = self._make_page(title)
            self.body.children = [page for page in self._pages.values() if page is not None]
        self.current = title  # only now: another thread may draw the current page at any time
        for name, page in self._pages.items():
            if page is not None:
                parts.set_visible(page, name == title)
        self._opened()
