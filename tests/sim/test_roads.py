import ast
import re
from pathlib import Path

import pytest
from highway_env.envs.highway_env import HighwayEnv
from highway_env.road.lane import PolyLaneFixedWidth, StraightLane
from highway_env.road.road import Road as HighwayEnvRoad
from highway_env.road.road import RoadNetwork
from highway_env.vehicle.behavior import IDMVehicle
from highway_env.vehicle.objects import Landmark

import drive_risk
from drive_risk.envs.scenario import load_scenario
from drive_risk.sim.backends import choose_backend
from drive_risk.sim.blueprint import Blueprint
from drive_risk.sim.compiled.tables import what_tables_lack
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
        assert choose_backend(Blueprint(found.base, found.config), "auto") == "hybrid"


def straight(y=0, **options):
    return StraightLane([0, y], [100, y], **options)


def road_with(*lanes, ends="b"):
    road = HighwayEnvRoad(RoadNetwork())
    for end in ends:
        for lane in lanes:
            road.network.add_lane("a", end, lane)
    return road


def test_what_the_tables_cannot_express_is_refused():
    marked, routed = road_with(straight()), road_with(straight(), straight(4))
    marked.objects.append(Landmark(marked, [50, 0]))
    assert what_tables_lack(routed) is None
    routed.vehicles.append(IDMVehicle(routed, [5, 0], route=[("a", "b", None)] * 17))
    fan = road_with(straight(), ends="bcdefghij")
    fan.network.add_lane("z", "a", straight())
    for road, phrase in [
        (road_with(PolyLaneFixedWidth([(0, 0), (50, 5), (100, 0)])), "PolyLaneFixedWidth"),
        (road_with(*[straight()] * 64), "more than 63 lanes"),
        (fan, "more than 8 lanes that meet"),
        (marked, "objects other than obstacles"),
        (routed, "routes of so many roads, or over unknown ones"),
    ]:
        assert what_tables_lack(road) == phrase
