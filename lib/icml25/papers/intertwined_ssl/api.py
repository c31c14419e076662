"""Pretraining a backbone on a user's images."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from icml25.data.arrays import require_memory
from icml25.data.checks import whole_number
from icml25.data.weights import save_weights, saved_weights
from icml25.errors import InputError
from icml25.nn.devices import resolve_device
from icml25.nn.progress import track
from icml25.nn.seeding import seeded
from icml25.papers.intertwined_ssl.method import Distillation, train
from icml25.papers.intertwined_ssl.networks import HEAD_WIDTH, Shape, ViT
from icml25.papers.intertwined_ssl.pixels import squared, stacks
from icml25.papers.intertwined_ssl.views import Config
from icml25.papers.intertwined_ssl.windows import MEAN_SIDE

KIND = "Backbone"
MIN_SIDE, MAX_SIDE = 4, 32  # patches a side


class Backbone(nn.Module):
    """An ordinary ViT, from `pretrain` or `Backbone.load`. Freeze it, or fine-tune it."""

    mean: Tensor
    spread: Tensor

    def __init__(self, shape: Mapping[str, int]) -> None:
        super().__init__()
        self._shape = sizes = Shape(**shape)
        with seeded(0):  # these weights are about to be replaced
            self.vit = ViT(sizes)
        self.positions = nn.Parameter(torch.zeros(sizes.side**2, sizes.width))
        self.register_buffer("mean", torch.zeros(sizes.channels, 1, 1))
        self.register_buffer("spread", torch.ones(sizes.channels, 1, 1))

    def forward(self, images: Any) -> Tensor:
        """A map of features [image, width, row, column], for images like those of `pretrain`."""
        channels, patch, side, _, _ = self._shape
        pixels = squared(stacks(images), patch * side)
        if pixels.shape[1] not in (1, channels):
            raise InputError(f"This backbone takes {channels} channel(s), not {pixels.shape[1]}.")
        content = self.vit.content((pixels.to(self.mean) - self.mean) / self.spread)
        return self.vit(content, self.positions)[:, 1:].mT.unflatten(2, (side, side))

    def save(self, path: Any) -> None:
        """Write one safetensors file."""
        save_weights(path, KIND, self._shape._asdict(), self.state_dict())

    @classmethod
    def load(cls, path: Any, device: str = "cpu") -> "Backbone":
        """Read what `save` wrote."""
        with saved_weights(path, KIND) as (shape, state):
            backbone = cls(shape)
            backbone.load_state_dict(state)
        return backbone.to(resolve_device(device)).eval()


def pretrain(
    images: Any,
    *,
    patch: int = 16,
    width: int = 48,
    depth: int = 3,
    steps: int = 2000,
    seed: int = 0,
    device: str = "auto",
    progress: bool = False,
) -> Backbone:
    """Train a ViT on unlabelled images, by self-distillation with both of the paper's additions.

    Args:
        images: An array [image, y, x], with up to four channels before y or after x, or a list of
            images of any sizes. They are floats from 0 to 1, or whole numbers of 8 or 16 bits. A
            missing or stray value is replaced by the median.
        patch: The side of a patch in pixels. Every image is stretched to one square, of 4 to 32
            whole patches a side, as near to their usual size as can be.
        width: The number of features for each patch: a multiple of 16.
        depth: The number of layers.
        steps: Training steps, of 32 images each.
        seed: Fixes the first weights, the crops and the masks.
        device: Where to train: auto, cpu, cuda or mps. The result is on the CPU.
        progress: Whether to show how far training has come.
    """
    steps, seed = whole_number("steps", steps, 1, 10**7), whole_number("seed", seed, 0, 2**32 - 1)
    width, depth = whole_number("width", width, 16, 1024), whole_number("depth", depth, 1, 24)
    if width % HEAD_WIDTH:
        raise InputError(f"width must be a multiple of {HEAD_WIDTH}, not {width}.")
    device, patch = resolve_device(device), whole_number("patch", patch, 1, 256)
    parts = [part.detach().cpu() for part in stacks(images)]
    usual = np.median([part.shape[2:] for part in parts])
    side = int(np.clip(round(usual / patch), MIN_SIDE, MAX_SIDE))
    count = whole_number("The number of images", sum(map(len, parts)), 2)
    require_memory("images", 12 * count * parts[0].shape[1] * (side * patch) ** 2)
    pixels = squared(parts, side * patch)
    spread, mean = torch.std_mean(pixels, (0, 2, 3), keepdim=True)
    if spread.max() < 1e-6:
        raise InputError("The images are all of one flat colour.")
    spread = spread.clamp(min=1e-3)
    shape = Shape(pixels.shape[1], patch, side, width, depth)
    model = Distillation(shape, Config(), seed).to(device)
    taken = train(model, ((pixels - mean) / spread).contiguous().to(device), steps, seed)
    for _ in track(taken, steps, "intertwined-ssl", progress):
        pass
    backbone = Backbone(shape._asdict())
    positions = model.teacher.field.table(side, MEAN_SIDE)
    state = {"positions": positions, "mean": mean[0], "spread": spread[0]}
    backbone.load_state_dict(model.teacher.vit.state_dict(prefix="vit.") | state)
    return backbone.eval()
