"""Each function for users' data, at a usual input and at ten times that."""

import contextlib
import ctypes
import gc
import warnings
from dataclasses import replace
from typing import Any

from benchmarks import inputs
from benchmarks.timing import call

TIMES = 10
CALLS, PATIENCE = 3, 10  # at each size, or two once they have taken so many seconds


def measure_growth(name: str) -> dict[str, Any]:
    """The best call at each size. The first may compile, or be given memory that is new."""
    case, found = inputs.CASES[name], []
    warnings.simplefilter("ignore")  # the inputs are noise, and the functions say so
    for size in (case.usual, TIMES * case.usual):
        job, timed = case.job(size), []
        while len(timed) < 2 or (len(timed) < CALLS and sum(t.seconds for t in timed) < PATIENCE):
            with contextlib.suppress(OSError, AttributeError):  # or freed memory would hide use
                ctypes.CDLL("libc.so.6").malloc_trim(0)
            timed.append(replace(call(job), answer=None))
        best = min(timed[1:], key=lambda each: each.seconds)
        found.append({"size": size, "seconds": best.seconds, "megabytes": best.megabytes})
    return {"name": name, "unit": case.unit, "needs": case.needs, "runs": found}


def cases() -> list[dict[str, Any]]:
    gc.freeze()  # or one sweep over all that is imported would outlast a whole call
    return [measure_growth(name) for name in inputs.CASES]
