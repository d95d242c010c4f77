"""The belief over what kind of traffic the ego is in. Its worlds are slots of the compiled engine."""

from functools import cached_property
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from scipy.special import softmax

from drive_risk.agents.beliefs.base import Belief, Transitions, check_finite
from drive_risk.agents.beliefs.traffic_features import describe_steps
from drive_risk.agents.beliefs.traffic_likelihood import (
    Ranges,
    SyntheticLikelihood,
    parameter_values,
    polynomial,
    spread_parameters,
)
from drive_risk.agents.beliefs.traffic_simulations import FIRST_SEED, Driver, Simulations
from drive_risk.envs.batch import Batch
from drive_risk.envs.scenario import Scenario, ScenarioLike, load_scenario
from drive_risk.envs.view import FEATURES
from drive_risk.errors import InputError, unknown_name
from drive_risk.limits import SIMULATION_LIMITS, TRAFFIC_LIMITS, check_count, check_fraction

PRIOR_RANGES = {
    "time_gap": (0.3, 2.5),
    "acceleration": (2, 10),
    "speed": (0.7, 1.5),
    "arrival_rate": (0.5, 1.7),
}
N_CANDIDATES = 2**17
TRUSTED_EPISODES = 25  # the fitted likelihood's own error is like the sampling error of this many
REFIT_SHARE = 1 / 3  # of the real data that may be newer than the likelihood


