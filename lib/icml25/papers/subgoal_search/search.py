"""Best-first search under a policy and a heuristic."""

import heapq
import math
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any, Protocol

from icml25.errors import RunError


class Problem(Protocol):
    """A deterministic puzzle whose moves all cost 1. States must be hashable.

    If observations are centred on the player, also define `observe_from(viewpoint, state)`, which
    draws `state` in the frame of the state `viewpoint`. Subgoals are then drawn that way.
    """

    @property
    def start(self) -> Hashable:
        """The first state."""

    @property
    def actions(self) -> int:
        """How many actions there are. They are numbered from 0."""

    def successors(self, state: Any) -> Iterable[tuple[int, Hashable]]:
        """Each legal action, and the state that it leads to."""

    def is_goal(self, state: Any) -> bool:
        """Whether the puzzle is solved."""

    def observe(self, state: Any) -> Any:
        """An array of one fixed shape, with values from 0 to 1."""


# From (problem, state) pairs to each one's log-probabilities of the actions, and its heuristic.
Guide = Callable[[Sequence[tuple[Problem, Any]]], tuple[Sequence[Any], Sequence[float]]]
Order = Callable[[int, float, float], float]


def phs(g: int, log_pi: float, h: float) -> float:
    """PHS*: the logarithm of what Levin's cost would be after h more steps like those so far."""
    return math.log(g + h) - (1 + h / g) * log_pi


def levin(g: int, log_pi: float, h: float) -> float:
    """Levin tree search: the logarithm of g / π."""
    return math.log(g) - log_pi


def weighted_a_star(g: int, log_pi: float, h: float) -> float:
    """It ignores the policy."""
    return g + 1.5 * h


def uniform(pairs: Sequence[tuple[Problem, Any]]) -> tuple[Sequence[Any], Sequence[float]]:
    """No knowledge. Under it, all three orders are breadth-first search."""
    count = pairs[0][0].actions
    return [[-math.log(count)] * count] * len(pairs), [0.0] * len(pairs)


class Tree:
    """One search. Nodes are numbered as they are made, and a state is kept once."""

    def __init__(self, problem: Problem) -> None:
        self.problem, self.states, self.known = problem, [problem.start], {problem.start: 0}
        self.parents, self.moves, self.depths, self.log_pi = [-1], [-1], [0], [0.0]
        self.edges: list[tuple[int, int]] = []  # those that reach a known state too
        self.priorities: list[float] = []  # of the nodes that the guide has seen
        self.frontier: list[tuple[float, int, Sequence[float]]] = []
        self.expansions, self.goal = 0, 0 if problem.is_goal(problem.start) else None

    def admit(self, order: Order, policy: Sequence[float], h: float) -> None:
        """Queue the next new node, now that the guide has seen it."""
        node = len(self.priorities)
        self.priorities.append(order(self.depths[node], self.log_pi[node], h) if node else 0.0)
        heapq.heappush(self.frontier, (self.priorities[node], node, policy))

    def expand(self) -> None:
        """Make the children of the best node, and stop at one that is a goal."""
        _, node, policy = heapq.heappop(self.frontier)
        self.expansions += 1
        for action, state in self.problem.successors(self.states[node]):
            child = self.known.setdefault(state, len(self.states))
            self.edges.append((node, child))
            if child == len(self.states):
                self.states.append(state)
                self.parents.append(node)
                self.moves.append(action)
                self.depths.append(self.depths[node] + 1)
                self.log_pi.append(self.log_pi[node] + policy[action])
                if self.problem.is_goal(state):
                    self.goal = child
                    return

    def path(self, last: int, first: int = 0) -> list[int]:
        """The nodes from `first` down to `last`; empty unless `first` is an ancestor."""
        nodes = [last]
        while nodes[-1] > first:
            nodes.append(self.parents[nodes[-1]])
        return nodes[::-1] if nodes[-1] == first else []

    @property
    def solution(self) -> list[int]:
        """The nodes from the start to the goal; empty if none was found."""
        return [] if self.goal is None else self.path(self.goal)

    @property
    def exhausted(self) -> bool:
        """Whether every reachable state has been expanded."""
        return self.goal is None and self.expansions == len(self.states)


def search(
    problems: Sequence[Problem], guide: Guide, budget: int, order: Order = phs, batch: int = 1
) -> list[Tree]:
    """Search all the problems in step, so that the guide sees their new nodes together.

    Each expands `batch` nodes between calls of the guide. Only at 1 is the order exact.
    """
    trees = going = [Tree(problem) for problem in problems]
    while going := [
        t for t in going if t.goal is None and t.expansions < min(budget, len(t.states))
    ]:
        if new := [(t, state) for t in going for state in t.states[len(t.priorities) :]]:
            policies, heuristics = guide([(tree.problem, state) for tree, state in new])
            for (tree, _), policy, h in zip(new, policies, heuristics, strict=True):
                tree.admit(order, policy, h)
        for tree in going:
            for _ in range(min(batch, budget - tree.expansions, len(tree.frontier))):
                if tree.goal is None:
                    tree.expand()
    for tree in trees:
        if tree.goal is not None:
            replay(tree.problem, [tree.moves[node] for node in tree.solution[1:]])
    return trees


def replay(problem: Problem, actions: Iterable[int]) -> list[Any]:
    """The states that a solution passes, found afresh. It is an error if they miss the goal."""
    states = [problem.start]
    for action in actions:
        if action not in (legal := dict(problem.successors(states[-1]))):
            raise RunError(f"On replay, step {len(states)} is illegal. Is the problem random?")
        states.append(legal[action])
    if not problem.is_goal(states[-1]):
        raise RunError("On replay, the solution misses the goal. Is the problem random?")
    return states
