"""Which steps help: the verdicts of `trials`, each with a button that switches its step off."""

from __future__ import annotations

from functools import partial
from typing import Any, ClassVar

import numpy as np
from matplotlib.figure import Figure

from explorer.base.wording import printable
from explorer.diagnostics.model import TrialsReport, left_out, trials
from explorer.diagnostics.model.variants import is_random
from explorer.ui.state.basis import Basis
from explorer.ui.state.differences import differences
from explorer.ui.state.drafts import draft_of
from explorer.ui.viewer.frames import Frame, Row, TextTable
from explorer.ui.views.model.page import ReportPage

PLOT_WIDTH, PLOT_HEIGHT = 5.2, 4.4  # inches, at which its text is about as large as the app's


class TrialsPage(ReportPage[TrialsReport]):
    title, name, depends_on = "Which steps help", "trials", "make_model"
    numbers: ClassVar = {
        "epochs": (5, "The length of each training run"),
        "seeds": (3, "How often each run is repeated. More seeds narrow the intervals"),
    }

    def make_report(self, basis: Basis, **arguments: Any) -> TrialsReport:
        make_model = None if basis.make_model is None else basis.make_model.call
        return trials(basis.pipeline, basis.data, make_model, **arguments)

    def finished_parts(self, report: TrialsReport) -> int:
        return sum(len(effect.differences) for effect in report.effects.values())

    def introduction(self) -> str:
        words = (
            "with all random steps, with none, and with each left out, and says of each step "
            "whether it helps. Small images train much faster."
        )
        if self.session.make_model is not None:
            return f"Run trains the network of your make_model {words}"
        own = "To train your own, set app.make_model to a function that builds and compiles it."
        return f"Run trains a small built-in network {words} {own}"

    def figure(self, report: TrialsReport) -> Figure:
        figure = report.figure()
        figure.set_size_inches(PLOT_WIDTH, max(figure.get_figheight(), PLOT_HEIGHT))
        return figure

    def report_frame(self, basis: Basis, report: TrialsReport, headline: str) -> Frame:
        random = {step.key for step in self.session.pipeline.steps if is_random(step)}
        rows = []
        for key, effect in report.effects.items():
            size = f"{effect.mean:+.3f}" if effect.differences else ""
            size += f" ± {effect.high - effect.mean:.3f}" if np.isfinite(effect.high) else ""
            cells = ["all together" if key == "none" else printable(key), size, effect.verdict]
            button = ("Switch off", partial(self._switch_off, key)) if key in random else None
            cells.append("" if button or key == "none" else "is off")
            rows.append(Row(cells, [2] if effect.verdict == "hurts" else [], button=button))
        verdicts = TextTable(["Step", f"Effect on {report.metric}", "Verdict", ""], rows)
        tables = [verdicts, self.notes(report)]
        return Frame([self.plot(report)], headline, tables, tables_beside=True)

    def _switch_off(self, key: str) -> None:
        """Changes only that step of the draft, so that what is typed into the others stays."""
        session = self.session
        with session.lock:
            before, after = session.pipeline, left_out(session.pipeline, [key])
            keys = [step["key"] for step in session.draft["steps"]]
            if after == before or key not in keys:
                return
            others = {step.key for step in before.steps} - {key}
            at = keys.index(key)
            stand_ins = [draft_of(step) for step in after.steps if step.key not in others]
            session.draft["steps"][at : at + 1] = stand_ins
            session.draft_edited(None, "draft")
            words = f"{printable(key)} is switched off: {'; '.join(differences(before, after))}."
            session.notices.say(words, Undo=session.undo)
