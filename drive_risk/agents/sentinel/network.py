"""The ensemble: K categorical members, evaluated together as batched matrix products."""

import math
from collections.abc import Sequence
from inspect import signature
from itertools import pairwise
from typing import Any

import torch
from gymnasium import spaces
from stable_baselines3.common.policies import BasePolicy
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor, create_mlp
from stable_baselines3.common.type_aliases import PyTorchObs
from torch import Tensor, nn

from drive_risk.agents.sentinel.rule import Returns, RiskRule, best_scored
from drive_risk.agents.sentinel.support import project
from drive_risk.wrappers.threshold import read_threshold

# When the support grows, atoms outside the old one start this many nats below the average logit.
NEW_ATOM_HANDICAP = 4.0


class MemberLinear(nn.Module):
    """One linear layer per member: [members, batch, inputs] -> [members, batch, outputs]."""

    def __init__(self, n_members: int, inputs: int, outputs: int) -> None:
        super().__init__()
        bound = inputs**-0.5
        self.weight = nn.Parameter(torch.empty(n_members, inputs, outputs).uniform_(-bound, bound))
        self.bias = nn.Parameter(torch.empty(n_members, 1, outputs).uniform_(-bound, bound))

    def forward(self, inputs: Tensor) -> Tensor:
        return torch.baddbmm(self.bias, inputs, self.weight)


class EnsembleNetwork(BasePolicy):
    """Maps observations to each member's return distribution per action, and scores them by its `rule`.

    The features extractor and the first `shared_layers` of `net_arch` are common to all members. With
    `static`, observations carry a threshold (see `drive_risk.wrappers.threshold`).
    """

    action_space: spaces.Discrete
    support: Tensor
    atoms: Tensor

    def __init__(
        self,
        observation_space: spaces.Space,
        action_space: spaces.Discrete,
        features_extractor: BaseFeaturesExtractor,
        features_dim: int,
        net_arch: Sequence[int],
        activation_fn: type[nn.Module],
        normalize_images: bool,
        shared_layers: int,
        n_members: int,
        n_atoms: int,
        static: bool,
        rule: RiskRule,
    ) -> None:
        super().__init__(
            observation_space,
            action_space,
            features_extractor=features_extractor,
            normalize_images=normalize_images,
        )
        self.features_dim, self.net_arch, self.activation_fn = features_dim, net_arch, activation_fn
        self.shared_layers, self.n_members, self.n_atoms = shared_layers, n_members, n_atoms
        self.n_actions, self.static, self.rule = int(action_space.n), static, rule
        sizes = [features_dim, *net_arch][min(shared_layers, len(net_arch)) :]
        self.trunk = nn.Sequential(*create_mlp(features_dim, 0, [*net_arch[:shared_layers]], activation_fn))
        self.branches = nn.Sequential()
        for inputs, outputs in pairwise(sizes):
            self.branches.extend([MemberLinear(n_members, inputs, outputs), activation_fn()])
        self.head = MemberLinear(n_members, sizes[-1], self.n_actions * n_atoms)
        # The lowest atom and the width, which is 0 until the range is known. The atoms follow from them.
        self.register_buffer("support", torch.zeros(2))
        self.register_buffer("atoms", torch.zeros(n_atoms), persistent=False)
        self.register_load_state_dict_post_hook(EnsembleNetwork._lay_atoms)

    def logits(self, obs: PyTorchObs) -> Tensor:
        """[members, batch, actions, atoms]"""
        shared = self.trunk(self.extract_features(obs, self.features_extractor))
        hidden = self.branches(shared.expand(self.n_members, -1, -1))
        return self.head(hidden).view(self.n_members, -1, self.n_actions, self.n_atoms)

    def distributions(self, obs: PyTorchObs) -> Returns:
        """Each member's distribution of each action's return."""
        log_probs = self.logits(obs).log_softmax(-1).permute(1, 2, 0, 3)
        return Returns(self.atoms, log_probs.exp(), log_probs, read_threshold(obs) if self.static else None)

    def forward(self, obs: PyTorchObs) -> Tensor:
        return self.rule(self.distributions(obs))

    @torch.no_grad()
    def set_range(self, low: float, high: float) -> None:
        """Spread the atoms over [low, high], regrouping the logits to keep what was learned."""
        old_atoms, known = self.atoms, bool(self.support[1] > 0)
        self.support.copy_(torch.tensor([low, high - low]))
        self._lay_atoms()
        if not known:
            return
        shares = project(old_atoms[:, None], torch.ones_like(old_atoms)[:, None], self.atoms)  # [old, new]
        shares += math.exp(-NEW_ATOM_HANDICAP) / self.n_atoms
        totals = shares.sum(0)
        for parameter, offset in ((self.head.weight, 0.0), (self.head.bias, totals.log())):
            by_atom = parameter.view(-1, self.n_atoms)
            by_atom.copy_(by_atom @ (shares / totals) + offset)

    def _lay_atoms(self, *_: object) -> None:
        low, width = self.support
        self.atoms = low + width * torch.linspace(0, 1, self.n_atoms, device=low.device)

    def _predict(self, observation: PyTorchObs, deterministic: bool = True) -> Tensor:
        returns = self.distributions(observation)
        return best_scored(self.rule(returns), returns)

    def _get_constructor_parameters(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in signature(EnsembleNetwork).parameters}
