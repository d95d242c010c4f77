"""Copy a wrapper onto another env."""

import io
import pickle
from types import ModuleType
from typing import Any

import cloudpickle
from stable_baselines3.common.base_class import BaseAlgorithm

from drive_risk.errors import InputError
from drive_risk.evaluation.slots import REMEDY

SHARED = (type, ModuleType, io.IOBase, BaseAlgorithm)


def clone(wrapper: Any, swaps: dict[int, Any]) -> Any:
    """A deep copy of `wrapper`, with `swaps[id(x)]` wherever it held an x, in its functions' closures too."""
    kept: list[Any] = []
    members = vars(wrapper).get("class_attributes")  # a VecEnvWrapper's list of its class's own

    class Writer(cloudpickle.Pickler):
        def persistent_id(self, part: Any) -> int | None:
            if not (id(part) in swaps or part is members or isinstance(part, SHARED)):
                return None
            kept.append(swaps.get(id(part), part))
            return len(kept) - 1

        def reducer_override(self, part: Any) -> Any:
            if part is wrapper:  # a VecEnvWrapper's `__getattr__` recurses for ever on an empty instance
                return object.__new__, (type(part),), vars(part), None, None, _fill
            return super().reducer_override(part)

    class Reader(pickle.Unpickler):
        def persistent_load(self, index: int) -> Any:
            return kept[index]

    file = io.BytesIO()
    try:
        Writer(file).dump(wrapper)
    except (pickle.PicklingError, TypeError, ValueError, RuntimeError) as error:
        raise InputError(
            f"the model's {type(wrapper).__name__} cannot be copied ({error}); {REMEDY}"
        ) from error
    return Reader(io.BytesIO(file.getvalue())).load()


def _fill(instance: Any, attributes: dict[str, Any]) -> None:
    vars(instance).update(attributes)
