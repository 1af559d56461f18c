"""The value of a pipeline: steps and settings, frozen and checked, and their JSON."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from itertools import pairwise
from typing import Any, TypeVar

from explorer.base.errors import ExplorerError
from explorer.runtime.core.settings import SETTING_CHOICES, Settings
from explorer.runtime.loading.options import LAYOUTS, REMAINDERS, SAMPLINGS, TARGETS, Options
from explorer.steps.base import Step, as_dict, step_from_dict, walk, with_keys
from explorer.steps.colour import level
from explorer.steps.labels import mask_id
from explorer.steps.migrations import VERSION, read_version
from explorer.steps.settings import (
    Choice,
    Names,
    OpenChoice,
    Scalar,
    Text,
    Toggle,
    adopt_defaults,
    clean_settings,
    defaults_of,
    setting,
    settings_of,
    share,
    unknown_names,
)

Spec = TypeVar("Spec", bound="PipelineSpec")
Class = TypeVar("Class", bound=type)

FORMAT = "augmentation-explorer-pipeline"
SEED = Scalar("With the epoch and the sample, it fixes every draw", 0, 2**53, (0, 100), 1, True)


def _count(help: str, usual: int, **options: Any) -> Scalar:
    return Scalar(help, 1, 1_000_000, (1, usual), 1, True, **options)


def _with_runtime_defaults(cls: Class) -> Class:
    """The runtime declares each setting's default. This module adds its check and its help."""
    adopt_defaults(cls, {**Options._field_defaults, **Settings._field_defaults})
    return cls


