"""A NaN or an invalid action is an error through every interface, and is never played as another."""

from contextlib import closing

import gymnasium as gym
import numpy as np
import pytest

from drive_risk import evaluate, make_env, make_vec_env
from drive_risk.envs.toys.gridworld_vec import GridworldVecEnv
from drive_risk.errors import InputError
from drive_risk.wrappers import ActionSlip, CollisionBudget, DrivingState, SafetyMonitor, StaticCVaR

INVALID = [np.nan, np.inf, -1, 5, 0.5, None, "IDLE"]
STEERED = {"action": {"type": "ContinuousAction"}, "vehicles_count": 1}


def batched(backend="compiled"):
    return make_vec_env("overtaking", 2, backend=backend, n_threads=1)


SINGLE = {
    "compiled": lambda: make_env("overtaking"),
    "highway-env": lambda: make_env("overtaking", backend="highway-env"),
    "slipping": lambda: ActionSlip(make_env("overtaking"), 1.0),
    "monitored": lambda: SafetyMonitor(gym.make("two-way-v0", disable_env_checker=True)),
    **{
        name: lambda name=name: gym.make(f"drive_risk/{name}-v0", disable_env_checker=True)
        for name in ("RiskyGridworld", "NChain", "DoubleLoop", "OptionStopping")
    },
}
BATCHED = {
    "compiled": batched,
    "highway-env": lambda: batched("highway-env"),
    "gymnasium": lambda: gym.make_vec("drive_risk/Overtaking-v0", 2, n_threads=1),
    "wrapped": lambda: StaticCVaR(CollisionBudget(batched()), 0.5),
    "tabular": lambda: DrivingState(batched()),
    "gridworld": lambda: GridworldVecEnv(2),
}


@pytest.mark.parametrize("name", SINGLE)
def test_an_env_refuses_it(name):
    with closing(SINGLE[name]()) as env:
        env.reset(seed=0)
        for action in INVALID:
            with pytest.raises(InputError, match="action"):
                env.step(action)


@pytest.mark.parametrize("name", BATCHED)
def test_a_vector_env_refuses_it(name):
    with closing(BATCHED[name]()) as env:
        env.reset()
        for action in INVALID:
            with pytest.raises(InputError, match="action"):
                env.step(np.array([1, action]))


@pytest.mark.parametrize("backend", ["compiled", "highway-env"])
@pytest.mark.parametrize("action", [np.nan, -1, 0.5])
def test_evaluate_refuses_it(backend, action):
    with pytest.raises(InputError, match=str(action)):
        evaluate(lambda obs: np.full(len(obs), action), "overtaking", episodes=1, backend=backend)


def test_steering_by_nan_is_refused():
    stock = SafetyMonitor(gym.make("highway-fast-v0", config=STEERED, disable_env_checker=True))
    for env in (stock, make_env("highway-fast-v0", config=STEERED, backend="highway-env")):
        env.reset(seed=0)
        env.step(np.zeros(2))
        with pytest.raises(InputError, match="nan"):
            env.step(np.array([0.0, np.nan]))
