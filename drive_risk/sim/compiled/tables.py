"""Fills the engine's SCENE from a highway-env environment's own road network and action type."""

from types import SimpleNamespace
from typing import Any

import numpy as np
from highway_env.road.regulation import RegulatedRoad
from highway_env.vehicle.objects import Obstacle

from drive_risk.sim.blueprint import Blueprint
from drive_risk.sim.compiled.controls import fill_controls
from drive_risk.sim.compiled.habits import habits_of
from drive_risk.sim.compiled.network import fill_lanes, put_route, what_network_lacks
from drive_risk.sim.kernels.scene import SCENE
from drive_risk.sim.kernels.vehicle import ROUTE
from drive_risk.sim.probe import OFFROAD_ENDINGS
from drive_risk.sim.records import CAR_LENGTH, CAR_WIDTH, Record


def what_tables_lack(road: Any) -> str | None:
    """The first thing on a highway-env `Road` that the tables cannot express, as a phrase; or None."""
    names, spare = list(road.network.lanes_dict()), np.zeros(1, ROUTE)[0]
    routes = (getattr(car, "route", None) for car in road.vehicles)
    sizes = {(car.LENGTH, car.WIDTH) for car in road.vehicles if isinstance(road, RegulatedRoad)}
    checks = {
        "objects other than obstacles": all(
            isinstance(body, Obstacle) and body.solid for body in road.objects
        ),
        "routes of so many roads, or over unknown ones": all(
            put_route(spare, route, names) for route in routes
        ),
        "right of way among cars of other sizes": sizes <= {(CAR_LENGTH, CAR_WIDTH)},
    }
    lacking = next((thing for thing, expressible in checks.items() if not expressible), None)
    return what_network_lacks(road.network) or lacking


def build_scene(blueprint: Blueprint) -> np.ndarray:
    """A SCENE array of length 1."""
    scenes = np.zeros(1, SCENE)
    scene, env, config = scenes[0], blueprint.sample, blueprint.config
    scene["dt"], scene["step_seconds"] = 1 / config["simulation_frequency"], 1 / config["policy_frequency"]
    if isinstance(env.road, RegulatedRoad):
        scene["rule_period"] = int(1 / scene["dt"] / env.road.REGULATION_FREQUENCY)
    _fill_drivers(scene["drivers"], SimpleNamespace(**blueprint.driver_constants))
    scene["ego_habits"] = habits_of(env.vehicle)
    scene["ego_collisions_only"] = blueprint.road.ego_collisions_only
    scene["strict"] = any(map(config.get, OFFROAD_ENDINGS))
    fill_controls(scene["controls"], env.action_type)
    fill_lanes(scene, env.road.network, env.road.neighbour_vehicles_connected_lanes)
    return scenes


def _fill_drivers(drivers: Record, model: Any) -> None:
    drivers["habits"], drivers["braking"] = habits_of(model), -model.COMFORT_ACC_MIN
    drivers["exponent"], drivers["exponents"] = model.DELTA, model.DELTA_RANGE
    if drivers["habits"]["linear"]:
        drivers["speed_gains"], drivers["steering_gains"] = model.ACCELERATION_RANGE, model.STEERING_RANGE
