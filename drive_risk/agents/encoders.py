"""A features extractor for tables of vehicles, which any stable-baselines3 policy can use."""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import torch
from gymnasium import spaces
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
from torch import Tensor, nn

from drive_risk.errors import InputError


class VehicleEncoder(BaseFeaturesExtractor):
    """Encode a table whose first row is the ego and whose other rows are cars in any order.

    One small network reads each car beside the ego, and each of its outputs is maximised over the cars.
    Rows of zeros are empty and have no effect. The result is that maximum beside the ego's own encoding.

    :param observation_space: a Box [rows, features], or [frames, rows, features] as Gymnasium stacks it.
    :param widths: the layers of the network that reads each car.
    :param ego_width: the size of the ego's own encoding.
    :param n_stack: the `n_stack` of a `VecFrameStack`. Each frame is then read by itself, since a row may
        hold another car in the next frame. Left at 1, a stacked row is read as one long row.
    """

    def __init__(
        self,
        observation_space: spaces.Space,
        widths: Sequence[int] = (64, 64),
        ego_width: int = 32,
        n_stack: int = 1,
    ) -> None:
        shape = observation_space.shape or ()
        if not isinstance(observation_space, spaces.Box) or len(shape) not in (2, 3) or shape[-2] < 2:
            found = f"{type(observation_space).__name__} of shape {shape}"
            raise InputError(f"VehicleEncoder needs a Box of vehicles by features, not a {found}")
        if not widths or min(*widths, ego_width, n_stack) < 1:
            raise InputError("VehicleEncoder's widths, ego_width and n_stack must be positive")
        if shape[-1] % n_stack:
            raise InputError(f"{shape[-1]} columns cannot be {n_stack} stacked frames")
        super().__init__(observation_space, math.prod(shape[:-2]) * n_stack * (widths[-1] + ego_width))
        self.n_stack, self.n_rows, self.n_columns = n_stack, shape[-2], shape[-1] // n_stack
        self.ego = nn.Linear(self.n_columns, ego_width)
        # Without biases an empty row stays zero in every layer; the `present` input stands in for them.
        sizes = [2 * self.n_columns + 1, *widths]
        self.layers = nn.ModuleList(nn.Linear(a, b, bias=False) for a, b in pairwise(sizes))
        for weight in (self.ego.weight, *self.layers.parameters()):
            nn.init.kaiming_uniform_(weight, nonlinearity="relu")

    def forward(self, observations: Tensor) -> Tensor:
        """[batch, *observation shape] -> [batch, features_dim]."""
        stacked = observations.reshape(-1, self.n_rows, self.n_stack, self.n_columns)
        tables = stacked.transpose(1, 2).flatten(0, 1)
        ego, cars = tables[:, :1], tables[:, 1:]
        present = cars.abs().sum(-1, keepdim=True).sign()
        hidden = torch.cat([cars, ego * present, present], dim=-1).flatten(0, 1)
        *inner, last = self.layers
        for layer in inner:
            hidden = layer(hidden).relu_()
        traffic = _MaxOverCars.apply(last(hidden).unflatten(0, cars.shape[:2]))
        return torch.cat([self.ego(ego[:, 0]), traffic], dim=-1).relu_().view(-1, self.features_dim)


class _MaxOverCars(torch.autograd.Function):
    """`amax` over axis 1, with a faster backward pass in which tied cars each get the whole gradient."""

    @staticmethod
    def forward(ctx: Any, codes: Tensor) -> Tensor:
        maximum = codes.amax(1)
        ctx.save_for_backward(codes, maximum)
        return maximum

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> Tensor:
        codes, maximum = ctx.saved_tensors
        return torch.eq(codes, maximum.unsqueeze(1), out=torch.empty_like(codes)).mul_(gradient.unsqueeze(1))
