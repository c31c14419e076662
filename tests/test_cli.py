import json
import re
import shutil
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

from icml25 import cli, papers
from icml25.harness import paths
from icml25.papers.arena_hard import simulation
from icml25.papers.online_conformal import streams
from icml25.papers.scaling_laws import families
from sandbox import JUPYTER, wait_until
from short_chapters import keep_what_reads


@pytest.fixture
def icml25(tmp_path, monkeypatch, capsys):
    """Run the command in this process, in an empty folder."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(cli.signal, "signal", lambda *_: None)

    def run(line):
        monkeypatch.setattr(sys, "argv", ["icml25", *line.split()])
        with pytest.raises(SystemExit) as stop:
            cli.main()
        return stop.value.code, "".join(capsys.readouterr())

    return run


def test_list(icml25):
    status, output = icml25("list --json")
    assert status == 0
    assert [entry["slug"] for entry in json.loads(output)] == papers.slugs()
    (mnar,) = (entry for entry in json.loads(output) if entry["slug"] == "mnar-transfer")
    recorded = pd.read_csv(paths.RESULTS / "mnar-transfer/trials.csv")["seconds"].sum()
    assert 0 < mnar["costs"]["MT1"] < recorded
    assert re.search(
        r"Online Conformal Prediction.*OC1 +\d+ s on one core", icml25("list")[1], re.S
    )


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("run", ["--all", "scaling-laws"]),
        ("run --all scaling-laws", ["either"]),
        ("run scaling-laws nope", ["'nope'", "online-conformal"]),
        ("record nope", ["'nope'", "online-conformal"]),
        ("verify nope", ["'nope'", "online-conformal"]),
        ("check nope", ["'nope'", "online-conformal"]),
        ("run --claim ZZ9", ["'ZZ9'", "OC1"]),
        ("run fql --claim OC1", ["'OC1'", "FQ1"]),
        ("fetch nope", ["'nope'", "online-conformal"]),
        ("run --all --profile huge", ["'huge'", "quick, full"]),
        ("run fql sync --profile large", ["sync profile 'large'", "quick, full."]),
        ("run --all --profile large --set alpha=0.2", ["'alpha'", "maze_steps"]),
        ("run online-conformal --set alfa=0.2", ["'alfa'", "alpha, steps"]),
        ("run --all --set alpha", ["KEY=VALUE"]),
        ("run --all --set alpha=1.5", ["alpha", "below 1"]),
        ("run --all --set alpha=nan", ["alpha", "a number"]),
        ("run --all --set steps=2.5", ["steps", "whole number"]),
        ("run --all --set real_data=1", ["real_data", "true or false"]),
        ("run --all --seeds 0", ["seeds", "from 1"]),
        ("run --all --seeds few", ["--seeds"]),
        ("run --all --workers 0", ["workers", "at least 1"]),
        ("run --all --device gpu", ["'gpu'", "auto, cpu, cuda"]),
        ("run --all --device cuda:99", ["'cuda:99'", "auto or cpu"]),
        ("run --all --scheduler 127.0.0.1", ["tcp://HOST:PORT", "'127.0.0.1'"]),
        ("run --all --scheduler pigeon://127.0.0.1:1", ["tcp://HOST:PORT"]),
        ("run --all --scheduler tcp://127.0.0.1:99999", ["tcp://HOST:PORT"]),
        ("run --all --scheduler 127.0.0.1:1 --workers 2", ["either workers or a scheduler"]),
        ("run --all --out bad.csv/inside", ["Cannot write to bad.csv"]),
        (f"run --all --out {paths.RESULTS}", ["icml25 record"]),
        ("run mnar-transfer --data bad.csv", ["mnar-transfer", "online-conformal, scaling-laws"]),
        ("run online-conformal --data absent.csv", ["absent.csv", "No such file"]),
        ("run online-conformal --data bad.csv", ["bad.csv, row 3, column 'forecast'", "'oops'"]),
        ("run scaling-laws --data bad.csv", ["bad.csv", "run, parameters, tokens, loss"]),
    ],
)
def test_bad_input_exits_2_before_any_work(icml25, tmp_path, line, words):
    (tmp_path / "bad.csv").write_text("y,forecast\n1,2\n3,oops\n")
    status, output = icml25(line)
    assert status == 2
    assert all(word in output for word in words), output
    assert [path.name for path in tmp_path.iterdir()] == ["bad.csv"]


def loaded_after(code):
    probe = f"import sys\n{code}\nprint(*sys.modules)"
    return set(subprocess.check_output([sys.executable, "-c", probe], text=True).split())


def test_help_loads_no_heavy_library():
    assert not loaded_after("import icml25.cli") & {"numpy", "pandas", "matplotlib"}


def test_a_worker_starts_without_pandas():
    assert "pandas" not in loaded_after("from icml25.harness import pins, pool, study")


@pytest.mark.slow
def test_no_notebook_needs_no_jupyter(sandbox):
    block = f"import sys\nsys.modules.update(dict.fromkeys({JUPYTER}))\n"
    (sandbox.root / "lib/sitecustomize.py").write_text(block)
    refusal = sandbox.run("run", "toy", status=2)
    assert "--no-notebook" in refusal
    assert f'{sys.executable} -m pip install "icml25[notebooks]"' in refusal
    assert "6 computed" in sandbox.run("run", "toy", "--no-notebook")


@pytest.mark.slow
def test_a_missing_extra_is_named_and_spoils_no_other_paper(sandbox):
    sandbox.add_paper("heavy", "import torch")
    (sandbox.root / "lib/torch.py").write_text("raise ModuleNotFoundError(name='torch')")
    assert 'pip install "icml25[models]"' in sandbox.run("run", "heavy", status=2)
    sandbox.edit("lib/icml25/papers/toy/study.py", "    time.sleep(pause)", "    import torch")
    late = sandbox.run("run", "toy", "--no-notebook", status=1)
    assert 'pip install "icml25[models]"' in late
    assert "Traceback" not in late
    listed = {entry["slug"]: entry for entry in json.loads(sandbox.run("list", "--json"))}
    assert "needs torch" in listed["heavy"]["unavailable"]
    assert listed["online-conformal"]["reads_data"]


@pytest.mark.slow
@pytest.mark.usefixtures("recorded_toy")
def test_the_notebook_runs_in_this_interpreter_whatever_kernels_are_installed(sandbox):
    kernel = sandbox.root / "jupyter/kernels/python3"
    kernel.mkdir(parents=True)
    spec = {"argv": ["false"], "display_name": "Broken", "language": "python"}
    (kernel / "kernel.json").write_text(json.dumps(spec))
    startup = sandbox.root / "ipython/profile_default/startup"
    startup.mkdir(parents=True)
    (startup / "quit.py").write_text("import os; os._exit(1)")
    sandbox.env |= {"JUPYTER_PATH": str(kernel.parents[1]), "IPYTHONDIR": str(startup.parents[1])}

    out = "an {odd} folder's name"
    assert "0 trials loaded, 3 computed" in sandbox.run(
        "run", "toy", "--seeds", 3, "--set", "shift=-1", "--out", out
    )
    page = (sandbox.root / out / "toy/notebook.html").read_text(encoding="utf-8")
    assert f"interpreter {sys.executable}" in page
    report = sandbox.report(f"{out}/toy")
    assert (report["trials"], report["seeds"]) == ({"loaded": 0, "computed": 3}, [0, 1, 2])

    index = (sandbox.root / out / "index.html").read_text(encoding="utf-8")
    assert re.findall(r'class="verdict ([\w-]+)"', index)[:2] == ["not-supported", "supported"]
    assert "&lt;b&gt;mean" in index
    links = re.findall(r'href="(toy/[^"]+)"', index)
    assert len(links) == 4
    assert all((sandbox.root / out / link).is_file() for link in links)


def test_a_setting_reaches_the_user_s_table(icml25, tmp_path):
    y = np.random.default_rng(0).normal(size=900)
    pd.DataFrame({"y": y, "forecast": 0.0}).to_csv("mine.csv", index=False)
    line = "run --claim OC2 --data mine.csv --seeds 1 --set alpha=0.5 --set steps=100"
    assert icml25(line)[0] == 0
    folder = tmp_path / "runs/quick/online-conformal"
    got = pd.read_csv(folder / "your_data.csv").dropna()
    assert got["y"].between(got["lower"], got["upper"]).mean() == pytest.approx(0.5, abs=0.08)
    assert json.loads((folder / "report.json").read_bytes())["your_data"]["file"].endswith(
        "mine.csv"
    )


@pytest.mark.slow
def test_compiled_loops_need_no_folder_to_write_to(sandbox):
    # Root may write anywhere, so files stand where the caches' folders would go.
    for cache in ("lib/icml25/papers/online_conformal/__pycache__", "home"):
        shutil.rmtree(sandbox.root / cache, ignore_errors=True)
        (sandbox.root / cache).touch()
    sandbox.env |= dict.fromkeys(("HOME", "XDG_CACHE_HOME"), str(sandbox.root / "home"))
    sandbox.env.pop("NUMBA_CACHE_DIR", None)
    sandbox.run("run", "--claim", "OC2", "--seeds", 1, "--set", "steps=100")


@pytest.mark.slow
def test_all_runs_every_paper_and_only_quick_studies_share_a_worker(sandbox):
    folder = sandbox.root / "lib/icml25/papers"
    for slug in papers.slugs():
        shutil.rmtree(folder / slug.replace("-", "_"))
    sandbox.edit(folder / "toy/study.py", '"diverged": np.inf', '"process": os.getpid()')
    sandbox.add_paper("twin", (folder / "toy/study.py").read_text())
    for profile, workers in {"quick": 1, "full": 2}.items():
        sandbox.run("run", "--all", "--profile", profile, "--no-notebook", "--workers", 1)
        tables = [sandbox.trials(f"runs/{profile}/{slug}") for slug in ("toy", "twin")]
        assert pd.concat(tables)["process"].nunique() == workers
        wait_until(lambda: not sandbox.processes(), "the workers are gone")


def own_table(slug):
    rng = np.random.default_rng(0)
    if slug == "arena-hard":
        return simulation.votes([0, 1], [5, 5], 0, rng, 300).replace("model 1", "=1+1 <script>")
    if slug == "scaling-laws":
        return families.as_table(families.simulate([1e8, 1e9], 0.0, rng))
    return pd.DataFrame(dict(zip(["y", "forecast"], streams.demand(300, 0.9, rng), strict=True)))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("slug", "column"),
    [("online-conformal", "upper"), ("scaling-laws", "predicted"), ("arena-hard", "low")],
)
def test_own_data_runs_through_the_chapter(sandbox, slug, column):
    table = own_table(slug).assign(note="=1+1 <script>")
    table.to_csv(sandbox.root / "mine.csv", sep=";", decimal=",", index=False)
    keep_what_reads(sandbox.root / f"notebooks/{slug}.py", "data")
    sandbox.run("run", slug, "--data", "mine.csv", "--seeds", 1)
    folder = sandbox.root / "runs/quick" / slug
    written = pd.read_csv(folder / "your_data.csv")
    assert len(written) == (2 if slug == "arena-hard" else len(table))
    assert written[column].iloc[-1] > 0
    assert "'=1+1 <script>" in written.to_numpy()
    page = (folder / "notebook.html").read_text(encoding="utf-8")
    assert f"Wrote {len(written)} rows" in page
    assert not (folder / "earlier").exists()  # the chapter made the same table as the command
    assert "1+1 <script>" not in page
