"""The tasks of the study, and roll-outs on them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, partial
from typing import NamedTuple

import gymnasium as gym
import numpy as np

from icml25.papers.fql import maze, pendulum
from icml25.papers.fql.training import Data

Policy = Callable[[np.ndarray], np.ndarray]  # [model, episode, feature] to [model, episode, action]
MAZE, PENDULUM, ONE_PEAK = "maze", "pendulum", "maze with one peak"


@dataclass(frozen=True)
class Task:
    """An environment, alone and in bulk; its data by size and seed; and a scripted expert."""

    one: Callable[[], gym.Env]
    many: Callable[[int], gym.vector.VectorEnv]
    data: Callable[[int, int], Data]
    expert: Callable[[np.ndarray], np.ndarray]
    limit: float  # of each action, either way


TASKS = {
    MAZE: Task(maze.PointMaze, maze.PointMazes, cache(maze.errands), maze.expert, 1),
    ONE_PEAK: Task(maze.PointMaze, maze.PointMazes, cache(maze.drift), maze.expert, 1),
    PENDULUM: Task(
        partial(gym.make, "Pendulum-v1"),
        pendulum.pendulums,
        cache(pendulum.logs),
        pendulum.expert,
        2,
    ),
}


class Episodes(NamedTuple):
    """Each is [model, episode, ...]. A route stands still once its episode is over."""

    returns: np.ndarray
    ended: np.ndarray  # and was not cut off by the time limit
    routes: np.ndarray


def roll_out(task: str, policy: Policy, seeds: Sequence[int], episodes: int) -> Episodes:
    """Run each model from the starts that its seed fixes. No data set or training uses those."""
    envs = [TASKS[task].many(episodes) for _ in seeds]
    starts = (env.reset(seed=2**31 + 10_000 * s)[0] for env, s in zip(envs, seeds, strict=True))
    route = [np.stack(list(starts))]
    returns, going = np.zeros((len(seeds), episodes)), np.ones((len(seeds), episodes), bool)
    finished = ~going
    while going.any():
        steps = [env.step(a)[:4] for env, a in zip(envs, policy(route[-1]), strict=True)]
        after, rewards, ended, cut = map(np.stack, zip(*steps, strict=True))
        route.append(np.where(going[..., None], after, route[-1]))
        returns += going * rewards
        finished, going = finished | (going & ended), going & ~ended & ~cut
    return Episodes(returns, finished, np.stack(route, 2))


@cache
def yardstick(task: str, seed: int, episodes: int) -> tuple[float, float]:
    """The mean returns of random actions and of the expert, from a seed's starts."""
    rng, known = np.random.default_rng(seed), TASKS[task]

    def expert(observations: np.ndarray) -> np.ndarray:
        return known.expert(observations[0])[None]

    def random(observations: np.ndarray) -> np.ndarray:
        return rng.uniform(-known.limit, known.limit, expert(observations).shape)

    low, high = (roll_out(task, p, [seed], episodes).returns.mean() for p in (random, expert))
    return float(low), float(high)


def scores(task: str, returns: np.ndarray, seeds: Sequence[int]) -> np.ndarray:
    """Each model's mean return, on a scale from 0 for random actions to 100 for the expert."""
    low, high = np.array([yardstick(task, seed, returns.shape[1]) for seed in seeds]).T
    return 100 * (returns.mean(1) - low) / (high - low)
