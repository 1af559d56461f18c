"""What all steps share. A step is a frozen dataclass that names one runtime function."""

from __future__ import annotations

import inspect
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, ClassVar, Literal

from explorer.base.errors import ExplorerError
from explorer.steps.migrations import VERSION, migrate_step
from explorer.steps.own_function import OwnFunction
from explorer.steps.settings import (
    Choice,
    Scalar,
    Setting,
    Text,
    Toggle,
    UnfitError,
    adopt_defaults,
    clean_settings,
    defaults_of,
    setting,
    settings_of,
    unknown_names,
)

# Groups for menus and docs. Steps may come in any order, except that "output" comes last.
STAGES = ("labels", "geometry", "colour", "choice", "output")
STEP_TYPES: dict[str, type[Step]] = {}
# The latest definition of each of the user's own steps, for the app to offer.
OWN_STEP_TYPES: dict[str, type[Step]] = {}
# What a step does to the pixels, from which the app tells where they are resampled:
#   "view"    changes the view without resampling, like a crop or a flip
#   "scale"   changes the view so that the next render resamples
#   "pixels"  renders
#   "piece"   scales, and no later scaling can share that resampling
#   "warp"    renders, and then resamples once more
Effect = Literal["view", "scale", "pixels", "piece", "warp"]
COMMON_FIELDS = ("when", "until_epoch", "enabled", "key")
DEEPEST_NESTING = 6


def runs_in(default: str) -> Any:
    kind = Choice("Whether it runs in training, evaluation or both", ("always", "train", "eval"))
    return setting(kind, default)


@dataclass(frozen=True, repr=False)
class Step:
    """Each field beyond these four is passed to the step's function under its own name.

    A setting that declares no default has the default of that parameter, if there is one.
    """

    function: ClassVar[Callable[..., Any]]
    stage: ClassVar[str]
    effect: ClassVar[Effect]
    own: ClassVar[OwnFunction | None] = None  # the user's function, which `function` calls
    is_first: ClassVar[bool] = False  # no step that is switched on may come before
    is_last: ClassVar[bool] = False  # only normalisers may follow
    can_nest: ClassVar[bool] = True  # whether it may stand within another step

    _: KW_ONLY
    when: str = runs_in("always")
    until_epoch: int | None = setting(
        Scalar(
            "From this epoch of training on, counted from 0, it no longer happens",
            0,
            2**23,
            (0, 100),
            1,
            True,
            optional=True,
            example=10,
        ),
        None,
    )
    enabled: bool = setting(Toggle("Switches the step on or off"), True)
    key: str | None = setting(
        Text("Names the step's random draws", optional=True), None, compare=False
    )

    def __init_subclass__(
        cls, function: Callable[..., Any], stage: str, effect: Effect | None = None
    ) -> None:
        cls.function, cls.stage = staticmethod(function), stage
        parameters = inspect.signature(function).parameters.values()
        adopt_defaults(cls, {p.name: p.default for p in parameters if p.default is not p.empty})
        cls.effect = effect or ("pixels" if stage == "colour" else "view")
        is_built_in = str(cls.__module__).startswith("explorer.steps.")
        (STEP_TYPES if is_built_in else OWN_STEP_TYPES)[cls.__name__] = cls
        # Set here, so that @dataclass on the subclass leaves it alone.
        cls.__repr__ = Step.__repr__  # type: ignore[method-assign]

    def __post_init__(self) -> None:
        clean_settings(self)
        low, high = getattr(self, "low", 0), getattr(self, "high", 0)
        if low > high:
            raise self.error(f"low ({low:g}) is above high ({high:g}). Lower low, or raise high.")
        if self.until_epoch is not None and (self.stage == "output" or self.is_last):
            raise self.error("the form of a batch cannot change in training. Unset until_epoch.")
        if self.until_epoch is not None and self.is_first:
            raise self.error("what the cache holds cannot change in training. Unset until_epoch.")
        if _depth(self) > DEEPEST_NESTING:
            raise self.error(f"steps are nested over {DEEPEST_NESTING} deep. Flatten some.")

    def __repr__(self) -> str:
        defaults = defaults_of(self)
        shown = [
            f"{name}={getattr(self, name)!r}"
            for name in settings_of(self)
            if name != "key" and (name not in defaults or getattr(self, name) != defaults[name])
        ]
        return f"{type(self).__name__}({', '.join(shown)})"

    @classmethod
    def example(cls) -> Step:
        """A usable step of this type, for a menu."""
        kinds, defaults = settings_of(cls), defaults_of(cls)
        return cls(**{name: kinds[name].example for name in kinds if name not in defaults})

    @classmethod
    def takes(cls, parameter: str) -> bool:
        """Whether the function asks for `draws` or for a `partner`."""
        return parameter in inspect.signature(cls.function).parameters

    @classmethod
    def has_chance(cls) -> bool:
        """Whether the step has a probability of its own, which `until_epoch` can set to 0."""
        return "probability" in settings_of(cls)

    def check_output(self, channels: int | None) -> None:
        """Raises if the step cannot work with this number of output channels, where known."""

    def needs_rgb(self) -> bool:
        return False

    def error(self, message: str) -> ExplorerError:
        return ExplorerError(f"{type(self).__name__}: {message}")

    def runs(self, training: bool) -> bool:
        """Whether the step runs in training, or else in evaluation."""
        return self.enabled and self.when != ("eval" if training else "train")

    def arguments(self) -> dict[str, Any]:
        """The keyword arguments of the step's function."""
        return {n: getattr(self, n) for n in settings_of(self) if n not in COMMON_FIELDS}

    def to_dict(self) -> dict[str, Any]:
        return as_dict(self)

    def inner_steps(self) -> list[Step]:
        nests = [name for name, kind in settings_of(self).items() if isinstance(kind, Steps)]
        return [step for name in nests for step in getattr(self, name)]

    def dict_heading(self) -> dict[str, Any]:
        """The entries of the JSON that are no settings."""
        return {"type": type(self).__name__}


