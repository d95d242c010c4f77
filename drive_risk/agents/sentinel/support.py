"""The atoms of a categorical return distribution: projecting onto them, and choosing their range."""

from typing import NamedTuple

import torch
from torch import Tensor

# A range that must grow overshoots by this share of its width, so that it seldom has to.
GROWTH_MARGIN = 0.25
# Returns this share of the width beyond an end are rounding, not a tail.
ROUNDING = 1e-5
# The first range allows for at most this many steps.
FIRST_HORIZON = 16
# The width of a first range when all rewards so far are equal, relative to their size.
NARROWEST = 1e-3


class Backup(NamedTuple):
    """A batch of targets, reward + discount * Z, before projection."""

    rewards: Tensor
    """[batch, 1]"""
    discounts: Tensor
    """[batch, 1]; 0 where the episode terminated."""
    atoms: Tensor
    """[atoms], the values of Z."""
    probs: Tensor
    """[batch, members, atoms], the masses of Z."""

    @property
    def returns(self) -> Tensor:
        """[batch, atoms]"""
        return torch.addcmul(self.rewards, self.discounts, self.atoms)


def project(values: Tensor, probs: Tensor, atoms: Tensor) -> Tensor:
    """Split each mass of `probs` [..., n] between the two evenly spaced `atoms` around its value.

    The total is kept, and so is the mean unless `values` lie beyond the ends. Returns [..., atoms].
    """
    last = len(atoms) - 1
    position = ((values - atoms[0]) * (last / (atoms[-1] - atoms[0]))).clamp_(0, last)
    below = position.floor().clamp_(max=last - 1)
    upper_mass = probs * (position - below)
    index = below.long().expand_as(probs)
    projected = probs.new_zeros(*probs.shape[:-1], len(atoms)).scatter_add_(-1, index, probs - upper_mass)
    projected[..., 1:].scatter_add_(-1, index, upper_mass)
    return projected


def first_range(rewards: Tensor, discounts: Tensor) -> tuple[float, float]:
    """A range for a first batch: its rewards, once or repeated for a while unless the episode ended."""
    repeated = rewards / (1 - discounts).clamp_(min=1 / FIRST_HORIZON)
    low, high = (end.item() for end in torch.cat([rewards, repeated]).aminmax())
    return (low, high) if high - low > NARROWEST * abs(low) else (low, low + NARROWEST * (abs(low) or 1))


def covering_range(backup: Backup, tail: float) -> tuple[float, float] | None:
    """A wider range if any one target has more than `tail` of its mass beyond an end of the atoms.

    The range never grows past reward / (1 - discount): that is the fixed point of a backup, so a range
    that holds it for every transition clips nothing.
    """
    low, high = backup.atoms[0].item(), backup.atoms[-1].item()
    slack = ROUNDING * max(high - low, abs(low), abs(high))
    fixed_points = backup.rewards / (1 - backup.discounts).clamp_(min=1e-12)
    floor, ceiling = (end.item() for end in fixed_points.aminmax())
    if low - slack <= floor and ceiling <= high + slack:
        return None
    returns, probs = backup.returns, backup.probs.mean(1)
    too_low = (probs * (returns < low - slack)).sum(-1) > tail
    too_high = (probs * (returns > high + slack)).sum(-1) > tail
    new_low = returns[too_low].min().item() if too_low.any() else low
    new_high = returns[too_high].max().item() if too_high.any() else high
    if (new_low, new_high) == (low, high):
        return None
    margin = GROWTH_MARGIN * (new_high - new_low)
    return (
        max(new_low - margin, floor) if new_low < low else low,
        min(new_high + margin, ceiling) if new_high > high else high,
    )
