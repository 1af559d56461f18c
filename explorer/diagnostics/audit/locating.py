"""Recovers, from output pixels alone, the geometry that was applied to a probe."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import combinations

import numpy as np
from scipy.spatial import ConvexHull, cKDTree

from explorer.diagnostics.audit.probes import Probe
from explorer.diagnostics.audit.spots import FEWEST_DOTS, Spots, candidate_spots

NEIGHBOURS = 5
# How far a blob may be from a dot that it is taken for, in pitches.
REACH = 0.11
# Mirrored padding and mosaics show a probe several times.
MOST_MATCHES = 9


def project(matrix: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Points (..., 2) through a 3x3 matrix."""
    moved = points @ matrix[:, :2].T + matrix[:, 2]
    return moved[..., :2] / moved[..., 2:]


@dataclass(frozen=True, eq=False)
class ProbeMatch:
    """One place where an output image shows the probe, and the geometry that took it there."""

    matrix: np.ndarray  # probe to output, on pixel edges
    found: np.ndarray  # the positions in `Probe.dots` of the dots that were seen
    centres: np.ndarray  # where they were seen
    scatter: float  # their distance from where the matrix puts them, in output pixels
    edge_width: float

    @cached_property
    def inverse(self) -> np.ndarray:
        return np.linalg.inv(self.matrix)

    @cached_property
    def hull(self) -> ConvexHull:
        """The part of the output that is certain to show the probe, not padding."""
        return ConvexHull(self.centres, qhull_options="QJ")

    @cached_property
    def linear(self) -> np.ndarray:
        """The 2x2 derivative of the matrix in the middle of the match."""
        middle = project(self.inverse, self.centres.mean(axis=0))
        return (project(self.matrix, middle + np.eye(2)) - project(self.matrix, middle)).T

    @cached_property
    def zoom(self) -> float:
        """The most output pixels that one probe pixel spans."""
        return float(np.linalg.norm(self.linear, 2))

    @cached_property
    def upright(self) -> bool:
        """Whether rectangles stay rectangles along the axes."""
        lesser, greater = np.sort(np.abs(self.linear), axis=1).T
        return bool((lesser < 0.01 * greater).all() and not self.matrix[2, :2].any())

    @property
    def uncertainty(self) -> float:
        """A generous bound on the matrix's error near its dots, in output pixels."""
        return 5 * self.scatter / np.sqrt(len(self.found))

    def shows(self, probe: Probe, points: np.ndarray) -> np.ndarray:
        """Whether the probe's dots were seen around each output point."""
        seen = np.zeros(len(probe.dots), bool)
        seen[self.found] = True
        nearest = probe.dot_tree.query(project(self.inverse, points), 3)[1]
        return seen[nearest].all(axis=-1) & (self.beyond_hull(points) < 0)

    def beyond_hull(self, points: np.ndarray) -> np.ndarray:
        """How far output points lie outside the hull; negative inside."""
        sides = self.hull.equations
        return (points @ sides[:, :2].T + sides[:, 2]).max(axis=-1)


def describe_geometry(match: ProbeMatch, probe: Probe, size_hw: tuple[int, int]) -> str:
    """Says what was done to the probe, such as "mirrored left to right and rotated by 12°"."""
    linear, words = match.linear, []
    if np.linalg.det(linear) < 0:
        across = linear[0, 0] < linear[1, 1]
        words.append("mirrored left to right" if across else "mirrored top to bottom")
        linear = linear * ([-1, 1] if across else [1, -1])
    (a, b), (c, d) = linear
    turns = np.degrees([np.arctan2(c, a), np.arctan2(-b, d)])  # of the x and of the y axis
    shear, scales = (turns[1] - turns[0] + 180) % 360 - 180, np.hypot([a, b], [c, d])
    if abs(turn := min(turns, key=abs)) > 179.5:
        words.append("mirrored both ways")
    elif abs(turn) >= 0.5:
        words.append(f"rotated by {abs(turn):.0f}° {'clockwise' if turn > 0 else 'anticlockwise'}")
    if abs(shear) >= 0.5:
        words.append(f"sheared by {abs(shear):.0f}° along {'xy'[int(np.abs(turns).argmax() == 0)]}")
    if np.abs(scales - 1).max() >= 0.05 or (abs(shear) < 0.5 and np.abs(scales - 1).max() >= 0.005):
        words.append("scaled by {:.2f} in x and {:.2f} in y".format(*scales))
    shift = project(match.matrix, np.divide(probe.size_hw[::-1], 2)) - np.divide(size_hw[::-1], 2)
    if np.abs(shift).max() >= 1:
        words.append("moved by {:+.0f} px in x and {:+.0f} px in y".format(*shift.round() + 0.0))
    if match.matrix[2, :2].any():
        words.append("put in perspective")
    return ", ".join(words) or "not moved"


