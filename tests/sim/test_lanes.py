"""The frame loop on roads and drivers that nothing in the package knows, against highway-env."""

import numpy as np
import pytest
from highway_env.envs.highway_env import HighwayEnv
from highway_env.road.lane import CircularLane, SineLane, StraightLane
from highway_env.road.road import Road, RoadNetwork
from highway_env.vehicle.behavior import AggressiveVehicle, DefensiveVehicle, IDMVehicle, LinearVehicle
from highway_env.vehicle.controller import ControlledVehicle
from highway_env.vehicle.objects import Obstacle

from benchmarks.fidelity.compiled import restore, snapshot
from drive_risk.envs.batch import Batch
from drive_risk.envs.scenario import load_scenario
from drive_risk.sim.blueprint import Blueprint
from drive_risk.sim.compiled.network import route_of
from drive_risk.sim.compiled.tables import build_scene, what_tables_lack
from drive_risk.sim.isolation import Isolation
from drive_risk.sim.kernels.episodes import NO_FILM, drive
from drive_risk.sim.kernels.scene import SLOT
from drive_risk.sim.kernels.vehicle import VEHICLE
from drive_risk.sim.state import State


class Ring(HighwayEnv):
    """Three lanes around a circle of four arcs."""

    def _create_road(self):
        self.road = Road(RoadNetwork(), np_random=self.np_random)
        for part, lane in np.ndindex(4, 3):
            phases = part * np.pi / 2, (part + 1) * np.pi / 2
            arc = CircularLane([0, 0], 200 - 4 * lane, *phases, clockwise=True, speed_limit=30)
            self.road.network.add_lane(str(part), str((part + 1) % 4), arc)

    def _create_vehicles(self):
        for place in range(12):
            self.add(IDMVehicle if place else self.action_type.vehicle_class, 10 + 25 * place)
        self.vehicle = self.road.vehicles[0]

    def add(self, kind, s):
        lane = self.road.network.get_lane(("0", "1", self.np_random.integers(3)))
        speed = self.np_random.uniform(14, 28)
        self.road.vehicles.append(kind(self.road, lane.position(s, 0), lane.heading_at(s), speed))
        return self.road.vehicles[-1]


class Works(Ring):
    """Narrow lanes without a limit, then winding ones, then fewer; obstacles; and drivers of all sorts."""

    def _create_road(self):
        self.road = road = Road(RoadNetwork(), np_random=self.np_random)
        for lane in range(3):
            y = 3 * lane
            road.network.add_lane("0", "1", StraightLane([0, y], [200, y], 3, speed_limit=None))
            bend = SineLane([200, y], [300, y], 4, np.pi / 50, 0, 3, forbidden=lane == 2, speed_limit=25)
            road.network.add_lane("1", "2", bend)
        for y in (0.5, 5):
            road.network.add_lane("2", "3", StraightLane([300, y], [900, y], 4.5))
        road.network.add_lane("2", "loop", CircularLane([300, 36], 30, -np.pi / 2, np.pi))
        road.objects += [Obstacle(road, [x, 3 * self.np_random.integers(3)]) for x in (60, 175)]
        wall = road.objects[0]
        wall.LENGTH, wall.diagonal = 20, np.hypot(20, 2)

    def _create_vehicles(self):
        rng, self.vehicle = self.np_random, self.add(self.action_type.vehicle_class, 5)
        for place, kind in enumerate([IDMVehicle] * 6 + [LinearVehicle, AggressiveVehicle, DefensiveVehicle]):
            car = self.add(kind, 20 + 17 * place)
            car.randomize_behavior()
            for name in ("ACC_MAX", "TIME_WANTED", "DELTA", "LANE_CHANGE_DELAY", "KP_LATERAL", "TAU_PURSUIT"):
                setattr(car, name, getattr(car, name) * rng.uniform(0.6, 1.4))
            car.POLITENESS, car.MAX_STEERING_ANGLE = rng.choice([0, 0.4]), rng.choice([0.3, np.pi / 3])
            car.check_collisions, car.collidable = rng.random() < 0.7, rng.random() < 0.9
            if place % 3 == 1:
                car.plan_route_to(rng.choice(["3", "loop"]))
            elif place % 3 == 2:
                car.route = [("0", "1", rng.integers(3)), ("1", "2", rng.integers(3)), ("2", "3", 1)]


