"""A small discrete state for the driving presets, so that tabular agents can drive."""

from collections.abc import Callable

import numpy as np
from gymnasium import spaces
from stable_baselines3.common.vec_env import VecEnv, VecEnvWrapper
from stable_baselines3.common.vec_env.base_vec_env import VecEnvStepReturn

from drive_risk.envs.view import FEATURES
from drive_risk.errors import InputError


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
        if not (scenario.viewed and batch.road.edges):
            raise InputError(f"DrivingState needs a preset's road and observation, unlike {scenario.name}'s")
        if "IDLE" not in batch.action_names or venv.observation_space != batch.observation_space:
            raise InputError("DrivingState needs the preset's own actions and observations; wrap it first")
        self._road, self._scale = batch.road, batch.road.view_scale()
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
