"""How a `Sample` and a `Pipeline` look in a notebook."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from explorer.data.sample import Sample
from explorer.drawing import markup
from explorer.drawing.fonts import shortened
from explorer.drawing.lettering import legend, png_bytes, stacked
from explorer.drawing.overlay import displayable, overlay
from explorer.drawing.palette import Palette

if TYPE_CHECKING:
    from explorer.steps.spec import PipelineSpec

SHORTEST, LONGEST = 256, 560  # of the picture's longer side
RUNS_IN = {"always": "both", "train": "training", "eval": "evaluation"}


def sample_html(sample: Sample) -> str:
    """Classes go by number: their names are the dataset's."""
    display, note = displayable(sample.image)
    side = min(max(*display.shape[:2], SHORTEST), LONGEST)
    picture, keys = overlay(sample, Palette(), (side, side), display=display)
    keys = [key if key.slant else key._replace(name=f"mask {key.name}") for key in keys]
    picture = stacked([picture, legend(keys, max(picture.width, 160))])
    return markup.html_block(
        markup.html_image(png_bytes(picture), sample.name or "A sample"),
        markup.html_paragraph("; ".join(filter(None, [repr(sample)[1:-1], note]))),
    )


def _listed(settings: dict[str, Any]) -> str:
    def brief(value: Any) -> str:
        if isinstance(value, tuple):
            return f"({', '.join(map(brief, value))})"
        return f"{value:.6g}" if isinstance(value, float) else shortened(repr(value), 120)

    return ", ".join(f"{name}={brief(value)}" for name, value in settings.items())


def pipeline_html(pipeline: PipelineSpec) -> str:
    from explorer.steps.settings import defaults_of

    rows = [["Stage", "Step", "Settings", "Runs in"]]
    for step in pipeline.steps:
        runs = RUNS_IN[step.when] if step.enabled else "switched off"
        rows.append([step.stage, type(step).__name__, _listed(step.arguments()), runs])
    defaults = defaults_of(pipeline)
    changed = {n: v for n, v in pipeline.settings().items() if v != defaults[n] or n == "precision"}
    return markup.html_block(
        markup.html_paragraph(f"Pipeline: {_listed(changed)}", bold=True),
        markup.html_table(rows) if pipeline.steps else markup.html_paragraph("No steps."),
    )
