"""Finds the cause of a fault by trying remedies until one works."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from explorer.diagnostics.audit import rebuilds
from explorer.diagnostics.audit.crashes import culprit
from explorer.diagnostics.audit.examiner import ENOUGH, Examiner
from explorer.diagnostics.audit.faults import HEADINGS, Fault
from explorer.diagnostics.audit.judging import Verdict, judge, judge_draw
from explorer.diagnostics.audit.probes import Probe
from explorer.diagnostics.audit.repairs import Repair, passed_through, repairs_for
from explorer.diagnostics.audit.running import Builder, as_written
from explorer.diagnostics.audit.subject import layers_in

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
    partial_remedies: tuple[str, ...] = ()


class Diagnostician:
    def __init__(self, examiner: Examiner) -> None:
        self.examiner, self.settings = examiner, examiner.settings
        self.layers = layers_in(examiner.subject.example)
        self._outcomes: dict[tuple[str, Verdict], set[str]] = {}

    def diagnose(
        self, kind: str, verdict: Verdict, fault: Fault | None, peers: list[Verdict], inherent: bool
    ) -> Diagnosis:
        """`peers`: the policy's verdicts. `inherent`: float32 shows the same fault."""
        half = any(layer.dtype_policy.name != "float32" for layer in self.layers)
        if half or (verdict.run.policy != "float32" and not inherent):
            found = self._precision(kind, verdict, peers)
            if found:
                return found
        for cause, remedy, builder, probe in self._rebuilds(kind, verdict, peers):
            if not self._left_by(remedy, verdict, builder, probe) & {kind, "crash", "unchecked"}:
                return Diagnosis(cause, remedy, True)
        if fault is None:
            return self._for_crash(verdict, peers)
        found = self._repair(fault, peers)
        target = passed_through(fault, self.settings)
        if target:
            other = "mask" if target == "boxes" else "boxes"
            hint = f"If your data has no {target}, pass targets={other!r}."
            cause = found.cause or f"The image moves but the {target} came back unchanged."
            return found._replace(cause=cause, remedy=f"{found.remedy} {hint}")
        return found

    def _left_by(
        self, name: str, verdict: Verdict, builder: Builder, probe: Probe | None = None
    ) -> set[str]:
        """The kinds of fault that remain when the same run is made with a remedy."""
        if (name, verdict) not in self._outcomes:
            old = verdict.run
            run = self.examiner.run(old.policy, old.feed, probe or old.probe, builder)
            unchecked = {"unchecked"} if not run.error and run.found_share < ENOUGH else set()
            self._outcomes[name, verdict] = judge(run, self.settings).kinds | unchecked
        return self._outcomes[name, verdict]

    def _precision(self, kind: str, verdict: Verdict, peers: list[Verdict]) -> Diagnosis | None:
        left = self._left_by("float32", verdict, rebuilds.with_float32)
        if left & {kind, "crash", "unchecked"}:
            return None
        names = [layer.compute_dtype for layer in self.layers] + [verdict.run.policy]
        half = next(name for name in [*names[::-1], "half precision"] if name != "float32")
        what = {"box": "Coordinates", "label": "Labels", "mask": "Mask ids"}.get(kind.split("_")[0])
        cause = f"{what or 'Values'} pass through {half.removeprefix('mixed_')}, which rounds them."
        remedy = FLOAT32 if self.layers else FLOAT32_WITHOUT_LAYERS
        return Diagnosis(cause, remedy, True, tuple(self._one_layer(verdict, peers)))

    def _one_layer(self, verdict: Verdict, peers: list[Verdict]) -> Iterator[str]:
        """What mending only the layer that crashes would leave: it is what people try first."""
        name = culprit(verdict.run.error) if verdict.run.error else None
        if name is None or len(self.layers) < 2:
            return
        largest = [peer for peer in peers if peer.run.feed == verdict.run.feed][-1]
        left = self._left_by(name, largest, partial(rebuilds.with_float32, only=name))
        left = left - self._left_by("float32", largest, rebuilds.with_float32)
        if left:
            outcome = (
                "still crashes"
                if "crash" in left
                else "ends the crash, but then "
                + " and ".join(
                    heading.lower() for kind, heading in HEADINGS.items() if kind in left
                )
            )
            yield f'dtype="float32" on {name} alone {outcome}.'

    def _rebuilds(
        self, kind: str, verdict: Verdict, peers: list[Verdict]
    ) -> Iterator[tuple[str, str, Builder, Probe | None]]:
        probe = verdict.run.probe
        sound = [p.run for p in peers if kind not in p.kinds and p.run.draws and not p.run.error]
        if sound and kind != "nan":
            height, width = least = sound[0].draws[0].output.size_hw
            fixed_size = least != sound[0].probe.size_hw
            if fixed_size and (height > probe.size_hw[0] or width > probe.size_hw[1]):
                ends_well = all(run.probe.image.size > probe.image.size for run in sound)
                if ends_well and (kind == "crash" or self._is_crop(sound[0].draws[0].views)):
                    yield (
                        f"The image is smaller than the {height}x{width} crop.",
                        f"Pad images to at least {height}x{width} before this step.",
                        as_written,
                        rebuilds.padded(probe, least),
                    )
        if kind == "mask_blended":
            remedy = 'Resample the mask with "nearest" interpolation.'
            yield (
                "The mask is interpolated like an image.",
                remedy,
                rebuilds.with_nearest_masks,
                None,
            )
        if kind == "mask_invented" and any(hasattr(layer, "fill_value") for layer in self.layers):
            builder = partial(rebuilds.with_settings, fill_value=0.0)
            cause = "The image's fill value is written into the mask."
            yield cause, "Use fill_value=0, or pad the mask yourself.", builder, None
        if kind == "nan":
            cause = "A power, root or logarithm meets a negative value or zero."
            remedy = "Clip the values to a small positive minimum first."
            yield cause, remedy, rebuilds.with_guarded_powers, None
        if kind == "crash" and "bounding_box_format" in str(verdict.run.error):
            box_format = self.settings.box_format
            builder = partial(rebuilds.with_settings, bounding_box_format=box_format)
            yield "", f"Give each layer bounding_box_format={box_format!r}.", builder, None

    @staticmethod
    def _is_crop(views: list) -> bool:
        return bool(views) and abs(views[0].zoom - 1) < 0.01

    def _for_crash(self, verdict: Verdict, peers: list[Verdict]) -> Diagnosis:
        feed = verdict.run.feed
        working = [peer.run for peer in peers if not peer.run.error]
        sizes = [run.probe.size_hw for run in working if run.feed == feed]
        if sizes:
            remedy = f"Resize first or, if your images are never that size, pass sizes={sizes}."
            return Diagnosis("", remedy, True)
        if working:
            remedy = f"If your data has no {feed.targets[0]}, pass targets={working[0].feed.targets[0]!r}."
            return Diagnosis("", remedy, True)
        return Diagnosis("", ADVICE["crash"], False)

    def _repair(self, worst: Fault, peers: list[Verdict]) -> Diagnosis:
        faults = [(f, peer) for peer in peers for f in peer.faults if f.kind == worst.kind]
        home = next(peer for fault, peer in faults if fault is worst)
        likeliest = None
        for repair in repairs_for(worst, self.settings):
            if not self._mends(repair, worst, home):
                continue
            if all(self._mends(repair, fault, peer) for fault, peer in faults):
                cause = repair.cause or (likeliest.cause if likeliest else "")
                return Diagnosis(cause, repair.remedy, True)
            likeliest = likeliest or repair
        if likeliest:
            return Diagnosis(likeliest.cause, likeliest.remedy, False)
        return Diagnosis("", ADVICE[worst.kind], False)

    def _mends(self, repair: Repair, fault: Fault, peer: Verdict) -> bool:
        if not fault.draw.views:
            return False
        target = "mask" if fault.kind.startswith("mask") else "boxes"
        output = repair.apply(fault.draw)
        output = replace(output, **{"boxes" if target == "mask" else "mask": None})
        before = {f.kind for f in peer.faults if f.draw is fault.draw} - {fault.kind}
        after = judge_draw(replace(fault.draw, output=output), self.settings, peer.turned)[0]
        # Mending where boxes lie can uncover that empty ones are kept.
        return {f.kind for f in after} <= before | ({"box_kept"} - {fault.kind})
