"""Writes the module, and saves and loads pipelines."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path

import ipywidgets as w

from explorer.base.errors import ExplorerError
from explorer.base.files import AlreadyExistsError
from explorer.exporting.writing import export, index_path, refuse_inside_data
from explorer.pipeline import Pipeline
from explorer.ui import parts
from explorer.ui.session import Session


class ExportPanel:
    def __init__(self, session: Session) -> None:
        self._session = session
        options = {"tooltip": "Relative to the notebook's folder", "continuous_update": False}
        self._module = parts.make(w.Text, "ax-module", value="pipeline.py", **options)
        self._file = parts.make(w.Text, "ax-saved", value="pipeline.json", **options)
        self.widget = parts.column(
            parts.text("Module", "ax-heading"),
            parts.text(
                "A tf.data module that needs only TensorFlow, with the data's index beside it.",
                "ax-hint",
            ),
            parts.row(self._module, parts.button("Write", "Write the module", self.export)),
            parts.text("Pipeline", "ax-heading"),
            parts.text("The settings alone. Load also reads an exported module.", "ax-hint"),
            parts.row(
                self._file,
                parts.button("Save", "Save the pipeline as JSON", self._save),
                parts.button("Load", "Replace the pipeline with this file's", self._load),
            ),
            classes="ax-spaced",
        )

    def export(self) -> None:
        def write(path: Path, overwrite: bool) -> str:
            data = self._session.data
            self._session.notices.say(f"Writing {path}…")
            export(self._session.pipeline, path, data, overwrite)
            if data.source_hint is not None:
                return f"Wrote {path}. Only the start of the data was seen: pass it as source."
            usage = f" To train: from {path.stem} import make_dataset"
            return f"Wrote {path} and {index_path(path).name}." + usage * path.stem.isidentifier()

        self._write(self._module.value, write, "{} or its index exists already.")

    def _save(self) -> None:
        def write(path: Path, overwrite: bool) -> str:
            if path.suffix.lower() != ".json":
                raise ExplorerError(f"{path} is not a JSON file. Give a name like pipeline.json.")
            refuse_inside_data(path, self._session.data)
            self._session.pipeline.save(path, overwrite)
            return f"Saved {path}."

        self._write(self._file.value, write, "{} exists already.")

    def _write(
        self, typed: str, write: Callable[[Path, bool], str], exists: str, overwrite: bool = False
    ) -> None:
        notices = self._session.notices
        with notices.reporting():
            if self._session.draft_problem:
                raise ExplorerError("Nothing was written. Correct the setting above first.")
            if not typed.strip():
                raise ExplorerError("The file has no name. Type one in the Export tab.")
            try:
                notices.say(write(Path(typed.strip()).expanduser(), overwrite), "done")
            except AlreadyExistsError:
                notices.say(
                    f"{exists.format(typed)} Replace it, or type another name in the Export tab.",
                    "warning",
                    Replace=lambda: self._write(typed, write, exists, overwrite=True),
                    Cancel=notices.dismiss,
                )

    def _load(self) -> None:
        with self._session.notices.reporting():
            self._session.use(Pipeline.load(self._file.value.strip()))
            self._session.notices.say(f"Loaded {self._file.value.strip()}.", "done")
