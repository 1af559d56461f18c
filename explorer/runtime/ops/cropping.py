"""Steps that choose a window of the canvas.

In evaluation a random window is the centred one. But where it could lose labels, it becomes the
whole image if it is stretched afterwards, and else tiles of its size.
"""

from __future__ import annotations

import tensorflow as tf

from ..core.draws import Draws
from ..core.grid import choose_tile, shows_everything
from ..core.numbers import (
    NUDGE,
    Number,
    Pair,
    as_ids,
    between,
    clamp,
    float64,
    is_fixed,
    round_down,
    round_nearest,
    round_up,
)
from ..core.objects import find_flagged, keep_objects, measure_objects
from ..core.rectangles import area, extent
from ..core.render import decode_once, render, render_objects
from ..core.scene import Scene, require
from ..core.view import View, crop_view, pad_view, scale_view, snap_view, stretch_view
from ..core.viewing import change_view, take_window


def window_start(slack: tf.Tensor, share: Number, is_drawn: bool) -> tf.Tensor:
    """Returns a window's offset in whole pixels: a share of the room that it has to move in.

    `slack` is that room. If it is negative, the image is centred in the window.
    """
    # One more for a draw, so that the last position is as likely as the others.
    inside = tf.minimum(round_down((slack + int(is_drawn)) * share), slack)
    return tf.where(slack >= 0, inside, tf.math.ceil(slack / 2))


def draw_window(view: View, size: tf.Tensor, share: tf.Tensor, training: bool) -> View:
    view = crop_view(view, window_start(view.size - size, share, training), size)
    return snap_view(view) if training else view


def draw_patch(draws: Draws, size: tf.Tensor, patch_size: tf.Tensor) -> tf.Tensor:
    """Returns a rectangle of whole pixels, at a random position within `size`."""
    patch_size = clamp(round_nearest(patch_size), 0, size)
    start = window_start(size - patch_size, draws.of("position").uniform(2), draws.is_random)
    return tf.stack([start, start + patch_size])


def draw_crop_size(
    draws: Draws, least: tf.Tensor, room: tf.Tensor, up_to: Number, keep_ratio: bool
) -> tf.Tensor:
    """Draws a size from `least` up to the height `up_to`, as far as `room` allows."""
    most = clamp(room, least, round_down(least * (float64(up_to) / least[0])))
    if keep_ratio:
        spare = round_down(least[0] * (tf.reduce_min(most / least) - 1))
        height = least[0] + window_start(spare, draws.uniform(), True)
        return round_down(least * (height / least[0]))
    return least + window_start(most - least, draws.uniform(2), True)


def crop(
    scene: Scene,
    draws: Draws,
    height: Number,
    width: Number,
    position: str | Pair = "random",
    up_to: Number | None = None,
    keep_ratio: bool = False,
) -> Scene:
    """Cuts out a window. `position` is "random", "center" or (x, y) from 0 to 1. It may pad."""
    view, size, draws = scene.view, float64([height, width]), draws.centred()
    is_random = isinstance(position, str) and position == "random"
    if is_random and shows_everything(scene, draws):
        return choose_tile(scene, size)
    if up_to is not None:
        size = draw_crop_size(draws.of("size"), size, view.size, up_to, keep_ratio)
    if is_random:
        return take_window(scene, draw_window(view, size, draws.uniform(2), draws.training))
    share = float64([0.5, 0.5] if isinstance(position, str) else position[::-1])
    view = crop_view(view, window_start(view.size - size, share, False), size)
    return change_view(scene, view) if up_to is None else take_window(scene, view)


def cut_tiles(scene: Scene, height: Number, width: Number, overlap: Number = 0) -> Scene:
    """Makes the image into several samples, which together show all of it."""
    return choose_tile(scene, float64([height, width]), overlap)


def margins_around_objects(scene: Scene) -> tf.Tensor:
    """Returns the margins around all objects, as [[top, left], [bottom, right]]; 0 if none."""
    if not scene.columns:
        return tf.zeros([2, 2], tf.float64)
    boxes, visibility = measure_objects(render_objects(scene))
    low, high = tf.unstack(tf.boolean_mask(boxes, visibility > 0), 2, axis=1)
    margins = tf.reduce_min(tf.stack([low, scene.view.size - high]), 1)
    return tf.where(tf.size(low) > 0, tf.maximum(margins, 0), 0)


