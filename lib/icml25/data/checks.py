"""Checks on the arguments of public functions. Each returns the clean value or names the fault."""

import math
from numbers import Integral, Real
from typing import Any

import numpy as np

from icml25.errors import InputError


def whole_number(name: str, value: Any, low: int, high: int | None = None) -> int:
    """`value` as an int from `low` to `high`, both included."""
    whole = isinstance(value, Integral) and not isinstance(value, bool)
    if not whole or int(value) < low or (high is not None and int(value) > high):
        bounds = f"of at least {low:,}" if high is None else f"from {low:,} to {high:,}"
        raise InputError(f"{name} must be a whole number {bounds}, not {value!r}.")
    return int(value)


def number(
    name: str, value: Any, low: float = -math.inf, high: float = math.inf, *, closed: bool = False
) -> float:
    """`value` as a finite float strictly between `low` and `high`; `closed` admits `low` too."""
    if isinstance(value, Real) and not isinstance(value, bool):
        clean = float(value)
        if low < clean < high or (closed and clean == low):
            return clean
    bounds = [f"{'of at least' if closed else 'above'} {low:g}"] * (low > -math.inf)
    bounds += [f"below {high:g}"] * (high < math.inf)
    wanted = f"a number {' and '.join(bounds)}" if bounds else "a finite number"
    raise InputError(f"{name} must be {wanted}, not {value!r}.")


def one_of(name: str, value: Any, choices: tuple[str, ...]) -> str:
    """`value`, if it is among `choices`."""
    if value not in choices:
        raise InputError(f"Unknown {name} {value!r}. Choose from: {', '.join(choices)}.")
    return str(value)


def positive_array(name: str, values: Any) -> np.ndarray:
    """`values` as a float array whose entries are all finite and above zero."""
    try:
        array = np.asarray(values, dtype=float)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must be numbers: {error}.") from None
    wrong = array[~(np.isfinite(array) & (array > 0))]
    if wrong.size:
        raise InputError(f"{name} must be finite and above 0, not {wrong.flat[0]:g}.")
    return array
