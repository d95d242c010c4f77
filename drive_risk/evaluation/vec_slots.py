"""SB3's `VecEnv` wrappers, really stepped: slots beneath them as a `VecEnv`, and a `VecEnv` as slots."""

from collections.abc import Sequence
from contextlib import ExitStack
from copy import copy
from functools import partial
from typing import Any

import numpy as np
from stable_baselines3.common.vec_env import (
    DummyVecEnv,
    VecEnv,
    VecEnvWrapper,
    VecExtractDictObs,
    VecFrameStack,
    VecNormalize,
    VecTransposeImage,
)
from stable_baselines3.common.vec_env.base_vec_env import VecEnvIndices, VecEnvStepReturn

from drive_risk.envs.rows import put_rows, take_row
from drive_risk.envs.sighting import Guard, Guarding
from drive_risk.errors import InputError
from drive_risk.evaluation.cloning import clone
from drive_risk.evaluation.passive import PASSIVE
from drive_risk.evaluation.slots import Played, Slots
from drive_risk.wrappers.collision_budget import CollisionBudget
from drive_risk.wrappers.episode_log import EPISODE
from drive_risk.wrappers.watcher import Ending, Ledger

# These are made again for any number of envs. Others hold state for as many as they were made for.
RESIZABLE = (VecNormalize, VecFrameStack, VecTransposeImage, VecExtractDictObs)


def unstack(venv: VecEnv) -> tuple[VecEnv, list[VecEnvWrapper]]:
    """The innermost VecEnv, and the wrappers around it from the innermost out.

    `CollisionBudget` is left out: it changes rewards only in order to teach, and would learn from the test.
    So is a shield, whose guard `guard_in` finds.
    """
    if not isinstance(venv, VecEnvWrapper):
        return venv, []
    base, layers = unstack(venv.venv)
    return base, layers if type(venv) is CollisionBudget or isinstance(venv, Guarding) else [*layers, venv]


def guard_in(venv: Any) -> Guard | None:
    """That of the outermost shield among a VecEnv's wrappers."""
    if not isinstance(venv, VecEnvWrapper):
        return None
    return venv.guard if isinstance(venv, Guarding) else guard_in(venv.venv)


def envs_of(base: VecEnv) -> list[Any]:
    """The envs of a VecEnv that only steps them in this process; none for any other."""
    return (
        base.envs if isinstance(base, DummyVecEnv) and type(base).step_wait is DummyVecEnv.step_wait else []
    )


def active(layers: Sequence[VecEnvWrapper]) -> list[VecEnvWrapper]:
    return [layer for layer in layers if type(layer) not in PASSIVE]


def is_resizable(layer: VecEnvWrapper) -> bool:
    # Looked up on the class, since a wrapper forwards unknown attributes to the env inside it.
    return type(layer) in RESIZABLE or hasattr(type(layer), "observer")


class SlotVecEnv(VecEnv):
    """Slots as a VecEnv in which a finished slot waits for the next `reset`. `owner` answers other calls.

    Of its `num_envs` envs, those beyond the slots stand idle.
    """

    def __init__(self, slots: Slots, owner: VecEnv, num_envs: int) -> None:
        self._owner, self.slots = owner, slots
        super().__init__(num_envs, slots.observation_space, slots.action_space)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._owner, name)

    def reset(self) -> Any:
        obs = self.slots.reset(np.arange(self.slots.n), np.array(self._seeds[: self.slots.n]))
        self._obs = take_row(obs, np.arange(self.num_envs) % self.slots.n)
        self._infos: list[dict[str, Any]] = [{} for _ in range(self.num_envs)]
        self.running, self.records = np.ones(self.num_envs, bool), np.zeros(self.num_envs, EPISODE)
        return take_row(self._obs, slice(None))

    def step_async(self, actions: np.ndarray) -> None:
        self._actions = np.asarray(actions)

    def step_wait(self) -> VecEnvStepReturn:
        rewards, dones = np.zeros(self.num_envs), np.zeros(self.num_envs, bool)
        live = np.flatnonzero(self.running)
        if len(live):  # a wrapper that repeats actions may step on after the last ending
            played = self.slots.step(self._actions[live], live)
            put_rows((self._obs, rewards, dones), live, played[:3])
            self.records[dones], self.running[dones] = played.records, False
            for slot, info in zip(live.tolist(), self.slots.infos(), strict=True):
                self._infos[slot] = info
        latest = self._infos[live[0] if len(live) else 0]
        infos = [info or dict(latest) for info in self._infos]  # an idle env's has the usual keys too
        for slot in np.flatnonzero(dones).tolist():
            infos[slot] = infos[slot] | {"terminal_observation": take_row(self._obs, slot)}
        return take_row(self._obs, slice(None)), rewards, dones, infos

    def close(self) -> None:
        """The slots belong to whoever opened them."""

    def get_attr(self, attr_name: str, indices: VecEnvIndices = None) -> list[Any]:
        return self._owner.get_attr(attr_name, indices)

    def has_attr(self, attr_name: str) -> bool:
        return self._owner.has_attr(attr_name)

    def set_attr(self, attr_name: str, value: Any, indices: VecEnvIndices = None) -> None:
        self._owner.set_attr(attr_name, value, indices)

    def env_method(
        self, method_name: str, *args: Any, indices: VecEnvIndices = None, **kwargs: Any
    ) -> list[Any]:
        return self._owner.env_method(method_name, *args, indices=indices, **kwargs)

    def env_is_wrapped(self, wrapper_class: Any, indices: VecEnvIndices = None) -> list[bool]:
        return self._owner.env_is_wrapped(wrapper_class, indices)


