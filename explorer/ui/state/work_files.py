"""The files in which work is kept, in Jupyter's data folder."""

from __future__ import annotations

import json
from dataclasses import asdict
from pathlib import Path
from typing import Any

from explorer.base.errors import ExplorerError
from explorer.base.files import atomic_path
from explorer.pipeline import Pipeline
from explorer.steps import STEP_TYPES
from explorer.steps.migrations import migrate_step, read_version
from explorer.steps.settings import settings_of
from explorer.ui.state.data_choice import DataChoice
from explorer.ui.state.drafts import Draft, StepTypes, draft_of, types_with
from explorer.ui.state.work import FileNames, Work

FORMAT, VERSION = "augmentation-explorer-work", 4


def write(file: Path, work: Work) -> None:
    draft, possible = work.whole_drafts()
    content = {
        "format": FORMAT,
        "version": VERSION,
        "pipeline": possible,
        "draft": draft,
        "preset": work.preset,
        "set_by_hand": sorted(work.set_by_hand),
        "data": asdict(work.choice),
        "wanted_data": asdict(work.wanted),
        "other_data": [asdict(one) for one in work.other_data],
        "file_names": work.names._asdict(),
    }
    with atomic_path(file, overwrite=True) as place:
        place.write_text(json.dumps(content) + "\n", encoding="utf-8")


def _migrated(content: Any) -> Any:
    """The content of a file of any version, in the layout of the newest."""
    if content["format"] != FORMAT or content["version"] not in range(1, VERSION + 1):
        raise ValueError(f"its version is {content['version']!r}, not {VERSION}")
    if content["version"] < 2:
        options = dict(content["data"])
        data = asdict(
            DataChoice(options.pop("sample_set"), options.pop("path")).choosing(**options)
        )
        content |= {"draft": content["pipeline"], "preset": None, "data": data, "wanted_data": data}
    if content["version"] < 3:
        content |= {"set_by_hand": [], "other_data": [], "file_names": {}}
    return content  # version 4 added `joined` and `classes` to the data, which may be absent


def _migrated_step(step: Draft, version: int) -> Draft:
    if step["type"] not in STEP_TYPES:
        return step
    step = migrate_step(step["type"], step, version)
    if "steps" in step:
        step["steps"] = [_migrated_step(inner, version) for inner in step["steps"]]
    return step


def _migrated_draft(kept: Draft) -> Draft:
    """Has today's settings, and keeps any impossible value."""
    steps = [_migrated_step(step, read_version(kept)) for step in kept["steps"]]
    values = {name: kept[name] for name in settings_of(Pipeline) if name in kept}
    return {**draft_of(Pipeline()), **values, "steps": steps}


def _work_in(content: Any, types: StepTypes) -> Work:
    rest = Work(
        {},
        Pipeline(),
        DataChoice.from_dict(content["wanted_data"]),
        DataChoice.from_dict(content["data"]),
        {},
        content["preset"],
        tuple(map(DataChoice.from_dict, content["other_data"])),
        names=FileNames(**content["file_names"]),
        set_by_hand=frozenset(content["set_by_hand"]),
    )
    draft, possible = _migrated_draft(content["draft"]), _migrated_draft(content["pipeline"])
    return rest.with_whole_drafts(draft, possible, types)


def read(file: Path, types: StepTypes | None = None) -> Work:
    try:
        return _work_in(_migrated(json.loads(file.read_bytes())), types or types_with({}))
    except (OSError, ValueError, KeyError, TypeError, AttributeError, RecursionError) as error:
        raise ExplorerError(
            f"Your earlier work in {file} cannot be read: {str(error).rstrip('.')}."
        ) from None
