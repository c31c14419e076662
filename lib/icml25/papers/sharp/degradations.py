"""The family of degradations H that a prior learns to undo.

Each H multiplies every frequency by a real gain. So H is its own adjoint, and is held as its gains
[image, row, column] in the layout of `rfft2`.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from torch import Tensor

from icml25.data.checks import number, one_of
from icml25.errors import InputError
from icml25.papers.sharp import arrays
from icml25.papers.sharp.operators import gaussian_gains

KINDS = ("noise", "lines", "blur")
CENTRE = 0.025  # columns up to this frequency, in cycles a pixel, are always measured
MAX_MASKS = 10_000

Draw = Callable[[tuple[int, ...], torch.Generator], Tensor]  # gains for a batch of this shape


def multiply(gains: Tensor, x: Tensor) -> Tensor:
    """Hx, for the H that has these gains."""
    return torch.fft.irfft2(gains * torch.fft.rfft2(x), x.shape[-2:])


def line_chances(width: int, acceleration: float) -> np.ndarray:
    """Each column frequency's chance of being measured, for `rfft`. Low ones are likelier."""
    frequency = np.fft.rfftfreq(width)
    chances, free = np.ones(len(frequency)), frequency > CENTRE
    density = 1 / (frequency + 0.1)
    wanted = (width / acceleration + 1) / 2  # a frequency stands for two columns, but zero for one
    while free.any():
        left = max(wanted - np.sum(~free), 0.5)
        chances[free] = left * density[free] / density[free].sum()
        if chances.max() <= 1:
            break
        free, chances = free & (chances < 1), chances.clip(max=1)
    return chances


def draw_lines(count: int, width: int, acceleration: float, generator: torch.Generator) -> Tensor:
    """Masks [count, column] in the order of `fft`. Each keeps a frequency with its negative.

    Systematic sampling in a random order keeps each line's chance, and nearly fixes their number.
    """
    chances = torch.from_numpy(line_chances(width, acceleration))
    order = torch.rand(count, len(chances), generator=generator).argsort(dim=1)
    start = torch.rand(count, 1, generator=generator, dtype=torch.float64)
    hits = (start + chances[order].cumsum(dim=1)).floor().diff(dim=1, prepend=0 * start) > 0
    column = torch.arange(width)
    return hits.gather(1, order.argsort(dim=1))[:, torch.minimum(column, width - column)]


@dataclass(frozen=True)
class Degradations:
    """The operators H = (1 − a) I + a M, with a uniform over `strength`.

    If `kind` is `lines`, M keeps a random one in `size` of the Fourier transform's columns, as a
    fast MRI scan does. Give `masks` [mask, column] to draw from your own instead. If it is `blur`,
    M is a Gaussian blur of `size` pixels. If it is `noise`, M = I, and the prior is a denoiser.
    `size` is 8 for lines and 3 for a blur, unless you give it.
    """

    kind: str
    size: float | None = None
    strength: tuple[float, float] = (0.0, 1.0)
    masks: Any = field(default=None, repr=False)

    def __post_init__(self) -> None:
        lines = one_of("kind", self.kind, KINDS) == "lines"
        size = (8 if lines else 3) if self.size is None else self.size
        object.__setattr__(self, "size", number("size", size, 1 if lines else 0, 100))
        ends = arrays.numbers("strength", self.strength)
        if ends.shape != (2,) or ends.dtype.kind == "c" or not 0 <= ends[0] <= ends[1] <= 1:
            raise InputError(f"strength must be (low, high) within 0 to 1, not {self.strength}.")
        object.__setattr__(self, "strength", (float(ends[0]), float(ends[1])))
        if self.masks is not None:
            if not lines:
                raise InputError(f"masks are for the kind 'lines', not {self.kind!r}.")
            object.__setattr__(self, "masks", _mask_bank(self.masks))

    def check_width(self, width: int) -> None:
        """Refuse images that the family's own masks do not fit."""
        if self.masks is not None and len(self.masks[0]) != width:
            raise InputError(f"The masks are for images {len(self.masks[0])} wide, not {width}.")

    def draw(self, shape: tuple[int, ...], generator: torch.Generator) -> Tensor:
        """The gains of a new H for each image of a batch of this shape."""
        count, rows, width = shape
        half = width // 2 + 1
        if self.kind == "noise":
            M = torch.ones(half)
        elif self.kind == "blur":
            M = torch.from_numpy(gaussian_gains(shape, self.size or 0))
        elif self.masks is None:
            M = draw_lines(count, width, self.size or 1, generator)[:, None, :half].float()
        else:
            picks = torch.randint(len(self.masks), (count,), generator=generator)
            M = torch.tensor([self.masks[i] for i in picks])[:, None, :half].float()
        low, high = self.strength
        a = low + (high - low) * torch.rand(count, 1, 1, generator=generator)
        return (1 - a * (1 - M)).expand(count, rows, half)


def _mask_bank(masks: Any) -> tuple[tuple[int, ...], ...]:
    bank = arrays.mask("masks", masks)
    if bank.ndim != 2 or len(bank) > MAX_MASKS or bank.shape[1] > arrays.MAX_SIDE:
        raise InputError(
            f"masks must be [mask, column], at most {MAX_MASKS:,} by {arrays.MAX_SIDE:,}, not of "
            f"shape {bank.shape}."
        )
    if not bank[:, 0].all() or (bank[:, 1:] != bank[:, :0:-1]).any():
        raise InputError(
            "Each of masks must be in the order of numpy.fft.fft, keep frequency zero, and keep a "
            "frequency only together with its negative."
        )
    return tuple(map(tuple, bank.astype(int).tolist()))
