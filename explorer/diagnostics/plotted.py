"""Shows a report that has a summary, a figure and tables: as text, as HTML and as a PNG."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, ClassVar

from explorer.base.files import PathLike
from explorer.base.wording import printable
from explorer.drawing import markup

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class PlottedReport:
    _figure_description: ClassVar[str] = ""  # for screen readers; by default the heading

    def summary(self) -> list[str]:
        """Returns a heading, and then sentences."""
        raise NotImplementedError

    def tables(self) -> list[markup.Rows]:
        raise NotImplementedError

    def figure(self) -> Figure:
        raise NotImplementedError

    def _png(self) -> bytes:
        from explorer.drawing.figures import png_of

        return png_of(self.figure())

    def save(self, path: PathLike, *, overwrite: bool = False) -> Path:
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
            markup.html_image(self._png(), self._figure_description or heading),
            *map(markup.html_table, self.tables()),
        )
