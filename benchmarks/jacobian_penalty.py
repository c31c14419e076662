"""The mean norm of a controller's Jacobian, and its gradient."""

from collections.abc import Callable, Iterator
from functools import partial

import torch
from torch import Tensor
from torch.func import jacrev, vmap
from torch.nn.functional import linear

from benchmarks.timing import Contest
from icml25.nn.stacks import Draws
from icml25.papers.lipsnet.method import Controller, frobenius

BATCH, REPEATS = 256, 20


def gradient(jacobians: Callable[[], Tensor], weights: list[Tensor]) -> list[Tensor]:
    for _ in range(REPEATS):
        found = torch.autograd.grad(frobenius(jacobians()).mean(), weights)
    return list(found)


def contest(sizes: tuple[int, ...]) -> Contest:
    controller = Controller(draws := Draws([0]), sizes)
    x, stacked = draws.normal(BATCH, sizes[0]), list(controller.parameters())
    plain = [p.detach()[0].T.squeeze(1).contiguous().requires_grad_() for p in stacked]

    def network(x: Tensor) -> Tensor:
        for weight, bias in zip(plain[:-2:2], plain[1:-2:2], strict=True):
            x = linear(x, weight, bias).relu()
        return linear(x, *plain[-2:]).tanh()

    def ours() -> Tensor:
        found = gradient(lambda: controller.with_jacobian(x)[1], stacked)
        return torch.cat([each.mT.flatten() for each in found])

    def peer() -> Tensor:
        found = gradient(partial(vmap(jacrev(network)), x[0]), plain)
        return torch.cat([each.flatten() for each in found])

    case = f"20 passes, forward and back, of {'-'.join(map(str, sizes))} on a batch of 256"
    return Contest(case, ours, peer, 1e-4, rounds=21)


def contests() -> Iterator[Contest]:
    yield contest((3, 64, 64, 1))  # the study's, on the pendulum
    yield contest((17, 64, 64, 6))
