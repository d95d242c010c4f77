"""The engine's own reset, for a class that starts its episodes as a compiled one does."""

from contextlib import suppress
from copy import deepcopy
from typing import Any, Self
from weakref import WeakKeyDictionary

import numpy as np
from highway_env.vehicle.objects import Obstacle

from drive_risk.errors import InputError
from drive_risk.sim.blueprint import Blueprint
from drive_risk.sim.changes import changes
from drive_risk.sim.compiled.support import what_is_lacking
from drive_risk.sim.compiled.tables import build_scene
from drive_risk.sim.config import plain_config
from drive_risk.sim.env_ids import find_env
from drive_risk.sim.hybrid.mirror import Mirror, watch_classes
from drive_risk.sim.hybrid.scenes import Layout
from drive_risk.sim.isolation import Isolation
from drive_risk.sim.kernels.episodes import clear
from drive_risk.sim.patches import is_shipped
from drive_risk.sim.roads import ROADS
from drive_risk.sim.snapshot import STALE
from drive_risk.sim.state import lent_stream

# An env's members that have no hand in placing its cars.
_AFTERWARDS = {
    *("__init__", "default_config", "configure", "reset", "step", "render", "close", "update_metadata"),
    *("_reward", "_rewards", "_agent_reward", "_agent_rewards", "_info", "get_available_actions"),
    *("_is_terminated", "_is_truncated", "_agent_is_terminal", "_is_success", "has_arrived"),
    *("_clear_vehicles", "_automatic_rendering", "PERCEPTION_DISTANCE"),
}
_starts: WeakKeyDictionary[Blueprint, Start | None] = WeakKeyDictionary()


class Start:
    """Places the cars of a compiled blueprint, and makes objects of them. Many envs may share one."""

    def __init__(self, stock: Blueprint, trusted: bool = True) -> None:
        """`trusted`: highway-env's classes are, at present, those that the engine mirrors."""
        stock.road.prepare()
        self._stock, self._scenes, self.classes = stock, build_scene(stock), STALE
        if trusted:
            road, bodies = stock.sample.road, (type(stock.sample.vehicle), stock.driver_class, Obstacle)
            with Isolation(stock.driver_class):
                stock.make_sparse()  # which may set its drivers' constants
                self.classes = watch_classes(road, road.network, *bodies)

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return self

    def fits(self, config: dict[str, Any]) -> bool:
        """Whether a plain config differs from this one in nothing that could matter."""
        stock = self._stock.config
        return all(
            config.get(key) == stock[key] for key in stock.keys() - {"observation", "offscreen_rendering"}
        )

    def is_open_to(self, env: Any) -> bool:
        """Whether nothing has been changed that has a hand in placing the env's cars."""
        untouched = self.classes.holds() and changes(env) <= _AFTERWARDS and not changes(env.action_type)
        return untouched and type(env.np_random.bit_generator) is np.random.PCG64

    def new_layout(self) -> Layout:
        return Layout(deepcopy(self._stock.sample.road.network))

    def place(self, env: Any) -> Mirror:
        """Tables with a new episode, drawn from the env's stream."""
        road = self._stock.road
        mirror = Mirror(env, road.capacity)
        tables = self._scenes, *mirror.tables[1:]
        mirror.state.slots["traffic"] = self._stock.stock_traffic
        with lent_stream(env.np_random, mirror.state.slots):
            clear(*tables)
            road.start(*tables, road.settings)
        return mirror

    def adopt(self, mirror: Mirror, layout: Layout, step: Any) -> None:
        """Give the mirror's env the road and the cars of its tables. `step` replaces the road's own."""
        sample = self._stock.sample
        road: Any = object.__new__(type(sample.road))
        vars(road).update(
            vars(sample.road), network=layout.network, np_random=mirror.env.np_random, step=step
        )
        mirror.adopt(road, layout, self._stock, self.classes)


def start_of(blueprint: Blueprint) -> Start | None:
    """That of the nearest compiled class that the blueprint's inherits from, if it compiles the config."""
    if blueprint not in _starts:
        ids = {find_env(env_id)[1]: env_id for ids in ROADS.values() for env_id in ids}
        env_id = ids.get(next(filter(is_shipped, blueprint.env_class.mro())))
        _starts[blueprint] = None
        if env_id and not blueprint.unusual:
            defaults = plain_config(find_env(env_id)[1].default_config())
            config = {key: blueprint.config.get(key, value) for key, value in defaults.items()}
            stock = Blueprint(env_id, config | {"observation": {"type": "Kinematics"}})
            with suppress(InputError):  # the config may need the subclass
                _starts[blueprint] = None if what_is_lacking(stock) else Start(stock)
    return _starts[blueprint]
