"""A synthetic likelihood: how the evidence of real steps depends on the traffic, learned from the engine.

Parameters here are scaled to [-1, 1]; there are d of them.
"""

from collections.abc import Mapping, Sequence
from itertools import combinations_with_replacement

import numpy as np
from scipy.stats import qmc

from drive_risk.agents.beliefs.traffic_features import describe_steps
from drive_risk.envs.baselines import make_baseline
from drive_risk.envs.batch import Batch

Ranges = Mapping[str, Sequence[float]]

FIRST_SEED = 2**40  # imagined episodes take seeds above those of any real one
RIDGE = 1e-4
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
    """1, the d parameters, their products in pairs, and their cubes: [n, d] -> [n, terms]."""
    pairs = [a * b for a, b in combinations_with_replacement(scaled.T, 2)]
    return np.column_stack([np.ones(len(scaled)), scaled, *pairs, scaled**3])


def _regress(inputs: np.ndarray, targets: np.ndarray) -> np.ndarray:
    return np.linalg.solve(
        inputs.T @ inputs + RIDGE * len(inputs) ** 0.5 * np.eye(inputs.shape[1]), inputs.T @ targets
    )


def _outer(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    return (left[:, :, None] * right[:, None]).reshape(len(left), -1)


def _simulate(batch: Batch, traffic: dict[str, np.ndarray]) -> list[np.ndarray]:
    """One episode per slot -> [slot of each step, *describe_steps].

    The likelihood must hold for any policy, so each ego mixes the rule-based driver and random habits anew.
    """
    rng, n_actions = np.random.default_rng(0), len(batch.action_names)
    driver, waywardness = make_baseline("rule-based", batch), rng.random(batch.n) ** 2
    habits = rng.dirichlet(np.full(n_actions, 0.5), batch.n).cumsum(1)[:, :-1]
    slots, steps = np.arange(batch.n), []
    obs = batch.reset(seeds=FIRST_SEED + slots, traffic=traffic)
    while len(slots):
        habitual = (rng.random((len(slots), 1)) > habits[slots]).sum(1)
        actions = np.where(rng.random(len(slots)) < waywardness[slots], habitual, driver(obs[..., :-1]))
        step = batch.step(actions, slots)
        steps.append((slots, *describe_steps(obs, step.obs, batch)))
        running = ~(step.terminated | step.truncated)
        obs, slots = step.obs[running], slots[running]
    return [np.concatenate(field) for field in zip(*steps, strict=True)]


class SyntheticLikelihood:
    """Evidence is reduced to one score per parameter. Their sum over steps is taken to be a Student t.

    Its mean is a regression on the parameters and each step's circumstances. Its variance is proportional to
    the exposure, by a factor that is another regression on the parameters. Both are fitted to one simulated
    episode in each slot of `batch`.
    """

    def __init__(self, batch: Batch, ranges: Ranges) -> None:
        scaled = spread_parameters(len(ranges), batch.n)
        slots, evidence, circumstances, exposure = _simulate(batch, parameter_values(ranges, scaled))
        spread = np.sqrt(np.bincount(slots, exposure))[:, None]

        def by_episode(rows: np.ndarray) -> np.ndarray:
            return np.column_stack([np.bincount(slots, column) for column in rows.T]) / spread

        # The scores are the combinations of evidence that best predict each parameter.
        unexplained = by_episode(evidence - circumstances @ _regress(circumstances, evidence))
        self._projection = _regress(unexplained, scaled * spread)
        scores, terms = evidence @ self._projection, polynomial(scaled)
        design = _outer(circumstances, terms[slots])
        mean_weights = _regress(design, scores)
        self._mean_weights = mean_weights.reshape(circumstances.shape[1], terms.shape[1], -1)
        errors = by_episode(scores - design @ mean_weights)
        self._log_scale_weights = _regress(terms, np.log(np.abs(errors) + errors.std(0) / 2))
        standardised = errors / np.exp(terms @ self._log_scale_weights)
        self._whitener = np.linalg.inv(np.linalg.cholesky(standardised.T @ standardised / batch.n)).T

    def log_density(
        self, terms: np.ndarray, evidence: np.ndarray, circumstances: np.ndarray, exposure: float
    ) -> np.ndarray:
        """Of these totals over steps, up to a constant, for each row of `terms` = polynomial(parameters)."""
        errors = evidence @ self._projection - terms @ np.tensordot(circumstances, self._mean_weights, 1)
        log_scales = terms @ self._log_scale_weights
        whitened = (errors * np.exp(-log_scales)) @ self._whitener
        distances = np.einsum("ij,ij->i", whitened, whitened) / exposure
        return -(FREEDOM + errors.shape[1]) / 2 * np.log1p(distances / FREEDOM) - log_scales.sum(1)
