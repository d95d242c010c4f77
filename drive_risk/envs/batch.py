"""A scenario's episodes, a batch at a time: the core under every adapter."""

import copy
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Self

import numpy as np
from gymnasium import spaces
from highway_env.vehicle.behavior import IDMVehicle
from numpy.typing import ArrayLike

from drive_risk.envs import chance
from drive_risk.envs.actions import listed_actions, valid_actions
from drive_risk.envs.disturbances import Disturbances
from drive_risk.envs.meaning import mark, meaning_of, with_view
from drive_risk.envs.scenario import Scenario, ScenarioLike, load_scenario
from drive_risk.envs.sensing import Sensors
from drive_risk.envs.task import OUTCOMES, RUNNING, SUCCESS, Basis, Info, PresetTask, Task, outcomes
from drive_risk.errors import InputError, unknown_name
from drive_risk.limits import MAX_ENVS, MAX_THREADS, TRAFFIC_LIMITS, check_count
from drive_risk.sim.backends import choose_backend, open_traffic
from drive_risk.sim.blueprint import Blueprint
from drive_risk.sim.config import step_seconds
from drive_risk.sim.patches import is_shipped
from drive_risk.sim.state import State, copy_of
from drive_risk.sim.traffic import Traffic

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
    basis: Basis
    told: list[tuple[Any, ...]] | None  # highway-env's reward, terminated and truncated, as they came


