import pytest
import torch

from drive_risk.agents.sentinel.support import Backup, covering_range, first_range, project

ATOMS = torch.linspace(0, 4, 5)


def test_projection_by_hand_on_an_atom_between_atoms_and_beyond_the_ends():
    projected = project(torch.tensor([1.0, 2.25, -3, 4, 9]), torch.tensor([0.1, 0.4, 0.2, 0.2, 0.1]), ATOMS)
    assert projected.tolist() == pytest.approx([0.2, 0.1, 0.3, 0.1, 0.3])


def test_projection_keeps_each_members_mass_and_mean():
    torch.manual_seed(0)
    values, probs = 4 * torch.rand(50, 7), torch.randn(3, 50, 7).softmax(-1)
    projected = project(values, probs, ATOMS)
    torch.testing.assert_close(projected.sum(-1), torch.ones(3, 50))
    torch.testing.assert_close(projected @ ATOMS, (values * probs).sum(-1))


@pytest.mark.parametrize(
    ("reward", "discount", "top_mass", "expected"),
    [
        (0.4, 0.9, 1, None),  # the fixed point, 4, is inside
        (-7, 0, 0, (-7, 4)),  # a last reward needs no margin
        (1, 0.8, 1, (0, 5)),  # 4.2 and its margin would pass the fixed point
        (2, 1, 0.5, (0, 7.5)),  # no fixed point: 6, and a quarter of the width
        (2, 1, 0.01, None),  # less than the tolerated tail
    ],
)
def test_the_range_grows_only_as_far_as_targets_need(reward, discount, top_mass, expected):
    probs = torch.tensor([[[1.0 - top_mass, 0, 0, 0, top_mass]]])
    backup = Backup(torch.full((1, 1), float(reward)), torch.full((1, 1), float(discount)), ATOMS, probs)
    assert covering_range(backup, tail=0.05) == (expected and pytest.approx(expected))


@pytest.mark.parametrize("rewards", [[0.0, 0.0], [-1e6, -1e6], [-2.0, 3.0]])
def test_the_first_range_holds_the_rewards_and_has_a_width(rewards):
    low, high = first_range(torch.tensor(rewards), torch.zeros(2))
    assert low == rewards[0] and high >= rewards[1] and high > low


def test_the_first_range_allows_for_a_reward_that_repeats():
    assert first_range(torch.tensor([-1.0, 2.0]), torch.tensor([1.0, 0.5])) == (-16, 4)
