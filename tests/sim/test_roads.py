import ast
import re
from pathlib import Path

import numpy as np
import pytest
from highway_env.envs.highway_env import HighwayEnv
from highway_env.road.lane import CircularLane, SineLane, StraightLane
from highway_env.road.road import Road as HighwayEnvRoad
from highway_env.road.road import RoadNetwork
from highway_env.vehicle.behavior import IDMVehicle
from highway_env.vehicle.objects import Obstacle

import drive_risk
from benchmarks.fidelity import restore, snapshot
from drive_risk.envs.scenario import load_scenario
from drive_risk.sim.backends import choose_backend
from drive_risk.sim.blueprint import Blueprint
from drive_risk.sim.compiled.backend import CompiledTraffic
from drive_risk.sim.compiled.tables import what_tables_lack
from drive_risk.sim.isolation import Isolation
from drive_risk.sim.roads import ROADS
from drive_risk.sim.roads.road import Road, all_roads, road_of

PACKAGE = Path(drive_risk.__file__).parent


def test_only_the_roads_own_modules_name_a_road():
    """In code, that is: prose, such as an error's advice, may give one as an example."""
    classes = {c.__name__ for road in all_roads() for c in (road, *road.env_classes)}
    texts = {road.name for road in all_roads() if road.name} | {i for ids in ROADS.values() for i in ids}
    texts |= {place.partition(":")[0] for place in ROADS}
    own_module = re.compile(r"sim\.roads\.(?!road$|spans$)|highway_env\.envs\.\w+_env$")
    found = []
    for path in set(PACKAGE.rglob("*.py")) - set(PACKAGE.glob("sim/roads/**/*.py")):
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if (
                (isinstance(node, ast.Constant) and node.value in texts)
                or (isinstance(node, ast.Name) and node.id in classes)
                or (isinstance(node, ast.ImportFrom) and own_module.search(node.module or ""))
            ):
                found.append(f"{path.relative_to(PACKAGE)}:{node.lineno}")
    assert not found


def test_no_function_of_the_traffic_or_the_envs_imports():
    for path in (*PACKAGE.glob("sim/**/*.py"), *PACKAGE.glob("envs/**/*.py")):
        tree = ast.parse(path.read_text(encoding="utf-8"))
        inner = [n for f in ast.walk(tree) if isinstance(f, ast.FunctionDef) for n in ast.walk(f)]
        assert not any(isinstance(node, ast.Import | ast.ImportFrom) for node in inner), path


@pytest.mark.parametrize("env_id", [env_id for ids in ROADS.values() for env_id in ids])
def test_the_tables_ids_are_compiled(env_id):
    assert choose_backend(Blueprint(env_id, load_scenario(env_id).config), "auto") == "compiled"


def test_a_subclass_inherits_the_road_but_not_its_kernels():
    class Mine(HighwayEnv):
        pass

    scenario = load_scenario(Mine)
    assert (scenario.road, road_of(int)) == ("highway", Road)
    for found in (scenario, load_scenario("exit-v0")):
        assert choose_backend(Blueprint(found.base, found.config), "auto") == "highway-env"


def straight(y=0, **options):
    return StraightLane([0, y], [100, y], **options)


def road_with(*lanes, ends="b"):
    road = HighwayEnvRoad(RoadNetwork())
    for end in ends:
        for lane in lanes:
            road.network.add_lane("a", end, lane)
    return road


def test_what_the_tables_cannot_express_is_refused():
    blocked, routed = road_with(straight()), road_with(straight(), straight(4))
    blocked.objects.append(Obstacle(blocked, [50, 0]))
    assert what_tables_lack(routed) is None
    routed.vehicles.append(IDMVehicle(routed, [5, 0], route=[("a", "b", None)]))
    fan = road_with(straight(), ends="bcdefghij")
    fan.network.add_lane("z", "a", straight())
    for road, phrase in [
        (road_with(SineLane([0, 0], [100, 0], 1, 1, 0)), "SineLane"),
        (road_with(straight(forbidden=True)), "forbidden lanes"),
        (road_with(straight(speed_limit=None)), "lanes without a speed limit"),
        (road_with(*[straight()] * 64), "more than 63 lanes"),
        (fan, "more than 8 lanes that meet"),
        (blocked, "obstacles"),
        (routed, "routes over roads of several lanes"),
    ]:
        assert what_tables_lack(road) == phrase


class Ring(HighwayEnv):
    """Three lanes around a circle of four arcs: nothing in the package knows this road."""

    def _create_road(self):
        network = RoadNetwork()
        for part, lane in np.ndindex(4, 3):
            phases = part * np.pi / 2, (part + 1) * np.pi / 2
            arc = CircularLane([0, 0], 200 - 4 * lane, *phases, clockwise=True, speed_limit=30)
            network.add_lane(str(part), str((part + 1) % 4), arc)
        linked = self.config["neighbour_vehicles_connected_lanes"]
        self.road = HighwayEnvRoad(
            network, np_random=self.np_random, neighbour_vehicles_connected_lanes=linked
        )

    def _create_vehicles(self):
        for place in range(12):
            arc = self.road.network.get_lane(("0", "1", self.np_random.integers(3)))
            s, speed = 10 + 25 * place, self.np_random.uniform(14, 28)
            kind = IDMVehicle if place else self.action_type.vehicle_class
            self.road.vehicles.append(kind(self.road, arc.position(s, 0), arc.heading_at(s), speed))
        self.vehicle = self.road.vehicles[0]


@pytest.mark.parametrize("linked", [False, True])
def test_the_frame_loop_runs_on_the_tables_of_a_road_that_it_does_not_know(linked):
    scenario = load_scenario(Ring, {"neighbour_vehicles_connected_lanes": linked})
    blueprint, slot, changes = Blueprint(scenario.base, scenario.config), np.arange(1), 0
    assert what_tables_lack(blueprint.sample.road) is None
    engine = CompiledTraffic(blueprint, 1, 1, None, observe=True)
    engine.state.slots["traffic"] = blueprint.stock_traffic
    with Isolation():
        env = blueprint.make().unwrapped
        for seed in range(3):
            env.reset(seed=seed)
            restore(engine.state, *snapshot(env))
            for action in (1, 4, 2, 1, 0, 4):
                before = [car.target_lane_index[2] for car in env.road.vehicles[1:]]
                expected = env.step(action)[0]
                np.testing.assert_allclose(
                    engine.step(slot, np.array([action]), None, False)[0][0], expected, atol=1e-5
                )
                cars = engine.state.cars_of(0)
                places = [car.position for car in env.road.vehicles]
                np.testing.assert_allclose(np.column_stack([cars["x"], cars["y"]]), places, atol=1e-6)
                changes += np.not_equal(
                    before, [car.target_lane_index[2] for car in env.road.vehicles[1:]]
                ).sum()
    assert changes >= 5
