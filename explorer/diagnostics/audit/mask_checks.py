"""Compares the mask of one draw with the mask that its image calls for."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from explorer.diagnostics.audit.box_checks import rounded_forms
from explorer.diagnostics.audit.expected_boxes import TOLERANCE, corners
from explorer.diagnostics.audit.faults import Fault, changes_text, number
from explorer.diagnostics.audit.locating import ProbeMatch, project
from explorer.diagnostics.audit.running import DrawResult

GRID = 64  # pixels are compared at about this many places along each side


def check_mask(draw: DrawResult) -> tuple[list[Fault], int]:
    """Returns the mask's faults, and how many object edges there were to compare."""
    mask = draw.output.mask
    assert mask is not None
    strides = np.divide(draw.output.size_hw, mask.shape)
    # A mask at a fraction of the image's size is a common target for a network.
    if strides[0] != strides[1] or strides[0] not in (1, 2, 4, 8, 16, 32):
        sizes = "The mask is {}x{} and the image {}x{}.".format(*mask.shape, *draw.output.size_hw)
        return [Fault("mask_misaligned", sizes, draw)], 1
    # Under mirrored padding the mask need follow only one of the matches.
    results = []
    for match in draw.matches:
        comparison = _Comparison(draw, match)
        results.append((list(comparison.faults()), comparison.edges_seen))
        if not results[-1][0] and results[-1][1]:
            return results[-1]
    return results[0]


def wrong_share(draw: DrawResult, match: ProbeMatch, *, soft_is_wrong: bool) -> float:
    """Returns the share of object pixels, true or marked, that have a wrong id within a match."""
    comparison, ids = _Comparison(draw, match), draw.inputs.mask_ids.expected
    values, wanted = comparison.values, ids[comparison.regions]
    counted = comparison.interior & ((values != ids[0]) | (wanted != ids[0]))
    counted &= np.isin(values, ids) | (soft_is_wrong & ~np.isin(values, comparison.ignored))
    return float((np.abs(values - wanted) > 0.01)[counted].mean()) if counted.sum() >= 50 else 0.0


