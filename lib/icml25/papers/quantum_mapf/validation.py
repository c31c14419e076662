"""Checking a plan from the rules alone. Nothing here is shared with the solvers."""

from collections.abc import Sequence

import numpy as np

from icml25.errors import RunError

Place = tuple[int, int]  # x and y


def validated_cost(
    free: np.ndarray, ends: Sequence[tuple[Place, Place]], paths: Sequence[Sequence[Place]]
) -> int:
    """The sum of the arrival times. It is an error if the plan breaks a rule."""
    if len(paths) != len(ends):
        raise RunError(f"The plan has {len(paths)} paths for {len(ends)} agents.")
    floor = {(x, y) for y, x in np.argwhere(free).tolist()}
    for agent, (path, (start, goal)) in enumerate(zip(paths, ends, strict=True)):
        if (path[0], path[-1]) != (start, goal) or not floor.issuperset(path):
            raise RunError(f"Agent {agent} has the wrong ends, or leaves the floor.")
    before = [path[0] for path in paths]
    for t in range(max(map(len, paths))):
        now = [path[t] if t < len(path) else path[-1] for path in paths]
        moves = {(a, b) for a, b in zip(before, now, strict=True) if a != b}
        if any(abs(a[0] - b[0]) + abs(a[1] - b[1]) > 1 for a, b in moves):
            raise RunError(f"An agent jumps at time {t}.")
        if len(set(now)) < len(now):
            raise RunError(f"Two agents share a cell at time {t}.")
        if any((b, a) in moves for a, b in moves):
            raise RunError(f"Two agents swap cells at time {t}.")
        before = now
    return sum(max((t + 1 for t, at in enumerate(p) if at != p[-1]), default=0) for p in paths)
