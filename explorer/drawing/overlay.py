"""An image with its boxes, shapes, masks and padding drawn on it."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np
from PIL import Image, ImageDraw

from explorer.data.sample import Sample
from explorer.drawing.lettering import Key, text_width, write
from explorer.drawing.masks import count_ids
from explorer.drawing.palette import Colour, Palette, object_colour, text_colour
from explorer.drawing.planes import choose_bands, displayable, object_ids
from explorer.drawing.shapes import Shape, shapes_of

MASK_OPACITY, LINE_WIDTH, NAME_SIZE = 0.25, 1.5, 11
OBJECT_OPACITY, DOT_RADIUS, FINER = 0.5, 2.6, 3
PADDING_KEY = Key("padding", (0, 0, 0), slant=1)


def _nearest(values: np.ndarray, width: int, height: int) -> np.ndarray:
    rows, columns = (
        ((np.arange(new) + 0.5) * old / new).astype(int)
        for new, old in zip((height, width), values.shape, strict=True)
    )
    return values[rows[:, None], columns]


def _hatch(pixels: np.ndarray, where: np.ndarray, slant: int) -> None:
    """Draws stripes, light on dark pixels and dark on light ones, so they show on any fill."""
    rows, columns = np.ogrid[: pixels.shape[0], : pixels.shape[1]]
    stripes = where & ((rows + slant * columns) % 8 == 0)
    under = pixels[stripes].astype(int)
    pixels[stripes] = np.where(under.mean(1, keepdims=True) < 128, under + 80, under - 80).clip(
        0, 255
    )


def _tint(pixels: np.ndarray, mask: np.ndarray, colours: dict[int, Colour], inside: float) -> None:
    if not colours:
        return
    ids = np.array(sorted(colours))
    places = np.searchsorted(ids, mask).clip(max=len(ids) - 1)
    tints = np.array([colours[id_] for id_ in ids.tolist()], np.float32)[places]
    around = np.pad(mask, 1, "edge")
    sides = (around[:-2, 1:-1], around[2:, 1:-1], around[1:-1, :-2], around[1:-1, 2:])
    is_edge = np.any([side != mask for side in sides], 0)
    opacity = (np.where(is_edge, 0.9, inside) * (ids[places] == mask))[..., None]
    pixels[:] = pixels + (tints - pixels) * opacity + 0.5


def _fill(image: Image.Image, box: Sequence[float], colour: Colour) -> None:
    """Paints a rectangle with fractional edges: each pixel by the share of it that is covered."""
    x0, y0, x1, y1 = np.clip(box, 0, image.size * 2)
    if x1 <= x0 or y1 <= y0:
        return
    rows, columns = (
        np.diff(np.arange(math.floor(low), math.ceil(high) + 1).clip(low, high))
        for low, high in ((y0, y1), (x0, x1))
    )
    coverage = Image.fromarray((np.outer(rows, columns) * 255 + 0.5).astype(np.uint8))
    image.paste(colour, (math.floor(x0), math.floor(y0)), coverage)


def outline(image: Image.Image, box: Sequence[float], colour: Colour, width: float) -> None:
    """Draws a line centred on the box's edges, wherever they fall between pixels."""
    (x0, y0, x1, y1), half = box, width / 2
    for y in (y0, y1):
        _fill(image, (x0 - half, y - half, x1 + half, y + half), colour)
    for x in (x0, x1):
        _fill(image, (x - half, y0 + half, x + half, y1 - half), colour)


def _draw_shapes(image: Image.Image, shapes: Sequence[Shape], scale: np.ndarray) -> None:
    """Draws at a larger size and then reduces, since Pillow's lines lie on whole pixels."""
    layer = Image.new("RGBA", (image.width * FINER, image.height * FINER))
    draw, radius = ImageDraw.Draw(layer), DOT_RADIUS * FINER
    for shape in sorted(shapes, key=lambda shape: len(shape.points) == 1):
        points = ((shape.points + shape.shift) * scale * FINER - 0.5).clip(-1e5, 1e5).round()
        colour = shape.pen.colour
        if len(points) > 1:
            draw.line([*points.ravel().tolist(), *points[0]], colour, round(LINE_WIDTH * FINER))
        else:
            fill, edge = ("black", colour) if shape.pen.is_broken else (colour, "black")
            draw.ellipse([*points[0] - radius - 1, *points[0] + radius + 1], fill, edge, FINER)
    layer = layer.reduce(FINER)
    image.paste(layer, mask=layer)


