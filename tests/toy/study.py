"""A paper for testing the harness. Files in the working folder make its trials misbehave."""

import os
import signal
import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from icml25.harness.claims import Claim, above
from icml25.harness.intervals import student
from icml25.harness.study import Profile, Study
from icml25.harness.trials import Outcome, Trial


@dataclass(frozen=True)
class Settings:
    shift: float = 1.0
    pause: float = 0.0


def draw(shift, pause, seed):
    time.sleep(pause)
    if seed >= 3:
        while Path("hang").exists():
            time.sleep(0.05)
        if Path("die").exists():
            os.kill(os.getpid(), signal.SIGKILL)
        if Path("raise").exists():
            raise ArithmeticError("the toy was told to fail")
    values = np.random.default_rng(seed).normal(size=100) + shift
    return Outcome({"mean": values.mean(), "diverged": np.inf}, {"values": values})


def trials(settings, seeds):
    return [Trial(draw, vars(settings), seed) for seed in seeds]


def positive(results, settings):
    return [above("The mean", student(results.table()["mean"]), 0)]


STUDY = Study(
    "A toy",
    {"quick": Profile(Settings(), 6), "full": Profile(Settings(shift=2.0), 5)},
    trials,
    [
        Claim(
            "T1", "The <b>mean</b> is positive.", "nowhere", None, "Above 0.", "synthetic", positive
        )
    ],
)
