"""A model is refused where it would misread what it sees, however alike the spaces."""

import gymnasium as gym
import numpy as np
import pytest
from stable_baselines3 import DQN, PPO
from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize

from drive_risk import evaluate, make_env, make_vec_env
from drive_risk.errors import InputError

ROAD = "highway-fast-v0"
MISREAD = {
    "observation.features": {
        "observation": {"type": "Kinematics", "features": ["presence", "vx", "vy", "x", "y"]}
    },
    "observation.absolute": {"observation": {"type": "Kinematics", "absolute": True}},
    "observation.normalize": {"observation": {"type": "Kinematics", "normalize": False}},
    "action.target_speeds": {"action": {"type": "DiscreteMetaAction", "target_speeds": [0, 10, 20]}},
    "policy_frequency": {"policy_frequency": 5},
}


def small(env, algorithm=PPO):
    options = {"n_steps": 64} if algorithm is PPO else {"buffer_size": 100}
    return algorithm("MlpPolicy", env, policy_kwargs={"net_arch": [4]}, seed=0, **options)


@pytest.mark.parametrize("key", MISREAD)
def test_a_forgotten_config_is_refused(key, tmp_path):
    config = MISREAD[key]
    small(make_vec_env(ROAD, config=config)).save(tmp_path / "model")
    for model in (small(gym.make(ROAD, config=config)), PPO.load(tmp_path / "model")):
        for env in (ROAD, make_env(ROAD), lambda: gym.make(ROAD)):
            with pytest.raises(InputError, match=f"trained with {key} = "):
                evaluate(model, env, episodes=1)
        assert len(evaluate(model, ROAD, config=config, episodes=1).episodes) == 1


def test_other_traffic_and_restated_defaults_are_no_misfit():
    observation = {"type": "Kinematics", "absolute": False, "features": ["presence", "x", "y", "vx", "vy"]}
    model = small(gym.make(ROAD, config={"observation": observation, "lanes_count": 2, "duration": 5}))
    assert evaluate(model, "highway-v0", episodes=1).place == "highway-v0"


@pytest.mark.parametrize(("trained", "tested"), [("merge-v0", "roundabout-v0"), ("highway", "overtaking")])
def test_another_road_with_the_same_spaces_is_refused(trained, tested, tmp_path):
    if tested == "overtaking":
        tested = tmp_path / "more.toml"
        tested.write_text('extends = "overtaking"\n[observation]\ncars = 8\n')
    with pytest.raises(InputError, match="would be misread"):
        evaluate(small(make_env(trained)), tested)


def test_a_subclass_that_steps_in_its_own_way_is_not_taken_for_its_parent():
    class Doubled(type(gym.make(ROAD).unwrapped)):
        def step(self, action):
            obs, *rest = super().step(action)
            return 2 * obs, *rest

    with pytest.raises(InputError, match="Doubled"):
        evaluate(small(Doubled()), ROAD)


@pytest.mark.parametrize("env_id", ["two-way-v0", "CartPole-v1"])
def test_missing_statistics_are_found_whatever_the_observation(env_id, tmp_path):
    def bare():
        return DummyVecEnv([lambda: gym.make(env_id)])

    model = small(VecNormalize(bare())).learn(64)
    model.save(tmp_path / "model")
    for env in (None, bare(), VecNormalize(bare())):
        with pytest.raises(InputError, match="trained under VecNormalize"):
            evaluate(PPO.load(tmp_path / "model", env), env_id, episodes=1)
    returns = [
        evaluate(model, env, episodes=2).returns for env in (model.get_env(), bare(), VecNormalize(bare()))
    ]
    np.testing.assert_array_equal(returns[1:], returns[:2])


@pytest.mark.parametrize("algorithm", [PPO, DQN])
def test_a_saved_model_that_saw_rescaled_vehicles_is_refused_without_its_wrapper(algorithm, tmp_path):
    env = gym.wrappers.TransformObservation(make_env(ROAD), lambda obs: 3 * obs, None)
    small(env, algorithm).learn(64).save(tmp_path / "model")
    with pytest.raises(InputError, match="other observations"):
        evaluate(algorithm.load(tmp_path / "model"), ROAD)
    assert len(evaluate(algorithm.load(tmp_path / "model"), env, episodes=1).episodes) == 1
