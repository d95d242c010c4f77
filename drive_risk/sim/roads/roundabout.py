"""A ring of two lanes with four entries, on which nobody gives way. The ego comes from the south."""

from collections.abc import Mapping
from functools import cached_property
from types import SimpleNamespace
from typing import Any, ClassVar

import numpy as np
from highway_env.envs.roundabout_env import ConnectedLaneRoundaboutEnv, RoundaboutEnv, RoundaboutGenericEnv
from highway_env.vehicle.controller import ControlledVehicle, MDPVehicle

from drive_risk.sim.compiled.network import put_route
from drive_risk.sim.config import target_speeds
from drive_risk.sim.kernels.draws import below, normal
from drive_risk.sim.kernels.jit import kernel, per_slot
from drive_risk.sim.kernels.population import add_car, add_ego, guess_lane_change, is_free, randomise
from drive_risk.sim.kernels.routes import plan_route
from drive_risk.sim.kernels.scene import MAX_LANES
from drive_risk.sim.kernels.vehicle import MDP, ROUTE
from drive_risk.sim.records import NOBODY, Record, record
from drive_risk.sim.roads.cockpit import Cockpit
from drive_risk.sim.roads.ring_forecast import PLANS, RADIUS, accept_gaps, free_times, place_on
from drive_risk.sim.roads.road import Columns, Road, Score, turns
from drive_risk.sim.roads.spans import ONE, SHARE, ZERO, Span

DESTINATIONS = ("exr", "sxr", "nxr")  # of the traffic
OWN = len(DESTINATIONS)  # the ego's
PLACES = (("ser", "ses", 0), ("eer", "ees", 0), ("ner", "nes", 0), ("wer", "wes", 0), ("we", "sx", 0))
SOUTH, EAST, NORTH, WEST, RING = range(len(PLACES))
SETTINGS = record(
    routes=(ROUTE, (MAX_LANES, OWN + 1)),  # from each lane to each destination
    lanes=("i8", len(PLACES)),
    incoming="i8",  # the first car's destination; NOBODY draws one
    density="f8",
)
PATH_START = 100.0  # m along its route, a little behind the ego
ENTRY_START, SPEED, DEVIATION = 50.0, 16.0, 2.0  # m along an entry, m/s, and the sd of both


@kernel
def add_driver(
    scene: Record, slot: Record, row: Record, road: Record, lane: int, s: float, goal: int, sight: float
) -> None:
    """Unless `sight` is negative, the place must be free, and that far from the ego."""
    s += normal(slot.stream) * DEVIATION
    speed = SPEED + normal(slot.stream) * DEVIATION
    if sight < 0 or is_free(scene, slot, row, lane, s, SPEED, sight):
        _instruct(scene, slot, add_car(scene, slot, row, lane, s, speed), road, goal)


@kernel
def _instruct(scene: Record, slot: Record, car: Record, road: Record, goal: int) -> None:
    plan_route(car, road.routes[car.lane, below(slot.stream, OWN) if goal == NOBODY else goal])
    car.changes_lanes = True
    randomise(scene, slot, car)


@kernel
def place_cars(scene: Record, slot: Record, row: Record, road: Record) -> None:
    ego = add_ego(scene, slot, row, road.lanes[SOUTH], 125.0, 8.0)
    if ego.kind == MDP:
        plan_route(ego, road.routes[ego.lane, OWN])
    ring, east = road.lanes[RING], road.lanes[EAST]
    for lane, s in ((ring + 1, 5.0), (ring, 20.0), (ring, -20.0), (east, ENTRY_START)):
        add_driver(scene, slot, row, road, lane, s, road.incoming if lane == ring + 1 else NOBODY, -1.0)


@kernel
def guess_cars(scene: Record, slot: Record, row: Record, road: Record, sight: float) -> None:
    """Any car may be going anywhere. Only the one from the east starts out of sight."""
    for car in row[1 : slot.count]:
        car.target_speed = max(car.target_speed, SPEED + normal(slot.stream) * DEVIATION)
        _instruct(scene, slot, car, road, NOBODY)
        guess_lane_change(scene, slot, car)
    s = ENTRY_START + SPEED * slot.traffic.speed * slot.steps * scene.step_seconds
    if s < scene.lanes[road.lanes[EAST]].length and slot.count < len(row):
        add_driver(scene, slot, row, road, road.lanes[EAST], s, NOBODY, sight)


@per_slot
def _start(scene: Record, slot: Record, row: Record, road: Record) -> None:
    place_cars(scene, slot, row, road)


