"""A scenario as a single Gymnasium environment."""

from collections.abc import Mapping
from typing import Any, Self

import gymnasium
import numpy as np
from gymnasium.envs.registration import EnvSpec

from drive_risk.envs.batch import RENDER_MODES, Batch
from drive_risk.envs.roster import Roster
from drive_risk.envs.rows import take_row
from drive_risk.envs.scenario import ScenarioLike, is_id, load_scenario
from drive_risk.errors import InputError
from drive_risk.sim.state import State

VIDEO_SPEED = 2  # highway-env's videos run at twice real time
# The attributes that are the adapter's own, beside those of its class.
_OWN = frozenset(("observation_space", "action_space", "_roster", "_slot", "_slots", "_video", "_described"))


class DrivingEnv(gymnasium.Env):
    """One slot of a `Batch`, with the attributes of its highway-env class, such as `vehicle` and `road`.

    `configure` and edits to `config` take effect at the next reset. `backend` names what computes it.
    """

    metadata = {"render_modes": list(RENDER_MODES), "render_fps": 2}  # noqa: RUF012

    def __init__(
        self,
        scenario: ScenarioLike,
        config: Mapping[str, Any] | None = None,
        backend: str = "auto",
        render_mode: str | None = None,
        **arguments: Any,
    ) -> None:
        batch = Batch(load_scenario(scenario, config, **arguments), 1, None, backend, 1, False, render_mode)
        self._sit(Roster(batch, config), 0)
        if batch.backend != "compiled":
            batch.highway_env(0)  # a constructor runs now, and not within the first reset

    @classmethod
    def of_slot(cls, roster: Roster, slot: int) -> Self:
        """One of the envs of a vector env."""
        env = cls.__new__(cls)
        env._sit(roster, slot)
        return env

    def _sit(self, roster: Roster, slot: int) -> None:
        self._roster, self._slot = roster, slot
        self._slots = np.array([slot]) if len(roster.batches) > 1 else None
        self._video: Any = None
        self.render_mode = self.batch.render_mode
        self._describe()

    def _describe(self) -> None:
        self._described = batch = self.batch
        if self._video:
            batch.highway_env(self._slot)._record_video_wrapper = self._video
        self.observation_space, self.action_space = batch.observation_space, batch.action_space
        self.metadata = self.metadata | {"render_fps": self._frame_rate(batch.scenario.config)}

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__") or name in _OWN or not self._may_have(name):
            raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")
        return getattr(self.batch.highway_env(self._slot), name)

    def __setattr__(self, name: str, value: Any) -> None:
        if name in _OWN or hasattr(type(self), name) or name in vars(self) or not self._may_have(name):
            object.__setattr__(self, name, value)
        else:
            setattr(self.batch.highway_env(self._slot), name, value)
            self.batch.customised = True

    def _may_have(self, name: str) -> bool:
        """The engine makes highway-env's objects only for those who ask for them."""
        if "_slot" not in vars(self):
            return False
        return self.backend != "compiled" or hasattr(self.batch.blueprint.sample, name)

    @property
    def batch(self) -> Batch:
        return self._roster.batches[self._slot]

    @property
    def backend(self) -> str:
        """`compiled`, `hybrid` or `highway-env`."""
        return self.batch.backend

    @property
    def n_outcomes(self) -> int:
        return len(self.batch.disturbance_names)

    @property
    def np_random(self) -> np.random.Generator:
        """On an id it is the traffic's own, as in highway-env. A preset's traffic never depends on it."""
        return (
            self.batch.highway_env(self._slot).np_random if self.batch.scenario.is_id else super().np_random
        )

    @np_random.setter
    def np_random(self, generator: np.random.Generator) -> None:
        self._np_random = generator
        if self.batch.scenario.is_id:
            self.batch.highway_env(self._slot).np_random = generator

    @property
    def config(self) -> dict[str, Any]:
        """The complete highway-env configuration."""
        return self._roster.config(self._slot)

    @config.setter
    def config(self, config: Mapping[str, Any]) -> None:
        self.config.update(config)

    def configure(self, config: Mapping[str, Any] | None) -> None:
        """Change the configuration, as `config=` does."""
        self._roster.configure(self._slot, config)

    def define_spaces(self) -> None:
        """Apply the configuration now, so that the spaces show it. Reset before the next step."""
        self._roster.refresh([self._slot])
        self._describe()

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        if options and "config" in options:
            self.configure(options["config"])
        self._roster.refresh([self._slot])
        batch, self._roster.imposed = self.batch, None
        if batch is not self._described:
            self._describe()
        if options and options.keys() != {"config"}:
            batch.set_options(self._slot, {key: value for key, value in options.items() if key != "config"})
        obs = batch.reset(self._slots, [seed])
        super().reset(seed=None if seed is None else int(seed))
        if self.render_mode == "human" and batch.backend == "compiled":
            self.render()
        return take_row(obs, 0), batch.reset_infos(self._slots)[0]

    def step(self, action: Any) -> tuple[Any, Any, Any, Any, dict[str, Any]]:
        roster = self._roster
        batch, imposed = roster.batches[self._slot], roster.imposed
        if imposed is not None:
            imposed, roster.imposed = imposed[[self._slot]], None
        actions = [action] if batch.action_space.shape is None else np.asarray(action)[None]
        step = batch.step(actions, self._slots, imposed, vectors=True)
        if self.render_mode == "human" and batch.backend == "compiled":
            self.render()
        verdict: Any = step.reward.item(), step.terminated.item(), step.truncated.item()
        if step.told and batch.scenario.stock:  # an entry for each car or aim stays as it is
            verdict = [
                told if _is_several(told) else one for told, one in zip(step.told[0], verdict, strict=True)
            ]
        reward, terminated, truncated = verdict
        return take_row(step.obs, 0), reward, terminated, truncated, batch.infos(step, actions)[0]

    def set_record_video_wrapper(self, wrapper: gymnasium.wrappers.RecordVideo) -> None:
        """Have `wrapper` record every simulation frame, and not only the last of each step."""
        self._video = wrapper
        self._describe()
        wrapper.frames_per_sec = round(self._frame_rate(self.config))

    def _frame_rate(self, config: Mapping[str, Any]) -> float:
        speed = VIDEO_SPEED if self.batch.scenario.is_id else 1
        return speed * config["simulation_frequency" if self._video else "policy_frequency"]

    def sensed(self) -> tuple[State, np.ndarray]:
        """`Batch.sensed`, of this env."""
        return self.batch.sensed(self._slots)

    def outcome_probabilities(self, action: Any) -> np.ndarray:
        """The probability of each disturbance in the coming step; the first is that of none."""
        return self.batch.disturbance_probabilities(self._slots)[0]

    def impose_outcome(self, event: int) -> None:
        """Make the coming step's disturbance this one."""
        self._roster.impose([self._slot], [event])

    def render(self) -> Any:
        return self.batch.render(self._slot) if self.render_mode else None

    def close(self) -> None:
        if self._slots is None:
            self._roster.close()


