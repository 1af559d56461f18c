"""Steps that hold other steps, or draw from a list of their own."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass
from typing import Any

from explorer.runtime.ops import choosing, policies
from explorer.steps.base import Step, Steps, runs_in, walk
from explorer.steps.colour import ColorJitter, GaussianBlur, GaussianNoise
from explorer.steps.geometry import WARP_INTERPOLATION, Flip, RandomResizedCrop
from explorer.steps.settings import Choice, Scalar, Weights, chance, setting, share


def _preparation(steps: tuple[Step, ...]) -> dict[str, bool]:
    inner = [step for step in walk(steps) if step.enabled]
    return {
        # A step that changes the view gains if nothing is rendered first.
        "keeps_view": any(step.stage == "geometry" and step.effect != "warp" for step in inner),
        "in_floats": any(step.own is not None and step.stage == "colour" for step in inner),
    }


@dataclass(frozen=True)
class OneOf(Step, function=choosing.one_of, stage="choice", effect="pixels"):
    """Applies one of several steps."""

    steps: tuple[Step, ...] = setting(
        Steps("The steps to choose from", example=(GaussianBlur(), GaussianNoise()))
    )
    weights: tuple[float, ...] | None = setting(
        Weights("How likely each is; unset: all alike", optional=True, example=(1, 1))
    )
    _: KW_ONLY
    probability: float = chance()
    when: str = runs_in("train")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.weights is not None and len(self.weights) != len(self.steps):
            raise self.error(
                f"weights has {len(self.weights)} numbers for {len(self.steps)} steps. "
                "Give one for each, or None."
            )
        if self.weights is not None and not any(self.arguments()["weights"] or [1]):
            raise self.error("the weights of its steps are all 0. Raise one.")

    def arguments(self) -> dict[str, Any]:
        pairs = zip(self.weights or (), self.steps, strict=False)
        weights = tuple(weight for weight, step in pairs if step.enabled) or None
        return {**super().arguments(), "weights": weights, **_preparation(self.steps)}


@dataclass(frozen=True)
class Sequence(Step, function=choosing.sequence, stage="choice", effect="pixels"):
    """Applies all of several steps, or none of them."""

    steps: tuple[Step, ...] = setting(Steps("The steps, in order", example=(Flip(), ColorJitter())))
    _: KW_ONLY
    probability: float = chance()
    when: str = runs_in("train")

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.steps:
            raise self.error("it has no steps. Add one, or remove the Sequence.")

    def arguments(self) -> dict[str, Any]:
        return {**super().arguments(), **_preparation(self.steps)}


_TWO_CROPS = tuple(
    Sequence((RandomResizedCrop(size, size), Flip()), key=name)
    for name, size in [("global", 224), ("local", 96)]
)


@dataclass(frozen=True)
class Views(Step, function=choosing.views, stage="choice", effect="pixels"):
    """Several results from one decoding, as `batch["views"][name]`. Only Normalize may follow."""

    is_last = True

    steps: tuple[Step, ...] = setting(
        Steps("A list of steps for each name; or steps, named by their keys", example=_TWO_CROPS)
    )

    def __post_init__(self) -> None:
        if isinstance(self.steps, Mapping):
            named = [Sequence(steps, key=name) for name, steps in self.steps.items()]
            object.__setattr__(self, "steps", named)
        super().__post_init__()
        if not any(step.enabled for step in self.steps):
            raise self.error('it has no view. Give some, as in {"first": [ex.Flip()]}.')

    def arguments(self) -> dict[str, Any]:
        return {**super().arguments(), "names": tuple(s.key for s in self.steps if s.enabled)}


@dataclass(frozen=True)
class RandAugment(Step, function=policies.rand_augment, stage="choice", effect="warp"):
    """A few ops, drawn from shears, shifts, a rotation and colour changes, at one magnitude."""

    count: int = setting(Scalar("Ops in a row", 1, policies.MOST_OPS, (1, 4), 1, True), 2)
    magnitude: float = setting(
        Scalar("Their strength: up to 30, or 10 for timm", 0, 30, (0, 10), 0.5), 9
    )
    spread: float = setting(Scalar("Deviation of each op's magnitude", 0, 30, (0, 2), 0.1))
    ops_probability: float = setting(share("How often each drawn op happens"))
    ops: str = setting(Choice("Whose ops and ranges", ("torchvision", "timm")))
    _: KW_ONLY
    interpolation: str = setting(WARP_INTERPOLATION)
    probability: float = chance()
    when: str = runs_in("train")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.magnitude > (top := policies.POLICIES[self.ops].top_magnitude):
            raise self.error(
                f"magnitude is {self.magnitude:g}. With {self.ops}'s ops, give 0 to {top}."
            )

    def needs_rgb(self) -> bool:
        return True


@dataclass(frozen=True)
class TrivialAugment(Step, function=policies.trivial_augment, stage="choice", effect="warp"):
    """One of RandAugment's ops at a random strength, from torchvision's wide ranges."""

    _: KW_ONLY
    interpolation: str = setting(WARP_INTERPOLATION)
    probability: float = chance()
    when: str = runs_in("train")

    def needs_rgb(self) -> bool:
        return True
