"""The antagonist's networks."""

from functools import partial
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from stable_baselines3.common.policies import BaseModel, BasePolicy
from stable_baselines3.common.preprocessing import preprocess_obs
from stable_baselines3.common.torch_layers import create_mlp
from stable_baselines3.common.type_aliases import Schedule
from torch import nn

from drive_risk.agents.carl.perturbation import MAX_BUDGET, multipliers

HIDDEN = [64, 64]
_SEEN = "observation/"

Situation = dict[str, torch.Tensor]


def observation_fields(observation: Any) -> dict[str, Any]:
    """Name the parts of an observation, or of its space, as keys of a situation."""
    parts = observation.items() if isinstance(observation, dict | spaces.Dict) else [("", observation)]
    return {_SEEN + key: part for key, part in parts}


def situation_space(seen: spaces.Space, actions: spaces.Space, n_events: int) -> spaces.Dict:
    """What the antagonist knows: the protagonist's observation and action, the odds, and its budget."""
    return spaces.Dict(
        observation_fields(seen)
        | {
            "action": actions,
            "probabilities": spaces.Box(0, 1, (n_events,)),
            "budget": spaces.Box(1, MAX_BUDGET, (1,)),
        }
    )


def _head(inputs: int, outputs: int, gain: float) -> nn.Sequential:
    head = nn.Sequential(*create_mlp(inputs, outputs, HIDDEN, nn.Tanh))
    head.apply(partial(BasePolicy.init_weights, gain=np.sqrt(2)))
    BasePolicy.init_weights(head[-1], gain)
    return head


class AntagonistPolicy(BaseModel):
    """An actor whose action is the event, drawn from P·δ, and a critic of the observation and budget.

    `seen_space` is the protagonist's observation space; `kwargs` choose a features extractor for it.
    """

    def __init__(
        self,
        observation_space: spaces.Dict,
        action_space: spaces.Discrete,
        lr_schedule: Schedule,
        use_sde: bool,
        seen_space: spaces.Space,
        **kwargs: Any,
    ) -> None:
        super().__init__(seen_space, action_space, **kwargs)
        self._protagonist_actions = observation_space["action"]
        self.encoder = self.make_features_extractor()
        state, n_events = self.encoder.features_dim + 2, int(action_space.n)
        self.actor = _head(state + spaces.flatdim(self._protagonist_actions) + n_events, n_events, 0.01)
        self.critic = _head(state, 1, 1.0)
        self.optimizer = torch.optim.Adam(self.parameters(), lr_schedule(1), eps=1e-5, fused=True)

    def encode(self, situation: Situation) -> torch.Tensor:
        """Return [n, features] of the observation and the budget, the only fields that it reads."""
        seen: Any = situation.get(_SEEN)
        if isinstance(self.observation_space, spaces.Dict):
            seen = {key: situation[_SEEN + key] for key in self.observation_space}
        budget = situation["budget"].float()
        return torch.cat([self.extract_features(seen, self.encoder), budget.log() / 2 - 1, 1 / budget], 1)

    def logits(self, situation: Situation, encoded: torch.Tensor) -> torch.Tensor:
        """Return the [n, K] logits of the perturbation."""
        action: Any = preprocess_obs(situation["action"], self._protagonist_actions)
        inputs = [encoded, action.reshape(len(encoded), -1), situation["probabilities"].float()]
        return self.actor(torch.cat(inputs, 1))

    def evaluate_actions(
        self, situation: Situation, events: torch.Tensor
    ) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
        """Return, for PPO, the values, the events' log-probabilities under P·δ, and its entropy."""
        encoded, nominal = self.encode(situation), situation["probabilities"]
        deltas = multipliers(self.logits(situation, encoded), nominal, situation["budget"][:, 0])
        perturbed = nominal * deltas
        logs = perturbed.clamp(min=1e-30).log()
        return self.critic(encoded), logs.gather(1, events[:, None])[:, 0], -(perturbed * logs).sum(1)
