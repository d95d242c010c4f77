"""Fills the engine's SCENE from a highway-env environment's own road network and action type."""

from typing import Any

import numpy as np
from highway_env.road.lane import CircularLane, StraightLane
from highway_env.road.regulation import RegulatedRoad

from drive_risk.sim.blueprint import Blueprint
from drive_risk.sim.compiled.controls import fill_controls
from drive_risk.sim.kernels import scene as tables
from drive_risk.sim.kernels.vehicle import MAX_ROUTE_LANES
from drive_risk.sim.records import Record

LaneName = tuple[str, str, int]


def what_tables_lack(road: Any) -> str | None:
    """The first thing on a highway-env `Road` that the tables cannot express, as a phrase; or None."""
    network, lanes = road.network, road.network.lanes_dict()
    routes = [car.route for car in road.vehicles if getattr(car, "route", None)]
    links = (max(len(_linked_lanes(network, name)) + 1, len(_successors(network, name))) for name in lanes)
    odd = {type(lane).__name__ for lane in lanes.values() if type(lane) not in (StraightLane, CircularLane)}
    widths = {len(network.all_side_lanes(leg)) for route in routes for leg in route}
    checks = {
        ", ".join(sorted(odd)): not odd,
        f"more than {tables.MAX_LANES} lanes": len(lanes) <= tables.MAX_LANES,
        f"more than {tables.MAX_LINKS} lanes that meet": max(links) <= tables.MAX_LINKS,
        "forbidden lanes": not any(lane.forbidden for lane in lanes.values()),
        "lanes without a speed limit": all(lane.speed_limit is not None for lane in lanes.values()),
        "obstacles": not road.objects,
        "routes of so many roads": all(len(route) <= MAX_ROUTE_LANES for route in routes),
        "routes over roads of several lanes": widths <= {1},
    }
    return next((thing for thing, expressible in checks.items() if not expressible), None)


def build_scene(blueprint: Blueprint) -> np.ndarray:
    """A SCENE array of length 1."""
    scenes = np.zeros(1, tables.SCENE)
    scene, env, config = scenes[0], blueprint.sample, blueprint.config
    scene["dt"], scene["step_seconds"] = 1 / config["simulation_frequency"], 1 / config["policy_frequency"]
    if isinstance(env.road, RegulatedRoad):
        scene["rule_period"] = int(1 / scene["dt"] / env.road.REGULATION_FREQUENCY)
    scene["jam_gap"] = blueprint.driver_constants["DISTANCE_WANTED"]
    scene["comfortable_braking"] = -blueprint.driver_constants["COMFORT_ACC_MIN"]
    scene["ego_collisions_only"] = blueprint.road.ego_collisions_only
    fill_controls(scene["controls"], env.action_type)
    _fill_lanes(scene, env.road.network, env.road.neighbour_vehicles_connected_lanes)
    return scenes


def _fill_lanes(scene: Record, network: Any, connected: bool) -> None:
    lanes = network.lanes_dict()
    names = list(lanes)
    scene["lane_count"] = len(names)
    rows = scene["lanes"][: len(names)]
    for row, (name, lane) in zip(rows, lanes.items(), strict=True):
        _fill_shape(row, lane)
        row["position"], row["abreast"] = name[2], len(network.all_side_lanes(name))
        row["feeders"] = sum(network.is_connected_road(name, other) << bit for bit, other in enumerate(names))
        links = [(name, 0.0), *(_linked_lanes(network, name) if connected else [])]
        row["link_count"] = len(links)
        for place, (linked, offset) in enumerate(links):
            row["links"][place], row["link_offsets"][place] = names.index(linked), offset
            row["searched"] |= 1 << names.index(linked)
        successors = [names.index(successor) for successor in _successors(network, name)]
        row["successor_count"], row["successors"][: len(successors)] = len(successors), successors
    scene["parallel"] = not any(rows[key].any() for key in ("x", "heading", "radius", "successor_count"))
    outlines = [_outline(lane) for lane in lanes.values()]
    _fill_grid(scene["grid_x"], [outline[:, 0] for outline in outlines])
    _fill_grid(scene["grid_y"], [outline[:, 1] for outline in outlines])


def _fill_shape(row: Record, lane: Any) -> None:
    row["heading"] = heading = lane.heading_at(0)
    row["length"], row["half_width"] = lane.length, lane.width / 2
    row["speed_limit"], row["priority"] = lane.speed_limit, lane.priority
    if isinstance(lane, CircularLane):
        (row["x"], row["y"]), row["cos"], row["sin"] = lane.center, np.cos(heading), np.sin(heading)
        row["radius"], row["turn"], row["phase"] = lane.radius, lane.direction, lane.start_phase
        row["curvature"] = lane.direction / lane.radius
        middle = (lane.start_phase + lane.end_phase) / 2
        row["middle_cos"], row["middle_sin"] = np.cos(middle), np.sin(middle)
        row["sector_cos"] = np.cos((lane.length / 2 + tables.LANE_OVERHANG) / lane.radius)
    else:
        (row["x"], row["y"]), (row["cos"], row["sin"]) = lane.start, lane.direction


def _outline(lane: Any) -> np.ndarray:
    """Points on the border of the area within which a car overlaps the lane."""
    reach = lane.width / 2 + tables.LANE_MARGIN
    samples = np.linspace(-tables.LANE_OVERHANG, lane.length + tables.LANE_OVERHANG, 33)
    return np.array([lane.position(s, side) for s in samples for side in (-reach, reach)])


def _fill_grid(axis: Record, outlines: list[np.ndarray]) -> None:
    slack = 0.05  # m; covers the bulge of an arc between the outline's points
    lows, highs = np.array([(outline.min() - slack, outline.max() + slack) for outline in outlines]).T
    axis["start"], axis["scale"] = lows.min(), tables.GRID_CELLS / (highs.max() - lows.min())
    for index, span in enumerate(zip(lows, highs, strict=True)):
        first, last = (int((position - axis["start"]) * axis["scale"]) for position in span)
        axis["cells"][first : last + 1] |= 1 << index


def _linked_lanes(network: Any, name: LaneName) -> list[tuple[LaneName, float]]:
    """The lane of each road after, then before, this one; with the s of its start on this one."""
    start, end, position = name

    def lane_of(origin: str, target: str) -> LaneName:
        return origin, target, position if position < len(network.graph[origin][target]) else 0

    after = [lane_of(end, target) for target in network.graph.get(end, {})]
    before = [lane_of(origin, start) for origin, targets in network.graph.items() if start in targets]
    length = network.get_lane(name).length
    return [(lane, length) for lane in after] + [(lane, -network.get_lane(lane).length) for lane in before]


def _successors(network: Any, name: LaneName) -> list[LaneName]:
    """Where a car without a route may go on: it keeps its place on a road of the same width."""
    width = len(network.all_side_lanes(name))
    return [
        (name[1], target, position)
        for target, lanes in network.graph.get(name[1], {}).items()
        for position in ([name[2]] if len(lanes) == width else range(len(lanes)))
    ]
