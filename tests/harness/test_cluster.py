"""A real scheduler and workers on loopback. Each worker has its own folder, code and cache."""

import hashlib
import json
import os
import shutil
import signal
import socket

import distributed
import pytest

from sandbox import TOY, Sandbox, wait_until

pytestmark = pytest.mark.slow

CONTENT = b"2.5"
PIN = {"url": "file:///nowhere", "sha256": hashlib.sha256(CONTENT).hexdigest()}
SOURCES = [{"title": "A number", "licence": "", "credit": "", "files": {"shift.txt": PIN}}]
WORK = """
from icml25.data import registry
from icml25.harness.sharing import shared


def pretrain():
    with Path("calls").open("a") as calls:
        calls.write("x")
    time.sleep(0.5)  # long enough for a second worker to ask
    return Outcome({"shift": float(registry.fetch("toy/shift.txt").read_text())})


def draw("""
SHARER = (
    (TOY / "study.py")
    .read_text()
    .replace("\ndef draw(", WORK)
    .replace("+ shift", '+ shared(Trial(pretrain, {})).metrics["shift"]')
    .replace("vars(settings), seed)", 'vars(settings), seed, ("toy/shift.txt",))')
)


def equip(box):
    box.add_paper("sharer", SHARER)
    (box.root / "lib/icml25/data/sources/toy.json").write_text(json.dumps(SOURCES))
    return box


class Cluster:
    def __init__(self, folder):
        self.folder, self.boxes = folder, [Sandbox(folder / "scheduler")]
        file = folder / "scheduler.json"
        options = "--host 127.0.0.1 --port 0 --no-dashboard --dashboard-address 127.0.0.1:0"
        self.scheduler = self.boxes[0].start(
            "scheduler", *options.split(), "--scheduler-file", file, module="dask"
        )
        wait_until(lambda: file.exists() and file.read_text().endswith("}"), "a scheduler starts")
        self.address = json.loads(file.read_text())["address"]
        self.client = distributed.Client(self.address, set_as_default=False)
        self.run = "--no-notebook", "--scheduler", self.address

    def machine(self):
        self.boxes.append(equip(Sandbox(self.folder / f"worker-{len(self.boxes)}")))
        return self.boxes[-1]

    def join(self, box):
        before = len(self.client.nthreads())
        options = "--host 127.0.0.1 --nthreads 1 --no-dashboard --dashboard-address 127.0.0.1:0"
        process = box.start("worker", self.address, *options.split(), module="dask")
        self.client.wait_for_workers(before + 1, timeout=300)
        return process


@pytest.fixture
def cluster(tmp_path):
    started = Cluster(tmp_path)
    yield started
    started.client.close()
    for box in started.boxes:
        box.kill_leftovers()


def trial_processes(box):
    return [p for p in box.processes() if "LokyProcess" in " ".join(p.cmdline())]


def test_a_cluster_gives_the_local_metrics_and_shares_data_and_work(sandbox, cluster):
    (equip(sandbox).root / "cache/toy").mkdir(parents=True)
    (sandbox.root / "cache/toy/shift.txt").write_bytes(CONTENT)
    workers = [cluster.machine(), cluster.machine()]
    for box in workers:
        cluster.join(box)
    papers = "sharer", "csl"  # csl trains with PyTorch, whose rounding depends on its threads
    sandbox.run("run", *papers, *cluster.run, "--out", "far")
    assert not (sandbox.root / "calls").exists()
    assert [file.read_text() for file in cluster.folder.glob("worker-*/calls")] == ["x"]
    assert not cluster.client.list_datasets()
    wait_until(lambda: not any(map(trial_processes, workers)), "the trials' processes end")

    sandbox.run("run", *papers, "--no-notebook", "--workers", 1, "--out", "near")
    for paper in papers:
        assert sandbox.trials(f"far/{paper}").equals(sandbox.trials(f"near/{paper}"))
    assert sandbox.trials("far/sharer")["mean"].mean() == pytest.approx(2.5, abs=0.1)


def test_a_killed_worker_loses_nothing(sandbox, cluster):
    doomed = cluster.machine()
    (doomed.root / "hang").touch()
    worker = cluster.join(doomed)
    run = sandbox.start("run", "toy", *cluster.run)
    wait_until(lambda: len(sandbox.trial_files()) == 3, "the worker hangs in the fourth trial")
    os.killpg(worker.pid, signal.SIGKILL)
    wait_until(lambda: not cluster.client.nthreads(), "the scheduler misses it")
    cluster.join(cluster.machine())
    assert "6 computed" in sandbox.finish(run)
    sandbox.run("run", "toy", "--no-notebook", "--out", "near")
    assert sandbox.trials().equals(sandbox.trials("near/toy"))


def test_a_worker_with_other_code_is_refused_whenever_it_joins(sandbox, cluster):
    other = cluster.machine()
    other.edit("lib/icml25/papers/toy/study.py", "+ shift", "- shift")
    early = sandbox.start("run", "toy", *cluster.run)
    assert "computing 6 of 6 trials" in early.stdout.readline()
    assert "no workers yet" in early.stdout.readline()
    cluster.join(other)
    for output in (sandbox.finish(early, 1), sandbox.run("run", "toy", *cluster.run, status=1)):
        assert "has other code" in output and "Traceback" not in output
    shutil.rmtree(other.root / "lib/icml25/papers/toy")
    assert "has other code" in sandbox.run("run", "toy", *cluster.run, status=1)
    assert not sandbox.trial_files()


def test_failures_on_a_cluster_name_their_cause_and_keep_finished_trials(sandbox, cluster):
    box = cluster.machine()
    cluster.join(box)
    output = sandbox.run("run", "toy", *cluster.run, "--device", "cuda:99", status=1)
    assert "On the worker" in output and "no device 'cuda:99'" in output
    for fault, words in {"raise": "told to fail", "die": "ran out of memory"}.items():
        (box.root / fault).touch()
        assert words in sandbox.run("run", "toy", *cluster.run, status=1)
        assert len(sandbox.trial_files()) == 3
        (box.root / fault).unlink()

    (box.root / "hang").touch()
    for stop in ("client", "scheduler"):
        wait_until(lambda: not trial_processes(box), "the last run's processes end")
        run = sandbox.start("run", "toy", *cluster.run)
        wait_until(lambda: trial_processes(box), "a trial starts")
        if stop == "client":
            run.send_signal(signal.SIGINT)
            assert "Interrupted" in sandbox.finish(run, 130)
        else:
            cluster.client.close()
            cluster.scheduler.kill()
            output = sandbox.finish(run, 1)
            assert "was lost" in output and "Traceback" not in output
    assert "3 trials loaded" in sandbox.run("run", "toy", "--no-notebook")


@pytest.mark.parametrize("listens", [False, True])
def test_an_unreachable_scheduler_fails_once_before_any_work(sandbox, listens):
    sandbox.edit("lib/icml25/harness/cluster.py", "CONNECT_SECONDS = 10", "CONNECT_SECONDS = 1")
    with socket.socket() as ours:
        ours.bind(("127.0.0.1", 0))
        if listens:  # but never answers
            ours.listen()
        address = f"tcp://127.0.0.1:{ours.getsockname()[1]}"
        output = sandbox.run("run", "toy", "scaling-laws", "--scheduler", address, status=1)
    assert output.count("Cannot reach a Dask scheduler") == 1 and "Traceback" not in output
    assert not (sandbox.root / "runs").exists()
