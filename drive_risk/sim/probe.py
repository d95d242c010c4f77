"""Reads the ego's facts from a running highway-env environment."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from drive_risk.sim.goals import at_goal, has_goal
from drive_risk.sim.kernels.safety import measure_frame, measure_start, measure_step
from drive_risk.sim.records import CAR, DEFAULT_LIMIT, FACTS
from drive_risk.sim.roads.road import road_of

_READ = ("x", "y", "heading", "speed", "half_length", "half_width", "is_ego", "crashed", "doomed")
# With one of these set, highway-env ends the episode when it finds the ego off its closest lane.
OFFROAD_ENDINGS = ("offroad_terminal", "terminate_off_road")
_CORNER, _CORNER_ANGLE = 1.0, np.radians(15)  # m from both lanes, and the least angle between them


class Probe:
    """Watches one episode of an unwrapped highway-env environment, frame by frame, and changes nothing.

    Create it after each reset, and call `read` after each step.
    """

    def __init__(self, env: Any, *, record: bool = False) -> None:
        self.env = env
        self.has_goal = has_goal(type(env))
        self.film: list[np.ndarray] | None = [] if record else None
        self.forces: dict[Any, tuple[float, float, int]] = {}  # vehicle -> speed, rate, frames left
        self._facts = np.zeros(1, FACTS)
        route = getattr(env.vehicle, "route", None)
        self._destination = route[-1][1] if route else env.config.get("destination")
        self._walled = road_of(type(env)).walled
        self._top_speed = float(max(getattr(env.vehicle, "target_speeds", [env.vehicle.MAX_SPEED])))
        cars, ego = self.cars()
        measure_start(self._facts, cars, ego)
        measure_step(self._facts, cars, ego)
        self._step_road, env.road.step = env.road.step, self._step_frame

    def cars(self) -> tuple[np.ndarray, int]:
        """The vehicles, then the solid objects, as a CAR table; and the ego's row."""
        bodies, ego = self._bodies(), self.env.vehicle
        cars = np.zeros(len(bodies), CAR)
        cars[list(_READ)] = [
            (*b.position, b.heading, b.speed, b.LENGTH / 2, b.WIDTH / 2, b is ego, b.crashed, _doomed(b))
            for b in bodies
        ]
        cars["cos"], cars["sin"] = np.cos(cars["heading"]), np.sin(cars["heading"])
        return cars, bodies.index(ego)

    def read(self, info: Mapping[str, Any] | None = None) -> np.ndarray:
        """The FACTS after a step, as an array of length 1. Some goals show only in the step's `info`."""
        ego, network = self.env.vehicle, self.env.road.network
        measure_step(self._facts, *self.cars())
        facts = self._facts.copy()
        self._facts["braking"] = 0.0
        target = getattr(ego, "target_lane_index", ego.lane_index)
        facts["on_road"] = self._walled or ego.on_road
        if any(map(self.env.config.get, OFFROAD_ENDINGS)) and not self._facts["contact"][0]:
            facts["left_road"] |= not self._on_own_lane(*ego.lane.local_coordinates(ego.position))
        facts["lane"] = ego.lane_index[2]
        facts["lanes"], facts["target_lane"] = len(network.all_side_lanes(ego.lane_index)), target[2]
        facts["target_offset"] = -network.get_lane(target).local_coordinates(ego.position)[1]
        facts["target_speed"] = getattr(ego, "target_speed", ego.speed)
        facts["speed_index"] = getattr(ego, "speed_index", 0)
        facts["arrived"] = at_goal(self.env, info or {})
        if hasattr(self.env, "has_arrived"):
            facts["at_exit"] = facts["arrived"]
            facts["arrived"] &= self._destination in (None, ego.lane_index[1])
        return facts

    def _bodies(self) -> list[Any]:
        return self.env.road.vehicles + [body for body in self.env.road.objects if body.solid]

    def _step_frame(self, dt: float) -> None:
        for vehicle, (speed, rate, frames) in self.forces.items():
            if frames:
                vehicle.action["acceleration"] = min(max((speed - vehicle.speed) / dt, -rate), rate)
                self.forces[vehicle] = (speed, rate, frames - 1)
        wrecks = [body.crashed or _doomed(body) for body in self._bodies()]
        self._step_road(dt)
        cars, ego = self.cars()
        cars["wreck"] = wrecks
        measure_frame(self._facts, cars, ego, *self._lane_facts(), dt)
        if self.film is not None:
            self.film.append(cars)

    def _lane_facts(self) -> tuple[bool, float, float]:
        """Whether the ego is on any lane, its heading against its own lane's, and the speed open to it."""
        ego = self.env.vehicle
        s, lateral = ego.lane.local_coordinates(ego.position)
        on_road = self._on_own_lane(s, lateral) or _paved(self.env.road.network.lanes_list(), ego.position)
        limit = min(ego.lane.speed_limit or DEFAULT_LIMIT, self._top_speed)
        return on_road, float(ego.heading - ego.lane.heading_at(s)), float(limit)

    def _on_own_lane(self, s: float, lateral: float) -> bool:
        """A lane that leads nowhere goes on past its end, where only the map stops."""
        ego = self.env.vehicle
        if ego.lane_index[1] not in self.env.road.network.graph:
            s = min(s, ego.lane.length)
        return self._walled or bool(ego.lane.on_lane(ego.position, s, lateral))


def _paved(lanes: list[Any], point: np.ndarray) -> bool:
    """On any lane, or in the corner between two that meet at an angle, which highway-env's drivers cut."""
    near = [lane for lane in lanes if lane.on_lane(point, margin=_CORNER)]
    headings = np.array([lane.heading_at(lane.local_coordinates(point)[0]) for lane in near])
    at_an_angle = np.abs(np.sin(headings - headings[:, None])) > np.sin(_CORNER_ANGLE)
    return bool(at_an_angle.any()) or any(lane.on_lane(point) for lane in near)


def _doomed(body: Any) -> bool:
    """Only vehicles are pushed by impacts; a fixed object's `impact` is always an array."""
    return hasattr(body, "action") and body.impact is not None
