import copy
import pickle
from functools import partial

import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from stable_baselines3.common import env_checker
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.vec_env import DummyVecEnv, VecFrameStack, VecNormalize

from drive_risk import make_env, make_vec_env

SCENARIOS = ["intersection-hazards", "overtaking-fast", "highway-fast-v0", "two-way-v0", "intersection-v2"]


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(
    ("scenario", "backend"), [*((name, "compiled") for name in SCENARIOS), ("two-way-v0", "highway-env")]
)
def test_checkers_pass(scenario, backend, monkeypatch):
    monkeypatch.setenv("SDL_VIDEODRIVER", "offscreen")
    check_env(make_env(scenario, backend=backend, render_mode="rgb_array"))
    env_checker.check_env(make_env(scenario, backend=backend))


def without_clocks(infos):
    for info in infos:
        info.get("episode", {}).pop("t", None)
    return infos


@pytest.mark.parametrize("wrap", [lambda env: env, VecNormalize, partial(VecFrameStack, n_stack=3)])
@pytest.mark.parametrize("scenario", SCENARIOS)
def test_vec_env_equals_dummy_vec_env(scenario, wrap):
    ours = wrap(make_vec_env(scenario, 3, seed=7))
    dummy = wrap(DummyVecEnv([lambda: Monitor(make_env(scenario))] * 3))
    dummy.seed(7)
    np.testing.assert_array_equal(ours.reset(), dummy.reset())
    actions = np.random.default_rng(0).integers(ours.action_space.n, size=(45, 3))
    # All steps are taken before any is compared, so that a reused buffer shows.
    steps = [(ours.step(action), dummy.step(action)) for action in actions]
    for mine, expected in steps:
        np.testing.assert_equal(mine[:3], expected[:3])
        np.testing.assert_equal(without_clocks(mine[3]), without_clocks(expected[3]))
    assert sum(mine[2].sum() for mine, _ in steps) >= 3
    assert ours.unwrapped.reset_infos == dummy.unwrapped.reset_infos


@pytest.mark.parametrize("env_id", ["drive_risk/IntersectionHazards-v0", "drive_risk/highway-fast-v0"])
def test_vector_env_equals_sync_vector_env(env_id):
    ours, sync = gymnasium.make_vec(env_id, 3), gymnasium.make_vec(env_id, 3, vectorization_mode="sync")
    assert type(ours).__name__ == "DrivingVectorEnv"
    assert (ours.observation_space, ours.action_space) == (sync.observation_space, sync.action_space)
    np.testing.assert_equal(ours.reset(seed=5), sync.reset(seed=5))
    for action in np.random.default_rng(0).integers(ours.single_action_space.n, size=(45, 3)):
        np.testing.assert_equal(ours.step(action), sync.step(action))


def test_backends_declare_the_same_spaces():
    for scenario in ("overtaking", "two-way-v0"):
        ours, theirs = make_env(scenario), make_env(scenario, backend="highway-env")
        assert (ours.observation_space, ours.action_space) == (theirs.observation_space, theirs.action_space)


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda env: pickle.loads(pickle.dumps(env))])
def test_a_copy_continues_on_its_own_stream(clone):
    env = make_env("intersection")
    env.reset(seed=1)
    twin = clone(env)
    np.testing.assert_equal([env.step(0) for _ in range(9)], [twin.step(0) for _ in range(9)])
