"""The text of an exported module: settings and augment() first, then only what they need."""

from __future__ import annotations

import ast
from pathlib import Path

from explorer.data.dataset import Dataset
from explorer.exporting.copying import (
    free_names,
    import_source,
    joined_source,
    reached,
    read_module,
    runtime_modules,
    runtime_source,
)
from explorer.exporting.printing import augment_source, config_source, literal, wrapped
from explorer.steps.spec import PipelineSpec

DOCSTRING = '''"""A tf.data input pipeline from augmentation-explorer.

    for batch in make_dataset():
        batch["image"]

    model.fit(make_dataset(layout="tuple"), epochs=10)

It needs Python 3.10 and TensorFlow 2.15, or newer, and is yours to edit. augment() holds
the steps and CONFIG the other settings. The steps in CONFIG are a record, from which the
explorer can open this file again. Below the public functions is the machinery.
"""'''

GENERAL_HINT = 'make_dataset(source=dataset.map(lambda element: {"image": element["image"]}))'


def _default_source(data: Dataset | None, index_name: str) -> str:
    if data is not None and data.source_hint is None:
        return (
            "def default_source():\n"
            '    """The index that was written with this module."""\n'
            "    folder = os.path.dirname(os.path.abspath(__file__))\n"
            f"    return os.path.join(folder, {literal(index_name)})"
        )
    if data is None:
        lines = ["This module was exported without data. Pass an index, shards or a dataset:"]
    else:
        lines = ["The explorer saw only the start of this data. Pass the whole of it as source:"]
    lines += (
        data.source_hint if data is not None and data.source_hint else GENERAL_HINT
    ).splitlines()
    pieces = [
        line[at : at + 76] for line in (f"{x}\n" for x in lines) for at in range(0, len(line), 76)
    ]
    message = "\n".join(f"        {literal(piece)}" for piece in pieces)
    return f"def default_source():\n    raise ValueError(\n{message}\n    )"


def head_source(pipeline: PipelineSpec, data: Dataset | None = None) -> str:
    """CONFIG and augment(): the part that differs from one pipeline to the next."""
    facts = {}
    if data is not None and data.has_masks and data.ignore_id != 255:
        facts["ignore_id"] = data.ignore_id
    if data is not None and data.has_label and pipeline.mixes_samples:
        facts["class_count"] = len(data.classes)
    return f"{config_source(pipeline)}\n\n\n{augment_source(pipeline, **facts)}"


def module_source(
    pipeline: PipelineSpec, data: Dataset | None = None, index_name: str = "pipeline.index.jsonl"
) -> str:
    entry_points = read_module(Path(__file__).with_name("entry_points.py"))
    head, source = head_source(pipeline, data), _default_source(data, index_name)
    used = [free_names(ast.parse(f"{head}\n{source}")), *(d.uses for d in entry_points.definitions)]
    names = reached(frozenset().union(*used))
    imports = import_source(names, [entry_points, *runtime_modules()])
    public = joined_source(entry_points.definitions)
    body = "\n\n\n".join([head, public, source, runtime_source(frozenset(names))])
    names_out = sorted(["CONFIG", "augment", *(d.name for d in entry_points.definitions)])
    exports = "\n".join(wrapped("__all__ = ", names_out))
    return f"{DOCSTRING}\n\n{imports}\n\n{exports}\n\n{body}\n"
