"""The scan itself: samples in random order, in slices of time, with a report after each."""

from __future__ import annotations

import time
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from tqdm import tqdm

from explorer.base.errors import ExplorerError
from explorer.diagnostics.scan.geometry import Geometry
from explorer.diagnostics.scan.report import ScanReport
from explorer.diagnostics.scan.tally import PointCounts, Tally
from explorer.drawing.masks import output_palette
from explorer.engine.feeding import StepFailedError
from explorer.engine.preview import EPOCH
from explorer.pipeline import Pipeline
from explorer.readers.loading import as_dataset
from explorer.steps.choosing import Views
from explorer.steps.settings import Scalar, clean_value
from explorer.steps.spec import SEED

SLICE_SECONDS = 0.2
FIRST_SLICE, LARGEST_SLICE = 32, 1024
# Padding that is no rectangle has to be rendered, so it is estimated from this many samples.
PADDING_SAMPLES = 64


class _Scan:
    """Makes two passes over the samples, in the same order.

    The quick one follows boxes. The slow one renders masks, and padding that is no rectangle.
    """

    def __init__(self, views: list[Geometry], tally: Tally, order: list[int], masks: bool) -> None:
        self.views, self.tally, self.order, self.masks = views, tally, order, masks
        self.sizes: list[set[tuple[int, int]]] = [set() for _ in views]
        self.scanned = self.rendered = 0
        self.failures: dict[int, str] = {}

    @property
    def to_render(self) -> int:
        if self.masks:
            return len(self.order)
        pads_within = any(view.pads_within for view in self.views)
        return min(len(self.order), PADDING_SAMPLES) if pads_within else 0

    def reports(self) -> Iterator[ScanReport]:
        count = FIRST_SLICE
        while self.scanned < len(self.order) or self.rendered < self.to_render:
            if positions := self.order[self.scanned : self.scanned + count]:
                started = time.monotonic()
                self._add_boxes(positions)
                self.scanned += len(positions)
                growth = min(SLICE_SECONDS / max(time.monotonic() - started, 1e-3), 4)
                count = min(max(int(count * growth), 1), LARGEST_SLICE)
                yield self._report()
            # While there are boxes left to scan, they get most of the time.
            until = time.monotonic() + SLICE_SECONDS / (4 if positions else 1)
            if self.rendered < min(self.to_render, self.scanned):
                self._add_rendered()
                while (
                    self.rendered < min(self.to_render, self.scanned) and time.monotonic() < until
                ):
                    self._add_rendered()
                yield self._report()

    def _add_boxes(self, positions: list[int]) -> None:
        try:
            outcomes = [view.outcome(positions) for view in self.views]
        except StepFailedError as error:
            if len(positions) == 1:
                self.failures[positions[0]] = str(error)
            else:
                self._add_boxes(positions[::2])
                self._add_boxes(positions[1::2])
            return
        for view, sizes, outcome in zip(self.views, self.sizes, outcomes, strict=True):
            self.tally.add_boxes(outcome)
            sizes.update(map(tuple, outcome.sizes.tolist()))
            if not view.pads_within:
                self.tally.add_padding(positions, 1 - outcome.covered)

    def _add_rendered(self) -> None:
        position = self.order[self.rendered]
        self.rendered += 1
        if position in self.failures:
            return
        views = [view for view in self.views if self.masks or view.pads_within]
        try:
            results = [view.render_masks(position, self.masks) for view in views]
        except StepFailedError as error:
            self.failures[position] = str(error)
            return
        for view, rendered in zip(views, results, strict=True):
            if view.pads_within:
                share = 1 - np.count_nonzero(rendered.real) / rendered.real.size
                self.tally.add_padding([position], np.array([share]))
            if self.masks and position not in view.unreadable:
                self.tally.add_masks(position, rendered)

    def _report(self) -> ScanReport:
        tally, data = self.tally, self.views[0].data
        damaged = "Its mask is missing, damaged or changed. Restore it, or load the data again."
        failures = {**dict.fromkeys(self.views[0].unreadable, damaged), **self.failures}
        worst = tally.worst() | ({"failed": sorted(failures)} if failures else {})
        measured = int(tally.paddings.sum())
        return ScanReport(
            total=len(data),
            scanned=self.scanned,
            masks_scanned=tally.masks,
            progress=(self.scanned + self.rendered) / (len(self.order) + self.to_render),
            small=tally.small,
            classes=tally.classes(),
            reasons=dict(tally.reasons.most_common()),
            sizes_before=tally.sizes_before,
            sizes_after=tally.sizes_after,
            with_boxes=tally.with_boxes,
            emptied=tally.emptied,
            keypoints=PointCounts(*tally.points.tolist()),
            output_sizes=dict(tally.output_sizes),
            padding=tally.padding_sum / measured if measured else None,
            paddings=tally.paddings,
            mask_classes=tally.mask_classes(),
            halves=dict(tally.halves),
            failures=failures,
            worst=worst,
            names={at: data.records[at].name for ranked in worst.values() for at in ranked[:12]},
            views=len(self.views),
            sizes_in_a_batch=max(map(len, self.sizes)),
        )


