"""A scaling law for a user's own training runs."""

import warnings
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from icml25.data.checks import number, positive_array, whole_number
from icml25.data.export import with_columns
from icml25.data.tables import Source, Table, read_table
from icml25.errors import DataWarning, InputError
from icml25.papers.scaling_laws import method
from icml25.papers.scaling_laws.baselines import best_seen
from icml25.papers.scaling_laws.checkpoints import EARLY_TOKENS, Checkpoints, target_rows
from icml25.papers.scaling_laws.method import Law

EARLY_FRACTION = 0.1
MAX_CHECKPOINTS = 100_000
MAX_RESAMPLES = 10_000


@dataclass(frozen=True)
class Backtest:
    """How well the smaller runs predict the last 30% of the largest model's training.

    Attributes:
        parameters: The size of the model that was held out.
        error: The mean absolute relative error of their law, as a fraction.
        best_seen_error: The same for guessing the lowest loss that the smaller runs reached.
        borrowed: Whether they had under three sizes, so that their law borrowed its size term.
            The error then says little about a law that was fitted to three.
    """

    parameters: float
    error: float
    best_seen_error: float
    borrowed: bool


@dataclass(frozen=True)
class ScalingFit:
    """The result of `fit_scaling_law`.

    Attributes:
        law: The fitted law.
        table: The input rows, with `predicted` and with `used`, which says if the row was fitted.
        backtest: The backtest, or None if the smaller runs are too few to fit.
    """

    law: Law
    table: pd.DataFrame = field(repr=False)
    backtest: Backtest | None
    _train: Checkpoints = field(repr=False)
    _resamples: int = field(repr=False)
    _seed: int = field(repr=False)

    def predict(self, N: Any, D: Any) -> np.ndarray:
        """The loss of `N` parameters after `D` tokens. Both are raw counts, and broadcast."""
        return self.law(positive_array("N", N), positive_array("D", D))

    def interval(self, N: Any, D: Any, level: float = 0.95) -> tuple[np.ndarray, np.ndarray]:
        """Bounds on `predict`, from refitting to resampled runs. It needs four runs in three sizes.

        They show how much the law depends on which runs were made. They leave out the new run's
        own luck, and any error in the form of the law.
        """
        tail = (1 - number("level", level, 0, 1)) / 2
        N, D = positive_array("N", N), positive_array("D", D)
        low, high = np.quantile([law(N, D) for law in self._laws], [tail, 1 - tail], axis=0)
        return low, high

    def compute_optimal(self, flops: Any) -> pd.DataFrame:
        """The best `parameters` and `tokens`, and their `loss`, for each `flops` = 6 N D."""
        budgets = positive_array("flops", flops).ravel()
        if self.law.A == 0 or self.law.B == 0:
            raise InputError(
                f"In these runs the loss does not fall with {'tokens' if self.law.A else 'size'}, "
                "so there is no best split of compute. Add runs that vary it."
            )
        N = method.optimal_size(self.law, budgets)
        D = budgets / (6 * N)
        return pd.DataFrame(
            {"flops": budgets, "parameters": N, "tokens": D, "loss": self.law(N, D)}
        )

    @cached_property
    def _laws(self) -> list[Law]:
        train = self._train
        if (runs := len(np.unique(train.run))) < 4 or len(train.sizes) < 3:
            raise InputError(
                f"An interval needs at least 4 runs in 3 sizes, and the fit has {runs} in "
                f"{len(train.sizes)}."
            )
        rng = np.random.default_rng(self._seed)
        return method.resample_laws(train, self.law, train.run, self._resamples, rng)


