"""`Scene`: one sample while the steps work on it.

Each target is a `Plane` of pixels, or a `Column` with a row for each object. Its kind says what
each operation does to it. Objects keep their rows until the end, so the columns always stay
aligned.
"""

from __future__ import annotations

import copy
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from typing import Any, NamedTuple

import tensorflow as tf

from .motion import Motion
from .numbers import Number, Numbers
from .pixels import LazyPixels
from .settings import Settings
from .view import View

# What `augment` takes. Pixels are tensors or, from the loader, `LazyPixels` with a `size`.
SampleDict = Mapping[str, Any]


class Output(NamedTuple):
    """A finished plane, before its last conversion: it is `widen(*parts)`.

    `widen` also works on a batch, so the loader can stack bytes and convert them to floats
    afterwards.
    """

    widen: Callable[..., tf.Tensor]
    parts: tuple[tf.Tensor, ...]
    row_axis: int = 0  # the axis of the image's rows; that of its columns is the next
    padding: Number = 0  # for a batch of unequal sizes


class Finished(dict[str, Any]):
    """A finished sample for the loader, which also wants to know how each plane was made."""

    outputs: dict[str, tuple[tf.Tensor, Output]]  # each with the tensor that it was widened to


class Region(NamedTuple):
    """A part of the canvas."""

    inside: tf.Tensor  # HxWx1 booleans
    rectangle: tf.Tensor | None = None  # if it is one


class Extents(NamedTuple):
    """The visible part of each object."""

    boxes: tf.Tensor  # N rectangles
    visibility: tf.Tensor  # the share of its area


class PlaneKind:
    """How a kind of plane behaves. The defaults suit labels, which must never be averaged."""

    is_image = False  # interpolated, blended and normalised
    holds_classes = False  # for the steps that look at or change class ids
    takes_colour = False  # whether colour steps change it
    holds_objects = False  # whether it is the objects' masks, which no border repeats
    holds_vectors = False  # whether its values turn and stretch with the picture: `move_values`
    padding: Numbers = 0
    zoom = 1  # how many times larger than the canvas
    levels: tuple[Number, Number] | None = None  # value_range: what counts as 0 and as 255
    dtype = tf.uint8  # of an image, which the steps keep: uint8 or float32

    @classmethod
    def open(cls, sample: SampleDict, settings: Settings, size: tf.Tensor) -> dict[str, Plane]:
        """Returns the sample's planes of this kind, by their keys in the result."""
        return {}

    def move_values(self, pixels: tf.Tensor, motion: Motion, corner: Numbers = 0) -> tf.Tensor:
        """Returns the values as they are after a motion, still at their old places.

        `corner` is where the pixels' top left corner lies before the motion.
        """
        return pixels

    def with_dtype(self, dtype: tf.DType) -> PlaneKind:
        kind = copy.copy(self)
        kind.dtype = dtype
        return kind

    def widen_for_padding(self, pixels: tf.Tensor) -> tf.Tensor:
        """Returns the pixels in a dtype that can also hold the padding value."""
        return pixels

    def blend(self, ours: tf.Tensor, theirs: tf.Tensor, share: tf.Tensor) -> tf.Tensor:
        return ours

    def renumber_ids(self, parts: list[tf.Tensor], scenes: Sequence[Scene]) -> list[tf.Tensor]:
        """Before scenes are combined, renumbers their pixels so that no two objects share an id."""
        return parts

    def after_combining(self, scene: Scene) -> Scene:
        """Puts the scene in order after several were combined."""
        return scene

    def finish(self, scene: Scene, name: str) -> Output | None:
        """Returns the plane's output, or None if it is not part of the result."""
        return None


