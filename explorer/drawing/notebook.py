"""How a `Sample` and a `Pipeline` look in a notebook."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from explorer.data.kinds import PLANE_KINDS, held_by
from explorer.data.sample import Sample
from explorer.drawing import markup
from explorer.drawing.fonts import shortened
from explorer.drawing.lettering import caption, legend, png_bytes, stacked
from explorer.drawing.overlay import sample_display
from explorer.drawing.palette import Palette
from explorer.drawing.tiles import sample_tiles

if TYPE_CHECKING:
    from explorer.steps.spec import PipelineSpec

SHORTEST, LONGEST, LONGEST_OF_SEVERAL = 256, 560, 320  # of the picture's longer side
RUNS_IN = {"always": "both", "train": "training", "eval": "evaluation"}


def sample_html(sample: Sample) -> str:
    """Classes go by number: their names are the dataset's."""
    note = sample_display(sample)[1]
    has_more = sample.views or held_by(sample, PLANE_KINDS)
    side = min(max(*sample.image.shape[:2], SHORTEST), LONGEST_OF_SEVERAL if has_more else LONGEST)
    tiles, keys = sample_tiles(sample, Palette(), (side, side))
    named = [
        stacked([caption(name or "image", max(tile.width, 60)), tile]) if has_more else tile
        for name, tile in tiles
    ]
    rows = [stacked(named[at : at + 3], 8, across=True) for at in range(0, len(named), 3)]
    keys = [key._replace(name=f"mask {key.name}") if key.name.isdigit() else key for key in keys]
    picture = stacked([stacked(rows, 8), legend(keys, max(rows[0].width, 160))])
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
