"""A junction of four roads with priorities, which cars enter and leave all the time."""

from functools import cached_property
from itertools import pairwise, permutations
from typing import Any, ClassVar

import numpy as np
from highway_env.envs.intersection_env import (
    ConnectedLaneIntersectionEnv,
    ContinuousIntersectionEnv,
    IntersectionEnv,
)

from drive_risk.errors import InputError, unknown_name
from drive_risk.sim.kernels.actions import NO_ORDERS
from drive_risk.sim.kernels.draws import below, normal, two_of, unit
from drive_risk.sim.kernels.episodes import NO_FILM, drive
from drive_risk.sim.kernels.jit import kernel, per_slot
from drive_risk.sim.kernels.population import add_car, add_ego, is_free, randomise, remove_car
from drive_risk.sim.kernels.vehicle import MDP
from drive_risk.sim.records import CAR_LENGTH, NO_PAST, NOBODY, Record, record
from drive_risk.sim.roads.cockpit import Cockpit
from drive_risk.sim.roads.road import Columns, Info, Road, Score, least, ramp
from drive_risk.sim.roads.spans import ONE, SHARE, ZERO, Span

CORNERS, LEGS = 4, 3  # the ego comes from corner 0; a route has an entry, a way across and an exit
DESTINATIONS = ("o1", "o2", "o3")
SETTINGS = record(
    routes=("i8", (CORNERS, CORNERS, LEGS)),  # the lanes from one corner to another
    exits="i8",  # a bit for each exit lane
    destination="i8",  # a corner; NOBODY draws one
    vehicles="i8",
    spawn_probability="f8",
)
WARM_UP_SECONDS = 3  # that the traffic runs before the ego joins it
EXIT_DISTANCE = 25.0  # m along an exit road
MEASURED_TIMES = np.arange(0.5, 4.1, 0.25)  # s ahead
SPEED_LAG = 0.6  # s that the ego takes to follow its target speed

# Of the rule-based driver:
STOP_LINE = 100.0  # m along the route, where the junction begins
TIMES = np.arange(0.25, 5.1, 0.4)  # s ahead at which paths are compared
TIME_GAP = 0.6  # s that other cars must be earlier or later at any point of the ego's path
CLEARANCE = (4.5, 3.2)  # m along and across another car, from its centre to the ego's


@kernel
def _set_route(car: Record, lanes: Record, leg: int) -> None:
    car.route_length, car.route_leg = LEGS, leg
    for place in range(LEGS):
        car.route[place] = lanes[place]


@kernel
def _arrive(
    scene: Record, slot: Record, row: Record, road: Record, s: float, chance: float, sight: float
) -> None:
    """Perhaps add a car, unless its place is taken. One that is sure to come is the ego's challenger."""
    if unit(slot.stream) > chance:
        return
    origin, goal = two_of(slot.stream, CORNERS)
    challenger = chance == np.inf  # it goes straight, at a set speed
    route = road.routes[origin, (origin + 2) % CORNERS if challenger else goal]
    s = s + 5.0 + normal(slot.stream) * (0.1 if challenger else 1.0)
    speed = 8.0 + normal(slot.stream) * (0.0 if challenger else 1.0)
    if is_free(scene, slot, row, route[0], s, 15.0, sight):
        car = add_car(scene, slot, row, route[0], s, speed)
        _set_route(car, route, 0)
        randomise(scene, slot, car)


@per_slot
def _populate(scene: Record, slot: Record, row: Record, road: Record, sight: float) -> None:
    """Draw a driver for each car that was seen, with a route through its lane; then fill the entries."""
    for car in row[1 : slot.count]:
        car.target_speed = max(car.target_speed, 8.0 + normal(slot.stream))
        randomise(scene, slot, car)
        found = 0
        for origin, goal, leg in np.ndindex(CORNERS, CORNERS, LEGS):
            if road.routes[origin, goal, leg] == car.lane and origin != goal:
                found += 1
                if below(slot.stream, found) == 0:  # every route ends up equally likely
                    _set_route(car, road.routes[origin, goal], leg)
    for place in range(road.vehicles - 1):
        _arrive(scene, slot, row, road, place * (80 / (road.vehicles - 1)), 0.6, sight)


@per_slot
def _join(scene: Record, slot: Record, row: Record, road: Record) -> None:
    """After the warm-up, add a challenger and the ego, and clear the ego's surroundings."""
    _arrive(scene, slot, row, road, 60.0, np.inf, 0.0)
    route = road.routes[
        0, 1 + below(slot.stream, CORNERS - 1) if road.destination == NOBODY else road.destination
    ]
    s = 60.0 + 5.0 * (1.0 + normal(slot.stream))
    ego = add_ego(scene, slot, row, route[0], s, scene.lanes[route[0]].speed_limit)
    if ego.kind == MDP:
        _set_route(ego, route, 0)
    x, y = ego.x, ego.y
    for index in range(slot.count - 2, -1, -1):
        if (row[index].x - x) ** 2 + (row[index].y - y) ** 2 < 20**2:
            remove_car(slot, row, index)


