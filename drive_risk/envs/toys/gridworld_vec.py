"""Many Risky Gridworlds, stepped together by table look-up."""

from typing import Any

import gymnasium
import numpy as np
from stable_baselines3.common.vec_env import VecEnv
from stable_baselines3.common.vec_env.base_vec_env import VecEnvIndices, VecEnvStepReturn

from drive_risk.envs.actions import valid_actions
from drive_risk.envs.events import draw_events, slip_table
from drive_risk.envs.toys import gridworld as grid


class GridworldVecEnv(VecEnv):
    """`n_envs` copies of `drive_risk/RiskyGridworld-v0` that share one random stream.

    Only final steps fill their `info`. Wrap it in `VecMonitor` to log returns.
    """

    n_outcomes = len(grid.MOVES)
    render_mode = None

    def __init__(self, n_envs: int) -> None:
        self.num_envs = n_envs
        single = grid.RiskyGridworld()
        super().__init__(n_envs, single.observation_space, single.action_space)
        self._table = slip_table(self.n_outcomes, grid.SLIP)
        self._rng = np.random.default_rng()

    def outcome_probabilities(self, actions: np.ndarray) -> np.ndarray:
        return self._table[self._moves(actions)]

    def impose_outcome(self, events: np.ndarray) -> None:
        self._imposed: np.ndarray | None = self._moves(events).copy()

    def reset(self) -> np.ndarray:
        if self._seeds[0] is not None:
            self._rng = np.random.default_rng(self._seeds[0])
        self._reset_seeds()
        self._cells = np.full(self.num_envs, grid.START)
        self._ages = np.zeros(self.num_envs, int)
        self._imposed = None
        return self._cells.copy()

    def step_async(self, actions: np.ndarray) -> None:
        self._actions = self._moves(actions)

    def _moves(self, given: np.ndarray) -> np.ndarray:
        return valid_actions(given, self.action_space, self.num_envs)

    def step_wait(self) -> VecEnvStepReturn:
        moves, self._imposed = self._imposed, None
        if moves is None:
            moves = draw_events(self._table[self._actions], self._rng.random(self.num_envs))
        cells = grid.NEXT[self._cells, moves]
        self._ages += 1
        dones = grid.ENDS[cells] | (self._ages >= grid.STEP_LIMIT)
        infos: list[dict[str, Any]] = [{} for _ in range(self.num_envs)]
        for slot, cell in zip(np.flatnonzero(dones), cells[dones].tolist(), strict=True):
            ending = {"terminal_observation": cell, "TimeLimit.truncated": not grid.ENDS[cell]}
            infos[slot] = grid.step_info(cell) | ending
        self._cells = np.where(dones, grid.START, cells)
        self._ages[dones] = 0
        return self._cells.copy(), grid.REWARD[cells].astype(np.float32), dones, infos

    def close(self) -> None:
        """There is nothing to release."""

    def get_attr(self, attr_name: str, indices: VecEnvIndices = None) -> list[Any]:
        return [getattr(self, attr_name) for _ in self._get_indices(indices)]

    def set_attr(self, attr_name: str, value: Any, indices: VecEnvIndices = None) -> None:
        setattr(self, attr_name, value)

    def env_method(self, method_name: str, *args: Any, indices: VecEnvIndices = None, **kwargs: Any) -> list:
        raise AttributeError(f"GridworldVecEnv holds no separate envs to call {method_name!r} on")

    def env_is_wrapped(
        self, wrapper_class: type[gymnasium.Wrapper], indices: VecEnvIndices = None
    ) -> list[bool]:
        return [False for _ in self._get_indices(indices)]
