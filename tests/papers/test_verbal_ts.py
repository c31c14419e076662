"""VerbalTS: the diffusion's mathematics, the data and the judge."""

import numpy as np
import pytest
import torch

import parity_cases
from icml25.nn.seeding import seeded
from icml25.papers.verbal_ts import data, evaluator, experiments, readers, synth_u
from icml25.papers.verbal_ts.diffusion import STEPS
from icml25.papers.verbal_ts.estimator import Config, patched
from icml25.papers.verbal_ts.method import attention


@pytest.fixture(scope="module")
def parts():
    return data.generated(15, 2)


@pytest.fixture(scope="module")
def texts(parts):
    captions = parts["train"].captions
    return readers.spell(captions, readers.vocabulary(captions))


def model_of(arm, texts):
    with seeded(0):
        return experiments.build(arm, Config(2, (4, 8)), texts).eval().requires_grad_(False)


@pytest.mark.parametrize("sampler", ["ddpm", "ddim"])
def test_the_exact_noise_leads_each_sampler_to_the_data(texts, sampler):
    model, mean, spread = model_of(experiments.NONE, texts), 2.0, 0.5

    def exact(x, t, conditions):
        alpha_bar = model.schedule.alpha_bar[t]
        return (
            (1 - alpha_bar).sqrt()
            * (x - alpha_bar.sqrt() * mean)
            / (alpha_bar * spread**2 + 1 - alpha_bar)
        )

    model.predict_noise = exact
    made = model.sample(torch.zeros(100), 32, 0, sampler)[-1]
    assert made.mean() == pytest.approx(mean, abs=0.03)
    assert 0.85 * spread < made.std() < spread  # fifty steps lose a little of the spread


def test_the_last_value_fills_the_last_patch():
    assert patched(torch.arange(5)[:, None], 3).tolist() == [[0, 1, 2], [3, 4, 4]]


def test_each_step_reads_its_own_stage(texts):
    model = model_of(experiments.VERBAL, texts)
    conditions = model.processor(texts.rows([0] * STEPS))
    changed, x, t = conditions.clone(), torch.ones(STEPS, 2, 32), torch.arange(STEPS)
    changed[:, 1] += 1
    moved = (
        (model.predict_noise(x, t, conditions) != model.predict_noise(x, t, changed)).any(2).any(1)
    )
    assert t[moved].tolist() == list(range(17, 34))


def test_padding_is_not_read(texts):
    row = int(texts.padding.sum(1).argmax())
    padded, processor = texts.rows([row]), model_of(experiments.VERBAL, texts).processor
    bare = padded.rows(np.s_[:, : int((~padded.padding).sum())])
    assert bare.tokens.shape != padded.tokens.shape
    torch.testing.assert_close(processor(padded), processor(bare), atol=1e-5, rtol=0)


def test_the_queries_look_at_different_tokens_and_never_at_padding(texts):
    some = texts.rows(slice(8))
    looks = attention(model_of(experiments.VERBAL, texts).processor, some)
    assert looks.shape == (8, 2 + 2 + 3, some.padding.shape[1])
    torch.testing.assert_close((looks * ~some.padding[:, None]).sum(-1), torch.ones(8, 7))
    assert torch.pdist(looks[0]).min() > 0.01


def test_synth_u_follows_its_recipe():
    rng = np.random.default_rng(0)
    plans = synth_u.draw_plans(200, rng)
    assert set(np.unique(plans[:, :3], axis=0, return_counts=True)[1]) == {200}
    shares = np.bincount(plans[:, 4:].ravel()) / plans[:, 4:].size
    assert shares == pytest.approx([0.7, 0.1, 0.1, 0.1], abs=0.01)
    assert synth_u.TRENDS[:, 0, -1] == pytest.approx(1, abs=1e-4)
    assert synth_u.TRENDS[:, 1, 0] == pytest.approx(0, abs=1e-4)

    def above_trend(*plan):
        return synth_u.draw_series(np.tile([0, 0, *plan], (500, 1)), rng) - synth_u.TIME

    assert above_trend(0, 0, 0, 0, 0).std() == pytest.approx(0.05, abs=0.002)
    assert above_trend(3, 0, 0, 0, 0).std() == pytest.approx(0.5 / 2**0.5, abs=0.015)
    sags = above_trend(0, 0, 0, 2, 0)
    assert sags.min(1).mean() == pytest.approx(-1.1, abs=0.02)
    assert (sags.argmin(1).min(), sags.argmin(1).max()) == (43 + 4, 84 - 4)


