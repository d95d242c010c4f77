import gc
import os

import pytest

# The suite runs one process per core, so threads inside a process only get in each other's way.
os.environ.setdefault("OMP_NUM_THREADS", "1")
os.environ.setdefault("MPLBACKEND", "Agg")

from highway_env.vehicle.behavior import IDMVehicle

STOCK_CONSTANTS = {name: value for name, value in vars(IDMVehicle).items() if name.isupper()}


def pytest_collection_finish():
    gc.freeze()  # or every full collection walks through all of torch


@pytest.fixture(autouse=True)
def stock_drivers():
    """A plain intersection changes the drivers of every later plain env in its process."""
    for name, value in STOCK_CONSTANTS.items():
        setattr(IDMVehicle, name, value)