def locate(probe: Probe, image: np.ndarray) -> list[ProbeMatch]:
    """Returns every place where `image` shows the probe, the largest first."""
    best: list[ProbeMatch] = []
    retries = 0
    for spots in candidate_spots(image):
        matches = _matches_among(probe, spots)
        if matches and (not best or _dot_count(matches) > _dot_count(best)):
            best = matches
        retries += bool(best)
        if best and (retries > 6 or _is_complete(probe, best, image.shape[:2])):
            break
    return best


def _dot_count(matches: list[ProbeMatch]) -> float:
    return sum(len(match.found) for match in matches)


def _is_complete(probe: Probe, matches: list[ProbeMatch], size_hw: tuple[int, ...]) -> bool:
    """Whether most dots that should be on the canvas were seen."""
    expected = project(matches[0].matrix, probe.dots)
    margin = 0.3 * probe.pitch * matches[0].zoom
    inside = (expected > margin) & (expected < np.array(size_hw[::-1]) - margin)
    return len(matches[0].found) >= 0.85 * inside.all(axis=1).sum()


def _matches_among(probe: Probe, spots: Spots) -> list[ProbeMatch]:
    matches: list[ProbeMatch] = []
    while len(matches) < MOST_MATCHES:
        typical = spots.typical()
        match = _find_match(probe, spots.subset(typical)) if len(typical) >= FEWEST_DOTS else None
        if match is None:
            break
        matches.append(match)
        distance, _ = probe.dot_tree.query(project(match.inverse, spots.centres))
        spots = spots.subset(distance > REACH * probe.pitch)
    return sorted(matches, key=lambda match: -len(match.found))


def _signatures(offsets: np.ndarray) -> np.ndarray:
    """Describes five neighbours, (..., 5, 2), by numbers that no affine map changes."""
    turned = np.swapaxes(offsets, -1, -2)
    projection = offsets @ np.linalg.inv(turned @ offsets + 1e-9 * np.eye(2)) @ turned
    return projection[(..., *np.triu_indices(NEIGHBOURS, 1))]


def _by_angle(points: np.ndarray, middles: np.ndarray, groups: np.ndarray) -> np.ndarray:
    offsets = points[groups] - points[middles, None]
    order = np.argsort(np.arctan2(offsets[..., 1], offsets[..., 0]), axis=-1)
    return np.take_along_axis(groups, order, axis=-1)


@lru_cache(maxsize=8)
def _signature_index(probe: Probe) -> tuple[cKDTree, np.ndarray]:
    """Indexes each dot by its signature with any five of its six nearest neighbours.

    Returns a tree of the signatures, and for each the positions of its six dots.
    """
    nearest = probe.dot_tree.query(probe.dots, NEIGHBOURS + 2)[1][:, 1:]
    choices = np.array(list(combinations(range(NEIGHBOURS + 1), NEIGHBOURS)))
    middles = np.repeat(np.arange(len(probe.dots)), len(choices))
    groups = _by_angle(probe.dots, middles, nearest[:, choices].reshape(-1, NEIGHBOURS))
    signatures = _signatures(probe.dots[groups] - probe.dots[middles, None])
    return cKDTree(signatures, balanced_tree=False), np.column_stack([middles, groups])


