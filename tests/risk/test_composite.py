import itertools

import numpy as np
import pytest
import torch
from scipy import special, stats

from drive_risk.risk import CVaR, additive_risk, aleatory_risk, composite_risk, epistemic_risk, ftrl_weights

PAIRS = list(itertools.product(["mean", "cvar:0.3", "wang:0.6", "evar:0.5"], repeat=2))


def ensembles(seed):
    generator = torch.Generator().manual_seed(seed)
    x, y, logits = torch.randn(3, 200, 4, 6, generator=generator, dtype=torch.float64)
    return x, y, logits.softmax(-1), logits[..., 0].exp()


def test_four_normals():
    grid = torch.linspace(-9, 11, 4001, dtype=torch.float64)
    probs = torch.tensor(stats.norm.pdf(grid, np.array([[-1], [0], [0], [3]])))
    tail = stats.norm.pdf(stats.norm.ppf(0.25)) / 0.25
    members = aleatory_risk(grid, probs, "cvar:0.25")
    assert members.tolist() == pytest.approx([-1 - tail, -tail, -tail, 3 - tail], abs=1e-4)
    assert composite_risk(grid, probs, "cvar:0.25", CVaR(0.25)).item() == pytest.approx(-2.271, abs=1e-3)
    assert additive_risk(grid, probs, "cvar:0.25").item() == pytest.approx(-0.771, abs=1e-3)
    assert epistemic_risk(grid, probs, "cvar:0.5").item() == pytest.approx(-0.5)
    assert CVaR(0.25)(grid, probs.sum(0)).item() == pytest.approx(-1.547, abs=1e-3)


def test_weights_are_masses_not_multipliers():
    sure_members = torch.eye(2)
    risk = composite_risk(
        torch.tensor([2.0, 6.0]), sure_members, "mean", "cvar:0.5", torch.tensor([0.1, 0.9])
    )
    assert risk.item() == pytest.approx((0.1 * 2 + 0.4 * 6) / 0.5)


@pytest.mark.parametrize(("aleatory", "epistemic"), PAIRS)
def test_theorem_5_composing_coherent_measures_is_coherent(aleatory, epistemic):
    x, y, probs, weights = ensembles(0)

    def risk(values):
        return composite_risk(values, probs, aleatory, epistemic, weights)

    assert (risk(x + y.abs()) >= risk(x) - 1e-9).all()
    torch.testing.assert_close(risk(2.5 * x + 4), 2.5 * risk(x) + 4)
    assert (risk(x + y) >= risk(x) + risk(y) - 1e-9).all()


@pytest.mark.parametrize(("aleatory", "epistemic"), PAIRS)
def test_theorem_6_additive_risk_is_the_neutral_case_and_an_upper_bound(aleatory, epistemic):
    x, _, probs, weights = ensembles(1)
    additive = additive_risk(x, probs, aleatory, weights)
    average = (aleatory_risk(x, probs, aleatory) * weights).sum(-1) / weights.sum(-1)
    torch.testing.assert_close(additive, average)
    composite = composite_risk(x, probs, aleatory, epistemic, weights)
    assert (composite == additive).all() if epistemic == "mean" else (composite < additive).all()


def test_ftrl_weights_discount_the_member_farthest_from_the_mean():
    probs = np.array([[0.5, 0.4, 0.1], [0.4, 0.4, 0.2], [0.05, 0.05, 0.9]])
    expected = special.softmax([-2 * stats.entropy(probs.mean(0), member) for member in probs])
    assert ftrl_weights(torch.tensor(probs), 2).tolist() == pytest.approx(expected)
    assert expected.argmin() == 2
    assert ftrl_weights(torch.eye(2), 1).tolist() == [0.5, 0.5]
