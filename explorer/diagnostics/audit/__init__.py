"""Audits the user's own augmentation by running it on probe images and looking at the pixels.

A probe is a test image with known objects. A draw is one output of the function, and a run is all
the draws for one probe, policy and input format. `calling.py` decides how to call the function, and
`runner.py` runs it. `locating.py` finds the probe in each output, and `judging.py` compares the
targets with it, which gives faults. `assumptions.py` sets aside those that a guess of ours has
caused, and `findings.py` explains the worst of each kind.
"""

from __future__ import annotations

import sys
from collections.abc import Iterable, Iterator
from typing import Any

from tqdm.auto import tqdm

from explorer.base.quiet import tf
from explorer.diagnostics.audit.assumptions import AssumptionCheck
from explorer.diagnostics.audit.calling import first_run
from explorer.diagnostics.audit.faults import HEADINGS
from explorer.diagnostics.audit.findings import Findings
from explorer.diagnostics.audit.like_dataset import settings_like
from explorer.diagnostics.audit.remedies import offer_import
from explorer.diagnostics.audit.report import Report
from explorer.diagnostics.audit.runner import ProbeRunner
from explorer.diagnostics.audit.running import Run
from explorer.diagnostics.audit.settings import IdTable, check_settings
from explorer.diagnostics.audit.subject import Subject, global_seed, parameters_of, subject_of

__all__ = ["audit"]


def audit(
    make_layer: Any,
    box_format: str | None = None,
    *,
    like: Any = None,
    roles: Any = None,
    layout: str | None = None,
    targets: Iterable[str] | str | None = None,
    pixels: str | None = None,
    padding: bool | None = None,
    output_box_format: str | None = None,
    keypoint_format: str | None = None,
    flip_pairs: Iterable[tuple[int, int]] | None = None,
    sizes: Iterable[tuple[int, int]] | None = None,
    labels: IdTable | None = None,
    mask_ids: IdTable | None = None,
    ignore_id: int = 255,
    draws: int = 24,
    progress: bool = True,
) -> Report:
    """Runs your augmentation on probe images, and reports what it gets wrong.

    make_layer: a map function, Keras layer or model, a list of them, a NumPy function or an
        Albumentations Compose; or a function without arguments that returns one, which is then
        built anew under float32, mixed_float16 and mixed_bfloat16.
    box_format: of the boxes going in, and coming out unless `output_box_format` is given.
    like: the tf.data.Dataset that it is mapped over, which the probes then resemble.
    roles, layout, targets, pixels, padding, sizes: the same, given by hand, as in
        roles=("image", "mask"), pixels="unit".
    flip_pairs: the keypoints that change places in a mirror.
    labels, mask_ids: the ids to put in, or a dict from each to the id that it should become.
    draws: how many on the smallest probe.

    The global policy and seeds are as before when it returns or raises.
    """
    given = {name: value for name, value in locals().items() if value is not None}
    subject = subject_of(given.pop("make_layer"))
    given.pop("progress", None)
    settings = check_settings(
        **{**subject.declared(), **given, "ignore_id": ignore_id, "draws": draws}
    )
    if like is not None:
        settings = settings_like(settings, parameters_of(subject.first_stage))
    runner = ProbeRunner(subject, settings)
    with tqdm(
        desc="Audit",
        total=len(subject.policies) + 1,
        leave=False,
        disable=not progress,
        file=sys.stderr,
        bar_format="{l_bar}{bar}| {elapsed}{postfix}",
        postfix=subject.policies[0],
    ) as bar:
        assumptions = AssumptionCheck(runner, first_run(runner))
        findings = Findings(runner, assumptions)
        for policy in subject.policies[1:]:
            bar.update()
            bar.set_postfix_str(policy)
            findings.add_policy(policy, runner.judge_under(policy, assumptions.verdicts))
        bar.update()
        bar.set_postfix_str("comparing epochs")
        findings.add_repetition()
        findings.add_duplicate_seeds()
        findings.add_mixing()
        findings.add_label_shares()
    found = offer_import(findings.found, subject)
    found.sort(key=lambda finding: list(HEADINGS).index(finding.kind))
    runs = [verdict.run for verdict in assumptions.verdicts]
    return Report(subject.name, found, [*_notes(subject, runs), *assumptions.notes])


def _notes(subject: Subject, runs: list[Run]) -> Iterator[str]:
    """Yields the report's sentences on what was run, and on what was left out."""
    inputs, sizes = runs[0].inputs, ", ".join("{}x{}".format(*run.probe.size_hw) for run in runs)
    runs = [run for run in runs if run.draws]
    if not runs:
        return
    yield f"Probes of {sizes} went in under {', '.join(subject.policies)}, in {inputs}."
    found, count = sum(run.found for run in runs), sum(run.count for run in runs)
    yield f"They were found again in {found} of {count} draws."
    if subject.built:
        yield "The layer was already built. To try every policy, pass a function that builds it."
    if inputs.eager and not subject.eager:
        yield "It was called as a NumPy function; in tf.data it needs tf.numpy_function around it."
    parts = list(inputs.targets)
    if "boxes" in parts and inputs.slot("labels"):
        parts.append("labels")
    if absent := [part for part in parts if getattr(runs[0].draws[0].output, part) is None]:
        yield f"Not returned, so not checked: {', '.join(absent)}."
    if any(slot and not slot.role and "H" in slot.shape for slot in tf.nest.flatten(inputs.slots)):
        yield "A second image, or a map that holds no ids, was passed on and not checked."
    if not inputs.targets:
        yield "With no boxes, mask or keypoints, no geometry was checked."
    if any(len(draw.matches) > 1 for run in runs for draw in run.draws):
        yield "Some outputs show an object twice, as with mirrored padding; one box will do."
    if runs[0].mapped and runs[0].mapped.drew_in_numpy:
        yield "It calls np.random while it is traced; such a draw is made once, not per sample."
    if global_seed() is not None and not inputs.eager and any(len(run.draws) > 1 for run in runs):
        yield (
            "Epochs were compared without your global seed. With it, tf.random ops in a map "
            "restart on every pass over the dataset."
        )
