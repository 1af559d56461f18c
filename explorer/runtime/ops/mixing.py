"""Steps that combine samples. A partner has been through the same steps, with its own draws."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

import tensorflow as tf

from explorer.runtime.core.draws import Draws, Number, between, float64
from explorer.runtime.core.output import canvas_image, canvas_mask, canvas_real, to_uint8
from explorer.runtime.core.render import render, reopen
from explorer.runtime.core.scene import Picture, Pixels, Scene, held
from explorer.runtime.core.view import (
    clamp,
    cropped,
    extent,
    from_origin,
    round_nearest,
    whole_view,
)
from explorer.runtime.ops.colour import draw_patch, within_patch
from explorer.runtime.ops.resizing import resize, scaled
from explorer.runtime.targets.boxes import Objects, area, clipped, joined

# Draws another sample of the same split, and gives it as a scene or a picture.
Partner = Callable[[Draws], Any]


def partners(sample: Mapping[str, Any], earlier_steps: Callable[..., Any]) -> Partner:
    if "pool" not in sample:
        raise ValueError(
            "Steps that mix samples draw their partners from the index, so they work neither with "
            "another source nor in your own Dataset.map. Use make_dataset() with the index."
        )
    position, count, fetch = sample["pool"]

    def draw_partner(draws: Draws) -> Any:
        skipped = tf.cast(draws.uniform() * float64(count - 1), tf.int64)
        other = fetch((position + 1 + skipped) % count)
        return earlier_steps(other, draws.of_sample(other["index"]))

    return draw_partner


def mosaic_tile(
    scene: Scene, corner: tuple[int, int], centre: tf.Tensor, size: tf.Tensor, share: tf.Tensor
) -> Scene:
    """One quarter: the image touches the centre, and what overhangs the canvas is cut off."""
    after = tf.constant(corner) > 0
    view = scaled(scene.view, tf.reduce_min(size / scene.view.size) * share, "bilinear", False)
    room = tf.where(after, size - centre, centre)
    return scene._replace(view=cropped(view, tf.where(after, float64(0), view.size - room), room))


def mosaic(
    scene: Scene,
    draws: Draws,
    partner: Partner,
    height: Number,
    width: Number,
    scale: Number,
    center: Number,
    probability: Number = 1,
) -> Scene:
    """Four samples around a random centre. When the chance fails, the sample is letterboxed."""
    size, happens = float64([height, width]), draws.chance(probability)
    centre = round_nearest(size * between(center[0], center[1], draws.uniform(2)))
    # Alone, the sample's quarter is the whole canvas and the other three are empty.
    centre = tf.where(happens, centre, size)
    shares = tf.unstack(between(scale[0], scale[1], draws.of("scale").uniform(4)))
    corners = [(0, 0), (0, 1), (1, 0), (1, 1)]
    scenes = [scene] + [partner(draws.of(f"partner {number}")) for number in (1, 2, 3)]
    scenes = [
        mosaic_tile(tile, corner, centre, size, share)
        for tile, corner, share in zip(scenes, corners, shares, strict=True)
    ]
    alone = resize(scene, height, width, fit="pad").view
    view = tf.nest.map_structure(
        lambda ours, whole: tf.where(happens, ours, whole) if tf.is_tensor(ours) else ours,
        scenes[0].view,
        alone,
    )
    tiles = [render(tile) for tile in (scenes[0]._replace(view=view), *scenes[1:])]

    def assembled(layer: Callable[[Picture], tf.Tensor]) -> tf.Tensor:
        parts = [layer(tile) for tile in tiles]
        return tf.concat([tf.concat(parts[:2], 1), tf.concat(parts[2:], 1)], 0)

    def shifted(tile: Picture, corner: tuple[int, int]) -> Objects | None:
        objects = tile.objects
        return objects and objects._replace(boxes=objects.boxes + centre * float64(corner))

    first, pixels = tiles[0], Pixels()
    if first.image is not None:
        image = assembled(lambda tile: canvas_image(tile._replace(image=to_uint8(tile.image))))
        pixels = Pixels(image=held(image), real=held(assembled(canvas_real)))
    if first.mask is not None:
        pixels = pixels._replace(mask=held(assembled(canvas_mask)))
    objects = joined([shifted(tile, corner) for tile, corner in zip(tiles, corners, strict=True)])
    about = first.about
    if about.soft_label is not None:
        areas = tf.cast(tf.stack([area(tile.place) for tile in tiles]), tf.float32)
        labels = tf.stack([tile.about.soft_label for tile in tiles])
        about = about._replace(
            soft_label=tf.linalg.matvec(labels, areas / tf.reduce_sum(areas), True)
        )
    return Scene(whole_view(size), pixels, objects, about)


def draw_beta(draws: Draws, alpha: Number) -> tf.Tensor:
    """A share from Beta(alpha, alpha)."""
    if not draws.is_random:
        return draws.uniform()
    pair = tf.random.stateless_gamma(
        [2], draws.of("share").seed(), float64(alpha), dtype=tf.float64
    )
    return pair[0] / tf.reduce_sum(pair)


def partner_like(picture: Picture, draws: Draws, partner: Partner) -> Picture:
    """A partner, stretched to this picture's canvas if it has another size."""
    height, width = tf.unstack(picture.size)
    return render(resize(reopen(partner(draws.of("partner"))), height, width))


