"""A mass on a line, pushed by gusts: its Gymnasium environments and its classical controller."""

from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.vector.utils import batch_space
from scipy.linalg import solve_discrete_are

DT, FORCE, GUST = 0.1, 2.0, 0.05  # seconds; the acceleration at action 1; a gust's change of speed
STEPS = 60
A = np.array([[1, DT], [0, 1]])  # the state is (position, velocity)
B = FORCE * np.array([[DT**2 / 2], [DT]])
Q, R = np.diag([1.0, 0.1]), 0.1


def advance(state: Any, action: Any, gust: Any, like: Any = np.asarray) -> tuple[Any, Any]:
    """The next states and the costs. With `like=state.new_tensor`, it is differentiable."""
    after = state @ like(A.T) + action * like(B.T) + gust * like([0, GUST])
    return after, (after * after * like(Q.diagonal().copy())).sum(-1) + R * action[..., 0] ** 2


def _spaces() -> tuple[gym.spaces.Box, gym.spaces.Box]:
    return gym.spaces.Box(-100, 100, (2,), np.float64), gym.spaces.Box(-1, 1, (1,))


class DoubleIntegrators(gym.vector.VectorEnv):
    """Masses to bring to rest at 0. All episodes end together, and restart on the next step."""

    def __init__(self, num_envs: int) -> None:
        self.num_envs = num_envs
        self.metadata = {"autoreset_mode": gym.vector.AutoresetMode.NEXT_STEP}
        self.single_observation_space, self.single_action_space = _spaces()
        self.observation_space, self.action_space = (batch_space(s, num_envs) for s in _spaces())

    def reset(self, *, seed: Any = None, options: Any = None) -> tuple[np.ndarray, dict]:
        super().reset(seed=seed)
        self.state, self.time = self.np_random.uniform(-1, 1, (self.num_envs, 2)), 0
        return self.state.copy(), {}

    def step(self, actions: np.ndarray) -> tuple[Any, Any, Any, Any, dict]:
        never = np.zeros(self.num_envs, bool)
        if self.time == STEPS:
            return self.reset()[0], np.zeros(self.num_envs), never, never.copy(), {}
        gust = self.np_random.normal(size=(self.num_envs, 1))
        self.state, cost = advance(self.state, np.clip(actions, -1, 1), gust)
        self.time += 1
        return self.state.copy(), -cost, never, never | (self.time == STEPS), {}


class DoubleIntegrator(gym.Env):
    """One such mass. Observe its position and velocity, and choose a force from -1 to 1."""

    def __init__(self) -> None:
        self.observation_space, self.action_space = _spaces()
        self._masses = DoubleIntegrators(1)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[np.ndarray, dict]:
        super().reset(seed=seed)
        self._masses.np_random = self.np_random
        return self._masses.reset()[0][0], {}

    def step(self, action: np.ndarray) -> tuple[np.ndarray, float, bool, bool, dict]:
        state, reward, _, cut, _ = self._masses.step(np.asarray(action)[None])
        return state[0], float(reward[0]), False, bool(cut[0]), {}


def regulator(thrift: float = 1.0) -> np.ndarray:
    """The LQR gain K [1, 2], for the action -K s. `thrift` multiplies the cost of force."""
    cost = solve_discrete_are(A, B, Q, thrift * R)
    return np.linalg.solve(thrift * R + B.T @ cost @ B, B.T @ cost @ A)


class Lqg:
    """A Kalman filter, then LQR. It knows the dynamics, the noise and its own past actions."""

    def __init__(self, noise: float, thrift: float = 1.0) -> None:
        self.gain, self.noise = regulator(thrift), (noise**2 + 1e-12) * np.eye(2)
        self.mean, self.doubt = np.zeros(2), np.eye(2) / 3  # the law of the start

    def __call__(self, windows: np.ndarray) -> np.ndarray:
        """The next actions of one batch of episodes. Only the newest row is read."""
        trust = self.doubt @ np.linalg.inv(self.doubt + self.noise)
        estimate = self.mean + (windows[..., 0, :] - self.mean) @ trust.T
        action = (-estimate @ self.gain.T).clip(-1, 1)
        self.mean = estimate @ A.T + action @ B.T
        self.doubt = A @ (self.doubt - trust @ self.doubt) @ A.T + np.diag([0, GUST**2])
        return action
