"""The one exception and the one warning that this package raises."""


class ExplorerError(ValueError):
    """Wrong input. The message names the file or field, the value and the remedy."""


class ExplorerWarning(UserWarning):
    """Something was guessed, clipped or left out, and the work went on."""
