"""The loop that the Bayesian agents share: act, update the belief, improve the policy on sampled worlds."""

import sys
import time
from abc import abstractmethod
from typing import Any, ClassVar, Self

import numpy as np
import torch
from gymnasium import spaces
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.policies import BasePolicy
from stable_baselines3.common.type_aliases import GymEnv, MaybeCallback
from stable_baselines3.common.utils import get_device, safe_mean

from drive_risk.agents.beliefs.base import Belief, Observations, Transitions
from drive_risk.agents.stored_code import OpensOtherPythons
from drive_risk.envs.rows import join_rows, put_rows, take_row
from drive_risk.errors import InputError
from drive_risk.limits import check_count, check_share, check_version
from drive_risk.risk import Entropic, Mean, RiskMeasure, RiskSpec, parse_risk


class BayesianAgent(OpensOtherPythons, BaseAlgorithm):
    """An SB3 algorithm that keeps a belief over worlds, and is sensitive to the risk of not knowing which.

    :param beta: the entropic measure over worlds, in 1 / reward. Below 0 is averse; 0 is neutral.
    :param epistemic_risk: any other measure over worlds, such as "cvar:0.25", in place of `beta`.
    :param n_models: worlds drawn for each improvement of the policy.
    :param horizon: steps that a plan, or an imagined episode, looks ahead.
    :param n_steps: steps of each env between improvements. With None the k-th stretch has k steps.
    :param belief_kwargs: arguments of the belief, such as its prior.
    :param device: where the policy lives. Beliefs and plans stay on the CPU.
    """

    belief: Belief
    latest_format: ClassVar[int] = 1

    def __init__(
        self,
        policy: str | type[BasePolicy],
        env: GymEnv | str | None,
        *,
        beta: float = 0.0,
        epistemic_risk: RiskSpec | None = None,
        n_models: int = 10,
        gamma: float = 0.99,
        horizon: int = 100,
        n_steps: int | None = None,
        belief_kwargs: dict[str, Any] | None = None,
        stats_window_size: int = 100,
        tensorboard_log: str | None = None,
        verbose: int = 0,
        seed: int | None = None,
        device: torch.device | str = "cpu",
        _init_setup_model: bool = True,
    ) -> None:
        super().__init__(
            policy,
            env,
            learning_rate=0.0,
            stats_window_size=stats_window_size,
            tensorboard_log=tensorboard_log,
            verbose=verbose,
            device=device,
            support_multi_env=True,
            seed=seed,
        )
        self.format_version = self.latest_format
        self.beta = beta
        self.epistemic_risk = None if epistemic_risk is None else str(parse_risk(epistemic_risk))
        self.n_models = n_models
        self.gamma = gamma
        self.horizon = horizon
        self.n_steps = n_steps
        self.belief_kwargs = dict(belief_kwargs or {})
        self._n_rollouts = 0
        if _init_setup_model:
            self._setup_model()

    @property
    def risk(self) -> RiskMeasure:
        """The measure over worlds that the policy maximises."""
        if self.epistemic_risk is None:
            return Entropic(self.beta) if self.beta else Mean()
        if self.beta:
            raise InputError("give beta or epistemic_risk, not both")
        return parse_risk(self.epistemic_risk)

    @abstractmethod
    def train(self) -> None:
        """Improve the policy on worlds drawn from the present belief. Takes no real step."""

    @abstractmethod
    def _explore(self, obs: Observations) -> np.ndarray:
        """The actions to take in the real envs."""

    def _setup_model(self) -> None:
        check_version("this model", self.format_version, self.latest_format)
        self.format_version = self.latest_format
        if not isinstance(self.action_space, spaces.Discrete):
            raise InputError(f"{type(self).__name__} needs Discrete actions, not {self.action_space}")
        for space in (self.observation_space, self.action_space):
            if isinstance(space, spaces.Discrete) and space.start != 0:
                raise InputError(f"{type(self).__name__} needs Discrete spaces that start at 0, not {space}")
        self._check_counts("n_models", "horizon", *([] if self.n_steps is None else ["n_steps"]))
        self._check_fractions("gamma")
        parse_risk(self.risk)
        self._setup_lr_schedule()
        self.set_random_seed(self.seed)

    def _check_counts(self, *names: str) -> None:
        for name in names:
            check_count(name, getattr(self, name))

    def _check_fractions(self, *names: str) -> None:
        for name in names:
            check_share(name, getattr(self, name))

    def set_random_seed(self, seed: int | None = None) -> None:
        super().set_random_seed(seed)
        # The envs' own streams start from the bare seed.
        self.rng = np.random.default_rng(seed).spawn(1)[0]

    def learn(
        self,
        total_timesteps: int,
        callback: MaybeCallback = None,
        log_interval: int | None = 1,
        tb_log_name: str | None = None,
        reset_num_timesteps: bool = True,
        progress_bar: bool = False,
    ) -> Self:
        """Take `total_timesteps` real steps. Logs are written after every `log_interval` improvements."""
        if self.env is None:
            raise InputError("the model has no env to learn from; call set_env, or pass env to load")
        tb_log_name = tb_log_name or type(self).__name__
        total_timesteps, callback = self._setup_learn(
            total_timesteps, callback, reset_num_timesteps, tb_log_name, progress_bar
        )
        callback.on_training_start(locals(), globals())
        while self.num_timesteps < total_timesteps:
            self._n_rollouts += 1
            steps_left = -((self.num_timesteps - total_timesteps) // self.n_envs)
            if not self.collect_rollouts(min(self.n_steps or self._n_rollouts, steps_left), callback):
                break
            self._update_current_progress_remaining(min(self.num_timesteps, total_timesteps), total_timesteps)
            self.train()
            if log_interval and self._n_rollouts % log_interval == 0:
                self.dump_logs()
        callback.on_training_end()
        return self

    def collect_rollouts(self, n_steps: int, callback: BaseCallback) -> bool:
        """Step every env `n_steps` times and update the belief. False if the callback stopped training."""
        assert self.env is not None
        callback.on_rollout_start()
        steps: list[tuple] = []
        going = True
        while going and len(steps) < n_steps:
            actions = self._explore(self._last_obs)
            new_obs, rewards, dones, infos = self.env.step(actions)
            self.num_timesteps += self.n_envs
            callback.update_locals(locals())
            going = callback.on_step()
            self._update_info_buffer(infos, dones)
            next_obs, terminated = _endings(new_obs, dones, infos)
            steps.append((self._last_obs, actions, rewards, next_obs, terminated, self._last_episode_starts))
            self._last_obs, self._last_episode_starts = new_obs, dones  # type: ignore[assignment]
        self.belief.update(Transitions(*(join_rows(field) for field in zip(*steps, strict=True))))
        callback.on_rollout_end()
        return going

    def dump_logs(self) -> None:
        seconds = max((time.time_ns() - self.start_time) / 1e9, sys.float_info.epsilon)
        self.logger.record("time/iterations", self._n_rollouts, exclude="tensorboard")
        self.logger.record("time/fps", int((self.num_timesteps - self._num_timesteps_at_start) / seconds))
        self.logger.record("time/time_elapsed", int(seconds), exclude="tensorboard")
        self.logger.record("time/total_timesteps", self.num_timesteps, exclude="tensorboard")
        self.logger.record("train/n_updates", self._n_updates, exclude="tensorboard")
        if self.ep_info_buffer:
            self.logger.record("rollout/ep_rew_mean", safe_mean([info["r"] for info in self.ep_info_buffer]))
            self.logger.record("rollout/ep_len_mean", safe_mean([info["l"] for info in self.ep_info_buffer]))
        if self.ep_success_buffer:
            self.logger.record("rollout/success_rate", safe_mean(list(self.ep_success_buffer)))
        for name, value in self._diagnostics().items():
            self.logger.record(name, value)
        self.logger.dump(step=self.num_timesteps)

    @abstractmethod
    def _diagnostics(self) -> dict[str, float]:
        """The algorithm's own log entries."""

    def _value_diagnostics(self, values: np.ndarray) -> dict[str, float]:
        """Log entries for the value of a new episode across worlds, `values` [worlds]."""
        return {
            "risk/value_mean": float(values.mean()),
            "risk/value_std": float(values.std()),
            "risk/objective": float(self.risk(values)),
        }

    @classmethod
    def load(
        cls, path: Any, env: GymEnv | None = None, device: Any = "auto", *args: Any, **kwargs: Any
    ) -> Self:
        """SB3's `load`. It reads on the CPU, since a belief is in float64 and Apple's GPUs have none."""
        model = super().load(path, env, "cpu", *args, **kwargs)
        model.device = get_device(device)
        model.policy.to(model.device)
        model.set_parameters(model.get_parameters())  # takes an optimiser's state to its weights
        return model

    def set_parameters(self, load_path_or_dict: Any, exact_match: bool = True, device: Any = "auto") -> None:
        """SB3's `set_parameters`. The file is read on the CPU, and the policy stays on its device."""
        super().set_parameters(load_path_or_dict, exact_match, "cpu")

    def _excluded_save_params(self) -> list[str]:
        return [*super()._excluded_save_params(), "rng"]

    def _get_torch_save_params(self) -> tuple[list[str], list[str]]:
        return ["policy", "belief"], []


def _endings(new_obs: Observations, dones: np.ndarray, infos: list[dict]) -> tuple[Observations, np.ndarray]:
    """Undo the automatic resets -> (the observations that the step led to, which episodes terminated)."""
    if not dones.any():
        return new_obs, dones
    next_obs, terminated = take_row(new_obs, slice(None)), dones.copy()
    for slot in np.flatnonzero(dones):
        put_rows(next_obs, slot, infos[slot]["terminal_observation"])
        terminated[slot] = not infos[slot].get("TimeLimit.truncated", False)
    return next_obs, terminated
