"""The raw box numbers under each of the eight readings, the likeliest first."""

from __future__ import annotations

from functools import partial

import numpy as np

from explorer.base.wording import counted
from explorer.data.box_formats import BOX_FORMATS
from explorer.data.catalogue import Catalogue
from explorer.data.dataset import Dataset
from explorer.readers.ranking import Reading, rank_box_formats
from explorer.ui.viewer.frames import BoxStyle, Frame, PicturePane
from explorer.ui.viewer.panes import source_picture, source_title, uniform_boxes, without_masks
from explorer.ui.views.base import BaseView

RAW_BOX = BoxStyle("", "#f0e442", named=False)


def _verdict(ranking: list[Reading], in_use: str) -> str:
    best = ranking[0]
    judged = counted(best.boxes, "box", "boxes")
    if not best.score:
        return f"No reading fits the {judged} judged. Check that they belong to these images."
    if best.same_as:
        tied = f"{', '.join(best.same_as)} and {best.box_format}"
        return f"Over {judged}, {tied} cannot be told apart. Go by eye, and use the right one."
    if best.box_format == in_use:
        return f"Over {judged}, {in_use} is the likeliest reading, and is in use."
    return f"Over {judged}, {best.box_format} is likelier than {in_use}. Press Use to apply it."


def _upright_boxes(data: Dataset, position: int, box_format: str) -> np.ndarray:
    """One sample's written boxes, turned and shifted as loading does it, but not cleaned."""
    records = Catalogue.of(data.records)
    return records.table.of_samples([records.chosen[position]]).corners(box_format)[0]


class FormatsView(BaseView):
    title = "Box formats"
    help = "The raw box numbers under each of the eight formats"

    def build(self) -> None:
        self._ranked: Dataset | None = None
        self._ranking: list[Reading] = []

    def _apply(self, box_format: str) -> None:
        with self.session.notices.reporting():
            if self.session.choose_data(self.session.choice.choosing(box_format=box_format)):
                self.session.notices.say(f"Boxes are now read as {box_format}.", "done")

    def frame(self) -> Frame:
        data, sample = self.session.data, self.session.sample()
        if self._ranked is not data:
            self._ranked, self._ranking = data, rank_box_formats(data) if data.has_boxes else []
        picture = source_picture(sample, self.session.look)
        if not self._ranking:
            headline = "This data has no boxes that were written as four numbers."
            return Frame([PicturePane(source_title(sample), picture)], headline)
        picture = without_masks(picture)
        position = data.position_of_index(sample.index) or 0
        # Ties go by name, and not to the one in use, so that the panes stay where they are.
        in_place = sorted(
            self._ranking, key=lambda one: (-round(one.score, 6), BOX_FORMATS.index(one.box_format))
        )
        panes = []
        for rank, reading in enumerate(in_place, 1):
            name = reading.box_format
            facts = [f"{reading.inside:.0%} inside", f"{reading.positive:.0%} with a size"]
            if reading.mask_agreement is not None:
                facts.append(f"{reading.mask_agreement:.0%} like the masks")
            pane = PicturePane(
                f"{rank}. {name} (in use)" if name == data.box_format else f"{rank}. {name}",
                picture,
                " · ".join(facts),
                uniform_boxes(_upright_boxes(data, position, name), RAW_BOX),
                button=None if name == data.box_format else ("Use", partial(self._apply, name)),
                marked=name == data.box_format,
            )
            panes.append(pane)
        empty = "" if len(data.raw_boxes(position)) else " This sample has no box: step to another."
        return Frame(panes, _verdict(self._ranking, data.box_format) + empty)