def _each_view_alone(pipeline: Pipeline, training: bool) -> list[Pipeline]:
    """A view's draws go by its name, so it is the same without the others."""
    steps = pipeline.steps
    for at, step in enumerate(steps):
        if isinstance(step, Views) and step.runs(training):
            alone = [replace(step, steps=(view,)) for view in step.steps if view.enabled]
            return [replace(pipeline, steps=[*steps[:at], one, *steps[at + 1 :]]) for one in alone]
    return [pipeline]


def scanning(
    pipeline: Pipeline,
    data: Any,
    *,
    seed: int | None = None,
    epoch: int = 0,
    training: bool = True,
    samples: int | None = None,
    masks: bool = True,
    small: float = 4,
) -> Iterator[ScanReport]:
    """Like `scan`, but yields a report of the samples so far, several times a second.

    All the work happens in the thread that iterates, so to cancel it, stop iterating. A report
    never changes.
    """
    if not isinstance(pipeline, Pipeline):
        raise ExplorerError(f"scan got {pipeline!r:.60} for a pipeline. Give an ex.Pipeline.")
    seed = clean_value("scan", "seed", SEED, pipeline.seed if seed is None else seed)
    epoch = clean_value("scan", "epoch", EPOCH, epoch)
    samples = clean_value("scan", "samples", Scalar("", 1, whole=True, optional=True), samples)
    small = clean_value("scan", "small", Scalar("", 0), small)
    data = as_dataset(data)
    ignore_id = data.ignore_id if pipeline.ignore_id is None else pipeline.ignore_id
    tally = Tally(output_palette(pipeline, data, training), pipeline.box_format, small, ignore_id)
    order = np.random.default_rng(seed).permutation(len(data))[:samples].tolist()
    views = [
        Geometry(one, data, seed, epoch, bool(training))
        for one in _each_view_alone(pipeline, bool(training))
    ]
    return _Scan(views, tally, order, bool(masks) and data.has_masks).reports()


def scan(
    pipeline: Pipeline,
    data: Any,
    *,
    seed: int | None = None,
    epoch: int = 0,
    training: bool = True,
    samples: int | None = None,
    masks: bool = True,
    small: float = 4,
) -> ScanReport:
    """What one epoch of the pipeline does to the data's boxes, masks and padding.

    samples: scans only so many, chosen at random. masks: False leaves out the mask figures, which
    are the slow part. small: the side, in pixels, below which a box counts as small.
    An interrupt ends the scan and gives the figures so far.
    """
    reports = scanning(
        pipeline,
        data,
        seed=seed,
        epoch=epoch,
        training=training,
        samples=samples,
        masks=masks,
        small=small,
    )
    report = next(reports)
    shape = "{l_bar}{bar}| {elapsed}"
    with tqdm(desc="Scanning", total=1.0, delay=2, leave=False, bar_format=shape) as bar:
        try:
            for report in reports:
                bar.update(min(report.progress, 0.999) - bar.n)
        except KeyboardInterrupt:
            pass
    return report
