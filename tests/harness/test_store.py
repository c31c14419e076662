import dataclasses
import math

import numpy as np
import pytest

from icml25 import RunError
from icml25.harness import store as store_module
from icml25.harness.store import Store
from icml25.harness.trials import Result, Trial

RESULT = Result(
    key="arm-1",
    experiment="arm",
    settings={"sizes": [1, 2]},
    seed=3,
    datasets={},
    metrics={"third": 1 / 3, "label": "nan", "lost": math.nan, "diverged": -math.inf},
    arrays={"curve": np.arange(5, dtype=np.float32)},
    seconds=0.5,
    hardware="a processor",
    versions={"python": "3"},
)


@pytest.fixture
def store(tmp_path):
    made = Store(tmp_path, "abc")
    made.save(RESULT)
    return made


def test_a_trial_reads_back_whole(store):
    loaded = store.load("arm-1")
    np.testing.assert_equal(vars(loaded), vars(RESULT))
    assert loaded.arrays["curve"].dtype == np.float32


def test_another_fingerprint_sees_nothing(store):
    assert dataclasses.replace(store, fingerprint="other").load("arm-1") is None


def test_no_damaged_byte_passes_for_a_result(store):
    path = store.directory / "arm-1.npz"
    whole = path.read_bytes()
    refused = 0
    for position in range(len(whole)):
        damaged = bytearray(whole)
        damaged[position] ^= 0x55
        path.write_bytes(damaged)
        if loaded := store.load("arm-1"):  # some bytes of a zip, such as dates, carry nothing
            np.testing.assert_equal(vars(loaded), vars(RESULT))
        refused += loaded is None
    assert refused > len(whole) / 2


def test_a_newer_format_is_named_and_not_overwritten(store, monkeypatch):
    monkeypatch.setattr(store_module, "FORMAT", 2)
    store.save(RESULT)
    monkeypatch.undo()
    with pytest.raises(RunError, match="format 2"):
        store.load("arm-1")


def test_objects_are_never_pickled(store):
    with pytest.raises(ValueError, match="allow_pickle"):
        store.save(dataclasses.replace(RESULT, arrays={"thing": np.array([{}])}))


def test_a_key_depends_on_all_that_decides_the_outcome():
    trial = Trial(min, {"a": 1, "b": (2, 3)}, 0)
    assert Trial(min, {"b": [2, 3], "a": 1}, 0).key == trial.key
    changes = {"function": max, "settings": {"a": 2}, "seed": 1, "data": ("scaling-laws/olmo.csv",)}
    keys = {dataclasses.replace(trial, **{name: value}).key for name, value in changes.items()}
    assert len(keys | {trial.key}) == 5
