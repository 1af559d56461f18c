"""Finds the runtime definitions that some code reaches, and copies their source as written."""

from __future__ import annotations

import ast
import sys
from collections.abc import Iterable, Mapping
from functools import cache
from graphlib import TopologicalSorter
from pathlib import Path
from typing import NamedTuple

from explorer.base.python_source import free_names

RUNTIME = Path(__file__).parent.parent / "runtime"
RUNTIME_PACKAGE = "explorer.runtime."


class Import(NamedTuple):
    module: str
    member: str | None


class Definition(NamedTuple):
    name: str
    source: str
    uses: frozenset[str]
    is_constant: bool


class Module(NamedTuple):
    summary: str
    definitions: list[Definition]
    imports: dict[str, Import]  # from outside the runtime, by the name that it gets
    runtime_imports: dict[str, Import]  # with modules such as "core.view"


@cache
def read_module(path: Path) -> Module:
    text = path.read_text(encoding="utf-8")
    lines, tree = text.splitlines(), ast.parse(text)
    module = Module(ast.get_docstring(tree) or "", [], {}, {})
    for node in tree.body:
        if isinstance(node, ast.Import):
            module.imports.update({n.asname or n.name: Import(n.name, None) for n in node.names})
        elif isinstance(node, ast.ImportFrom) and node.module:
            origin = f"{path.parent.name}.{node.module}" if node.level == 1 else node.module
            is_ours = node.level or origin.startswith(RUNTIME_PACKAGE)
            origin = origin.removeprefix(RUNTIME_PACKAGE)
            imports = module.runtime_imports if is_ours else module.imports
            imports.update({n.name: Import(origin, n.name) for n in node.names})
        elif (name := _defined_name(node)) is not None:
            # Sliced by line, since unparsing would drop the comments.
            first = min(part.lineno for part in [node, *getattr(node, "decorator_list", [])]) - 1
            while lines[first - 1].startswith("#"):
                first -= 1
            source = "\n".join(lines[first : node.end_lineno])
            is_constant = isinstance(node, ast.Assign | ast.AnnAssign)
            module.definitions.append(Definition(name, source, free_names(node), is_constant))
    return module


def _defined_name(node: ast.stmt) -> str | None:
    if isinstance(node, ast.FunctionDef | ast.ClassDef):
        return node.name
    if isinstance(node, ast.AnnAssign) and node.value is not None:
        return ast.unparse(node.target)
    return ast.unparse(node.targets[0]) if isinstance(node, ast.Assign) else None


def runtime_files() -> list[Path]:
    return sorted(RUNTIME.rglob("*.py"))


@cache
def runtime_modules() -> list[Module]:
    """Returns the runtime's modules, each after those that it imports."""
    paths = [path for path in runtime_files() if path.stem != "__init__"]
    modules = {f"{path.parent.name}.{path.stem}": read_module(path) for path in paths}
    needs = {n: sorted({i.module for i in m.runtime_imports.values()}) for n, m in modules.items()}
    return [modules[name] for name in TopologicalSorter(needs).static_order()]


def find_reached(names: Iterable[str]) -> set[str]:
    uses = {d.name: d.uses for module in runtime_modules() for d in module.definitions}
    found, pending = set(), list(names)
    while pending:
        name = pending.pop()
        if name not in found:
            found.add(name)
            pending += uses.get(name, ())
    return found


def join_definitions(definitions: Iterable[Definition]) -> str:
    """Joins source code, with two blank lines between definitions and none between constants."""
    text, was_constant = "", False
    for definition in definitions:
        gap = "\n" if definition.is_constant and was_constant else "\n\n\n"
        text, was_constant = text + gap + definition.source, definition.is_constant
    return text.lstrip("\n")


@cache
def runtime_source(names: frozenset[str]) -> str:
    sections = []
    for module in runtime_modules():
        if kept := [definition for definition in module.definitions if definition.name in names]:
            heading = [f"# {line}".rstrip() for line in module.summary.splitlines()]
            rule = "# " + "-" * 86
            sections.append("\n".join([rule, *heading, rule]) + "\n\n\n" + join_definitions(kept))
    return "\n\n\n".join(sections)


def import_source(imports: Mapping[str, Import]) -> str:
    """Returns import statements, sorted and grouped as ruff would."""

    def group(origin: Import) -> int:
        package = origin.module.partition(".")[0]
        tests = [package == "__future__", package in sys.stdlib_module_names, bool(package), True]
        return tests.index(True)

    blocks = []
    for number in range(4):
        plain, taken = [], {}  # type: list[str], dict[str, list[str]]
        for name, origin in sorted(imports.items(), key=lambda item: item[1].module):
            module, member = origin
            alias = "" if name == (member or module) else f" as {name}"
            if group(origin) == number and member is None:
                plain.append(f"import {module}{alias}")
            elif group(origin) == number:
                taken.setdefault(module, []).append(f"{member}{alias}")
        froms = [f"from {m} import {', '.join(sorted(members))}" for m, members in taken.items()]
        blocks.append("\n".join(plain + froms))
    return "\n\n".join(filter(None, blocks))