class ColumnKind:
    """How a kind of column behaves. The defaults suit values that geometry does not change."""

    padding = 0  # of the rows that fill a batch
    row_axis: int | None = None  # if its result holds pixels: the axis of their rows

    @classmethod
    def open(cls, sample: SampleDict, settings: Settings) -> Column | None:
        """Returns the sample's column of this kind, or None if it has none."""
        return None

    @classmethod
    def outline(cls, sample: SampleDict) -> tf.Tensor | None:
        """Returns Nx4 xyxy boxes around this kind's shapes, for a sample that has no boxes."""
        return None

    def check_mirror(self, values: Any) -> None:
        """Raises ValueError if mirroring would make these values wrong."""

    def join(self, groups: Sequence[Any]) -> Any:
        return tf.nest.map_structure(lambda *parts: tf.concat(parts, 0), *groups)

    def move(self, values: Any, motion: Motion) -> Any:
        return values

    def clip(self, values: Any, bounds: tf.Tensor) -> Any:
        """Removes what lies outside the rectangle `bounds`."""
        return values

    def hide(self, values: Any, region: Region) -> Any:
        """Removes what lies inside the region."""
        return values

    def paint(self, values: Any, scene: Scene, rows: tf.Tensor) -> tf.Tensor | None:
        """Returns HxWx1 booleans that are true on the objects in `rows`; None if it cannot."""
        return None

    def has_pixels(self, values: Any, scene: Scene) -> tf.Tensor | None:
        """For each object, whether `paint` would give it any pixel."""
        return None

    def measure(self, values: Any, scene: Scene, so_far: Extents | None) -> Extents | None:
        """Returns what is visible of each object. `so_far` is the earlier columns' answer.

        A kind overrides this if it knows the objects' shapes better than they do.
        """
        return so_far

    def finish(self, values: Any, scene: Scene, extents: Extents) -> Any:
        """Returns the result's entry, or None for no entry. It gets only the kept rows."""
        return values


class Plane(NamedTuple):
    kind: PlaneKind
    source: LazyPixels
    pixels: tf.Tensor | None = None  # once rendered: the scene's `place`, at least 1x1


class Column(NamedTuple):
    kind: ColumnKind
    values: Any  # a tensor with N rows, or a nest of them, in the source's coordinates


class Pool(NamedTuple):
    """The samples that mixing steps draw partners from. A sample holds it as `pool`."""

    place: tf.Tensor  # the sample's own position in the pool, int64
    size: tf.Tensor
    fetch: Callable[[tf.Tensor], SampleDict]
    # The position of the sample's neighbour in the epoch's order, and the seed of its draws.
    neighbour: tf.Tensor | None = None
    neighbour_seed: Number = 0


class Facts(NamedTuple):
    """Everything that a scene holds besides its view, planes and columns."""

    settings: Settings
    name: tf.Tensor | str
    first_view: View  # of the sample as it was opened
    matrix: tf.Tensor  # 3x3, (y, x, 1) from the first source to the present one
    label: tf.Tensor | None
    soft_label: tf.Tensor | None
    is_for_loader: bool  # whether `finish` also says how it made each plane
    training: bool
    reopen: Callable[[SampleDict], Scene]  # opens another sample in the same way
    index: Any = 0
    has_located_labels: bool = False  # boxes, masks, points, maps or pairs, which a crop can lose
    # Which of the image's tiles to make, and how many it has so far. None where nobody asks.
    tile: tf.Tensor | None = None
    tile_count: tf.Tensor | None = None
    is_tiled: bool = False  # whether a step cuts tiles, in any branch
    notes: tf.Tensor | None = None  # what the steps drew, if anybody asks: see `note_draws`


class Scene(NamedTuple):
    """Source pixels and objects, and the view that places them on the canvas.

    Rendering computes what the view shows, and makes that the new source.
    """

    view: View
    planes: Mapping[str, Plane]
    columns: Mapping[str, Column]
    facts: Facts
    is_rendered: bool = False
    normaliser: tuple[tf.Tensor, tf.Tensor] | None = None  # images end as (x - shift) * gain
    pieces: Sequence[Any] = ()  # after a mosaic, until the next render: its four scenes
    views: Mapping[str, Any] = {}  # further scenes of the same sample, by name

    @property
    def place(self) -> tf.Tensor:
        """The rectangle of the canvas that a rendered scene's planes cover. It may be empty."""
        assert self.is_rendered
        return self.view.visible


def require(condition: tf.Tensor, scene: Scene, *message: Any) -> AbstractContextManager[Any]:
    """Returns a context whose ops first assert the condition. The error names the sample."""
    check = tf.raw_ops.Assert(condition=condition, data=[scene.facts.name, *message])
    return tf.control_dependencies([check])


def check_now_or_later(is_fine: tf.Tensor, problem: str) -> tf.Operation | None:
    """Raises ValueError when run eagerly, and returns an op that fails in a graph."""
    if tf.executing_eagerly() and not is_fine:
        raise ValueError(problem)
    return tf.Assert(is_fine, [problem])
