"""A scenario as a single Gymnasium environment."""

from collections.abc import Mapping
from types import MappingProxyType
from typing import Any

import gymnasium
import numpy as np

from drive_risk.envs.batch import RENDER_MODES, Batch
from drive_risk.envs.rows import take_row
from drive_risk.envs.scenario import ScenarioLike


class DrivingEnv(gymnasium.Env):
    """One slot of a `Batch`. As in highway-env, `reset(options={"config": ...})` reconfigures it."""

    metadata = {"render_modes": list(RENDER_MODES), "render_fps": 2}  # noqa: RUF012

    def __init__(
        self,
        scenario: ScenarioLike,
        config: Mapping[str, Any] | None = None,
        backend: str = "auto",
        render_mode: str | None = None,
    ) -> None:
        self.render_mode, self._backend = render_mode, backend
        self._imposed: list[int] | None = None
        self._open(scenario, config)

    def _open(self, scenario: ScenarioLike, config: Mapping[str, Any] | None) -> None:
        self.batch = Batch(scenario, 1, config, self._backend, n_threads=1, render_mode=self.render_mode)
        self.observation_space, self.action_space = self.batch.observation_space, self.batch.action_space
        self.n_outcomes = len(self.batch.disturbance_names)
        self.metadata = self.metadata | {"render_fps": 1 / self.batch.dt}

    @property
    def config(self) -> Mapping[str, Any]:
        """The complete highway-env configuration, to be read only."""
        return MappingProxyType(self.batch.scenario.config)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        if options and "config" in options:
            previous = self.batch
            self._open(previous.scenario, options["config"])
            previous.close()
            seed = int(self.np_random.integers(2**63)) if seed is None else seed
        obs = self.batch.reset(seeds=[seed])
        super().reset(seed=None if seed is None else int(seed))
        self._imposed = None
        self._show()
        return take_row(obs, 0), self.batch.reset_infos()[0]

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        actions, imposed, self._imposed = np.asarray(action)[None], self._imposed, None
        step = self.batch.step(actions, disturbances=imposed)
        info = self.batch.infos(step, actions)[0]
        self._show()
        return take_row(step.obs, 0), step.reward.item(), step.terminated.item(), step.truncated.item(), info

    def outcome_probabilities(self, action: Any) -> np.ndarray:
        """The probability of each disturbance in the coming step; the first is that of none."""
        return self.batch.disturbance_probabilities()[0]

    def impose_outcome(self, event: int) -> None:
        """Make the coming step's disturbance this one."""
        self._imposed = [event]

    def render(self) -> Any:
        return self.batch.render(0) if self.render_mode else None

    def close(self) -> None:
        self.batch.close()

    def _show(self) -> None:
        if self.render_mode == "human":
            self.render()


def make_env(
    scenario: ScenarioLike,
    *,
    config: Mapping[str, Any] | None = None,
    backend: str = "auto",
    render_mode: str | None = None,
) -> DrivingEnv:
    """Create a Gymnasium environment.

    Args:
        scenario: a preset's name, a TOML file, a highway-env id, or a subclass of a highway-env environment.
        config: highway-env settings, merged deeply over the scenario's.
        backend: `compiled`, `highway-env`, or `auto` for the first where it supports every setting.
        render_mode: `rgb_array`, `human` or None.
    """
    env = DrivingEnv(scenario, config, backend, render_mode)
    arguments = {"scenario": scenario, "config": config, "backend": backend, "render_mode": render_mode}
    env.spec = gymnasium.envs.registration.EnvSpec(
        "drive_risk/Driving", f"{__name__}:DrivingEnv", kwargs=arguments
    )
    return env
