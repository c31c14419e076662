"""Where the book's notebooks and recorded results are, in a checkout or an installed package."""

from pathlib import Path

_PACKAGE = Path(__file__).resolve().parents[1]
_SHIPPED = _PACKAGE / "_book"

ROOT = _SHIPPED if _SHIPPED.is_dir() else _PACKAGE.parents[1]
NOTEBOOKS = ROOT / "notebooks"
RESULTS = ROOT / "results"
