"""Other ways to predict the target's loss: two that fit nothing, and two other solvers."""

import warnings
from typing import Any

import numpy as np
from scipy.optimize import OptimizeWarning, curve_fit, least_squares

from icml25.papers.scaling_laws.checkpoints import Checkpoints
from icml25.papers.scaling_laws.method import D_UNIT, N_UNIT, Law, fit_law, from_logs

AUTHORS_START = (6.255414, 7.3049974, 0.6254804, 0.3526596, 0.3526596)
HUBER_DELTA = 1e-3


def best_seen(train: Checkpoints) -> Law:
    """Predict the lowest loss in the training set."""
    return Law(float(train.loss.min()), 0.0, 0.0, 0.0, 0.0)


def most_compute(train: Checkpoints) -> Law:
    """Predict the loss of the checkpoint that cost the most."""
    return Law(float(train.loss[np.argmax(train.N * train.D)]), 0.0, 0.0, 0.0, 0.0)


def fit_as_published(train: Checkpoints) -> Law | None:
    """The authors' solver: all five parameters from one start. None if both its methods fail."""

    def loss(rows: Any, *logs: float) -> np.ndarray:
        return from_logs(*logs)(*rows)

    bounds = ([-np.inf, -np.inf, -np.inf, 0, 0], np.inf)
    solver: Any
    for solver in ("trf", "dogbox"):
        try:
            with warnings.catch_warnings(), np.errstate(all="ignore"):
                warnings.simplefilter("ignore", OptimizeWarning)  # about the unused covariance
                rows = np.array([train.N, train.D])
                logs = curve_fit(
                    loss, rows, train.loss, AUTHORS_START, bounds=bounds, method=solver
                )
            return from_logs(*logs[0])
        except (RuntimeError, ValueError):
            continue
    return None


def fit_huber(train: Checkpoints) -> Law:
    """Chinchilla's objective: Huber loss on the log of the loss, the better of two starts."""
    n, d, observed = train.N / N_UNIT, train.D / D_UNIT, np.log(train.loss)

    def residuals(x: np.ndarray) -> np.ndarray:
        return np.log(Law(*x)(n, d)) - observed

    fits = []
    for law in (fit_law(train), from_logs(*AUTHORS_START)):
        start = [law.E, law.A / N_UNIT**law.alpha, law.B / D_UNIT**law.beta, law.alpha, law.beta]
        bounds = (0, [np.inf, np.inf, np.inf, 2, 2])
        fits.append(
            least_squares(
                residuals, start, bounds=bounds, loss="huber", f_scale=HUBER_DELTA, max_nfev=3000
            )
        )
    E, A, B, alpha, beta = min(fits, key=lambda fit: fit.cost).x.tolist()
    return Law(E, A * N_UNIT**alpha, B * D_UNIT**beta, alpha, beta)
