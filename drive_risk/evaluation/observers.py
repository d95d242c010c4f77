"""Show a model its observations as it saw them in training, without touching its env.

An observer is a frozen, batched copy of what one wrapper does to observations:
`observe(obs, rewards, starts, slots) -> obs`, with a row for each of `slots`. `rewards` are those of the step
that led to `obs`, and `starts` marks the first observation of an episode.
"""

from collections.abc import Callable, Iterator
from copy import copy
from itertools import pairwise
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.vector.utils import batch_space, concatenate, create_empty_array, iterate
from gymnasium.wrappers import (
    DelayObservation,
    FrameStackObservation,
    NormalizeObservation,
    TimeAwareObservation,
)
from stable_baselines3.common.vec_env import (
    DummyVecEnv,
    SubprocVecEnv,
    VecEnv,
    VecEnvWrapper,
    VecExtractDictObs,
    VecFrameStack,
    VecNormalize,
    VecTransposeImage,
)
from stable_baselines3.common.vec_env.stacked_observations import StackedObservations

from drive_risk.errors import InputError

Observation = Any  # an array with a row per slot, or a dict of such arrays
Observer = Callable[[Observation, np.ndarray, np.ndarray, np.ndarray], Observation]


def training_observers(venv: VecEnv, n_slots: int) -> tuple[gym.Space, list[Observer]]:
    """The observation space beneath all wrappers of `venv`, and their observers from the innermost out."""
    layers = list(_layers(venv))[::-1]
    observers = []
    for inner, wrapper in pairwise(layers):
        observer = _observer(wrapper, inner.observation_space, n_slots)
        if observer is not None:
            observers.append(observer)
    return layers[0].observation_space, observers


def _layers(venv: VecEnv) -> Iterator[Any]:
    while isinstance(venv, VecEnvWrapper):
        yield venv
        venv = venv.venv
    if isinstance(venv, SubprocVecEnv) and not venv.closed:
        for kind in (gym.ObservationWrapper, FrameStackObservation):
            if any(venv.env_is_wrapped(kind, indices=0)):
                raise InputError(
                    "the model's env changes observations in another process; attach it as a DummyVecEnv"
                )
    if not isinstance(venv, DummyVecEnv):
        yield venv
        return
    env = venv.envs[0]
    while isinstance(env, gym.Wrapper):
        yield env
        env = env.env
    yield env


def _observer(wrapper: Any, inner: gym.Space, n_slots: int) -> Observer | None:
    # Looked up on the class, since a wrapper forwards unknown attributes to the env inside it.
    if hasattr(type(wrapper), "observer"):
        return wrapper.observer(n_slots)
    if isinstance(wrapper, VecNormalize):
        return lambda obs, *_: wrapper.normalize_obs(obs)
    if isinstance(wrapper, VecTransposeImage):
        return lambda obs, *_: wrapper.transpose_observations(obs)
    if isinstance(wrapper, VecExtractDictObs):
        return lambda obs, *_: obs[wrapper.key]
    if isinstance(wrapper, VecFrameStack):
        return _vec_frame_stack(wrapper.stacked_obs, n_slots)
    if isinstance(wrapper, FrameStackObservation):
        return _gym_frame_stack(wrapper, n_slots)
    stateful = isinstance(wrapper, DelayObservation | TimeAwareObservation)
    if isinstance(wrapper, gym.ObservationWrapper) and not stateful:
        return _row_by_row(wrapper, inner)
    if stateful or wrapper.observation_space != inner:
        name = type(wrapper).__name__
        raise InputError(f"cannot repeat what {name} does to observations; give it an `observer` method")
    return None


def _row_by_row(wrapper: gym.ObservationWrapper, inner: gym.Space) -> Observer:
    if isinstance(wrapper, NormalizeObservation):
        wrapper = copy(wrapper)
        wrapper.update_running_mean = False
    space = wrapper.observation_space

    def observe(obs: Observation, rewards: np.ndarray, starts: np.ndarray, slots: np.ndarray) -> Observation:
        rows = [wrapper.observation(row) for row in iterate(batch_space(inner, 1), obs)]
        out: Any = create_empty_array(space, len(slots))
        return concatenate(space, rows, out)

    return observe


def _by_key(observers: dict[str, Observer]) -> Observer:
    return lambda obs, *rest: {key: observe(obs[key], *rest) for key, observe in observers.items()}


def _history(depth: int, space: Any, padding: np.ndarray | None, n_slots: int) -> Observer:
    """Keep each slot's last frames, [slots, depth, ...]. Before the start: `padding`, or the first frame."""
    frames = np.zeros((n_slots, depth, *space.shape), space.dtype)

    def observe(obs: np.ndarray, rewards: np.ndarray, starts: np.ndarray, slots: np.ndarray) -> np.ndarray:
        frames[slots[starts]] = obs[starts, None] if padding is None else padding
        frames[slots] = np.concatenate([frames[slots, 1:], obs[:, None]], axis=1)
        return frames[slots]

    return observe


def _vec_frame_stack(stack: StackedObservations, n_slots: int) -> Observer:
    if isinstance(stack.observation_space, gym.spaces.Dict):
        parts = stack.sub_stacked_observations
        return _by_key({key: _vec_frame_stack(part, n_slots) for key, part in parts.items()})
    history = _history(stack.n_stack, stack.observation_space, np.zeros(()), n_slots)
    return lambda *step: np.concatenate(list(history(*step).swapaxes(0, 1)), axis=stack.stack_dimension)


def _gym_frame_stack(wrapper: FrameStackObservation, n_slots: int) -> Observer:
    space, depth = wrapper.env.observation_space, wrapper.stack_size
    padding: Any = None if wrapper.padding_type == "reset" else wrapper.padding_value
    if isinstance(space, gym.spaces.Dict):
        return _by_key({key: _history(depth, space[key], padding and padding[key], n_slots) for key in space})
    return _history(depth, space, padding, n_slots)
