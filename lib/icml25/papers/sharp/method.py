"""ShaRP: gradient descent with a prior that is made of restoration problems."""

from collections.abc import Callable, Iterator
from itertools import islice

import torch
from torch import Tensor

from icml25.papers.sharp.degradations import Draw, multiply

Restore = Callable[[Tensor, Tensor, Tensor], Tensor]  # R(s, H, σ)
Gradient = Callable[[Tensor], Tensor]


def prior_gradient(
    R: Restore,
    draw: Draw,
    sigma: float,
    rng: torch.Generator,
    apply: Callable[[Tensor, Tensor], Tensor] = multiply,
) -> Gradient:
    """A random function of x whose mean is σ²/τ times the gradient of h.

    `apply(H, x)` is Hx. Each H that we draw is its own transpose.
    """

    def gradient(x: Tensor) -> Tensor:
        H = draw(x.shape, rng).to(x.real)
        n = torch.randn(x.shape, generator=rng, dtype=x.dtype).to(x)
        s = apply(H, x) + sigma * n  # damage the image
        restored = R(s, H, H.new_full((len(x), 1, 1), sigma))  # repair it
        return apply(H, apply(H, x - restored))  # HᵀH(x − R(s, H))

    return gradient


def iterates(
    x: Tensor, misfit: Gradient, prior: Gradient, weight: float, step: float
) -> Iterator[Tensor]:
    """Stochastic gradient descent from x, where `weight` is τ/σ²."""
    while True:
        x = x - step * (misfit(x) + weight * prior(x))
        yield x


@torch.no_grad()
def descend(
    x: Tensor,
    misfit: Gradient,
    prior: Gradient,
    weight: float,
    steps: int,
) -> Tensor:
    """The mean of the last quarter of the iterates, to calm their noise."""
    step = 1.8 / (1 + weight)  # L is about 1 + weight; 2 / L is the limit
    path, kept = iterates(x, misfit, prior, weight, step), max(steps // 4, 1)
    return sum(islice(path, steps - kept, steps), torch.zeros_like(x)) / kept
