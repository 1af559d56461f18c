"""Rendering: decode the window that the view needs and resample it once, on pixel centres."""

from __future__ import annotations

import tensorflow as tf

from explorer.runtime.core.draws import float64
from explorer.runtime.core.output import compiled
from explorer.runtime.core.scene import Layer, Picture, Pixels, Scene, held, moved, require
from explorer.runtime.core.view import (
    NUDGE,
    View,
    clamp,
    covered_pixels,
    extent,
    from_origin,
    in_source,
    on_canvas,
    round_down,
    round_nearest,
    round_up,
    static_size,
)
from explorer.runtime.loading.decode import mirror
from explorer.runtime.targets.boxes import clipped

LONGEST_SIDE = 16384
# Each interpolation's kernel in ScaleAndTranslate, and that kernel's radius.
KERNELS = {
    "bilinear": ("triangle", 1),
    "bicubic": ("keyscubic", 2),
    "lanczos3": ("lanczos3", 3),
    "area": ("box", 1),
}


def as_window(start: tf.Tensor, end: tf.Tensor) -> tf.Tensor:
    return tf.cast(tf.concat([start, end], 0), tf.int32)


def pixels_around(span: tf.Tensor, bounds: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """The whole pixels that hold a span, within bounds; always at least one."""
    low, high = tf.unstack(clamp(span, *tf.unstack(bounds)))
    end = tf.maximum(round_up(high), 1)
    return tf.minimum(round_down(low), end - 1), end


def nearest_pixels(layer: Layer, view: View, target: tf.Tensor) -> tf.Tensor:
    """The source pixel under the centre of each canvas pixel in `target`."""
    start, end = pixels_around(in_source(view, target), view.readable)
    pixels = layer(as_window(start, end))
    if view.interpolation is None:
        return mirror(pixels, view.scale < 0)
    step = 1 / view.scale
    first = (target[0] + 0.5 - view.offset) * step + view.ties - start
    axes = zip(*map(tf.unstack, (first, step, extent(target), end - start)), strict=True)
    for axis, (origin, stride, count, available) in enumerate(axes):
        places = clamp(tf.floor(origin + tf.range(count) * stride), 0, available - 1)
        pixels = tf.gather(pixels, tf.cast(places, tf.int32), axis=axis)
    return pixels


def halved(pixels: tf.Tensor) -> tf.Tensor:
    """What a bilinear resize to half the size gives: the mean of each 2x2 block."""
    _, height, width, _ = pixels.shape
    blocks = tf.cast(tf.reshape(pixels, [height // 2, 2, width // 2, 2, 3]), tf.float32)
    return sum(blocks[:, row, :, column] for row in (0, 1) for column in (0, 1)) / 4


def interpolated_pixels(layer: Layer, view: View, target: tf.Tensor) -> tf.Tensor:
    """The float32 image in `target`."""
    assert view.interpolation is not None
    kernel, radius = KERNELS[view.interpolation]
    antialias = view.antialias or view.interpolation == "area"
    span, size, scale = in_source(view, target), extent(target), tf.abs(view.scale)
    # The plain resize is six times faster, so it wins even if most of its result is cut away.
    around = (view.readable - tf.reduce_min(span, 0)) * scale
    grid = round_nearest(around)
    plain = tf.reduce_all(
        (tf.abs(around - grid) < 10 * NUDGE)
        & tf.equal(view.readable, tf.floor(view.readable))
        & (extent(grid) <= 2.5 * size)
        & (extent(grid) >= size)
    )
    reach = radius * tf.maximum(1 / scale, 1) if antialias else radius
    needed = tf.where(plain, view.readable, span + reach * float64([[-1], [1]]))
    start, end = pixels_around(needed, view.readable)
    pixels = layer(as_window(start, end))[None]

    def resize_plainly() -> tf.Tensor:
        whole = tf.image.resize(
            pixels, tf.cast(extent(grid), tf.int32), view.interpolation, antialias=antialias
        )
        corner = tf.cast(-tf.reduce_min(grid, 0), tf.int32)
        return tf.strided_slice(tf.squeeze(whole, 0), corner, corner + tf.cast(size, tf.int32))

    def resample_exactly() -> tf.Tensor:
        return tf.raw_ops.ScaleAndTranslate(
            images=pixels,
            size=tf.cast(size, tf.int32),
            scale=tf.cast(scale, tf.float32),
            translation=tf.cast((start - span[0]) * scale, tf.float32),
            kernel_type=kernel,
            antialias=antialias,
        )[0]

    def resample() -> tf.Tensor:
        return tf.cond(plain, resize_plainly, resample_exactly)

    # Halving a fixed size, as with video frames, compiles to twice the speed of the plain resize.
    height, width = static_size(extent(view.readable))
    if height and width and height % 2 == width % 2 == 0 and kernel == "triangle" and not antialias:
        fixed = [1, height, width, 3]
        halves = plain & tf.reduce_all((2 * size == fixed[1:3]) & (size == extent(grid)))
        image = tf.cond(halves, lambda: compiled(halved)(tf.ensure_shape(pixels, fixed)), resample)
    else:
        image = resample()
    image.set_shape([None, None, 3])
    if antialias or radius > 1:
        image = tf.clip_by_value(image, 0.0, 255.0)
    return mirror(image, view.scale < 0)


def image_pixels(pixels: Pixels, view: View, target: tf.Tensor) -> tf.Tensor | None:
    if pixels.image is None:
        return None
    if view.interpolation in (None, "nearest"):
        return nearest_pixels(pixels.image, view, target)
    read_reduced = pixels.reduced_image
    if read_reduced is None:
        return interpolated_pixels(pixels.image, view, target)
    # Reduce as far as possible without having to enlarge again.
    choices = float64([1, 2, 4, 8])
    most = tf.minimum(1 / tf.reduce_max(tf.abs(view.scale)) + NUDGE, float64(pixels.most_reduction))
    reduction = tf.reduce_max(tf.where(choices <= most, choices, 1))
    view = view._replace(scale=view.scale * reduction, readable=view.readable / reduction)
    return interpolated_pixels(lambda window: read_reduced(window, reduction), view, target)


def render(scene: Scene) -> Picture:
    view, pixels, objects, about = scene
    if view.interpolation is None:
        view = view._replace(readable=view.visible)
    place = covered_pixels(view)
    if pixels.image is not None or pixels.mask is not None:
        remedy = f"The output is over {LONGEST_SIDE} pixels a side. Make it smaller than"
        with require(tf.reduce_all(view.size <= LONGEST_SIDE), about, remedy, view.size):
            place = tf.identity(place)
    start, end = tf.unstack(place)
    target = tf.stack([start, tf.maximum(end, start + 1)])
    if objects is not None:
        objects = clipped(objects, on_canvas(view, objects.boxes), place)
    return Picture(
        image=image_pixels(pixels, view, target),
        mask=None if pixels.mask is None else nearest_pixels(pixels.mask, view, target),
        real=None if pixels.real is None else nearest_pixels(pixels.real, view, target),
        place=place,
        size=view.size,
        objects=objects,
        about=moved(about, tf.linalg.diag(view.scale), view.offset),
    )


def reopen(picture: Picture) -> Scene:
    """A scene of a picture's pixels, for more geometry."""
    start = picture.place[0]
    visible = from_origin(extent(picture.place))
    view = View(picture.size, float64([1, 1]), start, visible, visible)
    objects = picture.objects
    if objects is not None:
        objects = objects._replace(boxes=objects.boxes - start)
    pixels = Pixels(held(picture.image), held(picture.mask), held(picture.real))
    return Scene(view, pixels, objects, moved(picture.about, float64([[1, 0], [0, 1]]), -start))
