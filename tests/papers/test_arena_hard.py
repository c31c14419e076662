"""Ratings, benchmark measures and curation. The judges are in test_arena_hard_judges.py."""

import itertools
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from scipy.special import expit, ndtr
from scipy.stats import beta
from sklearn.linear_model import LogisticRegression

from icml25 import DataWarning, InputError
from icml25.harness import claims, records
from icml25.harness.trials import Results
from icml25.papers.arena_hard import (
    compare_benchmarks,
    curate,
    curation,
    experiments,
    intervals,
    leaderboard,
    method,
    metrics,
    published,
    simulation,
    study,
    style,
)
from icml25.papers.arena_hard.votes import read_battles
from parity_cases import local_file

generators = st.integers(0, 10_000).map(np.random.default_rng)


def table(*rows, times=1):
    return pd.DataFrame(
        [row.split() for row in rows] * times, columns=["model_a", "model_b", "winner"]
    )


def scores(*arguments, **options):
    return leaderboard(*arguments, resamples=50, **options).set_index("model")["score"]


def votes(length_bias=0, count=3000):
    rng = np.random.default_rng(0)
    return simulation.votes([0, 0.5, -0.5, 1], [50, 25, 150, 50], length_bias, rng, count)


@pytest.mark.parametrize("controlled", [False, True])
def test_the_ratings_equal_scikit_learn_s_logistic_regression(controlled):
    rows, _ = read_battles(votes(2), controlled)
    X = np.eye(4)[rows.a] - np.eye(4)[rows.b]
    X = np.hstack([X, rows.style]) if controlled else X
    peer = LogisticRegression(
        C=1 / method.RIDGE, fit_intercept=False, solver="newton-cholesky", tol=1e-10
    )
    expected = peer.fit(X, rows.won).coef_[0]
    expected[:4] -= expected[0]
    np.testing.assert_allclose(method.Ratings(rows).fit(0), expected, atol=1e-6)


def test_against_one_baseline_the_score_is_the_share_of_wins_with_ties_as_halves():
    battles = table("x base model_a", "base x tie", "x base b", "x base x", "y base tie", times=100)
    assert scores(battles).to_dict() == pytest.approx({"x": 62.5, "y": 50, "base": 50}, abs=0.01)


def test_weights_equal_repeated_rows():
    frame, rng = votes(count=200), np.random.default_rng(0)
    weights = next(method.resampled_weights(frame["question_id"], 1, rng))
    assert (pd.Series(weights).groupby(frame["question_id"]).nunique() == 1).all()
    repeated = frame.loc[frame.index.repeat(weights.astype(int))]
    weighted, plain = (method.Ratings(read_battles(rows)[0]) for rows in (frame, repeated))
    np.testing.assert_allclose(weighted.fit(0, weights), plain.fit(0), atol=1e-7)


def test_style_control_recovers_the_abilities_and_ignores_which_side_is_a():
    battles, truth = votes(3, 20_000), 100 * expit(np.array([0, 0.5, -0.5, 1]))
    assert scores(battles, "model 0")["model 2"] > 60
    controlled = scores(battles, "model 0", True).sort_index()
    np.testing.assert_allclose(controlled, truth, atol=3)
    swap = {
        "model_a": "model_b",
        "model_b": "model_a",
        "answer_a": "answer_b",
        "answer_b": "answer_a",
    }
    swapped = battles.rename(columns=swap).replace({"winner": swap})
    np.testing.assert_allclose(scores(swapped, "model 0", True).sort_index(), controlled)
    lead = style.differences(battles["answer_a"], battles["answer_b"])[:, 0]
    own = scores(battles.assign(Longer=lead), "model 0", ["Longer"]).sort_index()
    np.testing.assert_allclose(own, controlled)


def test_markdown_counts_skip_code():
    answer = "# Title\n- **one**\n2. two\n```\n# comment\n- not a list\n```\n## End"
    assert style.counts(answer)[1:] == [2, 2, 1]
    assert not style.differences([""], [""]).any()


