"""Loading pretrained models by name, with an error that says which one could not be had."""

import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from icml25.errors import RunError
from icml25.extras import needs_models


@contextlib.contextmanager
def loading(name: str) -> Iterator[Any]:
    """The `transformers` module, for a block that loads the model `name` without progress bars."""
    with needs_models(f"The model {name}"):
        import torch  # noqa: F401 (transformers imports without it, and fails later)
        import transformers

    bars = transformers.utils.logging
    shown = bars.is_progress_bar_enabled()
    bars.disable_progress_bar()
    try:
        yield transformers
    except (OSError, ValueError) as error:
        raise RunError(
            f"Could not load the model {name}. Check its name and the connection to "
            f"huggingface.co, or give the folder of a copy.\nCause: {error}"
        ) from error
    finally:
        if shown:
            bars.enable_progress_bar()


def revision(name: str) -> str:
    """The commit of the model's repository that `name` loads, or the name of its folder."""
    with loading(name) as transformers:
        return Path(transformers.utils.cached_file(name, "config.json")).parent.name
