"""Keeps a highway-env environment's objects and the engine's tables in step."""

import math
from functools import cache
from typing import Any

import numpy as np
from highway_env import utils
from highway_env.envs.common import finite_mdp
from highway_env.road.regulation import RegulatedRoad
from highway_env.vehicle.behavior import IDMVehicle
from highway_env.vehicle.kinematics import Vehicle
from highway_env.vehicle.objects import Landmark, Obstacle

from drive_risk.sim.blueprint import Blueprint
from drive_risk.sim.changes import Unsupported, changes, first_patch, require_shipped
from drive_risk.sim.hybrid.bodies import MOVING, furnish, read_body, twin_of, watch_body, write_body
from drive_risk.sim.hybrid.scenes import Layout
from drive_risk.sim.kernels.geometry import lateral_on, s_on
from drive_risk.sim.kernels.jit import per_slot
from drive_risk.sim.kernels.locating import locate
from drive_risk.sim.kernels.scene import SLOT
from drive_risk.sim.kernels.vehicle import IDM, OBSTACLE, VEHICLE
from drive_risk.sim.records import CAR_LENGTH, CAR_WIDTH, NOBODY, Record
from drive_risk.sim.reference.tuned_driver import TunedDriver
from drive_risk.sim.snapshot import STALE, Snapshot, class_dicts
from drive_risk.sim.state import State, as_bytes, copy_of

ODD_CARS = "right of way among cars of other sizes or predictions"

ONLY = np.zeros(1, np.int64)  # the `chosen` of a mirror's one slot