class Batch:
    """`n` slots that are reset and stepped in any subsets. Nothing resets by itself.

    `slots` arguments are arrays of distinct slot numbers, all of them by default.

    Args:
        n_threads: threads of the engine, or processes where a class runs; one per core by default.

    Attributes:
        record: keep every simulation frame of each step, for `frames`. It may be switched at any time.
        customised: something was set on a highway-env object of a slot, which must outlast a new config.
        step_limit: steps after which an episode is cut off; inf if there is none.
        dt: simulated seconds per step.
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
        scenario = load_scenario(scenario, config)
        self.n, self.n_threads, self.record = n, n_threads, record
        self.render_mode, self._asked, self.customised = render_mode, backend, False
        self._open(scenario, scenario.blueprint(), None)
        self.state.slots["key"] = np.random.default_rng().integers(2**64, size=n, dtype=np.uint64)

    def _open(self, scenario: Scenario, blueprint: Blueprint, sim: Traffic | None) -> None:
        self.scenario, self.blueprint, self.dt = scenario, blueprint, step_seconds(scenario.config)
        sample, self.road = blueprint.sample, blueprint.road
        self._sim = sim or open_traffic(
            blueprint, self.n, self._asked, self.n_threads, self.render_mode, observe=not scenario.viewed
        )
        self._task = task = (Task if scenario.stock else PresetTask)(scenario, blueprint)
        self.step_limit = task.step_limit
        self.observation_space, self.action_space = task.observation_space, sample.action_space
        self.action_names: tuple[str, ...] = tuple(
            (getattr(sample.action_type, "actions", None) or {}).values()
        )
        meaning = with_view(meaning_of(sample), task.scale) if scenario.viewed else meaning_of(sample)
        mark(meaning, self.observation_space, self.action_space)
        self._disturbances = Disturbances(scenario, self.action_names)
        self.disturbance_names = self._disturbances.names
        self._disturbed = len(self.disturbance_names) > 1
        self._varied = any(distribution for _, distribution in scenario.traffic)
        self._sensors = None if scenario.sensing.exact else Sensors(scenario)
        self._stock_traffic = blueprint.stock_traffic
        self._all, self._unstarted = np.arange(self.n), set(range(self.n))

    @property
    def backend(self) -> str:
        """`compiled`, `hybrid` or `highway-env`."""
        return self._sim.name

    @property
    def state(self) -> State:
        """All that the episodes' futures depend on, hidden or not. These are the live arrays."""
        return self._sim.state

    @property
    def traffic(self) -> np.ndarray:
        """The traffic parameters in force, TRAFFIC `[n]`."""
        return self.state.slots["traffic"]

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
        keys = None
        if self._varied or self._disturbed or self._sensors:
            keys = self.state.slots["key"][chosen]
            for row, seed in enumerate(seeds or ()):
                if seed is not None:
                    keys[row] = seed % 2**64
            self.state.slots["key"][chosen] = keys = chance.scramble(keys)
        if traffic or self._varied:
            check_tunable(self.blueprint)
        self.traffic[chosen] = self._draw_traffic(len(chosen), keys, traffic)
        obs = self._sim.reset(chosen, seeds)
        if self._unstarted:
            self._unstarted.difference_update(chosen.tolist())
        if self._sensors:
            self._sensors.begin(self.state, chosen)
        return self._observe(chosen, obs)

    def step(
        self,
        actions: ArrayLike,
        slots: ArrayLike | None = None,
        disturbances: ArrayLike | None = None,
        vectors: bool = False,
    ) -> Step:
        """Take an action in each slot. `disturbances` imposes one on each; -1 draws it as usual.

        A reward for each car counts as their mean. Any other vector is refused, unless `vectors` are wanted.
        """
        chosen = self._started(slots)
        actions, forces = valid_actions(actions, self.action_space, len(chosen)), None
        imposed = None if disturbances is None else self._disturbances.check(disturbances, len(chosen))
        happened, state = np.zeros(len(chosen), np.int64), self._sim.state
        if self._disturbed:
            levels = chance.step_uniform(state.slots["key"][chosen], state.slots["steps"][chosen])
            happened, actions, forces = self._disturbances.apply(
                state.roles(chosen), actions, levels, imposed
            )
        obs, verdict = self._sim.step(chosen, actions, forces, self.record)
        after = state.slots_of(chosen)
        facts, obs = after["facts"], self._observe(chosen, obs)
        reward, terminated, truncated, basis = self._task.judge(
            facts, actions, after["steps"] >= self.step_limit, verdict
        )
        outcome = outcomes(facts, terminated | truncated, self._task.has_goal)
        if verdict and not vectors and np.isnan(reward).any():
            raise InputError(f"{self.scenario.name} pays a vector or NaN; wrap it so that it pays a number")
        told = verdict.told if verdict else None
        return Step(obs, reward, terminated, truncated, outcome, facts, happened, basis, told)

    def check_disturbances(self, events: ArrayLike, count: int) -> np.ndarray:
        return self._disturbances.check(events, count)

    def copy(self, slots: ArrayLike | None = None) -> Self:
        """A new batch whose slot k continues exactly as `slots[k]` would. A slot may be named many times."""
        return self._around(self._sim.copy(self._started(slots, distinct=False)))

    def imagine(
        self, slots: ArrayLike | None, seeds: ArrayLike, traffic: Mapping[str, ArrayLike] | None = None
    ) -> Self:
        """Like `copy`, but keep only the ego, and the poses and speeds that it senses of the cars in sight.

        The rest is drawn from `seeds[k]`: traffic parameters that `traffic` does not give, drivers and their
        routes, cars out of sight, arrivals and disturbances. Needs the compiled backend.
        """
        chosen, seeds = self._started(slots, distinct=False), np.asarray(seeds)
        if seeds.shape != chosen.shape or seeds.dtype.kind not in "iu" or (seeds < 0).any():
            raise InputError(f"expected {len(chosen)} seeds, whole numbers of at least 0")
        seen = self._sensors.report(self.state, chosen) if self._sensors else None
        fresh = copy_of(seen.slots) if seen else self.state.slots_of(chosen)
        chance.reseed(fresh, seeds.astype(np.uint64))
        fresh["traffic"] = self._draw_traffic(len(chosen), fresh["key"], traffic)
        twin = self._around(self._sim.imagine(chosen, fresh, self.scenario.observation.sight, seen))
        if self._sensors:
            self._sensors.begin(twin.state, twin._all)
        return twin

    def staged(self, seen: State, slots: np.ndarray) -> Self:
        """A batch to `imagine` from, of what is `sensed` in any env of this road. Needs a started engine."""
        return self._around(self._sim.staged(seen, slots, self.scenario.observation.sight))  # type: ignore[attr-defined]

    def sensed(self, slots: ArrayLike | None = None) -> tuple[State, np.ndarray]:
        """The cars as the egos sense them, and the slots' numbers there."""
        return self._sensed(self._started(slots))

    def infos(self, step: Step, actions: ArrayLike) -> list[Info]:
        """The `info` dicts of a step."""
        infos = self._task.infos(step.facts, listed_actions(actions, self.action_space), step.basis)
        ended = (step.outcome != RUNNING).nonzero()[0]
        for row, outcome in zip(ended.tolist(), step.outcome[ended].tolist(), strict=True):
            infos[row]["outcome"], infos[row]["is_success"] = OUTCOMES[outcome], outcome == SUCCESS
        if self._disturbed:
            for info, happened in zip(infos, step.disturbance.tolist(), strict=True):
                info["disturbance"] = self.disturbance_names[happened]
        return infos

    def reset_infos(self, slots: ArrayLike | None = None) -> list[Info]:
        """The `info` dicts of the latest reset. Where they name an action, it is the neutral one."""
        chosen = self._started(slots)
        facts = self.state.slots_of(chosen)["facts"]
        neutral = _neutral(self.action_space)
        return self._task.infos(facts, [neutral] * len(facts), self._sim.stock_infos(chosen))

    def facts(self, slots: ArrayLike | None = None) -> np.ndarray:
        """The FACTS of the latest reset or step."""
        return self.state.slots_of(self._started(slots))["facts"]

    def view(self, slots: ArrayLike | None = None) -> np.ndarray:
        """What a driver sees, `[slots, rows, FEATURES]`, whatever the scenario's observation."""
        return self._task.view(*self.sensed(slots))

    def available_actions(self, slots: ArrayLike | None = None) -> np.ndarray:
        """Whether highway-env lists each of `action_names` as available, `[slots, names]`."""
        return self._sim.available_actions(self._started(slots))

    def disturbance_probabilities(self, slots: ArrayLike | None = None) -> np.ndarray:
        """The probability of each of `disturbance_names` in the coming step, `[slots, names]`."""
        return self._disturbances.probabilities(self.state.roles(self._started(slots)))

    def frames(self, slot: int) -> list[np.ndarray]:
        """With `record`, a table of cars for each frame of the slot's latest step, or one for its reset."""
        return self._sim.films.get(slot) or [self.state.cars_of(slot)]

    def render(self, slot: int, cars: np.ndarray | None = None) -> np.ndarray | None:
        """highway-env's picture of the slot as it is, or of one of its `frames`."""
        if slot in self._unstarted and self.backend == "compiled":  # highway-env's constructor resets
            self.reset([slot])
        return self._sim.render(slot, cars)

    def highway_env(self, slot: int) -> Any:
        """The slot's live unwrapped highway-env object."""
        return self._sim.highway_env(slot)

    def set_options(self, slot: int, options: dict[str, Any]) -> None:
        """Options for the next `reset` of the slot's class."""
        self._sim.set_options(slot, options)

    def reconfigured(self, scenario: Scenario) -> Self:
        """A batch like this one for another config, whose slots then `take_over` from these."""
        twin, blueprint = copy.copy(self), scenario.blueprint()
        blueprint.succeed(self.blueprint)
        sim = self._sim.reconfigured(blueprint)
        replaceable = is_shipped(blueprint.env_class) and not self.customised
        if sim and replaceable and choose_backend(blueprint, self._asked) != self.backend:
            sim = None
        twin._open(scenario, blueprint, sim)
        return twin

    def take_over(self, earlier: Batch, slot: int) -> None:
        """Have a slot go on with its random streams, and a user's env with all that it holds."""
        self.state.slots["key"][slot] = earlier.state.slots["key"][slot]
        self._sim.take_over(earlier._sim, slot)

    def shares_envs(self, other: Batch) -> bool:
        return self.state is other.state

    def lanes(self) -> list[tuple[np.ndarray, float]]:
        """Each lane's centre line, as points `[n, 2]`, and its width."""
        return self.blueprint.lanes()

    def close(self) -> None:
        self._sim.close()

    def _sensed(self, chosen: np.ndarray) -> tuple[State, np.ndarray]:
        if self._sensors is None:
            return self.state, chosen
        return self._sensors.report(self.state, chosen), np.arange(len(chosen))

    def _observe(self, chosen: np.ndarray, stock_obs: Any) -> Any:
        seen, rows = self._sensed(chosen)
        if self._sensors and not self.scenario.viewed:
            stock_obs = self._sim.observe(chosen, seen)
        return self._task.observe(seen, rows, stock_obs)

    def _choose(self, slots: ArrayLike | None, distinct: bool = True) -> np.ndarray:
        if slots is None:
            return self._all
        chosen = np.array(slots, np.int64)
        listed = chosen.tolist()
        if listed and (
            min(listed) < 0 or max(listed) >= self.n or (distinct and len(set(listed)) < len(listed))
        ):
            raise InputError(f"slots must be distinct numbers below {self.n}")
        return chosen

    def _started(self, slots: ArrayLike | None, distinct: bool = True) -> np.ndarray:
        chosen = self._choose(slots, distinct)
        if self._unstarted and not self._unstarted.isdisjoint(chosen.tolist()):
            raise InputError("call reset before using an env")
        return chosen

    def _draw_traffic(self, count: int, keys: Any, given: Mapping[str, ArrayLike] | None) -> np.ndarray:
        drawn = np.full(count, self._stock_traffic)
        if self._varied:
            chance.draw_table(self.scenario.traffic, keys, drawn)
        for name, values in (given or {}).items():
            drawn[name] = _check_traffic(name, values)
        return drawn

    def _around(self, sim: Traffic) -> Self:
        twin = copy.copy(self)
        twin._sim, twin.n, twin._unstarted = sim, len(sim.state.slots), set()
        twin._all = np.arange(twin.n)
        return twin


