"""Whole networks by the names of their two halves, and what they cost."""

import math
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils.flop_counter import FlopCounterMode

from icml25.nn.seeding import seeded
from icml25.papers.fuse_unet import baselines, encoders
from icml25.papers.fuse_unet.method import FuseDecoder, memory_channels

LEVELS = 5
STRIDE = 2 ** (LEVELS - 1)
ENCODERS = {"convolutional": encoders.convolutional, "transformer": encoders.transformer}
# Each takes the skips' channels, the number of classes, and the number of axes of space.
DECODERS: dict[str, Callable[[Sequence[int], int, int], nn.Module]] = {
    "unet": baselines.UNetDecoder,
    "narrow": baselines.UNetDecoder,
    "fuse": lambda skips, classes, _: FuseDecoder(skips, classes),
    "released": lambda skips, classes, _: FuseDecoder(skips, classes, history="released"),
    "order1": lambda skips, classes, _: FuseDecoder(skips, classes, order=1),
    "suited": lambda skips, classes, dims: FuseDecoder(
        skips, classes, f=encoders.transformer_f(dims, memory_channels(classes))
    ),
    "sum": lambda skips, classes, _: baselines.SumDecoder(skips, classes),
    "finest": lambda skips, classes, _: baselines.OneSkip(skips, classes, 0),
    "deepest": lambda skips, classes, _: baselines.OneSkip(skips, classes, -1),
}


class Network(nn.Module):
    """An encoder and a decoder. Each side of its input must be a multiple of 16."""

    def __init__(
        self,
        encoder: str,
        decoder: str,
        dims: int,
        channels: int,
        classes: int,
        width: float,
        widest: int,
    ) -> None:
        super().__init__()
        widths = [max(round(width * min(2**level, widest)), 1) for level in range(LEVELS)]
        self.encoder = ENCODERS[encoder](dims, channels, widths)
        self.decoder = DECODERS[decoder](widths, classes, dims)

    def forward(self, x: Tensor) -> Tensor:
        return self.decoder(self.encoder(x))


def build(
    encoder: str,
    decoder: str,
    dims: int,
    channels: int,
    classes: int,
    width: int,
    seed: int,
    widest: int = STRIDE,
) -> Network:
    """A new network on the CPU. For one seed, an encoder starts the same under every decoder.

    The finest level has `width` channels, and each next one twice as many, up to `widest` times
    the first. But `narrow` is a whole U-Net, thinned until it has FuseUNet's number of parameters.
    """
    sizes = dims, channels, classes
    with seeded(0):  # the search builds networks of its own
        chosen = _narrowed(encoder, *sizes, width, widest) if decoder == "narrow" else width
    with seeded(seed):
        return Network(encoder, decoder, *sizes, chosen, widest)


@cache
def _narrowed(
    encoder: str, dims: int, channels: int, classes: int, width: int, widest: int
) -> float:
    def count(decoder: str, width: float) -> int:
        return parameters(Network(encoder, decoder, dims, channels, classes, width, widest))

    target, low, high = count("fuse", width), 0.0, float(width)
    for _ in range(8):
        middle = (low + high) / 2
        low, high = (middle, high) if count("unet", middle) < target else (low, middle)
    return high


def parameters(module: nn.Module) -> int:
    """The number of trained values."""
    return sum(parameter.numel() for parameter in module.parameters())


@torch.no_grad()
def operations(module: nn.Module, x: Any) -> int:
    """The multiplications and additions in one call.

    It counts convolutions, matrix products, interpolation and sums of tensors, but not biases,
    normalisation or activations.
    """

    def each_output(cost: int) -> Callable[..., int]:
        return lambda *_, out_shape, **__: cost * math.prod(out_shape)

    aten = torch.ops.aten
    costs = {aten.add: 2, aten.add_: 2, aten.sub: 1}
    costs |= {aten.upsample_bilinear2d: 8, aten.upsample_trilinear3d: 16}
    mapping = {operation: each_output(cost) for operation, cost in costs.items()}
    with FlopCounterMode(display=False, custom_mapping=mapping) as counter:
        module(x)
    return counter.get_total_flops()


@torch.no_grad()
def costs(network: Network, patch: Sequence[int]) -> dict[str, int]:
    """Each half's parameters, and its operations on one grey `patch`."""
    network.eval()
    x = torch.zeros(1, 1, *patch)
    return {
        "encoder_parameters": parameters(network.encoder),
        "decoder_parameters": parameters(network.decoder),
        "encoder_operations": operations(network.encoder, x),
        "decoder_operations": operations(network.decoder, network.encoder(x)),
    }
