"""Episodes imagined in sampled worlds, and each step's share of the risk-sensitive policy gradient."""

from typing import NamedTuple

import numpy as np
import torch
from stable_baselines3.common.policies import ActorCriticPolicy
from stable_baselines3.common.utils import obs_as_tensor

from drive_risk.agents.beliefs.base import Models, Observations
from drive_risk.envs.rows import join_rows, take_row
from drive_risk.risk import RiskMeasure


class Imagined(NamedTuple):
    """Steps of imagined episodes, a row each, and the value of each world.

    The sum over rows of weight * advantage * grad log pi(action | obs) estimates the gradient of the measure.
    """

    obs: Observations
    actions: np.ndarray
    log_probs: np.ndarray
    advantages: np.ndarray
    targets: np.ndarray  # for the baseline
    weights: np.ndarray
    world_values: np.ndarray  # [worlds]


def denoise(values: np.ndarray) -> np.ndarray:
    """Shrink two independent estimates [2, worlds] towards their means, by the share of variance they share.

    Worlds that differ only by luck would otherwise get very unequal weights, and waste most episodes.
    """
    means = values.mean(1, keepdims=True)
    deviations = values - means
    shared, total = max(np.mean(deviations[0] * deviations[1]), 0.0), np.mean(deviations**2)
    return means + deviations * (shared / total if total else 1.0)


@torch.enable_grad()
def world_weights(risk: RiskMeasure, values: np.ndarray) -> np.ndarray:
    """The measure's derivative by each world's value [..., worlds]: softmax(beta V) for the entropic one."""
    leaves = torch.tensor(values, requires_grad=True)
    return torch.autograd.grad(risk(leaves).sum(), leaves)[0].numpy()


@torch.no_grad()
def imagine(
    policy: ActorCriticPolicy,
    models: Models,
    n_models: int,
    n_episodes: int,
    risk: RiskMeasure,
    gamma: float,
    gae_lambda: float,
    horizon: int,
    penalty_scale: float = 1.0,
) -> Imagined:
    """Play two sets of `n_episodes` in each world, for at most `horizon` steps.

    Each set's returns give the other set's weights, so an episode's own luck never sets its weight.
    A negative reward that ends an episode is multiplied by `penalty_scale`.
    """
    shape = (2, n_models, n_episodes)
    running = np.arange(np.prod(shape))
    obs = models.reset(np.unravel_index(running, shape)[1])
    rewards, baselines = np.zeros((2, horizon + 1, len(running)))
    rows = []
    for time in range(horizon):
        actions, values, log_probs = (x.cpu().numpy() for x in policy(obs_as_tensor(obs, policy.device)))
        rows.append((obs, actions, log_probs, np.full(len(running), time), running))
        baselines[time, running] = values[:, 0]
        obs, rewards[time, running], ended = models.step(running, actions)
        rewards[time, running[ended & (rewards[time, running] < 0)]] *= penalty_scale
        obs, running = take_row(obs, ~ended), running[~ended]
        if not len(running):
            break
    obs, actions, log_probs, times, episodes = map(join_rows, zip(*rows, strict=True))

    advantages = np.zeros_like(rewards)
    for time in reversed(range(len(rows))):
        surprise = rewards[time] + gamma * baselines[time + 1] - baselines[time]
        advantages[time] = surprise + gamma * gae_lambda * advantages[time + 1]
    discounts = gamma ** np.arange(horizon + 1)
    set_values = (discounts @ rewards).reshape(shape).mean(-1)
    episode_weights = world_weights(risk, denoise(set_values))[::-1].repeat(n_episodes) / (2 * n_episodes)
    return Imagined(
        obs,
        actions,
        log_probs,
        advantages=advantages[times, episodes],
        targets=(advantages + baselines)[times, episodes],
        weights=episode_weights[episodes] * discounts[times],
        world_values=set_values.mean(0),
    )
