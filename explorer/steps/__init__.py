"""The steps. Each registers itself in STEP_TYPES, and is public as `explorer.<Name>`."""

import explorer.base.quiet  # noqa: F401
from explorer.steps import (  # noqa: F401
    choosing,
    colour,
    distorting,
    filters,
    geometry,
    labels,
    mixing,
    output,
    tones,
)
from explorer.steps.base import STAGES, STEP_TYPES, Step

__all__ = ["STAGES", "STEP_TYPES", "Step"]
