"""Real processes, really killed."""

import os
import signal

import pandas as pd
import pytest

from sandbox import TOY as TOY_FOLDER
from sandbox import wait_until

pytestmark = pytest.mark.slow

TOY = "lib/icml25/papers/toy/study.py"
STUDY_ONLY = ("run", "toy", "--no-notebook", "--workers", 2)
LONG = """
def descend(seed):
    import torch

    from icml25.nn.checkpoints import resumable

    rng, weight = np.random.default_rng(seed), torch.zeros(1)
    for step in resumable(range(6), weight, rng):
        with Path("steps").open("a") as steps:
            steps.write(str(step))
        while step == 3 and Path("pause").exists():
            time.sleep(0.05)
        weight.mul_(0.5).add_(rng.normal())
    return weight.item()


def draw("""


def ctrl_c(process):
    os.killpg(process.pid, signal.SIGINT)


STOPS = [
    pytest.param(lambda process: process.kill(), -signal.SIGKILL, id="kill-9"),
    pytest.param(ctrl_c, 130, id="ctrl-c"),
    pytest.param(lambda process: process.terminate(), 130, id="terminate"),
]


@pytest.mark.parametrize(("stop", "status"), STOPS)
def test_a_stopped_run_keeps_its_trials_leaves_no_process_and_resumes(sandbox, stop, status):
    (sandbox.root / "hang").touch()
    process = sandbox.start(*STUDY_ONLY)
    wait_until(lambda: len(sandbox.trial_files()) == 3, "three trials are stored")
    assert len(sandbox.processes()) >= 3
    stop(process)
    assert "Traceback" not in sandbox.finish(process, status)
    wait_until(lambda: not sandbox.processes(), "the workers are gone")

    (sandbox.root / "hang").unlink()
    assert "3 trials loaded, 3 computed" in sandbox.run(*STUDY_ONLY)
    sandbox.run(*STUDY_ONLY, "--out", "clean")
    pd.testing.assert_frame_equal(sandbox.trials(), sandbox.trials("clean/toy"), check_exact=True)


def add_twin(sandbox):
    """A second paper, whose chapter has nothing to run."""
    sandbox.add_paper("twin", (sandbox.root / TOY).read_text())
    opening = (TOY_FOLDER / "chapter.py").read_text().partition("import os")[0]
    (sandbox.root / "notebooks/twin.py").write_text(opening)


@pytest.mark.parametrize("others", [(), ("twin",)], ids=["alone", "beside"])
@pytest.mark.parametrize(("stop", "status"), STOPS)
@pytest.mark.usefixtures("recorded_toy")
def test_a_stopped_notebook_leaves_no_kernel(sandbox, stop, status, others):
    add_twin(sandbox)
    (sandbox.root / "kernel-hang").touch()
    process = sandbox.start("run", "toy", *others)
    wait_until((sandbox.root / "kernel-is-hanging").exists, "the kernel hangs")
    stop(process)
    assert "Traceback" not in sandbox.finish(process, status)
    wait_until(lambda: not sandbox.processes(), "the kernel is gone")


@pytest.mark.parametrize(
    ("flag", "message"), [("die", "A worker process died"), ("raise", "the toy was told to fail")]
)
def test_a_failing_trial_fails_its_paper_and_no_other(sandbox, flag, message):
    study = (sandbox.root / "lib/icml25/papers/toy/study.py").read_text()
    sandbox.add_paper("sound", study.replace("seed >= 3", "False"))
    (sandbox.root / flag).touch()
    output = sandbox.run("run", "toy", "sound", "--no-notebook", "--workers", 1, status=1)
    assert message in output
    assert len(sandbox.trial_files()) == 3
    assert sandbox.report("runs/quick/sound")["claims"][0]["verdict"] == "supported"
    index = (sandbox.root / "runs/quick/index.html").read_text(encoding="utf-8")
    assert "toy: failed" in index
    assert message in index
    wait_until(lambda: not sandbox.processes(), "the workers are gone")


