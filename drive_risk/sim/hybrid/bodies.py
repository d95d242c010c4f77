"""Turns one of highway-env's vehicles or obstacles into the engine's VEHICLE, and back."""

import math
from array import array
from collections import deque
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from highway_env.vehicle.behavior import IDMVehicle
from highway_env.vehicle.controller import ControlledVehicle, MDPVehicle
from highway_env.vehicle.dynamics import BicycleVehicle
from highway_env.vehicle.kinematics import Vehicle
from highway_env.vehicle.objects import Obstacle

from drive_risk.sim.changes import Unsupported, require_shipped
from drive_risk.sim.compiled.habits import CONSTANTS, HONOURED_CONSTANTS, habits_of
from drive_risk.sim.compiled.network import LaneName, put_route, route_of
from drive_risk.sim.kernels.vehicle import (
    CONTROLLED,
    DYNAMIC,
    IDM,
    KINEMATIC,
    MDP,
    OBSTACLE,
    TOP_SPEED,
    VEHICLE,
)
from drive_risk.sim.records import Record
from drive_risk.sim.reference.tuned_driver import TunedDriver
from drive_risk.sim.snapshot import Snapshot

_KINDS = (
    *((IDMVehicle, IDM), (MDPVehicle, MDP), (ControlledVehicle, CONTROLLED)),
    *((BicycleVehicle, DYNAMIC), (Vehicle, KINEMATIC), (Obstacle, OBSTACLE)),
)
# Members that the frame loop never uses, or whose values are read into the tables.
_MAY_CHANGE = HONOURED_CONSTANTS | {
    *("LENGTH", "WIDTH", "MIN_SPEED", "MAX_SPEED", "HISTORY_SIZE", "DELTA_SPEED"),
    *("DEFAULT_INITIAL_SPEEDS", "DEFAULT_TARGET_SPEEDS", "__init__", "__str__", "__repr__"),
    *("create_random", "create_from", "make_on_lane", "randomize_behavior", "plan_route_to", "to_dict"),
}

# What a frame changes. A view of the rows with this dtype gives it as tuples, in one call.
_MOVING = (
    *("x", "y", "heading", "speed", "crashed", "doomed", "push_x", "push_y", "lane", "kind", "acceleration"),
    *("slip", "steering", "lateral_speed", "yaw_rate", "target_lane", "target_speed", "speed_index"),
    *("timer", "yielding", "route_leg", "route_length"),
)
MOVING = VEHICLE[list(_MOVING)]
_SETTLED = ("half_length", "half_width", "diagonal", "unchecked", "intangible", "min_speed", "max_speed")
READ = VEHICLE[[*_MOVING, *_SETTLED, "changes_lanes", "exponent", "habits"]]


class Lanes(NamedTuple):
    """A network's lanes, in the engine's order."""

    names: list[LaneName]
    lanes: list[Any]
    numbers: dict[LaneName, int]


def kind_of(body: Any) -> int:
    """Raises `Unsupported` if the engine would not move the body as its class does."""
    bases = [(cls, kind) for cls, kind in _KINDS if isinstance(body, cls)]
    if not bases or not all(issubclass(bases[0][0], cls) for cls, _ in bases):
        raise Unsupported(type(body).__name__)
    require_shipped(body, but=_MAY_CHANGE | {"acceleration"} if type(body) is TunedDriver else _MAY_CHANGE)
    return bases[0][1]


def read_body(body: Any, rows: np.ndarray, index: int, lanes: Lanes) -> None:
    """Fill `rows[index]`, but for what follows from the pose. A disturbance goes on."""
    try:
        rows.view(READ)[index] = _fields(body, kind_of(body), lanes)
    except (AttributeError, KeyError, TypeError, ValueError, OverflowError) as error:
        raise Unsupported(f"this {type(body).__name__} ({error!r})") from error
    route = getattr(body, "route", None)
    if route and not (isinstance(body, ControlledVehicle) and put_route(rows[index], route, lanes.names)):
        raise Unsupported("routes of so many roads, or over unknown ones")


def _fields(body: Any, kind: int, lanes: Lanes) -> tuple[Any, ...]:
    lane, position, fixed = lanes.numbers[body.lane_index], body.position, kind == OBSTACLE
    if not body.solid or body.lane is not lanes.lanes[lane] or position.dtype != np.float64:
        raise ValueError("it is not solid, not on its lane_index, or has a position of another type")
    impact, action = (None, {}) if fixed else (body.impact, body.action)
    steering, target = action.get("steering", 0.0), (lane, 0.0)
    if kind <= MDP:
        target = lanes.numbers[body.target_lane_index], float(body.target_speed)
    return (
        *(*position.tolist(), float(body.heading), float(body.speed), body.crashed, impact is not None),
        *((0.0, 0.0) if impact is None else impact),
        *(lane, kind, 0.0 if fixed else action["acceleration"]),
        *(math.sin(math.atan(math.tan(steering) / 2)), steering),
        *((body.lateral_speed, body.yaw_rate) if kind == DYNAMIC else (0.0, 0.0)),
        *(*target, body.speed_index if kind == MDP else 0, body.timer if kind == IDM else 0.0),
        *(kind < MDP and getattr(body, "is_yielding", False), 0, 0),
        *(body.LENGTH / 2, body.WIDTH / 2, body.diagonal, not body.check_collisions, not body.collidable),
        *((-math.inf, math.inf) if fixed else (body.MIN_SPEED, body.MAX_SPEED)),
        *((body.enable_lane_change, body.DELTA) if kind == IDM else (False, 4.0)),
        habits_of(body),
    )


