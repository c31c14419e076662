"""The actors of the study, by name, each built from the numbers that tuning chooses."""

from collections.abc import Sequence
from typing import Any

import torch

from icml25.nn.stacks import Draws
from icml25.papers.lipsnet import baselines
from icml25.papers.lipsnet.method import Controller, FilteredActor, FourierFilter
from icml25.papers.lipsnet.tasks import WINDOW
from icml25.papers.lipsnet.training import HIDDEN

BOTH, FILTER, PENALTY = "LipsNet++", "Filter alone", "Penalty alone"
MLP, WIDE, AVERAGE = "MLP", "MLP on the window", "Moving average"
CAPS, OLDER = "CAPS", "LipsNet (2023)"
UNSQUASHED = "Slope before tanh"

LAMBDA_H = (1e-4, 3e-4, 1e-3, 3e-3, 1e-2, 3e-2)
LAMBDA_K = (1e-3, 3e-3, 1e-2, 3e-2, 1e-1, 3e-1)
# The knobs that tuning tries, from the weakest smoothing to the strongest.
LADDERS: dict[str, list[tuple[float, float]]] = {
    BOTH: list(zip(LAMBDA_H, LAMBDA_K, strict=True)),
    UNSQUASHED: list(zip(LAMBDA_H, LAMBDA_K, strict=True)),
    FILTER: [(weight, 0) for weight in LAMBDA_H],
    PENALTY: [(0, weight) for weight in LAMBDA_K],
    OLDER: [(0, weight) for weight in (1e-4, 3e-4, 1e-3, 3e-3, 1e-2, 3e-2)],
    CAPS: [(0, weight) for weight in (3e-3, 1e-2, 3e-2, 1e-1, 3e-1, 1)],
    AVERAGE: [(length, 0) for length in (2, 3, 4, 5, 6, 8)],
    WIDE: [(0, 0)],
    MLP: [(0, 0)],
}


def build(name: str, draws: Draws, size: int, knobs: Sequence[Sequence[float]]) -> Any:
    """A stack of actors for `size` features. A model's `knobs` are (for time, for slope).

    The first is λ_h or the average's length. The second is λ_k or a rival penalty's weight.
    """
    time, slope = torch.tensor(knobs, dtype=torch.float32, device=draws.device).T
    inputs = size * WINDOW if name == WIDE else size
    if name == OLDER:  # its f must be smooth, or dividing by the slope tears it
        f = Controller(draws, (inputs, *HIDDEN, 1), "tanh", "none")
        return baselines.Normalised(f, Controller(draws, (inputs, 32, 1), "tanh", "none"), slope)
    controller = Controller(draws, (inputs, *HIDDEN, 1))
    if name in (BOTH, UNSQUASHED, FILTER):
        filter = FourierFilter(draws, WINDOW, size)
        return FilteredActor(filter, controller, time, slope, through_tanh=name != UNSQUASHED)
    if name in (PENALTY, CAPS):
        return (baselines.Caps if name == CAPS else baselines.Penalised)(controller, slope)
    if name == AVERAGE:
        return baselines.Averaged(controller, time)
    return (baselines.Windowed if name == WIDE else baselines.Plain)(controller)