def _name_boxes(
    image: Image.Image, boxes: np.ndarray, labels: np.ndarray, palette: Palette
) -> None:
    """Writes class names, those of large boxes first. One that would cover another is left out."""
    taken = np.zeros((image.height, image.width), bool)
    height = NAME_SIZE + 3
    for row in np.argsort(-(boxes[:, 2:] - boxes[:, :2]).prod(1), kind="stable").tolist():
        x0, y0, x1, y1 = boxes[row].tolist()
        if x1 < 0 or x0 > image.width:
            continue
        name, colour = palette.box_name(int(labels[row])), palette.box_colour(int(labels[row]))
        width = text_width(name, NAME_SIZE, 20) + 4
        left = max(min(round(x0 - LINE_WIDTH / 2), image.width - width), 0)
        inside = [y0] if y1 - y0 > 2 * height else []
        for top in map(round, [y0 - height, *inside, y1]):
            plate = taken[max(top, 0) : top + height, left : left + width]
            if 0 <= top <= image.height - height and not plate.any():
                plate[:] = True
                ImageDraw.Draw(image).rectangle(
                    (left, top, left + width - 1, top + height - 1), colour
                )
                write(image, (left + 2, top), name, NAME_SIZE, text_colour(colour), 20)
                break


def sample_display(sample: Sample) -> tuple[np.ndarray, str]:
    """Returns the sample's image as uint8, and a note on how it was converted.

    A normalised sample still has its old `value_range`, so that is used only if it fits the pixels.
    """
    image, known = choose_bands(sample.image), sample.value_range
    is_as_loaded = image.dtype.kind in "iu" or sample.provenance.decoded is sample.image
    if known is not None and not is_as_loaded:
        numbers = np.nan_to_num(image.astype(np.float32)).clip(*known)
        known = known if np.ptp(numbers) > (known[1] - known[0]) / 16 else None
    display, note = displayable(image, known)
    count = sample.image.shape[2]
    bands = (
        f"the picture has {image.shape[2]} of the {count} bands" if count != image.shape[2] else ""
    )
    return display, "; ".join(filter(None, [bands, note]))


def overlay(
    sample: Sample,
    palette: Palette,
    within: tuple[int, int],
    *,
    display: np.ndarray | None = None,
    padding: np.ndarray | None = None,
    names: bool = True,
    rows: Sequence[int] | None = None,
    shift: float = 0.0,
) -> tuple[Image.Image, list[Key]]:
    """Draws the sample to fit `within`, a (width, height). Also returns its legend's keys.

    A preview gives `display`, the image as uint8, and `padding`, HxW booleans. `rows` is passed
    on to `object_ids`, and `shift` to `shapes_of`.
    """
    shown = sample_display(sample)[0] if display is None else display
    image = Image.fromarray(shown[..., 0] if shown.shape[2] == 1 else shown).convert("RGB")
    scale = min(within[0] / image.width, within[1] / image.height)
    size = max(round(image.width * scale), 1), max(round(image.height * scale), 1)
    stretch = np.divide(size, image.size)
    boxes = sample.boxes.astype(float) * np.tile(stretch, 2)
    how = Image.Resampling.NEAREST if scale >= 3 else Image.Resampling.BILINEAR
    pixels = np.array(image.resize(size, how, reducing_gap=3))

    keys = []
    is_padding = np.zeros(size[::-1], bool) if padding is None else _nearest(padding, *size)
    if sample.mask is not None:
        mask = _nearest(sample.mask, *size)
        ids = [id_ for id_ in count_ids(mask[~is_padding]) if not palette.is_clear(id_)]
        colours = {id_: palette.mask_colour(id_) for id_ in ids if id_ != sample.ignore_id}
        _tint(pixels, mask, colours, MASK_OPACITY)
        keys = [Key(palette.mask_name(id_), colour) for id_, colour in colours.items()]
        if sample.ignore_id in ids:
            _hatch(pixels, (mask == sample.ignore_id) & ~is_padding, -1)
            keys.append(Key(f"ignored ({sample.ignore_id})", (0, 0, 0), slant=-1))
    if (objects := object_ids(sample, rows)) is not None:
        objects = _nearest(objects, *size)
        colours = {id_: object_colour(id_) for id_ in count_ids(objects) if id_}
        _tint(pixels, objects, colours, OBJECT_OPACITY)
    if is_padding.any():
        _hatch(pixels, is_padding, PADDING_KEY.slant)
        keys.append(PADDING_KEY)

    image, drawn = Image.fromarray(pixels), np.isfinite(boxes).all(1) & (sample.labels >= 0)
    boxes, labels = boxes[drawn], sample.labels[drawn]
    width = LINE_WIDTH if sample.corners is None else LINE_WIDTH / 4
    for box, label in zip(boxes.tolist(), labels.tolist(), strict=True):
        outline(image, box, palette.box_colour(label), width)
    if shapes := shapes_of(sample, palette, shift):
        _draw_shapes(image, shapes, stretch)
        keys += [Key(pen.name, pen.colour) for pen in sorted({s.pen for s in shapes}) if pen.name]
    if names:
        _name_boxes(image, boxes, labels, palette)
    return image, keys
