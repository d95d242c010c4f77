"""The antagonist: a PPO learner whose actions are the env's events."""

from typing import Any, NamedTuple

import numpy as np
import torch
from gymnasium import spaces
from stable_baselines3 import PPO
from stable_baselines3.common.buffers import DictRolloutBuffer
from stable_baselines3.common.logger import Logger
from stable_baselines3.common.utils import FloatSchedule, obs_as_tensor

from drive_risk.agents.carl.perturbation import multipliers
from drive_risk.agents.carl.policies import AntagonistPolicy, situation_space
from drive_risk.envs.rows import join_rows

Arrays = dict[str, np.ndarray]


class Turn(NamedTuple):
    """One step of n envs, as the antagonist saw it. Its rewards are the protagonist's, negated."""

    situation: Arrays
    events: np.ndarray
    rewards: np.ndarray
    dones: np.ndarray


class Antagonist(PPO):
    """SB3's PPO update without an env of its own: it is handed its turns. It shares the leader's settings.

    Its `updates` split one rollout of the leader's, and its minibatches are smaller by the same factor. So
    each of them takes as many optimiser steps as the leader's one.
    """

    policy: AntagonistPolicy  # type: ignore[assignment]

    def __init__(self, leader: PPO, n_events: int, updates: int) -> None:
        super().__init__(
            AntagonistPolicy,  # type: ignore[arg-type]
            None,  # type: ignore[arg-type]
            learning_rate=leader.learning_rate,
            n_steps=1,
            batch_size=max(-(-leader.batch_size // updates), 2),
            n_epochs=leader.n_epochs,
            gamma=leader.gamma,
            gae_lambda=leader.gae_lambda,
            policy_kwargs={
                "seen_space": leader.observation_space,
                "features_extractor_class": leader.policy.features_extractor_class,
                "features_extractor_kwargs": leader.policy.features_extractor_kwargs,
                "normalize_images": leader.policy.normalize_images,
            },
            device=leader.device,
            _init_setup_model=False,
        )
        self.observation_space = situation_space(leader.observation_space, leader.action_space, n_events)
        self.action_space = spaces.Discrete(n_events)
        self.n_envs = leader.n_envs
        self._setup_model()
        self.set_logger(Logger(None, []))

    @torch.no_grad()
    def perturb(self, situation: Arrays) -> torch.Tensor:
        """Return the [n, K] multipliers δ, in double precision so that the budget is kept exactly."""
        self.policy.set_training_mode(False)
        tensors = self._tensors(situation)
        logits = self.policy.logits(tensors, self.policy.encode(tensors)).cpu().double()
        odds, budgets = (torch.from_numpy(situation[key]) for key in ("probabilities", "budget"))
        return multipliers(logits, odds, budgets[:, 0])

    @torch.no_grad()
    def value(self, situation: Arrays) -> torch.Tensor:
        """Return the [n] values of observations and budgets."""
        return self.policy.critic(self.policy.encode(self._tensors(situation)))[:, 0]

    def update(self, turns: list[Turn], following: Arrays, learning_rate: float) -> None:
        """Make one PPO update on consecutive turns; `following` is the situation after the last."""
        buffer = self.rollout_buffer = DictRolloutBuffer(
            len(turns),
            self.observation_space,  # type: ignore[arg-type]
            self.action_space,
            self.device,
            self.gae_lambda,
            self.gamma,
            self.n_envs,
        )
        joined = join_rows([turn.situation for turn in turns])
        events = torch.as_tensor(np.concatenate([turn.events for turn in turns]), device=self.device)
        with torch.no_grad():
            values, log_probs, _ = self.policy.evaluate_actions(self._tensors(joined), events)
        dones = np.zeros(self.n_envs, bool)
        for turn, value, log_prob in zip(
            turns, values.split(self.n_envs), log_probs.split(self.n_envs), strict=True
        ):
            buffer.add(turn.situation, turn.events, turn.rewards, dones, value, log_prob)
            dones = turn.dones
        buffer.compute_returns_and_advantage(self.value(following), dones)
        self.lr_schedule = FloatSchedule(learning_rate)
        self.train()

    def _tensors(self, situation: Arrays) -> Any:
        single = {k: v.astype(np.float32) if v.dtype == np.float64 else v for k, v in situation.items()}
        return obs_as_tensor(single, self.device)
