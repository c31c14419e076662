"""From a user's file to rows of cells: size limits, encodings, separators and workbooks."""

import codecs
import csv
import io
import warnings
import zipfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from icml25.errors import DataWarning, InputError

MAX_BYTES = 50 * 2**20
MAX_UNPACKED_BYTES = 200 * 2**20
MAX_ROWS = 1_000_000
MAX_CELLS = 10_000_000
SEPARATORS = ("\t", ";", ",", "|", " ")

Row = tuple[int, list[Any]]  # the row's number in the file, and its cells


@dataclass(frozen=True)
class Sheet:
    """One way to read a file: a worksheet, or its text split at one separator."""

    name: str
    separator: str | None
    cells: Callable[[], Iterator[Row]]

    def rows(self) -> Iterator[Row]:
        """The rows that hold something, with text stripped and trailing blank cells removed."""
        rows = total = 0
        for number, raw in self.cells():
            total += len(raw)
            cells = [cell.strip() if isinstance(cell, str) else cell for cell in raw]
            while cells and cells[-1] == "":
                cells.pop()
            rows += bool(cells)
            if rows > MAX_ROWS + 1 or total > MAX_CELLS:
                raise InputError(
                    f"{self.name} is too large: the limits are {MAX_ROWS:,} rows and "
                    f"{MAX_CELLS:,} cells."
                )
            if cells and cells != ["```"]:  # the fence of a table pasted from Markdown
                yield number, cells


def open_sheets(path: Path) -> list[Sheet]:
    """Every candidate reading of `path`. The caller keeps the one that has its header."""
    try:
        with path.open("rb") as file:
            content = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
    if len(content) > MAX_BYTES:
        raise InputError(f"{path} is too large: the limit is {MAX_BYTES // 2**20} MB.")
    if content.startswith(b"PK\x03\x04"):
        return _worksheets(path, content)
    if content.startswith(b"\xd0\xcf\x11\xe0"):
        raise InputError(f"{path} is an old or encrypted Excel file. Save it as .xlsx or CSV.")
    text = _decode(path, content)
    if not text.strip():
        raise InputError(f"{path} is empty.")
    return [Sheet(str(path), mark, partial(_split, path, text, mark)) for mark in SEPARATORS]


def _decode(path: Path, content: bytes) -> str:
    start = content[:400]
    if start.startswith((codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE)):
        encodings = ["utf-32"]
    elif start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        encodings = ["utf-16"]
    elif start.count(0) > len(start) / 4:
        encodings = ["utf-16-le" if start[1::2].count(0) > start[::2].count(0) else "utf-16-be"]
    else:
        encodings = ["utf-8-sig", "cp1252"]
    for encoding in encodings:
        try:
            text = content.decode(encoding)
        except UnicodeDecodeError:
            continue
        if "\0" in text:
            break
        if encoding == "cp1252":
            warnings.warn(
                f"{path} is not UTF-8, so it was read as Windows-1252. If names look wrong, "
                "save it as UTF-8.",
                DataWarning,
                stacklevel=2,
            )
        return text.removesuffix("\x1a")  # the end-of-file mark of some Windows tools
    raise InputError(f"{path} is not a table in a known encoding. Save it as UTF-8 CSV or .xlsx.")


def _split(path: Path, text: str, separator: str) -> Iterator[Row]:
    record: list[str] = []  # the lines of the row being read

    def lines() -> Iterator[str]:
        for line in io.StringIO(text, newline=None):
            record.append(line.lstrip(" ") if separator == " " else line)
            yield record[-1]

    read = partial(csv.reader, delimiter=separator, skipinitialspace=True)
    number = 1
    try:
        for cells in read(lines()):
            if len(record) > 1:  # a cell of several lines, or a stray quote that swallows rows
                next(read(record, strict=True))
            yield number, cells
            number += len(record)
            record.clear()
    except csv.Error as error:
        raise InputError(f"{path}, row {number}: {error}. Check its quotes.") from None


def _worksheets(path: Path, content: bytes) -> list[Sheet]:
    import openpyxl

    try:
        unpacked = sum(part.file_size for part in zipfile.ZipFile(io.BytesIO(content)).infolist())
        if unpacked > MAX_UNPACKED_BYTES:
            raise ValueError(f"it unpacks to over the limit of {MAX_UNPACKED_BYTES // 2**20} MB")
        values = openpyxl.load_workbook(io.BytesIO(content), read_only=True, data_only=True)
        formulas = openpyxl.load_workbook(io.BytesIO(content), read_only=True)
    except Exception as error:  # openpyxl lets zip, XML and key errors through as they come
        raise InputError(f"Cannot read {path} as an .xlsx workbook: {error}.") from None
    sheets = []
    for sheet in values.worksheets:
        if sheet.sheet_state == "visible":
            name = f"{path}, sheet {sheet.title!r}"
            sheets.append(Sheet(name, None, partial(_cells, name, sheet, formulas[sheet.title])))
    return sheets


def _cells(name: str, values: Any, formulas: Any) -> Iterator[Row]:
    # Some writers state a wrong size for the sheet, and openpyxl would stop at it.
    values.reset_dimensions()
    formulas.reset_dimensions()
    try:
        for number, (row, written) in enumerate(zip(values.rows, formulas.values, strict=True), 1):
            yield number, [_saved_value(*pair) for pair in zip(row, written, strict=True)]
    except Exception as error:
        raise InputError(f"Cannot read {name}: {error}.") from None


def _saved_value(cell: Any, formula: Any) -> Any:
    """A formula that was never calculated is kept as its text, so it cannot pass for a blank."""
    if cell.value is not None:
        return cell.value
    return "" if formula is None or cell.data_type == "str" else str(formula)
