"""`icml25 record`: compute what a record lacks, or no longer holds, and leave the rest untouched.

New trials gather in the record's folder `pending`, beside the pins of the code that computed them.
That folder can be committed, and resumed on any machine where those pins hold. The old record
stays whole until the last trial is there.
"""

import shutil
from collections.abc import Container, Sequence
from dataclasses import replace

from icml25.errors import warn
from icml25.harness import commits, pins, records
from icml25.harness.pool import Resources
from icml25.harness.records import Experiments, Recorded
from icml25.harness.report import build_report, read_report, write_report
from icml25.harness.running import Run, compute_trials, tell
from icml25.harness.store import Store
from icml25.harness.study import Plan, Study
from icml25.harness.trials import Result, Results, Trial

UNCOMMITTED = "uncommitted:"  # and then the fingerprint of the source


def record(study: Study, resources: Resources) -> Run:
    """Bring the record in `results/` up to date with the full study."""
    plan, pending = study.plan("full"), records.pending_store(study)
    store = records.store_of(study) or Store(records.folder_of(study), plan.fingerprint)
    commit, draft = commits.current(), UNCOMMITTED + plan.fingerprint
    old, begun = (records.read_experiments(each, plan) for each in (store, pending))
    small = study.pin_trials()
    measured = pins.measure(
        [trial for trials in small.values() for trial in trials]
        + records.pinned_trials(old, plan)
        + records.pinned_trials(begun, plan)
    )
    old, begun = (_usable(each, plan, measured, commit) for each in (old, begun))

    experiments, under_way, missing = {}, {}, set()
    for name, trials in plan.experiments.items():
        parts = [each[name] for each in (old, begun) if name in each]
        have = {key: result for part in parts for key, result in part.results.items()}
        lacking = {trial.key for trial in trials} - have.keys()
        sources = [c for part in parts if part.results for c in part.commits]
        sources = list(dict.fromkeys(sources + [commit or draft] * bool(lacking)))
        experiments[name] = Recorded(have, sources, _pin(small[name], parts, measured))
        if lacking or name in begun:
            under_way[name] = experiments[name]
        missing |= lacking

    results = {key: r for each in experiments.values() for key, r in each.results.items()}
    if missing:
        if commit is None:
            warn(
                "The library is not at a commit, so the record cannot name one. Commit the source "
                "as it is now, and record again: that computes nothing."
            )
        _keep_only(pending, {key: r for each in begun.values() for key, r in each.results.items()})
        records.write_pins(pending.folder, under_way)

        def keep(result: Result) -> None:
            pending.save(result)
            results[result.key] = result

        work = Store(store.folder, plan.fingerprint)
        trials = [trial for key, trial in plan.trials.items() if key in missing]
        compute_trials(plan, trials, resources, keep, work)
    return _finish(plan, store, experiments, results, len(missing))


def _usable(
    experiments: Experiments, plan: Plan, measured: pins.Measured, commit: str | None
) -> Experiments:
    """Those whose pins hold, with only the plan's trials. Source since committed gets its name."""
    reasons, usable = records.broken(experiments, plan, measured), {}
    for name, recorded in experiments.items():
        own = UNCOMMITTED + plan.fingerprint
        named = [commit if commit and each == own else each for each in recorded.commits]
        if commit and any(each.startswith(UNCOMMITTED) for each in named):
            reasons.setdefault(name, "the source that computed it was never committed")
        if name in reasons:
            tell(plan, f"{name} is computed again, since {reasons[name]}")
        elif name in plan.experiments:
            listed = {key: r for key, r in recorded.results.items() if key in plan.trials}
            usable[name] = replace(recorded, results=listed, commits=named)
    return usable


def _pin(trials: Sequence[Trial], parts: list[Recorded], measured: pins.Measured) -> pins.Pin:
    """Today's pin. An entry that was taken before keeps its numbers, so they cannot creep."""
    before = [entry for part in parts for entry in part.pin]
    return [
        next((e for e in before if all(e[k] == new[k] for k in ("settings", "seed"))), new)
        for new in pins.take(trials, measured)
    ]


def _finish(
    plan: Plan, store: Store, experiments: Experiments, found: dict[str, Result], computed: int
) -> Run:
    """Move the new trials into the record, and judge its claims."""
    results, pending = (
        Results([found[key] for key in plan.trials]),
        records.pending_store(plan.study),
    )
    fresh = set(pending.stored_keys()) & plan.trials.keys()
    renewed = {found[key].experiment for key in fresh}
    if renewed:  # were this cut short, no old pin would vouch for a new trial
        before = records.read_experiments(store, plan)
        records.write_pins(store.folder, {n: e for n, e in before.items() if n not in renewed})
    stored = set(store.stored_keys())
    for result in results:
        if result.key in fresh or result.key not in stored:
            store.save(result)
    _keep_only(store, plan.trials)

    sources = {name: each.commits for name, each in experiments.items()}
    report = build_report(plan, results, store.fingerprint, computed, sources)
    old = read_report(store.folder)
    unchanged = old and not fresh and sum(old["trials"].values()) == len(results)
    write_report(
        store.folder, report | ({"trials": old["trials"]} if old and unchanged else {}), results
    )
    records.write_pins(store.folder, experiments)
    for folder in (pending.folder, store.shared.folder, store.folder / "states"):
        shutil.rmtree(folder, ignore_errors=True)
    return Run(results, report, store.folder)


def _keep_only(store: Store, keys: Container[str]) -> None:
    for key in store.stored_keys():
        if key not in keys:
            store.path(key).unlink()
