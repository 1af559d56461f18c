"""The input formats to try where `like=` is not given, the most usual first."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from explorer.base.errors import ExplorerError
from explorer.base.quiet import tf
from explorer.diagnostics.audit.inputs import TARGETS, Ids, InputFormat, Slot
from explorer.diagnostics.audit.outputs import role_named
from explorer.diagnostics.audit.probes import OBJECTS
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
DICTS = {
    "dict": PLAIN,
    "keras": {**KERAS, "bounding_boxes": PAIR},
    "keras_cv": {**KERAS, "bounding_boxes": {"boxes": "boxes", "classes": "labels"}},
    "tfds": {"image": "image", "objects": {"bbox": "boxes", "label": "labels"}},
    "dict_batch": PLAIN,
}
SLOTS = {
    "image": ("uint8", ("H", "W", 3)),
    "boxes": ("float32", ("N", 4)),
    "labels": ("int32", ("N",)),
    "boxes+labels": ("float32", ("N", 5)),
    "labels+boxes": ("float32", ("N", 5)),
    "mask": ("int32", ("H", "W")),
    "label": ("int64", ()),
}
SMALL_IDS = {id_: id_ for id_ in range(OBJECTS + 1)}


def first_candidates(subject: Subject, settings: AuditSettings) -> list[InputFormat]:
    """Returns the formats to start from, going by the arguments and the function's signature."""
    passed, first = settings.passed, subject.first_stage
    if subject.eager:
        plain = replace(settings, passed={**passed, "padding": False})
        return [replace(_input_format("dict", PLAIN, plain), eager=True)]
    if settings.inputs.slots is not None:
        return [settings.inputs]
    if "roles" in passed:
        return [_input_format(passed.get("layout", "arguments"), passed["roles"], settings)]
    if passed.get("layout", "arguments") != "arguments":
        return [_input_format(passed["layout"], DICTS[passed["layout"]], settings)]
    names = _argument_names(first)
    if len(names) > 1 or "layout" in passed or {"image", "img"} & set(names):
        return _positional(names, subject, settings)
    homes = {cls.__module__.split(".")[0] for one in layers_in(first) for cls in type(one).__mro__}
    order = ["keras_cv", "keras"] if "keras_cv" in homes else ["keras", "keras_cv"]
    order = [*order, "dict", "tfds"] if is_layer(first) else ["dict", *order, "tfds"]
    return [_input_format(name, DICTS[name], settings) for name in [*order, "dict_batch"]]


def _argument_names(function: Any) -> dict[str, bool]:
    """Returns the leading parameters that take parts of a sample, and whether each is required."""
    names: dict[str, bool] = {}
    for name, parameter in parameters_of(function).items():
        required = parameter.default is parameter.empty
        is_part = role_named(name) if not required else name not in SUPPLIED_PARAMETERS
        if names and (parameter.kind is parameter.KEYWORD_ONLY or not is_part):
            break
        names[name] = required
    return names


def _positional(
    names: dict[str, bool], subject: Subject, settings: AuditSettings
) -> list[InputFormat]:
    """Returns up to six ways of giving roles to the parameters, the likeliest first."""
    named = [role_named(name) for name in names]
    if named and "image" not in named:
        named[0] = "image"
    targets = (
        settings.inputs.targets
        if "targets" in settings.passed
        else (*settings.inputs.targets, *named)
    )
    boxes: list[Any] = ["boxes", "boxes+labels", PAIR]
    guesses = {"mask": ["mask"], "keypoints": ["keypoints"], "boxes": boxes}
    order = ("keypoints", "mask", "boxes") if len(names) == 2 else ("boxes", "keypoints", "mask")
    unknown = [*(one for target in order if target in targets for one in guesses[target]), "label"]
    unknown.insert(1, "labels")
    options = [
        [None] if role in TARGETS and role not in targets and not required
        else ["image"] if role == "image"
        else guesses.get(str(role), unknown)
        for role, required in zip(named, names.values(), strict=True)
    ]  # fmt: skip
    candidates = []
    for roles in itertools.islice(itertools.product(*options), 4096):
        held = [name for role in tf.nest.flatten(roles) if role for name in role.split("+")]
        if len(set(held)) == len(held) and ("boxes" in held or "labels" not in held):
            guessed = any(target in held and target not in named for target in TARGETS)
            candidates.append(replace(_input_format("arguments", roles, settings), guessed=guessed))
    candidates = [
        inputs for inputs in candidates if inputs.targets or "targets" not in settings.passed
    ]
    if not candidates or not names:
        raise ExplorerError(
            f"Cannot tell what {subject.name} takes as ({', '.join(names)}). Pass like= with your "
            "dataset, or roles=, such as roles=('image', 'boxes', 'labels')."
        )
    return candidates[:6]


