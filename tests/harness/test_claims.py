import json
import math

import numpy as np
import pytest
from scipy import stats

from icml25.harness.claims import (
    Claim,
    Quorum,
    above,
    at_least,
    at_most,
    below,
    control,
    judge,
    only,
    within,
)
from icml25.harness.intervals import Interval, Untested, bootstrap, exact, for_figure, student
from icml25.harness.trials import Result, Results


def span(low, high):
    return Interval((low + high) / 2, low, high, "made up")


YES, MAYBE, NO = (
    above(name, span(low, low + 2), 0) for name, low in (("y", 1), ("m", -1), ("n", -3))
)


NUMBER = {"kind": "result", "match": "number", "published_value": 2.0, "unit": "dB"}


def verdict_of(*parts, data="synthetic", **more):
    claim = Claim("X1", "", "", None, "", data, lambda results, settings: parts, **more)
    return judge(claim, Results([]), None)


def trial(experiment, real=False, **settings):
    return Result("", experiment, settings, 0, {"file": ""} if real else {}, {}, {}, 0, "", {})


@pytest.mark.parametrize(
    ("condition", "verdict"),
    [
        (YES, "supported"),
        (MAYBE, "inconclusive"),
        (NO, "not supported"),
        (above("", exact(0), 0), "not supported"),
        (below("", exact(0), 0), "not supported"),
        (at_least("", exact(0), 0), "supported"),
        (at_most("", exact(0), 0), "supported"),
        (above("", span(0, 1), 0), "inconclusive"),
        (below("", span(-2, -1), 0), "supported"),
        (within("", span(1, 2), 0, 3), "supported"),
        (within("", span(-1, 4), 0, 3), "inconclusive"),
        (within("", span(4, 5), 0, 3), "not supported"),
        (within("", span(-2, -1), 0, 3), "not supported"),
        (above("", exact(math.nan), 0), "inconclusive"),
        (below("", exact(math.inf), 0), "not supported"),
    ],
)
def test_the_verdict_follows_from_the_interval(condition, verdict):
    assert condition.verdict == verdict


def test_the_worst_condition_decides_and_is_the_one_reported():
    assert verdict_of(YES, MAYBE)["verdict"] == "inconclusive"
    entry = verdict_of(YES, NO, MAYBE)
    assert (entry["verdict"], entry["statistic"], entry["low"]) == ("not supported", "n", -3)
    assert len(entry["conditions"]) == 3


@pytest.mark.parametrize(
    ("cases", "verdict"),
    [
        ([[YES], [NO], [YES]], "supported"),
        ([[YES], [NO], [MAYBE]], "inconclusive"),
        ([[YES], [NO], [NO]], "not supported"),
        ([[YES, NO], [NO, YES], [YES, YES]], "not supported"),
    ],
)
def test_two_of_three(cases, verdict):
    assert verdict_of(Quorum(2, cases))["verdict"] == verdict


@pytest.mark.parametrize("main", [YES, NO])
def test_a_failed_control_makes_any_result_inconclusive(main):
    assert verdict_of(main, control(YES))["verdict"] == main.verdict
    entry = verdict_of(main, control(NO))
    assert entry["verdict"] == "inconclusive"
    assert entry["reason"] == "Control failed: n, which needs > 0."


def test_a_claim_about_real_data_is_untested_without_it():
    entry = verdict_of(YES, data="real")
    assert (entry["verdict"], entry["estimate"], entry["data"]) == ("untested", None, "synthetic")
    assert "real data" in entry["reason"]


def test_a_claim_is_ours_unless_it_says_otherwise():
    keys = ("kind", "headline", "match", "published_value", "unit")
    assert [verdict_of(YES)[key] for key in keys] == ["ours", False, None, None, None]
    entry = verdict_of(YES, headline=True, **NUMBER)
    assert [entry[key] for key in keys] == ["result", True, "number", 2.0, "dB"]


@pytest.mark.parametrize(
    ("wrong", "message"),
    [
        ({"kind": "theirs"}, "kind must be"),
        ({"kind": "result", "match": "rank"}, "match must be"),
        ({"kind": "theorem", "match": "order", "headline": True}, "only a result"),
        ({"kind": "result", "headline": True}, "a headline must"),
        (NUMBER | {"published_value": None}, "a number needs"),
        (NUMBER | {"published_value": math.nan}, "a number needs"),
        (NUMBER | {"unit": None}, "a number needs"),
        (NUMBER | {"match": "order"}, "only a number"),
        ({"needs": "draw"}, "needs must be a tuple"),
    ],
)
def test_a_claim_that_contradicts_itself_is_refused(wrong, message):
    with pytest.raises(ValueError, match=f"X1: {message}"):
        verdict_of(YES, **wrong)


