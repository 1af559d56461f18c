"""The raw box numbers under each of the eight readings, the likeliest first."""

from __future__ import annotations

from dataclasses import replace
from functools import partial

from explorer.base.wording import counted
from explorer.data.box_formats import to_xyxy
from explorer.data.dataset import Dataset
from explorer.readers.ranking import Reading, rank_box_formats
from explorer.ui.decoded import position_of
from explorer.ui.frames import BoxStyle, Frame, PicturePane
from explorer.ui.panes import source_picture, source_title, uniform_boxes
from explorer.ui.views.base import BaseView

RAW_BOX = BoxStyle("", "#f0e442", named=False)


def _verdict(ranking: list[Reading], in_use: str) -> str:
    best = ranking[0]
    judged = counted(best.boxes, "box", "boxes")
    if not best.score:
        return f"No reading fits the {judged} judged. Check that they belong to these images."
    if best.same_as:
        tied = f"{', '.join(best.same_as)} and {best.box_format}"
        return f"Over {judged}, {tied} cannot be told apart. Go by eye, and click the right one."
    if best.box_format == in_use:
        return f"Over {judged}, {in_use} is the likeliest reading, and is in use."
    return f"Over {judged}, {best.box_format} is likelier than {in_use}. Click it to apply it."


class FormatsView(BaseView):
    title = "Box formats"
    help = "The raw box numbers under each of the eight formats"

    def build(self) -> None:
        self._ranked: Dataset | None = None
        self._ranking: list[Reading] = []

    def _apply(self, box_format: str) -> None:
        with self.session.notices.reporting():
            self.session.read_boxes_as(box_format)
            self.session.notices.say(f"Boxes are now read as {box_format}.", "done")

    def frame(self) -> Frame:
        data, sample = self.session.data, self.session.sample()
        if self._ranked is not data:
            self._ranked, self._ranking = data, rank_box_formats(data) if data.has_boxes else []
        picture = source_picture(sample, data)
        if not self._ranking:
            headline = "This data has no boxes that were written as four numbers."
            return Frame([PicturePane(source_title(sample), picture)], headline)
        picture = replace(picture, mask=None)
        raw = data.raw_boxes(position_of(data, sample.index) or 0)
        panes = []
        for rank, reading in enumerate(self._ranking, 1):
            name = reading.box_format
            facts = [f"{reading.inside:.0%} inside", f"{reading.positive:.0%} with a size"]
            if reading.mask_agreement is not None:
                facts.append(f"{reading.mask_agreement:.0%} like the masks")
            pane = PicturePane(
                f"{rank}. {name}" + " (in use)" * (name == data.box_format),
                picture,
                " · ".join(facts),
                uniform_boxes(to_xyxy(raw, name, *sample.image.shape[:2]), RAW_BOX),
                on_click=partial(self._apply, name),
                marked=name == data.box_format,
            )
            panes.append(pane)
        empty = "" if len(raw) else " This sample has no box: step to another."
        return Frame(panes, _verdict(self._ranking, data.box_format) + empty)