def trim(
    scene: Scene,
    draws: Draws,
    rows: Number,
    columns: Number,
    probability: Number = 1,
    share: Number = 0,
    share_of: str = "side",
) -> Scene:
    """Removes rows and columns, split at random between opposite edges.

    Each edge also loses a random part, up to `share`, of the side or of the margin around the
    objects.
    """
    if shows_everything(scene, draws):
        return scene
    draws = draws.centred()
    view, happens = scene.view, float64(tf.convert_to_tensor(draws.happens(probability)))
    if not is_fixed(share, 0):
        room = view.size - 1 if share_of == "side" else margins_around_objects(scene)
        before, after = tf.unstack(
            tf.floor(room * draws.of("edges").uniform(2, 2) * (float64(share) * happens))
        )
        view = crop_view(view, before, view.size - before - after)
    size = view.size - float64([rows, columns]) * happens
    remedy = "Trim would leave no pixels. Trim fewer rows and columns than"
    with require(tf.reduce_all(size >= 1), scene, remedy, view.size):
        place = tf.identity(draws.uniform(2))
    return take_window(
        scene, draw_window(view, size, place, draws.training), happened=lambda: happens > 0
    )


def random_resized_crop(
    scene: Scene,
    draws: Draws,
    height: Number,
    width: Number,
    scale: Pair,
    ratio: Pair,
    interpolation: str = "bilinear",
    antialias: bool = False,
) -> Scene:
    """Takes a window of random area and aspect ratio: the first of ten tries that fits."""
    view, draws = scene.view, draws.centred()
    if shows_everything(scene, draws):
        whole = stretch_view(view, float64([height, width]), interpolation, antialias)
        return change_view(scene, whole)
    area_share, ratio_share = tf.unstack(draws.uniform(2, 10, 1))
    narrowest, widest = tf.unstack(float64(ratio))
    areas = tf.reduce_prod(view.size) * between(scale[0], scale[1], area_share)
    log_ratios = between(tf.math.log(narrowest), tf.math.log(widest), ratio_share)
    tries = tf.sqrt(areas * tf.exp(log_ratios * float64([-1, 1])))
    # If none fits: the largest window whose ratio is allowed.
    largest = tf.minimum(view.size, tf.reverse(view.size, [0]) * [1 / narrowest, widest])
    sizes = tf.maximum(round_nearest(tf.concat([tries, largest[None]], 0)), 1)
    fitting = tf.reduce_all(sizes <= view.size, 1)
    size = tf.gather(sizes, tf.reduce_min(tf.where(fitting, tf.range(11), 10)))
    start = window_start(view.size - size, draws.of("position").uniform(2), draws.training)
    was_resampled = view.interpolation is not None
    view = stretch_view(
        crop_view(view, start, size), float64([height, width]), interpolation, antialias
    )
    return take_window(
        scene,
        snap_view(view) if was_resampled and draws.training else view,
        scale=lambda: tf.reduce_prod(size / scene.view.size),
        ratio=lambda: size[1] / size[0],
    )


def scale_jitter(
    scene: Scene,
    draws: Draws,
    height: Number,
    width: Number,
    low: Number,
    high: Number,
    interpolation: str = "bilinear",
    antialias: bool = False,
) -> Scene:
    """Fits the image to a random multiple of the size, crops the excess and pads the rest."""
    size, draws = float64([height, width]), draws.centred()
    multiple = between(low, high, draws.uniform())
    multiple = tf.minimum(multiple, 1) if shows_everything(scene, draws) else multiple
    factor = tf.reduce_min(size / scene.view.size) * multiple
    view = scale_view(scene.view, factor, interpolation, antialias)
    share = draws.of("position").uniform(2)
    view = draw_window(view, tf.minimum(view.size, size), share, draws.training)
    return take_window(scene, pad_view(view, size, 0), multiple=multiple)


def box_crop(
    scene: Scene, draws: Draws, height: Number, width: Number, min_visibility: Number
) -> Scene:
    """A random crop that keeps at least `min_visibility` of one box, or as much as it can."""
    view, size = scene.view, float64([height, width])
    if not scene.columns or not draws.training:
        return crop(scene, draws, height, width)
    objects = measure_objects(render_objects(scene))
    is_candidate = (objects.visibility > 0) & ~find_flagged(scene)
    objects = tf.nest.map_structure(lambda rows: tf.boolean_mask(rows, is_candidate), objects)
    slack, share = view.size - size, draws.uniform(2)

    def start_near_a_box() -> tf.Tensor:
        overlaps = tf.minimum(extent(objects.boxes), size)
        reachable = objects.visibility * tf.reduce_prod(overlaps, 1) / area(objects.boxes)
        wanted = tf.minimum(float64(min_visibility), tf.reduce_max(reachable))
        rows = tf.where(reachable + NUDGE >= wanted)[:, 0]
        row = rows[tf.cast(draws.of("box").uniform() * float64(tf.size(rows)), tf.int32)]
        overlap = overlaps[row] * tf.sqrt(wanted / reachable[row])
        low, high = tf.unstack(objects.boxes[row])
        first = clamp(round_up(low + overlap - size), 0, slack)
        last = clamp(round_down(high - overlap), first, slack)
        return first + window_start(last - first, share, True)

    anywhere = window_start(slack, share, True)
    start = tf.cond(tf.size(objects.visibility) > 0, start_near_a_box, lambda: anywhere)
    return take_window(scene, crop_view(view, tf.where(slack >= 0, start, anywhere), size))


