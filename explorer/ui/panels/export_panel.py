"""Writes the export and tries it out, and saves and loads pipelines."""

from __future__ import annotations

import threading
from collections.abc import Callable
from functools import partial
from html import escape
from pathlib import Path

import ipywidgets as w

from explorer.base.errors import ExplorerError
from explorer.base.files import AlreadyExistsError
from explorer.data.dataset import Dataset
from explorer.data.exports import HistoryError
from explorer.diagnostics.throughput import trial
from explorer.exporting.continuing import continue_export
from explorer.exporting.file_list import StaleDataError
from explorer.exporting.guarding import refuse_inside_data
from explorer.exporting.writing import export, usage_lines
from explorer.pipeline import Pipeline
from explorer.readers.loading import remake
from explorer.ui.state.drafts import own_among
from explorer.ui.state.session import Session
from explorer.ui.widgets import parts
from explorer.ui.widgets.notices import explain

REFUSAL = "Nothing was written. Correct the setting above first."
KEPT_WORDS = (
    "has the data as it is now, and keeps the classes and splits that it had. So a model that was "
    "trained on it can go on."
)


class ExportPanel:
    def __init__(self, session: Session, bring_forward: Callable[[], object]) -> None:
        self._session, self._bring_forward = session, bring_forward
        self._written: object = None
        self._cancel = threading.Event()
        tooltip = "Relative to the notebook's folder"
        self._module = parts.make(w.Text, "ax-module", value=session.export_name, tooltip=tooltip)
        self._file = parts.make(w.Text, "ax-saved", value="pipeline.json", tooltip=tooltip)
        for name in (self._module, self._file):
            name.observe(self._renamed, "value")
        self._verdict = parts.text(classes="ax-verdict ax-hidden")
        self._stale = parts.text(
            "You have made changes since.", "ax-refusal ax-mild ax-stale ax-hidden"
        )
        self._batch = parts.make(w.HTML, "ax-text ax-facts ax-batch ax-hidden")
        self._lines = parts.make(w.HTML, "ax-text ax-lines ax-hidden")
        self.widget = parts.column(
            parts.text("Package", "ax-heading"),
            parts.text(
                "A folder that needs only TensorFlow. Its recipe.py is the file to read or edit. "
                "A name that ends in .py gives one file instead.",
                "ax-hint",
            ),
            parts.row(self._module, parts.button("Write", "Write the export", self.export)),
            self._verdict,
            self._stale,
            self._batch,
            self._lines,
            parts.text("Pipeline", "ax-heading"),
            parts.text(
                "The settings alone. Load also reads an export, and the JSON or YAML of an "
                "Albumentations pipeline.",
                "ax-hint",
            ),
            parts.row(
                self._file,
                parts.button("Save", "Save the pipeline as JSON", self._save),
                parts.button("Load", "Replace the pipeline with this file's", self._load),
            ),
            classes="ax-spaced",
        )
        session.watch("any", self._mark_if_stale)

    def close(self) -> None:
        self._cancel.set()

    def _renamed(self, _: object) -> None:
        session = self._session
        session.notices.dismiss()  # a question about the old name
        if session.export_name != self._module.value:
            session.export_name = self._module.value
            session.changed()

    def _subject(self) -> object:
        return self._session.pipeline, self._session.origin

    def _mark_if_stale(self) -> None:
        parts.set_visible(self._stale, self._written not in (None, self._subject()))

    def export(self) -> None:
        self._write(self._module.value, self._export)

    def _export(self, path: Path, overwrite: bool, afresh: bool = False) -> None:
        session, notices = self._session, self._session.notices
        if session.data_failure:
            raise ExplorerError(
                "Nothing was written, since the data that you chose did not open. "
                "Settle that in the Data tab first."
            )
        if not any(fault.is_fatal for fault in session.faults):
            notices.say("Checking every branch of the pipeline…")
            session.finish_checks()
        if any(fault.is_fatal for fault in session.faults):
            raise ExplorerError(REFUSAL)
        notices.say(f"Writing {path}…")
        anew = {"Start afresh": partial(self._start_afresh, path)}
        try:
            continued = continue_export(session.data, path) if overwrite and not afresh else None
            self._write_export(path, continued or session.data, overwrite, afresh)
        except HistoryError as error:
            notices.say(f"Nothing was written. {error}", "error", **anew, Cancel=notices.dismiss)
            return
        if continued is None:
            notices.dismiss()
        else:
            notices.say(f"{path} {KEPT_WORDS}", "info", **anew)
        self._try_out(path)

    def _write_export(self, path: Path, data: Dataset, overwrite: bool, afresh: bool) -> None:
        pipeline = self._session.pipeline
        try:
            export(pipeline, path, data, overwrite, afresh=afresh)
        except StaleDataError:
            data = remake(data.origin)
            export(pipeline, path, data, overwrite, afresh=afresh)
        if data is not self._session.data:
            self._session.replace_data(data)

    def _start_afresh(self, path: Path) -> None:
        self._session.choose_data(self._session.origin, afresh=True)
        self._export(path, overwrite=True, afresh=True)

    def _try_out(self, path: Path) -> None:
        self.close()
        self._cancel, self._written = threading.Event(), self._subject()
        self._mark_if_stale()
        self._bring_forward()
        data = self._session.data
        usage = usage_lines(path, self._session.pipeline, data)
        if data.source_hint is not None:
            words = f"{path} is written, but untried: only the start of the data was seen."
            self._report(
                f"{words} Pass all of it.", "warning", lines=f"{usage}\n{data.source_hint}"
            )
            return
        self._report(f"Taking a first batch from {path}…", "info")
        arguments = path, usage, self._cancel
        threading.Thread(target=self._take_batch, args=arguments, daemon=True).start()

    def _take_batch(self, path: Path, usage: str, cancel: threading.Event) -> None:
        try:
            tensors = trial.first_batch(usage, cancel)
        except Exception as error:
            if not cancel.is_set():
                failed = f"{path} gives no batch."
                self._session.notices.say(f"{failed} The Export tab says why.", "error")
                self._report(f"{failed} {explain(error)}", "error")
            return
        if tensors is not None and not cancel.is_set():
            words = f"Wrote {path}. In a fresh process, make_dataset() gave this batch."
            self._report(words, "done", tensors, usage)

    def _report(
        self, words: str, tone: str, tensors: dict[str, str] | None = None, lines: str = ""
    ) -> None:
        self._batch.value = parts.facts(tensors or {})
        self._lines.value = f'<pre title="A click selects it all">{escape(lines)}</pre>'
        parts.set_visible(self._batch, bool(tensors))
        parts.set_visible(self._lines, bool(lines))
        for one in ("info", "done", "warning", "error"):
            parts.set_class(self._verdict, f"ax-{one}", one == tone)
        parts.set_words(self._verdict, words)

    def _save(self) -> None:
        def write(path: Path, overwrite: bool) -> None:
            if path.suffix.lower() != ".json":
                raise ExplorerError(f"{path} is not a JSON file. Give a name like pipeline.json.")
            refuse_inside_data(path, self._session.data)
            self._session.pipeline.save(path, overwrite)
            self._session.notices.say(f"Saved {path}.", "done")

        self._write(self._file.value, write)

    def _write(
        self, typed: str, write: Callable[[Path, bool], None], overwrite: bool = False
    ) -> None:
        session, notices = self._session, self._session.notices
        with notices.reporting():
            if session.impossibilities:
                raise ExplorerError(REFUSAL)
            if not typed.strip():
                raise ExplorerError("The file has no name. Type one in the Export tab.")
            try:
                write(Path(typed.strip()).expanduser(), overwrite)
            except AlreadyExistsError:
                notices.say(
                    f"{typed} exists already. Replace it, or type another name in the Export tab.",
                    "warning",
                    Replace=lambda: self._write(typed, write, overwrite=True),
                    Cancel=notices.dismiss,
                )

    def _load(self) -> None:
        with self._session.notices.reporting():
            self._session.use(
                Pipeline.load(self._file.value.strip(), steps=own_among(self._session.step_types))
            )
            self._session.notices.say(f"Loaded {self._file.value.strip()}.", "done")
