"""What the training data is like: its pixels, its classes and its sizes."""

from explorer.diagnostics.statistics.gathering import statistics
from explorer.diagnostics.statistics.report import Statistics

__all__ = ["Statistics", "statistics"]
