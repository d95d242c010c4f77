import copy
import pickle

import gymnasium
import numpy as np
import pytest
from highway_env import utils
from highway_env.envs.common.action import DiscreteMetaAction
from highway_env.envs.common.observation import KinematicObservation
from highway_env.envs.highway_env import HighwayEnv, HighwayEnvFast
from highway_env.envs.intersection_env import IntersectionEnv
from highway_env.road.lane import StraightLane
from highway_env.road.road import Road, RoadNetwork
from highway_env.vehicle.behavior import IDMVehicle
from highway_env.vehicle.kinematics import Vehicle
from highway_env.vehicle.objects import Landmark

from benchmarks.fidelity.compiled import close
from benchmarks.fidelity.hybrid import CASES, IMAGE, compare
from benchmarks.fidelity.own_envs import OwnReward, Roadworks
from drive_risk import make_env
from drive_risk.envs.batch import Batch
from drive_risk.errors import InputError
from drive_risk.sim.hybrid.mirror import Mirror

FEW = {"vehicles_count": 6, "simulation_frequency": 5, "vehicles_density": 1.5}


def poses(env):
    return [[(*car.position, car.heading, car.speed) for car in env.road.vehicles]]


@pytest.mark.parametrize("name", sorted(CASES.keys() - {"two-cars", "grayscale"}))
def test_random_configs_match_plain_highway_env_throughout(name):
    tally = compare(name, 2, seed=1000)
    assert tally["same throughout"] == tally[f"on {CASES[name].backend}"] == 2


def test_two_cars_at_the_intersection_match_in_single_steps_and_endings():
    tally = compare("two-cars", 2, seed=1000)
    assert tally["same single steps"] == tally["single steps"] > 5
    assert tally["same ending"] == tally["on hybrid"] == 2


def test_a_class_that_only_judges_runs_no_traffic_in_python(monkeypatch):
    env = make_env(OwnReward)
    monkeypatch.setattr(np.linalg, "norm", None)  # which highway-env needs to place, move and observe cars
    for seed in range(3):
        env.reset(seed=seed)
        env.step(1)
    assert "vehicles" not in vars(env.road)


class Counting(HighwayEnvFast):
    """Its own count of steps makes highway-env hand out each action in another frame."""

    def step(self, action):
        self.steps += 1
        return super().step(action)


class Repeating(HighwayEnvFast):
    def step(self, action):
        super().step(action)
        return super().step(1)


class Growing(HighwayEnvFast):
    def reset(self, **arguments):
        self.config["vehicles_count"] = 3 + (arguments.get("seed") or 0)
        return super().reset(**arguments)


class Farsighted(HighwayEnvFast):
    def step(self, action):
        self.observation_type.features_range["x"][1] += 50  # until the next reset
        return super().step(action)


class Slowed(HighwayEnvFast):
    def reset(self, **arguments):
        first = super().reset(**arguments)
        for lane in self.road.network.lanes_list():
            lane.speed_limit -= 8
        return first


class Spawning(HighwayEnvFast):
    def step(self, action):
        del self.road.vehicles[-1]
        self.road.vehicles.insert(0, IDMVehicle.create_random(self.road))
        return super().step(action)


class Bonus(HighwayEnvFast):
    def _reset(self):
        super()._reset()
        self.road.objects.append(Landmark(self.road, self.vehicle.position + np.array([12.0, 0])))

    def _reward(self, action):
        return float(self.road.objects[0].hit)


class Sampling(HighwayEnvFast):
    total = 0.0

    def _automatic_rendering(self):
        self.total += self.vehicle.speed

    def _reward(self, action):
        return self.total


class Cautious(IntersectionEnv):
    def _reward(self, action):
        return sum(getattr(car, "is_yielding", False) + len(car.route) for car in self.road.vehicles)


@pytest.mark.parametrize(
    "base", [Counting, Repeating, Growing, Farsighted, Slowed, Spawning, Bonus, Sampling, Cautious]
)
def test_a_class_may_do_as_it_likes_around_the_frame_loop(beside_plain, base):
    assert beside_plain(base, None if base is Cautious else FEW, read=poses).backend == "hybrid"


class Hasty(IDMVehicle):
    def acceleration(self, *arguments, **options):
        return super().acceleration(*arguments, **options) + 1


class Wobbly(StraightLane):
    def heading_at(self, longitudinal):
        return 0.01 * np.sin(longitudinal)


class Blind(Road):
    def neighbour_vehicles(self, vehicle, lane_index=None):
        return None, None


class Sticky(IDMVehicle):
    speed = property(lambda self: 15.0, lambda self, value: None)


class HalfSteps(HighwayEnvFast):
    def _simulate(self, action=None):
        self.action_type.act(action)
        for _ in range(10):
            self.road.act()
            self.road.step(0.1)


