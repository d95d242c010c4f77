"""The record of an episode in any Gymnasium env: what its steps tell, and what its traffic really did."""

import hashlib
import json
import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np
from highway_env.envs.common.abstract import AbstractEnv
from pydantic import BaseModel, ConfigDict

from drive_risk.envs.actions import valid_actions
from drive_risk.envs.gym_env import DrivingEnv
from drive_risk.envs.sighting import Guard, sighting_of
from drive_risk.envs.task import COLLISION, SUCCESS, TIMEOUT, outcomes
from drive_risk.errors import InputError
from drive_risk.sim.config import step_seconds
from drive_risk.sim.probe import Probe
from drive_risk.sim.teams import joint_ending, joint_reward
from drive_risk.wrappers.episode_log import EPISODE, NO_SEED, EpisodeLog

ONLY_SLOT = np.array([0])
TOLD = ("crashed", "is_success", "cost")  # the keys of `info` that are read
# Config keys that change what is shown or drawn, and not what happens.
NOT_THE_TASK = (
    *("observation", "screen_width", "screen_height", "centering_position", "scaling", "show_trajectories"),
    *("render_agent", "offscreen_rendering", "real_time_rendering"),
)


class Origin(BaseModel):
    """An env that a user brought.

    `digest` stands for the innermost env and its settings. `altered` says that `wrappers` changed the return
    or the ending of some episode, so that the episodes are no longer that env's own.
    """

    model_config = ConfigDict(frozen=True)

    name: str
    digest: str = ""
    wrappers: tuple[str, ...] = ()
    altered: bool = False


class Ending(NamedTuple):
    """A finished episode. `told` holds those of TOLD that its infos had."""

    record: np.ndarray  # EPISODE, of length 1
    cost: float
    told: frozenset[str]
    altered: bool


class Ledger:
    """One episode, as its rewards and infos tell it."""

    def __init__(self, seed: int | None) -> None:
        self.seed = NO_SEED if seed is None else seed
        self.total, self.length, self.cost, self.crashed = 0.0, 0, 0.0, False
        self.succeeded: bool | None = None
        self.overrides = math.nan  # until a shield tells of one step
        self.told: set[str] = set()

    def add(self, reward: Any, info: Mapping[str, Any], cars: int = 1) -> None:
        self.total += _number(reward, cars)
        self.length += 1
        self.cost += np.asarray(info.get("cost", 0.0), float).item()
        self.crashed |= bool(np.any(info.get("crashed")))
        self.succeeded = bool(np.all(info["is_success"])) if "is_success" in info else None
        if "overridden" in info:
            self.overrides = np.fmax(self.overrides, 0) + info["overridden"]
        self.told.update(key for key in TOLD if key in info)

    def ending(self) -> Ending:
        """Where nothing is known of any traffic."""
        record = np.zeros(1, EPISODE)
        for name in EPISODE.names or ():
            record[name] = np.nan if EPISODE[name].kind == "f" else 0
        outcome = COLLISION if self.crashed else SUCCESS if self.succeeded else TIMEOUT
        record["outcome"] = outcome
        return self.completed(record, altered=False)

    def completed(self, record: np.ndarray, altered: bool) -> Ending:
        """The ending of an EPISODE record, with what the outermost steps told."""
        told = self.seed, self.total, self.length, self.overrides / self.length
        record[["seed", "return", "length", "overridden"]] = told
        return Ending(record, self.cost, frozenset(self.told), altered)


