"""The state of a batch's episodes: plain values that copy together."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from drive_risk.sim.kernels import sensors
from drive_risk.sim.kernels.draws import stream_of
from drive_risk.sim.kernels.scene import SLOT
from drive_risk.sim.records import CAR, NO_PAST

_BYTES = np.dtype((np.void, SLOT.itemsize))


@dataclass
class State:
    """A SLOT for each episode, `[n]`, and its row of cars, `[n, places]`, of which the first `count` exist.

    The engine's cars are VEHICLEs. highway-env keeps its drivers and its stream itself, and fills in CARs.
    With sensors, `past` has the CARs that they have yet to report, `[n, steps, places]`.
    """

    slots: np.ndarray
    cars: np.ndarray
    past: np.ndarray = field(default_factory=NO_PAST.copy)

    def take(self, chosen: np.ndarray) -> State:
        past = self.past.take(chosen, axis=0) if len(self.past) else self.past
        return State(self.slots_of(chosen), self.cars.take(chosen, axis=0), past)

    def slots_of(self, chosen: np.ndarray) -> np.ndarray:
        """Copies. Taken as bytes, since NumPy spends microseconds on a record's fields."""
        return np.frombuffer(np.frombuffer(self.slots, _BYTES).take(chosen), SLOT)

    def make_room(self, cars: int, steps: int = 0) -> None:
        """Widen every row to at least `cars` places, and the past to at least `steps`."""
        if cars > self.cars.shape[1]:
            wider = np.zeros((len(self.cars), cars + 4), self.cars.dtype)
            wider.view(np.uint8)[:, : self.cars.shape[1] * wider.itemsize] = self.cars.view(np.uint8)
            self.cars = wider
        if steps or len(self.past):
            old = self.past
            shape = len(self.cars), max(steps, old.shape[1]), self.cars.shape[1]
            if shape != old.shape:
                self.past = np.zeros(shape, CAR)
                self.past[: len(old), : old.shape[1], : old.shape[2]] = old

    def put(self, slot: int, cars: np.ndarray, ego: int, facts: np.ndarray) -> None:
        """Overwrite a slot's cars, and its FACTS with an array of length 1."""
        self.make_room(len(cars))
        slots = self.slots
        for place, records in (
            (self.cars[slot, : len(cars)], cars),
            (slots["facts"][slot : slot + 1], facts),
        ):
            np.frombuffer(place, np.uint8).data[:] = records.tobytes()
        slots["count"][slot], slots["ego"][slot] = len(cars), ego

    def cars_of(self, slot: int) -> np.ndarray:
        return as_cars(self.cars[slot, : self.slots["count"][slot]])

    def roles(self, chosen: np.ndarray) -> np.ndarray:
        """The leading, crossing and oncoming car of each slot, `[slots, 3]`."""
        cast = np.empty((len(chosen), len(sensors.ROLES)), np.int64)
        sensors.cast_roles(self.slots, self.cars, chosen, cast)
        return cast


def as_bytes(records: np.ndarray) -> np.ndarray:
    """A view, `[..., itemsize]`, through which records are copied many times faster."""
    return records[..., None].view(np.uint8)


def copy_of(records: np.ndarray) -> np.ndarray:
    return np.ndarray(records.shape, records.dtype, bytearray(records.tobytes()))


def as_cars(vehicles: np.ndarray) -> np.ndarray:
    """A copy of the public part."""
    return vehicles[list(CAR.names or ())].astype(CAR)


def generator_of(stream: np.void) -> np.random.Generator:
    """A NumPy generator that continues a STREAM."""
    generator = np.random.Generator(np.random.PCG64(0))
    continue_stream(generator, stream)
    return generator


def continue_stream(generator: np.random.Generator, stream: np.void) -> None:
    """Make a generator on PCG64 go on as a STREAM would."""
    high, low, increment_high, increment_low, spare, has_spare = stream.item()
    words = {"state": high << 64 | low, "inc": increment_high << 64 | increment_low}
    state = {"bit_generator": "PCG64", "state": words, "has_uint32": int(has_spare), "uinteger": spare}
    generator.bit_generator.state = state


@contextmanager
def lent_stream(generator: Any, slots: np.ndarray) -> Iterator[None]:
    """Inside `with`, the draws of the first slot come out of the stream of a generator on PCG64."""
    slots["stream"][0] = stream_of(generator.bit_generator)
    yield
    continue_stream(generator, slots["stream"][0])
