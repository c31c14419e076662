"""A record is a fact about a commit: what leaves it standing, and what renews which part."""

import re
import shutil

import pytest

from icml25.harness import paths
from sandbox import TOY, Sandbox, wait_until

pytestmark = pytest.mark.slow

STUDY = "lib/icml25/papers/pair/study.py"
WALK = "normal(1, size", "normal(1.001, size"


def snapshot(folder, pattern="*"):
    return {p.relative_to(folder): p.read_bytes() for p in folder.rglob(pattern) if p.is_file()}


def commits(box):
    experiments = box.report("results/pair")["provenance"]["experiments"]
    return {name: [*e["earlier_commits"], e["commit"]] for name, e in experiments.items()}


def equipped(box, study):
    box.add_paper("pair", study)
    # It has no chapter.
    box.edit("lib/icml25/cli.py", "notebooks.refresh_outputs(study.slug)", "pass")
    box.record = box.root / "results/pair"
    return box


@pytest.fixture
def pair(sandbox):
    return equipped(sandbox, (TOY / "pair.py").read_text())


def test_refactoring_stales_nothing_and_stamps_nothing(pair):
    first = pair.commit()
    pair.run("record", "pair")
    assert commits(pair) == {"spread": [first], "walk": [first]}
    assert pair.report("results/pair")["provenance"]["experiments"]["walk"]["versions"]["numpy"]
    before = snapshot(pair.record)

    pair.edit(STUDY, "It needs at least one.", "Give one or more.")
    pair.edit(STUDY, "checked(", "at_least_one(")
    source = (pair.root / STUDY).read_text()
    moved = source[source.index("def at_least_one") : source.index("def trials")]
    (pair.root / STUDY).with_name("parts.py").write_text(source[: source.index("@data")] + moved)
    pair.edit(STUDY, moved, "from icml25.papers.pair.parts import spread, walk\n")
    assert pair.commit() != first
    assert "8 trials loaded, 0 computed" in pair.run("record", "pair")
    assert snapshot(pair.record) == before

    for file in (STUDY, STUDY.replace("study", "parts")):  # an experiment's own name may change too
        pair.edit(file, "walk", "stroll")
    assert "the record stands" in pair.run("check", "pair")
    assert "8 trials loaded, 0 computed" in pair.run("record", "pair")
    assert commits(pair) == {"spread": [first], "stroll": [first]}


def test_a_changed_formula_or_setting_stales_only_its_experiment(pair):
    first = pair.commit()
    pair.run("record", "pair")
    spreads = snapshot(pair.record, "spread-*")

    pair.edit(STUDY, *WALK)
    assert "is stale in walk. Run `icml25 record pair`" in pair.run("check", "pair", status=1)
    second = pair.commit()
    assert "4 trials loaded, 4 computed" in pair.run("record", "pair")
    assert commits(pair) == {"spread": [first], "walk": [second]}
    assert snapshot(pair.record, "spread-*") == spreads

    pair.edit(STUDY, "size: int = 30", "size: int = 40")
    assert "stale in spread. " in (output := pair.run("check", "pair", status=1))
    assert "its settings changed" in output
    pair.edit(STUDY, "Settings(), 4", "Settings(), 5")
    third = pair.commit()
    assert "4 trials loaded, 6 computed" in pair.run("record", "pair")
    assert commits(pair) == {"spread": [third], "walk": [second, third]}
    assert len(pair.trial_files("results/pair")) == 10


def test_a_new_cut_for_the_pins_cannot_hide_a_changed_formula(pair):
    pair.run("record", "pair")
    pair.edit(STUDY, *WALK)
    pair.edit(STUDY, '"steps": 3', '"steps": 4')
    assert "4 trials loaded, 4 computed" in pair.run("record", "pair")


def test_uncommitted_source_is_named_once_it_is_committed_and_else_computed_again(pair):
    pair.commit()
    pair.edit(STUDY, *WALK)
    assert "not at a commit" in pair.run("record", "pair")
    assert commits(pair)["walk"][0].startswith("uncommitted:")
    draft = shutil.copytree(pair.record, pair.root / "draft")
    commit = pair.commit()
    assert "0 computed" in pair.run("record", "pair")
    assert commits(pair) == {"spread": [commit], "walk": [commit]}

    shutil.copytree(draft, pair.record, dirs_exist_ok=True)
    pair.edit(STUDY, "at least one", "one")
    pair.commit()
    assert "0 trials loaded, 8 computed" in pair.run("record", "pair")


