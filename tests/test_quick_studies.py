"""Each chapter runs on its quick study."""

import pandas as pd
import pytest

from icml25 import papers
from short_chapters import keep_what_reads

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("slug", papers.slugs())
def test_a_quick_chapter_runs(sandbox, slug):
    keep_what_reads(sandbox.root / f"notebooks/{slug}.py", "run")
    sandbox.run("run", slug, "--workers", 1)
    assert "<img" in (sandbox.root / "runs/quick" / slug / "notebook.html").read_text("utf-8")
    report = sandbox.report(f"runs/quick/{slug}")
    assert report["trials"]["computed"] == len(papers.load_study(slug).plan("quick").trials)


def test_two_workers_give_what_one_gives(sandbox):
    """For a study with shared work. test_results.py reruns every study's arms in another order."""
    for count in (1, 2):
        sandbox.run("run", "tpp-snn", "--no-notebook", "--workers", count, "--out", count)
    one, two = "1/tpp-snn", "2/tpp-snn"
    pd.testing.assert_frame_equal(sandbox.trials(one), sandbox.trials(two), check_exact=True)