@pytest.mark.parametrize(
    ("flag", "message"),
    [("kernel-die", "kernel died"), ("kernel-raise", "the chapter was told to fail")],
)
@pytest.mark.usefixtures("recorded_toy")
def test_a_failing_notebook_ends_the_run_with_a_message(sandbox, flag, message):
    (sandbox.root / flag).touch()
    output = sandbox.run("run", "toy", status=1)
    assert message in output
    assert "Traceback" not in output
    assert sandbox.report()["trials"] == {"loaded": 0, "computed": 6}
    wait_until(lambda: not sandbox.processes(), "the kernel is gone")


@pytest.mark.usefixtures("recorded_toy")
def test_a_failing_notebook_spoils_no_other_paper(sandbox):
    add_twin(sandbox)
    (sandbox.root / "kernel-raise").touch()
    output = sandbox.run("run", "toy", "twin", status=1)
    assert "the chapter was told to fail" in output and "Traceback" not in output
    assert "toy: failed" in (sandbox.root / "runs/quick/index.html").read_text(encoding="utf-8")
    assert [path.parent.name for path in sandbox.root.glob("runs/*/*/notebook.html")] == ["twin"]


@pytest.mark.usefixtures("recorded_toy")
def test_two_runs_share_one_store(sandbox):
    command = ("run", "toy", "--seeds", 40, "--set", "pause=0.05", "--workers", 1)
    for process in [sandbox.start(*command), sandbox.start(*command)]:
        sandbox.finish(process)
    assert len(sandbox.trials()) == 40
    assert not list(sandbox.root.glob("runs/**/*.part"))
    assert "40 trials loaded, 0 computed" in sandbox.run(*command, "--no-notebook")


def test_a_trial_learns_the_device_and_the_report_names_torch(sandbox):
    sandbox.edit(
        TOY, "import numpy as np", "import numpy as np\nfrom icml25.harness import machine"
    )
    sandbox.edit(TOY, '"diverged": np.inf', '"device": machine.device()')
    sandbox.run(*STUDY_ONLY, "--device", "cpu", "--out", "asked")
    assert set(sandbox.trials("asked/toy")["device"]) == {"cpu"}
    assert "torch" not in sandbox.report("asked/toy")["provenance"]["versions"]
    sandbox.run(*STUDY_ONLY)  # auto has to ask PyTorch
    assert "torch" in sandbox.report()["provenance"]["versions"]


def test_damaged_trials_are_recomputed(sandbox):
    sandbox.run(*STUDY_ONLY)
    before = sandbox.trials()
    emptied, cut, swapped, *whole = sandbox.trial_files()
    emptied.write_bytes(b"")
    cut.write_bytes(cut.read_bytes()[:200])
    swapped.write_bytes(whole[0].read_bytes())
    output = sandbox.run(*STUDY_ONLY)
    assert "3 trials loaded, 3 computed" in output and "3 stored trials are damaged" in output
    pd.testing.assert_frame_equal(sandbox.trials(), before, check_exact=True)

    sandbox.edit(TOY, "values.mean()", "np.mean(values)")
    output = sandbox.run(*STUDY_ONLY)
    assert "6 stored trials are set aside, since icml25.papers.toy.study changed" in output
    assert "0 trials loaded, 6 computed" in output


def test_a_trial_that_is_killed_goes_on_from_its_saved_state(sandbox):
    sandbox.add_paper("long", (TOY_FOLDER / "study.py").read_text().replace("\ndef draw(", LONG))
    sandbox.edit(TOY.replace("toy", "long"), "+ shift", "+ descend(seed)")
    sandbox.env["ICML25_SAVE_SECONDS"] = "0"
    command, steps = ("run", "long", "--no-notebook", "--seeds", 1), sandbox.root / "steps"
    (sandbox.root / "pause").touch()
    process = sandbox.start(*command)
    wait_until(lambda: steps.exists() and steps.read_text() == "0123", "the fourth step begins")
    process.kill()
    wait_until(lambda: not sandbox.processes(), "the worker is gone")

    (sandbox.root / "pause").unlink()
    sandbox.run(*command)
    assert steps.read_text() == "0123" + "345"
    assert not list(sandbox.root.glob("runs/**/*.pt"))
    sandbox.run(*command, "--out", "clean")
    assert sandbox.trials("runs/quick/long").equals(sandbox.trials("clean/long"))