def class_crop(
    scene: Scene, draws: Draws, height: Number, width: Number, max_share: Number
) -> Scene:
    """The first of ten random crops in which no mask class passes `max_share`, or the best."""
    view, size = scene.view, float64([height, width])
    name = next((name for name, plane in scene.planes.items() if plane.kind.holds_classes), None)
    if name is None or not draws.training:
        return crop(scene, draws, height, width)
    scene = decode_once(scene, [name])
    plane = scene.planes[name]
    alone, ignore_id = scene._replace(planes={name: plane}, columns={}), as_ids(plane.kind.padding)
    shares = draws.uniform(10, 2)

    def next_try(tries: tf.Tensor, best: tf.Tensor, lowest: tf.Tensor) -> list[tf.Tensor]:
        window = draw_window(view, size, shares[tries], True)
        ids = tf.reshape(render(change_view(alone, window)).planes[name].pixels, [-1])
        classes, _, counts = tf.unique_with_counts(tf.cast(ids, tf.int32))
        # In a binary mask the ignore id, 0, is the background class too.
        counts = float64(tf.where(tf.equal(classes, ignore_id) & (ignore_id != 0), 0, counts))
        total = tf.reduce_sum(counts)
        largest = tf.where(total > 0, tf.reduce_max(counts) / total, 1)
        return [tries + 1, tf.where(largest < lowest, tries, best), tf.minimum(largest, lowest)]

    _, best, _ = tf.while_loop(
        lambda tries, _, lowest: (tries < 10) & (lowest > float64(max_share)),
        next_try,
        [tf.constant(0), tf.constant(0), float64(2)],
    )
    view = draw_window(view, size, shares[best], True)
    return take_window(scene, view)


def iou_crop(
    scene: Scene, draws: Draws, scale: Pair, ratio: Pair, probability: Number = 1
) -> Scene:
    """SSD's crop: a window that overlaps some box enough. Boxes whose centres it misses go.

    Each round draws the least IoU, or no crop at all, and then tries 40 windows.
    """
    view, rounds, tries = scene.view, 16, 40
    if not scene.columns or not draws.training:
        return scene
    boxes, visibility = measure_objects(render_objects(scene))
    options = float64([0, 0.1, 0.3, 0.5, 0.7, 0.9, 1])
    least = tf.repeat(tf.gather(options, tf.cast(draws.uniform(rounds) * 7, tf.int32)), tries)
    sizes = round_down(
        view.size * between(scale[0], scale[1], draws.of("size").uniform(rounds * tries, 2))
    )
    starts = round_down((view.size - sizes) * draws.of("position").uniform(rounds * tries, 2))
    windows = tf.stack([starts, starts + sizes], 1)[:, None]
    low, high = tf.unstack(windows, axis=2)
    centres = tf.reduce_mean(boxes, 1)
    holds = tf.reduce_all((low < centres) & (centres < high), -1) & (visibility > 0)
    shared = area(clamp(boxes, low[:, :, None], high[:, :, None]))
    ious = tf.where(holds, shared / (area(boxes) + area(windows) - shared), -1)
    shape = sizes[:, 1] / sizes[:, 0]
    fits = (shape >= float64(ratio[0])) & (shape <= float64(ratio[1])) & (area(windows)[:, 0] > 0)
    ends = (least >= 1) | (fits & (tf.reduce_max(ious, 1) >= least))
    first = tf.reduce_min(tf.where(ends, tf.range(rounds * tries), rounds * tries - 1))
    crops = ends[first] & (least[first] < 1) & draws.chance(probability)
    start, size = tf.where(crops, starts[first], 0), tf.where(crops, sizes[first], view.size)
    scene = keep_objects(scene, holds[first] | ~crops)
    return take_window(scene, crop_view(view, start, size), happened=crops)
