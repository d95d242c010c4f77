import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from stable_baselines3.common.env_util import make_vec_env

from drive_risk.envs.events import vec_events
from drive_risk.envs.toys.gridworld_exact import exact_cvar, intended_path, return_distribution
from drive_risk.envs.toys.gridworld_vec import GridworldVecEnv
from drive_risk.errors import InputError

GRID = "drive_risk/RiskyGridworld-v0"
RIGHT, DOWN, LEFT, UP = range(4)


def policy(*rows):
    return np.array([">v<^".index(mark) for mark in "".join(rows)])


CAUTIOUS = policy("v<>>>>>>>>", "vv>>>>>>>^", "vvvvvvv>>^", ">>>>>>>>>^", *[">>>>>>>>^^"] * 3)


def walk(moves):
    env = gymnasium.make(GRID).unwrapped
    env.reset(seed=0)
    steps = []
    for move in moves:
        env.impose_outcome(move)
        steps.append(env.step(LEFT)[:3])
    return steps


def test_it_passes_gymnasiums_checks():
    check_env(gymnasium.make(GRID).unwrapped)


def test_the_picture_follows_the_walker():
    env = gymnasium.make(GRID, render_mode="rgb_array").unwrapped
    env.reset()
    before = env.render()
    env.impose_outcome(DOWN)
    env.step(DOWN)
    assert np.argwhere((env.render() != before).any(-1)[::32, ::32]).tolist() == [[0, 0], [1, 0]]


def test_walls_lava_and_goal():
    assert walk([UP, LEFT, RIGHT, RIGHT]) == [(0, -0.035, False)] * 2 + [(1, -0.035, False), (2, -1.0, True)]
    around = walk([DOWN] * 2 + [RIGHT] * 9 + [UP] * 2)
    assert [done for *_, done in around] == [False] * 12 + [True]
    assert around[-1] == (9, 1.0, True)


@pytest.mark.parametrize("action", [-1, 4, 1.5])
def test_an_invalid_action_is_refused(action):
    env = gymnasium.make(GRID).unwrapped
    env.reset()
    with pytest.raises(InputError, match="from 0 to 3"):
        env.step(action)


def test_the_batched_env_steps_like_separate_ones():
    batched, separate = GridworldVecEnv(3), make_vec_env(GRID, 3)
    assert batched.reset().tolist() == separate.reset().tolist()
    rng, endings = np.random.default_rng(0), set()
    for _ in range(450):
        moves = np.array([rng.integers(4), LEFT, CAUTIOUS[batched._cells[2]]])
        for venv in (batched, separate):
            vec_events(venv).impose_outcome(moves)
        *ours, our_infos = batched.step(moves)
        *theirs, their_infos = separate.step(moves)
        np.testing.assert_allclose(ours, theirs)
        for slot in np.flatnonzero(ours[2]):
            assert our_infos[slot].items() <= their_infos[slot].items()
            endings.add((our_infos[slot]["crashed"], our_infos[slot]["is_success"]))
    assert len(endings) == 3


def test_the_exact_distribution_matches_simulation():
    venv = GridworldVecEnv(20_000)
    venv.seed(0)
    cells, returns, weights = venv.reset(), np.zeros(20_000), np.ones(20_000)
    while weights.any():
        cells, rewards, dones, _ = venv.step(CAUTIOUS[cells])
        returns += weights * rewards
        weights *= 0.99 * ~dones
    values, probabilities = return_distribution(CAUTIOUS)
    assert probabilities.sum() == pytest.approx(1)
    assert returns.mean() == pytest.approx(values @ probabilities, abs=0.003)
    assert np.sort(returns)[:4000].mean() == pytest.approx(exact_cvar(CAUTIOUS, 0.2), abs=0.01)


def test_the_best_stationary_policy_has_the_known_cvar():
    assert exact_cvar(CAUTIOUS, 0.04) == pytest.approx(0.083, abs=5e-4)


def test_a_path_stops_at_an_ending_or_a_loop():
    assert intended_path(np.full(70, RIGHT)) == [0, 1, 2]
    assert intended_path(np.full(70, UP)) == [0, 0]
    with pytest.raises(InputError, match="70 actions"):
        intended_path([0, 1])
