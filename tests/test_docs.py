"""The docs' Python examples run, and their links lead somewhere."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from explorer.bundled import sample_data

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


@pytest.mark.slow
@pytest.mark.parametrize(
    "page",
    [
        "README.md",
        "docs/pipelines.md",
        "docs/recipes.md",
        "docs/export.md",
        "docs/own-steps.md",
        "docs/targets.md",
        "docs/deploying.md",
    ],
)
def test_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "my-dataset").symlink_to(sample_data())
    names = {"__name__": "__main__"}
    for example in re.findall(r"```python\n(.*?)```", (ROOT / page).read_text(), re.DOTALL):
        sys.path_importer_cache.pop(str(tmp_path), None)
        # From a file, as own steps need their source.
        (file := tmp_path / f"example_{len(names)}.txt").write_text(example)
        exec(compile(example, file, "exec"), names)
    written = {path.stem for path in tmp_path.iterdir()}
    for name in [name for name in sys.modules if name.partition(".")[0] in written]:
        del sys.modules[name]
    assert len(next(iter(names["batches"]))["image"]) > 0


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files_and_headings(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]


@pytest.mark.slow
def test_the_example_step_works_as_the_page_gives_it(tmp_path):
    """In a copy of the package, since the exporter reads the runtime's source from disk."""
    function, step, test = re.findall(
        r"```py\n(.*?)```", (ROOT / "docs/adding-a-step.md").read_text(), re.DOTALL
    )
    package = shutil.copytree(ROOT / "explorer", tmp_path / "explorer")
    for folder, code in (("runtime/ops", function), ("steps", step)):
        with (package / folder / "colour.py").open("a") as file:
            file.write(f"\n\n{code}")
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
