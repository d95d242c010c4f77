"""Two-sided confidence intervals that hold with rare events and tied values.

Rates and quantiles have exact binomial intervals. Means, ratios and CVaR use Gaffke's bound: add to the
sample one value at the edge of what is possible, weight all values by a flat Dirichlet draw, and take a
quantile of the weighted mean. The added value stands for the rare crash that the sample may have missed,
which a t interval or a bootstrap ignores. On zeros and ones the bound is Clopper and Pearson's.
"""

import math

import numpy as np
from scipy import optimize, special, stats

from drive_risk.evaluation.estimate import Estimate

Bounds = tuple[float, float]

# CVaR is a maximum over thresholds. It is sought at these many standard errors from the tail's last rank.
THRESHOLD_GRID = np.linspace(-4, 4, 17)


def rate_upper_bound(count: int, n: int, error: float) -> float:
    """The exact one-sided bound, which lies below the true rate with probability `error` at most."""
    return 1.0 if count == n else float(special.betainccinv(count + 1, n - count, error))


def rate(happened: np.ndarray, confidence: float) -> Estimate:
    """The share of true values in `happened`, with Clopper and Pearson's exact interval."""
    count, n, error = int(np.count_nonzero(happened)), len(happened), (1 - confidence) / 2
    low = 1 - rate_upper_bound(n - count, n, error)
    return Estimate(count / n, low, rate_upper_bound(count, n, error), n)


def mean(values: np.ndarray, bounds: Bounds, confidence: float) -> Estimate:
    """The mean of `values`, which can only lie within `bounds`. An infinite bound leaves that side open."""
    if len(values) == 0:
        return Estimate(math.nan, *bounds)
    values, error = np.asarray(values, np.float64), (1 - confidence) / 2
    least, most = _covering(bounds, values)
    low = _mean_quantile(np.append(values, least), error) if math.isfinite(least) else least
    high = _mean_quantile(np.append(values, most), 1 - error) if math.isfinite(most) else most
    return _within(values.mean(), low, high, (least, most), len(values))


def quantile(values: np.ndarray, alpha: float, bounds: Bounds, confidence: float) -> Estimate:
    """The least value with a share `alpha` at or below it, between order statistics that bracket it.

    The ranks come from the binomial distribution, so ties can only raise the coverage.
    """
    n, error = len(values), (1 - confidence) / 2
    least, most = _covering(bounds, values)
    ordered = np.concatenate([[least], np.sort(values), [most]])
    below, above = stats.binom.ppf([error, 1 - error], n, alpha).astype(int)
    rank = _tail_size(n, alpha)
    return _within(ordered[rank], ordered[below], ordered[above + 1], (least, most), rank)


def cvar(values: np.ndarray, alpha: float, bounds: Bounds, confidence: float) -> Estimate:
    """The mean of the worst share `alpha` of `values`; the value at the boundary counts in part.

    CVaR = max over b of b - E[(b - X)+] / alpha. Each threshold b makes that a mean of bounded values, and
    each side of the interval is the largest of those means' bounds.
    """
    if alpha == 1:
        return mean(values, bounds, confidence)
    n, error = len(values), (1 - confidence) / 2
    ordered = np.sort(np.asarray(values, np.float64))
    least, most = _covering(bounds, ordered)
    rank = _tail_size(n, alpha)
    value = tail_figures(ordered, alpha)["cvar"]

    spread = math.sqrt(n * alpha * (1 - alpha)) + 1
    ranks = np.clip(np.rint(rank + THRESHOLD_GRID * spread).astype(int), 1, n)
    thresholds = np.unique(ordered[ranks - 1])
    low = _best_threshold(ordered, least, thresholds, alpha, error) if math.isfinite(least) else least
    if alpha**n > error:  # the whole sample may lie inside the tail, and the best threshold above it
        thresholds = np.append(thresholds, most)
    high = _best_threshold(ordered, most, thresholds, alpha, 1 - error) if thresholds[-1] < math.inf else most
    return _within(value, low, high, (least, most), rank)


