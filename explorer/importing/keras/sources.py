"""Reads Keras layers from a file, a dict or live objects, as saved configs. None is called."""

from __future__ import annotations

import json
import os
import zipfile
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from explorer.base.errors import ExplorerError
from explorer.importing.files import describe_source, read_saved

MOST_CONFIG_BYTES = 10_000_000
_MODULES = ("keras", "tf_keras", "keras_cv", "tensorflow")
_GIVE = (
    "Give a Sequential, a keras.layers.Pipeline, a list of layers, a .keras file, or the JSON of "
    "model.to_json()."
)


def as_saved(source: Any) -> Mapping[str, Any]:
    """The outermost layer, as a dict with class_name and config."""
    saved = source
    if isinstance(source, str) and source.lstrip().startswith("{"):
        saved = _parse(source)
    elif isinstance(source, str | os.PathLike):
        saved = _read_file(Path(source).expanduser())
    if isinstance(saved, list | tuple):
        saved = {"layers": saved}
    if isinstance(saved, Mapping) and "class_name" not in saved and "layers" in saved:
        name = "Functional" if "output_layers" in saved else "Sequential"
        saved = {"class_name": name, "config": saved}  # from get_config(), which has no name
    saved = as_plain(saved)
    if not isinstance(saved, Mapping) or "class_name" not in saved:
        raise ExplorerError(f"{describe_source(source)} is not a stack of Keras layers. {_GIVE}")
    return saved


def _parse(text: str | bytes) -> Any:
    try:
        return json.loads(text)
    except ValueError as error:
        raise ExplorerError(f"The config is not valid JSON ({error}). Save it again.") from None


def _read_file(file: Path) -> Any:
    if file.suffix.lower() == ".h5":
        raise ExplorerError(f"HDF5 files are not read. {_GIVE}")
    if file.suffix.lower() != ".keras":
        return read_saved(file)
    try:
        with zipfile.ZipFile(file) as archive, archive.open("config.json") as stream:
            content = stream.read(MOST_CONFIG_BYTES + 1)
    except (OSError, EOFError, KeyError, RuntimeError, zipfile.BadZipFile, zlib.error) as error:
        raise ExplorerError(f"Its config.json cannot be read ({error}). {_GIVE}") from None
    if len(content) > MOST_CONFIG_BYTES:
        raise ExplorerError(
            f"Its config.json is over {MOST_CONFIG_BYTES:,} bytes. Save only the augmentation."
        )
    return _parse(content)


def is_from_keras(module: Any) -> bool:
    return str(module).partition(".")[0] in _MODULES


def as_plain(value: Any) -> Any:
    """Converts live layers, and Keras' wrappers of tuples, arrays and ranges, to plain values."""
    if isinstance(value, list | tuple):
        return [as_plain(item) for item in value]
    if isinstance(value, Mapping):
        return _unwrapped({key: as_plain(item) for key, item in value.items()})
    if callable(value):
        return as_plain(_describe(value))
    if hasattr(value, "numpy"):
        value = value.numpy()
    return value.tolist() if hasattr(value, "tolist") else value


def _unwrapped(saved: dict[str, Any]) -> Any:
    name, config = str(saved.get("class_name")), saved.get("config")
    config = config if isinstance(config, dict) else {}
    if name in ("__tuple__", "__numpy__", "__tensor__"):
        return saved.get("items", config.get("value"))
    if name.endswith("UniformFactorSampler"):
        return [config.get("lower"), config.get("upper")]
    if name.endswith("ConstantFactorSampler"):
        return [config.get("value")] * 2
    return saved


def _describe(layer: Any) -> dict[str, Any]:
    """Returns a live layer's saved form. One that is not Keras' own gets only its name."""
    name, module = getattr(layer, "__name__", type(layer).__name__), type(layer).__module__
    config: dict[str, Any] = {}
    if not is_from_keras(module) or name in ("Functional", "Lambda"):
        pass
    elif name in ("Sequential", "Pipeline", "Augmenter"):
        config = {"layers": list(layer.layers)}
    elif hasattr(layer, "get_config"):
        config = layer.get_config()
    if name == "Normalization" and config and config.get("mean") is None and layer.built:
        # What adapt() found is in the weights, and not in the config.
        mean, variance = (weight.numpy() for weight in (layer.adapt_mean, layer.adapt_variance))
        if mean.any() or (variance != 1).any():
            config = {**config, "mean": mean, "variance": variance}
    return {"class_name": name, "module": module, "config": config}