class TrafficBelief(Belief):
    """A posterior over the parameters that all other drivers share, from the ego's own observations.

    :param scenario: gives the road, the reward and any parameter without a range.
    :param ranges: the bounds of a uniform prior, for each parameter to infer.
    :param n_simulations: episodes from which the likelihood is learned.
        `TRUSTED_EPISODES` was calibrated for the default.
    :param driver: the policy that collects the data, as a function from observations to actions. It may
        change between updates. Without it, the likelihood is that under a mix of scripted drivers.
    """

    learned = ("evidence", "circumstances", "exposure", "n_episodes")

    def __init__(
        self,
        observation_space: spaces.Space,
        action_space: spaces.Space,
        scenario: ScenarioLike | dict[str, Any],
        ranges: Ranges = PRIOR_RANGES,
        n_simulations: int = 8192,
        n_threads: int | None = None,
        driver: Driver | None = None,
    ) -> None:
        self.scenario = load_scenario(
            Scenario.model_validate(scenario) if isinstance(scenario, dict) else scenario
        )
        self.ranges, self.n_simulations, self.n_threads = dict(ranges), n_simulations, n_threads
        self._check_settings()
        self._batch = self._open(1)
        if (observation_space, action_space) != (self._batch.observation_space, self._batch.action_space):
            raise InputError(f"the traffic belief needs the unchanged spaces of {self.scenario.name}")
        blank = np.zeros((1, 2, len(FEATURES) + 1))
        self.evidence, self.circumstances, self.exposure = (
            0.0 * total for total in self._totals(blank, blank)
        )
        self.n_episodes = np.zeros((), np.int64)
        self.driver, self._fitted_exposure = driver, 0.0
        self._likelihood: SyntheticLikelihood | None = None

    def _check_settings(self) -> None:
        if not self.scenario.viewed:
            raise InputError(
                f"the traffic belief needs the presets' observation, unlike {self.scenario.name}'s"
            )
        check_count("n_simulations", self.n_simulations, *SIMULATION_LIMITS)
        if not self.ranges:
            raise InputError("ranges must name at least one traffic parameter")
        for name, bounds in self.ranges.items():
            if name not in TRAFFIC_LIMITS:
                raise unknown_name("traffic parameter", name, TRAFFIC_LIMITS)
            least, greatest = TRAFFIC_LIMITS[name]
            if np.shape(bounds) != (2,) or not least <= bounds[0] < bounds[1] <= greatest:
                raise InputError(f"the range of {name} must be [low, high] within {least} to {greatest}")

    def _open(self, n_slots: int) -> Batch:
        return Batch(self.scenario, n_slots, backend="compiled", n_threads=self.n_threads)

    def _totals(self, obs: np.ndarray, next_obs: np.ndarray) -> list[np.ndarray]:
        described = describe_steps(obs, next_obs, self._batch)
        return [part.sum(0, dtype=float) for part in described]

    def update(self, transitions: Transitions) -> None:
        check_finite("observations", transitions.next_obs)
        evidence, circumstances, exposure = self._totals(transitions.obs, transitions.next_obs)
        self.evidence += evidence
        self.circumstances += circumstances
        self.exposure += exposure
        self.n_episodes += transitions.starts.sum()
        if self.driver and self._fitted_exposure < (1 - REFIT_SHARE) * self.exposure:
            self._refit()

    def _refit(self) -> SyntheticLikelihood:
        """Each driver so far gets the share of the simulated episodes that it has of the real ones."""
        share = 1 - self._fitted_exposure / float(self.exposure)
        self._likelihood = self._simulations.refit(self.driver, share)
        self._fitted_exposure = float(self.exposure)
        return self._likelihood

    def state_dict(self) -> dict[str, torch.Tensor]:
        """With the likelihood, which the past drivers shaped."""
        fit = self._likelihood._asdict() if self._likelihood else {}
        return super().state_dict() | {name: torch.tensor(weights) for name, weights in fit.items()}

    def load_state_dict(self, state: dict[str, torch.Tensor], strict: bool = True) -> None:
        """Where `state` has no likelihood, one is fitted when it is needed."""
        fit = {name: state[name].cpu().numpy() for name in SyntheticLikelihood._fields if name in state}
        super().load_state_dict({name: value for name, value in state.items() if name not in fit})
        self._likelihood = SyntheticLikelihood(**fit) if fit else None
        self._fitted_exposure = float(self.exposure) if fit else 0.0

    @cached_property
    def _simulations(self) -> Simulations:
        return Simulations(self._open(self.n_simulations), self.ranges)

    @cached_property
    def _candidates(self) -> tuple[np.ndarray, np.ndarray]:
        scaled = spread_parameters(len(self.ranges), N_CANDIDATES)
        return scaled, polynomial(scaled)

    def sample_parameters(self, count: int, rng: np.random.Generator) -> dict[str, np.ndarray]:
        """Draws [count] from the posterior, by name."""
        (scaled, terms), masses = self._candidates, None
        if self.exposure > 0:
            # The likelihood's own error is shared by all episodes, so no amount of data averages it away.
            misfit = 1 + self.n_episodes / TRUSTED_EPISODES
            exposure, likelihood = float(self.exposure * misfit), self._likelihood or self._refit()
            masses = softmax(likelihood.log_density(terms, self.evidence, self.circumstances, exposure))
        return parameter_values(self.ranges, rng.choice(scaled, count, p=masses))

    def intervals(self, level: float = 0.9) -> dict[str, tuple[float, float]]:
        """Each parameter's central posterior interval."""
        check_fraction("level", level)
        draws = self.sample_parameters(4000, np.random.default_rng(0))
        tails = [(1 - level) / 2, (1 + level) / 2]
        return {name: tuple(np.quantile(values, tails).tolist()) for name, values in draws.items()}

    def sample(self, n_models: int, rng: np.random.Generator) -> TrafficModels:
        return TrafficModels(self, self.sample_parameters(n_models, rng), rng)

    def slots(self, count: int) -> Batch:
        """The engine in which this belief's worlds are played, one `reset` at a time."""
        if self._batch.n != count:
            self._batch = self._open(count)
        return self._batch


class TrafficModels:
    """Worlds that differ in `parameters`, an array [worlds] for each name."""

    def __init__(
        self, belief: TrafficBelief, parameters: dict[str, np.ndarray], rng: np.random.Generator
    ) -> None:
        self._belief, self.parameters, self._rng = belief, parameters, rng

    def reset(self, models: np.ndarray) -> np.ndarray:
        self._batch = self._belief.slots(len(models))
        traffic = {name: values[models] for name, values in self.parameters.items()}
        return self._batch.reset(
            seeds=self._rng.integers(2 * FIRST_SEED, 2**62, len(models)), traffic=traffic
        )

    def step(self, episodes: np.ndarray, actions: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        step = self._batch.step(actions, episodes)
        return step.obs, step.reward, step.terminated | step.truncated