def test_the_unit_is_that_of_the_condition_that_decides():
    other = above("", span(-3, -1), 0, unit="points")
    assert verdict_of(YES, other, unit="dB")["unit"] == "points"
    assert verdict_of(NO, other, unit="dB")["unit"] == "dB"


def test_a_number_shows_the_published_quantity_whichever_condition_decides():
    entry = verdict_of(control(YES), YES, below("size", exact(9), 1, unit="MB"), **NUMBER)
    assert (entry["estimate"], entry["unit"]) == (2, "dB")
    assert (entry["verdict"], entry["reason"]) == ("not supported", "Decided by: size.")


def test_a_claim_with_no_test_is_untested_and_uses_nothing():
    claim = Claim("X1", "", "", None, "", "real", None)
    entry = judge(claim, Results([trial("a", real=True)]), None)
    assert entry["verdict"] == "untested"
    assert "does not run this experiment" in entry["reason"]
    assert not claim.uses("a", {})


@pytest.mark.parametrize(
    ("needs", "used"),
    [
        (None, [0, 1, 2, 3]),
        ((), []),
        (("a",), [0, 1, 2]),
        ((only("a", name="xy"), "b"), [1, 3]),
        ((only("a", name=["x", "xy"], size=range(2, 9)),), [1]),
        ((only("a", size=None),), [2]),
        ((only("a", name=lambda name: name != "x"),), [1, 2]),
    ],
)
def test_a_test_sees_only_the_trials_that_its_claim_needs(needs, used):
    trials = [trial("a", name="x", size=1), trial("a", name="xy", size=2), trial("a"), trial("b")]
    seen = []
    claim = Claim(
        "X1",
        "",
        "",
        None,
        "",
        "synthetic",
        lambda found, _: seen.extend(found) or [YES],
        needs=needs,
    )
    judge(claim, Results(trials), None)
    assert seen == [trials[i] for i in used]


def test_real_data_in_another_claims_trials_do_not_count():
    results = Results([trial("a", real=True), trial("b")])
    entries = [
        judge(Claim("X1", "", "", None, "", "real", lambda *_: [YES], needs=[name]), results, None)
        for name in "abc"
    ]
    assert [entry["data"] for entry in entries] == ["real", "synthetic", "synthetic"]
    assert [entry["verdict"] for entry in entries] == ["supported", "untested", "untested"]
    assert "leaves out the trials" in entries[2]["reason"]


def test_a_diverged_statistic_is_strict_json():
    entry = verdict_of(below("", student([1.0, math.inf]), 0))
    assert json.loads(json.dumps(entry, allow_nan=False))["verdict"] == "inconclusive"


def test_student_matches_scipy():
    values = [0.3, 1.2, -0.4, 0.9, 0.5]
    expected = stats.ttest_1samp(values, 0).confidence_interval()
    assert student(values)[1:3] == pytest.approx(tuple(expected))


def test_an_interval_for_prose_and_for_a_figure():
    assert f"{Interval(0.25, -1, 1.5, ''):+.2f}" == "+0.25 [-1.00, +1.50]"
    assert for_figure([1.0, 3.0]) == student([1.0, 3.0])[:3]
    assert for_figure([2.0]) == (2, 2, 2)


def test_the_bootstrap_is_near_the_normal_interval_and_keeps_pairs():
    x = np.random.default_rng(0).normal(size=400)
    assert bootstrap(np.mean, x, what="items")[:3] == pytest.approx(student(x)[:3], abs=0.01)
    paired = bootstrap(lambda p: np.mean(p[:, 0] - p[:, 1]), np.column_stack([x + 1, x]), what="")
    assert paired[:3] == pytest.approx((1, 1, 1))


def test_undefined_resamples_widen_the_interval():
    found = bootstrap(lambda x: x.mean() if np.ptp(x) else math.nan, [1, 2, 3], what="items")
    assert (found.low, found.high) == (-math.inf, math.inf)


@pytest.mark.parametrize("make", [student, lambda x: bootstrap(np.mean, x, what="items")])
def test_one_value_gives_no_interval(make):
    with pytest.raises(Untested, match="at least two"):
        make([1.0])
