"""A stage on an env that the user brought, which is played as it is."""

from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from functools import partial
from typing import Any

import gymnasium as gym
from stable_baselines3.common.vec_env import SubprocVecEnv, VecEnv, VecEnvWrapper, VecNormalize

from drive_risk.envs.batch import Batch
from drive_risk.envs.gym_env import DrivingEnv
from drive_risk.envs.meaning import marked
from drive_risk.envs.vec_env import DrivingVecEnv
from drive_risk.errors import InputError
from drive_risk.evaluation import fit
from drive_risk.evaluation.drivers import Policy, make_driver
from drive_risk.evaluation.env_slots import Description, EnvSlots, seats_here, seats_in_workers
from drive_risk.evaluation.scenario_stage import BATCH_SIZES, on_scenario
from drive_risk.evaluation.slots import BatchSlots, Slots
from drive_risk.evaluation.stage import Request, Stage
from drive_risk.evaluation.training_env import TrainingEnv, lend_threshold
from drive_risk.evaluation.vec_slots import (
    SlotVecEnv,
    VecSlots,
    active,
    envs_of,
    guard_in,
    holding,
    restack,
    unstack,
)
from drive_risk.evaluation.wrapped_slots import wrapped_like
from drive_risk.wrappers.watcher import Origin


def on_env(policy: Policy, env: Any, own: TrainingEnv, request: Request, stack: ExitStack) -> Stage:
    if request.config is not None or request.backend != "auto":
        raise InputError("config and backend are for a scenario; an env is played as it is")
    envs = _made(
        env, own, min(request.batch_size or 1, request.episodes, own.fixed_size or request.episodes), stack
    )
    venv, layers = unstack(envs) if isinstance(envs, VecEnv) else (None, [])
    base, described = _beneath(venv or envs, request, stack)
    name, lent, guard = described.origin.name, bool(active(layers)), guard_in(envs)
    if isinstance(policy, str):
        if described.scenario is None or described.active or lent:
            raise InputError(
                f"a baseline sees the traffic and knows no wrappers; name the scenario for {policy}"
            )
        named = replace(request, backend=described.backend)
        return on_scenario(
            policy, described.scenario, own._replace(guard=guard or described.guard), named, stack
        )
    fit.check_meaning(own.meaning, described.meaning, name)
    wrappers = (*described.origin.wrappers, *(type(layer).__name__ for layer in layers))
    layers = _with_statistics(layers, own) if lent else list(own.layers)
    fit.check_statistics(policy, layers, own.layers)
    lend_threshold(policy, layers)

    if not (lent or own.has_layers):
        base = _widened(venv or envs, request, stack) or base
    slots: Slots | None = base
    if base is None or lent or own.has_layers:
        size = None if lent else own.fixed_size
        if size and (size < base.n if base else size != envs.num_envs):
            raise InputError(f"the model's VecEnv wrappers are for {size} envs; wrap this VecEnv alike")
        owner = venv or holding(envs)
        beneath = owner if base is None else SlotVecEnv(base, owner, size or base.n)
        slots = VecSlots(restack(beneath, layers, stack) if lent else own.wrap(beneath), own_rewards=lent)
    assert slots is not None
    fit.check_spaces(policy, slots, name)
    origin = described.origin.model_copy(update={"wrappers": wrappers})
    lowest: Any = base or slots
    stage = Stage(make_driver(policy, slots), slots, lowest, described.backend, described.scenario, origin)
    return stage.guarded(guard, masks=True)


def _made(env: Any, own: TrainingEnv, count: int, stack: ExitStack) -> Any:
    """A VecEnv, or a list of Gymnasium envs. Those that are made here close with `stack`."""
    if isinstance(env, str):  # an id without traffic; as on a scenario, the model brings its wrappers
        own.check_visible()
        make = partial(gym.make, env)
        env = partial(lambda like: wrapped_like(like, make()), own.like) if own.like else make
    made = env() if callable(env) else env
    if not isinstance(made, gym.Env | VecEnv):
        raise InputError(f"expected a scenario, a Gymnasium env or an SB3 VecEnv, not {type(made).__name__}")
    if callable(env):
        stack.callback(made.close)
    else:  # or a learner that shares the env would step on in an episode that has ended
        stack.enter_context(_reset_afterwards(unstack(made)[0] if isinstance(made, VecEnv) else made))
    if isinstance(made, VecEnv):
        return made
    return [made, *(stack.enter_context(closing(env())) for _ in range(count - 1 if callable(env) else 0))]


@contextmanager
def _reset_afterwards(env: gym.Env | VecEnv) -> Iterator[None]:
    yield
    env.reset()


def _beneath(
    envs: Any, request: Request, stack: ExitStack
) -> tuple[BatchSlots | EnvSlots | None, Description]:
    """The slots inside a bare VecEnv or a list of envs. A VecEnv of an unknown kind shows none."""
    if isinstance(envs, DrivingVecEnv):
        envs.roster.refresh()
        envs = envs if envs.roster.together and not envs.batch.customised else envs.envs
    if isinstance(envs, DrivingVecEnv):
        batch = envs.batch
        if request.record:
            stack.callback(setattr, batch, "record", batch.record)
            batch.record = True
        origin = Origin(name=batch.scenario.name)
        described = Description(origin, [], marked(batch), batch.backend, batch.scenario)
        return BatchSlots(batch, record=request.record), described
    if isinstance(envs, SubprocVecEnv):
        slots = EnvSlots(seats_in_workers(envs), envs.num_envs, record=request.record)
    elif listed := (envs if isinstance(envs, list) else envs_of(envs)):
        slots = EnvSlots(seats_here(listed), len(listed), record=request.record)
    else:
        return None, Description(Origin(name=type(envs).__name__), [], marked(envs), "gymnasium")
    stack.callback(slots.release)
    return slots, slots.describe()


def _widened(envs: Any, request: Request, stack: ExitStack) -> BatchSlots | None:
    """More slots of the same engine, if no code of the user's lies around or within those given."""
    if isinstance(envs, DrivingVecEnv) and envs.roster.together:
        batch = envs.batch
    elif isinstance(envs, list) and len(envs) == 1 and type(envs[0]) is DrivingEnv:
        batch = envs[0].batch
    else:
        return None
    n = min(request.batch_size or BATCH_SIZES["compiled"], request.episodes)
    watched = request.record or batch.render_mode == "human"
    if batch.backend != "compiled" or batch.customised or watched or n <= batch.n:
        return None
    wide = Batch(batch.scenario, n, None, "compiled", request.n_threads or batch.n_threads)
    return BatchSlots(stack.enter_context(closing(wide)))


def _with_statistics(layers: list[VecEnvWrapper], own: TrainingEnv) -> list[VecEnvWrapper]:
    """A VecNormalize that has learned nothing gives way to the model's, as under SB3's `EvalCallback`."""
    learned = next(filter(fit.has_statistics, own.layers), None)
    blank = [isinstance(layer, VecNormalize) and not fit.has_statistics(layer) for layer in layers]
    return [learned if learned and is_blank else layer for layer, is_blank in zip(layers, blank, strict=True)]
