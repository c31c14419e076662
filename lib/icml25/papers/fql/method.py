"""Flow Q-learning. Tensors are [model, example, ...], and a loss has a value for each model."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from icml25.nn.stacks import Draws
from icml25.papers.fql.networks import Config, Critics, Network, policy, target_of, velocity_field

Losses = dict[str, Tensor]  # training minimises their sum


class Batch(NamedTuple):
    """Transitions. `mask` is 0 where the task ended, and 1 elsewhere, even at a time limit."""

    s: Tensor
    a: Tensor
    reward: Tensor
    mask: Tensor
    s_next: Tensor
    a_next: Tensor  # only ReBRAC reads it


def flow_errors(velocity: Network, s: Tensor, a: Tensor, draws: Draws) -> Tensor:
    """Each example's flow-matching loss."""
    z, t = draws.normal(*a.shape[1:]), draws.uniform(a.shape[1], 1)
    x = (1 - t) * z + t * a  # a point on the line from noise to the action
    return (velocity(s, x, t) - (a - z)).square().mean(-1)


def integrate(velocity: Network, s: Tensor, z: Tensor, steps: int) -> Tensor:
    """The action that the flow carries z to, by Euler's method."""
    x = z
    for k in range(steps):
        x = x + velocity(s, x, torch.full_like(z[..., :1], k / steps)) / steps
    return x.clamp(-1, 1)


def bellman_loss(critic: Critics, batch: Batch, future: Tensor, config: Config) -> Tensor:
    """How far the critics are from the reward plus the discounted `future`."""
    target = batch.reward + config.discount * batch.mask * future.detach()
    return (critic(batch.s, batch.a) - target).square().mean((0, 2))


def pooled(q: Tensor, config: Config) -> Tensor:
    """One value from the two critics'."""
    return q.amin(0) if config.pessimistic else q.mean(0)


def q_loss(q: Tensor, config: Config) -> Tensor:
    """Minus the mean value. Dividing by its size makes α independent of the reward's units."""
    size = q.detach().abs().mean(1).clamp(min=1e-8) if config.normalise else 1
    return -q.mean(1) / size


class FlowQ(nn.Module):
    """A flow that clones the data, two critics, and a one-step policy that answers to both."""

    def __init__(self, config: Config, draws: Draws, alpha: Tensor) -> None:
        super().__init__()
        self.config, self.alpha = config, alpha
        self.flow = velocity_field(config, draws)
        self.onestep = policy(config, draws, config.actions)
        self.critic = Critics(config, draws)
        self.target_critic = target_of(self.critic)

    def act(self, s: Tensor, draws: Draws) -> Tensor:
        """One pass through one network."""
        z = draws.normal(s.shape[1], self.config.actions)
        return self.onestep(s, z).clamp(-1, 1)

    def losses(self, batch: Batch, draws: Draws) -> Losses:
        """The four terms of one update."""
        s, config = batch.s, self.config
        with torch.no_grad():
            future = self.target_critic(batch.s_next, self.act(batch.s_next, draws))
            z = draws.normal(*batch.a.shape[1:])
            cloned = integrate(self.flow, s, z, config.flow_steps)
        action = self.onestep(s, z)  # the same z
        value = self.critic(s, action.clamp(-1, 1), frozen=True).mean(0)
        return {
            "flow": flow_errors(self.flow, s, batch.a, draws).mean(1),
            "critic": bellman_loss(self.critic, batch, pooled(future, config), config),
            "distil": self.alpha * (action - cloned).square().mean((1, 2)),
            "q": q_loss(value, config),
        }
