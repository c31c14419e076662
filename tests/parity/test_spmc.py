from functools import partial
from types import SimpleNamespace

import numpy as np
import torch
from torch import nn
from torch.nn.functional import cross_entropy

from icml25.papers import spmc
from icml25.papers.spmc import baselines, method
from icml25.papers.spmc.federation import Client, Local, load, train_locally
from parity_cases import check, each_case

NAMES = ("W1", "b1", "W2", "b2")


def margin(client_params, euclidean=False):
    weights = method.margin_weights(models := np.array(client_params), euclidean)
    return {"weights": weights, "global_params": baselines.weighted_mean(models, weights)}


def network(values):
    (hidden, inputs), classes = np.shape(values["W1"]), len(values["b2"])
    layers = nn.Linear(inputs, hidden), nn.Tanh(), nn.Linear(hidden, classes)
    row = np.concatenate([np.ravel(values[name]) for name in NAMES])
    return load(nn.Sequential(*layers).double(), row)


def named(prefix, tensors):
    return {f"{prefix}.{n}": t.detach().numpy() for n, t in zip(NAMES, tensors, strict=True)}


def count_projections(monkeypatch, strength=1.0):
    changed = []

    def counting(g, h):
        changed.append(not (result := method.project(g, h, strength)).equal(g))
        return result

    monkeypatch.setattr(
        method, "purified_backward", partial(method.purified_backward, purify=counting)
    )
    return changed


def aligned_gradient(monkeypatch, client, coalition, x, y, **constants):
    changed, model = count_projections(monkeypatch, constants["lambda"]), network(client)
    x, y = torch.tensor(x, dtype=torch.float64), torch.tensor(y)
    logits, teacher_probs = model(x), network(coalition)(x).softmax(1).detach()
    parameters = list(model.parameters())
    method.purified_backward(parameters, logits, y, teacher_probs)
    return {
        "ce_loss": cross_entropy(logits, y).item(),
        "distill_loss": cross_entropy(logits, teacher_probs).item(),
        "tensors_projected": sum(changed),
        **named("gradient", [p.grad for p in parameters]),
    }


def local_training(monkeypatch, client, coalition, batches, epochs, **constants):
    assert constants.pop("lambda") == 1
    changed, model = count_projections(monkeypatch), network(client)
    x, y = (torch.from_numpy(np.concatenate([each[k] for each in batches])) for k in "xy")
    in_order = SimpleNamespace(permutation=np.arange)
    local = Local(epochs, len(batches[0]["y"]), **constants)
    train_locally(model, Client(x, y), network(coalition), local, in_order)
    return {"tensors_projected": sum(changed), **named("client", model.parameters())}


def multi_krum(updates, corrupted, keep):
    """The authors' code lists client 1's score before client 0's, so each is judged by the other's.

    The library has no such slip. It is replayed here, on the library's own choice of clients.
    """
    weights = baselines.krum_weights(np.array(updates), corrupted, keep)
    weights[[0, 1]] = weights[[1, 0]]
    return {"aggregate": baselines.weighted_mean(np.array(updates), weights)}


def rfa(updates, sizes, **constants):
    weights = baselines.rfa_weights(np.array(updates), np.array(sizes), **constants)
    return {"aggregate": baselines.weighted_mean(np.array(updates), weights)}


def rlr(global_params, client_params, sizes, threshold, server_lr):
    step = baselines.robust_lr(
        np.subtract(client_params, global_params), np.array(sizes), threshold
    )
    return {"global_params": global_params + server_lr * step}


RUNNERS = {
    "mcagg-spread": margin,
    "mcagg-close": margin,
    "mcagg-euclidean": lambda client_params: margin(client_params, euclidean=True),
    "trimmed-mean-around-median": lambda updates, corrupted: {
        "aggregate": spmc.trimmed_mean(updates, corrupted)
    },
    "multi-krum": multi_krum,
    "rfa": rfa,
    "foolsgold": lambda histories: {"weights": baselines.foolsgold_trust(np.array(histories))},
    "rlr": rlr,
}


@each_case("spmc")
def test_case(case, monkeypatch):
    outputs = {}
    for name, value in case["outputs"].items():
        nested = isinstance(value, dict)
        outputs |= {f"{name}.{k}": v for k, v in value.items()} if nested else {name: value}
    flat = case | {"id": case["id"].rstrip("0123456789."), "outputs": outputs}
    counted = {"aligned-gradient-lambda": aligned_gradient, "local-training": local_training}
    check(flat, RUNNERS | {name: partial(run, monkeypatch) for name, run in counted.items()})
