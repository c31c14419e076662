import copy
import math

import numpy as np
import pytest
import torch
from torch import nn

from icml25 import InputError, RunError
from icml25.papers.lora_one import (
    baselines,
    cola,
    data,
    experiments,
    layers,
    method,
    precision,
    theory,
    training,
)
from icml25.papers.lora_one.study import STUDY


def generator():
    return torch.Generator().manual_seed(0)


@pytest.fixture
def network():
    torch.manual_seed(0)
    return nn.Sequential(nn.Linear(12, 10), nn.Tanh(), nn.Linear(10, 9)).double()


@pytest.fixture
def batches():
    torch.manual_seed(1)
    return [(torch.randn(16, 12).double(), torch.randint(9, (16,))) for _ in range(4)]


def gradients(network, batches):
    return method.first_gradients(network, ["0", "2"], batches, training.cross_entropy)


@pytest.mark.parametrize("relu", [False, True])
@pytest.mark.parametrize("preconditioned", [False, True])
def test_the_numpy_model_takes_the_step_of_autograd(relu, preconditioned):
    rng = np.random.default_rng(0)
    problem = theory.draw_problem(40, 6, [1, 0.3], rng, relu)
    A, B = rng.normal(size=(6, 2)), rng.normal(size=(2, 6))
    base = nn.Linear(6, 6, bias=False).double()
    base.weight.data = torch.tensor(problem.W.T)
    start = {"0": (torch.tensor(A), torch.tensor(B))}
    layer = layers.attach(nn.Sequential(base), start, alpha=math.sqrt(2))["0"]
    outputs = layer(torch.tensor(problem.X))
    loss = (
        (outputs.relu() if relu else outputs) - torch.tensor(problem.labels)
    ).square().sum() / 80
    loss.backward()
    if preconditioned:
        method.precondition([layer], ridge=1e-14)
    _, (a, b) = theory.descend(problem, (A, B), 0.1, 1, preconditioned)
    assert loss.item() == pytest.approx(problem.loss(A @ B))
    np.testing.assert_allclose(a, A - 0.1 * layers.factors(layer)[0].grad.T.numpy())
    np.testing.assert_allclose(b, B - 0.1 * layers.factors(layer)[1].grad.T.numpy())


def test_preconditioned_descent_ignores_how_the_product_is_split():
    rng = np.random.default_rng(0)
    problem = theory.draw_problem(100, 8, [1, 0.1], rng)
    A, B = theory.spectral_start(problem, 2)
    M = rng.normal(size=(2, 2))
    for preconditioned in (True, False):
        first, second = (
            np.matmul(*list(theory.descend(problem, start, 0.1, 5, preconditioned))[-1])
            for start in ((A, B), (A @ M, np.linalg.inv(M) @ B))
        )
        assert np.allclose(first, second) == preconditioned


def test_distances_of_known_angles():
    axes = np.eye(4)
    tilted = np.column_stack([2 * axes[0], np.cos(0.3) * axes[1] + np.sin(0.3) * axes[2]])
    assert theory.distance(tilted, axes[:, :2]) == pytest.approx(np.sin(0.3))
    assert theory.share_outside(tilted, axes[:, :2]) == pytest.approx(np.sin(0.3) / np.sqrt(5))


def test_the_first_gradient_is_that_of_all_the_batches_and_leaves_no_trace(network, batches):
    network.insert(3, nn.Dropout(0.5))
    network[2].weight.requires_grad_(False)
    found = gradients(network, batches)
    assert network.training
    assert [p.requires_grad for p in network.parameters()] == [True, True, False, True]
    assert all(p.grad is None for p in network.parameters())
    whole = tuple(torch.cat(part) for part in zip(*batches, strict=True))
    training.cross_entropy(network.eval().requires_grad_(True), whole).backward()
    for name, G in found.items():
        torch.testing.assert_close(G, -network.get_submodule(name).weight.grad.T)


