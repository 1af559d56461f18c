"""Writes steps.md from the steps' own fields: python docs/reference_tables.py [--pictures]"""

from __future__ import annotations

import argparse
import inspect
from dataclasses import MISSING, fields, replace
from pathlib import Path
from typing import Any

from PIL import Image, ImageOps

import explorer as ex
from explorer.base.files import atomic_path
from explorer.bundled import sample_data
from explorer.data.dataset import Dataset
from explorer.data.sample import Sample
from explorer.drawing.lettering import PALE_INK, caption, stacked
from explorer.drawing.masks import output_palette
from explorer.drawing.overlay import overlay
from explorer.engine.preview import Stage, preview
from explorer.pipeline import Pipeline
from explorer.steps import STAGES, STEP_TYPES, Step
from explorer.steps.base import COMMON_FIELDS
from explorer.steps.settings import Span, defaults_of, settings_of

DOCS = Path(__file__).resolve().parent
TILE = (168, 140)
SHOWN_ONCE = ("AutoContrast", "Equalize", "Invert", "Posterize", "ResizeShorter", "Solarize")
# The two ends of these steps' draws show nothing in particular.
SHOWN_BY_EPOCH = ("ChannelShuffle", "Elastic", "IoUCrop", "Perspective", "ZoomOut")
WITH_LOCATED_LABELS = {
    **dict.fromkeys(["Crop", "BoxCrop", "ClassCrop"], "a random window becomes tiles of its size"),
    **dict.fromkeys(
        ["RandomResizedCrop", "Trim", "IoUCrop", "ScaleJitter"], "it keeps the whole image"
    ),
}

INTRODUCTION = """\
# Steps

<!-- Written by docs/reference_tables.py. Change the steps or that script, and run it. -->

```python
import explorer as ex

pipeline = ex.Pipeline([ex.Resize(480, 640, fit="pad"), ex.Flip()], precision="mixed_float16")
```

Steps come in any order, except that `Shrink` comes first and the output group last. \
Sizes are height, width. Pixels are 0-255 until a step of the output group. Every target follows \
every geometric step. [Recipes](recipes.md) puts them together as published work does.

{contents}

The pictures hatch padding and ignored mask pixels. "Low" and "high" are the two ends of every \
draw, and "evaluation" is what the step does there with `when="always"`.

## Every step

{common}

`when` is `'always'` unless a step's rule for evaluation says that it is skipped. `key` defaults \
to the step's type and occurrence, so adding or removing a step leaves the others' draws alone. \
With `when="eval"` a step [draws as in training](pipelines.md#evaluation), alike in every epoch.
"""


def table(rows: list[list[str]]) -> str:
    lines = [f"| {' | '.join(row)} |" for row in rows]
    return "\n".join([lines[0], "|---" * len(rows[0]) + "|", *lines[1:]])


def literal(value: Any) -> str:
    if isinstance(value, tuple) and value:
        return f"({', '.join(map(literal, value))})"
    return f"{value:.4g}" if isinstance(value, float) else repr(value)


def settings_table(owner: type, names: list[str]) -> str:
    kinds, defaults = settings_of(owner), defaults_of(owner)
    rows = [["Setting", "Default", "Meaning", "Values"]]
    for name in names:
        kind = kinds[name]
        default = f"`{literal(defaults[name])}`" if name in defaults else "required"
        meaning = kind.help if kind.unit in ("", "x") else f"{kind.help} ({kind.unit})"
        values = f"{kind.expected()}, or None" if kind.optional else kind.expected()
        rows.append([f"`{name}`", default, meaning, values])
    return table(rows)


def signature(step_type: type[Step]) -> str:
    """The arguments that may be given by position."""
    names = [
        field.name if field.default is MISSING else f"{field.name}={literal(field.default)}"
        for field in fields(step_type)
        if not field.kw_only
    ]
    return f"ex.{step_type.__name__}({', '.join(names)})"


def evaluation_rule(step_type: type[Step]) -> str:
    rule = rule_without_located_labels(step_type)
    if (instead := WITH_LOCATED_LABELS.get(step_type.__name__)) is None:
        return rule
    return f"{rule} But where [labels have a place](large-images.md), {instead}."


def rule_without_located_labels(step_type: type[Step]) -> str:
    kinds = settings_of(step_type)
    skipped = defaults_of(step_type)["when"] == "train"
    if step_type.is_last:
        return "Every view is made, and the steps within draw nothing."
    if not step_type.takes("draws"):
        return "Skipped." if skipped else "The same as in training."
    ranges = [f"`{name}`" for name, kind in kinds.items() if isinstance(kind, Span)]
    if "low" in kinds:
        ranges.append("`low` to `high`")
    chances = [f"`{name}`" for name, kind in kinds.items() if kind.help.startswith("How often")]
    rules = ["draws nothing"]
    if ranges:
        rules.append(f"takes the middle of {' and '.join(', '.join(ranges).rsplit(', ', 1))}")
    if step_type.function.__module__.endswith("cropping"):
        rules.append("centres a window that would be random")
    if chances:
        rules.append(f"happens only where {' or '.join(chances)} is 1")
    start = 'Skipped. With `when="always"` it' if skipped else "It"
    return f"{start} {' and '.join(filter(None, [', '.join(rules[:-1]), rules[-1]]))}."


