"""`purify` and `simulate`."""

import copy
from functools import partial

import numpy as np
import pytest
import torch
from scipy.optimize import minimize
from torch import nn
from torch.nn.functional import cross_entropy
from torch.nn.utils import parameters_to_vector, vector_to_parameters
from torch.utils.data import Subset, TensorDataset

from icml25.errors import DataWarning, InputError
from icml25.papers import spmc
from icml25.papers.spmc import federation, method, servers


@pytest.fixture(autouse=True)
def one_thread():
    before = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(before)


def blobs(sizes=(20, 45, 30, 9)):
    rng = np.random.default_rng(0)
    labels = [rng.integers(3, size=size) for size in sizes]
    return [(3 * np.eye(3, 4)[y] + rng.normal(size=(len(y), 4)), y) for y in labels]


def network(*middle):
    torch.manual_seed(0)
    return nn.Sequential(nn.Linear(4, 8), nn.Tanh(), *middle, nn.Linear(8, 3)).double()


def vector(model):
    return parameters_to_vector(model.parameters()).detach().numpy()


def accuracy(model):
    ((inputs, labels),) = blobs([300])
    return np.mean(model(torch.tensor(inputs)).argmax(1).numpy() == labels)


def run(model=None, clients=None, *args, **options):
    small = {"rounds": 2, "epochs": 2, "batch_size": 8, "lr": 0.05}
    model, clients = network() if model is None else model, blobs() if clients is None else clients
    return spmc.simulate(model, clients, *args, **small | options)


@pytest.mark.parametrize("seed", range(6))
def test_purify_is_the_nearest_gradient_that_does_not_oppose(seed):
    g, h = np.random.default_rng(seed).normal(size=(2, 5))
    allowed = {"type": "ineq", "fun": lambda x: x @ h}
    nearest = minimize(lambda x: (x - g) @ (x - g), g, constraints=allowed).x
    np.testing.assert_allclose(spmc.purify(g, h), nearest, atol=1e-6)


def test_purify_keeps_the_kind_and_works_tensor_by_tensor():
    g = {"a": torch.tensor([1.0, 1]), "b": torch.tensor(3.0), "c": None, "d": torch.ones(1)}
    h = {"d": None, "c": None, "b": torch.tensor(9.0), "a": torch.tensor([-1e-30, 0])}
    found = spmc.purify(g, h)
    assert found["a"].tolist() == [0, 1] and found["a"].dtype == torch.float32
    assert (found["b"].tolist(), found["c"], found["d"].tolist()) == (3, None, [1])
    assert g["a"].tolist() == [1, 1]
    assert spmc.purify([np.ones(2)], [np.array([-1, 0])], 2)[0].tolist() == [-1, 1]
    assert spmc.purify(np.ones(2), np.zeros(2)).tolist() == [1, 1]
    assert spmc.purify(np.array(2.0), np.array(-1.0)) == 0


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((np.ones(2), np.ones(3)), "has shape"),
        (([np.ones(2)], []), "list of 1"),
        (({"a": np.ones(2)}, {"b": np.ones(2)}), "same keys"),
        ((np.ones(1), np.array([np.nan])), "reference holds a NaN"),
        (([1.0, 2.0], [1.0, -2.0]), "tensor or an array"),
        ((np.ones(2), np.ones(2), 3), "strength"),
    ],
)
def test_purify_refuses(arguments, message):
    with pytest.raises(InputError, match=message):
        spmc.purify(*arguments)


def test_a_teacher_is_the_weighted_mean_of_the_others():
    models = np.random.default_rng(0).normal(size=(3, 5))
    for weights, shares in [([0.5, 0.3, 0.2], [0.6, 0.4]), ([1.0, 0, 0], [0.5, 0.5])]:
        teachers = method.coalitions(weights @ models, models, np.array(weights))
        np.testing.assert_allclose(teachers[0], shares @ models[1:])


