"""Runs a pipeline's own runtime functions on records, without their images."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from functools import cache, cached_property, lru_cache
from typing import Any, NamedTuple

import numpy as np

from explorer.base.quiet import on_cpu, tf
from explorer.data.arrays import Arrays, record_columns, record_regions
from explorer.data.dataset import Dataset
from explorer.data.mask_pixels import mask_ids
from explorer.data.schema import BOXES, MASK, REGIONS, has_located_labels
from explorer.diagnostics.precision.replay import UNBOUNDED, Tracks, step_matrices
from explorer.engine.feeding import ROW_NUMBERS, Feeder, number_arrays
from explorer.engine.neighbours import find_neighbours
from explorer.engine.own_steps import examine_own_steps
from explorer.engine.plan import make_plan, run_plan
from explorer.engine.relabelling import relabel
from explorer.pipeline import Pipeline
from explorer.runtime.core.draws import start_draws
from explorer.runtime.core.finishing import describe_geometry
from explorer.runtime.core.objects import decide_fates, measure_objects
from explorer.runtime.core.rectangles import as_xyxy
from explorer.runtime.core.render import COVERAGE, add_coverage, pad_plane, render, render_objects
from explorer.runtime.core.scene import Extents, Scene

Tensors = Mapping[str, tf.Tensor]
TILES_AT_ONCE = 64
# Of these, a box has the values of the tile that shows it best.
_OF_BEST_TILE = ("boxes", "matrices", "places", "visibility", "fates")


class BoxOutcomes(NamedTuple):
    """What becomes of B samples, and of the N boxes that are their own.

    Where a sample has tiles, each box counts once, as the tile that shows most of it has it.
    """

    positions: np.ndarray  # B
    sizes: np.ndarray  # Bx2, of the output
    covered: np.ndarray  # B, the share of the output in the rectangle that the image covers
    boxes_out: np.ndarray  # B, with those of partners
    owners: np.ndarray  # N, from 0 to B - 1
    labels: np.ndarray
    visibility: np.ndarray
    fates: np.ndarray  # positions in FATES
    tracks: Tracks
    points: np.ndarray  # Nx2: how many labelled keypoints each has, before and after


class RenderedMasks(NamedTuple):
    """One sample's padding and mask, rendered without its image."""

    real: np.ndarray  # a boolean for each pixel of each tile, false on padding
    mask_before: np.ndarray | None  # after the steps on labels
    mask_after: np.ndarray | None


