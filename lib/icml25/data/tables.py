"""The one reader of users' tables. It returns the clean file's values, or says where it cannot."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

import numpy as np
import pandas as pd

from icml25.data.grids import (
    Grid,
    as_text,
    cell_error,
    column_key,
    file_grid,
    frame_grid,
    matrix_grid,
    require_columns,
    shorten,
)
from icml25.data.numbers import decimal_marks, is_ambiguous, parse_number
from icml25.errors import InputError

Kind = Literal["text", "number", "count"]
Source: TypeAlias = pd.DataFrame | Mapping[str, Any] | str | os.PathLike[str]


@dataclass(frozen=True)
class Table:
    """Columns read from a user's table, and where each row came from."""

    name: str
    frame: pd.DataFrame
    row_names: Sequence[Any]

    def error(self, position: int, column: str, problem: str) -> InputError:
        """An error that points at one cell."""
        return cell_error(self.name, self.row_names[position], column, problem)

    def require(self, column: str, valid: Any, problem: str) -> None:
        """Raise at the first row of `column` that is not `valid`."""
        if len(wrong := np.flatnonzero(~np.asarray(valid))):
            raise self.error(wrong[0], column, problem)


def read_table(
    source: Source, columns: Mapping[str, Kind], optional: Mapping[str, Kind] | None = None
) -> Table:
    """Read `columns`, and any of `optional`, from a DataFrame, a mapping, or a CSV or xlsx file.

    Names match in any letter case. A blank number becomes NaN. Other columns are kept as they are.
    """
    grid = file_grid(source, columns) if is_path(source) else frame_grid(source)
    keys = [column_key(name) for name in grid.header]
    require_columns(grid.name, grid.header, columns)
    columns = {**columns, **(optional or {})}
    if twice := [name for name in columns if keys.count(name) > 1]:
        raise InputError(f"{grid.name} has two columns named {twice[0]!r}. Rename one.")
    numeric = {i: columns[key] for i, key in enumerate(keys) if columns.get(key, "text") != "text"}
    numbers = _numbers(grid, numeric)
    read: dict[str, Any] = {}
    for i, (name, cells) in enumerate(zip(grid.header, grid.columns, strict=True)):
        if keys[i] in columns:
            read[keys[i]] = numbers[i] if i in numbers else [as_text(cell) for cell in cells]
        elif name or any(map(as_text, cells)):
            read[name if name and name not in read else f"{name} (column {i + 1})".strip()] = cells
    index = source.index if isinstance(source, pd.DataFrame) else None
    return Table(grid.name, pd.DataFrame(read, index=index), grid.row_names)


def read_matrix(source: Any, name: str) -> pd.DataFrame:
    """Read a matrix of floats, NaN where blank, from an array, a DataFrame or a file.

    In a file, the header labels the columns and the first column labels the rows.
    """
    if is_path(source):
        grid = matrix_grid(source)
        labels = [as_text(cell) for cell in grid.columns[0]]
        if "" in labels:
            raise cell_error(grid.name, grid.row_names[labels.index("")], 1, "it has no label")
        if "" in grid.header[1:]:
            raise InputError(f"{grid.name}: column {grid.header.index('', 1) + 1} has no label.")
        first, index, header = 1, pd.Index(labels), pd.Index(grid.header[1:])
    else:
        if np.ndim(source if hasattr(source, "ndim") else np.array(source, dtype=object)) != 2:
            raise InputError(f"{name} must be a matrix: a 2-D array, a DataFrame or a path.")
        frame = pd.DataFrame(source)
        grid, first, index, header = frame_grid(frame, name), 0, frame.index, frame.columns
    for axis, what in ((index, "rows"), (header, "columns")):
        if axis.has_duplicates:
            raise InputError(f"{grid.name} has two {what} labelled {axis[axis.duplicated()][0]!r}.")
    numbers = _numbers(grid, dict.fromkeys(range(first, len(grid.header)), "number"))
    return pd.DataFrame(np.column_stack(list(numbers.values())), index=index, columns=header)


def is_path(source: Any) -> bool:
    """Whether `source` names a file."""
    return isinstance(source, str | os.PathLike)


def _numbers(grid: Grid, kinds: Mapping[int, Kind]) -> dict[int, np.ndarray]:
    """Parse the columns in `kinds`. A column that proves no decimal mark follows the others."""
    cells = {i: _tidy(grid.columns[i]) for i in kinds}
    proved = {i: set() if isinstance(c, np.ndarray) else decimal_marks(c) for i, c in cells.items()}
    shared = set().union(*proved.values())
    parsed = {}
    for i, column in cells.items():
        if isinstance(column, np.ndarray):
            values = (
                np.array([parse_number(c, ".") for c in column])
                if np.isinf(column).any()
                else column
            )
        else:
            mark = _decimal_mark(grid, i, column, proved[i] or shared)
            values = np.array([parse_number(c, mark, count=kinds[i] == "count") for c in column])
        if values.dtype == object:
            row = values.tolist().index(None)
            problem = f"{shorten(str(column[row]))} is not a finite number"
            if proved[i] == {".", ","}:
                problem += ", and the column mixes decimal points with decimal commas"
            raise cell_error(grid.name, grid.row_names[row], grid.header[i], problem)
        parsed[i] = values
    return parsed


def _decimal_mark(grid: Grid, i: int, column: list[Any], proved: set[str]) -> str:
    if len(proved) == 1:
        return next(iter(proved))
    for row, cell in enumerate(column):
        # 1.234 is a decimal, unless a semicolon or a mixed table hints at a decimal comma.
        if is_ambiguous(cell) and ("," in cell or grid.separator == ";" or proved):
            problem = (
                f"{cell!r} could be a decimal or a number of thousands. Remove thousands "
                "separators, add a decimal place, or save the file as .xlsx"
            )
            raise cell_error(grid.name, grid.row_names[row], grid.header[i], problem)
    return "."


def _tidy(column: Any) -> Any:
    """A float array if the column already holds numbers, or else a list of its cells."""
    if isinstance(column, list):
        return column
    if column.dtype.kind in "fiu":
        return column.astype(float)
    return [as_text(c) if isinstance(c, str) or pd.isna(c) is True else c for c in column]
