import shutil
import sys

import pytest
from hypothesis import settings

from icml25.harness import pool
from sandbox import JUPYTER, PATIENCE, Sandbox

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")


def pytest_collection_modifyitems(items):
    """The slow tests go first, so that neither process is left alone with one at the end."""
    items.sort(key=lambda item: item.get_closest_marker("slow") is None)


@pytest.fixture
def sandbox(tmp_path):
    """A copy of the library with a toy paper, to run commands in and to break."""
    box = Sandbox(tmp_path / "project")
    yield box
    box.kill_leftovers()


@pytest.fixture(scope="module")
def worker():
    """One worker for all the papers' trials, which imports PyTorch only once. It has no Jupyter."""
    with pool.workers(1, "cpu") as executor:
        executor.submit(lambda: sys.modules.update(dict.fromkeys(JUPYTER))).result()
        yield executor


@pytest.fixture(scope="session")
def toy_record(tmp_path_factory):
    box = Sandbox(tmp_path_factory.mktemp("recorded") / "project")
    box.run("record", "toy")
    return box.root / "results/toy"


@pytest.fixture
def recorded_toy(sandbox, toy_record):
    """The sandbox, with the record that the toy's chapter opens."""
    shutil.copytree(toy_record, sandbox.root / "results/toy")


@pytest.fixture(scope="module")
def browser():
    """The Chromium on the PATH, or else Playwright's own. `make browser` installs one."""
    from playwright.sync_api import expect, sync_playwright

    expect.set_options(timeout=1000 * PATIENCE)  # a busy machine is slow, and not wrong
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"))
