"""Reads the controlled cars' facts from a running highway-env environment."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from drive_risk.sim.goals import at_goal, has_goal
from drive_risk.sim.kernels.safety import measure_frame, measure_start, measure_step
from drive_risk.sim.kernels.scene import SLOT
from drive_risk.sim.records import CAR, DEFAULT_LIMIT, FACTS
from drive_risk.sim.roads.road import road_of
from drive_risk.sim.state import State
from drive_risk.sim.teams import joint_facts

_READ = ("x", "y", "heading", "speed", "half_length", "half_width", "is_ego", "crashed", "doomed")
# With one of these set, highway-env ends the episode when it finds the ego off its closest lane.
OFFROAD_ENDINGS = ("offroad_terminal", "terminate_off_road")
_CORNER, _CORNER_ANGLE = 1.0, np.radians(15)  # m from both lanes, and the least angle between them


class Referee:
    """The facts of an episode that only its env's own rules can tell. Create it after each reset."""

    def __init__(self, env: Any) -> None:
        self.env, self.has_goal, self.walled = env, has_goal(type(env)), road_of(type(env)).walled
        self._junction = hasattr(env, "has_arrived")
        egos = env.controlled_vehicles
        self._exits = [_exit_of(ego, env.config) if self._junction else None for ego in egos]
        self._finished: dict[int, bool] = {}  # a car that has arrived -> whether it had left the road

    def judge(self, rows: np.ndarray, info: Mapping[str, Any]) -> np.ndarray:
        """Complete a row of FACTS for each controlled car, after the step that gave `info`, and join them."""
        env = self.env
        strict = not self.walled and any(map(env.config.get, OFFROAD_ENDINGS))
        if self.walled:
            rows["on_road"] = True
        if strict or self.has_goal:
            for index, (facts, ego) in enumerate(zip(rows, env.controlled_vehicles, strict=False)):
                if strict and not facts["contact"]:
                    facts["left_road"] |= not _on_own_lane(ego, *ego.lane.local_coordinates(ego.position))
                facts["arrived"] = at_goal(env, ego, info)
                if self._junction:
                    facts["at_exit"] = facts["arrived"]
                    facts["arrived"] &= self._exits[index] in (None, ego.lane_index[1])
                if len(rows) > 1 and (index in self._finished or facts["arrived"]):
                    facts["left_road"] = self._finished.setdefault(index, bool(facts["left_road"]))
                    facts["arrived"] = True
        return joint_facts(rows)


class Probe:
    """Watches one episode of an unwrapped highway-env environment, frame by frame, and changes nothing.

    Create it after each reset, and call `read` after each step. To take over in mid-episode, give it the
    `facts` so far, a row for each controlled car, and their `referee`.
    """

    def __init__(
        self, env: Any, *, record: bool = False, facts: Any = None, referee: Referee | None = None
    ) -> None:
        self.env, self.referee = env, referee or Referee(env)
        self.has_goal = self.referee.has_goal
        self.film: list[np.ndarray] | None = [] if record else None
        self.forces: dict[Any, tuple[float, float, int]] = {}  # vehicle -> speed, rate, frames left
        self._facts = np.zeros(len(env.controlled_vehicles), FACTS) if facts is None else facts.copy()
        for _, own, cars, row in self._viewpoints(self.cars()[0]) if facts is None else ():
            measure_start(own, cars, row)
            measure_step(own, cars, row)
        step = env.road.step
        earlier = getattr(step, "__self__", None)  # a subclass may keep its road from episode to episode
        self._step_road: Any = earlier._step_road if isinstance(earlier, Probe) else step
        env.road.step = self._step_frame

    def cars(self) -> tuple[np.ndarray, int]:
        return _car_table(self.env)

    def read(self, info: Mapping[str, Any] | None = None) -> np.ndarray:
        """The FACTS after a step, as an array of length 1. Some goals show only in the step's `info`."""
        for ego, facts, cars, row in self._viewpoints(self.cars()[0]):
            measure_step(facts, cars, row)
            facts["on_road"], facts["lane"] = ego.on_road, ego.lane_index[2]
            facts["lanes"] = len(self.env.road.network.all_side_lanes(ego.lane_index))
            _note_targets(facts, ego, self.env.road.network)
        rows = self._facts.copy()
        self._facts["braking"] = 0.0
        return self.referee.judge(rows, info or {})

    def _viewpoints(self, cars: np.ndarray) -> Iterator[tuple[Any, np.ndarray, np.ndarray, int]]:
        """Each controlled car with its FACTS, the table in which it is the ego, and its row there."""
        bodies = _bodies(self.env)
        for index, ego in enumerate(self.env.controlled_vehicles[: len(self._facts)]):
            row = bodies.index(ego)
            if index:
                cars = cars.copy()
                cars["is_ego"] = np.arange(len(cars)) == row
            yield ego, self._facts[index : index + 1], cars, row

    def _step_frame(self, dt: float) -> None:
        for vehicle, (speed, rate, frames) in self.forces.items():
            if frames:
                vehicle.action["acceleration"] = min(max((speed - vehicle.speed) / dt, -rate), rate)
                self.forces[vehicle] = (speed, rate, frames - 1)
        wrecks = {body for body in _bodies(self.env) if body.crashed or _doomed(body)}
        self._step_road(dt)
        table = self.cars()[0]
        if wrecks:
            table["wreck"] = [body in wrecks for body in _bodies(self.env)]
        for ego, facts, cars, row in self._viewpoints(table):
            measure_frame(facts, cars, row, *self._lane_facts(ego), dt)
        if self.film is not None:
            self.film.append(table)

    def _lane_facts(self, ego: Any) -> tuple[bool, float, float]:
        """Whether a car is on any lane, its heading against its own lane's, and the speed open to it."""
        s, lateral = ego.lane.local_coordinates(ego.position)
        on_road = self.referee.walled or _on_own_lane(ego, s, lateral)
        on_road = on_road or _paved(self.env.road.network.lanes_list(), ego.position)
        limit = min(
            ego.lane.speed_limit or DEFAULT_LIMIT, max(getattr(ego, "target_speeds", [ego.MAX_SPEED]))
        )
        return on_road, float(ego.heading - ego.lane.heading_at(s)), float(limit)