def blended(
    ours: Picture,
    theirs: Picture,
    share: tf.Tensor,
    objects: Objects | None,
    layers: Mapping[str, tf.Tensor],
) -> Picture:
    """Our picture with new layers on the whole canvas, and `share` of their label."""
    about = ours.about
    if about.soft_label is not None:
        weight = tf.cast(share, tf.float32)
        soft_label = (1 - weight) * about.soft_label + weight * theirs.about.soft_label
        about = about._replace(soft_label=soft_label)
    return ours._replace(place=from_origin(ours.size), objects=objects, about=about, **layers)


def mix_up(
    picture: Picture, draws: Draws, partner: Partner, alpha: Number, probability: Number = 1
) -> Picture:
    """Blends in a partner. The sample keeps the larger share, its mask and its integer label."""
    other = partner_like(picture, draws, partner)
    happens, share = draws.chance(probability), draw_beta(draws, alpha)
    share = tf.where(happens, tf.minimum(share, 1 - share), 0)
    layers = {}
    if picture.image is not None:
        ours = tf.cast(canvas_image(picture), tf.float32)
        layers["image"] = ours + (canvas_image(other) - ours) * tf.cast(share, tf.float32)
        theirs = canvas_real(other) * tf.cast(happens, tf.uint8)
        layers["real"] = tf.bitwise.bitwise_or(canvas_real(picture), theirs)
    if picture.mask is not None:
        layers["mask"] = canvas_mask(picture)
    objects = other.objects
    if objects is not None:
        objects = objects._replace(visibility=objects.visibility * float64(happens))
    return blended(picture, other, share, joined([picture.objects, objects]), layers)


def uncovered(objects: Objects, patch: tf.Tensor) -> Objects:
    """Takes a patch off the boxes' visibility, and trims those that lose a whole side to it."""
    hidden = clamp(objects.boxes, *tf.unstack(patch))
    left = 1 - tf.math.divide_no_nan(area(hidden), area(objects.boxes))
    spans = extent(hidden) >= extent(objects.boxes)
    cuts = tf.reverse(spans, [1]) & (extent(hidden) > 0)
    (low, high), (start, end) = tf.unstack(objects.boxes, axis=1), tf.unstack(hidden, axis=1)
    new_low = tf.where(cuts & (start <= low), end, low)
    new_high = tf.maximum(tf.where(cuts & (end >= high), start, high), new_low)
    boxes = tf.stack([new_low, new_high], 1)
    return objects._replace(boxes=boxes, visibility=objects.visibility * left)


def cut_mix(
    picture: Picture, draws: Draws, partner: Partner, alpha: Number, probability: Number = 1
) -> Picture:
    """Pastes in a rectangle of a partner, with its mask and boxes; the label goes by area."""
    other = partner_like(picture, draws, partner)
    share = tf.where(draws.chance(probability), draw_beta(draws, alpha), 0)
    patch = draw_patch(draws, picture.size, picture.size * tf.sqrt(share))
    layers = {}
    if picture.image is not None:
        inside = within_patch(patch, picture.size)
        ours = tf.cast(canvas_image(picture), tf.float32)
        layers["image"] = tf.where(inside, canvas_image(other), ours)
        layers["real"] = tf.where(inside, canvas_real(other), canvas_real(picture))
    if picture.mask is not None:
        inside = within_patch(patch, picture.size)
        layers["mask"] = tf.where(inside, canvas_mask(other), canvas_mask(picture))
    objects = None
    if picture.objects is not None and other.objects is not None:
        pasted = clipped(other.objects, other.objects.boxes, patch)
        objects = joined([uncovered(picture.objects, patch), pasted])
    return blended(picture, other, area(patch) / tf.reduce_prod(picture.size), objects, layers)
