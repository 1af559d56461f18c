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
from explorer.importing.files import library_of
from explorer.pipeline import Pipeline
from explorer.readers.loading import remake
from explorer.ui.panels.result_box import ResultBox
from explorer.ui.state.basis import Basis
from explorer.ui.state.differences import setting_differences
from explorer.ui.state.drafts import SEED_AND_LOADER, own_among
from explorer.ui.state.session import Session
from explorer.ui.widgets import parts
from explorer.ui.widgets.notices import explain

REFUSAL = "Nothing was written. Correct the setting above first."
KEPT_WORDS = (
    "has the data as it is now, and keeps the classes and splits that it had. So a model that was "
    "trained on it can go on."
)

# They suit the user's model and machine, and change nothing that another library's recipe means.
USERS_SETTINGS = (
    *("precision", "ignore_id", "drop_flags", "max_boxes", "box_format", "channels"),
    *("channels_first", "fast_jpeg", "label_smoothing", "corners_format", *SEED_AND_LOADER),
)


class ExportPanel:
    def __init__(self, session: Session, bring_forward: Callable[[], object]) -> None:
        self._session, self._bring_forward = session, bring_forward
        self._cancel = threading.Event()
        tooltip = "Relative to the notebook's folder"
        self._inputs = inputs = parts.Inputs()
        module = parts.make(w.Text, "ax-module", tooltip=tooltip)
        file = parts.make(w.Text, "ax-saved", tooltip=tooltip)
        self._module = inputs.on(module, lambda name: session.rename(export=name))
        self._file = inputs.on(file, lambda name: session.rename(pipeline=name))
        self._verdict = parts.text(classes="ax-verdict ax-hidden")
        self._batch = parts.make(w.HTML, "ax-text ax-facts ax-batch ax-hidden")
        self._lines = parts.make(w.HTML, "ax-text ax-lines ax-hidden")
        self._box = ResultBox(session, self._verdict, self._batch, self._lines)
        self.widget = parts.column(
            parts.text("Package", "ax-heading"),
            parts.text(
                "A folder that needs only TensorFlow. Its recipe.py is the file to read or edit. "
                "A name that ends in .py gives one file instead.",
                "ax-hint",
            ),
            parts.row(self._module, parts.button("Write", "Write the export", self.export)),
            self._box.widget,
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
        session.follow("any", self._show_names)

    def close(self) -> None:
        self._cancel.set()

    def _show_names(self) -> None:
        with self._inputs.writing():
            self._module.value, self._file.value = self._session.work.names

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
        self._session.choose_data(self._session.choice, afresh=True)
        self._export(path, overwrite=True, afresh=True)

    def _try_out(self, path: Path) -> None:
        self.close()
        self._cancel, basis = threading.Event(), Basis.of(self._session)
        self._box.rest_on(basis, f"{path} is behind, so export it again.")
        self._bring_forward()
        data = basis.data
        usage = usage_lines(path, basis.pipeline, data)
        if data.source_hint is not None:
            words = f"{path} is written, but untried: only the start of the data was seen."
            self._report(
                f"{words} Pass all of it.", "warning", lines=f"{usage}\n{data.source_hint}"
            )
            return
        self._report(f"Taking a first batch from {path}…", "info")
        arguments = path, basis, usage, self._cancel
        threading.Thread(target=self._take_batch, args=arguments, daemon=True).start()

    def _take_batch(self, path: Path, basis: Basis, usage: str, cancel: threading.Event) -> None:
        try:
            tensors = trial.first_batch(usage, cancel)
        except Exception as error:
            if not cancel.is_set():
                failed = f"{path} gives no batch."
                more = basis.changes() or "The Export tab says why."
                self._session.notices.say(f"{failed} {more}", "error")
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
            if names := session.work.undefined_steps:
                raise ExplorerError(f"Nothing was written, since {names[0]} is not defined yet.")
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
        session, name = self._session, self._file.value.strip()
        with session.notices.reporting():
            loaded, kept = Pipeline.load(name, steps=own_among(session.step_types)), []
            if library_of(name):  # our own files have every setting, and others only a few
                given, usual = loaded.settings(), Pipeline().settings()
                kept = [one for one in USERS_SETTINGS if given[one] == usual[one]]
            work = session.work.with_pipeline(loaded, kept)
            changes = "; ".join(setting_differences(session.pipeline, work.pipeline, kept))
            session.adopt(work)
            also = f" It also sets {changes}." if changes else ""
            session.notices.say(f"Loaded {name}.{also}", "done", Undo=session.undo)
