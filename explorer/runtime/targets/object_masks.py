"""A mask for each object. However many there are, they move as one plane.

That plane holds region numbers. A region is the set of pixels that the same objects cover, and
region 0 belongs to none. A column lists each object's regions, so overlaps survive.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from itertools import accumulate
from typing import NamedTuple

import tensorflow as tf

from ..core.motion import Motion
from ..core.numbers import float64
from ..core.pixels import LazyPixels
from ..core.rectangles import as_rectangles, as_xyxy
from ..core.render import pad_plane, set_pixels
from ..core.scene import Column, ColumnKind, Extents, Plane, PlaneKind, SampleDict, Scene
from ..core.settings import Settings
from ..core.view import static_size
from .boxes import as_dense
from .mask import offer_aligned

REGIONS = "regions of the objects"


class Members(NamedTuple):
    regions: tf.Tensor  # NxR booleans; column r is for region r + 1
    areas: tf.Tensor  # what each object would cover if nothing were cut; 0 if it has only a box
    centres: tf.Tensor  # the points at which a motion's change of area is measured


def find_regions(codes: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """Numbers the distinct values of a flat tensor from 1.

    Returns each element's number, and for each number the position of its first element.
    """
    values, numbers = tf.unique(codes)
    return numbers + 1, tf.math.unsorted_segment_min(
        tf.range(tf.size(codes)), numbers, tf.size(values)
    )


def split_into_regions(sample: SampleDict) -> SampleDict:
    """Converts a sample's NxHxW object masks to regions, unless they are regions already."""
    masks = sample.get("object_masks")
    if masks is None or isinstance(masks, Mapping):
        return sample
    masks = tf.cast(as_dense(masks), tf.bool)
    count, height, width = tf.unstack(tf.shape(masks), 3)
    flat = tf.reshape(masks, [count, height * width])
    # Sums of random 64-bit weights tell the sets of objects apart.
    weights = tf.random.stateless_uniform([count], [0, 0], None, None, tf.int64)
    _, codes = tf.while_loop(
        lambda at, _: at < count,
        lambda at, codes: (
            at + 1,
            tf.reshape(tf.where(flat[at], codes + weights[at], codes), [-1]),
        ),
        (0, tf.zeros([height * width], tf.int64)),
        (tf.TensorShape([]), tf.TensorShape([None])),
    )
    numbers, places = find_regions(codes)
    stored = {
        "regions": tf.reshape(numbers, [height, width]),
        "members": tf.gather(flat, places, axis=1),
        "areas": tf.math.count_nonzero(flat, 1),
    }
    return {**sample, "object_masks": stored}


def with_region_zero(members: tf.Tensor) -> tf.Tensor:
    return tf.pad(members, [[0, 0], [1, 0]])


