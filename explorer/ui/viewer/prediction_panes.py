"""Turns a model's predictions into panes for masks and boxes, and into a table for labels."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from explorer.base.wording import counted, printable
from explorer.data.dataset import Dataset
from explorer.data.sample import Sample
from explorer.diagnostics.model.predicting import LEAST_SCORE, Prediction
from explorer.drawing.palette import Palette, css
from explorer.ui.viewer.frames import BoxStyle, DrawnBoxes, PicturePane, Raster, Row

CLASSES_NAMED = 3


def bare_pane(truth: PicturePane, title: str, caption: str = "") -> PicturePane:
    """The picture of a pane without its targets."""
    old = truth.picture
    display = old.display.copy() if old.display.flags.writeable else old.display
    display.setflags(write=False)  # so that the viewer does not send it with every frame
    picture = Raster(display, old.values, None, old.padding, old.palette, old.ignore_id)
    return PicturePane(title, picture, caption, window=truth.window, is_source=truth.is_source)


def predicted_pane(
    bare: PicturePane, prediction: Prediction, sample: Sample, palette: Palette
) -> PicturePane:
    """`bare` shows `sample`. `palette` is the result's, whose mask ids the model has learnt."""
    if prediction.detections is None:
        mask, ignore_id = prediction.on(sample).mask, sample.ignore_id
        picture = replace(bare.picture, mask=mask, palette=palette, ignore_id=ignore_id)
        return replace(bare, picture=picture)
    boxes, scores, labels = prediction.sure_detections()
    styles = [
        BoxStyle(printable(palette.box_name(label)), css(palette.box_colour(label)), f"{score:.2f}")
        for label, score in zip(labels.tolist(), scores.tolist(), strict=True)
    ]
    caption = f"{counted(len(styles), 'box', 'boxes')} with a score of at least {LEAST_SCORE}"
    return replace(bare, caption=caption, boxes=DrawnBoxes(boxes, styles))


def label_row(place: str, sample: Sample, said: Any, data: Dataset) -> Row:
    """The truth and the likeliest classes, which are marked if they are wrong."""
    palette = Palette.of(data)
    truth = sample.label if sample.soft_label is None else sample.soft_label
    cells = [place, "none" if truth is None else printable(palette.label_name(truth))]
    if data.label_form == "number":
        return Row([*cells, f"{float(said):.6g}", ""])
    count = max(CLASSES_NAMED, int((said > 0.5).sum()))
    likeliest = np.argsort(-said, kind="stable")[:count].tolist()
    cells.append(", ".join(f"{printable(palette.box_name(at))} {said[at]:.0%}" for at in likeliest))
    if truth is None:
        return Row([*cells, ""])
    if data.label_form == "classes":
        is_right = np.array_equal(np.asarray(truth) > 0.5, said > 0.5)
    else:
        is_right = likeliest[0] == (np.argmax(truth) if np.ndim(truth) else truth)
    return Row([*cells, "right"]) if is_right else Row([*cells, "wrong"], marked=[2, 3])
