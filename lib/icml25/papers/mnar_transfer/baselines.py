"""Stand-ins for the paper's baselines, and the best that the estimator could do."""

import numpy as np

from icml25.papers.mnar_transfer.method import thin_svd


def target_only(target: np.ndarray, rank: int) -> np.ndarray:
    """Universal singular value thresholding, which sees no source. NaN marks unseen entries."""
    seen, filled = ~np.isnan(target), np.nan_to_num(target)
    estimate = np.zeros(target.shape)
    if not filled.any():
        return estimate
    # Empty rows and columns add only zeros to the SVD, so it is taken without them.
    block = np.ix_(seen.any(axis=1), seen.any(axis=0))
    U, s, Vt = thin_svd(filled[block])
    cut = 2.02 * np.sqrt(max(target.shape) * seen.mean()) * np.abs(filled).max()
    kept = np.flatnonzero(s[:rank] > cut)
    estimate[block] = U[:, kept] * s[kept] @ Vt[kept] / seen.mean()
    return estimate


def pooled(source: np.ndarray, target: np.ndarray, rank: int) -> np.ndarray:
    """Average the two matrices where both are seen, use either elsewhere, and truncate."""
    count = np.add(~np.isnan(source), ~np.isnan(target), dtype=float)
    mean = (np.nan_to_num(source) + np.nan_to_num(target)) / np.maximum(count, 1)
    U, s, Vt = thin_svd(mean)
    return U[:, :rank] * s[:rank] @ Vt[:rank]


def oracle(U: np.ndarray, V: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """The true target projected on the source's subspaces: no core has a lower MSE."""
    return U @ (U.T @ truth @ V) @ V.T
