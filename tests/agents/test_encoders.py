import gymnasium as gym
import highway_env  # noqa: F401
import numpy as np
import pytest
import torch
from gymnasium import spaces
from stable_baselines3 import DQN, PPO
from stable_baselines3.common.vec_env import DummyVecEnv, VecFrameStack

from drive_risk.agents.encoders import VehicleEncoder
from drive_risk.errors import InputError


def encoder(*shape, **settings):
    torch.manual_seed(0)
    return VehicleEncoder(spaces.Box(-np.inf, np.inf, shape), **settings)


def test_the_order_of_cars_does_not_matter_but_the_ego_and_each_car_do():
    encode, table = encoder(5, 7), torch.randn(8, 5, 7)
    torch.testing.assert_close(encode(table[:, [0, 3, 1, 4, 2]]), encode(table))
    for rows in ([1, 0, 2, 3, 4], [0, 1, 2, 3, 3]):
        assert (encode(table[:, rows]) != encode(table)).any(-1).all()


@pytest.mark.parametrize("zoom", [None, 8])
def test_empty_rows_have_no_effect(zoom):
    table = torch.randn(8, 3, 7)
    padded = torch.cat([table[:, :2], torch.zeros(8, 6, 7), table[:, 2:]], dim=1)
    torch.testing.assert_close(encoder(9, 7, zoom=zoom)(padded), encoder(3, 7, zoom=zoom)(table))


@pytest.mark.parametrize(("smooth", "unit"), [(False, torch.relu), (True, lambda x: x * x.sigmoid())])
def test_a_table_is_encoded_as_by_a_loop_over_its_cars(smooth, unit):
    encode, tables = encoder(4, 3, widths=(5, 6), zoom=2, smooth=smooth), torch.randn(4, 4, 3)
    for count, table in enumerate(tables):
        table[1 + count :] = 0
    for count, (table, found) in enumerate(zip(tables, encode(tables), strict=True)):
        ego, *cars = torch.cat([table, (2 * table).tanh()], dim=1)[: 1 + count]
        codes = [
            encode.layers[1](unit(encode.layers[0](torch.cat([car, ego, torch.ones(1)])))) for car in cars
        ]
        traffic = torch.stack([torch.zeros(6), *codes]).amax(0)
        torch.testing.assert_close(found, torch.cat([unit(encode.ego(ego)), traffic]))
        torch.testing.assert_close(encode(table[None])[0], found)


def test_stacked_frames_are_read_one_by_one_in_either_layout():
    old, new = torch.randn(2, 8, 5, 7)
    expected = torch.cat([encoder(5, 7)(old), encoder(5, 7)(new)], dim=-1)
    new = new[:, [0, 4, 3, 2, 1]]
    torch.testing.assert_close(encoder(5, 14, n_stack=2)(torch.cat([old, new], dim=-1)), expected)
    torch.testing.assert_close(encoder(2, 5, 7)(torch.stack([old, new], dim=1)), expected)


def test_gradients_match_finite_differences():
    encode = encoder(4, 3, widths=(5, 6), ego_width=2).double()
    assert torch.autograd.gradcheck(encode, torch.randn(2, 4, 3, dtype=torch.float64, requires_grad=True))


@pytest.mark.parametrize(
    ("algorithm", "settings"), [(DQN, {"learning_starts": 2}), (PPO, {"n_steps": 8, "batch_size": 8})]
)
def test_stock_algorithms_train_it_on_stacked_stock_observations(algorithm, settings):
    env = VecFrameStack(DummyVecEnv([lambda: gym.make("highway-fast-v0", config={"vehicles_count": 3})]), 2)
    policy_kwargs = {"features_extractor_class": VehicleEncoder, "features_extractor_kwargs": {"n_stack": 2}}
    model = algorithm("MlpPolicy", env, policy_kwargs=policy_kwargs, seed=0, device="cpu", **settings)
    trained = next(module for module in model.policy.modules() if isinstance(module, VehicleEncoder))
    before = [weight.clone() for weight in trained.parameters()]
    model.learn(8)
    assert not any(torch.equal(a, b) for a, b in zip(before, trained.parameters(), strict=True))


@pytest.mark.parametrize(
    ("shape", "settings"),
    [((7,), {}), ((1, 7), {}), ((5, 7), {"n_stack": 2}), ((5, 7), {"widths": []}), ((5, 7), {"zoom": 0})],
)
def test_other_shapes_are_refused(shape, settings):
    with pytest.raises(InputError):
        encoder(*shape, **settings)
