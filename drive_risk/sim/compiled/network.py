"""A highway-env road network as the engine's lanes, and its routes as the engine's."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from highway_env.road.lane import CircularLane, SineLane, StraightLane

from drive_risk.sim.kernels.scene import GRID_CELLS, LANE_MARGIN, LANE_OVERHANG, MAX_LANES, MAX_LINKS
from drive_risk.sim.kernels.vehicle import MAX_ROUTE_LANES
from drive_risk.sim.records import Record

LaneName = tuple[str, str, Any]  # on a route, the number may be None: any lane of that road
OUTLINE_STEPS = 32


def what_network_lacks(network: Any) -> str | None:
    """The first thing in a `RoadNetwork` that the lanes cannot express, as a phrase; or None."""
    lanes = network.lanes_dict()
    odd = {
        type(lane).__name__ for lane in lanes.values() if not isinstance(lane, StraightLane | CircularLane)
    }
    if odd:
        return ", ".join(sorted(odd))
    if not 0 < len(lanes) <= MAX_LANES:
        return f"more than {MAX_LANES} lanes" if lanes else "a road without lanes"
    if max(len(_linked_lanes(network, name)) for name in lanes) >= MAX_LINKS:
        return f"more than {MAX_LINKS} lanes that meet"
    return None if all(lane.length > 0 for lane in lanes.values()) else "lanes that end before they start"


def fill_lanes(scene: Record, network: Any, connected: bool) -> None:
    """Number the lanes of a zeroed SCENE as `lanes_dict` does. `connected`: drivers look past their ends."""
    lanes = network.lanes_dict()
    names, nodes = list(lanes), list(dict.fromkeys(node for name in lanes for node in name[:2]))
    scene["lane_count"] = len(names)
    rows = scene["lanes"][: len(names)]
    for index, (row, (name, lane)) in enumerate(zip(rows, lanes.items(), strict=True)):
        _fill_shape(row, lane)
        row["position"], row["abreast"] = name[2], len(network.all_side_lanes(name))
        row["road"], row["origin"], row["end"] = index - name[2], nodes.index(name[0]), nodes.index(name[1])
        row["feeders"] = sum(network.is_connected_road(name, other) << bit for bit, other in enumerate(names))
        row["successors"] = sum(1 << names.index(successor) for successor in _successors(network, name))
        links = [(name, 0.0), *(_linked_lanes(network, name) if connected else [])]
        for place, (linked, offset) in enumerate(links):
            row["links"][place], row["link_offsets"][place] = names.index(linked), offset
            row["searched"] |= 1 << names.index(linked)
    scene["parallel"] = not any(rows[key].any() for key in ("x", "heading", "curved", "successors"))
    scene["clearance"] = min(rows["half_width"].min() + LANE_MARGIN, LANE_OVERHANG)
    boxes = np.array([_box(lane, row) for lane, row in zip(lanes.values(), rows, strict=True)])
    _fill_grid(scene["grid_x"], *boxes[:, :, 0].T)
    _fill_grid(scene["grid_y"], *boxes[:, :, 1].T)


def put_route(car: Record, route: Sequence[LaneName] | None, names: Sequence[LaneName]) -> bool:
    """Write a route into a VEHICLE or a ROUTE. Returns False if it is too long, or names no lane."""
    legs = [(start, end, position or 0) for start, end, position in route or ()]
    if len(legs) > MAX_ROUTE_LANES or not all(leg in names for leg in legs):
        return False
    car["route"][: len(legs)] = [names.index(leg) for leg in legs]
    car["route_length"], car["route_leg"] = len(legs), 0
    car["any_lane"] = sum((leg[2] is None) << bit for bit, leg in enumerate(route or ()))
    return True


def route_of(car: Record, names: Sequence[LaneName]) -> list[LaneName]:
    """The legs that a VEHICLE has left, as highway-env holds them."""
    legs = [(leg, names[car["route"][leg]]) for leg in range(car["route_leg"], car["route_length"])]
    return [(name[0], name[1], None) if int(car["any_lane"]) >> leg & 1 else name for leg, name in legs]


def _fill_shape(row: Record, lane: Any) -> None:
    row["length"], row["half_width"] = lane.length, lane.width / 2
    row["forbidden"], row["priority"] = lane.forbidden, lane.priority
    row["speed_limit"] = np.inf if lane.speed_limit is None else lane.speed_limit
    if isinstance(lane, CircularLane):
        row["heading"] = heading = lane.heading_at(0)
        (row["x"], row["y"]), row["cos"], row["sin"] = lane.center, np.cos(heading), np.sin(heading)
        row["radius"], row["turn"], row["phase"] = lane.radius, lane.direction, lane.start_phase
        row["curvature"] = lane.direction / lane.radius
        # highway-env finds a car on an arc only within half a turn of its start.
        first, last = np.array([-LANE_OVERHANG, lane.length + LANE_OVERHANG]) / lane.radius
        first, last = max(first, -np.pi), min(last, np.pi)
        middle = lane.start_phase + lane.direction * (first + last) / 2
        row["middle_cos"], row["middle_sin"] = np.cos(middle), np.sin(middle)
        row["sector_cos"] = np.cos((last - first) / 2)
    else:
        (row["x"], row["y"]), (row["cos"], row["sin"]) = lane.start, lane.direction
        row["heading"] = lane.heading
    if isinstance(lane, SineLane):
        row["amplitude"], row["pulsation"], row["phase"] = lane.amplitude, lane.pulsation, lane.phase
    row["curved"] = row["radius"] or row["amplitude"]


def _box(lane: Any, row: Record) -> tuple[np.ndarray, np.ndarray]:
    """Two corners of a box around the area within which a car overlaps the lane."""
    reach = lane.width / 2 + LANE_MARGIN
    steps = OUTLINE_STEPS if row["curved"] else 1
    samples, step = np.linspace(-LANE_OVERHANG, lane.length + LANE_OVERHANG, steps + 1, retstep=True)
    outline = np.array([lane.position(s, side) for s in samples for side in (-reach, reach)])
    bend = (row["radius"] + reach) * row["curvature"] ** 2 + abs(row["amplitude"]) * row["pulsation"] ** 2
    slack = 0.01 + bend * step**2 / 8  # the most that a curve bulges between two samples
    return outline.min(0) - slack, outline.max(0) + slack


def _fill_grid(axis: Record, lows: np.ndarray, highs: np.ndarray) -> None:
    axis["start"], axis["scale"] = lows.min(), GRID_CELLS / (highs.max() - lows.min())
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
    """Where a car may go on, unless its route names a lane: it keeps its place on a road as wide."""
    width = len(network.all_side_lanes(name))
    return [
        (name[1], target, position)
        for target, lanes in network.graph.get(name[1], {}).items()
        for position in ([name[2]] if len(lanes) == width else range(len(lanes)))
    ]