def test_the_start_is_a_balanced_copy_of_the_leading_singular_triples():
    torch.manual_seed(0)
    U, V = (torch.linalg.qr(torch.randn(n, 4).double())[0] for n in (9, 7))
    values = torch.tensor([10, 5, 2, 1.0]).double()
    A, B = method.spectral_start(U * values @ V.T, 2, 4, generator())
    torch.testing.assert_close(A @ B, U[:, :2] * values[:2] @ V[:, :2].T / 10 / 4)
    torch.testing.assert_close(A.T @ A, B @ B.T)


@pytest.mark.parametrize("true_rank", [0, 1])
def test_directions_without_a_gradient_can_still_learn(true_rank):
    G = true_rank * torch.outer(torch.arange(6.0), torch.tensor([1.0, -1]))
    A, B = method.spectral_start(G, 4, 2, generator())
    torch.testing.assert_close(A @ B, G / torch.linalg.norm(G).clamp(min=1) / 2)
    assert torch.linalg.matrix_rank(A) == 4


def test_the_randomised_svd_agrees_with_the_exact_one_and_keeps_the_global_generator():
    torch.manual_seed(0)
    G = torch.randn(200, 160) * 0.9 ** torch.arange(160)
    U, values, Vh = torch.linalg.svd(G)
    exact = U[:, :4] * values[:4] / values[0] @ Vh[:4]
    rough = torch.matmul(*method.spectral_start(G, 4, 1, generator(), rough=True))
    assert (rough - exact).norm() < 0.01 * exact.norm()
    state = torch.get_rng_state()
    torch.testing.assert_close(torch.matmul(*method.spectral_start(G, 4, 1, generator())), exact)
    assert torch.equal(state, torch.get_rng_state())


@pytest.mark.parametrize("name", training.METHODS)
def test_only_lora_one_moves_at_the_start_and_every_method_learns(name, network, batches):
    x = batches[0][0]
    before, biases = network(x), [network[i].bias.clone() for i in (0, 2)]
    loss = training.score(network, batches)[0]
    adapted = training.start(name, network, gradients(network, batches), 2, seed=0)
    assert torch.allclose(network(x), before) == (name != "LoRA-One")
    list(training.fine_tune(name, network, adapted, batches * 10, 0.003))
    assert training.score(network, batches)[0] < loss - 0.03
    assert all(torch.equal(network[i].bias, b) for i, b in zip((0, 2), biases, strict=True))


def test_pissa_leaves_the_small_singular_values_in_the_base(network, batches):
    values = torch.linalg.svdvals(network[0].weight.detach())
    adapted = training.start("PiSSA", network, gradients(network, batches), 3, seed=0)
    torch.testing.assert_close(torch.linalg.svdvals(adapted["0"].weight)[:7], values[3:])


def test_lora_gas_first_step_follows_the_rank_2r_gradient(network, batches):
    G = gradients(network, batches)["0"]
    A, B = baselines.ga_start(G, 2, s=4)
    U, values, V = method.leading_svd(G, 4)
    torch.testing.assert_close(A @ A.T @ G + G @ B.T @ B, math.sqrt(10) / 4 * U * values @ V.T)


def test_lora_plus_steps_further_in_b(network, batches):
    moved = {}
    for name in ("LoRA", "LoRA+"):
        model = copy.deepcopy(network)
        adapted = training.start(name, model, gradients(model, batches), 2, seed=0)
        next(training.fine_tune(name, model, adapted, batches, 1e-3))
        moved[name] = layers.factors(adapted["0"])[1].detach()
    torch.testing.assert_close(moved["LoRA+"], 16 * moved["LoRA"])


def test_the_line_search_ends_at_the_best_start(network, batches):
    G, losses = gradients(network, batches), []
    for s in method.SHRINKAGES:
        model = copy.deepcopy(network)
        factors = {n: method.spectral_start(g, 11, s, generator()) for n, g in G.items()}
        adapted = layers.attach(model, factors, 16)
        losses.append(method.mean_loss(model, batches, training.cross_entropy))
    best, found = method.line_search(model, adapted, s, batches, training.cross_entropy)
    assert found == pytest.approx(losses)
    assert method.SHRINKAGES[0] < best == method.SHRINKAGES[np.argmin(losses)]
    for ours, fresh in zip(
        layers.factors(adapted["0"]),
        method.spectral_start(G["0"], 11, best, generator()),
        strict=True,
    ):
        torch.testing.assert_close(ours.detach().T, fresh)


