"""Risk measures of one discrete distribution: each turns the last axis of a tensor into a number."""

import math
from abc import ABC, abstractmethod
from dataclasses import astuple, dataclass, fields
from inspect import isabstract
from numbers import Real

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor
from torch.nn.functional import pad

from drive_risk.errors import InputError

# EVaR searches log(-beta * range of the values) within this bound, halving the bracket this many times.
EVAR_LOG_BOUND = 30.0
EVAR_HALVINGS = 32

MEASURES: dict[str, type[RiskMeasure]] = {}  # every subclass, by its name in lower case


def _widest(tensor: Tensor) -> torch.dtype:
    """The most precise type on the tensor's device. Apple's GPUs have no float64."""
    return torch.float32 if tensor.is_mps else torch.float64


def _as_floats(numbers: Tensor | ArrayLike) -> Tensor:
    """A float tensor as it is; arrays keep their precision, and lists and integers become float64."""
    tensor = numbers if isinstance(numbers, Tensor) else torch.from_numpy(np.array(numbers))
    return tensor if tensor.is_floating_point() else tensor.to(_widest(tensor))


def _as_distribution(values: Tensor | ArrayLike, probs: Tensor | ArrayLike | None) -> tuple[Tensor, Tensor]:
    """Check values and masses that broadcast together; return float tensors whose masses sum to 1."""
    values = _as_floats(values)
    if values.ndim == 0 or values.shape[-1] == 0:
        raise InputError("a risk measure needs at least one value along the last axis")
    if probs is None:
        return values, values.new_full(values.shape[-1:], 1 / values.shape[-1])
    masses = _as_floats(probs)
    pairs = zip(values.shape[::-1], masses.shape[::-1], strict=False)
    if masses.shape[-1:] != values.shape[-1:] or any(a != b and 1 not in (a, b) for a, b in pairs):
        raise InputError(
            f"values {list(values.shape)} and probabilities {list(masses.shape)} differ in shape"
        )
    dtype = torch.promote_types(values.dtype, masses.dtype) if isinstance(probs, Tensor) else values.dtype
    dtype = _widest(values) if dtype == torch.float64 else dtype
    masses = masses.to(values.device).to(dtype) if masses.is_mps else masses.to(dtype).to(values.device)
    total = masses.sum(-1, keepdim=True)
    if not ((masses >= 0).all() and (total > 0).all() and total.isfinite().all()):
        raise InputError("probabilities must be finite, not negative, and not all zero")
    return values.to(dtype), masses / total


@dataclass(frozen=True)
class RiskMeasure(ABC):
    """The sure reward that is worth as much as a random one. `str(measure)` is what `parse_risk` reads."""

    def __init_subclass__(cls) -> None:
        name = cls.__name__.lower()
        is_built_in = name in MEASURES and MEASURES[name].__module__ == __name__
        if not (isabstract(cls) or is_built_in):
            MEASURES[name] = cls

    def __post_init__(self) -> None:
        for field in fields(self):
            value = getattr(self, field.name)
            where = f"{type(self).__name__}'s {field.name}"
            if not isinstance(value, Real) or not math.isfinite(value):
                raise InputError(f"{where} must be a finite number, not {value!r}")
            if field.name == "alpha" and not 0 < float(value) <= 1:
                hint = f"; for {value:g}% write {value / 100:g}" if 1 < float(value) <= 100 else ""
                raise InputError(f"{where} is the worst fraction, above 0 and at most 1, not {value:g}{hint}")
            object.__setattr__(self, field.name, float(value))

    def __str__(self) -> str:
        return ":".join([type(self).__name__.lower(), *(repr(x).removesuffix(".0") for x in astuple(self))])

    def __call__(self, values: Tensor | ArrayLike, probs: Tensor | ArrayLike | None = None) -> Tensor:
        """Measure `values` [..., n], in any order, with masses `probs` [..., n] (default: equal) -> [...].

        The leading axes broadcast, and the masses are scaled to sum to 1.
        """
        return self.of_unsorted(*_as_distribution(values, probs))

    @abstractmethod
    def of_unsorted(self, values: Tensor, probs: Tensor) -> Tensor:
        """The measure itself, on float tensors whose masses sum to 1."""

    def of_sorted(self, atoms: Tensor, probs: Tensor) -> Tensor:
        """`of_unsorted` for many distributions [..., n] over the same ascending `atoms` [n]."""
        return self.of_unsorted(atoms, probs)


@dataclass(frozen=True)
class Mean(RiskMeasure):
    """E[Z]: risk-neutral."""

    def of_unsorted(self, values: Tensor, probs: Tensor) -> Tensor:
        return probs @ values if values.ndim == 1 else (values * probs).sum(-1)


@dataclass(frozen=True)
class Distortion(RiskMeasure):
    """Sum of z_i (g(F_i) - g(F_{i-1})) over ascending values, F being the cumulative mass."""

    @abstractmethod
    def distort(self, cdf: Tensor) -> Tensor:
        """g(F): non-decreasing, with g(0) = 0 and g(1) = 1."""

    def of_unsorted(self, values: Tensor, probs: Tensor) -> Tensor:
        ascending, order = values.sort(dim=-1, stable=True)
        if probs.shape != order.shape:
            probs, order = torch.broadcast_tensors(probs, order)
        cdf = probs.gather(-1, order).cumsum(-1)
        distorted = self.distort(cdf / cdf[..., -1:])
        return torch.linalg.vecdot(ascending, distorted - pad(distorted, (1, -1)))

    def of_sorted(self, atoms: Tensor, probs: Tensor) -> Tensor:
        # Summed by parts, which takes fewer passes but rounds at the scale of the whole range of atoms.
        return atoms[-1] - self.distort(probs.cumsum(-1)) @ atoms.diff(append=atoms[-1:])


