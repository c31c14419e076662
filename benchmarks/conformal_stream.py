"""Linear quantile tracking over a long stream."""

from collections.abc import Iterator

import numpy as np
from conformalopt import ConformalPredictor

from benchmarks.timing import Contest
from icml25.papers.online_conformal.method import Tracker, run_tracker

ALPHA = 0.1


def scores(count: int) -> np.ndarray:
    """Absolute errors whose size comes in spells."""
    size = 1.2 + np.sin(np.arange(count) / 40)
    return np.abs(np.random.default_rng(0).normal(0, size))


def contests() -> Iterator[Contest]:
    stream, tracker = scores(500_000), Tracker(order=2, bias=1.0, lr=0.01)
    listed = stream.tolist()

    def peer() -> list[float]:
        hypers = {"lr": tracker.lr, "p_order_qt": tracker.order, "bias": tracker.bias}
        predictor = ConformalPredictor(ALPHA, hypers=hypers)
        predictor.init_active_fields()
        for score in listed:
            predictor.step(predictor.predict(), score)
        return predictor.get_predictions()

    def ours() -> np.ndarray:
        return run_tracker(stream, ALPHA, tracker)[0]

    yield Contest("Thresholds for 500,000 scores, with two lags", ours, peer, 1e-9, rounds=3)
