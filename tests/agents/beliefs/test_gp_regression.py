import numpy as np
import pytest
import torch

from drive_risk.agents.beliefs.gp_regression import Functions, fit_kernels

KERNELS = torch.tensor([[0.7, 1.5, 0.05]], dtype=torch.float64)
QUERIES = np.array([-3.0, -0.4, 0.3, 1.1, 2.0])


def kernel(a, b):
    return 1.5 * np.exp(-0.5 * ((a[:, None] - b) / 0.7) ** 2)


def draw(inputs, targets, n_functions, n_inducing, seed):
    data = (torch.from_numpy(column[:, None]) for column in (inputs, targets))
    return Functions(KERNELS, *data, n_functions, n_inducing, torch.Generator().manual_seed(seed))


@pytest.mark.parametrize(("n_points", "n_inducing"), [(0, 8), (6, 8), (300, 12)])
def test_drawn_functions_follow_the_exact_posterior(n_points, n_inducing):
    rng = np.random.default_rng(0)
    inputs = rng.uniform(-1.5, 1.5, n_points)
    targets = np.sin(2 * inputs) + rng.normal(0, 0.05**0.5, n_points)
    gain = np.linalg.solve(kernel(inputs, inputs) + 0.05 * np.eye(n_points), kernel(inputs, QUERIES)).T
    covariance = kernel(QUERIES, QUERIES) - gain @ kernel(inputs, QUERIES)
    where, which = torch.from_numpy(np.tile(QUERIES, 60)[:, None]), torch.arange(60).repeat_interleave(5)
    drawn = np.vstack(
        [draw(inputs, targets, 60, n_inducing, seed)(where, which).reshape(60, 5) for seed in range(60)]
    )
    spread = np.sqrt(covariance.diagonal())
    assert (drawn.mean(0) - gain @ targets) / spread == pytest.approx(0, abs=0.1)
    assert (np.cov(drawn.T) - covariance) / np.outer(spread, spread) == pytest.approx(0, abs=0.12)


def test_a_drawn_function_gives_the_same_answer_every_time():
    functions, far = draw(np.array([0.0]), np.array([1.0]), 2, 8, 0), torch.full((3, 1), 5.0).double()
    first, other, again = functions(far, torch.tensor([0, 1, 0]))
    assert first == again != other
    assert functions(far[:1] + 1e-4, torch.tensor([0])) == pytest.approx(first.item(), abs=1e-3)


def test_fitting_finds_the_noise_and_the_input_that_matters():
    inputs = torch.randn(128, 2, generator=torch.Generator().manual_seed(0)).double()
    targets = (2 * inputs[:, :1]).sin() + torch.from_numpy(np.random.default_rng(0).normal(0, 0.1, (128, 1)))
    relevant, irrelevant, _, noise = fit_kernels(inputs, targets)[0]
    assert irrelevant > 3 * relevant
    assert noise == pytest.approx(0.01, rel=0.4)
