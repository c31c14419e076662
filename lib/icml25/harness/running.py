"""Running a study: load the trials that the store has, compute the rest, and judge the claims."""

import contextlib
import tempfile
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from icml25.data import registry
from icml25.errors import InputError
from icml25.harness import cluster, paths, sharing
from icml25.harness.fingerprint import fingerprint
from icml25.harness.pool import Resources, run_trials
from icml25.harness.report import Report, build_report, write_report
from icml25.harness.store import Store
from icml25.harness.study import Plan
from icml25.harness.trials import Result, Results, Trial


@dataclass(frozen=True)
class Run:
    """A finished study. `folder` is where it was written; the record, read in place, has none."""

    results: Results
    report: Report
    folder: Path | None = None

    @property
    def counts(self) -> str:
        """How many trials were loaded, and how many computed."""
        return "{loaded} trials loaded, {computed} computed".format(**self.report["trials"])


def check_output(out: Path) -> None:
    """Refuse an output folder that cannot be written, or that holds the records."""
    if out.resolve().is_relative_to(paths.RESULTS.resolve()):
        raise InputError(f"Only `icml25 record` writes to {paths.RESULTS}. Choose another folder.")
    try:
        nearest = next(folder for folder in (out, *out.absolute().parents) if folder.exists())
        tempfile.TemporaryFile(dir=nearest).close()
    except OSError as error:
        raise InputError(f"Cannot write to {out}: {error.strerror}.") from None


def run_study(plan: Plan, out: Path, resources: Resources, reuse: Path | None = None) -> Run:
    """Run `plan` on the store `out`, and write its report. `reuse` is a second store, only read."""
    check_output(out)
    store = Store(out / plan.study.slug, fingerprint(plan.study.package))
    spare = Store(reuse / plan.study.slug, store.fingerprint) if reuse else None
    results, computed = fill_store(plan, store, resources, spare)
    report = build_report(plan, results, store.fingerprint, computed)
    write_report(store.folder, report, results)
    return Run(results, report, store.folder)


def fill_store(
    plan: Plan, store: Store, resources: Resources, spare: Store | None = None
) -> tuple[Results, int]:
    """The results of all the plan's trials, and how many of them had to be computed."""
    found = {}
    for key in plan.trials:
        if result := store.load(key) or (spare and spare.load(key)):
            found[key] = result

    def keep(result: Result) -> None:
        store.save(result)
        found[result.key] = result

    missing = [trial for key, trial in plan.trials.items() if key not in found]
    compute_trials(plan.study.slug, missing, resources, keep, sharing.beside(store))
    return Results([found[key] for key in plan.trials]), len(missing)


def compute_trials(
    label: str,
    trials: Sequence[Trial],
    resources: Resources,
    keep: Callable[[Result], None],
    shared: Store,
) -> None:
    """Fetch the data that `trials` read, then compute them behind a progress bar."""
    if not trials:
        return
    for name in dict.fromkeys(name for trial in trials for name in trial.data):
        registry.fetch(name)
    with _progress(label, len(trials)) as advance:

        def finished(result: Result) -> None:
            keep(result)
            advance()

        if resources.scheduler is None:
            run_trials(trials, resources, finished, sharing.environment(shared))
        else:
            cluster.run_trials(trials, resources.scheduler, resources.device, finished)


@contextlib.contextmanager
def _progress(label: str, total: int) -> Iterator[Callable[[], None]]:
    """A bar on a terminal; a line at each tenth in a log or a notebook."""
    from rich import progress
    from rich.console import Console

    console = Console(stderr=True, force_jupyter=False)
    columns = (
        progress.TextColumn(label),
        progress.BarColumn(),
        progress.MofNCompleteColumn(),
        progress.TimeElapsedColumn(),
    )
    live = console.file.isatty()
    with progress.Progress(*columns, console=console, transient=True, disable=not live) as bar:
        task = bar.add_task(label, total=total)

        def advance() -> None:
            bar.advance(task)
            done = int(bar.tasks[task].completed)
            if not live and 10 * done // total > 10 * (done - 1) // total:
                print(f"{label}: {done}/{total} trials", file=console.file, flush=True)

        yield advance
