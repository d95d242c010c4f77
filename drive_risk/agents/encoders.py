"""A features extractor for tables of vehicles, which any stable-baselines3 policy can use."""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
from stable_baselines3.common.vec_env import VecNormalize
from torch import Tensor, nn

from drive_risk.errors import InputError

EMPTY = 0.01  # a restored row with nothing larger held zeros, up to rounding and the statistics' drift


class VehicleEncoder(BaseFeaturesExtractor):
    """Encode a table whose first row is the ego and whose other rows are cars in any order.

    One small network reads each car beside the ego, and each of its outputs is maximised over the cars.
    Rows of zeros are empty and have no effect. The result is that maximum beside the ego's own encoding.

    :param observation_space: a Box [rows, features], or [frames, rows, features] as Gymnasium stacks it.
    :param widths: the layers of the network that reads each car.
    :param ego_width: the size of the ego's own encoding.
    :param n_stack: the `n_stack` of a `VecFrameStack`. Each frame is then read by itself, since a row may
        hold another car in the next frame. Left at 1, a stacked row is read as one long row.
    :param zoom: adds tanh(zoom * x) for every feature x, which magnifies what lies near zero. It helps where
        the metres that decide a crash are a hundredth of a feature's range, as in highway-env's Kinematics.
    :param smooth: SiLU units in place of ReLU ones, which learn distances and times from fewer steps.
    """

    def __init__(
        self,
        observation_space: spaces.Space,
        widths: Sequence[int] = (64, 64),
        ego_width: int = 32,
        n_stack: int = 1,
        zoom: float | None = None,
        smooth: bool = False,
    ) -> None:
        shape = observation_space.shape or ()
        if not isinstance(observation_space, spaces.Box) or len(shape) not in (2, 3) or shape[-2] < 2:
            found = f"{type(observation_space).__name__} of shape {shape}"
            raise InputError(f"VehicleEncoder needs a Box of vehicles by features, not a {found}")
        if not widths or min(*widths, ego_width, n_stack) < 1:
            raise InputError("VehicleEncoder's widths, ego_width and n_stack must be positive")
        if zoom is not None and not 0 < zoom < math.inf:
            raise InputError(f"VehicleEncoder's zoom must be a positive number, not {zoom}")
        if shape[-1] % n_stack:
            raise InputError(f"{shape[-1]} columns cannot be {n_stack} stacked frames")
        super().__init__(observation_space, math.prod(shape[:-2]) * n_stack * (widths[-1] + ego_width))
        self.n_stack, self.n_rows, self.n_columns = n_stack, shape[-2], shape[-1] // n_stack
        self.zoom, inputs = zoom, self.n_columns * (2 if zoom else 1)
        self.activation = nn.SiLU() if smooth else nn.ReLU(inplace=True)
        self.ego = nn.Linear(inputs, ego_width)
        sizes = [2 * inputs + 1, *widths]  # a car, the ego, and a constant in place of biases
        self.layers = nn.ModuleList(nn.Linear(a, b, bias=False) for a, b in pairwise(sizes))
        for weight in (self.ego.weight, *self.layers.parameters()):
            nn.init.kaiming_uniform_(weight, nonlinearity="relu")

    def forward(self, observations: Tensor) -> Tensor:
        """[batch, *observation shape] -> [batch, features_dim]."""
        stacked = observations.reshape(-1, self.n_rows, self.n_stack, self.n_columns)
        tables = stacked.transpose(1, 2).flatten(0, 1)
        present = tables.abs().sum(-1) != 0
        present[:, 0] = False
        owners, rows = present.nonzero(as_tuple=True)
        ego = self._magnified(tables[:, 0])
        cars = self._magnified(tables.flatten(0, 1).index_select(0, owners * self.n_rows + rows))
        hidden = torch.cat([cars, ego.index_select(0, owners), cars.new_ones(cars.shape[0], 1)], dim=-1)
        *inner, last = self.layers
        for layer in inner:
            hidden = self.activation(layer(hidden))
        codes = last(hidden)
        floor = codes.new_zeros(len(tables), codes.shape[1])
        traffic = floor.scatter_reduce(0, owners[:, None].expand_as(codes), codes, "amax")
        return torch.cat([self.activation(self.ego(ego)), traffic], dim=-1).view(-1, self.features_dim)

    def _magnified(self, rows: Tensor) -> Tensor:
        return torch.cat([rows, torch.tanh(self.zoom * rows)], dim=-1) if self.zoom else rows


class RescalingEncoder(VehicleEncoder):
    """A `VehicleEncoder` that first restores a table to units of about 1, equal in all rows.

    :param units: what each of the first columns is divided by, for a table in metres.
    """

    shift: Tensor
    scale: Tensor
    units: Tensor

    def __init__(self, observation_space: spaces.Box, units: Sequence[float] = (), **arguments: Any) -> None:
        super().__init__(observation_space, **arguments)
        shape = observation_space.shape
        self.register_buffer("shift", torch.zeros(shape))
        self.register_buffer("scale", torch.ones(shape))
        self.register_buffer("units", torch.tensor([*units, *[1.0] * (shape[-1] - len(units))]))

    def undo(self, normalizer: VecNormalize) -> None:
        """Invert the present statistics of `normalizer`, which has its own for every row."""
        ends = np.multiply.outer([0.0, 1.0], np.ones(self.shift.shape))
        zero, one = torch.as_tensor(normalizer.unnormalize_obs(ends))
        self.shift.copy_(zero)
        self.scale.copy_(one - zero)

    def forward(self, observations: Tensor) -> Tensor:
        tables = torch.addcmul(self.shift, observations, self.scale) / self.units
        rows = tables.unflatten(-1, (self.n_stack, self.n_columns))
        return super().forward((rows * (rows.abs().amax(-1, keepdim=True) > EMPTY)).flatten(-2))