def check_tunable(blueprint: Blueprint) -> None:
    if blueprint.driver_class is not IDMVehicle:
        raise InputError("traffic parameters need highway-env's IDMVehicle as other_vehicles_type")


def _neutral(space: Any) -> Any:
    if isinstance(space, spaces.Tuple):
        return tuple(map(_neutral, space))
    return np.zeros(space.shape, np.float32) if space.shape else 1  # IDLE, in every set of meta-actions


def _check_seeds(seeds: Sequence[int | None] | np.ndarray, count: int) -> list[int | None]:
    if len(seeds) != count:
        raise InputError(f"expected {count} seeds, got {len(seeds)}")
    for seed in seeds:
        if seed is not None and not (isinstance(seed, (int, np.integer)) and seed >= 0):
            raise InputError(f"a seed must be a whole number of at least 0, not {seed!r}")
    return [None if seed is None else int(seed) for seed in seeds]


def _check_traffic(name: str, values: ArrayLike) -> np.ndarray:
    if name not in TRAFFIC_LIMITS:
        raise unknown_name("traffic parameter", name, TRAFFIC_LIMITS)
    given, (least, greatest) = np.asarray(values, float), TRAFFIC_LIMITS[name]
    if not ((least <= given) & (given <= greatest)).all():
        raise InputError(f"{name} must lie between {least} and {greatest}")
    return given
