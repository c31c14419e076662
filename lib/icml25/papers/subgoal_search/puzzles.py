"""Sokoban, and a travelling salesman on a grid. A cell is a number, row after row."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

SIGHT = 7  # cells that the player sees in each direction
SIDE = 2 * SIGHT + 1
FLOOR, TARGET, THING, PLAYER = range(4)  # an observation's planes
Cell = tuple[int, int]  # row and column


class Grid:
    """A player on a floor, who moves up, right, down or left, and sees a square about them."""

    actions = 4

    def __init__(self, floor: Iterable[Cell]) -> None:
        cells = np.array(sorted(floor))
        self.corner = cells.min(0) - SIGHT
        height, self.width = (cells.max(0) - self.corner + SIGHT + 1).tolist()
        self.planes = np.zeros((4, height, self.width), np.uint8)
        self.planes[(FLOOR, *(cells - self.corner).T)] = 1
        self.floor = frozenset(np.flatnonzero(self.planes[FLOOR]).tolist())
        self.steps = tuple(enumerate((-self.width, 1, self.width, -1)))

    def number(self, cell: Cell) -> int:
        """A cell's number."""
        return int((cell[0] - self.corner[0]) * self.width + cell[1] - self.corner[1])

    def marks(self, state: Any) -> Iterable[tuple[int, int]]:
        """The plane and the cell of each thing that can change, but for the player."""
        raise NotImplementedError

    def observe(self, state: Any) -> np.ndarray:
        """[plane, row, column], with the player in the middle."""
        return self.observe_from(state, state)

    def observe_from(self, viewpoint: Any, state: Any) -> np.ndarray:
        """`state`, with the middle where the player stands in `viewpoint`."""
        top, left = divmod(viewpoint[0] - SIGHT * (self.width + 1), self.width)
        view = self.planes[:, top : top + SIDE, left : left + SIDE].copy()
        for plane, cell in (*self.marks(state), (PLAYER, state[0])):
            row, column = cell // self.width - top, cell % self.width - left
            if 0 <= row < SIDE and 0 <= column < SIDE:
                view[plane, row, column] = 1
        return view

    def picture(self, state: Any) -> np.ndarray:
        """The planes of the whole floor, with one ring of wall."""
        planes = self.planes.copy()
        for plane, cell in (*self.marks(state), (PLAYER, state[0])):
            planes[plane].flat[cell] = 1
        return planes[:, SIGHT - 1 : 1 - SIGHT, SIGHT - 1 : 1 - SIGHT]


class Sokoban(Grid):
    """Push every box onto a goal. A state is the player's cell and the boxes', in order."""

    def __init__(
        self, floor: Iterable[Cell], player: Cell, boxes: Iterable[Cell], goals: Iterable[Cell]
    ) -> None:
        super().__init__(floor)
        self.goals = tuple(sorted(map(self.number, goals)))
        self.planes[TARGET].flat[list(self.goals)] = 1
        self.start = (self.number(player), tuple(sorted(map(self.number, boxes))))

    def successors(self, state: Any) -> Iterator[tuple[int, Any]]:
        player, boxes = state
        for action, step in self.steps:
            if (to := player + step) in boxes:
                if to + step in self.floor and to + step not in boxes:
                    yield action, (to, tuple(sorted(b + step * (b == to) for b in boxes)))
            elif to in self.floor:
                yield action, (to, boxes)

    def is_goal(self, state: Any) -> bool:
        return state[1] == self.goals

    def marks(self, state: Any) -> Iterable[tuple[int, int]]:
        return [(THING, box) for box in state[1]]

    def __str__(self) -> str:
        floor, goal, box, player = self.picture(self.start)
        signs = np.array(list("# .$*@+"))[floor + goal + 2 * box + 4 * player]
        return "\n".join(map("".join, signs))


class Tour(Grid):
    """Visit every city, and come back to the first one visited.

    A state is the player's cell, the cities that are left, and that first city, or 0.
    """

    def __init__(self, floor: Iterable[Cell], player: Cell, cities: Iterable[Cell]) -> None:
        super().__init__(floor)
        self.start = (self.number(player), frozenset(map(self.number, cities)), 0)

    def successors(self, state: Any) -> Iterator[tuple[int, Any]]:
        player, left, home = state
        for action, step in self.steps:
            if (to := player + step) in left:
                yield action, (to, left - {to}, home or to)
            elif to in self.floor:
                yield action, (to, left, home)

    def is_goal(self, state: Any) -> bool:
        return not state[1] and state[0] == state[2]

    def marks(self, state: Any) -> Iterable[tuple[int, int]]:
        return [(THING, city) for city in state[1]] + [(TARGET, state[2])] * (state[2] > 0)


def tours(count: int, side: int, cities: int, rng: np.random.Generator) -> list[Tour]:
    """Random cities and a random start on an open square."""
    floor = [divmod(cell, side) for cell in range(side * side)]
    picks = (rng.choice(len(floor), cities + 1, replace=False) for _ in range(count))
    return [Tour(floor, floor[first], [floor[i] for i in rest]) for first, *rest in picks]
