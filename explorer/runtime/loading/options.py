"""The loader's options: the saved configuration, overridden by the arguments that were given."""

from __future__ import annotations

import difflib
import numbers
import os
import warnings
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from ..core.settings import SETTING_CHOICES, Settings, read_settings

LAYOUTS = ("dict", "tuple", "keras", "keras_cv")
REMAINDERS = ("keep", "drop", "fill")
SAMPLINGS = ("balanced", "repeat_factor")
# The tuple layout picks one of these by default. `target` may also name any other key.
TARGETS = ("label", "soft_label", "mask", "boxes")
# CONFIG has these so that the explorer can open it again. The loader ignores them.
RECORD_KEYS = ("format", "version", "steps")
OWN_DATASET_OPTIONS = ("keys", "keep", "source_box_format", "zooms")
ALLOWED_VALUES = {
    "layout": LAYOUTS,
    "remainder": REMAINDERS,
    "sampling": (*SAMPLINGS, None, False),
    "source_box_format": (*SETTING_CHOICES["box_format"], None),
    **SETTING_CHOICES,
}
LEAST_VALUES = {
    **dict.fromkeys(["seed", "first_epoch", "shard_index", "prefetch"], 0),
    **dict.fromkeys(["batch_size", "epochs", "repeats", "num_shards"], 1),
    **dict.fromkeys(["max_boxes", "parallelism", "pad_batch", "class_count", "shuffle_buffer"], 1),
}


class Options(NamedTuple):
    """The one place that declares the loader's settings. `make_dataset` says what they mean."""

    settings: Settings
    given: Mapping[str, Any]  # the arguments that differ from CONFIG and from the defaults
    training: bool = True
    epochs: int | None = None
    first_epoch: int = 0
    num_shards: int = 1
    shard_index: int = 0
    root: str | os.PathLike[str] | None = None
    split: str | None = None
    source_box_format: str | None = None
    seed: int = 0
    shuffle: bool = True
    sampling: str | None = None
    repeat_threshold: float = 0.001
    batch_size: int = 8
    remainder: str = "keep"
    repeats: int = 1
    cache: str | None = None
    layout: str = "dict"
    target: str | None = None
    ragged: bool = False
    flags: bool = False
    prefetch: int | None = None
    parallelism: int | None = None
    skip_errors: bool = False
    fast_jpeg: bool = False
    pad_batch: int | None = None
    flip_pairs: Sequence[Sequence[int]] | None = None
    value_range: Sequence[float] | None = None
    zooms: Mapping[str, int] | None = None
    keys: Mapping[str, str | int | None] | None = None
    keep: Sequence[str] | Mapping[str, str] | None = None
    class_count: int | None = None
    ids: bool = False
    snapshot: bool = False
    shuffle_buffer: int | None = None  # the most samples that wait in a buffer


def warn_unused(options: Options, reason: str, *names: str) -> None:
    """Warns of each of these arguments that was given, since it has no effect."""
    for name in names:
        if name in options.given:
            warnings.warn(f"The argument {name} has no effect: {reason}.", stacklevel=2)


def check_options(values: Mapping[str, Any]) -> None:
    for name, allowed in ALLOWED_VALUES.items():
        if values[name] not in allowed:
            raise ValueError(f"{name} is {values[name]!r}. Give one of {allowed}.")
    for name, low in LEAST_VALUES.items():
        value = values[name]
        if value is not None and not (isinstance(value, numbers.Integral) and int(value) >= low):
            raise ValueError(f"{name} is {value!r}. Give a whole number of at least {low}.")
    threshold = values["repeat_threshold"]
    if not (isinstance(threshold, numbers.Real) and 0 <= float(threshold) <= 1):
        raise ValueError(f"repeat_threshold is {threshold!r}. Give a share from 0 to 1.")
    if values["shard_index"] >= values["num_shards"]:
        raise ValueError(
            f"shard_index is {values['shard_index']}. Give one below num_shards, "
            f"which is {values['num_shards']}."
        )


def resolve_options(config: Mapping[str, Any], **arguments: Any) -> Options:
    own = Options._field_defaults
    defaults = {**own, **Settings._field_defaults, **dict.fromkeys(RECORD_KEYS)}
    if unknown := sorted(set(arguments) - set(defaults) - set(config)):
        raise ValueError(f"There is no loader argument {unknown[0]!r}. See help(make_dataset).")
    for name in sorted(set(config) - set(defaults)):
        if meant := difflib.get_close_matches(name, defaults, 1, cutoff=0.8):
            raise ValueError(f"CONFIG has {name!r}, which is no setting. Write {meant[0]!r}.")
        warnings.warn(f"CONFIG has {name!r}, which the loader does not know.", stacklevel=3)
    values = {**defaults, **config}
    values["shuffle"] = values["shuffle"] and arguments.get("training", True)
    given = {n: v for n, v in arguments.items() if v is not None and repr(v) != repr(values[n])}
    values |= given
    # A score needs each sample once. Only the dict layout can mark the repeats that fill a batch.
    is_marked = values["remainder"] == "fill" and values["layout"] == "dict"
    if not values["training"] and arguments.get("remainder") is None and not is_marked:
        values["remainder"] = "keep"
    cache = "memory" if values["cache"] is True else values["cache"]
    values["cache"] = os.path.expanduser(os.fspath(cache)) if cache else None
    if isinstance(values["drop_flags"], str):
        values["drop_flags"] = given["drop_flags"] = [values["drop_flags"]]
    check_options(values)
    values["sampling"] = (values["training"] and values["sampling"]) or None
    options = Options(read_settings(values), given, **{name: values[name] for name in own})
    warn_unused(options, "the steps are those in augment()", *RECORD_KEYS)
    if options.layout != "tuple":
        warn_unused(options, "only the tuple layout has a target", "target")
    if options.epochs is not None or not options.training:
        warn_unused(options, "it is for training without epochs=", "repeats")
    if options.sampling != "repeat_factor":
        warn_unused(options, "it is for training with sampling='repeat_factor'", "repeat_threshold")
    return options


def overrides_of(options: Options) -> dict[str, Any]:
    """Returns the settings of a sample that the arguments change."""
    return {name: value for name, value in options.given.items() if name in Settings._fields}


def given_facts(options: Options) -> dict[str, Any]:
    """Returns the entries that the arguments add to every sample."""
    names = ("flip_pairs", "value_range", "zooms", "class_count")
    facts = {name: options.given[name] for name in names if name in options.given}
    return facts | ({"soft_classes": options.class_count} if options.class_count else {})


def evens_out_shards(options: Options) -> bool:
    """Whether a short shard repeats a sample, so that every worker makes as many steps."""
    return options.num_shards > 1 and (options.training or options.remainder == "fill")


def shard_sizes(total: int, options: Options) -> tuple[int, int]:
    """Returns this shard's number of samples, without and with the repeat that evens it out."""
    own = len(range(options.shard_index, total, options.num_shards))
    return own, -(-total // options.num_shards) if evens_out_shards(options) else own


def count_batches(samples: int, options: Options) -> int:
    if options.remainder == "drop":
        return samples // options.batch_size
    return -(-samples // options.batch_size)


def check_a_batch_is_left(samples: int | None, options: Options) -> None:
    if samples and not count_batches(samples, options):
        raise ValueError(
            f"remainder='drop' leaves no batch of {options.batch_size} from {samples} "
            "samples. Lower batch_size, or use remainder='keep' or 'fill'."
        )
