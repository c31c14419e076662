"""A disposable copy of the project, and the processes that run in it."""

import contextlib
import importlib.util
import json
import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import pandas as pd
import psutil

from icml25.harness import paths

TOY = Path(__file__).with_name("toy")
PATIENCE = 300  # seconds before a test calls it a hang
JUPYTER = ["IPython", "ipykernel", "jupyter_client", "jupytext"]
JUPYTER += ["nbclient", "nbconvert", "nbformat", "papermill"]


def wait_until(condition, what):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline, f"Gave up waiting until {what}"
        time.sleep(0.05)


def python_path(*folders):
    return os.pathsep.join(map(str, [*folders, Path(__file__).with_name("startup")]))


def link_or_copy(source, target):
    try:
        os.link(source, target)
    except OSError:  # another file system
        shutil.copy(source, target)


def link_if_compiled(source, target):
    """Python and Numba replace a compiled file, and never edit one. Tests do edit the source."""
    (link_or_copy if "__pycache__" in os.fspath(source) else shutil.copy2)(source, target)


class Sandbox:
    def __init__(self, root):
        self.root = root
        for folder in ("lib", "notebooks"):
            shutil.copytree(paths.ROOT / folder, root / folder, copy_function=link_if_compiled)
        # Thousands of files, which are linked. The library replaces a file, and never edits one.
        shutil.copytree(paths.RESULTS, root / "results", copy_function=link_or_copy)
        self.add_paper("toy", (TOY / "study.py").read_text())
        self.add_chapter("toy")
        # SANDBOX is inherited by every descendant, which is how orphans are found.
        self.env = os.environ | {"PYTHONPATH": python_path(root / "lib"), "SANDBOX": str(root)}
        self.env |= {"ICML25_CACHE": str(root / "cache"), "ICML25_DATA": ""}

    def add_paper(self, package, study):
        folder = self.root / "lib/icml25/papers" / package
        folder.mkdir()
        (folder / "__init__.py").touch()
        (folder / "study.py").write_text(study, encoding="utf-8")

    def add_chapter(self, slug):
        chapter = (TOY / "chapter.py").read_text().replace('"toy"', f'"{slug}"')
        (self.root / f"notebooks/{slug}.py").write_text(chapter)

    def commit(self):
        """Commit the library. Returns the commit."""
        (self.root / ".gitignore").write_text("__pycache__/")
        git = "git", "-c", "user.name=A test", "-c", "user.email=test@localhost"
        for line in (
            "init",
            "add lib",
            "commit --no-gpg-sign --allow-empty -m Toy",
            "rev-parse HEAD",
        ):
            output = subprocess.check_output(
                [*git, *line.split()], cwd=self.root, stderr=subprocess.DEVNULL
            )
        return output.decode().strip()

    def edit(self, path, old, new):
        file = self.root / path
        text = file.read_text(encoding="utf-8")
        assert old in text
        file.write_text(text.replace(old, new), encoding="utf-8")
        Path(importlib.util.cache_from_source(file)).unlink(missing_ok=True)

    def start(self, *arguments, module="icml25"):
        return subprocess.Popen(
            [sys.executable, "-m", module, *map(str, arguments)],
            cwd=self.root,
            env=self.env,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            start_new_session=True,
            # A shell's background job ignores Ctrl-C, and would pass that on.
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        )

    def finish(self, process, status=0):
        output = process.communicate(timeout=PATIENCE)[0]
        assert process.returncode == status, output
        return output

    def run(self, *arguments, status=0, module="icml25"):
        return self.finish(self.start(*arguments, module=module), status)

    def report(self, folder="runs/quick/toy"):
        return json.loads((self.root / folder / "report.json").read_text())

    def trials(self, folder="runs/quick/toy"):
        return pd.read_csv(self.root / folder / "trials.csv").drop(columns="seconds")

    def trial_files(self, folder="runs/quick/toy"):
        return sorted((self.root / folder).glob("trials/*/*.npz"))

    def processes(self):
        found = []
        for process in psutil.process_iter():
            with contextlib.suppress(psutil.Error):
                if process.environ().get("SANDBOX") == str(self.root):
                    found.append(process)
        return found

    def kill_leftovers(self):
        for process in self.processes():
            with contextlib.suppress(psutil.Error):
                process.kill()
