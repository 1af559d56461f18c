"""What a scan found, as numbers, sentences and tables."""

from __future__ import annotations

from dataclasses import astuple, dataclass

import numpy as np

from explorer.base.wording import counted
from explorer.diagnostics.precision.findings import WRONG_IOU, WRONG_PIXELS
from explorer.diagnostics.scan.tally import BoxCounts, HalfPrecision, MaskCounts, PointCounts
from explorer.drawing.markup import Rows, percent

ROWS_SHOWN = 15
# The keys of `worst`, and what each ranks by.
WORST = {
    "dropped": "Most boxes dropped",
    "truncated": "Most boxes truncated",
    "small": "Most small boxes",
    "emptied": "Left without boxes",
    "points": "Most keypoints lost",
    "padding": "Most padding",
    "vanished": "Most mask classes lost",
    "float16": "Worst in float16",
    "bfloat16": "Worst in bfloat16",
    "failed": "Failed",
}


@dataclass(frozen=True, eq=False, repr=False)
class ScanMeasures:
    """Figures for the samples scanned so far. Each box counts once, with its own sample.

    With `Views`, each view counts as a sample of its own, except in `total` and `scanned`.
    """

    total: int
    scanned: int
    masks_scanned: int
    progress: float  # from 0 to 1
    small: float
    classes: dict[int, BoxCounts]  # by label
    reasons: dict[str, int]  # why boxes are dropped
    sizes_before: np.ndarray  # counts of √area between SIZE_EDGES
    sizes_after: np.ndarray
    with_boxes: int
    emptied: int  # samples that had boxes and come out with none
    keypoints: PointCounts
    output_sizes: dict[tuple[int, int], int]
    padding: float | None  # the mean share of an output; None until one has been measured
    paddings: np.ndarray  # counts between PADDING_EDGES
    mask_classes: dict[int, MaskCounts]  # by id, after the steps on labels
    halves: dict[str, HalfPrecision]
    failures: dict[int, str]  # by position
    worst: dict[str, list[int]]  # positions in the data, worst first; see WORST
    names: dict[int, str]  # of the samples in `worst`, by position
    views: int = 1  # of each sample
    sizes_in_a_batch: int = 1  # the most that the outputs of one view have
    stopped: bool = False  # no later report will come

    @property
    def done(self) -> bool:
        return self.progress == 1

    @property
    def output(self) -> str:
        """What the figures count."""
        return "view" if self.views > 1 else "sample"

    @property
    def boxes(self) -> BoxCounts:
        """All classes together."""
        columns = zip((0, 0, 0, 0), *(astuple(c)[1:] for c in self.classes.values()), strict=True)
        return BoxCounts("all classes", *map(sum, columns))

    def hardest_hit(self) -> tuple[list[BoxCounts], list[MaskCounts]]:
        """The box classes and the mask classes, those that lose most first."""

        # The added 2 keeps a class with one unlucky box from heading the list.
        def box_loss(c: BoxCounts) -> tuple[float, float]:
            return (c.dropped + c.small) / (c.boxes + 2), c.truncated / c.boxes

        masks = [counts for counts in self.mask_classes.values() if counts.samples]
        return (
            sorted(self.classes.values(), key=box_loss, reverse=True),
            sorted(masks, key=lambda c: c.vanished / (c.samples + 2), reverse=True),
        )

    def summary(self) -> list[str]:
        """A heading, and a sentence for each finding."""
        heading = f"Scan of {counted(self.total, 'sample')}"
        if self.scanned < self.total:
            heading = f"Scan of {self.scanned:,} random samples of {self.total:,}"
        state = "stopped early" if self.stopped else f"{int(100 * self.progress)}% done"
        lines = [heading if self.done else f"{heading} ({state})"]
        if self.failures:
            first = min(self.failures)
            failed = counted(len(self.failures), "sample")
            lines.append(
                f"It fails on {failed}, such as {self.names[first]}: {self.failures[first]}"
            )
        if self.views > 1:
            lines.append(f"Each sample has {self.views} views, and what it holds counts in each.")
        lines += self._box_lines() + self._point_lines()
        if self.padding is not None:
            measured = int(self.paddings.sum())
            is_estimate = measured < self.scanned * self.views
            estimate = f", in {counted(measured, self.output)}" if is_estimate else ""
            lines.append(f"Padding is {percent(self.padding)} of the output{estimate}.")
        if self.sizes_in_a_batch > 1:
            lines.append(f"Outputs have {self.sizes_in_a_batch:,} sizes, so cannot share a batch.")
        if self.masks_scanned:
            held = sum(c.samples for c in self.mask_classes.values())
            lost = sum(c.vanished for c in self.mask_classes.values())
            lines.append(
                f"In {counted(self.masks_scanned, 'mask')}, a class vanishes {lost:,} of the "
                f"{held:,} times that it is there ({percent(lost / max(held, 1))})."
            )
        return lines + self._precision_lines()

    def _box_lines(self) -> list[str]:
        whole = self.boxes
        if not whole.boxes:
            return []
        dropped, truncated, small = (percent(n / whole.boxes) for n in astuple(whole)[2:])
        reasons = ", ".join(f"{reason}: {count:,}" for reason, count in self.reasons.items())
        return [
            f"Of {counted(whole.boxes, 'box', 'boxes')}, {dropped} are dropped"
            f"{f' ({reasons})' if reasons else ''}, {truncated} truncated and {small} left with "
            f"a side under {self.small:g} px.",
            f"Left without boxes: {self.emptied:,} of the {counted(self.with_boxes, self.output)} "
            f"with any ({percent(self.emptied / self.with_boxes)}).",
        ]

    def _point_lines(self) -> list[str]:
        points, lost, with_object, bare = astuple(self.keypoints)
        if not points:
            return []
        line = f"Of {counted(points, 'keypoint')}, {percent(lost / points)} are lost"
        if with_object:
            line += f" ({with_object:,} with their object)"
        if bare:
            line += f". Objects kept with no point left: {bare:,}"
        return [f"{line}."]

    def _precision_lines(self) -> list[str]:
        lines = []
        for dtype, half in self.halves.items():
            if kept := int(half.errors.sum()):
                counts = {
                    "collapsed": half.collapsed,
                    "areas overflowed": half.area_overflowed,
                    "class ids changed": len(half.changed_labels),
                }
                more = "".join(f"; {what}: {count:,}" for what, count in counts.items() if count)
                lines.append(
                    f"Kept in {dtype}, {percent(half.wrong / kept)} of the boxes would be off by "
                    f"{WRONG_PIXELS} px or under IoU {WRONG_IOU} (at worst "
                    f"{half.largest_error:.2f} px, IoU {half.lowest_iou:.2f}{more})."
                )
        return lines

    def tables(self) -> list[Rows]:
        """The box classes and the mask classes that lose most, and the worst samples."""
        box_classes, mask_classes = self.hardest_hit()
        boxes = [[_of("Class", box_classes), "Boxes", "Dropped", "Truncated", "Small"]] + [
            [c.name, f"{c.boxes:,}", *(percent(count / c.boxes) for count in astuple(c)[2:])]
            for c in box_classes[:ROWS_SHOWN]
        ]
        outputs = f"{self.output.capitalize()}s"
        masks = [[_of("Mask class", mask_classes), outputs, "Vanished", "Pixels before", "After"]]
        for c in mask_classes[:ROWS_SHOWN]:
            shares = (c.vanished / c.samples, c.share_before, c.share_after)
            masks.append([c.name, f"{c.samples:,}", *map(percent, shares)])
        worst = [["Worst samples", "Positions", "The first"]] + [
            [WORST[kind], ", ".join(map(str, positions[:6])), self.names[positions[0]]]
            for kind, positions in self.worst.items()
        ]
        return [table for table in (boxes, masks, worst) if len(table) > 1]


def _of(heading: str, classes: list[BoxCounts] | list[MaskCounts]) -> str:
    if len(classes) > ROWS_SHOWN:
        return f"{heading} (worst {ROWS_SHOWN} of {len(classes):,})"
    return heading