def test_the_whole_method_against_a_plain_loop():
    """With one full batch an epoch, the order of examples does not matter."""
    clients, model = blobs([12, 12, 12]), network()
    teachers = [copy.deepcopy(model) for _ in clients]
    for _ in range(3):
        rows = []
        for pair, teacher in zip(clients, teachers, strict=True):
            (x, y), own = map(torch.tensor, pair), copy.deepcopy(model)
            tensors = list(own.parameters())
            optimiser = torch.optim.SGD(tensors, 0.05, momentum=0.9, weight_decay=1e-5)
            for _ in range(4):
                targets = y, teacher(x).softmax(1).detach()
                g, h = (torch.autograd.grad(cross_entropy(own(x), t), tensors) for t in targets)
                h = [torch.zeros_like(t) if t.abs().max() < 1e-14 else t for t in h]
                for tensor, gradient in zip(tensors, spmc.purify(g, h), strict=True):
                    tensor.grad = gradient
                optimiser.step()
            rows.append(vector(own))
        weights, merged = spmc.margin_weights(rows), spmc.margin_average(rows)
        vector_to_parameters(torch.tensor(merged), model.parameters())
        for w, row, teacher in zip(weights, rows, teachers, strict=True):
            vector_to_parameters(torch.tensor((merged - w * row) / (1 - w)), teacher.parameters())
    found = run(clients=clients, rounds=3, epochs=4, batch_size=12)
    np.testing.assert_allclose(vector(found.model), merged, atol=1e-9)
    np.testing.assert_allclose(found.weights[-1], weights, atol=1e-9)


def test_a_layer_that_is_never_used_stays_as_it_was():
    model = nn.Linear(4, 3).double()
    model.spare = nn.Linear(2, 2).double()
    trained = run(model).model
    np.testing.assert_allclose(vector(trained.spare), vector(model.spare))
    assert accuracy(trained) > 0.85


@pytest.mark.parametrize("rule", servers.RULES)
def test_every_rule_learns(rule):
    found = run(None, None, rule, rounds=5, evaluate=accuracy)
    assert len(found.scores) == 5 and found.scores[-1] == accuracy(found.model) > 0.85
    if rule in ("median", "trimmed-mean", "rlr"):
        assert found.weights is None
    else:
        np.testing.assert_allclose(found.weights.sum(axis=1), np.ones(5))


def test_a_function_may_aggregate_and_data_sets_may_be_pytorchs():
    sets = [TensorDataset(*map(torch.tensor, pair)) for pair in blobs()]
    sets[1] = Subset(sets[1], range(len(sets[1])))
    np.testing.assert_array_equal(
        vector(run(None, sets, spmc.median).model), vector(run(None, None, "median").model)
    )


def test_batch_norm_s_statistics_are_those_of_all_the_clients(capsys):
    model = nn.Sequential(nn.BatchNorm1d(4), nn.Linear(4, 3)).double()
    clients = [(inputs + 10 * i, labels) for i, (inputs, labels) in enumerate(blobs([32, 16]))]
    trained = run(model, clients, progress=True).model
    expected = np.vstack([inputs for inputs, _ in clients]).mean(axis=0)
    np.testing.assert_allclose(trained[0].running_mean, expected)
    assert "2/2" in capsys.readouterr().err


def test_an_example_with_a_gap_is_left_out():
    (inputs, labels), *rest = blobs()
    gappy = np.vstack([inputs, np.full(4, np.nan)]), np.append(labels, 0)
    with pytest.warns(DataWarning, match=r"1 examples of client_datasets\[0\]"):
        np.testing.assert_array_equal(vector(run(None, [gappy, *rest]).model), vector(run().model))


def test_the_callers_model_and_generator_are_untouched_and_the_seed_decides():
    model = network(nn.Dropout(0.3))
    model[0].requires_grad_(False)
    before, state = vector(model), torch.get_rng_state()
    first, again, other = (run(model, seed=seed).model for seed in (1, 1, 2))
    assert np.array_equal(vector(model), before) and model.training
    assert torch.equal(torch.get_rng_state(), state)
    assert np.array_equal(vector(first), vector(again))
    assert not np.array_equal(vector(first), vector(other))
    assert torch.equal(first[0].weight, model[0].weight)


