"""How an ensemble's return distributions become one score per action."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from torch import Tensor

from drive_risk.risk import Mean, RiskMeasure, ftrl_weights
from drive_risk.wrappers.threshold import utility

TIE_WEIGHT = 1e-4  # of an action's mean beside its score: just enough to outweigh rounding


class Returns(NamedTuple):
    """Each member's distribution of each action's return."""

    atoms: Tensor
    """[atoms], ascending."""
    probs: Tensor
    """[batch, actions, members, atoms]"""
    log_probs: Tensor
    threshold: Tensor | None
    """[batch], where observations show one: the expected shortfall below it replaces the aleatory measure."""


Scorer = Callable[[Returns], Tensor]  # gives each action a score, [batch, actions]


class ActionRisks(NamedTuple):
    """Views of each action's return, all [batch, actions] and in units of reward; higher is better."""

    mean: np.ndarray
    """The expected return."""
    aleatory: np.ndarray
    """The members' average aleatory measure: chance alone is feared."""
    epistemic: np.ndarray
    """The epistemic measure of the members' means: disagreement alone is feared."""
    score: np.ndarray
    """What the agent maximises."""


@dataclass(frozen=True)
class RiskRule:
    """Composite risk with FTRL masses (lines 15-21 of the thesis's Algorithm 3)."""

    aleatory: RiskMeasure
    epistemic: RiskMeasure
    ftrl_lambda: float

    def __call__(self, returns: Returns) -> Tensor:
        """Score each action -> [batch, actions]."""
        atoms, probs, log_probs, threshold = returns
        if threshold is None:
            members = self.aleatory.of_sorted(atoms, probs)
        else:
            members = (probs * utility(atoms, threshold[:, None, None, None])).sum(-1)
        if self.ftrl_lambda:
            return self.epistemic.of_unsorted(members, ftrl_weights(probs, self.ftrl_lambda, log_probs))
        return self.epistemic.of_unsorted(members, members.new_full(members.shape[-1:], 1 / probs.shape[-2]))

    def explain(self, returns: Returns) -> list[Tensor]:
        """The fields of `ActionRisks`."""
        pairs = [(Mean(), Mean()), (self.aleatory, Mean()), (Mean(), self.epistemic)]
        parts = [RiskRule(*pair, self.ftrl_lambda)(returns._replace(threshold=None)) for pair in pairs]
        return [*parts, self(returns)]


def best_scored(scores: Tensor, returns: Returns) -> Tensor:
    """The action with the best score -> [batch]. Of tied ones, it is that with the best mean.

    Where every action may well crash, a tail measure gives all of them the lowest atom.
    """
    return scores.add((returns.probs @ returns.atoms).mean(-1), alpha=TIE_WEIGHT).argmax(1)


def best_of(draws: float, returns: Returns) -> Tensor:
    """The expected best of `draws` returns from the members' mixture, whose CDF is F^draws; the mean at 1."""
    atoms, cdf = returns.atoms, returns.probs.mean(-2).cumsum(-1)
    return atoms[-1] - cdf[..., :-1].pow(draws) @ atoms.diff()
