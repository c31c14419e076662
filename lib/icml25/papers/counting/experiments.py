"""The trials: checks of the hand-built weights, and training over sizes and over restarts."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from icml25.harness.machine import device
from icml25.harness.trials import Outcome
from icml25.papers.counting import codes, constructions, method, probes, task, training


class Scale(NamedTuple):
    """The alphabet and length of the trained blocks, their grid of d and p, and Adam's rate."""

    T: int
    L: int
    dimensions: tuple[int, ...]
    widths: tuple[int, ...]
    rate: float


SCALES = {
    "small": Scale(16, 8, (2, 4, 8, 16, 32), (1, 2, 4, 8, 16, 32), training.RATE),
    "paper": Scale(32, 10, (2, 4, 8, 16, 32, 64, 128), (1, 2, 4, 8, 16, 32, 64, 128), 1e-3),
}
NARROW = 4  # hidden units of one block that we look inside. The other has 2T, and both d = 2T
FEW_WIDTHS = (1, 2, 3, 4, 8)
TEST_STRINGS = 2000
SPELLINGS = 50  # of each partition
# A variant, and whether it keeps an inventory.
OVERLAPPING = (("lin", True), ("dot", False), ("bos", False), ("dot", True), ("bos", True))


def hard_strings(T: int, L: int) -> np.ndarray:
    """Every pattern of counts, and every worst case for overlapping embeddings."""
    patterns = task.every_partition(T, L, SPELLINGS, np.random.default_rng(0))
    return np.vstack([patterns, task.every_pair(T, L)])


def held_out(T: int, L: int, size: int = TEST_STRINGS) -> np.ndarray:
    """The strings on which every trained block is scored, from a stream that no training uses."""
    return task.sample(T, L, size, np.random.default_rng(np.random.SeedSequence(0, spawn_key=[1])))


def orthogonal(variant: str, T: int, L: int) -> Outcome:
    """The mistakes of a construction with d = T."""
    return _mistakes(constructions.orthogonal(variant, T, L), hard_strings(T, L))


def sharp(code: str, T: int, L: int) -> Outcome:
    """The mistakes of the sharp softmax, on binary codes or on a circle."""
    points = {"binary": codes.binary, "circle": codes.circle}[code](T)
    return _mistakes(constructions.sharp(points, L), hard_strings(T, L))


def overlapping(T: int, L: int, dimensions: Sequence[int]) -> Outcome:
    """The coherence found in each dimension, and the accuracy of each construction from it."""
    strings = hard_strings(T, L)
    found = [codes.spread(T, d, np.random.default_rng(0)) for d in dimensions]
    accuracy = [
        [method.accuracy(constructions.overlapping(v, c, L, inventory), strings) for c in found]
        for v, inventory in OVERLAPPING
    ]
    coherence = np.array([codes.coherence(points) for points in found])
    arrays = {"coherence": coherence, "accuracy": np.array(accuracy)}
    return Outcome({"positions": strings.size}, arrays)


def phases(variant: str, steps: int, seed: int, scale: str = "small") -> Outcome:
    """Train one block at every (d, p), and look inside the narrow one and the wide one."""
    T, L, dimensions, widths, rate = SCALES[scale]
    narrow, wide = (2 * T, NARROW), (2 * T, 2 * T)
    rng, test = np.random.default_rng(seed), held_out(T, L)
    starts = {
        (d, p): method.initialise(variant, T, L, d, p, rng) for d in dimensions for p in widths
    }
    trained = training.train(list(starts.values()), steps, rng, device(), rate)
    blocks = dict(zip(starts, trained, strict=True))
    accuracy = {size: method.accuracy(block, test) for size, block in blocks.items()}
    by_rank = [method.accuracy(probes.cut_to_rank(blocks[wide], r + 1), test) for r in range(T)]
    metrics = {
        "constant_guess": np.bincount(task.counts(test).ravel()).max() / test.size,
        **{f"d{d}_p{p}": value for (d, p), value in accuracy.items() if d >= T and p in (4, 2 * T)},
        "rank": probes.effective_rank(probes.first_layer(blocks[wide])),
        "untrained_rank": probes.effective_rank(probes.first_layer(starts[wide])),
        "lost_at_half_rank": accuracy[wide] - by_rank[T // 2 - 1],
    }
    arrays = {
        "accuracy": np.reshape(list(accuracy.values()), (len(dimensions), len(widths))),
        "by_rank": np.array(by_rank),
    }
    if variant == "bos+sftm":
        metrics["correlation"] = probes.bos_correlation(blocks[narrow], test)
        metrics["untrained_correlation"] = probes.bos_correlation(starts[narrow], test)
    kept = blocks[narrow if variant in method.RELATION else wide]
    return Outcome(metrics, arrays | _weights(kept))


def luck(variant: str, steps: int, restarts: int, seed: int, scale: str = "small") -> Outcome:
    """Train several blocks at each small p, with d = 2T. The arrays are indexed [restart, p]."""
    T, L, *_, rate = SCALES[scale]
    rng, test = np.random.default_rng([seed, 1]), held_out(T, L)
    starts = [method.initialise(variant, T, L, 2 * T, p, rng) for p in FEW_WIDTHS * restarts]
    blocks = training.train(starts, steps, rng, device(), rate)
    accuracy = np.reshape([method.accuracy(block, test) for block in blocks], (restarts, -1))
    live = np.reshape([probes.live_units(block, test) for block in blocks], (restarts, -1))
    metrics, arrays = {"mean_accuracy": accuracy.mean()}, {"accuracy": accuracy, "live": live}
    if variant == "bos+sftm":  # CO5 looks inside the best narrow block, chosen on other strings
        validation = task.sample(T, L, TEST_STRINGS, rng)
        narrow = (block for block in blocks if block.weights["W1"].shape == (2 * T, NARROW))
        best = max(narrow, key=lambda block: method.accuracy(block, validation))
        metrics["best_accuracy"] = method.accuracy(best, test)
        metrics["correlation"] = probes.bos_correlation(best, test)
        arrays |= _weights(best)
    return Outcome(metrics, arrays)


def _weights(block: method.Block) -> dict[str, np.ndarray]:
    return {f"weights.{name}": w.numpy() for name, w in block.weights.items()}


def _mistakes(block: method.Block, strings: np.ndarray) -> Outcome:
    d, p = block.weights["W1"].shape
    wrong = np.sum(method.predict(block, strings) != task.counts(strings))
    return Outcome({"d": d, "p": p, "positions": strings.size, "mistakes": wrong})
