"""The throughput benchmark's own checks and arithmetic. Nothing is timed here."""

from collections import Counter

import numpy as np
import pytest

from benchmarks.throughput.agreement import disagreements, evidence
from benchmarks.throughput.contenders import Entry
from benchmarks.throughput.exports import pipeline_of
from benchmarks.throughput.inputs import mixed_sizes
from benchmarks.throughput.race import rates
from benchmarks.throughput.report import summary
from benchmarks.throughput.workloads import EPOCHS, WORKLOADS, Job


@pytest.mark.parametrize("name", [name for name, spec in WORKLOADS.items() if spec.long_sides])
def test_sizes_are_mixed_and_none_is_a_multiple_of_the_output(name):
    spec = WORKLOADS[name]
    sizes = np.array(mixed_sizes(spec))
    assert len(np.unique(sizes, axis=0)) == 16
    assert (sizes[..., None] % spec.output).all()
    if name == "carvana":
        assert (sizes < (1920, 1280)).all()
    if spec.reduction > 1:
        assert ((sizes[:, ::-1] / spec.output).max(1) > spec.reduction).all()


@pytest.mark.parametrize("name", WORKLOADS)
def test_each_workload_has_whole_batches_and_no_step_that_stops_early(name, tmp_path):
    pipeline = pipeline_of(Job(name, tmp_path))
    assert WORKLOADS[name].files % pipeline.batch_size == 0
    assert {getattr(step, "until_epoch", None) for step in pipeline.steps} <= {None, EPOCHS}


def drawn(seed, change, pinned):
    rng = np.random.default_rng(seed)

    def batches():
        while True:
            batch = {
                "image": rng.uniform(0, 255, (8, 8, 8, 3)).astype(np.float32),
                "boxes": rng.uniform(0, 8, (8, 4, 4)).astype(np.float32),
                "labels": rng.integers(-1, 3, (8, 4)),
            }
            yield batch | {key: spoil(batch[key]) for key, spoil in change.items()}

    return evidence(Job("ssd", None, pinned=pinned), batches())


@pytest.mark.parametrize(
    ("change", "when_pinned", "on_average"),
    [
        ({}, None, None),
        ({"image": lambda image: image / 255}, "pixels", "brightness"),
        ({"image": lambda image: np.sort(image, axis=2)}, "pixels", "detail"),
        ({"image": lambda image: image * np.nan}, "pixels", "brightness"),
        ({"image": lambda image: image.astype(np.float16)}, "float16", "float16"),
        ({"boxes": lambda boxes: boxes / 2}, "boxes", "box column"),
        ({"labels": lambda labels: labels - 1}, "labels", "number of boxes"),
    ],
)
def test_other_work_fails_the_agreement_check(change, when_pinned, on_average):
    for pinned, word in ((True, when_pinned), (False, on_average)):
        ours, theirs = drawn(0, {}, pinned), drawn(0 if pinned else 1, change, pinned)
        found = "; ".join(disagreements(ours, theirs, Job("detection" if pinned else "ssd", None)))
        assert word in found if word else not found


def test_rates_are_not_misled_by_batches_that_come_in_bursts():
    # 100 images a second on two cores, handed over 96 at a time: the ends alone would give 92.
    totals = np.arange(14) * 40 // 96 * 96
    found = rates([Counter(images=images, seconds=0.4, cpu=0.8) for images in np.diff(totals)])
    assert found == pytest.approx({"images_per_second": 100, "cpu_ms": 20}, rel=0.05)


def test_ratios_set_like_against_like_and_leave_large_out_of_the_mean():
    def figures(*rows):
        return {
            Entry(library, variant).label: {
                "library": library,
                "variant": variant,
                "images_per_second": speed,
                "cpu_ms": cpu,
                "first_batch_s": speed / 100,
            }
            for library, variant, speed, cpu in rows
        }

    lines = summary(
        {
            "imagenet": figures(
                ("ours", "uncached", 400, 4),
                ("plain", "uncached", 200, 1),
                ("dali", "uncached", 100, 20),
                ("torchvision", "uncached", 80, 12),
                ("ours", "cached", 900, 2),
                ("dali", "cached", 600, 4),
            ),
            "yolo": figures(("ours", "uncached", 50, 30), ("opencv", "uncached", 50, 10)),
            "large": figures(("ours", "cached", 70, 20), ("opencv", "uncached", 7, 300)),
        }
    ).splitlines()
    assert lines[2] == (
        "| imagenet | 4.00 (DALI) | 3.00 (torchvision) | 1.50 (DALI) | 2.00 | 1.00 |"
    )
    assert lines[4] == "| geometric mean | 2.00 | 1.00 | 1.50 | 2.00 | 0.35 |"
    assert lines[-1] == "| large | cached | uncached | 10.00 (OpenCV) | 15.00 (OpenCV) |"
