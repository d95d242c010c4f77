"""Two drivers reach a junction together, and neither knows whether the other is in a hurry."""

from collections.abc import Sequence

import numpy as np

from drive_risk.agents.games.game import BayesianGame, Policies
from drive_risk.risk import RiskSpec

TYPES = ("calm", "hurried")
ACTIONS = ("yield", "edge forward", "go")
DELAYS = np.array([3.0, 1.0, 0.0])  # s, by action
DELAY_COSTS = np.array([0.4, 4.0])  # per s, by type
COLLISION_COST = 50.0
COLLISION_PROBABILITIES = np.array([[0.0, 0.0, 0.0], [0.0, 0.005, 0.03], [0.0, 0.03, 0.1]])  # by both actions


def junction_game(risks: Sequence[RiskSpec] = ("mean", "mean"), hurried: float = 0.25) -> BayesianGame:
    """Each driver pays for its own delay and for a collision, and is `hurried` with that probability."""
    own = -DELAY_COSTS[:, None, None, None] * DELAYS[:, None] - COLLISION_COST * COLLISION_PROBABILITIES
    first = np.broadcast_to(own, (len(TYPES), len(TYPES), len(ACTIONS), len(ACTIONS)))
    shares = [1 - hurried, hurried]
    return BayesianGame([first, first.transpose(1, 0, 3, 2)], np.outer(shares, shares), risks)


def collision_probability(game: BayesianGame, policies: Policies) -> float:
    """The exact probability of a collision in a junction game."""
    return float(np.einsum("st,sa,tb,ab", game.prior.numpy(), *policies, COLLISION_PROBABILITIES))
