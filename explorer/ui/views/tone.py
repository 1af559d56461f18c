"""The curves that the colour steps allow, and histograms before and after them."""

from __future__ import annotations

import math

import numpy as np

from explorer.diagnostics.tone import Curves, Histogram, tone_report
from explorer.drawing.markup import percent
from explorer.ui.viewer.frames import ChartPane, Curve, Frame
from explorer.ui.viewer.panes import result_pane
from explorer.ui.views.base import BaseView
from explorer.ui.views.pictures import result_title

LEVELS = np.arange(256)
LEVEL_TICKS = (0, 64, 128, 192, 255)
CHANNEL_COLOURS = {3: ("#e03030", "#009e73", "#3080ff"), 1: ("#888888",)}


def _curves_pane(curves: Curves) -> ChartPane:
    series = [
        Curve("#888888", LEVELS, LEVELS, dashed=True),
        *(Curve("#e8c880", LEVELS, curve) for curve in curves.examples[1:-1]),
        *(Curve("#e69f00", LEVELS, curve) for curve in (curves.low, curves.high)),
    ]
    caption = f"Gray 128 becomes {curves.low[128]:.0f} to {curves.high[128]:.0f}"
    if curves.left_out:
        caption += f" · without {', '.join(curves.left_out)}"
    title = "Curves that the ranges allow"
    return ChartPane(title, series, "level in", "level out", LEVEL_TICKS, LEVEL_TICKS, caption)


def _percentages(histogram: Histogram) -> np.ndarray:
    return 100 * histogram.counts / max(histogram.counts[0].sum(), 1)


def _histogram_pane(title: str, histogram: Histogram, top: float) -> ChartPane:
    shares = _percentages(histogram)
    series = [
        Curve(colour, LEVELS, share, filled=True)
        for colour, share in zip(CHANNEL_COLOURS[len(shares)], shares, strict=True)
    ]
    caption = f"Clipped: {percent(histogram.black)} at 0, {percent(histogram.white)} at 255"
    return ChartPane(title, series, "level", "% of pixels", LEVEL_TICKS, (0, top / 2, top), caption)


class ToneView(BaseView):
    title = "Tone"
    help = "Tone curves, histograms and clipped pixels"

    def frame(self) -> Frame:
        session, draw = self.session, self.session.draw
        stages = session.stages()
        report = tone_report(
            session.pipeline,
            session.sample(),
            epoch=draw.epoch,
            training=draw.training,
            data=session.decoded,
            extreme=draw.extreme,
            tile=draw.tile,
            stages=stages,
        )
        # One scale for both. Spikes, such as the clipped levels, may leave the chart.
        peak = np.quantile([_percentages(report.before), _percentages(report.after)], 0.99)
        top = 2.0 ** math.ceil(math.log2(max(peak, 0.5)))
        count, shown = session.sample().image.shape[2], len(report.after.counts)
        headline = ""
        if session.data.value_range is not None and count > shown:
            headline = f"Only the first {shown} of the {count} bands, with value_range as 0 to 255."
        if views := stages[-1].sample and stages[-1].sample.views:
            headline = f"Of the first view, {next(iter(views))}. {headline}".strip()
        return Frame(
            [
                result_pane(
                    stages,
                    session.look._replace(bands=None),
                    result_title(draw, stages),
                    caption="",
                ),
                _curves_pane(report.curves),
                _histogram_pane("Before the colour steps", report.before, top),
                _histogram_pane("After the colour steps", report.after, top),
            ],
            headline,
        )
