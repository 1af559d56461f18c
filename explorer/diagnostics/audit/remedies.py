"""Finds the cause of a fault and its remedy. A remedy is `tried` only after a run with it."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np

from explorer.data.box_formats import BOX_FORMATS
from explorer.diagnostics.audit.assumptions import retry_with_other_box_formats
from explorer.diagnostics.audit.crashes import failing_layer
from explorer.diagnostics.audit.faults import HEADINGS
from explorer.diagnostics.audit.judging import Verdict, judge
from explorer.diagnostics.audit.mistakes import named_mistake
from explorer.diagnostics.audit.report import Finding
from explorer.diagnostics.audit.runner import Builder, ProbeRunner
from explorer.diagnostics.audit.running import Run
from explorer.diagnostics.audit.subject import Subject, layers_in
from explorer.importing.keras import can_import

FLOAT32 = (
    'Give every augmentation layer dtype="float32", set the dtype_policy of a Sequential around '
    "them likewise, and cast only the finished image."
)
ADVICE = {
    "crash": "Mend the line that the error names; finding.error holds the traceback.",
    "nan": "Look for a division by zero, and clip any negative value before a power or logarithm.",
    "box_drift": "Draw the geometry once, and apply it to the image and to float32 boxes.",
    "box_kept": "Clip the boxes to the visible image, then drop those with no area.",
    "box_lost": "Check the rule that drops boxes, and any limit on their number.",
    "padding_rows": "Pad boxes and labels with -1, and keep that label through every step.",
    "label_changed": "Keep labels as integers, and drop them together with their boxes. "
    "If the change is meant, pass labels={old: new}.",
    "mask_misaligned": "Draw the geometry once, and apply it to the image and to the mask.",
    "mask_blended": 'Resample the mask with the nearest pixel: method="nearest", or order=0.',
    "mask_changed": "Keep the mask as int32. If the change is meant, pass mask_ids={old: new}.",
    "mask_invented": "Pad the mask with your ignore id, and pass it as ignore_id=.",
    "keypoint_drift": "Move float32 keypoints as the image moves, and hide those that leave it.",
    "keypoints_not_swapped": "Exchange the rows of each left and right pair in every mirrored "
    "draw, and only there.",
}
IMPORT_OFFER = (
    "Or replace the layers with ex.from_keras(layers), which moves boxes and masks in float32 "
    "under any policy."
)


def offer_import(findings: list[Finding], subject: Subject) -> list[Finding]:
    """Adds the import to each fault's remedy, for Keras layers that all have steps."""
    if all(found.kind == "unchecked" for found in findings) or not can_import(subject.example):
        return findings
    return [
        found
        if found.kind == "unchecked"
        else replace(found, remedy=f"{found.remedy} {IMPORT_OFFER}")
        for found in findings
    ]


class Diagnosis(NamedTuple):
    cause: str
    remedy: str
    tried: bool = False
    not_enough: tuple[str, ...] = ()


@contextmanager
def _rebuilt(subject: Subject, only: str | None = None, **settings: Any) -> Iterator[Any]:
    """Builds the subject, and gives these settings to its layers, or to those of class `only`."""

    def put(layer: Any, name: str, value: Any) -> None:
        if name == "dtype_policy" and hasattr(layer, "_set_dtype_policy"):  # Keras 2
            layer._set_dtype_policy(value)
        else:
            setattr(layer, name, value)

    function = subject.make()
    with ExitStack() as undo:
        for layer in layers_in(function):
            for name, value in settings.items():
                if hasattr(layer, name) and only in (None, type(layer).__name__):
                    undo.callback(put, layer, name, getattr(layer, name))
                    put(layer, name, value)
        yield function


@cache
def _with(**settings: Any) -> Builder:
    """Returns a builder. Equal settings give the same object, so that its trace is shared."""
    return partial(_rebuilt, **settings)


