import gc
import os
from itertools import islice

import pytest

# The suite runs one process per core, so threads inside a process only get in each other's way.
os.environ.setdefault("OMP_NUM_THREADS", "1")
os.environ.setdefault("MPLBACKEND", "Agg")
# A window would load Mesa's LLVM, after which torch's triton, with an LLVM of its own, crashes on import.
os.environ.setdefault("SDL_FRAMEBUFFER_ACCELERATION", "0")

from highway_env.vehicle.behavior import IDMVehicle

gc.set_threshold(100_000)  # as the command does

STOCK_CONSTANTS = {name: value for name, value in vars(IDMVehicle).items() if name.isupper()}


@pytest.fixture(autouse=True)
def stock_drivers():
    """A plain intersection changes the drivers of every later plain env in its process."""
    for name, value in STOCK_CONSTANTS.items():
        setattr(IDMVehicle, name, value)


@pytest.fixture
def short_films(monkeypatch):
    """An untrained agent parks for 450 frames, and drawing them is most of a replay's time."""
    from drive_risk.report import replay

    pictures = replay._pictures
    monkeypatch.setattr(replay, "_pictures", lambda *arguments: islice(pictures(*arguments), 20))
