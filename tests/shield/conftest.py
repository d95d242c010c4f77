import numpy as np
import pytest


@pytest.fixture
def flat_out():
    """For envs with all five meta-actions."""
    return lambda obs: np.full(len(obs), 3)