class Mirror:
    """`read` brings `tables` up to date with the env's road and cars, and `write` does the reverse.

    `read` works on any highway-env environment, changes nothing in it, and costs microseconds unless
    something has changed. The rows are `road.vehicles`, then the obstacles.

    Attributes:
        bodies: the object of each row that has one. After `adopt` that is the ego's alone, until somebody
            asks the road for its vehicles.
        landmarks: the road's objects that are not solid, which the tables leave out.
        described: whether every body's `to_dict` is highway-env's own.
        altered: whether `read` has ever found a change.
    """

    def __init__(self, env: Any, places: int = 0) -> None:
        self.env, self.state = env, State(np.zeros(1, SLOT), np.zeros((1, places), VEHICLE))
        self.bodies: dict[int, Any] = {}
        self.landmarks: list[Any] = []
        self.described, self.veiled, self.altered = True, False, False
        self.layout: Any = None
        self.road: Any = None
        self._scenes: Any = None
        self._watches: dict[int, Snapshot] = {}
        self._classes = self._cast = STALE
        self._settings: Any = None
        self._driver: Any = None
        self._constants: dict[str, Any] = {}
        self._types: list[type] = []

    def __getstate__(self) -> dict[str, Any]:
        self.unveil()
        return vars(self)

    @property
    def tables(self) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        """The first four arguments of the engine's entries."""
        return self._scenes, self.state.slots, self.state.cars, ONLY

    def row_of(self, body: Any) -> int | None:
        for row, known in self.bodies.items():
            if known is body:
                return row
        return None

    def is_current(self) -> bool:
        """Whether no object has changed since the latest `read` or `write`."""
        return self._has_same_cast() and all(map(Snapshot.holds, self._watches.values()))

    def read(self, classes: bool = True) -> None:
        """Raises `Unsupported` if the engine would not go on as highway-env would.

        Without `classes`, a patch to those may pass, which is enough where no frame follows.
        """
        current = self.is_current()
        if current and (not classes or self._classes.holds()):
            return
        self.altered |= not current
        try:
            if not (self._has_same_cast() and self._classes.holds()):
                self._read_world()
            self._read_bodies([row for row, watch in self._watches.items() if not watch.holds()])
        except Unsupported:
            self._classes = self._cast = STALE
            raise

    def write(self, frames: int = 0) -> None:
        """After the engine has run for `frames` frames."""
        moving, lanes = np.frombuffer(self.state.cars[0], MOVING), self.layout.lanes
        values: Any = {row: moving.item(row) for row in self.bodies} if self.veiled else moving.tolist()
        self._watches = {row: write_body(body, values[row], lanes) for row, body in self.bodies.items()}
        if frames and isinstance(self.road, RegulatedRoad):
            self.road.steps += frames
            self.watch_cast()

    def adopt(self, road: Any, layout: Layout, stock: Blueprint, classes: Snapshot) -> None:
        """Make the episode in the tables the env's, on a new and empty road.

        `stock` is the compiled blueprint that began it, and `classes` watches all that are in use.
        """
        env, row = self.env, self.state.slots["ego"].item()
        self.bodies, self.road = {row: twin_of(stock.sample.vehicle, road)}, road
        env.road, env.controlled_vehicles = road, [self.bodies[row]]
        self.layout, self._classes, self._scenes = layout, classes, layout.scene(env)
        self._driver, self._constants = stock.driver_class, stock.driver_constants
        del road.vehicles, road.objects
        road.__class__, road._mirror, self.veiled = _veiled(road.__class__), self, True
        furnish(env.vehicle, self.state.cars[0, row], layout.lanes, self._constants)
        self.write()
        self.watch_cast()

    def unveil(self) -> None:
        """Make the objects that `adopt` has put off."""
        if self.veiled:
            road, untouched, self.veiled = self.road, self._has_same_cast(), False
            if type(road).__module__ == __name__:
                road.__class__ = type(road).__base__
            del road._mirror
            self.recast(self.bodies, overwrite=False)
            if not untouched:
                self._cast = STALE

    def recast(self, staying: dict[int, Any], overwrite: bool = True) -> None:
        """Cars have come or gone in the tables. `staying` has the objects there are, by their new rows."""
        road, rows = self.road, self.state.cars[0, : self.state.slots["count"].item()]
        fresh = {k: self._new_body(row) for k, row in enumerate(rows) if k not in staying}
        for k, body in fresh.items():
            self._watches[k] = write_body(body, rows.view(MOVING)[k].item(), self.layout.lanes)
        self.bodies = dict(sorted((staying | fresh).items()))
        for name, cls in (("vehicles", Vehicle), ("objects", Obstacle)):
            if overwrite or name not in vars(road):
                setattr(road, name, [body for body in self.bodies.values() if isinstance(body, cls)])
        self.watch_cast()

    def watch_cast(self) -> None:
        """Take the road, and who is on it, as they are now."""
        road, env = self.road, self.env
        lists = [] if self.veiled else [road.vehicles, road.objects, *map(vars, self.landmarks)]
        self._cast, self._settings = Snapshot([vars(road), *lists]), _settings_of(env)
        self._types = self._present_types()

    def _has_same_cast(self) -> bool:
        same = self._cast.holds() and self.layout.watch.holds() and self._settings == _settings_of(self.env)
        return same and self._types == self._present_types()

    def _present_types(self) -> list[type]:
        """An object's `vars` do not show that it was given another class."""
        return [*map(type, (self.road, self.layout.network, *self.layout.lanes.lanes, *self.bodies.values()))]

    def _read_world(self) -> None:
        """Read the lanes if they have changed, and find each body's row. New ones are left to be read."""
        same_classes = self._classes.holds() and self._types == self._present_types()
        self.unveil()
        road = self.env.road
        require_shipped(road, but={"__init__", "__repr__"})
        if not same_classes and (patch := first_patch([utils, finite_mdp])):
            raise Unsupported(patch)
        same = same_classes and self.layout.network is road.network and self.layout.watch.holds()
        if not same:
            self.layout = Layout(road.network)
            self.layout.check()
        self.landmarks = [body for body in road.objects if isinstance(body, Landmark) and not body.solid]
        bodies = [*road.vehicles, *(body for body in road.objects if body not in self.landmarks)]
        _check_cast(road, bodies, self.env.controlled_vehicles)
        self._arrange(bodies, keep=same)
        self.road, self._scenes = road, self.layout.scene(self.env)
        slot, period = self.state.slots[0], self._scenes["rule_period"].item()
        slot["frame"], slot["ranked"] = road.steps % period if period else 0, False
        slot["ego"] = bodies.index(self.env.vehicle) if self.env.vehicle in bodies else NOBODY
        self.state.cars["is_ego"][0, : len(bodies)] = [body is self.env.vehicle for body in bodies]
        self._classes = watch_classes(road, road.network, *set(map(type, bodies)))
        self.watch_cast()

    def _arrange(self, bodies: list[Any], keep: bool) -> None:
        """Move the rows of the bodies that are known. With `keep`, those need not be read again."""
        before, places = {id(body): row for row, body in self.bodies.items()}, {}
        for row, body in enumerate(bodies):
            if id(body) in before:
                places[row] = before[id(body)]
        self.state.make_room(len(bodies))
        rows = as_bytes(self.state.cars[0])
        kept = rows[list(places.values())]
        rows[:], rows[list(places)] = 0, kept
        watches = {row: self._watches[old] for row, old in places.items()} if keep else {}
        self._watches = {row: watches.get(row, STALE) for row in range(len(bodies))}
        self.bodies, self.state.slots["count"] = dict(enumerate(bodies)), len(bodies)
        self.described = self.described or not keep

    def _read_bodies(self, changed: list[int]) -> None:
        rows, regulated = self.state.cars[0], isinstance(self.road, RegulatedRoad)
        before = copy_of(rows)
        for row in changed:
            body = self.bodies[row]
            read_body(body, rows, row, self.layout.lanes)
            if body.road is not self.road:
                raise Unsupported(f"a {type(body).__name__} that belongs to another road")
            if regulated and isinstance(body, Vehicle) and not _is_predictable(body):
                raise Unsupported(ODD_CARS)
            self.described &= "to_dict" not in changes(body)
        _check_sharing(list(self.bodies.values()))
        if not self.veiled:
            self.state.slots["traffic"]["speed"] = _haste(list(self.bodies.values()))
        self._scenes = self.layout.scene(self.env)
        self._watches |= {row: watch_body(self.bodies[row]) for row in changed}
        _settle(*self.tables, np.array(changed, np.int64), before)

    def _new_body(self, row: Record) -> Any:
        haste = self.state.slots["traffic"]["speed"].item()
        body = twin_of(_pattern(Obstacle if row["kind"] == OBSTACLE else self._driver), self.road)
        if row["kind"] == IDM and haste != 1:
            body.__class__, body.haste = TunedDriver, haste
        furnish(body, row, self.layout.lanes, self._constants)
        return body


