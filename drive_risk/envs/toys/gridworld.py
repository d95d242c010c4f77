"""The Risky Gridworld of Godbout et al."""

from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

from drive_risk.envs.events import Slipping

ROWS, COLUMNS = 7, 10
CELLS = ROWS * COLUMNS
START, GOAL = 0, 9
MOVES = {"right": (0, 1), "down": (1, 0), "left": (0, -1), "up": (-1, 0)}
SLIP = 0.05
STEP_REWARD = -0.035
CELL_PIXELS = 32
STEP_LIMIT = gymnasium.spec("drive_risk/RiskyGridworld-v0").max_episode_steps or 0

_ROW, _COLUMN = np.divmod(np.arange(CELLS), COLUMNS)
# By cell: whether it is lava, whether entering it ends the episode, and what entering it pays.
LAVA = (_ROW <= 1) & (_COLUMN >= 2) & (_COLUMN <= 7)
ENDS = LAVA | (np.arange(CELLS) == GOAL)
REWARD = np.select([LAVA, ENDS], [-1.0, 1.0], STEP_REWARD)
# [cell, executed move] -> next cell
NEXT = np.stack(
    [
        (_ROW + down).clip(0, ROWS - 1) * COLUMNS + (_COLUMN + right).clip(0, COLUMNS - 1)
        for down, right in MOVES.values()
    ],
    axis=1,
)


def step_info(cell: int) -> dict[str, Any]:
    """Describe a step into `cell` in the driving envs' terms, with lava as the collision."""
    return {"is_success": cell == GOAL, "crashed": bool(LAVA[cell]), "cost": float(LAVA[cell])}


class RiskyGridworld(Slipping, gymnasium.Env):
    """Walk around a lava field on slippery ground; a wider berth is slower and safer.

        S . L L L L L L . G
        . . L L L L L L . .
        . . . . . . . . . .     and four more free rows

    Observation: `Discrete(70)`, row × 10 + column. Actions: right, down, left, up. The chosen move happens
    with probability 0.95 and each other with 0.05 / 3; walls block. An event is the executed move.
    A step pays −0.035, replaced by +1 on reaching the goal and by −1 in lava; both end the episode.
    `drive_risk/RiskyGridworld-v0` truncates after 200 steps.
    """

    metadata = {"render_modes": ["rgb_array"], "render_fps": 4}  # noqa: RUF012

    def __init__(self, render_mode: str | None = None) -> None:
        super().__init__(len(MOVES), SLIP)
        self.render_mode = render_mode
        self.observation_space = spaces.Discrete(CELLS)
        self.action_space = spaces.Discrete(len(MOVES))
        self._cell = START

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[int, dict[str, Any]]:
        super().reset(seed=seed)
        self._cell, self._imposed = START, None
        return START, {}

    def step(self, action: int) -> tuple[int, float, bool, bool, dict[str, Any]]:
        cell = self._cell = int(NEXT[self._cell, self._executed(action, self.np_random)])
        return cell, float(REWARD[cell]), bool(ENDS[cell]), False, step_info(cell)

    def render(self) -> Any:
        """Return an RGB picture: the walker blue, lava orange, the goal green."""
        colours = np.full((CELLS, 3), 244, np.uint8)
        colours[LAVA], colours[GOAL], colours[self._cell] = (213, 94, 0), (0, 158, 115), (0, 114, 178)
        return colours.reshape(ROWS, COLUMNS, 3).repeat(CELL_PIXELS, 0).repeat(CELL_PIXELS, 1)
