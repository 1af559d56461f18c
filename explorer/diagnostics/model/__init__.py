"""The model in the loop: where a trained model breaks, and which steps help in training."""

from explorer.diagnostics.model.predicting import Prediction, Predictor
from explorer.diagnostics.model.sensitivity_report import SensitivityReport
from explorer.diagnostics.model.sweeping import sensitivity
from explorer.diagnostics.model.trials_report import TrialsReport
from explorer.diagnostics.model.trying import trials
from explorer.diagnostics.model.variants import left_out

__all__ = [
    "Prediction",
    "Predictor",
    "SensitivityReport",
    "TrialsReport",
    "left_out",
    "sensitivity",
    "trials",
]
