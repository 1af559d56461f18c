"""The files of a package export: a short recipe, the entry points, and the runtime as it is."""

from __future__ import annotations

import ast
import hashlib
import json
import re
import shutil
from pathlib import Path
from typing import Any

from explorer.base.errors import ExplorerError
from explorer.base.python_source import assigned_value
from explorer.data.dataset import Dataset
from explorer.data.exports import PACKAGE_INDEX
from explorer.engine.plan import make_plan
from explorer.exporting.copying import RUNTIME, Import, import_source, runtime_files
from explorer.exporting.front import (
    RECIPE_NAMES,
    all_source,
    entry_points,
    entry_source,
    front_docstring,
)
from explorer.exporting.literals import wrap_value
from explorer.exporting.own_code import copy_own_code
from explorer.exporting.printing import RecipePrinter
from explorer.steps.spec import PipelineSpec

FORMAT, VERSION = "augmentation-explorer-package", 1
CODE = ("__init__.py", "recipe.py", "pipeline.json", "runtime")
INDEX, COPIES = PACKAGE_INDEX, "files"

GUIDE = """\
It needs Python 3.10 and TensorFlow 2.15, or newer. recipe.py holds the steps, and is the
one file to review or edit. pipeline.json has the other settings, index.jsonl lists the
samples, and runtime/ is the machinery."""
RECIPE_DOCSTRING = '''"""The recipe: a line for each step. It is yours to edit.

Lines can be moved, and `ops` has the other steps. A colour change of your own is one line:

    scene = ops.recolour(scene, lambda image: tf.image.random_brightness(image, 20))
"""'''
RECIPE_CONFIG = """\
# The settings. The steps in it are only a record, from which the explorer opens this again.
CONFIG = json.loads(Path(__file__).with_name("pipeline.json").read_bytes())"""
RECIPE_IMPORTS = {
    "json": Import("json", None),
    "Path": Import("pathlib", "Path"),
    "tf": Import("tensorflow", None),
    "ops": Import(".runtime", "ops"),
}
RELOAD = """\
# So that importlib.reload reads the recipe again too.
for _name in [name for name in sys.modules if name.startswith(f"{__name__}.")]:
    del sys.modules[_name]"""
MARK_COMMENT = "# By this the explorer knows its own export, and which files you have edited.\n"


def recipe_source(pipeline: PipelineSpec, data: Dataset | None) -> str:
    plan = make_plan(pipeline.steps)
    own = copy_own_code(plan, RECIPE_IMPORTS, RECIPE_NAMES)
    augment = RecipePrinter("ops.", own.names).augment(pipeline, data)
    head = [RECIPE_DOCSTRING, import_source(RECIPE_IMPORTS | own.imports), RECIPE_CONFIG]
    return "\n\n\n".join(["\n\n".join(head), augment, *own.sources]) + "\n"


def package_sources(pipeline: PipelineSpec, data: Dataset | None) -> dict[str, str]:
    module = entry_points()
    ours = {n: Import(f".runtime.{m}", member) for n, (m, member) in module.runtime_imports.items()}
    ours |= {name: Import(".recipe", name) for name in ("CONFIG", "augment")}
    ours["watch_package"] = Import(".runtime.loading.imported", "watch_package")
    front = [
        front_docstring(pipeline, data, GUIDE),
        "# ruff: noqa: E402, RUF100",
        import_source({**module.imports, "sys": Import("sys", None)}),
        RELOAD,
        import_source(ours),
        f"{all_source()}\nFILES = watch_package(__name__, __file__)\n",
        entry_source(pipeline, data),
    ]
    return {
        "recipe.py": recipe_source(pipeline, data),
        "pipeline.json": json.dumps(pipeline.to_dict(), indent=2) + "\n",
        "__init__.py": "\n\n".join(front) + "\n",
    }


def write_code(sources: dict[str, str], folder: Path) -> None:
    for name, source in sources.items():
        (folder / name).write_text(source, encoding="utf-8")
    for file in runtime_files():
        copy = folder / "runtime" / file.relative_to(RUNTIME)
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(file, copy)
    mark = {"format": FORMAT, "version": VERSION, "written": {n: _digest(folder / n) for n in CODE}}
    with (folder / "__init__.py").open("a", encoding="utf-8") as front:
        front.write(f"\n\n{MARK_COMMENT}" + "\n".join(wrap_value("EXPORT = ", mark)) + "\n")


def _digest(path: Path) -> str:
    """Hashes a file or a folder's files, ignoring line endings and the EXPORT entry itself."""
    files = [f for f in sorted(path.rglob("*")) if f.is_file() and "__pycache__" not in f.parts]
    texts = [file.read_bytes().replace(b"\r\n", b"\n") for file in files or [path]]
    mark = re.compile(rb"\n\n" + re.escape(MARK_COMMENT.encode()) + rb"EXPORT = .*?\n}\n", re.S)
    return hashlib.sha256(b"\0".join(mark.sub(b"", text) for text in texts)).hexdigest()[:16]


def read_mark(folder: Path) -> dict[str, Any] | None:
    """Returns the EXPORT entry of a package, or None for a folder that is not an export."""
    try:
        value = assigned_value(ast.parse((folder / "__init__.py").read_bytes()), "EXPORT")
        mark = None if value is None else ast.literal_eval(value)
    except (OSError, SyntaxError, ValueError, RecursionError):
        return None
    if not isinstance(mark, dict) or mark.get("format") != FORMAT:
        return None
    if mark.get("version") != VERSION:
        raise ExplorerError(f"{folder} comes from a newer release. Upgrade augmentation-explorer.")
    return mark


def edited_entries(folder: Path, mark: dict[str, Any]) -> list[Path]:
    present = [folder / name for name in CODE if (folder / name).exists()]
    return [path for path in present if _digest(path) != mark["written"].get(path.name)]
