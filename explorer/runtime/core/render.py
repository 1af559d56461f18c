"""Rendering: computes the pixels that a view shows, for the steps that need them.

A rendered plane holds only the scene's `place`. The padding around it is added last, so colour
steps leave it alone.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping

import tensorflow as tf

from .compiling import traced_once
from .motion import affine_motion
from .numbers import Numbers, float64
from .objects import clip_objects, move_objects
from .pixels import LazyPixels, choose_pixels, cut
from .rectangles import as_window, extent
from .resampling import pixels_around, resample_image, take_nearest
from .scene import Plane, PlaneKind, Scene, require
from .view import View, covered_pixels, magnify_view, start_view

LONGEST_SIDE = 16384
MOST_PIXELS = 2**27
# The name of a plane that marks padding. Warps and mixes add it, since their padding can have any
# shape.
COVERAGE = "coverage of the canvas"


class Coverage(PlaneKind):
    """uint8: 1 on the image, 0 on padding."""

    def blend(self, ours: tf.Tensor, theirs: tf.Tensor, share: tf.Tensor) -> tf.Tensor:
        return tf.bitwise.bitwise_or(ours, theirs * tf.cast(share > 0, tf.uint8))


def rendered_plane(kind: PlaneKind, pixels: tf.Tensor, place: tf.Tensor) -> Plane:
    """Returns a plane whose pixels are already computed, and lie at `place` on the canvas."""

    def read(window: tf.Tensor) -> tf.Tensor:
        corner = tf.tile(tf.cast(place[0], tf.int32) * kind.zoom, [2])
        return cut(pixels, tf.maximum(window - corner, [0, 0, 1, 1]))

    return Plane(kind, LazyPixels(read), pixels)


def set_pixels(scene: Scene, pixels: Mapping[str, tf.Tensor]) -> Scene:
    """Returns a rendered scene with new pixels in the named planes."""
    changed = {
        n: rendered_plane(scene.planes[n].kind, new, scene.place) for n, new in pixels.items()
    }
    return scene._replace(planes={**scene.planes, **changed})


def resample_plane(plane: Plane, view: View, target: tf.Tensor) -> tf.Tensor:
    """Returns the pixels of the canvas rectangle `target`. Only images are interpolated."""
    kind, source, _ = plane
    view, target = magnify_view(view, kind.zoom), target * kind.zoom if kind.zoom > 1 else target
    if kind.is_image:
        return resample_image(source, view, target, clips=kind.levels is None)
    pixels = take_nearest(source.read, view, target)
    if kind.holds_vectors:
        pixels = kind.move_values(pixels, affine_motion(tf.linalg.diag(view.scale), view.offset))
    return pixels


def render(scene: Scene) -> Scene:
    """Resamples every plane as the view says, and moves and clips the objects to match."""
    if scene.is_rendered:
        return scene
    view = scene.view
    if view.interpolation is None:
        view = view._replace(readable=view.visible)
    place = covered_pixels(view)
    if scene.planes:
        fits = tf.reduce_all(view.size <= LONGEST_SIDE) & (tf.reduce_prod(view.size) <= MOST_PIXELS)
        limit = f"{LONGEST_SIDE} pixels a side or {MOST_PIXELS // 10**6} million in all"
        with require(fits, scene, f"The output is over {limit}. Make it smaller than", view.size):
            place = tf.identity(place)
    start, end = tf.unstack(place)
    target = tf.stack([start, tf.maximum(end, start + 1)])
    pixels = {name: resample_plane(plane, view, target) for name, plane in scene.planes.items()}
    scene = move_objects(scene, affine_motion(tf.linalg.diag(view.scale), view.offset))
    scene = clip_objects(scene, place)
    scene = scene._replace(view=start_view(view.size, place), is_rendered=True, pieces=())
    return set_pixels(scene, pixels)


def render_objects(scene: Scene) -> Scene:
    """Moves and clips the objects as `render` does. The result has no planes."""
    return render(scene._replace(planes={}))


def decode_once(scene: Scene, names: Iterable[str]) -> Scene:
    """Decodes the named planes now, so that several renders of them share the decoding."""
    known = tf.stack(pixels_around(scene.view.readable, scene.view.readable))
    planes = dict(scene.planes)
    for name in [] if scene.is_rendered else names:
        kind, source, _ = planes[name]
        planes[name] = rendered_plane(kind, source.read(as_window(known * kind.zoom)), known)
    return scene._replace(planes=planes)


def magnify_pixels(pixels: tf.Tensor, zoom: int) -> tf.Tensor:
    return pixels if zoom == 1 else tf.repeat(tf.repeat(pixels, zoom, 0), zoom, 1)


def add_coverage(scene: Scene) -> Scene:
    """Adds the COVERAGE plane to a rendered scene that does not have it yet."""
    if COVERAGE in scene.planes:
        return scene
    height, width = tf.unstack(tf.cast(tf.maximum(extent(scene.place), 1), tf.int32))
    plane = rendered_plane(Coverage(), tf.ones([height, width, 1], tf.uint8), scene.place)
    return scene._replace(planes={**scene.planes, COVERAGE: plane})


@traced_once
def add_frame(pixels: tf.Tensor, place: tf.Tensor, size: tf.Tensor, fill: tf.Tensor) -> tf.Tensor:
    """Pads the pixels of `place` with `fill`, to a canvas of `size`."""
    (start, end), size = tf.unstack(tf.cast(place, tf.int32)), tf.cast(size, tf.int32)
    # As a matrix it is copied row by row, not byte by byte.
    stretch = tf.constant([1, pixels.shape[2]])
    rows = tf.reshape(pixels, tf.shape(pixels)[:2] * stretch)
    whole = tf.raw_ops.PadV2(
        input=tf.strided_slice(rows, [0, 0], (end - start) * stretch),
        paddings=tf.stack([start * stretch, (size - end) * stretch], 1),
        constant_values=fill,
    )
    return tf.reshape(whole, [*tf.unstack(size), pixels.shape[2]])


def frame_plane(scene: Scene, name: str, fill: Numbers = 0) -> tf.Tensor:
    """Returns a plane of a rendered scene on the whole canvas, with `fill` around its place."""
    kind, _, pixels = scene.planes[name]
    pixels, view = kind.widen_for_padding(pixels), magnify_view(scene.view, kind.zoom)
    return add_frame(pixels, view.visible, view.size, tf.cast(float64(fill), pixels.dtype))


def needs_fill_by_coverage(scene: Scene, name: str) -> bool:
    """Whether a plane's padding must be painted by coverage, because a frame is not enough.

    That holds for an image with padding inside its place, or with a fill of three values. Other
    planes get their padding from the step that makes it.
    """
    kind = scene.planes[name].kind
    return kind.is_image and (COVERAGE in scene.planes or float64(kind.padding).shape.rank > 0)


def pad_plane(scene: Scene, name: str) -> tf.Tensor:
    """Returns a plane of a rendered scene on the whole canvas, with all its padding."""
    kind = scene.planes[name].kind
    if not needs_fill_by_coverage(scene, name):
        return frame_plane(scene, name, kind.padding)
    is_padding = tf.equal(whole_coverage(scene, kind.zoom), 0)
    return choose_pixels(is_padding, kind.padding, frame_plane(scene, name))


def whole_coverage(scene: Scene, zoom: int = 1) -> tf.Tensor:
    """HxWx1 uint8 for a rendered scene: 1 on the image, 0 on padding."""
    return magnify_pixels(pad_plane(add_coverage(scene), COVERAGE), zoom)
