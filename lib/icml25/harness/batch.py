"""`icml25 run`: check every request first, then take each paper from trials to a web page."""

import contextlib
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import Executor, Future
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from icml25.data.checks import one_of
from icml25.errors import InputError
from icml25.harness import cluster, history, notebooks, pages, pool
from icml25.harness.pool import Resources
from icml25.harness.report import write_report
from icml25.harness.running import Run, check_output, run_study
from icml25.harness.study import Plan, Study, accepted

CHAPTERS_AT_ONCE = 2  # each has a kernel, of up to a gigabyte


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
    claims: Sequence[str] = ()


@dataclass(frozen=True)
class Job:
    """One paper's part of a checked request, with its results on the user's table."""

    plan: Plan
    request: Request
    your_data: history.YourData | None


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
        plan, your_data = narrowed(plan, request.claims), None
        if request.data and (method := study.own_data):
            table = method(request.data, **accepted(method, plan.changes))
            your_data = history.YourData(table, request.data)
        jobs.append(Job(plan, request, your_data))
    if request.resources.scheduler is not None:
        with cluster.connected(request.resources.scheduler):
            pass  # so that an unreachable one fails once, and not for each paper
    return jobs


def narrowed(plan: Plan, claims: Sequence[str]) -> Plan:
    """What the `claims` need of `plan`, or all of it if none is named."""
    if not claims:
        return plan
    plan = plan.only(claims)
    for claim in plan.claims:
        if not plan.only([claim.id]).trials:
            where = f"the {plan.profile} study of {plan.study.slug}"
            raise InputError(f"No experiment in {where} tests {claim.id}, so it cannot be run.")
    return plan


def parse_settings(pairs: Sequence[str]) -> dict[str, str]:
    """The values of `--set`, by key."""
    if wrong := [pair for pair in pairs if "=" not in pair]:
        raise InputError(f"--set takes KEY=VALUE, not {wrong[0]!r}.")
    return {key.strip(): value for key, _, value in (pair.partition("=") for pair in pairs)}


@contextlib.contextmanager
def chapter_pool(jobs: Sequence[Job]) -> Iterator[Executor | None]:
    """Processes in which chapters run beside the next papers' trials, if there is room for any."""
    request = jobs[0].request
    count = pool.size(request.resources, min(len(jobs), CHAPTERS_AT_ONCE))
    if request.notebook and count > 1:
        with pool.workers(count, request.resources.device) as executor:
            yield executor
    else:
        yield None


@contextlib.contextmanager
def trial_resources(jobs: Sequence[Job]) -> Iterator[Resources]:
    """Quick studies share their workers, which take longer to start than most take to run.

    A larger study has its own, so that its data and models leave memory when it ends.
    """
    request, most = jobs[0].request, max(len(job.plan.trials) for job in jobs)
    resources = request.resources
    if request.profile == "quick" and len(jobs) > 1:
        with contextlib.closing(pool.Crew(pool.size(resources, most), resources.device)) as crew:
            yield replace(resources, crew=crew)
    else:
        yield resources


def perform(
    job: Job, resources: Resources, beside: Executor | None = None
) -> tuple[Run, Future[str] | None]:
    """Run the study, then execute the chapter on its trials, or else hand that to `beside`."""
    plan, request = job.plan, job.request
    run = run_study(plan, request.out, resources, yours=job.your_data)
    if not request.notebook:
        return run, None
    folder = request.out.absolute() / plan.study.slug
    (folder / "notebook.html").unlink(missing_ok=True)  # it would outlive a notebook that fails
    parameters = {
        "profile": plan.profile,
        "store": str(request.out.absolute()),
        "seeds": request.seeds,
        "settings": {k: list(v) if isinstance(v, tuple) else v for k, v in plan.changes.items()},
        "device": request.resources.device,
        "workers": request.resources.workers,
        "scheduler": request.resources.scheduler,
    } | ({"data": str(request.data.absolute())} if request.data else {})
    if beside:
        return run, beside.submit(_write_chapter, run, folder, parameters)
    _write_chapter(run, folder, parameters)
    return run, None


def _write_chapter(run: Run, folder: Path, parameters: Mapping[str, Any]) -> str:
    try:
        chapter = notebooks.read_chapter(run.report["paper"])
        executed = notebooks.execute(chapter, folder / "notebook.ipynb", parameters)
    finally:
        # The notebook found every trial stored, and reported so. The run's own counts stand.
        write_report(folder, run.report, run.results)
    pages.write_chapter(executed, folder, run.report["title"])
    return "the chapter is written"
