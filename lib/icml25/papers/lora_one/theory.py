"""The paper's one-layer models, in NumPy, where every theorem can be checked to rounding."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

Factors = tuple[np.ndarray, np.ndarray]


@dataclass(frozen=True)
class Problem:
    """Inputs X [N, d], labelled without noise by W + Δ, through a ReLU if `relu`."""

    X: np.ndarray
    W: np.ndarray
    delta: np.ndarray
    relu: bool = False

    @cached_property
    def covariance(self) -> np.ndarray:
        """Σ = XᵀX / N."""
        return self.X.T @ self.X / len(self.X)

    @cached_property
    def labels(self) -> np.ndarray:
        """The targets, [N, k]."""
        return self.outputs(self.delta)

    @cached_property
    def G(self) -> np.ndarray:
        """The negative gradient at W."""
        return self.descent(np.zeros_like(self.W))

    def outputs(self, update: np.ndarray) -> np.ndarray:
        """What the model with the weight W + `update` gives for X."""
        linear = self.X @ (self.W + update)
        return np.maximum(linear, 0) if self.relu else linear

    def loss(self, update: np.ndarray) -> float:
        """The squared error over 2N."""
        return float(np.sum((self.outputs(update) - self.labels) ** 2) / (2 * len(self.X)))

    def descent(self, update: np.ndarray) -> np.ndarray:
        """The negative gradient of the loss, with respect to the whole weight."""
        if not self.relu:
            return self.covariance @ (self.delta - update)
        outputs = self.outputs(update)
        return self.X.T @ ((self.labels - outputs) * (outputs > 0)) / len(self.X)

    def error(self, A: np.ndarray, B: np.ndarray) -> float:
        """‖AB − Δ‖ / ‖Δ‖, in Frobenius norm."""
        return float(np.linalg.norm(A @ B - self.delta) / np.linalg.norm(self.delta))


def draw_problem(
    N: int, d: int, values: Sequence[float], rng: np.random.Generator, relu: bool = False
) -> Problem:
    """Standard normal X and W [d, d], and a Δ with these singular `values` in random directions."""
    U, V = (np.linalg.qr(rng.normal(size=(d, len(values))))[0] for _ in range(2))
    return Problem(rng.normal(size=(N, d)), rng.normal(size=(d, d)), U * values @ V.T, relu)


def random_start(problem: Problem, rank: int, size: float, rng: np.random.Generator) -> Factors:
    """LoRA's start: normal A with standard deviation `size`, and B zero."""
    d, k = problem.W.shape
    return size * rng.normal(size=(d, rank)), np.zeros((rank, k))


def spectral_start(problem: Problem, rank: int) -> Factors:
    """AB = γ × the best rank-r copy of G. A ReLU passes half the inputs, so γ = 2 there."""
    U, values, Vh = np.linalg.svd(problem.G)
    root = np.sqrt((2 if problem.relu else 1) * values[:rank])
    return U[:, :rank] * root, root[:, None] * Vh[:rank]


def descend(
    problem: Problem, start: Factors, step: float, steps: int, preconditioned: bool = False
) -> Iterator[Factors]:
    """Gradient descent on A and B: the start, and then the factors after each step."""
    A, B = start
    yield A, B
    for _ in range(steps):
        R = problem.descent(A @ B)
        toward_A, toward_B = R @ B.T, A.T @ R
        if preconditioned:
            toward_A = toward_A @ np.linalg.pinv(B @ B.T)
            toward_B = np.linalg.pinv(A.T @ A) @ toward_B
        A, B = A + step * toward_A, B + step * toward_B
        yield A, B


def descend_between(
    problem: Problem, A: np.ndarray, B: np.ndarray, step: float, steps: int
) -> Iterator[np.ndarray]:
    """LoRA-SB: the updates A R B, where only R [r, r] is trained, from G's part between A and B."""
    R = A.T @ problem.G @ B.T
    for _ in range(steps + 1):
        yield A @ R @ B
        R = R + step * A.T @ problem.descent(A @ R @ B) @ B.T


def top_space(M: np.ndarray, rank: int) -> np.ndarray:
    """M's first `rank` left singular vectors, as columns."""
    return np.linalg.svd(M, full_matrices=False)[0][:, :rank]


def share_outside(M: np.ndarray, basis: np.ndarray) -> float:
    """The share of M's Frobenius norm that lies outside the span of `basis`."""
    return float(np.linalg.norm(M - basis @ (basis.T @ M)) / np.linalg.norm(M))


def distance(M: np.ndarray, basis: np.ndarray) -> float:
    """The sine of the widest angle between the span of `basis` and M's top space of that size."""
    ours = top_space(M, basis.shape[1])
    return float(np.linalg.norm(ours - basis @ (basis.T @ ours), 2))
