"""What all views share."""

from __future__ import annotations

from typing import ClassVar

import ipywidgets as w

from explorer.ui.state.session import Session
from explorer.ui.viewer.frames import Frame
from explorer.ui.widgets.tabs import Tabs


class BaseView:
    """Made when its tab is first opened, and asked for a frame at every change while it is open."""

    title: ClassVar[str]
    help: ClassVar[str]
    controls: w.Widget | None = None  # stands above the viewer

    def __init__(self, session: Session, tabs: Tabs) -> None:
        self.session, self.tabs = session, tabs
        self.build()

    def build(self) -> None:
        """Makes the controls."""

    def frame(self) -> Frame:
        raise NotImplementedError

    @property
    def is_open(self) -> bool:
        return self.tabs.current == self.title

    def redraw(self) -> None:
        """For work in the background that has something new to show."""
        if self.is_open:
            self.session.changed()

    def close(self) -> None:
        """Ends any work in the background."""
