import copy

import gymnasium
import numpy as np
import pytest
from highway_env.road.road import Road
from highway_env.vehicle.behavior import IDMVehicle
from highway_env.vehicle.objects import Obstacle
from stable_baselines3 import PPO

from benchmarks.fidelity.compiled import close
from benchmarks.fidelity.own_envs import Comfort
from drive_risk import evaluate, make_env
from drive_risk.envs.batch import Batch
from drive_risk.envs.scenario_files import preset_names
from drive_risk.sim.isolation import Isolation
from drive_risk.sim.roads import ROADS

FEW = {"vehicles_count": 6, "vehicles_density": 1.5}
AGGRESSIVE = FEW | {"other_vehicles_type": "highway_env.vehicle.behavior.AggressiveVehicle"}


def everything(env):
    seen = [env.time, env.steps, sorted(env.get_available_actions()), env.observation_type.observe()]
    seen += [type(env.road).__name__, env.road.vehicles.index(env.vehicle), env.vehicle.speed_index]
    for body in env.road.vehicles + env.road.objects:
        seen += [type(body).__name__, repr(body.lane_index[:2]), body.lane_index[2], body.on_road]
        seen += [body.position.copy(), body.heading, body.speed, body.crashed, body.check_collisions]
    for car in env.road.vehicles:
        seen += [dict(car.action), car.target_speed, car.target_lane_index[2], getattr(car, "DELTA", 0)]
        seen += [repr([leg[:2] for leg in car.route or ()]), getattr(car, "is_yielding", False)]
    return seen


@pytest.mark.parametrize(
    ("env_id", "config"),
    [
        ("highway-fast-v0", FEW),
        ("highway-fast-v0", AGGRESSIVE),
        *((env_id, None) for env_id in ("two-way-v0", "merge-v0", "roundabout-v0", "intersection-v0")),
    ],
)
@pytest.mark.parametrize("backend", ["compiled", "hybrid"])
def test_the_objects_are_highway_envs(beside_plain, env_id, config, backend):
    env = beside_plain(env_id, config, read=everything, seeds=[1], steps=3, backend=backend)
    assert env.backend == backend


@pytest.mark.parametrize("scenario", [*(env_id for ids in ROADS.values() for env_id in ids), *preset_names()])
def test_every_compiled_scenario_has_them(scenario):
    env = make_env(scenario)
    env.reset(seed=0)
    car = env.vehicle
    info = env.step(env.action_space.sample())[4]
    bodies = env.road.vehicles + env.road.objects
    np.testing.assert_array_equal([body.position[0] for body in bodies], env.batch.state.cars_of(0)["x"])
    assert (car.speed, env.backend) == (info["speed"], "compiled")


@pytest.mark.parametrize("owner", [IDMVehicle, Road])
def test_a_patch_after_the_env_was_made_counts_from_the_next_reset(monkeypatch, owner):
    env = make_env("highway-fast-v0", config=FEW)
    env.reset(seed=0)
    monkeypatch.setattr(owner, "act", lambda self, action=None: None)
    assert env.vehicle.speed == 25
    env.reset(seed=0)
    speeds = [car.speed for car in env.road.vehicles]
    env.step(1)
    assert ([car.speed for car in env.road.vehicles], env.backend) == (speeds, "highway-env")


def test_references_stay_current_as_cars_come_and_go(beside_plain):
    held = []

    def hold(env, step):
        held[:] = held if step else [env.vehicle.position, *env.road.vehicles]

    def read(env):
        staying = [car for car in held[1:] if car in env.road.vehicles]
        return [held[0].copy(), len(env.road.vehicles), [car.position.copy() for car in staying]]

    config = {"spawn_probability": 1.0, "simulation_frequency": 6}
    assert beside_plain("intersection-v0", config, hold, read, seeds=[4], steps=12).backend == "compiled"


def test_an_earlier_episodes_objects_stay_as_they_were():
    env = make_env("highway-fast-v0")
    env.reset(seed=0)
    env.step(1)
    car, road, where = env.vehicle, env.road, env.vehicle.position.copy()
    env.reset(seed=1)
    env.step(1)
    assert car is not env.vehicle
    assert car is road.vehicles[0]
    np.testing.assert_array_equal(car.position, where)


def test_nothing_is_made_for_those_who_do_not_ask():
    env = make_env("highway-fast-v0")
    env.reset(seed=0)
    env.step(1)
    assert not env.batch._sim._followers
    assert env.vehicle.speed == 25
    env.step(1)
    assert "vehicles" not in vars(env.road)


def become_a_driver(env):
    car = IDMVehicle.create_from(env.vehicle)
    car.TIME_WANTED = 0.5
    env.road.vehicles[env.road.vehicles.index(env.vehicle)] = env.vehicle = car


def leave_the_ego_alone(env):
    env.road.vehicles = [env.vehicle]


