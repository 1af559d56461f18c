"""A sample on its way through the steps, and the two carriers of its targets.

A target is a `Plane` of pixels, or a `Column` with a row for each object. Its kind says what the
operations do to it. Objects keep their rows until the end, so no column can get out of step.
"""

from __future__ import annotations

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
    """A finished plane is `widen(*parts)`, which works on one sample or on a batch."""

    widen: Callable[..., tf.Tensor]
    parts: tuple[tf.Tensor, ...]
    row_axis: int = 0  # the columns follow it
    padding: Number = 0  # for a batch of unequal sizes


class Region(NamedTuple):
    """A part of the canvas."""

    inside: tf.Tensor  # HxWx1 booleans
    rectangle: tf.Tensor | None = None  # if it is one


class Extents(NamedTuple):
    """What is left of each object."""

    boxes: tf.Tensor  # N rectangles
    visibility: tf.Tensor  # the share of its area


class PlaneKind:
    """The rules of a plane. These defaults suit labels: values that must never be averaged."""

    is_image = False  # interpolated, blended and normalised
    holds_classes = False  # for the steps that look at or change class ids
    takes_colour = False
    holds_objects = False  # whether it is the objects' masks, which no border repeats
    padding: Numbers = 0
    zoom = 1  # how many times larger than the canvas
    levels: tuple[Number, Number] | None = None  # the values that count as 0 and 255, if others

    @classmethod
    def open(cls, sample: SampleDict, settings: Settings, size: tf.Tensor) -> dict[str, Plane]:
        """The sample's planes of this kind, by their names in the result."""
        return {}

    def make_room(self, pixels: tf.Tensor) -> tf.Tensor:
        """The pixels in a dtype that can hold the padding too."""
        return pixels

    def shrink(self, pixels: tf.Tensor) -> tf.Tensor:
        """The pixels in the smallest dtype that serves."""
        return pixels

    def blend(self, ours: tf.Tensor, theirs: tf.Tensor, share: tf.Tensor) -> tf.Tensor:
        return ours

    def set_apart(self, parts: list[tf.Tensor], scenes: Sequence[Scene]) -> list[tf.Tensor]:
        """Before scenes are combined: their pixels, with no id that means two objects."""
        return parts

    def settle(self, scene: Scene) -> Scene:
        """After scenes were combined."""
        return scene

    def finish(self, scene: Scene, name: str) -> Output | None:
        """None for a plane that is not part of the result."""
        return None


class ColumnKind:
    """The rules of a column. These defaults suit values that geometry leaves alone."""

    padding = 0  # of the rows that fill a batch
    row_axis: int | None = None  # if its result holds pixels: the axis of their rows

    @classmethod
    def open(cls, sample: SampleDict, settings: Settings) -> Column | None:
        """None where the sample has no such column."""
        return None

    @classmethod
    def outline(cls, sample: SampleDict) -> tf.Tensor | None:
        """Nx4 xyxy, for objects that come without boxes."""
        return None

    def check_mirror(self, values: Any) -> None:
        """Raises ValueError if mirroring would make these values wrong."""

    def join(self, groups: Sequence[Any]) -> Any:
        return tf.nest.map_structure(lambda *parts: tf.concat(parts, 0), *groups)

    def move(self, values: Any, motion: Motion) -> Any:
        return values

    def clip(self, values: Any, bounds: tf.Tensor) -> Any:
        """Everything outside a rectangle is gone."""
        return values

    def hide(self, values: Any, region: Region) -> Any:
        """Everything inside a region is gone."""
        return values

    def paint(self, values: Any, scene: Scene, rows: tf.Tensor) -> tf.Tensor | None:
        """HxWx1 booleans where some objects are, if this kind knows their shapes."""
        return None

    def has_pixels(self, values: Any, scene: Scene) -> tf.Tensor | None:
        """For each object, whether `paint` would give it any pixel."""
        return None

    def measure(self, values: Any, scene: Scene, so_far: Extents | None) -> Extents | None:
        """A kind that knows the objects' shapes better than those before it says so here."""
        return so_far

    def finish(self, values: Any, scene: Scene, extents: Extents) -> Any:
        """The result's entry, if any, from the rows that are kept."""
        return values


class Plane(NamedTuple):
    kind: PlaneKind
    source: LazyPixels
    pixels: tf.Tensor | None = None  # in a rendered scene: those of its `place`, at least one


class Column(NamedTuple):
    kind: ColumnKind
    values: Any  # a tensor with N rows, or a nest of them, in the source's coordinates


class Pool(NamedTuple):
    """The samples that partners are drawn from, passed as a sample's `pool`."""

    place: tf.Tensor  # the sample's own, int64
    size: tf.Tensor
    fetch: Callable[[tf.Tensor], SampleDict]


class LoaderRequest(NamedTuple):
    """Passed by the loader as a sample's `request`."""

    overrides: Mapping[str, Any]  # of CONFIG, from the arguments of make_dataset
    # `finish` notes here how it made each plane, so that the loader can stack bytes, not floats.
    outputs: dict[str, tuple[tf.Tensor, Output]]


class Facts(NamedTuple):
    """What travels with a sample besides its planes and columns."""

    settings: Settings
    name: tf.Tensor | str
    first_view: View  # of the sample as it was opened
    matrix: tf.Tensor  # 3x3, (y, x, 1) from the first source to the present one
    label: tf.Tensor | None
    soft_label: tf.Tensor | None
    request: LoaderRequest
    training: bool
    choices: tf.Tensor  # int32: what each random choice among steps drew, in turn; -1 for none


class Scene(NamedTuple):
    """Sources, and a view of them. Rendering makes what the view shows the new source."""

    view: View
    planes: Mapping[str, Plane]
    columns: Mapping[str, Column]
    facts: Facts
    is_rendered: bool = False
    normaliser: tuple[tf.Tensor, tf.Tensor] | None = None  # images end as (x - shift) * gain
    tiles: Sequence[Any] = ()  # the scenes that its sources are pasted from, until a render
    views: Mapping[str, Any] = {}  # further scenes of the same sample, by name

    @property
    def place(self) -> tf.Tensor:
        """In a rendered scene: the rectangle that the planes cover. It may be empty."""
        assert self.is_rendered
        return self.view.visible


def require(condition: tf.Tensor, scene: Scene, *message: Any) -> AbstractContextManager[Any]:
    """A context whose ops wait for a check that names the sample."""
    check = tf.raw_ops.Assert(condition=condition, data=[scene.facts.name, *message])
    return tf.control_dependencies([check])
