"""The usual ways to solve an inverse problem, other than ShaRP's own special cases."""

import torch
from torch import Tensor

from icml25.papers.sharp.method import Gradient, Restore


def total_variation(x: Tensor, misfit: Gradient, weight: float, steps: int) -> Tensor:
    """Minimises the misfit plus `weight` times the summed lengths of the image's gradient.

    This is Condat and Vũ's primal-dual iteration, with differences that wrap round.
    """
    dual = x.new_zeros((2, *x.shape))
    for _ in range(steps):
        divergence = dual[0] - dual[0].roll(1, -2) + dual[1] - dual[1].roll(1, -1)
        new = x - 1.5 * (misfit(x) - divergence)
        ahead, x = 2 * new - x, new
        dual += torch.stack([ahead.roll(-1, -2) - ahead, ahead.roll(-1, -1) - ahead]) / 50
        dual /= (torch.hypot(dual[0].abs(), dual[1].abs()) / weight).clamp(min=1)
    return x


@torch.no_grad()
def plug_and_play(
    x: Tensor, misfit: Gradient, R: Restore, sigma: float, share: float, steps: int
) -> Tensor:
    """PnP-FISTA: a gradient step, then a move of `share` of the way to the denoised image."""
    identity, ahead = x.real.new_ones((len(x), 1, 1)), x
    for k in range(steps):
        fitted = ahead - misfit(ahead)
        new = fitted + share * (R(fitted, identity, sigma * identity) - fitted)
        ahead, x = new + k / (k + 3) * (new - x), new
    return x
