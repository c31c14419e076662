"""A study: its profiles, the trials that each one lists, and its claims."""

import dataclasses
import json
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from icml25.data.checks import one_of, whole_number
from icml25.errors import InputError
from icml25.harness.claims import Claim
from icml25.harness.trials import Trial

MAX_SEEDS = 10_000


@dataclass(frozen=True)
class Profile:
    """One size of a study: a frozen dataclass of settings, and the number of seeds."""

    settings: Any
    seeds: int


@dataclass(frozen=True)
class Study:
    """All that the harness needs of a paper. `own_data` turns a `--data` file into a table."""

    title: str
    profiles: Mapping[str, Profile]
    trials: Callable[[Any, Sequence[int]], Iterable[Trial]]
    claims: Sequence[Claim]
    own_data: Callable[[Path], pd.DataFrame] | None = None

    @property
    def package(self) -> str:
        """The paper's package: the one that holds `trials`."""
        return self.trials.__module__.rpartition(".")[0]

    @property
    def slug(self) -> str:
        """The paper's name in commands and folders."""
        return self.package.rpartition(".")[2].replace("_", "-")

    def defaults(self, profile: str = "full") -> dict[str, Any]:
        """The settings that a user may change, and their values in `profile`."""
        one_of(f"{self.slug} profile", profile, tuple(self.profiles))
        return dataclasses.asdict(self.profiles[profile].settings)

    def plan(
        self, profile: str, seeds: int | None = None, settings: Mapping[str, Any] | None = None
    ) -> "Plan":
        """Check a request, and list its trials. Nothing is computed or written."""
        defaults = self.defaults(profile)
        changes = {}
        for name, value in (settings or {}).items():
            one_of("setting", name, tuple(defaults))
            changes[name] = _like(defaults[name], value, name)
        chosen = dataclasses.replace(self.profiles[profile].settings, **changes)
        count = self.profiles[profile].seeds if seeds is None else seeds
        seed_list = tuple(range(whole_number("seeds", count, 1, MAX_SEEDS)))
        trials = {trial.key: trial for trial in self.trials(chosen, seed_list)}
        return Plan(self, profile, chosen, seed_list, trials)


@dataclass(frozen=True)
class Plan:
    """A checked request, and its trials by key."""

    study: Study
    profile: str
    settings: Any
    seeds: tuple[int, ...]
    trials: Mapping[str, Trial]

    @property
    def is_recorded_study(self) -> bool:
        """Whether this is the full profile, unchanged."""
        full = self.study.profiles["full"]
        return self.profile == "full" and Profile(self.settings, len(self.seeds)) == full


def changed(settings: Any, *names: str) -> dict[str, Any]:
    """Those of the named settings that differ from their defaults.

    A setting that is added to a study reaches its trials this way, so stored ones keep their keys.
    """
    values = {name: getattr(settings, name) for name in names}
    return {name: value for name, value in values.items() if value != getattr(type(settings), name)}


def _like(default: Any, value: Any, name: str) -> Any:
    """`value`, which may be text from the command line, in the type of `default`."""
    if isinstance(default, tuple):
        items = value.strip("[]()").split(",") if isinstance(value, str) else value
        items = items if isinstance(items, list | tuple) else [items]
        return tuple(_like(default[0], item, name) for item in items)
    if isinstance(default, str):
        return str(value).strip()
    parsed = value
    if isinstance(value, str):
        try:
            parsed = json.loads(value.lower()) if isinstance(default, bool) else float(value)
        except ValueError:
            parsed = None
    finite = isinstance(parsed, int | float) and math.isfinite(parsed)
    same_kind = isinstance(parsed, bool) == isinstance(default, bool)
    if finite and same_kind and type(default)(parsed) == parsed:
        return type(default)(parsed)
    wanted = {bool: "true or false", int: "a whole number", float: "a number"}[type(default)]
    raise InputError(f"The setting {name} must be {wanted}, not {value!r}.")
