"""The `icml25` command. Its imports wait until a command runs, so that `--help` is instant."""

import atexit
import gc
import io
import json
import signal
import sys
import traceback
import warnings
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from icml25 import papers
from icml25.errors import InputError, RunError

if TYPE_CHECKING:
    from concurrent.futures import Future

    from icml25.harness.running import Run
    from icml25.harness.study import Study

app = typer.Typer(
    help="Rerun the studies of ICML 2025, Reproduced.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

Slugs = Annotated[
    list[str] | None, typer.Argument(metavar="SLUG...", help="Papers, as `icml25 list` names them.")
]
Every = Annotated[bool, typer.Option("--all", help="Every paper.")]
Workers = Annotated[
    int | None, typer.Option(metavar="N", help="Worker processes. Default and most: one a core.")
]
Device = Annotated[str, typer.Option(metavar="D", help="auto, cpu, cuda or mps.")]
NoNotebook = Annotated[
    bool, typer.Option("--no-notebook", help="Run the study alone; needs no Jupyter.")
]
Claims = Annotated[
    list[str] | None,
    typer.Option("--claim", metavar="ID", help="Only the trials that this claim needs."),
]


@app.command("list")
def list_papers(
    as_json: Annotated[bool, typer.Option("--json", help="Print a JSON list.")] = False,
) -> None:
    """List the papers, with their profiles, settings and claims, and each claim's recorded cost."""
    from icml25.nn.progress import duration

    entries = [_describe(slug) for slug in papers.slugs()]
    if as_json:
        print(json.dumps(entries, indent=1))
        return
    for entry in entries:
        print(f"{entry['slug']:<18}{entry.get('title') or entry['unavailable']}")
        for key in ("profiles", "settings") if "title" in entry else ():
            print(f"{'':<18}{key}: {', '.join(entry[key])}")
        for claim, seconds in entry.get("costs", {}).items():
            gpu = entry["accelerators"].get(claim)
            where = f"summed over workers that shared a GPU ({gpu})" if gpu else "on one core"
            cost = "not recorded" if seconds is None else f"{duration(seconds)} {where}"
            print(f"{'':<18}{claim:<5}{cost}{', the headline' * (claim == entry['headline'])}")


@app.command()
def run(
    slugs: Slugs = None,
    every: Every = False,
    claims: Claims = None,
    profile: Annotated[str, typer.Option(metavar="P", help="quick, full or large.")] = "quick",
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="The store. Default: runs/PROFILE.")
    ] = None,
    seeds: Annotated[int | None, typer.Option(metavar="N", help="Use seeds 0 to N-1.")] = None,
    settings: Annotated[
        list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="Change a setting.")
    ] = None,
    data: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Also run the method on your own table.")
    ] = None,
    workers: Workers = None,
    device: Device = "auto",
    scheduler: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="Run the trials on this Dask cluster.")
    ] = None,
    no_notebook: NoNotebook = False,
) -> None:
    """Run studies and their chapters, computing only the trials that the store lacks."""
    from icml25.harness import batch, pages
    from icml25.harness.pool import Resources

    studies = _studies(slugs, every, claims)
    if every:  # a profile that no paper has is refused below
        studies = [study for study in studies if profile in study.profiles] or studies
    if data and (others := [study.slug for study in studies if not study.own_data]):
        readers = ", ".join(
            e["slug"] for e in map(_describe, papers.slugs()) if e.get("reads_data")
        )
        raise InputError(f"{others[0]} does not read --data. Choose from: {readers}.")
    out = (out or Path("runs", profile)).expanduser()
    changes = batch.parse_settings(settings or [])
    resources = Resources(workers, device, scheduler)
    notebook = not (no_notebook or claims)  # a chapter needs the whole study
    request = batch.Request(profile, out, seeds, changes, data, resources, notebook, claims or ())
    jobs = {job.plan.study.slug: job for job in batch.prepare(studies, request)}
    chapters: dict[str, Future[str]] = {}

    def perform(job: batch.Job) -> str:
        finished, chapter = batch.perform(job, shared, beside)
        if chapter:
            chapters[job.plan.study.slug] = chapter
        return _summary(finished)

    with batch.chapter_pool(list(jobs.values())) as beside:
        with batch.trial_resources(list(jobs.values())) as shared:
            failures = _each(jobs, perform)
        failures |= _each(chapters, lambda chapter: chapter.result())
    print(f"Open {pages.write_index(out, failures)}")
    raise typer.Exit(1 if failures else 0)


@app.command()
def record(
    slugs: Slugs = None,
    every: Every = False,
    workers: Workers = None,
    device: Device = "auto",
    no_notebook: NoNotebook = False,
) -> None:
    """Renew the stale experiments in results/, and refresh the notebooks' outputs."""
    from icml25.harness import notebooks, recording
    from icml25.harness.pool import Resources

    resources = Resources(workers, device)

    def record_one(study: "Study") -> str:
        recorded = recording.record(study, resources)
        if not no_notebook:
            notebooks.refresh_outputs(study.slug)
        return _summary(recorded)

    if not no_notebook:
        notebooks.check_installed()
    _for_studies(slugs, every, record_one)


