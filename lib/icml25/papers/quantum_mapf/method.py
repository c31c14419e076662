"""Column generation: price new paths, select among the pooled ones, and prove what can be."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from icml25.papers.quantum_mapf.instance import KINDS, Instance, Path, cost
from icml25.papers.quantum_mapf.master import Master, Selector, by_parts, relax
from icml25.papers.quantum_mapf.pricing import Tolls, cheapest

NUDGE = 1e-6  # the most that breaking ties adds to a row's toll
ROUNDING = 1e-6
JITTER_CELLS = 1031  # after which the random tolls repeat. A prime, so not row after row


class Round(NamedTuple):
    """The best plan and the best bound so far, and the problem that the round selected in."""

    plan: Sequence[Path] | None
    bound: float
    master: Master

    @property
    def cost(self) -> float:
        return math.inf if self.plan is None else cost(self.plan)


def lower_bound(dual: float, excess: np.ndarray, pooled: float) -> float:
    """No plan costs less. `dual` is L(λ), and `pooled` bounds the plans of pooled paths alone.

    `excess` is each agent's best new reduced cost, minus the least in its pool.
    """
    with_new = dual + (excess[excess < 0].sum() if (excess < 0).any() else excess.min())
    return float(np.ceil(min(max(pooled, dual), with_new) - ROUNDING))  # costs are whole


def rounds(
    instance: Instance, plan: Sequence[Path] | None, select: Selector, lazy: bool, seed: int
) -> Iterator[Round]:
    """Improve `plan` and the bound until they meet. If `lazy`, a row counts once it is broken."""
    rng, nothing = np.random.default_rng(seed), Tolls.on(instance, np.zeros(0, int), 0)
    pools = [[path] for a in range(instance.agents) if (path := cheapest(instance, a, nothing)[1])]
    for pool, path in zip(pools, plan or (), strict=False):
        pool += [path] * (path not in pool)
    bound, active = float(sum(instance.alone)), np.zeros(0, int)
    while True:
        master, duals = _relaxed(Master.of(instance, pools), active if lazy else None)
        paths = [(agent, path) for agent, pool in enumerate(pools) for path in pool]
        known = None if plan is None else np.array([plan[a] == path for a, path in paths], int)
        z, pooled = by_parts(select, master, known)
        active = master.rows
        if z is not None:
            chosen = [paths[i][1] for i in np.flatnonzero(z)]
            if len(broken := instance.clashes(chosen)):
                active = np.union1d(active, broken)
            else:
                plan = chosen

        least = master.least(master.costs + duals @ master.uses)
        dual = least.sum() - duals.sum()  # L(λ)
        prices, new = _priced(instance, pools, master.rows[duals > 0], duals[duals > 0], plan, rng)
        bound = max(bound, lower_bound(dual, prices - least, pooled))
        yield (now := Round(plan, bound, master))
        if bound >= now.cost:
            return
        for pool, path, excess in zip(pools, new, prices - least, strict=True):
            if path and (excess < 0 or dual + excess <= now.cost - 1):  # it could be of use
                pool.append(path)


def _relaxed(whole: Master, active: np.ndarray | None) -> tuple[Master, np.ndarray]:
    """The problem with the active rows and all that its relaxation would break, and λ."""
    kept = np.ones(len(whole.rows), bool) if active is None else np.isin(whole.rows, active)
    while True:
        z, duals = relax(master := whole.keeping(kept))
        if not (broken := (whole.uses @ z > 1 + ROUNDING) & ~kept).any():
            return master, duals
        kept |= broken


def _priced(
    instance: Instance,
    pools: Sequence[Sequence[Path]],
    rows: np.ndarray,
    duals: np.ndarray,
    plan: Sequence[Path] | None,
    rng: np.random.Generator,
) -> tuple[np.ndarray, list[Path | None]]:
    """Each agent's best new path, and a floor under its reduced cost.

    A grid has many paths of equal cost. Tiny extra tolls favour those that keep out of the way of
    the plan's other agents, and break the remaining ties at random.
    """
    used = instance.rows(plan or [pool[0] for pool in pools])
    busy = np.unique(used[used >= 0])
    every = np.union1d(rows, busy)
    values = np.zeros(len(every))
    values[np.searchsorted(every, rows)] = duals
    values[np.searchsorted(every, busy)] += 0.99 * NUDGE
    times = max(used.shape[1] // 2, int(rows.max(initial=0)) // (KINDS * instance.cells)) + 2
    jitter = NUDGE / 100 * rng.random((times - 1, min(instance.cells, JITTER_CELLS)))
    tolls = Tolls.on(instance, every, values, times)._replace(jitter=jitter)
    prices, paths = np.zeros(len(pools)), []
    for agent, pool in enumerate(pools):
        own = np.searchsorted(every, used[agent][used[agent] >= 0])
        tolls.values[own] -= 0.99 * NUDGE
        price, path = cheapest(instance, agent, tolls, pool)
        tolls.values[own] += 0.99 * NUDGE
        prices[agent] = price - 2 * NUDGE * times
        paths.append(path)
    return prices, paths
