"""An antagonist that is trained to be an importance sampler of a frozen policy's crashes."""

from copy import deepcopy
from typing import NamedTuple

import numpy as np
import torch
from gymnasium import spaces
from stable_baselines3.common.torch_layers import create_mlp
from torch import Tensor, nn

from drive_risk.agents.encoders import VehicleEncoder

TEMPERING = 0.35  # an untrained sampler draws in proportion to P^(1 − TEMPERING)
LOGIT_LIMIT = 8.0  # keeps every disturbance possible
BATCH_EPISODES = 128
UPDATES = 300
CHECK_EVERY = 25
HELD_OUT = 5  # one crash in this many is kept out of training
PLAIN_SHARES = np.linspace(0.1, 0.9, 17)
WEIGHT_QUANTILE = 0.95  # larger weights are cut, in training only, or a few crashes would decide the fit
POWER = 0.5
LEARNING_RATE = 3e-3
CHECKED_EPISODES = 512


class Situations(NamedTuple):
    """What the sampler knows before a step, with any leading axes."""

    views: np.ndarray  # [..., vehicles, features]
    contexts: np.ndarray  # [..., inputs]: the action, the time and the disturbances so far
    probabilities: np.ndarray  # [..., K], nominal


class Crash(NamedTuple):
    """An episode that ended in a collision."""

    situations: Situations  # a row for each step
    events: np.ndarray  # [steps]
    weight: float  # its nominal probability over the one with which it was drawn


def mixture_weights(log_ratios: np.ndarray, plain_share: float) -> np.ndarray:
    """Return P / (ε·P + (1 − ε)·Q) from log(Q / P). It cannot exceed 1 / ε, the inverse of `plain_share`."""
    return 1 / (plain_share + (1 - plain_share) * np.exp(np.minimum(log_ratios, 700)))


class CrashSampler(nn.Module):
    """Multipliers δ for the disturbances of each step, with Σ P·δ = 1 and none of them zero."""

    def __init__(self, view_shape: tuple[int, ...], n_contexts: int, n_events: int) -> None:
        super().__init__()
        self.encoder = VehicleEncoder(spaces.Box(-np.inf, np.inf, view_shape), widths=(32, 32))
        self.head = nn.Sequential(*create_mlp(self.encoder.features_dim + n_contexts, n_events, [64]))
        for parameter in self.head[-1].parameters():
            nn.init.zeros_(parameter)

    def forward(self, situations: Situations) -> Tensor:
        """Return [n, K] log δ, in double precision."""
        views, contexts, nominal = map(torch.from_numpy, situations)
        scores = self.head(torch.cat([self.encoder(views), contexts], 1)).double()
        logits = LOGIT_LIMIT * (scores / LOGIT_LIMIT).tanh() - TEMPERING * nominal.clamp(min=1e-12).log()
        return logits - (logits + nominal.log()).logsumexp(1, keepdim=True)

    def log_ratios(self, crashes: list[Crash]) -> Tensor:
        """Return log Π δ of each episode."""
        parts = zip(*(crash.situations for crash in crashes), strict=True)
        events = torch.from_numpy(np.concatenate([crash.events for crash in crashes]))
        steps = self(Situations(*map(np.concatenate, parts))).gather(1, events[:, None])[:, 0]
        owners = torch.repeat_interleave(torch.tensor([len(crash.events) for crash in crashes]))
        return steps.new_zeros(len(crashes)).index_add(0, owners, steps)

    def fit(self, crashes: list[Crash], rng: np.random.Generator) -> None:
        """Lower log E_P[crash · (P / Q)^POWER], and keep the parameters that do best on held-out crashes.

        At a power of 1 that is the second moment of the estimate; toward 0, the cross-entropy method.
        """
        if len(crashes) < 2 * HELD_OUT:
            return
        weights = np.array([crash.weight for crash in crashes])
        weights = np.minimum(weights, np.quantile(weights, WEIGHT_QUANTILE))
        held = np.arange(len(crashes)) % HELD_OUT == 0

        def draw(among: np.ndarray, count: int) -> tuple[list[Crash], Tensor]:
            """Each crash that was drawn, once, and how often. Where crashes are rare, most are repeats."""
            chances = among * weights / (among @ weights)
            drawn, repeats = np.unique(rng.choice(len(crashes), count, p=chances), return_counts=True)
            return [crashes[i] for i in drawn], torch.from_numpy(repeats).double()

        def loss(sample: list[Crash], repeats: Tensor) -> Tensor:
            return (repeats.log() - POWER * self.log_ratios(sample)).logsumexp(0)

        checked, best, least = draw(held, CHECKED_EPISODES), self.state_dict(), np.inf
        optimizer = torch.optim.AdamW(self.parameters(), LEARNING_RATE, weight_decay=0.1, fused=True)
        for update in range(UPDATES + 1):
            if update % CHECK_EVERY == 0:
                with torch.no_grad():
                    score = loss(*checked).item()
                if score < least:
                    best, least = deepcopy(self.state_dict()), score
            optimizer.zero_grad()
            loss(*draw(~held, BATCH_EPISODES)).backward()
            optimizer.step()
        self.load_state_dict(best)


def best_plain_share(sampler: CrashSampler, crashes: list[Crash], scale: float) -> float:
    """Choose the ε that promises the narrowest interval, in a run `scale` times the one that gave `crashes`.

    With V the expected sum of squared weights and W = 1 / ε, the width goes as √V + √(V + W²) + W / 2.
    """
    if not crashes:
        return float(PLAIN_SHARES[-1])
    with torch.no_grad():
        log_ratios = sampler.log_ratios(crashes).numpy()
    drawn = np.array([crash.weight for crash in crashes])
    squares = scale * np.array([drawn @ mixture_weights(log_ratios, share) for share in PLAIN_SHARES])
    widths = np.sqrt(squares) + np.hypot(np.sqrt(squares), 1 / PLAIN_SHARES) + 0.5 / PLAIN_SHARES
    return float(PLAIN_SHARES[widths.argmin()])
