"""The CVaR of a whole episode, in Bäuerle and Ott's threshold form:

    max over policies of CVaR(G) = max over b of b - min over policies of E[(b - G)+] / alpha.

The inner problem is an ordinary MDP once the policy sees the threshold that the rest of the episode has to
reach: b at the start, then (b - r) / gamma after each reward. The outer one is a search over a number.
"""

from collections.abc import Callable
from copy import copy
from typing import Any

import numpy as np
from gymnasium import spaces
from stable_baselines3.common.preprocessing import is_image_space
from stable_baselines3.common.type_aliases import PyTorchObs
from torch import Tensor

from drive_risk.envs.meaning import mark
from drive_risk.errors import InputError
from drive_risk.limits import check_fraction, check_version
from drive_risk.risk import CVaR, VaR

Observation = np.ndarray | dict[str, np.ndarray]
Observer = Callable[[Observation, np.ndarray, np.ndarray, np.ndarray], Observation]

FORMAT_VERSION = 1
KEY = "threshold"
RECORD = "static_cvar"  # the attribute of a model's action space that holds its threshold
# Above the threshold all policies tie. This weight on the return itself makes the agent carry on sensibly.
TIE_BREAK = 0.01
# Discounting makes a threshold that is out of reach grow without bound; it is held here.
LARGEST_THRESHOLD = 1e6

# The search: this share of training episodes starts from a random threshold. The latest episodes, enough to
# hold TAIL_EPISODES in the tail, are grouped by their start, and the group with the best CVaR wins.
EXPLORING_SHARE = 0.5
TAIL_EPISODES = 1000
LONGEST_HISTORY = 50_000
GROUPS = 8
SMALLEST_GROUP_TAIL = 20
# The level falls from 1 to alpha over these first episodes, or the learner might never see a success.
ANNEALING_EPISODES = 500
# A learner gains nothing past its threshold, so one at its present quantile would hold it there. While its
# CVaR rises from the older half of the episodes to the newer, thresholds run ahead by this many such rises,
# and at most by the range of the returns.
LEAD = 20


def utility[Numbers: (np.ndarray, Tensor)](returns: Numbers, threshold: Numbers) -> Numbers:
    """-(b - G)+, whose expectation the inner problem maximises, with the tie-break."""
    return (returns - threshold).clip(max=0) + TIE_BREAK * returns


def advance(thresholds: np.ndarray, rewards: np.ndarray, gamma: float) -> np.ndarray:
    """What the rest of each episode has to reach after `rewards`."""
    return ((thresholds - rewards) / gamma).clip(-LARGEST_THRESHOLD, LARGEST_THRESHOLD)


def space_with_threshold(space: spaces.Space) -> spaces.Space:
    """A Dict gains a key, and a Box a last column. Other spaces are flattened to a Box first."""
    limit = np.float32(np.arcsinh(LARGEST_THRESHOLD) + 1)
    if isinstance(space, spaces.Dict):
        if KEY in space.spaces:
            raise InputError(f"the observation already has a key {KEY!r}")
        wider: spaces.Space = spaces.Dict({**space.spaces, KEY: spaces.Box(-limit, limit, (1,))})
    elif is_image_space(space):
        raise InputError("an image has no room for a threshold; put it in a Dict observation")
    else:
        box: Any = space if _is_table(space) else spaces.flatten_space(space)
        column = np.full((*box.shape[:-1], 1), limit)
        low, high = np.concatenate([box.low, -column], axis=-1), np.concatenate([box.high, column], axis=-1)
        wider = spaces.Box(low.astype(np.float32), high.astype(np.float32))
    if hasattr(space, "meaning"):
        mark(space.meaning, wider)
    return wider


def with_threshold(obs: Any, thresholds: np.ndarray, space: spaces.Space) -> Any:
    """Add asinh(`thresholds`) [batch] to a batch of observations from `space`.

    In a table only the first row shows it, so that empty rows stay zero.
    """
    shown = np.arcsinh(thresholds).astype(np.float32)
    if isinstance(space, spaces.Dict):
        return {**obs, KEY: shown[:, None]}
    if isinstance(space, spaces.Discrete):
        obs = obs.reshape(-1, 1) == space.start + np.arange(space.n)
    elif not _is_table(space):
        obs = np.array([spaces.flatten(space, row) for row in obs])
    wider = np.zeros((*obs.shape[:-1], obs.shape[-1] + 1), dtype=np.float32)
    wider[..., :-1] = obs
    wider.reshape(len(obs), -1)[:, obs.shape[-1]] = shown
    return wider


def read_threshold(obs: PyTorchObs) -> Tensor:
    """Undo `with_threshold` -> [batch]."""
    column = obs[KEY] if isinstance(obs, dict) else obs[..., -1]
    return column.reshape(len(column), -1)[:, 0].sinh()


def has_threshold(obs: Observation, wider_space: spaces.Space) -> bool:
    """Whether one observation, or a batch, has the form that `with_threshold` gives."""
    if isinstance(obs, dict):
        return KEY in obs
    shape = wider_space.shape or ()
    return np.shape(obs)[-len(shape) :] == shape and np.asarray(obs).dtype.kind == "f"