@per_slot
def _turn_over(scene: Record, slot: Record, row: Record, road: Record) -> None:
    for index in range(slot.count - 1, -1, -1):
        car = row[index]
        if (
            road.exits >> car.lane & 1
            and car.s >= scene.lanes[car.lane].length - 4 * CAR_LENGTH
            and not car.is_ego
        ):
            remove_car(slot, row, index)
    _arrive(scene, slot, row, road, 0.0, road.spawn_probability * slot.traffic.arrival_rate, 0.0)
    ego, facts = row[slot.ego], slot.facts
    facts.at_exit = road.exits >> ego.lane & 1 and ego.s >= EXIT_DISTANCE
    facts.arrived = facts.at_exit and (
        road.destination == NOBODY or ego.lane == road.routes[0, road.destination, -1]
    )


def accept_gaps(cockpit: Cockpit) -> np.ndarray:
    """Go if, at full speed along the route, no car comes near; otherwise wait at the line.

    Past the line the ego brakes only for cars that are in its way, since stopping there invites a crash.
    """
    ego, cars, top = cockpit.ego, cockpit.cars, cockpit.speeds[-1]
    path = cockpit.road.path
    s = ((path[:, 0] - ego["x"][:, None]) ** 2 + (path[:, 1] - ego["y"][:, None]) ** 2).argmin(1)
    lag = np.maximum(top - cockpit.speed, 0)[:, None] * (1 - np.exp(-TIMES))
    points = path[np.clip(np.rint(s[:, None] + top * TIMES - lag), 0, len(path) - 1).astype(int)]

    x, y, cos, sin = (cars[name][..., None] for name in ("x", "y", "cos_h", "sin_h"))
    speed = (cars["vx"] * cars["cos_h"] + cars["vy"] * cars["sin_h"])[..., None]
    dx, dy = points[:, None, :, 0] - x, points[:, None, :, 1] - y
    along, across = dx * cos + dy * sin - speed * TIMES, dy * cos - dx * sin
    margin = CLEARANCE[0] + np.abs(speed) * TIME_GAP * cockpit.gap
    meets = (np.abs(along) < margin) & (np.abs(across) < CLEARANCE[1])
    meets &= (cockpit.present & (cars["ahead"] > -2))[..., None]

    same_way = cos * ego["cos_h"][:, None, None] + sin * ego["sin_h"][:, None, None] > 0.7
    blocked = (meets & ((speed < 2) | same_way) & (TIMES < 1.9)).any((1, 2))
    room = STOP_LINE - s
    can_stop = room > np.where(cockpit.speed > 0.7 * top, 0.7, 0.6) * cockpit.speed - 3
    approach = np.select([room > 2.1 * top, room > 0.8 * top], [top, cockpit.speeds[1]], 0.0)
    return cockpit.stay_below(np.select([blocked, meets.any((1, 2)) & can_stop], [0.0, approach], top))


