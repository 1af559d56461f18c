"""Audits the user's own augmentation by running it on probe images and looking at the pixels."""

from __future__ import annotations

import sys
from collections.abc import Iterable, Iterator
from typing import Any

from tqdm.auto import tqdm

from explorer.diagnostics.audit.examiner import Examiner
from explorer.diagnostics.audit.findings import Findings
from explorer.diagnostics.audit.judging import Verdict
from explorer.diagnostics.audit.report import Report
from explorer.diagnostics.audit.settings import (
    LABELS,
    MASK_IDS,
    SIZES,
    TARGETS,
    IdTable,
    check_settings,
)
from explorer.diagnostics.audit.subject import Subject, global_seed, layers_in, subject_of

__all__ = ["audit"]


def audit(
    make_layer: Any,
    box_format: str | None = None,
    *,
    output_box_format: str | None = None,
    layout: str | None = None,
    targets: Iterable[str] | str = TARGETS,
    sizes: Iterable[tuple[int, int]] = SIZES,
    labels: IdTable = LABELS,
    mask_ids: IdTable = MASK_IDS,
    ignore_id: int = 255,
    draws: int = 24,
    progress: bool = True,
) -> Report:
    """Runs a Keras layer, model or map function in tf.data, and reports what it gets wrong.

    make_layer: takes no arguments and returns the thing to audit, which is then built anew under
        float32, mixed_float16 and mixed_bfloat16. A layer that is already built is run as it is.
    box_format: of the boxes going in, and coming out unless `output_box_format` is given.
        By default the layers' own `bounding_box_format`, or else xyxy.
    layout: dict, dict_batch, arguments, keras or keras_cv. Found by trial if not given.
    targets: what your data has: "boxes", "mask" or both.
    sizes: the (height, width) of each probe. draws: how many on a small probe.
    labels, mask_ids: the ids to put in, or a dict from each to the id that it should become.

    The global policy and seeds are as before when it returns or raises.
    """
    subject = subject_of(make_layer)
    settings = check_settings(
        box_format=_own_box_format(subject) if box_format is None else box_format,
        output_box_format=output_box_format,
        layout=layout,
        targets=targets,
        sizes=sizes,
        labels=labels,
        mask_ids=mask_ids,
        ignore_id=ignore_id,
        draws=draws,
    )
    policies = subject.policies
    bar = tqdm(
        total=len(policies) + 2,
        desc="Audit",
        leave=False,
        disable=not progress,
        file=sys.stderr,
        bar_format="{l_bar}{bar}| {elapsed}{postfix}",
    )
    with bar:
        examiner = Examiner(subject, settings, bar.set_postfix_str)
        findings = Findings(examiner)
        feeds = examiner.choose_feeds()
        baseline: list[Verdict] = []
        found = count = 0
        for policy in policies:
            bar.update()
            verdicts = examiner.examine(policy, feeds, baseline)
            findings.add_policy(policy, verdicts)
            baseline = baseline or verdicts
            found += sum(verdict.run.found for verdict in verdicts)
            count += sum(verdict.run.count for verdict in verdicts)
        bar.update()
        examiner.step("comparing epochs")
        findings.add_repetition()
        bar.update()
    notes = [
        f"Probes of {', '.join(f'{height}x{width}' for height, width in settings.sizes)} went in "
        f"under {', '.join(policies)}, in {' and in '.join(map(str, feeds))}"
        f"{f' ({settings.box_format})' * ('boxes' in settings.targets)}.",
        f"They were found again in {found} of {count} draws.",
        *examiner.notes,
        *_caveats(subject, baseline),
    ]
    return Report(subject.name, findings.ordered(), notes)


def _own_box_format(subject: Subject) -> str:
    formats = (getattr(layer, "bounding_box_format", None) for layer in layers_in(subject.example))
    return next(filter(None, formats), "xyxy").lower()


def _caveats(subject: Subject, verdicts: list[Verdict]) -> Iterator[str]:
    runs = [verdict.run for verdict in verdicts if verdict.run.draws]
    if subject.built:
        yield "The layer was already built. To try every policy, pass a function that builds it."
    absent = {
        part
        for run in runs
        for part, target in (("boxes", "boxes"), ("labels", "boxes"), ("mask", "mask"))
        if target in run.feed.targets and getattr(run.draws[0].output, part) is None
    }
    if absent:
        yield f"Not returned, so not checked: {', '.join(sorted(absent))}."
    if any(len(draw.views) > 1 for run in runs for draw in run.draws):
        yield "Some outputs show an object twice, as with mirrored padding; one box will do."
    if any(run.drew_in_numpy for run in runs):
        yield "It calls np.random while it is traced; such a draw is made once, not per sample."
    if global_seed() is not None and any(len(run.draws) > 1 for run in runs):
        yield (
            "Epochs were compared without your global seed. With it, tf.random ops in a map "
            "restart on every pass over the dataset."
        )
