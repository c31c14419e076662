"""A trial, what it returns, and a collection of finished ones."""

import hashlib
import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from icml25.data import registry

if TYPE_CHECKING:  # it would triple the time that a worker takes to start
    import pandas as pd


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

    def matches(self, experiment: str, settings: Mapping[str, Any]) -> bool:
        """Whether it is a trial of `experiment` with these settings. One that it lacks is None."""
        return self.experiment == experiment and all(
            self.settings.get(name) == value for name, value in settings.items()
        )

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
        return Results([result for result in self if result.matches(experiment, settings)])

    def one(self, experiment: str, **settings: Any) -> Result:
        """The only trial of `experiment` that has these settings."""
        if len(found := self.select(experiment, **settings)) != 1:
            raise LookupError(f"{len(found)} trials of {experiment} match {settings}, not one.")
        return found.items[0]

    def table(self) -> "pd.DataFrame":
        """A row a trial: its seed, settings and metrics."""
        import pandas as pd

        return pd.DataFrame([result.row() for result in self]).astype({"seed": "Int64"})

    def tidy(self) -> "pd.DataFrame":
        """A row a number: `experiment`, `seed`, a column for each setting, `metric` and `value`.

        A metric that is text is in `table` only. A setting that has the name of one of those four
        columns gets the prefix `setting_`.
        """
        return self._tidy.reset_index(drop=True)

    def by_seed(self, experiment: str, metric: str, /, **settings: Any) -> np.ndarray:
        """One metric of the arm that has these settings, in the order of the seeds."""
        places = [i for i, result in enumerate(self) if result.matches(experiment, settings)]
        table = self._tidy
        rows = table.loc[table.index.isin(places) & (table["metric"] == metric), ["seed", "value"]]
        if not places or len(rows) < len(places):
            raise LookupError(
                f"{len(places)} trials of {experiment} match {settings}, and {len(rows)} of them "
                f"have the number {metric!r}."
            )
        if not rows["seed"].is_unique:
            raise LookupError(f"More than one arm of {experiment} matches {settings}.")
        return rows.sort_values("seed")["value"].to_numpy(copy=True)

    @cached_property
    def _tidy(self) -> "pd.DataFrame":
        """The tidy table, indexed by each trial's place in `items`."""
        import pandas as pd

        own = ("experiment", "seed", "metric", "value")
        trials = pd.DataFrame(
            [{f"setting_{k}" if k in own else k: v for k, v in r.settings.items()} for r in self]
        )
        trials.insert(0, "experiment", [result.experiment for result in self])
        trials.insert(1, "seed", pd.array([result.seed for result in self], dtype="Int64"))
        numbers = pd.DataFrame(
            [
                (place, metric, value)
                for place, result in enumerate(self)
                for metric, value in result.metrics.items()
                if not isinstance(value, str)
            ],
            columns=["place", "metric", "value"],
        )
        return trials.join(numbers.astype({"value": float}).set_index("place"), how="inner")

    def stack(self, name: str) -> np.ndarray:
        """The array `name` of every trial, along a new first axis."""
        return np.stack([result.arrays[name] for result in self])

    def join(self, name: str) -> np.ndarray:
        """The array `name` of every trial, end to end."""
        return np.concatenate([result.arrays[name] for result in self])
