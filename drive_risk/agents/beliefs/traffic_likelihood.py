"""A synthetic likelihood: how the evidence of real steps depends on the traffic, learned from the engine.

Parameters here are scaled to [-1, 1]; there are d of them.
"""

import math
from collections.abc import Mapping, Sequence
from itertools import combinations_with_replacement
from typing import NamedTuple, Self

import numpy as np
from scipy.stats import qmc

Ranges = Mapping[str, Sequence[float]]

DEGREE = 3  # of the polynomial in the parameters
RIDGE = 1e-2
FREEDOM = 12  # of the Student t, whose tails allow for the odd episode with a pile-up


def parameter_values(ranges: Ranges, scaled: np.ndarray) -> dict[str, np.ndarray]:
    """Scaled parameters [n, d] in their own units, by name."""
    return {
        name: np.interp(column, (-1, 1), ranges[name]) for name, column in zip(ranges, scaled.T, strict=True)
    }


def spread_parameters(n_parameters: int, count: int) -> np.ndarray:
    """Points [count, d] that cover the prior evenly."""
    return 2 * qmc.Halton(n_parameters, rng=0).random(count) - 1


def polynomial(scaled: np.ndarray) -> np.ndarray:
    """Every product of up to DEGREE parameters: [n, d] -> [n, terms]."""
    factors = np.vstack([np.ones(len(scaled)), scaled.T])
    return np.column_stack([math.prod(each) for each in combinations_with_replacement(factors, DEGREE)])


def _solve(gram: np.ndarray, moments: np.ndarray, rows: float) -> np.ndarray:
    """A ridge regression's weights, from inputs' inputs and inputs' targets."""
    return np.linalg.solve(gram + RIDGE * rows**0.5 * np.eye(len(gram)), moments)


def _regress(inputs: np.ndarray, targets: np.ndarray) -> np.ndarray:
    return _solve(inputs.T @ inputs, inputs.T @ targets, len(inputs))


def _outer(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    return left[:, :, None] * right[:, None]


class Totals(NamedTuple):
    """Sums over the steps of each of n episodes. They are all that a regression on single steps needs."""

    steps: np.ndarray  # [n]
    evidence: np.ndarray  # [n, F]
    circumstances: np.ndarray  # [n, C]
    exposure: np.ndarray  # [n]
    squares: np.ndarray  # [n, C, C]: circumstances times circumstances
    products: np.ndarray  # [n, C, F]: circumstances times evidence

    @classmethod
    def of_steps(cls, evidence: np.ndarray, circumstances: np.ndarray, exposure: np.ndarray) -> Self:
        """Of episodes of one step each."""
        squares, products = _outer(circumstances, circumstances), _outer(circumstances, evidence)
        return cls(np.ones(len(evidence)), evidence, circumstances, exposure, squares, products)


class SyntheticLikelihood(NamedTuple):
    """Evidence is reduced to one score per parameter. Their sum over steps is taken to be a Student t.

    Its mean is a regression on the parameters and each step's circumstances. Its variance is proportional to
    the exposure, by a factor that is another regression on the parameters.
    """

    projection: np.ndarray  # [F, d]
    mean_weights: np.ndarray  # [C, terms, d]
    log_scale_weights: np.ndarray  # [terms, d]
    whitener: np.ndarray  # [d, d]

    @classmethod
    def fit(cls, scaled: np.ndarray, totals: Totals) -> Self:
        """To one episode in each world of `scaled` [n, d]."""
        spread, terms, steps = np.sqrt(totals.exposure)[:, None], polynomial(scaled), totals.steps.sum()
        # The scores are the combinations of evidence that best predict each parameter.
        usual = _solve(totals.squares.sum(0), totals.products.sum(0), steps)
        projection = _regress((totals.evidence - totals.circumstances @ usual) / spread, scaled * spread)
        # A step's inputs are each circumstance times each term.
        size = totals.circumstances.shape[1] * terms.shape[1]
        gram = np.einsum("nab,ntu->atbu", totals.squares, _outer(terms, terms), optimize=True)
        moments = np.einsum("nad,nt->atd", totals.products @ projection, terms)
        weights = _solve(gram.reshape(size, size), moments.reshape(size, -1), steps)
        inputs = _outer(totals.circumstances, terms).reshape(-1, size)
        errors = (totals.evidence @ projection - inputs @ weights) / spread
        log_scale_weights = _regress(terms, np.log(np.abs(errors) + errors.std(0) / 2))
        standardised = errors / np.exp(terms @ log_scale_weights)
        whitener = np.linalg.inv(np.linalg.cholesky(standardised.T @ standardised / len(scaled))).T
        return cls(projection, weights.reshape(moments.shape), log_scale_weights, whitener)

    def log_density(
        self, terms: np.ndarray, evidence: np.ndarray, circumstances: np.ndarray, exposure: float
    ) -> np.ndarray:
        """Of these totals over steps, up to a constant, for each row of `terms` = polynomial(parameters)."""
        errors = evidence @ self.projection - terms @ np.tensordot(circumstances, self.mean_weights, 1)
        log_scales = terms @ self.log_scale_weights
        whitened = (errors * np.exp(-log_scales)) @ self.whitener
        distances = np.einsum("ij,ij->i", whitened, whitened) / exposure
        return -(FREEDOM + errors.shape[1]) / 2 * np.log1p(distances / FREEDOM) - log_scales.sum(1)
