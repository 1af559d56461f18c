"""What would happen to boxes and ids if they were kept in a narrower dtype.

To replay a box is to repeat the pipeline's arithmetic on it in such a dtype. The result is called
a ghost, since it is drawn dashed over the true box.
"""

from explorer.diagnostics.precision.arithmetic import DTYPES
from explorer.diagnostics.precision.findings import Replay, StepError
from explorer.diagnostics.precision.report import PrecisionReport, precision_report

__all__ = ["DTYPES", "PrecisionReport", "Replay", "StepError", "precision_report"]
