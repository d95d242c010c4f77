import sys

import gymnasium
import pytest
from highway_env.vehicle.behavior import IDMVehicle

from drive_risk.envs.imports import foreign_imports
from drive_risk.envs.scenario import Scenario, load_scenario
from drive_risk.envs.scenario_files import preset_names


class MyDriver(IDMVehicle):
    pass


def stored(base="highway-v0", **config):
    return Scenario(name="stored", base=base, config=config)


@pytest.mark.parametrize("name", [*preset_names(), "merge-v0", "parking-v0"])
def test_our_own_scenarios_import_nothing_foreign(name):
    assert foreign_imports(load_scenario(name)) == []


@pytest.mark.parametrize(
    ("path", "modules"),
    [
        ("highway_env.vehicle.behavior.AggressiveVehicle", []),
        ("highway_env.vehicle.uncertainty.prediction.IntervalVehicle", []),
        (f"{__name__}.MyDriver", []),
        ("their_cars.Car", ["their_cars"]),
        ("highway_env_extras.Car", ["highway_env_extras"]),
        ("highway_env.vehicle.behavior.np", ["highway_env.vehicle.behavior"]),
        ("highway_env.vehicle.behavior.np.Car", ["highway_env.vehicle.behavior.np"]),
        ("drive_risk.files.Path", ["drive_risk.files"]),
        ("drive_risk.__main__.Car", ["drive_risk.__main__"]),
    ],
)
def test_a_class_path_passes_only_as_a_known_vehicle(path, modules, tmp_path, monkeypatch):
    (tmp_path / "their_cars.py").write_text("")
    monkeypatch.syspath_prepend(tmp_path)
    assert foreign_imports(stored(other_vehicles_type=path)) == modules
    assert "their_cars" not in sys.modules


def test_nested_paths_and_bases_are_named(monkeypatch):
    assert foreign_imports(stored(lanes=[{"class_path": "roads.Lane"}], map="town.json")) == ["roads"]
    assert foreign_imports(stored("their_roads:Town-v0")) == ["their_roads"]
    assert foreign_imports(stored("highway_env:merge-v0")) == []
    spec = gymnasium.envs.registration.EnvSpec("Town-v0", "their_roads.town:Town")
    monkeypatch.setitem(gymnasium.registry, spec.id, spec)
    assert foreign_imports(stored("Town-v0")) == ["their_roads.town"]
