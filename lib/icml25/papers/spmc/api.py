"""A simulated federation for your own model and clients."""

import copy
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.optim.swa_utils import update_bn
from torch.utils.data import Dataset, IterableDataset, TensorDataset, default_collate

from icml25.data.checks import number, one_of, whole_number
from icml25.errors import InputError, warn
from icml25.nn.devices import resolve_device
from icml25.nn.progress import track
from icml25.nn.seeding import seeded
from icml25.papers.spmc import aggregators, servers
from icml25.papers.spmc.clients import MAX_CLIENTS, real_array
from icml25.papers.spmc.federation import Client, Federation, Local, predict, stack_size, trained

MAX_ENTRIES = 1_000_000_000  # clients × parameters
MAX_VISITS = 100_000_000  # epochs × examples


@dataclass(frozen=True)
class Simulation:
    """A finished federation.

    `model` is the trained copy, in evaluation mode. `weights` is rounds × clients, or None if the
    aggregator gives clients no weights. `scores` has what `evaluate` returned after each round.
    """

    model: nn.Module
    weights: np.ndarray | None
    scores: list[Any]


def simulate(
    model: nn.Module,
    client_datasets: Any,
    aggregator: str | Callable[[np.ndarray], Any] = "spmc",
    *,
    purified: bool | None = None,
    rounds: int = 50,
    epochs: int = Local.epochs,
    batch_size: int = Local.batch_size,
    lr: float = Local.lr,
    evaluate: Callable[[nn.Module], Any] | None = None,
    seed: int = 0,
    device: str = "auto",
    progress: bool = False,
) -> Simulation:
    """Train a copy of the classifier `model` across clients, and return it on `model`'s device.

    Each of `client_datasets` is a pair (inputs, labels) of arrays, or a PyTorch `Dataset` of such
    pairs, which is read once into memory. Labels count from 0, and `model` returns logits. An
    example with a gap is left out. Clients train by SGD with momentum 0.9 and weight decay 1e-5.
    BatchNorm's statistics are measured again after each round, on every client's data.

    `aggregator` is spmc, spmc-euclidean, fedavg, median, trimmed-mean, multi-krum, rfa, foolsgold
    or rlr. Or it is a function from the clients × parameters array of models to one row. Clients
    purify their gradients under the first two, unless `purified` says otherwise. `evaluate` is
    given a copy of the model after each round. The named rules are in the form of SPMC's code,
    but for rfa, which is `geometric_median`.

    A client's shuffled epochs are laid end to end and cut into full batches. With `device="auto"`,
    a model that is already on an accelerator trains there.
    """
    rounds = whole_number("rounds", rounds, 1)
    epochs, seed = whole_number("epochs", epochs, 1), whole_number("seed", seed, 0, 2**63 - 1)
    local = Local(epochs, whole_number("batch_size", batch_size, 1), number("lr", lr, 0, 1e6))
    if not callable(aggregator):
        one_of("aggregator", str(aggregator), servers.RULES)
    if purified is None:
        purified = aggregator in ("spmc", "spmc-euclidean")
    if not isinstance(purified, bool | np.bool_):
        raise InputError(f"purified must be True, False or None, not {purified!r}.")
    if evaluate is not None and not callable(evaluate):
        raise InputError("evaluate must be a function of the model.")
    if not isinstance(client_datasets, list | tuple):
        raise InputError("client_datasets must be a list, with one (inputs, labels) a client.")
    count = whole_number("The number of clients", len(client_datasets), 2, MAX_CLIENTS)

    module, home = _copy(model, count), next(model.parameters()).device
    stays = device == "auto" and home.type != "cpu"
    like = trained(module.to(home if stays else resolve_device(device)))[0]
    # The seed is for dropout, and for data sets that draw at random.
    with seeded(seed, like.device), torch.enable_grad():
        clients = _clients(client_datasets, module, epochs)
        sizes = np.array([len(client.labels) for client in clients])
        server = _custom(aggregator) if callable(aggregator) else _named(aggregator, sizes)
        rng = np.random.default_rng(seed)
        purifies, stack = [bool(purified)] * count, stack_size(module)
        federation = Federation(module, clients, server, purifies, local, rng, stack)
        weights: list[Any] = []
        scores = []
        try:
            for _ in track(range(rounds), rounds, "simulate", progress):
                weights.append(federation.round().weights)
                update_bn(_batches(clients, local.batch_size, rng), module)
                if evaluate is not None:
                    scores.append(evaluate(copy.deepcopy(module).to(home).eval()))
        except FloatingPointError as error:
            raise InputError(
                f"Training diverged in round {len(weights) + 1}: {error}. "
                "Lower lr, or scale the inputs."
            ) from None
    table = None if weights[0] is None else np.array(weights)
    return Simulation(module.to(home).eval(), table, scores)


