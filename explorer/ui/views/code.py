"""The code that Export would write."""

from __future__ import annotations

import ipywidgets as w
from pygments import highlight
from pygments.formatters.html import HtmlFormatter
from pygments.lexers.python import PythonLexer

from explorer.export.module import head_source, module_source
from explorer.ui import parts
from explorer.ui.views.base import View


class CodeView(View):
    title = "Code"
    help = "The module that Export writes"

    def build(self) -> None:
        self._whole = parts.make(w.Checkbox, "ax-whole", description="Whole module", indent=False)
        self._whole.observe(lambda _: self.session.changed(), "value")
        self._code = parts.make(w.HTML, "ax-code")
        self.controls = parts.column(self._whole, self._code, classes="ax-code-view")

    def frame(self) -> None:
        source = module_source if self._whole.value else head_source
        code = source(self.session.pipeline, self.session.data)
        self._code.value = highlight(code, PythonLexer(), HtmlFormatter(cssclass="ax-python"))
