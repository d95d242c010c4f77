"""Risk measures, as pure batched functions of tensors.

Values are rewards, so a higher result is better. `alpha` is the worst fraction, and `beta < 0` is averse.
"""

from drive_risk.risk.composite import (
    additive_risk,
    aleatory_risk,
    composite_risk,
    epistemic_risk,
    ftrl_weights,
)
from drive_risk.risk.measures import MEASURES, CVaR, Entropic, EVaR, Mean, MeanStd, RiskMeasure, VaR, Wang
from drive_risk.risk.spec import RiskSpec, parse_risk

__all__ = [
    "MEASURES",
    "CVaR",
    "EVaR",
    "Entropic",
    "Mean",
    "MeanStd",
    "RiskMeasure",
    "RiskSpec",
    "VaR",
    "Wang",
    "additive_risk",
    "aleatory_risk",
    "composite_risk",
    "epistemic_risk",
    "ftrl_weights",
    "parse_risk",
]
