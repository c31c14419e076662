"""The ways to solve a task with one coil that the study compares."""

from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

import torch
from torch import Tensor

from icml25.papers.sharp import baselines, method
from icml25.papers.sharp.network import SIGMAS
from icml25.papers.sharp.operators import Problem
from icml25.papers.sharp.prior import Prior
from icml25.papers.sharp.scoring import Ranges


class Arm(NamedTuple):
    """A solver, the prior that it calls, and the range of each setting that is tuned."""

    solver: str
    prior: str | None
    ranges: Ranges


DESCENT = {"sigma": SIGMAS, "weight": (0.02, 5.0)}
BLENDED = DESCENT | {"strength": (0.2, 1.0)}
ARMS = {
    "none": Arm("none", None, {}),
    "tv": Arm("tv", None, {"weight": (1e-4, 0.1)}),
    "pnp": Arm("pnp", "denoiser", {"sigma": SIGMAS, "share": (0.02, 1.0)}),
    "denoiser": Arm("many", "denoiser", DESCENT),
    "once": Arm("once", "restorer", {"sigma": SIGMAS}),
    "sharp": Arm("many", "restorer", BLENDED),
    "self-once": Arm("once", "self-supervised", {"sigma": SIGMAS}),
    "self": Arm("many", "self-supervised", DESCENT),
    "masks": Arm("masks", "restorer", DESCENT),  # the supervised network, with the H of "self"
}
TV_STEPS = 5  # for each step of the others: its own are cheap, and it should converge


@torch.no_grad()
def solve(
    solver: str,
    prior: Prior | None,
    problem: Problem,
    start: Tensor,
    gains: Tensor,
    chosen: Mapping[str, float],
    steps: int,
    seed: int,
) -> Tensor:
    """The answers from `start`. `gains` is the H that made it, for a network applied once."""
    if solver == "tv":
        return baselines.total_variation(
            start, problem.gradient, chosen["weight"], TV_STEPS * steps
        )
    if prior is None:
        return start
    R, family, sigma = prior._network, prior.degradations, chosen["sigma"]
    if solver == "once":
        return R(start, gains, start.new_full((len(start), 1, 1), sigma))
    if solver == "pnp":
        return baselines.plug_and_play(start, problem.gradient, R, sigma, chosen["share"], steps)
    if solver == "masks":
        family = replace(family, strength=(1, 1))
    elif (a := chosen.get("strength")) is not None:
        family = replace(family, strength=(0, a))
    generator = torch.Generator().manual_seed(seed)
    gradient = method.prior_gradient(R, family.draw, sigma, generator)
    return method.descend(start, problem.gradient, gradient, chosen["weight"], steps)
