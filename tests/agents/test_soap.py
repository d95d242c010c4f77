import io
import os

import pytest
import torch
from stable_baselines3 import PPO

from drive_risk import Sentinel, VehicleEncoder, make_vec_env
from drive_risk.agents.soap import MAX_SIDE, Soap

DEVICE = os.environ.get("DRIVE_RISK_TEST_DEVICE", "cpu")


def descend(optimizer, loss, steps):
    for _ in range(steps):
        optimizer.zero_grad()
        loss().backward()
        optimizer.step()
    return loss().item()


def regression(shape=(6, 8)):
    """Inputs that are almost copies of each other, whose differences decide the answer."""
    torch.manual_seed(0)
    inputs = torch.randn(200, 1) + 0.03 * torch.randn(200, 8)
    truth = torch.randn(shape)
    answers = (truth - truth.mean(-1, keepdim=True)) @ inputs.T
    weight = torch.zeros(shape, requires_grad=True)
    return weight, lambda: (weight @ inputs.T - answers).square().mean()


@pytest.mark.parametrize("shape", [(6, 8), (3, 6, 8)])
def test_it_fits_correlated_inputs_that_hold_adam_back(shape):
    def remaining(kind, rate):
        weight, loss = regression(shape)
        return descend(kind([weight], lr=rate), loss, 200)

    assert remaining(Soap, 0.03) < 0.1 * min(
        remaining(torch.optim.Adam, rate) for rate in (0.003, 0.01, 0.03)
    )


def test_turning_the_problem_turns_the_steps():
    torch.manual_seed(0)
    left, right = (torch.linalg.qr(torch.randn(4, 4, dtype=torch.float64)).Q for _ in range(2))
    plain, turned = (torch.zeros(4, 4, dtype=torch.float64, requires_grad=True) for _ in range(2))
    optimizers = Soap([plain]), Soap([turned])
    for gradient in torch.randn(20, 4, 4, dtype=torch.float64):
        plain.grad, turned.grad = gradient, left @ gradient @ right
        for optimizer in optimizers:
            optimizer.step()
    assert plain.norm() > 1e-3
    torch.testing.assert_close(turned, left @ plain @ right)


@pytest.mark.parametrize("shape", [(5,), (2, 2, 3, 3), (2, MAX_SIDE + 1)])
def test_other_shapes_get_adam_with_a_warm_up(shape):
    ours, theirs = (torch.zeros(shape, requires_grad=True) for _ in range(2))
    soap, adam = Soap([ours], lr=0.5), torch.optim.Adam([theirs], betas=(0.9, 0.99))
    for step in range(1, 6):
        ours.grad = theirs.grad = torch.randn(shape)
        adam.param_groups[0]["lr"] = 0.01 * step
        soap.step()
        adam.step()
    torch.testing.assert_close(ours, theirs)


def test_a_zero_gradient_moves_nothing():
    weight = torch.ones(3, 4, requires_grad=True)
    descend(Soap([weight, torch.ones(2, requires_grad=True)]), lambda: 0 * weight.sum(), 5)
    assert (weight == 1).all()


def test_a_stored_state_carries_on_exactly():
    weight, loss = regression()
    optimizer, stored = Soap([weight]), io.BytesIO()
    descend(optimizer, loss, 10)
    torch.save((weight.detach(), optimizer.state_dict()), stored)
    expected = descend(optimizer, loss, 10)
    stored.seek(0)
    weight.data, state = torch.load(stored, weights_only=True)
    resumed = Soap([weight])
    resumed.load_state_dict(state)
    assert descend(resumed, loss, 10) == expected


@pytest.mark.parametrize(
    ("algorithm", "settings"), [(PPO, {"n_steps": 32}), (Sentinel, {"learning_starts": 8, "buffer_size": 64})]
)
def test_algorithms_train_save_and_resume_with_it_on_the_encoder(tmp_path, algorithm, settings):
    env = make_vec_env("intersection", 2)
    parts = {"optimizer_class": Soap, "features_extractor_class": VehicleEncoder}
    model = algorithm("MlpPolicy", env, policy_kwargs=parts, device=DEVICE, **settings)
    model.learn(64).save(tmp_path / "model")
    loaded = algorithm.load(tmp_path / "model", env, device=DEVICE)
    weight = next(loaded.policy.parameters())
    before = weight.clone()
    assert "left" in loaded.policy.optimizer.state[weight]
    loaded.learn(64)
    assert weight.device.type == DEVICE and not torch.equal(weight, before)
