"""Sentinel's policies: an online ensemble that acts, and a target ensemble that is bootstrapped from."""

import math
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from stable_baselines3.common.torch_layers import (
    BaseFeaturesExtractor,
    CombinedExtractor,
    FlattenExtractor,
    NatureCNN,
)
from stable_baselines3.common.type_aliases import Schedule
from stable_baselines3.dqn.policies import DQNPolicy

from drive_risk.agents.sentinel.network import EnsembleNetwork
from drive_risk.agents.sentinel.rule import RiskRule, Scorer, best_scored
from drive_risk.errors import InputError
from drive_risk.wrappers.threshold import Observation, has_threshold, space_with_threshold


class SentinelPolicy(DQNPolicy):
    """Takes `DQNPolicy`'s arguments and `shared_layers`; `Sentinel` fills in the other ones.

    :param shared_layers: how many of the first layers of `net_arch` all members have in common.
    """

    q_net: EnsembleNetwork  # type: ignore[assignment]
    q_net_target: EnsembleNetwork  # type: ignore[assignment]
    default_extractor: type[BaseFeaturesExtractor] = FlattenExtractor

    def __init__(
        self,
        observation_space: spaces.Space,
        action_space: spaces.Discrete,
        lr_schedule: Schedule,
        *,
        n_members: int,
        n_atoms: int,
        static: bool,
        rule: RiskRule,
        shared_layers: int = 1,
        **kwargs: Any,
    ) -> None:
        if not isinstance(shared_layers, int) or shared_layers < 0:
            raise InputError(f"shared_layers must be a whole number of at least 0, not {shared_layers!r}")
        self.ensemble: dict[str, Any] = {
            "n_members": n_members,
            "n_atoms": n_atoms,
            "static": static,
            "rule": rule,
            "shared_layers": shared_layers,
        }
        kwargs.setdefault("features_extractor_class", self.default_extractor)
        if kwargs.setdefault("optimizer_class", torch.optim.Adam) is torch.optim.Adam:
            kwargs["optimizer_kwargs"] = {"fused": True} | (kwargs.get("optimizer_kwargs") or {})
        super().__init__(observation_space, action_space, lr_schedule, **kwargs)

    def make_q_net(self) -> EnsembleNetwork:  # type: ignore[override]
        space = self.observation_space
        if self.ensemble["static"]:
            space = space_with_threshold(space)
        extractor = self.features_extractor_class(space, **self.features_extractor_kwargs)
        arguments = self._update_features_extractor(self.net_args | {"observation_space": space}, extractor)
        return EnsembleNetwork(**arguments, **self.ensemble)

    def predict(
        self,
        observation: Observation,
        state: tuple[np.ndarray, ...] | None = None,
        episode_start: np.ndarray | None = None,
        deterministic: bool = False,
    ) -> tuple[np.ndarray, tuple[np.ndarray, ...] | None]:
        return self.best_actions(observation, self.q_net.rule), state

    def best_actions(self, observation: Observation, rule: Scorer) -> np.ndarray:
        """The action that `rule` scores best, for one observation or for each of a batch."""
        if self.q_net.training:
            self.set_training_mode(False)
        obs, is_batch = self.obs_to_tensor(observation)
        with torch.inference_mode():
            returns = self.q_net.distributions(obs)
            scores = rule(returns)
            actions = best_scored(scores, returns).cpu().numpy()
        if math.isnan(scores.sum()):
            raise InputError("Sentinel's action scores are NaN: an observation or a weight is not finite")
        return actions if is_batch else actions.squeeze(0)

    def obs_to_tensor(self, observation: Observation) -> tuple[Any, bool]:
        network = self.q_net
        if isinstance(observation, tuple) and isinstance(observation[-1], dict):
            raise InputError("got a pair (obs, info), as from mixing Gym API and VecEnv API; pass only obs")
        if network.static and not has_threshold(observation, network.observation_space):
            raise InputError(
                "a static Sentinel must see its threshold, which depends on the rewards so far: "
                "use drive_risk.evaluate, or step model.eval_env(venv)"
            )
        return network.obs_to_tensor(observation)

    def _get_constructor_parameters(self) -> dict[str, Any]:
        own = {"rule": self.q_net.rule, "normalize_images": self.normalize_images}
        return super()._get_constructor_parameters() | self.ensemble | own


MlpPolicy = SentinelPolicy


class CnnPolicy(SentinelPolicy):
    """For images."""

    default_extractor = NatureCNN


class MultiInputPolicy(SentinelPolicy):
    """For Dict observations."""

    default_extractor = CombinedExtractor
