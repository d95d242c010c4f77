"""Which traffic to run: a highway-env id with its complete configuration."""

import copy
from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any

import gymnasium
import numpy as np
from highway_env.utils import class_from_path
from highway_env.vehicle.behavior import IDMVehicle

from drive_risk.sim.config import as_given, class_defaults, plain_config, step_limit
from drive_risk.sim.config_checks import unusual_value
from drive_risk.sim.env_ids import build_env, creator_of, find_env, sets_itself_up, trying
from drive_risk.sim.isolation import Isolation
from drive_risk.sim.patches import is_shipped
from drive_risk.sim.records import TRAFFIC
from drive_risk.sim.roads.road import road_of


class Blueprint:
    """Builds highway-env environments of one kind, and answers questions about them.

    Args:
        arguments: further ones of `gymnasium.make`. A `config` among them is the one for the constructor.

    Attributes:
        unusual: a phrase for something that highway-env may run, and that the engine's tables cannot hold.
    """

    def __init__(
        self, env_id: str, config: Mapping[str, Any], arguments: Mapping[str, Any] | None = None
    ) -> None:
        spec, self.env_class = find_env(env_id)
        self.spec = replace(spec, entry_point=creator_of(spec))  # a worker cannot import the main script
        self.config, self.arguments = dict(config), dict(arguments or {})
        self.road = road_of(self.env_class)(self)
        self.step_limit = step_limit(env_id, config, self.arguments.get("max_episode_steps"))
        self.driver_class: Any = class_from_path(config["other_vehicles_type"])
        self._problem = unusual_value(config, class_defaults(self.env_class, shipped=True))
        self.unusual = self._problem and f"this config ({self._problem})"
        if self.spec.entry_point is not self.env_class:
            self.unusual = "an entry point that is a function"
        self._earlier: Any = None

    def __getstate__(self) -> dict[str, Any]:
        return {key: value for key, value in vars(self).items() if key != "_sample"} | {"_earlier": None}

    def succeed(self, earlier: Blueprint) -> None:
        """Take the sample from that of another config, so that a user's constructor does not run again."""
        self._earlier = None if is_shipped(self.env_class) else earlier.sample

    def make(self, render_mode: str | None = None, **overrides: Any) -> gymnasium.Env:
        """A new environment. Create and use it inside an `Isolation`."""
        config = self.config | overrides
        env = build_env(self.spec, as_given({"config": config} | self.arguments), render_mode)
        if sets_itself_up(self.spec) and configure(env.unwrapped, config):
            env.unwrapped.reset()
        return env

    def make_sparse(self, render_mode: str | None = None) -> Any:
        """An unwrapped environment with as few cars as it allows, for its road, spaces or renderer."""
        emptying = self.road.emptying if is_shipped(self.env_class) and not self.unusual else {}
        return self.make(render_mode, **emptying).unwrapped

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
        with Isolation(self.driver_class), trying(self.spec.id, self._problem):
            env, self._earlier = copy.copy(self._earlier), None
            if env is None:
                env = self.make_sparse()
            else:
                env.config = as_given(self.config) | {"offscreen_rendering": True}
                env.reset()
            if self._problem:  # highway-env decides whether it runs
                env.step(env.action_space.sample())
                env.reset()
            model = self.driver_class if issubclass(self.driver_class, IDMVehicle) else IDMVehicle
            return env, {name: getattr(model, name) for name in dir(model) if name.isupper()}

    def lanes(self) -> list[tuple[np.ndarray, float]]:
        """Each lane's centre line, as points `[n, 2]`, and its width."""
        return [
            (np.array([lane.position(s, 0) for s in np.linspace(0, lane.length, 33)]), lane.width_at(0))
            for lane in self.sample.road.network.lanes_list()
        ]


def configure(env: Any, config: Mapping[str, Any]) -> bool:
    """Give an unwrapped env those values of a config that it lacks. Returns whether there were any."""
    present = plain_config(env.config)
    changes = {key: value for key, value in config.items() if key not in present or present[key] != value}
    if changes.get("offscreen_rendering", False) is None:  # the env has set it from its render mode
        del changes["offscreen_rendering"]
    env.config.update(as_given(changes))
    return bool(changes)
