"""The simulated episodes that the traffic's likelihood is fitted to: one in each of many worlds.

What the ego sees depends on how it drives, so they must be driven as the real episodes were.
"""

from collections.abc import Callable

import numpy as np

from drive_risk.agents.beliefs.traffic_features import describe_steps
from drive_risk.agents.beliefs.traffic_likelihood import (
    Ranges,
    SyntheticLikelihood,
    Totals,
    parameter_values,
    spread_parameters,
)
from drive_risk.envs.baselines import make_baseline
from drive_risk.envs.batch import Batch

Driver = Callable[[np.ndarray], np.ndarray]  # observations -> actions

FIRST_SEED = 2**40  # imagined episodes take seeds above those of any real one


class Simulations:
    """A world for each slot of `batch`, spread over the prior, and the latest episode in each."""

    def __init__(self, batch: Batch, ranges: Ranges) -> None:
        self._batch, self._ranges, self._rng = batch, ranges, np.random.default_rng(0)
        self._scaled = spread_parameters(len(ranges), batch.n)
        self._totals: Totals | None = None

    def refit(self, driver: Driver | None, share: float) -> SyntheticLikelihood:
        """Let `driver` play a random `share` of the worlds anew, or all at first, and fit to all episodes."""
        batch, act = self._batch, (lambda obs, _: driver(obs)) if driver else self._scripted()
        slots = self._rng.choice(batch.n, round(share * batch.n) if self._totals else batch.n, replace=False)
        obs = batch.reset(slots, FIRST_SEED + slots, parameter_values(self._ranges, self._scaled[slots]))
        if self._totals is None:
            shaped = Totals.of_steps(*describe_steps(obs[:1], obs[:1], batch))
            self._totals = Totals(*(np.zeros((batch.n, *part.shape[1:])) for part in shaped))
        for total in self._totals:
            total[slots] = 0
        while len(slots):
            step = batch.step(act(obs, slots), slots)
            parts = Totals.of_steps(*describe_steps(obs, step.obs, batch))
            for total, part in zip(self._totals, parts, strict=True):
                total[slots] += part
            running = ~(step.terminated | step.truncated)
            obs, slots = step.obs[running], slots[running]
        return SyntheticLikelihood.fit(self._scaled, self._totals)

    def _scripted(self) -> Callable[[np.ndarray, np.ndarray], np.ndarray]:
        """For an unknown policy: each ego mixes the rule-based driver and random habits in its own way."""
        batch, rng = self._batch, self._rng
        driver, waywardness = make_baseline("rule-based", batch), rng.random(batch.n) ** 2
        habits = rng.dirichlet(np.full(len(batch.action_names), 0.5), batch.n).cumsum(1)[:, :-1]

        def act(obs: np.ndarray, slots: np.ndarray) -> np.ndarray:
            habitual = (rng.random((len(slots), 1)) > habits[slots]).sum(1)
            return np.where(rng.random(len(slots)) < waywardness[slots], habitual, driver(obs[..., :-1]))

        return act
