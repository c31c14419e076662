"""A trial, what it returns, and a collection of finished ones."""

import hashlib
import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from icml25.data import registry


@dataclass(frozen=True)
class Outcome:
    """What a trial returns: numbers or labels for the table, and small arrays for figures."""

    metrics: Mapping[str, Any]
    arrays: Mapping[str, np.ndarray] = field(default_factory=dict)


@dataclass(frozen=True)
class Trial:
    """One call of a pure, module-level function. `data` names the registry files that it reads."""

    function: Callable[..., Outcome]
    settings: Mapping[str, Any]
    seed: int | None = None
    data: tuple[str, ...] = ()

    def __call__(self) -> Outcome:
        return self.function(**self.settings, **({} if self.seed is None else {"seed": self.seed}))

    def __str__(self) -> str:
        arguments = {**self.settings, "seed": self.seed}
        listed = ", ".join(f"{k}={v!r}" for k, v in arguments.items() if v is not None)
        return f"{self.function.__name__}({listed})"

    @property
    def identity(self) -> dict[str, Any]:
        """All that decides the outcome, apart from the code, as it reads back from JSON."""
        return {
            "experiment": self.function.__name__,
            "settings": json.loads(json.dumps(dict(self.settings), allow_nan=False)),
            "seed": self.seed,
            "datasets": {name: registry.lookup(name).sha256 for name in self.data},
        }

    @property
    def key(self) -> str:
        """The trial's name in a store."""
        digest = hashlib.sha256(json.dumps(self.identity, sort_keys=True).encode()).hexdigest()
        return f"{self.function.__name__}-{digest[:16]}"


@dataclass(frozen=True)
class Result:
    """A finished trial: what was run, what came out, and on what."""

    key: str
    experiment: str
    settings: Mapping[str, Any]
    seed: int | None
    datasets: Mapping[str, str]
    metrics: Mapping[str, Any]
    arrays: Mapping[str, np.ndarray]
    seconds: float
    hardware: str
    versions: Mapping[str, str]

    @property
    def arm(self) -> str:
        """What the trials that differ only in their seed have in common."""
        return json.dumps([self.experiment, self.settings], sort_keys=True)

    def row(self) -> dict[str, Any]:
        """The trial's row of `trials.csv`."""
        first = {"experiment": self.experiment, "seed": self.seed, "seconds": self.seconds}
        return {**first, **self.settings, **self.metrics}


@dataclass(frozen=True)
class Results:
    """Finished trials, in the study's order."""

    items: Sequence[Result]

    def __iter__(self) -> Iterator[Result]:
        return iter(self.items)

    def __len__(self) -> int:
        return len(self.items)

    def select(self, experiment: str, **settings: Any) -> "Results":
        """The trials of one experiment that have these settings."""
        return Results(
            [
                result
                for result in self
                if result.experiment == experiment
                and all(result.settings.get(name) == value for name, value in settings.items())
            ]
        )

    def one(self, experiment: str, **settings: Any) -> Result:
        """The only trial of `experiment` that has these settings."""
        if len(found := self.select(experiment, **settings)) != 1:
            raise LookupError(f"{len(found)} trials of {experiment} match {settings}, not one.")
        return found.items[0]

    def table(self) -> pd.DataFrame:
        """A row a trial: its seed, settings and metrics."""
        return pd.DataFrame([result.row() for result in self]).astype({"seed": "Int64"})

    def stack(self, name: str) -> np.ndarray:
        """The array `name` of every trial, along a new first axis."""
        return np.stack([result.arrays[name] for result in self])

    def join(self, name: str) -> np.ndarray:
        """The array `name` of every trial, end to end."""
        return np.concatenate([result.arrays[name] for result in self])
