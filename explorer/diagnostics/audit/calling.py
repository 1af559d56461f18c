"""Decides how the function is called, and makes its first run.

With `like=`, the user's dataset is the model. Without it, one element is made from the arguments of
`audit` and the names of the function's parameters.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from explorer.base.errors import ExplorerError
from explorer.base.quiet import tf
from explorer.diagnostics.audit.inputs import TARGETS, InputFormat, Slot
from explorer.diagnostics.audit.outputs import role_named
from explorer.diagnostics.audit.probes import OBJECTS
from explorer.diagnostics.audit.runner import ProbeRunner, usual_probe
from explorer.diagnostics.audit.running import Run
from explorer.diagnostics.audit.settings import AuditSettings
from explorer.diagnostics.audit.subject import (
    SUPPLIED_PARAMETERS,
    Subject,
    is_layer,
    layers_in,
    parameters_of,
)

PAIR = {"boxes": "boxes", "labels": "labels"}
PLAIN = {"image": "image", **PAIR, "mask": "mask", "keypoints": "keypoints"}
KERAS = {"images": "image", "segmentation_masks": "mask", "keypoints": "keypoints"}
DICTS: dict[str, dict[str, Any]] = {
    "dict": PLAIN,
    "keras": {**KERAS, "bounding_boxes": PAIR},
    "keras_cv": {**KERAS, "bounding_boxes": {"boxes": "boxes", "classes": "labels"}},
    "tfds": {"image": "image", "objects": {"bbox": "boxes", "label": "labels"}},
    "dict_batch": PLAIN,
}


def first_run(runner: ProbeRunner) -> Run:
    """Returns a run on the smallest probe. If no form of the input works, it holds the error."""
    subject, settings = runner.subject, runner.settings
    inputs, probe = _input_format(subject, settings), usual_probe(settings.sizes[0])
    run = runner.run(inputs, probe)
    for other in _fallbacks(inputs, subject, settings):
        if run.count:
            break
        # One that is traced but then fails may only need a larger probe.
        run = max(run, runner.run(other, probe), key=lambda one: (one.count > 0, one.is_traced))
    if len(run.draws) == 1 and "like" not in settings.passed and _may_be_numpy(run.inputs, subject):
        # Slicing works on tensors too, so a NumPy function may trace. It then draws only once.
        eager = runner.run(replace(run.inputs, eager=True), probe)
        return eager if not eager.error and len(eager.draws) > 1 else run
    return run


def _may_be_numpy(inputs: InputFormat, subject: Subject) -> bool:
    return not (inputs.eager or layers_in(subject.example))


def _fallbacks(
    inputs: InputFormat, subject: Subject, settings: AuditSettings
) -> Iterator[InputFormat]:
    """Yields the input with one change at a time, in what no argument but `like` can say."""
    if "like" not in settings.passed:
        yield from other_shapes(inputs, subject)
        if inputs.batch and not inputs.static:
            yield replace(inputs, static=True)
        if "pixels" not in settings.passed and not inputs.batch:
            yield inputs.with_pixels("unit")
        if inputs.slot("boxes") and "rel" not in inputs.box_format:
            yield from (inputs.with_slot("boxes", dtype=dtype) for dtype in ("int32", "int64"))
    if _may_be_numpy(inputs, subject):
        yield replace(inputs, eager=True)


def other_shapes(inputs: InputFormat, subject: Subject) -> Iterator[InputFormat]:
    """Yields the input with a channel on its mask, and a tuple as a batch."""
    if (mask := inputs.slot("mask")) and len(mask.shape) == 2:
        yield inputs.with_slot("mask", shape=("H", "W", 1))
    if isinstance(inputs.slots, tuple) and not inputs.batch and not _takes_one_image(subject):
        yield replace(inputs, batch=2)


def _input_format(subject: Subject, settings: AuditSettings) -> InputFormat:
    inputs, passed = settings.inputs, settings.passed
    if inputs.slots is not None and not subject.eager:
        return inputs
    layout = "dict" if subject.eager else passed.get("layout") or _usual_layout(subject)
    roles = None if subject.eager else passed.get("roles")
    if roles is None and layout in DICTS:
        wanted = {"image", *inputs.targets}
        if "boxes" in wanted:
            wanted.add("labels")
        roles = {k: v for k, v in DICTS[layout].items() if wanted >= set(tf.nest.flatten(v))}
        name = f"the {layout} layout"
    else:
        layout, roles = passed.get("layout", "arguments"), roles or _roles_by_name(subject)
        name = f"the roles {roles}"
    is_keras = layout.startswith("keras")
    forms = {
        "image": ("uint8", ("H", "W", 3)),
        "boxes": ("float32", ("N", 4)),
        "labels": ({"keras_cv": "float32", "tfds": "int64"}.get(layout, "int32"), ("N",)),
        "boxes+labels": ("float32", ("N", 5)),
        "labels+boxes": ("float32", ("N", 5)),
        "mask": ("int32", ("H", "W", 1) if is_keras else ("H", "W")),
        "keypoints": ("float32", ("N", *inputs.keypoints)),
        "label": ("int64", ()),
    }
    batch = 2 if is_keras or layout == "dict_batch" else 0
    padding = (-1, -1) if passed.get("padding", batch) and not subject.eager else ()
    inputs = replace(
        inputs,
        layout=name,
        slots=tf.nest.map_structure(lambda role: role and Slot(role, *forms[role]), roles),
        batch=batch,
        objects=(*range(OBJECTS), *padding),
        box_format=passed.get("box_format", "rel_yxyx" if layout == "tfds" else "xyxy"),
        static=len(settings.sizes) == 1,
        eager=subject.eager,
    ).with_pixels(passed.get("pixels", "float32" if is_keras else "uint8"))
    targets = inputs.targets if "targets" in passed else TARGETS
    return replace(inputs, targets=tuple(filter(inputs.slot, targets)))


def _usual_layout(subject: Subject) -> str:
    if len(_argument_names(subject.first_stage)) > 1 or _takes_one_image(subject):
        return "arguments"
    layers = layers_in(subject.first_stage)
    if any(cls.__module__.startswith("keras_cv") for one in layers for cls in type(one).__mro__):
        return "keras_cv"
    takes_boxes = any(getattr(layer, "bounding_box_format", None) for layer in layers)
    return "keras" if takes_boxes or is_layer(subject.first_stage) else "dict"


def _takes_one_image(subject: Subject) -> bool:
    return bool({"image", "img"} & set(parameters_of(subject.first_stage)))


def _argument_names(function: Any) -> list[str]:
    """Returns the leading parameters that take parts of a sample."""
    names: list[str] = []
    for name, parameter in parameters_of(function).items():
        required = parameter.default is parameter.empty
        is_part = name not in SUPPLIED_PARAMETERS if required else role_named(name)
        if names and (parameter.kind is parameter.KEYWORD_ONLY or not is_part):
            break
        names.append(name)
    return names


def _roles_by_name(subject: Subject) -> tuple[str | None, ...]:
    names = _argument_names(subject.first_stage)
    roles = [role_named(name) for name in names]
    if "image" not in roles:
        roles[:1] = ["image"]
    if "boxes" in roles:
        roles = ["labels" if role == "label" else role for role in roles]
    # Without boxes, a "label" may be a class or a mask.
    if not names or {None, "label"} & set(roles) or len(set(roles)) < len(roles):
        raise ExplorerError(
            f"Cannot tell what {subject.name} takes as ({', '.join(names)}). Pass like= with your "
            "dataset, or roles=, such as roles=('image', 'boxes', 'labels')."
        )
    return tuple(roles)
