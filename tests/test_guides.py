"""Every command and code block of the README and the book's prose pages is run here.

They run on a copy of the real package, with its records, and with no network. A command that needs
a download or hours runs until it has checked its input and said what it will compute.
test_api_pages.py runs the API's examples.
"""

import os
import re
import shlex
import shutil
import signal
import socket
import subprocess
import sys
import tomllib
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from icml25.harness import paths
from sandbox import PATIENCE, Sandbox, wait_until
from short_chapters import keep_what_reads

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("guides")]

PAGES = [
    paths.ROOT / "README.md",
    *paths.ROOT.glob("book/*.md"),
    *paths.ROOT.glob("book/guides/*.md"),
]
FENCE = re.compile(r"^```(\S*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
PROGRAM = r"(?:\w+=\S+ )?(?:icml25 \w+|make|pip|papermill|python|conda|jupyter|source|dask) "
ELSEWHERE = {
    "conda env create -f environment.yml",  # too slow here; test_packaging.py checks the file
    "jupyter lab notebooks",  # test_lab.py
}
METADATA = tomllib.loads((paths.ROOT / "pyproject.toml").read_text("utf-8"))
EXTRAS = set(METADATA["project"]["optional-dependencies"])
LONG = re.compile(r"--profile (full|large)|icml25 verify")


def blocks(page, language):
    return [code for kind, code in FENCE.findall(page.read_text("utf-8")) if kind == language]


def commands(page):
    """The lines of its shell blocks, and the commands in its text."""
    lines = [line for block in blocks(page, "bash") for line in block.splitlines()]
    inline = re.findall(r"`([^`]+)`", FENCE.sub("", page.read_text("utf-8")))
    found = [*lines, *(code for code in inline if re.match(PROGRAM, code))]
    return [re.sub(r"\s+#.*", "", command) for command in found]


CLUSTER, ADDING = (paths.ROOT / f"book/guides/{name}.md" for name in ("cluster", "adding-a-paper"))
TOGETHER = [line for line in commands(CLUSTER) if "127.0.0.1" in line]
NEW_PAPER = [line for line in commands(ADDING) if "sample-mean" in line]
ALONE = sorted({line for page in PAGES for line in commands(page)} - {*TOGETHER, *NEW_PAPER})


class Project(Sandbox):
    def __init__(self, root):
        super().__init__(root)
        shutil.rmtree(root / "lib/icml25/papers/toy")
        for name in ("Makefile", "pyproject.toml", "constraints.txt", "README.md", "LICENSE"):
            shutil.copy(paths.ROOT / name, root)
        (root / "benchmarks").symlink_to(paths.ROOT / "benchmarks")
        (root / ".venv").mkdir()
        (root / ".venv/bin").symlink_to(tools := Path(sys.executable).parent)
        self.env["PATH"] = f"{tools}{os.pathsep}{self.env['PATH']}"
        self.env.pop("MAKEFLAGS", None)
        # A port of our own that takes no call is the proxy, so that every download fails at once.
        self.closed = socket.socket()
        self.closed.bind(("127.0.0.1", 0))
        proxy = f"http://127.0.0.1:{self.closed.getsockname()[1]}"
        self.env = {k: v for k, v in self.env.items() if not k.lower().endswith("_proxy")}
        self.env |= {"http_proxy": proxy, "https_proxy": proxy, "HF_HUB_OFFLINE": "1"}

    def close(self):
        self.kill_leftovers()
        self.closed.close()

    def announcement(self, line):
        """What a long command says that it will compute. It is stopped there."""
        process, told = self.start(*shlex.split(line)[1:]), ""
        for said in process.stdout:
            if "computing" in (told := told + said):
                os.killpg(process.pid, signal.SIGKILL)
                break
        process.wait()
        return told

    def shell(self, line, status=0):
        done = subprocess.run(
            ["bash", "-c", line],
            cwd=self.root,
            env=self.env,
            capture_output=True,
            text=True,
            timeout=PATIENCE,
        )
        assert done.returncode == status, done.stdout + done.stderr
        return done.stdout + done.stderr


@pytest.fixture
def project(tmp_path):
    yield (box := Project(tmp_path / "project"))
    box.close()


@pytest.fixture(scope="module")
def common(tmp_path_factory):
    box = Project(tmp_path_factory.mktemp("guides") / "project")
    demand = 20 + np.random.default_rng(0).normal(size=600)
    pd.DataFrame({"y": demand, "forecast": 20}).to_excel(box.root / "demand.xlsx")
    for name in ("online-conformal.ipynb", "online-conformal.py", "mnar-transfer.py"):
        keep_what_reads(box.root / "notebooks" / name, "run", "data")
    box.edit("lib/icml25/papers/online_conformal/study.py", "=False)", "=False, steps=1000)")
    yield box
    box.close()


def test_every_block_is_in_a_language_that_is_run():
    fences = [(page, kind) for page in PAGES for kind, _ in FENCE.findall(page.read_text("utf-8"))]
    others = [(page, kind) for page, kind in fences if kind != "bash" and not kind.startswith("{")]
    assert sorted(others) == [(ADDING, "python"), (ADDING, "python"), (CLUSTER, "python")]
    assert ELSEWHERE <= set(ALONE)


def runnable(line):
    line = line.replace("SLUG", "fql" if "--profile large" in line else "mnar-transfer")
    line = line.replace("--device cuda", "--device cpu")
    return line.replace("record fql", "record mnar-transfer")  # whose chapter runs sooner


@pytest.mark.parametrize("line", sorted(set(map(runnable, set(ALONE) - ELSEWHERE))))
def test_a_command(common, line):
    if line.startswith("make "):  # `make test` would call itself; test_quick_studies.py reproduces
        assert "bin/" in common.shell(f"{line} --dry-run")
    elif line.startswith("pip install"):  # resolved against this environment, which is not changed
        absent = "--no-deps" if "mujoco" in line else ""  # only the full studies install these
        common.shell(f"{line} --dry-run --no-index --no-build-isolation {absent}")
        assert set(re.findall(r"\w+", line.partition("[")[2])) <= EXTRAS
    elif LONG.search(line):
        told = common.announcement(line)
        assert re.search(r"computing [1-9]\d* of \d+ trials", told), told
    elif "icml25 fetch" in line:
        told = common.shell(line, status=1)
        assert "online-conformal failed. Could not download online-conformal/" in told
        assert "Traceback" not in told
    else:
        common.shell(line)


def test_the_cluster_s_terminals(project):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    scheduler, worker, run = (line.replace("8786", str(port)) for line in TOGETHER)
    local = f"--port {port} --dashboard-address 127.0.0.1:0 --scheduler-file ready"
    project.start(*shlex.split(scheduler)[1:], *local.split(), module="dask")
    wait_until((project.root / "ready").exists, "the scheduler starts")
    project.start(*shlex.split(worker)[1:], module="dask")
    assert re.search(r"0 trials loaded, [1-9]\d* computed", project.shell(run))


def test_the_slurm_example(project):
    scripts = {  # the first job starts at once, and the others stay in the queue
        "sbatch": 'mkdir started && { cp "$1" job; bash job > job.log 2>&1 & }\necho "job $$"',
        "scancel": "true",
    }
    (tools := project.root / "slurm").mkdir()
    for name, script in scripts.items():
        (tools / name).write_text(f"#!/bin/bash\n{script}\n")
        (tools / name).chmod(0o755)
    project.env["PATH"] = f"{tools}{os.pathsep}{project.env['PATH']}"
    loopback = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    project.env["DASK_JOBQUEUE__SLURM__SCHEDULER_OPTIONS"] = repr(loopback)
    (example,) = blocks(CLUSTER, "python")
    one_quick_study = example.replace('"--all", "--profile", "full"', '"mnar-transfer"')
    (project.root / "example.py").write_text(one_quick_study)
    assert re.search(r"0 trials loaded, [1-9]\d* computed", project.shell("python example.py"))
    assert "#SBATCH --cpus-per-task=8" in (project.root / "job").read_text()


def test_adding_a_paper(project):
    study, chapter = blocks(ADDING, "python")
    project.add_paper("sample_mean", study)
    (project.root / "lib/icml25/papers/sample_mean/__init__.py").write_text("__all__ = []")
    (project.root / "notebooks/sample-mean.py").write_text(chapter)
    for line in NEW_PAPER:
        project.shell(line)
    assert project.report("results/sample-mean")["claims"][0]["verdict"] == "supported"
    assert "image/png" in (project.root / "notebooks/sample-mean.ipynb").read_text("utf-8")
