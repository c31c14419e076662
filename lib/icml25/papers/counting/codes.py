"""Unit vectors for T tokens in fewer than T dimensions, and how much they overlap."""

import math

import numpy as np

STARTS = 4
POWERS = (4, 16, 64, 256)


def coherence(codes: np.ndarray) -> float:
    """The largest size of a dot product between two different rows."""
    return float(np.abs(codes @ codes.T - np.eye(len(codes))).max())


def welch(T: int, d: int) -> float:
    """The coherence that no T unit vectors in d dimensions can get below."""
    return math.sqrt(max(T - d, 0) / (d * (T - 1)))


def welch_dimension(T: int, mu: float) -> int:
    """The least d at which Welch's bound allows a coherence of `mu`."""
    return math.ceil(T / (1 + (T - 1) * mu**2) - 1e-9)


def binary(T: int) -> np.ndarray:
    """The binary digits of 1, ..., T, each scaled to length one."""
    return _unit(np.arange(1, T + 1)[:, None] >> np.arange(T.bit_length()) & 1)


def circle(T: int) -> np.ndarray:
    """T points evenly spaced on the unit circle."""
    angles = 2 * np.pi * np.arange(T) / T
    return np.column_stack([np.cos(angles), np.sin(angles)])


def spread(T: int, d: int, rng: np.random.Generator) -> np.ndarray:
    """Codes of low coherence, by local search on ever higher norms of their overlaps."""
    from scipy.optimize import minimize

    if d >= T:
        return np.eye(T, d)

    def log_norm(flat: np.ndarray, power: int) -> tuple[float, np.ndarray]:
        raw = flat.reshape(T, d)
        codes = _unit(raw)
        overlaps = codes @ codes.T - np.eye(T)
        top = np.abs(overlaps).max()
        odd = np.sign(overlaps) * (np.abs(overlaps) / top) ** (power - 1)
        total = np.sum(odd * overlaps)
        slope = 2 * odd @ codes / total
        slope -= codes * np.sum(slope * codes, axis=1, keepdims=True)  # along the sphere
        slope /= np.linalg.norm(raw, axis=1, keepdims=True)
        return math.log(top) + math.log(total / top) / power, slope.ravel()

    def search(flat: np.ndarray) -> np.ndarray:
        for power in POWERS:
            options = {"maxiter": 200}
            flat = minimize(log_norm, flat, (power,), "L-BFGS-B", jac=True, options=options).x
        return _unit(flat.reshape(T, d))

    return min(map(search, rng.normal(size=(STARTS, T * d))), key=coherence)


def _unit(rows: np.ndarray) -> np.ndarray:
    return rows / np.linalg.norm(rows, axis=1, keepdims=True)
