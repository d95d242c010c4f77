import logging
import subprocess
import sys
from functools import partial

import gymnasium
import numpy as np
import pytest
from highway_env import utils
from highway_env.road.lane import AbstractLane
from highway_env.vehicle.kinematics import Vehicle
from stable_baselines3.common.vec_env import SubprocVecEnv

from drive_risk import make_env, make_vec_env
from drive_risk.errors import InputError
from drive_risk.sim import backends
from drive_risk.sim.compiled import support
from drive_risk.sim.hybrid import backend as hybrid
from drive_risk.sim.isolation import Isolation

FEW_CARS = {"vehicles_count": 3}
IMAGE = {
    "type": "GrayscaleObservation",
    "observation_shape": (64, 48),
    "stack_size": 2,
    "weights": [0.3, 0.6, 0.1],
}
MANY_SPEEDS = FEW_CARS | {"action": {"type": "DiscreteMetaAction", "target_speeds": list(range(65))}}


@pytest.mark.parametrize(
    ("env_id", "config", "reason"),
    [
        ("merge-generic-v1", {}, "the environment merge-generic-v1"),
        ("two-way-v0", {"observation": IMAGE}, "GrayscaleObservation observations"),
        ("parking-v0", {}, "the environment parking-v0"),
    ],
)
def test_what_is_not_compiled_is_hybrid_without_a_word(env_id, config, reason, caplog):
    with pytest.raises(InputError, match=reason):
        make_env(env_id, config=config, backend="compiled")
    assert make_env(env_id, config=config).backend == "hybrid"
    assert not caplog.messages


def test_a_lone_dynamic_car_keeps_highway_envs_own_rounding(caplog):
    config = {"action": {"type": "ContinuousAction", "dynamical": True}}
    assert make_env("parking-v0", config=config).backend == "highway-env"
    assert not caplog.messages


def test_any_compiled_scenario_may_be_hybrid():
    assert make_env("overtaking", backend="hybrid").backend == "hybrid"


def test_the_rest_runs_on_highway_env_and_says_why_once(caplog):
    env_id, config, reason = "highway-fast-v0", MANY_SPEEDS, "64 target_speeds"
    backends.explain_slowness.cache_clear()
    for backend in ("compiled", "hybrid"):
        with pytest.raises(InputError, match=f"the {backend} backend .* {reason}"):
            make_env(env_id, config=config, backend=backend)
    with caplog.at_level(logging.WARNING):
        env, _ = make_env(env_id, config=config), make_env(env_id, config=config)
    assert [reason in message for message in caplog.messages] == [True]
    env.action_space.seed(0)
    actions = [env.action_space.sample() for _ in range(2)]
    with Isolation(env.batch.blueprint.driver_class):
        plain = gymnasium.make(env_id, config=config)
        expected = [plain.reset(seed=3)[0], *(plain.step(action)[:4] for action in actions)]
    np.testing.assert_equal([env.reset(seed=3)[0], *(env.step(action)[:4] for action in actions)], expected)


@pytest.mark.parametrize(
    ("owner", "name", "value", "backend"),
    [
        (AbstractLane, "VEHICLE_LENGTH", 2.0, "highway-env"),
        (Vehicle, "clip_actions", lambda self: None, "highway-env"),
        (Vehicle, "velocity", property(lambda self: np.zeros(2)), "highway-env"),
        (utils, "not_zero", lambda x: x + 1, "highway-env"),
        (Vehicle, "create_random", classmethod(lambda cls, road, **_: cls(road, [0, 0])), "hybrid"),
        (Vehicle, "MAX_SPEED", 35.0, "hybrid"),
    ],
)
def test_patches_turn_the_compiled_backend_off(monkeypatch, owner, name, value, backend):
    assert make_env("highway").backend == "compiled"
    monkeypatch.setattr(owner, name, value)
    assert make_env("highway").backend == backend
    with pytest.raises(InputError, match=f"a changed .*{name}"):
        make_env("highway", backend="compiled")


def test_another_release_runs_as_it_is(monkeypatch):
    for user in (support, hybrid):
        monkeypatch.setattr(user, "MIRRORED_DIGEST", "of other sources")
    assert make_env("highway").backend == "highway-env"
    with pytest.raises(InputError, match=r"differs from release 1\.12\.2"):
        make_env("highway", backend="compiled")


def test_workers_run_a_subclass_from_a_script_without_a_main_guard(tmp_path):
    script = tmp_path / "script.py"
    script.write_text(
        "from highway_env.envs import TwoWayEnv\n"
        "from drive_risk.envs.batch import Batch\n"
        "class Generous(TwoWayEnv):\n"
        "    def _reward(self, action): return 42\n"
        "batch = Batch(Generous, 3, n_threads=2)\n"
        "batch.reset()\n"
        "print(batch.step([1, 1, 1]).reward.tolist())\n"
    )
    done = subprocess.run([sys.executable, script], capture_output=True, text=True, timeout=300, check=True)
    assert done.stdout.strip() == "[42.0, 42.0, 42.0]"


def test_factories_survive_spawn():
    factories = [partial(make_env, "overtaking"), partial(make_env, "overtaking", backend="highway-env")]
    spawned = SubprocVecEnv(factories, start_method="spawn")
    spawned.seed(4)
    np.testing.assert_allclose(spawned.reset(), make_vec_env("overtaking", 2, seed=4).reset(), atol=1e-6)
    spawned.close()
