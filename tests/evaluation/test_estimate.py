import math

import numpy as np
import pytest

from drive_risk.evaluation import Estimate, intervals

RARE = intervals.rate(np.arange(300_000) < 100, 0.95)


@pytest.mark.parametrize(
    ("estimate", "spec", "text"),
    [
        (Estimate(0.012, 0.009, 0.016), ".1%", "1.2% [0.9%, 1.6%]"),
        (Estimate(0.012, 0.009, 0.016), ".3%", "1.200% [0.900%, 1.600%]"),
        (RARE, ".2%", "0.033% [0.027%, 0.041%]"),
        (RARE, "%", "0.033% [0.027%, 0.041%]"),
        (RARE, "", "0.00033 [0.00027, 0.00041]"),
        (Estimate(0.4512, 0.3502, 0.5531), "%", "45% [35%, 55%]"),
        (Estimate(-0.02, -0.051, 0.012), "+%", "-2% [-5%, +1%]"),
        (Estimate(0.0, 0.0, 0.001842), ".1%", "< 0.19%"),
        (Estimate(0.00001, 0.0, 0.002), ".1%", "0.001% [0.000%, 0.200%]"),
        (Estimate(0.014, 0.0, 0.07), "%", "1.4% [0.0%, 7.0%]"),
        (Estimate(0.00001, 0.0, 0.07), "%", "0.0010% [0.0%, 7.0%]"),
        (Estimate(0.999, 0.94, 1.0), "%", "99.90% [94%, 100%]"),
        (Estimate(12345.678, 12000.1, 12700.2), "", "12346 [12000, 12700]"),
        (Estimate(2.0, -math.inf, 3.0), "", "2.00 [-inf, 3.00]"),
        (Estimate(2.0, 1.0, 3.0), ".1e", "2.0e+00 [1.0e+00, 3.0e+00]"),
        (Estimate(math.nan, 0.0, math.inf), ".2f", "n/a"),
    ],
)
def test_an_estimate_as_text(estimate, spec, text):
    assert format(estimate, spec) == text


def test_rounding_never_moves_a_figure_by_more_than_a_tenth_of_the_interval():
    rng = np.random.default_rng(0)
    for value, width in 10 ** rng.uniform(-6, 4, (300, 2)):
        found = Estimate(value, value - width / 3, value + 2 * width / 3)
        for number in (found.value, found.low, found.high):
            assert abs(float(found.written(number)) - number) <= width / 10


def test_an_estimate_converts_to_its_value():
    assert float(RARE) == 100 / 300_000
    assert np.array([RARE, RARE], float).tolist() == 2 * [RARE.value]