@pytest.mark.parametrize("best", [-20, -9, -6, -3, 5])
def test_the_climb_brackets_the_best_step_size(best):
    tried = experiments.climb(lambda rung: abs(rung - best), -6)
    found = min(tried, key=tried.get)
    assert found == np.clip(best, experiments.RUNGS[0], experiments.RUNGS[-1])
    assert {found - 1, found + 1} & set(experiments.RUNGS) <= set(tried)


@pytest.fixture
def toy(monkeypatch):
    monkeypatch.setattr("icml25.nn.precision.uses_bfloat16", lambda device: False)
    return data.load("toy")


def test_a_batch_in_two_lengths_has_the_loss_and_gradient_of_t5s_own_on_the_whole(toy):
    sentences, weight = toy.train[:32], toy.model.encoder.block[0].layer[0].SelfAttention.q.weight
    ours, gradient = cola.accumulate(toy, sentences), weight.grad.clone()
    toy.model.zero_grad()
    tokens, answers = toy.batch(sentences)
    whole = toy.model(tokens, tokens != data.PAD, labels=answers).loss
    whole.backward()
    assert ours == pytest.approx(whole.item(), rel=1e-5)
    torch.testing.assert_close(gradient, weight.grad)


def test_the_answer_is_the_likelier_of_the_two_words_sentence_by_sentence(toy):
    right = []
    for ids, label in toy.validation:
        scores = toy.model(torch.tensor([ids]), labels=torch.tensor([toy.answers[0]])).logits[0, 0]
        right.append(bool(scores[toy.answers[1][0]] > scores[toy.answers[0][0]]) == label)
    assert cola.frozen("toy").metrics["accuracy"] == pytest.approx(100 * np.mean(right))


def test_lora_sb_ends_at_the_least_squares_core_between_its_fixed_factors():
    problem = theory.draw_problem(200, 8, [1, 0.5], np.random.default_rng(0))
    U, _, Vh = np.linalg.svd(problem.G)
    *_, last = theory.descend_between(problem, U[:, :2], Vh[:2], 0.3, 300)
    core = np.linalg.lstsq(problem.X @ U[:, :2], problem.X @ problem.delta @ Vh[:2].T)[0]
    np.testing.assert_allclose(last, U[:, :2] @ core @ Vh[:2], atol=1e-9)


def test_a_model_that_cannot_be_loaded_is_named(tmp_path):
    with pytest.raises(RunError, match=f"Could not load the model {tmp_path}"):
        data.load(str(tmp_path))


@pytest.mark.parametrize("settings", [{"images": "mnist"}, {"text_methods": "LoRA"}, {"model": ""}])
def test_bad_settings_are_refused(settings):
    with pytest.raises(InputError, match=next(iter(settings))):
        STUDY.plan("quick", settings=settings)


def test_a_rounded_layer_keeps_the_outputs_and_gradients_to_a_percent():
    torch.manual_seed(0)
    start = {"0": (torch.randn(12, 3) / 9, torch.randn(3, 10) / 9)}
    layer = layers.attach(nn.Sequential(nn.Linear(12, 10)), start, 16)["0"]
    x, found, twin = torch.randn(4, 5, 12), [], copy.deepcopy(layer)
    for each, run in ((layer, layer), (twin, precision.Rounded(twin))):
        y = run(x).float()
        gradients = torch.autograd.grad(y.square().sum(), layers.factors(each))
        found.append([y, layers.update(each), *gradients])
    for exact, rounded in zip(*found, strict=True):
        assert rounded.dtype == torch.float32
        assert (rounded - exact).norm() < 0.01 * exact.norm()
