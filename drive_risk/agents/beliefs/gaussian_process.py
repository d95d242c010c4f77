"""The belief over worlds with continuous states: a Gaussian process for each action and each output."""

import numpy as np
import torch
from gymnasium import spaces

from drive_risk.agents.beliefs.base import Belief, Observations, Transitions, check_finite
from drive_risk.agents.beliefs.gp_regression import FIT_POINTS, Functions, default_kernels, fit_kernels
from drive_risk.errors import InputError, import_extra

MAX_STATE_SIZE = 64
MAX_KERNEL_ENTRIES = 100_000_000  # outputs x points x inducing points; sampling holds several such arrays


class StateLayout:
    """Translates between observations of a Box, or a Dict of them, and rows of numbers."""

    def __init__(self, space: spaces.Space) -> None:
        self.space = space
        boxes = list(space.values()) if isinstance(space, spaces.Dict) else [space]
        if not all(isinstance(box, spaces.Box) for box in boxes):
            raise InputError(f"the GP belief needs Box observations, or a Dict of them, not {space}")
        flat = spaces.flatten_space(space)
        assert isinstance(flat, spaces.Box)
        self.low, self.high, self.size = flat.low, flat.high, len(flat.low)
        self._splits = np.cumsum([spaces.flatdim(box) for box in boxes])[:-1]

    def rows(self, obs: Observations) -> np.ndarray:
        """[n, size]"""
        parts = [obs[key] for key in self.space] if isinstance(self.space, spaces.Dict) else [obs]
        return np.hstack([part.reshape(len(part), -1) for part in parts], dtype=float)

    def observations(self, rows: np.ndarray) -> Observations:
        """The inverse of `rows`, in float32."""
        if not isinstance(self.space, spaces.Dict):
            return rows.astype(np.float32).reshape(-1, *self.space.shape or ())
        parts = zip(self.space.items(), np.hsplit(rows.astype(np.float32), self._splits), strict=True)
        return {key: part.reshape(-1, *box.shape or ()) for (key, box), part in parts}


