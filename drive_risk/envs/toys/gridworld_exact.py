"""Exact answers about a stationary policy on the Risky Gridworld."""

import numpy as np
import torch
from numpy.typing import ArrayLike

from drive_risk.envs.events import slip_table
from drive_risk.envs.toys import gridworld as grid
from drive_risk.errors import InputError
from drive_risk.risk import CVaR


def _checked(actions: ArrayLike) -> np.ndarray:
    table = np.asarray(actions)
    if table.shape != (grid.CELLS,) or not np.isin(table, range(len(grid.MOVES))).all():
        raise InputError(f"a gridworld policy is {grid.CELLS} actions from 0 to 3, one for each cell")
    return table.astype(int)


def return_distribution(actions: ArrayLike, gamma: float = 0.99) -> tuple[np.ndarray, np.ndarray]:
    """Return the values and probabilities of the discounted return, given the [70] action of each cell.

    A return depends only on when and where the episode ends, so it is enough to push the distribution over
    cells forward, step by step, up to the step limit.
    """
    transition = np.zeros((grid.CELLS, grid.CELLS))
    moves = slip_table(len(grid.MOVES), grid.SLIP)[_checked(actions)]
    np.add.at(transition, (np.arange(grid.CELLS)[:, None], grid.NEXT), moves)

    running = np.eye(grid.CELLS)[grid.START]
    values, probabilities, earned = [], [], 0.0
    for step in range(grid.STEP_LIMIT):
        entered = running @ transition
        values.append(earned + gamma**step * grid.REWARD[grid.ENDS])
        probabilities.append(entered[grid.ENDS])
        running = np.where(grid.ENDS, 0.0, entered)
        earned += gamma**step * grid.STEP_REWARD
    return np.append(values, earned), np.append(probabilities, running.sum())


def exact_cvar(actions: ArrayLike, alpha: float, gamma: float = 0.99) -> float:
    """Return the mean of the worst `alpha` of the discounted returns, given the [70] action of each cell."""
    values, probabilities = return_distribution(actions, gamma)
    return float(CVaR(alpha)(torch.from_numpy(values), torch.from_numpy(probabilities)))


def intended_path(actions: ArrayLike) -> list[int]:
    """Return the cells visited when nothing slips, until the episode ends or a cell repeats."""
    table, path = _checked(actions), [grid.START]
    while not grid.ENDS[path[-1]] and path[-1] not in path[:-1]:
        path.append(int(grid.NEXT[path[-1], table[path[-1]]]))
    return path