@dataclass(frozen=True, eq=False, repr=False)
@_with_runtime_defaults
class PipelineSpec:
    """Steps in any order, normalisers last, and what comes out at the end."""

    steps: Sequence[Step] = ()
    precision: str = setting(
        Choice("The dtype of the finished image, and of nothing else", SETTING_CHOICES["precision"])
    )
    _: KW_ONLY
    fill: Any = setting(level("Colour of the padding"))
    ignore_id: int | None = setting(mask_id("Mask id of the padding; unset: as the data has it"))
    min_visibility: float = setting(share("Drops boxes with less of their area left"))
    min_size: float = setting(
        Scalar("Drops boxes with a shorter side", 0, 16384, (0, 32), 0.5, unit="px")
    )
    drop_flags: Sequence[str] = setting(Names("Drops boxes with these flags, such as crowd"))
    max_boxes: int | None = setting(
        _count(
            "Boxes per image; training logs and drops more, evaluation fails on them",
            300,
            optional=True,
            example=100,
        )
    )
    box_format: str = setting(
        Choice("Format of the boxes in a batch", SETTING_CHOICES["box_format"])
    )
    channels: int = setting(Choice("RGB, or luminance alone", SETTING_CHOICES["channels"]))
    channels_first: bool = setting(Toggle("Batches are B, C, H, W"))
    fast_jpeg: bool = setting(
        Toggle("Decodes JPEGs at 1/2, 1/4 or 1/8 when shrinking: other pixels, often faster")
    )
    resample_once: bool = setting(
        Toggle("A warp reads through the scaling and mosaic before it; faster, sharper")
    )
    filter_boxes: str = setting(
        Choice("Where min_visibility and min_size apply", SETTING_CHOICES["filter_boxes"])
    )
    zero_padding: bool = setting(Toggle("Padding is 0 after normalising"))
    label_smoothing: float = setting(
        share("In training, spreads this share of soft_label over all classes")
    )
    keypoints_at: str = setting(
        Choice(
            "What whole numbers in keypoints mean: pixel edges, or centres",
            SETTING_CHOICES["keypoints_at"],
        )
    )
    corners_format: str = setting(
        Choice(
            "Oriented boxes in a batch: four corners, or centre, size and angle",
            SETTING_CHOICES["corners_format"],
        )
    )
    paired_color: bool = setting(Toggle("Colour steps reach paired images too"))

    seed: int = setting(SEED)
    shuffle: bool = setting(Toggle("Shuffles samples in training"))
    sampling: str | None = setting(
        Choice("Trains more often on rare classes", SAMPLINGS, optional=True, example="balanced")
    )
    repeat_threshold: float = setting(
        Scalar("repeat_factor repeats classes in a smaller share of images", 0, 1, (0, 0.5), 0.001)
    )
    batch_size: int = setting(_count("Samples per batch", 256))
    remainder: str = setting(Choice("What happens to a last, partial batch", REMAINDERS))
    pad_batch: int | None = setting(
        _count(
            "Pads a batch to its largest image, and to a multiple of this",
            64,
            optional=True,
            example=32,
        )
    )
    repeats: int = setting(_count("Epochs in one pass over the training dataset", 20))
    cache: str | None = setting(
        Text('Keeps decoded images: "memory", or a folder', optional=True, example="memory")
    )
    layout: str = setting(Choice("The structure of a batch", LAYOUTS))
    target: str | None = setting(
        OpenChoice(
            "The target in the tuple layout; also a map or a paired image, by its name",
            (*TARGETS, "keypoints", "corners", "object_masks"),
            optional=True,
            example="label",
        )
    )
    ragged: bool = setting(Toggle("Ragged boxes, in place of padding with -1"))
    flags: bool = setting(Toggle("Adds each box's flags to a batch"))
    geometry: bool = setting(Toggle("Adds what boxes_to_source needs to a batch"))
    prefetch: int | None = setting(
        Scalar(
            "Batches made ahead; unset: automatic",
            0,
            1024,
            (0, 16),
            1,
            True,
            optional=True,
            example=2,
        )
    )
    parallelism: int | None = setting(
        _count("Samples made at once; unset: automatic", 64, optional=True, example=4)
    )
    skip_errors: bool = setting(Toggle("Logs and skips files that cannot be read"))

    def __post_init__(self) -> None:
        if not isinstance(self.steps, list | tuple) or not all(
            isinstance(step, Step) for step in self.steps
        ):
            raise ExplorerError(
                f"Pipeline: steps is {self.steps!r:.80}. Give a list such as [ex.Flip()]."
            )
        object.__setattr__(self, "steps", with_keys(self.steps))
        if isinstance(self.cache, bool):
            object.__setattr__(self, "cache", "memory" if self.cache else None)
        elif isinstance(self.cache, os.PathLike):
            object.__setattr__(self, "cache", os.fspath(self.cache))
        clean_settings(self)
        for earlier, later in pairwise(self.steps):
            if earlier.stage == "output" != later.stage:
                first, second = type(later).__name__, type(earlier).__name__
                raise ExplorerError(
                    f"{first} comes after {second}. Normalisers come last, since the other steps "
                    f"work on 0 to 255: move {first} before {second}."
                )
        for earlier, step in pairwise(self.active_steps):
            if step.is_first:
                name = type(earlier).__name__
                raise step.error(f"it has to be the first step. Move it before {name}.")
        for place, last in enumerate(self.steps):
            later = [type(step).__name__ for step in self.steps[place + 1 :] if last.is_last]
            if others := [name for name in later if name != "Normalize"]:
                raise last.error(
                    f"only Normalize may follow it. Move {others[0]} before or into it."
                )
        names = Counter(kind.__name__ for kind in {type(step) for step in walk(self.steps)})
        if twice := [name for name, count in names.items() if count > 1]:
            raise ExplorerError(
                f"Pipeline: two different steps are named {twice[0]}. If you defined it again, "
                "make all its uses anew; otherwise rename one."
            )
        for step in self.active_steps:
            # With value_range, the data decides how many channels there are.
            step.check_output(1 if self.channels == 1 else None)
            if step.stage == "output" and self.precision == "uint8":
                raise step.error(
                    "its values do not fit precision uint8. Choose a float precision, "
                    "or switch the step off."
                )

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, PipelineSpec):
            return False
        # The steps' classes count too: an own step may have been defined again.
        return self.steps == other.steps and self.to_dict() == other.to_dict()

    def __hash__(self) -> int:
        return hash(tuple(self.steps))

    def __repr__(self) -> str:
        defaults = defaults_of(self)
        changed = [f"{n}={v!r}" for n, v in self.settings().items() if v != defaults[n]]
        return f"Pipeline({', '.join([repr(list(self.steps)), *changed])})"

    @property
    def active_steps(self) -> list[Step]:
        """The steps that are switched on."""
        return [step for step in self.steps if step.enabled]

    def running_steps(self) -> list[Step]:
        """The steps that are switched on, with those within them."""
        pending, found = self.active_steps, []
        while pending:
            found += pending
            pending = [inner for step in pending for inner in step.inner_steps() if inner.enabled]
        return found

    @property
    def mixes_samples(self) -> bool:
        return any(step.takes("partner") for step in self.running_steps())

    @property
    def softens_labels(self) -> bool:
        return self.mixes_samples or self.label_smoothing > 0

    def settings(self) -> dict[str, Any]:
        """Everything but the steps."""
        return {name: getattr(self, name) for name in settings_of(self)}

    def dict_heading(self) -> dict[str, Any]:
        return {"format": FORMAT, "version": VERSION, "steps": self.steps}

    def to_dict(self) -> dict[str, Any]:
        return as_dict(self)

    @classmethod
    def from_dict(cls: type[Spec], saved: Any, steps: Iterable[type[Step]] = ()) -> Spec:
        """`steps` are your own steps that `saved` names."""
        own = [type(step) if isinstance(step, Step) else step for step in steps]
        if not all(isinstance(kind, type) and issubclass(kind, Step) for kind in own):
            raise ExplorerError(
                f"steps is {own!r:.80}. Give functions that have @ex.image_step or @ex.warp_step."
            )
        if not isinstance(saved, Mapping) or not isinstance(saved.get("steps"), list):
            raise ExplorerError("It has no list of steps. Give what Pipeline.save wrote.")
        version = read_version(saved)
        values = {n: v for n, v in saved.items() if n not in ("format", "version", "steps")}
        known = list(settings_of(cls))
        if unknown := unknown_names(values, known):
            raise ExplorerError(f"There is no setting {unknown}. Use: {', '.join(known)}.")
        return cls([step_from_dict(step, own, version) for step in saved["steps"]], **values)
