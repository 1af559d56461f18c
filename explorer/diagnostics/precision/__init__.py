"""What would happen to boxes and ids if they were kept in a narrower dtype."""

from explorer.diagnostics.precision.arithmetic import DTYPES
from explorer.diagnostics.precision.findings import Replay, StepError
from explorer.diagnostics.precision.report import PrecisionReport, precision_report

__all__ = ["DTYPES", "PrecisionReport", "Replay", "StepError", "precision_report"]
