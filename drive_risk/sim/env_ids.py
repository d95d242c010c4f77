"""From a highway-env id to its class, and to an instance, whatever its constructor takes."""

import inspect
import random
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from functools import cache
from importlib import import_module
from typing import Any

import gymnasium
import numpy as np
from gymnasium.envs.registration import EnvSpec, load_env_creator
from highway_env.envs.common.abstract import AbstractEnv

from drive_risk.errors import InputError
from drive_risk.sim.isolation import Isolation
from drive_risk.sim.patches import is_shipped

# What a bad config makes highway-env raise.
_REFUSALS = (LookupError, TypeError, ValueError, AttributeError, ArithmeticError, AssertionError)


def find_env(env_id: str) -> tuple[EnvSpec, type[AbstractEnv]]:
    """The registration and the class of `id` or `module:id`, which may be a user's subclass."""
    module, _, name = env_id.rpartition(":")
    if module:
        import_module(module)
    spec = gymnasium.spec(name)
    found = creator_of(spec)
    if inspect.isfunction(found) and not is_shipped(found):
        found = _class_made_by(found, name)
    if not (isinstance(found, type) and issubclass(found, AbstractEnv)):
        raise InputError(f"{env_id} is not a highway-env environment")
    return spec, found


def creator_of(spec: EnvSpec) -> Any:
    return load_env_creator(spec.entry_point) if isinstance(spec.entry_point, str) else spec.entry_point


def takes(spec: EnvSpec, argument: str) -> bool:
    return _takes(creator_of(spec), argument)


def sets_itself_up(spec: EnvSpec) -> bool:
    """Whether only an instance can tell its config, as more than `default_config` has a hand in it."""
    creator = creator_of(spec)
    if not (isinstance(creator, type) and takes(spec, "config")):
        return True
    made: Any = creator
    return not (
        is_shipped(made.__init__) and is_shipped(made.configure) and inspect.ismethod(made.default_config)
    )


def build_env(spec: EnvSpec, arguments: Mapping[str, Any], render_mode: str | None = None) -> gymnasium.Env:
    """`gymnasium.make`, also for a constructor that takes no `config` or no `render_mode`."""
    given = dict(arguments)
    for name, value in (("config", given.pop("config", None)), ("render_mode", render_mode)):
        if value is not None and takes(spec, name):
            given[name] = value
    env = gymnasium.make(spec, disable_env_checker=True, **given)
    core: Any = env.unwrapped
    if core.render_mode != render_mode:
        core.render_mode, core.config["offscreen_rendering"] = render_mode, render_mode != "human"
    return env


@contextmanager
def trying(env_id: str, problem: str | None = None) -> Iterator[None]:
    """For an env that the user did not ask for: it takes no global random numbers, and fails in one line."""
    states = random.getstate(), np.random.get_state()
    try:
        yield
    except gymnasium.error.DependencyNotInstalled as error:
        package = getattr(error.__cause__, "name", None) or "that is missing"
        raise InputError(f"{env_id} needs the package {package}. {error}") from error
    except _REFUSALS as error:
        gist = str(error).partition(" was raised from the environment creator")[0]  # the whole config follows
        raise InputError(problem or f"highway-env cannot build {env_id} with this config: {gist}") from error
    finally:
        random.setstate(states[0])
        np.random.set_state(states[1])


@cache
def _takes(creator: Any, argument: str) -> bool:
    parameters = inspect.signature(creator).parameters
    return argument in parameters or any(p.kind is p.VAR_KEYWORD for p in parameters.values())


@cache
def _class_made_by(creator: Any, env_id: str) -> type:
    with Isolation(), trying(env_id), closing(creator(**gymnasium.spec(env_id).kwargs)) as env:
        return type(env.unwrapped)
