"""What the package and the single file share: the entry points, and how to start with them."""

from __future__ import annotations

from pathlib import Path

import numpy as np

from explorer.data.dataset import Dataset
from explorer.data.schema import has_located_labels
from explorer.engine.concerns import batch_targets
from explorer.engine.relabelling import relabel
from explorer.exporting.copying import Module, join_definitions, read_module
from explorer.exporting.literals import CallCode, literal, wrap_value
from explorer.runtime.loading.photos import DataFacts
from explorer.steps.spec import PipelineSpec

GENERAL_HINT = 'make_dataset(source=dataset.map(lambda element: {"image": element["image"]}))'
FIT_LINE = "model.fit(train, epochs=10, callbacks=[sync_epochs(train)])"
BOX_FORMAT_HINT = (
    "# box_format must be the one that your model takes. In keras-hub, that is",
    '# "yxyx" for RetinaNet and "rel_center_xywh" for D-FINE.',
)
# The names that augment() has for itself.
RECIPE_NAMES = (
    "CONFIG",
    "augment",
    "draws",
    "epoch",
    "index",
    "sample",
    "scene",
    "seed",
    "training",
)


def entry_points() -> Module:
    return read_module(Path(__file__).with_name("entry_points.py"))


def has_index(data: Dataset | None) -> bool:
    return data is not None and data.source_hint is None


def training_lines(pipeline: PipelineSpec, data: Dataset | None) -> list[str]:
    """Returns lines of Python that make `train` for `model.fit`; none for data without targets."""
    if data is None or not has_index(data) or not (targets := batch_targets(pipeline, data)):
        return []
    arguments: dict[str, object] = {"layout": "tuple"}
    target = pipeline.target if pipeline.target in targets else targets[-1]  # the most particular
    target = "soft_label" if target == "label" and "soft_label" in targets else target
    if target != pipeline.target and (len(targets) > 1 or pipeline.target is not None):
        arguments["target"] = target
    if target == "boxes":
        arguments["box_format"] = pipeline.box_format
    arguments |= {name: False for name in ("flags", "geometry") if getattr(pipeline, name)}
    line = f"train = {CallCode('make_dataset', **arguments)!r}"
    return [*BOX_FORMAT_HINT, line] if target == "boxes" else [line]


def front_docstring(pipeline: PipelineSpec, data: Dataset | None, guide: str) -> str:
    arguments = [] if has_index(data) else ["source"]
    if pipeline.layout != "dict":
        arguments.append('layout="dict"')
    lines = [f"for batch in make_dataset({', '.join(arguments)}):", '    batch["image"]']
    if training := training_lines(pipeline, data):
        lines += ["", *training, FIT_LINE]
    example = "\n".join(f"    {line}".rstrip() for line in lines)
    return f'"""A tf.data input pipeline from augmentation-explorer.\n\n{example}\n\n{guide}\n"""'


def all_source() -> str:
    functions = [definition.name for definition in entry_points().definitions]
    names = sorted(["CLASSES", "CONFIG", "MASK_CLASSES", "augment", *functions])
    return "\n".join(wrap_value("__all__ = ", names))


def entry_source(pipeline: PipelineSpec, data: Dataset | None) -> str:
    entries = join_definitions(entry_points().definitions)
    facts = (
        "def data_facts():\n"
        '    """How the data was read, so that new images are read alike."""\n'
        f"    return {data_facts(data)!r}"
    )
    return "\n\n\n".join([entries, _default_source(data), facts, _class_names(pipeline, data)])


def data_facts(data: Dataset | None) -> DataFacts:
    if data is None:
        return DataFacts()
    whites = [d.chosen for d in data.decisions if d.argument == "white_level" and d.chosen]
    bands = data.schema.planes[0].channels if data.value_range else None
    white_level = int(whites[0]) if whites else DataFacts().white_level
    return DataFacts(white_level, bands, has_located_labels(data.schema))


def _mask_classes(pipeline: PipelineSpec, data: Dataset) -> dict[int, str]:
    """Returns the class names by the mask ids that batches have, that is, after RemapLabels."""
    names = {int(id_): name for id_, name in data.mask_classes.items()}
    ids = np.array([list(names)], np.int32)
    if not names or (changed := relabel(pipeline, ids, data.ignore_id, training=True)) is None:
        return names
    ignore_id = data.ignore_id if pipeline.ignore_id is None else pipeline.ignore_id
    merged: dict[int, list[str]] = {}
    for id_, name in sorted(zip(changed[0].tolist(), names.values(), strict=True)):
        if id_ != ignore_id or id_ == 0:
            merged.setdefault(id_, []).append(name)
    return {id_: ", ".join(parts) for id_, parts in merged.items()}


def _class_names(pipeline: PipelineSpec, data: Dataset | None) -> str:
    return "\n".join(
        [
            "# The names of the classes: by label, and by the ids in a batch's masks.",
            *wrap_value("CLASSES = ", [] if data is None else list(map(str, data.classes))),
            *wrap_value("MASK_CLASSES = ", {} if data is None else _mask_classes(pipeline, data)),
        ]
    )


def _default_source(data: Dataset | None) -> str:
    if has_index(data):
        return (
            "def default_source():\n"
            '    """The index that was written with this export."""\n'
            "    return FILES.index"
        )
    if data is None:
        lines = ["This module was exported without data. Pass an index, shards or a dataset:"]
    else:
        lines = ["The explorer saw only the start of this data. Pass the whole of it as source:"]
    lines += (data.source_hint if data and data.source_hint else GENERAL_HINT).splitlines()
    pieces = [
        line[at : at + 76] for line in (f"{x}\n" for x in lines) for at in range(0, len(line), 76)
    ]
    message = "\n".join(f"        {literal(piece)}" for piece in pieces)
    return f"def default_source():\n    raise ValueError(\n{message}\n    )"
