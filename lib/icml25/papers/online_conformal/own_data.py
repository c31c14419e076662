"""Intervals around a user's own forecasts."""

import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from icml25.data.checks import number, one_of, whole_number
from icml25.data.export import with_columns
from icml25.data.tables import Table, read_table
from icml25.errors import DataWarning, InputError
from icml25.papers.online_conformal.method import SCHEDULES, Tracker, grid, tune
from icml25.papers.online_conformal.streaming import QuantileTracker, after

DAY_FORMATS = ("%m/%d/%Y", "%d/%m/%Y", "%Y/%m/%d")
MIN_WARMUP = 20
MAX_DEFAULT_WARMUP = 5000
LEAST_MOVE = 0.009  # of the threshold after a miss, in units; between two points of the grid


@dataclass(frozen=True)
class Intervals:
    """The result of `online_intervals`.

    Attributes:
        table: The input rows with `lower` and `upper` added, NaN where there is no interval.
        coverage: The share of outcomes after the warm-up that fell in their interval.
        settings: The settings that the warm-up chose.
        tracker: The tracker after the last row, ready for the next one.
    """

    table: pd.DataFrame
    coverage: float
    settings: dict[str, float | int | str]
    tracker: QuantileTracker

    @property
    def lower(self) -> np.ndarray:
        """The lower bound for each input row."""
        return self.table["lower"].to_numpy()

    @property
    def upper(self) -> np.ndarray:
        """The upper bound for each input row."""
        return self.table["upper"].to_numpy()


def online_intervals(
    y: Any,
    forecast: Any = None,
    alpha: float = 0.1,
    *,
    warmup: int | None = None,
    schedule: str = "fixed",
) -> Intervals:
    """Put an interval around each one-step forecast, using only the rows before it.

    The first rows tune the tracker and get no interval. A row without an outcome gets an interval
    and teaches nothing; a row without a forecast gets none. A negative threshold gives an
    interval of width zero. The result does not depend on the unit of `y`.

    Args:
        y: The outcomes, oldest first; or a DataFrame or file with the columns `y` and `forecast`.
        forecast: The forecast of each outcome, if `y` is an array.
        alpha: The share of outcomes that may fall outside.
        warmup: How many complete rows to tune on, at least 20. The default is a third of them,
            and at most 5,000.
        schedule: `"fixed"` keeps adapting; `"decaying"` settles, and suits a stable stream.
    """
    alpha = number("alpha", alpha, 0, 1)
    one_of("schedule", schedule, SCHEDULES)
    table = _read(y, forecast)
    _refuse_newest_first(table)
    outcomes, forecasts = table.frame["y"].to_numpy(), table.frame["forecast"].to_numpy()
    with np.errstate(over="ignore"):
        scores = np.abs(outcomes - forecasts)
    table.require("y", ~(scores > 1e150), "it is more than 1e150 from its forecast")
    complete = np.flatnonzero(~np.isnan(scores))
    if len(complete) <= MIN_WARMUP:
        raise InputError(
            f"{table.name} has {len(complete)} rows with both y and forecast. It needs more than "
            f"{MIN_WARMUP}, to tune on the first of them."
        )
    if warmup is None:
        warmup = min(max(len(complete) // 3, MIN_WARMUP), MAX_DEFAULT_WARMUP)
    tuning = complete[: whole_number("warmup", warmup, MIN_WARMUP, len(complete) - 1)]
    if not scores[tuning].any():
        raise InputError(
            f"{table.name}: y equals forecast in all of the first {len(tuning)} complete rows, so "
            "they give no scale for the intervals. Drop those rows, or raise warmup."
        )

    best = tune_in_any_unit(scores[tuning], alpha, schedule)
    tracker, thresholds = after(scores[complete], alpha, best)
    widths = thresholds[np.searchsorted(complete, np.arange(len(scores)))].clip(0)
    widths[: tuning[-1] + 1] = np.nan

    judged = complete[len(tuning) :]
    coverage = float(np.mean(scores[judged] <= widths[judged]))
    if coverage < 1 - alpha - max(0.02, 3 * np.sqrt(alpha * (1 - alpha) / len(judged))):
        largest = int(np.nanargmax(scores))
        warnings.warn(
            f"The intervals covered {coverage:.1%} of outcomes, short of {1 - alpha:.1%}. The "
            f"largest error is {scores[largest]:.3g}, in row {table.row_names[largest]}: blank it "
            "if it is a mistake. If the errors have grown, try a longer warm-up.",
            DataWarning,
            stacklevel=2,
        )
    bounds = with_columns(table.frame, lower=forecasts - widths, upper=forecasts + widths)
    return Intervals(bounds, coverage, tracker.settings, tracker)


def tune_in_any_unit(scores: np.ndarray, alpha: float, schedule: str) -> Tracker:
    """The paper's tuning, in units of the mean change from one score to the next.

    A step near zero can win on a calm stretch by luck and then never answer a change, so settings
    that barely move the threshold are left out.
    """
    unit = float(np.abs(np.diff(scores)).mean() or scores.mean())
    square = float(np.mean(scores**2))
    lively = [
        tracker
        for tracker in grid(schedule, unit)
        if tracker.lr * (tracker.order * square + tracker.bias**2) > LEAST_MOVE * unit
    ]
    return tune(scores, alpha, lively)


def _refuse_newest_first(table: Table) -> None:
    """In reverse order, every interval would be built from its own future."""
    for name, column in [*table.frame.items(), ("index", table.frame.index.to_series())]:
        if pd.api.types.is_numeric_dtype(column):
            continue
        sample = column.iloc[:: max(len(column) // 50, 1)].astype(str)
        days = sample.str.split(" ").str[0].str.replace(r"[.-]", "/", regex=True)
        readings = [pd.to_datetime(sample, format="ISO8601", errors="coerce", utc=True)]
        readings += [pd.to_datetime(days, format=form, errors="coerce") for form in DAY_FORMATS]
        backward = any(t.is_monotonic_decreasing and t.nunique() > 2 for t in readings)
        if backward and not any(t.is_monotonic_increasing for t in readings):
            raise InputError(f"{table.name}: the dates in {name!r} run backward. Reverse the rows.")


def _read(y: Any, forecast: Any) -> Table:
    if forecast is None:
        return read_table(y, {"y": "number", "forecast": "number"})
    columns = {"y": np.asarray(y), "forecast": np.asarray(forecast)}
    shapes = [column.shape for column in columns.values()]
    if len(shapes[0]) != 1 or shapes[0] != shapes[1]:
        raise InputError(
            f"y and forecast must be 1-D and equally long, not of shapes {shapes[0]} and "
            f"{shapes[1]}. With a table or a path, leave forecast out and write alpha=..."
        )
    index = y.index if isinstance(y, pd.Series) else None
    if index is not None and isinstance(forecast, pd.Series) and not index.equals(forecast.index):
        raise InputError("y and forecast have different indexes. Align them, or pass arrays.")
    return read_table(pd.DataFrame(columns, index=index), {"y": "number", "forecast": "number"})
