import gymnasium as gym
import numpy as np
import pandas as pd
import pytest

from drive_risk import Evaluation, evaluate, make_env
from drive_risk.errors import InputError
from drive_risk.sim.records import FACTS
from drive_risk.wrappers import SafetyMonitor
from drive_risk.wrappers.episode_log import EpisodeLog, episode_table

FASTER = 3


def drive(env, seed):
    env.reset(seed=seed)
    steps = [env.step(FASTER)]
    while not any(steps[-1][2:4]):
        steps.append(env.step(FASTER))
    return steps


@pytest.mark.parametrize(("make", "scenario"), [(gym.make, "highway-fast-v0"), (make_env, "overtaking")])
def test_its_records_are_those_of_evaluate(make, scenario):
    env = SafetyMonitor(make(scenario))
    for seed in range(3):
        drive(env, seed)
    expected = evaluate(lambda obs: np.full(len(obs), FASTER), scenario, episodes=3, seed=0, n_threads=1)
    pd.testing.assert_frame_equal(env.episodes, expected.episodes, atol=1e-4)
    assert Evaluation(env.episodes).collision_rate == expected.collision_rate


def test_it_changes_nothing_but_the_info():
    watched, alone = drive(SafetyMonitor(gym.make("two-way-v0")), 0), drive(gym.make("two-way-v0"), 0)
    np.testing.assert_equal([step[:4] for step in watched], [step[:4] for step in alone])
    info = watched[-1][4]
    assert [step[4]["cost"] for step in watched] == [0] * (len(watched) - 1) + [1]
    assert (info["outcome"], info["is_success"]) == ("collision", False)
    assert info["safety"]["collision_kind"] == "ran into a car"


def test_only_finished_episodes_count_and_only_once():
    env = SafetyMonitor(gym.make("two-way-v0"))
    env.reset(seed=0)
    env.step(FASTER)
    assert env.episodes.empty
    steps = drive(env, None)
    env.step(FASTER)
    assert env.episodes[["seed", "length"]].to_numpy().tolist() == [[-1, len(steps)]]


def test_other_envs_are_refused():
    with pytest.raises(InputError, match="not CartPoleEnv"):
        SafetyMonitor(gym.make("CartPole-v1"))


def test_a_record_sums_its_steps():
    log, slot, facts = EpisodeLog(2, dt=0.5), np.array([1]), np.zeros(1, FACTS)
    log.start(slot, np.array([9]))
    for reward, *now in [(1.0, 10, np.inf, 1), (0.5, 6, 2.5, 8), (-0.25, 2, 4.0, 6)]:
        facts[["speed", "ttc", "braking"]] = tuple(now)
        log.add(slot, np.array([reward]), facts)
    record = episode_table(log.finish(slot, np.array([3]), facts)).iloc[0]
    expected = {"seed": 9, "outcome": "timeout", "return": 1.25, "duration": 1.5, "mean_speed": 6}
    expected |= {"min_ttc": 2.5, "max_braking": 8, "hard_brakes": 2}
    assert record[list(expected)].to_dict() == expected
