"""`Pipeline.dataset`: the exported loader, run in this process on a temporary index."""

from __future__ import annotations

import atexit
import shutil
import tempfile
from pathlib import Path
from typing import Any
from weakref import WeakKeyDictionary

from explorer.base.errors import ExplorerError
from explorer.base.quiet import tf
from explorer.data.class_sets import check_sampling
from explorer.data.dataset import Dataset
from explorer.engine.concerns import check_channels, refuse_concerns
from explorer.engine.own_steps import examine_own_steps
from explorer.engine.plan import find_pairing, known_of_data, make_plan, run_plan
from explorer.exporting.front import data_facts
from explorer.exporting.index import lists_classes, write_index
from explorer.readers.loading import as_dataset
from explorer.runtime.core.draws import start_draws
from explorer.runtime.core.finishing import finish
from explorer.runtime.loading.loader import Recipe, build_dataset
from explorer.runtime.loading.options import resolve_options
from explorer.steps.spec import PipelineSpec

_indexes: WeakKeyDictionary[Dataset, dict[bool, Path]] = WeakKeyDictionary()


def _temporary_index(data: Dataset, sampling: str | None) -> Path:
    written, has_classes = _indexes.setdefault(data, {}), lists_classes(data, sampling)
    if has_classes not in written:
        try:
            folder = Path(tempfile.mkdtemp(prefix="explorer-index-"))
            # Iterators can outlive every Python object that we could tie the folder to.
            atexit.register(shutil.rmtree, folder, ignore_errors=True)
            write_index(data, folder / "index.jsonl", folder / "files", "files", None, sampling)
        except OSError as error:
            raise ExplorerError(
                f"Cannot write a temporary index: {error.strerror or error}. Free some space in "
                "the temporary folder, or name another in TMPDIR."
            ) from error
        written[has_classes] = folder / "index.jsonl"
    return written[has_classes]


def live_dataset(pipeline: PipelineSpec, source: Any, **given: Any) -> tf.data.Dataset:
    config, data = pipeline.to_dict(), None
    examine_own_steps(make_plan(pipeline.steps))
    if not isinstance(source, tf.data.Dataset):
        data = as_dataset(source)
        if data.source_hint is not None:
            raise ExplorerError(
                "This data is only a look at the start of a larger dataset. Pass the whole "
                f"tf.data.Dataset in its place, as in:\n{data.source_hint}"
            )
        check_channels(pipeline, data.schema.planes[0].channels)
        sampling = pipeline.sampling if given.get("sampling") is None else given["sampling"]
        check_sampling(sampling, data)
        source = _temporary_index(data, sampling)
    refuse_concerns(pipeline, data, **given)
    known = known_of_data(pipeline, data)

    def augment(
        sample: Any, *, seed: Any, epoch: Any, index: Any, training: bool
    ) -> dict[str, Any]:
        draws = start_draws(seed, epoch, index, training)
        *_, last = run_plan(make_plan(pipeline.steps, training), sample, config, draws, **known)
        return finish(last)

    calls = {step.function.__name__ for step in pipeline.running_steps()}
    if pipeline.mixes_samples:
        pairs = find_pairing(make_plan(pipeline.steps, True)) is not None
        calls.add("pair_up" if pairs else "with_partners")
    recipe = Recipe(augment, calls, data_facts(data))
    try:
        return build_dataset(recipe, source, resolve_options(config, **given))
    except ValueError as error:
        raise ExplorerError(str(error)) from None
