"""What a release gave users still works: its API, and its files. Never edit those files."""

import json
import re
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from icml25.harness.report import read_report
from icml25.harness.store import Store
from released import api, uses

RELEASES = sorted(Path(api.__file__).parent.glob("*.*.*/"))
STORES = [release / "toy" for release in RELEASES if (release / "toy").is_dir()]
MODELS = [path for release in RELEASES for path in sorted(release.glob("models/*"))]


def test_the_released_api_is_whole_and_the_public_api_is_pinned():
    pins, facts = json.loads(api.PINS.read_bytes()), api.facts()
    assert not api.lacking(pins, facts), "A program written against a release would break"
    assert not api.lacking(facts, pins), "Run `python tests/released/api.py`"


@pytest.mark.parametrize(
    ("later", "breaks"),
    [
        (lambda x, y=1, z=2, *, w=3: 0, False),
        (lambda y=1, x=0: 0, True),
        (lambda x, y=2: 0, True),
        (lambda x, *, y=1: 0, True),
        (lambda x, y=1, *, z: 0, True),
    ],
)
def test_a_pin_tells_an_addition_from_a_break(later, breaks):
    before, after = ({"f": api.parameters(f)} for f in (lambda x, y=1: 0, later))
    assert bool(api.lacking(before, after)) == breaks


def test_every_saved_format_has_a_fixture():
    assert {path.name for path in MODELS} == set(uses.USES)
    savers = {name for name in api.facts() if name.endswith((".save", ".state_dict"))}
    assert len(savers) == len(uses.USES) - 1  # the cache of answers has no such method


@pytest.mark.filterwarnings("ignore::icml25.DataWarning")  # the models are barely trained
@pytest.mark.parametrize("path", MODELS, ids=lambda path: f"{path.parts[-3]}/{path.name}")
def test_a_saved_model_answers_as_it_did(path):
    expected = json.loads((path.parents[1] / "answers.json").read_bytes())[path.name]
    np.testing.assert_allclose(uses.answer(path), expected, atol=1e-3)


@pytest.mark.parametrize("folder", STORES)
def test_a_store_and_its_report_open_whole(folder):
    report = read_report(folder)
    assert report == json.loads((folder / "report.json").read_bytes())
    store = Store(folder, report["provenance"]["fingerprint"])
    results = sorted(map(store.load, store.stored_keys()), key=lambda result: result.seed)
    table = pd.read_csv(folder / "trials.csv")
    assert [result.seed for result in results] == report["seeds"]
    for result, mean in zip(results, table["mean"], strict=True):
        assert result.metrics == {"mean": pytest.approx(mean), "diverged": np.inf}
        assert result.arrays["values"].mean() == pytest.approx(mean)


@pytest.mark.slow
@pytest.mark.parametrize("folder", STORES)
def test_a_run_resumes_from_a_released_store_and_keeps_the_report_s_keys(sandbox, folder):
    sandbox.run("run", "toy", "--no-notebook", "--seeds", 1, "--out", "new")
    today = sandbox.report("new/toy")["provenance"]["fingerprint"]
    shutil.copytree(next(folder.glob("trials/*")), sandbox.root / "runs/quick/toy/trials" / today)
    assert "6 trials loaded, 0 computed" in sandbox.run("run", "toy", "--no-notebook")

    def keys(report):
        return set(re.findall(r'"(\w+)":', json.dumps(report)))

    assert keys(read_report(folder)) <= keys(sandbox.report())
