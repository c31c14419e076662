"""The trials: one bootstrap for each recipe, and the search that learns nothing."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch.utils.flop_counter import FlopCounterMode

from icml25.harness import machine
from icml25.harness.trials import Outcome
from icml25.papers.subgoal_search import paths, tasks
from icml25.papers.subgoal_search.method import Model
from icml25.papers.subgoal_search.search import Tree, levin, phs, search, uniform, weighted_a_star
from icml25.papers.subgoal_search.training import Learner, Recipe

SUBGOALS, FLAT, NO_FAILURES = "Subgoals", "Flat policy", "No failed trees"
RANDOM, A_STAR = "Random pairs", "Weighted A*"
RECIPES = {
    SUBGOALS: Recipe(),
    RANDOM: Recipe(from_failures=paths.at_random),
    NO_FAILURES: Recipe(from_failures=None),
    FLAT: Recipe(subgoals=False),
    A_STAR: Recipe(subgoals=False, order=weighted_a_star),
}
# A search's expansions: at the start of training, in validation, and in the test.
BUDGETS = {tasks.TOURS: (700, 300, 3000), tasks.SOKOBAN: (100, 600, 3000)}
TARGET = 80  # percent of the validation problems
GAP, GROWTH = 10_000, 1.12  # the least rise in expansions between validations, both ways


def solved(trees: Sequence[Tree], budget: float = math.inf) -> float:
    """The percentage that found a solution within `budget`."""
    return 100 * float(np.mean([bool(t.solution) and t.expansions <= budget for t in trees]))


def levin_bound(tree: Tree) -> float:
    """The logarithm of (depth + 1) / π at the solution."""
    return math.log(len(tree.solution)) - tree.log_pi[tree.solution[-1]]


def phs_bound(tree: Tree) -> float:
    """The logarithm of 1 + the highest cost on the way to the solution."""
    highest = max((tree.priorities[node] for node in tree.solution[1:-1]), default=-math.inf)
    return float(np.logaddexp(0, highest))


@torch.no_grad()
def imagined(model: Model, problem: Any, state: Any) -> dict[str, np.ndarray]:
    """A state's observation, and for each code its decoded subgoal, weight and policy."""
    shape = (seen := problem.observe(state)).shape
    now = model.tensor([seen])
    found = {
        "seen": now.view(shape),
        "decoded": model.vqvae.decode(now, model.vqvae.book[:, None]).sigmoid().view(-1, *shape),
        "high": model.high(now)[0].softmax(0),
        "low": model.low(now, model.codes[:, None])[:, 0].softmax(1),
    }
    return {name: x.cpu().numpy().astype(np.float16) for name, x in found.items()}


def _splits(task: str, size: int, real: bool) -> list[list[Any]]:
    sizes = (size, size // 10, size // 5)
    return [tasks.problems(task, *pair, real) for pair in zip(tasks.SPLITS, sizes, strict=True)]


def _tested(trees: Sequence[Tree], task: str) -> dict[str, float]:
    lengths = [len(tree.solution) - 1 for tree in trees if tree.solution]
    return {
        "test expansions": float(np.mean([tree.expansions for tree in trees])),
        "test solved": solved(trees, BUDGETS[task][1]),
        "length": float(np.mean(lengths)) if lengths else math.nan,
    }


def bootstrap(task: str, name: str, size: int, real: bool, cap: int, seed: int) -> Outcome:
    """Train until validation reaches the target, or to the cap. Then test."""
    (train, valid, test), (first, check, last) = _splits(task, size, real), BUDGETS[task]
    learner, curve, seen = Learner(train[0], RECIPES[name], seed, machine.device()), [], 0
    due = GAP
    for trees in learner.bootstrap(train, first):
        seen += sum(len(tree.priorities) for tree in trees)
        if learner.expansions >= min(due, cap):
            curve.append((learner.expansions, solved(learner.search(valid, check))))
            due = max(learner.expansions + GAP, round(GROWTH * learner.expansions))
            if curve[-1][1] >= TARGET or learner.expansions >= cap:
                break
    model, trees = learner.model, learner.search(test, last)
    with FlopCounterMode(display=False) as counter:
        model(model.tensor([test[0].observe(test[0].start)]))
    found = _tested(trees, task) | {
        "expansions": min(learner.expansions, cap),
        "reached": int(curve[-1][1] >= TARGET),
        "operations": seen * counter.get_total_flops(),
    }
    arrays = {"curve": np.array(curve, np.float32)}
    if model.subgoals:
        found["rarest code"] = 100 * float(model.vqvae.usage.min() / model.vqvae.usage.sum())
    if name == SUBGOALS:
        arrays |= imagined(model, test[0], test[0].start)
        for order, bound in ((levin, levin_bound), (phs, phs_bound)):
            won = [t for t in search(valid, model.guide(), last, order) if t.solution]
            pairs = [(math.log(t.expansions), bound(t)) for t in won]
            arrays[order.__name__] = np.reshape(pairs, (-1, 2)).astype(np.float32)
        if shown := next((tree for tree in trees if tree.solution), None):
            puzzle = test[trees.index(shown)]
            arrays["solution"] = np.array([puzzle.picture(shown.states[n]) for n in shown.solution])
    return Outcome(found, arrays)


def blind(task: str, size: int, real: bool) -> Outcome:
    """Uniform search: on the training problems at the first budget, and on the test."""
    (train, valid, test), (first, check, last) = _splits(task, size, real), BUDGETS[task]
    found = {
        "at first": np.mean([solved(search([p], uniform, first, batch=first)) for p in train]),
        "valid": solved(search(valid, uniform, check)),
        "problems": len(train),
    }
    return Outcome(found | _tested(search(test, uniform, last), task))