def bound_regions(regions: tf.Tensor, members: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """Returns each object's rectangle and pixel count, from an HxW plane of regions."""
    members, ids = tf.cast(with_region_zero(members), tf.float32), tf.cast(regions, tf.int32)
    ends = []
    for lines in (ids, tf.transpose(ids)):
        counts = tf.raw_ops.DenseBincount(
            input=lines, size=tf.shape(members)[1], weights=tf.zeros([0], tf.float32)
        )
        on_line = tf.matmul(members, counts, transpose_b=True)
        places = float64(tf.range(tf.shape(lines)[0]))
        low = tf.reduce_min(tf.where(on_line > 0, places, 1e9), 1)
        ends.append(tf.stack([low, tf.reduce_max(tf.where(on_line > 0, places + 1, 0), 1)], 1))
    pixels = tf.reduce_sum(float64(on_line), 1)
    return tf.where(pixels[:, None, None] > 0, tf.stack(ends, 2), 0), pixels


class Regions(PlaneKind):
    holds_objects = True

    @classmethod
    def open(cls, sample: SampleDict, settings: Settings, size: tf.Tensor) -> dict[str, Plane]:
        source = (sample.get("object_masks") or {}).get("regions")
        if source is None:
            return {}
        if not isinstance(source, LazyPixels):
            source = offer_aligned(source, size, "object_masks")
        return {REGIONS: Plane(cls(), source)}

    def renumber_ids(self, parts: list[tf.Tensor], scenes: Sequence[Scene]) -> list[tf.Tensor]:
        counts = [tf.shape(scene.columns["object_masks"].values.regions)[1] for scene in scenes]
        pairs = zip(parts, accumulate(counts, initial=0), strict=False)
        return [tf.where(part > 0, tf.cast(part, tf.int32) + before, 0) for part, before in pairs]

    def blend(self, ours: tf.Tensor, theirs: tf.Tensor, share: tf.Tensor) -> tf.Tensor:
        return tf.concat([ours, theirs], 2)

    def after_combining(self, scene: Scene) -> Scene:
        """After a blend each pixel has two regions. Each such pair becomes one new region."""
        pixels: tf.Tensor = scene.planes[REGIONS].pixels
        if pixels.shape[2] == 1:
            return scene
        kind, values = scene.columns["object_masks"]
        pairs = tf.reshape(pixels, [-1, 2])
        numbers, places = find_regions(tf.bitcast(pairs, tf.int64))
        either = tf.gather(with_region_zero(values.regions), tf.gather(pairs, places), axis=1)
        column = Column(kind, values._replace(regions=tf.reduce_any(either, 2)))
        scene = scene._replace(columns={**scene.columns, "object_masks": column})
        height, width, _ = tf.unstack(tf.shape(pixels))
        return set_pixels(scene, {REGIONS: tf.reshape(numbers, [height, width, 1])})


class ObjectMasks(ColumnKind):
    row_axis = 1

    @classmethod
    def outline(cls, sample: SampleDict) -> tf.Tensor | None:
        stored = sample.get("object_masks")
        return stored and as_xyxy(bound_regions(stored["regions"], stored["members"])[0])

    @classmethod
    def open(cls, sample: SampleDict, settings: Settings) -> Column | None:
        if (stored := sample.get("object_masks")) is None:
            return None
        centres = tf.reduce_mean(as_rectangles(as_dense(sample["boxes"])), 1)
        return Column(cls(), Members(stored["members"], float64(stored["areas"]), centres))

    def join(self, groups: Sequence[Members]) -> Members:
        counts = [tf.shape(group.regions)[1] for group in groups]
        spread = []
        for group, count, end in zip(groups, counts, accumulate(counts), strict=True):
            margins = [[0, 0], [end - count, tf.add_n(counts) - end]]
            spread.append(group._replace(regions=tf.pad(group.regions, margins)))
        return super().join(spread)

    def move(self, values: Members, motion: Motion) -> Members:
        moved = motion.apply(values.centres[:, None] + float64([[0, 0], [1, 0], [0, 1]]))
        (a, b), (c, d) = (tf.unstack(moved[:, n] - moved[:, 0], 2, axis=1) for n in (1, 2))
        return Members(values.regions, values.areas * tf.abs(a * d - b * c), moved[:, 0])

    def paint(self, values: Members, scene: Scene, rows: tf.Tensor) -> tf.Tensor | None:
        if REGIONS not in scene.planes:
            return None
        is_chosen = tf.reduce_any(tf.gather(with_region_zero(values.regions), rows), 0)
        return tf.gather(is_chosen, tf.cast(pad_plane(scene, REGIONS), tf.int32))

    def has_pixels(self, values: Members, scene: Scene) -> tf.Tensor | None:
        return values.areas > 0 if REGIONS in scene.planes else None

    def measure(self, values: Members, scene: Scene, so_far: Extents | None) -> Extents | None:
        if REGIONS not in scene.planes or so_far is None:
            return so_far
        boxes, pixels = bound_regions(pad_plane(scene, REGIONS)[..., 0], values.regions)
        # Resampling alone changes the count a little, so trust a box that nothing has touched.
        share = tf.minimum(tf.math.divide_no_nan(pixels, values.areas), 1)
        share = tf.where(so_far.visibility > 1 - 1e-6, float64(pixels > 0), share)
        has_mask = values.areas > 0
        return Extents(
            tf.where(has_mask[:, None, None], boxes, so_far.boxes),
            tf.where(has_mask, share, so_far.visibility),
        )

    def finish(self, values: Members, scene: Scene, extents: Extents) -> tf.Tensor:
        """Returns NxHxW booleans. Scattering the covered pixels is far faster than a look-up."""
        regions = tf.cast(pad_plane(scene, REGIONS)[..., 0], tf.int32)
        region_of, owners = tf.unstack(tf.where(tf.transpose(values.regions)), 2, axis=1)
        region_count = tf.shape(values.regions, tf.int64)[1] + 1
        by_region = tf.RaggedTensor.from_value_rowids(
            owners, region_of + 1, region_count, validate=False
        )
        flat = tf.reshape(regions, [-1])
        covered = tf.reshape(tf.where(flat), [-1])
        by_pixel = tf.gather(by_region, tf.gather(flat, covered))
        count, size = tf.shape(values.regions, tf.int64)[0], tf.shape(regions, tf.int64)
        places = by_pixel.values * tf.reduce_prod(size) + tf.gather(
            covered, by_pixel.value_rowids()
        )
        length = count * tf.reduce_prod(size)
        masks = tf.scatter_nd(places[:, None], tf.ones_like(places, tf.bool), length[None])
        masks = tf.reshape(masks, [count, size[0], size[1]])
        return tf.ensure_shape(masks, [None, *static_size(scene.view.size)])
