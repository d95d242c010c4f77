"""Opens SB3 zips that hold functions of another Python, whose bytecode would crash this one."""

import base64
import io
import json
import sys
import warnings
import zipfile
from collections.abc import Collection
from typing import Any, Self

import torch
from stable_baselines3.common.save_util import open_path

from drive_risk.errors import InputError

CLIP_RANGES = {"clip_range": 0.2, "clip_range_vf": None}  # PPO's defaults
RATES = ("learning_rate", "lr_schedule")
SPENT_RATE, FRESH_RATE = 1e-6, 1e-4  # a schedule that ended below the first goes on at the second


class OpensOtherPythons:
    """For an algorithm, before its SB3 base class."""

    @classmethod
    def load(
        cls,
        path: Any,
        env: Any = None,
        device: Any = "auto",
        custom_objects: Any = None,
        *args: Any,
        **kwargs: Any,
    ) -> Self:
        """SB3's `load`. A schedule that another Python stored as a function becomes a constant."""
        given = custom_objects or {}
        constants = stand_ins(path, given)
        if named := {name: value for name, value in constants.items() if name != "lr_schedule"}:
            warnings.warn(
                f"another Python stored this model's schedules, so further learning uses {named}; "
                "give your own in custom_objects",
                stacklevel=2,
            )
        return super().load(path, env, device, constants | given, *args, **kwargs)  # type: ignore[misc]


def stand_ins(path: Any, given: Collection[str] = ()) -> dict[str, Any]:
    """`custom_objects` for the schedules that cannot run here. Other such code must be `given`."""
    file = open_path(path, "r", suffix="zip")
    try:
        with zipfile.ZipFile(file) as archive:
            names = [name for name in _foreign_entries(archive) if name not in given]
            if others := [name for name in names if name not in (*RATES, *CLIP_RANGES)]:
                raise InputError(
                    f"the model's {', '.join(others)} holds code that another Python stored; "
                    "load it in Python with that value in custom_objects"
                )
            return {name: _last_rate(archive) if name in RATES else CLIP_RANGES[name] for name in names}
    except zipfile.BadZipFile:
        return {}  # SB3 reports it
    finally:
        if file is not path:
            file.close()


def _foreign_entries(archive: zipfile.ZipFile) -> list[str]:
    this = f"Python: {sys.version_info.major}.{sys.version_info.minor}."
    if "system_info.txt" not in archive.namelist() or this.encode() in archive.read("system_info.txt"):
        return []
    return [
        name
        for name, entry in json.loads(archive.read("data")).items()
        if isinstance(entry, dict) and b"CodeType" in base64.b64decode(entry.get(":serialized:", ""))
    ]


def _last_rate(archive: zipfile.ZipFile) -> float:
    stored = archive.read(next(name for name in archive.namelist() if name.endswith("optimizer.pth")))
    rate = torch.load(io.BytesIO(stored), "cpu", weights_only=True)["param_groups"][0]["lr"]
    return FRESH_RATE if rate < SPENT_RATE else float(rate)
