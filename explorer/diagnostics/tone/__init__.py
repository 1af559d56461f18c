"""What the colour steps do to brightness: the curves that they allow, and histograms."""

from explorer.diagnostics.tone.curves import Curves, tone_curves
from explorer.diagnostics.tone.report import Histogram, ToneReport, tone_report

__all__ = ["Curves", "Histogram", "ToneReport", "tone_curves", "tone_report"]