def test_the_rules_recover_nearly_every_plan_and_noise_passes_none():
    rng = np.random.default_rng(0)
    plans = synth_u.draw_plans(20, rng)
    assert (synth_u.check(synth_u.draw_series(plans, rng)) == plans).all(1).mean() > 0.98
    assert not (synth_u.check(rng.normal(size=(len(plans), 128))) == plans).all(1).any()


def test_a_caption_names_its_plan_and_no_other(parts):
    _, captions, plans = parts["train"]
    assert len(set(captions)) == len(np.unique(plans, axis=0))
    assert [("goes up" in caption) for caption in captions] == list(plans[:, 1] == 0)


def test_a_repeated_caption_is_read_once(parts, texts):
    captions = parts["train"].captions
    read = readers.read(captions, None, readers.vocabulary(captions), "cpu")
    assert len(read.texts.tokens) == len(set(captions)) < len(captions)
    assert torch.equal(read.of(slice(None)).tokens, texts.tokens)


def test_new_words_are_new(parts):
    known = set(readers.vocabulary(parts["train"].captions))
    assert all(len(set(readers.words(c)) - known) >= 3 for c in parts["new words"].captions)
    assert set(readers.vocabulary(parts["reversed"].captions)) <= known


def test_retrieval_counts_a_twin_of_the_caption_as_right():
    u = np.array([[1.0, 0], [1, 0], [0, 1], [2, 1]])
    v = np.array([[1.0, 0], [1, 0], [0, 1], [0, 1]])  # the last series prefers two of the others
    assert evaluator.retrieval(np.c_[u, v], 4) == pytest.approx(75)
    assert evaluator.retrieval(np.c_[u, v], 2) == pytest.approx(100 * (3 + 1 / 3) / 4)


def test_the_frechet_distance_of_a_shift_and_a_stretch():
    a = np.random.default_rng(0).normal(size=(50, 3)) @ np.triu(np.ones((3, 3)))
    a -= a.mean(0)
    assert evaluator.frechet(a, 3 * a + 2) == pytest.approx(4 * np.trace(np.cov(a.T)) + 12)


def test_only_the_joint_distance_sees_a_wrong_pairing():
    codes = np.random.default_rng(0).normal(size=(2000, evaluator.CODE))
    right, wrong = np.hstack([codes, codes]), np.hstack([codes[::-1], codes])
    found = evaluator.metrics(wrong, right)
    assert found["fid"] < 1e-6 and found["jftsd"] > 10 and abs(found["cttp"]) < 0.5
    assert evaluator.retrieval(right, 10) > 95
    assert evaluator.retrieval(wrong, 10) == pytest.approx(10, abs=2)


def test_no_stock_series_is_in_both_splits():
    for name in data.files("stocks"):
        parity_cases.local_file(name)
    train, test = data.stocks().values()
    assert (len(train.captions), len(test.captions)) == (4560, 570)
    assert not {row.tobytes() for row in train.series} & {row.tobytes() for row in test.series}


def test_the_weighted_loss_is_the_error_in_the_velocity(texts):
    model, rng = model_of(experiments.NONE, texts).double(), torch.Generator().manual_seed(0)
    clean, noise = torch.randn(2, STEPS, 2, 32, generator=rng, dtype=torch.float64)
    alpha_bar, t = model.schedule.alpha_bar, torch.arange(STEPS)
    model.estimator.forward = lambda *_: (
        alpha_bar.sqrt() * noise - (1 - alpha_bar).sqrt() * clean + 0.5
    )
    assert model.loss(clean, texts.rows(t), t, noise) == pytest.approx(0.25)
