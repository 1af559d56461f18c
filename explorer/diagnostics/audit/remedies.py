"""Finds the cause of a fault by trying remedies until one works."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

from explorer.base.quiet import tf
from explorer.diagnostics.audit import rebuilds
from explorer.diagnostics.audit.crashes import culprit
from explorer.diagnostics.audit.examiner import ENOUGH, Examiner
from explorer.diagnostics.audit.faults import HEADINGS, Fault
from explorer.diagnostics.audit.judging import Verdict, judge, judge_draw
from explorer.diagnostics.audit.probes import Probe
from explorer.diagnostics.audit.repairs import (
    Repair,
    mends_unclipped_edges,
    passed_through,
    repairs_for,
)
from explorer.diagnostics.audit.running import Builder, Run, as_written, run_probe
from explorer.diagnostics.audit.settings import Settings, with_ids_below
from explorer.diagnostics.audit.subject import is_layer, layers_in

FLOAT32 = (
    'Give every augmentation layer dtype="float32", a Sequential around them too, and cast only '
    "the finished image."
)
FLOAT32_WITHOUT_LAYERS = (
    "Compute in float32 whatever the global policy is, and cast only the finished image."
)
# For when nothing that can be tried from outside the layer helps.
ADVICE = {
    "crash": "Mend the line that the error names; finding.error holds the traceback.",
    "nan": "Look for a division by zero, or a power or logarithm of a negative value.",
    "box_drift": "Draw the geometry once, and apply it to the image and to float32 boxes.",
    "box_kept": "Clip the boxes to the visible image, then drop those with no area.",
    "box_lost": "Check the rule that drops boxes, and any limit on their number.",
    "padding_rows": "Pad boxes and labels with -1, and keep that label through every step.",
    "label_changed": "Keep labels as integers, and drop them together with their boxes. "
    "If the change is meant, pass labels={old: new}.",
    "mask_misaligned": "Draw the geometry once, and apply it to the image and to the mask.",
    "mask_blended": "Resample the mask with the nearest pixel.",
    "mask_changed": "Keep the mask as int32. If the change is meant, or your ids are smaller, "
    "pass mask_ids={old: new}.",
    "mask_invented": "Pad the mask with your ignore id, and pass it as ignore_id=.",
}


class Diagnosis(NamedTuple):
    cause: str
    remedy: str
    tried: bool
    not_enough: tuple[str, ...] = ()
    fitted: bool = False


class Trial(NamedTuple):
    """A remedy that is tried by running a probe again, with something changed."""

    cause: str
    remedy: str
    builder: Builder = as_written
    probe: Probe | None = None
    settings: Settings | None = None


class Diagnostician:
    def __init__(self, examiner: Examiner) -> None:
        self.subject, self.settings = examiner.subject, examiner.settings
        self.layers = layers_in(self.subject.example)
        self._outcomes: dict[tuple[Any, ...], set[str]] = {}

    def diagnose(
        self, kind: str, verdict: Verdict, fault: Fault | None, peers: list[Verdict], inherent: bool
    ) -> Diagnosis:
        """`peers`: the policy's verdicts. `inherent`: float32 shows the same fault."""
        half = any(layer.dtype_policy.name != "float32" for layer in self.layers)
        if half or (verdict.run.policy != "float32" and not inherent):
            found = self._precision(kind, verdict, peers)
            if found:
                return found
        for trial in self._trials(kind, verdict, peers):
            left = self._left_by(trial, verdict)
            # With the crash gone, any fault that shows is the remedy's to answer for.
            if not (left if kind == "crash" else left & {kind, "crash", "unchecked"}):
                return Diagnosis(trial.cause, trial.remedy, True)
        if fault is None:
            return _around_a_crash(verdict, peers)
        found = self._repair(fault, verdict)
        dtype = _half_precision_of(fault) if kind == "box_drift" and not found.cause else None
        if dtype:
            cause = f"Coordinates pass through {dtype}, which rounds them."
            return Diagnosis(cause, "Keep the boxes in float32 throughout.", False)
        target = passed_through(fault, self.settings)
        if target:
            other = "mask" if target == "boxes" else "boxes"
            hint = f"If your data has no {target}, pass targets={other!r}."
            cause = found.cause or f"The image moves but the {target} came back unchanged."
            return found._replace(cause=cause, remedy=f"{found.remedy} {hint}")
        return found

    def _left_by(self, trial: Trial, verdict: Verdict) -> set[str]:
        """The kinds of fault that remain when the verdict's run is made again."""
        old, settings = verdict.run, trial.settings or self.settings
        # Building everything in float32 comes to the same under either mixed policy.
        policy = None if trial.builder is rebuilds.with_float32 else old.policy
        key = (trial.remedy, policy, old.feed, old.probe)
        if key not in self._outcomes:
            run = Run(old.policy, old.feed, trial.probe or old.probe)
            run_probe(self.subject, settings, run, trial.builder)
            unchecked = {"unchecked"} if not run.error and run.found_share < ENOUGH else set()
            self._outcomes[key] = judge(run, settings).kinds | unchecked
        return self._outcomes[key]

    def _precision(self, kind: str, verdict: Verdict, peers: list[Verdict]) -> Diagnosis | None:
        names = [layer.compute_dtype for layer in self.layers] + [verdict.run.policy]
        half = next(name for name in [*names[::-1], "half precision"] if name != "float32")
        half = half.removeprefix("mixed_")
        what = {"box": "Coordinates", "label": "Labels", "mask": "Mask ids"}.get(kind.split("_")[0])
        cause = f"{what} pass through {half}, which rounds them."
        trial = Trial(
            cause if what else f"A value is beyond what {half} can hold.",
            FLOAT32 if self.layers else FLOAT32_WITHOUT_LAYERS,
            rebuilds.with_float32,
        )
        if self._left_by(trial, verdict) & {kind, "crash", "unchecked"}:
            return None
        return Diagnosis(trial.cause, trial.remedy, True, self._one_layer(trial, verdict, peers))

    def _one_layer(self, full: Trial, verdict: Verdict, peers: list[Verdict]) -> tuple[str, ...]:
        """What mending only the layer that crashes would leave: it is what people try first."""
        name = culprit(verdict.run.error) if verdict.run.error else None
        if name is None or len(self.layers) < 2:
            return ()
        largest = [peer for peer in peers if peer.run.feed == verdict.run.feed][-1]
        remedy = f'dtype="float32" on {name} alone'
        trial = Trial("", remedy, partial(rebuilds.with_float32, only=name))
        left = self._left_by(trial, largest) - self._left_by(full, largest)
        if "crash" in left:
            return (f"{remedy} still crashes.",)
        rest = "; ".join(heading.lower() for kind, heading in HEADINGS.items() if kind in left)
        return (f"{remedy} ends the crash, but after the other layers: {rest}.",) if left else ()

    def _trials(self, kind: str, verdict: Verdict, peers: list[Verdict]) -> Iterator[Trial]:
        run, error = verdict.run, str(verdict.run.error)
        crop_hw = _crop_size(kind, verdict, peers)
        if crop_hw and kind != "nan":
            yield Trial(
                "The image is smaller than the {}x{} crop.".format(*crop_hw),
                "Pad images to at least {}x{} before this step.".format(*crop_hw),
                probe=rebuilds.padded(run.probe, crop_hw),
            )
        if kind == "mask_blended":
            cause = "The mask is interpolated like an image."
            yield Trial(cause, 'Resample it with "nearest".', rebuilds.with_nearest_masks)
        if kind == "mask_invented" and any(hasattr(layer, "fill_value") for layer in self.layers):
            cause = "The image's fill value is written into the mask."
            builder = partial(rebuilds.with_settings, fill_value=0.0)
            yield Trial(cause, "Use fill_value=0, or pad the mask yourself.", builder)
        if kind == "nan":
            cause = "A power, root or logarithm meets a negative value or zero."
            remedy = "Clip the values to a small positive minimum first."
            yield Trial(cause, remedy, rebuilds.with_guarded_powers)
        if "bounding_box_format" in error:
            box_format = self.settings.box_format
            builder = partial(rebuilds.with_settings, bounding_box_format=box_format)
            yield Trial("", f"Give each layer bounding_box_format={box_format!r}.", builder)
        if kind == "crash" and is_layer(self.subject.example) and not run.draws:
            remedy = "Apply this layer to the image alone, inside a function that takes the dict."
            yield Trial("", remedy, rebuilds.on_the_image_alone)
        if kind == "mask_changed" or "indices[" in error:
            limit = 255 if kind == "mask_changed" else 7
            yield Trial(
                "Small ids pass and large ones do not, as with uint8 or a short table.",
                "Keep ids as int32 or, if yours are small, say so with labels= and mask_ids=, "
                f"such as mask_ids=range({limit}).",
                settings=with_ids_below(self.settings, limit),
            )

    def _repair(self, worst: Fault, verdict: Verdict) -> Diagnosis:
        """The first correction that mends every such fault on this probe."""
        faults = [fault for fault in verdict.faults if fault.kind == worst.kind]
        likeliest = None
        for repair in repairs_for(worst, self.settings):
            if not self._mends(repair, worst, verdict):
                continue
            if all(self._mends(repair, fault, verdict) for fault in faults):
                cause = repair.cause or (likeliest.cause if likeliest else "")
                return Diagnosis(
                    cause, repair.remedy, True, fitted=repair.fitted or not repair.cause
                )
            likeliest = likeliest or (repair if repair.cause else None)
        if likeliest:
            return Diagnosis(likeliest.cause, likeliest.remedy, False)
        return Diagnosis("", ADVICE[worst.kind], False)

    def _mends(self, repair: Repair, fault: Fault, verdict: Verdict) -> bool:
        # Drift that only the comparison with float32 shows would pass with any correction.
        if not fault.draw.views or fault.slight:
            return False
        output = repair.apply(fault.draw)
        if fault.kind == "box_drift" and _barely_moves(fault.draw.output.boxes, output.boxes):
            return False
        of_mask = fault.kind.startswith("mask")
        output = replace(output, boxes=None) if of_mask else replace(output, mask=None)
        before = {f.kind for f in verdict.faults if f.draw is fault.draw}
        after = judge_draw(replace(fault.draw, output=output), self.settings, verdict.turned)[0]
        # Mending where boxes lie can uncover that empty ones are kept.
        if {f.kind for f in after} <= (before | {"box_kept"}) - {fault.kind}:
            return True
        return repair.before_clipping and mends_unclipped_edges(repair, fault, self.settings)