class GaussianProcessBelief(Belief):
    """GPs from the state to its change, the reward and the probability of ending. Needs the `gp` extra.

    Cost is bounded: the belief keeps a uniform sample of at most `max_points` transitions, and a drawn world
    feels them through `n_inducing` states per action. Kernels are refitted whenever an action's data double.
    """

    learned = ("states", "actions", "outputs", "starts", "n_seen", "scales", "kernels", "fitted_on")

    def __init__(
        self,
        observation_space: spaces.Space,
        action_space: spaces.Discrete,
        max_points: int = 2048,
        n_inducing: int = 64,
    ) -> None:
        import_extra("gpytorch", "gp")
        self.layout = StateLayout(observation_space)
        size, n_actions = self.layout.size, int(action_space.n)
        if size > MAX_STATE_SIZE:
            raise InputError(
                f"the GP belief takes observations of up to {MAX_STATE_SIZE} numbers, not {size}"
            )
        if not 1 <= n_inducing <= max_points <= MAX_KERNEL_ENTRIES / (n_inducing * (size + 2)):
            raise InputError(
                "the GP belief needs 1 <= n_inducing <= max_points, and their product times "
                f"{size + 2} outputs at most {MAX_KERNEL_ENTRIES:,}; got {n_inducing} and {max_points}"
            )
        self.max_points, self.n_inducing = max_points, n_inducing
        self.states = np.zeros((0, size))
        self.actions = np.zeros(0, np.int64)
        self.outputs = np.zeros((0, size + 2))  # change of state, reward, ended
        self.starts = np.zeros((0, size))
        self.n_seen = np.zeros(2, np.int64)  # transitions and starts, kept or not
        # Each action's centre and scale of every input, then every output, as of its last fit.
        self.scales = np.tile([[0.0], [1.0]], (n_actions, 1, 2 * size + 2))
        self.kernels = np.stack([default_kernels(size + 2, size).numpy()] * n_actions)
        self.fitted_on = np.zeros(n_actions, np.int64)

    def update(self, transitions: Transitions) -> None:
        states, following = self.layout.rows(transitions.obs), self.layout.rows(transitions.next_obs)
        outputs = np.column_stack([following - states, transitions.rewards, transitions.terminated])
        check_finite("observations or rewards", outputs)
        starts = states[transitions.starts]
        kept = self._thin(len(self.states), self.n_seen[0], len(states))
        self.states = np.vstack([self.states, states])[kept]
        self.actions = np.append(self.actions, transitions.actions)[kept]
        self.outputs = np.vstack([self.outputs, outputs])[kept]
        kept = self._thin(len(self.starts), self.n_seen[1], len(starts))
        self.starts = np.vstack([self.starts, starts])[kept]
        self.n_seen += (len(states), len(starts))
        for action, count in enumerate(np.bincount(self.actions, minlength=len(self.kernels))):
            if count >= max(2 * self.fitted_on[action], FIT_POINTS // 16):
                self._fit(action)

    def _thin(self, n_kept: int, n_seen: int, n_new: int) -> np.ndarray:
        """Indices into the kept rows and then the new, in random order, that are a uniform sample of all."""
        rng, size = np.random.default_rng(n_seen), min(self.max_points, n_kept + n_new)
        from_new = int((rng.choice(n_seen + n_new, size, replace=False) >= n_seen).sum())
        old, new = rng.permutation(n_kept)[: size - from_new], n_kept + rng.permutation(n_new)[:from_new]
        return rng.permutation(np.append(old, new))

    def _fit(self, action: int) -> None:
        table = np.hstack([self.states, self.outputs])
        # A column that one action never varied borrows the spread of the others, or else keeps unit scale.
        own = table[self.actions == action]
        spreads = [np.where(rows.std(0) > 1e-6, rows.std(0), 0) for rows in (own, table)]
        self.scales[action] = own.mean(0), np.select([spread > 0 for spread in spreads], spreads, 1.0)
        self.kernels[action] = fit_kernels(*self.scaled_data(action)).numpy()
        self.fitted_on[action] = len(own)

    def scaled_data(self, action: int) -> tuple[torch.Tensor, torch.Tensor]:
        """The inputs [n, D] and targets [n, D + 2] of one action's GPs."""
        centre, scale = self.scales[action]
        table = torch.from_numpy(
            (np.hstack([self.states, self.outputs])[self.actions == action] - centre) / scale
        )
        return table[:, : self.layout.size], table[:, self.layout.size :]

    def sample(self, n_models: int, rng: np.random.Generator) -> GaussianProcessModels:
        if not len(self.starts):
            raise InputError("the GP belief has not seen an episode start, so it cannot imagine one")
        generator = torch.Generator().manual_seed(int(rng.integers(2**63)))
        functions = [
            Functions(
                torch.from_numpy(kernels), *self.scaled_data(action), n_models, self.n_inducing, generator
            )
            for action, kernels in enumerate(self.kernels)
        ]
        return GaussianProcessModels(functions, self.scales.copy(), self.starts, self.layout, rng)


class GaussianProcessModels:
    """Worlds that are fixed functions. States move with the fitted noise, within the observation space."""

    def __init__(
        self,
        functions: list[Functions],
        scales: np.ndarray,
        starts: np.ndarray,
        layout: StateLayout,
        rng: np.random.Generator,
    ) -> None:
        self._functions, self._scales, self._starts = functions, scales, starts
        self._layout, self._rng = layout, rng

    def reset(self, models: np.ndarray) -> Observations:
        self._models, self._states = models, self._rng.choice(self._starts, len(models))
        return self._layout.observations(self._states)

    def step(self, episodes: np.ndarray, actions: np.ndarray) -> tuple[Observations, np.ndarray, np.ndarray]:
        size, states = self._layout.size, self._states[episodes]
        outputs = np.empty((len(episodes), size + 2))
        for action in np.unique(actions):
            rows, functions, (centre, scale) = (
                actions == action,
                self._functions[action],
                self._scales[action],
            )
            inputs = torch.from_numpy((states[rows] - centre[:size]) / scale[:size])
            drawn = functions(inputs, torch.from_numpy(self._models[episodes[rows]])).numpy()
            drawn[:, :size] += self._rng.normal(0, functions.noise_variance[:size].sqrt(), inputs.shape)
            outputs[rows] = centre[size:] + scale[size:] * drawn
        self._states[episodes] = (states + outputs[:, :size]).clip(self._layout.low, self._layout.high)
        ended = self._rng.random(len(episodes)) < outputs[:, -1]
        return self._layout.observations(self._states[episodes]), outputs[:, -2], ended
