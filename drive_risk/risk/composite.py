"""Risk of an ensemble: chance within each member (aleatory), and disagreement between them (epistemic).

Throughout, `probs` is [..., members, atoms], `values` broadcasts to it (usually [atoms]), and `weights`
[..., members] are the members' masses, equal by default. Results are in units of reward; higher is better.
"""

import numpy as np
import torch
from torch import Tensor

from drive_risk.errors import InputError
from drive_risk.risk.measures import Mean
from drive_risk.risk.spec import RiskSpec, parse_risk


def aleatory_risk(values: Tensor, probs: Tensor, aleatory: RiskSpec) -> Tensor:
    """The measure of each member's own distribution -> [..., members]."""
    risks = parse_risk(aleatory)(values, probs)
    if risks.ndim == 0:
        raise InputError(f"probabilities must be [..., members, atoms], not {list(np.shape(probs))}")
    return risks


def composite_risk(
    values: Tensor, probs: Tensor, aleatory: RiskSpec, epistemic: RiskSpec, weights: Tensor | None = None
) -> Tensor:
    """The epistemic measure of the members' aleatory risks -> [...]."""
    return parse_risk(epistemic)(aleatory_risk(values, probs, aleatory), weights)


def additive_risk(values: Tensor, probs: Tensor, aleatory: RiskSpec, weights: Tensor | None = None) -> Tensor:
    """The mean of the members' aleatory risks, which ignores their disagreement -> [...]."""
    return composite_risk(values, probs, aleatory, Mean(), weights)


def epistemic_risk(
    values: Tensor, probs: Tensor, epistemic: RiskSpec, weights: Tensor | None = None
) -> Tensor:
    """The measure of the members' means, which ignores the chance within each -> [...]."""
    return composite_risk(values, probs, Mean(), epistemic, weights)


def ftrl_weights(probs: Tensor, strength: float, log_probs: Tensor | None = None) -> Tensor:
    """softmax(-strength * KL(mean member || member)) -> [..., members]; equal at a strength of 0.

    A caller that has the finite `log_probs` at hand saves half of the work by passing them.
    """
    if log_probs is None:
        log_probs = probs.clamp(min=torch.finfo(probs.dtype).tiny).log()
    # The mean member's entropy is the same for all members, so it drops out of the softmax.
    agreement = torch.linalg.vecdot(log_probs, probs.sum(-2, keepdim=True))
    return (agreement * (strength / probs.shape[-2])).softmax(-1)
