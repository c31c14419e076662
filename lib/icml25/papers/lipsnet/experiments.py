"""The trials: tuning and training each actor, denoising, and the classical controller."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from icml25.harness import machine
from icml25.harness.sharing import shared
from icml25.harness.stacking import one_of_stack
from icml25.harness.trials import Outcome, Trial
from icml25.nn.stacks import Draws
from icml25.papers.lipsnet import actors, denoising, training
from icml25.papers.lipsnet.actors import LADDERS, MLP
from icml25.papers.lipsnet.integrator import Lqg
from icml25.papers.lipsnet.tasks import INTEGRATOR, TASKS, roll_out

TUNING_SEED = 1_000_000  # beyond any that is judged
SLACK = 1.2  # a tuned actor may cost this many times the MLP's cost
LEVELS = (0.0, 0.5, 1.0, 1.5, 2.0)  # of the noise in tests, as multiples of that in training
THRIFTS = (1, 3, 10, 30, 100, 300)


def trained(
    task: str, name: str, knobs: Sequence[Any], seeds: Sequence[int], noise: float, steps: int
) -> Any:
    """A stack of actors, one for each pair of `knobs` and `seeds`."""
    draws = Draws(seeds, machine.device())
    actor = actors.build(name, draws, len(TASKS[task].units), knobs)
    if task == INTEGRATOR:
        training.through_dynamics(actor, draws, noise, steps)
    else:
        training.by_td3(actor, draws, seeds, noise, steps)
    return actor


def slopes(actor: Any, windows: np.ndarray) -> np.ndarray:
    """The gradient of the one action in its window, at each of [model, example, time, feature]."""
    at = next(actor.parameters()).new_tensor(windows).requires_grad_()
    return torch.autograd.grad(actor.policy()(at).sum(), at)[0].cpu().numpy()


def _climb(task: str, name: str, noise: float, steps: int, episodes: int) -> Outcome:
    seeds = [TUNING_SEED] * len(LADDERS[name])
    actor = trained(task, name, LADDERS[name], seeds, noise, steps)
    met = roll_out(task, training.as_policy(actor), seeds, episodes, noise)
    return Outcome({}, {"returns": met.returns, "fluctuation": met.fluctuation})


def tuning(**settings: Any) -> Outcome:
    """The return and the fluctuation at each rung of an actor's ladder, on the tuning seed."""
    return shared(Trial(_climb, settings))


def choose(returns: np.ndarray, fluctuation: np.ndarray, plain_return: float) -> int:
    """The smoothest rung that costs little more than the MLP, or else the cheapest."""
    good = -returns <= SLACK * -plain_return
    return int(np.where(good, fluctuation, np.inf).argmin() if good.any() else returns.argmax())


def _judge(seeds: Sequence[int], task: str, name: str, noise: float, **sizes: int) -> Outcome:
    rung = 0
    if len(LADDERS[name]) > 1:
        own, plain = (tuning(task=task, name=n, noise=noise, **sizes).arrays for n in (name, MLP))
        rung = choose(own["returns"], own["fluctuation"], plain["returns"][0])
    actor = trained(task, name, [LADDERS[name][rung]] * len(seeds), seeds, noise, sizes["steps"])
    policy, levels = training.as_policy(actor), LEVELS if noise else (1.0,)
    sweep = [roll_out(task, policy, seeds, sizes["episodes"], level * noise) for level in levels]
    met = sweep[levels.index(1.0)]
    gradients = slopes(actor, np.concatenate(met.windows.swapaxes(0, 1), 1))
    constants = np.linalg.norm(gradients, axis=(2, 3))
    late = met.actions[:, :, met.actions.shape[2] // 2 :, 0]  # once the first swing is over
    found = {
        "rung": np.full(len(seeds), rung),
        "return": met.returns,
        "fluctuation": met.fluctuation,
        "largest slope": constants.max(1),
        "mean slope": constants.mean(1),
    }
    pictures = {
        "sweep": np.stack([np.c_[each.returns, each.fluctuation] for each in sweep], 1),
        "trace": met.actions[:, 0, :, 0],
        "power": np.mean(np.abs(np.fft.rfft(late, norm="ortho")) ** 2, 1),
        "response": gradients.mean(1),
    }
    if hasattr(actor, "filter"):
        pictures["H"] = actor.filter.H.detach().cpu().numpy()
    return Outcome({}, found | {key: x.astype(np.float32) for key, x in pictures.items()})


def actor(**settings: Any) -> Outcome:
    """One seed of an actor at its tuned rung, as training left it."""
    return one_of_stack(_judge, **settings)


def flailing(task: str, episodes: int, seed: int) -> Outcome:
    """The return of uniformly random actions."""
    rng = np.random.default_rng(seed)
    met = roll_out(task, lambda w: rng.uniform(-1, 1, (*w.shape[:2], 1)), [seed], episodes, 0)
    return Outcome({"return": met.returns[0]})


def classical(noise: float, episodes: int, seed: int) -> Outcome:
    """A Kalman filter and LQR on the double integrator, at several prices of force."""
    met = [roll_out(INTEGRATOR, Lqg(noise, t), [seed], episodes, noise) for t in THRIFTS]
    frontier = np.array([[each.returns[0], each.fluctuation[0]] for each in met])
    return Outcome(
        {"return": frontier[0, 0], "fluctuation": frontier[0, 1]}, {"frontier": frontier}
    )


def denoiser(source: str, noise: float, count: int, steps: int, seed: int) -> Outcome:
    """Each filter's error on windows apart from those that it was fitted to."""
    fitted, held = (
        denoising.alike(count, noise, 2 * seed + i)
        if source == denoising.ALIKE
        else denoising.from_task(source, count, noise, 2 * seed + i)
        for i in range(2)
    )
    taps = {
        "best": denoising.best_taps(*fitted),
        "learned": denoising.learned_taps(fitted, seed, True, steps),
        "time only": denoising.learned_taps(fitted, seed, False, steps),
    }
    taps["none"] = np.eye(*taps["best"].shape)
    return Outcome({name: denoising.error(each, *held) for name, each in taps.items()})
