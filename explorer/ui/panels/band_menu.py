"""Chooses the bands that are shown as red, green and blue."""

from __future__ import annotations

import ipywidgets as w

from explorer.ui.state.session import Session
from explorer.ui.widgets import parts

COLOURS = ("red", "green", "blue")
ABOUT = "Counted from 0. Training gets all of them."


class BandMenu:
    def __init__(self, session: Session) -> None:
        self._session, self._inputs = session, parts.Inputs()
        self._menus = [
            self._inputs.on(parts.make(w.Dropdown, tooltip=f"Shown as {colour}"), self._chosen)
            for colour in COLOURS
        ]
        named = zip(map(parts.text, COLOURS), self._menus, strict=True)
        self.widget = parts.row(
            parts.text("Bands shown as"),
            *(widget for pair in named for widget in pair),
            parts.text(ABOUT, "ax-faint"),
            classes="ax-bands",
        )
        session.follow("data", self._show)

    def _chosen(self, _: int) -> None:
        self._session.bands = tuple(menu.value for menu in self._menus)
        self._session.changed()

    def _show(self) -> None:
        data = self._session.data
        count = data.schema.planes[0].channels
        parts.set_visible(self.widget, data.value_range is not None and count > 1)
        bands = self._session.bands or (range(3) if count >= 3 else [0] * 3)
        with self._inputs.writing():
            for menu, band in zip(self._menus, bands, strict=True):
                menu.options = range(count)
                menu.value = band
