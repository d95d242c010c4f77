"""Multiplicative perturbations of event probabilities, within a budget."""

import torch

MAX_BUDGET = 1e6
LOGIT_RANGE = 30.0  # no multiplier is less than e^-30 of the largest, so none is ever zero


def multipliers(logits: torch.Tensor, probabilities: torch.Tensor, budgets: torch.Tensor) -> torch.Tensor:
    """Turn [..., K] logits into multipliers δ with Σ P·δ = 1 and 0 < δ ≤ η, for [...] budgets η ≥ 1.

    With q = softmax(logits), d = q / Σ P·q. Where max d exceeds η, d is drawn toward 1 just far enough:
    δ = 1 + (d − 1)·(η − 1) / (max d − 1). An event of probability 0 gets δ = 1 and constrains nothing.
    """
    possible = probabilities > 0
    logits = logits.masked_fill(~possible, -torch.inf)
    q = (logits - logits.amax(-1, keepdim=True).detach()).clamp(min=-LOGIT_RANGE).exp()
    d = torch.where(possible, q / (probabilities * q).sum(-1, keepdim=True), 1.0)
    wanted = d.amax(-1, keepdim=True) - 1
    allowed = budgets[..., None] - 1
    over = wanted > allowed
    share = torch.where(over, allowed / torch.where(over, wanted, 1.0), 1.0)
    return (1 - share) + share * d


def remaining(budgets: torch.Tensor, deltas: torch.Tensor, events: torch.Tensor) -> torch.Tensor:
    """Return the [...] budgets after the events: η / δ(event). Savings past MAX_BUDGET are forfeited."""
    return (budgets / deltas.gather(-1, events[..., None])[..., 0]).clamp(1, MAX_BUDGET)
