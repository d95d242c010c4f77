"""SB3's DQN and sb3-contrib's QR-DQN, with every part of Sentinel's training that they can use."""

import numpy as np
import torch
from sb3_contrib import QRDQN
from stable_baselines3 import DQN

from drive_risk import Sentinel
from drive_risk.agents.sentinel.buffer import MaskedReplayBuffer
from drive_risk.agents.sentinel.sentinel import OPTIMISTIC_DRAWS
from drive_risk.risk import parse_risk


class WarmingBuffer(MaskedReplayBuffer):
    """Scales the penalties that end an episode as they are sampled, so that none goes stale."""

    scale = 1.0

    def _get_samples(self, *arguments, **options):
        samples = super()._get_samples(*arguments, **options)
        samples.rewards[(samples.dones > 0) & (samples.rewards < 0)] *= self.scale
        return samples


class Sharing:
    """Sentinel's exploration, whose random actions end an n-step return, and CARL's penalty warm-up."""

    def __init__(self, policy, env, *, n_steps: int, penalty_warmup: float = 0.0, **arguments):
        self.penalty_warmup = penalty_warmup
        kept = {"n_members": 1, "mask_probability": 1.0, "n_steps": n_steps, "gamma": arguments["gamma"]}
        super().__init__(
            policy, env, replay_buffer_class=WarmingBuffer, replay_buffer_kwargs=kept, **arguments
        )

    def spent(self, fraction):
        """How much of the first `fraction` of the run lies behind it, from 0 to 1."""
        return min((1 - self._current_progress_remaining) / fraction, 1) if fraction else 1

    def train(self, *arguments, **options):
        self.replay_buffer.scale = self.spent(self.penalty_warmup) ** 2
        super().train(*arguments, **options)

    def _sample_action(self, learning_starts, action_noise=None, n_envs=1):
        with torch.inference_mode():
            greedy = self.scores(torch.as_tensor(self._last_obs)).argmax(1).numpy()
        explores = np.random.random(n_envs) < self.exploration_rate
        actions = np.where(explores, np.random.randint(self.action_space.n, size=n_envs), greedy)
        self.replay_buffer.cut(actions != greedy)
        return actions, actions


class SharingDQN(Sharing, DQN):
    def scores(self, observations):
        return self.q_net(observations)


class SharingQRDQN(Sharing, QRDQN):
    """It also has Sentinel's optimistic start, in its actions and in its targets."""

    def __init__(self, policy, env, *, optimistic_fraction: float = 0.0, **arguments):
        self.optimistic_fraction = optimistic_fraction
        super().__init__(policy, env, **arguments)
        self.quantile_net_target.register_forward_hook(self._only_the_best)

    def scores(self, observations):
        return self._best_of(self.quantile_net(observations))

    def _best_of(self, quantiles):
        """[batch, quantiles, actions] -> the expected best of a few draws, and in the end of one."""
        draws = OPTIMISTIC_DRAWS ** (1 - self.spent(self.optimistic_fraction))
        return torch.linspace(0, 1, self.n_quantiles + 1).pow(draws).diff() @ quantiles

    def _only_the_best(self, network, inputs, quantiles):
        """QR-DQN bootstraps from the action with the best mean, so it is shown no other."""
        best = self._best_of(quantiles).argmax(1)
        return quantiles.take_along_dim(best[:, None, None], dim=2)


def acting_on(model, measure):
    """A trained Sentinel or QR-DQN as a policy that ranks its actions by `measure`; any model for "mean"."""
    if isinstance(model, Sentinel):
        model.set_risk(measure)
    if not isinstance(model, QRDQN):
        return model
    risk = parse_risk(measure)

    @torch.inference_mode()
    def drive(observations):
        return risk(model.quantile_net(torch.as_tensor(observations)).mT).argmax(1).numpy()

    return drive
