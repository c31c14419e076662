"""The restoration networks R(s, H, σ): the paper's plain U-Net, and that of the public trainers."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from icml25.nn.seeding import seeded

STAGES = 2
ALIASING = 0.1  # the usual error of a zero-filled scan at 8×
WIDTH, MAX_WIDTH = 16, 256
SIGMAS = (0.01, 0.3)  # the noise levels that a network is trained for


def _layer(before: int, after: int) -> nn.Module:
    return nn.Sequential(nn.Conv2d(before, after, 3, padding=1), nn.ReLU(inplace=True))


class Level(nn.Sequential):
    """Adds what convolutions find at half the size, and at `depth` − 1 further halvings."""

    def __init__(self, width: int, depth: int) -> None:
        super().__init__(
            nn.AvgPool2d(2),
            _layer(width, 2 * width),
            *([Level(2 * width, depth - 1)] if depth > 1 else []),
            _layer(2 * width, 2 * width),
            nn.Conv2d(2 * width, 4 * width, 1),
            nn.PixelShuffle(2),
        )

    def forward(self, input: Tensor) -> Tensor:
        return input + super().forward(input)


class UNet(nn.Module):
    """A correction to an image. It works on blocks of 2 by 2 pixels, and `depth` coarser levels."""

    def __init__(self, width: int, channels: int = 1, depth: int = 1) -> None:
        super().__init__()
        self.stride = 2 << depth
        self.first = nn.Conv2d(4 * channels, width, 3, padding=1)
        self.levels = nn.Linear(2, 2 * width)
        self.down = _layer(width, width)
        self.coarse = Level(width, depth)
        self.up = _layer(width, width)
        self.last = nn.Conv2d(width, 4 * channels, 3, padding=1)
        nn.init.zeros_(self.last.weight)
        nn.init.zeros_(self.last.bias)  # type: ignore[arg-type]

    def forward(self, x: Tensor, levels: Tensor) -> Tensor:
        """x is [image, channel, row, column], and `levels` [image, 2] says how bad it is."""
        rows, columns = x.shape[2:]
        padded = F.pad(x, (0, -columns % self.stride, 0, -rows % self.stride), mode="replicate")
        blocks = F.pixel_unshuffle(padded, 2).contiguous(memory_format=torch.channels_last)
        scale, shift = self.levels(levels)[:, :, None, None].chunk(2, dim=1)
        fine = self.down(torch.addcmul(shift, self.first(blocks), 1 + scale).relu())
        return F.pixel_shuffle(self.last(self.up(self.coarse(fine))), 2)[..., :rows, :columns]


def damage(H: Tensor, sigma: Tensor) -> Tensor:
    """About how far s = Hx + σn is from x, at a pixel. It scales the U-Net's output and loss."""
    return torch.hypot(sigma, ALIASING * (1 - H.amin(dim=(1, 2), keepdim=True)))


class PlainRestorer(nn.Module):
    """A U-Net on complex images. As in the paper it is told α, but not the mask or the coils."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.unet = UNet(width, channels=2, depth=2)
        self.to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    def forward(self, s: Tensor, H: Tensor, sigma: Tensor) -> Tensor:
        alpha = 1 - H.amin(dim=(1, 2))
        levels = torch.stack([(sigma.flatten() / 0.05).log() / 2, 2 * alpha - 1], 1)
        change = self.unet(4 * torch.stack([s.real, s.imag], 1), levels)
        return s + damage(H, sigma) * torch.complex(change[:, 0], change[:, 1])


class Restorer(nn.Module):
    """Estimates x from s = Hx + σn, by turns cleaning its guess and fitting that to s."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.width = width
        self.stages = nn.ModuleList(UNet(width) for _ in range(STAGES))
        self.log_doubt = nn.Parameter(torch.linspace(math.log(0.3), math.log(0.03), STAGES + 1))

    def forward(self, s: Tensor, H: Tensor, sigma: Tensor) -> Tensor:
        """s is [image, row, column], H holds gains, and sigma is [image, 1, 1]."""
        seen, power = H * torch.fft.rfft2(s), H**2
        levels = torch.stack([(sigma.flatten() / 0.05).log() / 2, 1 - power.mean(dim=(1, 2))], 1)

        def fit(guess: Tensor, log_doubt: Tensor) -> Tensor:
            """The x that minimises ‖Hx − s‖² / σ² + ‖x − guess‖² / doubt²."""
            trust = (sigma / log_doubt.exp()) ** 2
            spectrum = (seen + trust * torch.fft.rfft2(guess)) * (power + trust).reciprocal()
            return torch.fft.irfft2(spectrum, s.shape[1:])

        x = fit(torch.fft.irfft2(seen, s.shape[1:]), self.log_doubt[0])
        for stage, log_doubt in zip(self.stages, self.log_doubt[1:], strict=True):
            x = fit(x + stage(4 * (x[:, None] - 0.4), levels)[:, 0] / 4, log_doubt)
        return x


def build(width: int, seed: int) -> Restorer:
    """A new network. The global random state is left as it was."""
    with seeded(seed):
        return Restorer(width).to(memory_format=torch.channels_last)  # type: ignore[call-overload]