def _is_several(value: Any) -> bool:
    return isinstance(value, (tuple, list)) or getattr(value, "ndim", 0) > 0


def make_env(
    scenario: ScenarioLike | None = None,
    max_episode_steps: int | None = None,
    disable_env_checker: bool | None = None,
    *,
    config: Mapping[str, Any] | None = None,
    backend: str = "auto",
    render_mode: str | None = None,
    **arguments: Any,
) -> Any:
    """Create a Gymnasium environment. It takes what `gymnasium.make` takes.

    Args:
        scenario: a preset's name, a TOML file, a highway-env id (`module:id` too), or a highway-env class.
        max_episode_steps: a limit in place of the id's own; -1 for none.
        disable_env_checker: has no effect, since no checker is put on.
        config: highway-env settings. An id takes them as highway-env does; a preset or file merges them.
        backend: `compiled`, `hybrid`, `highway-env`, or `auto` for the first of these that is exact.
        render_mode: `rgb_array`, `rgb_array_list`, `human` or None.
        arguments: further ones for the constructor of a class.
    """
    scenario = arguments.pop("id", scenario)
    if scenario is None:
        raise InputError("make_env needs a scenario, such as highway-v0")
    outer_limit = None if is_id(scenario) else max_episode_steps
    if max_episode_steps is not None and outer_limit is None:
        arguments["max_episode_steps"] = max_episode_steps
    mode = "rgb_array" if render_mode == "rgb_array_list" else render_mode
    arguments |= {"scenario": scenario, "config": config, "backend": backend, "render_mode": mode}
    env: gymnasium.Env = DrivingEnv(**arguments)
    env.spec = spec_of(env.batch, arguments)  # type: ignore[attr-defined]
    if outer_limit not in (None, -1):
        env = gymnasium.wrappers.TimeLimit(env, outer_limit)
    return env if mode == render_mode else gymnasium.wrappers.RenderCollection(env)


def spec_of(batch: Batch, arguments: dict[str, Any]) -> EnvSpec:
    """It makes the env again, and has the id and the step limit that `gymnasium.make` would give it."""
    own, limit = batch.blueprint.spec, batch.scenario.arguments.get("max_episode_steps")
    name = own.id if batch.scenario.is_id else "drive_risk/Driving"
    limit = (limit or own.max_episode_steps) if batch.scenario.is_id and limit != -1 else None
    return EnvSpec(name, f"{__name__}:DrivingEnv", max_episode_steps=limit, kwargs=arguments)