def test_copies_of_a_prompt_narrow_only_the_interval_by_rows():
    def width(battles):
        board = leaderboard(battles, "model 0", resamples=300)
        return (board["high"] - board["low"]).sum()

    once = votes(count=400).assign(question_id=range(400))
    copied = pd.concat([once] * 4)
    assert width(copied) == pytest.approx(width(once), rel=0.01)
    assert width(copied.drop(columns="question_id")) == pytest.approx(width(once) / 2, rel=0.2)


def test_a_model_that_resamples_lose_gets_the_widest_interval():
    rare = table("rare x tie").assign(question_id="only")
    common = table("x y a", "x y b", times=20).assign(question_id=range(40))
    row = leaderboard(pd.concat([common, rare])).set_index("model").loc["rare"]
    assert (row["low"], row["score"], row["high"]) == pytest.approx((0, 50, 100))


@pytest.mark.parametrize("wins", [3, 20])
def test_an_unbeaten_model_gets_jeffreys_s_interval(wins):
    battles = pd.concat([table("champion x a", times=wins), table("x y a", "x y b", times=20)])
    least = 100 * beta.ppf(0.025, wins + 0.5, 0.5)
    row = leaderboard(battles, "x", resamples=20).iloc[0]
    assert row["low"] == pytest.approx(least, abs=1.5)
    assert row["score"] < row["high"] < 100
    against = leaderboard(battles, "champion", resamples=20).set_index("model")
    assert against.loc["x", "high"] == pytest.approx(100 - least, abs=1.5)


def test_tallied_votes_give_the_bootstrap_s_interval(monkeypatch):
    battles = votes().drop(columns="question_id")
    by_rows = leaderboard(battles, resamples=300)
    monkeypatch.setattr(intervals, "MANY_ROWS", 100)
    pd.testing.assert_frame_equal(leaderboard(battles, resamples=300), by_rows, atol=1.5)


def test_votes_as_they_are_written():
    clean = table("A B model_a", "B C model_a", "C A tie", "B A model_a", "A C model_b", times=9)
    expected = scores(clean, "A")
    for winners in (["A", "A", "both_bad", "A", "B"], ["a", "B", "Tie (both bad)", "B", "C"]):
        pd.testing.assert_series_equal(scores(clean.assign(winner=winners * 9), "A"), expected)
    messy = pd.concat([clean, table("A A a"), clean[:2].assign(winner=None)], ignore_index=True)
    messy.loc[0, "model_a"] = "a"
    with pytest.warns(DataWarning, match="2 rows with a blank are left out, from row 46"):
        pd.testing.assert_series_equal(scores(messy, "a"), expected)


def test_a_wild_style_value_does_not_switch_the_control_off():
    battles = votes(length_bias=3, count=1500)
    length = style.differences(battles["answer_a"], battles["answer_b"])[:, 0]
    clean = scores(battles.assign(length=length), "model 0", "length")
    length[np.argmax(battles["winner"] == "model_b")] = 9999
    wild = scores(battles.assign(length=length), "model 0", "length")
    assert (wild - clean).abs().max() < 3


@pytest.mark.parametrize(
    ("battles", "options", "message"),
    [
        (table("p q tie", "r s tie"), {}, r"2 groups that never meet.*p, q \| r, s"),
        (table("p q tie", "p q 1"), {}, "row 1, column 'winner': '1' is not"),
        (table("p p tie"), {}, "no complete row between two different"),
        (table("A B A", "B A A"), {}, "row 1, column 'winner': it could be the model"),
        (table("p q tie"), {"baseline": "z"}, "Unknown baseline 'z'. Choose from: p, q"),
        (table("p q tie"), {"style": True}, "no column 'answer_a'"),
        (table(*(f"p m{i} tie" for i in range(2000))), {}, "2,001 models"),
    ],
)
def test_bad_battles(battles, options, message):
    with pytest.raises(InputError, match=message):
        leaderboard(battles, **options)


