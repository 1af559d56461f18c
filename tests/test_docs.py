"""The docs' examples run, their links lead somewhere, and the reference is whole."""

import inspect
import json
import re
import shlex
import shutil
import subprocess
import sys
import warnings
from dataclasses import fields, is_dataclass
from pathlib import Path

import pytest
from PIL import Image

import explorer as ex
from explorer.base.load_arguments import FILE_ARGUMENTS
from explorer.bundled import sample_data
from explorer.check import CheckResult, check
from explorer.cli import main
from explorer.diagnostics.audit.report import Finding, Report
from explorer.diagnostics.precision import PrecisionReport
from explorer.diagnostics.scan import ScanReport
from explorer.diagnostics.statistics import Statistics
from explorer.runtime.loading.options import Options
from explorer.steps import STEP_TYPES
from tests.core.support import exported
from tests.readers.test_shaping import write_coco

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
ADDING_A_STEP = ROOT / "docs/adding-a-step.md"
# Names that the package shares between its files. The reference must not promise them to users.
INTERNAL = {
    *("mask_colours", "schema", "plane_files", "class_ids_by_file", "loaded_ns", "provenance"),
    *("running_steps", "mixes_samples", "softens_labels", "dict_heading"),
    *("sizes_before", "sizes_after", "paddings", "hardest_hit", "summary", "tables", "table"),
    *("output", "sizes_in_a_batch", "class_sets", "parts"),
}
COMMAND = re.compile(
    r"^augmentation-explorer ((?:check|export|pack|preview|statistics) .*)", re.MULTILINE
)


def blocks(page):
    """The fenced blocks, each with its language. Any spelling of Python is "python"."""
    fenced = re.findall(r"^( *)```(\w*)[^\n]*\n(.*?)^ *```", page.read_text("utf-8"), re.M | re.S)
    return [
        (re.sub(r"^i?py.*", "python", language.lower()), re.sub(f"(?m)^{indent}", "", code))
        for indent, language, code in fenced
    ]


def has_examples(page):
    return any(language == "python" or COMMAND.search(code) for language, code in blocks(page))


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """The working folder, with the files that the pages take for granted."""
    (tmp_path / "my-dataset").symlink_to(sample_data())
    (tmp_path / "train_images").mkdir()
    rows = ["image,target"]
    for number in range(20):
        name = f"patient{number // 2}_{number % 2}.png"
        Image.new("RGB", (8, 8), (number, 0, 0)).save(tmp_path / "train_images" / name)
        rows.append(f"{name},{number % 2}")
    (tmp_path / "train.csv").write_text("\n".join(rows))
    write_coco(tmp_path / "march", ("car", "bus", "sky"))
    write_coco(tmp_path / "june", ("dog", "car"), seed=10)
    flip = {"__class_fullname__": "HorizontalFlip", "p": 0.5}
    compose = {"__class_fullname__": "Compose", "transforms": [flip]}
    (tmp_path / "transform.json").write_text(json.dumps({"transform": compose}))

    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    # The command changes these two.
    monkeypatch.setattr(warnings, "formatwarning", warnings.formatwarning)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "-1")
    yield tmp_path
    written = {path.stem for path in tmp_path.iterdir()}
    for name in [name for name in sys.modules if name.partition(".")[0] in written]:
        del sys.modules[name]


def run_python(code, file, names, request):
    if named := re.match(r"# (\S+\.py)\n", code):
        Path(named[1]).write_text(code, "utf-8")
        return
    sys.path_importer_cache.pop(str(file.parent), None)
    file.write_text(code, "utf-8")  # own steps need their source
    before = dict(names)
    exec(compile(code, file, "exec"), names)
    for name, value in list(names.items()):
        if value is before.get(name):
            continue
        if name == "batches":
            assert len(next(iter(value))["image"]) > 0
        elif name.startswith("test_") and inspect.isfunction(value):
            value(*map(request.getfixturevalue, inspect.signature(value).parameters))
        elif type(value).__name__ == "Explorer":
            request.addfinalizer(value.close)


def example_pages():
    """The page that needs a browser comes last, since the browser stays for the whole module."""
    pages = [page for page in PAGES if has_examples(page) and page != ADDING_A_STEP]
    in_browser = [page for page in pages if "start_lab" in page.read_text("utf-8")]
    return [page for page in pages if page not in in_browser] + [
        pytest.param(page, marks=pytest.mark.browser) for page in in_browser
    ]


