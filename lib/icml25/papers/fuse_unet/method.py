"""FuseUNet's decoder: a multistep solver that takes one step for each skip connection."""

from collections.abc import Callable, Sequence
from functools import partial

import torch
from torch import Tensor, nn

from icml25.data.checks import one_of, whole_number
from icml25.errors import InputError
from icml25.papers.fuse_unet.skips import Aligner, Pointwise

# By the number of past slopes, newest first. A corrector's first weight is the predicted slope's.
BASHFORTH = {
    1: (1.0,),
    2: (3 / 2, -1 / 2),
    3: (23 / 12, -16 / 12, 5 / 12),
    4: (55 / 24, -59 / 24, 37 / 24, -9 / 24),
}
MOULTON = {
    1: (1 / 2, 1 / 2),
    2: (5 / 12, 8 / 12, -1 / 12),
    3: (9 / 24, 19 / 24, -5 / 24, 1 / 24),
}
HISTORIES = ("paper", "released")
MAX_CLASSES = 1000

Slope = Callable[[Tensor, Tensor], Tensor]


def slope(Y: Tensor, G: Tensor, f: Callable[[Tensor], Tensor] = torch.relu) -> Tensor:
    """How fast the memory Y changes, given the aligned skip G."""
    return f(Y + G) - Y  # (3)


def advance(Y: Tensor, h: float, weights: Sequence[float], slopes: Sequence[Tensor]) -> Tensor:
    """Y plus h times a weighted sum of the first few `slopes`."""
    Y = torch.add(Y, slopes[0], alpha=h * weights[0])  # a new tensor, to which the rest is added
    for weight, F_j in zip(weights[1:], slopes[1:], strict=False):
        Y.add_(F_j, alpha=h * weight)
    return Y


def step(
    Y: Tensor, h: float, past: Sequence[Tensor], G: Tensor | None, order: int, F: Slope = slope
) -> Tensor:
    """One step from the `past` slopes, newest first. G is the next skip, if any."""
    predicted = advance(Y, h, BASHFORTH[min(len(past), order)], past)  # (6)
    if G is None or order == 1:
        return predicted
    weights = MOULTON[min(len(past), order - 1)]
    return advance(Y, h, weights, [F(predicted, G), *past])  # (7)


def recalled(i: int, L: int, history: str) -> list[int]:
    """The stages whose slopes stage i of L takes for its newest four, newest first."""
    if history == "paper" or i < 4:
        return list(range(i, 0, -1))[:4]
    if i == L:
        return [i, 3, 2, 1]
    return [4, 2, 3, 1] if i == 4 else [i, 2, 3, 4]


def integrate(
    skips: Sequence[Tensor], order: int = 4, history: str = "paper", F: Slope = slope
) -> tuple[list[Tensor], list[Tensor]]:
    """The memory after each stage, and each stage's slope. `skips` are deepest first."""
    L, Y = len(skips), torch.zeros_like(skips[0])
    memories, slopes = [], []
    for i, G in enumerate(skips, start=1):
        slopes.append(F(Y, G))
        past = [slopes[j - 1] for j in recalled(i, L, history)]
        Y = step(Y, 1 / L, past, skips[i] if i < L else None, order, F)
        memories.append(Y)
    return memories, slopes


def memory_channels(classes: int) -> int:
    """The width of the memory, as the authors' code sets it."""
    return 2 * max(whole_number("classes", classes, 1, MAX_CLASSES), 3)


class FuseDecoder(nn.Module):
    """A decoder for any 2D or 3D encoder, with one 1×1 convolution a skip and one for the logits.

    `skip_channels` lists the channels of 2 to 32 skips in the order that an encoder makes them,
    finest first. There may be up to 1,000 `classes`. `order`, from 1 to 4, caps the solver's order.

    `history` is `paper` for the paper's algorithm, or `released` for the authors' code, which
    takes other past slopes when there are five or more skips, at order 4.

    `f` is the function inside the equation: a ReLU, or any module that keeps the shape of the
    memory, which has twice as many channels as there are classes, and at least six.
    """

    def __init__(
        self,
        skip_channels: Sequence[int],
        classes: int,
        *,
        order: int = 4,
        history: str = "paper",
        f: nn.Module | None = None,
    ) -> None:
        super().__init__()
        self.order = whole_number("order", order, 1, 4)
        self.history = one_of("history", history, HISTORIES)
        if history == "released" and order != 4:
            raise InputError(f"The released history exists only for order 4, not {order}.")
        if not isinstance(f, nn.Module | None):
            raise InputError(f"f must be a PyTorch module, not {type(f).__name__}.")
        self.f = nn.ReLU() if f is None else f
        self.align = Aligner(skip_channels, memory_channels(classes))
        self.head = Pointwise(memory_channels(classes), classes)

    def memories(self, skips: Sequence[Tensor], size: Sequence[int] | None = None) -> list[Tensor]:
        """The memory after each stage. It takes the same arguments as `forward`."""
        G = self.align(skips, size)[::-1]
        return integrate(G, self.order, self.history, partial(slope, f=self.f))[0]

    def forward(self, skips: Sequence[Tensor], size: Sequence[int] | None = None) -> Tensor:
        """Logits, with the axes (batch, class, space) and the finest skip's size, or else `size`.

        `skips` are finest first, and have the axes (batch, channel, space), with two or three axes
        of space. Their sizes need not divide each other.
        """
        return self.head(self.memories(skips, size)[-1])
