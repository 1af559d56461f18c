"""Reading Python source without running it."""

from __future__ import annotations

import ast

_SCOPES = (ast.FunctionDef, ast.Lambda)


def free_names(node: ast.AST) -> frozenset[str]:
    """The module-level names that a statement uses: a local `crop` is not the step `crop`."""
    if isinstance(node, ast.Name):
        return frozenset([node.id] if isinstance(node.ctx, ast.Load) else [])
    names = frozenset().union(*map(free_names, ast.iter_child_nodes(node)))
    if isinstance(node, ast.ListComp | ast.SetComp | ast.DictComp | ast.GeneratorExp):
        targets = (name for loop in node.generators for name in ast.walk(loop.target))
        return names - {name.id for name in targets if isinstance(name, ast.Name)}
    if not isinstance(node, _SCOPES):
        return names
    bound = {argument.arg for argument in ast.walk(node.args) if isinstance(argument, ast.arg)}
    pending: list[ast.AST] = list(node.body) if isinstance(node, ast.FunctionDef) else [node.body]
    while pending:
        inner = pending.pop()
        if isinstance(inner, ast.FunctionDef | ast.ClassDef):
            bound.add(inner.name)
        elif isinstance(inner, ast.Name) and isinstance(inner.ctx, ast.Store):
            bound.add(inner.id)
        elif isinstance(inner, ast.alias):
            bound.add(inner.asname or inner.name.partition(".")[0])
        elif not isinstance(inner, ast.Lambda | ast.comprehension):
            pending += ast.iter_child_nodes(inner)
    # Defaults are worked out before the parameters exist: `size=size` takes it from outside.
    defaults = [value for value in [*node.args.defaults, *node.args.kw_defaults] if value]
    return (names - bound).union(*map(free_names, defaults))


def assigned_value(module: ast.Module, name: str) -> ast.expr | None:
    """Returns the first expression that the module's top level assigns to a name."""
    for node in module.body:
        if isinstance(node, ast.Assign | ast.AnnAssign):
            target = node.targets[0] if isinstance(node, ast.Assign) else node.target
            if isinstance(target, ast.Name) and target.id == name and node.value is not None:
                return node.value
    return None
