import importlib.util
import sys
from functools import partial

import gymnasium
import highway_env  # noqa: F401
import numpy as np
import pytest
from highway_env.road.generation.engine.gen_utils import Lane

from drive_risk import evaluate, make_env
from drive_risk.envs.scenario import load_scenario
from drive_risk.envs.scenario_files import stock_ids
from drive_risk.errors import InputError

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")
BACKENDS = ("compiled", "hybrid", "highway-env")
FEW = {"vehicles_count": 3}
IMAGE = {
    "type": "GrayscaleObservation",
    "observation_shape": (32, 24),
    "stack_size": 2,
    "weights": [0.3, 0.6, 0.1],
}
THINNED = {"highway": FEW, "intersection": {"initial_vehicle_count": 2}}


@pytest.mark.parametrize("env_id", sorted(set(stock_ids()) - {"random-road-v0"}))
def test_every_id_runs_as_on_highway_env(env_id, same_as_highway_env):
    config = THINNED.get(env_id.partition("-")[0])
    given = {"config": config} if config else {}
    same_as_highway_env(lambda make: make(env_id, **given), make_env)
    assert load_scenario(f"drive_risk/{env_id}") == load_scenario(env_id)


@pytest.mark.skipif(importlib.util.find_spec("noise"), reason="the package is installed")
def test_the_random_road_names_the_package_that_it_lacks():
    with pytest.raises(InputError, match=r"needs the package noise.*pip install"):
        make_env("drive_risk/random-road-v0")


@pytest.mark.filterwarnings("ignore:.*RandomRoadEnv")
def test_the_random_road_runs_on_lanes_that_it_is_given(same_as_highway_env):
    middle, left, right = ([np.array([x, y]) for x in np.arange(0.0, 100, 10)] for y in (0, -5, 5))

    def script(make):
        return make("random-road-v0", config={"preloaded_lanes": [Lane("a", "b", middle, left, right)]})

    same_as_highway_env(script, make_env)


def test_the_steered_intersection_gives_images(same_as_highway_env):
    config = {"observation": IMAGE, "initial_vehicle_count": 2}
    same_as_highway_env(lambda make: make("intersection-v1", config=config), make_env)


@pytest.mark.parametrize("env_id", ["lane-keeping-v0", "parking-parked-v0"])
def test_a_constructor_without_a_render_mode_draws_and_is_configured(env_id):
    env = make_env(env_id, config={"screen_width": 90}, render_mode="rgb_array")
    env.reset(seed=0)
    assert env.render().shape[1:] == (90, 3)


@pytest.mark.parametrize("backend", BACKENDS)
def test_highway_envs_objects_are_read_and_written(backend, same_as_highway_env):
    def script(make):
        env = make("highway-fast-v0", config=FEW)
        core = env.unwrapped
        seen = [core.action_type.actions_indexes["SLOWER"], core.vehicle.speed, env.reset(seed=0)[0]]
        core.vehicle.speed, core.note = 12.0, 4
        env.step(0)
        seen += [
            [car.position for car in core.road.vehicles],
            core.vehicle.lane_index[2],
            core.time,
            core.note,
        ]
        return [
            *seen,
            core.get_available_actions(),
            env.get_wrapper_attr("_reward")(1),
            hasattr(core, "wings"),
        ]

    same_as_highway_env(script, partial(make_env, backend=backend))
    assert make_env("highway-fast-v0", backend=backend).unwrapped.backend == backend


@pytest.mark.parametrize("backend", BACKENDS)
def test_a_wrapper_draws_from_the_traffics_stream(backend, same_as_highway_env):
    def script(make):
        env = make("highway-fast-v0", config=FEW)
        seen = [env.reset(seed=0)[0], env.np_random.uniform(), env.step(1)[0], env.reset()[0]]
        env.np_random = np.random.default_rng(7)
        return [*seen, env.reset()[0], env.np_random.uniform()]

    same_as_highway_env(script, partial(make_env, backend=backend))


@pytest.mark.parametrize("backend", BACKENDS)
def test_a_video_gets_every_frame(backend, tmp_path):
    videos = []
    for make in (gymnasium.make, partial(make_env, backend=backend)):
        env = make("highway-fast-v0", config=FEW, render_mode="rgb_array")
        env = gymnasium.wrappers.RecordVideo(env, tmp_path / str(len(videos)), lambda episode: episode == 1)
        env.unwrapped.set_record_video_wrapper(env)
        for _ in range(2):  # the first is not recorded
            env.reset(seed=0)
            env.step(0), env.step(3)
        videos.append((env.frames_per_sec, np.array(env.recorded_frames)))
        env.recorded_frames = []
    (expected_rate, expected), (rate, frames) = videos
    assert (rate, len(frames)) == (expected_rate, 11)
    assert (frames != expected).mean() < 1e-4


@pytest.mark.parametrize(
    ("scenario", "limit", "steps"),
    [("two-way-v0", 2, 2), ("two-way-v0", 17, 17), ("two-way-v0", None, 15), ("overtaking", 2, 2)],
)
def test_a_step_limit_replaces_the_ids_own(scenario, limit, steps):
    slow = {"action": {"target_speeds": [0, 5]}} if scenario == "two-way-v0" else None
    env = make_env(scenario, limit, True, config=slow)
    env.reset(seed=0)
    assert [env.step(4)[3] for _ in range(steps)] == [False] * (steps - 1) + [True]
    assert env.spec.max_episode_steps == steps


def test_the_other_forms_of_gymnasiums_arguments():
    env = make_env(id=gymnasium.spec("two-way-v0"), render_mode="rgb_array_list")
    env.reset(seed=0)
    env.step(1)
    assert (len(env.render()), env.spec.id) == (2, "two-way-v0")
    with pytest.raises(InputError, match="unexpected keyword argument 'lanes'"):
        make_env("two-way-v0", lanes=2)
    with pytest.raises(InputError, match="takes no argument 'lanes'"):
        make_env("highway", lanes=2)


MODULE = """
import gymnasium
from highway_env.envs import TwoWayEnv
class Paid(TwoWayEnv):
    def _reward(self, action): return 2.0
gymnasium.register("paid-v0", Paid, max_episode_steps=2)
"""


def test_a_module_is_imported_for_its_id(tmp_path, monkeypatch):
    (tmp_path / "paid_envs.py").write_text(MODULE)
    monkeypatch.syspath_prepend(tmp_path)
    try:
        result = evaluate(lambda obs: np.full(len(obs), 4), "paid_envs:paid-v0", episodes=1)
        assert (result.episodes["return"][0], result.scenario.base) == (4, "paid_envs:paid-v0")
        with pytest.raises(InputError, match="did you mean 'paid-v0'"):
            make_env("paid_envs:payd-v0")
    finally:
        del sys.modules["paid_envs"], gymnasium.registry["paid-v0"]
    assert load_scenario("highway_env:merge-v0") == load_scenario("merge-v0")
    with pytest.raises(InputError, match="cannot import nowhere"):
        make_env("nowhere:paid-v0")
