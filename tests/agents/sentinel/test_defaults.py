from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
import torch
from stable_baselines3.common.torch_layers import FlattenExtractor
from stable_baselines3.common.vec_env import VecFrameStack, VecNormalize

from drive_risk import Sentinel, VehicleEncoder, evaluate, make_env, make_vec_env
from drive_risk.agents.sentinel.rule import Returns, best_of
from drive_risk.agents.soap import Soap
from drive_risk.errors import InputError
from drive_risk.runs.models import build
from drive_risk.runs.plan import plan

STORED = Path(__file__).parents[2] / "fixtures/v1/study/road/sentinel-objective=composite/seed0/model.zip"
IN_METRES = {"observation": {"type": "Kinematics", "normalize": False}}


def highway(n_envs=4, **config):
    return make_vec_env("highway-fast-v0", n_envs, config=config, seed=0, n_threads=1)


def sentinel(env, **settings):
    return Sentinel("MlpPolicy", env, **{"buffer_size": 2000, "seed": 0, "device": "cpu"} | settings)


def test_with_no_settings_it_drives_fast_and_seldom_crashes():
    model = Sentinel("MlpPolicy", highway(64), seed=0, device="cpu").learn(32_000)
    result = evaluate(model, "highway-fast-v0", episodes=200, n_threads=1)
    assert result.mean_speed.value > 23 and result.collision_rate.value < 0.08


@pytest.mark.parametrize(
    ("make", "expected"),
    [
        (highway, "driving"),
        (lambda: make_env("overtaking"), "driving"),
        (lambda: gym.make("merge-v0"), "driving"),
        (lambda: gym.wrappers.FrameStackObservation(gym.make("merge-v0"), 2), "driving"),
        (lambda: VecNormalize(VecFrameStack(highway(), 3)), "driving"),
        (lambda: gym.wrappers.FlattenObservation(gym.make("merge-v0")), "general"),
        (lambda: gym.make("two-way-v0"), "general"),
        (lambda: gym.wrappers.FrameStackObservation(gym.make("CartPole-v1"), 5), "general"),
    ],
)
def test_the_driving_defaults_are_for_tables_of_vehicles(make, expected):
    model = sentinel(make())
    assert model.defaults == expected
    assert isinstance(model.q_net.features_extractor, VehicleEncoder) == (expected == "driving")
    assert model.predict(model.env.reset())[0].shape == (model.n_envs,)


def test_given_arguments_win():
    given = {"gamma": 0.99, "n_steps": 1, "batch_size": 32, "learning_rate": 1e-3, "neutral_fraction": 0}
    network = {"net_arch": [8], "features_extractor_class": FlattenExtractor, "optimizer_kwargs": {"eps": 1}}
    model = sentinel(highway(), policy_kwargs=dict(network), **given).learn(200)
    assert {name: getattr(model, name) for name in given} == given
    assert network.items() <= model.policy_kwargs.items()
    assert type(model.policy.optimizer) is torch.optim.Adam
    assert model._while_learning(model.q_net.rule) is model.q_net.rule
    with pytest.raises(InputError, match="did you mean 'driving'"):
        sentinel(highway(), defaults="drivin")


def test_the_discount_is_per_second():
    assert sentinel(highway(policy_frequency=5)).gamma ** 5 == pytest.approx(sentinel(highway()).gamma)


def test_a_longer_run_takes_fewer_and_larger_updates():
    model, paces = sentinel(highway(64)), []
    for steps in (500_000, 20_000):
        model.learn(steps, callback=lambda *_: False)
        paces.append((64 * model.train_freq.frequency / model.gradient_steps, model.batch_size))
    assert paces == [(128, 256), (8, 128)]


def test_a_saved_model_keeps_its_defaults_without_its_env(tmp_path):
    model = sentinel(VecNormalize(highway(policy_frequency=5))).learn(200)
    model.save(tmp_path / "model")
    loaded, obs = Sentinel.load(tmp_path / "model", device="cpu"), model.env.reset()
    assert (loaded.gamma, type(loaded.policy.optimizer)) == (model.gamma, Soap)
    assert np.array_equal(loaded.action_risks(obs).score, model.action_risks(obs).score)


def test_what_was_stored_and_every_recipe_keep_the_general_defaults():
    run = plan("intersection", overrides=dict.fromkeys(["encoder", "policy_kwargs", "gamma", "n_atoms"]))
    built = build(run, device="cpu")
    assert (built.gamma, built.n_atoms, built.optimistic_fraction, built.policy_kwargs) == (0.99, 51, 0, {})
    stored = Sentinel.load(STORED, device="cpu")
    assert (stored.defaults, stored.optimistic_fraction) == ("general", 0)


def test_the_encoder_sees_the_same_table_under_vec_normalize_and_in_metres():
    plain, normalizer = sentinel(highway()), VecNormalize(highway(vehicles_count=2), clip_obs=1e9)
    normalised = sentinel(normalizer, learning_starts=1000).learn(200)
    normalizer.training = False
    shown, table = normalizer.reset(), normalizer.get_original_obs()
    in_metres, metres = sentinel(highway(**IN_METRES)), table * [1, 200, 12, 80, 80]
    assert not table[:, -1].any()  # an empty row

    def features(model, obs):
        return model.q_net.features_extractor(torch.as_tensor(obs, dtype=torch.float32)).detach().numpy()

    assert features(normalised, shown) == pytest.approx(features(plain, table), abs=1e-3)
    assert features(in_metres, metres) == pytest.approx(features(plain, table), abs=1e-5)


def test_optimism_is_the_best_of_several_draws():
    """A crash of -3 or, with a chance of 0.1, a prize of 1: two tries win it with a chance of 0.19."""
    probs = torch.tensor([[[[1.0, 0, 0], [0.8, 0, 0.2]]]])
    returns = Returns(torch.tensor([-3.0, -1, 1]), probs, probs.log(), None)
    assert [best_of(draws, returns).item() for draws in (1, 2)] == pytest.approx([-2.6, -3 + 4 * 0.19])
