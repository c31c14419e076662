"""Logs of mixed quality from Gymnasium's Pendulum, whose torque runs from -2 to 2."""

import gymnasium as gym
import numpy as np

from icml25.papers.fql.training import KEYS, Data

STEPS = 200  # of an episode


def pendulums(count: int) -> gym.vector.VectorEnv:
    """`count` copies of Pendulum-v1."""
    return gym.make_vec("Pendulum-v1", count, vectorization_mode="sync")


def expert(observations: np.ndarray) -> np.ndarray:
    """Pump in the energy of standing upright, and balance when near the top."""
    cos, sin, speed = observations.T
    lacking = 15 * (1 - cos) - speed**2 / 2
    swing = np.where(speed < 0, -1, 1) * lacking
    return np.where(cos > 0.9, -10 * np.arctan2(sin, cos) - 2 * speed, swing).clip(-2, 2)[:, None]


def logs(size: int, seed: int) -> Data:
    """Episodes of four noisy operators in turn: an expert, a spinner, a braker and a dawdler."""
    rng, count = np.random.default_rng(seed), -(-size // STEPS)
    envs, operator = pendulums(count), np.arange(count)[:, None] % 4

    def script(observations: np.ndarray) -> np.ndarray:
        along = 1.5 * np.sign(observations[:, 2:])
        wishes = np.choose(operator, [expert(observations), along, -along, 0 * along])
        return (wishes + rng.normal(0, 0.3, wishes.shape)).clip(-2, 2)

    now, steps = envs.reset(seed=int(rng.integers(2**30)))[0], []
    actions = script(now)
    for _ in range(STEPS):
        after, rewards, ended, _, _ = envs.step(actions)
        steps.append((now, actions, rewards, 1.0 - ended, after, later := script(after)))
        now, actions = after, later
    columns = (np.concatenate(np.stack(x, 1))[:size] for x in zip(*steps, strict=True))
    return dict(zip(KEYS, columns, strict=True))
