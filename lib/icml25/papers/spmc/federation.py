"""Federated training: a client's local steps, and the rounds that join them."""

import copy
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from icml25.nn.ensembles import Ensemble
from icml25.papers.spmc import method
from icml25.papers.spmc.servers import Server

CHUNK = 256  # examples in one pass that takes no gradient
STACKED = 1 << 19  # the most parameters that train side by side, over all the clients
DENSE = nn.Sequential, nn.Linear, nn.Flatten, nn.ReLU, nn.LeakyReLU, nn.GELU, nn.Tanh, nn.Dropout


class Client(NamedTuple):
    """A client's data. `augment` changes each batch of inputs at random."""

    inputs: Tensor
    labels: Tensor
    augment: Callable[[Tensor, np.random.Generator], Tensor] | None = None


@dataclass(frozen=True)
class Local:
    """A client's training in one round. The numbers are the authors'.

    They `drop_last`, an epoch's short batch. Without that, the epochs are laid end to end.
    """

    epochs: int = 10
    batch_size: int = 64
    lr: float = 0.01
    momentum: float = 0.9
    weight_decay: float = 1e-5
    drop_last: bool = False

    def batches(self, size: int, rng: np.random.Generator) -> np.ndarray:
        """[step, example]: the rows of each batch, for a client with `size` examples."""
        kept = size - size % self.batch_size if self.drop_last else size
        needed = math.ceil(self.epochs * kept / self.batch_size) * self.batch_size
        shuffles = [rng.permutation(size)[:kept] for _ in range(math.ceil(needed / max(kept, 1)))]
        return np.array(shuffles, dtype=int).ravel()[:needed].reshape(-1, self.batch_size)

    def optimiser(self, parameters: list[nn.Parameter], clients: int = 1) -> torch.optim.SGD:
        """Fresh SGD, for a loss that is the mean of this many `clients`' own."""
        lr, decay = self.lr * clients, self.weight_decay / clients
        return torch.optim.SGD(parameters, lr, self.momentum, weight_decay=decay, fused=True)


class Round(NamedTuple):
    """What the clients sent, and their shares of the next model if the server gives any."""

    models: np.ndarray
    weights: np.ndarray | None


def train_locally(
    model: nn.Module,
    client: Client,
    teacher: nn.Module | None,
    local: Local,
    rng: np.random.Generator,
) -> None:
    """One client's epochs of SGD, with fresh momentum. With a `teacher`, it purifies."""
    parameters = trained(model.train())
    optimiser = local.optimiser(parameters)
    known = None
    if teacher is not None and client.augment is None:  # it need read each example only once
        known = predict(teacher, client.inputs)
    for rows in torch.from_numpy(local.batches(len(client.labels), rng)).to(client.labels.device):
        x, y = client.inputs.index_select(0, rows), client.labels[rows]
        if client.augment is not None:
            x = client.augment(x, rng)
        optimiser.zero_grad()
        if teacher is None:
            cross_entropy(model(x), y).backward()
        else:
            teacher_logits = predict(teacher, x) if known is None else known[rows]
            method.purified_backward(parameters, model(x), y, teacher_logits.softmax(1))
        optimiser.step()


def train_together(
    model: nn.Module,
    clients: Sequence[Client],
    teacher_logits: Sequence[Tensor],
    batches: Sequence[np.ndarray],
    local: Local,
) -> np.ndarray:
    """`train_locally` for several clients at once: their trained models, as [client, parameter].

    They purify if there are `teacher_logits`. A model is read off when its own `batches` end.
    """
    together, lengths = Ensemble([model.train()] * len(clients)), np.array(list(map(len, batches)))
    parameters, models = trained(together), np.tile(flatten(model), (len(clients), 1))
    optimiser, purify = local.optimiser(parameters, len(clients)), torch.vmap(method.project)
    inputs, labels = torch.cat([c.inputs for c in clients]), torch.cat([c.labels for c in clients])
    known = torch.cat(list(teacher_logits)).softmax(1) if teacher_logits else None
    starts = np.cumsum([0, *(len(client.labels) for client in clients[:-1])])
    shape = lengths.max(), local.batch_size
    table = np.stack([np.resize(b, shape) + s for b, s in zip(batches, starts, strict=True)], 1)
    for step, rows in enumerate(torch.from_numpy(table).flatten(1).to(labels.device), start=1):
        optimiser.zero_grad()
        logits = together(inputs.index_select(0, rows).unflatten(0, table.shape[1:])).flatten(0, 1)
        if known is None:
            cross_entropy(logits, labels[rows]).backward()
        else:
            method.purified_backward(parameters, logits, labels[rows], known[rows], purify)
        optimiser.step()
        if (done := lengths == step).any():
            flat = torch.cat([p.detach().flatten(1) for p in parameters], 1)
            models[done] = flat.cpu().numpy()[done]
    return models


