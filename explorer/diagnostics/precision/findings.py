"""What one dtype does to a sample, as numbers and in words."""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np

from explorer.base.wording import counted

# A box counts as wrong if it is this many pixels off, or if its IoU is below this.
WRONG_PIXELS, WRONG_IOU = 0.5, 0.9
# Each flag, and how it reads after a number of boxes.
FLAGS = {
    "nan": "NaN",
    "overflowed": "overflowed",
    "collapsed": "collapsed",
    "area_overflowed": "area overflowed",
}
# The same for a sentence, about one box and about several.
VERBS = {
    "nan": ("becomes NaN", "become NaN"),
    "overflowed": ("overflows", "overflow"),
    "collapsed": ("collapses", "collapse"),
}


@dataclass(frozen=True)
class StepError:
    """The boxes after one step: the largest error, the lowest IoU, and a count for each flag."""

    step: str
    error: float
    iou: float
    nan: int
    overflowed: int
    collapsed: int
    area_overflowed: int

    @property
    def flags(self) -> list[str]:
        return [f"{getattr(self, f)} {words}" for f, words in FLAGS.items() if getattr(self, f)]

    @property
    def wrong(self) -> bool:
        return self.error >= WRONG_PIXELS or self.iou < WRONG_IOU or bool(self.flags)

    def __str__(self) -> str:
        return ", ".join([f"{self.error:.2f} px", f"IoU {self.iou:.3f}", *self.flags])


@dataclass(frozen=True, eq=False)
class PointReplay:
    """What one dtype does to the output's labelled keypoints, or to its corners."""

    true: np.ndarray  # Px2: x, y
    points: np.ndarray  # the same points, as the dtype leaves them
    errors: np.ndarray  # along the worse axis, in pixels
    overflowed: np.ndarray  # at any step
    steps: list[tuple[str, float]]  # the largest error at the source, and after each step

    @property
    def wrong_from(self) -> str | None:
        """The step at which a point first goes wrong."""
        return next((step for step, error in self.steps if error >= WRONG_PIXELS), None)

    def __str__(self) -> str:
        parts = [f"{self.errors.max():.2f} px"]
        if count := int(self.overflowed.sum()):
            parts.append(f"{count} overflowed")
        if self.wrong_from:
            parts.append(f"wrong from {self.wrong_from}")
        return ", ".join(parts)


@dataclass(frozen=True, eq=False)
class Replay:
    """What one dtype does to a sample. The arrays have a row for each box of the output."""

    dtype: str
    boxes: np.ndarray  # the ghosts: xyxy on the output; they may be NaN, inf or inside out
    errors: np.ndarray  # of the worst edge, in pixels
    ious: np.ndarray
    nan: np.ndarray
    overflowed: np.ndarray  # a coordinate, at any step
    collapsed: np.ndarray
    area_overflowed: np.ndarray  # at any step
    steps: list[StepError]  # the source, each step that runs, and any conversion of the format
    changed_labels: dict[int, float]  # class ids, and what they become
    changed_mask_ids: dict[int, float]
    points: dict[str, PointReplay] = field(default_factory=dict)  # "keypoints", "corners"

    @property
    def worst(self) -> int | None:
        """The row with the lowest IoU."""
        return int(np.lexsort([-self.errors, self.ious])[0]) if len(self.boxes) else None

    @property
    def first_wrong(self) -> int | None:
        """The position in `steps` where a box first goes wrong."""
        return next((place for place, step in enumerate(self.steps) if step.wrong), None)

    @property
    def changes(self) -> list[str]:
        """The changed ids in words: the first class id, and the first mask id."""
        found = []
        for noun, changed in (("class", self.changed_labels), ("mask id", self.changed_mask_ids)):
            if changed:
                old, new = next(iter(changed.items()))
                others = f" ({len(changed) - 1} more change)" if len(changed) > 1 else ""
                found.append(f"{noun} {old} becomes {new:.0f}{others}")
        return found

    @property
    def harmless(self) -> bool:
        return self.first_wrong is None and not self.changes and not self._point_harm()

    @property
    def advice(self) -> str:
        """One sentence: what happens, and what to do about it."""
        if self.harmless:
            if not len(self.boxes):
                return f"No box comes out of this sample, and {self.dtype} changes none of its ids."
            kinds = " and ".join(["boxes", *self.points])
            error = max([self.errors.max(), *(one.errors.max() for one in self.points.values())])
            return (
                f"{self.dtype} keeps these {kinds} within {error:.2f} px, but larger "
                f"images and smaller boxes fare worse, so keep {kinds} in float32."
            )
        harmed = list(self._point_harm())
        if self.first_wrong is not None:
            harmed.insert(0, "boxes")
        remedies = [f"{' and '.join(harmed)} in float32"] if harmed else []
        if self.changes:
            remedies.append("ids in int32")
        end = "cast only the finished image" if "float" in self.dtype else "round only to draw"
        harm = ", and ".join([*self._box_harm(), *self._point_harm().values(), *self.changes])
        return f"In {self.dtype}, {harm}: keep {' and '.join(remedies)}, and {end}."

    def _point_harm(self) -> dict[str, str]:
        return {
            kind: f"{kind} go wrong at {_named(step)} and end up to {one.errors.max():.2f} px off"
            for kind, one in self.points.items()
            if (step := one.wrong_from) is not None
        }

    def _box_harm(self) -> list[str]:
        if self.first_wrong is None:
            return []
        for flag, (of_one, of_many) in VERBS.items():
            if count := int(getattr(self, flag).sum()):
                verb = of_one if count == 1 else of_many
                step = next(step.step for step in self.steps if getattr(step, flag))
                return [f"{counted(count, 'box', 'boxes')} {verb}, first at {_named(step)}"]
        harm = []
        drifts = [s for s in self.steps if s.error >= WRONG_PIXELS or s.iou < WRONG_IOU]
        if drifts:
            harm.append(
                f"boxes go wrong at {_named(drifts[0].step)} and end up to "
                f"{self.errors.max():.2f} px off (IoU {self.ious.min():.2f})"
            )
        if count := int(self.area_overflowed.sum()):
            harm.append(f"the area of {counted(count, 'box', 'boxes')} overflows")
        return harm or [f"a box collapses at {_named(self.steps[self.first_wrong].step)}"]


def _named(step: str) -> str:
    if step.startswith("to "):
        return f"the conversion {step}"
    return "the cast of the source" if step == "source" else step
