import gymnasium
import numpy as np
import pytest
from stable_baselines3.common.env_util import make_vec_env as make_copies

from drive_risk import BBI, ERSBI, make_vec_env
from drive_risk.agents.beliefs import Transitions
from drive_risk.errors import InputError

pytestmark = pytest.mark.parametrize("algorithm", [ERSBI, BBI])


def chain(name="NChain", **settings):
    return gymnasium.make(f"drive_risk/{name}-v0", **settings)


def greedy(model):
    return model.predict(np.arange(model.observation_space.n), deterministic=True)[0]


def test_finds_the_far_reward_of_both_chains(algorithm):
    assert (greedy(algorithm("MlpPolicy", chain(), n_steps=100, seed=0).learn(4000)) == 0).all()
    loops = algorithm("MlpPolicy", chain("DoubleLoop"), n_steps=50, seed=0).learn(1500)
    assert (greedy(loops)[[0, 5, 6, 7, 8]] == 1).all()


def test_crosses_the_slippery_lake(algorithm):
    env = make_copies("FrozenLake-v1", 8)
    actions = greedy(algorithm("MlpPolicy", env, n_steps=100, seed=0).learn(30_000))
    outcomes, values = env.get_attr("P", 0)[0], np.zeros(16)
    for _ in range(100):
        values = [
            sum(p * (r if end else values[to]) for p, to, r, end in outcomes[s][actions[s]])
            for s in range(16)
        ]
    assert values[0] > 0.6


def test_a_time_limit_is_not_an_ending_and_a_reset_is_not_a_move(algorithm):
    belief = (
        algorithm("MlpPolicy", chain("DoubleLoop", max_episode_steps=1), horizon=2, seed=0).learn(50).belief
    )
    assert belief.start_counts[0] == belief.visits.sum() == 50
    assert set(belief.edges % 10) <= {1, 5}


def test_aversion_prefers_the_known_action_until_data_settle_it(algorithm):
    def choice(trials, **risk):
        """Action 0 is known to pay 1. Action 1 has paid 0 and 5 in turn."""
        actions, rewards = (
            np.repeat([0, 1], [200, trials]),
            np.append(np.ones(200), np.arange(trials) % 2 * 5),
        )
        states = np.zeros_like(actions)
        model = algorithm("MlpPolicy", chain(), n_models=100, horizon=1, seed=0, **risk)
        model.belief.update(Transitions(states, actions, rewards, states, states > 0, states == 0))
        model.train()
        return greedy(model)[0]

    assert [choice(2), choice(2, beta=-2), choice(2, epistemic_risk="cvar:0.2")] == [1, 0, 0]
    assert [choice(200), choice(200, beta=-2), choice(200, epistemic_risk="cvar:0.2")] == [1, 1, 1]


def test_the_value_distribution_closes_in_on_the_true_value(algorithm):
    model = algorithm("MlpPolicy", chain("DoubleLoop"), horizon=10, gamma=1.0, n_steps=50, seed=0)
    early = model.learn(20).value_distribution(0)
    late = model.learn(3000).value_distribution([0])[0]
    assert late.mean() == pytest.approx(4, abs=0.15)
    assert 0 < late.std() < early.std() / 10
    assert model.value_posterior(np.tile([0.0, 1.0], (9, 1)))[0].mean() == pytest.approx(4, abs=0.15)
    with pytest.raises(InputError, match="action probabilities"):
        model.value_posterior(np.ones((9, 2)))
    with pytest.raises(InputError, match="between 0 and 8"):
        model.predict(np.array([-1]))


def test_a_driving_env_is_told_its_wrapper(algorithm):
    with pytest.raises(InputError, match=r"DrivingState\(env\)"):
        algorithm("MlpPolicy", make_vec_env("intersection", 2, n_threads=1))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"n_models": 10**8}, "over the limit"),
        ({"n_models": 0}, "n_models"),
        ({"gamma": 1.5}, "gamma"),
        ({"beta": float("nan")}, "beta"),
        ({"beta": -1, "epistemic_risk": "cvar:0.5"}, "not both"),
        ({"belief_kwargs": {"reward_prio": 1}}, "did you mean 'reward_prior'"),
    ],
)
def test_bad_settings_are_refused(algorithm, settings, message):
    with pytest.raises(InputError, match=message):
        algorithm("MlpPolicy", chain(), **settings)


def test_a_newer_format_and_another_kind_of_belief_are_refused(algorithm, tmp_path):
    model = algorithm("MlpPolicy", chain())
    with pytest.raises(InputError, match="saved belief"):
        model.belief.load_state_dict({})
    model.format_version += 1
    model.save(tmp_path / "model.zip")
    with pytest.raises(InputError, match="upgrade"):
        algorithm.load(tmp_path / "model.zip")