WRITES = [
    lambda env: setattr(env.vehicle, "speed", 12.0),
    lambda env: env.vehicle.position.__setitem__(1, env.vehicle.position[1] + 2.5),
    lambda env: env.vehicle.act("SLOWER"),
    lambda env: env.action_type.act(0),
    lambda env: env.vehicle.target_speeds.__imul__(1.2),
    lambda env: setattr(env.road.vehicles[1], "target_speed", 5.0),
    lambda env: setattr(env.road.vehicles[1], "crashed", True),
    lambda env: env.road.vehicles.reverse(),
    lambda env: env.road.objects.append(Obstacle(env.road, env.vehicle.position + np.array([40.0, 0]))),
    lambda env: setattr(env.vehicle.lane, "speed_limit", 9),
    lambda env: setattr(env.observation_type, "absolute", True),
    lambda env: setattr(env, "_reward", lambda action: 7.0),
    lambda env: setattr(env, "time", 28),
    become_a_driver,
    leave_the_ego_alone,
]


@pytest.mark.parametrize("write", WRITES)
def test_a_write_takes_effect_on_the_hybrid_backend(beside_plain, write):
    def meddle(env, step):
        if step == 1:
            write(env)

    def read(env):
        return [[car.position.copy() for car in env.road.vehicles]]

    assert beside_plain("highway-fast-v0", FEW, meddle, read, steps=4).backend == "hybrid"


def test_a_write_is_not_lost_to_a_look(beside_plain):
    def meddle(env, step):
        env.vehicle.speed -= 2
        env.observation_type.observe()

    assert beside_plain("two-way-v0", None, meddle, seeds=[1], steps=20).backend == "hybrid"


def test_a_registered_step_limit_survives_a_write():
    env = make_env("two-way-v0")
    env.reset(seed=0)
    env.step(1)
    leave_the_ego_alone(env)
    assert [env.step(1)[3] for _ in range(14)] == [False] * 13 + [True]


def test_draws_come_out_of_the_traffics_stream(beside_plain):
    def read(env):
        return [env.road.np_random.random()]

    env = beside_plain("intersection-v0", {"simulation_frequency": 6}, read=read, seeds=[1], steps=4)
    assert env.backend == "compiled"


def test_a_write_to_one_slot_leaves_the_others_episodes():
    written, untouched = (Batch("overtaking", 3) for _ in range(2))
    for batch in (written, untouched):
        batch.reset([0, 1], [5, 6], {"speed": [1.1, 0.8], "time_gap": [1, 2]})
        batch.step([1, 1], [0, 1])
    written.highway_env(0).vehicle.speed = 1.0
    for _ in range(3):
        ours, theirs = (batch.step([4, 4], [0, 1]) for batch in (written, untouched))
        assert [close(*rows) for rows in zip(ours.obs, theirs.obs, strict=True)] == [False, True]
    assert close(ours.facts["distance"][1], theirs.facts["distance"][1])
    assert close(written.reset([1]), untouched.reset([1]))
    assert (written.backend, untouched.backend) == ("hybrid", "compiled")


def test_a_copy_has_objects_of_its_own():
    env = make_env("highway-fast-v0")
    env.reset(seed=0)
    car = env.vehicle
    twin, its_car = copy.deepcopy((env, car))
    obs = twin.step(3)[0]
    assert car.speed == 25 < its_car.speed
    np.testing.assert_array_equal(env.step(3)[0], obs)
    assert car.speed == its_car.speed


@pytest.mark.parametrize(
    ("config", "backend"),
    [
        ({"show_trajectories": True}, "compiled"),
        ({"show_trajectories": True}, "hybrid"),
        ({"observation": {"type": "LidarObservation"}, "action": {"type": "DiscreteAction"}}, "compiled"),
    ],
)
def test_videos_have_highway_envs_own_frames(config, backend):
    class Camera:
        def __init__(self, env):
            self.env, self.frames = env, []
            env.unwrapped.set_record_video_wrapper(self)
            env.reset(seed=0)
            for action in (0, 2):
                self._capture_frame()
                env.step(action)

        def _capture_frame(self):
            self.frames.append(self.env.render())

    ours = Camera(make_env("highway-fast-v0", config=FEW | config, backend=backend, render_mode="rgb_array"))
    with Isolation():
        theirs = Camera(gymnasium.make("highway-fast-v0", config=FEW | config, render_mode="rgb_array"))
    assert len(ours.frames) == 10
    np.testing.assert_array_equal(ours.frames, theirs.frames)
    assert ours.env.backend == backend


class Speedometer(gymnasium.ObservationWrapper):
    def observation(self, observation):
        return observation * 0 + self.unwrapped.vehicle.speed % 1


def test_a_wrapper_that_reads_the_car_is_evaluated_on_the_engine():
    model = PPO("MlpPolicy", Speedometer(Comfort(make_env("highway-fast-v0", config=FEW))), seed=0)
    options = {"episodes": 3, "config": FEW | {"duration": 4}, "n_threads": 1}
    ours, theirs = (evaluate(model, "highway-fast-v0", backend=b, **options) for b in ("auto", "highway-env"))
    assert ours.backend == "compiled"
    np.testing.assert_allclose(ours.episodes["return"], theirs.episodes["return"])
