import dataclasses
from types import SimpleNamespace

import numpy as np
import pytest

from icml25.harness import audit, records
from icml25.harness.audit import mismatches
from icml25.harness.pool import Resources
from icml25.harness.trials import Result, Results
from icml25.papers import load_study

CURVE = "the array curve"


def result(value, hardware="here", **changes):
    metrics, arrays = {"score": value, "label": "a"}, {"curve": np.full(2, value)}
    made = Result("key", "arm", {}, 0, {}, metrics, arrays, 1.0, hardware, {})
    return dataclasses.replace(made, **changes)


@pytest.mark.parametrize(
    ("new", "faults"),
    [
        (result(1 + 1e-9), []),
        (result(1.01), ["score", CURVE]),
        (result(np.nan), ["score", CURVE]),
        (result(1.0, metrics={"score": 1.0}), ["label"]),
        (result(1.0, metrics={"score": 1.0, "label": "b"}), ["label"]),
        (result(1.0, arrays={"curve": np.ones(3)}), [CURVE]),
        (result(1.15, "elsewhere"), []),
        (result(1.25, "elsewhere"), ["score", CURVE]),
        (result(np.inf, "elsewhere"), ["score", CURVE]),
        (result(1.0, "elsewhere", metrics={"score": 1.0, "label": "b"}), ["label"]),
        (result(1.0, "elsewhere", arrays={"curve": np.array([1.0, -999])}), [CURVE]),
        (result(1.0, "elsewhere", arrays={"curve": np.array([1.0, np.nan])}), [CURVE]),
        (result(1.0, "elsewhere", arrays={"curve": np.ones(3)}), [CURVE]),
        (result(1.0, "elsewhere", arrays={}), [CURVE]),
    ],
)
def test_what_counts_as_a_match(new, faults):
    assert list(mismatches(new, [result(1.0), result(0.9), result(1.1)])) == faults


@pytest.mark.parametrize("hardware", ["here", "elsewhere"])
def test_an_array_and_a_metric_of_one_name_are_both_compared(hardware):
    def dice(metric, array, hardware="here"):
        return result(0, hardware, metrics={"dice": metric}, arrays={"dice": np.full(3, array)})

    seeds = [dice(0.8, 0.8), dice(0.7, 0.7)]
    assert list(mismatches(dice(-999, 0.8, hardware), seeds)) == ["dice"]
    assert list(mismatches(dice(0.8, -999, hardware), seeds)) == ["the array dice"]


def test_a_seedless_arm_has_a_narrow_margin_on_another_processor():
    assert list(mismatches(result(1.0001, "elsewhere"), [result(1.0)])) == []
    assert list(mismatches(result(1.01, "elsewhere"), [result(1.0)])) == ["score", CURVE]


def test_curves_whose_length_depends_on_the_seed_are_compared_by_their_range():
    def rising(top, length, hardware="here"):
        return result(1, hardware, arrays={"curve": np.linspace(0, top, length)})

    seeds = [rising(80, 5), rising(85, 7)]
    assert list(mismatches(rising(82, 6, "elsewhere"), seeds)) == []
    assert list(mismatches(rising(40, 6, "elsewhere"), seeds)) == [CURVE]


def test_a_small_entry_may_be_rounded_as_much_as_its_arrays_largest():
    def curve(*values):
        return result(1.0, arrays={"curve": np.array(values)})

    assert not mismatches(curve(0.3, 1e-3 + 3e-8), [curve(0.3, 1e-3)])
    assert mismatches(curve(0.3, 1e-3 + 3e-6), [curve(0.3, 1e-3)])
    assert mismatches(curve(10**7, 1), [curve(10**7, 2)])  # counts are not rounded


def test_a_mismatch_says_how_large_it_is():
    assert mismatches(result(1.5), [result(1.0)]) == {
        "score": "is 1.5, not 1",
        CURVE: "is 0.71 away, at a length of 1.4",
    }
    gap = result(1.0, arrays={"curve": np.array([1.0, np.nan])})
    assert mismatches(gap, [result(1.0)]) == {
        CURVE: "differs in 1 of its 2 entries, which are or were not finite"
    }


@pytest.mark.parametrize(
    ("hardware", "stack"), [("a CPU + a GPU", [0]), ("a CPU", [0, 1, 2, 3, 4])]
)
def test_a_cpu_trains_one_seed_of_a_gpus_stack_and_judges_it_by_all(monkeypatch, hardware, stack):
    plan, asked = load_study("counting").plan("full").only(["CO8"]), []
    record = records.load_record(plan.study)
    moved = Results([dataclasses.replace(r, hardware=hardware) for r in record.results])
    monkeypatch.setattr(records, "load_record", lambda _: SimpleNamespace(results=moved))

    def as_the_second_seed(plan, trials, resources, keep, store):
        for trial in trials:
            asked.append(trial.settings["stack"])
            other = moved.select("luck", variant=trial.settings["variant"]).items[1]
            keep(dataclasses.replace(other, key=trial.key, hardware="elsewhere"))

    monkeypatch.setattr(audit, "compute_trials", as_the_second_seed)
    assert "all 3 arms match" in audit.verify(plan, Resources(device="cpu"))
    assert asked == [stack] * 3
