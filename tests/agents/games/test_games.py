import numpy as np
import pytest
import torch

from drive_risk.agents import games
from drive_risk.agents.games import BayesianGame
from drive_risk.errors import InputError

SOLVERS = [games.iterated_best_response, games.fictitious_play, games.joint_gradient]


def guessing_game(risk):
    """The first player earns 2 or 1 for naming the second's type. The second has no choice."""
    payoffs = np.zeros((2, 1, 2, 2, 1))
    payoffs[0, 0, :, :, 0] = np.diag([2, 1])
    return BayesianGame(payoffs, [[0.5, 0.5]], [risk, "mean"])


@pytest.mark.parametrize(
    ("risk", "first", "gain"),
    [("mean", 1, 1 - 0.5), ("cvar:0.5", 1 / 3, 2 / 3), ("entropic:-1", (1 + np.log(2)) / 3, None)],
)
def test_an_averse_best_response_hedges(risk, first, gain):
    def entropic(p):
        return -np.log((np.exp(-2 * p) + np.exp(p - 1)) / 2)

    response, bound = guessing_game(risk).best_response(0, [[[0.0, 1.0]], np.ones((2, 1))])
    assert response[0, 0] == pytest.approx(first, abs=1e-3)
    assert bound == pytest.approx(gain or entropic(first) - entropic(0), abs=1e-6)


@pytest.mark.parametrize("risk", ["cvar:0.3", "entropic:-2", "wang:0.5", "meanstd:0.5"])
def test_no_deviation_beats_the_certified_gain(risk):
    rng = np.random.default_rng(0)
    game = BayesianGame(
        rng.normal(size=(3, 2, 2, 2, 2, 3, 2)), rng.dirichlet(np.ones(8)).reshape(2, 2, 2), [risk] * 3
    )
    policies = [rng.dirichlet(np.ones(actions), types) for types, actions in game.policy_shapes]

    def value(policy):
        return game.objective(1, [torch.tensor(table) for table in (policies[0], policy, policies[2])]).item()

    response, gain = game.best_response(1, policies)
    assert value(response) - value(policies[1]) == pytest.approx(gain, abs=1e-6)
    assert max(value(policy) for policy in rng.dirichlet(np.full(3, 0.3), (200, 2))) <= value(response) + 1e-6


def test_averaging_settles_matching_pennies_where_best_responses_cycle():
    matching = np.array([[[[1, -1], [-1, 1]]]])
    game = BayesianGame([matching, -matching], [[1]], ["mean", "mean"])
    assert games.iterated_best_response(game, rounds=10).exploitability == pytest.approx(2)
    policies, exploitability = games.fictitious_play(game, rounds=100)
    assert np.array(policies) == pytest.approx(0.5, abs=0.08)
    assert exploitability < 0.15


def test_the_joint_gradient_serves_the_weighted_player():
    first = np.array([[[[2, 0], [0, 1]]]])
    game = BayesianGame([first, first[..., ::-1, ::-1]], [[1]], ["mean", "mean"])
    for weights, action in (([1, 0], 0), ([0, 1], 1)):
        policies, exploitability = games.joint_gradient(game, weights, steps=200)
        assert np.array(policies)[:, 0, action] == pytest.approx(1, abs=1e-3)
        assert exploitability < 1e-2


@pytest.mark.parametrize("solver", SOLVERS)
def test_averse_drivers_collide_less(solver):
    collisions = []
    for risk in ("mean", "cvar:0.25"):
        game = games.junction_game([risk, risk])
        policies, exploitability = solver(game)
        collisions.append(games.collision_probability(game, policies))
        assert (exploitability < 1e-5) == (solver is not games.joint_gradient)
    assert collisions[1] < collisions[0] / 2


def test_neutral_drivers_edge_forward_unless_hurried():
    game = games.junction_game()
    policies, _ = games.iterated_best_response(game)
    assert np.argmax(policies, -1).tolist() == [[1, 2], [1, 2]]
    assert games.collision_probability(game, policies) == pytest.approx((9 * 0.005 + 6 * 0.03 + 0.1) / 16)


def test_bad_games_are_refused():
    for risk in ("var:0.1", "entropic:1", "wang:-1"):
        with pytest.raises(InputError, match="concave"):
            guessing_game(risk)
    with pytest.raises(InputError, match="axes"):
        BayesianGame(np.zeros((2, 2, 2)), [[1]], ["mean"] * 2)
    with pytest.raises(InputError, match="sum to 1"):
        games.junction_game(hurried=25)
    with pytest.raises(InputError, match="one for each player"):
        games.junction_game("mean")
    with pytest.raises(InputError, match="action probabilities"):
        games.junction_game().exploitability([np.ones((2, 3))] * 2)
