"""One gradient step of the ensemble: lines 5-10 of the thesis's Algorithm 3."""

import math
import warnings
from typing import Any

import torch
from torch import Tensor

from drive_risk.agents.sentinel.policies import SentinelPolicy
from drive_risk.agents.sentinel.rule import Scorer, best_scored
from drive_risk.agents.sentinel.support import Backup, covering_range, first_range, project
from drive_risk.errors import InputError

# A target is clipped when more than this share of it lies beyond the atoms. An untrained member's tails
# are noise, so the share falls to that from nearly 1 over the first updates.
CLIPPED_SHARE = 0.05
UNTRAINED_UPDATES = 1000


class Learner:
    """Updates a policy's online ensemble, and keeps the atoms of both ensembles around the targets."""

    def __init__(self, policy: SentinelPolicy, v_min: float | None, v_max: float | None) -> None:
        self.policy, self.fixed_range, self.watching = policy, v_min is not None, True
        if v_min is not None and v_max is not None:
            self._set_range(v_min, v_max)

    def update(
        self, samples: Any, rule: Scorer, gamma: float, max_grad_norm: float, n_updates: int
    ) -> Tensor:
        """Take one step on a replay buffer's samples, and return the members' mean cross-entropy."""
        online, optimizer = self.policy.q_net, self.policy.optimizer
        with torch.no_grad():
            backup = self._backup(samples, rule, gamma)
            if self.watching:
                self._cover(backup, tail=max(CLIPPED_SHARE, 0.99 - n_updates / UNTRAINED_UPDATES))
            targets = project(backup.returns[:, None], backup.probs, online.atoms)

        actions = samples.actions.long().flatten()
        taken = online.logits(samples.observations).transpose(0, 1)[torch.arange(len(actions)), :, actions]
        cross_entropy = -(targets * taken.log_softmax(-1)).sum(-1)
        # Each member averages over its own transitions. Other buffers than ours store no masks.
        masks = samples.masks if hasattr(samples, "masks") else torch.ones_like(cross_entropy)
        loss = ((masks * cross_entropy).sum(0) / masks.sum(0).clamp(min=1)).mean()
        optimizer.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(optimizer.param_groups[0]["params"], max_grad_norm)
        optimizer.step()
        return loss.detach()

    def _backup(self, samples: Any, rule: Scorer, gamma: float) -> Backup:
        """Each member's own distribution after the one action that `rule` picks on the target ensemble."""
        target = self.policy.q_net_target
        if not math.isfinite(samples.rewards.sum().item()):
            raise InputError("the env gave a reward that is not finite")
        discounts = (gamma if samples.discounts is None else samples.discounts) * (1 - samples.dones)
        if target.support[1] == 0:
            self._set_range(*first_range(samples.rewards, discounts))
        returns = target.distributions(samples.next_observations)
        best = best_scored(rule(returns), returns)
        return Backup(samples.rewards, discounts, target.atoms, returns.probs[torch.arange(len(best)), best])

    def _cover(self, backup: Backup, tail: float) -> None:
        wider = covering_range(backup, tail)
        if wider is None:
            return
        if not self.fixed_range:
            self._set_range(*wider)
            return
        self.watching = False
        warnings.warn(
            f"returns are being clipped to v_min={backup.atoms[0]:.4g} and v_max={backup.atoms[-1]:.4g}; "
            f"widen them to at least {wider[0]:.4g} and {wider[1]:.4g}, or leave both out",
            stacklevel=2,
        )

    def _set_range(self, low: float, high: float) -> None:
        self.policy.q_net.set_range(low, high)
        self.policy.q_net_target.set_range(low, high)
        for parameter in self.policy.q_net.head.parameters():
            self.policy.optimizer.state.pop(parameter, None)  # its moments belong to the old atoms