@per_slot
def _settle(scene: Record, slot: Record, row: Record, changed: Record, before: Record) -> None:
    """Work out what follows from the poses that were read. As in highway-env, `lane` may be out of date."""
    slot.ranked = False
    for index in changed:
        car, old = row[index], before[index]
        if old.diagonal == 0 or car.heading != old.heading:
            car.cos, car.sin = math.cos(car.heading), math.sin(car.heading)
        if old.diagonal == 0 or car.exponent != old.exponent:
            car.cache.anchor = car.cache.anchor_power = 1.0
        lane = car.lane
        locate(scene, car)
        car.lane = lane
        car.s, car.lateral = (
            s_on(scene.lanes[lane], car.x, car.y),
            lateral_on(scene.lanes[lane], car.x, car.y),
        )


def _settings_of(env: Any) -> tuple[Any, ...]:
    config = env.config
    return env.road, config["simulation_frequency"], config["policy_frequency"], *env.controlled_vehicles


def watch_classes(road: Any, network: Any, *others: type) -> Snapshot:
    """Holds until a class of the road, its lanes or `others`, or a function that they use, is patched."""
    classes = {type(road), type(network), *map(type, network.lanes_list()), *others}
    return Snapshot([*class_dicts(classes), vars(utils), vars(finite_mdp)])


def _check_cast(road: Any, bodies: list[Any], controlled: list[Any]) -> None:
    split = len(road.vehicles)
    if not all(isinstance(body, Vehicle if row < split else Obstacle) for row, body in enumerate(bodies)):
        raise Unsupported("road objects other than obstacles and landmarks")
    if len(set(map(id, bodies))) < len(bodies):
        raise Unsupported("a vehicle that is on the road twice")
    if not all(car in bodies for car in controlled):
        raise Unsupported("a controlled vehicle that is not on the road")


def _check_sharing(bodies: list[Any]) -> None:
    """highway-env changes these in place, so that one car's move would be another's too."""
    parts = [id(body.position) for body in bodies if isinstance(body, Vehicle)]
    parts += [id(body.route) for body in bodies if getattr(body, "route", None)]
    if len(set(parts)) < len(parts):
        raise Unsupported("vehicles that share a position or a route")


def _haste(bodies: list[Any]) -> float:
    found = {
        body.haste if type(body) is TunedDriver else 1.0 for body in bodies if isinstance(body, IDMVehicle)
    }
    if len(found) > 1:
        raise Unsupported("a traffic speed that only some drivers follow")
    return max(found, default=1.0)


def check_size(road: Any, driver_class: Any) -> None:
    """Refuse a class whose cars could not be read once they came onto `road`."""
    if isinstance(road, RegulatedRoad) and not _has_stock_size(driver_class):
        raise Unsupported(ODD_CARS)


def _has_stock_size(car: Any) -> bool:
    return (car.LENGTH, car.WIDTH) == (CAR_LENGTH, CAR_WIDTH)


def _is_predictable(car: Any) -> bool:
    return _has_stock_size(car) and car.prediction_type == "constant_steering"


@cache
def _pattern(cls: type) -> Any:
    return cls(None, (0.0, 0.0))


@cache
def _veiled(road_class: type) -> type:
    """The class of a road whose vehicles are yet to be made, which asking for them does."""

    def attribute(road: Any, name: str) -> Any:
        if name not in ("vehicles", "objects"):
            raise AttributeError(f"{road_class.__name__!r} object has no attribute {name!r}")
        road._mirror.unveil()
        return getattr(road, name)

    def reduce(road: Any, protocol: int) -> Any:
        road._mirror.unveil()
        return road.__reduce_ex__(protocol)

    members = {"__getattr__": attribute, "__reduce_ex__": reduce, "__module__": __name__}
    return type(road_class.__name__, (road_class,), members)
