"""ERSBI: Algorithm 1 of Eriksson's thesis, Risk-Averse Decision-Making under Parametric Uncertainty."""

import numpy as np
import torch

from drive_risk.agents.beliefs.discrete import TabularModels
from drive_risk.agents.beliefs.tabular import Plan, TabularAgent
from drive_risk.risk import RiskMeasure


def backwards_induction(
    models: TabularModels, risk: RiskMeasure, gamma: float, horizon: int, policy: np.ndarray | None = None
) -> Plan:
    """Plan one policy for all the worlds, or evaluate `policy` [S, A] in each. For `horizon` stages:

    Q_m = R_m + gamma T_m V_m;  pi(s) = argmax_a risk over m of Q_m(s, a);  V_m(s) = Q_m(s, pi(s)).
    """
    values = np.zeros((models.n_models, models.n_states))
    one_hot = np.eye(models.n_actions)
    for _ in range(horizon):
        q_values = models.backup(values, gamma)
        scores = risk(torch.from_numpy(q_values.transpose(1, 2, 0))).numpy()
        followed = one_hot[scores.argmax(-1)] if policy is None else policy
        values = np.einsum("nsa,sa->ns", q_values, followed)
    return Plan(scores, q_values, values)


class ERSBI(TabularAgent):
    """Plans one policy for many sampled worlds, choosing each action by a risk measure over them.

    `beta=0` gives multi-model backwards induction (MMBI), and `n_models=1` posterior sampling (PSRL).
    It takes the arguments of `TabularAgent`.
    """

    def _count_values(self) -> int:
        return self.n_models

    def plan(self, models: TabularModels, policy: np.ndarray | None = None) -> Plan:
        return backwards_induction(models, self.risk, self.gamma, self.horizon, policy)
