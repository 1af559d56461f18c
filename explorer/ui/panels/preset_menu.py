"""Presets: what each is for, a question before tuned work goes, and word of what else changed."""

from __future__ import annotations

from dataclasses import replace
from functools import partial

from explorer import presets
from explorer.pipeline import Pipeline
from explorer.ui.state.data_choice import sample_choice
from explorer.ui.state.differences import setting_differences
from explorer.ui.state.drafts import OUTPUT_SETTINGS, SEED_AND_LOADER, draft_of
from explorer.ui.state.session import Session
from explorer.ui.state.work import Work
from explorer.ui.widgets.picker import PickerPlace

EARLIER = "Last tuned"


def preset_name(pipeline: Pipeline) -> str | None:
    return next((name for name in presets.NAMES if presets.preset(name) == pipeline), None)


def _step_names(pipeline: Pipeline) -> str:
    return ", ".join(type(step).__name__ for step in pipeline.steps) or "No steps"


def _started_from(work: Work) -> Pipeline:
    return presets.preset(work.preset) if work.preset in presets.NAMES else Pipeline()


def _is_tuned(session: Session) -> bool:
    """Whether a preset would replace something that neither a preset nor the cell can give."""

    def replaced(pipeline: Pipeline) -> list[object]:
        return [pipeline.steps, *(getattr(pipeline, name) for name in OUTPUT_SETTINGS)]

    untuned = Pipeline(), session.first.pipeline, _started_from(session.work)
    is_unfinished = bool(session.impossibilities or session.work.undefined_steps)
    return is_unfinished or replaced(session.pipeline) not in map(replaced, untuned)


def _apply(session: Session, name: str) -> None:
    before, started = session.work, draft_of(_started_from(session.work))
    # What the user has set of the seed and the loader suits their machine, whatever the recipe.
    own = [n for n in SEED_AND_LOADER if n in before.set_by_hand or before.draft[n] != started[n]]
    work = replace(before, set_by_hand=frozenset(own)).with_pipeline(presets.preset(name), own)
    words = [f"The steps are now those of {name}."]
    if changes := setting_differences(before.pipeline, work.pipeline, unless=own):
        words.append(f"It also sets {'; '.join(changes)}.")
    if own:
        words.append(f"Kept as you had it: {', '.join(own)}.")
    suited = sample_choice(name)
    if work.wanted.sample_set not in (None, suited.sample_set):
        work = work.wanting(work.choices_for(suited))
        words.append(f"The sample data is now the set {suited.sample_set}.")
    session.adopt(replace(work, preset=name))
    session.notices.say(" ".join(words), Undo=session.undo)


def _bring_back(session: Session, earlier: Work) -> None:
    session.adopt(session.work.with_tuning_of(earlier))


def open_presets(session: Session, place: PickerPlace, earlier: Work | None) -> None:
    def chosen(name: str) -> None:
        if earlier is not None and name == EARLIER:
            apply = partial(_bring_back, session, earlier)
        else:
            apply = partial(_apply, session, name)
        if _is_tuned(session):
            question = f"Replace the steps and output settings that you have tuned with {name}?"
            session.notices.say(question, "warning", Replace=apply, Cancel=session.notices.dismiss)
        else:
            apply()

    groups = {
        "From this notebook": (
            {} if earlier is None else {EARLIER: f"{_step_names(earlier.pipeline)}."}
        ),
        "Well-known recipes": {
            name: f"{presets.PURPOSES[name]}\n{_step_names(presets.preset(name))}"
            for name in presets.NAMES
        },
    }
    place.open("Presets", groups, chosen)
