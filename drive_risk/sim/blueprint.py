"""Which traffic to run: a highway-env id with its complete configuration."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any

import gymnasium
import numpy as np
from highway_env.utils import class_from_path
from highway_env.vehicle.behavior import IDMVehicle

from drive_risk.errors import InputError
from drive_risk.sim.config import find_env, step_limit
from drive_risk.sim.isolation import Isolation
from drive_risk.sim.records import TRAFFIC
from drive_risk.sim.roads.road import road_of


class Blueprint:
    """Builds highway-env environments of one kind, and answers questions about them."""

    def __init__(self, env_id: str, config: Mapping[str, Any]) -> None:
        self.spec, self.env_class = find_env(env_id)
        self.config = dict(config)
        self.road = road_of(self.env_class)(self)
        self.step_limit = step_limit(env_id, config)
        self.driver_class: Any = class_from_path(config["other_vehicles_type"])

    def __getstate__(self) -> dict[str, Any]:
        return {key: value for key, value in vars(self).items() if key != "_sample"}

    def make(self, render_mode: str | None = None, **overrides: Any) -> gymnasium.Env:
        """A new environment. Create and use it inside an `Isolation`."""
        config = _with_tuple_shapes(self.config) | overrides
        return gymnasium.make(self.spec, config=config, render_mode=render_mode, disable_env_checker=True)

    def make_sparse(self, render_mode: str | None = None) -> Any:
        """An unwrapped environment with as few cars as it allows, for its road, spaces or renderer."""
        return self.make(render_mode, **self.road.emptying).unwrapped

    @property
    def sample(self) -> Any:
        """One such environment, to be read only."""
        return self._sample[0]

    @property
    def driver_constants(self) -> dict[str, float]:
        """The driver model's class constants, as they are while this traffic runs."""
        return self._sample[1]

    @property
    def stock_traffic(self) -> np.ndarray:
        """The TRAFFIC record that changes nothing."""
        constants = self.driver_constants
        values = (constants["TIME_WANTED"], constants["COMFORT_ACC_MAX"], 1.0, constants["POLITENESS"], 1.0)
        return np.array(values, TRAFFIC)

    @property
    def chaotic(self) -> bool:
        """Whether rounding errors grow. They do in highway-env's dynamic car, whose steps are unstable."""
        return self.road.chaotic or bool(self.config["action"].get("dynamical"))

    @cached_property
    def _sample(self) -> tuple[Any, dict[str, float]]:
        with Isolation(self.driver_class):
            try:
                env = self.make_sparse()
            except (KeyError, TypeError, ValueError, AttributeError, IndexError) as error:
                raise InputError(
                    f"highway-env cannot build {self.spec.id} with this config: {_gist(error)}"
                ) from error
            model = self.driver_class if issubclass(self.driver_class, IDMVehicle) else IDMVehicle
            constants = {name: getattr(model, name) for name in dir(model) if name.isupper()}
        self.road.check(env)
        return env, constants

    def lanes(self) -> list[tuple[np.ndarray, float]]:
        """Each lane's centre line, as points `[n, 2]`, and its width."""
        return [
            (np.array([lane.position(s, 0) for s in np.linspace(0, lane.length, 33)]), lane.width_at(0))
            for lane in self.sample.road.network.lanes_list()
        ]


def _with_tuple_shapes(value: Any, key: str = "") -> Any:
    """A deep copy. TOML and JSON have only lists, but highway-env needs an image's shape as a tuple."""
    if isinstance(value, dict):
        return {name: _with_tuple_shapes(item, name) for name, item in value.items()}
    if isinstance(value, list):
        return (tuple if key == "observation_shape" else list)(map(_with_tuple_shapes, value))
    return value


def _gist(error: Exception) -> str:
    """Without the whole config, which Gymnasium appends to some errors."""
    return str(error).partition(" was raised from the environment creator")[0]
