"""Crops as windows, which cut an image and a field of positions alike.

A window is (left, top, right, bottom), in fractions of the image. With right < left it is flipped.
"""

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import grid_sample

WHOLE = (0.0, 0.0, 1.0, 1.0)
BETA, S_MIN = (2, 5), 0.2  # s follows Beta(2, 5), stretched to run from 0.2 to 1 (Figure 3)
MEAN_SIDE = (S_MIN + (1 - S_MIN) * BETA[0] / sum(BETA)) ** 0.5  # of a square with the mean s


def random_windows(
    shape: tuple[int, ...], areas: tuple[float, float], rng: np.random.Generator
) -> np.ndarray:
    """[*shape, 4]: windows that cover a share `areas` of the image. Half are flipped."""
    stretch = (4 / 3) ** rng.uniform(-0.5, 0.5, (*shape, 1))
    sides = (np.sqrt(rng.uniform(*areas, (*shape, 1))) * stretch ** np.array([1, -1])).clip(max=1)
    corner = rng.random((*shape, 2)) * (1 - sides)
    windows = np.concatenate([corner, corner + sides], -1)
    return np.where(rng.random((*shape, 1)) < 0.5, windows[..., [2, 1, 0, 3]], windows)


def enclosing(windows: np.ndarray) -> np.ndarray:
    """[image, crop, 4] to [image, 1, 4]: A, the smallest rectangle around each image's crops."""
    corners = windows.reshape(len(windows), -1, 2)
    return np.concatenate([corners.min(1), corners.max(1)], -1)[:, None]


def place(windows: np.ndarray, A: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Section 3.2.2: move each image's `windows` so that its A covers a share s of the field."""
    scales, shifts = rng.spawn(2)
    s = S_MIN + (1 - S_MIN) * scales.beta(*BETA, (len(A), 1, 1))
    sides = (A[..., 2:] - A[..., :2]).clip(min=1e-9)
    scale = np.sqrt(s / sides.prod(-1, keepdims=True))  # √(s / |A|)
    scale = np.minimum(scale, 1 / sides.max(-1, keepdims=True))  # a long, thin A must still fit
    corner = shifts.random(sides.shape) * (1 - scale * sides)
    return np.tile(corner, 2) + scale * (windows - np.tile(A[..., :2], 2))


def cut(source: Tensor, windows: Tensor, rows: int, columns: int) -> Tensor:
    """Interpolate `source` at the centres of a grid of cells in each window.

    [image, channel, y, x] and [image, crop, 4] give [image, crop, channel, row, column].
    """
    left, top, right, bottom = windows[..., None, None].unbind(2)
    across, down = (
        (torch.arange(n, dtype=source.dtype, device=source.device) + 0.5) / n
        for n in (columns, rows)
    )
    x, y = left + across * (right - left), top + down[:, None] * (bottom - top)
    grid = 2 * torch.stack(torch.broadcast_tensors(x, y), -1).flatten(1, 2) - 1
    values = grid_sample(source, grid, padding_mode="border", align_corners=False)
    return values.unflatten(2, (-1, rows)).transpose(1, 2)
