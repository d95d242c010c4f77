import numpy as np
import pytest
from gymnasium import spaces

from drive_risk.agents.sentinel.buffer import MaskedReplayBuffer


def filled(endings, size=100, **settings):
    """Step t leads from observation t to t + 1 and pays 10^t. `endings` has a character per step."""
    np.random.seed(0)
    settings = {"n_members": 4, "mask_probability": 1 / 3, "n_steps": 3, "gamma": 0.5} | settings
    buffer = MaskedReplayBuffer(size, spaces.Box(0, 99, (1,)), spaces.Discrete(2), "cpu", **settings)
    for t, ending in enumerate(endings):
        info = {"TimeLimit.truncated": ending == "t"}
        buffer.add([[t]], [[t + 1]], np.zeros(1), [10 ** (t % 8)], [ending in "dt"], [info])
        buffer.cut(np.array([ending == "|"]))
    return buffer


def transitions(buffer):
    s = buffer.sample(300)
    columns = (s.observations, s.rewards, s.next_observations, s.discounts, s.dones)
    return sorted(set(zip(*(column.flatten().tolist() for column in columns), strict=True)))


@pytest.mark.parametrize(("ending", "terminated"), [("d", 1), ("t", 0), ("|", 0)])
def test_returns_stop_at_an_ending_a_time_limit_a_cut_and_the_newest_step(ending, terminated):
    assert transitions(filled(f".{ending}....")) == [
        (0, 1 + 5, 2, 0.25, terminated),
        (1, 10, 2, 0.5, terminated),
        (2, 100 + 500 + 2500, 5, 0.125, 0),
        (3, 1000 + 5000 + 25_000, 6, 0.125, 0),
        (4, 10_000 + 50_000, 6, 0.25, 0),
        (5, 100_000, 6, 0.5, 0),
    ]


def test_returns_wrap_around_a_full_buffer_but_not_into_its_oldest_step():
    expected = [(2, 3100, 5, 0.125, 0), (3, 6000, 5, 0.25, 0), (4, 10_000, 5, 0.5, 0)]
    assert transitions(filled(".....", size=3)) == expected
    lean = filled(".....", size=3, optimize_memory_usage=True, handle_timeout_termination=False)
    assert transitions(lean) == expected[1:]


def test_masks_are_independent_draws_that_stay_fixed():
    buffer = filled("." * 2000, size=2000)
    masks = buffer.masks[:, 0]
    assert masks.mean(0) == pytest.approx([1 / 3] * 4, abs=0.04)
    assert np.corrcoef(masks.T) == pytest.approx(np.eye(4), abs=0.08)
    samples = buffer.sample(500)
    assert (samples.masks.numpy() == masks[samples.observations.long().flatten()]).all()
