"""Fills the engine's SCENE from a highway-env environment's own road network, action and observation."""

from itertools import pairwise
from typing import Any

import numpy as np
from highway_env.envs.common.observation import KinematicObservation
from highway_env.envs.highway_env import HighwayEnvFast
from highway_env.road.lane import CircularLane
from highway_env.road.regulation import RegulatedRoad

from drive_risk.sim.blueprint import Blueprint
from drive_risk.sim.compiled.support import LAYOUTS
from drive_risk.sim.kernels import scene as tables
from drive_risk.sim.records import NOBODY, Record

LaneName = tuple[str, str, int]


def build_scene(blueprint: Blueprint, observe: bool) -> np.ndarray:
    """A SCENE array of length 1. Without `observe`, the engine skips the stock observation."""
    scenes = np.zeros(1, tables.SCENE)
    scene, env, config = scenes[0], blueprint.sample, blueprint.config
    _fill_rules(scene, blueprint)
    _fill_lanes(scene, env.road.network, config["neighbour_vehicles_connected_lanes"])
    if scene["layout"] == tables.INTERSECTION:
        _fill_junction(scene, env.road.network, config["destination"])
    if observe and isinstance(env.observation_type, KinematicObservation):
        _fill_kinematics(scene["observation"], env.observation_type)
    elif observe:
        scene["observation"]["kind"] = tables.TTC_GRID
        scene["observation"]["cells"] = env.observation_space.shape[-1]
        _fill_connections(scene, env.road.network)
    return scenes


def _fill_rules(scene: Record, blueprint: Blueprint) -> None:
    config, env = blueprint.config, blueprint.sample
    scene["layout"] = LAYOUTS[blueprint.env_class]
    scene["frequency"] = frequency = config["simulation_frequency"]
    scene["dt"], scene["step_seconds"] = 1 / frequency, 1 / config["policy_frequency"]
    scene["frames"] = frequency // config["policy_frequency"]
    if isinstance(env.road, RegulatedRoad):
        scene["rule_period"] = int(1 / scene["dt"] / env.road.REGULATION_FREQUENCY)
    scene["jam_gap"] = blueprint.driver_constants["DISTANCE_WANTED"]
    scene["comfortable_braking"] = -blueprint.driver_constants["COMFORT_ACC_MIN"]
    scene["ego_collisions_only"] = isinstance(env, HighwayEnvFast)
    scene["speed_count"] = count = len(env.action_type.target_speeds)
    scene["target_speeds"][:count] = env.action_type.target_speeds
    counts = ("vehicles_count", "initial_vehicle_count", "slow_vehicles")
    scene["vehicles"] = sum(config.get(key, 0) for key in counts)
    scene["ego_lane"] = NOBODY if config.get("initial_lane_id") is None else config["initial_lane_id"]
    scene["density"] = config.get("vehicles_density", 0)
    for key in ("ego_spacing", "spawn_probability", "oncoming_gap"):
        scene[key] = config.get(key, 0)


def _fill_lanes(scene: Record, network: Any, connected: bool) -> None:
    lanes = network.lanes_dict()
    names = list(lanes)
    scene["lane_count"] = len(names)
    rows = scene["lanes"][: len(names)]
    for row, (name, lane) in zip(rows, lanes.items(), strict=True):
        _fill_shape(row, lane)
        row["position"], row["abreast"] = name[2], len(network.all_side_lanes(name))
        row["is_exit"] = name[0].startswith("il")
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


def _fill_junction(scene: Record, network: Any, destination: str | None) -> None:
    names = list(network.lanes_dict())
    scene["destination"] = int(destination[1]) if destination else NOBODY
    scene["lanes"]["is_goal"][: len(names)] = [destination in (None, name[1]) for name in names]
    for origin in range(tables.CORNERS):
        entry = (f"o{origin}", f"ir{origin}", 0)
        scene["entries"][origin] = names.index(entry)
        for goal in set(range(tables.CORNERS)) - {origin}:
            legs = [entry, *((*road, 0) for road in pairwise(network.shortest_path(entry[1], f"o{goal}")))]
            route, last = scene["routes"][origin * tables.CORNERS + goal], network.get_lane(legs[-1])
            route["length"], route["lanes"][: len(legs)] = len(legs), [names.index(leg) for leg in legs]
            route["end_x"], route["end_y"] = last.position(last.length, 0)


def _fill_connections(scene: Record, network: Any) -> None:
    """Which cars the time-to-collision grid shows, for each lane of the ego and each leg of its routes."""
    names = list(network.lanes_dict())

    def masks(route: list[LaneName]) -> list[int]:
        linked = ([network.is_connected_road(own, other, route, depth=3) for other in names] for own in names)
        return [sum(bit << index for index, bit in enumerate(bits)) for bits in linked]

    scene["connected"][: len(names)] = masks([])
    for route in scene["routes"][: tables.CORNERS]:
        legs = [names[lane] for lane in route["lanes"][: route["length"]]]
        for leg in range(len(legs) + 1 if legs else 0):
            route["connected"][leg, : len(names)] = masks(legs[leg:])


def _fill_kinematics(options: Record, observer: Any) -> None:
    options["kind"], options["rows"] = tables.KINEMATICS, observer.vehicles_count
    options["absolute"], options["clip"] = observer.absolute, observer.clip
    options["sorted"], options["shuffled"] = observer.order == "sorted", observer.order == "shuffled"
    options["see_behind"], options["intentions"] = observer.see_behind, observer.observe_intentions
    options["details"] = not {"cos_d", "sin_d", "ang_off"}.isdisjoint(observer.features)
    options["column_count"] = len(observer.features)
    ranges = observer.features_range if observer.normalize else {}
    for column, feature in zip(options["columns"], observer.features, strict=False):
        column["feature"] = tables.KINEMATICS_FEATURES.index(feature)
        if feature in ranges:
            low, high = ranges[feature]
            column["scaled"], column["low"], column["scale"] = True, low, 2 / (high - low)
