"""Steps that combine samples."""

from __future__ import annotations

import tensorflow as tf

from ..core.branching import Change
from ..core.combining import blend, paste_pieces, paste_region
from ..core.draws import Draws
from ..core.noting import note_draws
from ..core.numbers import Number, Pair, between, clamp, float64, round_nearest
from ..core.objects import (
    find_flagged,
    find_paintable,
    hide_objects,
    keep_objects,
    measure_objects,
    paint_objects,
)
from ..core.rectangles import area, as_xyxy, paint_rectangle, share_inside
from ..core.render import pad_plane, render
from ..core.scene import Region, Scene
from ..core.view import choose_view, crop_view, scale_view, static_size
from ..core.viewing import change_view
from ..targets.object_masks import REGIONS, bound_regions
from .choosing import run_chosen
from .cropping import draw_patch
from .partners import Partner
from .resizing import resize

NO_OBJECT_MASKS = (
    "CopyPaste: it pastes objects by their masks, and the data has no object masks. Open it with "
    "ex.load(..., object_masks=True). To paste whole boxes instead, set needs_masks=False."
)


def mosaic_piece(
    scene: Scene, corner: tuple[int, int], centre: tf.Tensor, size: tf.Tensor, share: tf.Tensor
) -> Scene:
    """Returns one quarter of a mosaic. The image touches the centre, and any excess is cut off."""
    after = tf.constant(corner) > 0
    view = scale_view(scene.view, tf.reduce_min(size / scene.view.size) * share, "bilinear", False)
    room = tf.where(after, size - centre, centre)
    return change_view(scene, crop_view(view, tf.where(after, float64(0), view.size - room), room))


def mosaic(
    scene: Scene,
    draws: Draws,
    partner: Partner,
    height: Number,
    width: Number,
    scale: Pair,
    center: Pair,
    probability: Number = 1,
    alone: str = "letterbox",
) -> Scene:
    """Four samples around a random centre. `alone` is what happens when the chance fails."""
    size, happens = float64([height, width]), draws.chance(probability)
    single = resize(scene, height, width, fit="pad").view if alone == "letterbox" else scene.view
    size = size if alone == "letterbox" else tf.where(happens, size, single.size)
    centre = round_nearest(size * between(center[0], center[1], draws.uniform(2)))
    # Alone, the sample's quarter is the whole canvas and the other three are empty.
    centre = tf.where(happens, centre, size)
    shares = tf.unstack(between(scale[0], scale[1], draws.of("scale").uniform(4)))
    others = [partner(draws.of(f"partner {number}"), happens) for number in (1, 2, 3)]
    scene = note_draws(
        scene,
        happened=happens,
        partners=[other.facts.index for other in others],
        center=lambda: (centre / size)[::-1],
        scale=shares,
    )
    corners = [(0, 0), (0, 1), (1, 0), (1, 1)]
    own, *others = (
        mosaic_piece(piece, corner, centre, size, share)
        for piece, corner, share in zip([scene, *others], corners, shares, strict=True)
    )
    return paste_pieces([change_view(own, choose_view(happens, own.view, single)), *others], size)


def draw_partner_like(scene: Scene, draws: Draws, partner: Partner) -> Scene:
    """Returns the neighbour, stretched to this scene's canvas if it has another size."""
    other, size = partner.neighbour(draws.of("partner")), static_size(scene.view.size)
    if None not in size and size == static_size(other.view.size):
        return other
    return render(resize(other, *tf.unstack(scene.view.size)))


def mix_by_chance(scene: Scene, draws: Draws, probability: Number, mix: Change) -> Scene:
    """Runs `mix` in a branch, so that no partner is made when the chance fails."""
    happens = draws.happens(probability)
    return run_chosen(render(note_draws(scene, happened=happens)), tf.constant(0), [mix], happens)


