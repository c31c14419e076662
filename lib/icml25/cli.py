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
    int | None, typer.Option(metavar="N", help="Worker processes. Default: one a core.")
]


@app.command("list")
def list_papers(
    as_json: Annotated[bool, typer.Option("--json", help="Print a JSON list.")] = False,
) -> None:
    """List the papers, with their profiles and settings."""
    entries = [_describe(slug) for slug in papers.slugs()]
    if as_json:
        print(json.dumps(entries, indent=1))
        return
    for entry in entries:
        print(f"{entry['slug']:<18}{entry.get('title') or entry['unavailable']}")
        for key in ("profiles", "settings") if "title" in entry else ():
            print(f"{'':<18}{key}: {', '.join(entry[key])}")


@app.command()
def run(
    slugs: Slugs = None,
    every: Every = False,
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
    device: Annotated[str, typer.Option(metavar="D", help="auto, cpu, cuda or mps.")] = "auto",
    scheduler: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="Run the trials on this Dask cluster.")
    ] = None,
    no_notebook: Annotated[
        bool, typer.Option("--no-notebook", help="Run the study alone; needs no Jupyter.")
    ] = False,
) -> None:
    """Run studies and their chapters, computing only the trials that the store lacks."""
    from icml25.harness import batch, pages
    from icml25.harness.pool import Resources

    studies = _studies(slugs, every)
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
    request = batch.Request(profile, out, seeds, changes, data, resources, not no_notebook)
    jobs = {job.plan.study.slug: job for job in batch.prepare(studies, request)}
    failures = _each(jobs, lambda job: _summary(batch.perform(job)))
    print(f"Open {pages.write_index(out, failures)}")
    raise typer.Exit(1 if failures else 0)


@app.command()
def record(slugs: Slugs = None, every: Every = False, workers: Workers = None) -> None:
    """Run full studies into results/, and refresh their notebooks' outputs."""
    from icml25.harness import notebooks, records
    from icml25.harness.pool import Resources

    resources = Resources(workers)

    def record_one(study: "Study") -> str:
        recorded = records.record(study, resources)
        notebooks.refresh_outputs(study.slug)
        return _summary(recorded)

    notebooks.check_installed()
    _for_studies(slugs, every, record_one)


@app.command()
def verify(slugs: Slugs = None, every: Every = False, workers: Workers = None) -> None:
    """Recompute one seed of every arm, and re-stamp the record if they match it."""
    from icml25.harness import records
    from icml25.harness.pool import Resources

    resources = Resources(workers)

    def verify_one(study: "Study") -> str:
        return "all {arms} arms match the record {match}".format(**records.verify(study, resources))

    _for_studies(slugs, every, verify_one)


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


def _describe(slug: str) -> dict[str, Any]:
    try:
        study = papers.load_study(slug)
    except InputError as missing_extra:
        return {"slug": slug, "unavailable": str(missing_extra)}
    return {
        "slug": slug,
        "title": study.title,
        "profiles": list(study.profiles),
        "settings": study.defaults(),
        "claims": [claim.id for claim in study.claims],
        "reads_data": study.own_data is not None,
    }


def _studies(slugs: list[str] | None, every: bool) -> list["Study"]:
    if every == bool(slugs):
        raise InputError(f"Give either --all or papers from: {', '.join(papers.slugs())}.")
    return [papers.load_study(slug) for slug in dict.fromkeys(slugs or papers.slugs())]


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
    lines = (f"  {c['id']:<5}{c['verdict']:<15}{c['statement']}" for c in claims)
    return "\n".join([finished.counts, *lines])


def _complain(message: str) -> None:
    print(message, file=sys.stderr)