def _find_match(probe: Probe, spots: Spots) -> ProbeMatch | None:
    """Looks up small groups of blobs by their signatures, and grows the likeliest group."""
    # Stretched so that the dots are round again, neighbours are the same as in the probe.
    rounded = spots.centres @ np.linalg.cholesky(np.linalg.inv(spots.spreads.mean(axis=0)))
    middles = np.unique(np.linspace(0, len(rounded) - 1, 24).astype(int))
    nearest = cKDTree(rounded).query(rounded[middles], NEIGHBOURS + 1)[1][:, 1:]
    around = _by_angle(rounded, middles, nearest)
    turns = [np.roll(np.arange(NEIGHBOURS), shift) for shift in range(NEIGHBOURS)]
    orders = np.array(turns + [turn[::-1] for turn in turns])
    groups = np.column_stack(
        [np.repeat(middles, len(orders)), around[:, orders].reshape(-1, NEIGHBOURS)]
    )
    tree, known = _signature_index(probe)
    signatures = _signatures(rounded[groups[:, 1:]] - rounded[groups[:, :1]])
    distances, rows = tree.query(signatures, distance_upper_bound=0.1)
    for group in np.argsort(distances)[:12]:
        if np.isfinite(distances[group]):
            match = _grow(probe, spots, groups[group], known[rows[group]])
            if match is not None:
                return match
    return None


def _grow(probe: Probe, spots: Spots, blobs: np.ndarray, dots: np.ndarray) -> ProbeMatch | None:
    """Extends a few blobs that are paired with dots to all that one matrix explains."""
    centres = spots.centres
    inverse = _fit_affine(centres[blobs], probe.dots[dots])
    start = probe.dots[dots[0]]
    for count in (14, 30, 70, 200, len(centres), len(centres)):
        origins = project(inverse, centres)
        near = np.argsort(np.linalg.norm(origins - start, axis=1))[:count]
        distance, nearest = probe.dot_tree.query(origins[near])
        close = distance < REACH * probe.pitch
        blobs, dots = near[close], nearest[close]
        if len(set(dots)) < FEWEST_DOTS:
            return None
        inverse = _fit(centres[blobs], probe.dots[dots])
    # Dots that padding or an erased patch has cut have their centres in the wrong place.
    for _ in range(2):
        miss = np.linalg.norm(project(inverse, centres[blobs]) - probe.dots[dots], axis=1)
        keep = miss <= 3 * np.median(miss) + 1e-6
        blobs, dots = blobs[keep], dots[keep]
        inverse = _fit(centres[blobs], probe.dots[dots])
    if len(dots) < FEWEST_DOTS or np.linalg.cond(inverse[:2, :2]) > 50:
        return None
    matrix = np.linalg.inv(inverse)
    scatter = _scatter(matrix, probe.dots[dots], centres[blobs])
    match = ProbeMatch(matrix, dots, centres[blobs], scatter, spots.edge_width)
    # A chance match, or a warp that no matrix describes, leaves many blobs unexplained.
    explained = len(dots) / (match.beyond_hull(centres) < 1e-3).sum()
    tight = _scatter(inverse, centres[blobs], probe.dots[dots]) < 0.55 * REACH * probe.pitch
    return match if tight and explained > 0.6 else None


def _scatter(matrix: np.ndarray, sources: np.ndarray, targets: np.ndarray) -> float:
    squares = np.square(project(matrix, sources) - targets).sum()
    return float(np.sqrt(squares / (len(sources) - 3)))


def _fit_affine(sources: np.ndarray, targets: np.ndarray) -> np.ndarray:
    design = np.column_stack([sources, np.ones(len(sources))])
    return np.vstack([np.linalg.lstsq(design, targets, rcond=None)[0].T, [0, 0, 1]])


def _fit(sources: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """An affine matrix, or a perspective one where that is clearly better."""
    affine = _fit_affine(sources, targets)
    if len(sources) < 13:
        return affine
    design = np.column_stack([sources, np.ones(len(sources))])
    zeros = np.zeros_like(design)
    system = np.vstack(
        [
            np.hstack([design, zeros, -sources * targets[:, :1]]),
            np.hstack([zeros, design, -sources * targets[:, 1:]]),
        ]
    )
    norms = np.linalg.norm(system, axis=0)
    solution = np.linalg.lstsq(system / norms, targets.T.ravel(), rcond=None)[0] / norms
    perspective = np.append(solution, 1).reshape(3, 3)
    better = _scatter(perspective, sources, targets) < 0.6 * _scatter(affine, sources, targets)
    return perspective if better else affine
