"""Estimates with 95% intervals."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

RESAMPLES = 2000


class Untested(Exception):
    """The run lacks the data or the scale to judge a claim. The message is the reason."""


class Interval(NamedTuple):
    """An estimate, the ends of its 95% interval, and how the interval was made."""

    estimate: float
    low: float
    high: float
    method: str

    def __format__(self, form: str) -> str:
        """`f"{interval:+.1f}"` gives the estimate and then its ends, each in that form."""
        return f"{self.estimate:{form}} [{self.low:{form}}, {self.high:{form}}]"


def exact(value: Any) -> Interval:
    """The interval of an exact check: one point."""
    return Interval(float(value), float(value), float(value), "exact")


def student(values: Any, what: str = "seeds") -> Interval:
    """The mean of one value a seed, by Student's t. To pair two arms, pass their differences."""
    from scipy.special import stdtrit  # scipy.stats takes a second to import

    sample = np.asarray(values, dtype=float)
    if len(sample) < 2:
        raise Untested(f"An interval needs at least two {what}.")
    with np.errstate(invalid="ignore"):
        mean = float(sample.mean())
        half = float(stdtrit(len(sample) - 1, 0.975) * sample.std(ddof=1) / len(sample) ** 0.5)
    return Interval(mean, mean - half, mean + half, f"Student's t over {len(sample)} {what}")


def for_figure(values: Any) -> tuple[float, float, float]:
    """Student's mean and ends. A figure must also draw a run of one seed, which is a point."""
    return (student(values) if len(values) > 1 else exact(np.mean(values)))[:3]


def bootstrap(statistic: Callable[..., Any], *groups: Any, what: str) -> Interval:
    """A percentile interval for `statistic(*groups)`.

    The rows of each group are resampled on their own, so what is paired belongs in one row. For
    a series, pass a row a block.
    """
    arrays = [np.asarray(group, dtype=float) for group in groups]
    count = sum(map(len, arrays))
    if count <= len(arrays) or not all(map(len, arrays)):
        raise Untested(f"An interval needs at least two {what}.")
    rng = np.random.default_rng(0)
    draws = np.array(
        [
            statistic(*(rows[rng.integers(len(rows), size=len(rows))] for rows in arrays))
            for _ in range(RESAMPLES)
        ],
        dtype=float,
    )
    # An undefined resample counts against both ends, so it can only widen the interval.
    low = np.quantile(np.where(np.isnan(draws), -math.inf, draws), 0.025, method="lower")
    high = np.quantile(np.where(np.isnan(draws), math.inf, draws), 0.975, method="higher")
    method = f"bootstrap over {count} {what}"
    return Interval(float(statistic(*arrays)), float(low), float(high), method)
