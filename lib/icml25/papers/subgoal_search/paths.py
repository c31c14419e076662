"""Where the subgoals come from: paths in a failed tree, and pieces of a solution."""

import random
from collections.abc import Callable, Iterable

import igraph
import numpy as np

from icml25.papers.subgoal_search.search import Tree

PATHS, TRIES = 5, 2000  # for one failed search
Sampler = Callable[[Tree, np.random.Generator], list[list[int]]]


def clusters(tree: Tree, seed: int) -> np.ndarray:
    """Each node's cluster, at the middle level of Louvain's hierarchy."""
    graph = igraph.Graph(len(tree.states), tree.edges).simplify()
    igraph.set_random_number_generator(random.Random(seed))
    try:
        levels = graph.community_multilevel(return_levels=True)
    finally:
        igraph.set_random_number_generator(random)  # igraph's default
    return np.array(levels[len(levels) // 2].membership if levels else [0] * len(tree.states))


def between_clusters(tree: Tree, rng: np.random.Generator) -> list[list[int]]:
    """Paths of the tree that lead from one cluster to an adjacent one."""
    home = clusters(tree, int(rng.integers(2**31)))
    near = np.zeros((home.max() + 1,) * 2, bool)
    near[tuple(home[np.array(tree.edges, int).reshape(-1, 2)].T)] = True
    np.fill_diagonal(near, False)
    if not len(pairs := np.argwhere(near | near.T)):
        return []
    odds = 1 / np.bincount(pairs[:, 0])[pairs[:, 0]]  # a cluster, and then one of its neighbours
    tried = rng.choice(pairs, TRIES, p=odds / odds.sum())
    sizes, members = np.bincount(home), home.argsort(kind="stable")
    nodes = members[(sizes.cumsum() - sizes)[tried] + rng.integers(sizes[tried])]
    first, last = np.sort(nodes).T
    above, parents = last, np.array(tree.parents)
    while (below := above > first).any():
        above = np.where(below, parents[above], above)
    return [tree.path(int(last[i]), int(first[i])) for i in np.flatnonzero(above == first)[:PATHS]]


def at_random(tree: Tree, rng: np.random.Generator) -> list[list[int]]:
    """Paths to random nodes, each from a random ancestor."""
    if len(tree.states) < 2:
        return []
    whole = [tree.path(int(node)) for node in rng.integers(1, len(tree.states), PATHS)]
    return [nodes[rng.integers(len(nodes) - 1) :] for nodes in whole]


def pieces(nodes: list[int], lengths: Iterable[int], rng: np.random.Generator) -> list[list[int]]:
    """A solution, cut into paths about as long as those between clusters."""
    known, found = list(lengths), []
    mean, spread = (np.mean(known), np.std(known)) if known else (5, 1)
    while len(nodes) > 1:
        steps = max(1, round(rng.normal(mean, spread)))
        found.append(nodes[: steps + 1])
        nodes = nodes[steps:]
    return found
