"""Training a restoration network, with clean images or with pairs of undersampled scans."""

import math
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import torch
from torch import Tensor

from icml25.nn import schedules
from icml25.nn.checkpoints import resumable
from icml25.nn.progress import track
from icml25.papers.sharp.degradations import Degradations, multiply
from icml25.papers.sharp.network import SIGMAS, Restorer

BATCH = 4
RATE = 4e-3
STRIP, PATCH = 32, 56  # the rows of a strip, and the side of a square patch

Loss = Callable[[Any, torch.Generator], Tensor]  # of the network
Network = TypeVar("Network", bound=torch.nn.Module)


@torch.enable_grad()
def fit(network: Network, loss: Loss, steps: int, seed: int, progress: bool = False) -> Network:
    """Adam, with a short warm-up and then a linear decay."""
    generator = torch.Generator().manual_seed(seed)
    optimiser = torch.optim.Adam(network.parameters(), RATE, betas=(0.9, 0.99), fused=True)
    for k in resumable(
        track(range(steps), steps, "sharp", progress), network, optimiser, generator
    ):
        schedules.set_rate(optimiser, RATE * schedules.triangle(k, steps, rise=steps / 20))
        optimiser.zero_grad()
        loss(network, generator).backward()
        torch.nn.utils.clip_grad_norm_(network.parameters(), 1.0, foreach=True)
        optimiser.step()
    return network.eval()


def supervised(images: Sequence[Tensor], family: Degradations) -> Loss:
    """The squared error of restoring degraded crops of clean images."""
    rows, columns = (min(image.shape[axis] for image in images) for axis in (0, 1))
    # Undersampling folds a whole row onto itself, so its crops keep their rows whole.
    most = (STRIP, columns) if family.kind == "lines" else (PATCH, PATCH)
    shape = min(rows, most[0]), min(columns, most[1])

    def loss(R: Restorer, generator: torch.Generator) -> Tensor:
        picks = torch.randint(len(images), (BATCH,), generator=generator)
        x = torch.stack([_crop(images[i], shape, generator) for i in picks]).to(R.log_doubt)
        H, sigma = family.draw(x.shape, generator).to(x), levels(SIGMAS[0], generator).to(x)
        s = multiply(H, x) + sigma * torch.randn(x.shape, generator=generator).to(x)
        return _balanced(R(s, H, sigma) - x, H, sigma)

    return loss


def held_out_error(restored: Tensor, target: Tensor, mask: Tensor, chance: Tensor) -> Tensor:
    """The error at the frequencies that `target` measured, each over the root of its chance."""
    return multiply(mask / chance.sqrt(), restored - target)


def self_supervised(scans: Tensor, masks: Tensor, noise: float) -> Loss:
    """The error of predicting one scan of an image from the other.

    `scans` [image, 2, row, column] are zero-filled, and `masks` are [image, 2, column].
    """
    lines = masks[..., None, : masks.shape[-1] // 2 + 1].float()
    chance = lines.mean(dim=(0, 1)).clamp(min=0.5 / len(lines))
    shape = min(scans.shape[2], STRIP), scans.shape[3]

    def loss(R: Restorer, generator: torch.Generator) -> Tensor:
        picks = torch.randint(len(scans), (BATCH,), generator=generator)
        pairs = torch.stack([_crop(scans[i], shape, generator) for i in picks]).to(R.log_doubt)
        first = int(torch.randint(2, (), generator=generator))
        H, other = lines[picks, first].to(pairs), lines[picks, 1 - first].to(pairs)
        sigma = levels(max(SIGMAS[0], noise), generator).to(pairs)
        extra = (sigma**2 - noise**2).clamp(min=0).sqrt()  # the scan has some noise already
        s = pairs[:, first] + extra * torch.randn(BATCH, *shape, generator=generator).to(pairs)
        error = held_out_error(R(s, H, sigma), pairs[:, 1 - first], other, chance.to(pairs))
        return _balanced(error, H, sigma)

    return loss


def _crop(image: Tensor, shape: tuple[int, int], generator: torch.Generator) -> Tensor:
    """A random window on the last two axes, mirrored at random."""
    draws = torch.rand(2, generator=generator).tolist()
    top, left = (
        int(u * (n - m + 1)) for u, n, m in zip(draws, image.shape[-2:], shape, strict=True)
    )
    return mirrored(image[..., top : top + shape[0], left : left + shape[1]], generator)


def mirrored(images: Tensor, generator: torch.Generator) -> Tensor:
    """The images, flipped at random on each of their last two axes."""
    draws = torch.rand(2, generator=generator).tolist()
    return images.flip([axis for axis in (-2, -1) if draws[axis] < 0.5])


def levels(lowest: float, generator: torch.Generator) -> Tensor:
    """A log-uniform noise level for each image of a batch."""
    uniform = torch.rand(BATCH, 1, 1, generator=generator)
    return lowest * (uniform * math.log(SIGMAS[1] / lowest)).exp()


def _balanced(error: Tensor, H: Tensor, sigma: Tensor) -> Tensor:
    """A mean square in which easy and hard problems count about equally.

    The weights depend only on what R is told, so the best R is still the posterior mean.
    """
    lost = ((1 - H) ** 8).mean(dim=(1, 2), keepdim=True)
    return (error**2 / (0.03 * sigma + 0.005 * lost)).mean()