def recast(kind, part):
    class Recast(HighwayEnvFast):
        def _reset(self):
            super()._reset()
            part(self.road).__class__ = kind

    Recast.__name__ = Recast.__qualname__ = f"With{kind.__name__}"
    return Recast


@pytest.mark.parametrize(
    ("base", "reason"),
    [
        (recast(Hasty, lambda road: road.vehicles[1]), "Hasty.acceleration"),
        (recast(Sticky, lambda road: road.vehicles[1]), "Sticky.speed"),
        (recast(Wobbly, lambda road: road.network.lanes_list()[1]), "Wobbly.heading_at"),
        (recast(Blind, lambda road: road), "Blind.neighbour_vehicles"),
        (HalfSteps, "HalfSteps._simulate"),
    ],
)
def test_a_class_that_changes_what_the_engine_replaces_runs_on_highway_env(beside_plain, base, reason):
    assert beside_plain(base, FEW, read=poses, seeds=[1]).backend == "highway-env"
    with pytest.raises(InputError, match=reason):
        make_env(base, config=FEW, backend="hybrid")


def extra_frame(env, patch):
    env.road.act()
    env.road.step(0.2)


def no_loop(env, patch):
    env._simulate = lambda action: extra_frame(env, patch)


@pytest.mark.parametrize(
    "change",
    [
        lambda env, patch: patch(env.road.vehicles[1], "act", lambda action=None: None),
        lambda env, patch: patch(env.road, "act", lambda: None),
        lambda env, patch: patch(env.vehicle.lane, "heading_at", lambda s: 0.02),
        lambda env, patch: patch(IDMVehicle, "mobil", lambda self, lane: True),
        lambda env, patch: patch(Vehicle, "velocity", property(lambda self: np.zeros(2))),
        lambda env, patch: patch(RoadNetwork, "side_lanes", lambda self, lane: []),
        lambda env, patch: patch(utils, "not_zero", lambda x: 30.0),
        lambda env, patch: patch(HighwayEnv, "_simulate", HalfSteps._simulate),
        lambda env, patch: patch(env.road.vehicles[2], "solid", False),
        lambda env, patch: setattr(env.road.vehicles[1], "__class__", Hasty),
        lambda env, patch: setattr(env.vehicle.lane, "__class__", Wobbly),
        extra_frame,
        no_loop,
    ],
)
def test_so_does_the_rest_of_an_episode_in_which_that_is_changed(beside_plain, monkeypatch, change):
    def meddle(env, step):
        if step == 2:
            change(env.batch.highway_env(0) if hasattr(env, "batch") else env, patch)

    def patch(owner, name, value):
        monkeypatch.setattr(owner, name, value, raising=False)

    assert beside_plain(OwnReward, FEW, meddle, poses, seeds=[1]).backend == "highway-env"


def test_cars_that_share_a_route_are_highway_envs():
    env = make_env("u-turn-v0")
    env.reset(seed=0)
    env.road.vehicles[2].route = env.road.vehicles[1].route  # each would take legs off the other's
    env.step(1)
    assert env.backend == "highway-env"


def test_the_next_episode_is_the_engines_again(caplog):
    env = make_env(OwnReward)
    env.reset(seed=0)
    env.vehicle.clip_actions = lambda: None
    env.step(1)
    assert env.backend == "highway-env"
    assert "MDPVehicle.clip_actions" in caplog.text
    env.reset()
    env.step(1)
    assert env.backend == "hybrid"


def far_ahead(cls, road, spacing):
    return cls(road, [road.np_random.uniform(200, 900), 4])


def dictate(self, origin_vehicle=None, observe_intentions=True):
    return dict.fromkeys(KinematicObservation.FEATURES, self.speed / 50)


@pytest.mark.parametrize(
    ("owner", "name", "value"),
    [
        (DiscreteMetaAction, "act", lambda self, action: self.controlled_vehicle.act("SLOWER")),
        (KinematicObservation, "normalize_obs", lambda self, table: table / 7),
        (Vehicle, "to_dict", dictate),
        (IDMVehicle, "TIME_WANTED", 0.3),
        (IDMVehicle, "create_random", classmethod(far_ahead)),
        (OwnReward, "PERCEPTION_DISTANCE", 30),
    ],
)
def test_other_patches_keep_the_frame_loop(beside_plain, monkeypatch, owner, name, value):
    def meddle(env, step):
        if step == 2:
            monkeypatch.setattr(owner, name, value, raising=False)

    assert beside_plain(OwnReward, FEW, meddle).backend == "hybrid"  # the cars are not objects until then


