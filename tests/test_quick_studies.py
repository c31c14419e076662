"""Each chapter runs on its quick study.

Starting the processes would take longer than the studies, so the papers share one worker and this
interpreter. nbval gives each chapter a kernel, and test_cli.py takes some through `icml25 run`.
"""

import contextlib
import shutil

import jupytext
import pandas as pd
import pytest
from IPython.display import Image

from icml25 import papers
from icml25.harness import chapter, paths, pool
from icml25.harness.running import run_study
from short_chapters import keep_what_reads

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("quick")]


@pytest.fixture(autouse=True)
def one_worker_for_all(worker, monkeypatch):
    monkeypatch.setattr(pool, "workers", lambda *_: contextlib.nullcontext(worker))


@pytest.mark.parametrize("slug", papers.slugs())
def test_a_quick_chapter_runs(slug, tmp_path, monkeypatch):
    shown, variables = [], {"__name__": "__main__"}
    monkeypatch.setattr(chapter, "display", shown.append)
    monkeypatch.chdir(tmp_path)
    keep_what_reads(source := shutil.copy(paths.NOTEBOOKS / f"{slug}.py", tmp_path), "run")
    for cell in jupytext.read(source).cells:
        if cell.cell_type == "code":
            exec(cell.source, variables)
        if "parameters" in cell.metadata.get("tags", ()):
            variables |= {"profile": "quick", "store": "runs"}
    assert any(isinstance(output, Image) for output in shown)
    planned = papers.load_study(slug).plan("quick").trials
    assert variables["run"].report["trials"] == {"loaded": 0, "computed": len(planned)}


def test_two_workers_give_what_one_gives(sandbox):
    """For a study with shared work. test_results.py reruns every study's arms in another order."""
    sandbox.run("run", "tpp-snn", "--no-notebook", "--workers", 2, "--out", "two")
    run_study(papers.load_study("tpp-snn").plan("quick"), sandbox.root / "one", pool.Resources())
    one, two = "one/tpp-snn", "two/tpp-snn"
    pd.testing.assert_frame_equal(sandbox.trials(one), sandbox.trials(two), check_exact=True)
