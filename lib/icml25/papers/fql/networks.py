"""The networks that every agent is made of. Tensors are [model, example, ...]."""

import copy
import math
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, TypeVar

import torch
from torch import Tensor, nn
from torch.nn import functional

from icml25.nn.stacks import Draws, Linear

SLOPE = 2 * math.sqrt(2 / math.pi)
CUBIC = 0.044715 * SLOPE
Module = TypeVar("Module", bound=nn.Module)


@dataclass(frozen=True)
class Config:
    """The sizes and constants that the agents share."""

    observations: int
    actions: int
    hidden: tuple[int, ...] = (64, 64)
    discount: float = 0.99
    flow_steps: int = 10
    pessimistic: bool = False  # whether targets take the critics' minimum, and not their mean
    normalise: bool = True  # whether the Q term is divided by its mean size
    batch: int = 128
    rate: float = 2e-3
    target_rate: float = 0.02


class Gelu(torch.autograd.Function):
    """GELU in its tanh form. Written with a sigmoid, it is faster on a CPU than PyTorch's."""

    @staticmethod
    def forward(ctx: Any, x: Tensor) -> Tensor:
        gate = (x * x).mul_(CUBIC).add_(SLOPE).mul_(x).sigmoid_()
        ctx.save_for_backward(x, gate)
        return x * gate

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> Tensor:
        x, gate = ctx.saved_tensors
        inner = (x * x).mul_(3 * CUBIC).add_(SLOPE).mul_(x)
        return torch.ops.aten.sigmoid_backward(inner, gate).add_(gate).mul_(gradients[0])


class Network(nn.Module):
    """An MLP on its inputs, joined. With `norm`, each hidden layer ends in layer normalisation."""

    def __init__(
        self, draws: Draws, sizes: tuple[int, ...], norm: bool = False, copies: int = 1
    ) -> None:
        super().__init__()
        self.layers = nn.ModuleList(Linear(draws, *pair, copies) for pair in pairwise(sizes))
        # With few inputs, Glorot's start is nearly linear, and all its bends pass through zero.
        first = self.layers[0]
        first.get_parameter("weight").data.mul_((1 + sizes[1] / sizes[0]) ** 0.5)
        bends = [2 * draws.uniform(1, sizes[1]) - 1 for _ in range(copies)]
        first.get_parameter("bias").data.copy_(torch.cat(bends))
        shapes = [(copies * len(draws), 1, size) for size in sizes[1:-1] if norm]
        self.scales = nn.ParameterList(torch.ones(s, device=draws.device) for s in shapes)
        self.shifts = nn.ParameterList(torch.zeros(s, device=draws.device) for s in shapes)

    def forward(self, *inputs: Tensor, frozen: bool = False) -> Tensor:
        x = torch.cat(inputs, -1)
        *hidden, last = self.layers
        for i, layer in enumerate(hidden):
            x = Gelu.apply(layer(x, frozen))
            if self.scales:
                scale, shift = (
                    p[i].detach() if frozen else p[i] for p in (self.scales, self.shifts)
                )
                x = torch.addcmul(shift, functional.layer_norm(x, x.shape[-1:], eps=1e-6), scale)
        return last(x, frozen)


class Critics(nn.Module):
    """Two estimates of Q(s, a) for each model, in one stack."""

    def __init__(self, config: Config, draws: Draws) -> None:
        super().__init__()
        sizes = (config.observations + config.actions, *config.hidden, 1)
        self.both = Network(draws, sizes, norm=True, copies=2)

    def forward(self, s: Tensor, a: Tensor, frozen: bool = False) -> Tensor:
        """[critic, model, example]."""
        q = self.both(torch.cat([s, a], -1).repeat(2, 1, 1), frozen=frozen)
        return q.reshape(2, *s.shape[:2])


def policy(config: Config, draws: Draws, extra: int = 0) -> Network:
    """A network from a state and `extra` more numbers to an action."""
    return Network(draws, (config.observations + extra, *config.hidden, config.actions))


def velocity_field(config: Config, draws: Draws) -> Network:
    """A network v(s, x, t)."""
    return policy(config, draws, config.actions + 1)


def state_value(config: Config, draws: Draws) -> Network:
    """A network V(s)."""
    return Network(draws, (config.observations, *config.hidden, 1), norm=True)


def target_of(network: Module) -> Module:
    """A copy that no gradient trains. An agent's `target_NAME` slowly follows its `NAME`."""
    return copy.deepcopy(network).requires_grad_(False)
