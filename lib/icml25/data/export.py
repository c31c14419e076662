"""Writing tables that are safe to open in a spreadsheet."""

from pathlib import Path
from typing import Any

import pandas as pd

from icml25.atomic import write_atomically
from icml25.data.numbers import is_number


def write_csv(frame: pd.DataFrame, path: Path) -> None:
    """Write `frame` as UTF-8 CSV, with an apostrophe before text that would run as a formula."""
    safe = frame.apply(lambda c: c if pd.api.types.is_numeric_dtype(c) else c.map(_as_text))
    text = safe.rename(columns=_as_text).to_csv(index=False, lineterminator="\n")
    # Excel reads UTF-8 only after a byte order mark, which plain ASCII is better without.
    write_atomically(path, text.encode("ascii" if text.isascii() else "utf-8-sig"))


def with_columns(frame: pd.DataFrame, **columns: Any) -> pd.DataFrame:
    """`frame` with `columns` added. A column of the same name is kept, marked `(input)`."""
    return frame.rename(columns={name: f"{name} (input)" for name in columns}).assign(**columns)


def _as_text(cell: Any) -> Any:
    formula = isinstance(cell, str) and cell.lstrip().startswith(("=", "+", "-", "@"))
    return f"'{cell}" if formula and not is_number(cell) else cell