@dataclass(frozen=True)
class Steps(Setting):
    """A setting that holds steps. The outer step's `when` applies to them all."""

    def allows(self, step_type: type[Step]) -> bool:
        has_fixed_place = step_type.stage == "output" or step_type.is_first or step_type.is_last
        return step_type.can_nest and not has_fixed_place

    def expected(self) -> str:
        return "a list of steps, with no normaliser, Shrink, Tiles or Views"

    def clean(self, value: Any) -> tuple[Step, ...]:
        if not isinstance(value, list | tuple):
            raise UnfitError
        steps = [step_from_dict(item) if isinstance(item, Mapping) else item for item in value]
        if not all(isinstance(step, Step) and self.allows(type(step)) for step in steps):
            raise UnfitError
        return with_keys(steps)


def _depth(step: Step) -> int:
    return max((1 + _depth(inner) for inner in step.inner_steps()), default=0)


def walk(steps: Iterable[Step]) -> Iterator[Step]:
    """Each step, followed by those within it."""
    for step in steps:
        yield step
        yield from walk(step.inner_steps())


def as_dict(owner: Any) -> dict[str, Any]:
    """A step or a pipeline as JSON holds it, with every setting."""

    def plain(value: Any) -> Any:
        if isinstance(value, Step):
            return as_dict(value)
        if isinstance(value, tuple):
            return [plain(item) for item in value]
        if isinstance(value, dict):
            return {str(key): plain(item) for key, item in value.items()}
        return value

    values = {name: getattr(owner, name) for name in settings_of(owner)}
    return plain({**owner.dict_heading(), **values})


def step_from_dict(
    saved: Any, own_types: Iterable[type[Step]] = (), version: int = VERSION, depth: int = 0
) -> Step:
    """`version` is that of the JSON which holds the step."""
    if depth > DEEPEST_NESTING:
        raise ExplorerError(f"Steps are nested over {DEEPEST_NESTING} deep. Flatten some.")
    types = {**STEP_TYPES, **{step_type.__name__: step_type for step_type in own_types}}
    name = saved.get("type") if isinstance(saved, Mapping) else None
    if not isinstance(name, str) or name not in types:
        raise ExplorerError(
            f"The step {saved!r:.80} has no known type. If it is your own, define it and pass it "
            f"in steps=[...]: no code is ever read from a file. Or use one of {', '.join(types)}."
        )
    step_type = types[name]
    known = list(settings_of(step_type))
    values = {field: value for field, value in saved.items() if field != "type"}
    if step_type.own is None:
        values = migrate_step(name, values, version)
    if unknown := unknown_names(values, known):
        raise ExplorerError(f"{name} has no setting {unknown}. Its settings: {', '.join(known)}.")
    if missing := [field for field in known if field not in {**defaults_of(step_type), **values}]:
        raise ExplorerError(f"{name} lacks {' and '.join(missing)}. Add it to the step.")
    for field, kind in settings_of(step_type).items():
        if isinstance(kind, Steps) and isinstance(values.get(field), list):
            values[field] = [
                step_from_dict(inner, types.values(), version, depth + 1) for inner in values[field]
            ]
    return step_type(**values)


def with_keys(steps: Iterable[Step]) -> tuple[Step, ...]:
    """Gives each step that has no key one from its type: flip, flip_2 and so on."""
    steps = list(steps)
    taken = [step.key for step in steps if step.key is not None]
    for position, step in enumerate(steps):
        if step.key is None:
            name = re.sub(r"(?<!^)(?=[A-Z][a-z])", "_", type(step).__name__).lower()
            keys = (name if n == 1 else f"{name}_{n}" for n in range(1, len(steps) + 2))
            taken.append(next(key for key in keys if key not in taken))
            steps[position] = replace(step, key=taken[-1])
        elif taken.count(step.key) > 1:
            raise step.error(
                f"two steps have the key {step.key!r} and would make the same draws. "
                "Give one another key, or key=None."
            )
    return tuple(steps)