def _copy(model: Any, clients: int) -> nn.Module:
    if not isinstance(model, nn.Module):
        raise InputError(f"model must be a PyTorch module, not a {type(model).__name__}.")
    if any(map(nn.parameter.is_lazy, model.parameters())):
        raise InputError("model has lazy layers. Run it on one batch first.")
    if not (parameters := trained(model)):
        raise InputError("model has no parameters to train.")
    if {p.dtype for p in parameters} not in ({torch.float32}, {torch.float64}):
        raise InputError("model must be all in single or all in double precision: use .float().")
    if (entries := clients * sum(p.numel() for p in parameters)) > MAX_ENTRIES:
        raise InputError(f"Clients × parameters is {entries:,}. The limit is {MAX_ENTRIES:,}.")
    if not all(p.isfinite().all() for p in parameters):
        raise InputError("model has a parameter that is not finite.")
    try:
        return copy.deepcopy(model)
    except (RuntimeError, TypeError) as error:
        raise InputError(f"model cannot be copied: {error}") from None


def _clients(datasets: Any, module: nn.Module, epochs: int) -> list[Client]:
    like = trained(module)[0]
    reads_tokens = any(isinstance(part, nn.Embedding) for part in module.modules())
    clients: list[Client] = []
    room = MAX_VISITS // epochs
    for i, dataset in enumerate(datasets):
        name = f"client_datasets[{i}]"
        inputs, labels = _pair(name, dataset, room)
        room -= len(labels)
        if inputs.is_floating_point() or not reads_tokens:
            inputs = inputs.to(like.dtype)
        whole = inputs.reshape(len(labels), -1).isfinite().all(dim=1).cpu() & ~labels.isnan()
        if not whole.any():
            raise InputError(f"Every example of {name} holds a NaN or an infinity.")
        if not whole.all():
            warn(f"{int((~whole).sum()):,} examples of {name} are not finite, and are left out.")
            inputs, labels = inputs[whole], labels[whole]
        if clients and inputs.shape[1:] != clients[0][0].shape[1:]:
            found, first = (tuple(x.shape[1:]) for x in (inputs, clients[0][0]))
            raise InputError(f"An input of {name} has shape {found}, but client 0's has {first}.")
        inputs = inputs.to(like.device)
        classes = _classes(name, module, inputs)
        wrong = labels[~((labels >= 0) & (labels < classes) & (labels == labels.round()))]
        if len(wrong):
            raise InputError(
                f"{name} has the label {wrong[0]:g}. The model has {classes} outputs, so labels "
                f"must be whole numbers from 0 to {classes - 1}."
            )
        clients.append(Client(inputs, labels.long().to(like.device)))
    return clients


