"""A scenario's episodes, a batch at a time: the core under every adapter."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces
from numpy.typing import ArrayLike

from drive_risk.envs import chance
from drive_risk.envs.actions import valid_actions
from drive_risk.envs.disturbances import Disturbances
from drive_risk.envs.meaning import mark, meaning_of, with_view
from drive_risk.envs.scenario import ScenarioLike, load_scenario
from drive_risk.envs.schema import TRAFFIC_LIMITS
from drive_risk.envs.stock_tasks import stock_task
from drive_risk.envs.task import OUTCOMES, RUNNING, SUCCESS, Info, PresetTask, outcomes
from drive_risk.envs.view import FEATURES, view_scale
from drive_risk.errors import InputError, unknown_name
from drive_risk.limits import MAX_THREADS, check_count
from drive_risk.sim.backends import open_traffic
from drive_risk.sim.blueprint import Blueprint

MAX_ENVS = 65_536
RENDER_MODES = ("rgb_array", "human")


class Step(NamedTuple):
    """A row for each slot that was stepped. The arrays are the caller's to keep."""

    obs: Any
    reward: np.ndarray
    terminated: np.ndarray
    truncated: np.ndarray
    outcome: np.ndarray  # index into task.OUTCOMES, or task.RUNNING
    facts: np.ndarray
    disturbance: np.ndarray  # index into Batch.disturbance_names


