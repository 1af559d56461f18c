"""Names the first stage of a list, Sequential or Compose that goes wrong."""

from __future__ import annotations

from explorer.data.box_formats import BOX_FORMATS
from explorer.diagnostics.audit.assumptions import BOX_KINDS, retry_with_other_box_formats
from explorer.diagnostics.audit.judging import judge
from explorer.diagnostics.audit.outputs import UnreadableOutputError
from explorer.diagnostics.audit.randomness import find_repetition
from explorer.diagnostics.audit.runner import ProbeRunner
from explorer.diagnostics.audit.running import Run
from explorer.diagnostics.audit.subject import is_layer, name_of, stages_of


class Stages:
    def __init__(self, runner: ProbeRunner) -> None:
        self.subject = runner.subject
        self.names = [name_of(stage) for stage in stages_of(self.subject.example)]
        self._runners = [
            ProbeRunner(self.subject.up_to(count + 1), runner.settings)
            for count in range(len(self.names))
        ]

    def first_wrong(self, kind: str, run: Run) -> str | None:
        """Names the first stage from which the fault stays.

        It works backwards, since one stage may finish what another began.
        """
        total = len(self.names)
        # A Sequential casts what goes in, so its layers are first run without it.
        count = total if is_layer(self.subject.example) else total - 1
        while (
            count > 0 and (shows := self._shows(self._runners[count - 1], kind, run)) is not False
        ):
            if shows is None:
                return None
            count -= 1
        if not total:
            return None
        if count == total:
            return f"the {self.subject.name} around the layers"
        return f"stage {count + 1} of {total}, {self.names[count]}"

    def _shows(self, runner: ProbeRunner, kind: str, whole: Run) -> bool | None:
        """Whether the runner's stages have the fault; None if they cannot be checked alone."""
        run = runner.run(whole.inputs, whole.probe, whole.policy)
        if kind == "crash":
            return run.error is not None and not isinstance(run.error, UnreadableOutputError)
        if kind == "same_draws":
            return None if run.error else bool(find_repetition(runner, [run]))
        exact = (
            runner.run(whole.inputs, whole.probe)
            if kind == "box_drift" and whole.policy != self.subject.policies[0]
            else None
        )
        verdict = judge(run, exact)
        if kind not in verdict.kinds:
            return False if verdict.checked else None
        # Between two stages the boxes may be in any format.
        formats = [whole.inputs.box_format], BOX_FORMATS
        return not (
            kind in BOX_KINDS
            and not exact
            and retry_with_other_box_formats(runner, [verdict], *formats)
        )