def state_of(env: Any) -> State:
    """One slot with the present cars of an unwrapped environment, the ego's targets and the step count."""
    cars, ego = _car_table(env)
    slots = np.zeros(1, SLOT)
    slots["count"], slots["ego"], slots["facts"]["speed"] = len(cars), ego, env.vehicle.speed
    slots["steps"] = round(env.time * env.config["policy_frequency"])
    _note_targets(slots["facts"], env.vehicle, env.road.network)
    return State(slots, cars[None])


def _bodies(env: Any) -> list[Any]:
    apart = [ego for ego in env.controlled_vehicles if ego not in env.road.vehicles]
    return env.road.vehicles + apart + [body for body in env.road.objects if body.solid]


def _car_table(env: Any) -> tuple[np.ndarray, int]:
    """The vehicles, then the solid objects, as CARs; and the row of the first controlled car."""
    bodies, ego = _bodies(env), env.vehicle
    cars = np.zeros(len(bodies), CAR)
    cars[list(_READ)] = [
        (*b.position, b.heading, b.speed, b.LENGTH / 2, b.WIDTH / 2, b is ego, b.crashed, _doomed(b))
        for b in bodies
    ]
    cars["cos"], cars["sin"] = np.cos(cars["heading"]), np.sin(cars["heading"])
    return cars, bodies.index(ego)


def _note_targets(facts: np.ndarray, ego: Any, network: Any) -> None:
    target = getattr(ego, "target_lane_index", ego.lane_index)
    facts["target_lane"] = target[2] or 0
    facts["target_offset"] = -network.get_lane(target).local_coordinates(ego.position)[1]
    facts["target_speed"] = getattr(ego, "target_speed", ego.speed)
    facts["speed_index"] = getattr(ego, "speed_index", 0)


def _on_own_lane(ego: Any, s: float, lateral: float) -> bool:
    """A lane that leads nowhere goes on past its end, where only the map stops."""
    if ego.lane_index[1] not in ego.road.network.graph:
        s = min(s, ego.lane.length)
    return bool(ego.lane.on_lane(ego.position, s, lateral))


def _exit_of(ego: Any, config: Mapping[str, Any]) -> Any:
    """By which a car is to leave a junction. A route back to its own road first leaves by another."""
    route = getattr(ego, "route", None)
    if not route:
        return config.get("destination")
    return next((end for start, end, _ in route if "il" in str(start)), route[-1][1])


def _paved(lanes: list[Any], point: np.ndarray) -> bool:
    """On any lane, or in the corner between two that meet at an angle, which highway-env's drivers cut."""
    near = [lane for lane in lanes if lane.on_lane(point, margin=_CORNER)]
    headings = np.array([lane.heading_at(lane.local_coordinates(point)[0]) for lane in near])
    at_an_angle = np.abs(np.sin(headings - headings[:, None])) > np.sin(_CORNER_ANGLE)
    return bool(at_an_angle.any()) or any(lane.on_lane(point) for lane in near)


def _doomed(body: Any) -> bool:
    """Only vehicles are pushed by impacts; a fixed object's `impact` is always an array."""
    return hasattr(body, "action") and body.impact is not None
