"""A sample as a row of pictures: the image or its views, then its pairs and maps."""

from __future__ import annotations

from typing import TYPE_CHECKING

from PIL import Image

from explorer.data.sample import Sample
from explorer.drawing.lettering import Key, text_width, write
from explorer.drawing.overlay import overlay
from explorer.drawing.palette import Palette
from explorer.drawing.planes import (
    Scale,
    choose_bands,
    further_planes,
    kept_rows,
    scale_colours,
    scale_end,
)

if TYPE_CHECKING:
    from explorer.engine.preview import Stage

BAR = (64, 9)


def _draw_scale(picture: Image.Image, scale: Scale) -> None:
    low, high = map(scale_end, scale)
    start = text_width(low, 11) + 6
    plate = Image.new("RGB", (start + BAR[0] + text_width(high, 11) + 6, 15))
    plate.paste(Image.fromarray(scale_colours()[None]).resize(BAR), (start, 3))
    write(plate, (3, 1), low, 11, (255, 255, 255))
    write(plate, (start + BAR[0] + 3, 1), high, 11, (255, 255, 255))
    picture.paste(plate, (max(picture.width - plate.width, 0), picture.height - plate.height))


def sample_tiles(
    sample: Sample,
    palette: Palette,
    within: tuple[int, int],
    *,
    stage: Stage | None = None,
    source: Sample | None = None,
    shift: float = 0.0,
) -> tuple[list[tuple[str, Image.Image]], list[Key]]:
    """Returns the sample's pictures with their names, and the keys of their legend.

    For a pipeline's output, `stage` is the preview's last and `source` is the sample that went in.
    """
    levels = {} if stage is None else stage.levels
    tiles, keys = [], []
    for place, (name, view) in enumerate((sample.views or {"": sample}).items()):
        own = levels.get(f"views/{name}" if name else "image")
        first = None if place else stage  # a stage tells only of the first view
        picture, found = overlay(
            view,
            palette,
            within,
            display=None if own is None else choose_bands(own),
            padding=None if first is None else first.padding,
            rows=None if first is None else kept_rows(first.fates),
            shift=shift,
        )
        tiles.append((name, picture))
        keys += found
    for plane in further_planes(sample, source, levels):
        picture, _ = overlay(Sample(plane.display), palette, within)
        if plane.scale is not None:
            _draw_scale(picture, plane.scale)
        tiles.append((plane.name, picture))
    return tiles, keys
