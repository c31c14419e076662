"""Starting each method on a task, its optimiser, and the training loop for images."""

import math
from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import torch
from torch import Tensor, nn

from icml25.papers.lora_one import baselines, layers, method
from icml25.papers.lora_one.layers import LowRank
from icml25.papers.lora_one.method import ALPHA, S

Batch = tuple[Tensor, Tensor]  # inputs and labels

METHODS = ("LoRA", "LoRA+", "PiSSA", "LoRA-GA", "LoRA-One", "full")
PRECONDITIONED, SEARCHED = "LoRA-One, preconditioned", "LoRA-One, searched s"
WARM_UP = 0.05  # of the steps


def cross_entropy(model: nn.Module, batch: Batch) -> Tensor:
    """The mean cross-entropy of a batch."""
    return nn.functional.cross_entropy(model(batch[0]), batch[1])


@torch.no_grad()
def score(model: nn.Module, batches: Sequence[Batch]) -> tuple[float, float]:
    """The loss and the accuracy, over all examples."""
    logits = torch.cat([model(inputs) for inputs, _ in batches])
    labels = torch.cat([labels for _, labels in batches])
    right = logits.argmax(dim=1) == labels
    return float(nn.functional.cross_entropy(logits, labels)), float(right.float().mean())


def start(
    name: str,
    model: nn.Module,
    gradients: Mapping[str, Tensor],
    rank: int,
    seed: int,
    alpha: float = ALPHA,
    s: float = S,
) -> dict[str, LowRank]:
    """Ready `model` for the method `name`, on the layers that have first `gradients`."""
    generator = torch.Generator().manual_seed(seed)
    if name == "full":
        model.requires_grad_(False)
        for layer in gradients:
            model.get_parameter(f"{layer}.weight").requires_grad_(True)
        return {}
    factors = {}
    for layer, G in gradients.items():
        W = layers.matrix(model.get_submodule(layer)).detach()
        if name in ("LoRA", "LoRA+"):
            factors[layer] = baselines.lora_start(W, rank, generator)
        elif name == "PiSSA":
            factors[layer] = baselines.pissa_start(W, rank, alpha)
        elif name == "LoRA-GA":
            factors[layer] = baselines.ga_start(G, rank, s)
        else:
            factors[layer] = method.spectral_start(G, rank, s, generator)
    adapted = layers.attach(model, factors, alpha)
    if name in ("PiSSA", "LoRA-GA"):
        baselines.subtract_start(adapted.values())
    return adapted


def adamw(
    name: str, model: nn.Module, adapted: Mapping[str, LowRank], rate: float
) -> torch.optim.AdamW:
    """The method's optimiser."""
    groups = [{"params": [p for p in model.parameters() if p.requires_grad], "lr": rate}]
    if name == "LoRA+":
        A, B = zip(*map(layers.factors, adapted.values()), strict=True)
        groups = [{"params": A, "lr": rate}, {"params": B, "lr": rate * baselines.PLUS_RATIO}]
    return torch.optim.AdamW(groups, weight_decay=0, fused=True)


def fine_tune(
    name: str,
    model: nn.Module,
    adapted: Mapping[str, LowRank],
    batches: Sequence[Batch],
    rate: float,
) -> Iterator[float]:
    """One AdamW step a batch, yielding its loss. The rate warms up, and then falls to zero."""
    optimiser = adamw(name, model, adapted, rate)
    warm = math.ceil(WARM_UP * len(batches))
    schedule = torch.optim.lr_scheduler.LambdaLR(
        optimiser, lambda t: float(np.interp(t, [-1, warm - 1, len(batches)], [0, 1, 0]))
    )
    for batch in batches:
        optimiser.zero_grad()
        loss = cross_entropy(model, batch)
        loss.backward()
        if name == PRECONDITIONED:
            method.precondition(adapted.values())
        optimiser.step()
        schedule.step()
        yield loss.item()
