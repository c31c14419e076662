"""What a new user installs: the wheel, and the conda environment."""

import importlib.metadata
import os
import subprocess
import sys
import tomllib

import pytest
import yaml
from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name

from icml25 import papers
from icml25.harness import paths
from sandbox import python_path
from short_chapters import keep_what_reads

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


def pins(python):
    lines = (paths.ROOT / "constraints.txt").read_text(encoding="utf-8").splitlines()
    where = {"python_full_version": python, "python_version": python.rpartition(".")[0]}
    kept = (r for r in map(Requirement, lines) if not r.marker or r.marker.evaluate(where))
    return {canonicalize_name(r.name): next(iter(r.specifier)).version for r in kept}


@pytest.mark.parametrize("python", ["3.11.0", "3.12.0", "3.13.0", "3.14.0"])
def test_the_pins_suit_each_python_and_no_bound_is_below_its_pin(python):
    pinned = pins(python)
    for line in (*PROJECT["dependencies"], *(line for extra in EXTRAS.values() for line in extra)):
        if (wanted := Requirement(line)).name != "icml25":
            assert f">={pinned[canonicalize_name(wanted.name)]}" in map(str, wanted.specifier), line
    for installed in importlib.metadata.distributions():
        if pinned.get(canonicalize_name(installed.name)) == installed.version:
            allowed = SpecifierSet(installed.metadata.get("Requires-Python", ""))
            assert python in allowed, installed.name


@pytest.mark.slow
def test_the_wheel_runs_in_an_empty_folder(tmp_path):
    site, work = tmp_path / "site", tmp_path / "work"
    work.mkdir()

    def run(*arguments):
        command = [sys.executable, "-m", *map(str, arguments)]
        env = os.environ | {"PYTHONPATH": python_path(site)}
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
    keep_what_reads(source, "run")  # test_book.py runs all of it from the wheel
    source.write_text(source.read_text("utf-8") + "\n# %%\nprint(chapter.paths.ROOT)\n", "utf-8")
    run("icml25", "run", "mnar-transfer", "--seeds", 1)
    assert str(shipped) in (work / "runs/quick/mnar-transfer/notebook.html").read_text("utf-8")
