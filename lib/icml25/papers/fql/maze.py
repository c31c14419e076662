"""A point in a maze of four rooms, as Gymnasium environments, and trips through it."""

from functools import cache
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.vector.utils import batch_space
from scipy.sparse.csgraph import shortest_path

from icml25.papers.fql.training import KEYS, Data

PLAN = (
    "#########",
    "#S..#...#",
    "#.#...#.#",
    "#...#...#",
    "##.###.##",
    "#...#...#",
    "#.#...#.#",
    "#...#..G#",
    "#########",
)
SIGNS = np.array([list(row) for row in PLAN]).T  # [x, y]
WALLS, CELLS = SIGNS == "#", np.argwhere(SIGNS != "#")
START, GOAL = (np.argwhere(SIGNS == sign)[0] for sign in "SG")
MOVES = np.array([(1, 0), (0, 1), (-1, 0), (0, -1)])
STRIDE, TIME_LIMIT = 0.6, 150  # cells a step along each axis, and steps
LONGEST_TRIP = 6  # cells; the goal is 12 from the start


def move(places: np.ndarray, actions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The next places [point, 2], and which are in the goal's cell. A point slides along walls."""
    places = places.astype(np.float32)
    for axis in range(2):
        tried = places.copy()
        tried[:, axis] += STRIDE * actions[:, axis].clip(-1, 1)
        free = ~WALLS[tuple(tried.astype(int).T)]
        places[free] = tried[free]
    return places, (places.astype(int) == GOAL).all(1)


def _within(cells: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    return (cells + rng.uniform(0.1, 0.9, cells.shape)).astype(np.float32)


def _spaces() -> tuple[gym.spaces.Box, gym.spaces.Box]:
    return gym.spaces.Box(0, len(PLAN), (2,)), gym.spaces.Box(-1, 1, (2,))


class PointMaze(gym.Env):
    """Observe (x, y) and choose a velocity. Each step costs 1, until the goal or the time limit."""

    def __init__(self) -> None:
        self.observation_space, self.action_space = _spaces()

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[np.ndarray, dict]:
        super().reset(seed=seed)
        self.place, self.time = _within(START[None], self.np_random), 0
        return self.place[0].copy(), {}

    def step(self, action: np.ndarray) -> tuple[np.ndarray, float, bool, bool, dict]:
        self.place, arrived = move(self.place, np.asarray(action)[None])
        self.time += 1
        return self.place[0].copy(), -1.0, bool(arrived[0]), self.time >= TIME_LIMIT, {}


class PointMazes(gym.vector.VectorEnv):
    """Many copies of `PointMaze` in one array. A copy that has ended restarts on its next step."""

    def __init__(self, num_envs: int) -> None:
        self.num_envs = num_envs
        self.metadata = {"autoreset_mode": gym.vector.AutoresetMode.NEXT_STEP}
        self.single_observation_space, self.single_action_space = _spaces()
        self.observation_space, self.action_space = (batch_space(s, num_envs) for s in _spaces())

    def reset(self, *, seed: Any = None, options: Any = None) -> tuple[np.ndarray, dict]:
        super().reset(seed=seed)
        self.places = _within(np.tile(START, (self.num_envs, 1)), self.np_random)
        self.times, self.over = np.zeros(self.num_envs, int), np.zeros(self.num_envs, bool)
        return self.places.copy(), {}

    def step(self, actions: np.ndarray) -> tuple[Any, Any, Any, Any, dict]:
        self.places, arrived = move(self.places, np.asarray(actions))
        self.places[self.over] = _within(np.tile(START, (self.over.sum(), 1)), self.np_random)
        self.times = np.where(self.over, 0, self.times + 1)
        rewards, ended = np.where(self.over, 0.0, -1.0), arrived & ~self.over
        cut = self.times >= TIME_LIMIT
        self.over = ended | cut
        return self.places.copy(), rewards, ended, cut, {}


@cache
def distances() -> np.ndarray:
    """The moves from cell (x, y) to cell (u, v), as [x, y, u, v]. Walls are infinitely far."""
    table = np.full(WALLS.shape * 2, np.inf)
    (x, y), adjacent = CELLS.T, np.abs(CELLS[:, None] - CELLS).sum(-1) == 1
    table[x[:, None], y[:, None], x, y] = shortest_path(adjacent, unweighted=True)
    return table


def steer(places: np.ndarray, targets: np.ndarray, tastes: np.ndarray) -> np.ndarray:
    """Full speed at the next cell toward each target. `tastes` [point, move] break the ties."""
    around = places.astype(int)[:, None] + MOVES
    far = distances()[around[..., 0], around[..., 1], targets[:, :1], targets[:, 1:]]
    heading = around[np.arange(len(places)), (far + tastes).argmin(1)] + 0.5 - places
    return heading / np.abs(heading).max(1, keepdims=True)


def expert(places: np.ndarray) -> np.ndarray:
    """Head for the goal, always by the same route."""
    return steer(places, np.tile(GOAL, (len(places), 1)), np.arange(4) / 4)


def errands(size: int, seed: int) -> Data:
    """Short, noisy trips between random cells, which pass pillars on either side."""
    rng = np.random.default_rng(seed)
    pairs = np.argwhere((distances() >= 3) & (distances() <= LONGEST_TRIP))
    pairs = rng.choice(pairs[(pairs[:, :2] != GOAL).any(1)], size)
    targets, tastes = pairs[:, 2:], rng.random((size, 4))

    def script(places: np.ndarray) -> np.ndarray:
        return 0.8 * steer(places, targets, tastes) + rng.normal(0, 0.15, places.shape)

    return _trips(_within(pairs[:, :2], rng), targets, script)


def drift(size: int, seed: int) -> Data:
    """Trips whose actions have one broad peak in each place, a little toward the goal."""
    rng = np.random.default_rng(seed)
    starts = _within(rng.choice(CELLS[(CELLS != GOAL).any(1)], size), rng)
    return _trips(starts, GOAL, lambda at: 0.05 * expert(at) + rng.normal(0, 0.45, at.shape))


def _trips(places: np.ndarray, targets: np.ndarray, script: Any) -> Data:
    """The first `len(places)` transitions, trip after trip. `trips` numbers them."""
    size, actions, steps = len(places), script(places).clip(-1, 1), []
    going, lengths = np.ones(size, bool), np.zeros(size, int)
    for _ in range(2 * LONGEST_TRIP):
        after, arrived = move(places, actions)
        later = script(after).clip(-1, 1)
        step = places, actions, -np.ones(size), 1.0 - arrived, after, later, np.arange(size)
        steps.append([column[going] for column in step])
        lengths += going
        going &= ~arrived & (after.astype(int) != targets).any(1) & (lengths.cumsum() < size)
        places, actions = after, later
    columns = [np.concatenate(x) for x in zip(*steps, strict=True)]
    first = columns[-1].argsort(kind="stable")[:size]
    return {key: column[first] for key, column in zip((*KEYS, "trips"), columns, strict=True)}