class Intersection(Road):
    name, digest = "intersection", "c2a603627c14bb6f"
    env_classes = (IntersectionEnv, ContinuousIntersectionEnv, ConnectedLaneIntersectionEnv)
    chaotic = has_junction = True
    ignored = ()  # nobody changes lanes, but stored scenarios with a politeness must open
    emptying: ClassVar = {"initial_vehicle_count": 0}
    traffic_speed, arrivals = 16.0, 1
    warm_up = "_make_vehicles", WARM_UP_SECONDS
    driver_actions: ClassVar = {"FASTER"}
    drivers = (Cockpit.slowest, Cockpit.fastest, accept_gaps)
    edges: ClassVar = {
        "past_centre": (-32, -24, -19, -14, -9, -3, 3, 10),  # m along the route
        "clearance_going": (3, 5, 7.5, 11),  # m
        "closest_in": (1.25, 2.25),  # s
        "clearance_stopping": (4.5,),  # m
    }
    turn_over, redraw = staticmethod(_turn_over), staticmethod(_populate)

    def check(self, env: Any) -> None:
        if self.config["destination"] and self.config["destination"] not in env.road.network.graph:
            raise unknown_name("destination", self.config["destination"], DESTINATIONS)

    def lacking(self) -> str | None:
        goal = self.config["destination"]
        return None if goal in (None, *DESTINATIONS) else f"the destination {goal}"

    def prepare(self) -> None:
        config, network = self.config, self.blueprint.sample.road.network
        names, routes = list(network.lanes_dict()), np.zeros((CORNERS, CORNERS, LEGS))
        for origin, goal in permutations(range(CORNERS), 2):
            nodes = [f"o{origin}", *network.shortest_path(f"ir{origin}", f"o{goal}")]
            routes[origin, goal] = [names.index((*road, 0)) for road in pairwise(nodes)]
        exits = sum(name[0].startswith("il") << index for index, name in enumerate(names))
        goal, count = (
            int(config["destination"][1]) if config["destination"] else NOBODY,
            config["initial_vehicle_count"],
        )
        self.settings = np.array([(routes, exits, goal, count, config["spawn_probability"])], SETTINGS)[0]
        self.capacity = count + 2
        self.worst, self.span = self.reward_range(config["arrived_reward"])

    def start(self, scenes: Record, slots: Record, cars: Record, chosen: Record, settings: Record) -> None:
        _populate(scenes, slots, cars, chosen, settings, 0.0)
        frames = WARM_UP_SECONDS * self.config["simulation_frequency"]
        drive(scenes, slots, cars, chosen, NO_ORDERS, frames, NO_FILM, NO_PAST)
        _join(scenes, slots, cars, chosen, settings)

    def metres_ahead(self, has_goal: bool, stock: bool) -> float:
        return np.inf if has_goal or stock else 135

    def step_reward(self, ending: Span) -> Span:
        reward = self.weighted(collision=ending, high_speed=SHARE, on_road=ONE)
        return self.normalised(reward | self.weighted(arrived=ending) | ZERO, self.config["arrived_reward"])

    def judge(self, facts: np.ndarray, actions: Any) -> Score:
        config, crashed, at_exit, on_road = self.config, facts["crashed"], facts["at_exit"], facts["on_road"]
        pace = ramp(facts["speed"], config["reward_speed_range"])
        reward = float(config["collision_reward"]) * crashed + config["high_speed_reward"] * pace
        reward += config.get("on_road_reward", 0)
        reward[at_exit] = config["arrived_reward"]
        terms = {
            "collision_reward": crashed,
            "high_speed_reward": pace,
            "arrived_reward": at_exit,
            "on_road_reward": on_road,
        }
        terminated = crashed | at_exit | ~on_road if config["offroad_terminal"] else crashed | at_exit
        return Score((reward * on_road - self.worst) / self.span, terminated, terms)

    def infos(self, facts: np.ndarray, actions: list[Any], score: Score) -> list[Info]:
        infos, ended = super().infos(facts, actions, score), facts["crashed"] | facts["at_exit"]
        for info, reward, done in zip(infos, score.reward.tolist(), ended.tolist(), strict=True):
            info["agents_rewards"], info["agents_terminated"] = (reward,), (done,)
        return infos

    @cached_property
    def path(self) -> np.ndarray:
        """Points `[n, 2]` along the ego's route, about a metre apart."""
        if not self.config["destination"]:
            raise InputError("the rule-based driver and DrivingState need a fixed destination")
        lanes = map(self.blueprint.sample.road.network.get_lane, self.blueprint.sample.vehicle.route)
        return np.array([lane.position(s, 0) for lane in lanes for s in np.arange(0, lane.length)])

    def measure(self, ego: Columns, cars: Columns) -> Columns:
        """Where the ego is on its route, and how close others would come if it went on, or if it stopped."""
        path = self.path @ [1, 1j]
        marks = np.append(0, np.abs(np.diff(path)).cumsum())
        marks -= marks[np.abs(path).argmin()]
        along = marks[np.abs(ego["x"] + 1j * ego["y"] - path).argmin(-1)]
        speed = np.hypot(ego["vx"], ego["vy"])
        places, velocities = cars["x"] + 1j * cars["y"], cars["vx"] + 1j * cars["vy"]
        futures = places[:, None] + velocities[:, None] * MEASURED_TIMES[:, None]
        following = (cars["ahead"] < 0) & (cars["cos_h"] * ego["cos_h"] + cars["sin_h"] * ego["sin_h"] > 0.7)
        counted = (cars["presence"] > 0) & ~following

        def clearances(target: float) -> np.ndarray:
            lag = SPEED_LAG * -np.expm1(-MEASURED_TIMES / SPEED_LAG)
            own = np.interp(along[:, None] + target * MEASURED_TIMES + (speed - target) * lag, marks, path)
            return least(np.abs(futures - own[..., None]), counted[:, None])

        going = clearances(self.speeds.max())
        return {
            "past_centre": along,
            "clearance_going": going.min(-1),
            "closest_in": MEASURED_TIMES[going.argmin(-1)],
            "clearance_stopping": clearances(self.speeds.min()).min(-1),
        }
