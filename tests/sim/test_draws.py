import numba
import numpy as np
import pytest

from drive_risk.sim.kernels import draws
from drive_risk.sim.kernels.scene import STREAM

ROUNDS = 20_000  # enough to reach the tails and wedges of both ziggurats


@numba.njit
def draw_all(streams, out):
    stream = streams[0]
    for k, row in enumerate(out):
        row[0], row[1], row[2] = draws.unit(stream), draws.normal(stream), draws.exponential(stream)
        row[3], row[4] = draws.below(stream, 1 + k % 9), draws.uniform(stream, -2.0, 5.0)
        row[5], row[6] = draws.two_of(stream, 4)
        partner = draws.random_interval(stream, 1)
        row[7] = 1 if partner == 0 else 0  # what a shuffle of [0, 1] leaves in front


@pytest.mark.parametrize("seed", [0, 2**70 + 3])
def test_a_stream_draws_as_numpys_generator_does(seed):
    streams, ours = np.array([draws.stream_of(np.random.PCG64(seed))], STREAM), np.zeros((ROUNDS, 8))
    draw_all(streams, ours)
    rng = np.random.default_rng(seed)
    theirs = [
        (
            *(rng.random(), rng.normal(), rng.exponential(), rng.integers(1 + k % 9), rng.uniform(-2, 5)),
            *(*rng.choice(4, size=2, replace=False), rng.permutation(2)[0]),
        )
        for k in range(ROUNDS)
    ]
    np.testing.assert_allclose(ours, theirs, rtol=1e-15, atol=1e-15)
    assert np.abs(ours[:, 1]).max() > 3.66 and ours[:, 2].max() > 7.7
    assert streams[0].item() == draws.stream_of(rng.bit_generator)