class Batch:
    """`n` slots that are reset and stepped in any subsets. Nothing resets by itself.

    `slots` arguments are arrays of distinct slot numbers, all of them by default.

    Args:
        n_threads: threads of the engine, or processes of highway-env; one per core by default.
        record: keep every simulation frame of the latest step, for `frames`.

    Attributes:
        traffic: the traffic parameters in force, a structured array `[n]`.
        dt: seconds per step.
    """

    def __init__(
        self,
        scenario: ScenarioLike,
        n: int,
        config: Mapping[str, Any] | None = None,
        backend: str = "auto",
        n_threads: int | None = None,
        record: bool = False,
        render_mode: str | None = None,
    ) -> None:
        check_count("the number of envs", n, 1, MAX_ENVS)
        check_count("n_threads", 1 if n_threads is None else n_threads, 1, MAX_THREADS)
        if render_mode not in (None, *RENDER_MODES):
            raise unknown_name("render mode", render_mode, RENDER_MODES)
        self.scenario = scenario = load_scenario(scenario, config)
        self.n, self.n_threads, self.dt = n, n_threads, 1 / scenario.config["policy_frequency"]
        self.blueprint = blueprint = Blueprint(scenario.base, scenario.config)
        sample = blueprint.sample
        self._viewed = not scenario.stock and scenario.observation.kind == "view"
        self._sim = open_traffic(
            blueprint,
            n,
            backend,
            workers=n_threads,
            record=record,
            render_mode=render_mode,
            observe=not self._viewed,
        )
        self.backend = self._sim.name
        self.action_space = sample.action_space
        self.action_names: tuple[str, ...] = tuple(getattr(sample.action_type, "actions", {}).values())
        self.observation_space = sample.observation_space
        if not scenario.stock:
            view_shape = (1 + scenario.observation.cars, len(FEATURES))
            rows, columns = view_shape if self._viewed else sample.observation_space.shape
            self.observation_space = spaces.Box(-np.inf, np.inf, (rows, columns + 1), np.float32)
        self._task = stock_task(scenario, self._sim) if scenario.stock else PresetTask(scenario)
        self._disturbances = Disturbances(scenario, self._sim, self.action_names)
        self.disturbance_names = self._disturbances.names
        self._disturbed = len(self.disturbance_names) > 1
        self._varied = any(distribution for _, distribution in scenario.traffic)
        self._stock_traffic = blueprint.stock_traffic
        self.traffic = np.full(n, self._stock_traffic)
        self._scale = view_scale(blueprint.road)
        meaning = with_view(meaning_of(sample), self._scale) if self._viewed else meaning_of(sample)
        mark(meaning, self.observation_space, self.action_space)
        self._limit = blueprint.step_limit or np.inf
        self._all = np.arange(n)
        self._steps = np.zeros(n, np.int64)
        self._unstarted = set(range(n))
        self._keys = np.random.default_rng().integers(2**64, size=n, dtype=np.uint64)

    def reset(
        self,
        slots: ArrayLike | None = None,
        seeds: Sequence[int | None] | np.ndarray | None = None,
        traffic: Mapping[str, ArrayLike] | None = None,
    ) -> Any:
        """Start an episode in each slot, and return their observations.

        A slot without a seed continues its random stream. `traffic` overrides parameters for these episodes.
        """
        chosen = self._choose(slots)
        seeds = None if seeds is None else _check_seeds(seeds, len(chosen))
        drawn = np.full(len(chosen), self._stock_traffic)
        if self._varied or self._disturbed:
            keys = self._keys[chosen]
            for row, seed in enumerate(seeds or ()):
                if seed is not None:
                    keys[row] = seed % 2**64
            self._keys[chosen] = keys = chance.scramble(keys)
            chance.draw_traffic(self.scenario.traffic, keys, drawn)
        for name, values in (traffic or {}).items():
            drawn[name] = _check_traffic(name, values)
        self.traffic[chosen], self._steps[chosen] = drawn, 0
        obs = self._sim.reset(chosen, seeds, drawn)
        if self._unstarted:
            self._unstarted.difference_update(chosen.tolist())
        return self._observe(chosen, obs)

    def step(
        self, actions: ArrayLike, slots: ArrayLike | None = None, disturbances: ArrayLike | None = None
    ) -> Step:
        """Take an action in each slot. `disturbances` imposes an outcome on each; -1 draws it as usual."""
        chosen = self._started(slots)
        actions, forces = valid_actions(actions, self.action_space, len(chosen)), None
        imposed = None if disturbances is None else self._disturbances.check(disturbances, len(chosen))
        happened = np.zeros(len(chosen), np.int64)
        steps = self._steps[chosen]
        if self._disturbed:
            levels = chance.step_uniform(self._keys[chosen], steps)
            happened, actions, forces = self._disturbances.apply(chosen, actions, levels, imposed)
        obs = self._sim.step(chosen, actions, forces)
        self._steps[chosen] = steps = steps + 1
        facts = self._sim.facts.take(chosen)
        reward, terminated, truncated = self._task.judge(facts, steps >= self._limit)
        outcome = outcomes(facts, terminated | truncated, self._task.has_goal)
        return Step(self._observe(chosen, obs), reward, terminated, truncated, outcome, facts, happened)

    def infos(self, step: Step, actions: ArrayLike) -> list[Info]:
        """The `info` dicts of the latest step."""
        taken = np.asarray(actions)
        infos = self._task.infos(step.facts, taken.tolist() if taken.ndim == 1 else list(taken))
        ended = (step.outcome != RUNNING).nonzero()[0]
        for row, outcome in zip(ended.tolist(), step.outcome[ended].tolist(), strict=True):
            infos[row]["outcome"], infos[row]["is_success"] = OUTCOMES[outcome], outcome == SUCCESS
        if self._disturbed:
            for info, happened in zip(infos, step.disturbance.tolist(), strict=True):
                info["disturbance"] = self.disturbance_names[happened]
        return infos

    def reset_infos(self, slots: ArrayLike | None = None) -> list[Info]:
        """The `info` dicts of the latest reset. Where they name an action, it is the neutral one."""
        facts, shape = self.facts(slots), self.action_space.shape
        neutral = np.zeros(shape, np.float32) if shape else 1  # IDLE, in every set of meta-actions
        return self._task.infos(facts, [neutral] * len(facts))

    def facts(self, slots: ArrayLike | None = None) -> np.ndarray:
        """The FACTS of the latest reset or step."""
        return self._sim.facts.take(self._started(slots))

    def view(self, slots: ArrayLike | None = None) -> np.ndarray:
        """What a driver sees, `[slots, rows, FEATURES]`, whatever the scenario's observation."""
        return self._look(self._started(slots), len(FEATURES))

    def disturbance_probabilities(self, slots: ArrayLike | None = None) -> np.ndarray:
        """The probability of each of `disturbance_names` in the coming step, `[slots, names]`."""
        return self._disturbances.probabilities(self._started(slots))

    def frames(self, slot: int) -> list[np.ndarray]:
        """With `record`, a table of cars for each frame of the slot's latest step, or one for its reset."""
        return self._sim.frames(slot)

    def render(self, slot: int, cars: np.ndarray | None = None) -> np.ndarray | None:
        """highway-env's picture of the slot as it is, or of one of its `frames`."""
        self._started([slot])
        return self._sim.render(slot, cars)

    def lanes(self) -> list[tuple[np.ndarray, float]]:
        """Each lane's centre line, as points `[n, 2]`, and its width."""
        return self.blueprint.lanes()

    def close(self) -> None:
        self._sim.close()

    def _choose(self, slots: ArrayLike | None) -> np.ndarray:
        if slots is None:
            return self._all
        chosen = np.array(slots, np.int64)
        listed = chosen.tolist()
        if listed and (min(listed) < 0 or max(listed) >= self.n or len(set(listed)) < len(listed)):
            raise InputError(f"slots must be distinct numbers below {self.n}")
        return chosen

    def _started(self, slots: ArrayLike | None) -> np.ndarray:
        chosen = self._choose(slots)
        if self._unstarted and not self._unstarted.isdisjoint(chosen.tolist()):
            raise InputError("call reset before using an env")
        return chosen

    def _look(self, chosen: np.ndarray, columns: int) -> np.ndarray:
        seen = self.scenario.observation
        out = np.zeros((len(chosen), 1 + seen.cars, columns), np.float32)
        self._sim.look(chosen, seen.sight, self._scale, out)
        return out

    def _observe(self, chosen: np.ndarray, stock_obs: Any) -> Any:
        if self.scenario.stock:
            return stock_obs
        time_left = 1 - self._steps[chosen, None] / self._limit
        if self._viewed:
            obs = self._look(chosen, len(FEATURES) + 1)
            obs[..., -1] = obs[..., 0] * time_left
        else:
            obs = np.pad(stock_obs, ((0, 0), (0, 0), (0, 1)))
            obs[..., -1] = stock_obs.any(-1) * time_left
        return obs


def _check_seeds(seeds: Sequence[int | None] | np.ndarray, count: int) -> list[int | None]:
    if len(seeds) != count:
        raise InputError(f"expected {count} seeds, got {len(seeds)}")
    for seed in seeds:
        if seed is not None and not (isinstance(seed, int | np.integer) and seed >= 0):
            raise InputError(f"a seed must be a whole number of at least 0, not {seed!r}")
    return [None if seed is None else int(seed) for seed in seeds]


def _check_traffic(name: str, values: ArrayLike) -> np.ndarray:
    if name not in TRAFFIC_LIMITS:
        raise unknown_name("traffic parameter", name, TRAFFIC_LIMITS)
    given, (least, greatest) = np.asarray(values, float), TRAFFIC_LIMITS[name]
    if not ((least <= given) & (given <= greatest)).all():
        raise InputError(f"{name} must lie between {least} and {greatest}")
    return given
