import numpy as np
import pytest
import torch
from gymnasium.spaces import Discrete
from stable_baselines3.common.policies import ActorCriticPolicy

from drive_risk.agents.beliefs import TabularModels
from drive_risk.agents.erspg.imagination import denoise, imagine, world_weights
from drive_risk.risk import CVaR, Entropic, Mean

GAMMA, HORIZON = 0.8, 5


def table_policy(n_states):
    torch.manual_seed(0)
    return ActorCriticPolicy(Discrete(n_states), Discrete(2), lambda _: 0.0, net_arch=[], ortho_init=False)


def estimated_gradient(policy, imagined):
    _, log_probs, _ = policy.evaluate_actions(
        torch.as_tensor(imagined.obs), torch.as_tensor(imagined.actions)
    )
    total = (torch.as_tensor(imagined.weights * imagined.advantages) * log_probs).sum()
    return torch.autograd.grad(total, policy.action_net.weight)[0].numpy()


def test_weights_are_the_measures_derivative():
    values = np.array([0.0, 3.0, 1.0, 2.0])
    assert world_weights(Entropic(-2), values) == pytest.approx(
        np.exp(-2 * values) / np.exp(-2 * values).sum()
    )
    assert world_weights(CVaR(0.375), values) == pytest.approx([2 / 3, 0, 1 / 3, 0])


def test_denoising_regresses_the_true_values_on_their_estimates():
    rng = np.random.default_rng(0)
    estimates = rng.normal(5, 1, 20_000) + rng.normal(0, 2, (2, 20_000))
    assert denoise(estimates) == pytest.approx(5 + (estimates - 5) / (1 + 2**2), abs=0.2)
    assert denoise(np.ones((2, 1))).tolist() == [[1], [1]]


def test_the_estimate_matches_the_exact_gradient_of_equation_4_4():
    rng, policy = np.random.default_rng(1), table_policy(3)
    probabilities, rewards = rng.dirichlet(np.ones(4), (3, 3, 2)), rng.normal(size=(3, 3, 2))
    models = TabularModels.from_dense(probabilities, rewards, np.array([1.0, 0.0, 0.0]), rng)

    def exact(beta):
        choices, values = policy.action_net(torch.eye(3)).softmax(-1).double(), torch.zeros(3, 3).double()
        for _ in range(HORIZON):
            later = torch.einsum("nsat,nt->nsa", torch.tensor(probabilities[..., :3]), values)
            values = (choices * (torch.tensor(rewards) + GAMMA * later)).sum(-1)
        objective = (beta * values[:, 0]).exp().mean().log() / beta
        return torch.autograd.grad(objective, policy.action_net.weight)[0].numpy()

    estimate = estimated_gradient(
        policy, imagine(policy, models, 3, 40_000, Entropic(-2), GAMMA, 1.0, HORIZON)
    )
    errors = [np.linalg.norm(estimate - exact(beta)) / np.linalg.norm(exact(beta)) for beta in (-2, -1e-6)]
    assert errors[0] < 0.02
    assert errors[1] > 0.2  # the neutral gradient is another one


def coin(payoffs):
    """Copies of one world. Action 0 ends unpaid; action 1 leads to either payoff, with equal chance."""
    probabilities, rewards = np.zeros((3, 2, 4)), np.zeros((3, 2))
    probabilities[..., 3], probabilities[0, 1], rewards[1:] = 1, [0, 0.5, 0.5, 0], np.array(payoffs)[:, None]
    copies = (np.broadcast_to(table, (2000, *table.shape)) for table in (probabilities, rewards))
    return TabularModels.from_dense(*copies, np.eye(3)[0], np.random.default_rng(0))


def test_chance_within_a_world_is_not_feared():
    policy = table_policy(3)
    gradient = estimated_gradient(policy, imagine(policy, coin([-1, 3]), 2000, 1, Entropic(-5), 1.0, 1.0, 2))
    assert gradient[1, 0] > 0.1  # weighting an episode by its own return would avoid the bet


def test_a_good_baseline_removes_variance_and_warm_up_scales_only_penalties():
    policy = table_policy(3)
    with torch.no_grad():
        policy.value_net.weight[:], policy.value_net.bias[:] = torch.tensor([0.0, -1.0, 3.0]), 0
    imagined = imagine(policy, coin([-4, 3]), 2000, 1, Mean(), 1.0, 1.0, 2, penalty_scale=0.25)
    assert set(imagined.targets[imagined.obs > 0]) == {-1, 3}
    assert not imagined.advantages[imagined.obs > 0].any()
