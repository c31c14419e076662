"""The one reader of users' tables. It returns the clean file's values, or says where it cannot."""

import os
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any, Literal, TypeAlias

import numpy as np
import pandas as pd

from icml25.data.numbers import decimal_marks, is_ambiguous, parse_number
from icml25.data.sheets import MAX_CELLS, MAX_ROWS, Row, Sheet, open_sheets
from icml25.errors import InputError

HEADER_WITHIN_ROWS = 50
SUMMARY_LABEL = re.compile(r"((grand |sub)?totals?|sum|average|mean):?", re.IGNORECASE)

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
        return _cell_error(self.name, self.row_names[position], column, problem)

    def require(self, column: str, valid: Any, problem: str) -> None:
        """Raise at the first row of `column` that is not `valid`."""
        if len(wrong := np.flatnonzero(~np.asarray(valid))):
            raise self.error(wrong[0], column, problem)


@dataclass(frozen=True)
class _Grid:
    """A header and the columns of raw cells below it."""

    name: str
    separator: str | None
    header: list[str]
    columns: list[Any]
    row_names: Sequence[Any]


def read_table(source: Source, columns: Mapping[str, Kind]) -> Table:
    """Read `columns` from a DataFrame, a mapping of columns, or a CSV or xlsx file.

    Names match in any letter case. A blank number becomes NaN. Other columns are kept as they are.
    """
    grid = _file_grid(source, columns) if is_path(source) else _frame_grid(source)
    keys = [_key(name) for name in grid.header]
    if missing := [name for name in columns if name not in keys]:
        raise InputError(_missing_message(grid.name, missing, list(columns), grid.header))
    if twice := [name for name in columns if keys.count(name) > 1]:
        raise InputError(f"{grid.name} has two columns named {twice[0]!r}. Rename one.")
    numeric = {i: columns[key] for i, key in enumerate(keys) if columns.get(key, "text") != "text"}
    numbers = _numbers(grid, numeric)
    read: dict[str, Any] = {}
    for i, (name, cells) in enumerate(zip(grid.header, grid.columns, strict=True)):
        if keys[i] in columns:
            read[keys[i]] = numbers[i] if i in numbers else [_text(cell) for cell in cells]
        elif name or any(map(_text, cells)):
            read[name if name and name not in read else f"{name} (column {i + 1})".strip()] = cells
    index = source.index if isinstance(source, pd.DataFrame) else None
    return Table(grid.name, pd.DataFrame(read, index=index), grid.row_names)


def read_matrix(source: Any, name: str) -> pd.DataFrame:
    """Read a matrix of floats, NaN where blank, from an array, a DataFrame or a file.

    In a file, the header labels the columns and the first column labels the rows.
    """
    if is_path(source):
        grid = _matrix_grid(source)
        labels = [_text(cell) for cell in grid.columns[0]]
        if "" in labels:
            raise _cell_error(grid.name, grid.row_names[labels.index("")], 1, "it has no label")
        if "" in grid.header[1:]:
            raise InputError(f"{grid.name}: column {grid.header.index('', 1) + 1} has no label.")
        first, index, header = 1, pd.Index(labels), pd.Index(grid.header[1:])
    else:
        if np.ndim(source if hasattr(source, "ndim") else np.array(source, dtype=object)) != 2:
            raise InputError(f"{name} must be a matrix: a 2-D array, a DataFrame or a path.")
        frame = pd.DataFrame(source)
        grid, first, index, header = _frame_grid(frame, name), 0, frame.index, frame.columns
    for axis, what in ((index, "rows"), (header, "columns")):
        if axis.has_duplicates:
            raise InputError(f"{grid.name} has two {what} labelled {axis[axis.duplicated()][0]!r}.")
    numbers = _numbers(grid, dict.fromkeys(range(first, len(grid.header)), "number"))
    return pd.DataFrame(np.column_stack(list(numbers.values())), index=index, columns=header)


def is_path(source: Any) -> bool:
    """Whether `source` names a file."""
    return isinstance(source, str | os.PathLike)


def _frame_grid(source: Any, name: str = "The table") -> _Grid:
    try:
        frame = pd.DataFrame(source)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must be a DataFrame, columns or a path: {error}.") from None
    if frame.empty:
        raise InputError(f"{name} is empty.")
    if len(frame) > MAX_ROWS or frame.size > MAX_CELLS:
        raise InputError(
            f"{name} is too large: the limits are {MAX_ROWS:,} rows and {MAX_CELLS:,} cells."
        )
    columns = [frame.iloc[:, i].to_numpy() for i in range(frame.shape[1])]
    return _Grid(name, None, [str(label) for label in frame.columns], columns, frame.index)


def _file_grid(path: Any, wanted: Mapping[str, Kind]) -> _Grid:
    """The reading of the file, and the row in it, whose cells name the most `wanted` columns."""

    def matches(cells: list[Any]) -> tuple[int, int]:
        found = len({_key(_text(cell)) for cell in cells} & set(wanted))
        return found, 0 if found else len(cells)

    sheet, start = _best_header(Path(path), matches)
    rows = islice(sheet.rows(), start, None)
    header = [_text(cell) for cell in next(rows)[1]]
    if missing := [name for name in wanted if name not in map(_key, header)]:
        raise InputError(_missing_message(sheet.name, missing, list(wanted), header))
    grid = _body(sheet, header, rows)
    for name, cells in zip(grid.header, grid.columns, strict=True):
        last = _text(cells[-1])
        if SUMMARY_LABEL.fullmatch(last) and sum(_text(cell) == last for cell in cells) == 1:
            problem = f"{last!r} looks like a summary row. Remove the row, or rename it"
            raise _cell_error(grid.name, grid.row_names[-1], name, problem)
    return grid


