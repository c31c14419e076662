"""The vision Transformer, the field that gives it positions, and the heads that train it."""

import math
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize, scaled_dot_product_attention

from icml25.papers.intertwined_ssl.windows import cut

HEAD_WIDTH = 16  # of one attention head
FIELD_SIZE = 50
AMPLITUDE, WAVES = 0.5, (0.5, 4.0)  # of a new field: its waves' height and their range of lengths


class Shape(NamedTuple):
    """A network's colour channels, pixels a patch, patches a side, token width and layers."""

    channels: int = 1
    patch: int = 6
    side: int = 6
    width: int = 48
    depth: int = 3


class Field(nn.Module):
    """A learned vector at each point of a square, kept on a grid of `size` × `size`.

    It starts as plane waves.
    """

    def __init__(self, width: int, size: int) -> None:
        super().__init__()
        k = torch.arange(width)
        lengths = WAVES[0] * (WAVES[1] / WAVES[0]) ** (k // 4 / max(1, (width - 1) // 4))
        along = (torch.arange(size) + 0.5) / size - 0.5
        waves = torch.sin(2 * math.pi * (along / lengths[:, None] + (k % 2 / 4)[:, None]))
        upright = (k % 4 < 2)[:, None, None]
        self.grid = nn.Parameter(AMPLITUDE * torch.where(upright, waves[:, None], waves[..., None]))

    def forward(self, windows: Tensor, rows: int, columns: int) -> Tensor:
        """[crop, 4] to [crop, patch, width]: the field at the centre of each patch."""
        return cut(self.grid[None], windows[None], rows, columns)[0].flatten(2).mT

    def table(self, side: int, span: float = 1.0) -> Tensor:
        """[patch, width]: fixed positions, from the middle `span` of the square's side."""
        window = 0.5 + span / 2 * self.grid.new_tensor([[-1, -1, 1, 1]])
        return self(window, side, side)[0]


class Token(nn.Module):
    """A learned vector that stands in for whatever is masked."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.token = nn.Parameter(torch.zeros(width))

    def forward(self, vectors: Tensor, mask: Tensor) -> Tensor:
        """`vectors` is [crop, patch, width], and `mask` is [crop, patch]."""
        return torch.where(mask[..., None], self.token, vectors)


class Block(nn.Module):
    """Attention and then an MLP, each after a normalisation."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.qkv = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, 3 * width))
        self.mix = nn.Linear(width, width)
        self.mlp = nn.Sequential(
            nn.LayerNorm(width), nn.Linear(width, 2 * width), nn.ReLU(), nn.Linear(2 * width, width)
        )

    def forward(self, tokens: Tensor) -> Tensor:
        qkv = self.qkv(tokens).to(tokens).unflatten(-1, (3, -1, HEAD_WIDTH))
        q, k, v = qkv.transpose(1, 3).unbind(2)  # each [crop, head, token, 16]
        with torch.autocast(tokens.device.type, enabled=False):  # bfloat16 is slower here
            attended = scaled_dot_product_attention(q, k, v)
        tokens = tokens + self.mix(attended.transpose(1, 2).flatten(2))
        return tokens + self.mlp(tokens)


class ViT(nn.Module):
    """A Transformer over patches. It is handed each patch's position, and has none of its own."""

    def __init__(self, shape: Shape) -> None:
        super().__init__()
        self.patch = shape.patch
        self.embed = nn.Linear(shape.channels * shape.patch**2, shape.width)
        self.summary = nn.Parameter(torch.zeros(1, 1, shape.width))  # the class token
        self.blocks = nn.ModuleList(Block(shape.width) for _ in range(shape.depth))
        self.norm = nn.LayerNorm(shape.width)

    def content(self, pixels: Tensor) -> Tensor:
        """[crop, channel, y, x] to [crop, patch, width]."""
        cells = pixels.unflatten(3, (-1, self.patch)).unflatten(2, (-1, self.patch))
        return self.embed(cells.permute(0, 2, 4, 1, 3, 5).flatten(3).flatten(1, 2))

    def forward(self, content: Tensor, positions: Tensor) -> Tensor:
        """[crop, 1 + patch, width]: the class token's features, then each patch's."""
        tokens = torch.cat([self.summary.expand(len(content), -1, -1), content + positions], 1)
        for block in self.blocks:
            tokens = block(tokens)
        return self.norm(tokens)


class Head(nn.Module):
    """From a token's features to their cosine with each learned prototype.

    A new ViT gives every image nearly the same class token. Normalising over the batch spreads
    them out, so that there is something to learn from the first step.
    """

    def __init__(self, width: int, prototypes: int) -> None:
        super().__init__()
        self.mlp = nn.Sequential(
            nn.Linear(width, 2 * width),
            nn.BatchNorm1d(2 * width, track_running_stats=False),
            nn.ReLU(),
            nn.Linear(2 * width, 32),
            nn.BatchNorm1d(32, affine=False, track_running_stats=False),
        )
        self.prototypes = nn.Parameter(torch.randn(32, prototypes) / 32**0.5)

    def forward(self, features: Tensor) -> Tensor:
        codes = self.mlp(features.flatten(0, -2)).unflatten(0, features.shape[:-1])
        return normalize(codes, dim=-1) @ normalize(self.prototypes, dim=0)
