"""Prioritised planning, a neighbourhood search built on it, and a QUBO on cells and times."""

import contextlib
from collections.abc import Iterable, Mapping, Sequence
from itertools import chain, combinations, product

import dimod
import numpy as np

from icml25.papers.quantum_mapf.instance import KINDS, Instance, Path, TooLarge, cost, distances
from icml25.papers.quantum_mapf.pricing import Tolls, cheapest

ORDERS, GROUP = 20, 6  # that prioritised planning tries; agents that the search replans at once


def in_order(
    instance: Instance, order: Iterable[int], fixed: Mapping[int, Path]
) -> list[Path] | None:
    """Each agent in turn takes its shortest path around all that are planned, if it has one."""
    planned = dict(fixed)
    for agent in order:
        used = instance.rows(list(planned.values())) if planned else np.zeros(0, int)
        parked = np.zeros(instance.cells, bool)
        parked[[instance.goals[other] for other in planned]] = True
        after = KINDS * instance.cells * (times := used.shape[-1] // 2 + 1)
        shut = np.r_[used[used >= 0], after + np.flatnonzero(parked)]
        tolls = Tolls.on(instance, shut, np.inf, times + 1)
        late = distances(instance.around, instance.goals[agent], parked)
        if (path := cheapest(instance, agent, tolls, late=late)[1]) is None:
            return None
        planned[agent] = path
    return [planned[agent] for agent in range(instance.agents)]


def prioritised(instance: Instance, seed: int) -> list[Path] | None:
    """The plan from the first random order that works."""
    rng = np.random.default_rng(seed)
    for _ in range(ORDERS):
        with contextlib.suppress(TooLarge):
            if plan := in_order(instance, rng.permutation(instance.agents), {}):
                return plan
    return None


def neighbourhoods(instance: Instance, plan: Sequence[Path], tries: int, seed: int) -> list[Path]:
    """Replan a delayed agent and a few others, those in its way first. Keep what is no worse."""
    rng, best = np.random.default_rng(seed), list(plan)
    for _ in range(tries):
        delays = np.array([len(path) - 1 for path in best]) - instance.alone
        if not delays.any():
            break
        late = int(rng.choice(instance.agents, p=delays / delays.sum()))
        every = np.arange(len(best[late]) * KINDS * instance.cells)
        noise = Tolls.on(instance, every, rng.random(len(every)) / 1000, len(best[late]))
        used = instance.rows([*best, cheapest(instance, late, noise)[1] or ()])
        in_the_way = (np.isin(used[:-1], used[-1]) & (used[:-1] >= 0)).any(1)
        ranks = rng.random(instance.agents) + in_the_way + 2 * (np.arange(len(best)) == late)
        group = rng.permutation(np.argsort(-ranks)[:GROUP])
        tried = in_order(instance, group, {a: p for a, p in enumerate(best) if a not in group})
        if tried and cost(tried) <= cost(best):
            best = tried
    return best


def places(instance: Instance, horizon: int) -> np.ndarray:
    """A row for each (agent, time, cell) that lies on some path of up to `horizon` steps."""
    found, times = [], np.arange(horizon + 1)[:, None]
    for agent, start in enumerate(instance.starts):
        behind = distances(instance.around, start, ~instance.free.ravel())
        within = (behind <= times) & (instance.far[agent] <= horizon - times)
        found.append(within)
    return np.argwhere(found)


def cell_and_time_qubo(instance: Instance, horizon: int) -> dimod.BQM:
    """A bit (agent, time, cell, done) for each place. A plan's least energy is its cost.

    An agent pays 1 for each time at which it is not done. Once done, it stays at its goal.
    """
    slots: dict[tuple[int, int], list[tuple]] = {}
    for agent, t, cell in places(instance, horizon).tolist():
        states = [False] * (t < horizon) + [True] * (cell == instance.goals[agent])
        slots.setdefault((agent, t), []).extend((agent, t, cell, done) for done in states)
    model, weight = dimod.BQM(dimod.BINARY), instance.agents * horizon + 1
    moves = []
    for (agent, t), bits in slots.items():
        model.add_linear_from((bit, float(not bit[3])) for bit in bits)
        model.add_linear_equality_constraint([(bit, 1) for bit in bits], weight, -1)
        for now, then in product(bits, slots.get((agent, t + 1), ())):
            if then[2] not in instance.around[now[2]] or now[3] > then[3]:
                model.add_quadratic(now, then, weight)
            elif now[2] != then[2]:
                moves.append((now, then))
    for one, other in combinations(chain(*slots.values()), 2):
        if one[0] != other[0] and one[1:3] == other[1:3]:
            model.add_quadratic(one, other, weight)
    # A swap involves four bits. An extra bit for each move, 1 if both its ends are, makes it two.
    for one, other in combinations(moves, 2):
        (a, b), (c, d) = one, other
        if a[0] != c[0] and a[1] == c[1] and (a[2], b[2]) == (d[2], c[2]):
            for move in {one, other} - set(model.variables):
                model.update(dimod.generators.and_gate(*move, move, strength=weight))
            model.add_quadratic(one, other, weight)
    return model