def _matrix_grid(path: Any) -> _Grid:
    """A matrix has no names to look for, so its header is the first of its widest rows."""
    sheets = [sheet for sheet in open_sheets(Path(path)) if _head(sheet)]
    if sheets and sheets[0].separator is None and len(sheets) > 1:
        raise InputError(f"{path} has {len(sheets)} sheets. Save the matrix in a file of its own.")
    readings = []
    for sheet in sheets:
        widths = [len(cells) for cells in _head(sheet)]
        start = widths.index(max(widths))
        if max(widths) > 1:
            # Rows of one cell may stand above the header. A wider row there is a header that
            # is too short, or a sign of the wrong separator.
            clean = all(width == 1 for width in widths[:start])
            readings.append((clean and start < len(widths) - 1, sheet))
    if not readings:
        raise InputError(f"{path} holds no matrix: it needs a header and a column of row labels.")
    sheet = max(readings, key=lambda reading: reading[0])[1]
    start = next(i for i, cells in enumerate(_head(sheet)) if len(cells) > 1)
    rows = islice(sheet.rows(), start, None)
    return _body(sheet, [_text(cell) for cell in next(rows)[1]], rows)


def _head(sheet: Sheet) -> list[list[Any]]:
    """The first rows. A reading that breaks after some rows raises again if it is chosen."""
    head: list[list[Any]] = []
    try:
        for _, cells in islice(sheet.rows(), HEADER_WITHIN_ROWS):
            head.append(cells)
    except InputError:
        if sheet.separator is None and not head:
            raise
    return head


def _best_header(path: Path, score: Callable[[list[Any]], tuple[int, int]]) -> tuple[Sheet, int]:
    candidates = [
        (score(cells), sheet, i)
        for sheet in open_sheets(path)
        for i, cells in enumerate(_head(sheet))
    ]
    if not candidates:
        raise InputError(f"{path} has no header row.")
    best = max(points for points, _, _ in candidates)
    winners = [(sheet, i) for points, sheet, i in candidates if points == best]
    names = list(dict.fromkeys(sheet.name for sheet, _ in winners))
    if len(names) > 1 and best[0]:
        raise InputError(f"Both {names[0]} and {names[1]} have the columns. Keep one sheet.")
    return winners[0]


def _body(sheet: Sheet, header: list[str], rows: Iterator[Row]) -> _Grid:
    numbers: list[int] = []
    columns: list[list[Any]] = [[] for _ in header]
    for number, cells in rows:
        if len(cells) > len(header):
            raise InputError(
                f"{sheet.name}, row {number}: {len(cells)} cells under a header of "
                f"{len(header)}. Name every column, and quote a value that holds the separator."
            )
        if (len(numbers) + 1) * len(header) > MAX_CELLS:
            raise InputError(f"{sheet.name} is too large: the limit is {MAX_CELLS:,} cells.")
        numbers.append(number)
        for column, cell in zip(columns, cells + [""] * (len(header) - len(cells)), strict=True):
            column.append(cell)
    if not numbers:
        raise InputError(f"{sheet.name} has a header but no rows.")
    return _Grid(sheet.name, sheet.separator, header, columns, numbers)


def _numbers(grid: _Grid, kinds: Mapping[int, Kind]) -> dict[int, np.ndarray]:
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
            problem = f"{_shorten(str(column[row]))} is not a finite number"
            if proved[i] == {".", ","}:
                problem += ", and the column mixes decimal points with decimal commas"
            raise _cell_error(grid.name, grid.row_names[row], grid.header[i], problem)
        parsed[i] = values
    return parsed


def _decimal_mark(grid: _Grid, i: int, column: list[Any], proved: set[str]) -> str:
    if len(proved) == 1:
        return next(iter(proved))
    for row, cell in enumerate(column):
        # 1.234 is a decimal, unless a semicolon or a mixed table hints at a decimal comma.
        if is_ambiguous(cell) and ("," in cell or grid.separator == ";" or proved):
            problem = (
                f"{cell!r} could be a decimal or a number of thousands. Remove thousands "
                "separators, add a decimal place, or save the file as .xlsx"
            )
            raise _cell_error(grid.name, grid.row_names[row], grid.header[i], problem)
    return "."


def _tidy(column: Any) -> Any:
    """A float array if the column already holds numbers, or else a list of its cells."""
    if isinstance(column, list):
        return column
    if column.dtype.kind in "fiu":
        return column.astype(float)
    return [_text(c) if isinstance(c, str) or pd.isna(c) is True else c for c in column]


def _text(cell: Any) -> str:
    if isinstance(cell, str):
        return cell.strip()
    return "" if pd.isna(cell) is True else str(cell)


def _key(name: str) -> str:
    return re.sub(r"[\s_-]+", "_", name.strip().lstrip("#\ufeff\u200b ").casefold())


def _shorten(text: str) -> str:
    return repr(text if len(text) <= 40 else text[:40] + "…")


def _missing_message(name: str, missing: list[str], wanted: list[str], header: list[str]) -> str:
    found = ", ".join(_shorten(label) for label in header[:12]) + ", …" * (len(header) > 12)
    return (
        f"{name} has no column {' or '.join(map(repr, missing))}. "
        f"It needs {', '.join(wanted)}; it has {found}."
    )


def _cell_error(name: str, row: Any, column: Any, problem: str) -> InputError:
    return InputError(f"{name}, row {row}, column {column!r}: {problem}.")
