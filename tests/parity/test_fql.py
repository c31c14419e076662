import numpy as np
import torch

from icml25.nn.stacks import Draws
from icml25.papers.fql import baselines, method
from icml25.papers.fql.networks import Config
from icml25.papers.fql.training import KEYS, Learner
from parity_cases import check, each_case

FIELDS = {
    "flow_steps": "flow_steps",
    "discount": "discount",
    "normalize_q_loss": "normalise",
    "lr": "rate",
    "tau": "target_rate",
}


def stack(values):
    return torch.tensor(values, dtype=torch.float32)[None]


class Replay:
    """Hands out the case's noise in place of fresh draws."""

    def __init__(self, *arrays):
        self.arrays = [stack(array) for array in arrays]

    def normal(self, *shape):
        return self.arrays.pop(0).reshape(1, *shape)

    uniform = normal


def views(module, of=lambda p: p.detach()):
    """A module's weights, or their gradients, in the layout of the cases."""

    def layers(network, i):
        found = [{"W": of(x.weight)[i], "b": of(x.bias)[i, 0]} for x in network.layers]
        for layer, scale, shift in zip(found, network.scales, network.shifts, strict=False):
            layer |= {"ln_scale": of(scale)[i, 0], "ln_bias": of(shift)[i, 0]}
        return [{name: value.numpy() for name, value in layer.items()} for layer in found]

    if hasattr(module, "both"):
        return [layers(module.both, i) for i in range(2)]
    return layers(module, 0)


def fill(ours, theirs):
    if isinstance(ours, np.ndarray):
        ours[...] = theirs
        return
    assert len(ours) == len(theirs)
    for key in ours if isinstance(ours, dict) else range(len(ours)):
        fill(ours[key], theirs[key])


def build(kind, weights, s, config=None, alpha=0.0):
    config = config or {}
    first = weights.get("flow") or weights["actor"]
    *hidden, actions = (len(layer["b"]) for layer in first)
    options = {ours: config[theirs] for theirs, ours in FIELDS.items() if theirs in config}
    pessimistic = config.get("q_agg") == "min"
    sizes = Config(len(s[0]), actions, tuple(hidden), pessimistic=pessimistic, **options)
    agent = kind(sizes, Draws([0]), torch.tensor([config.get("alpha", alpha)]))
    for name, network in weights.items():
        fill(views(getattr(agent, name)), network)
    return agent


def as_batch(batch):
    return method.Batch(*(stack(batch.get(key, batch["actions"])) for key in KEYS))


def networks(weights, s, a, z, t):
    agent = build(method.FlowQ, weights, s).requires_grad_(False)
    s, a, z, t = map(stack, (s, a, z, t))
    return {
        "q": agent.critic(s, a)[:, 0],
        "velocity": agent.flow(s, z, t)[0],
        "onestep": agent.onestep(s, z)[0],
    }


def euler(weights, s, z, flow_steps):
    flow = build(method.FlowQ, weights, s).flow.requires_grad_(False)
    return {"actions": method.integrate(flow, stack(s), stack(z), flow_steps)[0]}


def replay(noise):
    return Replay(*(noise[name] for name in ("z_next", "z", "x0", "t")))


def fql_loss(weights, batch, noise, config):
    agent = build(method.FlowQ, weights, batch["observations"], config)
    losses = agent.losses(as_batch(batch), replay(noise))
    (total := sum(losses.values())).backward()
    return {
        "actor_loss": (total - losses["critic"]).item(),
        "bc_flow_loss": losses["flow"].item(),
        "distill_loss": losses["distil"].item() / config["alpha"],
        "q_loss": losses["q"].item(),
        "critic_loss": losses["critic"].item(),
        "total_loss": total.item(),
        "gradients": {
            name: views(getattr(agent, name), lambda p: p.grad)
            for name in ("flow", "onestep", "critic")
        },
    }


def fql_update(weights, batch, noise, config):
    agent = build(method.FlowQ, weights, batch["observations"], config)
    Learner(agent, None, replay(noise)).update(as_batch(batch))
    return {"weights": {name: views(getattr(agent, name)) for name in weights}}


def iql_loss(weights, batch, config):
    agent = build(baselines.IQL, weights, batch["observations"], config)
    agent.expectile = config["expectile"]
    losses = agent.losses(as_batch(batch), Replay())
    return {f"{name}_loss": value.item() for name, value in losses.items()}


def rebrac_loss(weights, batch, eps, config):
    agent = build(baselines.ReBRAC, weights, batch["observations"], config, config["alpha_actor"])
    agent.critic_alpha = config["alpha_critic"]
    agent.noise, agent.noise_limit = config["actor_noise"], config["actor_noise_clip"]
    losses = agent.losses(as_batch(batch), Replay(eps))
    names = {"actor_loss": "q", "bc_loss": "clone", "critic_loss": "critic"}
    return {theirs: losses[ours].item() for theirs, ours in names.items()}


def ifql_action(weights, s, z, config):
    agent = build(baselines.IFQL, weights, s, config, config["num_samples"])
    return {"actions": agent.act(stack(s), Replay(z))[0].detach()}


RUNNERS = {
    "networks": networks,
    "euler": euler,
    "fql_loss_mean": fql_loss,
    "fql_loss_min": fql_loss,
    "fql_update": fql_update,
    "iql_loss": iql_loss,
    "rebrac_loss": rebrac_loss,
    "ifql_action": ifql_action,
}


@each_case("fql")
def test_case(case):
    check(case, RUNNERS)
