"""A small discrete state for the driving presets, so that tabular agents can drive."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import ClassVar

import numpy as np
from gymnasium import spaces
from stable_baselines3.common.vec_env import VecEnv, VecEnvWrapper
from stable_baselines3.common.vec_env.base_vec_env import VecEnvStepReturn

from drive_risk.envs.batch import Batch
from drive_risk.envs.view import FEATURES, view_scale
from drive_risk.errors import InputError
from drive_risk.sim.records import CAR_LENGTH

Columns = dict[str, np.ndarray]  # each feature in SI units: [n, 1] for the ego, [n, cars] for the others

HALF_LANE = 2.0  # m


def _least(values: np.ndarray, among: np.ndarray) -> np.ndarray:
    """The least of each row's chosen values, inf if there is none: [n, cars] -> [n]."""
    return np.where(among, values, np.inf).min(-1)


class _Road(ABC):
    """Measures the few quantities that matter on one kind of road. `edges` cuts each into bins."""

    edges: ClassVar[dict[str, tuple[float, ...]]]

    def __init__(self, batch: Batch) -> None:
        self.speeds = np.asarray(batch.blueprint.sample.action_type.target_speeds, float)

    @abstractmethod
    def measure(self, ego: Columns, cars: Columns) -> dict[str, np.ndarray]:
        """An array [n] for each key of `edges`."""


class _Junction(_Road):
    """Where the ego is on its route, and how close others would come if it went on, or if it stopped."""

    edges: ClassVar = {
        "past_centre": (-32, -24, -19, -14, -9, -3, 3, 10),  # m along the route
        "clearance_going": (3, 5, 7.5, 11),  # m
        "closest_in": (1.25, 2.25),  # s
        "clearance_stopping": (4.5,),  # m
    }
    TIMES = np.arange(0.5, 4.1, 0.25)  # s ahead
    SPEED_LAG = 0.6  # s that the ego takes to follow its target speed

    def __init__(self, batch: Batch) -> None:
        super().__init__(batch)
        self.path = batch.blueprint.ego_path() @ [1, 1j]
        self.along = np.append(0, np.abs(np.diff(self.path)).cumsum())
        self.along -= self.along[np.abs(self.path).argmin()]

    def measure(self, ego: Columns, cars: Columns) -> dict[str, np.ndarray]:
        along = self.along[np.abs(ego["x"] + 1j * ego["y"] - self.path).argmin(-1)]
        speed = np.hypot(ego["vx"], ego["vy"])
        places, velocities = cars["x"] + 1j * cars["y"], cars["vx"] + 1j * cars["vy"]
        futures = places[:, None] + velocities[:, None] * self.TIMES[:, None]
        following = (cars["ahead"] < 0) & (cars["cos_h"] * ego["cos_h"] + cars["sin_h"] * ego["sin_h"] > 0.7)
        counted = (cars["presence"] > 0) & ~following

        def clearances(target: float) -> np.ndarray:
            lag = self.SPEED_LAG * -np.expm1(-self.TIMES / self.SPEED_LAG)
            own = np.interp(
                along[:, None] + target * self.TIMES + (speed - target) * lag, self.along, self.path
            )
            return _least(np.abs(futures - own[..., None]), counted[:, None])

        going = clearances(self.speeds.max())
        return {
            "past_centre": along,
            "clearance_going": going.min(-1),
            "closest_in": self.TIMES[going.argmin(-1)],
            "clearance_stopping": clearances(self.speeds.min()).min(-1),
        }


class _TwoWay(_Road):
    """Which lane the ego wants, how much there is left to pass, and how soon oncoming traffic arrives."""

    edges: ClassVar = {
        "passing": (0.5,),
        "slow_car_ahead": (-6, 3, 12, 20, 30, 45, 65),  # m to the nearest that the ego is not yet clear of
        "cars_to_pass": (1.5,),
        "oncoming_in": (1.2, 2, 2.8, 3.6, 8),  # s
    }
    CLEAR = 12.0  # m behind the ego

    def __init__(self, batch: Batch) -> None:
        super().__init__(batch)
        self.own_lane = batch.blueprint.sample.vehicle.position[1]

    def measure(self, ego: Columns, cars: Columns) -> dict[str, np.ndarray]:
        to_pass = (cars["cos_h"] > 0) & (cars["x"] > -self.CLEAR)
        oncoming = (cars["cos_h"] < 0) & (cars["x"] > -CAR_LENGTH)
        return {
            "passing": np.abs(ego["y"] + ego["target_offset"] - self.own_lane)[:, 0] > HALF_LANE,
            "slow_car_ahead": _least(cars["x"], to_pass),
            "cars_to_pass": to_pass.sum(-1),
            "oncoming_in": _least(cars["x"] / (ego["vx"] - cars["vx"]).clip(min=1), oncoming),
        }


