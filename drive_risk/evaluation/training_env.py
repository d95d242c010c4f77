"""What a model's own env tells about the observations and actions that it needs."""

from typing import Any, NamedTuple

import gymnasium as gym
from stable_baselines3.common.vec_env import SubprocVecEnv, VecEnv, VecEnvWrapper

from drive_risk.envs.meaning import Meaning, marked
from drive_risk.envs.sighting import Guard
from drive_risk.envs.vec_env import DrivingVecEnv
from drive_risk.errors import InputError
from drive_risk.evaluation.drivers import bare
from drive_risk.evaluation.env_slots import Seat, seats_in_workers
from drive_risk.evaluation.slots import REMEDY
from drive_risk.evaluation.vec_slots import active, envs_of, guard_in, is_resizable, restack, unstack
from drive_risk.wrappers.static_cvar import StaticCVaR
from drive_risk.wrappers.threshold import saved_search


class TrainingEnv(NamedTuple):
    """`layers` are the VecEnv wrappers around `base` that may change an episode, from the innermost out.

    `like` is one of the Gymnasium envs in `base`, if they are in this process. `hidden` says why the wrappers
    of those envs cannot be copied, if they cannot.
    """

    meaning: Meaning | None = None
    base: VecEnv | None = None
    layers: tuple[VecEnvWrapper, ...] = ()
    like: gym.Env | None = None
    hidden: str = ""
    thresholded: Any = None  # a model without an env, which holds the threshold of its StaticCVaR
    guard: Guard | None = None  # of a shield among the wrappers

    @property
    def has_layers(self) -> bool:
        return bool(self.layers or self.thresholded)

    def wrap(self, venv: VecEnv) -> VecEnv:
        """`venv` under copies of the VecEnv wrappers."""
        return (
            StaticCVaR.eval_env_of(self.thresholded, venv) if self.thresholded else restack(venv, self.layers)
        )

    @property
    def fixed_size(self) -> int | None:
        """The number of envs that `layers` need, unless any will do."""
        return None if all(map(is_resizable, self.layers)) else self.layers[0].num_envs

    def check_visible(self) -> None:
        if self.hidden:
            raise InputError(f"{self.hidden}; {REMEDY}")


def training_env(policy: Any) -> TrainingEnv:
    policy = bare(policy)
    venv = policy.get_env() if hasattr(policy, "get_env") else None
    if venv is not None:
        lend_threshold(policy, unstack(venv)[1])
        return inspect_env(venv)
    saved = hasattr(policy, "action_space") and saved_search(policy.action_space)
    return TrainingEnv(marked(policy), thresholded=policy if saved else None)


def lend_threshold(policy: Any, layers: list[VecEnvWrapper]) -> None:
    """A `StaticCVaR` that has not been trained on takes the threshold that the model holds."""
    for layer in layers:
        if isinstance(layer, StaticCVaR) and hasattr(policy, "action_space"):
            layer.take_over(policy)


def inspect_env(env: VecEnv | gym.Env) -> TrainingEnv:
    if isinstance(env, gym.Env):
        described = Seat(env).describe()
        return TrainingEnv(described.meaning, like=env, guard=described.guard)
    base, layers = unstack(env)
    found = TrainingEnv(marked(base), base, tuple(active(layers)), guard=guard_in(env))
    if envs := envs_of(base):
        one = inspect_env(envs[0])
        return found._replace(meaning=one.meaning, like=one.like, guard=found.guard or one.guard)
    if isinstance(base, DrivingVecEnv):
        return found
    if not isinstance(base, SubprocVecEnv):
        return found._replace(
            hidden=f"the model's env is a {type(base).__name__}, which cannot be built again"
        )
    if base.closed:
        return found._replace(hidden="the model's SubprocVecEnv is closed, so its wrappers are unknown")
    [described] = seats_in_workers(base)("describe", {0: ()})
    hidden = (
        f"the model's env has {', '.join(described.active)} in other processes" if described.active else ""
    )
    return found._replace(meaning=described.meaning, hidden=hidden, guard=found.guard or described.guard)