def stack_size(model: nn.Module) -> int:
    """How many copies to train at once. Only small networks of plain dense layers gain by it."""
    tied = len(list(model.parameters())) < len(model.state_dict())
    hooked = any(layer._forward_hooks or layer._forward_pre_hooks for layer in model.modules())
    if tied or hooked or any(type(layer) not in DENSE for layer in model.modules()):
        return 1
    return STACKED // sum(p.numel() for p in model.parameters())


class Federation:
    """Clients and a server. `model` holds the latest merged model.

    `purifies` says of each client whether it does. `teachers` is [client, parameter]. Up to `stack`
    clients train side by side, if none of them augments.
    """

    def __init__(
        self,
        model: nn.Module,
        clients: Sequence[Client],
        server: Server,
        purifies: Sequence[bool],
        local: Local,
        rng: np.random.Generator,
        stack: int = 1,
    ) -> None:
        self.model, self.clients, self.server = model, clients, server
        self.purifies, self.local, self.rng, self.stack = purifies, local, rng, stack
        self.teachers = np.tile(flatten(model), (len(clients) if any(purifies) else 0, 1))

    def round(self) -> Round:
        """Train every client, and merge. A model that is not finite raises `FloatingPointError`."""
        start, spare = flatten(self.model), copy.deepcopy(self.model).eval()
        models = np.tile(start, (len(self.clients), 1))
        if self.stack > 2:
            self._train_stacks(models, spare)
        else:
            for i, client in enumerate(self.clients):
                teacher = load(spare, self.teachers[i]) if self.purifies[i] else None
                train_locally(self.model, client, teacher, self.local, self.rng)
                models[i] = flatten(self.model)
                load(self.model, start).zero_grad()
        if len(wild := np.flatnonzero(~np.isfinite(models).all(axis=1))):
            raise FloatingPointError(f"client {wild[0]}'s model is no longer finite")

        merged, weights = self.server(start, models)
        load(self.model, merged)
        if any(self.purifies):
            shares = np.full(len(models), 1 / len(models)) if weights is None else weights
            self.teachers[:] = method.coalitions(merged, models, shares)
        return Round(models, weights)

    def _train_stacks(self, models: np.ndarray, spare: nn.Module) -> None:
        """Fill in `models`. A stack's clients all purify or all do not, and are of like length."""
        batches = [self.local.batches(len(client.labels), self.rng) for client in self.clients]
        left = sorted((i for i, b in enumerate(batches) if len(b)), key=lambda i: -len(batches[i]))
        while left:
            purifies, least = self.purifies[left[0]], len(batches[left[0]]) / 4
            alike = (i for i in left if self.purifies[i] == purifies and len(batches[i]) >= least)
            stack = list(islice(alike, self.stack))
            clients, own = [self.clients[i] for i in stack], [batches[i] for i in stack]
            teachers = (load(spare, self.teachers[i]) for i in stack if purifies)
            logits = [predict(t, c.inputs) for t, c in zip(teachers, clients, strict=False)]
            models[stack] = train_together(self.model, clients, logits, own, self.local)
            left = [i for i in left if i not in stack]


def trained(model: nn.Module) -> list[nn.Parameter]:
    """The parameters that are not frozen."""
    return [p for p in model.parameters() if p.requires_grad]


def flatten(model: nn.Module) -> np.ndarray:
    """The trained parameters, end to end."""
    return torch.cat([p.detach().flatten() for p in trained(model)]).cpu().numpy()


@torch.no_grad()
def load(model: nn.Module, row: np.ndarray) -> nn.Module:
    """Undo `flatten`."""
    parameters = trained(model)
    parts = torch.tensor(row).split([p.numel() for p in parameters])
    for p, part in zip(parameters, parts, strict=True):
        p.copy_(part.view(p.shape))
    return model


@torch.no_grad()
def predict(model: nn.Module, inputs: Tensor) -> Tensor:
    """The logits, with no gradient."""
    return torch.cat([model(chunk) for chunk in inputs.split(CHUNK)])