@pytest.mark.slow
def test_the_example_step_works_as_the_page_gives_it(tmp_path):
    """In a copy of the package, since the exporter reads the runtime's source from disk."""
    function, step, test = [code for _, code in blocks(ADDING_A_STEP)]
    package = shutil.copytree(ROOT / "explorer", tmp_path / "explorer")
    for folder, code in (("runtime/ops", function), ("steps", step)):
        with (package / folder / "colour.py").open("a") as file:
            file.write(f"\n\n{code}")
    with (package / "runtime/ops/__init__.py").open("a") as file:
        file.write("from .colour import threshold\n")
    script = f"""
import sys; sys.path.append({str(ROOT)!r})
from tests.core.test_colour import IMAGE, Image, ex, np, run
from tests.core.test_equality import check_export, mixed_samples
from pathlib import Path
{test}
test_threshold_is_pillows()
check_export(ex.Pipeline([ex.Threshold()]), ex.load(mixed_samples(2)), Path.cwd())
"""
    done = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True)
    assert done.returncode == 0, done.stderr.decode()


@pytest.mark.slow
@pytest.mark.parametrize("page", example_pages(), ids=lambda page: page.name)
def test_examples_run(page, folder, request):
    names = {"__name__": "__main__"}
    for number, (language, code) in enumerate(blocks(page)):
        if language == "python":
            run_python(code, folder / f"block_{number}.txt", names, request)
        for words in COMMAND.findall(code) if language == "sh" else ():
            assert main(shlex.split(words, comments=True)) == 0
    names.clear()  # stops the servers that a page has started


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=lambda page: page.name)
def test_links_lead_to_files_and_headings(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]


def test_the_readme_lists_every_page():
    readme = PAGES[0].read_text("utf-8")
    assert not [page.name for page in PAGES[1:] if f"({page.relative_to(ROOT)})" not in readme]


def reference(heading):
    """What stands under a heading of the reference, up to the next of its level, on one line."""
    text = (ROOT / "docs/reference.md").read_text("utf-8")
    found = re.search(rf"^(#+) {re.escape(heading)}\n(.*?)(?=^\1 |\Z)", text, re.M | re.S)
    assert found, f"docs/reference.md needs the heading {heading}"
    return " ".join(found[2].split())


def call(name, function):
    """A signature as the reference writes it: without types, and with double quotes."""
    parameters = inspect.signature(function).parameters.values()
    plain = [one.replace(annotation=one.empty) for one in parameters if one.name != "self"]
    plain = [one for one in plain if one.name != "stages"]
    return f"{name}{inspect.Signature(plain)}".replace("'", '"')


def members(kind):
    """A class's own public fields, properties and methods, as the reference writes them."""
    ours = [base for base in kind.__mro__ if base.__module__.startswith("explorer.")]
    names = {name for base in ours for name in vars(base)}
    names |= {field.name for field in fields(kind)} if is_dataclass(kind) else set()
    found = {name: getattr(kind, name, None) for name in sorted(names) if name[0] != "_"}
    found = {name: value for name, value in found.items() if name not in INTERNAL}
    return [
        call(name, value) if inspect.isfunction(value) or inspect.ismethod(value) else f"`{name}`"
        for name, value in found.items()
    ]


def assert_lists(heading, expected):
    text = reference(heading)
    missing = [entry for entry in expected if entry not in text]
    assert not missing, f"docs/reference.md lacks {missing} under {heading}"


@pytest.mark.parametrize("name", [name for name in dir(ex) if name not in STEP_TYPES])
def test_the_reference_has_each_public_name_with_its_arguments(name):
    value = getattr(ex, name)
    if not inspect.isclass(value):
        assert_lists(f"ex.{name}", [call(name, value)])
    elif issubclass(value, Exception):
        assert_lists("Reference", [f"`ex.{name}`"])
    else:
        constructor = [] if is_dataclass(value) else [call(name, value.__init__)]
        assert_lists(f"ex.{name}", constructor + members(value))


def test_the_reference_has_the_reports_and_the_settings_of_load():
    assert_lists("ex.scan", members(ScanReport))
    assert_lists("ex.statistics", members(Statistics))
    assert_lists("ex.precision_report", members(PrecisionReport))
    assert_lists("ex.audit", members(Report) + members(Finding))
    assert_lists("check", [call("check", check), *members(CheckResult)])
    settings = set(FILE_ARGUMENTS)
    settings -= set(inspect.signature(ex.load).parameters)
    assert_lists("ex.load", [f"`{name}`" for name in settings])


def test_the_reference_has_the_entry_points_of_an_export(tmp_path):
    module = exported(ex.Pipeline(), None, tmp_path)
    entries = {name: getattr(module, name) for name in module.__all__}
    assert_lists("An export", [call(n, v) if callable(v) else f"`{n}`" for n, v in entries.items()])
    more = set(Options._field_defaults) - set(inspect.signature(module.make_dataset).parameters)
    more -= set(ex.Pipeline().settings())
    assert_lists("make_dataset", [f"`{name}`" for name in more])
