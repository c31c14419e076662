"""Bradley-Terry ratings with style control, and their bootstrap."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from scipy.special import expit

RIDGE = 0.01  # keeps an unbeaten model finite, and moves no well-tested one


@dataclass(frozen=True)
class Battles:
    """A row a battle between models `a` and `b`, which are numbered from 0 to `models` - 1.

    `won` is 1 if a won, 0 if b won and 0.5 for a tie. `style` holds a's lead in each style feature.
    """

    a: np.ndarray
    b: np.ndarray
    won: np.ndarray
    prompt: np.ndarray
    models: int
    style: np.ndarray | None = None


def fit_logistic(
    X: np.ndarray, wins: np.ndarray, games: np.ndarray, gram: Callable[[np.ndarray], np.ndarray]
) -> np.ndarray:
    """The coefficients under which `wins` out of `games` are likeliest.

    `gram(w)` is the sum over the rows x of w x xᵀ.
    """

    def fit(beta: np.ndarray) -> float:
        lead = X @ beta
        # Minus the log of the chance of a loss, in a form that cannot overflow.
        surprise = np.maximum(lead, 0) + np.log1p(np.exp(-np.abs(lead)))
        return wins @ lead - games @ surprise - RIDGE * beta @ beta / 2

    beta, columns = np.zeros(X.shape[1]), X.T
    for _ in range(200):  # Newton's method
        p = expit(X @ beta)
        gradient = columns @ (wins - games * p) - RIDGE * beta
        curvature = gram(games * p * (1 - p))
        step = np.linalg.solve(curvature + RIDGE * np.eye(len(beta)), gradient)
        if gradient @ step <= 1e-10 * games.sum():  # little is left to gain
            return beta + step
        while fit(beta + step) < fit(beta):
            step /= 2
        beta += step
    raise ArithmeticError("The ratings did not converge.")


class Ratings:
    """Fits one set of battles again and again, under different weights."""

    def __init__(self, battles: Battles) -> None:
        self.battles = battles
        a, b, m = battles.a, battles.b, battles.models
        if battles.style is None:  # then the battles of one pair are one row of the regression
            pairs, self._row = np.unique(a * m + b, return_inverse=True)
            a, b = np.divmod(pairs, m)
        else:
            self._row = np.arange(len(a))
        self._ends = a, b
        rows, signs = np.tile(np.arange(len(a)), 2), np.repeat([1.0, -1.0], len(a))
        X = sparse.csr_array((signs, (rows, np.concatenate([a, b]))), shape=(len(a), m))
        if battles.style is not None:
            X = sparse.hstack([X, sparse.csr_array(battles.style)], format="csr")
        self._X = X.toarray() if X.shape[0] * X.shape[1] < 20_000 else X

    def fit(self, baseline: int, weights: np.ndarray | None = None) -> np.ndarray:
        """Each model's lead over `baseline` in log-odds, then each style feature's worth.

        A model that no chain of weighted battles joins to the baseline has a lead of NaN.
        """
        m = self.battles.models
        weights = np.ones(len(self._row)) if weights is None else weights
        games = np.bincount(self._row, weights)
        wins = np.bincount(self._row, weights * self.battles.won)
        beta = fit_logistic(self._X, wins, games, self._gram)
        beta[:m] -= beta[baseline]
        if not games.all():
            a, b = self._ends
            island = islands(a[games > 0], b[games > 0], m)
            beta[:m][island != island[baseline]] = np.nan
        return beta.round(9)  # or rounding error would rank two models with one record

    def _gram(self, weights: np.ndarray) -> np.ndarray:
        """With no style it is the Laplacian of the graph of battles, which needs no product."""
        if self.battles.style is not None:
            return self._X.T @ (self._X * weights[:, None])
        (a, b), m = self._ends, self.battles.models
        met = np.bincount(a * m + b, weights, m * m).reshape(m, m)
        met = met + met.T
        return np.diag(met.sum(1)) - met


def islands(a: np.ndarray, b: np.ndarray, models: int, *, directed: bool = False) -> np.ndarray:
    """A label for each model, shared by those that battles join; both ways, if `directed`."""
    graph = sparse.coo_array((np.ones(len(a)), (a, b)), shape=(models, models))
    return connected_components(graph, directed=directed, connection="strong")[1]


def resampled_weights(
    groups: np.ndarray, count: int, rng: np.random.Generator
) -> Iterator[np.ndarray]:
    """How often each row is in each of `count` bootstrap samples of whole `groups`."""
    names, group = np.unique(groups, return_inverse=True)
    for _ in range(count):
        picks = rng.integers(len(names), size=len(names))
        yield np.bincount(picks, minlength=len(names))[group].astype(float)


def win_rates(
    battles: Battles, baseline: int, groups: np.ndarray, resamples: int, rng: np.random.Generator
) -> np.ndarray:
    """Each model's chance of beating `baseline`, in percent: rows of score, low and high."""
    return rates_under(battles, baseline, resampled_weights(groups, resamples, rng))


def rates_under(
    battles: Battles,
    baseline: int,
    samples: Iterable[np.ndarray],
    weights: np.ndarray | None = None,
) -> np.ndarray:
    """The same, with the score under `weights` and the interval over the weights in `samples`."""
    ratings, m = Ratings(battles), battles.models
    leads = [ratings.fit(baseline, sample)[:m] for sample in samples]
    draws = 100 * expit(np.array(leads))
    # A resample that loses a model says nothing of it, and so counts against both ends.
    low = np.quantile(np.nan_to_num(draws, nan=0), 0.025, axis=0)
    high = np.quantile(np.nan_to_num(draws, nan=100), 0.975, axis=0)
    return np.array([100 * expit(ratings.fit(baseline, weights)[:m]), low, high])
