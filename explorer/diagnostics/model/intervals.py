"""How far a score can be trusted: over validation samples, and over training seeds."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy.special import stdtrit

ALPHA = 0.05
LEAST_SAMPLES = 6  # for a verdict at that level; see `paired_difference`
GROUPS = 20


class Score(NamedTuple):
    """A metric, and its jackknife: the metric with each group of the samples left out in turn."""

    value: float
    without_group: np.ndarray

    def minus(self, other: Score) -> Score:
        """The paired difference of two scores on the same samples."""
        return Score(self.value - other.value, self.without_group - other.without_group)

    def margin(self, alpha: float = ALPHA) -> float:
        """Half the width of the interval that the choice of samples leaves."""
        groups = len(self.without_group)
        # Leaving one of n groups out moves a mean by 1 / (n - 1) of that group's deviation.
        return t_margin(self.without_group * (groups - 1), alpha)


def jackknife(metric: Callable[[Sequence[Any]], float], tallies: Sequence[Any]) -> Score:
    """Works for any metric. The samples must be in random order."""
    groups = min(len(tallies), GROUPS)

    def without(group: int) -> float:
        rest = [tally for at, tally in enumerate(tallies) if at % groups != group]
        try:
            return metric(rest) if rest else np.nan
        except ValueError:  # such as an AUC, once the last sample of a class is left out
            return np.nan

    return Score(metric(tallies), np.array([without(group) for group in range(groups)]))


def t_margin(values: np.ndarray, alpha: float = ALPHA) -> float:
    """Half the width of Student's interval for a mean. Infinite where the spread is unknown."""
    count = len(values)
    if count < 2 or not np.isfinite(values).all():
        return np.inf
    return float(stdtrit(count - 1, 1 - alpha / 2) * np.std(values, ddof=1) / np.sqrt(count))


def paired_difference(
    first: Sequence[Score], second: Sequence[Score], alpha: float = ALPHA
) -> tuple[float, float]:
    """Returns the mean of `first - second` over the seeds, and its margin.

    All seeds are scored on the same samples, so they can agree exactly on a difference that rests
    on one sample. The margin is therefore the wider of two: over seeds, and over samples.
    """
    differences = [ours.minus(theirs) for ours, theirs in zip(first, second, strict=True)]
    values = np.array([one.value for one in differences])
    mean = Score(float(values.mean()), np.mean([one.without_group for one in differences], 0))
    # A coin falls the same way five times in 1 of 16 tries, so five samples can show nothing.
    if 2 * 0.5 ** len(mean.without_group) > alpha:
        return mean.value, np.inf
    # The least margin keeps the last bits of a metric from deciding.
    return mean.value, max(t_margin(values, alpha), mean.margin(alpha), 1e-9)


def wilson_interval(share: float, count: int) -> tuple[float, float]:
    """A 95% interval for a share of `count` samples, which keeps a width at 0 and at 1."""
    spread = 1.959964**2 / count
    middle, half = share + spread / 2, np.sqrt(spread * share * (1 - share) + spread**2 / 4)
    return (middle - half) / (1 + spread), (middle + half) / (1 + spread)
