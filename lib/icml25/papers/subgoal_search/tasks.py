"""The study's problems: tours, and Sokoban rooms cut down to two boxes."""

from collections.abc import Iterable, Iterator
from functools import cache
from itertools import count, islice

import numpy as np

from icml25.data import registry
from icml25.harness.sharing import shared
from icml25.harness.trials import Outcome, Trial
from icml25.papers.subgoal_search.levels import parse_levels, read_levels
from icml25.papers.subgoal_search.puzzles import Sokoban, tours
from icml25.papers.subgoal_search.search import Problem, search, uniform

TOURS, SOKOBAN = "tours", "Sokoban"
SPLITS = ("train", "valid", "test")
FILES = tuple(f"subgoal-search/boxoban_{split}_000.txt" for split in SPLITS)
BOXES, TRIES, PROOF_BUDGET = 2, 4, 3000
SIDE, CITIES = 8, 4


def reduced(level: Sokoban, rng: np.random.Generator) -> Sokoban | None:
    """The same room with two of its boxes and two of its goals, if a few tries find a solution."""
    floor, goals, boxes, player = (
        [(int(y), int(x)) for y, x in np.argwhere(plane)] for plane in level.picture(level.start)
    )
    for _ in range(TRIES):
        kept = ([cells[i] for i in rng.permutation(len(cells))[:BOXES]] for cells in (boxes, goals))
        small = Sokoban(floor, player[0], *kept)
        if len(search([small], uniform, PROOF_BUDGET, batch=PROOF_BUDGET)[0].solution) > 1:
            return small
    return None


def open_rooms(rng: np.random.Generator) -> Iterator[Sokoban]:
    """Small rooms with no inner walls, for runs that must need no download."""
    floor = [(y, x) for y in range(4) for x in range(5)]
    inner = [(y, x) for y in (1, 2) for x in (1, 2, 3)]
    for _ in count():
        player, *boxes = (inner[i] for i in rng.permutation(len(inner))[: BOXES + 1])
        yield Sokoban(floor, player, boxes, (floor[i] for i in rng.permutation(20)[:BOXES]))


def _reduce(split: str, size: int, real: bool) -> Outcome:
    rng, file = np.random.default_rng(SPLITS.index(split)), FILES[SPLITS.index(split)]
    rooms: Iterable[Sokoban] = read_levels(registry.fetch(file)) if real else open_rooms(rng)
    kept = islice(filter(None, (reduced(room, rng) for room in rooms)), size)
    return Outcome({}, {"levels": np.array([str(level) for level in kept])})


@cache
def problems(task: str, split: str, size: int, real: bool) -> list[Problem]:
    """Up to `size` problems. They are the same for every seed."""
    if task == TOURS:
        return list(tours(size, SIDE, CITIES, np.random.default_rng(SPLITS.index(split))))
    work = Trial(_reduce, {"split": split, "size": size, "real": real}, data=FILES * real)
    text = "\n;\n".join(shared(work).arrays["levels"])
    return list(parse_levels(split, enumerate(text.split("\n"))))
