import ast
import json
from pathlib import Path

import nbformat
import pytest

from explorer.launcher.working_copy import Request, choose_working_copy


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    """The current folder, which holds a dataset in `pets`. The home folder is beside it."""
    folder = tmp_path / "project"
    for name in ("pets/annotations", "pets/images"):
        (folder / name).mkdir(parents=True)
    (folder / "pets/annotations/train.json").touch()
    monkeypatch.chdir(folder)
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    return folder


def launched(*arguments, **options):
    copy = choose_working_copy(Request(*arguments, **options))
    copy.create_if_missing()
    return copy


def calls(code):
    """Each call in the code: its name, with its constant arguments."""
    return {
        ast.unparse(node.func): [
            value.value
            for value in [*node.args, *(keyword.value for keyword in node.keywords)]
            if isinstance(value, ast.Constant)
        ]
        for node in ast.walk(ast.parse(code))
        if isinstance(node, ast.Call)
    }


def test_the_copy_is_a_valid_notebook_in_the_current_folder(project):
    copy = launched("pets", {"split": "val"}, preset="yolo")
    assert copy.path == project / "augment-pets-yolo.ipynb"
    notebook = nbformat.read(copy.path, as_version=4)
    nbformat.validate(notebook)
    assert calls(notebook.cells[0].source) == {
        "ex.load": ["pets", "val"],
        "ex.preset": ["yolo"],
        "ex.Explorer": [],
    }


@pytest.mark.parametrize(
    "text", ['it\'s "here"', "a\\n\\", "x')\nprint('y", "{0} $HOME %s #&", "猫\u2028é", "\udce9"]
)
def test_names_stay_text(text, project):
    copy = launched(text, {"masks": text}, config=text)
    source = "".join(json.loads(copy.path.read_text())["cells"][0]["source"])
    assert calls(source) == {"ex.load": [text, text], "ex.Pipeline.load": [text], "ex.Explorer": []}
    assert copy.path.parent == project
    assert launched(text, {"masks": text}, config=text).path == copy.path


def test_a_notebook_with_added_cells_is_opened_again_unchanged():
    path = launched("pets").path
    notebook = nbformat.read(path, as_version=4)
    notebook.cells.insert(0, nbformat.v4.new_code_cell("mine = 1"))
    nbformat.write(notebook, path)
    before = path.read_bytes()
    assert launched("pets").path == path
    assert path.read_bytes() == before


@pytest.mark.parametrize(
    "edit", [lambda text: text.replace("app = ", "mine = "), lambda text: text[:50], lambda _: "[]"]
)
def test_a_changed_or_damaged_notebook_is_kept_and_another_is_made(edit):
    path = launched("pets").path
    edited = edit(path.read_text())
    path.write_text(edited)
    second = launched("pets")
    assert second.path.name == "augment-pets-2.ipynb"
    assert "augment-pets.ipynb" in second.notes[0]
    assert path.read_text() == edited
    assert launched("pets").path == second.path


def test_other_data_of_the_same_name_gets_its_own_notebook():
    first, second = launched("pets"), launched("elsewhere/pets")
    assert first.path != second.path
    assert launched("pets").path == first.path


@pytest.mark.parametrize(
    ("start_in", "data", "options"),
    [
        ("pets", ".", {}),
        ("pets/images", "..", {}),
        ("pets", "annotations/train.json", {}),
        ("pets/annotations", "train.json", {}),
        ("pets", "**/*.jpg", {}),
        ("pets/images", "../../labels.json", {"images": "."}),
    ],
)
def test_nothing_is_written_into_the_dataset(start_in, data, options, project, monkeypatch):
    before = set(project.rglob("*"))
    monkeypatch.chdir(start_in)
    copy = launched(data, options)
    assert set(project.rglob("*")) == before
    assert copy.path.is_relative_to(Path.home())
    # The kernel runs beside the notebook, and must still find the data from there.
    given = [Path(text).resolve() for text in (data, *options.values())]
    assert [copy.path.parent / text for text in calls(copy.code)["ex.load"]] == given


def test_a_dataset_reached_through_a_link_is_recognised(project, monkeypatch):
    (project / "link").symlink_to("pets")
    monkeypatch.chdir("pets")
    assert launched(str(project / "link")).path.is_relative_to(Path.home())
