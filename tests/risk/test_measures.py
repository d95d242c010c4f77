import math

import numpy as np
import pytest
import torch
from scipy import optimize, stats

from drive_risk.errors import InputError
from drive_risk.risk import CVaR, Entropic, EVaR, Mean, MeanStd, VaR, Wang

COHERENT = [Mean(), CVaR(0.3), CVaR(0.01), Wang(0.7), EVaR(0.4)]
ALL = [*COHERENT, VaR(0.3), Entropic(-0.8), Entropic(0.5), MeanStd(1.0), Wang(-0.5)]


def random_distributions(seed, shape=(300, 7)):
    """Values that often tie, and masses that are often zero."""
    rng = np.random.default_rng(seed)
    probs = rng.random(shape) * (rng.random(shape) > 0.2)
    probs[..., 0] += 0.01
    return torch.tensor(rng.normal(0, 2, shape).round()), torch.tensor(probs / probs.sum(-1, keepdims=True))


@pytest.mark.parametrize(
    ("measure", "expected"),
    [
        (Mean(), 0.6),
        (CVaR(1), 0.6),
        (CVaR(0.25), (0.1 * -4 + 0.15 * 0) / 0.25),
        (CVaR(0.75), (0.1 * -4 + 0.25 * 2) / 0.75),
        (CVaR(0.05), -4),
        (VaR(0.1), -4),
        (VaR(0.11), 0),
        (VaR(0.5), 0),
        (VaR(1), 2),
        (MeanStd(2), 0.6 - 2 * math.sqrt(1.6 + 2 - 0.36)),
        (Entropic(-1), -math.log(0.1 * math.exp(4) + 0.4 + 0.5 * math.exp(-2))),
        (Entropic(0.5), 2 * math.log(0.1 * math.exp(-2) + 0.4 + 0.5 * math.exp(1))),
        (Entropic(0), 0.6),
        (EVaR(1), 0.6),
        (EVaR(0.1), -4),
    ],
    ids=str,
)
def test_worked_example_as_masses_and_as_tied_samples(measure, expected):
    assert measure([2, -4, 0], [0.5, 0.1, 0.4]).item() == pytest.approx(expected, abs=1e-9)
    samples = torch.tensor([0.0, 2, 2, 0, -4, 2, 0, 2, 2, 0])
    assert measure(samples).item() == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize(
    ("measure", "sds_below_mean"),
    [
        (CVaR(0.25), stats.norm.pdf(stats.norm.ppf(0.25)) / 0.25),
        (VaR(0.05), 1.6449),
        (Wang(0.75), 0.75),
        (Entropic(-0.5), 0.5),
        (EVaR(0.1), math.sqrt(2 * math.log(10))),
    ],
    ids=str,
)
def test_closed_forms_of_the_normal(measure, sds_below_mean):
    grid = np.linspace(-17, 23, 20_001)
    assert measure(grid, stats.norm.pdf(grid, 3, 2)).item() == pytest.approx(3 - 2 * sds_below_mean, abs=2e-3)


def test_evar_equals_its_dual_the_worst_mean_within_a_kl_ball():
    loss = optimize.brentq(lambda q: stats.entropy([q, 1 - q], [0.1, 0.9]) - math.log(2), 0.1, 1 - 1e-9)
    assert EVaR(0.5)([-1, 0], [0.1, 0.9]).item() == pytest.approx(-loss, abs=1e-9)


@pytest.mark.parametrize("measure", COHERENT, ids=str)
def test_the_four_coherence_axioms(measure):
    (x, probs), (y, _) = random_distributions(0), random_distributions(1)
    risk = measure(x, probs)
    assert (measure(x + y.abs(), probs) >= risk - 1e-9).all()
    torch.testing.assert_close(measure(3.7 * x, probs), 3.7 * risk)
    torch.testing.assert_close(measure(x - 11, probs), risk - 11)
    assert (measure(x + y, probs) >= risk + measure(y, probs) - 1e-9).all()


def test_the_other_measures_each_break_an_axiom():
    assert MeanStd(2)([0, 10]) < MeanStd(2)([0, 0])
    assert VaR(0.5)([-1, -1, 0]) < VaR(0.5)([-1, 0, 0]) + VaR(0.5)([0, -1, 0])
    assert Entropic(-1)([0, 2]) < 2 * Entropic(-1)([0, 1])


def test_evar_cvar_and_var_are_ordered():
    values, probs = random_distributions(2)
    evar, cvar, var = (kind(0.3)(values, probs) for kind in (EVaR, CVaR, VaR))
    assert (evar <= cvar + 1e-9).all() and (cvar <= var + 1e-9).all()


@pytest.mark.parametrize("measure", ALL, ids=str)
def test_batches_broadcast_and_ignore_order_and_massless_values(measure):
    values, probs = random_distributions(3, (4, 3, 7))
    rows = torch.stack(
        [measure(v, p) for v, p in zip(values.flatten(0, 1), probs.flatten(0, 1), strict=True)]
    )
    torch.testing.assert_close(measure(values.flip(-1), 5 * probs.flip(-1)), rows.view(4, 3))
    torch.testing.assert_close(measure(values.where(probs > 0, -1e6), probs), rows.view(4, 3))
    torch.testing.assert_close(measure(values[0, 0], probs), measure(values[0, 0].expand(4, 3, 7), probs))
    torch.testing.assert_close(measure(values, probs[0, 0]), measure(values, probs[0, 0].expand(4, 3, 7)))


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize(
    ("measure", "expected"),
    [
        *[(m, -1000) for m in (CVaR(1e-300), VaR(1e-300), EVaR(1e-300), Wang(50), Entropic(-1e300))],
        *[(m, 3000) for m in (Wang(-50), Entropic(1e9))],
        *[(m, 500) for m in (Entropic(-1e-15), Entropic(1e-300), EVaR(1 - 1e-15))],
    ],
    ids=str,
)
def test_extreme_parameters_reach_their_limits(measure, expected, dtype):
    values = torch.tensor([-9e5, -1000, 0, 3000, 9e5], dtype=dtype)
    assert measure(values, [0, 1, 2, 1, 0]).item() == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize("measure", ALL, ids=str)
def test_gradients_match_finite_differences_and_stay_finite_on_ties(measure):
    torch.manual_seed(0)
    values, logits = (torch.randn(6, dtype=torch.float64, requires_grad=True) for _ in range(2))
    assert torch.autograd.gradcheck(lambda v, z: measure(v, z.softmax(-1)), (values, logits))
    tied, probs = torch.ones(4, requires_grad=True), torch.tensor([0, 0.5, 0.5, 0], requires_grad=True)
    by_value, by_mass = torch.autograd.grad(measure(tied, probs), (tied, probs), materialize_grads=True)
    assert by_value.sum().item() == pytest.approx(1) and by_mass.isfinite().all()


@pytest.mark.parametrize("measure", ALL, ids=str)
def test_a_nan_value_is_not_hidden(measure):
    assert measure([0, 1, 2, math.nan]).isnan()


@pytest.mark.parametrize(
    ("values", "probs"),
    [([], None), (3.0, None), ([1, 2], [1]), ([1, 2], [-1, 2]), ([1, 2], [0, 0]), ([1, 2], [1, math.nan])],
)
def test_bad_distributions_are_refused(values, probs):
    with pytest.raises(InputError):
        CVaR(0.5)(values, probs)
