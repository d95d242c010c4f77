from itertools import product

import numpy as np
import pytest

from drive_risk import ERSPG, load, make_vec_env
from drive_risk.agents.beliefs import TrafficBelief, Transitions
from drive_risk.envs.batch import Batch
from drive_risk.errors import InputError


def make_belief(scenario="intersection", **settings):
    batch = Batch(scenario, 1, n_threads=1)
    return TrafficBelief(batch.observation_space, batch.action_space, scenario, n_threads=1, **settings)


def play(scenario, driver, count, traffic=None):
    """An episode in each of `count` slots -> (the slot of each step, the transitions)."""
    batch, slots, steps = Batch(scenario, count, n_threads=1), np.arange(count), []
    obs = batch.reset(seeds=slots, traffic=traffic)
    while len(slots):
        step = batch.step(actions := driver(obs), slots)
        steps.append(
            (slots, obs, actions, step.reward, step.obs, step.terminated, np.full(len(slots), not steps))
        )
        slots, obs = slots[~step.terminated], step.obs[~step.terminated]
    slots, *fields = map(np.concatenate, zip(*steps, strict=True))
    return slots, Transitions(*fields)


def test_each_interval_covers_the_truth_and_narrows_where_the_traffic_reacts_to_the_ego():
    model, rng, worlds = load("pretrained:overtaking"), np.random.default_rng(0), 80
    belief = make_belief("overtaking", driver=lambda obs: model.predict(obs, deterministic=True)[0])
    low, high = np.array(list(belief.ranges.values())).T
    prior, truths = belief.state_dict(), rng.uniform(low, high, (worlds, 4))
    assert (
        pytest.approx(low + np.outer([0.05, 0.95], high - low), rel=0.04)
        == np.array(list(belief.intervals().values())).T
    )
    traffic = dict(zip(belief.ranges, truths.repeat(20, 0).T, strict=True))
    slots, transitions = play("overtaking", belief.driver, 20 * worlds, traffic)
    belief.update(transitions)
    fitted, belief.driver, found = belief.state_dict() | prior, None, []
    for world in range(worlds):
        belief.load_state_dict(fitted)
        belief.update(Transitions(*(field[slots // 20 == world] for field in transitions)))
        found.append(list(belief.intervals().values()))
    lower, upper = np.moveaxis(found, -1, 0)
    assert (((lower < truths) & (truths < upper)).mean(0) > 0.82).all()
    assert ((upper - lower).mean(0) < 0.65 * (high - low)).all()


def test_without_a_driver_intervals_cover_the_truth_about_as_often_as_they_say_and_narrow():
    belief, rng, worlds = make_belief(), np.random.default_rng(0), 30
    low, high = np.array(list(belief.ranges.values())).T
    truths, names = rng.uniform(low, high, (worlds, 4)), Batch("intersection", 1).action_names

    def middle_speed(obs):
        return np.where(obs[:, 0, -1] == 1, names.index("SLOWER"), names.index("IDLE"))

    traffic = dict(zip(belief.ranges, truths.repeat(20, 0).T, strict=True))
    slots, transitions = play("intersection", middle_speed, 20 * worlds, traffic)
    prior, found = belief.state_dict(), []
    belief.update(transitions)
    belief.intervals()  # fits the likelihood
    fitted = belief.state_dict() | prior
    for episodes, world in product((2, 20), range(worlds)):
        belief.load_state_dict(fitted)
        rows = (slots // 20 == world) & (slots % 20 < episodes)
        belief.update(Transitions(*(field[rows] for field in transitions)))
        found.append(list(belief.intervals().values()))
    lower, upper = np.moveaxis(found, -1, 0).reshape(2, 2, worlds, 4)
    assert ((lower < truths) & (truths < upper)).mean((1, 2)) == pytest.approx(0.9, abs=0.08)
    few, many = (upper - lower).mean(1)
    assert (many < 0.75 * few).all()


def test_an_agent_takes_no_other_driver_than_its_own_policy():
    with pytest.raises(InputError, match="remove `driver`"):
        ERSPG("MlpPolicy", make_vec_env("intersection"), belief_kwargs={"driver": np.zeros_like})


def test_each_driver_gets_the_share_of_the_simulations_that_it_has_of_the_data_and_the_fit_is_stored():
    belief, simulated = make_belief(n_simulations=600), []

    def driver(obs):
        simulated.append(np.count_nonzero(obs[:, 0, -1] == 1))  # episodes that begin
        return np.ones(len(obs), int)

    belief.driver, (_, transitions) = driver, play("intersection", driver, 5)
    for times, share in ((1, 1), (3, 3 / 4), (1, 0), (3, 1 / 2)):  # a fifth of new data is not worth a refit
        simulated.clear()
        belief.update(Transitions(*(np.concatenate([field] * times) for field in transitions)))
        assert sum(simulated) == 600 * share
    twin = make_belief(n_simulations=600)
    twin.load_state_dict(belief.state_dict())
    assert twin.intervals() == belief.intervals()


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