def test_half_a_recording_leaves_the_record_whole_and_resumes_elsewhere(pair, tmp_path):
    pair.run("record", "pair")
    before = snapshot(pair.record)
    pair.edit(STUDY, *WALK)
    (pair.root / "hang").touch()
    process = pair.start("record", "pair", "--workers", 1)
    wait_until(lambda: len(pair.trial_files("results/pair/pending")) == 2, "two walks are stored")
    process.kill()
    assert before.items() <= snapshot(pair.record).items()

    study = (pair.root / STUDY).read_text().replace("checked", "counted")
    other = equipped(Sandbox(tmp_path / "other"), study)
    shutil.copytree(pair.record, other.record)
    assert "6 trials loaded, 2 computed" in other.run("record", "pair")
    assert not (other.root / "results/pair/pending").exists()

    (pair.root / "hang").unlink()
    pair.edit(STUDY, "1.001", "1.002")  # the two finished walks are not this formula's
    assert "4 trials loaded, 4 computed" in pair.run("record", "pair")


def test_verify_sees_what_pins_cannot_and_writes_nothing(pair):
    pair.run("record", "pair")
    before = snapshot(pair.root / "results")
    assert "all 2 arms match the record to rounding" in pair.run("verify", "pair")
    pair.edit(STUDY, "(steps > 10) * 0.0", "(steps > 10) * 0.1")
    pair.run("check", "pair")
    assert "walk(steps=50, seed=0): end is " in pair.run("verify", "pair", status=1)
    assert "all 1 arms match" in pair.run("verify", "pair", "--claim", "P2")
    assert snapshot(pair.root / "results") == before


def test_a_claim_runs_alone_and_list_gives_its_cost(pair):
    output = pair.run("run", "pair", "--claim", "P1", "--profile", "full")
    assert "computing 4 of 4 trials (4 of walk)" in output
    assert [claim["id"] for claim in pair.report("runs/full/pair")["claims"]] == ["P1"]
    assert "4 trials loaded, 4 computed" in pair.run(
        "run", "pair", "--profile", "full", "--no-notebook"
    )
    pair.run("record", "pair")
    output = pair.run(
        "run", "--claim", "P2", "--profile", "full", "--out", "fresh", "--workers", 64
    )
    assert "by the record" in output and "with 64" not in output
    assert set(pair.trials("fresh/pair")["experiment"]) == {"spread"}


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
    sandbox.edit("lib/icml25/papers/toy/study.py", "+ shift", "- shift")
    stale = papermill()
    assert "is stale" in stale
    assert "icml25 record toy" in stale
    assert not (sandbox.root / "runs").exists()
    assert "0 trials loaded, 7 computed" in papermill("-p", "seeds", 7)
    assert snapshot(sandbox.root / "results") == record


def test_changed_arithmetic_fails_both_nbval_and_the_staleness_test(sandbox):
    for name in ("test_results.py", "conftest.py", "sandbox.py"):
        shutil.copy(paths.ROOT / "tests" / name, sandbox.root)
    method = "lib/icml25/papers/mnar_transfer/method.py"
    sandbox.edit(method, "core = pinv(U[rows]", "core = 1.1 * pinv(U[rows]")
    # The first complaint is about a number, well before the stale notice or the shown source.
    nbval = ("--nbval", "--nbval-current-env", "notebooks/mnar-transfer.ipynb", "--color=no")
    output = sandbox.run(*nbval, "-x", module="pytest", status=1)
    assert "mismatch 'stdout'" in output
    assert "mean squared error" in output
    output = sandbox.run("test_results.py", "-k", "not_stale and mnar", module="pytest", status=1)
    stale = re.search(r"The record of mnar-transfer is stale in ([\w, ]+)\.", output)[1]
    assert "compare" in stale and "anatomy" not in stale
    assert "1 failed" in output


def test_a_slip_in_shared_code_stales_the_experiments_that_run_it(sandbox):
    sandbox.edit("lib/icml25/harness/stacking.py", "list(stack).index(seed)", "0")
    assert "fql is stale in stitching, one_step. " in sandbox.run("check", "fql", status=1)
