"""`icml25 verify`: recompute one seed of every arm, and compare all of it with the record."""

import tempfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from icml25.errors import RunError
from icml25.harness import machine, records, stacking
from icml25.harness.pool import Resources
from icml25.harness.running import compute_trials
from icml25.harness.store import Store
from icml25.harness.study import Plan
from icml25.harness.trials import Result, Trial
from icml25.nn.devices import resolve_device

ROUNDING = 1e-6  # of the largest entry; arrays are often computed in single precision
NOISE_FLOOR = 1e-12  # below this, a figure is itself rounding error
OTHER_PROCESSOR = 1e-3  # relative; the least margin, which is all that a seedless arm has


def verify(plan: Plan, resources: Resources) -> str:
    """How the arms of the full `plan` match the record, or else a `RunError`."""
    study = plan.study
    recorded = {result.key: result for result in records.load_record(study).results}
    if new := {
        trial.function.__name__: "" for k, trial in plan.trials.items() if k not in recorded
    }:
        raise RunError(records.complaint(study, new))
    arms: dict[str, list[Result]] = {}
    for key in plan.trials:
        arms.setdefault(recorded[key].arm, []).append(recorded[key])

    trials = [_to_rerun(plan, seeds[0], resources.device) for seeds in arms.values()]
    before = {trial.key: seeds for trial, seeds in zip(trials, arms.values(), strict=True)}
    fresh: list[Result] = []
    with tempfile.TemporaryDirectory() as scratch:  # shared work is computed afresh too
        compute_trials(plan, trials, resources, fresh.append, Store(Path(scratch), "verify"))
    faults = [
        f"  {plan.trials[seeds[0].key]}: {'; '.join(f'{n} {how}' for n, how in found.items())}"
        for result in sorted(fresh, key=lambda result: result.key)
        if (found := mismatches(result, seeds := before[result.key]))
    ]
    same = all(result.hardware == before[result.key][0].hardware for result in fresh)
    test = "to rounding" if same else "within the seeds' spread, on another processor"
    if faults:
        opening = f"{len(faults)} of {len(arms)} arms do not match the record {test}."
        raise RunError("\n".join([opening, *faults]))
    return f"all {len(arms)} arms match the record {test}"


def _to_rerun(plan: Plan, recorded: Result, device: str) -> Trial:
    """The recorded trial. A CPU cannot retrace a GPU's stack of seeds, so it trains only one."""
    trial = plan.trials[recorded.key]
    if machine.accelerators(recorded.hardware) and resolve_device(device) == "cpu":
        return stacking.alone(trial)
    return trial


def mismatches(new: Result, seeds: Sequence[Result]) -> dict[str, str]:
    """The metrics and arrays of `new` that differ from `seeds[0]`, its record, and by how much.

    On the recording processor they must agree to rounding. Another rounds differently, which
    training magnifies, so there each may differ as much as the arm's recorded seeds do.
    """
    old, faults = seeds[0], {}
    for kind, label in (("metrics", "{}"), ("arrays", "the array {}")):
        before, after = getattr(old, kind), getattr(new, kind)
        for name in sorted(before.keys() | after.keys()):
            if name not in before or name not in after:
                faults[label.format(name)] = "is gone" if name in before else "is new"
                continue
            recorded = [getattr(s, kind)[name] for s in seeds if name in getattr(s, kind)]
            was, *others = map(np.asarray, recorded)
            now = np.asarray(after[name])
            if not (_equal(now, was) or (new.hardware != old.hardware and _near(now, was, others))):
                faults[label.format(name)] = _change(now, was)
    return faults


def _change(now: np.ndarray, was: np.ndarray) -> str:
    if now.shape != was.shape:
        return f"has the shape {now.shape}, not {was.shape}"
    if not _is_numeric(now, was):
        return "differs" if now.ndim else f"is {now}, not {was}"
    if not now.ndim:
        return f"is {now:.7g}, not {was:.7g}"
    if gaps := np.count_nonzero(_gaps(now) != _gaps(was)):
        return f"differs in {gaps} of its {was.size} entries, which are or were not finite"
    now, was = (np.where(np.isfinite(x), x.astype(float), 0) for x in (now, was))
    return f"is {np.linalg.norm(now - was):.2g} away, at a length of {np.linalg.norm(was):.2g}"


def _is_numeric(*arrays: np.ndarray) -> bool:
    return all(array.dtype.kind in "fiub" for array in arrays)


def _equal(now: np.ndarray, was: np.ndarray) -> bool:
    if not _is_numeric(now, was) or now.shape != was.shape:
        return np.array_equal(now, was)
    largest = np.abs(was[np.isfinite(was)].astype(float)).max(initial=0)
    margin = NOISE_FLOOR + ROUNDING * largest * (was.dtype.kind == "f")
    return np.allclose(now.astype(float), was.astype(float), 0, margin, equal_nan=True)


def _near(now: np.ndarray, was: np.ndarray, others: Sequence[np.ndarray]) -> bool:
    """Whether `now` is no further from `was` than the recorded seeds are from each other."""
    seeds = [was, *others]
    if not _is_numeric(now, *seeds):  # a label may change only if it does between seeds
        return any(not np.array_equal(was, other) for other in others)
    if any(seed.shape != was.shape for seed in others):  # a curve that ends when its goal is met
        return _near(_ends(now), _ends(was), [_ends(x) for x in others])
    if now.shape != was.shape:
        return False
    values = np.array(seeds, dtype=float)
    known = np.isfinite(values)
    settled = known.all(0) == known.any(0)  # finite for every seed, or for none
    if np.any(settled & (_gaps(now) != _gaps(was))):
        return False
    both = known[0] & np.isfinite(now)
    values, now = np.where(known, values, values[0])[:, both], now.astype(float)[both]
    margin = np.linalg.norm(np.ptp(values, axis=0)) + OTHER_PROCESSOR * np.linalg.norm(values[0])
    return bool(np.linalg.norm(now - values[0]) <= margin + NOISE_FLOOR)


def _gaps(array: np.ndarray) -> np.ndarray:
    """0 where an entry is finite, and another number for each of nan, inf and -inf."""
    return np.where(np.isfinite(array), 0, np.nan_to_num(array.astype(float), nan=1))


def _ends(array: np.ndarray) -> np.ndarray:
    """What can be compared between arrays of different shapes."""
    finite = array[np.isfinite(array)].astype(float)
    return np.quantile(finite, [0, 0.5, 1]) if finite.size else np.full(3, np.nan)
