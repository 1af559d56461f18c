"""What all views share."""

from __future__ import annotations

from collections.abc import Callable
from typing import ClassVar

import ipywidgets as w

from explorer.ui.frames import Frame
from explorer.ui.session import Session


class View:
    """Made when its tab is first opened, and asked for a frame at every change while it is open."""

    title: ClassVar[str]
    help: ClassVar[str]
    controls: w.Widget | None = None  # stands above the viewer

    def __init__(self, session: Session, open_view: Callable[[str], object]) -> None:
        self.session, self.open_view = session, open_view
        self.build()

    def build(self) -> None:
        """Makes the controls."""

    def frame(self) -> Frame | None:
        """What the viewer is to show, or None where the controls take its place."""
        raise NotImplementedError

    def close(self) -> None:
        """Ends any work in the background."""
