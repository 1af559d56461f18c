"""The one exception and the one warning that this package raises."""

from collections.abc import Sequence


class ExplorerError(ValueError):
    """Wrong input. The message names the file or field, the value and the remedy."""


class ExplorerWarning(UserWarning):
    """Something was guessed, clipped or left out, and the work went on."""


def check_choice(name: str, value: object, choices: Sequence[str]) -> None:
    if not isinstance(value, str) or value not in choices:
        raise ExplorerError(f"{name} is {value!r}. Use one of: {', '.join(map(repr, choices))}.")
