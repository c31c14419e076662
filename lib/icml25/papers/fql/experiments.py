"""The trials: tuning and training each agent, fine-tuning, and the bandit."""

import copy
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch.utils.flop_counter import FlopCounterMode

from icml25.harness import machine
from icml25.harness.sharing import shared
from icml25.harness.stacking import one_of_stack
from icml25.harness.trials import Outcome, Trial
from icml25.nn.stacks import Draws
from icml25.papers.fql import bandit, baselines
from icml25.papers.fql.method import FlowQ
from icml25.papers.fql.networks import Config
from icml25.papers.fql.tasks import MAZE, TASKS, Episodes, roll_out, scores
from icml25.papers.fql.training import Data, Learner, Units

FQL, FLOW, GAUSSIAN = "FQL", "Flow cloning", "Gaussian cloning"
# Each agent, and the values of its `alpha` that tuning tries.
AGENTS: dict[str, tuple[type, tuple[float, ...]]] = {
    FQL: (FlowQ, (0.01, 0.03, 0.1, 0.3, 1)),
    "FBRAC": (baselines.FBRAC, (0.003, 0.01, 0.03, 0.1, 0.3)),
    "IFQL": (baselines.IFQL, (2, 4, 8, 16, 32)),
    "FAWAC": (baselines.FAWAC, (0.3, 1, 3, 10, 30)),
    "ReBRAC": (baselines.ReBRAC, (0.003, 0.01, 0.03, 0.1, 0.3)),
    "IQL": (baselines.IQL, (0.3, 1, 3, 10, 30)),
    FLOW: (baselines.FlowCloning, (0,)),
    GAUSSIAN: (baselines.GaussianCloning, (0,)),
}
NETWORKS: dict[str, dict[str, Any]] = {  # what each changes in `Config`
    "small": {},
    "paper": {"hidden": (512,) * 4, "batch": 256, "rate": 3e-4, "target_rate": 0.005},
}
TUNING_SEED = 1_000_000  # beyond any that is judged
SCARCE = 20  # fine-tuning starts from one part in this many of the data
BANDIT_SAMPLES = 500


def fitted(
    kind: type,
    alphas: Sequence[float],
    sets: Sequence[Data],
    draws: Draws,
    steps: int,
    limit: float = 1,
    networks: str = "small",
) -> Learner:
    """A stack of agents, each trained with its own `alpha` on its own data set."""
    sizes = sets[0]["observations"].shape[1], sets[0]["actions"].shape[1]
    config = Config(*sizes, **NETWORKS[networks])
    agent = kind(config, draws, torch.tensor(alphas, dtype=torch.float32, device=draws.device))
    learner = Learner(agent, Units.of(sets, -limit, limit), draws)
    learner.offline(sets, steps)
    return learner


def _trained(
    task: str,
    name: str,
    alphas: Sequence[float],
    seeds: Sequence[int],
    size: int,
    steps: int,
    networks: str = "small",
) -> Learner:
    sets, draws = [TASKS[task].data(size, s) for s in seeds], Draws(seeds, machine.device())
    return fitted(AGENTS[name][0], alphas, sets, draws, steps, TASKS[task].limit, networks)


def _test(learner: Learner, task: str, seeds: Sequence[int], episodes: int) -> Episodes:
    draws = Draws([seed + 2**31 for seed in seeds], learner.draws.device)
    return roll_out(task, lambda seen: learner.act(seen, draws), seeds, episodes)


def _climb(task: str, name: str, episodes: int, **sizes: Any) -> Outcome:
    alphas = AGENTS[name][1]
    seeds = [TUNING_SEED] * len(alphas)
    met = _test(_trained(task, name, alphas, seeds, **sizes), task, seeds, episodes)
    found = scores(task, met.returns, seeds)
    return Outcome({"alpha": alphas[found.argmax()]}, {"scores": found})


def tuning(**settings: Any) -> Outcome:
    """The score at each `alpha` on the tuning seed, and the best of them."""
    return shared(Trial(_climb, settings))


def _tuned(task: str, name: str, **sizes: Any) -> float:
    alphas = AGENTS[name][1]
    return tuning(task=task, name=name, **sizes).metrics["alpha"] if alphas[1:] else alphas[0]


def _judge(seeds: Sequence[int], task: str, name: str, episodes: int, **sizes: Any) -> Outcome:
    alphas = [_tuned(task, name, episodes=episodes, **sizes)] * len(seeds)
    met = _test(_trained(task, name, alphas, seeds, **sizes), task, seeds, episodes)
    found = {
        "alpha": np.array(alphas),
        "return": met.returns.mean(1),
        "score": scores(task, met.returns, seeds),
        "success": 100 * met.ended.mean(1),
    }
    routes = {"routes": met.routes[:, :6].astype(np.float16)} if task == MAZE else {}
    return Outcome({}, found | routes)


def agent(**settings: Any) -> Outcome:
    """One seed of an agent at its tuned `alpha`, at the last checkpoint."""
    return one_of_stack(_judge, **settings)


def _go_on(seeds: Sequence[int], task: str, episodes: int, **sizes: Any) -> Outcome:
    alphas = [_tuned(task, FQL, episodes=episodes, **sizes)] * len(seeds)
    size, steps = sizes["size"] // SCARCE, -(-sizes["steps"] // 2)
    sets = [TASKS[task].data(size, seed) for seed in seeds]
    before = _trained(task, FQL, alphas, seeds, **sizes | {"size": size, "steps": steps})
    offline, online = copy.deepcopy(before), copy.deepcopy(before)
    offline.offline(sets, steps)
    online.online(sets, [TASKS[task].one() for _ in seeds], steps, seeds)
    stages = {"before": before, "offline": offline, "online": online}
    returns = {stage: _test(each, task, seeds, episodes).returns for stage, each in stages.items()}
    return Outcome({}, {stage: scores(task, each, seeds) for stage, each in returns.items()})


def fine_tuning(**settings: Any) -> Outcome:
    """FQL's score on scarce data, and after as many steps again, offline or online."""
    return one_of_stack(_go_on, **settings)


def _play(seeds: Sequence[int], alpha: float | None, steps: int) -> Outcome:
    sets, draws = [bandit.data(2000, seed) for seed in seeds], Draws(seeds, machine.device())
    kind, weight = (bandit.Distilled, 1.0) if alpha is None else (FlowQ, alpha)
    outputs, cloned = bandit.coupled(
        fitted(kind, [weight] * len(seeds), sets, draws, steps).agent, draws, BANDIT_SAMPLES
    )
    actions = outputs.clip(-1, 1)
    found = {
        "loss": np.mean((outputs - cloned) ** 2, (1, 2)),
        "transport": np.array(list(map(bandit.transport_cost, actions, cloned))),
        "reward": bandit.reward(actions).mean(1),
        "rarest mode": 100 * bandit.mode_shares(actions).min(1),
    }
    return Outcome({}, found)


def one_step(**settings: Any) -> Outcome:
    """One seed of FQL on the bandit. With `alpha=None` it has no Q term."""
    return one_of_stack(_play, **settings)


def operations() -> Outcome:
    """The operations in the matrix products of one action in the maze. IFQL draws 32 samples."""
    counts = {}
    for name in (FQL, FLOW, "IFQL", "ReBRAC"):
        policy = AGENTS[name][0](Config(2, 2), Draws([0]), torch.tensor([32.0]))
        with FlopCounterMode(display=False) as counter:
            policy.act(torch.zeros(1, 1, 2), Draws([0]))
        counts[name] = counter.get_total_flops()
    return Outcome(counts)
