"""A stack of small models, one for each seed, which train faster together than one by one.

The first axis of every input and weight is the model. Models never mix, and each draws from its
own generator, so what a seed learns does not depend on which others share its stack.
"""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor, nn

THIN = 4  # outputs; up to here, the transposed product is several times faster on a CPU


class Draws:
    """Random numbers [model, ...]. They are drawn on the CPU, so every device gets the same."""

    def __init__(self, seeds: Sequence[int], device: str = "cpu") -> None:
        self.generators = [torch.Generator().manual_seed(seed) for seed in seeds]
        self.device = device

    def __len__(self) -> int:
        return len(self.generators)

    def normal(self, *shape: int) -> Tensor:
        """Standard normal."""
        return self._each(lambda rng: torch.randn(shape, generator=rng))

    def uniform(self, *shape: int) -> Tensor:
        """Uniform from 0 to 1."""
        return self._each(lambda rng: torch.rand(shape, generator=rng))

    def rows(self, count: int, size: int) -> Tensor:
        """`size` whole numbers below `count`."""
        return self._each(lambda rng: torch.randint(count, (size,), generator=rng))

    def _each(self, draw: Callable[[torch.Generator], Tensor]) -> Tensor:
        return torch.stack([draw(rng) for rng in self.generators]).to(self.device)


class Linear(nn.Module):
    """x W + b for each model, with Glorot's start. `copies` repeats the stack with new weights."""

    def __init__(self, draws: Draws, inputs: int, outputs: int, copies: int = 1) -> None:
        super().__init__()
        start = torch.cat([2 * draws.uniform(inputs, outputs) - 1 for _ in range(copies)])
        self.weight = nn.Parameter(start * (6 / (inputs + outputs)) ** 0.5)
        self.bias = nn.Parameter(start.new_zeros(len(start), 1, outputs))

    def forward(self, x: Tensor, frozen: bool = False) -> Tensor:
        """x is [model, example, input]. If `frozen`, the gradient reaches x but not the weights."""
        weight, bias = (p.detach() if frozen else p for p in (self.weight, self.bias))
        if weight.shape[-1] <= THIN:
            return torch.baddbmm(bias.mT, weight.mT.contiguous(), x.mT).mT
        return torch.baddbmm(bias, x, weight)


def take(table: Tensor, rows: Tensor) -> Tensor:
    """Each model's `rows` [model, example] of its own `table` [model, row, ...]."""
    return table[torch.arange(len(rows), device=rows.device)[:, None], rows]


@torch.no_grad()
def follow(target: nn.Module, source: nn.Module, rate: float) -> None:
    """Move every weight of `target` a share `rate` of the way to `source`."""
    for slow, fast in zip(target.parameters(), source.parameters(), strict=True):
        slow.lerp_(fast, rate)