@given(generators)
def test_the_measures_against_a_loop_over_pairs(rng):
    def board():
        score, half = rng.normal(size=6), rng.uniform(0.01, 0.5, 6)
        return np.array([score, score - half, score + half])

    def sign(b, i, j):
        return 1 if b[1, i] > b[2, j] else -1 if b[2, i] < b[1, j] else 0

    ours, theirs, pairs = board(), board(), list(itertools.combinations(range(6), 2))
    sd = (ours[2] - ours[1]) / 3.92
    chances = [ndtr((ours[0, i] - ours[0, j]) / np.hypot(sd[i], sd[j])) for i, j in pairs]
    expected = {
        "separability": np.mean([sign(ours, *p) != 0 for p in pairs]),
        "agreement": np.mean([sign(ours, *p) * s for p in pairs if (s := sign(theirs, *p))]),
        "spearman": pd.Series(ours[0]).corr(pd.Series(theirs[0]), method="spearman"),
        "brier": np.mean(
            (np.array(chances) - [theirs[0, i] > theirs[0, j] for i, j in pairs]) ** 2
        ),
    }
    assert metrics.summary(ours, theirs) == pytest.approx(expected)


def test_benchmarks_are_compared_by_name(tmp_path):
    truth = pd.DataFrame({"model": list("xyz"), "score": [1.0, 2, 3]}).eval(
        "low = score\nhigh = score"
    )
    truth[::-1].to_csv(tmp_path / "same.csv", index=False)
    upside_down = truth.assign(model=list("ZYX"))
    found = compare_benchmarks({"same": tmp_path / "same.csv", "reversed": upside_down}, truth)
    assert found.to_numpy().tolist() == [[1, 1, 1, 0, 3], [1, -1, -1, 1, 3]]
    with pytest.warns(DataWarning, match="left out: z"):
        compare_benchmarks({"short": truth[:2]}, truth)
    with pytest.raises(InputError, match="1 models in common"):
        compare_benchmarks({"short": truth[:1]}, truth)


def test_the_published_figures_from_the_real_files():
    for name in (*published.BATTLE_FILES, *published.BOARD_FILES):
        local_file(name)
    found = scores(published.official_battles(), published.BASELINE).round(2)
    assert found[list(published.JUDGED)].tolist() == [37.9, 23.34]
    assert experiments.benchmarks(True).metrics["MT-Bench separability"] == 69 / 190


def test_the_record_has_the_published_figures():
    results = records.load_record(study.STUDY).results
    assert results.one("official").arrays["prompts"][:, 0].round(2).tolist() == [37.9, 23.34]
    found = results.one("benchmarks").metrics
    shares = [found[f"{name} separability"] for name in ("Arena-Hard", "MT-Bench", "AlpacaEval LC")]
    assert np.round(shares, 4).tolist() == [0.8421, 0.3632, 0.8789]


def test_a_printed_leaderboard_is_read_from_its_first_block():
    page = """# Boards
```console
big-1.5   | score: 50.0  | 95% CI:  (0.0, 0.0)  | average #tokens: 400
small     | score:  7.1  | 95% CI: (-1.3, 1.2)  | average #tokens: 300
```
```console
small     | score: 99.0  | 95% CI: (-1.0, 1.0)  | average #tokens: 300
```"""
    board = published.printed_board(page)
    assert board.T.to_dict("list") == {"big-1.5": [50, 50, 50], "small": [7.1, 5.8, 8.3]}


def test_the_authors_style_features_are_z_scores():
    features = np.array([[1.0, 3.0], [5.0, 3.0]])
    assert style.standardised(features).tolist() == [[-1, 0], [1, 0]]


@pytest.mark.parametrize(
    ("cell", "verdict"),
    [
        ("Table 9: spearman", "supported"),
        ("Table 3, style control: spearman", "not supported"),
        ("Table 1: separability", "not supported"),
        ("Table 3, plain: spearman", "inconclusive"),
    ],
)
def test_which_wrong_cell_fails_the_headline(cell, verdict):
    old = records.load_record(study.STUDY).results.one("paper_tables")
    new = replace(old, metrics={**old.metrics, cell: old.metrics[cell] - 3})
    headline = next(claim for claim in study.CLAIMS if claim.headline)
    assert claims.judge(headline, Results([new]), study.Settings())["verdict"] == verdict


