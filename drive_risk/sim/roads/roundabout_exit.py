"""The roundabout with an exit to reach, and traffic that can be made denser or thinner than highway-env's.

`RoundaboutExitRoad` defines it as a highway-env environment, and the kernels compute the same.
"""

from typing import Any

import numpy as np
from highway_env.envs.roundabout_env import RoundaboutEnv
from highway_env.utils import class_from_path

from drive_risk.errors import unknown_name
from drive_risk.sim.kernels.draws import below, unit
from drive_risk.sim.kernels.jit import kernel, per_slot
from drive_risk.sim.kernels.population import remove_car
from drive_risk.sim.kernels.vehicle import IDM
from drive_risk.sim.records import NOBODY, Record
from drive_risk.sim.roads.roundabout import (
    DESTINATIONS,
    DEVIATION,
    EAST,
    ENTRY_START,
    OWN,
    PLACES,
    RING,
    SOUTH,
    SPEED,
    Roundabout,
    add_driver,
    guess_cars,
    place_cars,
)

EXITS = ("exr", "nxr", "wxr", "sxr")
ARRIVALS = 0.2  # cars a second, for each unit of density above 1
LEAD_IN = 5  # places on the entries, a second apart, at which they may be at the start
FORGET_BEYOND = 100.0  # m along an exit road


class RoundaboutExitRoad(RoundaboutEnv):
    """Beside roundabout-v0's keys, the config has the ego's `destination`, and `vehicles_density`.

    Below 1, that is the chance of each of the usual cars. Above 1, more arrive on the three other entries.
    """

    road: Any

    @classmethod
    def default_config(cls) -> dict[str, Any]:
        return super().default_config() | {"duration": 20, "destination": "nxr", "vehicles_density": 1.0}

    def step(self, action: Any) -> Any:
        result, cars = super().step(action), self.road.vehicles
        cars[1:] = [car for car in cars[1:] if not self.has_arrived(car, FORGET_BEYOND)]
        self._arrive(ENTRY_START)
        return result

    def has_arrived(self, vehicle: Any, distance: float = 0.0) -> bool:
        """Whether a car is that far along any of the straight roads that lead away."""
        s, _ = vehicle.lane.local_coordinates(vehicle.position)
        return vehicle.lane_index[1] in EXITS and s >= distance

    def _rewards(self, action: Any) -> dict[str, float]:
        return super()._rewards(1)  # IDLE: a lane change costs nothing, and any type of action will do

    def _is_terminated(self) -> bool:
        return self.vehicle.crashed or self.has_arrived(self.vehicle)

    def _make_vehicles(self) -> None:
        super()._make_vehicles()
        if hasattr(self.vehicle, "route"):
            self.vehicle.plan_route_to(self.config["destination"])
        cars, density = self.road.vehicles, self.config["vehicles_density"]
        cars[1:] = [car for car in cars[1:] if self.np_random.uniform() < density]
        for place in range(LEAD_IN):
            self._arrive(ENTRY_START + SPEED * place)

    def _arrive(self, s: float) -> None:
        draws = self.np_random
        if (
            draws.uniform()
            >= ARRIVALS * (self.config["vehicles_density"] - 1) / self.config["policy_frequency"]
        ):
            return
        entry = PLACES[EAST + draws.integers(RING - EAST)]
        s, speed = s + draws.normal() * DEVIATION, SPEED + draws.normal() * DEVIATION
        driver = class_from_path(self.config["other_vehicles_type"]).make_on_lane(self.road, entry, s, speed)
        if all(np.linalg.norm(car.position - driver.position) >= SPEED for car in self.road.vehicles):
            driver.plan_route_to(draws.choice(DESTINATIONS))
            driver.randomize_behavior()
            self.road.vehicles.append(driver)


@kernel
def _arrive(scene: Record, slot: Record, row: Record, road: Record, places: int, sight: float) -> None:
    """Perhaps add a car at each of the first `places` on the entries."""
    for place in range(places):
        if unit(slot.stream) < ARRIVALS * (road.density * slot.traffic.arrival_rate - 1) * scene.step_seconds:
            entry = road.lanes[EAST + below(slot.stream, RING - EAST)]
            add_driver(scene, slot, row, road, entry, ENTRY_START + SPEED * place, NOBODY, sight)


@per_slot
def _start(scene: Record, slot: Record, row: Record, road: Record) -> None:
    place_cars(scene, slot, row, road)
    index = 1
    while index < slot.count:
        if unit(slot.stream) < road.density * slot.traffic.arrival_rate:
            index += 1
        else:
            remove_car(slot, row, index)
    _arrive(scene, slot, row, road, LEAD_IN, 0.0)


@per_slot
def _redraw(scene: Record, slot: Record, row: Record, road: Record, sight: float) -> None:
    guess_cars(scene, slot, row, road, sight)
    _arrive(scene, slot, row, road, LEAD_IN, sight)


@per_slot
def _turn_over(scene: Record, slot: Record, row: Record, road: Record) -> None:
    for index in range(slot.count - 1, 0, -1):
        car = row[index]
        if car.kind == IDM and not scene.lanes[car.lane].successors and car.s >= FORGET_BEYOND:
            remove_car(slot, row, index)
    _arrive(scene, slot, row, road, 1, 0.0)
    ego, route = row[0], road.routes[road.lanes[SOUTH], OWN]
    slot.facts.at_exit = not scene.lanes[ego.lane].successors and ego.s >= 0
    slot.facts.arrived = slot.facts.at_exit and ego.lane == route.route[route.route_length - 1]


class RoundaboutExit(Roundabout):
    env_classes, digest = (RoundaboutExitRoad,), "cd82e6e8f89fb0c8"
    ignored = (*Roundabout.ignored, "config.lane_change_reward")
    capacity, arrivals = Roundabout.capacity + LEAD_IN, 1
    start, turn_over, redraw = staticmethod(_start), staticmethod(_turn_over), staticmethod(_redraw)

    def check(self, env: Any) -> None:
        if self.config["destination"] not in EXITS:
            raise unknown_name("destination", self.config["destination"], EXITS)

    def prepare(self) -> None:
        super().prepare()
        self.settings["density"] = self.config["vehicles_density"]

    @property
    def destination(self) -> str:
        return self.config["destination"]

    def metres_ahead(self, has_goal: bool, stock: bool) -> float:
        return np.inf if has_goal or stock else 180

    def terms(self, facts: np.ndarray, actions: Any) -> dict[str, np.ndarray]:
        return super().terms(facts, np.ones(len(facts)))