def mix_up(
    scene: Scene, draws: Draws, partner: Partner, alpha: Number, probability: Number = 1
) -> Scene:
    """Blends in a partner. The sample keeps the larger share, its mask and its integer label."""

    def mix(scene: Scene) -> Scene:
        other, share = draw_partner_like(scene, draws, partner), draws.beta(alpha)
        share = tf.minimum(share, 1 - share)
        return blend(note_draws(scene, partner=other.facts.index, share=share), other, share)

    return mix_by_chance(scene, draws, probability, mix)


def cut_mix(
    scene: Scene,
    draws: Draws,
    partner: Partner,
    alpha: Number,
    probability: Number = 1,
    overhang: bool = False,
) -> Scene:
    """Pastes in a rectangle of a partner, with all its targets; the label goes by area."""

    def mix(scene: Scene) -> Scene:
        size, other = scene.view.size, draw_partner_like(scene, draws, partner)
        sides = size * tf.sqrt(draws.beta(alpha))
        if overhang:
            centre = size * draws.of("position").uniform(2)
            patch = clamp(round_nearest(centre + sides * float64([[-0.5], [0.5]])), 0, size)
        else:
            patch = draw_patch(draws, size, sides)
        scene = note_draws(scene, partner=other.facts.index, window=lambda: as_xyxy(patch)[0])
        return paste_region(scene, other, Region(paint_rectangle(patch, size), patch))

    return mix_by_chance(scene, draws, probability, mix)


def drop_remnants(scene: Scene, region: Region, min_pixels: Number) -> Scene:
    """Drops the objects of a rendered scene of which `region` would leave too few pixels.

    As in the paper's code, an object stays if no edge of its box would move by over 10 pixels.
    """
    before = measure_objects(scene).boxes
    if REGIONS in scene.planes:
        regions = tf.cast(pad_plane(scene, REGIONS), tf.int32)
        left = tf.where(region.inside, 0, regions)[..., 0]
        after, pixels = bound_regions(left, scene.columns["object_masks"].values.regions)
    else:
        after = measure_objects(hide_objects(scene, region)).boxes
        pixels = area(before) * (1 - share_inside(before, region.inside))
    has_shrunk = tf.reduce_any(tf.abs(after - before) > 10, [1, 2])
    if REGIONS in scene.planes:
        has_shrunk &= find_paintable(scene)  # an object without a mask has no pixels to count
    return keep_objects(scene, ~has_shrunk | (pixels > float64(min_pixels)))


def copy_paste(
    scene: Scene,
    draws: Draws,
    partner: Partner,
    share: Number | None,
    probability: Number = 1,
    needs_masks: bool = False,
    min_pixels: Number | None = None,
) -> Scene:
    """Pastes in some of a partner's objects, where they are (Ghiasi et al., CVPR 2021)."""
    if needs_masks and "object_masks" not in scene.columns and scene.facts.settings.logs:
        raise ValueError(NO_OBJECT_MASKS)
    if not scene.columns:
        return render(scene)
    if share is None:
        share = draws.of("share").uniform()  # which makes every number of objects equally likely

    def paste(scene: Scene) -> Scene:
        other = draw_partner_like(scene, draws, partner)
        visibility = measure_objects(other).visibility
        shares = tf.random.stateless_uniform(
            tf.shape(visibility), draws.of("objects").seed(), dtype=tf.float64
        )
        is_taken = (shares < float64(share)) & (visibility > 0) & ~find_flagged(other)
        is_taken &= find_paintable(other)
        scene = note_draws(
            scene, partner=other.facts.index, objects=lambda: tf.math.count_nonzero(is_taken)
        )
        region = paint_objects(other, tf.reshape(tf.where(is_taken), [-1]))
        # A pasted box also brings along the objects that lie wholly within it.
        is_within = tf.equal(measure_objects(hide_objects(other, region)).visibility, 0)
        if min_pixels is not None:
            scene = drop_remnants(scene, region, min_pixels)
        return paste_region(scene, keep_objects(other, is_taken | is_within), region)

    return mix_by_chance(scene, draws, probability, paste)