class Watcher:
    """Sits beneath all wrappers of `env`, so that it sees each step of the innermost env, however repeated.

    Call `begin` before the outermost `reset`, `add` after each outermost step, and `finish` after the last.
    With `record`, `shots` collects the action and the frames of each innermost step. A `guard` may replace
    those actions.
    """

    def __init__(self, env: gym.Env, *, record: bool = False) -> None:
        self.core: Any = env.unwrapped
        self.has_traffic = isinstance(self.core, AbstractEnv | DrivingEnv)
        self.shots: list[tuple[Any, list[np.ndarray]]] | None = [] if record else None
        self.facts: Any = None  # after the latest step
        self.guard: Guard | None = None
        self._overridden = False  # since the latest outermost step
        self._ledger = Ledger(None)
        self._seed: int | None = None
        self._log: EpisodeLog | None = None
        self._probe: Probe | None = None
        self._total, self._ended, self._cars = 0.0, False, 1
        self._steps, self._limit = 0, registered_limit(env)
        self._shadowed = {name: vars(self.core).get(name) for name in ("reset", "step")}
        vars(self.core).update(reset=self._reset, step=self._step)

    def release(self) -> None:
        """Leave the env as it was found."""
        for name, method in self._shadowed.items():
            del vars(self.core)[name]
            if method is not None:
                setattr(self.core, name, method)

    def begin(self, seed: int | None) -> None:
        self._ledger, self._seed = Ledger(seed), seed

    def add(self, reward: Any, info: dict[str, Any]) -> None:
        if self.guard:
            info["overridden"], self._overridden = self._overridden or info.get("overridden", False), False
        self._ledger.add(reward, info, self._cars)

    def endings(self, terminated: Any, truncated: Any) -> tuple[bool, bool]:
        """A step's two flags, each of which may have an entry for every car."""
        crashed = self.facts is not None and bool(self.facts["crashed"][0])
        return joint_ending(terminated, crashed), joint_ending(truncated, False)

    def reward(self, reward: Any) -> float:
        return _number(reward, self._cars)

    def finish(self, terminated: bool) -> Ending:
        ledger = self._ledger
        own_end = self._ended or self._steps == self._limit
        altered = not own_end or not np.isclose(ledger.total, self._total)
        if self._log is None:
            return ledger.ending()._replace(altered=altered)
        has_goal = self._probe.has_goal if self._probe else self.core.batch.scenario.has_goal
        outcome = outcomes(self.facts, np.array([True]), has_goal)
        if outcome[0] in (SUCCESS, TIMEOUT):
            # A wrapper may set a goal of its own, but cannot make a success of standing still.
            lasted = outcome[0] == SUCCESS and (has_goal or own_end or not terminated)
            own_rule = ledger.succeeded and (has_goal or outcome[0] == SUCCESS)
            outcome[0] = SUCCESS if (lasted if ledger.succeeded is None else own_rule) else TIMEOUT
        return ledger.completed(self._log.finish(ONLY_SLOT, outcome, self.facts), altered)

    def _call(self, name: str, *args: Any, **kwargs: Any) -> Any:
        method = self._shadowed[name] or getattr(type(self.core), name).__get__(self.core)
        return method(*args, **kwargs)

    def _reset(self, *, seed: int | None = None, **options: Any) -> Any:
        # A wrapper that drops the seed would leave the episode with a seed that does not repeat it.
        seed, self._seed = self._seed if seed is None else seed, None
        first = self._call("reset", seed=seed, **options)
        self._total, self._ended, self._steps = 0.0, False, 0
        if isinstance(self.core, AbstractEnv):
            self._probe = Probe(self.core, record=self.shots is not None)
        if self.has_traffic:
            traffic = self.core if self._probe else self.core.batch.blueprint.sample
            self._cars = len(traffic.controlled_vehicles)
            self._log = EpisodeLog(1, step_seconds(traffic.config))
            self._log.start(ONLY_SLOT, np.array([NO_SEED]))
        return first

    def _step(self, action: Any) -> Any:
        if self._probe is not None:
            valid_actions([action], self.core.action_space, 1)  # highway-env would play 1.5 as 1
        if self.guard:
            wanted = valid_actions([action], self.core.action_space, 1)
            action = self.guard.decide(sighting_of(self.core), wanted).item()
            self._overridden |= action != wanted.item()
        _, reward, terminated, truncated, info = result = self._call("step", action)
        reward = self.reward(reward)
        self._total, self._steps = self._total + reward, self._steps + 1
        if self._log is not None:
            self.facts = self._probe.read(info) if self._probe else self.core.batch.facts()
            self._log.add(ONLY_SLOT, np.array([reward]), self.facts)
            if self.shots is not None:
                self.shots.append((action, self._take_frames()))
        self._ended = any(self.endings(terminated, truncated))
        return result

    def _take_frames(self) -> list[np.ndarray]:
        if self._probe is None:
            return self.core.batch.frames(0)
        frames, self._probe.film = self._probe.film or [], []
        return frames


def _number(reward: Any, cars: int) -> float:
    if np.size(reward) not in (1, cars):
        raise InputError(
            f"the env pays a vector of {np.size(reward)} rewards; wrap it so that it pays a number"
        )
    return joint_reward(reward, cars)


def layers_of(env: gym.Env) -> list[gym.Wrapper]:
    """The wrappers of `env`, from the innermost out."""
    return [*layers_of(env.env), env] if isinstance(env, gym.Wrapper) else []


def registered_limit(env: gym.Env) -> int | None:
    """The `TimeLimit` that belongs to the env's id, and so is no wrapper of the user's."""
    spec = env.unwrapped.spec
    return gym.registry[spec.id].max_episode_steps if spec and spec.id in gym.registry else None


def origin_of(env: gym.Env) -> Origin:
    core: Any = env.unwrapped
    name = core.spec.id if core.spec else type(core).__name__
    settings: Any = {k: v for k, v in (core.spec.kwargs if core.spec else {}).items() if k != "render_mode"}
    if isinstance(core, DrivingEnv):
        name, settings = core.batch.scenario.name, task_of(core.batch.scenario)
    elif isinstance(core, AbstractEnv):
        settings = {key: value for key, value in core.config.items() if key not in NOT_THE_TASK}
    text = json.dumps([name, settings], sort_keys=True, default=repr, skipkeys=True)
    wrappers = (
        f"TimeLimit({layer.spec.max_episode_steps})"
        if isinstance(layer, gym.wrappers.TimeLimit) and layer.spec
        else type(layer).__name__
        for layer in layers_of(env)
    )
    return Origin(name=name, digest=hashlib.sha256(text.encode()).hexdigest()[:16], wrappers=tuple(wrappers))


def task_of(scenario: Any) -> dict[str, Any]:
    """The part of a scenario that decides what happens and what it pays."""
    task = scenario.model_dump(mode="json", exclude={"name", "description", "observation", "recipes"})
    return task | {"config": {key: value for key, value in task["config"].items() if key not in NOT_THE_TASK}}
