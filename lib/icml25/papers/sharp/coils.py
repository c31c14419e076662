"""The paper's MRI: complex images, many coils, and masks that keep whole columns of k-space.

A scan is M = PFS: the coils' sensitivities S, the Fourier transform F and a mask P. As SᴴS = I, the
blend (1 − α) I + α MᴴM is SᴴFᴴ g F S, where g is 1 on the mask's columns and 1 − α on the others.
So each H is its own adjoint, and is held as its gains g [image, 1, column], in the order of `fft`.
"""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from icml25.papers.sharp.degradations import Draw

COILS = 8
MASKS = 8  # the prior's masks each keep one column in eight
CENTRE = 0.32  # over the acceleration, the share of columns in the middle that a mask keeps whole


def _plane(side: int) -> Tensor:
    """Each pixel's place, as a complex number from −1 − i to 1 + i."""
    ticks = torch.linspace(-1, 1, side)
    return torch.complex(*torch.meshgrid(ticks, ticks, indexing="xy"))


def sensitivities(side: int) -> Tensor:
    """[coil, row, column]: the fields of straight wires, spaced round a ring outside the image."""
    wires = 1.5 * torch.exp(2j * math.pi * torch.arange(COILS) / COILS)
    fields = 1 / (_plane(side) - wires[:, None, None])
    return fields / torch.linalg.vector_norm(fields, dim=0)


def with_phase(images: Tensor, generator: torch.Generator) -> Tensor:
    """Square images, each times a phase that is a random quadratic of the place."""
    z = _plane(images.shape[-1])
    terms = torch.stack([torch.ones_like(z.real), z.real, z.imag, (z**2).real, (z**2).imag])
    weights = 2 * torch.rand(len(images), len(terms), generator=generator) - 1
    return images * torch.exp(1j * torch.einsum("it,trc->irc", weights, terms))


def multiply(gains: Tensor, x: Tensor, S: Tensor) -> Tensor:
    """SᴴFᴴ g F S x. The gains are the same down a column, so only the rows are transformed."""
    spectra = torch.fft.fft(S * x[:, None])
    return (S.conj() * torch.fft.ifft(gains[:, None] * spectra)).sum(dim=1)


def _centre(side: int, acceleration: int) -> Tensor:
    return (torch.fft.fftfreq(side) + 0.5 / side).abs() < max(CENTRE / acceleration / 2, 1 / side)


def even_mask(side: int, acceleration: int, shift: int = 0) -> Tensor:
    """[column]: one column in `acceleration`, and the centre."""
    return _centre(side, acceleration) | (torch.arange(side) % acceleration == shift)


def random_mask(side: int, acceleration: int, generator: torch.Generator) -> Tensor:
    """[column]: the centre, and random columns up to as many as `even_mask` has."""
    ranks = (torch.rand(side, generator=generator) - 1.0 * _centre(side, acceleration)).argsort()
    return ranks.argsort() < even_mask(side, acceleration).sum()


def blends(shifts: Sequence[int], alpha: float | None = None) -> Draw:
    """Draws from the masks with these `shifts`, at `alpha`, or else at one uniform from 0 to 1."""

    def draw(shape: tuple[int, ...], generator: torch.Generator) -> Tensor:
        masks = torch.stack([even_mask(shape[-1], MASKS, shift) for shift in shifts])
        picks = torch.randint(len(shifts), shape[:1], generator=generator)
        a = torch.rand(shape[0], 1, 1, generator=generator) if alpha is None else alpha
        return 1.0 - a * ~masks[picks, None]

    return draw
