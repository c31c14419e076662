"""Two encoders. Each returns a skip for every level, finest first, at half the size of the last."""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional

CONV = {2: nn.Conv2d, 3: nn.Conv3d}
NORM = {2: nn.BatchNorm2d, 3: nn.BatchNorm3d}
POOL = {2: functional.avg_pool2d, 3: functional.avg_pool3d}
KEY_LEVEL = 3  # attention's keys are pooled to this level's grid
FIRST_GAIN = 0.01  # of a Transformer's two branches; at full gain, short trainings are unstable


def block(dims: int, inputs: int, outputs: int, stride: int = 1) -> nn.Sequential:
    """Two 3×3 convolutions, each with batch normalisation and a ReLU."""
    return nn.Sequential(
        CONV[dims](inputs, outputs, 3, stride, padding=1, bias=False),
        NORM[dims](outputs),
        nn.ReLU(inplace=True),
        CONV[dims](outputs, outputs, 3, padding=1, bias=False),
        NORM[dims](outputs),
        nn.ReLU(inplace=True),
    )


class Encoder(nn.ModuleList):
    """Levels in a row, whose outputs are the skips."""

    def forward(self, x: Tensor) -> list[Tensor]:
        skips = []
        for level in self:
            skips.append(x := level(x))
        return skips


class Residual(nn.Sequential):
    """Layers whose output is added to their input."""

    def forward(self, input: Tensor) -> Tensor:
        return input + super().forward(input)


class TransformerLevel(nn.Module):
    """`embed` makes tokens, which attend to the whole image and pass through an MLP.

    Keys and values are averaged over cells of `pool` tokens a side, to keep attention cheap.
    """

    def __init__(self, dims: int, embed: nn.Module, width: int, pool: int) -> None:
        super().__init__()
        self.dims, self.embed, self.pool = dims, embed, pool
        self.before, self.after = nn.LayerNorm(width), nn.LayerNorm(width)
        self.gains = nn.Parameter(torch.full((2, width), FIRST_GAIN))
        self.query, self.key, self.value, self.out = (nn.Linear(width, width) for _ in range(4))
        self.mlp = nn.Sequential(
            nn.Linear(width, 2 * width), nn.GELU(), nn.Linear(2 * width, width)
        )

    def forward(self, x: Tensor) -> Tensor:
        x = self.embed(x).movedim(1, -1)  # [batch, *space, channel]
        tokens = self.before(x)
        cells = POOL[self.dims](tokens.movedim(-1, 1), self.pool).flatten(2).mT
        scores = self.query(tokens).flatten(1, -2) @ self.key(cells).mT / x.shape[-1] ** 0.5
        x = x + self.gains[0] * self.out(scores.softmax(dim=-1) @ self.value(cells)).view(x.shape)
        return (x + self.gains[1] * self.mlp(self.after(x))).movedim(-1, 1)


def convolutional(dims: int, channels: int, widths: Sequence[int]) -> Encoder:
    """The U-Net's encoder, which halves the size by striding."""
    return Encoder(
        block(dims, inputs, width, stride=2 if level else 1)
        for level, (inputs, width) in enumerate(zip([channels, *widths], widths, strict=False))
    )


def transformer(dims: int, channels: int, widths: Sequence[int]) -> Encoder:
    """A convolutional stem, and at each level two convolutions and a Transformer layer.

    The ReLU between the two matters: FuseUNet's decoder is almost linear, so an encoder that starts
    linear too learns next to nothing in a few thousand steps.
    """
    levels = []
    for level, (inputs, width) in enumerate(pairwise(widths), start=1):
        embed = nn.Sequential(
            CONV[dims](inputs, width, 3, 2, 1, bias=False),
            NORM[dims](width),
            Residual(nn.ReLU(), CONV[dims](width, width, 3, 1, 1, bias=False), NORM[dims](width)),
        )
        levels.append(TransformerLevel(dims, embed, width, 2 ** max(KEY_LEVEL - level, 0)))
    return Encoder([block(dims, channels, widths[0]), *levels])


def transformer_f(dims: int, width: int) -> nn.Module:
    """The decoder's f for a Transformer: a layer of the encoder's kind that keeps the size."""
    embed = CONV[dims](width, width, 3, padding=1)
    return nn.Sequential(TransformerLevel(dims, embed, width, 2 ** (KEY_LEVEL + 1)), nn.ReLU())
