"""Weights built by hand, in float64, with which a block counts exactly.

Each construction makes the sum of the hidden units, gamma, a monotone function of the count k.
"""

import math

import numpy as np
import torch

from icml25.papers.counting.codes import coherence
from icml25.papers.counting.method import RELATION, Block

LEAK = 1e-3  # the most that all other tokens together may weigh in a sharp softmax, in copies


def gamma(variant: str, T: int, L: int) -> np.ndarray:
    """The sum of the hidden units of `orthogonal`, for k = 1, ..., L."""
    k, e, own = np.arange(1.0, L + 1), math.e, math.exp(1 / (L + 1))
    return {
        "dot": 1 + k + L * (T + 2),
        "bos": T + k,
        "bos+sftm": 1 + (e * T + e * k + L - k) / (e * (k + 1) + L - k),
        "lin": k / (L + 1),
        "lin+sftm": (own + k - 1) / (own + L - 1),
        "dot+sftm": e * k / (e * k + L - k),
    }[variant]


def orthogonal(variant: str, T: int, L: int) -> Block:
    """The construction with d = T: p = 1 for a relation, T for an inventory."""
    e, u = np.eye(T), np.ones((T, 1))  # an axis for each token, and their sum
    with_bos = np.vstack([e, u.T])
    # The mixer is A for lin, and otherwise the matrix of the dot product.
    E, mixer, W1, b1 = {
        "dot": (e + u.T, e, u / (T + 1), 0),
        "bos": (with_bos, e, u, -1),
        "bos+sftm": (with_bos, e, u, 0),
        "lin": (e, np.ones((L, L)) / (L + 1), e, -1),
        "lin+sftm": (e, np.eye(L) / (L + 1), e, -1),
        "dot+sftm": (e, e, e, -1),
    }[variant]
    levels = gamma(variant, T, L)
    return _assemble(variant, E, mixer, W1, b1, (levels[:-1] + levels[1:]) / 2)


def tolerated_coherence(variant: str, L: int, inventory: bool) -> float:
    """The coherence below which `overlapping` is exact."""
    return (L - 1) ** -0.5 if inventory and variant != "lin" else 1 / (2 * L - 3)


def overlapping(variant: str, codes: np.ndarray, L: int, inventory: bool) -> Block:
    """A construction without softmax, from unit vectors `codes` that are not quite orthogonal.

    With `inventory` it has p = T. Otherwise, which dot and bos allow, p = 1 and d is one more
    than the codes' own. Neither needs the BOS token, so its embedding is zero.
    """
    (T, d), mu, k = codes.shape, coherence(codes), np.arange(1.0, L + 1)
    gain = (1 - mu) / L  # small enough that the units of all other tokens stay off
    low, high = k - (L - k) * mu, k + (L - k) * mu  # the k copies, and the worst of the rest
    if variant == "lin":
        E, mixer, W1, b1 = codes, np.full((L, L), gain), codes.T, -1
    elif inventory:  # an overlap counts twice, in the score and in the unit
        E, mixer, W1, b1 = codes, gain * np.eye(d), codes.T, -1
        low, high = k, k + (L - k) * mu**2
    else:  # a last coordinate, 1 for every token, adds up the scores
        E = np.column_stack([codes, np.ones(T)])
        mixer, W1, b1 = gain * np.diag([1.0] * d + [0.0]), np.eye(d + 1)[:, -1:], -1
    if variant == "bos":
        E = np.vstack([E, np.zeros(E.shape[1])])
    return _assemble(variant, E, mixer, W1, b1, gain * (high[:-1] + low[1:]) / 2)


def sharp(codes: np.ndarray, L: int, sharpness: float | None = None) -> Block:
    """The bos+sftm construction with p = 1, from any distinct unit vectors and two more axes.

    By default the softmax is just sharp enough to keep other tokens' weight under `LEAK`.
    """
    T, d = codes.shape
    if sharpness is None:
        nearest = (codes @ codes.T)[~np.eye(T, dtype=bool)].max()
        sharpness = math.log(L / LEAK) / (1 - nearest)
    flag = np.eye(d + 2)[-1]  # the axis of BOS; the one before it is 1 for every other token
    E = np.vstack([np.column_stack([codes, np.ones(T), np.zeros(T)]), flag])
    product = np.diag([1.0] * d + [0.0, 0.0])
    product[-2, -1] = 1  # a token scores BOS as it scores its own copies
    share = 1 / np.arange(2.0, L + 2)  # BOS gets 1 / (k + 1) of the attention
    thresholds = (share[:-1] + share[1:]) / 2
    return _assemble("bos+sftm", E, sharpness * product, flag[:, None], 0, thresholds)


def needed_width(variant: str, T: int) -> int:
    """The p of `orthogonal`."""
    return 1 if variant in RELATION else T


def readout(thresholds: np.ndarray, rising: bool = True) -> tuple[np.ndarray, np.ndarray]:
    """Slopes and intercepts of one line a count, where the top line changes at each threshold."""
    ordered = np.sort(thresholds)
    slopes = -3 + 0.5 * np.arange(len(ordered) + 1)
    intercepts = 30 - 0.5 * np.concatenate([[0], np.cumsum(ordered)])
    return (slopes, intercepts) if rising else (slopes[::-1], intercepts[::-1])


def _assemble(
    variant: str,
    E: np.ndarray,
    mixer: np.ndarray,
    W1: np.ndarray,
    b1: float,
    thresholds: np.ndarray,
) -> Block:
    d, p = W1.shape
    slopes, intercepts = readout(thresholds, rising=variant != "bos+sftm")
    weights = {
        "E": E,
        "W1": W1,
        "b1": np.full(p, b1),
        # No count is 0, so its line runs below that of 1.
        "W2": np.tile([slopes[0], *slopes], (p, 1)),
        "b2": np.array([intercepts[0] - 1, *intercepts]),
    }
    if variant.startswith("lin"):
        weights["A"] = mixer
    else:
        weights |= {"WQ": mixer * d**0.5, "WK": np.eye(d)}
    return Block(variant, {n: torch.tensor(w, dtype=torch.float64) for n, w in weights.items()})
