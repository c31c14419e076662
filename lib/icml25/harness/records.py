"""The recorded full studies in `results/`: reading one, and whether it still holds."""

import json
from collections.abc import Callable, Container, Iterable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from icml25.atomic import write_atomically
from icml25.errors import RunError
from icml25.harness import paths, pins
from icml25.harness.report import read_report
from icml25.harness.running import Run
from icml25.harness.store import Store
from icml25.harness.study import Plan, Study
from icml25.harness.trials import Result, Results, Trial

FORMAT = 1
PINS, PENDING = "pins.json", "pending"


@dataclass(frozen=True)
class Recorded:
    """One experiment in a record: its trials by key, their commits in order, and its pin."""

    results: Mapping[str, Result]
    commits: list[str]
    pin: pins.Pin


Experiments = Mapping[str, Recorded]


def folder_of(study: Study) -> Path:
    """Where the study's record is."""
    return paths.RESULTS / study.slug


def store_of(study: Study) -> Store | None:
    """The recorded trials, if there is a record."""
    report = read_report(folder_of(study))
    return Store(folder_of(study), report["provenance"]["fingerprint"]) if report else None


def pending_store(study: Study) -> Store:
    """The trials of a recording that is not finished. Its pins, not a hash, say if they hold."""
    return Store(folder_of(study) / PENDING, PENDING)


def read_experiments(store: Store | None, plan: Plan) -> Experiments:
    """What `store` holds, under the names that `plan` gives its experiments today."""
    if store is None:
        return {}
    path = store.folder / PINS
    document: Any = json.loads(path.read_bytes()) if path.is_file() else {"format": FORMAT}
    if document["format"] > FORMAT:
        raise RunError(f"{path} has format {document['format']}. Upgrade icml25 to read it.")
    entries = document.get("experiments", {})
    found: dict[str, dict[str, Result]] = {name: {} for name in entries}
    for result in filter(None, map(store.load, store.stored_keys())):
        found.setdefault(result.experiment, {})[result.key] = result
    blank: dict[str, Any] = {"commits": [], "pin": []}
    experiments = {name: Recorded(found[name], **entries.get(name, blank)) for name in found}
    return _renamed(experiments, plan)


def write_pins(folder: Path, experiments: Experiments) -> None:
    """Write `pins.json`, with a line for each small trial."""

    def block(name: str, recorded: Recorded) -> str:
        lines = ",\n".join(f"  {json.dumps(entry, allow_nan=False)}" for entry in recorded.pin)
        commits = json.dumps(recorded.commits)
        return f' {json.dumps(name)}: {{"commits": {commits}, "pin": [\n{lines}\n ]}}'

    blocks = ",\n".join(block(*item) for item in experiments.items())
    write_atomically(folder / PINS, f'{{"format": {FORMAT}, "experiments": {{\n{blocks}\n}}}}\n')


def load_record(study: Study) -> Run:
    """The recorded study, whether or not it is stale."""
    advice = f"Run `icml25 record {study.slug}`."
    if not (report := read_report(folder_of(study))):
        raise RunError(f"{study.slug} has no record. {advice}")
    plan = study.plan("full")
    order = {key: i for i, key in enumerate(plan.trials)}
    experiments = read_experiments(store_of(study), plan).values()
    results = [result for each in experiments for result in each.results.values()]
    results.sort(key=lambda result: order.get(result.key, len(order)))
    if lost := max(sum(report["trials"].values()) - len(results), 0):
        raise RunError(f"The record of {study.slug} has lost {lost} trials. {advice}")
    return Run(Results(results), report | {"trials": {"loaded": len(results), "computed": 0}})


def pinned_trials(experiments: Experiments, plan: Plan) -> list[Trial]:
    """The small trials that tell whether these experiments still hold."""
    return [
        trial
        for name, trials in plan.experiments.items()
        if name in experiments
        for trial in pins.trials_of(experiments[name].pin, trials[0].function)
    ]


def broken(experiments: Experiments, plan: Plan, measured: pins.Measured) -> dict[str, str]:
    """Those of the plan's experiments whose pins fail, each with the reason."""
    reasons = {}
    for name, trials in plan.experiments.items():
        if recorded := experiments.get(name):
            tolerance = plan.study.pins.tolerance
            if not recorded.pin:
                reasons[name] = "it has no pin"
            elif failure := pins.failure(recorded.pin, trials[0].function, measured, tolerance):
                reasons[name] = f"its pin fails: {failure}"
    return reasons


def stale(
    study: Study, measure: Callable[[Iterable[Trial]], pins.Measured] = pins.measure
) -> dict[str, str]:
    """The experiments whose pins fail or whose settings have changed, each with the reason."""
    plan = study.plan("full")
    recorded, pending = (read_experiments(s, plan) for s in (store_of(study), pending_store(study)))
    measured = measure(pinned_trials(recorded, plan) + pinned_trials(pending, plan))
    reasons = broken(recorded, plan, measured)
    keys = {key for each in recorded.values() for key in each.results}
    under_way = pending.keys() - broken(pending, plan, measured).keys()
    for name, reason in _unrecorded(plan, keys, under_way).items():
        reasons.setdefault(name, reason)
    return reasons


def stale_settings(study: Study, record: Run) -> dict[str, str]:
    """The part of `stale` that computes nothing, for a `record` that is loaded already."""
    plan = study.plan("full")
    keys = {result.key for result in record.results}
    return _unrecorded(plan, keys, read_experiments(pending_store(study), plan))


def _unrecorded(plan: Plan, keys: Container[str], under_way: Container[str]) -> dict[str, str]:
    """The experiments that lack trials, but for those to which a recording will add them."""
    return {
        name: f"its settings changed: {new} of its trials are not recorded"
        for name, trials in plan.experiments.items()
        if name not in under_way and (new := sum(trial.key not in keys for trial in trials))
    }


def complaint(study: Study, reasons: Mapping[str, str]) -> str:
    """A sentence that names the stale experiments, and the command that renews them."""
    slug = study.slug
    return f"The record of {slug} is stale in {', '.join(reasons)}. Run `icml25 record {slug}`."


def standing(plan: Plan) -> dict[str, Result]:
    """The recorded trials that `plan` lists, of the experiments whose pins hold."""
    full = plan.study.plan("full")
    useful = {
        name: recorded
        for name, recorded in read_experiments(store_of(plan.study), full).items()
        if recorded.results.keys() & plan.trials.keys()
    }
    if not useful:
        return {}
    spoilt = broken(useful, full, pins.measure(pinned_trials(useful, full)))
    held = (useful[name] for name in useful if name in full.experiments and name not in spoilt)
    return {key: r for each in held for key, r in each.results.items() if key in plan.trials}


def _renamed(experiments: dict[str, Recorded], plan: Plan) -> Experiments:
    """An experiment that is gone has become the first new one that lists all the same trials."""

    def call(identity: Mapping[str, Any]) -> str:
        return json.dumps([identity[k] for k in ("settings", "seed", "datasets")], sort_keys=True)

    for name in [name for name in plan.experiments if name not in experiments]:
        keys = {call(trial.identity): trial.key for trial in plan.experiments[name]}
        for old in [old for old in experiments if old not in plan.experiments]:
            results = {call(vars(result)): result for result in experiments[old].results.values()}
            if results and results.keys() <= keys.keys():
                moved = {
                    keys[c]: replace(r, experiment=name, key=keys[c]) for c, r in results.items()
                }
                experiments[name] = replace(experiments.pop(old), results=moved)
                break
    return experiments
