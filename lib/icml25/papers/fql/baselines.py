"""The rivals of flow Q-learning, on the same networks. Each has one number to tune, `alpha`."""

import math

import torch
from torch import Tensor, nn

from icml25.nn.stacks import Draws
from icml25.papers.fql.method import (
    Batch,
    Losses,
    bellman_loss,
    flow_errors,
    integrate,
    pooled,
    q_loss,
)
from icml25.papers.fql.networks import (
    Config,
    Critics,
    policy,
    state_value,
    target_of,
    velocity_field,
)

MAX_WEIGHT = 100.0


def gaussian_errors(mean: Tensor, a: Tensor) -> Tensor:
    """Minus the log-density of `a` under a normal law of variance 1."""
    return ((a - mean).square() + math.log(2 * math.pi)).sum(-1) / 2


def advantage_weights(advantage: Tensor, alpha: Tensor) -> Tensor:
    """exp(α × advantage), capped."""
    return (alpha[:, None] * advantage.detach()).exp().clamp(max=MAX_WEIGHT)


class GaussianCloning(nn.Module):
    """Regression on the data's actions. It acts by the mean."""

    def __init__(self, config: Config, draws: Draws, alpha: Tensor) -> None:
        super().__init__()
        self.config, self.alpha, self.actor = config, alpha, policy(config, draws)

    def act(self, s: Tensor, draws: Draws) -> Tensor:
        return self.actor(s).clamp(-1, 1)

    def losses(self, batch: Batch, draws: Draws) -> Losses:
        return {"actor": gaussian_errors(self.actor(batch.s), batch.a).mean(1)}


class FlowCloning(nn.Module):
    """Flow matching on the data's actions."""

    def __init__(self, config: Config, draws: Draws, alpha: Tensor) -> None:
        super().__init__()
        self.config, self.alpha, self.flow = config, alpha, velocity_field(config, draws)

    def act(self, s: Tensor, draws: Draws) -> Tensor:
        z = draws.normal(s.shape[1], self.config.actions)
        return integrate(self.flow, s, z, self.config.flow_steps)

    def losses(self, batch: Batch, draws: Draws) -> Losses:
        return {"flow": flow_errors(self.flow, batch.s, batch.a, draws).mean(1)}


def expectile_loss(gap: Tensor, expectile: float) -> Tensor:
    """A squared error that weighs gaps above zero by `expectile`, and the rest by 1 minus that."""
    return (torch.where(gap >= 0, expectile, 1 - expectile) * gap.square()).mean(1)


def implicit_losses(agent: "IQL | IFQL", batch: Batch) -> tuple[Losses, Tensor]:
    """IQL's critics, which never ask about an action outside the data. Also V(s)."""
    value = agent.value(batch.s)[..., 0]
    with torch.no_grad():
        future = agent.value(batch.s_next)[..., 0]
        q = agent.target_critic(batch.s, batch.a).amin(0)
    critic = 2 * bellman_loss(agent.critic, batch, future, agent.config)  # the two errors' sum
    return {"value": expectile_loss(q - value, agent.expectile), "critic": critic}, value


class IQL(GaussianCloning):
    """Implicit Q-learning: Gaussian cloning, weighted by advantage. `alpha` sharpens that."""

    expectile = 0.9

    def __init__(self, config: Config, draws: Draws, alpha: Tensor) -> None:
        super().__init__(config, draws, alpha)
        self.critic, self.value = Critics(config, draws), state_value(config, draws)
        self.target_critic = target_of(self.critic)

    def losses(self, batch: Batch, draws: Draws) -> Losses:
        losses, value = implicit_losses(self, batch)
        q = self.critic(batch.s, batch.a, frozen=True).amin(0)
        errors = gaussian_errors(self.actor(batch.s), batch.a)
        return losses | {"actor": (advantage_weights(q - value, self.alpha) * errors).mean(1)}


