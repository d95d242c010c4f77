"""The env as the protagonist meets it: with the antagonist choosing the odds of every step."""

from typing import Any

import numpy as np
import torch
from stable_baselines3.common.vec_env import VecEnv, VecEnvWrapper
from stable_baselines3.common.vec_env.base_vec_env import VecEnvObs, VecEnvStepReturn

from drive_risk.agents.carl.antagonist import Antagonist, Arrays, Turn
from drive_risk.agents.carl.perturbation import remaining
from drive_risk.agents.carl.policies import observation_fields
from drive_risk.envs.events import VecEvents, draw_events
from drive_risk.errors import InputError


class Game(VecEnvWrapper):
    """Impose events drawn from P·δ, and let the antagonist learn from them during the rollout.

    Each episode starts with `budget`. Its last `info` gains `likelihood_ratio`, the product of the δ of the
    events that happened, which is never above the budget.
    """

    def __init__(self, venv: VecEnv, events: VecEvents, antagonist: Antagonist, budget: float) -> None:
        super().__init__(venv)
        self._events = events
        self._antagonist = antagonist
        self.budget = budget
        self._budgets = np.full(self.num_envs, budget)
        self._ratios = np.ones(self.num_envs)

    def begin_rollout(self, seen: Any, starts: Any, n_steps: int, updates: int, learning_rate: float) -> None:
        """Go on from the observations `seen`, spreading `updates` of the antagonist over `n_steps`."""
        self._seen = seen
        self._restart(starts)
        self._learning_rate = learning_rate
        self._turns: list[Turn] = []
        self._lengths = [len(part) for part in np.array_split(range(n_steps), updates)]
        self._final_ratios: list[float] = []

    def statistics(self) -> dict[str, float]:
        """Describe the rollout's finished episodes and the antagonist's last update."""
        logged = self._antagonist.logger.name_to_value
        names = [name for name in ("value_loss", "approx_kl") if f"train/{name}" in logged]
        found = {f"antagonist_{name}": logged[f"train/{name}"] for name in names}
        if self._final_ratios:
            found["likelihood_ratio_mean"] = sum(self._final_ratios) / len(self._final_ratios)
            found["likelihood_ratio_max"] = max(self._final_ratios)
        return {name: float(value) for name, value in found.items()}

    def reset(self) -> VecEnvObs:
        raise NotImplementedError("reset the env under the game, then call begin_rollout")

    def step_async(self, actions: np.ndarray) -> None:
        odds = self._probabilities(actions)
        self._situation = self._state(self._seen, self._budgets) | {"action": actions, "probabilities": odds}
        deltas = self._antagonist.perturb(self._situation)
        self._drawn = draw_events(odds * deltas.numpy(), np.random.random(self.num_envs))
        self._ratios *= deltas.numpy()[np.arange(self.num_envs), self._drawn]
        self._budgets = remaining(
            torch.from_numpy(self._budgets), deltas, torch.from_numpy(self._drawn)
        ).numpy()
        self._events.impose_outcome(self._drawn)
        self.venv.step_async(actions)

    def step_wait(self) -> VecEnvStepReturn:
        self._seen, rewards, dones, infos = self.venv.step_wait()
        gains = -rewards
        for slot in np.flatnonzero(dones):
            info = infos[slot]
            info["likelihood_ratio"] = float(self._ratios[slot])
            if info.get("TimeLimit.truncated") and "terminal_observation" in info:
                last = self._state(info["terminal_observation"], self._budgets[slot])
                value = self._antagonist.value({key: part[None] for key, part in last.items()})
                gains[slot] += self._antagonist.gamma * value.item()
        self._final_ratios.extend(self._ratios[dones])
        self._restart(dones)

        self._turns.append(Turn(self._situation, self._drawn, gains, dones))
        if len(self._turns) == self._lengths[-1]:
            self._antagonist.update(self._turns, self._state(self._seen, self._budgets), self._learning_rate)
            self._turns = []
            self._lengths.pop()
        return self._seen, rewards, dones, infos

    def _restart(self, starts: np.ndarray) -> None:
        self._budgets[starts], self._ratios[starts] = self.budget, 1.0

    def _probabilities(self, actions: np.ndarray) -> np.ndarray:
        odds = np.asarray(self._events.outcome_probabilities(actions), float)
        shape = (self.num_envs, self._events.n_outcomes)
        if odds.shape != shape or not (odds.min() >= 0 and abs(odds.sum(1) - 1).max() < 1e-5):
            raise InputError(f"outcome_probabilities must give {shape[1]} numbers from 0 to 1 that sum to 1")
        return odds / odds.sum(1, keepdims=True)

    @staticmethod
    def _state(seen: Any, budgets: np.ndarray) -> Arrays:
        fields = {key: np.array(part) for key, part in observation_fields(seen).items()}
        return fields | {"budget": np.array(budgets)[..., None]}
