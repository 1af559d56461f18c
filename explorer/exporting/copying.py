"""Finds the runtime definitions that some code reaches, and copies their source as written."""

from __future__ import annotations

import ast
import sys
from collections.abc import Iterable
from functools import cache
from graphlib import TopologicalSorter
from pathlib import Path
from typing import NamedTuple

RUNTIME = Path(__file__).parent.parent / "runtime"
RUNTIME_PACKAGE = "explorer.runtime."


class Definition(NamedTuple):
    name: str
    source: str
    uses: frozenset[str]


class Module(NamedTuple):
    summary: str
    definitions: list[Definition]
    imports: dict[str, tuple[str, str | None]]  # name to (module, what is taken from it)
    needs: set[str]  # other runtime modules


def free_names(node: ast.AST) -> frozenset[str]:
    """The module-level names that a statement uses: a local `crop` is not the step `crop`."""
    if isinstance(node, ast.Name):
        return frozenset([node.id] if isinstance(node.ctx, ast.Load) else [])
    names = frozenset().union(*map(free_names, ast.iter_child_nodes(node)))
    if not isinstance(node, ast.FunctionDef | ast.Lambda):
        return names
    bound = {argument.arg for argument in ast.walk(node.args) if isinstance(argument, ast.arg)}
    pending: list[ast.AST] = list(node.body) if isinstance(node, ast.FunctionDef) else [node.body]
    while pending:
        inner = pending.pop()
        if isinstance(inner, ast.FunctionDef):
            bound.add(inner.name)
        elif isinstance(inner, ast.Name) and isinstance(inner.ctx, ast.Store):
            bound.add(inner.id)
        elif not isinstance(inner, ast.Lambda):
            pending += ast.iter_child_nodes(inner)
    return names - bound


@cache
def read_module(path: Path) -> Module:
    text = path.read_text(encoding="utf-8")
    lines, tree = text.splitlines(), ast.parse(text)
    module = Module(ast.get_docstring(tree) or "", [], {}, set())
    for node in tree.body:
        if isinstance(node, ast.Import):
            module.imports.update({n.asname or n.name: (n.name, None) for n in node.names})
        elif isinstance(node, ast.ImportFrom) and node.module:
            if node.module.startswith(RUNTIME_PACKAGE):
                module.needs.add(node.module.removeprefix(RUNTIME_PACKAGE))
            else:
                module.imports.update({n.name: (node.module, n.name) for n in node.names})
        elif isinstance(node, ast.FunctionDef | ast.ClassDef | ast.Assign):
            # Sliced by line, since unparsing would drop the comments.
            first = min(part.lineno for part in [node, *getattr(node, "decorator_list", [])]) - 1
            while lines[first - 1].startswith("#"):
                first -= 1
            name = ast.unparse(node.targets[0]) if isinstance(node, ast.Assign) else node.name
            source = "\n".join(lines[first : node.end_lineno])
            module.definitions.append(Definition(name, source, free_names(node)))
    return module


@cache
def runtime_modules() -> list[Module]:
    """Each after those that it imports."""
    paths = sorted(RUNTIME.glob("*/[!_]*.py"))
    modules = {f"{path.parent.name}.{path.stem}": read_module(path) for path in paths}
    order = TopologicalSorter({name: sorted(module.needs) for name, module in modules.items()})
    return [modules[name] for name in order.static_order()]


def reached(names: Iterable[str]) -> set[str]:
    uses = {d.name: d.uses for module in runtime_modules() for d in module.definitions}
    found, pending = set(), list(names)
    while pending:
        name = pending.pop()
        if name not in found:
            found.add(name)
            pending += uses.get(name, ())
    return found


def joined_source(definitions: Iterable[Definition]) -> str:
    """Constants stand line by line, and everything else two lines apart."""
    text, was_constant = "", False
    for definition in definitions:
        is_constant = isinstance(ast.parse(definition.source).body[0], ast.Assign)
        gap = "\n" if is_constant and was_constant else "\n\n\n"
        text, was_constant = text + gap + definition.source, is_constant
    return text.lstrip("\n")


@cache
def runtime_source(names: frozenset[str]) -> str:
    sections = []
    for module in runtime_modules():
        if kept := [definition for definition in module.definitions if definition.name in names]:
            heading = [f"# {line}".rstrip() for line in module.summary.splitlines()]
            rule = "# " + "-" * 86
            sections.append("\n".join([rule, *heading, rule]) + "\n\n\n" + joined_source(kept))
    return "\n\n\n".join(sections)


def import_source(names: set[str], modules: Iterable[Module]) -> str:
    """The imports behind `names`, sorted as ruff would."""
    used = {name: origin for m in modules for name, origin in m.imports.items() if name in names}
    blocks = ["from __future__ import annotations"]
    for is_standard in (True, False):
        plain, taken = [], {}  # type: list[str], dict[str, list[str]]
        for name, (module, member) in sorted(used.items(), key=lambda item: item[1][0]):
            if (module.partition(".")[0] in sys.stdlib_module_names) != is_standard:
                continue
            if member is None:
                plain.append(f"import {module}" + (f" as {name}" if name != module else ""))
            else:
                taken.setdefault(module, []).append(member)
        froms = [f"from {m} import {', '.join(sorted(members))}" for m, members in taken.items()]
        blocks.append("\n".join(plain + froms))
    return "\n\n".join(blocks)
