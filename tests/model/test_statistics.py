"""The metrics beside scikit-learn's and pycocotools', and the intervals beside SciPy's."""

import numpy as np
import pytest
from scipy import stats
from sklearn.metrics import average_precision_score, jaccard_score

from explorer.diagnostics.model import metrics
from explorer.diagnostics.model.intervals import (
    Score,
    jackknife,
    paired_difference,
    wilson_interval,
)
from tests.model.scenes import coco_ap50


@pytest.mark.parametrize("seed", range(4))
def test_box_precision_is_pycocotools_with_crowds_ties_and_too_many_detections(seed):
    random, objects, detections = np.random.default_rng(seed), [], []
    for image in range(8):
        corners = random.uniform(0, 60, (image, 2))
        boxes = np.hstack([corners, corners + random.uniform(15, 40, (image, 2))])
        labels = random.integers(0, 3, image)
        objects.append(metrics.Objects(boxes, labels, random.random(image) < 0.2))
        count = 400 if image == 7 else 3 * image
        near = random.integers(0, max(image, 1), count)
        said = np.where(random.random(count) < 0.8, labels[near], random.integers(0, 4, count))
        moved = boxes[near] + random.uniform(-7, 7, (count, 4))
        detections.append(metrics.Detections(moved, random.random(count).round(2), said))
    ours = metrics.box_precision(list(map(metrics.match_boxes, objects, detections)))
    assert 0.05 < ours < 0.95
    assert ours == pytest.approx(coco_ap50(objects, detections), abs=1e-9)


def test_mean_iou_is_scikit_learns_without_ignored_pixels_and_absent_classes():
    random = np.random.default_rng(0)
    truth, said = random.choice([-1, 0, 1, 4], (5, 9, 9)), random.choice([0, 1, 2, 4], (5, 9, 9))
    counts = sum(metrics.count_pixels(*pair, 6) for pair in zip(truth, said, strict=True))
    expected = jaccard_score(truth[truth >= 0], said[truth >= 0], average="macro")
    assert metrics.mean_iou(*counts) == pytest.approx(expected)


def test_label_precision_is_scikit_learns_with_ties():
    random = np.random.default_rng(0)
    truth = random.random((60, 5)) < 0.3
    scores = (random.random((60, 5)) + 0.3 * truth).round(1)
    assert metrics.label_precision(truth, scores) == pytest.approx(
        average_precision_score(truth, scores)
    )


def test_the_intervals_of_a_mean_and_of_a_share_are_scipys():
    values = np.random.default_rng(0).random(15)
    low, high = stats.ttest_1samp(values, 0).confidence_interval()
    assert jackknife(np.mean, values).margin() == pytest.approx((high - low) / 2)
    for right in (0, 7, 20):
        expected = stats.binomtest(right, 20).proportion_ci(method="wilson")
        assert wilson_interval(right / 20, 20) == pytest.approx(tuple(expected), abs=1e-6)


def steady(*values, groups=20):
    """Scores that no choice of samples would move."""
    return [Score(value, np.full(groups, value)) for value in values]


def test_over_seeds_the_interval_is_that_of_a_paired_t_test():
    first, second = [0.91, 0.80, 0.72], [0.88, 0.78, 0.68]
    mean, margin = paired_difference(steady(*first), steady(*second))
    expected = stats.ttest_rel(first, second).confidence_interval()
    assert (mean - margin, mean + margin) == pytest.approx(tuple(expected))


@pytest.mark.parametrize(("differing", "is_clear"), [(0, False), (1, False), (30, True)])
def test_seeds_that_agree_exactly_decide_only_if_enough_samples_differ(differing, is_clear):
    right, less = np.ones(200), np.arange(200) >= differing
    mean, margin = paired_difference(
        [jackknife(np.mean, right)] * 3, [jackknife(np.mean, less)] * 3
    )
    assert mean == pytest.approx(differing / 200)
    assert (mean > margin) == is_clear


def test_one_seed_or_five_samples_decide_nothing():
    assert paired_difference(steady(1), steady(0)) == (1, np.inf)
    assert paired_difference(steady(1, 1, groups=5), steady(0, 0, groups=5)) == (1, np.inf)
    assert paired_difference(steady(1, 1, groups=6), steady(0, 0, groups=6))[1] < 1e-6


def test_equally_good_models_are_told_apart_in_at_most_one_of_twenty_trials():
    """Each kind of model finds other samples hard, whatever its seed, which seeds cannot show."""
    random, alarms, alarms_of_seeds_alone = np.random.default_rng(0), 0, 0
    for _ in range(300):
        right = random.normal(1, 1, (2, 1, 200)) + random.normal(0, 0.3, (2, 3, 200)) > 0
        groups = right.reshape(2, 3, 20, 10).mean(3)
        first, second = ([Score(g.mean(), (g.sum() - g) / 19) for g in own] for own in groups)
        mean, margin = paired_difference(first, second)
        alarms += abs(mean) > margin
        differences = (right[0].mean(1) - right[1].mean(1)).round(9)
        alarms_of_seeds_alone += abs(mean) > 4.303 * differences.std(ddof=1) / 3**0.5
    assert alarms <= 15 < alarms_of_seeds_alone
