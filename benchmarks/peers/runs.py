"""Trains Sentinel and its peers for the same CPU time, and counts how each drives on unseen episodes.

    python -m benchmarks.peers.runs runs/peers
    python -m benchmarks.peers.runs runs/peers --scenarios highway --learners ppo --seeds 3 4

A run that is in the folder is skipped. Schedules follow the CPU clock, so no two runs are exactly alike.
"""

import argparse
import json
import sys
import time
from functools import reduce
from itertools import product
from pathlib import Path
from unittest.mock import patch

from stable_baselines3.common.callbacks import ConvertCallback

from benchmarks.peers import learners
from drive_risk import evaluate
from drive_risk.files import read_toml
from drive_risk.limits import FINAL_SEED
from drive_risk.runs.catalogue import AGENTS
from drive_risk.runs.plan import plan
from drive_risk.runs.training_loop import NEVER, SEEDS_PER_RUN, new_model
from drive_risk.tables import merge

SECONDS = 180
EPISODES = {"intersection": 20_000, "overtaking": 50_000, "highway": 20_000}
# PPO is CARL at a budget of 1: SB3's PPO with a warm-up of the penalty, and no antagonist.
LEARNERS = {"sentinel": "sentinel", "qrdqn": "SharingQRDQN", "dqn": "SharingDQN", "ppo": "carl"}
SHARING = {name: (learners.__name__, name, None) for name in ("SharingQRDQN", "SharingDQN")}


def settings_of(scenario, learner):
    """The learner's recipe keys, and the measures that it acts on."""
    tables = read_toml(Path(__file__).with_name("settings.toml"))
    layers = (
        tables["everywhere"].get(learner, {}),
        tables[scenario]["shared"],
        tables[scenario].get(learner, {}),
    )
    settings = reduce(merge, layers)
    return settings, settings.pop("rules", ["mean"])


def trained(scenario, learner, settings, seed, seconds):
    """The model after `seconds` of CPU time, over which its learning rate and other schedules have run."""
    with patch.dict(AGENTS, SHARING):  # only while building, or every importer's catalogue would have them
        model = new_model(plan(scenario, agent=LEARNERS[learner], seed=seed, overrides=settings), "cpu", 1)
    end = time.process_time() + seconds

    def follow_the_clock(*_):
        model._current_progress_remaining = max(end - time.process_time(), 0) / seconds

    model._update_current_progress_remaining = follow_the_clock
    model.learn(sys.maxsize, ConvertCallback(lambda *_: time.process_time() < end), NEVER)
    del model._update_current_progress_remaining
    return model


def measured(policy, scenario, episodes, seed):
    result = evaluate(policy, scenario, episodes=episodes, seed=seed, n_threads=1)
    figures = {key: result.metrics[key].value for key in ("collision_rate", "success_rate", "mean_speed")}
    return figures | {"episodes": episodes}


def run(folder, scenario, learner, seed):
    """Each training seed has episodes of its own, so the spread between seeds includes that of the counts."""
    place = folder / f"{scenario}-{learner}-{seed}.json"
    if place.exists():
        return
    settings, rules = settings_of(scenario, learner)
    model = trained(scenario, learner, settings, seed, SECONDS)
    if learner == "sentinel":
        model.save(place.with_suffix(".zip"))
    about = {"scenario": scenario, "learner": learner, "seed": seed, "steps": model.num_timesteps}
    played = scenario, EPISODES[scenario], FINAL_SEED + SEEDS_PER_RUN * seed
    rows = [about | {"rule": rule} | measured(learners.acting_on(model, rule), *played) for rule in rules]
    place.write_text(json.dumps(rows))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--scenarios", nargs="+", choices=EPISODES, default=EPISODES)
    parser.add_argument("--learners", nargs="+", choices=LEARNERS, default=LEARNERS)
    parser.add_argument("--seeds", nargs="+", type=int, default=range(3))
    given = parser.parse_args()
    given.folder.mkdir(parents=True, exist_ok=True)
    for seed, scenario, learner in product(given.seeds, given.scenarios, given.learners):
        run(given.folder, scenario, learner, seed)
