import numpy as np
import pytest

from drive_risk.agents.beliefs import TrafficBelief, Transitions
from drive_risk.envs.batch import Batch
from drive_risk.errors import InputError


def make_belief(scenario="intersection", **settings):
    batch = Batch(scenario, 1, n_threads=1)
    return TrafficBelief(batch.observation_space, batch.action_space, scenario, n_threads=1, **settings)


def observe(belief, batch, traffic, rng):
    """One episode per slot, at the middle speed."""
    slots, obs = np.arange(batch.n), batch.reset(seeds=rng.integers(10**6, size=batch.n), traffic=traffic)
    starts = np.ones(batch.n, bool)
    while len(slots):
        actions = np.where(starts, batch.action_names.index("SLOWER"), batch.action_names.index("IDLE"))
        step = batch.step(actions, slots)
        belief.update(Transitions(obs, actions, step.reward, step.obs, step.terminated, starts))
        slots, obs = slots[~step.terminated], step.obs[~step.terminated]
        starts = np.zeros(len(slots), bool)


def test_intervals_cover_the_truth_and_narrow():
    belief, rng = make_belief(), np.random.default_rng(0)
    prior, batches = belief.state_dict(), [Batch("intersection", n, n_threads=1) for n in (2, 18)]
    low, high = np.array(list(belief.ranges.values())).T
    assert (
        pytest.approx(low + np.outer([0.05, 0.95], high - low), rel=0.04)
        == np.array(list(belief.intervals().values())).T
    )
    covered, widths = np.zeros((2, 2, 30, 4))
    for world in range(30):
        truth = rng.uniform(low, high)
        belief.load_state_dict(prior)
        for stage, batch in enumerate(batches):
            observe(belief, batch, dict(zip(belief.ranges, truth, strict=True)), rng)
            lower, upper = np.array(list(belief.intervals().values())).T
            covered[stage, world], widths[stage, world] = (lower < truth) & (truth < upper), upper - lower
    assert covered.mean((1, 2)) == pytest.approx(0.9, abs=0.08)
    assert (widths[1].mean(0) < 0.75 * widths[0].mean(0)).all()


def test_each_imagined_episode_runs_in_its_own_world():
    belief = make_belief(ranges={"speed": (0.5, 1.5)})
    models, worlds = belief.sample(3, np.random.default_rng(0)), np.array([2, 0, 2, 1])
    obs = models.reset(worlds)
    models.step(np.arange(4), np.ones(4, int))
    assert belief.slots(4).traffic["speed"] == pytest.approx(models.parameters["speed"][worlds])
    assert (belief.slots(4).traffic["time_gap"] == 1.5).all()
    assert not np.array_equal(obs[0], obs[2])


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"ranges": {"sped": (1, 2)}}, "did you mean 'speed'"),
        ({"ranges": {"speed": (2, 1)}}, "range of speed"),
        ({"ranges": {}}, "at least one"),
        ({"n_simulations": 10**7}, "n_simulations"),
        ({"scenario": "intersection-v0"}, "presets' observation"),
    ],
)
def test_bad_settings_are_refused(settings, message):
    with pytest.raises(InputError, match=message):
        make_belief(**settings)
