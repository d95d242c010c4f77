"""BBI: planning on the posterior of the value function."""

import math
from typing import Any

import numpy as np
from stable_baselines3.common.policies import BasePolicy
from stable_baselines3.common.type_aliases import GymEnv

from drive_risk.agents.bbi.induction import inferential_induction
from drive_risk.agents.beliefs.discrete import TabularModels, check_size
from drive_risk.agents.beliefs.tabular import Plan, TabularAgent
from drive_risk.errors import InputError


class BBI(TabularAgent):
    """Bayesian Backwards Induction. `beta` or `epistemic_risk` makes it averse over its value posterior.

    :param n_values: draws of the value vector at each stage.
    :param bandwidth: the width of the likelihood that ties values to worlds, as a share of the value range.
    :param mean_field: treat values and worlds as independent.
    :param kwargs: the arguments of `TabularAgent`.
    """

    def __init__(
        self,
        policy: str | type[BasePolicy],
        env: GymEnv | str | None,
        *,
        n_values: int = 50,
        bandwidth: float = 1e-7,
        mean_field: bool = False,
        **kwargs: Any,
    ) -> None:
        self.n_values = n_values
        self.bandwidth = bandwidth
        self.mean_field = mean_field
        super().__init__(policy, env, **kwargs)

    def _count_values(self) -> int:
        self._check_counts("n_values")
        if not 0 < self.bandwidth < math.inf:
            raise InputError(f"bandwidth must be a positive number, not {self.bandwidth!r}")
        entries = self.n_models * self.n_values * max(self.belief.visits.size, self.n_values)
        what = f"{self.n_values:,} value draws in {self.n_models:,} models of {self.belief.n_states:,} states"
        check_size(entries, what, "use fewer states, or lower n_values or n_models")
        return self.n_values

    def plan(self, models: TabularModels, policy: np.ndarray | None = None) -> Plan:
        sigma = None if self.mean_field else self.bandwidth * self._value_range()
        return inferential_induction(
            models, self.risk, self.gamma, self.horizon, self.n_values, sigma, self.rng, policy
        )

    def _value_range(self) -> float:
        """The spread of the mean rewards seen so far (1 until they differ), summed over the horizon."""
        seen = self.belief.reward_means[self.belief.visits > 0]
        spread = float(np.ptp(seen)) if seen.size else 0.0
        return (spread or 1.0) * float(np.sum(self.gamma ** np.arange(self.horizon)))
