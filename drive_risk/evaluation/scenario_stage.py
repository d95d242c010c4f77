"""A stage on a scenario, where a model drives under copies of the wrappers of its own env."""

from contextlib import ExitStack, closing

import numpy as np

from drive_risk.envs.batch import Batch
from drive_risk.envs.meaning import marked
from drive_risk.envs.scenario import Scenario
from drive_risk.envs.vec_env import DrivingVecEnv
from drive_risk.evaluation import fit
from drive_risk.evaluation.drivers import Policy, make_driver
from drive_risk.evaluation.model_driver import takes_masks
from drive_risk.evaluation.passive import active_layers
from drive_risk.evaluation.slots import BatchSlots, Slots
from drive_risk.evaluation.stage import Request, Stage
from drive_risk.evaluation.training_env import TrainingEnv
from drive_risk.evaluation.vec_slots import SlotVecEnv, VecSlots, holding
from drive_risk.evaluation.wrapped_slots import WrappedSlots
from drive_risk.sim.backends import choose_backend

BATCH_SIZES = {"compiled": 512, "hybrid": 32, "highway-env": 8}  # a class's slots gain little from company
WRAPPED_BATCH_SIZE = 128  # each slot has its own copy of the wrappers


def on_scenario(
    policy: Policy, scenario: Scenario, own: TrainingEnv, request: Request, stack: ExitStack
) -> Stage:
    own.check_visible()
    backend = choose_backend(scenario.blueprint(), request.backend)
    slot_by_slot = own.like is not None and bool(
        active_layers(own.like) or takes_masks(policy) or own.fixed_size
    )
    size = request.batch_size or min(BATCH_SIZES[backend], WRAPPED_BATCH_SIZE if slot_by_slot else np.inf)
    n = int(min(size, request.episodes, own.fixed_size or size))
    batch = stack.enter_context(closing(Batch(scenario, n, None, backend, request.n_threads, request.record)))
    base = BatchSlots(batch, record=request.record)
    _check_scenario(policy, own, batch)
    slots: Slots = WrappedSlots(base, own.like) if own.like and slot_by_slot else base
    if own.has_layers:
        owner = holding(slots.envs) if isinstance(slots, WrappedSlots) else DrivingVecEnv(batch)
        beneath = SlotVecEnv(slots, owner, own.fixed_size or n)
        slots = VecSlots(own.wrap(beneath), own_rewards=False)
    fit.check_spaces(policy, slots, scenario.name, f"; {fit.LOAD_WRAPPED}" if own.base is None else "")
    if own.base is None and own.like is None:
        fit.check_unwrapped(policy, marked(batch))
    return Stage(make_driver(policy, slots), slots, base, backend, scenario).guarded(own.guard, masks=True)


def _check_scenario(policy: Policy, own: TrainingEnv, batch: Batch) -> None:
    bare = own.like.unwrapped if own.like else own.base
    if bare is not None:
        fit.check_spaces(bare, batch, batch.scenario.name)
    fit.check_meaning(own.meaning, marked(batch), batch.scenario.name)
    fit.check_statistics(policy, own.layers)
