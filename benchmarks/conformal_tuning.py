"""The paper's grid search."""

import contextlib
import io
from collections.abc import Iterator

from conformalopt import ConformalPredictor

from benchmarks.conformal_stream import ALPHA, scores
from benchmarks.timing import Contest
from icml25.papers.online_conformal.method import grid, tune


def contests() -> Iterator[Contest]:
    stream = scores(10_000)

    def ours() -> list[float]:
        best = tune(stream, ALPHA, grid("fixed"))
        return [best.order, best.bias, best.lr]

    def peer() -> list[float]:
        predictor = ConformalPredictor(ALPHA, hypers={})
        with contextlib.redirect_stdout(log := io.StringIO()), contextlib.redirect_stderr(log):
            predictor.fit(stream.tolist())
        return [predictor.hypers[name] for name in ("p_order_qt", "bias", "lr")]

    yield Contest("The best of 231 settings on 10,000 scores", ours, peer, 0, rounds=2)
