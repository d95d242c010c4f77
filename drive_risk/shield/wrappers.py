"""A shield around a Gymnasium env, and around an SB3 `VecEnv`."""

from collections.abc import Callable
from typing import Any

import gymnasium as gym
import numpy as np
from stable_baselines3.common.vec_env import SubprocVecEnv, VecEnv, VecEnvWrapper
from stable_baselines3.common.vec_env.base_vec_env import VecEnvIndices, VecEnvObs, VecEnvStepReturn

from drive_risk.envs.actions import valid_actions
from drive_risk.envs.sighting import Guarding, Sighting, grouped, setting_of, sighting_in, sighting_of
from drive_risk.envs.vec_env import DrivingVecEnv
from drive_risk.errors import InputError
from drive_risk.evaluation.env_slots import seats_here, seats_in_workers
from drive_risk.evaluation.slots import common_masks, masks_of
from drive_risk.evaluation.vec_slots import envs_of, unstack
from drive_risk.limits import check_setting
from drive_risk.shield.guard import GuardianLike, ShieldGuard
from drive_risk.wrappers.available_actions import MASKS

MISPLACED = (
    "a wrapper beneath the shield changes or repeats actions; "
    "put Shield directly around the env that gymnasium.make returns, and that wrapper outside it"
)


class Shield(Guarding, gym.Wrapper, gym.utils.RecordConstructorArgs):
    """Replaces an action that is clearly riskier than another, in a highway-env env or one of ours.

    `info["overridden"]` says whether it did, and `info["applied_action"]` what the car was told.

    Args:
        caution: above 1 it steps in sooner, and below 1 later.
        guardian: a file from `drive-risk shield`; by default, the shipped one that fits.
        penalty: is taken from the reward of an overridden step, so that a learner comes to need no shield.
        trust: open a guardian that names somebody's own env class, which is then imported.
    """

    guard: ShieldGuard

    def __init__(
        self,
        env: gym.Env,
        *,
        caution: float = 1.0,
        guardian: GuardianLike = None,
        penalty: float = 0.0,
        trust: bool = False,
    ) -> None:
        if not isinstance(env, gym.Env):
            raise InputError(f"Shield wraps a Gymnasium env, not a {type(env).__name__}; see VecShield")
        gym.utils.RecordConstructorArgs.__init__(
            self, caution=caution, guardian=guardian, penalty=penalty, trust=trust
        )
        gym.Wrapper.__init__(self, env)
        check_setting("penalty", penalty)
        self.guard, self.penalty = ShieldGuard(caution, guardian, trust), penalty
        self.guard.fit(setting_of(env.unwrapped))
        if env.action_space != env.unwrapped.action_space:
            raise InputError(MISPLACED)

    def step(self, action: Any) -> tuple[Any, Any, bool, bool, dict[str, Any]]:
        wanted = valid_actions([action], self.action_space, 1)
        applied = self.guard.decide(sighting_of(self.unwrapped), wanted).item()
        obs, reward, terminated, truncated, info = _step_once(self.env, applied)
        overridden = applied != wanted.item()
        info = info | {"overridden": overridden, "applied_action": applied}
        return obs, reward - self.penalty if overridden else reward, terminated, truncated, info

    def action_masks(self) -> np.ndarray:
        """Which actions the shield would keep now, of those that the env's own masks allow, if it has any."""
        return common_masks(masks_of(self.env), self.guard.allowed(sighting_of(self.unwrapped))[0])


def _step_once(env: gym.Env, action: int) -> Any:
    """A decision holds for one step of the innermost env, with that very action."""
    core, told = env.unwrapped, []
    if env is core:
        return env.step(action)
    own, step = vars(core).get("step"), core.step

    def counted(action: Any) -> Any:
        told.append(action)
        return step(action)

    vars(core)["step"] = counted
    try:
        result = env.step(action)
    finally:
        vars(core).update(step=own) if own else vars(core).pop("step")
    if told != [action]:
        raise InputError(MISPLACED)
    return result


