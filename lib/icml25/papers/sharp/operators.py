"""The measurement A of an inverse problem: a linear map and its adjoint."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch
from scipy import fft
from torch import Tensor

from icml25.data.checks import number, whole_number
from icml25.errors import InputError
from icml25.papers.sharp import arrays, kspace


@dataclass(frozen=True)
class Operator:
    """A linear measurement, as two functions of NumPy arrays.

    `forward` takes an image [row, column] to its measurements, which may be complex and of any
    shape. `adjoint` takes measurements back to an image. If that is complex, and the measurements
    show a phase, `forward` is given complex images too.
    """

    forward: Callable[[np.ndarray], np.ndarray]
    adjoint: Callable[[np.ndarray], np.ndarray]

    def __post_init__(self) -> None:
        if not (callable(self.forward) and callable(self.adjoint)):
            raise InputError("An Operator's forward and adjoint must both be functions.")


@dataclass(frozen=True)
class Fourier(Operator):
    """What `mri` returns: an operator that remembers its `mask` and `coils`."""

    mask: np.ndarray = field(compare=False)
    coils: np.ndarray | None = field(compare=False)


class Blur(Operator):
    """What `blur` returns if it keeps every pixel. The finest detail that it leaves is noise."""


def by_channel(operator: Operator) -> Operator:
    """An operator on grey images, made to act on each channel of a colour one too."""

    def lifted(function: Callable[[np.ndarray], np.ndarray]) -> Callable[[np.ndarray], np.ndarray]:
        return lambda x: arrays.joined([function(plane) for plane in arrays.planes(x)], x.shape)

    return Operator(lifted(operator.forward), lifted(operator.adjoint))


def mri(mask: Any, coils: Any = None) -> Operator:
    """MRI: the orthonormal Fourier transform, with zeros where `mask` is 0.

    `mask` is [row, column], or [column] to keep whole columns. Frequency zero may be first, as
    `numpy.fft.fft2` has it, or in the middle, and `forward` keeps to the mask's order.
    `reconstruct` takes measurements in either order, also those of fastMRI's `fft2c`.

    `coils` [coil, row, column] are complex sensitivities, which multiply the image first. Without
    them, `reconstruct` estimates those of measurements [coil, row, column] from the mask's centre.
    They then hold the image's smooth phase too, so the answer is its magnitude.
    """
    kept = arrays.mask("mask", mask)
    if kept.ndim not in (1, 2):
        raise InputError(f"mask must be [column] or [row, column], not of shape {kept.shape}.")
    if coils is not None and (coils := arrays.numbers("coils", coils)).ndim != 3:
        raise InputError(f"coils must be [coil, row, column], not of shape {coils.shape}.")
    return fourier(kept, kspace.is_centred(kept), coils)


def fourier(kept: np.ndarray, centred: bool, coils: np.ndarray | None = None) -> Fourier:
    """`mri`, for a Boolean mask whose order is known."""
    there, back = (
        partial(shift, axes=(-2, -1)) if centred else np.asarray
        for shift in (fft.fftshift, fft.ifftshift)
    )

    def fitting(values: np.ndarray) -> np.ndarray:
        if values.ndim < 2 or values.shape[-kept.ndim :] != kept.shape:
            raise InputError(f"A mask of shape {kept.shape} does not fit the shape {values.shape}.")
        return values

    def forward(x: np.ndarray) -> np.ndarray:
        return kept * there(fft.fft2(fitting(x if coils is None else coils * x), norm="ortho"))

    def adjoint(y: np.ndarray) -> np.ndarray:
        images = fft.ifft2(back(kept * fitting(y)), norm="ortho")
        if coils is None:
            return images.real
        if coils.shape != y.shape:
            raise InputError(f"The coils have the shape {coils.shape}, but y has {y.shape}.")
        return (coils.conj() * images).reshape(-1, *y.shape[-2:]).sum(axis=0)

    return Fourier(forward, adjoint, kept, coils)


def gaussian_gains(shape: tuple[int, ...], width: float) -> np.ndarray:
    """What a Gaussian blur of `width` pixels multiplies each frequency of `rfft2` by."""
    squared = fft.fftfreq(shape[-2])[:, None] ** 2 + fft.rfftfreq(shape[-1]) ** 2
    return np.exp(-2 * (np.pi * width) ** 2 * squared).astype(np.float32)


def blur(width: float, factor: int = 1, *, wrap: bool = False) -> Operator:
    """A Gaussian blur with a standard deviation of `width` pixels, of a grey or a colour image.

    Only every `factor`-th row and column is kept, so a factor above 1 poses super-resolution.
    Beyond its edges the image is taken to be its own mirror image, as a photograph nearly is. With
    `wrap`, it repeats instead, as in the paper's simulations.
    """
    width, factor = (
        number("width", width, 0, 100, closed=True),
        whole_number("factor", factor, 1, 16),
    )

    def smooth(x: np.ndarray) -> np.ndarray:
        if wrap:
            return fft.irfft2(fft.rfft2(x) * gaussian_gains(x.shape, width), x.shape[-2:])
        rows, columns = x.shape  # the cosine transform is Fourier's, of the mirrored image
        gains = gaussian_gains((2 * rows, 2 * columns), width)[:rows, :columns]
        return fft.idctn(fft.dctn(x, norm="ortho") * gains, norm="ortho")

    def forward(x: np.ndarray) -> np.ndarray:
        rows, columns = arrays.image_shape("The image", x.shape)
        if rows % factor or columns % factor:
            raise InputError(f"The sides {x.shape} must be multiples of the factor {factor}.")
        return smooth(x)[::factor, ::factor]

    def adjoint(y: np.ndarray) -> np.ndarray:
        shape = arrays.image_shape("The image", (*(factor * n for n in y.shape[:2]), *y.shape[2:]))
        spread = np.zeros(shape, np.result_type(y.real, np.float32))
        spread[::factor, ::factor] = y.real
        return smooth(spread)

    A = by_channel(Operator(forward, adjoint))
    return Blur(A.forward, A.adjoint) if factor == 1 else A


def squared_norm(operator: Operator, shape: tuple[int, ...]) -> float:
    """The largest eigenvalue of AᵀA, by power iteration."""
    x = 1 + np.random.default_rng(0).normal(size=shape)
    for _ in range(30):
        x = np.real(operator.adjoint(operator.forward(x / np.linalg.norm(x))))
    return float(np.linalg.norm(x))


class Problem(NamedTuple):
    """Images to recover: each has its own operator and measurements. `norm` bounds every ‖A‖²."""

    operators: list[Operator]
    measurements: list[np.ndarray]
    norm: float

    def gradient(self, x: Tensor) -> Tensor:
        """Aᵀ(Ax − y) / ‖A‖² for each image of x: the gradient of the misfit, with a slope of 1."""
        parts = zip(self.operators, x.cpu().numpy(), self.measurements, strict=True)
        gradients = np.stack([np.real(A.adjoint(A.forward(v) - y)) for A, v, y in parts])
        return torch.from_numpy(gradients / self.norm).to(x)