def _input_format(layout: str, roles: Any, settings: AuditSettings) -> InputFormat:
    inputs, passed = settings.inputs, settings.passed
    forms = {**SLOTS, "keypoints": ("float32", ("N", *inputs.keypoints))}
    slots = tf.nest.map_structure(lambda role: role and Slot(role, *forms[role]), roles)
    batched = layout in ("keras", "keras_cv", "dict_batch")
    is_ours = any(roles is known for known in DICTS.values())
    name = f"the {layout} layout" if is_ours else f"the roles {roles}"
    padding = (-1, -1) if passed.get("padding", batched) else ()
    objects = (*range(OBJECTS), *padding)
    inputs = replace(inputs, layout=name, slots=slots, batch=2 if batched else 0, objects=objects)
    wanted = inputs.targets if is_ours or "targets" in passed else TARGETS
    for target in TARGETS:
        inputs = without(inputs, target) if is_ours and target not in wanted else inputs
    inputs = replace(inputs, targets=tuple(t for t in wanted if inputs.slot(t)))
    if layout.startswith("keras"):
        inputs = inputs.with_slot("mask", shape=("H", "W", 1)).with_pixels("float32")
    if layout == "tfds" and "box_format" not in passed:
        inputs = replace(inputs, box_format="rel_yxyx")
    dtype = {"keras_cv": "float32", "tfds": "int64"}.get(layout)
    inputs = inputs.with_slot("labels", dtype=dtype) if dtype else inputs
    return inputs.with_pixels(passed["pixels"]) if "pixels" in passed else inputs


def without(inputs: InputFormat, target: str) -> InputFormat:
    """Stops checking a target. A dict loses its keys; a positional argument has to stay."""
    roles = ("boxes", "labels") if target == "boxes" else (target,)
    slots = inputs.slots
    if isinstance(slots, dict):
        slots = {k: v for k, v in slots.items() if tf.nest.flatten(v)[0].role not in roles}
    return replace(inputs, slots=slots, targets=tuple(t for t in inputs.targets if t != target))


def with_key(inputs: InputFormat, key: str) -> Iterator[InputFormat]:
    """Yields the dict layout with a tensor renamed to `key`, which the function asked for."""
    if inputs.layout.startswith("the dict") and key not in inputs.slots:
        role = role_named(key)
        for old in ("labels", "mask") if role == "label" else (role,):
            if old in inputs.slots:
                slots = {key if name == old else name: slot for name, slot in inputs.slots.items()}
                yield replace(inputs, slots=slots)


def other_values(inputs: InputFormat, settings: AuditSettings) -> Iterator[InputFormat]:
    """Yields formats that differ in their values alone, and so need no new trace."""
    if (
        inputs.slot("boxes")
        and "rel_yxyx" in settings.box_formats
        and "rel" not in inputs.box_format
    ):
        yield replace(inputs, box_format="rel_yxyx")
    if not settings.is_known("padding") and -1 in inputs.objects:
        yield replace(inputs, objects=tuple(range(OBJECTS)))
    yield with_small_ids(inputs, settings)


def with_small_ids(inputs: InputFormat, settings: AuditSettings) -> InputFormat:
    labels = inputs.labels if settings.is_known("labels") else Ids.of(SMALL_IDS)
    ids = inputs.mask_ids if settings.is_known("mask_ids") else Ids.of(SMALL_IDS, background=True)
    return replace(inputs, labels=labels, mask_ids=ids)


def other_shapes(
    inputs: InputFormat, subject: Subject, settings: AuditSettings
) -> Iterator[InputFormat]:
    """Yields other shapes of the targets. Code may run on a wrong one without an error."""
    if "like" in settings.passed:
        return
    if mask := inputs.slot("mask"):
        yield inputs.with_slot("mask", shape=("H", "W", 1)[: 5 - len(mask.shape)])
    if inputs.slot("keypoints"):
        count = inputs.keypoints[0]
        for shape in ((count, 3), (count, 2), ("N", count, 2)):
            yield replace(inputs.with_slot("keypoints", shape=shape), keypoints=shape[-2:])
    is_single = {"image", "img"} & set(parameters_of(subject.first_stage))
    if not inputs.batch and isinstance(inputs.slots, tuple) and not is_single:
        yield replace(inputs, batch=2)


def other_forms(
    inputs: InputFormat, subject: Subject, settings: AuditSettings
) -> Iterator[InputFormat]:
    """Yields formats that each differ from `inputs` in one thing that the user has not given."""
    yield from other_shapes(inputs, subject, settings)
    if not layers_in(subject.example):
        yield replace(inputs, eager=True)
    if "like" in settings.passed:
        return
    if "pixels" not in settings.passed:
        yield from (inputs.with_pixels(name) for name in ("float32", "uint8"))
    if inputs.batch == 2:
        yield replace(inputs, batch=4)  # as a mosaic needs
    yield inputs.with_slot("mask", dtype="float32")
    if (small := with_small_ids(inputs, settings)).mask_ids.given.max() < 256:
        yield small.with_slot("mask", dtype="uint8")
    if getattr(inputs.slot("labels"), "role", "") == "labels":
        yield from (inputs.with_slot("labels", dtype=dtype) for dtype in ("float32", "int64"))
        if inputs.batch:
            ragged = inputs.with_slot("boxes", ragged_rank=1).with_slot("labels", ragged_rank=1)
            yield replace(ragged, objects=tuple(range(OBJECTS)))
    yield replace(inputs, static=True)
    if "rel" not in inputs.box_format:
        yield from (inputs.with_slot("boxes", dtype=dtype) for dtype in ("int32", "int64"))
    yield inputs.with_slot("mask", dtype="int64")
    for role in ("boxes", "keypoints"):
        yield inputs.with_slot(role, dtype="float64")


def only(inputs: InputFormat, target: str) -> InputFormat:
    return functools.reduce(without, [other for other in inputs.targets if other != target], inputs)