def _is_table(space: spaces.Space) -> bool:
    return isinstance(space, spaces.Box) and len(space.shape) > 0


class ThresholdSearch:
    """Learns the starting threshold, `best`, from the returns of finished training episodes.

    Moving b to the alpha-quantile of the returns never lowers the objective, but can stall at a local
    optimum. So episodes also start from thresholds across the range of returns, and b moves to the
    quantile of whichever group of starts gave the best CVaR, and beyond it while the learner improves.
    """

    def __init__(self, alpha: float, gamma: float) -> None:
        check_fraction("gamma", gamma, allow_one=True)
        self.alpha, self.gamma = CVaR(alpha).alpha, gamma
        self.best = self._lead = 0.0
        self.n_episodes = 0
        self._history = np.empty((0, 2))  # a start and a return per row
        self._pending: list[tuple[float, float]] = []

    def set_alpha(self, alpha: float) -> None:
        """Aim at another level, choosing its threshold from the episodes on record."""
        if alpha != self.alpha:
            self.alpha = alpha
            self._choose()

    def draw(self, count: int) -> np.ndarray:
        """Starting thresholds for `count` training episodes."""
        returns = self._history[:, 1] if len(self._history) else [self.best]
        anywhere = np.random.uniform(np.min(returns), np.max(returns), count) + self._lead
        return np.where(np.random.random(count) < EXPLORING_SHARE, anywhere, self.best)

    def record(self, starts: np.ndarray, returns: np.ndarray) -> None:
        """Learn from finished episodes."""
        self._pending += zip(starts, returns, strict=True)
        self.n_episodes += len(starts)
        if len(self._pending) > len(self._history) // 20:
            window = min(round(TAIL_EPISODES / self.alpha), LONGEST_HISTORY, self.n_episodes // 2 + 1)
            self._history = np.concatenate([self._history, self._pending])[-window:]
            self._pending = []
            self._choose()

    def observer(self, n_slots: int, space: spaces.Space) -> Observer:
        """A frozen `f(obs, rewards, starts, slots) -> obs` that starts every episode from `best`."""
        best, gamma, thresholds = self.best, self.gamma, np.zeros(n_slots)

        def observe(obs: Observation, rewards: np.ndarray, starts: np.ndarray, slots: np.ndarray) -> Any:
            thresholds[slots] = np.where(starts, best, advance(thresholds[slots], rewards, gamma))
            return with_threshold(obs, thresholds[slots], space)

        return observe

    def state_dict(self) -> dict[str, Any]:
        """Plain values, fit for JSON."""
        learned = {"best": self.best, "n_episodes": self.n_episodes, "history": self._history.tolist()}
        return {"version": FORMAT_VERSION, "alpha": self.alpha, **learned}

    def load_state_dict(self, state: dict[str, Any], strict: bool = True) -> None:
        """Restore `state_dict()`. `strict` is what stable-baselines3 passes to anything that it loads."""
        check_version("the threshold", state["version"], FORMAT_VERSION)
        self.best, self.n_episodes = state["best"], state["n_episodes"]
        self._history, self._pending = np.reshape(state["history"], (-1, 2)), []
        if state["alpha"] != self.alpha:
            self._choose()

    def _choose(self) -> None:
        if not len(self._history):
            return
        level = max(self.alpha, 1 - self.n_episodes / ANNEALING_EPISODES)
        starts, returns = self._history.T
        group = np.digitize(starts, np.linspace(starts.min(), starts.max(), GROUPS + 1)[1:-1])
        groups = [returns[group == index] for index in range(GROUPS)]
        large = [found for found in groups if len(found) * level >= SMALLEST_GROUP_TAIL] or [returns]
        self._lead = min(LEAD * _rise(returns, self.alpha), float(np.ptp(returns)))
        self.best = VaR(level)(max(large, key=lambda found: CVaR(level)(found).item())).item() + self._lead


def _rise(returns: np.ndarray, alpha: float) -> float:
    """How far the CVaR of the second half of `returns` surely lies above that of the first."""
    if len(returns) * alpha < SMALLEST_GROUP_TAIL / 2:
        return 0.0
    # Each half as terms whose mean is its CVaR, which gives a standard error too.
    halves = [(half, VaR(alpha)(half).item()) for half in np.array_split(returns, 2)]
    older, newer = (quantile + (half - quantile).clip(max=0) / alpha for half, quantile in halves)
    error = np.sqrt(older.var() / len(older) + newer.var() / len(newer))
    return max(float(newer.mean() - older.mean() - 2 * error), 0.0)


def saved_search(space: spaces.Space) -> ThresholdSearch | None:
    """A copy of the search that `StaticCVaR` left on a model's action space, if it left one."""
    if not hasattr(space, RECORD):
        return None
    record = copy(getattr(space, RECORD))
    search = ThresholdSearch(record["search"]["alpha"], record["gamma"])
    search.load_state_dict(record["search"])
    return search
