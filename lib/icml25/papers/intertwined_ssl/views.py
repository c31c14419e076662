"""The random part of a training step: each image's crops, their brightness, and their masks."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from icml25.papers.intertwined_ssl import masks
from icml25.papers.intertwined_ssl.windows import WHOLE, enclosing, place, random_windows

GLOBAL = 2  # crops of each image that the teacher sees


@dataclass(frozen=True)
class Config:
    """The paper's two additions, and the DINOv2 that they are added to."""

    field: bool = True  # positions follow the crop
    content_share: float = 0.5  # of the images in a batch, which get content masks
    position_share: float = 0.5  # and of the others, which get position masks
    batch: int = 32
    local_crops: int = 8  # which only the student sees, at half the side
    global_areas: tuple[float, float] = (0.32, 1.0)
    local_areas: tuple[float, float] = (0.05, 0.32)
    prototypes: int = 256
    lr: float = 2e-3
    momentum: float = 0.99
    teacher_temperature: float = 0.04
    lambda_koleo: float = 1.0


class Views(NamedTuple):
    """Each is [image, crop, ...]. The global crops come first, and only they have masks."""

    windows: Tensor  # in the image
    placed: Tensor  # in the field
    gains: Tensor
    content_mask: Tensor
    position_mask: Tensor


def draw(count: int, side: int, config: Config, rng: np.random.Generator, device: str) -> Views:
    """The views of `count` images. For one generator, every arm gets the same crops."""
    crops, field, content, position = rng.spawn(4)
    large = random_windows((count, GLOBAL), config.global_areas, crops)
    small = random_windows((count, config.local_crops), config.local_areas, crops)
    windows = np.concatenate([large, small], 1)
    gains = crops.uniform(0.7, 1.3, (*windows.shape[:2], 1, 1, 1))
    if config.field:
        placed = place(windows, enclosing(windows), field)
    else:
        placed = np.broadcast_to(WHOLE, windows.shape)  # each crop is a world of its own

    m_c = masks.boxes(count * GLOBAL, side, side, content).reshape(count, GLOBAL, -1)
    m_p = masks.crosses(count * GLOBAL, side, side, position).reshape(count, GLOBAL, -1)
    # A batch's first images lose content and its last lose positions, so none loses both.
    rank = (np.arange(count) % config.batch + 0.5) / config.batch
    m_c[rank > config.content_share], m_p[rank < 1 - config.position_share] = False, False
    reals = (torch.tensor(a, dtype=torch.float32, device=device) for a in (windows, placed, gains))
    return Views(*reals, *(torch.tensor(mask, device=device) for mask in (m_c, m_p)))


def batches(
    images: Tensor, side: int, config: Config, rng: np.random.Generator
) -> Iterator[tuple[Tensor, Views]]:
    """Endless batches and their views. Twenty are drawn at once, so that a GPU seldom waits."""
    while True:
        rows = torch.tensor(rng.integers(len(images), size=20 * config.batch)).to(images.device)
        views = draw(len(rows), side, config, rng, str(images.device))
        for chosen, *parts in zip(*(a.split(config.batch) for a in (rows, *views)), strict=True):
            yield images[chosen], Views(*parts)
