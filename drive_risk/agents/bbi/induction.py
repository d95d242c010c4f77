"""Inferential Induction (Jorge et al., 2020): the posterior of the value function, one stage at a time.

Shapes: N worlds, S states, A actions, K draws of the value vector.
"""

import numpy as np
import torch

from drive_risk.agents.beliefs.discrete import TabularModels
from drive_risk.agents.beliefs.tabular import Plan
from drive_risk.risk import Mean, RiskMeasure

MAX_EVIDENCE_STATES = 64  # of more states, a random subset of this size stands for the likelihood's sum


def model_weights(draws: np.ndarray, utilities: np.ndarray, sigma: float) -> np.ndarray:
    """P(world j | value draw k) [N, K], from `draws` [S, K] and each world's own values `utilities` [N, S].

    w_jk is proportional to sum_s exp(-(V_k(s) - u_j(s))^2 / (2 sigma^2)).
    """
    exponents = -0.5 * ((draws - utilities[..., None]) / sigma) ** 2
    likelihoods = np.exp(exponents - exponents.max((0, 1))).sum(1)
    return likelihoods / likelihoods.sum(0)


def resample(backups: np.ndarray, masses: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Draw K of the vectors `backups` [N, S, K] by their `masses` [N, K] -> [S, K].

    The draws are systematic: each world gets its share of them to within one, so none dies out by chance.
    """
    n_draws = masses.shape[1]
    levels = (rng.random() + np.arange(n_draws)) / n_draws
    worlds, draws = np.divmod(np.searchsorted(masses.cumsum()[:-1], levels, "right"), n_draws)
    return backups[worlds, :, draws].T


def inferential_induction(
    models: TabularModels,
    risk: RiskMeasure,
    gamma: float,
    horizon: int,
    n_values: int,
    sigma: float | None,
    rng: np.random.Generator,
    policy: np.ndarray | None = None,
) -> Plan:
    """Plan on the value posterior, or find that of `policy` [S, A].

    Each stage backs up every value draw through every world, weights the pairs by `model_weights`, picks
    actions by `risk` over the pairs, and resamples the draws from them.

    :param sigma: the likelihood's width, in reward. None weights all pairs equally: the mean-field variant.
    """
    n_models, n_states = models.n_models, models.n_states
    # The last column is each world's own value, which shares the sparse product with the draws.
    values = np.zeros((n_models, n_states, n_values + 1))
    masses = np.full((n_models, n_values), 1 / (n_models * n_values))
    states = np.arange(n_states)
    for _ in range(horizon):
        if sigma is not None:
            evidence = rng.permutation(n_states)[:MAX_EVIDENCE_STATES]
            masses = model_weights(values[0, evidence, :-1], values[:, evidence, -1], sigma) / n_values
        q_values = models.backup(values, gamma)
        scores = _scores(q_values[..., :-1], masses, risk)
        if policy is None:
            values = q_values[:, states, scores.argmax(-1)]
        else:
            values = np.einsum("nsak,sa->nsk", q_values, policy)
        values[..., :-1] = resample(values[..., :-1], masses, rng)
    return Plan(scores, q_values[..., -1], values[0, :, :-1].T)


def _scores(q_values: np.ndarray, masses: np.ndarray, risk: RiskMeasure) -> np.ndarray:
    """The measure of `q_values` [N, S, A, K] over the pairs of world and draw -> [S, A]."""
    if isinstance(risk, Mean):  # needs no reordered copy of the largest array
        return np.einsum("nsak,nk->sa", q_values, masses)
    pairs = q_values.transpose(1, 2, 0, 3).reshape(*q_values.shape[1:3], -1)
    return risk(torch.from_numpy(pairs), torch.from_numpy(masses.ravel())).numpy()