class Geometry:
    """Runs the pipeline on boxes and masks, with graphs that are traced when first needed."""

    def __init__(
        self, pipeline: Pipeline, data: Dataset, seed: int, epoch: int, training: bool
    ) -> None:
        self.pipeline, self.data = pipeline, data
        self.seed, self.epoch, self.training = seed, epoch, training
        self.plan = make_plan([s for s in pipeline.steps if s.stage != "output"], training)
        examine_own_steps(self.plan)
        schema = data.schema._replace(columns=data.schema.columns or BOXES)
        planes = tuple(field for field in schema.planes if field in (MASK, REGIONS))
        schema = schema._replace(planes=planes, label=None)
        self.feeder = Feeder(schema, has_located_labels(data.schema), planes_on_demand=True)
        self.config = {**pipeline.to_dict(), "logs": False, "corners_format": "xy"}
        self._regions = lru_cache(8)(lambda position: record_regions(data.records[position]))
        self._neighbours = cache(lambda pool: find_neighbours(pipeline, data, pool, seed, epoch))
        self.unreadable: set[int] = set()  # positions whose mask could not be read
        # Whether padding can lie within the covered rectangle. Known once `outcome` has run.
        self.pads_within = False
        self._last_mask: tuple[int, np.ndarray] | None = None

    @on_cpu
    def outcome(self, positions: Sequence[int]) -> BoxOutcomes:
        found = self._follow_rows([self._row(position) for position in positions])
        for at, count in enumerate(found["tile_count"]):
            for first in range(1, count, TILES_AT_ONCE):
                tiles = range(first, min(first + TILES_AT_ONCE, count))
                rows = [self._row(positions[at], tile) for tile in tiles]
                _add_tiles(found, at, self._follow_rows(rows))
        boxes, matrices, places = (found[n].swapaxes(0, 1) for n in ("boxes", "matrices", "places"))
        places[0] = UNBOUNDED
        return BoxOutcomes(
            positions=np.array(positions),
            covered=found["covered"] / found["tile_count"],
            points=found["points"].sum(2),
            tracks=Tracks(boxes, step_matrices(matrices), places, found["sizes"][found["owners"]]),
            **{
                n: found[n]
                for n in ("sizes", "boxes_out", "owners", "labels", "visibility", "fates")
            },
        )

    def _follow_rows(self, rows: Sequence[Arrays]) -> Arrays:
        counts = np.array([len(row["labels"]) for row in rows])
        joined = {
            name: (np.stack if name in ROW_NUMBERS else np.concatenate)([row[name] for row in rows])
            for name in self.feeder.specs
        }
        with self.feeder.supplying(self._supply):
            results = self._boxes_graph(tf.constant(counts, tf.int32), _as_tensors(joined))
        found = {name: tensor.numpy() for name, tensor in results.items()}
        sizes, last = found.pop("size").astype(int), found["places"][:, -1]
        owners = np.repeat(np.arange(len(rows)), counts)
        found["points"][:, 1] &= found["fates"][:, None] == 0
        return {
            **found,
            **{name: found[name][owners] for name in ("matrices", "places")},
            "sizes": sizes,
            "covered": (last[:, 2:] - last[:, :2]).prod(1) / sizes.prod(1),
            "owners": owners,
            "labels": joined["labels"],
        }

    @on_cpu
    def render_masks(self, position: int, with_masks: bool) -> RenderedMasks:
        graph = self._mask_graph if with_masks else self._coverage_graph
        with self.feeder.supplying(self._supply):
            tiles = [graph(_as_tensors(self._row(position)))]
            for tile in range(1, int(tiles[0]["tile_count"])):
                tiles.append(graph(_as_tensors(self._row(position, tile))))

        def pixels(name: str) -> np.ndarray:
            return np.concatenate([tile[name].numpy().ravel() for tile in tiles])

        real = pixels(COVERAGE) > 0
        if not with_masks:
            return RenderedMasks(real, None, None)
        stored = self._mask(position)
        before = relabel(self.pipeline, stored, self.data.ignore_id, self.training)
        return RenderedMasks(real, stored if before is None else before, pixels("mask"))

    def _supply(self, position: int, names: Collection[str]) -> Arrays:
        if "position" in names:
            return self._row(position)
        return {"mask": self._mask(position)} if "mask" in names else self._regions(position)

    def _row(self, position: int, tile: int = 0) -> Arrays:
        record = self.data.records[position]
        pool = self.data.split_range(record.split)
        neighbour, seed = self._neighbours(pool)[position - pool.start]
        return record_columns(record, self.feeder.schema) | number_arrays(
            position=position,
            pool_start=pool.start,
            pool_size=len(pool),
            neighbour=neighbour,
            neighbour_seed=seed,
            index=record.index,
            tile=tile,
            height=record.height,
            width=record.width,
            ignore_id=self.data.ignore_id,
        )

    def _mask(self, position: int) -> np.ndarray:
        if (last := self._last_mask) is not None and last[0] == position:
            return last[1]
        record, ids = self.data.records[position], mask_ids(self.data, position)
        if ids is None or ids.shape != (record.height, record.width):
            if record.mask is not None:
                self.unreadable.add(position)
            ignore_id = self.pipeline.ignore_id
            missing = self.data.ignore_id if ignore_id is None else ignore_id
            ids = np.full((record.height, record.width), missing, np.int32)
        self._last_mask = position, (ids := np.ascontiguousarray(ids))
        return ids

    def _scenes(self, row: Tensors) -> list[Scene]:
        draws = start_draws(self.seed, self.epoch, row["index"], self.training)
        return list(run_plan(self.plan, self.feeder.open(row), self.config, draws))

    def _follow(self, row: Tensors) -> dict[str, tf.Tensor]:
        """One sample's results. Each has a first axis of 1, or of the sample's own boxes."""
        scenes = self._scenes(row)
        self.pads_within = COVERAGE in scenes[-1].planes
        # Object masks decide the boxes, so the last scene is rendered with its planes.
        stages = [*map(render_objects, scenes[:-1]), render(_without_classes(scenes[-1]))]
        extents, own = list(map(measure_objects, stages)), tf.shape(row["labels"])[0]
        fates = decide_fates(stages[-1], extents[-1])
        points = [_labelled_points(stages[at], extents[at])[:own] for at in (0, -1)]
        return {
            "points": tf.stack(points, 1),
            "tile_count": tf.reshape(scenes[-1].facts.tile_count, [1]),
            "size": stages[-1].view.size[None],
            "boxes_out": tf.math.count_nonzero(fates == 0)[None],
            "matrices": tf.stack([describe_geometry(stage)["matrix"] for stage in stages])[None],
            "places": tf.concat([as_xyxy(stage.place) for stage in stages], 0)[None],
            "boxes": tf.stack([as_xyxy(extent.boxes)[:own] for extent in extents], 1),
            "visibility": extents[-1].visibility[:own],
            "fates": fates[:own],
        }

    @cached_property
    def _boxes_graph(self) -> Any:
        dtypes = dict.fromkeys(["size", "matrices", "places", "boxes", "visibility"], tf.float64)
        dtypes |= {
            "boxes_out": tf.int64,
            "tile_count": tf.int64,
            "points": tf.bool,
            "fates": tf.int32,
        }

        def loop(counts: tf.Tensor, joined: Tensors) -> dict[str, tf.Tensor]:
            def add_one(at: tf.Tensor, start: tf.Tensor, results: dict[str, Any]) -> list[Any]:
                end = start + counts[at]
                row = {n: v[at] if n in ROW_NUMBERS else v[start:end] for n, v in joined.items()}
                found = self._follow(row)
                return [at + 1, end, {n: old.write(at, found[n]) for n, old in results.items()}]

            count = tf.size(counts)
            empty = {n: tf.TensorArray(dtypes[n], count, infer_shape=False) for n in dtypes}
            # One sample at a time, which leaves the other threads to the preview.
            *_, results = tf.while_loop(
                lambda at, *_: at < count, add_one, [0, 0, empty], parallel_iterations=1
            )
            return {name: result.concat() for name, result in results.items()}

        specs = {
            name: tf.TensorSpec([None, *spec.shape[1:]] if spec.shape.rank else [None], spec.dtype)
            for name, spec in self.feeder.specs.items()
        }
        counts = tf.TensorSpec([None], tf.int32)
        return tf.function(loop, autograph=False).get_concrete_function(counts, specs)

    def _trace_rendering(self, *names: str) -> Any:
        def render_row(row: Tensors) -> dict[str, tf.Tensor]:
            scene = render(self._scenes(row)[-1])
            planes = {name: pad_plane(add_coverage(scene), name) for name in names}
            return {**planes, "tile_count": scene.facts.tile_count}

        return tf.function(render_row, autograph=False).get_concrete_function(self.feeder.specs)

    @cached_property
    def _coverage_graph(self) -> Any:
        return self._trace_rendering(COVERAGE)

    @cached_property
    def _mask_graph(self) -> Any:
        return self._trace_rendering(COVERAGE, "mask")


