"""The result of a scan, as text, HTML and a picture."""

from __future__ import annotations

import os
from pathlib import Path
from typing import TYPE_CHECKING

from explorer.base.wording import printable
from explorer.diagnostics.scan.measures import ScanMeasures
from explorer.drawing import markup

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class ScanReport(ScanMeasures):
    def figure(self) -> Figure:
        """Plots the boxes' losses and sizes, the masks and the padding, where the data has them."""
        from explorer.diagnostics.scan.figure import scan_figure

        return scan_figure(self)

    def _png(self) -> bytes:
        from explorer.drawing.figures import png_of

        return png_of(self.figure())

    def save(self, path: str | os.PathLike[str], *, overwrite: bool = False) -> Path:
        """Writes the figure as a PNG."""
        return markup.save_png(path, self._png, overwrite)

    def __repr__(self) -> str:
        summary = "\n".join(map(printable, self.summary()))
        return "\n\n".join([summary, *map(markup.text_table, self.tables())])

    def _repr_html_(self) -> str:
        heading, *lines = self.summary()
        return markup.html_block(
            markup.html_paragraph(heading, bold=True),
            *map(markup.html_paragraph, lines),
            markup.html_image(self._png(), "Plots of the scan"),
            *map(markup.html_table, self.tables()),
        )