def _pair(name: str, dataset: Any, room: int) -> tuple[Tensor, Tensor]:
    too_many = InputError(f"At {name}, epochs × examples passes the limit of {MAX_VISITS:,}.")
    if isinstance(dataset, TensorDataset):
        dataset = dataset.tensors
    elif isinstance(dataset, Dataset):
        if isinstance(dataset, IterableDataset) or not hasattr(dataset, "__len__"):
            raise InputError(f"{name} must be a data set with a length and an index.")
        if len(dataset) > room:
            raise too_many
        items = [dataset[row] for row in range(len(dataset))]
        try:
            dataset = default_collate(items) if items else ([], [])
        except (RuntimeError, TypeError) as error:
            raise InputError(f"The examples of {name} cannot be stacked: {error}") from None
    if not isinstance(dataset, list | tuple) or len(dataset) != 2:
        raise InputError(f"{name} must be a pair (inputs, labels), or a Dataset of such pairs.")
    inputs, labels = (
        _tensor(f"The inputs of {name}", dataset[0]),
        _tensor(f"The labels of {name}", dataset[1]),
    )
    if labels.ndim != 1 or inputs.shape[:1] != labels.shape or not len(labels):
        raise InputError(
            f"{name} needs one or more inputs, with one label each. Its inputs have shape "
            f"{tuple(inputs.shape)}, and its labels {tuple(labels.shape)}."
        )
    if len(labels) > room:
        raise too_many
    return inputs, labels.cpu().double()


def _tensor(name: str, values: Any) -> Tensor:
    values = values.toarray() if hasattr(values, "toarray") else values
    try:
        tensor = values if isinstance(values, Tensor) else torch.from_numpy(np.array(values))
    except (TypeError, ValueError, RuntimeError):
        raise InputError(f"{name} must be an array of numbers.") from None
    if tensor.is_complex() or tensor.layout != torch.strided:
        raise InputError(f"{name} must be a dense array of real numbers.")
    return tensor.detach().clone() if tensor.is_floating_point() else tensor.long().clone()


def _classes(name: str, module: nn.Module, inputs: Tensor) -> int:
    """The number of logits, found by trying the model on the client's inputs."""
    try:
        logits = predict(module.eval(), inputs)
    except (RuntimeError, TypeError, ValueError, IndexError, KeyError) as error:
        raise InputError(f"The model gives no logits for the inputs of {name}: {error}") from None
    if logits.ndim != 2 or len(logits) != len(inputs) or logits.shape[1] < 2:
        raise InputError(
            "model must return examples × classes logits, with two or more classes. For "
            f"{len(inputs)} examples it returns shape {tuple(logits.shape)}."
        )
    return logits.shape[1]


def _batches(clients: list[Client], size: int, rng: np.random.Generator) -> Iterator[Tensor]:
    """Every client's inputs once, shuffled. BatchNorm cannot take a batch of one."""
    for inputs, *_ in clients:
        parts = np.array_split(rng.permutation(len(inputs)), max(len(inputs) // size, 1))
        yield from (inputs[rows.tolist()] for rows in parts if len(rows) > 1)


def _named(rule: str, sizes: np.ndarray) -> servers.Server:
    if rule != "rfa":
        return servers.named(rule, sizes)
    return lambda start, models: servers.merge(models, aggregators.settled_weights(models, sizes))


def _custom(aggregator: Callable[[np.ndarray], Any]) -> servers.Server:
    inner = getattr(aggregator, "func", aggregator)  # inside a functools.partial
    for function, name, is_it in (
        (aggregators.foolsgold, "foolsgold", inner),
        (aggregators.robust_lr, "rlr", inner),
        (aggregators.trimmed_mean, "trimmed-mean", aggregator),
        (aggregators.multi_krum, "multi-krum", aggregator),
    ):
        if is_it is function:
            raise InputError(f"{function.__name__} needs more than the models. Pass {name!r}.")

    def server(start: np.ndarray, models: np.ndarray) -> servers.Merged:
        merged = real_array("The aggregator's result", aggregator(models.copy()))
        if merged.shape != start.shape or not (abs(merged) <= np.finfo(start.dtype).max).all():
            raise InputError(
                f"aggregator must return {len(start):,} finite numbers, one for each parameter. "
                f"Its result has shape {merged.shape}."
            )
        return merged.copy(), None

    return server
