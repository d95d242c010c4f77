import gymnasium as gym
import numpy as np
import pytest
import torch
from stable_baselines3 import HerReplayBuffer
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.envs import BitFlippingEnv, FakeImageEnv

from drive_risk import Sentinel, evaluate
from drive_risk.agents.sentinel.network import MemberLinear
from drive_risk.errors import InputError
from drive_risk.risk import MEASURES, composite_risk, ftrl_weights


def cartpole(**settings):
    return Sentinel(
        "MlpPolicy", "CartPole-v1", **{"v_min": -5, "v_max": 5, "seed": 0, "device": "cpu"} | settings
    )


@pytest.mark.parametrize("shared_layers", [0, 1, 2])
def test_the_ensemble_equals_its_members_run_one_by_one(shared_layers):
    network, obs = cartpole(policy_kwargs={"shared_layers": shared_layers}).q_net, torch.randn(9, 4)
    for member in range(4):
        hidden = network.trunk(obs)
        for layer in [*network.branches, network.head]:
            own = isinstance(layer, MemberLinear)
            hidden = hidden @ layer.weight[member] + layer.bias[member] if own else layer(hidden)
        expected = hidden.view(9, 2, 51).softmax(-1)
        torch.testing.assert_close(network.distributions(obs).probs[:, :, member], expected)


@pytest.mark.parametrize("name", MEASURES)
def test_scores_are_the_composite_risk_of_the_exposed_distributions(name):
    spec = name if name == "mean" else f"{name}:0.3"
    model = cartpole(aleatory_risk=spec, epistemic_risk=spec, ftrl_lambda=3)
    obs = 10 * np.random.default_rng(0).normal(size=(20, 4))
    atoms, probs = map(torch.tensor, model.return_distribution(obs))
    expected = composite_risk(atoms, probs, spec, spec, ftrl_weights(probs, 3)).numpy()
    assert probs.shape == (20, 2, 4, 51)
    assert model.action_risks(obs).score == pytest.approx(expected, abs=1e-4)
    chosen = model.predict(obs, deterministic=True)[0]
    assert expected[np.arange(20), chosen].tolist() == expected.max(1).tolist()


def test_where_every_action_may_crash_the_least_likely_crash_is_chosen():
    model = cartpole(aleatory_risk="cvar:0.05", n_atoms=2)
    model.q_net.head.weight.data.zero_()
    for crashes, best in (([0.9, 0.1], 1), ([0.1, 0.9], 0)):
        model.q_net.head.bias.data[:] = torch.tensor([[p, 1 - p] for p in crashes]).log().flatten()
        assert model.action_risks(np.zeros(4)).score == pytest.approx([-5, -5])
        assert model.predict(np.zeros(4), deterministic=True)[0] == best


def test_disagreement_is_the_spread_of_the_members_means():
    model = cartpole(n_atoms=2, n_members=2)
    model.q_net.head.weight.data.zero_()
    model.q_net.head.bias.data[:, 0] = torch.tensor([[0.5, 0.5, 0.1, 0.9], [0.5, 0.5, 0.7, 0.3]]).log()
    assert model.disagreement(np.zeros(4)) == pytest.approx([0, 3], abs=1e-5)  # means of 4 and -2


def test_widening_the_range_keeps_a_distribution_in_place():
    network, obs = cartpole().q_net, torch.randn(5, 4)
    network.head.bias.data -= ((network.atoms - 2) ** 2).repeat(2) / 2
    before = network.distributions(obs).probs @ network.atoms
    network.set_range(-12, 6)
    assert network.atoms[[0, -1]].tolist() == [-12, 6]
    torch.testing.assert_close(network.distributions(obs).probs @ network.atoms, before, atol=0.05, rtol=0)


def test_an_exported_policy_keeps_its_rule_and_atoms(tmp_path):
    model, obs = cartpole(), torch.randn(5, 4)
    model.set_risk("evar:0.1", "wang:2")
    model.policy.save(tmp_path / "policy")
    torch.testing.assert_close(
        type(model.policy).load(tmp_path / "policy", "cpu").q_net(obs), model.q_net(obs)
    )


