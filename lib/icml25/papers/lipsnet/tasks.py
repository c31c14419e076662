"""The two tasks as an actor meets them: through a window of noisy observations."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import gymnasium as gym
import numpy as np

from icml25.papers.lipsnet import integrator

INTEGRATOR, PENDULUM = "double integrator", "pendulum"
WINDOW = 8
Policy = Callable[[np.ndarray], np.ndarray]  # [model, episode, time, feature] to actions in ±1


@dataclass(frozen=True)
class Task:
    """Observations are divided by `units` before noise is added. Actions are scaled by `force`."""

    many: Callable[[int], gym.vector.VectorEnv]
    units: tuple[float, ...]
    force: float
    steps: int


TASKS = {
    INTEGRATOR: Task(integrator.DoubleIntegrators, (1, 1), 1, integrator.STEPS),
    PENDULUM: Task(
        partial(gym.make_vec, "Pendulum-v1", vectorization_mode="sync"), (1, 1, 4), 2, 200
    ),
}


class Rig:
    """`count` episodes side by side for each seed. Arrays are [model, episode, ...]."""

    def __init__(self, task: str, seeds: Sequence[int], count: int, noise: float, use: int) -> None:
        """`use` keeps the starts and the noise of training apart from those of testing."""
        self.task, self.noise = TASKS[task], noise
        self.envs = [self.task.many(count) for _ in seeds]
        self.rngs = [np.random.default_rng([use, seed]) for seed in seeds]

    def reset(self) -> np.ndarray:
        """New episodes. A window starts as copies of the first observation."""
        pairs = zip(self.envs, self.rngs, strict=True)
        first = np.stack([env.reset(seed=int(rng.integers(2**31)))[0] for env, rng in pairs])
        self.windows = np.repeat(self._sense(first), WINDOW, 2)
        return self.windows

    def step(self, actions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The next windows and the rewards. Neither task ends before its time limit."""
        steps = [e.step(self.task.force * a)[:2] for e, a in zip(self.envs, actions, strict=True)]
        after, rewards = map(np.stack, zip(*steps, strict=True))
        self.windows = np.concatenate([self._sense(after), self.windows[:, :, :-1]], 2)
        return self.windows, rewards

    def _sense(self, observations: np.ndarray) -> np.ndarray:
        self.truth = observations / self.task.units
        noise = np.stack([rng.normal(size=observations.shape[1:]) for rng in self.rngs])
        return (self.truth + self.noise * noise).astype(np.float32)[:, :, None]


class Episodes(NamedTuple):
    """Each is [model, episode, step, ...]. `truths` are what the newest rows would be unharmed."""

    windows: np.ndarray
    truths: np.ndarray
    actions: np.ndarray
    rewards: np.ndarray

    @property
    def returns(self) -> np.ndarray:
        """Each model's mean return."""
        return self.rewards.sum(2).mean(1)

    @property
    def fluctuation(self) -> np.ndarray:
        """Each model's mean of ‖a_t − a_(t−1)‖."""
        return np.linalg.norm(np.diff(self.actions, axis=2), axis=-1).mean((1, 2))


def roll_out(
    task: str, policy: Policy, seeds: Sequence[int], episodes: int, noise: float
) -> Episodes:
    """Test episodes. A seed gives every policy the same starts, gusts and draws of noise."""
    rig = Rig(task, seeds, episodes, noise, use=1)
    windows, steps = rig.reset(), []
    for _ in range(rig.task.steps):
        truths, actions = rig.truth, policy(windows)
        after, rewards = rig.step(actions)
        steps.append((windows, truths, actions, rewards))
        windows = after
    return Episodes(*(np.stack(column, 2) for column in zip(*steps, strict=True)))
