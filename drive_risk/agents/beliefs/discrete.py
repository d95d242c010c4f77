"""The conjugate belief over finite worlds: a Dirichlet and a Normal-Gamma for each state and action."""

import math
from collections.abc import Sequence
from functools import cached_property

import numpy as np
from gymnasium import spaces
from scipy import sparse

from drive_risk.agents.beliefs.base import Belief, Transitions, check_finite
from drive_risk.errors import InputError

MAX_ENTRIES = 30_000_000  # numbers in one table over models, states and actions; planning holds several such
STICK_ERROR = 0.01  # the share of the prior's variance by which a sparse draw may be off


def check_size(entries: int, what: str, remedy: str) -> None:
    """Refuse a table before it is allocated."""
    if entries > MAX_ENTRIES:
        raise InputError(f"{what} need {entries:,} numbers, over the limit of {MAX_ENTRIES:,}; {remedy}")


class TabularModels:
    """N finite worlds with S states and A actions.

    :param transitions: sparse [N * S * A, N * (S + 1)], one block per world, whose last column is the ending.
    :param rewards: [N, S, A], the mean reward.
    :param start: [S], the distribution of the first state.
    """

    def __init__(
        self, transitions: sparse.csr_array, rewards: np.ndarray, start: np.ndarray, rng: np.random.Generator
    ) -> None:
        self.transitions, self.rewards, self.start, self._rng = transitions, rewards, start, rng
        self.n_models, self.n_states, self.n_actions = rewards.shape

    @classmethod
    def from_dense(
        cls, probabilities: np.ndarray, rewards: np.ndarray, start: np.ndarray, rng: np.random.Generator
    ) -> TabularModels:
        """Build known worlds from `probabilities` [N, S, A, S + 1]."""
        blocks = [sparse.csr_array(world.reshape(-1, world.shape[-1])) for world in probabilities]
        return cls(sparse.block_diag(blocks, format="csr"), rewards, start, rng)

    def backup(self, values: np.ndarray, gamma: float) -> np.ndarray:
        """Q = R + gamma T V in each world: values [N, S, ...] -> [N, S, A, ...]. The ending is worth 0."""
        draws = values.shape[2:]
        padded = np.zeros((self.n_models, self.n_states + 1, *draws))
        padded[:, :-1] = gamma * values
        q = (self.transitions @ padded.reshape(-1, *draws)).reshape(*self.rewards.shape, *draws)
        q += self.rewards.reshape(*self.rewards.shape, *[1] * len(draws))
        return q

    def evaluate(self, policy: np.ndarray, gamma: float, horizon: int) -> np.ndarray:
        """The expected return [N, S] of `horizon` steps under action probabilities [S, A]."""
        values = np.zeros((self.n_models, self.n_states))
        for _ in range(horizon):
            values = np.einsum("nsa,sa->ns", self.backup(values, gamma), policy)
        return values

    def reset(self, models: np.ndarray) -> np.ndarray:
        self._models = models
        self._states = self._rng.choice(self.n_states, len(models), p=self.start)
        return self._states.copy()

    def step(self, episodes: np.ndarray, actions: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        rows = np.ravel_multi_index(
            (self._models[episodes], self._states[episodes], actions), self.rewards.shape
        )
        # Each row sums to 1, so row r covers the stretch from r to r + 1 of the running total.
        entries = self._running_total.searchsorted(rows + self._rng.random(len(rows)), side="right")
        entries = entries.clip(self.transitions.indptr[rows], self.transitions.indptr[rows + 1] - 1)
        states = self.transitions.indices[entries] % (self.n_states + 1)
        ended = states == self.n_states
        self._states[episodes] = np.where(ended, self._states[episodes], states)
        return self._states[episodes], self.rewards.ravel()[rows], ended

    @cached_property
    def _running_total(self) -> np.ndarray:
        return self.transitions.data.cumsum()


class DiscreteBelief(Belief):
    """Independent posteriors for each state and action, stored as sparse counts.

    The next state is one of the S states or the ending, an absorbing state worth 0. Its Dirichlet prior has
    `transition_prior` pseudo-counts in all. The ending gets the share of them that it has of all steps seen,
    so a task that never ends is never imagined to. The states share the rest equally, except those known to
    be terminal: episodes have ended in them, and no action was ever taken there.

    :param reward_prior: the Normal-Gamma's (mean, pseudo-count, shape, rate).
    """

    learned = (
        "edges",
        "edge_counts",
        "visits",
        "reward_means",
        "reward_squares",
        "start_counts",
        "end_counts",
    )

    def __init__(
        self,
        observation_space: spaces.Space,
        action_space: spaces.Discrete,
        transition_prior: float = 2.5,
        reward_prior: Sequence[float] = (0.0, 1.0, 1.0, 1.0),
    ) -> None:
        if not isinstance(observation_space, spaces.Discrete):
            raise InputError(
                f"a discrete belief needs Discrete observations, not a {type(observation_space).__name__}; "
                "wrap a driving env in drive_risk.wrappers.DrivingState(env)"
            )
        if not 0 < transition_prior < math.inf:
            raise InputError(f"transition_prior must be a positive number, not {transition_prior!r}")
        if len(reward_prior) != 4 or not np.isfinite(reward_prior).all() or min(reward_prior[1:]) <= 0:
            raise InputError(f"reward_prior is a mean and three positive numbers, not {reward_prior!r}")
        self.transition_prior, self.reward_prior = transition_prior, tuple(reward_prior)
        self.n_states, self.n_actions = int(observation_space.n), int(action_space.n)
        sticks = 1 + math.ceil(math.log(STICK_ERROR) / -math.log1p(2 / transition_prior))
        self._n_atoms = min(sticks, self.n_states + 1)
        self.edges = np.zeros(0, np.int64)  # the flat indices (state, action, next state) seen, ascending
        self.check_models(1)
        self.edge_counts: np.ndarray = np.zeros(0)
        self.visits = np.zeros((self.n_states, self.n_actions))
        self.reward_means = np.zeros_like(self.visits)
        self.reward_squares = np.zeros_like(self.visits)  # summed squared deviations from the mean
        self.start_counts = np.zeros(self.n_states)
        self.end_counts = np.zeros(self.n_states)

    def check_models(self, n_models: int) -> None:
        """Refuse a number of sampled worlds that would not fit in memory."""
        entries = n_models * (self.n_states * self.n_actions * self._n_atoms + len(self.edges))
        what = f"{n_models:,} model(s) of {self.n_states:,} states and {self.n_actions} actions"
        check_size(entries, what, "use fewer states or lower n_models")

    def update(self, transitions: Transitions) -> None:
        check_finite("rewards", transitions.rewards)
        pairs = np.ravel_multi_index((transitions.obs, transitions.actions), self.visits.shape)
        successors = np.where(transitions.terminated, self.n_states, transitions.next_obs)
        edges = np.concatenate([self.edges, pairs * (self.n_states + 1) + successors])
        self.edges, positions = np.unique(edges, return_inverse=True)
        self.edge_counts = np.bincount(positions, np.concatenate([self.edge_counts, np.ones(len(pairs))]))
        self.start_counts += np.bincount(transitions.obs, transitions.starts, self.n_states)
        self.end_counts += np.bincount(transitions.next_obs, transitions.terminated, self.n_states)

        def by_pair(numbers: np.ndarray) -> np.ndarray:
            return np.bincount(pairs, numbers, self.visits.size).reshape(self.visits.shape)

        # The batch's own mean and squares are merged in, which loses no precision to large rewards.
        added = by_pair(np.ones(len(pairs)))
        means = by_pair(transitions.rewards) / added.clip(min=1)
        shift, share = means - self.reward_means, added / (self.visits + added).clip(min=1)
        self.reward_squares += by_pair((transitions.rewards - means.ravel()[pairs]) ** 2)
        self.reward_squares += self.visits * share * shift**2
        self.reward_means += share * shift
        self.visits += added

    def reward_posterior(self) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        """The Normal-Gamma's (mean, pseudo-count, shape, rate), each [S, A]."""
        mean, count, shape, rate = self.reward_prior
        total, surprise = count + self.visits, self.reward_means - mean
        squares = self.reward_squares + count * self.visits * surprise**2 / total
        return mean + self.visits * surprise / total, total, shape + self.visits / 2, rate + squares / 2

    def prior_shares(self) -> np.ndarray:
        """The prior's mean over next states [S + 1], the ending last."""
        ending = self.end_counts.sum() / (self.visits.sum() + 1)
        possible = self.visits.any(-1) | (self.end_counts == 0)
        return np.append(possible * (1 - ending) / possible.sum(), ending)

    def sample(self, n_models: int, rng: np.random.Generator) -> TabularModels:
        self.check_models(n_models)
        mean, count, shape, rate = self.reward_posterior()
        precisions = rng.standard_gamma(shape, (n_models, *shape.shape)) / rate
        rewards = rng.normal(mean, 1 / np.sqrt(count * precisions))
        start = self.start_counts if self.start_counts.any() else np.ones(self.n_states)
        return TabularModels(self._sample_transitions(n_models, rng), rewards, start / start.sum(), rng)

    def _sample_transitions(self, n_models: int, rng: np.random.Generator) -> sparse.csr_array:
        """Dirichlet(counts + prior) as normalised Gammas: one per edge seen, and one for the whole prior."""
        n_pairs, width = self.visits.size, self.n_states + 1
        seen_pairs, seen_successors = np.divmod(self.edges, width)
        seen = rng.standard_gamma(self.edge_counts, (n_models, len(self.edges)))
        atoms, shares = self._sample_prior((n_models, n_pairs), rng)
        unseen = shares * (rng.standard_gamma(self.transition_prior, (n_models, n_pairs, 1)) + 1e-100)

        pairs = np.concatenate([seen_pairs, np.arange(n_pairs).repeat(self._n_atoms)])
        order, lengths = pairs.argsort(kind="stable"), np.tile(np.bincount(pairs), n_models)
        masses = np.hstack([seen, unseen.reshape(n_models, -1)])[:, order].ravel()
        columns = np.hstack([np.tile(seen_successors, (n_models, 1)), atoms.reshape(n_models, -1)])[:, order]
        columns += width * np.arange(n_models)[:, None]
        bounds = np.append(0, lengths.cumsum())
        masses /= np.add.reduceat(masses, bounds[:-1]).repeat(lengths)
        return sparse.csr_array((masses, columns.ravel(), bounds), (n_models * n_pairs, n_models * width))

    def _sample_prior(self, size: tuple[int, int], rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """Draws from the Dirichlet prior, as next states and their probabilities, both [*size, atoms].

        Among many states nearly all of a draw's mass lies on a few, which stick-breaking finds directly.
        """
        base, shape = self.prior_shares(), (*size, self._n_atoms)
        if self._n_atoms == len(base):
            atoms = np.broadcast_to(np.arange(len(base)), shape)
            return atoms, rng.dirichlet(self.transition_prior * base, size)
        states = rng.choice(np.flatnonzero(base[:-1]), shape)
        atoms = np.where(rng.random(shape) < base[-1], self.n_states, states)
        left = np.exp(-rng.standard_exponential(shape).cumsum(-1) / self.transition_prior)
        left[..., -1] = 0
        return atoms, -np.diff(left, prepend=1)
