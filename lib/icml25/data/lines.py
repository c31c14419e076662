"""Reading a small text file line by line, however it was saved."""

import codecs
import os
from pathlib import Path
from typing import Any

from icml25.errors import InputError

MAX_BYTES = 20_000_000


def read_lines(source: Any) -> tuple[Path, list[tuple[int, str]]]:
    """The path, and each line with its number. Line ends and trailing spaces are dropped."""
    if not isinstance(source, str | os.PathLike):
        raise InputError(f"Expected the path of a file, not a {type(source).__name__}.")
    path = Path(source).expanduser()
    try:
        with path.open("rb") as file:
            content = file.read(MAX_BYTES + 1)
    except (OSError, ValueError) as error:
        raise InputError(
            f"Cannot read {str(path)!r:.200}: {getattr(error, 'strerror', error)}."
        ) from None
    if len(content) > MAX_BYTES:
        raise InputError(f"{path} is over the limit of {MAX_BYTES // 10**6} MB.")
    wide = content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    text = content.decode("utf-16" if wide else "utf-8-sig", errors="replace")
    if "\0" in text:
        raise InputError(f"{path} is not plain text. Save it as UTF-8.")
    lines = text.removesuffix("\x1a").replace("\r\n", "\n").replace("\r", "\n").split("\n")
    return path, [(number, line.rstrip()) for number, line in enumerate(lines, 1)]


def line_error(name: Any, number: int, problem: str) -> InputError:
    """An error that names the file and the line."""
    return InputError(f"{name}, line {number}: {problem}")
