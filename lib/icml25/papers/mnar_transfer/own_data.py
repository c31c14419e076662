"""Planning measurements of a user's own matrix, and completing it from them."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from icml25.data.checks import number, whole_number
from icml25.data.numbers import is_number
from icml25.data.tables import is_path, read_matrix
from icml25.errors import InputError, warn
from icml25.papers.mnar_transfer import method, sampling

MAX_RANK = 32
MAX_SIDE = 20_000
MAX_BUDGET = 10_000
FOLDS = 5


@dataclass(frozen=True)
class MeasurementPlan:
    """What to measure: every chosen row against every chosen column.

    Entry (i, j) is measured `rows[i] * columns[j]` times, each with fresh noise.

    Attributes:
        rows: The repeat count of each chosen row, by label.
        columns: The repeat count of each chosen column, by label.
        worst_error: The largest standard error that the plan leaves in any entry, as a multiple
            of one measurement's noise.
    """

    rows: pd.Series
    columns: pd.Series
    worst_error: float


@dataclass(frozen=True)
class Completion:
    """The result of `complete`.

    Attributes:
        estimate: Every entry of the target, the measured ones too.
        standard_errors: Each entry's standard error from measurement noise: infinite where the
            measurements do not determine it. It assumes that the source's subspaces are right.
        noise: The standard deviation of one measurement, given or estimated; NaN if unknown.
        holdout_mse: The mean squared error on measured rows and columns when they are held out in
            turn. NaN if none can be spared.
        copy_mse: The same for copying the source. Both include the measurements' own noise.
    """

    estimate: pd.DataFrame
    standard_errors: pd.DataFrame
    noise: float
    holdout_mse: float
    copy_mse: float


def plan_measurements(source: Any, rank: int, n_rows: int, n_cols: int) -> MeasurementPlan:
    """Choose the rows and columns of the target that are most worth measuring.

    Args:
        source: An array, a DataFrame or a file, with blanks where it is unknown. In a file, the
            header and the first column hold the labels. Each side is at most 20,000 long.
        rank: How many singular vectors of the source to use, at most 32.
        n_rows: The budget of rows, counting repeats: from `rank` to 10,000.
        n_cols: The budget of columns, likewise.
    """
    frame, U, V = _read_source(source, rank)
    budgets = [
        whole_number(*pair, rank, MAX_BUDGET) for pair in (("n_rows", n_rows), ("n_cols", n_cols))
    ]
    chosen, variance = [], 1.0
    for basis, labels, budget in zip((U, V), frame.axes, budgets, strict=True):
        counts = sampling.round_design(basis, sampling.g_optimal_design(basis), budget)
        variance *= sampling.prediction_variances(basis, counts).max()
        chosen.append(pd.Series(counts, index=labels, name="repeats")[counts > 0])
    return MeasurementPlan(chosen[0], chosen[1], float(np.sqrt(variance)))


def complete(
    source: Any,
    target: Any,
    rank: int,
    *,
    plan: MeasurementPlan | None = None,
    noise: float | None = None,
    ridge: float = 0.0,
) -> Completion:
    """Estimate the whole target from its measured entries and the source's subspaces.

    Args:
        source: As for `plan_measurements`.
        target: The same labels in any order, with blanks where it was not measured. Rows and
            columns with no measurement may be left out, unless it is an array.
        rank: How many singular vectors of the source to use.
        plan: The plan that was followed, if each entry of `target` is the mean of its repeats.
        noise: The standard deviation of one measurement. By default it is estimated from the
            residuals, which needs more than `rank ** 2` measured entries.
        ridge: A penalty on the squared size of the core. It steadies a fit to rows that barely
            show some direction, at the price of a bias that the standard errors leave out.
    """
    frame, U, V = _read_source(source, rank)
    ridge = number("ridge", ridge, 0, closed=True)
    values = _aligned(target, frame)
    seen = ~np.isnan(values)
    weights = seen * _repeats(plan, frame)

    gram = method.information(U, V, weights)
    inverse = method.inverse_information(gram)
    known = inverse @ gram  # projects on the part of the core that the measurements determine
    determined = round(float(np.trace(known)))
    estimate = method.fit_entries(U, V, values, weights, ridge)
    if noise is not None:
        noise = number("noise", noise, 0, closed=True)
    elif (spare := seen.sum() - determined) > 0:
        residuals = (values - (method.fit_entries(U, V, values, weights) if ridge else estimate))[
            seen
        ]
        noise = float(np.sqrt(weights[seen] @ residuals**2 / spare))
    else:
        noise = np.nan
        warn("The fit is exact, so the noise cannot be estimated. Pass noise= for standard errors.")

    damped = method.inverse_information(gram, ridge)
    variance = method.quadratic_forms(U, V, damped @ gram @ damped if ridge else inverse)
    errors = noise * np.sqrt(variance.clip(min=0))
    if determined < rank**2:
        unknown = method.quadratic_forms(U, V, np.eye(rank**2) - known)
        errors[unknown > 1e-6 * method.quadratic_forms(U, V, np.eye(rank**2))] = np.inf
        warn(
            f"The measurements determine {determined} of the core's {rank**2} numbers, and the "
            "rest are set to zero. Lower the rank, or add rows from plan_measurements."
        )

    held_out, copied = _holdout(U, V, frame.to_numpy(), values, weights, ridge, determined)
    if np.isnan(held_out):
        warn(
            "No measured row or column can be spared, so the estimate was not compared with "
            "copying the source. Measure a few more of each."
        )
    elif held_out > copied:
        warn(
            f"On held-out rows and columns, copying the source has a lower MSE ({copied:.3g}) than "
            f"this estimate ({held_out:.3g}). Try another rank, or a ridge."
        )
    labelled = (
        pd.DataFrame(x, index=frame.index, columns=frame.columns) for x in (estimate, errors)
    )
    return Completion(next(labelled), next(labelled), noise, held_out, copied)


def _read_source(source: Any, rank: int) -> tuple[pd.DataFrame, np.ndarray, np.ndarray]:
    frame = read_matrix(source, "The source")
    if is_path(source) and all(map(is_number, frame.index)) and not _counts_rows(frame.index):
        warn(
            f"{source}: its first column holds numbers, such as {frame.index[0]}, and was read as "
            "the rows' labels. If those are data, add a column of labels before them."
        )
    if max(frame.shape) > MAX_SIDE:
        raise InputError(f"The source has shape {frame.shape}; the limit is {MAX_SIDE:,} a side.")
    whole_number("rank", rank, 1, min(*frame.shape, MAX_RANK))
    values = np.nan_to_num(frame.to_numpy())
    U, V = method.subspaces(values, rank)
    strengths = np.abs(np.diag(U.T @ values @ V))
    if (actual := int(np.sum(strengths > 1e-10 * strengths[0]))) < rank:
        raise InputError(f"The source has rank {actual}, so it cannot supply {rank} directions.")
    return frame, U, V


def _counts_rows(labels: pd.Index) -> bool:
    return any(list(labels) == [str(first + i) for i in range(len(labels))] for first in (0, 1))


def _aligned(target: Any, source: pd.DataFrame) -> np.ndarray:
    """The target's values in the source's order. Labels are compared as text."""
    frame = read_matrix(target, "The target")
    if isinstance(target, np.ndarray | list | tuple):
        if frame.shape != source.shape:
            raise InputError(f"The target has shape {frame.shape}, and the source {source.shape}.")
        values = frame.to_numpy()
    else:
        values = np.full(source.shape, np.nan)
        values[np.ix_(*_places(frame.axes, source, "target"))] = frame.to_numpy()
    if np.isnan(values).all():
        raise InputError("The target has no measured entry.")
    return values


def _places(axes: list[pd.Index], source: pd.DataFrame, owner: str) -> list[np.ndarray]:
    places = []
    for labels, known, what in zip(axes, source.axes, ("row", "column"), strict=True):
        place = {str(label): i for i, label in enumerate(known)}
        if strangers := [label for label in labels if str(label) not in place]:
            raise InputError(f"The {owner} has a {what} {strangers[0]!r} that the source lacks.")
        places.append(np.array([place[str(label)] for label in labels]))
    return places


def _repeats(plan: MeasurementPlan | None, source: pd.DataFrame) -> np.ndarray:
    """How many measurements each entry is the mean of. One outside the plan counts once."""
    repeats = np.ones(source.shape)
    if plan is not None:
        places = _places([plan.rows.index, plan.columns.index], source, "plan")
        repeats[np.ix_(*places)] = np.outer(plan.rows, plan.columns)
    return repeats


def _holdout(
    U: np.ndarray,
    V: np.ndarray,
    source: np.ndarray,
    target: np.ndarray,
    weights: np.ndarray,
    ridge: float,
    determined: int,
) -> tuple[float, float]:
    """Hide whole rows, then whole columns, since that is how the unmeasured ones are missing."""
    ours, copied = [], []
    for axis in (0, 1):
        measured = np.flatnonzero(weights.any(axis=1 - axis))
        for fold in range(min(FOLDS, len(measured))):
            hidden = np.zeros(weights.shape, dtype=bool)
            np.moveaxis(hidden, axis, 0)[measured[fold::FOLDS]] = True
            gram = method.information(U, V, weights * ~hidden)
            if round(float(np.trace(method.inverse_information(gram) @ gram))) < determined:
                continue  # the rest no longer determine what the whole sample does
            judged = hidden & (weights > 0) & ~np.isnan(source)
            estimate = method.fit_entries(U, V, target, weights * ~hidden, ridge)
            ours.append((estimate - target)[judged])
            copied.append((source - target)[judged])
    if not sum(map(len, ours)):
        return np.nan, np.nan
    return float(np.mean(np.concatenate(ours) ** 2)), float(np.mean(np.concatenate(copied) ** 2))
