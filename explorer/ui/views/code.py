"""The code that Export would write."""

from __future__ import annotations

import ipywidgets as w
from pygments import highlight
from pygments.formatters.html import HtmlFormatter
from pygments.lexers.python import PythonLexer

from explorer.exporting.module import head_source, module_source
from explorer.ui import parts
from explorer.ui.frames import Frame
from explorer.ui.panes import result_pane
from explorer.ui.views.base import BaseView
from explorer.ui.views.pictures import draw_name


class CodeView(BaseView):
    title = "Code"
    help = "The module that Export writes"

    def build(self) -> None:
        self._part = parts.make(
            w.ToggleButtons,
            "ax-switch",
            options=["augment()", "CONFIG", "Whole module"],
            tooltips=["The steps", "The settings", "With all that these need"],
        )
        self._part.observe(lambda _: self.session.changed(), "value")
        self._code = parts.make(w.HTML, "ax-code")
        self.controls = parts.column(self._part, self._code, classes="ax-code-view")

    def _source(self) -> str:
        pipeline, data = self.session.pipeline, self.session.data
        if self._part.value == "Whole module":
            return module_source(pipeline, data)
        config, _, augment = head_source(pipeline, data).partition("\n\n\n")
        return config if self._part.value == "CONFIG" else augment

    def frame(self) -> Frame:
        session = self.session
        formatter = HtmlFormatter(cssclass="ax-python")
        self._code.value = highlight(self._source(), PythonLexer(), formatter)
        title = f"Result: {draw_name(session.draw)}"
        return Frame([result_pane(session.stages(), session.data, title)])
