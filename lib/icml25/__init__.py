"""The library behind *ICML 2025, Reproduced*. Each paper's methods are in `icml25.papers`."""

from icml25.errors import DataWarning, InputError, RunError

__all__ = ["DataWarning", "InputError", "RunError"]
