"""The network that predicts the noise, looking along time, across variables and at the step."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import silu


class Config(NamedTuple):
    """The shape of a model. `clock` and `name` are the widths of a time's and a variable's code."""

    variables: int
    patches: tuple[int, ...]
    width: int = 32
    blocks: int = 3
    heads: int = 2
    hidden: int = 64
    step: int = 32
    clock: int = 16
    name: int = 8


def attention_layer(width: int, heads: int, hidden: int) -> nn.Module:
    """A Transformer layer as the authors have it, less its dropout."""
    return nn.TransformerEncoderLayer(width, heads, hidden, 0.0, "gelu", batch_first=True)


def sinusoidal(count: int, width: int, device: torch.device) -> Tensor:
    """[place, width]: the usual sines and cosines of a place in a sequence."""
    frequencies = 1e4 ** -(torch.arange(0, width, 2, device=device) / width)
    angles = torch.arange(count, device=device)[:, None] * frequencies
    return torch.stack([angles.sin(), angles.cos()], -1).flatten(1)


def patched(x: Tensor, size: int) -> Tensor:
    """[..., time, channel] to [..., patch, size × channel]. The last value fills the last patch."""
    times = torch.arange(x.shape[-2] + -x.shape[-2] % size, device=x.device)
    return x[..., times.clamp(max=x.shape[-2] - 1), :].unflatten(-2, (-1, size)).flatten(-2)


class Block(nn.Module):
    """One residual block. Tokens are [example, variable, patch, width], size after size."""

    def __init__(self, config: Config) -> None:
        super().__init__()
        width = config.width
        self.step, self.adapter = nn.Linear(config.step, width), nn.Linear(width, 3 * width)
        self.along = attention_layer(width, config.heads, config.hidden)  # temporal attention
        self.across = attention_layer(width, config.heads, config.hidden)  # feature attention
        self.place = nn.Linear(config.clock + config.name, 2 * width)
        self.middle, self.out = nn.Linear(width, 2 * width), nn.Linear(width, 2 * width)
        for layer in (self.place, self.middle, self.out):
            nn.init.kaiming_normal_(layer.weight)

    def forward(
        self, x: Tensor, condition: Tensor, step: Tensor, places: Tensor, size_of: Tensor
    ) -> tuple[Tensor, ...]:
        """The next tokens, and this block's share of the output."""
        shift, scale, gate = self.adapter(silu(condition)).index_select(2, size_of).chunk(3, -1)
        y = (x + self.step(step)[:, None, None]) * (1 + scale) + shift
        attn_mask = size_of[:, None] != size_of  # attention along time stays within a size
        y = self.along(y.flatten(0, 1), attn_mask).view_as(x)
        if x.shape[1] > 1:
            y = self.across(y.transpose(1, 2).flatten(0, 1))
            y = y.unflatten(0, (len(x), -1)).transpose(1, 2)
        gates, filters = (self.middle(gate * y) + self.place(places)).chunk(2, -1)
        residual, skip = self.out(gates.sigmoid() * filters.contiguous().tanh()).chunk(2, -1)
        return (x + residual) / 2**0.5, skip


class Estimator(nn.Module):
    """The multi-view noise estimator."""

    def __init__(self, config: Config) -> None:
        super().__init__()
        self.config, width, side = config, config.width, config.clock + config.name
        step = config.step
        self.step = nn.Sequential(
            nn.Linear(step, step), nn.SiLU(), nn.Linear(step, step), nn.SiLU()
        )
        self.names = nn.Parameter(torch.randn(config.variables, config.name))
        self.embed = nn.ModuleList(nn.Linear(size, width) for size in config.patches)
        self.place = nn.ModuleList(nn.Linear(size * side, side) for size in config.patches)
        self.blocks = nn.ModuleList(Block(config) for _ in range(config.blocks))
        self.out = nn.Linear(width, width)
        self.decode = nn.ModuleList(nn.Linear(width, size) for size in config.patches)
        self.mix = nn.Linear(len(config.patches), 1)
        nn.init.kaiming_normal_(self.out.weight)

    def forward(self, x: Tensor, t: Tensor, condition: Tensor) -> Tensor:
        """The noise in x [example, variable, time]. `condition` is [example, variable, size, :]."""
        length, counts = x.shape[-1], [-(-x.shape[-1] // size) for size in self.config.patches]
        size_of = torch.cat([t.new_full((n,), i) for i, n in enumerate(counts)])
        clock = sinusoidal(length, self.config.clock, x.device).expand(x.shape[1], -1, -1)
        sides = torch.cat([clock, self.names[:, None].expand(-1, length, -1)], -1)
        places, first = (
            self._tokens(self.place, sides),
            self._tokens(self.embed, x[..., None]).relu(),
        )
        angles = t[:, None] * torch.logspace(0, 4, self.config.step // 2, device=x.device)
        step = self.step(torch.cat([angles.sin(), angles.cos()], -1))

        tokens, total = first, torch.zeros_like(first)
        for block in self.blocks:
            tokens, skip = block(tokens + first, condition, step, places, size_of)
            total = total + skip
        parts = self.out(total / len(self.blocks) ** 0.5).relu().split(counts, 2)
        outputs = [
            f(part).flatten(2)[..., :length] for f, part in zip(self.decode, parts, strict=True)
        ]
        return self.mix(torch.stack(outputs, -1))[..., 0]

    def _tokens(self, layers: nn.ModuleList, x: Tensor) -> Tensor:
        pairs = zip(layers, self.config.patches, strict=True)
        return torch.cat([layer(patched(x, size)) for layer, size in pairs], -2)
