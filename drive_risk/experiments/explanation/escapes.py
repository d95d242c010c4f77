"""Search copies of a crashed episode for other actions that avoid the collision."""

from itertools import product
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces

from drive_risk.envs.batch import Batch
from drive_risk.envs.task import COLLISION, OFFROAD
from drive_risk.errors import InputError

LOOK_BACK = 6.0  # s before the end of the crash's step
OUTLAST = 4.0  # s after it that an escape must stay unharmed, or it would only put the crash off
MOVE_SECONDS = 0.5  # for which the search holds an action, if steps are shorter
BEAMS = {"compiled": 150}  # sequences that are kept after each move, and on a backend of slow copies ...
NARROW_BEAM = 6
WORLDS = 32
TRIED = 16  # of the escapes from one moment, in those worlds
RELIABLE = 0.25  # the share of the worlds in which a sound escape may fail, and by which it must do better
EARLIER_MOMENTS = 2  # before the last chance, that are searched for a sound escape too
THROTTLES, STEERINGS = (-1.0, 0.0, 1.0), (-0.3, -0.05, 0.0, 0.05, 0.3)  # the moves of continuous actions


class Escape(NamedTuple):
    """`actions` in place of the episode's own, from its step `start` on, counted from 0.

    `risk` and `own_risk` are the shares of worlds with fresh hidden state in which the escape, and the
    episode's own actions, come to harm. They are NaN where the backend cannot imagine.
    """

    start: int
    actions: np.ndarray
    risk: float
    own_risk: float

    @property
    def is_sound(self) -> bool:
        """Whether what the driver could see showed both the danger and this way out."""
        return self.risk <= RELIABLE <= self.own_risk - self.risk


class Search:
    """The escapes of episodes that `batch`, of one slot, can play."""

    def __init__(self, batch: Batch) -> None:
        self._batch, self._moves = batch, _moves(batch.action_space)
        self._hold = max(round(MOVE_SECONDS / batch.dt), 1)

    def escapes(self, seed: int, actions: np.ndarray) -> list[Escape] | None:
        """The latest one, then any earlier one that is sound where that is not. None if there is no crash."""
        batch, copies, last = self._batch, {}, len(actions) - 1
        starts = range(last, max(last - round(LOOK_BACK / batch.dt), -1), -self._hold)
        batch.reset(seeds=[seed])
        for index, action in enumerate(actions):
            if index in starts:
                copies[index] = batch.copy()
            crashed = batch.step(action[None]).facts["crashed"][0]
        if not crashed:
            return None
        found: list[Escape] = []
        for start in starts:
            survivors = self._survivors(copies[start], len(actions) - start + round(OUTLAST / batch.dt))
            if len(survivors):
                found.append(self._most_reliable(copies[start], start, survivors, actions[start:]))
                if found[-1].is_sound or batch.backend != "compiled":
                    return list({escape.start: escape for escape in (found[0], found[-1])}.values())
            if found and found[0].start - start >= EARLIER_MOMENTS * self._hold:
                break
        return found[:1]

    def _survivors(self, origin: Batch, steps: int) -> list[np.ndarray]:
        """Action sequences that stay unharmed for `steps`, or until the episode ends well. A beam search."""
        rng, width = np.random.default_rng(0), BEAMS.get(origin.backend, NARROW_BEAM)
        worlds, live, paths, ended = origin, np.zeros(1, int), self._moves[None, :0], []
        while len(live) and paths.shape[1] < steps:
            worlds, count = worlds.copy(live.repeat(len(self._moves))), len(live)
            moves = np.concatenate([self._moves] * count)
            paths, live = paths.repeat(len(self._moves), 0), np.arange(worlds.n)
            for _ in range(min(self._hold, steps - paths.shape[1])):
                step, paths = worlds.step(moves[live], live), np.concatenate([paths, moves[live, None]], 1)
                done, unharmed = step.terminated | step.truncated, ~_harmed(step)
                ended += list(paths[done & unharmed])
                going = unharmed & ~done
                live, paths, facts = live[going], paths[going], step.facts[going]
                if not len(live):
                    break
            poses = np.column_stack(
                [facts[name] for name in ("x", "y", "speed", "target_speed", "target_lane")]
            )
            distinct = np.sort(np.unique(poses.round(1), axis=0, return_index=True)[1])
            kept = distinct if len(distinct) <= width else np.sort(rng.choice(distinct, width, replace=False))
            live, paths = live[kept], paths[kept]
        return [*paths, *ended]

    def _most_reliable(
        self, origin: Batch, start: int, survivors: list[np.ndarray], own: np.ndarray
    ) -> Escape:
        """Each is tried until just after the crash's time. Later on, a driver would have reacted again."""
        if origin.backend != "compiled":
            return Escape(start, survivors[0], np.nan, np.nan)
        steps = len(own) + self._hold
        plans = {_padded(path, steps).tobytes(): path for path in survivors[::-1]}
        tried = [*plans.values()][:: -max(len(plans) // TRIED, 1)]
        actions = np.array([_padded(path, steps) for path in (*tried, own)]).repeat(WORLDS, 0)
        worlds = origin.imagine(np.zeros(len(actions), int), np.arange(len(actions)) % WORLDS)
        harmed, live = np.zeros(worlds.n, bool), np.arange(worlds.n)
        for index in range(steps):
            live = live[live < worlds.n - WORLDS] if index == len(own) else live
            if len(live):
                step = worlds.step(actions[live, index], live)
                harmed[live] = _harmed(step)
                live = live[~(harmed[live] | step.terminated | step.truncated)]
        *risks, own_risk = harmed.reshape(-1, WORLDS).mean(1).tolist()
        best = int(np.argmin(risks))
        return Escape(start, tried[best], risks[best], own_risk)


def _harmed(step: Any) -> np.ndarray:
    """A contact is a crash that is a frame away."""
    return np.isin(step.outcome, (COLLISION, OFFROAD)) | (step.facts["contact"] > 0) | step.facts["left_road"]


def _padded(path: np.ndarray, steps: int) -> np.ndarray:
    return path[np.minimum(np.arange(steps), len(path) - 1)]


def _moves(space: spaces.Space) -> np.ndarray:
    if isinstance(space, spaces.Discrete):
        return np.arange(space.n)
    if not isinstance(space, spaces.Box):
        raise InputError(f"explain searches the actions of one car, and cannot search {space}")
    axes = (THROTTLES, STEERINGS) if space.shape == (2,) else [sorted({*THROTTLES, *STEERINGS})]
    return np.array(list(product(*axes)), space.dtype)