class _Comparison:
    """Compares a mask with one match of the probe, at a grid of points."""

    def __init__(self, draw: DrawResult, match: ProbeMatch) -> None:
        assert draw.output.mask is not None
        self.draw, self.match, self.probe, self.mask = draw, match, draw.probe, draw.output.mask
        self.stride = draw.output.size_hw[0] // self.mask.shape[0]
        self.rectangles = np.rint(self.probe.boxes)
        self.ignored = [draw.inputs.ignore_id, -1]
        # The coarsest pixel that the sample has passed through, which no mask can be finer than.
        self.grain = max(self.stride, match.zoom, match.edge_width / 1.6, 3 * match.scatter)

        height, width = draw.output.size_hw
        axes = [np.arange(0, side, max(1, side // GRID)) + 0.5 for side in (width, height)]
        points = np.stack(np.meshgrid(*axes), axis=-1).reshape(-1, 2)
        self.points = points[self._trusted(points)]
        self.values = self._values_at(self.points)
        self.distances = self._distances(self.points)
        self.regions = self.distances.argmin(axis=1)
        self.interior = np.sort(self.distances, axis=1)[:, 1] > 1.5 * self.grain

    @property
    def edges_seen(self) -> int:
        return len(np.unique(self.regions)) - 1 if len(self.regions) else 0

    def faults(self) -> Iterator[Fault]:
        wanted = self.draw.inputs.mask_ids
        changes = {
            float(given): float(now)
            for given, expected, now in zip(wanted.given, wanted.expected, self.ids, strict=True)
            if now != expected
        }
        if changes:
            message = f"Mask id {changes_text(changes)}."
            yield Fault("mask_changed", message, self.draw, weight=len(changes), changes=changes)
        strange = list(self._unknown_ids())
        yield from strange
        misplaced = self._displacement() or (None if strange else self._fringe() or self._shift())
        if misplaced:
            yield misplaced

    def _trusted(self, points: np.ndarray) -> np.ndarray:
        """Whether the dots around each point were seen: it is not padding or a pasted patch."""
        return self.match.shows(self.probe, points)

    def _values_at(self, points: np.ndarray) -> np.ndarray:
        cells = np.clip(points // self.stride, 0, np.array(self.mask.shape[::-1]) - 1).astype(int)
        return self.mask[cells[..., 1], cells[..., 0]].astype(np.float64)

    def _distances(self, points: np.ndarray) -> np.ndarray:
        """N x 7: output pixels from each point to the background and to each object."""
        sources = project(self.match.inverse, points)[:, None]
        beyond = np.maximum(self.rectangles[:, :2] - sources, sources - self.rectangles[:, 2:])
        beyond = beyond / np.linalg.norm(np.linalg.inv(self.match.linear), axis=1)
        to_background = np.maximum(0, -beyond.max(axis=2)).max(axis=1)
        return np.column_stack([to_background, np.linalg.norm(np.maximum(beyond, 0), axis=2)])

    @cached_property
    def runs(self) -> tuple[np.ndarray, np.ndarray]:
        """The start and the value of each run of equal values in the mask's rows."""
        starts = np.ones(self.mask.shape, bool)
        np.not_equal(self.mask[:, 1:], self.mask[:, :-1], out=starts[:, 1:])
        rows, columns = np.divmod(np.flatnonzero(starts), self.mask.shape[1])
        points = (np.column_stack([columns, rows]) + 0.5) * self.stride
        return points, self.mask[rows, columns].astype(np.float64)

    @cached_property
    def ids(self) -> np.ndarray:
        """The id that the background and each object have now."""
        ids = self.draw.inputs.mask_ids.expected.astype(np.float64)
        present = np.unique(self.runs[1])
        for region, forms in enumerate(rounded_forms(self.draw.inputs.mask_ids.expected)):
            others = [form for form in forms if form in present and form not in ids]
            if forms[0] not in present and others and (self.regions == region).any():
                ids[region] = others[0]
        # Any other change shows as regions that are in place but hold another value.
        commonest = ids.copy()
        for region in np.unique(self.regions[self.interior]):
            inside = self.values[self.interior & (self.regions == region)]
            if len(inside) >= 12:
                values, counts = np.unique(inside, return_counts=True)
                commonest[region] = values[counts.argmax()]
        agrees = np.isclose(self.values, commonest[self.regions], rtol=1e-3)[self.interior]
        # An object wholly on the background's id is more likely moved than renamed.
        changed = commonest != ids
        vanished = (commonest[changed] == ids[0]).all() and np.isin(ids[changed], present).any()
        in_place = len(agrees) and agrees.mean() > 0.99 and not vanished
        return commonest if in_place and np.isfinite(commonest).all() else ids

    def _unknown_ids(self) -> Iterator[Fault]:
        points, values = self.runs
        expected = self.draw.inputs.mask_ids.expected
        known = [0, *self.ids, *self.ignored, *expected]
        strange = ~np.isin(values, known) & np.isfinite(values)
        # A sliver of an object, too thin to be compared above, shows its rounded id here.
        if (self.ids != expected).any():
            strange &= ~np.isin(values, rounded_forms(expected))
        if not strange.any():
            return
        points, values = points[strange], values[strange]
        distinct, counts = np.unique(values, return_counts=True)
        listed = ", ".join(number(value) for value in np.sort(distinct[np.argsort(-counts)[:4]]))
        forms = rounded_forms(expected)
        if np.isin(distinct, forms).all():
            changes = {forms[(forms == id_).any(axis=1), 0][0]: id_ for id_ in distinct}
            yield Fault("mask_changed", f"Mask id {changes_text(changes)}.", self.draw)
            return
        on_edges = np.sort(self._distances(points), axis=1)[:, 1] < 3 * self.grain
        if len(distinct) > 4 or on_edges.mean() > 0.5:
            message = (
                f"{len(distinct)} values that are no id lie along the edges, such as {listed}."
            )
            focus = points[on_edges.argmax()]
            yield Fault("mask_blended", message, self.draw, weight=len(distinct), focus=focus)
        else:
            message = f"The mask holds {listed}, which no object has."
            yield Fault("mask_invented", message, self.draw, weight=len(points))

    def _displacement(self) -> Fault | None:
        """Finds ids that lie well away from their objects."""
        if not len(self.points):
            return None
        owners = self.values[:, None] == self.ids
        blanked = np.isin(self.values, self.ignored) & ~owners.any(axis=1)
        if blanked.mean() > 0.5:
            return Fault(
                "mask_misaligned", "Most of the visible image is marked ignore.", self.draw
            )
        distance = np.where(owners, self.distances, np.inf).min(axis=1)
        # Interpolation rings around an edge, through values that happen to be ids.
        around = self.points[:, None] + 1.5 * self.grain * np.array(
            [[1, 0], [0, 1], [-1, 0], [0, -1]]
        )
        flat = (self._values_at(around) == self.values[:, None]).all(axis=1)
        distance[~(owners.any(axis=1) & flat)] = 0
        if (distance > 1.5 * self.grain + self.match.uncertainty).sum() < 3 + 0.002 * len(distance):
            return None
        pixels = float(distance.max())
        message = f"Mask ids lie up to {pixels:.0f} px from their objects."
        focus = self.points[distance.argmax()]
        return Fault("mask_misaligned", message, self.draw, pixels, focus=focus)

    def _fringe(self) -> Fault | None:
        """Finds blending among small ids, which lines one object with the id of another."""
        points, values = (part[:: len(part) // 1000 + 1] for part in self.runs)
        distances, owners = self._distances(points), values[:, None] == self.ids
        foreign = owners.any(axis=1) & ~np.isin(values, [0, self.ids[0], *self.ignored])
        foreign &= np.where(owners, distances, np.inf).min(axis=1) > 6 * self.grain
        foreign &= np.sort(distances, axis=1)[:, 1] < 1.5 * self.grain
        if foreign.sum() < 10 or self._trusted(points[foreign]).sum() < 10:
            return None
        message = (
            f"The id {number(values[foreign][0])} lines the edge of an object with another id."
        )
        return Fault("mask_blended", message, self.draw, focus=points[foreign][0])

    def _shift(self) -> Fault | None:
        """Finds a small shift of the whole mask, by scanning across the objects' edges."""
        steps = np.linspace(-4, 4, 65) * self.grain
        outlines = project(self.match.matrix, np.array([corners(box) for box in self.rectangles]))
        starts = outlines.reshape(-1, 2)
        sides = np.roll(outlines, -1, axis=1).reshape(-1, 2) - starts
        outward = sides[:, ::-1] * [1, -1] / np.linalg.norm(sides, axis=1, keepdims=True)
        feet = starts[:, None] + np.linspace(0.15, 0.85, 9)[:, None] * sides[:, None]
        scans = self._values_at(feet[:, :, None] + steps[:, None] * outward[:, None, None])
        changes = np.diff(scans == self.ids[1:].repeat(4)[:, None, None], axis=2)
        clean = (changes.sum(axis=2) == 1) & self._trusted(feet)
        crossings = (steps[:-1] + steps[1:])[changes.argmax(axis=2)] / 2
        edges = np.flatnonzero(clean.sum(axis=1) >= 2)
        offsets = [np.median(crossings[edge, clean[edge]]) for edge in edges]
        if not offsets:
            return None
        across = outward[edges]
        # The ridge keeps one or two edges, each off by its own rounding, from raising an alarm.
        cautious = np.linalg.solve(across.T @ across + 0.3 * np.eye(2), across.T @ offsets)
        if np.abs(cautious).max() <= TOLERANCE * self.grain + self.match.uncertainty:
            return None
        dx, dy = np.linalg.lstsq(across, np.array(offsets), rcond=0.1)[0].round(1) + 0.0
        message = f"The mask is shifted by {dx:+.1f} px in x and {dy:+.1f} px in y."
        worst = edges[np.abs(offsets).argmax()]
        focus = feet[worst, clean[worst].argmax()]
        return Fault("mask_misaligned", message, self.draw, float(np.hypot(dx, dy)), focus=focus)
