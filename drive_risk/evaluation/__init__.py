"""Play seeded episodes with any policy, and turn them into estimates."""

from drive_risk.evaluation.calibration import Calibration, calibrate
from drive_risk.evaluation.comparison import Comparison, compare
from drive_risk.evaluation.drivers import Policy
from drive_risk.evaluation.estimate import Estimate
from drive_risk.evaluation.metrics import METRICS
from drive_risk.evaluation.result import Evaluation
from drive_risk.evaluation.rollout import evaluate
from drive_risk.evaluation.sweep_result import Sweep
from drive_risk.limits import CHOICE_SEED, FINAL_SEED

__all__ = [
    "CHOICE_SEED",
    "FINAL_SEED",
    "METRICS",
    "Calibration",
    "Comparison",
    "Estimate",
    "Evaluation",
    "Policy",
    "Sweep",
    "calibrate",
    "compare",
    "evaluate",
]
