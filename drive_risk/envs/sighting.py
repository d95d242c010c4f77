"""What egos sense, in one form for every kind of env. It is all that a shield is told."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol
from weakref import WeakKeyDictionary

import numpy as np
from highway_env.envs.common.abstract import AbstractEnv

from drive_risk.envs.batch import Batch
from drive_risk.errors import InputError
from drive_risk.sim.course import Course, course_of
from drive_risk.sim.probe import state_of
from drive_risk.sim.records import CAR
from drive_risk.sim.state import State

_courses: WeakKeyDictionary[Any, Course] = WeakKeyDictionary()  # by road network, which an episode keeps


class Setting(NamedTuple):
    """What an ego knows before it sets out."""

    course: Course
    sight: float  # m; inf where the scenario sets none
    exact_sensors: bool


class Sighting(NamedTuple):
    """The cars around the egos of some `slots` of `state`. Of those, only poses and speeds may be read."""

    setting: Setting
    state: State
    slots: np.ndarray

    def alone(self) -> Sighting:
        """A copy of a lone ego's, with nothing of the other slots or of the drivers."""
        return self._replace(state=_stacked([self]), slots=np.zeros(1, np.int64))


class Guard(Protocol):
    """Whatever may replace the actions of a policy."""

    def decide(self, sighting: Sighting, actions: np.ndarray) -> np.ndarray:
        """The action to apply in place of each."""

    def allowed(self, sighting: Sighting) -> np.ndarray:
        """The actions that `decide` would keep, `[slots, actions]`."""


class Guarding:
    """Marks a wrapper that does nothing but put actions before its `guard`."""

    guard: Guard


def setting_of(source: Any) -> Setting:
    """Of a `Batch`, or of an unwrapped env."""
    if isinstance(source, AbstractEnv):
        return Setting(_course_of(source), math.inf, True)
    batch = source if isinstance(source, Batch) else getattr(source, "batch", None)
    if not isinstance(batch, Batch):
        raise InputError(f"a shield needs highway-env's traffic, which {type(source).__name__} does not have")
    scenario = batch.scenario
    sight = scenario.observation.sight if scenario.viewed else math.inf
    return Setting(_course_of(batch.blueprint.sample), sight, scenario.sensing.exact)


def sighting_in(batch: Batch, slots: np.ndarray | None) -> Sighting:
    return Sighting(setting_of(batch), *batch.sensed(slots))


def sighting_of(core: Any) -> Sighting:
    """Of an unwrapped env."""
    if isinstance(core, AbstractEnv):
        return Sighting(setting_of(core), state_of(core), np.zeros(1, np.int64))
    return Sighting(setting_of(core), *core.sensed())


def grouped(sightings: Sequence[Sighting]) -> list[tuple[list[int], Sighting]]:
    """Lone egos' sightings as one for each setting, with their places in the list."""
    places: dict[Setting, list[int]] = {}
    for place, sighting in enumerate(sightings):
        places.setdefault(sighting.setting, []).append(place)
    return [
        (own, Sighting(setting, _stacked([sightings[place] for place in own]), np.arange(len(own))))
        for setting, own in places.items()
    ]


def _stacked(sightings: Sequence[Sighting]) -> State:
    slots = np.concatenate([each.state.slots_of(each.slots) for each in sightings])
    cars = np.zeros((len(slots), slots["count"].max()), CAR)
    for row, each in zip(cars, sightings, strict=True):
        seen = each.state.cars_of(each.slots.item())
        row[: len(seen)] = seen
    return State(slots, cars)


def _course_of(env: Any) -> Course:
    if env.road.network not in _courses:
        _courses[env.road.network] = course_of(env)
    return _courses[env.road.network]
