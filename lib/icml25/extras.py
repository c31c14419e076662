"""Saying which extra to install when an optional package is missing."""

import contextlib
from collections.abc import Iterator

from icml25.errors import InputError

MODELS = frozenset(
    {"torch", "transformers", "safetensors", "openai"}
    | {"sklearn", "skimage", "cleanlab", "nibabel", "pycocotools", "gymnasium"}
    | {"igraph", "dimod", "dwave"}
)


@contextlib.contextmanager
def needs_models(what: str) -> Iterator[None]:
    """Turn a failed import of a package of the `models` extra into advice."""
    try:
        yield
    except ModuleNotFoundError as error:
        if (package := str(error.name).partition(".")[0]) not in MODELS:
            raise
        raise InputError(
            f"{what} needs {package}. In the project's folder, run "
            '`pip install -c constraints.txt ".[models]"`.'
        ) from None
