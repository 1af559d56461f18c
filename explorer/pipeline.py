"""`Pipeline`: the frozen value, with what a user does to it."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from explorer.base.errors import ExplorerError
from explorer.base.files import PathLike
from explorer.base.quiet import tf
from explorer.data.dataset import Dataset
from explorer.data.sample import Sample
from explorer.drawing.notebook import pipeline_html
from explorer.engine.preview import apply
from explorer.exporting.live import live_dataset
from explorer.exporting.saving import load_pipeline, save_pipeline
from explorer.importing.albumentations import import_albumentations
from explorer.importing.files import library_of
from explorer.importing.keras import import_keras
from explorer.importing.ultralytics import import_ultralytics
from explorer.runtime.loading.epochs import make_epoch_callback
from explorer.steps.base import Step
from explorer.steps.spec import PipelineSpec

_IMPORTERS = {
    "Albumentations": import_albumentations,
    "Keras": import_keras,
    "Ultralytics": import_ultralytics,
}


class Pipeline(PipelineSpec):
    """Steps, and what comes out at the end."""

    def apply(
        self,
        sample: Sample,
        seed: int | None = None,
        epoch: int = 0,
        index: int | None = None,
        training: bool = True,
        data: Dataset | None = None,
        tile: int = 0,
    ) -> Sample:
        """What training gets for this sample, though always channels last and with xyxy boxes.

        `seed` defaults to the pipeline's, `index` to the sample's. Steps that mix need `data`.
        Where the image is cut into tiles, `tile` says which, row by row.
        """
        return apply(self, sample, seed, epoch, index, training, data, tile)

    def dataset(self, data: Any, **options: Any) -> tf.data.Dataset:
        """Batches, without exporting. Takes the arguments of an exported `make_dataset`."""
        return live_dataset(self, data, **options)

    def save(self, path: PathLike, overwrite: bool = False) -> None:
        """Writes versioned JSON."""
        save_pipeline(self, path, overwrite)

    @classmethod
    def load(cls, path: PathLike, steps: Iterable[type[Step]] = ()) -> Pipeline:
        """Reads saved JSON, an export's CONFIG, or what another library saved, and runs none.

        `steps` are your own steps that it names: no code is read from the file.
        """
        if library := library_of(path):
            return _IMPORTERS[library](cls, path)
        return load_pipeline(cls, path, steps)

    def _repr_html_(self) -> str:
        return pipeline_html(self)


def sync_epochs(dataset: tf.data.Dataset) -> Any:
    """An export's `sync_epochs`, for a dataset from `Pipeline.dataset`."""
    try:
        return make_epoch_callback(dataset)
    except ValueError as error:
        raise ExplorerError(str(error)) from None


def from_albumentations(source: Any, skip_unknown: bool = False) -> Pipeline:
    """The pipeline for a Compose, its dict, or the JSON or YAML file that it was saved as.

    One warning lists what is only approximate. A transform that no step stands for is an error,
    unless `skip_unknown`.
    """
    return import_albumentations(Pipeline, source, skip_unknown)


def from_keras(layers: Any, skip_unknown: bool = False) -> Pipeline:
    """The pipeline for a Sequential, a keras.layers.Pipeline, a list of layers, or a saved config.

    No layer is called. It warns and refuses as `from_albumentations` does.
    """
    return import_keras(Pipeline, layers, skip_unknown)


def from_ultralytics(source: Any, skip_unknown: bool = False) -> Pipeline:
    """The pipeline for a run's args.yaml, or for a dict of Ultralytics' hyperparameters.

    What is not given has Ultralytics' default. It warns and refuses as `from_albumentations` does.
    """
    return import_ultralytics(Pipeline, source, skip_unknown)