def _barely_moves(before: Any, after: Any) -> bool:
    """Such a correction only nudges a borderline box inside the tolerance."""
    return before.shape == after.shape and bool((abs(before - after) < 0.3).all())


def _half_precision_of(fault: Fault) -> str | None:
    """The dtype that holds every coordinate exactly, where the error is no more than its step."""
    raw = fault.draw.output.raw_boxes
    for dtype, digits in ((tf.bfloat16, 8), (tf.float16, 11)):
        small = (fault.pixels or 0) <= max(fault.draw.probe.size_hw) / 2 ** (digits - 1)
        if raw is not None and small and (raw.astype(dtype.as_numpy_dtype) == raw).all():
            return str(dtype.name)
    return None


def _crop_size(kind: str, verdict: Verdict, peers: list[Verdict]) -> tuple[int, int] | None:
    """The size that larger probes are cropped to, if this probe is too small for it."""
    size = verdict.run.probe.size_hw
    for peer in peers:
        if kind in peer.kinds or not peer.run.draws or not peer.run.draws[0].views:
            continue
        draw = peer.run.draws[0]
        out = draw.output.size_hw
        cropped = out != draw.probe.size_hw and abs(draw.views[0].zoom - 1) < 0.01
        if cropped and (out[0] > size[0] or out[1] > size[1]):
            return out
    return None


def _around_a_crash(verdict: Verdict, peers: list[Verdict]) -> Diagnosis:
    """What the other runs show to work."""
    feed = verdict.run.feed
    working = [peer.run for peer in peers if not peer.run.error]
    sizes = [run.probe.size_hw for run in working if run.feed == feed]
    if sizes:
        remedy = f"Resize first or, if your images are never that size, pass sizes={sizes}."
        return Diagnosis("", remedy, True)
    if working:
        other = working[0].feed.targets[0]
        return Diagnosis(
            "", f"If your data has no {feed.targets[0]}, pass targets={other!r}.", True
        )
    return Diagnosis("", ADVICE["crash"], False)
