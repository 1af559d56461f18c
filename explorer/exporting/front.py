"""What the package and the single file share: the entry points, and how to start with them."""

from __future__ import annotations

from pathlib import Path

from explorer.data.dataset import Dataset
from explorer.engine.concerns import batch_targets
from explorer.exporting.copying import Module, join_definitions, read_module
from explorer.exporting.literals import CallCode, literal, wrap_value
from explorer.runtime.loading.photos import DataFacts
from explorer.steps.spec import PipelineSpec

GENERAL_HINT = 'make_dataset(source=dataset.map(lambda element: {"image": element["image"]}))'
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


def fit_call(pipeline: PipelineSpec, data: Dataset | None) -> str | None:
    """A call of make_dataset that `model.fit` takes; None where the data has no target."""
    if data is None or not has_index(data) or not (targets := batch_targets(pipeline, data)):
        return None
    arguments: dict[str, object] = {"layout": "tuple"}
    if pipeline.target not in targets and (len(targets) > 1 or pipeline.target is not None):
        arguments["target"] = targets[-1]  # the most particular
    arguments |= {name: False for name in ("flags", "geometry") if getattr(pipeline, name)}
    return repr(CallCode("make_dataset", **arguments))


def front_docstring(pipeline: PipelineSpec, data: Dataset | None, guide: str) -> str:
    source = "" if has_index(data) else "source"
    lines = [
        f'for batch in make_dataset({source}{", " * bool(source)}layout="dict"):',
        '    batch["image"]',
    ]
    if pipeline.layout == "dict":
        lines[0] = f"for batch in make_dataset({source}):"
    if call := fit_call(pipeline, data):
        lines += ["", f"model.fit({call}, epochs=10)"]
    example = "\n".join(f"    {line}".rstrip() for line in lines)
    return f'"""A tf.data input pipeline from augmentation-explorer.\n\n{example}\n\n{guide}\n"""'


def all_source() -> str:
    names = sorted(["CONFIG", "augment", *(d.name for d in entry_points().definitions)])
    return "\n".join(wrap_value("__all__ = ", names))


def entry_source(data: Dataset | None) -> str:
    entries = join_definitions(entry_points().definitions)
    return "\n\n\n".join([entries, _default_source(data), _data_facts(data)])


def _data_facts(data: Dataset | None) -> str:
    facts = DataFacts()
    if data is not None:
        whites = [d.chosen for d in data.decisions if d.argument == "white_level" and d.chosen]
        bands = data.plane_forms["image"].channels if data.value_range else None
        facts = DataFacts(
            int(whites[0]) if whites else facts.white_level, bands, int(data.ignore_id)
        )
    return (
        "def data_facts():\n"
        '    """How the data was read, so that new images are read alike."""\n'
        f"    return {facts!r}"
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
