"""A one-shot game of hidden types, its players' objectives, and their best responses."""

from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import ArrayLike
from scipy.optimize import linprog
from torch import Tensor

from drive_risk.errors import InputError
from drive_risk.risk import Entropic, MeanStd, RiskMeasure, RiskSpec, VaR, Wang, parse_risk

MAX_PAYOFFS = 1_000_000
MAX_POLICY_SIZE = 64  # one player's types x actions
MAX_CUTS = 200
RESPONSE_TOLERANCE = 1e-7  # in reward

Policies = Sequence[np.ndarray]  # per player, action probabilities [types, actions]


def _is_concave(risk: RiskMeasure) -> bool:
    match risk:
        case Entropic(beta):
            return beta <= 0
        case Wang(aversion) | MeanStd(aversion):
            return aversion >= 0
    return not isinstance(risk, VaR)


class BayesianGame:
    """Each of n players learns its own type and picks an action.

    A player's objective is its risk measure, over the profiles of all types, of its expected payoff in each.

    :param payoffs: [player, type of each player..., action of each player...].
    :param prior: [type of each player...], the common prior.
    :param risks: a measure for each player. Each must be neutral or averse, and not VaR.
    """

    def __init__(self, payoffs: ArrayLike, prior: ArrayLike, risks: Sequence[RiskSpec]) -> None:
        payoffs, prior = np.asarray(payoffs, dtype=float), np.asarray(prior, dtype=float)
        n = self.n_players = prior.ndim
        if not n or payoffs.ndim != 2 * n + 1 or payoffs.shape[: n + 1] != (n, *prior.shape):
            raise InputError(
                f"with a prior of shape {prior.shape}, payoffs need the axes {(n, *prior.shape)} and then "
                f"one of actions for each player, not {payoffs.shape}"
            )
        self.policy_shapes = list(zip(prior.shape, payoffs.shape[n + 1 :], strict=True))
        if not 0 < payoffs.size <= MAX_PAYOFFS or max(map(np.prod, self.policy_shapes)) > MAX_POLICY_SIZE:
            raise InputError(
                f"a game may have 1 to {MAX_PAYOFFS:,} payoffs, and a policy {MAX_POLICY_SIZE} entries"
            )
        if not np.isfinite(payoffs).all() or (prior < 0).any() or not np.isclose(prior.sum(), 1):
            raise InputError("payoffs must be finite, and the prior must be probabilities that sum to 1")
        if isinstance(risks, RiskSpec) or len(risks) != n:
            raise InputError(f"risks must be a list of {n} measures, one for each player")
        self.payoffs, self.prior = torch.tensor(payoffs), torch.tensor(prior)
        self.risks = [parse_risk(risk) for risk in risks]
        for risk in self.risks:
            if not _is_concave(risk):
                raise InputError(f"a best response can be certified only for a concave measure, not {risk}")

    def objective(self, player: int, policies: Sequence[Tensor]) -> Tensor:
        """The player's risk measure of its payoff; differentiable in the policies."""
        types, actions = range(self.n_players), range(self.n_players, 2 * self.n_players)
        factors = [x for i in types for x in (policies[i], [types[i], actions[i]])]
        values = torch.einsum(self.payoffs[player], [*types, *actions], *factors, [*types])
        return self.risks[player](values.flatten(), self.prior.flatten())

    def best_response(self, player: int, policies: Policies) -> tuple[np.ndarray, float]:
        """The player's best policy against the others', and an upper bound on what it gains by switching.

        An averse player may do best by mixing, so trying pure policies is not enough. Its objective is
        concave in its policy, so tangent planes bound it above. Kelley's method adds them until it is met.
        """
        profile = self._tensors(policies)
        n_types, n_actions = self.policy_shapes[player]
        # The linear program's variables are the policy, then the bound.
        sums = np.hstack([np.eye(n_types).repeat(n_actions, 1), np.zeros((n_types, 1))])
        cost, limits = -np.eye(sums.shape[1])[-1], [(0, 1)] * (n_types * n_actions) + [(None, None)]
        policy, bound = profile[player].numpy(), np.inf
        tried, values, planes, offsets = [], [], [], []
        for _ in range(MAX_CUTS):
            profile[player] = torch.tensor(policy, requires_grad=True)
            value = self.objective(player, profile)
            slope = torch.autograd.grad(value, profile[player])[0].numpy().ravel()
            tried.append(policy)
            values.append(value.item())
            if bound - max(values) <= RESPONSE_TOLERANCE:
                break
            planes.append(np.append(-slope, 1))
            offsets.append(values[-1] - slope @ policy.ravel())
            program = linprog(cost, planes, offsets, sums, np.ones(n_types), limits)
            policy, bound = program.x[:-1].reshape(n_types, n_actions).clip(min=0), program.x[-1]
        return tried[int(np.argmax(values))], max(float(bound - values[0]), 0.0)

    def exploitability(self, policies: Policies) -> float:
        """The most that any player could gain by changing its policy alone. 0 at an equilibrium."""
        return max(self.best_response(player, policies)[1] for player in range(self.n_players))

    def _tensors(self, policies: Policies) -> list[Tensor]:
        tables = [np.asarray(policy, dtype=float) for policy in policies]
        if [table.shape for table in tables] != self.policy_shapes or not all(
            (table >= 0).all() and np.allclose(table.sum(1), 1) for table in tables
        ):
            raise InputError(f"policies must be rows of action probabilities, of shapes {self.policy_shapes}")
        return [torch.tensor(table) for table in tables]
