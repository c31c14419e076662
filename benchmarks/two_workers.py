"""A full study from an empty store, by the command, with start-up included."""

import subprocess
import sys
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.timing import Contest

SLUG = "mnar-transfer"


def icml25(*arguments: str) -> None:
    command = [sys.executable, "-m", "icml25", *arguments]
    if (done := subprocess.run(command, capture_output=True, text=True)).returncode:
        raise RuntimeError(done.stderr)


def metrics(workers: int) -> np.ndarray:
    with tempfile.TemporaryDirectory() as out:
        icml25("run", SLUG, "--profile=full", "--no-notebook", f"--{workers=}", f"--out={out}")
        table = pd.read_csv(Path(out, SLUG, "trials.csv"))
    return np.nan_to_num(table.drop(columns="seconds").select_dtypes("number").to_numpy(float))


def contests() -> Iterator[Contest]:
    icml25("fetch", SLUG)
    two, one = partial(metrics, 2), partial(metrics, 1)
    yield Contest(f"The full study of {SLUG}", two, one, 0, rounds=1, warm_up=False)
