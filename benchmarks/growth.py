"""Each function for users' data, at a usual input and at ten times that."""

import contextlib
import ctypes
import gc
import warnings
from typing import Any

from benchmarks import inputs
from benchmarks.timing import call

TIMES = 10


def measure_growth(name: str) -> dict[str, Any]:
    """The best of two calls at the usual size, after one that compiles, and one call past it."""
    case, found = inputs.CASES[name], []
    warnings.simplefilter("ignore")  # the inputs are noise, and the functions say so
    for size, calls in ((case.usual, 3), (TIMES * case.usual, 1)):
        job, timed = case.job(size), []
        for _ in range(calls):
            with contextlib.suppress(OSError, AttributeError):  # or freed memory would hide use
                ctypes.CDLL("libc.so.6").malloc_trim(0)
            timed.append(call(job))
        best = min(timed[-2:], key=lambda each: each.seconds)
        found.append({"size": size, "seconds": best.seconds, "megabytes": best.megabytes})
    return {"name": name, "unit": case.unit, "needs": case.needs, "runs": found}


def cases() -> list[dict[str, Any]]:
    gc.freeze()  # or one sweep over all that is imported would outlast a whole call
    return [measure_growth(name) for name in inputs.CASES]
