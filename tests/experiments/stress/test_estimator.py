import itertools

import numpy as np
import pytest
import torch

from drive_risk.envs.batch import Batch
from drive_risk.envs.scenario import Scenario, load_scenario
from drive_risk.envs.task import COLLISION, RUNNING
from drive_risk.errors import InputError
from drive_risk.evaluation import Estimate, evaluate, intervals
from drive_risk.experiments.stress import StressResult, stress

STEPS, LOST, EPISODES, SEED = 4, 0.04, 6000, 7
LEFT, IDLE, RIGHT, FASTER, SLOWER = range(5)


def daring(obs):
    """Closes in at full speed, then brakes in time unless a command is lost."""
    return np.where(obs[:, 0, -1] > 0.55, FASTER, SLOWER)


@pytest.fixture(scope="module")
def scenario():
    settings = load_scenario("overtaking", {"duration": STEPS}).model_dump()
    return Scenario.model_validate(settings | {"disturbances": {"lost_command": LOST}})


@pytest.fixture(scope="module")
def result(scenario):
    return stress(daring, scenario, episodes=EPISODES, training_episodes=4000, seed=SEED, n_threads=1)


def crashes(scenario, seeds, sequences):
    """Whether each episode collides, and after how many steps it ends, with these disturbances imposed."""
    batch = Batch(scenario, len(seeds), n_threads=1)
    slots, obs = np.arange(len(seeds)), batch.reset(seeds=seeds)
    crashed, lengths = np.zeros(len(seeds), bool), np.zeros(len(seeds), int)
    for column in np.transpose(sequences):
        step = batch.step(daring(obs), slots, column[slots])
        crashed[slots] = step.outcome == COLLISION
        lengths[slots] += 1
        slots, obs = slots[step.outcome == RUNNING], step.obs[step.outcome == RUNNING]
    return crashed, lengths


def test_the_estimate_agrees_with_the_sum_over_all_sequences_and_beats_plain_sampling(scenario, result):
    seeds, exact = SEED + np.arange(EPISODES), 0.0
    for sequence in itertools.product((0, 1), repeat=STEPS):
        if sum(sequence) <= 2:  # the rest add under 1% to the sum
            chance = LOST ** sum(sequence) * (1 - LOST) ** (STEPS - sum(sequence))
            exact += chance * crashes(scenario, seeds, [sequence] * EPISODES)[0].mean()
    assert 0.001 < exact < 0.02
    assert result.collision_rate.low < exact < result.collision_rate.high
    assert result.plain_episodes > 3 * EPISODES


def test_every_failure_happens_again_and_the_likeliest_come_first(scenario, result):
    failures = result.failures
    padded = [(*failure.disturbances, *[0] * STEPS)[:STEPS] for failure in failures]
    crashed, lengths = crashes(scenario, [failure.seed for failure in failures], padded)
    assert len(failures) > 100
    assert crashed.all()
    assert lengths.tolist() == [len(failure.disturbances) for failure in failures]
    chances = [np.where(failure.disturbances, LOST, 1 - LOST).prod() for failure in failures]
    assert [failure.probability for failure in failures] == pytest.approx(sorted(chances, reverse=True))


def test_finding_nothing_is_no_proof_of_safety(scenario):
    found = stress(lambda obs: np.full(len(obs), SLOWER), scenario, episodes=300, training_episodes=50)
    assert (found.failures, found.collision_rate.value) == ([], 0)
    assert found.collision_rate.high >= intervals.rate(np.zeros(300), 0.95).high
    assert found.offroad_rate.value == 0 < found.offroad_rate.high < 1


def test_a_seed_fixes_the_result_and_torchs_generator_is_left_alone(scenario):
    before = torch.get_rng_state()
    first, second = (stress(daring, scenario, episodes=100, training_episodes=0) for _ in range(2))
    assert first == second
    assert torch.equal(torch.get_rng_state(), before)


@pytest.mark.parametrize("count", [0, 20, 1000])
def test_a_plain_interval_is_worth_its_own_episodes(count):
    rate = intervals.rate(np.arange(50_000) < count, 0.95)
    found = StressResult(rate, Estimate(1, 1, 1), [], (), 50_000, 0, 1.0)
    assert found.plain_episodes == pytest.approx(50_000, rel=0.05)


def test_without_disturbances_its_episodes_are_plain_ones():
    found, plain = (ask("reckless", "intersection", episodes=50) for ask in (stress, evaluate))
    assert found.collision_rate == plain.collision_rate
    assert [failure.seed for failure in found.failures] == plain.episodes["seed"][plain.accidents].tolist()


def test_bad_input_is_refused(scenario):
    for name in ("episodes", "training_episodes", "seed"):
        with pytest.raises(InputError, match=name):
            stress(daring, scenario, **{name: -1})
