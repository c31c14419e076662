import dataclasses
import shutil

import numpy as np
import pytest

from icml25.harness import paths
from icml25.harness.records import mismatches
from icml25.harness.trials import Result

TOY = "lib/icml25/papers/toy/study.py"


def snapshot(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.slow
def test_verify_restamps_a_harmless_change_and_refuses_a_harmful_one(sandbox):
    sandbox.run("record", "toy")
    first = sandbox.report("results/toy")["provenance"]["fingerprint"]

    sandbox.edit(TOY, "values.mean()", "np.mean(values)")
    assert "match the record to rounding" in sandbox.run("verify", "toy")
    provenance = sandbox.report("results/toy")["provenance"]
    assert provenance["fingerprint"] != first
    assert provenance["verified"]["computed_under"] == first
    assert {path.parent.name for path in sandbox.trial_files("results/toy")} == {
        provenance["fingerprint"]
    }
    assert "5 trials loaded, 0 computed" in sandbox.run("record", "toy")

    before = snapshot(sandbox.root / "results")
    sandbox.edit(TOY, "+ shift", "+ 1.001 * shift")
    assert "mean, values" in sandbox.run("verify", "toy", status=1)
    assert snapshot(sandbox.root / "results") == before


@pytest.mark.slow
def test_a_failed_recording_leaves_the_old_record_readable(sandbox):
    sandbox.run("record", "toy")
    before = snapshot(sandbox.root / "results")
    sandbox.edit(TOY, "+ shift", "- shift")
    (sandbox.root / "raise").touch()
    sandbox.run("record", "toy", status=1)
    assert before.items() <= snapshot(sandbox.root / "results").items()

    (sandbox.root / "raise").unlink()
    assert "not supported" in sandbox.run("record", "toy")
    assert len(sandbox.trial_files("results/toy")) == 5


@pytest.mark.slow
def test_a_notebook_computes_only_when_asked(sandbox):
    def papermill(*parameters):
        sandbox.run(
            "notebooks/toy.ipynb", "out.ipynb", "-k", "python3", *parameters, module="papermill"
        )
        return (sandbox.root / "out.ipynb").read_text(encoding="utf-8")

    sandbox.env["JUPYTER_DATA_DIR"] = str(sandbox.root / "no-kernels")
    sandbox.run("record", "toy")
    record = snapshot(sandbox.root / "results")
    assert "5 trials loaded, 2 computed" in papermill("-p", "seeds", 7)
    assert sandbox.report("runs/full/toy")["seeds"] == list(range(7))
    assert "0 trials loaded, 5 computed" in papermill("-p", "store", "empty")
    assert "not-supported" in papermill("-p", "profile", "quick", "-p", "settings", '{"shift": -1}')

    shutil.rmtree(sandbox.root / "runs")
    sandbox.edit(TOY, "+ shift", "- shift")
    stale = papermill()
    assert "is stale" in stale
    assert "icml25 record toy" in stale
    assert not (sandbox.root / "runs").exists()
    assert snapshot(sandbox.root / "results") == record


@pytest.mark.slow
def test_changed_arithmetic_fails_both_nbval_and_the_staleness_test(sandbox):
    shutil.copy(paths.ROOT / "tests/test_results.py", sandbox.root)
    nbval = ("--nbval", "--nbval-current-env", "notebooks/mnar-transfer.ipynb", "--color=no")
    staleness = ("test_results.py", "-k", "not_stale and mnar")
    method = "lib/icml25/papers/mnar_transfer/method.py"

    sandbox.edit(method, "NEGLIGIBLE = 1e-10", "NEGLIGIBLE = 1e-10  # a comment changes nothing")
    sandbox.run(*nbval, module="pytest")
    sandbox.run(*staleness, module="pytest")

    sandbox.edit(method, "core = pinv(U[rows]", "core = 1.1 * pinv(U[rows]")
    # The first complaint is about a number, well before the stale notice or the shown source.
    output = sandbox.run(*nbval, "-x", module="pytest", status=1)
    assert "mismatch 'stdout'" in output
    assert "mean squared error" in output
    output = sandbox.run(*staleness, module="pytest", status=1)
    assert "The record of mnar-transfer is stale" in output
    assert "1 failed" in output


def result(value, hardware="here", **changes):
    metrics, arrays = {"score": value, "label": "a"}, {"curve": np.full(2, value)}
    made = Result("key", "arm", {}, 0, {}, metrics, arrays, 1.0, hardware, {})
    return dataclasses.replace(made, **changes)


@pytest.mark.parametrize(
    ("new", "faults"),
    [
        (result(1 + 1e-9), []),
        (result(1.01), ["curve", "score"]),
        (result(np.nan), ["curve", "score"]),
        (result(1.0, metrics={"score": 1.0}), ["label"]),
        (result(1.0, metrics={"score": 1.0, "label": "b"}), ["label"]),
        (result(1.0, arrays={"curve": np.ones(3)}), ["curve"]),
        (result(1.15, "elsewhere"), []),
        (result(1.25, "elsewhere"), ["score"]),
    ],
)
def test_what_counts_as_a_match(new, faults):
    assert mismatches(new, [result(1.0), result(0.9), result(1.1)]) == faults


def test_a_seedless_arm_has_a_narrow_margin_on_another_processor():
    assert mismatches(result(1.0001, "elsewhere"), [result(1.0)]) == []
    assert mismatches(result(1.01, "elsewhere"), [result(1.0)]) == ["score"]
