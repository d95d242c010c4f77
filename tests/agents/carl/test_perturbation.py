import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from drive_risk.agents.carl.perturbation import multipliers, remaining

cases = given(
    seed=st.integers(0, 2**31),
    outcomes=st.integers(2, 6),
    spread=st.sampled_from([0.0, 0.1, 3.0, 1000.0]),
    budget=st.sampled_from([1.0, 1.0001, 2.0, 25.0, 1e6]),
)
quick = settings(max_examples=60, derandomize=True, deadline=None, database=None)


def draw(outcomes, spread):
    """Logits and skewed distributions, some with impossible outcomes."""
    mass = torch.rand(64, outcomes).double() ** 6 * (torch.rand(64, outcomes) > 0.3)
    mass[:, 0] += 1e-3
    return spread * torch.randn(64, outcomes).double(), mass / mass.sum(1, keepdim=True)


@pytest.mark.parametrize(
    ("budget", "expected"), [(10.0, [5 / 9, 5.0]), (3.0, [7 / 9, 3.0]), (1.0, [1.0, 1.0])]
)
def test_a_worked_example(budget, expected):
    # q = (0.1, 0.9) and Σ P·q = 0.18, so d = (5/9, 5); a budget of 3 allows half of the way from 1 to d.
    deltas = multipliers(torch.tensor([0.1, 0.9]).log(), torch.tensor([0.9, 0.1]), torch.tensor(budget))
    assert deltas.tolist() == pytest.approx(expected)


def test_an_impossible_outcome_uses_no_budget():
    logits, probabilities = torch.tensor([0.1, 0.9, 1e6]).log(), torch.tensor([0.9, 0.1, 0.0])
    assert multipliers(logits, probabilities, torch.tensor(10.0)).tolist() == pytest.approx([5 / 9, 5, 1])


@quick
@cases
def test_every_perturbed_distribution_sums_to_one(seed, outcomes, spread, budget):
    torch.manual_seed(seed)
    logits, probabilities = draw(outcomes, spread)
    deltas = multipliers(
        logits.requires_grad_(), probabilities, torch.full((64,), budget, dtype=torch.float64)
    )
    assert ((probabilities * deltas).sum(1) - 1).abs().max() < 1e-12
    assert deltas.min() > 0
    deltas.log().sum().backward()
    assert logits.grad.isfinite().all()


@quick
@cases
def test_no_sequence_of_outcomes_exceeds_the_budget(seed, outcomes, spread, budget):
    torch.manual_seed(seed)
    budgets, products = torch.full((64,), budget, dtype=torch.float64), torch.ones(64).double()
    for _ in range(20):
        logits, probabilities = draw(outcomes, spread)
        deltas = multipliers(logits, probabilities, budgets)
        happened = torch.multinomial((probabilities > 0) * deltas, 1)[:, 0]
        products *= deltas[torch.arange(64), happened]
        budgets = remaining(budgets, deltas, happened)
        assert products.max() <= budget * (1 + 1e-12)
