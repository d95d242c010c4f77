"""Play seeded episodes in which a `CrashSampler` draws the disturbances."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch
from gymnasium import spaces

from drive_risk.envs.actions import valid_actions
from drive_risk.envs.events import draw_events
from drive_risk.envs.task import COLLISION
from drive_risk.envs.view import FEATURES
from drive_risk.evaluation.rollout import play
from drive_risk.evaluation.slots import BatchSlots
from drive_risk.evaluation.stage import Stage
from drive_risk.experiments.stress.crash_sampler import Crash, CrashSampler, Situations, mixture_weights
from drive_risk.wrappers.episode_log import EPISODE

RECENT = 3  # steps of disturbances that the sampler is told of; none stays in force for longer


class Steered(NamedTuple):
    """Episodes in the order of their seeds."""

    records: np.ndarray  # EPISODE
    weights: np.ndarray  # nominal probability over the one with which the episode was drawn
    plain: np.ndarray  # whether the episode kept the scenario's own odds
    crashes: list[Crash]  # one for each collision


class Steering:
    """Draws the disturbances on a scenario's stage, and remembers the steps that led to each collision."""

    def __init__(self, stage: Stage, rng: np.random.Generator) -> None:
        assert isinstance(stage.base, BatchSlots)
        self._stage, self._rng, self._log, self.batch = stage, rng, stage.base.log, stage.base.batch
        self._recent = np.zeros((self.batch.n, RECENT), int)
        stage.base.steer = self._draw

    @property
    def sizes(self) -> tuple[tuple[int, int], int, int]:
        """The arguments of a `CrashSampler` that fits."""
        n_events = len(self.batch.disturbance_names)
        n_contexts = spaces.flatdim(self.batch.action_space) + 1 + RECENT * (n_events - 1)
        return (1 + self.batch.scenario.observation.cars, len(FEATURES)), n_contexts, n_events

    def steer(
        self, sampler: CrashSampler, seeds: np.ndarray, plain_share: float, advance: Callable[[int], None]
    ) -> Steered:
        """Play consecutive `seeds`, each left to its own odds with probability `plain_share`."""
        self._sampler, self._first_seed = sampler, seeds[0]
        self._plain = self._rng.random(len(seeds)) < plain_share
        self._log_ratios = np.zeros(len(seeds))
        self._trail: list[tuple[np.ndarray, ...]] = []
        records = np.zeros(len(seeds), EPISODE)
        for finished in play(self._stage, seeds):
            records[finished["seed"] - seeds[0]] = finished
            advance(len(finished))
        weights = mixture_weights(self._log_ratios, plain_share)
        return Steered(records, weights, self._plain, self._crashes(records, weights))

    def _draw(self, actions: np.ndarray, slots: np.ndarray) -> np.ndarray:
        episodes, nominal = (
            self._log.seeds[slots] - self._first_seed,
            self.batch.disturbance_probabilities(slots),
        )
        self._recent[slots[self._log.lengths[slots] == 0]] = 0
        situations = Situations(self.batch.view(slots), self._contexts(actions, slots), nominal)
        with torch.no_grad():
            log_deltas = self._sampler(situations).numpy()
        odds = np.where(self._plain[episodes, None], nominal, nominal * np.exp(log_deltas))
        events = draw_events(odds, self._rng.random(len(slots)))
        self._log_ratios[episodes] += log_deltas[np.arange(len(slots)), events]
        self._recent[slots] = np.column_stack([events, self._recent[slots, :-1]])
        self._trail.append((episodes, events, *situations))
        return events

    def _contexts(self, actions: np.ndarray, slots: np.ndarray) -> np.ndarray:
        actions = valid_actions(actions, self.batch.action_space, len(slots))
        if isinstance(self.batch.action_space, spaces.Discrete):
            actions = np.eye(self.batch.action_space.n)[actions]
        recent = np.eye(len(self.batch.disturbance_names))[self._recent[slots], 1:]
        parts = (actions, self._log.lengths[slots] / self.batch.step_limit, recent)
        return np.hstack([part.reshape(len(slots), -1) for part in parts], dtype=np.float32)

    def _crashes(self, records: np.ndarray, weights: np.ndarray) -> list[Crash]:
        crashed = records["outcome"] == COLLISION
        kept = [[part[crashed[step[0]]] for part in step] for step in self._trail]
        episodes, *parts = map(np.concatenate, zip(*kept, strict=True))
        order, ends = np.argsort(episodes, kind="stable"), records["length"][crashed].cumsum()
        pieces = (np.split(part[order], ends)[:-1] for part in parts)
        return [
            Crash(Situations(*situations), events, float(weight))
            for weight, events, *situations in zip(weights[crashed], *pieces, strict=True)
        ]