class ReBRAC(nn.Module):
    """TD3, with the distance to the data's action charged to the actor, at `alpha`, and to Q."""

    critic_alpha, noise, noise_limit = 0.01, 0.2, 0.5

    def __init__(self, config: Config, draws: Draws, alpha: Tensor) -> None:
        super().__init__()
        self.config, self.alpha = config, alpha
        self.actor, self.critic = policy(config, draws), Critics(config, draws)
        self.target_actor, self.target_critic = target_of(self.actor), target_of(self.critic)

    def act(self, s: Tensor, draws: Draws) -> Tensor:
        return self.actor(s).tanh()

    def losses(self, batch: Batch, draws: Draws) -> Losses:
        jitter = self.noise * draws.normal(*batch.a.shape[1:])
        jitter = jitter.clamp(-self.noise_limit, self.noise_limit)
        a_next = (self.target_actor(batch.s_next).tanh() + jitter).clamp(-1, 1)
        future = self.target_critic(batch.s_next, a_next).amin(0)
        future = future - self.critic_alpha * (a_next - batch.a_next).square().sum(-1)
        action = self.act(batch.s, draws)
        return {
            "critic": bellman_loss(self.critic, batch, future, self.config),
            "clone": self.alpha * (action - batch.a).square().sum(-1).mean(1),
            "q": q_loss(self.critic(batch.s, action, frozen=True).amin(0), self.config),
        }


class FBRAC(FlowCloning):
    """A flow that also climbs Q, by gradients through its Euler steps. `alpha` weighs cloning."""

    def __init__(self, config: Config, draws: Draws, alpha: Tensor) -> None:
        super().__init__(config, draws, alpha)
        self.critic = Critics(config, draws)
        self.target_critic = target_of(self.critic)

    def losses(self, batch: Batch, draws: Draws) -> Losses:
        value = self.critic(batch.s, self.act(batch.s, draws), frozen=True).mean(0)
        return {
            "flow": self.alpha * flow_errors(self.flow, batch.s, batch.a, draws).mean(1),
            "critic": on_policy_loss(self, batch, draws),
            "q": q_loss(value, self.config),
        }


class FAWAC(FlowCloning):
    """Flow matching, weighted by advantage. `alpha` sharpens the weights."""

    def __init__(self, config: Config, draws: Draws, alpha: Tensor) -> None:
        super().__init__(config, draws, alpha)
        self.critic, self.value = Critics(config, draws), state_value(config, draws)
        self.target_critic = target_of(self.critic)

    def losses(self, batch: Batch, draws: Draws) -> Losses:
        q = self.critic(batch.s, batch.a, frozen=True).mean(0)
        advantage = q - self.value(batch.s)[..., 0]
        errors = flow_errors(self.flow, batch.s, batch.a, draws)
        return {
            "flow": (advantage_weights(advantage, self.alpha) * errors).mean(1),
            "critic": on_policy_loss(self, batch, draws),
            "value": advantage.square().mean(1),
        }


def on_policy_loss(agent: FBRAC | FAWAC, batch: Batch, draws: Draws) -> Tensor:
    """The critics' loss, with the next action drawn from the agent's flow."""
    with torch.no_grad():
        future = agent.target_critic(batch.s_next, agent.act(batch.s_next, draws))
    return bellman_loss(agent.critic, batch, pooled(future, agent.config), agent.config)


class IFQL(FlowCloning):
    """Flow cloning and IQL's critics. It acts by the best of `alpha` samples."""

    expectile = IQL.expectile

    def __init__(self, config: Config, draws: Draws, alpha: Tensor) -> None:
        super().__init__(config, draws, alpha)
        self.critic, self.value = Critics(config, draws), state_value(config, draws)
        self.target_critic = target_of(self.critic)

    def act(self, s: Tensor, draws: Draws) -> Tensor:
        most = int(self.alpha.max())
        repeated = s.repeat_interleave(most, 1)
        tries = super().act(repeated, draws)
        q = self.critic(repeated, tries).amin(0).unflatten(1, (-1, most))
        spare = torch.arange(most, device=s.device) >= self.alpha[:, None, None]
        best = q.masked_fill(spare, -math.inf).argmax(2)[..., None, None]
        return tries.unflatten(1, (-1, most)).take_along_dim(best, 2)[:, :, 0]

    def losses(self, batch: Batch, draws: Draws) -> Losses:
        return super().losses(batch, draws) | implicit_losses(self, batch)[0]