@dataclass(frozen=True)
class CVaR(Distortion):
    """The mean of the worst fraction `alpha`: g = min(F / alpha, 1), which splits the boundary atom."""

    alpha: float

    def distort(self, cdf: Tensor) -> Tensor:
        return (cdf / max(self.alpha, torch.finfo(cdf.dtype).tiny)).clamp_(max=1)


@dataclass(frozen=True)
class VaR(Distortion):
    """The lower `alpha`-quantile: the least z with P(Z <= z) >= alpha. Not coherent."""

    alpha: float

    def distort(self, cdf: Tensor) -> Tensor:
        # Three masses of 0.1 reach 0.3, whichever way their sum was rounded.
        rounding = max(4 * torch.finfo(cdf.dtype).eps, 1e-12)
        return ((cdf >= self.alpha * (1 - rounding)) & (cdf > 0)).to(cdf.dtype)


@dataclass(frozen=True)
class Wang(Distortion):
    """g = Phi(Phi^-1(F) + shift). A positive shift is averse; a normal scores mean - shift * sd."""

    shift: float

    def distort(self, cdf: Tensor) -> Tensor:
        inside = (cdf > 0) & (cdf < 1)
        levels = cdf.where(inside, 0.5)
        quantiles = torch.special.ndtri(levels.cpu() if cdf.is_mps else levels).to(cdf.device)  # not on MPS
        return torch.special.ndtr(quantiles + self.shift).where(inside, cdf)


@dataclass(frozen=True)
class Entropic(RiskMeasure):
    """log(E exp(beta Z)) / beta. A negative beta is averse and 0 is the mean. Concave, not coherent."""

    beta: float

    def of_unsorted(self, values: Tensor, probs: Tensor) -> Tensor:
        limits = torch.finfo(values.dtype)
        if abs(self.beta) < limits.tiny / limits.eps:
            return Mean().of_unsorted(values, probs)
        sign, rate = -math.copysign(1, self.beta), min(abs(self.beta), limits.max)
        worst, excess = _above_worst(sign * values, probs)
        return sign * (worst - _log_mean_decay(rate * excess, probs) / rate)


@dataclass(frozen=True)
class EVaR(RiskMeasure):
    """sup over beta < 0 of Entropic(beta) + log(1 / alpha) / beta: coherent, and at most CVaR(alpha)."""

    alpha: float

    def of_unsorted(self, values: Tensor, probs: Tensor) -> Tensor:
        if self.alpha == 1:
            return Mean().of_unsorted(values, probs)
        worst, excess = _above_worst(values, probs)
        span = excess.detach().amax(-1)
        span = span.where(span > 0, 1.0)
        excess = excess / span.unsqueeze(-1)
        # At the optimum the gradient through the rate vanishes, so the search needs none.
        rate = self._best_rate(excess.detach(), probs.detach())
        gain = (math.log(self.alpha) - _log_mean_decay(rate.unsqueeze(-1) * excess, probs)) / rate
        return worst + span * gain

    def _best_rate(self, excess: Tensor, probs: Tensor) -> Tensor:
        """Bisect for the -beta whose tilted distribution lies at a KL divergence of log(1 / alpha)."""
        log_rate = excess.new_zeros(excess.shape[:-1])
        for halving in range(1, EVAR_HALVINGS + 1):
            decay = log_rate.exp().unsqueeze(-1) * excess
            log_total = _log_mean_decay(decay, probs)
            divergence = -(probs * (-decay).exp() * decay).sum(-1) / log_total.exp() - log_total
            log_rate -= (divergence + math.log(self.alpha)).sign() * (EVAR_LOG_BOUND / 2**halving)
        return log_rate.exp()


@dataclass(frozen=True)
class MeanStd(RiskMeasure):
    """E[Z] - c * sd(Z). A positive c is averse. Not monotone, hence not coherent."""

    c: float

    def of_unsorted(self, values: Tensor, probs: Tensor) -> Tensor:
        mean = (values * probs).sum(-1, keepdim=True)
        variance = (probs * (values - mean).square()).sum(-1)
        spread = variance > 0  # the square root has no gradient at 0
        return mean.squeeze(-1) - self.c * variance.where(spread, 1.0).sqrt() * spread


def _above_worst(values: Tensor, probs: Tensor) -> tuple[Tensor, Tensor]:
    """The least value that has mass, as a constant [...], and each value's excess over it [..., n]."""
    possible = probs > 0
    worst = values.detach().where(possible, math.inf).amin(-1, keepdim=True)
    return worst.squeeze(-1), (values - worst).where(possible, 0.0)


def _log_mean_decay(decay: Tensor, probs: Tensor) -> Tensor:
    """log E exp(-decay) for decay >= 0, accurate both when the mean is near 1 and when it is near 0."""
    deficit = (probs * (-decay).expm1()).sum(-1)
    direct = (probs * (-decay).exp()).sum(-1).log()
    return deficit.clamp(min=-0.5).log1p().where(deficit > -0.5, direct)
