"""CVaR adversarial reinforcement learning (Godbout et al.), on SB3's PPO."""

from typing import Any, Self

import numpy as np
from stable_baselines3 import PPO
from stable_baselines3.common.buffers import RolloutBuffer
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.policies import ActorCriticPolicy
from stable_baselines3.common.type_aliases import GymEnv, MaybeCallback, Schedule
from stable_baselines3.common.utils import LinearSchedule
from stable_baselines3.common.vec_env import VecEnv

from drive_risk.agents.carl.antagonist import Antagonist
from drive_risk.agents.carl.game import Game
from drive_risk.agents.carl.perturbation import MAX_BUDGET
from drive_risk.agents.carl.warmup import MildEndings
from drive_risk.agents.stored_code import OpensOtherPythons
from drive_risk.envs.events import VecEvents, vec_events
from drive_risk.errors import InputError
from drive_risk.limits import check_count, check_share, check_version

FORMAT_VERSION = 1
ROLLOUT_SIZE = 4096  # transitions per protagonist update, unless n_steps is given
MINIBATCHES = 4  # per epoch, unless batch_size is given
EXPLORING_ENT_COEF = 0.6
LEARNING_RATE = LinearSchedule(3e-3, 1e-4, 1.0)


class CARL(OpensOtherPythons, PPO):
    """Maximise the CVaR of the return at level 1 / `budget`, by playing PPO against an antagonist.

    At every step the antagonist multiplies the env's event probabilities P by some δ with Σ P·δ = 1. Over
    an episode, the product of the δ of the events that happen may not exceed `budget`. The worst such
    antagonist leaves the protagonist the CVaR over those events. It acts only while `learn` runs.

    :param budget: from 1, which is plain PPO, to 1e6. Above 1 the env needs the protocol of
        `drive_risk.envs.events`.
    :param antagonist_steps: antagonist updates for each protagonist update, each on fresh transitions
        and with as many optimiser steps.
    :param penalty_warmup: the first part of `learn` has no antagonist, and a penalty that ends an episode
        grows from 0 to its full size. A beginner who nearly always crashes would otherwise learn to park.
    :param exploration_fraction: the part of training over which the entropy coefficient falls from 0.6 to
        `ent_coef`. Without it, a learner that meets a quick bad ending before any good one may settle for it.
    :param n_steps: steps per env in a rollout; by default, enough for 4,096 transitions in all.
    :param batch_size: by default a quarter of a rollout.

    The other arguments are PPO's.
    """

    def __init__(
        self,
        policy: str | type[ActorCriticPolicy],
        env: GymEnv | str,
        learning_rate: float | Schedule = LEARNING_RATE,
        n_steps: int | None = None,
        batch_size: int | None = None,
        n_epochs: int = 4,
        *,
        budget: float = 25.0,
        antagonist_steps: int = 2,
        penalty_warmup: float = 0.0,
        ent_coef: float = 0.03,
        exploration_fraction: float = 0.3,
        _init_setup_model: bool = True,
        **kwargs: Any,
    ) -> None:
        # PPO checks the two sizes against each other at once, but their defaults depend on the wrapped env.
        super().__init__(
            policy, env, learning_rate, 2, 2, n_epochs, ent_coef=ent_coef, _init_setup_model=False, **kwargs
        )
        n_envs = 1 if self.env is None else self.n_envs
        self.n_steps = max(ROLLOUT_SIZE // n_envs, 16) if n_steps is None else n_steps
        self.batch_size = (
            max(-(-self.n_steps * n_envs // MINIBATCHES), 2) if batch_size is None else batch_size
        )
        self.budget = budget
        self.antagonist_steps = antagonist_steps
        self.penalty_warmup = penalty_warmup
        self.exploration_fraction = exploration_fraction
        self.format_version = FORMAT_VERSION
        events = None if self.env is None else vec_events(self.env)
        self.n_outcomes = 0 if events is None else int(events.n_outcomes)
        if _init_setup_model:
            self._setup_model()
            if self.env is not None and self.budget > 1:
                self._find_events(self.env)

    def _setup_model(self) -> None:
        self._check_settings()
        super()._setup_model()
        self.antagonist = (
            Antagonist(self, self.n_outcomes, self.antagonist_steps) if self.n_outcomes else None
        )
        self._game: Game | None = None

    def _check_settings(self) -> None:
        check_version("this model", self.format_version, FORMAT_VERSION)
        if not (isinstance(self.budget, int | float | np.number) and 1 <= self.budget <= MAX_BUDGET):
            raise InputError(
                f"budget is 1 / alpha and must be from 1 to {MAX_BUDGET:,.0f}, not {self.budget!r}"
            )
        check_count("antagonist_steps, which share n_steps,", self.antagonist_steps, 1, self.n_steps)
        check_share("penalty_warmup", self.penalty_warmup)
        check_share("exploration_fraction", self.exploration_fraction)
        if self.n_steps * self.n_envs < 2:
            raise InputError("n_steps times the number of envs must be at least 2")
        if self.batch_size < 2:
            raise InputError(f"batch_size must be at least 2, not {self.batch_size}")
        self.budget, self.antagonist_steps = float(self.budget), int(self.antagonist_steps)

    def _find_events(self, env: VecEnv) -> VecEvents:
        events = vec_events(env)
        if events is None:
            raise InputError(
                "CARL at a budget above 1 needs an env with event probabilities: use a scenario with "
                "disturbances, such as intersection-hazards, or wrap it in drive_risk.wrappers.ActionSlip"
            )
        if events.n_outcomes != self.n_outcomes:
            raise InputError(
                f"the env has {events.n_outcomes} events, but this model was built for {self.n_outcomes}"
            )
        return events

    def collect_rollouts(
        self, env: VecEnv, callback: BaseCallback, rollout_buffer: RolloutBuffer, n_rollout_steps: int
    ) -> bool:
        """Collect the protagonist's rollout, during which the antagonist makes its updates."""
        if (elapsed := 1 - self._current_progress_remaining) < self.penalty_warmup:
            self._game, mild = None, MildEndings(env, (elapsed / self.penalty_warmup) ** 2)
            return super().collect_rollouts(mild, callback, rollout_buffer, n_rollout_steps)
        if self.budget == 1:
            return super().collect_rollouts(env, callback, rollout_buffer, n_rollout_steps)
        game = self._game
        if game is None or game.venv is not env or game.budget != self.budget:
            events = self._find_events(env)
            assert self.antagonist is not None
            game = self._game = Game(env, events, self.antagonist, self.budget)
        rate = self.lr_schedule(self._current_progress_remaining)
        game.begin_rollout(
            self._last_obs, self._last_episode_starts, n_rollout_steps, self.antagonist_steps, rate
        )
        completed = super().collect_rollouts(game, callback, rollout_buffer, n_rollout_steps)
        for name, value in game.statistics().items():
            self.logger.record(f"risk/{name}", value)
        return completed

    def train(self) -> None:
        """Make the protagonist's PPO update, with more entropy while it explores."""
        final, elapsed = self.ent_coef, 1 - self._current_progress_remaining
        if elapsed < self.exploration_fraction:
            self.ent_coef += max(EXPLORING_ENT_COEF - final, 0) * (1 - elapsed / self.exploration_fraction)
        try:
            super().train()
        finally:
            self.ent_coef = final

    def learn(
        self,
        total_timesteps: int,
        callback: MaybeCallback = None,
        log_interval: int = 1,
        tb_log_name: str = "CARL",
        reset_num_timesteps: bool = True,
        progress_bar: bool = False,
    ) -> Self:
        return super().learn(
            total_timesteps, callback, log_interval, tb_log_name, reset_num_timesteps, progress_bar
        )

    def _excluded_save_params(self) -> list[str]:
        return [*super()._excluded_save_params(), "antagonist", "_game"]

    def _get_torch_save_params(self) -> tuple[list[str], list[str]]:
        names, variables = super()._get_torch_save_params()
        if self.antagonist is not None:
            names = [*names, "antagonist.policy", "antagonist.policy.optimizer"]
        return names, variables
