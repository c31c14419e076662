"""The bootstrap: search a batch of problems, learn from the trees, and go round again."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from torch import Tensor

from icml25.nn.stacks import Draws
from icml25.papers.subgoal_search import paths
from icml25.papers.subgoal_search.method import STEPS_A_UNIT, Model, levin_loss
from icml25.papers.subgoal_search.search import Order, Problem, Tree, phs, search

PROBLEMS, PASSES, ROWS = 32, 10, 256  # in a batch; over its examples; in a gradient step
NODES = 4  # expanded in each tree between calls of the network
RATE, WIDTH, MAX_BUDGET = 2e-3, 64, 50_000
Path = tuple[Tree, list[int]]


@dataclass(frozen=True)
class Recipe:
    """What is learned, from what, and how the search uses it."""

    subgoals: bool = True
    from_failures: paths.Sampler | None = paths.between_clusters
    order: Order = phs


def _seen(tree: Tree, node: int) -> Any:
    return tree.problem.observe(tree.states[node])


def _subgoal(tree: Tree, node: int, end: int) -> Any:
    draw = getattr(tree.problem, "observe_from", None)
    return draw(tree.states[node], tree.states[end]) if draw else _seen(tree, end)


class Learner:
    """A model, and all that the bootstrap keeps between batches."""

    def __init__(
        self,
        problem: Problem,
        recipe: Recipe,
        seed: int,
        device: str = "cpu",
        width: int = WIDTH,
        rate: float = RATE,
    ) -> None:
        size = np.size(problem.observe(problem.start))
        self.model = Model(Draws([seed], device), size, problem.actions, width, recipe.subgoals)
        self.optimiser = torch.optim.Adam(self.model.parameters(), rate, fused=True)
        self.recipe, self.rng, self.device = recipe, np.random.default_rng(seed), device
        self.lengths: deque[int] = deque(maxlen=1000)  # of the latest paths from failed trees
        self.expansions = 0

    def search(self, problems: Sequence[Problem], budget: int) -> list[Tree]:
        """Search with the model as it stands."""
        return search(problems, self.model.guide(), budget, self.recipe.order, NODES)

    def bootstrap(self, problems: Sequence[Problem], budget: int) -> Iterator[list[Tree]]:
        """Yield each batch's trees once it has been learned from, for ever."""
        solved: set[int] = set()
        while True:
            before, order = len(solved), self.rng.permutation(len(problems))
            for batch in np.split(order, range(PROBLEMS, len(order), PROBLEMS)):
                trees = self.search([problems[i] for i in batch], budget)
                self.expansions += sum(tree.expansions for tree in trees)
                solved.update(i for i, tree in zip(batch, trees, strict=True) if tree.solution)
                self.learn(trees)
                yield trees
            if len(solved) == before < len(problems):
                budget = min(2 * budget, MAX_BUDGET)

    def learn(self, trees: Sequence[Tree]) -> None:
        """Solutions train every part. Failures train the VQ-VAE and the low-level policy."""
        won = [(tree, tree.solution) for tree in trees if len(tree.solution) > 1]
        if won:
            self._learn_flat(won)
        if self.recipe.subgoals:
            sample = self.recipe.from_failures
            lost = [(t, p) for t in trees if sample and not t.solution for p in sample(t, self.rng)]
            self.lengths.extend(len(nodes) - 1 for _, nodes in lost)
            cut = [(t, p) for t, nodes in won for p in paths.pieces(nodes, self.lengths, self.rng)]
            if cut or lost:
                self._learn_subgoals(cut, lost)

    def _learn_flat(self, won: Sequence[Path]) -> None:
        def loss(seen: Tensor, moves: Tensor, effort: Tensor, left: Tensor) -> Tensor:
            out = self.model.flat(seen)
            errors = (out[:, -1] - left / STEPS_A_UNIT).square()
            return levin_loss(out[:, :-1], moves, effort) + errors.mean()

        self._fit(loss, ROWS, *self._steps(won))

    def _learn_subgoals(self, cut: list[Path], lost: list[Path]) -> None:
        model, both = self.model, cut + lost
        now = model.tensor([_seen(tree, p[0]) for tree, p in both])
        later = model.tensor([_subgoal(tree, p[0], p[-1]) for tree, p in both])
        self._fit(model.vqvae.loss, ROWS // 4, now, later)

        seen, moves, effort, _ = self._steps(both)
        ends = model.tensor([_subgoal(tree, n, p[-1]) for tree, p in both for n in p[:-1]])
        with torch.no_grad():  # each step gets the code from where it is to the end of its path
            named = model.vqvae.encode(seen, ends)[1]
        steps = (seen, model.codes[named], moves, effort)
        self._fit(lambda x, code, *aim: levin_loss(model.low(x, code), *aim), ROWS, *steps)
        good = (column[: sum(len(p) - 1 for _, p in cut)] for column in (seen, named, effort))
        self._fit(lambda x, *aim: levin_loss(model.high(x), *aim), ROWS, *good)

    def _steps(self, walks: Sequence[Path]) -> tuple[Tensor, ...]:
        """Each step's observation, action, its search's expansions, and the steps left."""
        seen = self.model.tensor([_seen(tree, node) for tree, p in walks for node in p[:-1]])
        facts = [
            (tree.moves[after], tree.expansions, tree.depths[p[-1]] - tree.depths[node])
            for tree, p in walks
            for node, after in pairwise(p)
        ]
        return seen, *torch.tensor(facts, device=self.device).T

    def _fit(self, loss: Callable[..., Tensor], most: int, *columns: Tensor) -> None:
        if not (count := len(columns[0])):
            return
        for _ in range(PASSES):
            for rows in np.array_split(self.rng.permutation(count), -(-count // most)):
                self.optimiser.zero_grad()  # so only the part that this loss reaches is moved
                loss(*(column[rows] for column in columns)).backward()
                self.optimiser.step()