@per_slot
def _redraw(scene: Record, slot: Record, row: Record, road: Record, sight: float) -> None:
    guess_cars(scene, slot, row, road, sight)


class Roundabout(Road):
    name, digest = "roundabout", "cd82e6e8f89fb0c8"
    env_classes: ClassVar[tuple[type, ...]] = (RoundaboutEnv, ConnectedLaneRoundaboutEnv)
    ignored: tuple[str, ...] = ("config.right_lane_reward",)
    traffic_speed, capacity = 24.0, 5
    drivers = (Cockpit.slowest, Cockpit.fastest, accept_gaps)
    edges: ClassVar = {
        "past_entry": (-16, -10, -5, 5, 20, 35),  # m along the route
        "free_going": (1, 2, 4),  # s until a car comes near
        "free_holding": (1, 2, 4),
        "free_stopping": (4,),
    }
    start, redraw = staticmethod(_start), staticmethod(_redraw)

    def prepare(self) -> None:
        config, road = self.config, self.blueprint.sample.road
        names, self.settings = list(road.network.lanes_dict()), np.zeros(1, SETTINGS)[0]
        for name, routes in zip(names, self.settings["routes"], strict=False):
            for goal, route in zip((*DESTINATIONS, self.destination), routes, strict=True):
                car: Any = SimpleNamespace(road=road, lane_index=name)
                put_route(route, ControlledVehicle.plan_route_to(car, goal).route, names)
        incoming = config["incoming_vehicle_destination"]
        self.settings["incoming"] = NOBODY if incoming is None else incoming % OWN
        self.settings["lanes"] = [names.index(place) for place in PLACES]
        self.worst, self.span = self.reward_range(config["high_speed_reward"])

    @property
    def destination(self) -> str:
        """The node at which the ego's route ends."""
        return "nxs"

    @classmethod
    def destination_of(cls, config: Mapping[str, Any]) -> Any:
        return config.get("destination", "nxr")

    def metres_ahead(self, has_goal: bool, stock: bool) -> float:
        """The generic one has what its own 17 s reach, the last of them on an empty exit."""
        return 272 if issubclass(self.blueprint.env_class, RoundaboutGenericEnv) else 220

    def step_reward(self, ending: Span) -> Span:
        # The pace is counted in three speeds, however many there are.
        pace = Span(0, (len(target_speeds(self.config)) - 1) / 2)
        reward = self.weighted(collision=ending, high_speed=pace, lane_change=SHARE, on_road=ONE)
        return self.normalised(reward, self.config["high_speed_reward"]) | ZERO

    def terms(self, facts: np.ndarray, actions: Any) -> dict[str, np.ndarray]:
        notch = facts["speed_index"]
        if self.config["action"]["type"] != "DiscreteMetaAction":
            notch = MDPVehicle.speed_to_index_default(facts["speed"])
        return {
            "collision_reward": facts["crashed"],
            "high_speed_reward": notch / 2,
            "lane_change_reward": turns(actions),
            "on_road_reward": facts["on_road"],
        }

    def judge(self, facts: np.ndarray, actions: Any) -> Score:
        terms = self.terms(facts, actions)
        reward = (self.weigh(terms) - self.worst) / self.span
        return Score(reward * facts["on_road"], facts["crashed"] | facts["at_exit"], terms)

    @cached_property
    def paths(self) -> list[np.ndarray]:
        """Complex points a metre apart along the ego's route and exit: by the inner lane, and the outer."""
        graph, route, paths = (
            self.blueprint.sample.road.network.graph,
            self.blueprint.sample.vehicle.route,
            [],
        )
        roads = [*(graph[start][end] for start, end, _ in route), *graph.get(route[-1][1], {}).values()]
        for lanes in ([road[side] for road in roads] for side in (0, -1)):
            points = [complex(*lane.position(s, 0)) for lane in lanes for s in np.arange(1, lane.length - 1)]
            marks = np.append(0, np.abs(np.diff(points)).cumsum())
            paths.append(np.interp(np.arange(PATH_START, marks[-1]), marks, points).astype(np.complex64))
        return paths

    def measure(self, ego: Columns, cars: Columns) -> Columns:
        """Where the ego is on its route, and how long it stays clear at rising, held or falling speed."""
        path = self.paths[-1]
        free, _ = free_times(ego, cars, path, self.speeds, 1.0)
        going, holding, stopping = free[:, PLANS[:, 0] == PLANS[:, 1]].T
        return {
            "past_entry": place_on(path, ego)[:, 0] - (np.abs(path) < RADIUS + 0.5).argmax(),
            "free_going": going,
            "free_holding": holding,
            "free_stopping": stopping,
        }
