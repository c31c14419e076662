"""The forward process, and a step of each sampler: DDPM (Ho et al.) and DDIM (Song et al.)."""

import torch
from torch import Tensor, nn

STEPS, STAGES = 50, 3


def stage_width(steps: int = STEPS, stages: int = STAGES) -> int:
    """How many steps a stage has. Step t is in stage t // width."""
    return steps // stages + 1


class Schedule(nn.Module):
    """√β rises in a straight line. Series are [example, variable, time], and t counts from 0."""

    beta: Tensor
    alpha_bar: Tensor  # the share of the variance that is still signal after step t
    alpha_bar_prev: Tensor  # the same before it

    def __init__(self, steps: int = STEPS, first: float = 1e-4, last: float = 0.5) -> None:
        super().__init__()
        beta = torch.linspace(first**0.5, last**0.5, steps, dtype=torch.float64).square()
        alpha_bar = (1 - beta).cumprod(0)
        buffers = {"beta": beta, "alpha_bar": alpha_bar, "alpha_bar_prev": alpha_bar / (1 - beta)}
        for name, value in buffers.items():
            self.register_buffer(name, value.float()[:, None, None], persistent=False)

    def add_noise(self, x_0: Tensor, t: Tensor, eps: Tensor) -> Tensor:
        """The series after step t, in one jump."""
        return self.alpha_bar[t].sqrt() * x_0 + (1 - self.alpha_bar[t]).sqrt() * eps

    def ddpm(self, x: Tensor, t: Tensor, eps_pred: Tensor, z: Tensor) -> Tensor:
        """Undo step t at random, with the fresh noise z."""
        beta, alpha_bar = self.beta[t], self.alpha_bar[t]
        mean = (x - beta / (1 - alpha_bar).sqrt() * eps_pred) / (1 - beta).sqrt()
        return mean + (beta * (1 - self.alpha_bar_prev[t]) / (1 - alpha_bar)).sqrt() * z

    def ddim(self, x: Tensor, t: Tensor, eps_pred: Tensor) -> Tensor:
        """Undo step t with no chance: keep the same predicted noise, but less of it."""
        alpha_bar, alpha_bar_prev = self.alpha_bar[t], self.alpha_bar_prev[t]
        x_0 = (x - (1 - alpha_bar).sqrt() * eps_pred) / alpha_bar.sqrt()
        return alpha_bar_prev.sqrt() * x_0 + (1 - alpha_bar_prev).sqrt() * eps_pred
