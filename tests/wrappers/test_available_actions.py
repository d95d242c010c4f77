import numpy as np
import pytest
from highway_env.envs.highway_env import HighwayEnvFast
from sb3_contrib import MaskablePPO
from sb3_contrib.common.maskable.utils import get_action_masks
from stable_baselines3.common.env_util import make_vec_env as make_stock_vec_env

from drive_risk import evaluate, make_vec_env
from drive_risk.errors import InputError
from drive_risk.wrappers import AvailableActions


class NeverFaster(HighwayEnvFast):
    def action_masks(self):
        return np.arange(5) != 3


@pytest.mark.parametrize("scenario", ["merge", "highway-fast-v0", "roundabout-v0", "intersection"])
def test_the_engine_masks_what_highway_env_does(scenario):
    ours, theirs = (
        AvailableActions(make_vec_env(scenario, 2, seed=0, backend=backend, n_threads=1))
        for backend in ("compiled", "hybrid")
    )
    ours.reset(), theirs.reset()
    masks = []
    for actions in np.random.default_rng(0).integers(ours.action_space.n, size=(40, 2)):
        ours.step(actions), theirs.step(actions)
        masks.append(get_action_masks(ours))
        assert np.array_equal(masks[-1], get_action_masks(theirs))
    assert len(np.unique(np.concatenate(masks), axis=0)) >= 3


def test_a_class_keeps_its_own_masks_in_evaluation():
    env = AvailableActions(make_vec_env(NeverFaster, 2, config={"vehicles_count": 0, "duration": 5}))
    model = MaskablePPO("MlpPolicy", env, n_steps=8, batch_size=16, device="cpu")
    model.policy.action_net.bias.data[3], model.policy.action_net.bias.data[1] = 20, 10
    result = evaluate(model, NeverFaster, config={"vehicles_count": 0, "duration": 5}, episodes=2)
    assert result.mean_speed.value == pytest.approx(25)


def test_it_refuses_what_has_no_masks():
    with pytest.raises(InputError, match="DiscreteMetaAction"):
        AvailableActions(make_vec_env("highway-continuous"))
    with pytest.raises(InputError, match="make_vec_env"):
        AvailableActions(make_stock_vec_env("CartPole-v1"))
