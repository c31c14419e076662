"""The recorded studies speak for today's code."""

import io
import json
import re

import pandas as pd
import pytest

from icml25 import papers
from icml25.harness import paths, pins, records
from icml25.harness.report import build_report

pytestmark = pytest.mark.parametrize(
    "study", [papers.load_study(slug) for slug in papers.slugs()], ids=papers.slugs()
)


@pytest.mark.slow
@pytest.mark.xdist_group("pins")
def test_the_record_is_not_stale(study, worker):
    def backwards(trials):
        """Pins are taken forwards, so they also fail if a trial depends on what ran before it."""
        return worker.submit(pins.compute, list(trials)[::-1]).result()

    stale = records.stale(study, backwards)
    assert not stale, f"{records.complaint(study, stale)} {stale}"


def test_each_experiment_names_its_commit_and_is_pinned_in_every_arm(study):
    recorded = records.read_experiments(records.store_of(study), study.plan("full"))
    for name, trials in study.pin_trials().items():
        if name in recorded and not records.pending_store(study).folder.exists():
            pinned = pins.trials_of(recorded[name].pin, trials[0].function)
            assert {trial.key for trial in pinned} >= {trial.key for trial in trials}, name
    for entry in records.load_record(study).report["provenance"]["experiments"].values():
        assert {"python", "numpy"} <= entry["versions"].keys()
        for commit in (entry["commit"], *entry["earlier_commits"]):
            assert re.fullmatch("[0-9a-f]{40}", commit), "Commit the source, and record again"


def test_the_verdicts_follow_from_the_recorded_trials(study):
    record, plan = records.load_record(study), study.plan("full")
    stored = {claim["id"]: claim for claim in record.report["claims"]}
    if records.pending_store(study).folder.exists():  # some claims wait for that recording
        keys = {result.key for result in record.results}
        stored = {id: c for id, c in stored.items() if plan.only([id]).trials.keys() <= keys}
        stored = {claim.id: stored[claim.id] for claim in study.claims if claim.id in stored}
        plan = plan.only(stored)
    else:
        assert json.loads(json.dumps(study.defaults())) == record.report["settings"]
    again = build_report(plan, record.results, "", 0)
    untested = {claim.id for claim in study.claims if claim.test is None} | {"QM6"}  # no hardware
    for new, old in zip(again["claims"], stored.values(), strict=True):
        assert (new["verdict"] == "untested") == (new["id"] in untested)
        pairs = zip([new, *new.pop("conditions")], [old, *old.pop("conditions")], strict=True)
        for computed, kept in pairs:
            figures = {k: pytest.approx(v) for k, v in kept.items() if isinstance(v, float)}
            assert computed == kept | figures


def test_the_table_is_that_of_the_recorded_trials(study):
    table = records.load_record(study).results.table().to_csv(index=False)
    stored = pd.read_csv(paths.RESULTS / study.slug / "trials.csv")
    tables = stored, pd.read_csv(io.StringIO(table))
    # An experiment may have been renamed since.
    pd.testing.assert_frame_equal(
        *(t.assign(experiment=t["experiment"].factorize()[0]) for t in tables)
    )


def test_the_record_is_small_and_in_format_1(study):
    folder = paths.RESULTS / study.slug
    files = [*folder.glob("*.*"), *folder.glob("trials/*/*")]
    assert {path.suffix for path in files} == {".json", ".csv", ".npz"}
    assert sum(path.stat().st_size for path in files) < 1_000_000

    report = json.loads((folder / "report.json").read_bytes(), parse_constant=pytest.fail)
    assert (report["format"], report["paper"], report["profile"]) == (1, study.slug, "full")
    # A seed of fql takes 2 core-hours. The intervals of tpp-snn are over 10,000 test images.
    # The headline of door has four more seeds. Those of verbal-ts were fixed at three by cost.
    fewer = {"fql": 4, "tpp-snn": 1, "door": 3, "verbal-ts": 3}
    assert len(report["seeds"]) >= fewer.get(study.slug, 5)
    assert {"fingerprint", "versions", "hardware", "seconds", "datasets"} <= set(
        report["provenance"]
    )
    keys = {
        "id",
        "statement",
        "source",
        "published",
        "rule",
        "estimate",
        "low",
        "high",
        "verdict",
        "data",
    }
    assert all(keys <= set(claim) for claim in report["claims"])


def test_the_quick_profile_reads_no_real_data(study):
    assert not [trial for trial in study.plan("quick").trials.values() if trial.data]
