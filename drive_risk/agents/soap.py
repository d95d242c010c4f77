"""The SOAP optimiser (Vyas et al., 2024): Adam in the eigenbasis of each weight matrix's gradients."""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor
from torch.optim.adam import adam

MAX_SIDE = 512  # a matrix with a longer side gets plain Adam, since its eigenvectors would cost too much
STEPS_PER_SAMPLE = 4  # of the gradients' covariances
SAMPLE_WEIGHT = 0.05
STEPS_PER_BASIS = 128
WARM_UP_STEPS = 50  # the first bases rest on a few gradients
JITTER = 1e-7  # of a covariance's trace; keeps `eigh` converging where units are dead


class Soap(torch.optim.Optimizer):
    """A stand-in for Adam, as any stable-baselines3 policy's `optimizer_class`.

    With L and R the eigenvectors of E[G Gᵀ] and E[Gᵀ G], Adam runs on Lᵀ G R and its step is turned back.
    Inputs that move together, such as the positions of two cars, then no longer slow each other down.
    It suits about three times Adam's learning rate. Vectors and convolutions get plain Adam.
    """

    def __init__(
        self,
        params: Iterable[Any],
        lr: float = 1e-2,
        betas: tuple[float, float] = (0.9, 0.99),
        eps: float = 1e-8,
    ) -> None:
        super().__init__(params, {"lr": lr, "betas": betas, "eps": eps, "n_steps": 0})

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        for group in self.param_groups:
            weights = [weight for weight in group["params"] if weight.grad is not None]
            states = [self.state[weight] for weight in weights]
            gradients = [_turned_gradient(weight, self.state[weight], group["n_steps"]) for weight in weights]
            moves = [torch.zeros_like(gradient) for gradient in gradients]
            group["n_steps"] += 1
            adam(
                moves,
                gradients,
                [state["exp_avg"] for state in states],
                [state["exp_avg_sq"] for state in states],
                [],
                [state["step"] for state in states],
                fused=True,
                amsgrad=False,
                beta1=group["betas"][0],
                beta2=group["betas"][1],
                lr=group["lr"] * min(group["n_steps"] / WARM_UP_STEPS, 1),
                weight_decay=0,
                eps=group["eps"],
                maximize=False,
            )
            for weight, state, move in zip(weights, states, moves, strict=True):
                weight += state["left"] @ move @ state["right"].T if "left" in state else move

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        super().load_state_dict(state_dict)
        for weight, state in self.state.items():  # the fused kernel counts steps on the weight's device
            state["step"] = state["step"].to(weight.device)


def _turned_gradient(weight: Tensor, state: dict[str, Tensor], n_steps: int) -> Tensor:
    """The gradient in the weight's basis, which is kept up to date. A stack of matrices shares one."""
    gradient, is_new = weight.grad, not state
    assert gradient is not None
    if is_new:
        state.update(exp_avg=torch.zeros_like(weight), exp_avg_sq=torch.zeros_like(weight))
        state["step"] = torch.zeros((), device=weight.device)
    if weight.ndim not in (2, 3) or weight.shape[-2] == 1 or max(weight.shape[-2:]) > MAX_SIDE:
        return gradient
    if is_new or n_steps % STEPS_PER_SAMPLE == 0:
        for side, rows in (("left", gradient), ("right", gradient.mT)):
            rows = rows.movedim(-2, 0).flatten(1)
            if is_new:
                state[side] = torch.eye(len(rows), dtype=rows.dtype, device=rows.device)
                state[f"{side}_covariance"] = torch.zeros_like(state[side])
            state[f"{side}_covariance"].addmm_(rows, rows.T, beta=1 - SAMPLE_WEIGHT)
    if is_new or n_steps % STEPS_PER_BASIS == 0 or n_steps.bit_count() == 1:
        _renew_basis(state)
    return state["left"].T @ gradient @ state["right"]


def _renew_basis(state: dict[str, Tensor]) -> None:
    """Carry Adam's moments over, the second as if the old coordinates were independent."""
    left, right = _eigenvectors(state["left_covariance"]), _eigenvectors(state["right_covariance"])
    before, after = left.T @ state["left"], state["right"].T @ right
    state["exp_avg"] = before @ state["exp_avg"] @ after
    state["exp_avg_sq"] = before.square() @ state["exp_avg_sq"] @ after.square()
    state.update(left=left, right=right)


def _eigenvectors(covariance: Tensor) -> Tensor:
    small = covariance.cpu()  # Apple's GPUs have neither float64 nor `eigh`
    scaled = small.double() / small.trace().clamp(min=torch.finfo(small.dtype).tiny)
    scaled.diagonal().add_(JITTER)
    return torch.linalg.eigh(scaled).eigenvectors.to(small.dtype).to(covariance.device)
