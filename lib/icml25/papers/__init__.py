"""One package a paper. Each is found from its folder, and named by its slug."""

import importlib
import pkgutil
from typing import TYPE_CHECKING

from icml25.errors import InputError
from icml25.extras import needs_models

if TYPE_CHECKING:
    from icml25.harness.study import Study

__all__: list[str] = []


def slugs() -> list[str]:
    """The slug of every paper."""
    return sorted(m.name.replace("_", "-") for m in pkgutil.iter_modules(__path__) if m.ispkg)


def load_study(slug: str) -> "Study":
    """The `STUDY` in the paper's `study.py`."""
    if slug not in slugs():
        raise InputError(f"Unknown paper {slug!r}. Choose from: {', '.join(slugs())}.")
    with needs_models(slug):
        return importlib.import_module(f"{__name__}.{slug.replace('-', '_')}.study").STUDY
