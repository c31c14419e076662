"""`icml25 run`: check every request first, then take each paper from trials to a web page."""

import dataclasses
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from icml25.data.checks import one_of
from icml25.data.export import write_csv
from icml25.errors import InputError
from icml25.harness import cluster, notebooks, pages
from icml25.harness.pool import Resources
from icml25.harness.report import write_report
from icml25.harness.running import Run, check_output, run_study
from icml25.harness.study import Plan, Study

FROM_THE_NOTEBOOK = ("notebook.ipynb", "notebook.html")


@dataclass(frozen=True)
class Request:
    """The options of `icml25 run`."""

    profile: str
    out: Path
    seeds: int | None
    settings: Mapping[str, str]
    data: Path | None
    resources: Resources
    notebook: bool


@dataclass(frozen=True)
class Job:
    """One paper's part of a checked request, with its results on the user's table."""

    plan: Plan
    request: Request
    your_data: pd.DataFrame | None


def prepare(studies: Sequence[Study], request: Request) -> list[Job]:
    """Raise `InputError` for whatever is wrong, before any trial runs or any file is written."""
    known = {study.slug: study.defaults(request.profile) for study in studies}
    for name in request.settings:
        one_of("setting", name, tuple(dict.fromkeys(n for names in known.values() for n in names)))
    check_output(request.out)
    if request.notebook:
        notebooks.check_installed()
    jobs = []
    for study in studies:
        own = {name: text for name, text in request.settings.items() if name in known[study.slug]}
        plan = study.plan(request.profile, request.seeds, own)
        your_data = study.own_data(request.data) if request.data and study.own_data else None
        jobs.append(Job(plan, request, your_data))
    if request.resources.scheduler is not None:
        with cluster.connected(request.resources.scheduler):
            pass  # so that an unreachable one fails once, and not for each paper
    return jobs


def parse_settings(pairs: Sequence[str]) -> dict[str, str]:
    """The values of `--set`, by key."""
    if wrong := [pair for pair in pairs if "=" not in pair]:
        raise InputError(f"--set takes KEY=VALUE, not {wrong[0]!r}.")
    return {key.strip(): value for key, _, value in (pair.partition("=") for pair in pairs)}


def perform(job: Job) -> Run:
    """Run the study, then execute the chapter on its trials."""
    plan, request = job.plan, job.request
    run = run_study(plan, request.out, request.resources)
    folder = request.out / plan.study.slug
    if job.your_data is not None:
        write_csv(job.your_data, folder / "your_data.csv")
    for name in FROM_THE_NOTEBOOK:  # an earlier run's chapter would contradict the new report
        (folder / name).unlink(missing_ok=True)
    if not request.notebook:
        return run
    defaults = plan.study.defaults(plan.profile)
    changed = {k: v for k, v in dataclasses.asdict(plan.settings).items() if v != defaults[k]}
    parameters = {
        "profile": plan.profile,
        "store": str(request.out.absolute()),
        "seeds": request.seeds,
        "settings": {k: list(v) if isinstance(v, tuple) else v for k, v in changed.items()},
        "device": request.resources.device,
        "workers": request.resources.workers,
        "scheduler": request.resources.scheduler,
    } | ({"data": str(request.data.absolute())} if request.data else {})
    try:
        chapter = notebooks.read_chapter(plan.study.slug)
        executed = notebooks.execute(chapter, folder / "notebook.ipynb", parameters)
    finally:
        # The notebook found every trial stored, and reported so. The run's own counts stand.
        write_report(folder, run.report, run.results)
    pages.write_chapter(executed, folder, plan.study.title)
    return run
