"""A study: its profiles, the trials that each one lists, and its claims."""

import dataclasses
import inspect
import json
import math
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain
from typing import TYPE_CHECKING, Any

from icml25.data.checks import one_of, whole_number
from icml25.errors import InputError
from icml25.harness import fingerprint
from icml25.harness.claims import Claim
from icml25.harness.trials import Trial

if TYPE_CHECKING:
    import pandas as pd

MAX_SEEDS = 10_000


@dataclass(frozen=True)
class Profile:
    """One size of a study: a frozen dataclass of settings, and the number of seeds."""

    settings: Any
    seeds: int


@dataclass(frozen=True)
class Pins:
    """How to cut each arm of the full study down to a few steps on generated data.

    `changes` has values for the trials' settings, by name or as `EXPERIMENT.NAME`. A whole number
    is the most that a setting may be, a dictionary maps old values to new ones, and anything else
    takes the setting's place. Pins run the first `seeds` seeds, and hold within `tolerance`, which
    is relative.
    """

    changes: Mapping[str, Any] = field(default_factory=dict)
    seeds: int = 1
    tolerance: float = 1e-5

    def cut(self, trial: Trial) -> Trial:
        """The small trial that stands for `trial`."""
        settings = dict(trial.settings)
        for name, old in trial.settings.items():
            new = self.changes.get(f"{trial.function.__name__}.{name}", self.changes.get(name))
            if isinstance(new, dict):
                settings[name] = new.get(old, old)
            elif new is not None:
                settings[name] = min(old, new) if type(new) is int else new
        return Trial(trial.function, settings, trial.seed)


@dataclass(frozen=True)
class Study:
    """All that the harness needs of a paper.

    `own_data` turns a `--data` file into a table. It gets each `--set` that it has a name for.
    """

    title: str
    profiles: Mapping[str, Profile]
    trials: Callable[[Any, Sequence[int]], Iterable[Trial]]
    claims: Sequence[Claim]
    own_data: Callable[..., "pd.DataFrame"] | None = None
    pins: Pins = Pins()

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
        return Plan(self, profile, chosen, seed_list, trials, self.claims, changes)

    def pin_trials(self) -> dict[str, list[Trial]]:
        """The small trials of each experiment's pin."""
        return {
            name: list({small.key: small for small in map(self.pins.cut, trials)}.values())
            for name, trials in self.plan("full", self.pins.seeds).experiments.items()
        }


@dataclass(frozen=True)
class Plan:
    """A checked request: its trials by key, the claims to judge, and the user's `changes`."""

    study: Study
    profile: str
    settings: Any
    seeds: tuple[int, ...]
    trials: Mapping[str, Trial]
    claims: Sequence[Claim]
    changes: Mapping[str, Any]

    def only(self, ids: Collection[str]) -> "Plan":
        """The part that these claims need."""
        claims = [claim for claim in self.claims if claim.id in ids]
        trials = {
            key: trial
            for key, trial in self.trials.items()
            if any(c.uses(trial.function.__name__, trial.identity["settings"]) for c in claims)
        }
        return dataclasses.replace(self, trials=trials, claims=claims)

    @cached_property
    def experiments(self) -> dict[str, list[Trial]]:
        """The trials of each experiment."""
        found: dict[str, list[Trial]] = {}
        for trial in self.trials.values():
            found.setdefault(trial.function.__name__, []).append(trial)
        return found

    @cached_property
    def modules(self) -> dict[str, str]:
        """A hash of each module that the trials run. Every part of a study gets the same."""
        whole = (self.study.trials(each.settings, [0]) for each in self.study.profiles.values())
        trials = chain(self.trials.values(), *whole)
        return fingerprint.module_hashes({trial.function.__module__ for trial in trials})

    @property
    def fingerprint(self) -> str:
        """The name under which a store keeps trials that this source computed."""
        return fingerprint.fingerprint(self.modules)

    @property
    def is_recorded_study(self) -> bool:
        """Whether this is the full profile, unchanged."""
        full = self.study.profiles["full"]
        return self.profile == "full" and Profile(self.settings, len(self.seeds)) == full


def accepted(function: Callable[..., Any], settings: Mapping[str, Any]) -> dict[str, Any]:
    """Those of the `settings` that name a parameter of `function`."""
    parameters = inspect.signature(function).parameters
    return {name: value for name, value in settings.items() if name in parameters}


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