def fit_scaling_law(
    table: Source,
    min_tokens: float | None = None,
    *,
    min_fraction: float | None = None,
    resamples: int = 200,
    seed: int = 0,
) -> ScalingFit:
    """Fit a scaling law to checkpoints, and backtest it on the largest model.

    Early checkpoints are left out: by default those in the first 10B tokens or the first tenth of
    their run, whichever is less. With fewer than three sizes the size term is borrowed, and with
    one token count the token term is dropped; each gives a `DataWarning`.

    Args:
        table: A DataFrame or file with the columns `run`, `parameters`, `tokens` and `loss`, and
            at most 100,000 rows. Counts may be written as `1.3B` or `2e10`. A row with no loss is
            predicted but not fitted.
        min_tokens: Fit only checkpoints with more tokens than this.
        min_fraction: Fit only checkpoints past this share of their run.
        resamples: How many refits `ScalingFit.interval` uses.
        seed: The seed of the resampling.
    """
    resamples = whole_number("resamples", resamples, 20, MAX_RESAMPLES)
    seed = whole_number("seed", seed, 0)
    read, rows = _read(table)
    scored = ~np.isnan(rows.loss) & (rows.D > 0)
    used = scored.copy()
    used[scored] = (
        _past_the_start(rows[scored], min_tokens, min_fraction) if scored.any() else False
    )
    train = rows[used]
    if _points(train) < _unknowns(train):
        raise InputError(
            f"{read.name} leaves {_points(train)} distinct checkpoints with a loss after the early "
            f"ones are dropped, and the law needs {_unknowns(train)}. Add rows, or lower "
            "min_tokens or min_fraction."
        )
    law = _fit(train)
    for message in _cautions(train, law):
        warnings.warn(message, DataWarning, stacklevel=2)

    backtest, smaller = None, train[train.N.max() > train.N]
    if _points(smaller) >= _unknowns(smaller):
        target = train[target_rows(train)]
        fitted, naive = (
            method.are(guess(target.N, target.D), target.loss)
            for guess in (_fit(smaller), best_seen(smaller))
        )
        backtest = Backtest(float(target.N[0]), fitted, naive, borrowed=len(smaller.sizes) < 3)
    predicted = law(rows.N, np.where(rows.D > 0, rows.D, np.nan))
    frame = with_columns(read.frame, predicted=predicted, used=used)
    return ScalingFit(law, frame, backtest, train, resamples, seed)


def _read(source: Source) -> tuple[Table, Checkpoints]:
    table = read_table(
        source, {"run": "text", "parameters": "count", "tokens": "count", "loss": "number"}
    )
    frame = table.frame
    if len(frame) > MAX_CHECKPOINTS:
        raise InputError(f"{table.name} is past the limit of {MAX_CHECKPOINTS:,} rows. Thin it.")
    N, D, loss = (frame[name].to_numpy() for name in ("parameters", "tokens", "loss"))
    table.require("run", frame["run"] != "", "it is blank")
    table.require("parameters", (N >= 1) & (N < 1e30), "it must be a count, such as 125M or 1.3e9")
    countable = (D == 0) | ((D >= 1) & (D < 1e30))
    table.require("tokens", countable, "it must be a count, such as 300B or 2e10")
    table.require("loss", ~((loss <= 0) | (loss > 1e30)), "it must be above 0 and below 1e30")
    run = pd.factorize(frame["run"], sort=True)[0]
    first = np.unique(run, return_index=True)[1]
    table.require("parameters", np.equal(N, N[first][run]), "it differs from its run's first row")
    return table, Checkpoints(N, D, loss, run)


def _past_the_start(rows: Checkpoints, tokens: float | None, fraction: float | None) -> np.ndarray:
    if tokens is None and fraction is None:
        return (rows.D > EARLY_TOKENS) | (rows.progress() > EARLY_FRACTION)
    tokens = number("min_tokens", tokens or 0, 0, closed=True)
    fraction = number("min_fraction", fraction or 0, 0, 1, closed=True)
    return (tokens < rows.D) & (fraction < rows.progress())


def _fit(train: Checkpoints) -> Law:
    return method.fit_law(train) if len(train.sizes) >= 3 else method.fit_one_model(train)


def _points(train: Checkpoints) -> int:
    return len(np.unique(np.column_stack([train.N, train.D]), axis=0))


def _unknowns(train: Checkpoints) -> int:
    return 5 if len(train.sizes) >= 3 and method.has_token_range(train) else 3


def _cautions(train: Checkpoints, law: Law) -> list[str]:
    cautions = []
    if len(train.sizes) < 3:
        cautions.append(
            "There are fewer than three sizes, which cannot fix a size term. It is borrowed from "
            "other language models, and assumes raw parameter counts and a loss in nats per token."
        )
    elif law.A == 0:
        cautions.append("The loss does not fall with size in these runs, so the law ignores it.")
    if not method.has_token_range(train):
        cautions.append(
            "All checkpoints have about one token count, so the law has no token term and holds "
            "only at that count."
        )
    elif len(train.sizes) >= 3 and np.ptp(np.log(train.D / train.N)) < np.log(method.ONE_BUDGET):
        cautions.append(
            "Tokens are proportional to size in every row, so the two terms cannot be told apart. "
            "The law holds only at that ratio, and its compute-optimal sizes mean nothing."
        )
    if train.N.max() < 1000 or train.D.max() < 1000:
        cautions.append("Parameters and tokens look too few to be raw counts. Write 125M, not 125.")
    return cautions
