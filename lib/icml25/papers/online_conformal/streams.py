"""Streams of scores: the 19 real ones, and generated ones whose truth is known."""

import numpy as np
import pandas as pd
from scipy.signal import lfilter

from icml25.data import registry
from icml25.papers.online_conformal.streaming import QuantileTracker

BENCHMARK = {
    f"{label} {forecaster}": f"online-conformal/{stem}_{forecaster}_absolute-residual_scores.csv"
    for label, stem in [(s, s) for s in ("MSFT", "AMZN", "GOOGL")] + [("Climate", "daily-climate")]
    for forecaster in ("ar", "theta", "prophet", "transformer")
}
ERCOT = {
    "ERCOT": "online-conformal/ercot_load_10000.npy",
    "ERCOT start": "online-conformal/ercot_load_1000_start.npy",
}
REAL = BENCHMARK | {"Elec2": "online-conformal/electricity-normalized.csv"} | ERCOT
GENERATED = {f"Generated {memory}": memory for memory in (0.0, 0.8, 0.95, 0.99)}
HOSTILE = ("drifting", "switching", "adversarial")
AR2 = (0.3, -0.3)  # the authors' example: the weights of the last score and the one before


def load_stream(name: str) -> tuple[np.ndarray, np.ndarray]:
    """The validation and test parts of a stream, under the paper's protocol."""
    if name in GENERATED:
        y, forecast = demand(930, GENERATED[name], np.random.default_rng(0))
        scores = np.abs(y - forecast)
    elif name in BENCHMARK:
        scores = np.loadtxt(registry.fetch(REAL[name]))
    elif name in ERCOT:
        scores = np.load(registry.fetch(REAL[name])).astype(float)
    else:  # the forecast is the mean of 24 half-hours, starting a day earlier
        y = pd.read_csv(registry.fetch(REAL[name]))["nswdemand"].to_numpy()
        means = np.lib.stride_tricks.sliding_window_view(y, 24).mean(axis=1)
        scores = np.abs(y[48:] - means[: len(y) - 48])
    scores = scores[30:]
    cut = int((0.25 if name in ERCOT or name == "Elec2" else 0.33) * len(scores))
    return scores[:cut], scores[cut:]


def demand(steps: int, memory: float, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Hourly demand and its forecast. The forecast's error is an AR(1) of variance one."""
    forecast = 20 + 1.5 * np.sin(2 * np.pi * np.arange(steps) / 24)
    error = lfilter([np.sqrt(1 - memory**2)], [1, -memory], rng.normal(size=steps))
    return forecast + error, forecast


def autoregressive(steps: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """The AR(2) example with standard normal noise, and each score's mean given the past."""
    noise = rng.normal(size=steps)
    scores = lfilter([1], [1, -AR2[0], -AR2[1]], noise)
    return scores, scores - noise


def hostile(
    kind: str, steps: int, tracker: QuantileTracker, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Play scores in [0, 1] against `tracker`, and return them with its thresholds.

    The adversary sees each threshold, and lands above it whenever there is room.
    """
    luck = rng.random(steps)
    if kind == "drifting":
        planned = luck * (
            0.55 + 0.45 * np.sin(2 * np.pi * (3 * np.arange(steps) / steps + luck[0]))
        )
    else:  # a new range about every 500 steps
        regime = np.cumsum(rng.random(steps) < 1 / 500)
        low, high = np.sort(rng.random((2, regime[-1] + 1)), axis=0)[:, regime]
        planned = low + luck * (high - low)
    scores, thresholds = np.zeros((2, steps))
    for t, (score, chance) in enumerate(zip(planned.tolist(), luck.tolist(), strict=True)):
        threshold = tracker.predict()
        if kind == "adversarial":
            score = 1 - chance * (1 - max(threshold, 0.0)) if threshold < 1 else chance
        tracker.update(score)
        scores[t], thresholds[t] = score, threshold
    return scores, thresholds