def compare_steps(base, config, seeds, steps):
    """Repeat each of highway-env's steps from its state before. Counts lane changes and crashes."""
    scenario, changes, crashes = load_scenario(base, config), 0, 0
    blueprint, state = (
        Blueprint(scenario.base, scenario.config),
        State(np.zeros(1, SLOT), np.zeros((1, 0), VEHICLE)),
    )
    assert what_tables_lack(blueprint.sample.road) is None
    scenes, state.slots["traffic"] = build_scene(blueprint), blueprint.stock_traffic
    with Isolation():
        env = blueprint.make().unwrapped
        names = list(env.road.network.lanes_dict())
        for seed in seeds:
            env.reset(seed=seed)
            for action in np.random.default_rng(seed).integers(5, size=steps):
                restore(state, *snapshot(env))
                vehicles, orders = env.road.vehicles, np.array([[action, 0.0]])
                before = [car.target_lane_index[2] for car in vehicles]
                env.step(action)
                frames = scenario.config["simulation_frequency"]
                drive(scenes, state.slots, state.cars, np.arange(1), orders, frames, NO_FILM, state.past)
                for row, car in zip(state.cars[0], vehicles, strict=False):
                    assert [row["x"], row["y"], row["speed"]] == pytest.approx(
                        [*car.position, car.speed], abs=1e-5
                    )
                    assert (names[row["lane"]], names[row["target_lane"]]) == (
                        car.lane_index,
                        car.target_lane_index,
                    )
                    assert (route_of(row, names), row["crashed"]) == (car.route or [], car.crashed)
                changes += np.not_equal(before, [car.target_lane_index[2] for car in vehicles])[1:].sum()
            crashes += sum(car.crashed for car in vehicles)
    return changes, crashes


@pytest.mark.parametrize("linked", [False, True])
@pytest.mark.parametrize(("base", "least_crashes"), [(Ring, 0), (Works, 3)])
def test_a_users_own_road(base, least_crashes, linked):
    config = {"neighbour_vehicles_connected_lanes": linked, "simulation_frequency": 8}
    changes, crashes = compare_steps(base, config, range(3), 10)
    assert changes >= 5 and crashes >= least_crashes


@pytest.mark.parametrize(("env_id", "steps"), [("exit-v0", 18), ("u-turn-v1", 14)])
def test_highway_envs_other_roads(env_id, steps):
    compare_steps(env_id, None, range(2), steps)


def assert_same_episodes(env_id, config):
    ours, theirs = (Batch(env_id, 2, config, backend, 1) for backend in ("compiled", "highway-env"))
    np.testing.assert_allclose(ours.reset(seeds=[3, 4]), theirs.reset(seeds=[3, 4]), atol=1e-5)
    for action in (0, 2, 1, 2, 1):
        np.testing.assert_allclose(ours.step([action] * 2).obs, theirs.step([action] * 2).obs, atol=1e-5)


@pytest.mark.parametrize("driver", ["Linear", "Aggressive", "Defensive"])
@pytest.mark.parametrize("env_id", ["highway-fast-v0", "intersection-v0"])
def test_linear_drivers_are_compiled(env_id, driver):
    assert_same_episodes(env_id, {"other_vehicles_type": f"highway_env.vehicle.behavior.{driver}Vehicle"})


def test_changed_constants_are_honoured(monkeypatch):
    before = Batch("highway-fast-v0", 1)
    changed = {
        "ACC_MAX": 2,
        "LANE_CHANGE_DELAY": 0.3,
        "LANE_CHANGE_MIN_ACC_GAIN": 0.05,
        "DELTA_RANGE": [1, 3],
    }
    for name, value in (changed | {"LANE_CHANGE_MAX_BRAKING_IMPOSED": 9, "KP_HEADING": 3}).items():
        monkeypatch.setattr(IDMVehicle, name, value, raising=False)
    for name, value in {"KP_A": 0.9, "KP_LATERAL": 1.1, "TAU_LATERAL": 2, "MAX_STEERING_ANGLE": 0.05}.items():
        monkeypatch.setattr(ControlledVehicle, name, value)
    assert_same_episodes("highway-fast-v0", None)
    after = Batch("highway-fast-v0", 1)
    before.reset(seeds=[3]), after.reset(seeds=[3])
    assert not np.allclose(before.step([3]).obs, after.step([3]).obs, atol=1e-3)
