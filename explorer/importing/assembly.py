"""What all importers share: errors that name their transform, probabilities, and one report."""

from __future__ import annotations

import os
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from explorer.base.errors import ExplorerError, ExplorerWarning
from explorer.base.problems import FileError
from explorer.base.wording import printable
from explorer.importing.arguments import Arguments, ImportState
from explorer.steps.base import Step
from explorer.steps.choosing import OneOf, Sequence
from explorer.steps.distorting import Perspective
from explorer.steps.geometry import Flip
from explorer.steps.settings import settings_of
from explorer.steps.spec import Spec

MOST_PARTS = 1000


class PartError(ExplorerError):
    """An error that already names its transform or layer."""


def assemble(
    cls: type[Spec],
    library: str,
    source: Any,
    read_steps: Callable[[], list[Step]],
    state: ImportState,
    skip_unknown: bool,
) -> Spec:
    """Builds the pipeline. It refuses what is unknown, and warns once of what is approximate."""
    where = f"{source}: " if isinstance(source, str | os.PathLike) else ""
    try:
        steps = read_steps()
        pipeline = cls(steps, **state.settings)
    except RecursionError:
        raise ExplorerError(f"{where}Its parts are nested hundreds deep. Flatten them.") from None
    except FileError:
        raise
    except ExplorerError as error:
        raise ExplorerError(f"{where}{error}") from None
    unknown = [printable(name[:80]) for name in dict.fromkeys(state.unknown)]
    if unknown and not skip_unknown:
        raise ExplorerError(
            f"{where}No step does what {', '.join(unknown)} {'do' if unknown[1:] else 'does'}. "
            f"Leave that out with ex.from_{library.lower()}(source, skip_unknown=True), and add "
            "your own step with @ex.image_step or @ex.warp_step (docs/own-steps.md)."
        )
    notes = [f"{name}: left out, as no step does that" for name in unknown]
    if notes := notes + [printable(note) for note in dict.fromkeys(state.notes)]:
        heading = f"{where}These parts differ from {library}:"
        warnings.warn("\n- ".join([heading, *notes]), ExplorerWarning, stacklevel=4)
    return pipeline


@contextmanager
def translating(part: Arguments) -> Iterator[None]:
    """Counts a part against the limit, and puts its name before any error within."""
    part.state.parts_read += 1
    if part.state.parts_read > MOST_PARTS:
        raise PartError(f"It has over {MOST_PARTS:,} transforms or layers. Use fewer.")
    try:
        yield
    except PartError:
        raise
    except ExplorerError as error:
        message = str(error).removeprefix(f"{part.name}: ")
        raise PartError(f"{part.name}: {message}") from None
    except (TypeError, ValueError, ArithmeticError) as error:
        raise PartError(
            f"{part.name} has an argument that its library would not save ({error}). Correct it."
        ) from None


def with_chance(t: Arguments, steps: list[Step], probability: float) -> list[Step]:
    if probability == 1:
        return steps
    normalisers = [step for step in steps if step.stage == "output"]
    steps = [step for step in steps if step.stage != "output"]
    if normalisers:
        t.note("every image is normalised, whatever p is")
    if not steps:
        return normalisers
    step, is_alone = steps[0], len(steps) == 1
    if is_alone and isinstance(step, Flip) and 0 in (step.horizontal, step.vertical):
        step = Flip(step.horizontal * probability, step.vertical * probability)
    elif is_alone and "probability" in settings_of(step):
        both: dict[str, Any] = {"probability": step.arguments()["probability"] * probability}
        step = replace(step, **both, when="train")
    else:
        step = Sequence(tuple(steps), probability=probability, when="train")
    return [step, *normalisers]


def perspective_both_ways(deviation: float, **options: Any) -> Step:
    """A perspective whose corners move outwards as often as inwards, by this share of the side."""
    spread = min(round(deviation, 4), 0.5)
    fits = ("stretch", "shrink")
    return OneOf(tuple(Perspective((spread, spread), fit, **options) for fit in fits))