def test_a_model_may_read_tokens():
    torch.manual_seed(0)
    model = nn.Sequential(nn.Embedding(3, 3), nn.Flatten())
    found = run(model, [(y[:, None], y) for _, y in blobs()], "fedavg", rounds=5)
    assert found.model(torch.arange(3)[:, None]).argmax(1).tolist() == [0, 1, 2]


X, Y = blobs()[0]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"model": "net"}, "PyTorch module"),
        ({"model": nn.Tanh()}, "no parameters"),
        ({"model": network().half()}, "precision"),
        ({"model": nn.Linear(5, 3)}, "gives no logits"),
        ({"model": nn.Linear(4, 1)}, "two or more classes"),
        ({"model": nn.Linear(400, 300), "clients": [(X, Y)] * 10_000}, "limit is 1,000,000,000"),
        ({"clients": [(X, Y)]}, "number of clients"),
        ({"clients": (X, Y)}, "must be a pair"),
        ({"clients": [(X, Y), (X, Y[1:])]}, "one label each"),
        ({"clients": [(X, Y), (X[:0], Y[:0])]}, "one or more"),
        ({"clients": [(X, Y), (X[:, 1:], Y)]}, "client 0's has"),
        ({"clients": [(X, Y), (X * np.nan, Y)]}, "NaN"),
        ({"clients": [(X, Y), (X, Y * 0 + 3)]}, "label 3"),
        ({"clients": [(X, Y), (X, Y * 0 + 0.5)]}, "label 0.5"),
        ({"clients": [(X, Y), (X, Y.astype(str))]}, "array of numbers"),
        ({"aggregator": "mean"}, "Unknown aggregator 'mean'"),
        ({"aggregator": lambda rows: rows}, "one for each parameter"),
        ({"epochs": 10**8}, "passes the limit"),
        ({"rounds": 0}, "rounds"),
        ({"purified": "no"}, "purified"),
        ({"evaluate": 3}, "evaluate"),
        ({"model": nn.Linear(4, 3), "clients": [(X * 1e30, Y)] * 2}, "diverged"),
    ],
)
def test_simulate_refuses(options, message):
    with pytest.raises(InputError, match=message):
        run(**options)


@pytest.mark.parametrize(
    ("function", "name"),
    [
        (spmc.foolsgold, "foolsgold"),
        (partial(spmc.robust_lr, threshold=1), "rlr"),
        (spmc.trimmed_mean, "trimmed-mean"),
        (spmc.multi_krum, "multi-krum"),
    ],
)
def test_a_rule_that_needs_more_than_the_models_is_asked_for_by_name(function, name):
    clients = [(np.eye(2), np.arange(2))] * 2
    with pytest.raises(InputError, match=f"Pass '{name}'"):
        spmc.simulate(nn.Linear(2, 2), clients, function, rounds=1)


@pytest.mark.parametrize("rule", ["spmc", "fedavg"])
def test_clients_of_any_size_learn_side_by_side_as_they_do_in_turn(rule, monkeypatch):
    rng, stacks, together = np.random.default_rng(0), [], federation.train_together
    clients = [(rng.normal(size=(n, 5)), rng.integers(3, size=n)) for n in (40, 3, 33, 17, 90)]
    model = nn.Sequential(nn.Linear(5, 4), nn.Tanh(), nn.Linear(4, 3)).double()
    model[0].bias.requires_grad_(False)

    def watched(model, clients, *rest):
        stacks.append(len(clients))
        return together(model, clients, *rest)

    def learned():
        found = spmc.simulate(model, clients, rule, rounds=2, epochs=2, batch_size=8, lr=0.1)
        return parameters_to_vector(found.model.parameters())

    monkeypatch.setattr(federation, "train_together", watched)
    fast = learned()
    model[0].register_forward_hook(lambda layer, x, y: y + 0 * y.sum().item())  # bars a stack
    torch.testing.assert_close(fast, learned())
    assert stacks == [3, 1, 1] * 2