def assert_same_steps(ours, theirs):
    assert close(ours.obs, theirs.obs)
    np.testing.assert_array_equal(ours.outcome, theirs.outcome)
    for name in set(ours.facts.dtype.names) - {"road_term"}:
        np.testing.assert_allclose(ours.facts[name], theirs.facts[name], 1e-6, 1e-6, err_msg=name)


HAZARDS = 'extends = "highway"\nconfig.vehicles_count = 8\ndisturbances.hard_braking = 0.5'
TWO = FEW | {"controlled_vehicles": 2}


@pytest.mark.parametrize(
    ("scenario", "config", "traffic", "leaves"),
    [
        (Roadworks, FEW, {"time_gap": [0.7, 1.1], "speed": [1, 1], "politeness": [0.5, 0]}, False),
        (OwnReward, FEW, {"speed": [0.7, 1.2], "arrival_rate": [2, 1]}, False),
        (OwnReward, TWO, None, False),
        (OwnReward, TWO, None, True),
        (HAZARDS, None, None, False),
        (HAZARDS, None, None, True),
    ],
)
def test_facts_frames_and_hazards_are_highway_envs(tmp_path, scenario, config, traffic, leaves):
    if scenario is HAZARDS:
        (scenario := tmp_path / "hazards.toml").write_text(HAZARDS)
    both = [Batch(scenario, 2, config, name, n_threads=1, record=True) for name in ("hybrid", "highway-env")]
    assert close(*(batch.reset(seeds=[3, 4], traffic=traffic) for batch in both))
    live, rng = np.arange(2), np.random.default_rng(0)
    for step in range(12):
        if leaves and step == 2:
            both[0].highway_env(0).vehicle.speed_control = both[0].highway_env(0).vehicle.speed_control
        actions = rng.choice([0, 2, 3, 3], len(live))
        ours, theirs = (batch.step(actions, live) for batch in both)
        assert_same_steps(ours, theirs)
        for name in ("x", "y", "speed", "crashed", "is_ego"):
            assert close(*(np.array(batch.frames(live[0]))[name] for batch in both))
        live = live[ours.outcome < 0]
        if not len(live):
            break
    assert both[0].backend == ("highway-env" if leaves else "hybrid")


def test_a_crash_of_the_second_car_is_a_collision():
    env = make_env(OwnReward, config=TWO | {"duration": 1})
    env.reset(seed=0)
    second = env.controlled_vehicles[1]
    env.road.vehicles.append(Vehicle(env.road, second.position + np.array([12.0, 0])))
    info = env.step(1)[4]
    assert (info["outcome"], env.vehicle.crashed, env.backend) == ("collision", False, "hybrid")


@pytest.mark.parametrize("base", [OwnReward, Roadworks, Cautious])
def test_copies_continue_exactly_and_apart(base):
    batch = Batch(base, 2)
    batch.reset(seeds=[1, 2])
    batch.step([1, 1])
    twins = [batch.copy([1, 1]), pickle.loads(pickle.dumps(batch.copy([1, 1])))]
    twins[0].highway_env(1).vehicle.speed = 3.0
    for action in (0, 2, 1):
        expected = batch.step([action], [1]).obs[0]
        for twin in twins:
            obs = twin.step([action] * 2).obs
            np.testing.assert_array_equal(obs[0], expected)
            assert np.array_equal(obs[1], expected) == (twin is twins[1])
    np.testing.assert_array_equal(twins[0].reset([0]), batch.reset([1]))


def test_a_planners_copy_of_the_env_leaves_it_alone(beside_plain):
    def look_ahead(env):
        return [env.simplify().step(3)[0], copy.deepcopy(env.vehicle).position]

    assert beside_plain(OwnReward, FEW, read=look_ahead, seeds=[1], steps=2).backend == "hybrid"


def test_images_are_drawn_in_worker_processes_from_which_an_env_comes_home():
    config = FEW | {"observation": IMAGE}
    spread, alone = (Batch("highway-fast-v0", 2, config, n_threads=threads) for threads in (2, 1))
    for batch in (spread, alone):
        batch.reset(seeds=[1, 2])
        batch.step([0, 2])
        batch.highway_env(1).vehicle.speed = 10.0
    np.testing.assert_array_equal(spread.step([1, 1]).obs, alone.step([1, 1]).obs)
    assert spread.backend == "hybrid"
    spread.close()


def test_a_plain_env_is_read_without_a_trace():
    env = gymnasium.make("highway_env:merge-v0").unwrapped
    before, mirror = pickle.dumps(env.road), Mirror(env)
    mirror.read()
    bodies = env.road.vehicles + env.road.objects
    np.testing.assert_array_equal(mirror.state.cars_of(0)["x"], [body.position[0] for body in bodies])
    assert pickle.dumps(env.road) == before
