"""What the rest of the package may ask a road, and how a road is found."""

import math
from collections.abc import Callable, Mapping
from functools import cache, cached_property
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

import numpy as np

from drive_risk.errors import InputError
from drive_risk.sim.kernels.sensors import VIEW_FEATURES
from drive_risk.sim.roads import ROADS
from drive_risk.sim.roads.cockpit import Cockpit
from drive_risk.sim.roads.spans import ZERO, Span

if TYPE_CHECKING:
    from drive_risk.sim.blueprint import Blueprint

Columns = dict[str, np.ndarray]
Info = dict[str, Any]
ONCOMING, POLITENESS = "disturbances.oncoming_speeds_up", "traffic.politeness"
ON_ROAD = "config.on_road_reward"
FIXED_DRIVERS = (
    *("config.other_vehicles_type", ONCOMING),
    *("traffic.time_gap", "traffic.acceleration", "traffic.speed", POLITENESS),
)


class Score(NamedTuple):
    """highway-env's judgement of a step, a row per slot. `terms` are the parts of the reward, by name."""

    reward: np.ndarray
    terminated: np.ndarray
    terms: Columns


class Road:
    """A road that the table lacks. The others override this; the compiled ones define what is only declared.

    The kernels take `(scenes, slots, cars, chosen, settings)`, as `per_slot` makes them, and draw in
    highway-env's order.
    """

    name: ClassVar[str | None] = None  # roads of one name have the same lanes and view
    env_classes: ClassVar[tuple[type, ...]] = ()  # their subclasses have this road too, but are not compiled
    digest: ClassVar[str | None] = None  # `support.digest_of` those classes, if they are compiled
    chaotic = False  # rounding errors grow
    has_drivers = True
    has_junction = False  # at the origin
    walled = False  # the lanes do not cover the ground that may be driven on, whose edge is a collision
    finish_lines: tuple[Any, ...] = ()  # `_is_terminated` methods that end only at a crash or at the goal
    ignored: tuple[str, ...] = ()  # scenario keys that it never reads, or has no car for
    # Config keys: those that the arrival rate scales, with its power, and those that empty the road.
    arrival_keys: ClassVar[dict[str, int]] = {"spawn_probability": 1, "vehicles_density": 1}
    emptying: ClassVar[dict[str, int]] = {}

    straight = False  # along x, which the view then measures from the ego
    traffic_speed = 40.0  # m/s that the traffic stays below
    # Scripted drivers, from a Cockpit to actions: cautious, reckless and rule-based. Then what they need.
    drivers: tuple[Any, ...] = ()
    driver_actions: ClassVar[set[str]] = {"FASTER", "LANE_LEFT"}
    # What `DrivingState` cuts into bins, and `measure(ego, cars)`, which gives an array [n] for each.
    edges: ClassVar[dict[str, tuple[float, ...]]] = {}
    measure: Any

    settings: Any = None  # a record, for the road's kernels
    capacity: int  # the most cars that `start` places
    # The env's method that lets the traffic run before the ego joins, and for how many seconds.
    warm_up: ClassVar[tuple[str, int] | None] = None
    arrivals = 0  # the most that `turn_over` adds
    ego_collisions_only = False
    start: Any  # place the ego and the cars of a new episode
    turn_over: Any = None  # after a step: cars come and go, and the facts `at_exit` and `arrived` are set
    redraw: Any  # also takes `sight`: draw the drivers of the cars that were seen, and the cars beyond
    judge: Any  # a `Score`, from FACTS and the actions

    def __init__(self, blueprint: Blueprint) -> None:
        self.blueprint, self.config = blueprint, blueprint.config

    def prepare(self) -> None:
        """Set `settings`, and whatever else the engine needs that depends on the config."""

    def check(self, env: Any) -> None:
        """Refuse a config that highway-env would run wrongly."""

    def lacking(self) -> str | None:
        """A setting that this road's kernels do not compute, as a phrase."""
        return None

    def metres_ahead(self, has_goal: bool, stock: bool) -> float:
        """From the ego's start to the nearest end of the map that it can reach without the episode ending."""
        return math.inf

    @classmethod
    def destination_of(cls, config: Mapping[str, Any]) -> Any:
        """Where a config sends the ego, if the road gives a choice."""
        return config.get("destination")

    def most_steps(self, varied_speed: bool) -> int | None:
        return self.blueprint.step_limit

    def step_reward(self, ending: Span) -> Span:
        """Bounds on highway-env's reward. `ending` spans the indicator of a crash or other ending."""
        return Span(-math.inf, math.inf)

    def infos(self, facts: np.ndarray, actions: list[Any], score: Score) -> list[Info]:
        """highway-env's `info` dicts, with `cost`."""
        rewards: list[Info] = [{} for _ in actions]
        for name, column in score.terms.items():
            for terms, value in zip(rewards, column.astype(float, copy=False).tolist()):  # noqa: B905
                terms[name] = value
        rows = zip(facts["speed"].tolist(), facts["crashed"].tolist(), actions, rewards, strict=True)
        return [
            {"speed": speed, "crashed": hit, "action": action, "rewards": terms, "cost": 1.0 if hit else 0.0}
            for speed, hit, action, terms in rows
        ]

    def weighted(self, **terms: Span) -> Span:
        return sum((span * self.config.get(f"{name}_reward", 0) for name, span in terms.items()), ZERO)

    def weigh(self, terms: Columns) -> Any:
        """The sum of the terms of highway-env's reward, each times the config's value of that name."""
        return sum(float(self.config.get(name, 0)) * term for name, term in terms.items())

    def normalised(self, reward: Span, best: float) -> Span:
        worst = self.config["collision_reward"]
        return reward.rescaled(worst, best) if self.config["normalize_reward"] else reward

    @classmethod
    def view_scale(cls) -> np.ndarray:
        along, across, speed, drift = (50.0, 4.0, 15.0, 4.0) if cls.straight else (20.0, 20.0, 8.0, 8.0)
        scales = {"x": along, "ahead": along, "y": across, "right": across, "target_offset": 4.0}
        scales |= {"vx": speed, "v_ahead": speed, "target_speed": speed, "vy": drift, "v_right": drift}
        return np.array([scales.get(feature, 1.0) for feature in VIEW_FEATURES])

    def driver(self, index: int, gap: float) -> Callable[[np.ndarray], np.ndarray]:
        """One of `drivers`, as a function of views, with its margins scaled by `gap`."""

        def drive(view: np.ndarray) -> np.ndarray:
            return self.drivers[index](Cockpit(self, view, gap))

        drive(np.zeros((1, 2, len(VIEW_FEATURES))))  # a driver that cannot drive here says so now
        return drive

    def shows_traffic(self, cars: Columns) -> Any:
        """Which cars of a view are in sight for reasons that are not the ego's own doing."""
        return True

    @cached_property
    def speeds(self) -> np.ndarray:
        """The ego's target speeds."""
        return np.asarray(self.blueprint.sample.action_type.target_speeds, float)

    def reward_range(self, best: float) -> tuple[float, float]:
        """The reward that highway-env's normalisation makes 0, and the span that it makes 1."""
        if not self.config["normalize_reward"]:
            return 0.0, 1.0
        if best == self.config["collision_reward"]:
            raise InputError("normalize_reward needs a collision_reward that differs from the best reward")
        return self.config["collision_reward"], best - self.config["collision_reward"]


@cache
def all_roads() -> list[type[Road]]:
    return [resolve_name(f"drive_risk.sim.roads.{place}") for place in ROADS]


def road_of(env_class: type) -> type[Road]:
    """The road that a highway-env class has or inherits."""
    return next((road for c in env_class.mro() for road in all_roads() if c in road.env_classes), Road)


def ramp(values: np.ndarray, limits: list[float]) -> np.ndarray:
    """0 at the first limit and before it, 1 at the second and beyond."""
    return np.minimum(np.maximum((values - limits[0]) / (limits[1] - limits[0]), 0.0), 1.0)


def least(values: np.ndarray, among: np.ndarray) -> np.ndarray:
    """The least of each row's chosen values, inf if there is none: [n, cars] -> [n]."""
    return np.where(among, values, np.inf).min(-1)


def turns(actions: Any) -> np.ndarray:
    """The actions that highway-env takes for lane changes, whatever they mean: 0 and 2."""
    first = np.reshape(actions, (len(actions), -1))[:, 0] if len(actions) else np.zeros(0)
    return (first == 0) | (first == 2)
