"""The training loop that the generators and their judge share."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor, nn

from icml25.nn import schedules
from icml25.nn.progress import track
from icml25.papers.verbal_ts.diffusion import STEPS
from icml25.papers.verbal_ts.method import Model
from icml25.papers.verbal_ts.readers import Captions

BATCH, LR = 64, 6e-3


@torch.enable_grad()
def minimise(
    model: nn.Module, loss: Callable[[], Tensor], steps: int, lr: float, progress: bool = False
) -> np.ndarray:
    """Muon for the layers' matrices, and Adam for the rest. Returns each step's loss.

    The step size has a short warm-up, and then falls in a straight line to zero.
    """
    layers = (module for module in model.modules() if not isinstance(module, nn.Embedding))
    own = (weight for layer in layers for weight in layer.parameters(recurse=False))
    matrices = dict.fromkeys(w for w in own if w.ndim == 2 and min(w.shape) >= 16)
    rest = [weight for weight in model.parameters() if weight not in matrices]
    optimisers = (
        torch.optim.Muon(list(matrices), weight_decay=0, adjust_lr_fn="match_rms_adamw"),
        torch.optim.Adam(rest, betas=(0.9, 0.95), fused=True),
    )
    model.train()
    losses = []
    for step in track(range(steps), steps, "verbal-ts", progress):
        model.zero_grad()
        (value := loss()).backward()
        nn.utils.clip_grad_norm_(model.parameters(), 1.0, foreach=True)
        for optimiser in optimisers:
            schedules.set_rate(optimiser, lr * schedules.triangle(step, steps, rise=steps / 20))
            optimiser.step()
        losses.append(value.detach())
    model.eval()
    return torch.stack(losses).cpu().numpy()


def train(
    model: Model,
    series: Tensor,
    captions: Captions,
    steps: int,
    seed: int,
    *,
    known: Tensor | None = None,
    progress: bool = False,
) -> np.ndarray:
    """Train a generator on series and their captions. `known` is false in a series' gaps."""
    rng = torch.Generator().manual_seed(seed)

    def loss() -> Tensor:
        rows, t = (torch.randint(n, (BATCH,), generator=rng) for n in (len(series), STEPS))
        eps = torch.randn(BATCH, *series.shape[1:], generator=rng)
        rows, t, eps = (draw.to(series.device) for draw in (rows, t, eps))
        weights = 1 if known is None else known[rows]
        return model.loss(series[rows], captions.of(rows), t, eps, weights)

    return minimise(model, loss, steps, LR, progress)