class VecShield(Guarding, VecEnvWrapper):
    """`Shield` for all envs of a `VecEnv` at once, with the same arguments, infos and `action_masks`."""

    guard: ShieldGuard

    def __init__(
        self,
        venv: VecEnv,
        *,
        caution: float = 1.0,
        guardian: GuardianLike = None,
        penalty: float = 0.0,
        trust: bool = False,
    ) -> None:
        if not isinstance(venv, VecEnv):
            raise InputError(f"VecShield wraps an SB3 VecEnv, not a {type(venv).__name__}; see Shield")
        super().__init__(venv)
        check_setting("penalty", penalty)
        self.guard, self.penalty, self._base = (
            ShieldGuard(caution, guardian, trust),
            penalty,
            unstack(venv)[0],
        )
        if isinstance(self._base, DrivingVecEnv):
            settings = [setting_of(self._base.batch)]
        elif isinstance(self._base, SubprocVecEnv) or envs_of(self._base):
            listed = envs_of(self._base)
            self._call = seats_here(listed) if listed else seats_in_workers(self._base)  # type: ignore[arg-type]
            settings = self._ask_each("setting")
            if venv.action_space.n != len(settings[0].course.actions) or any(self._ask_each("translates")):  # type: ignore[attr-defined]
                raise InputError(MISPLACED)
        else:
            raise InputError(f"VecShield cannot see the traffic in a {type(self._base).__name__}")
        for setting in settings:
            self.guard.fit(setting)
        self._steps = np.full(self.num_envs, np.inf)  # of each episode at its last decision, if it had one

    def reset(self) -> VecEnvObs:
        self._steps[:] = np.inf
        return self.venv.reset()

    def step_async(self, actions: np.ndarray) -> None:
        wanted = valid_actions(actions, self.action_space, self.num_envs)
        self._applied = self._judge(lambda sighting, envs: self._decide(sighting, envs, wanted))
        self._overridden = self._applied != wanted
        self.venv.step_async(self._applied)

    def step_wait(self) -> VecEnvStepReturn:
        obs, rewards, dones, infos = self.venv.step_wait()
        self._steps[dones] = np.inf
        for info, overridden, applied in zip(
            infos, self._overridden.tolist(), self._applied.tolist(), strict=True
        ):
            info["overridden"], info["applied_action"] = overridden, applied
        return obs, rewards - np.float32(self.penalty) * self._overridden, dones, infos

    def action_masks(self) -> np.ndarray:
        """`[envs, actions]`"""
        own = np.array(self.venv.env_method(MASKS)) if self.venv.has_attr(MASKS) else None
        return common_masks(own, self._judge(lambda sighting, envs: self.guard.allowed(sighting)))

    def has_attr(self, attr_name: str) -> bool:
        return attr_name == MASKS or self.venv.has_attr(attr_name)

    def env_method(self, method_name: str, *args: Any, indices: VecEnvIndices = None, **kwargs: Any) -> Any:
        if method_name != MASKS:
            return self.venv.env_method(method_name, *args, indices=indices, **kwargs)
        return list(self.action_masks()[list(self._get_indices(indices))])

    def _decide(self, sighting: Sighting, envs: Any, wanted: np.ndarray) -> np.ndarray:
        steps = sighting.state.slots["steps"][sighting.slots]
        if (steps > self._steps[envs] + 1).any():
            raise InputError(MISPLACED)
        self._steps[envs] = steps
        return self.guard.decide(sighting, wanted[envs])

    def _ask_each(self, method: str) -> list[Any]:
        return self._call(method, dict.fromkeys(range(self.num_envs), ()))

    def _judge(self, question: Callable[[Sighting, Any], np.ndarray]) -> np.ndarray:
        """`question(a sighting, its envs)`, put together for all envs."""
        if isinstance(self._base, DrivingVecEnv):
            return self._base.roster.ask(
                lambda batch, slots: question(
                    sighting_in(batch, slots), slice(None) if slots is None else slots
                )
            )
        groups = grouped(self._ask_each("sighting"))
        answers = np.concatenate([question(sighting, envs) for envs, sighting in groups])
        return answers[np.argsort(np.concatenate([envs for envs, _ in groups]))]