def test_each_env_explores_on_its_own_coin():
    model = cartpole()
    model.exploration_rate, obs = 0.5, np.zeros((4000, 4))
    strays = model.predict(obs)[0] != model.predict(obs, deterministic=True)[0]
    assert strays.mean() == pytest.approx(0.25, abs=0.03)


def test_loading_with_other_envs_rescales_only_the_defaults(tmp_path):
    cartpole(learning_starts=7).save(tmp_path / "model")
    model = Sentinel.load(tmp_path / "model", make_vec_env("CartPole-v1", 32))
    assert (model.learning_starts, model.train_freq.frequency, model.gradient_steps) == (7, 1, 4)


def test_images_train_the_cnn():
    model = Sentinel("CnnPolicy", FakeImageEnv(40, 40), buffer_size=50, learning_starts=8, batch_size=4)
    first_layer = next(model.q_net.features_extractor.parameters())
    before = first_layer.clone()
    model.learn(16)
    assert not torch.equal(first_layer, before)


def test_nan_is_an_error_and_never_an_action():
    with pytest.raises(InputError, match="NaN"):
        cartpole().predict(np.full(4, np.nan), deterministic=True)
    env = gym.wrappers.TransformReward(gym.make("CartPole-v1"), lambda reward: np.nan)
    with pytest.raises(InputError, match="reward"):
        Sentinel("MlpPolicy", env).learn(200)


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"n_members": 0}, "n_members"),
        ({"n_atoms": 10**9}, "n_atoms"),
        ({"mask_probability": 33}, "mask_probability"),
        ({"ftrl_lambda": float("nan")}, "ftrl_lambda"),
        ({"gamma": "high"}, "gamma"),
        ({"batch_size": 2**17 + 1}, "batch_size"),
        ({"objective": "statc"}, "objective"),
        ({"v_min": 9}, "below v_max"),
        ({"v_max": None}, "both"),
        ({"target_epistemic_risk": "cvar:25"}, "0.25"),
    ],
)
def test_bad_settings_get_one_line(settings, cause):
    with pytest.raises(InputError, match=cause) as error:
        cartpole(**settings)
    assert "\n" not in str(error.value)


def test_hindsight_replay_warns_if_it_is_asked_for_masks():
    with pytest.warns(UserWarning, match="no bootstrap masks"):
        Sentinel(
            "MultiInputPolicy", BitFlippingEnv(3), replay_buffer_class=HerReplayBuffer, mask_probability=0.5
        )


def test_with_hindsight_replay_it_soon_reaches_goals_that_chance_does_not(tmp_path):
    env, hasty = BitFlippingEnv(8), {"train_freq": 1, "gradient_steps": 1, "target_update_interval": 100}
    model = Sentinel(
        "MultiInputPolicy", env, 2e-3, replay_buffer_class=HerReplayBuffer, buffer_size=2000, seed=0, **hasty
    ).learn(1200)
    assert np.mean(list(model.ep_success_buffer)[-30:]) > 0.8 and model.replay_buffer_kwargs == {}
    model.save(tmp_path / "model")
    assert Sentinel.load(tmp_path / "model", env).n_atoms == model.n_atoms


@pytest.mark.parametrize("seed", range(3))
def test_with_hindsight_replay_and_no_settings_fifty_updates_solve_two_bits(seed):
    env, buffer = BitFlippingEnv(2), {"replay_buffer_class": HerReplayBuffer, "buffer_size": 1000}
    model = Sentinel("MultiInputPolicy", env, seed=seed, **buffer).learn(500)
    assert evaluate(model, env, episodes=30).success_rate.value == 1


def test_a_target_interval_shorter_than_one_step_of_all_envs_warns():
    with pytest.warns(UserWarning, match="target_update_interval"):
        Sentinel("MlpPolicy", make_vec_env("CartPole-v1", 2), target_update_interval=1, buffer_size=10)
