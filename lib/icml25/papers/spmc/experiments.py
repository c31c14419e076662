"""The trials: one simulated federation each. Scores are percentages."""

import numpy as np
import torch
from torch import nn

from icml25.harness import machine
from icml25.harness.trials import Outcome
from icml25.nn.checkpoints import resumable
from icml25.papers.spmc import data, method, networks, servers
from icml25.papers.spmc.federation import Federation, Local, predict

LAST = 5  # the rounds over which the authors average
WATCHED = 1000  # test images of each kind that the toy scores after every round


def benchmark(
    images: str, size: int, rounds: int, epochs: int, rule: str, purified: bool, seed: int
) -> Outcome:
    """The authors' experiment. `rule` is `equal`, or one of SPMC's two."""
    device = machine.device()
    task, model = data.benchmark(images, size, seed, device), networks.simple_cnn(seed).to(device)
    server = servers.named("fedavg" if rule == "equal" else rule, np.ones(data.CLIENTS))
    local, rng = Local(epochs, drop_last=True), np.random.default_rng([seed, 1])
    federation = Federation(model, task.clients, server, [purified] * data.CLIENTS, local, rng)

    log: list[tuple[torch.Tensor, ...]] = []
    for _ in resumable(range(rounds), model, torch.from_numpy(federation.teachers), rng, log=log):
        models, weights = federation.round()
        cosines, distances = (method.margin_scores(models, kind) for kind in (False, True))
        geometry = [1 - cosines, -distances, np.linalg.norm(models, axis=1)]
        found = scores(model, task), weights, geometry
        log.append(tuple(torch.tensor(np.array(part)) for part in found))
    curve, shares, shapes = (torch.stack(part).numpy() for part in zip(*log, strict=True))
    accuracy, attack = curve[-LAST:].mean(axis=0)
    sizes = np.array([len(client.labels) for client in task.clients])
    return Outcome(
        {"accuracy": accuracy, "attack": attack},
        {"curve": curve, "weights": shares, "geometry": shapes, "sizes": sizes},
    )


def toy(
    images: str,
    size: int,
    rounds: int,
    epochs: int,
    rule: str,
    purifiers: str,
    poisoned: int,
    seed: int,
) -> Outcome:
    """A dense network under our stronger attack. `purifiers` is `all`, `honest` or `none`."""
    device = machine.device()
    task = data.toy(images, size, poisoned, seed, device)
    model = networks.dense(task.triggered.shape[-1], seed).to(device)
    server = servers.named(rule, np.array([len(client.labels) for client in task.clients]))
    count = {"all": data.CLIENTS, "honest": data.CLIENTS - poisoned, "none": 0}[purifiers]
    purifies, rng = [i < count for i in range(data.CLIENTS)], np.random.default_rng([seed, 1])
    federation = Federation(model, task.clients, server, purifies, Local(epochs), rng)

    curve, diverged = [scores(model, task, WATCHED)], False
    try:
        for _ in range(rounds):
            federation.round()
            curve.append(scores(model, task, WATCHED))
    except FloatingPointError:
        diverged = True  # the last finite model stands for the remaining rounds
    accuracy, attack = scores(model, task)
    curve += curve[-1:] * (rounds + 1 - len(curve))
    return Outcome(
        {"accuracy": accuracy, "attack": attack, "diverged": diverged},
        {"curve": np.array(curve, dtype=np.float32)},
    )


def scores(model: nn.Module, task: data.Task, count: int | None = None) -> tuple[float, float]:
    """Clean accuracy and attack success, on the first `count` test images of each."""
    right = predict(model.eval(), task.clean.inputs[:count]).argmax(1) == task.clean.labels[:count]
    fooled = predict(model, task.triggered[:count]).argmax(1) == data.TARGET
    return 100 * int(right.sum()) / len(right), 100 * int(fooled.sum()) / len(fooled)
