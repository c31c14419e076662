"""Choosing the rows, or the columns, to measure."""

import numpy as np
from scipy.linalg import qr


def passive(count: int, share: float, rng: np.random.Generator) -> np.ndarray:
    """Keep each of `count` rows with probability `share`."""
    return np.flatnonzero(rng.random(count) < share)


def prediction_variances(U: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """g_i = u_i' M(w)^-1 u_i for every row, with M(w) the weighted sum of u_i u_i'."""
    return ((U @ np.linalg.inv(U.T @ (weights[:, None] * U))) * U).sum(axis=1)


def g_optimal_design(U: np.ndarray, slack: float = 0.01) -> np.ndarray:
    """A distribution on the rows whose largest g_i is at most (1 + slack) d."""
    count, d = U.shape
    weights = np.full(count, 1 / count)
    while True:
        g = prediction_variances(U, weights)
        worst = np.argmax(g)
        if g[worst] <= (1 + slack) * d:
            return weights
        # Frank-Wolfe: move weight to the worst row, by the best step for det M.
        step = (g[worst] / d - 1) / (g[worst] - 1)
        weights *= 1 - step
        weights[worst] += step


def active(weights: np.ndarray, budget: int, rng: np.random.Generator) -> np.ndarray:
    """The paper's sampler: `budget` independent draws from the design."""
    return rng.choice(len(weights), size=budget, p=weights)


def round_design(U: np.ndarray, weights: np.ndarray, budget: int) -> np.ndarray:
    """Whole repeat counts that follow the design and, unlike draws, cannot miss a direction.

    Pivoted QR picks d rows that span the space. Each further measurement goes to the row that is
    predicted worst so far, which is Frank-Wolfe with steps of one measurement.
    """
    counts = np.zeros(len(U), dtype=int)
    spanning = qr((np.sqrt(weights)[:, None] * U).T, mode="r", pivoting=True)[1][: U.shape[1]]
    counts[spanning[:budget]] = 1
    for _ in range(budget - counts.sum()):
        counts[np.argmax(prediction_variances(U, counts))] += 1
    return counts
