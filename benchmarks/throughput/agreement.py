"""Whether a contender does the work that we do: pixel by pixel, or else on average."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import islice

import numpy as np

from benchmarks.throughput.workloads import Job, Sample

# Means may differ by this share, for the libraries' ways, and by as many standard errors.
SLACK, ERRORS = 0.08, 4
BOX_TOLERANCE = 0.01  # pixels


def measures(batch: Sample) -> dict[str, np.ndarray]:
    """Numbers that describe each sample, whatever its draws were."""
    rows = batch["image"][:, ::4].astype(np.float32)
    found = {
        "brightness": rows.mean((1, 2, 3)),
        "deviation": rows.std((1, 2, 3)),
        "detail": np.abs(np.diff(rows, axis=2)).mean((1, 2, 3)),
    }
    if "boxes" in batch:
        is_box = batch["labels"] >= 0
        found["number of boxes"] = is_box.sum(1)
        found |= {f"box column {n + 1}": batch["boxes"][is_box][:, n] for n in range(4)}
    return found


def evidence(job: Job, batches: Iterator[Sample]) -> Sample:
    """The first batch, and unless the draws are pinned the measures of a few."""
    count = 1 if job.pinned else min(2 * job.spec.files, 128) // job.spec.batch_size
    found = []
    for batch in islice(batches, count):
        arrays = {key: np.array(batch[key]) for key in set(batch) - {"index", "epoch"}}
        found.append({} if job.pinned else measures(arrays))
    return arrays | {f"mean {key}": np.concatenate([one[key] for one in found]) for key in found[0]}


def disagreements(ours: Sample, theirs: Sample, job: Job) -> Iterator[str]:
    tolerance, box_tolerance = job.spec.tolerance, BOX_TOLERANCE
    if tolerance and job.reduced:  # an odd side is rounded up, which the peers take as a stretch
        tolerance, box_tolerance = 3 * tolerance, 1
    forms = [
        {key: f"{a.dtype}{list(a.shape)}" for key, a in side.items() if not key.startswith("mean ")}
        for side in (ours, theirs)
    ]
    if forms[0] != forms[1]:
        yield f"batches of {forms[1]} against {forms[0]}"
    elif tolerance is None:
        for key in sorted(set(ours) - set(forms[0])):
            a, b = ours[key], theirs[key]
            if key == "mean detail" and job.workload.startswith("yolo"):
                continue  # the peers' mosaics are known to be more blurred or more padded
            error = np.sqrt(a.var() / len(a) + b.var() / len(b))
            if not abs(a.mean() - b.mean()) <= SLACK * abs(a.mean()) + ERRORS * error:
                yield f"{key} {b.mean():.3g} against {a.mean():.3g}"
    else:
        difference = np.abs(ours["image"].astype(np.float32) - theirs["image"]).mean()
        if not difference <= tolerance:
            yield f"pixels off by {difference:.3f}"
        for key in sorted({"mask", "label", "labels"} & set(ours)):
            if not np.array_equal(ours[key], theirs[key]):
                yield f"other values in {key}"
        if "boxes" in ours:
            furthest = np.abs(ours["boxes"] - theirs["boxes"])[ours["labels"] >= 0].max()
            if not furthest <= box_tolerance:
                yield f"boxes off by {furthest:.3f}"