def test_a_prompt_and_its_topic_must_both_pass():
    marks, topic = np.array([7, 6, np.nan, 7, 1, 5]), np.array([0, 0, 0, 1, 1, 2])
    assert np.flatnonzero(curation.survivors(marks, topic, (6, 6))).tolist() == [0, 1]
    assert np.flatnonzero(curation.survivors(marks, topic, (5, 3))).tolist() == [0, 1, 3, 5]


@given(generators, st.integers(1, 40))
def test_no_topic_is_sampled_twice_before_all_are_once(rng, size):
    topic, eligible = rng.geometric(0.3, 60), rng.random(60) < 0.6
    chosen = curation.sample_evenly(eligible, topic, size, rng)
    assert eligible[chosen].all()
    assert len(set(chosen)) == min(size, eligible.sum())
    taken, offered = (
        np.bincount(topic[rows], minlength=topic.max() + 1) for rows in (chosen, eligible)
    )
    assert (taken[taken < offered] >= taken.max() - 1).all()


class TestCurate:
    OPTIONS = (("embedder", simulation.word_counts), ("topics", 4), ("size", 9))

    @pytest.fixture
    def pool(self):
        return simulation.toy_prompts(120, np.random.default_rng(0))

    @pytest.mark.parametrize("exact_up_to", [5000, 10])
    def test_both_passes_and_the_even_sample(self, pool, monkeypatch, exact_up_to):
        monkeypatch.setattr(curation, "MAX_EXACT_CLUSTERING", exact_up_to)
        asked = []

        def strong(question, options):
            asked.append(question)
            return "Yes"

        pool = pd.concat([pool, pool[:10]])
        found = curate(pool, simulation.toy_model, strong_annotator=strong, **dict(self.OPTIONS))
        assert (found.groupby("subject")["topic"].nunique() == 1).all()
        chosen = found[found["selected"]]
        assert chosen["subject"].value_counts().to_dict() == dict.fromkeys(
            ["sql", "baking", "algebra"], 3
        )
        assert not found["selected"].iloc[-10:].any()
        passed = (found["first_score"] >= 5) & (found["subject"] != "chat")  # its topic fails
        assert (found["second_score"].notna() == passed).all()
        assert len(asked) == 7 * passed.sum()

    def test_blank_prompts_and_sparse_vectors(self, pool):
        options = dict(
            self.OPTIONS, embedder=lambda texts: sparse.csr_array(simulation.word_counts(texts))
        )
        found = curate([*pool["prompt"], None, " "], simulation.toy_model, **options)
        clean = curate(pool, simulation.toy_model, **dict(self.OPTIONS))
        assert found["selected"].tolist() == [*clean["selected"], False, False]

    def test_unreadable_replies_and_a_short_result_are_announced(self, pool):
        with pytest.warns(DataWarning) as caught:
            found = curate(list(pool["prompt"][:20]), lambda *_: "perhaps", **dict(self.OPTIONS))
        assert [str(w.message)[:12] for w in caught] == ["20 prompts g", "Only 0 of 20"]
        assert found["first_score"].isna().all()

    @pytest.mark.parametrize(
        ("change", "message"),
        [
            ({"topics": 500}, "topics must be"),
            ({"first_pass": (8, 1)}, "from 0 to 7"),
            ({"embedder": lambda texts: np.ones(3)}, "finite vectors"),
            ({"annotator": "gpt"}, "LocalModel, an Endpoint or a function"),
        ],
    )
    def test_bad_arguments(self, pool, change, message):
        with pytest.raises(InputError, match=message):
            curate(pool, **dict(self.OPTIONS, annotator=simulation.toy_model) | change)


def test_models_with_one_record_tie_exactly():
    rng = np.random.default_rng(0)
    wins = rng.integers(1, 9, size=40)  # of nine battles each against model 0, so many are alike
    a, won = np.repeat(np.arange(1, 41), 9), (np.arange(9) < wins[:, None]).ravel()
    battles = method.Battles(a, np.zeros_like(a), won.astype(float), np.arange(len(a)) % 9, 41)
    leads = method.Ratings(battles).fit(0)[1:]
    assert len(np.unique(leads)) == len(np.unique(wins))
