"""Gaussian process regression at bounded cost, with draws that are whole functions.

Shapes: n points, D inputs, O independent outputs, N drawn functions. All tensors are float64. Each output has
a squared-exponential kernel, given as a row of D + 2 numbers: length scales, signal variance, noise variance.
"""

import math
from typing import Any

import torch
from torch import Tensor

from drive_risk.errors import import_extra

FIT_POINTS = 128  # the marginal likelihood costs their cube
FIT_STEPS = 40
MIN_NOISE = 1e-4  # variance, for outputs of unit scale
N_FEATURES = 128  # random Fourier features of a draw from the prior
JITTER = 1e-6


def default_kernels(n_outputs: int, n_inputs: int) -> Tensor:
    """Kernels [O, D + 2] for inputs and outputs of unit scale."""
    row = [math.sqrt(n_inputs)] * n_inputs + [1.0, 0.1]
    return torch.tensor(row, dtype=torch.float64).repeat(n_outputs, 1)


def _covariance(kernels: Tensor) -> Any:
    """gpytorch's module for these kernels, without their noise."""
    gpytorch, batch = import_extra("gpytorch", "gp"), kernels.shape[:1]
    shape = gpytorch.kernels.RBFKernel(ard_num_dims=kernels.shape[1] - 2, batch_shape=batch)
    covariance = gpytorch.kernels.ScaleKernel(shape, batch_shape=batch).double()
    shape.lengthscale, covariance.outputscale = kernels[:, None, :-2], kernels[:, -2]
    return covariance


@torch.enable_grad()
def fit_kernels(inputs: Tensor, targets: Tensor) -> Tensor:
    """Raise the marginal likelihood of the first `FIT_POINTS` of `inputs` [n, D] and `targets` [n, O]."""
    inputs, targets = inputs[:FIT_POINTS], targets[:FIT_POINTS]
    start = default_kernels(targets.shape[1], inputs.shape[1])
    covariance, log_noise = _covariance(start), start[:, -1].log().requires_grad_()
    normal = import_extra("gpytorch", "gp").distributions.MultivariateNormal
    optimizer = torch.optim.Adam([{"params": covariance.parameters()}, {"params": log_noise, "lr": 0.3}], 0.1)
    for _ in range(FIT_STEPS):
        noisy = covariance(inputs).add_diagonal(log_noise.exp()[:, None] + MIN_NOISE)
        optimizer.zero_grad()
        (-normal(torch.zeros_like(targets.T), noisy).log_prob(targets.T).sum()).backward()
        optimizer.step()
    fitted = (covariance.base_kernel.lengthscale[:, 0], covariance.outputscale, log_noise.exp() + MIN_NOISE)
    return torch.column_stack(fitted).detach()


def spread_out(points: Tensor, count: int) -> Tensor:
    """Up to `count` distinct rows of `points`, each the farthest from those before it."""
    chosen: list[int] = []
    gaps = points.new_full((len(points),), math.inf)
    while len(chosen) < min(count, len(points)) and gaps.max() > 0:
        chosen.append(int(gaps.argmax()))
        gaps = gaps.minimum((points - points[chosen[-1]]).square().sum(-1))
    return points[chosen]


class Functions:
    """N functions drawn from the posterior, by Matheron's rule: f = prior + k(., Z) K_ZZ^-1 (u - prior(Z)).

    The data act through the values u at `n_inducing` of the inputs, Z. With no more distinct inputs than
    that, this is the exact posterior, up to the random features of the prior draw.
    """

    @torch.no_grad()
    def __init__(
        self,
        kernels: Tensor,
        inputs: Tensor,
        targets: Tensor,
        n_functions: int,
        n_inducing: int,
        generator: torch.Generator,
    ) -> None:
        def normal(*shape: int) -> Tensor:
            return torch.randn(len(kernels), *shape, generator=generator, dtype=torch.float64)

        self.noise_variance = kernels[:, -1]
        self._covariance = _covariance(kernels)
        self._frequencies = normal(inputs.shape[1], N_FEATURES // 2) / kernels[:, :-2, None]
        self._amplitudes = (
            normal(N_FEATURES, n_functions) * (2 * kernels[:, -2, None, None] / N_FEATURES).sqrt()
        )
        self._inducing = spread_out(inputs, n_inducing)

        # With K_ZZ = L L' and u = L v, the data are a linear regression on v, whose prior is standard normal.
        identity = torch.eye(len(self._inducing), dtype=torch.float64)
        root = torch.linalg.cholesky(self._kernel(self._inducing) + JITTER * identity)
        design = torch.linalg.solve_triangular(root, self._kernel(inputs).mT, upper=False)
        noise = self.noise_variance[:, None, None]
        precision = torch.linalg.cholesky(identity + design @ design.mT / noise)
        mean = torch.cholesky_solve(design @ targets.T[..., None] / noise, precision)
        spread = torch.linalg.solve_triangular(precision.mT, normal(len(identity), n_functions), upper=True)
        prior = self._features(self._inducing) @ self._amplitudes
        self._corrections = torch.cholesky_solve(root @ (mean + spread) - prior, root)

    @torch.no_grad()
    def __call__(self, inputs: Tensor, functions: Tensor) -> Tensor:
        """Evaluate function `functions[i]` at `inputs[i]`, without noise -> [n, O]."""
        every = self._features(inputs) @ self._amplitudes + self._kernel(inputs) @ self._corrections
        return every[:, torch.arange(len(inputs)), functions].T

    def _features(self, inputs: Tensor) -> Tensor:
        angles = inputs @ self._frequencies
        return torch.cat([angles.cos(), angles.sin()], -1)

    def _kernel(self, inputs: Tensor) -> Tensor:
        """k(inputs, Z) -> [O, n, len(Z)]."""
        if not len(self._inducing):
            return inputs.new_zeros(len(self.noise_variance), len(inputs), 0)
        return self._covariance.forward(inputs, self._inducing)