class _Highway(_Road):
    """The room ahead in the ego's lane and in those beside it. A blocked or missing lane has none."""

    edges: ClassVar = {"room_ahead": (0, 10, 20, 35, 55), "room_left": (5, 20, 45), "room_right": (5, 20, 45)}
    LOOK_AHEAD = 2.0  # s; the room is the gap that will be left then, in m

    def __init__(self, batch: Batch) -> None:
        super().__init__(batch)
        self.centres = np.array([line[0, 1] for line, _ in batch.lanes()])

    def measure(self, ego: Columns, cars: Columns) -> dict[str, np.ndarray]:
        gaps = cars["x"] - CAR_LENGTH + self.LOOK_AHEAD * (cars["vx"] - ego["vx"]).clip(max=0)
        near = (cars["presence"] > 0) & (cars["x"] > -2 * CAR_LENGTH)

        def room(lanes_right: int) -> np.ndarray:
            centre = ego["y"] + ego["target_offset"] + 2 * HALF_LANE * lanes_right
            in_lane = (
                np.minimum(np.abs(cars["y"] - centre), np.abs(cars["y"] + cars["vy"] - centre)) < HALF_LANE
            )
            exists = np.abs(self.centres - centre).min(-1) < HALF_LANE
            return np.where(exists, _least(gaps, near & in_lane & ((cars["x"] > 0) | (lanes_right != 0))), 0)

        return {"room_ahead": room(0), "room_left": room(-1), "room_right": room(1)}


_ROADS: dict[str | None, type[_Road]] = {"intersection": _Junction, "two-way": _TwoWay, "highway": _Highway}


class DrivingState(VecEnvWrapper):
    """Replace a preset's observation by one `Discrete` state, computed from that observation alone.

    The state combines the ego's target speed with a few binned quantities that depend on the road.
    `describe` turns it back into those bins.
    """

    def __init__(self, venv: VecEnv) -> None:
        if not isinstance(venv, VecEnv) or not venv.has_attr("batch"):
            raise InputError("DrivingState wraps the result of drive_risk.make_vec_env")
        batch = venv.get_attr("batch", 0)[0]
        scenario = batch.scenario
        if scenario.stock or scenario.observation.kind != "view" or scenario.road not in _ROADS:
            raise InputError(f"DrivingState needs a preset's road and observation, unlike {scenario.name}'s")
        if "IDLE" not in batch.action_names or venv.observation_space != batch.observation_space:
            raise InputError("DrivingState needs the preset's own actions and observations; wrap it first")
        self._road, self._scale = _ROADS[scenario.road](batch), view_scale(scenario.road)
        speeds = self._road.speeds
        self.edges = {"target_speed": tuple((speeds[1:] + speeds[:-1]) / 2), **self._road.edges}
        self._sizes = [len(edges) + 1 for edges in self.edges.values()]
        super().__init__(venv, observation_space=spaces.Discrete(int(np.prod(self._sizes))))

    def encode(self, obs: np.ndarray) -> np.ndarray:
        """The states [n] of observations [n, rows, features]."""
        columns = dict(zip(FEATURES, np.moveaxis(obs[..., :-1] * self._scale, -1, 0), strict=True))
        ego = {name: column[:, :1] for name, column in columns.items()}
        cars = {name: column[:, 1:] for name, column in columns.items()}
        measured = {"target_speed": ego["target_speed"][:, 0], **self._road.measure(ego, cars)}
        bins = [np.searchsorted(edges, measured[name]) for name, edges in self.edges.items()]
        return np.ravel_multi_index(bins, self._sizes)

    def describe(self, state: int) -> dict[str, tuple[float, float]]:
        """The bounds (above, at most) of each quantity in this state, in metres and seconds."""
        if not self.observation_space.contains(state):
            raise InputError(f"{state!r} is not a state of {self.observation_space}")
        bounds = {name: [-np.inf, *map(float, edges), np.inf] for name, edges in self.edges.items()}
        bins = zip(bounds.items(), np.unravel_index(state, self._sizes), strict=True)
        return {name: (limits[i], limits[i + 1]) for (name, limits), i in bins}

    def observer(self, n_slots: int) -> Callable[..., np.ndarray]:
        """The same change of observations, for evaluation."""
        return lambda obs, rewards, starts, slots: self.encode(obs)

    def reset(self) -> np.ndarray:
        return self.encode(np.asarray(self.venv.reset()))

    def step_wait(self) -> VecEnvStepReturn:
        obs, rewards, dones, infos = self.venv.step_wait()
        ended = [infos[slot] for slot in np.flatnonzero(dones)]
        states = self.encode(np.concatenate([obs, *(info["terminal_observation"][None] for info in ended)]))
        for info, state in zip(ended, states[self.num_envs :], strict=True):
            info["terminal_observation"] = state
        return states[: self.num_envs], rewards, dones, infos
