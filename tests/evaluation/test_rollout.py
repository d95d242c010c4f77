import gymnasium as gym
import numpy as np
import pandas as pd
import pytest
from highway_env.vehicle.behavior import IDMVehicle

from drive_risk.errors import InputError
from drive_risk.evaluation import evaluate
from drive_risk.evaluation.audit import audit


def weaving(obs):
    """Depends on the observation, but not on its last digits."""
    return (np.abs(obs[:, 0, 1:3]).sum(axis=1) * 37.3).astype(int) % 3


@pytest.fixture
def own_driver_constants(monkeypatch):
    """highway-env's intersection rewrites these for the whole process."""
    for name in ("DISTANCE_WANTED", "COMFORT_ACC_MAX", "COMFORT_ACC_MIN"):
        monkeypatch.setattr(IDMVehicle, name, getattr(IDMVehicle, name))


@pytest.mark.parametrize("env_id", ["highway-fast-v0", "intersection-v0", "two-way-v0", "merge-v0"])
def test_stock_ids_give_the_episodes_of_a_plain_loop(env_id, own_driver_constants):
    env, expected = gym.make(env_id), []
    for seed in range(7, 11):
        (obs, _), rewards, speeds, done = env.reset(seed=seed), [], [], False
        while not done:
            obs, reward, terminated, truncated, info = env.step(weaving(obs.reshape(1, 1, -1))[0])
            rewards.append(reward)
            speeds.append(abs(info["speed"]))
            done = terminated or truncated
        expected.append((seed, info["crashed"], len(rewards), sum(rewards), np.mean(speeds)))
    for batch_size in (1, 3):
        options = {"episodes": 4, "seed": 7, "batch_size": batch_size, "n_threads": 1}
        rows = evaluate(lambda obs: weaving(obs.reshape(len(obs), 1, -1)), env_id, **options).episodes
        found = [
            rows["seed"],
            rows["outcome"] == "collision",
            rows["length"],
            rows["return"],
            rows["mean_speed"],
        ]
        np.testing.assert_allclose(np.transpose(found), expected, rtol=1e-5)


@pytest.mark.parametrize("scenario", ["intersection-hazards", "overtaking", "highway"])
@pytest.mark.parametrize("policy", ["rule-based", weaving])
def test_neither_batch_size_nor_threads_nor_the_first_seed_change_an_episode(scenario, policy):
    whole = evaluate(policy, scenario, episodes=40, seed=0, n_threads=2).episodes
    for batch_size, first in ((1, 32), (7, 5)):
        part = evaluate(policy, scenario, episodes=40 - first, seed=first, batch_size=batch_size, n_threads=1)
        pd.testing.assert_frame_equal(part.episodes, whole[first:].reset_index(drop=True), check_exact=True)


def test_records_are_consistent_with_their_outcomes():
    result = evaluate("reckless", "intersection", episodes=200, n_threads=1)
    rows, collided = result.episodes, result.ended("collision")
    assert rows["seed"].tolist() == list(range(1_000_000, 1_000_200)) and 50 < collided.sum() < 150
    assert (rows["impact_speed"].notna() == collided).all()
    assert ((rows["collision_kind"] != "none") == collided).all()
    assert (rows["min_ttc"][collided] == 0).all()
    assert rows["return"].between(*result.return_range).all()
    assert (rows["distance"] / rows["duration"] - rows["mean_speed"])[~collided].abs().max() < 0.5


@pytest.mark.parametrize(
    ("policy", "message"),
    [
        (lambda obs: np.full(len(obs), np.nan), "returned nan in the episode with seed 1000000"),
        (lambda obs: np.full(len(obs), 3), "not in Discrete"),
        (lambda obs: np.full(len(obs), -1), "not in Discrete"),
        (lambda obs: np.full(len(obs), 0.5), "not in Discrete"),
        (lambda obs: 1, "an action for each"),
        (lambda obs: np.zeros((len(obs), 3)), "shape"),
        (lambda obs: None, "must return numbers"),
        (lambda obs: ["IDLE"] * len(obs), "must return numbers"),
        (lambda obs: (np.zeros(len(obs)), None), "do not form an array"),
        ("rekless", "did you mean 'reckless'"),
        (3, "not int"),
    ],
)
def test_a_bad_policy_is_an_error(policy, message):
    with pytest.raises(InputError, match=message):
        evaluate(policy, "intersection", episodes=4, n_threads=1)


@pytest.mark.parametrize(
    "options",
    [
        {"episodes": 0},
        {"episodes": 1e4},
        {"episodes": 10**9},
        {"seed": -1},
        {"confidence": 95},
        {"batch_size": 0},
    ],
)
def test_bad_options_are_named(options):
    with pytest.raises(InputError, match=next(iter(options))):
        evaluate("cautious", "intersection", **options)


def test_progress_shows_only_when_asked(capsys, monkeypatch):
    monkeypatch.setenv("FORCE_COLOR", "1")
    evaluate("reckless", "intersection", episodes=2, n_threads=1)
    assert capsys.readouterr() == ("", "")
    evaluate("reckless", "intersection", episodes=2, n_threads=1, name="[/red]", progress_bar=True)
    assert "[/red] on intersection" in capsys.readouterr().err


def test_an_audit_samples_crashes_and_notices_another_policy():
    result = evaluate("reckless", "overtaking", episodes=200, n_threads=1)
    counts = audit("reckless", result, steps=50).counts
    assert counts["same_length_and_return"] == counts["episodes"] > counts["same_collisions"] > 0
    assert audit("cautious", result, steps=1).counts["same_outcome"] == 0
