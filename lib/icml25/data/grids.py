"""Finding the table in a user's file: its separator or sheet, its header, and its raw cells."""

import re
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

import pandas as pd

from icml25.data.numbers import is_number
from icml25.data.sheets import MAX_CELLS, MAX_ROWS, Row, Sheet, open_sheets
from icml25.errors import InputError

HEADER_WITHIN_ROWS = 50
SUMMARY_LABEL = re.compile(r"((grand |sub)?totals?|sum|average|mean):?", re.IGNORECASE)


@dataclass(frozen=True)
class Grid:
    """A header and the columns of raw cells below it."""

    name: str
    separator: str | None
    header: list[str]
    columns: list[Any]
    row_names: Sequence[Any]


def frame_grid(source: Any, name: str = "The table") -> Grid:
    """The cells of a DataFrame, or of whatever pandas makes one from."""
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
    return Grid(name, None, [str(label) for label in frame.columns], columns, frame.index)


def file_grid(path: Any, wanted: Collection[str]) -> Grid:
    """The reading of the file, and the row in it, whose cells name the most `wanted` columns."""

    def matches(cells: list[Any]) -> tuple[int, int]:
        found = len({column_key(as_text(cell)) for cell in cells} & set(wanted))
        return found, 0 if found else len(cells)

    sheet, start = _best_header(Path(path), matches)
    rows = islice(sheet.rows(), start, None)
    header = [as_text(cell) for cell in next(rows)[1]]
    require_columns(sheet.name, header, wanted)
    return _body(sheet, header, rows)


def matrix_grid(path: Any) -> Grid:
    """The reading of the file that finds the most numbers. Its first wide row is the header."""
    heads = [(sheet, head) for sheet in open_sheets(Path(path)) if (head := _head(sheet))]
    if len(heads) > 1 and heads[0][0].separator is None:
        raise InputError(f"{path} has {len(heads)} sheets. Save the matrix in a file of its own.")
    counts = [sum(is_number(cell) for row in head for cell in row[1:50]) for _, head in heads]
    if not any(counts):
        raise InputError(f"{path} holds no matrix: it needs a header, row labels and numbers.")
    sheet, head = heads[counts.index(max(counts))]
    start = next(i for i, cells in enumerate(head) if len(cells) > 1)
    if all(map(is_number, head[start])):
        raise InputError(f"{sheet.name} starts with numbers. Add a header and a column of labels.")
    rows = islice(sheet.rows(), start, None)
    return _body(sheet, [as_text(cell) for cell in next(rows)[1]], rows)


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


def _body(sheet: Sheet, header: list[str], rows: Iterator[Row]) -> Grid:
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
    for name, column in zip(header, columns, strict=True):
        last = as_text(column[-1])
        if SUMMARY_LABEL.fullmatch(last) and sum(as_text(cell) == last for cell in column) == 1:
            problem = f"{last!r} looks like a summary row. Remove the row, or rename it"
            raise cell_error(sheet.name, numbers[-1], name, problem)
    return Grid(sheet.name, sheet.separator, header, columns, numbers)


def as_text(cell: Any) -> str:
    """A cell as stripped text; empty if it is missing."""
    if isinstance(cell, str):
        return cell.strip()
    return "" if pd.isna(cell) is True else str(cell)


def column_key(name: str) -> str:
    """A column's name, free of its letter case and spacing."""
    return re.sub(r"[\s_-]+", "_", name.strip().lstrip("#\ufeff\u200b ").casefold())


def shorten(text: str) -> str:
    """A user's text, quoted for a message."""
    return repr(text if len(text) <= 40 else text[:40] + "…")


def require_columns(name: str, header: list[str], wanted: Collection[str]) -> None:
    """Raise unless `header` has every `wanted` column."""
    if missing := [column for column in wanted if column not in map(column_key, header)]:
        found = ", ".join(map(shorten, header[:12])) + ", …" * (len(header) > 12)
        raise InputError(
            f"{name} has no column {' or '.join(map(repr, missing))}. "
            f"It needs {', '.join(wanted)}; it has {found}."
        )


def cell_error(name: str, row: Any, column: Any, problem: str) -> InputError:
    """An error that names the file, the row and the column."""
    return InputError(f"{name}, row {row}, column {column!r}: {problem}.")
