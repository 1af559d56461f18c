"""The text of a single-file export: settings and augment() first, then only what they need."""

from __future__ import annotations

import ast

from explorer.base.python_source import free_names
from explorer.data.dataset import Dataset
from explorer.engine.plan import make_plan
from explorer.exporting.copying import (
    Import,
    find_reached,
    import_source,
    runtime_modules,
    runtime_source,
)
from explorer.exporting.front import (
    RECIPE_NAMES,
    all_source,
    entry_points,
    entry_source,
    front_docstring,
)
from explorer.exporting.literals import literal, wrap_value
from explorer.exporting.own_code import copy_own_code
from explorer.exporting.printing import RecipePrinter
from explorer.steps.spec import PipelineSpec

GUIDE = """\
It needs Python 3.10 and TensorFlow 2.15, or newer, and is yours to edit. augment() holds
the steps and CONFIG the other settings. The steps in CONFIG are a record, from which the
explorer can open this file again. Below the public functions is the machinery."""


def _head(pipeline: PipelineSpec, data: Dataset | None) -> tuple[str, dict[str, Import]]:
    """The part that differs from one pipeline to the next, and all imports that may be needed."""
    modules = [entry_points(), *runtime_modules()]
    imports = {name: origin for module in modules for name, origin in module.imports.items()}
    defined = [d.name for module in modules for d in module.definitions]
    plan = make_plan(pipeline.steps)
    written = ("CLASSES", "FILES", "MASK_CLASSES", "default_source", "data_facts")
    own = copy_own_code(plan, imports, {*defined, *RECIPE_NAMES, *written})
    config = "\n".join(wrap_value("CONFIG = ", pipeline.to_dict()))
    augment = RecipePrinter("", own.names).augment(pipeline, data)
    return "\n\n\n".join([config, augment, *own.sources]), imports | own.imports


def module_source(
    pipeline: PipelineSpec, data: Dataset | None = None, index_name: str = "pipeline.index.jsonl"
) -> str:
    head, imports = _head(pipeline, data)
    front = f"{head}\n\n\n{entry_source(pipeline, data)}"
    files = f'FILES = watch_module(__name__, globals().get("__file__", ""), {literal(index_name)})'
    # `recolour` is always there, for a line that the user adds.
    names = find_reached({*free_names(ast.parse(f"{front}\n{files}")), "annotations", "recolour"})
    used = import_source({name: imports[name] for name in names & imports.keys()})
    body = "\n\n\n".join([front, runtime_source(frozenset(names)), files])
    return f"{front_docstring(pipeline, data, GUIDE)}\n\n{used}\n\n{all_source()}\n\n{body}\n"
