from highway_env.vehicle.behavior import IDMVehicle

from drive_risk.envs.scenario import load_scenario
from drive_risk.sim.hybrid.backend import what_hybrid_lacks


class Truck(IDMVehicle):
    LENGTH = 8.0


def test_trucks_at_a_junction_are_noticed_even_if_the_sample_has_none():
    blueprint = load_scenario("intersection-v0", {"other_vehicles_type": f"{__name__}.Truck"}).blueprint()
    blueprint.sample.road.vehicles[:] = blueprint.sample.controlled_vehicles
    assert "other sizes" in what_hybrid_lacks(blueprint)