def tail_figures(ordered: np.ndarray, alpha: float) -> dict[str, float]:
    """The "var" and "cvar" of sorted values, without intervals."""
    tail = ordered[: _tail_size(len(ordered), alpha)]
    return {"var": tail[-1], "cvar": tail[-1] - (tail[-1] - tail).sum() / (alpha * len(ordered))}


def ratio(
    counts: np.ndarray, exposure: np.ndarray, confidence: float, most: float = 1.0, longest: float = 0.0
) -> Estimate:
    """Events per unit of exposure, both given per episode: all r for which E[count - r exposure] may be 0.

    An episode that the sample missed may have `most` events, or an exposure of `longest`.
    A Poisson interval is too narrow here, because a collision also cuts its episode's exposure short.
    """
    counts, exposure = np.asarray(counts, np.float64), np.asarray(exposure, np.float64)
    n, error = len(counts), (1 - confidence) / 2
    if not exposure.any():
        return Estimate(math.nan, 0.0, math.inf, n, "no distance was driven")
    value = counts.sum() / exposure.sum()
    most, longest = max(counts.max(), most), max(exposure.max(), longest)

    def lower(r: float) -> float:
        return _mean_quantile(np.append(counts - r * exposure, -r * longest), error)

    def upper(r: float) -> float:
        return _mean_quantile(np.append(counts - r * exposure, most), 1 - error)

    low = optimize.brentq(lower, 0, value, rtol=1e-5) if lower(0) > 0 > lower(value) else 0.0
    far = 1e3 * (value + most / exposure.sum())
    if upper(far) > 0:
        return Estimate(value, low, math.inf, n, "too few episodes covered any distance")
    high = optimize.brentq(upper, value, far, rtol=1e-5) if upper(value) > 0 else value
    return Estimate(float(value), float(low), float(high), n)


def _tail_size(n: int, alpha: float) -> int:
    return max(1, math.ceil(round(alpha * n, 9)))


def _covering(bounds: Bounds, values: np.ndarray) -> Bounds:
    return min(bounds[0], float(values.min())), max(bounds[1], float(values.max()))


def _within(value: float, low: float, high: float, bounds: Bounds, episodes: int) -> Estimate:
    value = min(max(value, bounds[0]), bounds[1])
    low, high = max(min(low, value), bounds[0]), min(max(high, value), bounds[1])
    return Estimate(float(value), float(low), float(high), episodes)


def _best_threshold(
    ordered: np.ndarray, edge: float, thresholds: np.ndarray, alpha: float, q: float
) -> float:
    """The largest q-quantile of b - E[(b - X)+] / alpha over `thresholds` b, with `edge` in the sample."""
    moments = []
    for b in thresholds:
        shortfall = np.append(b - ordered[: np.searchsorted(ordered, b)], max(b - edge, 0.0))
        moments.append(_moments(shortfall, zeros=len(ordered) + 1 - len(shortfall)))
    shortfalls = np.maximum(_pearson_quantile(np.transpose(moments), 1 - q), 0)
    return float(np.max(thresholds - shortfalls / alpha))


def _mean_quantile(values: np.ndarray, q: float) -> float:
    return float(_pearson_quantile(_moments(values), q))


def _moments(values: np.ndarray, zeros: int = 0) -> np.ndarray:
    """Mean, deviation and skewness of the flat-Dirichlet mean of `values` and of `zeros` more zeros."""
    n = len(values) + zeros
    centre = values.sum() / n
    offsets = values - centre
    squares = offsets * offsets
    variance = (squares.sum() + zeros * centre**2) / (n * (n + 1))
    third = 2 * ((squares * offsets).sum() - zeros * centre**3) / (n * (n + 1) * (n + 2))
    cubed = variance**1.5
    return np.array([centre, math.sqrt(variance), third / cubed if cubed > 0 else 0.0])


def _pearson_quantile(moments: np.ndarray, q: float) -> np.ndarray:
    """The q-quantile of the shifted gamma distribution with these moments, which spares drawing weights."""
    centre, deviation, skewness = moments
    shape = 4 / np.maximum(skewness**2, 1e-8)
    gamma = special.gammaincinv(shape, np.where(skewness < 0, 1 - q, q))
    return centre + deviation * np.where(skewness < 0, shape - gamma, gamma - shape) / np.sqrt(shape)
