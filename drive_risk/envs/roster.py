"""Envs whose configs may be edited one by one. Those with the same config share a batch."""

from collections import deque
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from drive_risk.envs.actions import action_rows
from drive_risk.envs.batch import Batch
from drive_risk.envs.rows import put_rows, take_row
from drive_risk.envs.scenario import load_scenario
from drive_risk.errors import InputError
from drive_risk.sim.config import as_given, overlay, plain_config
from drive_risk.sim.patches import PatchWatch, is_shipped
from drive_risk.tables import merge

SPARE_BATCHES = 8  # kept for configs that may come again


class Roster:
    """At its reset, a slot whose config or vehicle classes have changed moves to another batch.

    Attributes:
        given: the config that the user passed, whose unused keys read back too.
        batches: each slot's batch.
        imposed: the disturbance of each slot's coming step, if any is imposed.
    """

    def __init__(self, batch: Batch, given: Mapping[str, Any] | None = None) -> None:
        self.batches = [batch] * batch.n
        self.imposed: np.ndarray | None = None
        self._members = {batch: batch.n}  # the batches in use, with the number of their slots
        self._outdated: set[Batch] = set()
        self._spare: deque[Batch] = deque(maxlen=SPARE_BATCHES)
        self.given, self._watch = plain_config(given or {}), PatchWatch(batch.blueprint.env_class)
        self._configs: dict[int, dict[str, Any]] = {}  # those that have been handed out
        self._applied: dict[int, dict[str, Any]] = {}  # and what they held at the last reset

    @property
    def together(self) -> bool:
        return len(self._members) == 1

    def config(self, slot: int) -> dict[str, Any]:
        """The slot's config, to be read or edited. A user's class has this very dict."""
        if slot not in self._configs:
            batch = self.batches[slot]
            config = as_given(merge(self.given, batch.scenario.config))
            if config["offscreen_rendering"] is None:
                config["offscreen_rendering"] = batch.render_mode != "human"
            self._applied[slot] = plain_config(config)
            self._configs[slot] = batch.highway_env(slot).config if _is_own(batch) else config
        return self._configs[slot]

    def configure(self, slot: int, changes: Mapping[str, Any] | None) -> None:
        if not isinstance(changes, Mapping | None):
            raise InputError(f"config must be a dict of highway-env settings, not {changes!r}")
        batch, config, changes = self.batches[slot], self.config(slot), changes or {}
        whole = (overlay if batch.scenario.is_id else merge)(config, changes)
        (batch.highway_env(slot).configure if _is_own(batch) else config.update)(
            {key: whole[key] for key in changes}
        )

    def impose(self, slots: Any, events: Any) -> None:
        imposed = np.full(len(self.batches), -1) if self.imposed is None else self.imposed
        imposed[slots] = self.batches[0].check_disturbances(events, len(imposed[slots]))
        self.imposed = imposed

    def refresh(self, slots: Sequence[int] | np.ndarray | None = None) -> None:
        """Apply what has been changed to these slots, whose episodes are over."""
        if self._watch.changed():
            self._outdated = set(self._members)
            self._spare.clear()
        if self._configs or self._outdated:
            for slot in range(len(self.batches)) if slots is None else map(int, slots):
                edits = self._edits(slot) if slot in self._configs else {}
                if edits or self.batches[slot] in self._outdated:
                    self._move(slot, edits)

    def reset(self, slots: np.ndarray | None, seeds: Any = None) -> tuple[Any, list[dict[str, Any]]]:
        """The first observations and infos."""
        self.refresh(slots)
        if self.together:
            return self.batches[0].reset(slots, seeds), self.batches[0].reset_infos(slots)

        def reset(batch: Batch, own: np.ndarray, rows: np.ndarray) -> Any:
            return batch.reset(own, seeds and [seeds[row] for row in rows]), batch.reset_infos(own)

        return self._gather(reset, slots)

    def step(self, actions: Any, slots: np.ndarray | None = None) -> tuple[Any, list[dict[str, Any]]]:
        """(observations, rewards, terminated, truncated), and the infos."""
        imposed, self.imposed = self.imposed, None

        def step(batch: Batch, own: np.ndarray | None, rows: np.ndarray | None) -> Any:
            taken = actions if rows is None else action_rows(actions, batch.action_space)[rows]
            result = batch.step(taken, own, imposed if imposed is None or own is None else imposed[own])
            return result[:4], batch.infos(result, taken)

        return step(self.batches[0], slots, None) if self.together else self._gather(step, slots)

    def ask(self, question: Callable[[Batch, np.ndarray | None], np.ndarray]) -> np.ndarray:
        """What a method of `Batch` tells of its slots, for all of them."""
        if self.together:
            return question(self.batches[0], None)
        return self._gather(lambda batch, own, rows: (question(batch, own), own), None)[0]

    def close(self) -> None:
        for batch in self._members:
            batch.close()

    def _gather(self, call: Callable[..., Any], slots: np.ndarray | None) -> tuple[Any, list[Any]]:
        """`call(batch, its slots, their rows)` gives a batch of values and a list. Each is put together."""
        slots = np.arange(len(self.batches)) if slots is None else slots
        whole, listed = None, np.empty(len(slots), object)
        for batch in self._members:
            rows = np.flatnonzero([self.batches[slot] is batch for slot in slots.tolist()])
            if len(rows) or not len(slots):
                part, items = call(batch, slots[rows], rows)
                whole = take_row(part, np.zeros(len(slots), int)) if whole is None else whole
                put_rows(whole, rows, part)
                listed[rows] = items
        return whole, listed.tolist()

    def _edits(self, slot: int) -> dict[str, Any]:
        present, applied = plain_config(self._configs[slot]), self._applied[slot]
        return {} if present == applied else _changes(applied, present, not self.batches[slot].scenario.is_id)

    def _move(self, slot: int, edits: dict[str, Any]) -> None:
        old = self.batches[slot]
        scenario = load_scenario(old.scenario, edits)
        known = (batch for batch in (*self._members, *self._spare) if batch not in self._outdated)
        fitting = (batch for batch in known if batch.shares_envs(old) or not old.customised)
        new = next((batch for batch in fitting if batch.scenario == scenario), None)
        new = new or old.reconfigured(scenario)
        alike = new.observation_space == old.observation_space and new.action_space == old.action_space
        if len(self.batches) > 1 and not alike:
            raise InputError("the spaces of a vector env cannot change; pass this config when you make it")
        if new is not old:
            new.take_over(old, slot)
            new.record = old.record
            self.batches[slot] = new
            self._members[new] = self._members.get(new, 0) + 1
            self._members[old] -= 1
            if not self._members[old]:
                self._retire(old)
        if slot in self._configs:
            config = self._configs[slot]
            for key in (key for key in edits if isinstance(edits[key], dict) and key in scenario.config):
                if "type" not in config[key] and "type" in scenario.config[key]:
                    config[key] = as_given(scenario.config[key])
            self._applied[slot] = plain_config(config)

    def _retire(self, batch: Batch) -> None:
        del self._members[batch]
        if not any(map(batch.shares_envs, self._members)):
            batch.close()
        if batch.backend == "compiled" and batch not in (*self._outdated, *self._spare):
            self._spare.append(batch)  # closing it has only shut its window
        self._outdated.discard(batch)


def _is_own(batch: Batch) -> bool:
    return batch.scenario.is_id and not is_shipped(batch.blueprint.env_class)


def _changes(old: Mapping[str, Any], new: Mapping[str, Any], deep: bool) -> dict[str, Any]:
    """The entries of `new` that `old` lacks; with `deep`, also within tables of the same type."""
    changes = {key: value for key, value in new.items() if key not in old or old[key] != value}
    for key, value in changes.items() if deep else ():
        before = old.get(key)
        if isinstance(value, dict) and isinstance(before, dict) and value.get("type") == before.get("type"):
            changes[key] = _changes(before, value, deep)
    return changes