class CauseFinder:
    def __init__(self, runner: ProbeRunner) -> None:
        self.runner, self.layers = runner, layers_in(runner.subject.example)
        self._again: dict[Any, Verdict] = {}

    def diagnose(self, kind: str, verdicts: list[Verdict], *, by_policy: bool) -> Diagnosis:
        """Explains a fault in `verdicts`, one policy's verdicts. `by_policy`: float32 is fine."""
        faulty = [v for v in verdicts if (v.run.error if kind == "crash" else kind in v.kinds)]
        # One run can show that a remedy mends several kinds of fault.
        faulty.sort(
            key=lambda v: not any(key[1:3] == (v.run.probe, v.run.policy) for key in self._again)
        )
        run = faulty[0].run
        dtypes = [layer.compute_dtype for layer in self.layers]
        if by_policy:
            dtypes.append(run.policy)
        half = next((name.removeprefix("mixed_") for name in dtypes[::-1] if name != "float32"), "")
        what = {
            "box": "Coordinates",
            "label": "Labels",
            "mask": "Mask ids",
            "keypoint": "Coordinates",
        }.get(kind.split("_")[0])
        rounding = (
            f"{what} pass through {half}, which rounds them."
            if what
            else f"A value is beyond what {half} can hold."
        )
        if (
            half
            and self.layers
            and self._run_again(faulty[0], kind, dtype_policy="float32").clears(kind)
        ):
            return Diagnosis(rounding, FLOAT32, True, self._one_layer(run, verdicts))
        if by_policy:
            return Diagnosis(
                rounding,
                "Compute in float32 under any policy, and cast only the finished image.",
            )
        trials = {
            "mask_blended": ("interpolation", "nearest", "The mask is interpolated like an image."),
            "mask_invented": (
                "fill_value",
                0.0,
                "The image's fill value is written into the mask.",
            ),
            "crash": ("bounding_box_format", run.inputs.box_format, ""),
        }
        name, value, cause = trials.get(kind, ("", "", ""))
        is_settable = any(getattr(layer, name, value) != value for layer in self.layers)
        if is_settable and self._run_again(faulty[0], kind, **{name: value}).clears(kind):
            return Diagnosis(cause, f"Give each layer {name}={value!r}.", True)
        draws = [fault.draw for v in faulty for fault in v.faults if fault.kind == kind]
        if mistake := named_mistake(kind, draws):
            return Diagnosis(*mistake)
        if crop_hw := _crop_size(faulty, [peer.run for peer in verdicts if peer.clears(kind)]):
            size = "{}x{}".format(*crop_hw)
            return Diagnosis(
                f"The image is smaller than the {size} crop.",
                f"Pad images to at least {size} first.",
            )
        return (
            self._box_drift(verdicts)
            if kind == "box_drift"
            else Diagnosis(cause if kind == "mask_blended" else "", ADVICE[kind])
        )

    def _run_again(self, old: Verdict, kind: str, **settings: Any) -> Verdict:
        key = (
            old.run.inputs,
            old.run.probe,
            old.run.policy,
            _with(**settings),
            old.draws_to_clear(kind),
        )
        if key not in self._again:
            self._again[key] = judge(self.runner.run(*key))
        return self._again[key]

    def _one_layer(self, run: Run, verdicts: list[Verdict]) -> tuple[str, ...]:
        """Says what still goes wrong if only the crashing layer is mended, as people try first."""
        name = failing_layer(run.error) if run.error else None
        if name is None or len(self.layers) < 2:
            return ()
        remedy = f'dtype="float32" on {name} alone'
        alone = self._run_again(verdicts[-1], "crash", dtype_policy="float32", only=name)
        if alone.run.error:
            return (f"{remedy} still crashes.",)
        left = alone.kinds - self._run_again(verdicts[-1], "crash", dtype_policy="float32").kinds
        rest = "; ".join(heading.lower() for kind, heading in HEADINGS.items() if kind in left)
        return (f"{remedy} ends the crash, but after the other layers: {rest}.",) if left else ()

    def _box_drift(self, verdicts: list[Verdict]) -> Diagnosis:
        settings = self.runner.settings
        others = [name for name in BOX_FORMATS if name not in settings.box_formats]
        if found := retry_with_other_box_formats(self.runner, verdicts, others, [None]):
            name = found[0].run.inputs.box_format
            remedy = f"Give it boxes as {name}; if your data has them so, pass box_format={name!r}."
            return Diagnosis(f"It takes the boxes for {name}.", remedy, True)
        remedy = ADVICE["box_drift"]
        if not settings.is_known("sizes"):
            remedy += " If it is written for images of one size, pass like= or sizes=."
        return Diagnosis("", remedy)


def _crop_size(faulty: list[Verdict], sound: list[Run]) -> tuple[int, int] | None:
    """Returns the size that the sound probes are cropped to, if every faulty one is smaller."""
    for draw in (other.draws[0] for other in sound if other.draws[0].matches):
        out = draw.output.size_hw
        cropped = out != draw.probe.size_hw and abs(draw.matches[0].zoom - 1) < 0.01
        if cropped and all(np.greater(out, verdict.run.probe.size_hw).any() for verdict in faulty):
            return out
    return None
