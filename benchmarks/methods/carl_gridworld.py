"""Train CARL with its defaults on the Risky Gridworld; print exact CVaRs and draw the greedy paths."""

import argparse
import time
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.colors import ListedColormap

from drive_risk import CARL
from drive_risk.envs.toys import gridworld as grid
from drive_risk.envs.toys.gridworld_exact import exact_cvar, intended_path
from drive_risk.envs.toys.gridworld_vec import GridworldVecEnv

BUDGETS = (1, 25, 100)


def train(budget: float, seed: int, steps: int) -> np.ndarray:
    """Return the greedy action of each cell."""
    model = CARL("MlpPolicy", GridworldVecEnv(128), budget=budget, seed=seed).learn(steps)
    return model.predict(np.arange(grid.CELLS), deterministic=True)[0]


def draw(policies: dict[int, list[np.ndarray]], path: Path) -> None:
    """One panel per budget: every seed's path, over the first seed's action in each cell."""
    figure, panels = plt.subplots(1, len(policies), figsize=(11, 3), layout="constrained")
    rows, columns = np.divmod(np.flatnonzero(~grid.ENDS), grid.COLUMNS)
    ground = np.select([grid.LAVA, grid.ENDS], [1, 2]).reshape(grid.ROWS, grid.COLUMNS)
    for panel, (budget, tables) in zip(panels, policies.items(), strict=True):
        panel.imshow(ground, cmap=ListedColormap(["#f4f4f2", "#d55e00", "#009e73"]))
        down, right = np.array(list(grid.MOVES.values()))[tables[0][~grid.ENDS]].T
        panel.quiver(columns, rows, right, -down, color="#aaaaaa", pivot="middle", scale=26, width=0.005)
        for shift, table in zip(np.linspace(-0.16, 0.16, len(tables)), tables, strict=True):
            y, x = np.divmod(intended_path(table), grid.COLUMNS)
            panel.plot(x + shift, y + shift, color="#0072b2", linewidth=1.1)
        for text, x, y in (("lava", 4.5, 0.5), ("goal", 9, -0.25)):
            panel.text(x, y, text, color="white", ha="center", va="center", fontsize=9)
        panel.set(title=f"budget {budget}", xticks=[], yticks=[])
    figure.savefig(path, dpi=110)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=600_000)
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--figure", type=Path, default=Path("docs/images/carl-gridworld.png"))
    arguments = parser.parse_args()

    policies = {}
    for budget in BUDGETS:
        start = time.process_time()
        tables = policies[budget] = [train(budget, seed, arguments.steps) for seed in range(arguments.seeds)]
        seconds = (time.process_time() - start) / arguments.seeds
        print(f"budget {budget}, {seconds:.0f} CPU s a run")
        for level in BUDGETS:
            print(f"  CVaR {1 / level:<5}", *(f"{exact_cvar(t, 1 / level):7.3f}" for t in tables), flush=True)
    draw(policies, arguments.figure)


if __name__ == "__main__":
    main()
