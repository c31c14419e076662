"""Our scans with one coil: real images, and random masks that favour low frequencies."""

import numpy as np
import torch
from torch import Tensor

from icml25.papers.sharp import operators
from icml25.papers.sharp.degradations import draw_lines
from icml25.papers.sharp.operators import Problem

NOISE = 0.01  # of each measurement; white is 1
TRAINING_ACCELERATION = 8


TASKS = {"mri-4": 4, "mri-6": 6}  # a scan keeps one column in this many


def pose(acceleration: int, images: np.ndarray, seed: int) -> Problem:
    """Noisy measurements of each image, each with a mask of its own."""
    generator = torch.Generator().manual_seed(seed)
    masks = draw_lines(len(images), images.shape[-1], acceleration, generator)
    chosen = [operators.mri(mask) for mask in masks]
    # White noise on the image is white noise on its orthonormal Fourier transform.
    noisy = images + NOISE * torch.randn(images.shape, generator=generator).numpy()
    measured = [A.forward(x) for A, x in zip(chosen, noisy, strict=True)]
    return Problem(chosen, measured, operators.squared_norm(chosen[0], images.shape[1:]))


def first_guess(problem: Problem) -> tuple[Tensor, Tensor]:
    """The zero-filled images, and the gains of the H that they have suffered."""
    guesses, gains = [], []
    for A, y in zip(problem.operators, problem.measurements, strict=True):
        dot = np.zeros(y.shape)
        dot[0, 0] = 1
        guesses.append(A.adjoint(y))
        gains.append(np.fft.rfft2(A.adjoint(A.forward(dot))).real)
    return torch.tensor(np.stack(guesses)).float(), torch.tensor(np.stack(gains)).float()


def scan_twice(images: np.ndarray, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Two fast scans of each image, and their masks."""
    generator = torch.Generator().manual_seed(seed)
    masks = draw_lines(2 * len(images), images.shape[-1], TRAINING_ACCELERATION, generator)
    kept = masks.unflatten(0, (-1, 2)).numpy()
    noise = NOISE * torch.randn(len(images), 2, *images.shape[1:], generator=generator).numpy()
    return kept[:, :, None] * np.fft.fft2(images[:, None] + noise, norm="ortho"), kept