@app.command()
def check(slugs: Slugs = None, every: Every = False) -> None:
    """Recompute the pins, which takes seconds, and say which recorded experiments are stale."""
    from icml25.harness import records

    def check_one(study: "Study") -> str:
        if stale := records.stale(study):
            reasons = (f"  {name}: {reason}." for name, reason in stale.items())
            raise RunError("\n".join([records.complaint(study, stale), *reasons]))
        unfinished = records.pending_store(study).folder.exists()
        return "the record stands" + ", and a recording is under way" * unfinished

    _for_studies(slugs, every, check_one)


@app.command()
def verify(
    slugs: Slugs = None, every: Every = False, claims: Claims = None, workers: Workers = None
) -> None:
    """Recompute one seed of every arm, and compare it with the record. Nothing is written."""
    from icml25.harness import audit, batch
    from icml25.harness.pool import Resources

    resources = Resources(workers)
    studies = _studies(slugs, every, claims)
    plans = {study.slug: batch.narrowed(study.plan("full"), claims or ()) for study in studies}
    raise typer.Exit(1 if _each(plans, lambda plan: audit.verify(plan, resources)) else 0)


@app.command()
def fetch(slugs: Slugs = None, every: Every = False) -> None:
    """Download and check the data of full studies."""
    from icml25.data import registry

    def fetch_one(study: "Study") -> str:
        names = {name for trial in study.plan("full").trials.values() for name in trial.data}
        return f"{len([registry.fetch(name) for name in sorted(names)])} files are ready"

    _for_studies(slugs, every, fetch_one)


def main() -> None:
    """Run the command. Exit 0 if everything ran, 1 if something failed, 2 for bad input."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # clean up as for Ctrl-C
    atexit.register(gc.freeze)  # the last collection takes a second once PyTorch is loaded
    warnings.showwarning = lambda message, *_, **__: _complain(f"Warning: {message}")
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="replace", line_buffering=True)
    try:
        app(prog_name="icml25")
    except (InputError, RunError, OSError) as error:
        _complain(f"Error: {error}")
        sys.exit(2 if isinstance(error, InputError) else 1)


def _recorded_claims(slug: str) -> list[dict[str, Any]]:
    from icml25.harness import paths
    from icml25.harness.report import read_report

    return (read_report(paths.RESULTS / slug) or {}).get("claims", [])


def _describe(slug: str) -> dict[str, Any]:
    try:
        study = papers.load_study(slug)
    except InputError as missing_extra:
        return {"slug": slug, "unavailable": str(missing_extra)}
    recorded = {claim["id"]: claim for claim in _recorded_claims(slug)}
    return {
        "slug": slug,
        "title": study.title,
        "profiles": list(study.profiles),
        "settings": study.defaults(),
        "claims": [claim.id for claim in study.claims],
        "headline": next((claim.id for claim in study.claims if claim.headline), None),
        "costs": {claim.id: recorded.get(claim.id, {}).get("seconds") for claim in study.claims},
        "accelerators": {id: c["accelerator"] for id, c in recorded.items() if "accelerator" in c},
        "reads_data": study.own_data is not None,
    }


def _studies(
    slugs: list[str] | None, every: bool, claims: list[str] | None = None
) -> list["Study"]:
    """The papers that are named, or those of them that make the `claims`."""
    if claims and not slugs:  # the records say whose they are, with no paper imported
        owners = {c["id"]: slug for slug in papers.slugs() for c in _recorded_claims(slug)}
        slugs = [owners[c] for c in claims] if owners.keys() >= set(claims) else papers.slugs()
    elif every == bool(slugs):
        raise InputError(f"Give either --all or papers from: {', '.join(papers.slugs())}.")
    studies = [papers.load_study(slug) for slug in dict.fromkeys(slugs or papers.slugs())]
    known = [claim.id for study in studies for claim in study.claims]
    if unknown := [claim for claim in claims or () if claim not in known]:
        raise InputError(f"Unknown claim {unknown[0]!r}. Choose from: {', '.join(known)}.")
    return [s for s in studies if not claims or any(claim.id in claims for claim in s.claims)]


def _for_studies(slugs: list[str] | None, every: bool, work: Callable[["Study"], str]) -> None:
    failures = _each({study.slug: study for study in _studies(slugs, every)}, work)
    raise typer.Exit(1 if failures else 0)


def _each(items: Mapping[str, Any], work: Callable[[Any], str]) -> dict[str, str]:
    """Do `work` for each paper, and return the failures. One does not stop the others."""
    failures = {}
    for slug, item in items.items():
        try:
            print(f"{slug}: {work(item)}")
        except KeyboardInterrupt:
            _complain("Interrupted. Finished trials are stored, and the same command resumes.")
            raise typer.Exit(130) from None
        except Exception as error:
            foreseen = isinstance(error, InputError | RunError | OSError)
            failures[slug] = str(error) if foreseen else traceback.format_exc()
            _complain(f"{slug} failed. {failures[slug]}")
    return failures


def _summary(finished: "Run") -> str:
    claims = finished.report["claims"]
    lines = (f"  {c['id']:<5}{c['kind']:<9}{c['verdict']:<15}{c['statement']}" for c in claims)
    return "\n".join([finished.counts, *lines])


def _complain(message: str) -> None:
    print(message, file=sys.stderr)
