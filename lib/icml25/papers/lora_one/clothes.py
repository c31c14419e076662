"""Our image task, after Figure 1c: from the odd classes of clothes to the even ones."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np
import torch
from torch import nn

from icml25.data import images
from icml25.papers.lora_one.training import Batch, cross_entropy

HIDDEN = 128


@dataclass(frozen=True)
class Task:
    """A pretrained model, the layers to adapt, and batches that no two purposes share.

    The first gradient is taken on the first few training batches. `held_out` serves the line
    search, `dev` the choice of step size, and `test` the verdicts.
    """

    model: nn.Module
    targets: Sequence[str]
    rank: int
    train: Sequence[Batch]
    gradient_batches: int
    held_out: Sequence[Batch]
    dev: Sequence[Batch]
    test: Sequence[Batch]


def two_layers(inputs: int) -> nn.Sequential:
    """The image network. It has a logit for each of the ten classes."""
    return nn.Sequential(nn.Linear(inputs, HIDDEN), nn.ReLU(), nn.Linear(HIDDEN, 10))


@cache
def classes(data: str, split: str, parity: int, device: str) -> Batch:
    """The flattened images of the even (0) or the odd (1) classes."""
    pixels, labels, _ = images.load_images(data, split)
    kept = labels % 2 == parity
    x = torch.as_tensor(pixels[kept], device=device).flatten(1)
    return x, torch.as_tensor(labels[kept], device=device)


def draw_batches(data: Batch, count: int, size: int, rng: np.random.Generator) -> list[Batch]:
    """`count` batches, going through `data` in a fresh order each time round."""
    x, y = data
    rounds = -(-count * size // len(y))
    order = np.concatenate([rng.permutation(len(y)) for _ in range(rounds)])[: count * size]
    return [(x[rows], y[rows]) for rows in torch.as_tensor(order).view(count, size)]


def pretrain_on_odd(data: str, steps: int, seed: int, device: str) -> nn.Sequential:
    """The image network, trained on the odd classes alone."""
    odd = classes(data, "train", 1, device)
    torch.manual_seed(seed)
    model = two_layers(odd[0].shape[1]).to(device)
    optimiser = torch.optim.Adam(model.parameters(), 1e-3)
    for batch in draw_batches(odd, steps, 64, np.random.default_rng(seed)):
        optimiser.zero_grad()
        cross_entropy(model, batch).backward()
        optimiser.step()
    return model


def even_classes(model: nn.Module, data: str, steps: int, seed: int, device: str) -> Task:
    """Teach `model` the even classes, from up to 2,000 images."""
    rng = np.random.default_rng([seed, 1])
    x, y = classes(data, "train", 0, device)
    size = min(2000, len(y) // 3)
    train, held_out, dev = (
        (x[rows], y[rows]) for rows in torch.as_tensor(rng.permutation(len(y))).split(size)[:3]
    )
    batches, test = draw_batches(train, steps, 64, rng), classes(data, "test", 0, device)
    # LoRA-GA needs 2r directions, and the last layer has ten.
    return Task(model, ("0", "2"), 4, batches, 4, [held_out], [dev], [test])
