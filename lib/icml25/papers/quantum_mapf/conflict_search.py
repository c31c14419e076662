"""Conflict-based search: an exact solver that shares no search code with the method."""

import heapq
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cache
from itertools import combinations, count
from typing import NamedTuple

from icml25.papers.quantum_mapf.instance import Instance, Path, cost

Ban = tuple[int, int, int]  # a time, the cell then, and the cell before, or -1 for any
Bans = frozenset[Ban]
Conflict = tuple[tuple[int, Ban], tuple[int, Ban]]  # the two ways to forbid it


class Searched(NamedTuple):
    """An optimal plan, or None at the limit; and a cost that no plan beats."""

    plan: Sequence[Path] | None
    bound: int


def conflict_based(instance: Instance, limit: int) -> Searched:
    """Branch on a conflict, for up to `limit` nodes. Those that delay both agents go first."""
    around = [[cell for cell in row if cell >= 0] for row in instance.around.tolist()]
    far = [each.tolist() for each in instance.far]

    def shortest(agent: int, bans: Bans, others: Sequence[Path] = ()) -> Path | None:
        return _a_star(around, far[agent], instance.starts[agent], bans, others)

    @cache
    def length(agent: int, bans: Bans) -> float:
        return len(path) if (path := shortest(agent, bans)) else float("inf")

    plan: list[Path] = []
    for agent in range(instance.agents):
        plan.append(shortest(agent, frozenset(), plan) or ())
    ticket, free = count(), [frozenset[Ban]()] * instance.agents
    heap = [(cost(plan), 0, next(ticket), plan, free, list(_conflicts(plan)))]
    for _ in range(limit):
        if not heap:
            return Searched(None, 0)
        total, _, _, plan, bans, conflicts = heapq.heappop(heap)
        if not conflicts:
            return Searched(plan, total)
        delays = [[length(a, bans[a] | {b}) - len(plan[a]) for a, b in c] for c in conflicts]
        for agent, ban in max(zip(map(sorted, delays), conflicts, strict=True))[1]:
            tighter = [*bans[:agent], bans[agent] | {ban}, *bans[agent + 1 :]]
            if path := shortest(agent, tighter[agent], plan[:agent] + plan[agent + 1 :]):
                child = [*plan[:agent], path, *plan[agent + 1 :]]
                left = [c for c in conflicts if agent not in (c[0][0], c[1][0])]
                left += _conflicts(child, agent)
                heapq.heappush(heap, (cost(child), len(left), next(ticket), child, tighter, left))
    return Searched(None, heap[0][0] if heap else 0)


def _at(path: Path, t: int) -> int:
    return path[min(t, len(path) - 1)]


def _conflicts(plan: Sequence[Path], agent: int | None = None) -> Iterator[Conflict]:
    """The first conflict of each pair, or of each pair with `agent`."""
    for a, b in combinations(range(len(plan)), 2):
        if agent in (None, a, b) and not set(p := plan[a]).isdisjoint(q := plan[b]):
            for t in range(1, max(len(p), len(q))):
                x, y = _at(p, t), _at(q, t)
                if x == y or (x, y) == (_at(q, t - 1), _at(p, t - 1)):
                    yield (a, (t, x, -1 if x == y else y)), (b, (t, y, -1 if x == y else x))
                    break


def _a_star(
    around: list[list[int]], far: list[float], start: int, bans: Bans, others: Sequence[Path]
) -> Path | None:
    """The shortest path that obeys `bans`. Among those, it meets the `others` least."""
    busy = Counter((t, cell) for path in others for t, cell in enumerate(path))
    parked = {path[-1]: len(path) for path in others}
    ready = max((t + 1 for t, cell, before in bans if not far[cell] and before < 0), default=0)
    heap: list[tuple[float, int, float, Path]] = [(0, 0, 0, (start,))]
    seen = set()
    while heap:
        _, meetings, _, path = heapq.heappop(heap)
        t, here = len(path), path[-1]
        if not far[here] and t > ready:
            return path
        if (t, here) not in seen:
            seen.add((t, here))
            for cell in around[here]:
                if (t, cell, -1) not in bans and (t, cell, here) not in bans:
                    met = meetings + busy.get((t, cell), 0) + (parked.get(cell, t + 1) <= t)
                    heapq.heappush(heap, (max(t + far[cell], ready), met, -t, (*path, cell)))
    return None
