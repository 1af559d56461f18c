"""What a result that takes time was worked out from, so that it can say when it is behind."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from explorer.base.errors import ExplorerError
from explorer.base.wording import some
from explorer.data.dataset import Dataset
from explorer.pipeline import Pipeline
from explorer.ui.state.differences import differences
from explorer.ui.state.models import Given
from explorer.ui.state.session import Session
from explorer.ui.widgets.notices import explain


@dataclass(frozen=True, eq=False)
class Basis:
    """Work in a thread reads this, and never the session, which the user goes on changing."""

    session: Session
    pipeline: Pipeline
    data: Dataset
    epoch: int
    training: bool
    model: Given | None
    make_model: Given | None
    depends_on: tuple[str, ...]  # those of the four fields above on which the result does

    @classmethod
    def of(cls, session: Session, *depends_on: str) -> Basis:
        with session.lock:
            draw = session.draw.epoch, session.draw.training
            models = session.model, session.make_model
            return cls(session, session.pipeline, session.data, *draw, *models, depends_on)

    @property
    def is_of_other_data(self) -> bool:
        return self.data is not self.session.data

    def changes(self) -> str:
        """A sentence on what has changed since, or "" if the result still holds."""
        pipeline, draw = self.session.pipeline, self.session.draw
        found = ["the data"] if self.is_of_other_data else []
        if "model" in self.depends_on and self.model is not self.session.model:
            found.append("the model")
        if "make_model" in self.depends_on and self.make_model is not self.session.make_model:
            found.append("make_model")
        if self.pipeline != pipeline:
            found += differences(self.pipeline, pipeline) or ["the pipeline"]
        if "training" in self.depends_on and self.training != draw.training:
            found.append("evaluation → training" if draw.training else "training → evaluation")
        elif "epoch" in self.depends_on and self.training and self.epoch != draw.epoch:
            found.append(f"epoch {self.epoch} → {draw.epoch}")
        return f"What has changed since: {some(found, 3)}." if found else ""

    @contextmanager
    def dating_errors(self) -> Iterator[None]:
        """An error that comes after the user has moved on says that it is not about the screen."""
        try:
            yield
        except Exception as error:
            if changes := self.changes():
                raise ExplorerError(f"{explain(error)} {changes}") from error
            raise
