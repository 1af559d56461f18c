"""The installed package, away from the checkout. Only its dependencies are reused."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

CHECKOUT = Path(__file__).parents[2]

pytestmark = pytest.mark.newest  # packaging does not depend on TensorFlow's version


def python(*arguments, **options):
    done = subprocess.run([sys.executable, *arguments], capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def built_wheel(folder):
    python("-m", "hatchling", "build", "--target", "wheel", "--directory", folder, cwd=CHECKOUT)
    return next(folder.glob("*.whl"))


def git_url(_):
    return f"git+{CHECKOUT.as_uri()}"


@pytest.mark.parametrize("source", [built_wheel, git_url])
@pytest.mark.exhaustive(ci_cases=1)
def test_the_installed_command_opens_the_app_and_exports(source, tmp_path, start_command):
    site = tmp_path / "site"
    offline = ["--no-deps", "--no-index", "--no-build-isolation"]
    python("-m", "pip", "install", *offline, "--target", site, source(tmp_path))
    package = site / "explorer"
    for folder in ("notebooks", "sample_data/default/images"):
        assert list((package / folder).iterdir())
    assert (package / "sample_data/CREDITS.md").is_file()

    command = site / "bin/augmentation-explorer"
    env = {"PYTHONPATH": str(site)}  # comes before the editable install of the checkout
    options = {"cwd": tmp_path, "env": os.environ | env}
    data = python("-c", "import explorer.bundled as b; print(b.sample_data(), end='')", **options)
    assert Path(data) == package / "sample_data/default"

    lab = start_command(command=[command], env=env)
    python(command, "export", data, "--preset", "detection", "-o", "work/pipeline.py", **options)
    [_, shown] = lab.api(f"contents/{lab.notebook.name}")["content"]["cells"][0]["outputs"]
    assert "application/vnd.jupyter.widget-view+json" in shown["data"]
    assert "def make_dataset(" in (lab.folder / "pipeline.py").read_text()
    index = (lab.folder / "pipeline.index.jsonl").read_text()
    coco = json.loads((package / "sample_data/default/annotations.json").read_text())
    assert all(image["file_name"] in index for image in coco["images"])
