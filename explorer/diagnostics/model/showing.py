"""Makes the finished images that a model is scored on, each with its truth beside it."""

from __future__ import annotations

import os
from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, NamedTuple

import numpy as np

from explorer.base.errors import ExplorerError
from explorer.base.quiet import on_cpu, tf
from explorer.data.arrays import sample_arrays, sample_schema
from explorer.data.dataset import Dataset
from explorer.data.schema import has_located_labels
from explorer.diagnostics.model.variants import DRAWS_BOTH_WAYS
from explorer.engine.concerns import check_channels, refuse_concerns
from explorer.engine.feeding import ROW_NUMBERS, Feeder, explain_failure, number_arrays
from explorer.engine.graphs import GraphCache, numbers_of, structure_of, with_inputs
from explorer.engine.own_steps import examine_own_steps
from explorer.engine.plan import Call, Plan, make_plan, run_plan
from explorer.engine.preview_graph import force_draws
from explorer.runtime.core.draws import Draws, start_draws
from explorer.runtime.core.finishing import describe_geometry, finish
from explorer.runtime.core.objects import decide_fates, measure_objects
from explorer.runtime.core.rectangles import as_xyxy
from explorer.runtime.core.render import render, whole_coverage
from explorer.runtime.core.scene import Scene
from explorer.runtime.core.schema import Schema
from explorer.runtime.core.settings import Settings
from explorer.steps.spec import PipelineSpec

DECODED_BYTES_KEPT = 1_000_000_000
WORKERS = min(os.cpu_count() or 1, 8)
# A worker takes as many samples at once as have about this many bytes.
BYTES_OF_A_JOB = 100_000
IGNORED, PADDING = -1, -2  # in a true mask
graphs: GraphCache[Any] = GraphCache()
Tile = dict[str, Any]  # the arrays of `_outputs`


class Variant(NamedTuple):
    """Evaluation steps, with one step between them that runs as in training."""

    before: Plan
    held: Call | None = None
    after: Sequence[Call] = ()

    @classmethod
    def evaluating(cls, pipeline: PipelineSpec) -> Variant:
        return cls(make_plan(pipeline.steps, training=False))


class Shown(NamedTuple):
    position: int
    tiles: list[Tile]  # just one, unless the steps cut tiles


def choose_samples(data: Dataset, count: int, seed: int) -> list[int]:
    """Up to `count` positions of the validation split, in random order."""
    if not (positions := data.split_range("val")):
        has = f"only {', '.join(data.splits)}" if data.splits else "no splits"
        raise ExplorerError(
            f"The data has no validation split: it has {has}. Training images would flatter the "
            "model, and the test split is never used. Pass data.with_splits(val=0.2)."
        )
    return np.random.default_rng(seed).permutation(positions)[:count].tolist()


def _holding_draws(draws: Draws, held: Call) -> Draws:
    """Evaluation's draws for all steps but one, which gets those of training."""

    class Holding(Draws):
        def of(self, key: str) -> Draws:
            own = Draws(*self).of(key)
            if key != held.key:
                return own
            own = own._replace(training=True)
            top = tf.constant(1 - 1e-9, tf.float64)
            return force_draws(own, top) if held.step_type in DRAWS_BOTH_WAYS else own

    return Holding(*draws)


def _outputs(scene: Scene) -> Tile:
    scene = render(scene)
    finished = finish(scene)
    outputs = {"image": finished["image"]}
    if "mask" in finished:
        ids, ignore_id = finished["mask"], tf.cast(scene.facts.settings.ignore_id, tf.int32)
        is_ignored = tf.equal(ids, ignore_id) & tf.not_equal(ignore_id, 0)
        is_padding = tf.equal(whole_coverage(scene)[..., 0], 0)
        outputs["mask"] = tf.where(is_padding, PADDING, tf.where(is_ignored, IGNORED, ids))
    if scene.columns:
        # Every box keeps its row, by which its pieces in several tiles are known.
        extents = measure_objects(scene)
        outputs |= {"boxes": as_xyxy(extents.boxes), "fates": decide_fates(scene, extents)}
    if scene.facts.is_tiled:
        outputs |= {"geometry": describe_geometry(scene), "tile_count": scene.facts.tile_count}
    return outputs


