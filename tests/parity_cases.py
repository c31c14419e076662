"""Loading the parity cases: inputs, and the outputs that the authors' code gave for them."""

import json
import os
from pathlib import Path

import numpy as np
import pytest

from icml25.data import registry

COMMITTED = Path(__file__).with_name("parity")


def each_case(slug):
    """Parametrise a test over a paper's cases, from ICML25_PARITY when it is set."""
    path = Path(os.environ.get("ICML25_PARITY") or COMMITTED) / f"{slug}.json"
    cases = json.loads(path.read_text(encoding="utf-8"))["cases"]
    return pytest.mark.parametrize("case", cases, ids=[case["id"] for case in cases])


def check(case, runners):
    """Run a case by the runner named like its id, less any number, and compare every output."""
    kind = case["id"].rstrip("0123456789").removesuffix("-")
    assert kind in runners, f"No test runs the parity case {case['id']}"
    computed = runners[kind](**case["inputs"])
    for name, expected in case["outputs"].items():
        _compare(computed[name], expected, name, _tolerance(case["tolerance"], name))


def _compare(computed, expected, name, tolerance):
    """An output is an array, or dictionaries and lists that end in arrays."""
    if isinstance(expected, dict):
        for key, part in expected.items():
            _compare(computed[key], part, f"{name}.{key}", tolerance)
    elif np.asarray(expected).dtype == object:
        for i, pair in enumerate(zip(computed, expected, strict=True)):
            _compare(*pair, f"{name}[{i}]", tolerance)
    else:
        assert np.shape(computed) == np.shape(expected), name
        np.testing.assert_allclose(computed, expected, err_msg=name, **tolerance)


def local_file(name):
    """The path of a registry file. Tests never download, so they skip if it is absent."""
    return registry.find(registry.lookup(name)) or pytest.skip(f"{name} is not on this machine")


def _tolerance(given, output):
    """One tolerance for the case, or one an output. An output that has none must be exact."""
    stem = output.split("_")[0] if output.startswith("params_") else output.removeprefix("train_")
    return {
        "atol": given.get("atol", given.get(f"{stem}_abs", 0)),
        "rtol": given.get("rtol", given.get(f"{stem}_rel", 0)),
    }
