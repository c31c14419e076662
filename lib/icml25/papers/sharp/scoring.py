"""Scoring reconstructions, and the search that tunes a method for its score."""

from collections.abc import Callable, Mapping

import numpy as np
from scipy import optimize
from skimage.metrics import structural_similarity

from icml25.harness.trials import Outcome

ERROR_RANGE = 0.25  # a kept map of absolute errors is cut off here

Ranges = Mapping[str, tuple[float, float]]


def psnr(answers: np.ndarray, images: np.ndarray) -> float:
    """The images' mean peak signal-to-noise ratio in dB, with answers clipped to [0, 1]."""
    errors = (np.nan_to_num(answers).clip(0, 1) - images) ** 2
    return float(np.mean(-10 * np.log10(errors.mean(axis=(-2, -1)))))


def scored(
    answers: np.ndarray, truth: np.ndarray, chosen: Mapping[str, float], shown: int | None
) -> Outcome:
    """A trial's scores and the settings that it used, with the picture of the answer `shown`."""
    pairs = list(zip(np.nan_to_num(answers).clip(0, 1), truth, strict=True))
    ssim = np.mean([structural_similarity(*pair, data_range=1) for pair in pairs])
    # A label, not numbers: near a flat peak, another processor's search ends somewhere else.
    used = ", ".join(f"{name} {value:g}" for name, value in chosen.items()) or "nothing"
    metrics = {"psnr": psnr(answers, truth), "ssim": ssim, "tuned": used}
    if shown is None:
        return Outcome(metrics)
    answer, image = pairs[shown]
    error = (np.abs(answer - image) / ERROR_RANGE).clip(max=1)
    levels = {"answer": (255 * answer).round(), "error": (63 * error).round()}
    kept = {name: values.astype(np.uint8) for name, values in levels.items()}
    return Outcome(metrics, kept | {"shown_psnr": np.array([psnr(answer, image)])})


def tune(
    score: Callable[[dict[str, float]], float], ranges: Ranges, tries: int
) -> dict[str, float]:
    """The best of at most `tries` settings, by a search that fits quadratics on a log scale."""
    low, high = np.log(list(ranges.values())).T
    tried = []

    def cost(point: np.ndarray) -> float:
        values = np.exp(low + (high - low) * point)
        chosen = {name: float(f"{value:.3g}") for name, value in zip(ranges, values, strict=True)}
        tried.append((score(chosen), chosen))
        return -tried[-1][0]

    middle, box = np.full(len(ranges), 0.5), [(0, 1)] * len(ranges)
    options = {"maxfev": tries, "initial_tr_radius": 0.2, "final_tr_radius": 0.02}
    optimize.minimize(cost, middle, method="COBYQA", bounds=box, options=options)
    return max(tried, key=lambda pair: pair[0])[1]
