"""Numbers as people write them: decimal commas, grouped thousands, `1.3B`, `n/a`."""

import math
import re
from collections.abc import Iterable
from decimal import Decimal
from numbers import Real
from typing import Any

BLANKS = frozenset({"", "-", "–", "—", "na", "n/a", "#n/a", "nan", "null", "none"})
POWERS = {"k": 3, "m": 6, "b": 9, "bn": 9, "g": 9, "t": 12}
POWERS |= {"thousand": 3, "million": 6, "billion": 9, "trillion": 12}


def _pattern(decimal: str, other: str) -> re.Pattern[str]:
    group = f"[{other} '’\u00a0\u202f\u2009]"
    whole = rf"[1-9]\d{{0,2}}(?:{group}\d{{3}})+|[1-9]\d?(?:[{other}]\d\d)+[{other}]\d{{3}}|\d*"
    return re.compile(
        rf"([+-]?)(?=[{decimal}]?\d)({whole})(?:[{decimal}](\d*))?(e[+-]?\d{{1,3}})?\s*([a-z]*)"
    )


_PATTERNS = {".": _pattern(".", ","), ",": _pattern(",", ".")}


def parse_number(cell: Any, decimal: str, *, count: bool = False) -> float | None:
    """The value of `cell` if `decimal` is the decimal mark: NaN if blank, None if no number.

    A `count` may end in a suffix such as M or B.
    """
    if not isinstance(cell, str):
        real = isinstance(cell, Real | Decimal) and not isinstance(cell, bool)
        return float(cell) if real and not math.isinf(cell) else None
    text = cell.lower().replace("−", "-")
    if text in BLANKS:
        return math.nan
    if not (match := _PATTERNS[decimal].fullmatch(text)):
        return None
    sign, whole, fraction, exponent, suffix = match.groups("")
    if suffix and (exponent or not count or suffix not in POWERS):
        return None
    digits = whole if whole.isdigit() else re.sub(r"\D", "", whole)
    value = float(f"{sign}0{digits}.{fraction}{f'e{POWERS[suffix]}' if suffix else exponent}")
    return value if math.isfinite(value) else None


def decimal_marks(cells: Iterable[Any]) -> set[str]:
    """The decimal marks that `cells` prove: `1,5` proves a comma, and `1,500` proves nothing."""
    proved = set()
    for cell in cells:
        if isinstance(cell, str) and ("." in cell or "," in cell):
            for mark, other in (".,", ",."):
                if mark not in proved and _reads(cell, mark) and not _reads(cell, other):
                    proved.add(mark)
    return proved


def is_number(cell: Any) -> bool:
    """Whether `cell` is a number, with either decimal mark."""
    values = (parse_number(cell, mark) for mark in ".,")
    return any(value is not None and not math.isnan(value) for value in values)


def is_ambiguous(cell: Any) -> bool:
    """Whether `cell` is one number with a decimal point and another with a decimal comma."""
    marked = isinstance(cell, str) and ("." in cell or "," in cell)
    return marked and _reads(cell, ".") and _reads(cell, ",")


def _reads(cell: str, decimal: str) -> bool:
    return parse_number(cell, decimal, count=True) is not None
