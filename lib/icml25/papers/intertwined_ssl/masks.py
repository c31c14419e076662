"""Which patches to hide (Figure 4). Either shape grows until it covers a share ρ of the crop."""

import numpy as np

RHO = (0.1, 0.5)  # each mask draws its own ρ, uniformly (Table 5)
PIECES = 16  # boxes or bands that are drawn for a mask: more than it needs


def boxes(count: int, rows: int, columns: int, rng: np.random.Generator) -> np.ndarray:
    """[count, row, column]: boxes, one after another. The last is cut short at ρ."""
    down, across = (np.isfinite(_spans(count, n, n // 4, n // 2, rng)) for n in (rows, columns))
    inside = down[..., :, None] & across[..., None, :]  # [count, box, row, column]
    first = np.where(inside.any(1), inside.argmax(1), PIECES).reshape(count, -1)
    turn = first.argsort(kind="stable").argsort()
    hidden = np.rint(rng.uniform(*RHO, (count, 1)) * rows * columns).clip(min=1)
    return (turn < hidden).reshape(count, rows, columns)


def crosses(count: int, rows: int, columns: int, rng: np.random.Generator) -> np.ndarray:
    """[count, row, column]: bands of whole rows and of whole columns in turn, up to about ρ."""
    down, across = (_spans(count, n, 1, n // 4, rng) for n in (rows, columns))
    band, later = np.arange(PIECES)[:, None], rng.integers(2, size=(count, 1, 1))
    down, across = (2 * band + later + down).min(1), (2 * band + 1 - later + across).min(1)
    turn = np.minimum(down[:, :, None], across[:, None, :])
    # A line is hidden whole, so stop at the one that holds the patch half a line short of ρ.
    last = rng.uniform(*RHO, count) * rows * columns - (rows + columns) / 4
    stop = np.sort(turn.reshape(count, -1))[np.arange(count), last.clip(min=0).astype(int)]
    return turn <= stop[:, None, None]


def _spans(count: int, n: int, least: int, most: int, rng: np.random.Generator) -> np.ndarray:
    """[count, piece, n]: from 0 to under 1 along a random run of lines, and infinite elsewhere."""
    length = rng.integers(max(1, least), max(1, most) + 1, (count, PIECES, 1))
    along = (np.arange(n) - rng.integers(n - length + 1)) / length
    return np.where((along >= 0) & (along < 1), along, np.inf)


SHAPES = {"cross": crosses, "box": boxes}
