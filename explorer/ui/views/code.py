"""The code that Export would write."""

from __future__ import annotations

from pathlib import Path

import ipywidgets as w
from pygments import highlight
from pygments.formatters.html import HtmlFormatter
from pygments.lexers.python import PythonLexer

from explorer.exporting.module import module_source
from explorer.exporting.package import package_sources
from explorer.exporting.writing import index_path
from explorer.ui.viewer.frames import Frame
from explorer.ui.viewer.panes import result_pane
from explorer.ui.views.base import BaseView
from explorer.ui.views.pictures import result_title
from explorer.ui.widgets import parts

SINGLE_FILE = "As one file"
_PARTS = {
    "recipe.py": "The steps: the one file to review or edit",
    "pipeline.json": "The settings",
    "__init__.py": "make_dataset and the other entry points",
    SINGLE_FILE: "What a name that ends in .py gives",
}


class CodeView(BaseView):
    title = "Code"
    help = "The files that Export writes"

    def build(self) -> None:
        self._part = parts.make(
            w.ToggleButtons, "ax-switch", options=list(_PARTS), tooltips=list(_PARTS.values())
        )
        self._part.observe(lambda _: self.session.changed(), "value")
        self._code = parts.make(w.HTML, "ax-code")
        self.controls = parts.column(self._part, self._code, classes="ax-code-view")

    def _source(self) -> str:
        session = self.session
        if self._part.value != SINGLE_FILE:
            return package_sources(session.pipeline, session.data)[self._part.value]
        name = Path(session.work.names.export.strip()).name.removesuffix(".py") or "pipeline"
        return module_source(session.pipeline, session.data, index_path(Path(f"{name}.py")).name)

    def frame(self) -> Frame:
        session = self.session
        formatter = HtmlFormatter(cssclass="ax-python")
        self._code.value = highlight(self._source(), PythonLexer(), formatter)
        stages = session.stages()
        return Frame([result_pane(stages, session.look, result_title(session.draw, stages))])
