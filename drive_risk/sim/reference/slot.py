"""One highway-env environment, run as it is."""

import copyreg
from copy import deepcopy
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces
from highway_env.envs.common.graphics import EnvViewer
from highway_env.utils import get_class_path

from drive_risk.errors import InputError
from drive_risk.sim.blueprint import Blueprint, configure
from drive_risk.sim.isolation import Isolation
from drive_risk.sim.probe import Probe
from drive_risk.sim.reference.tuned_driver import TunedDriver


class Report(NamedTuple):
    """The first five are what the env returned."""

    obs: Any
    reward: Any
    terminated: Any
    truncated: Any
    info: dict[str, Any]
    facts: np.ndarray
    cars: np.ndarray
    ego: int
    film: list[np.ndarray]
    lacking: str | None = None  # why the engine has left this episode to highway-env


class Slot:
    def __init__(self, blueprint: Blueprint, render_mode: str | None) -> None:
        self._blueprint, self._render_mode = blueprint, render_mode or "rgb_array"
        self._isolation = Isolation(blueprint.driver_class, TunedDriver, render_mode=render_mode)
        self._untuned: dict[str, Any] = {}
        self._options: dict[str, Any] | None = None  # of the next reset
        with self._isolation:
            self.env = blueprint.make(self._render_mode)

    def reconfigure(self, blueprint: Blueprint) -> None:
        """The same env goes on, with another config from its next reset."""
        before, core = self._blueprint.config, self.highway_env()
        core.config.update(self._untuned)
        self._blueprint, self._untuned = blueprint, {}
        self._isolation = Isolation(blueprint.driver_class, TunedDriver, render_mode=self._render_mode)
        configure(core, {key: new for key, new in blueprint.config.items() if before.get(key, core) != new})

    def set_options(self, options: dict[str, Any]) -> None:
        self._options = options

    def tune(self, traffic: Any, tuned: bool) -> None:
        """Set the config for a TRAFFIC record; `tuned` says that it differs from the stock one."""
        config, changes = self.highway_env().config, {}
        config.update(self._untuned)
        if tuned:
            rate, powers = float(traffic["arrival_rate"]), self._blueprint.road.arrival_keys
            changes = {key: config[key] * rate**power for key, power in powers.items() if key in config}
            changes["other_vehicles_type"] = get_class_path(TunedDriver)
        self._traffic, self._untuned = traffic, {key: config[key] for key in changes}
        config.update(changes)

    def reset(self, seed: int | None, traffic: Any, tuned: bool) -> Report:
        self.tune(traffic, tuned)
        options, self._options = self._options, None
        with self._isolation:
            TunedDriver.traffic = traffic
            obs, info = self.env.reset(seed=seed, **{"options": options} if options else {})
            self._begin()
            return self._report(obs, 0.0, False, False, info)

    def step(self, action: Any, force: Any) -> Report:
        core: Any = self.env.unwrapped
        if force is not None and force["frames"] and force["car"] < len(core.road.vehicles):
            self.probe.forces[core.road.vehicles[force["car"]]] = force[["speed", "rate", "frames"]].item()
        with self._isolation.constants:
            TunedDriver.traffic = self._traffic
            return self._report(*self.env.step(self.prepare_step(action)))

    def prepare_step(self, action: Any) -> Any:
        """The action as the env takes it. Frames between steps are drawn only for a window or a video."""
        core: Any = self.env.unwrapped
        if core.render_mode != "human" and core._record_video_wrapper is None:
            core.enable_auto_render = False
        return tuple(action) if isinstance(self.env.action_space, spaces.Tuple) else action

    def highway_env(self) -> Any:
        return self.env.unwrapped

    def visit(self, function: Any, *arguments: Any) -> Any:
        """`function(the unwrapped env, *arguments)`, in whichever process the slot is."""
        with self._isolation:
            return function(self.highway_env(), *arguments)

    def copy(self) -> Slot:
        try:
            return deepcopy(self, {id(self._blueprint): self._blueprint})
        except TypeError as error:
            raise InputError(f"this {self._blueprint.spec.id} cannot be copied: {error}") from error

    def render(self) -> Any:
        with self._isolation:
            return self.env.render()

    def close(self) -> None:
        self.env.close()

    def _begin(self) -> None:
        self.probe = Probe(self.env.unwrapped, record=True)

    def _report(self, obs: Any, reward: Any, terminated: Any, truncated: Any, info: dict[str, Any]) -> Report:
        cars, ego = self.probe.cars()
        film, self.probe.film = self.probe.film or [], []
        facts = self.probe.read(info)
        return Report(deepcopy(obs), reward, terminated, truncated, info, facts, cars, ego, film)


def _reduce_viewer(viewer: Any) -> Any:
    """pygame's objects cannot be pickled, so the copy of an image observation opens a viewer of its own."""
    kept = {name: getattr(viewer, name) for name in ("env", "config", "observer_vehicle", "enabled")}
    return EnvViewer, (None, dict(viewer.config)), kept


copyreg.pickle(EnvViewer, _reduce_viewer)
