"""Trains recipes as they ship, and prints a row for each. With no names, every quick one: two hours of CPU.

python -m benchmarks.driving.recipes merge:ppo roundabout:sentinel
"""

import argparse
import tempfile
from pathlib import Path

from drive_risk.envs.registration import preset_files
from drive_risk.files import read_toml
from drive_risk.runs.effort import read_effort
from drive_risk.runs.plan import plan
from drive_risk.runs.training import complete


def shipped():
    """The recipes that a preset's own file has, and not those that it inherits."""
    tables = {name: read_toml(path).get("recipes", {}) for name, path in preset_files().items()}
    return [f"{name}:{agent}" for name, agents in tables.items() for agent in agents]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="SCENARIO:AGENT")
    parser.add_argument("--recipe", default="quick")
    parser.add_argument("--episodes", type=int, default=2_000)
    parser.add_argument("--seed", type=int, default=0)
    given = parser.parse_args()
    for name in given.names or shipped():
        scenario, agent = name.split(":")
        planned = plan(scenario, agent=agent, recipe=given.recipe, episodes=given.episodes, seed=given.seed)
        with tempfile.TemporaryDirectory() as folder:
            [result] = complete(Path(folder), planned, n_threads=1, report=False).results
            seconds = read_effort(Path(folder)).cpu_seconds
        figures = (
            f"{result.accident_rate:%} | {result.success_rate.value:.1%} | {result.mean_speed.value:.1f}"
        )
        print(f"| `{scenario}` | {agent} | {figures} | {seconds:.0f} |", flush=True)