def _labelled_points(scene: Scene, extents: Extents) -> tf.Tensor:
    if "keypoints" not in scene.columns:
        return tf.zeros_like(extents.visibility, tf.bool)[:, None]
    kind, values = scene.columns["keypoints"]
    return kind.finish(values, scene, extents)[..., 2] > 0


def _add_tiles(found: Arrays, at: int, tiles: Arrays) -> None:
    """Folds further tiles of one sample into the results of its first."""
    own, count = found["owners"] == at, len(tiles["sizes"])

    def by_tile(name: str) -> np.ndarray:
        first = found[name][own]
        return np.concatenate([first[None], tiles[name].reshape(count, *first.shape)])

    best = np.argmax((by_tile("fates") == 0) + by_tile("visibility"), 0)
    for name in _OF_BEST_TILE:
        found[name][own] = by_tile(name)[best, np.arange(len(best))]
    found["points"][own] = by_tile("points").any(0)
    for name in ("covered", "boxes_out"):
        found[name][at] += tiles[name].sum()


def _without_classes(scene: Scene) -> Scene:
    planes = {n: p for n, p in scene.planes.items() if n != COVERAGE and not p.kind.holds_classes}
    return scene._replace(planes=planes)


def _as_tensors(arrays: Arrays) -> Tensors:
    return {name: tf.convert_to_tensor(array) for name, array in arrays.items()}
