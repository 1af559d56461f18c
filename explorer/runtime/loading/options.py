"""The loader's options: the saved configuration, overridden by the arguments that were given."""

from __future__ import annotations

import numbers
import os
from collections.abc import Mapping
from typing import Any

from explorer.runtime.targets.boxes import BOX_FORMATS

LAYOUTS = ("dict", "tuple", "keras", "keras_cv")
REMAINDERS = ("keep", "drop", "fill")
TARGETS = ("label", "soft_label", "mask", "boxes")

Options = Mapping[str, Any]


def resolve_options(config: Mapping[str, Any], **given: Any) -> Options:
    options = {
        "training": True,
        "epochs": None,
        "first_epoch": 0,
        "num_shards": 1,
        "shard_index": 0,
        "root": None,
        "split": None,
        "source_box_format": "xyxy",
        **config,
    }
    if unknown := sorted(set(given) - set(options)):
        raise ValueError(f"There is no loader argument {unknown[0]!r}. See help(make_dataset).")
    options["shuffle"] = config["shuffle"] and given.get("training", True)
    options.update({name: value for name, value in given.items() if value is not None})
    cache = options["cache"]
    options["cache"] = "memory" if cache is True else os.fspath(cache) if cache else None

    choices = {
        "layout": LAYOUTS,
        "remainder": REMAINDERS,
        "target": (*TARGETS, None),
        "box_format": BOX_FORMATS,
        "source_box_format": BOX_FORMATS,
        "channels": (3, 1),
    }
    for name, allowed in choices.items():
        if options[name] not in allowed:
            raise ValueError(f"{name} is {options[name]!r}. Give one of {allowed}.")
    least = dict.fromkeys(["seed", "first_epoch", "shard_index", "prefetch"], 0)
    least |= dict.fromkeys(["batch_size", "epochs", "repeats", "num_shards"], 1)
    least |= dict.fromkeys(["max_boxes", "parallelism"], 1)
    for name, low in least.items():
        value = options[name]
        if value is not None and not (isinstance(value, numbers.Integral) and int(value) >= low):
            raise ValueError(f"{name} is {value!r}. Give a whole number of at least {low}.")
    if options["shard_index"] >= options["num_shards"]:
        raise ValueError(
            f"shard_index is {options['shard_index']}. Give one below num_shards, "
            f"which is {options['num_shards']}."
        )
    return options


def evens_out_shards(options: Options) -> bool:
    """Whether short shards take a repeat, so that every worker makes as many steps."""
    return options["num_shards"] > 1 and (options["training"] or options["remainder"] == "fill")


def shard_sizes(total: int, options: Options) -> tuple[int, int]:
    """This shard's own samples, and their number with the repeat that evens it out."""
    own = len(range(options["shard_index"], total, options["num_shards"]))
    return own, -(-total // options["num_shards"]) if evens_out_shards(options) else own


def count_batches(samples: int, options: Options) -> int:
    if options["remainder"] == "drop":
        return samples // options["batch_size"]
    return -(-samples // options["batch_size"])
