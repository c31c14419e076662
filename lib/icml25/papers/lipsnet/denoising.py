"""The filter alone, trained to take the noise out of a window's newest row."""

import numpy as np
import torch
from scipy.signal import lfilter

from icml25.nn.stacks import Draws
from icml25.papers.lipsnet.integrator import Lqg
from icml25.papers.lipsnet.method import FourierFilter
from icml25.papers.lipsnet.tasks import INTEGRATOR, WINDOW, roll_out
from icml25.papers.lipsnet.training import descend

ALIKE = "three alike signals"
MEMORY = 0.97  # the correlation of such a signal with its last value
Pairs = tuple[np.ndarray, np.ndarray]  # windows [example, time, feature], and their true row 0


def alike(count: int, noise: float, seed: int) -> Pairs:
    """Windows on three independent autoregressions, each of variance 1."""
    rng = np.random.default_rng(seed)
    shocks = rng.normal(size=(count, WINDOW, 3))
    shocks[:, 1:] *= np.sqrt(1 - MEMORY**2)
    signals = lfilter([1], [1, -MEMORY], shocks, axis=1)[:, ::-1]
    return signals + noise * rng.normal(size=signals.shape), signals[:, 0]


def from_task(task: str, count: int, noise: float, seed: int) -> Pairs:
    """Windows on the regulated double integrator, or on a pendulum that swings freely."""
    policy = Lqg(noise) if task == INTEGRATOR else lambda windows: 0 * windows[:, :, 0, :1]
    met = roll_out(task, policy, [seed], max(2, count // 100), noise)
    return np.concatenate(met.windows[0]).astype(float), np.concatenate(met.truths[0])


def best_taps(windows: np.ndarray, truths: np.ndarray) -> np.ndarray:
    """The least-squares filter [time × feature, feature], free of any structure."""
    return np.linalg.lstsq(windows.reshape(len(windows), -1), truths, rcond=None)[0]


def learned_taps(
    pairs: Pairs, seed: int, features: bool = True, steps: int = 400, lambda_h: float = 0.0
) -> np.ndarray:
    """The same from a Fourier filter, by Adam on the squared error plus its penalty."""
    windows, truths = (torch.tensor(x.copy(), dtype=torch.float32) for x in pairs)
    filter = FourierFilter(Draws([seed]), windows.shape[1], windows.shape[2], features)
    optimiser = torch.optim.Adam(filter.parameters(), 0.1)
    for step in range(steps):
        loss = (windows.flatten(1) @ filter.taps()[0] - truths).square().sum(1).mean()
        descend(optimiser, loss + lambda_h * filter.H.square().sum(), step / steps)
    return filter.taps()[0].detach().numpy()


def error(taps: np.ndarray, windows: np.ndarray, truths: np.ndarray) -> float:
    """A filter's mean squared error."""
    return float(np.mean((windows.reshape(len(windows), -1) @ taps - truths) ** 2))