class Observed(VecEnvWrapper):
    """What a wrapper's `observer` method says that it does to observations once training is over."""

    def __init__(self, venv: VecEnv, wrapper: Any) -> None:
        super().__init__(venv, observation_space=wrapper.observation_space)
        self._observe, self._all = wrapper.observer(venv.num_envs), np.arange(venv.num_envs)

    def reset(self) -> Any:
        return self._observe(self.venv.reset(), np.zeros(self.num_envs), self._all >= 0, self._all)

    def step_wait(self) -> VecEnvStepReturn:
        obs, rewards, dones, infos = self.venv.step_wait()
        obs = self._observe(obs, rewards, self._all < 0, self._all)
        for slot in np.flatnonzero(dones):
            infos[slot]["terminal_observation"] = take_row(obs, slot)
        return obs, rewards, dones, infos


def restack(venv: VecEnv, layers: Sequence[VecEnvWrapper], lent: ExitStack | None = None) -> VecEnv:
    """`layers` around `venv`, with no learning and no scaling of rewards by VecNormalize.

    A user's own wrappers are copied or, if `lent`, moved there until that stack closes.
    """
    swaps: dict[int, Any] = {}
    for layer in layers:
        inner: Any = layer.venv
        while inner is not None:  # a wrapper may also hold an env that lies further in
            swaps.setdefault(id(inner), venv)
            inner = vars(inner).get("venv")
        if is_resizable(layer):
            venv = _made_again(layer, venv)
        elif lent is None:
            venv = clone(layer, swaps)
        else:
            lent.callback(setattr, layer, "venv", layer.venv)
            layer.venv, venv = venv, layer
        if isinstance(venv, VecNormalize):
            if lent is not None:
                lent.callback(vars(venv).update, training=venv.training, norm_reward=venv.norm_reward)
            venv.training = venv.norm_reward = False
    return venv


def _made_again(layer: Any, venv: VecEnv) -> VecEnv:
    if hasattr(type(layer), "observer"):
        return Observed(venv, layer)
    if isinstance(layer, VecNormalize):
        frozen = copy(layer)  # its own way of copying leaves the env out
        frozen.set_venv(venv)
        return frozen
    if isinstance(layer, VecFrameStack):
        stack = layer.stacked_obs
        parts = getattr(stack, "sub_stacked_observations", {"": stack})
        orders = {key: "first" if part.channels_first else "last" for key, part in parts.items()}
        return VecFrameStack(venv, stack.n_stack, orders.get("", orders))
    if isinstance(layer, VecTransposeImage):
        return VecTransposeImage(venv, layer.skip)
    return VecExtractDictObs(venv, layer.key)


class VecSlots(Slots):
    """Any VecEnv. It can seed its envs only all at once, and from consecutive seeds.

    Over a `SlotVecEnv` the records come from the slots beneath, with the outermost rewards if `own_rewards`.
    Over another, only rewards and infos tell what happened, and `endings` has each seed's `Ending`.
    """

    in_waves = True

    def __init__(self, venv: VecEnv, *, own_rewards: bool) -> None:
        self._venv, self._own_rewards = venv, own_rewards
        self.observation_space, self.action_space = venv.observation_space, venv.action_space
        base = unstack(venv)[0]
        self._base = base if isinstance(base, SlotVecEnv) else None
        self.n = self._base.slots.n if self._base else venv.num_envs
        self.endings: dict[int, Ending] = {}
        self.shots = []
        self.altered = False  # whether the wrappers have changed a return

    def reset(self, slots: np.ndarray, seeds: np.ndarray) -> Any:
        self._venv.seed(int(seeds[0]))
        obs = self._venv.reset()
        self._ledgers = [] if self._base else [Ledger(seed) for seed in seeds.tolist()]
        self._totals, self._length = np.zeros(self._venv.num_envs), 0
        if self._base:
            self._base.running[len(slots) :] = False
        return take_row(obs, slots)

    def step(self, actions: Any, slots: np.ndarray) -> Played:
        everyone = np.repeat(np.asarray(actions)[:1], self._venv.num_envs, axis=0)
        everyone[slots] = actions
        obs, rewards, dones, infos = self._venv.step(everyone)
        self._infos = [infos[slot] for slot in slots]
        self._totals += rewards
        self._length += 1
        done = np.asarray(dones, bool)[slots]
        records = self._from_beneath(slots, done) if self._base else self._as_told(slots, rewards, done)
        return Played(take_row(obs, slots), np.asarray(rewards, float)[slots], done, records)

    def infos(self) -> list[dict[str, Any]]:
        return self._infos

    def action_masks(self, slots: np.ndarray) -> np.ndarray | None:
        if not self._venv.has_attr("action_masks"):
            return None
        return np.array(self._venv.env_method("action_masks"))[slots]

    def _from_beneath(self, slots: np.ndarray, done: np.ndarray) -> np.ndarray:
        assert self._base is not None
        if (done == self._base.running[slots]).any():
            raise InputError("a VecEnv wrapper changes when episodes end; do that in a Gymnasium wrapper")
        records, totals = self._base.records[slots[done]], self._totals[slots[done]]
        records["length"] = self._length
        if self._own_rewards and not np.allclose(totals, records["return"]):
            records["return"], self.altered = totals, True
        return records

    def _as_told(self, slots: np.ndarray, rewards: np.ndarray, done: np.ndarray) -> np.ndarray:
        for slot, info in zip(slots.tolist(), self._infos, strict=True):
            self._ledgers[slot].add(rewards[slot], info)
        ended = {self._ledgers[slot].seed: self._ledgers[slot].ending() for slot in slots[done]}
        self.endings |= ended
        return np.concatenate([np.zeros(0, EPISODE), *(ending.record for ending in ended.values())])


def holding(envs: list[Any]) -> VecEnv:
    return DummyVecEnv([partial(envs.__getitem__, index) for index in range(len(envs))])
