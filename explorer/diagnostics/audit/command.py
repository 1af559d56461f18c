"""The `audit` command, which imports the user's code by name."""

from __future__ import annotations

import pkgutil
import sys
from pathlib import Path
from typing import Any

from explorer.base.errors import ExplorerError
from explorer.base.files import refuse_existing
from explorer.diagnostics.audit import audit
from explorer.diagnostics.audit.subject import USER_ERRORS


def run(
    function: str, like: str | None, output: str | None, overwrite: bool, options: dict[str, Any]
) -> int:
    """Prints the report. The exit status is 1 if it has findings."""
    if output:
        refuse_existing(Path(output), overwrite)
    subject, dataset = import_named(function), like and import_named(like, call=True)
    report = audit(subject, like=dataset, progress=sys.stderr.isatty(), **options)
    print(report)
    if output:
        report.save(output, overwrite=overwrite)
    return int(not report.ok)


def import_named(name: str, *, call: bool = False) -> Any:
    module, _, attribute = name.rpartition(":")
    if not (module and attribute):
        raise ExplorerError(f"{name!r} names no function. Write MODULE:NAME, such as data:augment.")
    folder = Path(module).parent if module.endswith(".py") else Path()
    sys.path[:0] = [str(folder.absolute()), str(Path.cwd())]
    try:
        found = pkgutil.resolve_name(f"{Path(module).name.removesuffix('.py')}:{attribute}")
        return found() if call and callable(found) else found
    except USER_ERRORS as error:
        raise ExplorerError(
            f"Cannot get {name}: {type(error).__name__}: {error}. It must be importable from "
            "this folder without starting anything."
        ) from error
