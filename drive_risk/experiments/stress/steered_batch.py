"""Play seeded episodes in which a `CrashSampler` draws the disturbances."""

from collections.abc import Callable
from contextlib import closing
from typing import Any, NamedTuple

import numpy as np
import torch
from gymnasium import spaces

from drive_risk.envs.actions import valid_actions
from drive_risk.envs.batch import Batch, Step
from drive_risk.envs.outcomes import draw_outcomes
from drive_risk.envs.scenario import Scenario
from drive_risk.envs.task import COLLISION
from drive_risk.envs.view import FEATURES
from drive_risk.evaluation.drivers import Policy, make_driver
from drive_risk.evaluation.rollout import BATCH_SIZES, play
from drive_risk.experiments.stress.crash_sampler import Crash, CrashSampler, Situations, mixture_weights
from drive_risk.wrappers.episode_log import EPISODE

RECENT = 3  # steps of disturbances that the sampler is told of; none stays in force for longer


class Steered(NamedTuple):
    """Episodes in the order of their seeds."""

    records: np.ndarray  # EPISODE
    weights: np.ndarray  # nominal probability over the one with which the episode was drawn
    plain: np.ndarray  # whether the episode kept the scenario's own odds
    crashes: list[Crash]  # one for each collision


class SteeredBatch(Batch):
    """A batch that draws its own disturbances, and remembers the steps that led to each collision."""

    def __init__(
        self,
        policy: Policy,
        scenario: Scenario,
        backend: str,
        n_threads: int | None,
        rng: np.random.Generator,
    ) -> None:
        with closing(Batch(scenario, 1, backend=backend, n_threads=n_threads)) as trial:
            backend = trial.backend
        super().__init__(scenario, BATCH_SIZES[backend], backend=backend, n_threads=n_threads)
        self._driver = make_driver(policy, self)
        self._rng = rng
        self._episode = np.zeros(self.n, int)  # of each slot, as an index into the seeds
        self._recent = np.zeros((self.n, RECENT), int)

    @property
    def sizes(self) -> tuple[tuple[int, int], int, int]:
        """The arguments of a `CrashSampler` that fits."""
        n_outcomes = len(self.disturbance_names)
        n_contexts = spaces.flatdim(self.action_space) + 1 + RECENT * (n_outcomes - 1)
        return (1 + self.scenario.observation.cars, len(FEATURES)), n_contexts, n_outcomes

    def steer(
        self, sampler: CrashSampler, seeds: np.ndarray, plain_share: float, advance: Callable[[int], None]
    ) -> Steered:
        """Play consecutive `seeds`, each left to its own odds with probability `plain_share`."""
        self._sampler, self._first_seed = sampler, seeds[0]
        self._plain = self._rng.random(len(seeds)) < plain_share
        self._log_ratios = np.zeros(len(seeds))
        self._trail: list[tuple[np.ndarray, ...]] = []
        records = np.zeros(len(seeds), EPISODE)
        for _, finished in play(self._driver, self, seeds):
            records[finished["seed"] - seeds[0]] = finished
            advance(len(finished))
        weights = mixture_weights(self._log_ratios, plain_share)
        return Steered(records, weights, self._plain, self._crashes(records, weights))

    def reset(self, slots: Any = None, seeds: Any = None, traffic: Any = None) -> Any:
        self._episode[slots], self._recent[slots] = seeds - self._first_seed, 0
        return super().reset(slots, seeds, traffic)

    def step(self, actions: Any, slots: Any = None, disturbances: Any = None) -> Step:
        episodes, nominal = self._episode[slots], self.disturbance_probabilities(slots)
        situations = Situations(self.view(slots), self._contexts(actions, slots), nominal)
        with torch.no_grad():
            log_deltas = self._sampler(situations).numpy()
        odds = np.where(self._plain[episodes, None], nominal, nominal * np.exp(log_deltas))
        outcomes = draw_outcomes(odds, self._rng.random(len(slots)))
        self._log_ratios[episodes] += log_deltas[np.arange(len(slots)), outcomes]
        self._recent[slots] = np.column_stack([outcomes, self._recent[slots, :-1]])
        self._trail.append((episodes, outcomes, *situations))
        return super().step(actions, slots, outcomes)

    def _contexts(self, actions: np.ndarray, slots: np.ndarray) -> np.ndarray:
        actions = valid_actions(actions, self.action_space, len(slots))
        if isinstance(self.action_space, spaces.Discrete):
            actions = np.eye(self.action_space.n)[actions]
        recent = np.eye(len(self.disturbance_names))[self._recent[slots], 1:]
        parts = (actions, self._steps[slots] / self._limit, recent)
        return np.hstack([part.reshape(len(slots), -1) for part in parts], dtype=np.float32)

    def _crashes(self, records: np.ndarray, weights: np.ndarray) -> list[Crash]:
        crashed = records["outcome"] == COLLISION
        kept = [[part[crashed[step[0]]] for part in step] for step in self._trail]
        episodes, *parts = map(np.concatenate, zip(*kept, strict=True))
        order, ends = np.argsort(episodes, kind="stable"), records["length"][crashed].cumsum()
        pieces = (np.split(part[order], ends)[:-1] for part in parts)
        return [
            Crash(Situations(*situations), outcomes, float(weight))
            for weight, outcomes, *situations in zip(weights[crashed], *pieces, strict=True)
        ]
