"""Three ways to choose policies in a Bayesian game. None is sure to reach an equilibrium, so each reports."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from scipy.special import softmax

from drive_risk.agents.games.game import BayesianGame
from drive_risk.errors import InputError

EQUILIBRIUM_TOLERANCE = 1e-6  # in reward


class Solution(NamedTuple):
    """Each player's action probabilities [types, actions], and the most that one could gain by deviating."""

    policies: list[np.ndarray]
    exploitability: float


def _random_logits(game: BayesianGame, seed: int) -> list[np.ndarray]:
    """Nearly uniform policies; the noise breaks the symmetry between like players."""
    rng = np.random.default_rng(seed)
    return [rng.normal(0, 0.1, shape) for shape in game.policy_shapes]


def _respond_in_turn(game: BayesianGame, step_sizes: Sequence[float], seed: int) -> Solution:
    """In each round, every player moves its policy by that round's share towards its best response."""
    policies = [softmax(logits, axis=1) for logits in _random_logits(game, seed)]
    for step_size in step_sizes:
        gains = []
        for player, policy in enumerate(policies):
            response, gain = game.best_response(player, policies)
            policies[player] = policy + step_size * (response - policy)
            gains.append(gain)
        if max(gains) <= EQUILIBRIUM_TOLERANCE:
            break
    return Solution(policies, game.exploitability(policies))


def iterated_best_response(game: BayesianGame, rounds: int = 50, seed: int = 0) -> Solution:
    """Players take turns to switch to their best response. Fast, but it can cycle."""
    return _respond_in_turn(game, [1.0] * rounds, seed)


def fictitious_play(game: BayesianGame, rounds: int = 200, seed: int = 0) -> Solution:
    """Players take turns to respond to the average of the others' past responses. Returns the averages."""
    return _respond_in_turn(game, [1 / count for count in range(1, rounds + 1)], seed)


def joint_gradient(
    game: BayesianGame,
    weights: Sequence[float] | None = None,
    steps: int = 1000,
    learning_rate: float = 0.1,
    seed: int = 0,
) -> Solution:
    """Ascend the weighted sum of all objectives over softmax policies. The weights are equal by default.

    The players cooperate, so the result is an equilibrium only where their interests agree.
    """
    weights = [1.0] * game.n_players if weights is None else weights
    if len(weights) != game.n_players or not all(0 <= weight < np.inf for weight in weights):
        raise InputError(f"weights must be {game.n_players} numbers, none negative, not {weights!r}")
    logits = [torch.tensor(table, requires_grad=True) for table in _random_logits(game, seed)]
    # A short memory of the gradient's scale keeps policies moving as the softmax saturates.
    optimizer = torch.optim.Adam(logits, learning_rate, betas=(0.9, 0.95), maximize=True)
    for _ in range(steps):
        profile = [table.softmax(1) for table in logits]
        optimizer.zero_grad()
        torch.stack(
            [weight * game.objective(i, profile) for i, weight in enumerate(weights)]
        ).sum().backward()
        optimizer.step()
    policies = [table.detach().softmax(1).numpy() for table in logits]
    return Solution(policies, game.exploitability(policies))
