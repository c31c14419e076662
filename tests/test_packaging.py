"""What a new user installs: the wheel, and the conda environment."""

import os
import subprocess
import sys
import tomllib

import pytest
import yaml
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from icml25 import papers
from icml25.harness import paths

PROJECT = tomllib.loads((paths.ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
EXTRAS = PROJECT["optional-dependencies"]


def test_the_conda_environment_is_in_step_with_the_project():
    *conda, pip = yaml.safe_load((paths.ROOT / "environment.yml").read_bytes())["dependencies"]
    oldest = PROJECT["requires-python"].removeprefix(">=")
    assert conda == [f"python={oldest}", "pip"]  # every package comes from pyproject.toml
    constraint, editable = pip["pip"]
    assert constraint == "--constraint constraints.txt"
    asked = Requirement(editable.replace("--editable .", "icml25")).extras
    assert asked <= set(EXTRAS)
    included = (Requirement(line) for extra in asked for line in EXTRAS[extra])
    assert "lab" in asked.union(*(each.extras for each in included if each.name == "icml25"))


def test_every_dependency_has_a_pin_that_the_project_allows():
    lines = (paths.ROOT / "constraints.txt").read_text(encoding="utf-8").split()
    pins = {canonicalize_name(n): version for n, version in (line.split("==") for line in lines)}
    for line in (*PROJECT["dependencies"], *(line for extra in EXTRAS.values() for line in extra)):
        if (wanted := Requirement(line)).name != "icml25":
            assert pins[canonicalize_name(wanted.name)] in wanted.specifier, line


@pytest.mark.slow
def test_the_wheel_and_a_downloaded_notebook_run_in_an_empty_folder(tmp_path):
    site, work = tmp_path / "site", tmp_path / "work"
    work.mkdir()

    def run(*arguments):
        command = [sys.executable, "-m", *map(str, arguments)]
        env = os.environ | {"PYTHONPATH": str(site)}
        done = subprocess.run(command, cwd=work, env=env, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr

    alone = "--no-deps", "--no-index", "--no-build-isolation"
    run("pip", "wheel", *alone, "--wheel-dir", tmp_path, paths.ROOT)
    run("pip", "install", *alone, "--no-compile", "--target", site, *tmp_path.glob("*.whl"))
    shipped = site / "icml25/_book"
    for slug in papers.slugs():
        assert {path.suffix for path in shipped.glob(f"notebooks/{slug}.*")} == {".py", ".ipynb"}
        stored = (f"results/{slug}/trials/*/*.npz", f"results/{slug}/*.*")
        for pattern in stored:
            assert len(list(shipped.glob(pattern))) == len(list(paths.ROOT.glob(pattern))) > 0

    # Were the checkout read in place of the package, the mark would not show.
    source = shipped / "notebooks/mnar-transfer.py"
    source.write_text(source.read_text("utf-8") + "\n# %%\nprint(chapter.paths.ROOT)\n", "utf-8")
    run("icml25", "run", "mnar-transfer", "--seeds", 1)
    assert str(shipped) in (work / "runs/quick/mnar-transfer/notebook.html").read_text("utf-8")

    (work / "mine.ipynb").write_bytes((paths.NOTEBOOKS / "mnar-transfer.ipynb").read_bytes())
    run("papermill", "mine.ipynb", "out.ipynb")
    assert "The recorded full study: " in (work / "out.ipynb").read_text("utf-8")