def write_body(body: Any, moving: tuple[Any, ...], lanes: Lanes) -> Snapshot:
    """Give the body the MOVING fields of its row, in the way that its own `act` and `step` would have."""
    x, y, heading, speed, crashed, doomed, push_x, push_y, lane, kind, acceleration, slip, *rest = moving
    steering, lateral_speed, yaw_rate, target, target_speed, speed_index, timer, yielding, leg, legs = rest
    own = vars(body)
    own["crashed"] = crashed
    if kind == OBSTACLE:
        return watch_body(body)
    if kind == DYNAMIC:
        own["position"], own["lateral_speed"], own["yaw_rate"] = np.empty(2), lateral_speed, yaw_rate
    position = own["position"]
    position[0], position[1], own["heading"], own["speed"] = x, y, np.float64(heading), speed
    own["impact"] = np.array([push_x, push_y]) if doomed else None
    own["lane_index"], own["lane"] = lanes.names[lane], lanes.lanes[lane]
    if kind > MDP:
        own["action"].update(steering=steering, acceleration=acceleration)
        return watch_body(body)
    own["action"] = {"steering": math.atan(2 * math.tan(math.asin(slip))), "acceleration": acceleration}
    own["target_lane_index"], own["target_speed"] = lanes.names[target], target_speed
    if route := own["route"]:
        del route[: len(route) - (legs - leg)]
    if kind == MDP:
        own["speed_index"] = speed_index
    elif yielding != own.get("is_yielding", False):
        own.update(is_yielding=yielding, yield_timer=0, color=None)
        if not yielding:
            del own["color"]
    if kind == IDM:
        own["timer"] = timer
    return watch_body(body)


def watch_body(body: Any) -> Snapshot:
    own = vars(body)
    position, action, route = own["position"], own.get("action"), own.get("route")
    live = [own, memoryview(position), action, route]
    kept = [own.copy(), array("d", position.tolist()), action and action.copy(), route and route.copy()]
    if route == []:
        kept[-1] = []
    for name in ("ACCELERATION_PARAMETERS", "STEERING_PARAMETERS", "target_speeds"):
        if name in own:
            values = own[name]
            live.append(values if type(values) is list else memoryview(values))
            kept.append(values.copy() if type(values) is list else memoryview(values.copy()))
    return Snapshot(live, kept)


def twin_of(body: Any, road: Any) -> Any:
    """A new body like this one, which shares nothing with it that a frame changes."""
    twin = object.__new__(type(body))
    own = vars(twin)
    own.update(vars(body), road=road, position=body.position.copy())
    if isinstance(body, Vehicle):
        own.update(action=body.action.copy(), log=[], history=deque(maxlen=body.HISTORY_SIZE))
    if "target_speeds" in own:
        own["target_speeds"] = body.target_speeds.copy()
    return twin


def furnish(body: Any, row: Record, lanes: Lanes, constants: Mapping[str, Any]) -> None:
    """Give a new body what the engine has chosen for it, and that no frame changes.

    What is still as in its drivers' `constants` is left to the class, which may be patched.
    """
    own, kind, lane = vars(body), row["kind"], row["lane"]
    own["check_collisions"] = not row["unchecked"]
    if kind == OBSTACLE:
        own.update(position=np.array([row["x"], row["y"]]), heading=row["heading"])
        own.update(lane_index=lanes.names[lane], lane=lanes.lanes[lane])
    elif kind <= MDP:
        own["route"] = route_of(row, lanes.names) if row["route_length"] else None
    elif (row["min_speed"], row["max_speed"]) != (-TOP_SPEED, TOP_SPEED):
        own.update(MIN_SPEED=float(row["min_speed"]), MAX_SPEED=float(row["max_speed"]))
    if kind == IDM:
        own["enable_lane_change"] = bool(row["changes_lanes"])
        for name, value in _constants_of(row).items():
            if value != np.asarray(constants[name]).tolist():
                own[name] = value
        if row["habits"]["linear"]:
            own["data"] = {}


def _constants_of(row: Record) -> dict[str, Any]:
    """A driver's, under highway-env's names."""
    habits, found = dict(zip(row["habits"].dtype.names, row["habits"].item(), strict=True)), {}
    if habits["linear"]:
        gains = [habits.pop(f"{name}_gain") for name in ("speed", "closing", "gap", "heading", "lateral")]
        found = {"ACCELERATION_PARAMETERS": gains[:3], "STEERING_PARAMETERS": gains[3:]}
    found |= {name: habits[field] for field, name in CONSTANTS.items() if field in habits}
    return found | {"DELTA": float(row["exponent"])}


def remember(vehicles: Sequence[Any], film: Sequence[np.ndarray]) -> None:
    """Add tables of cars, one a frame, to the vehicles' `history`, from which trajectories are drawn."""
    for cars in film[-Vehicle.HISTORY_SIZE :]:
        for vehicle, (x, y, heading, speed) in zip(vehicles, cars[_POSE].tolist(), strict=False):
            ghost = twin_of(vehicle, vehicle.road)
            vars(ghost).update(position=np.array([x, y]), heading=heading, speed=speed, crashed=False)
            if isinstance(vehicle, ControlledVehicle):  # whose `create_from` keeps no colour
                vars(ghost).pop("color", None)
            ghost.action = {"steering": 0, "acceleration": 0}
            vehicle.history.appendleft(ghost)


_POSE = ["x", "y", "heading", "speed"]
