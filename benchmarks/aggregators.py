"""Robust aggregation of 100 clients' models."""

from collections.abc import Iterator

import numpy as np
from flwr.server.strategy.aggregate import aggregate_krum, aggregate_median

from benchmarks.timing import Contest
from icml25.papers.spmc import median, multi_krum

CORRUPTED = 20


def contests() -> Iterator[Contest]:
    rng = np.random.default_rng(0)
    models = rng.standard_normal((100, 1_000_000), np.float32)
    models *= rng.uniform(1, 2, (100, 1)).astype(np.float32)
    results = [([row], 1) for row in models]
    yield Contest(
        "The median of 100 × 1,000,000 parameters",
        lambda: median(models),
        lambda: aggregate_median(results)[0],
        1e-6,
        rounds=3,
    )
    # Flower sums squared distances and we plain ones. Here both find the same client.
    yield Contest(
        "Krum on the same",
        lambda: multi_krum(models, CORRUPTED, keep=1),
        lambda: aggregate_krum(results, CORRUPTED, to_keep=0)[0],
        0,
        rounds=2,
    )