def picture_path(step_type: type[Step]) -> str:
    return f"images/steps/{step_type.__name__}.jpg"


def step_section(step_type: type[Step]) -> str:
    name = step_type.__name__
    own = [setting for setting in settings_of(step_type) if setting not in COMMON_FIELDS]
    parts = [
        f"### {name}",
        f"`{signature(step_type)}`",
        inspect.cleandoc(step_type.__doc__ or ""),
        f"![{name}]({picture_path(step_type)})",
        f"Shown: `{step_type.example()!r}`",
        settings_table(step_type, own),
        f"In evaluation: {(rule := evaluation_rule(step_type))[0].lower()}{rule[1:]}",
    ]
    return "\n\n".join(parts)


def page() -> str:
    stages = {s: [t for t in STEP_TYPES.values() if t.stage == s] for s in STAGES}
    contents = [["Group", "Steps"]] + [
        [stage, ", ".join(f"[{t.__name__}](#{t.__name__.lower()})" for t in types)]
        for stage, types in stages.items()
    ]
    common = settings_table(Step, list(COMMON_FIELDS))
    parts = [INTRODUCTION.format(contents=table(contents), common=common).rstrip()]
    for stage, types in stages.items():
        parts += [f"## {stage.capitalize()}", *map(step_section, types)]
    parts += [
        "## Pipeline settings",
        "`ex.Pipeline(steps, precision, ...)` takes the rest by keyword. All are saved with it.",
        settings_table(Pipeline, list(settings_of(Pipeline))),
    ]
    return "\n\n".join(parts) + "\n"


def stages_to_show(step: Step, data: Dataset) -> dict[str, Stage]:
    # Colour steps work at the size that is shown, or blur and noise would be scaled away.
    works_on_colour = step.stage in ("colour", "choice", "output") and not step.is_last
    first = [ex.Resize(112, TILE[0])] if works_on_colour else []
    sample = data[len(data) // 2]

    def after(*steps: Step, **draw: Any) -> Stage:
        return preview(Pipeline([*first, *steps]), sample, data=data, **draw)[-1]

    if isinstance(step, ex.Tiles):
        return {"source": after(), **{f"tile {tile}": after(step, tile=tile) for tile in range(3)}}
    if not step.takes("draws") or type(step).__name__ in SHOWN_ONCE:
        return {"source": after(), "result": after(step)}
    if step.is_last:
        return {"source": after(), **{str(view.key): after(view) for view in step.inner_steps()}}
    if step.takes("partner") or step.stage == "choice" or type(step).__name__ in SHOWN_BY_EPOCH:
        draws = {f"epoch {epoch}": after(step, epoch=epoch) for epoch in range(3)}
    else:
        draws = {
            "low": after(step, extreme=0),
            "a draw": after(step),
            "high": after(step, extreme=1),
        }
    evaluated = after(replace(step, when="always"), training=False)
    return {"source": after(), **draws, "evaluation": evaluated}


def picture(step: Step, data: Dataset) -> Image.Image:
    stages = stages_to_show(step, data)
    scale = min(min(TILE[0] / s.size[1], TILE[1] / s.size[0]) for s in stages.values())
    tiles = []
    for title, stage in stages.items():
        sample = stage.sample
        assert sample is not None
        facts = "{}x{}".format(*stage.size)
        if step.stage == "output":
            facts = f"{sample.image.min():.3g} to {sample.image.max():.3g}"
        if step.stage in ("colour", "output"):
            keeps = (
                {"boxes": sample.boxes, "labels": sample.labels} if step.takes("partner") else {}
            )
            sample = Sample(sample.image, **keeps)
        palette = output_palette(Pipeline([] if title == "source" else [step]), data)
        within = round(stage.size[1] * scale), round(stage.size[0] * scale)
        display = None if step.stage == "output" else stage.display
        image, _ = overlay(
            sample, palette, within, display=display, padding=stage.padding, names=False
        )
        if step.stage != "colour":
            title += f", {facts}"
        tiles.append(stacked([caption(title, max(image.width, 130), 11, PALE_INK), image]))
    return ImageOps.expand(stacked(tiles, 6, across=True), 4, "white")


def write_pictures(step_types: list[type[Step]]) -> None:
    data = ex.load(sample_data())
    photographs = replace(data, records=[r for r in data.records if "scene" not in r.name])
    for step_type in step_types:
        with atomic_path(DOCS / picture_path(step_type), overwrite=True) as draft:
            picture(step_type.example(), photographs).save(
                draft, quality=78, subsampling=0, optimize=True
            )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pictures", action="store_true", help="also redraw the existing pictures")
    redraw = parser.parse_args().pictures
    write_pictures(
        [t for t in STEP_TYPES.values() if redraw or not (DOCS / picture_path(t)).exists()]
    )
    with atomic_path(DOCS / "steps.md", overwrite=True) as draft:
        draft.write_text(page(), encoding="utf-8")