class Samples:
    """Some samples of the data, decoded once, which any variant of the steps can be run on."""

    def __init__(self, pipeline: PipelineSpec, data: Dataset, positions: Sequence[int]) -> None:
        check_channels(pipeline, data.schema.planes[0].channels)
        refuse_concerns(pipeline, data)
        examine_own_steps(make_plan(pipeline.steps))
        if any(call.mixes for call in make_plan(pipeline.steps, training=False)):
            raise ExplorerError(
                "A step mixes samples in evaluation, so they have no one right answer. Give it "
                'when="train".'
            )
        self.pipeline, self.data, self.positions = pipeline, data, list(positions)
        settings = {n: v for n, v in pipeline.settings().items() if n in Settings._fields}
        self._config = settings | {"logs": False, "max_boxes": None, "geometry": False}
        self._rows: dict[int, tuple[Schema, bool, dict[str, tf.Tensor]]] = {}
        self._bytes = 0

    def show(self, variant: Variant, positions: Sequence[int] | None = None) -> Iterator[Shown]:
        """Yields the samples in order. Threads work a few samples ahead of the caller."""
        positions = self.positions if positions is None else positions
        held = [variant.held] if variant.held else []
        fixed = [*variant.before, *variant.after]
        # The numbers of the held step are inputs. All others are constants, as in an export.
        key: tuple[Any, ...] = (
            structure_of(held),
            structure_of(fixed),
            repr([fixed, self._config]),
        )
        key += (len(variant.before), self.pipeline.seed, has_located_labels(self.data.schema))
        numbers, known = on_cpu(tf.constant)(numbers_of(held)), dict[Any, Any]()

        @on_cpu
        def run(position: int) -> Shown:
            schema, has_jpeg, row = self._row(position)
            if (graph := known.get((schema, has_jpeg))) is None:
                graph = known[schema, has_jpeg] = graphs.get(
                    (key, schema, has_jpeg), lambda: self._trace(variant, schema, has_jpeg)
                )
            try:
                tiles = [graph(numbers, row)]
                for tile in range(1, int(tiles[0].get("tile_count", 1))):
                    tiles.append(graph(numbers, row | {"tile": tf.constant(tile, tf.int64)}))
            except tf.errors.OpError as error:
                name = self.data.records[position].name
                raise ExplorerError(f"{name}: {explain_failure(error)}") from None
            return Shown(position, tf.nest.map_structure(np.asarray, tiles))

        first = run(positions[0])
        size = max(min(BYTES_OF_A_JOB // first.tiles[0]["image"].nbytes, 16), 1)
        yield first
        with ThreadPoolExecutor(WORKERS) as pool:
            pending: deque[Future[list[Shown]]] = deque()
            for start in range(1, len(positions), size):
                pending.append(pool.submit(list, map(run, positions[start : start + size])))
                if len(pending) > WORKERS:
                    yield from pending.popleft().result()
            while pending:
                yield from pending.popleft().result()

    def _row(self, position: int) -> tuple[Schema, bool, dict[str, tf.Tensor]]:
        if position in self._rows:
            return self._rows[position]
        sample, data = self.data[position], self.data
        schema = sample_schema(sample, data.schema)._replace(label=None)
        schema = schema if data.has_boxes else schema._replace(columns=())
        ignore_id = data.ignore_id if self.pipeline.ignore_id is None else self.pipeline.ignore_id
        height, width = sample.image.shape[:2]
        numbers = {"index": sample.index, "height": height, "width": width, "ignore_id": ignore_id}
        arrays = sample_arrays(sample, schema, ignore_id)
        arrays |= number_arrays(**{**dict.fromkeys(ROW_NUMBERS, 0), **numbers})
        origin = sample.provenance
        has_jpeg = self.pipeline.fast_jpeg and bool(origin.jpeg) and not sample.value_range
        if has_jpeg:
            arrays["jpeg"] = np.array(origin.jpeg, object)
        row = schema, has_jpeg, {name: tf.convert_to_tensor(a) for name, a in arrays.items()}
        if self._bytes < DECODED_BYTES_KEPT:
            self._bytes += sum(array.nbytes for array in arrays.values())
            self._rows[position] = row
        return row

    def _trace(self, variant: Variant, schema: Schema, has_jpeg: bool) -> Any:
        feeder = Feeder(schema, has_located_labels(self.data.schema), jpeg=has_jpeg)
        config, seed = self._config, self.pipeline.seed  # a kept graph must not keep the samples

        def finished(numbers: tf.Tensor, row: dict[str, tf.Tensor]) -> Tile:
            draws, held = start_draws(seed, 0, row["index"], False), []
            if variant.held is not None:
                draws = _holding_draws(draws, variant.held)
                held = with_inputs([variant.held], numbers)
            plan = [*variant.before, *held, *variant.after]
            *_, last = run_plan(plan, feeder.open(row), config, draws)
            return _outputs(last)

        function = tf.function(finished, autograph=False)
        return function.get_concrete_function(tf.TensorSpec([None], tf.float64), feeder.specs)
