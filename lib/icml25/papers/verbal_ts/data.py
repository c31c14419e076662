"""The study's two sets of described series: the paper's Synth-U, and stock prices."""

import json
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from icml25.data import registry
from icml25.papers.verbal_ts import synth_u
from icml25.papers.verbal_ts.captions import REWORDINGS, describe

SYNTH_U, STOCKS = "Synth-U", "stocks"
TRAIN, TEST = "train", "test"
STOCK_FILES = {split: f"verbal-ts/truce_stock_{split}.json" for split in (TRAIN, TEST)}


class Pairs(NamedTuple):
    """Series [example, variable, time] and their captions, with their plans if they have any."""

    series: np.ndarray
    captions: list[str]
    plans: np.ndarray | None = None


def files(data: str) -> tuple[str, ...]:
    """The registry's files that a data set needs."""
    return tuple(STOCK_FILES.values()) if data == STOCKS else ()


@lru_cache(2)
def load(data: str, train: int, test: int) -> dict[str, Pairs]:
    """The parts of a data set, which are the same for every seed."""
    return stocks() if data == STOCKS else generated(train, test)


def generated(train: int, test: int) -> dict[str, Pairs]:
    """Synth-U, with so many series of each primary combination. The test set is also reworded."""
    rng, parts = np.random.default_rng(0), {}
    for part, each in ((TRAIN, train), (TEST, test)):
        plans = synth_u.draw_plans(each, rng)
        series = synth_u.draw_series(plans, rng)[:, None]
        parts[part] = Pairs(series, list(map(describe, plans)), plans)
    for way in REWORDINGS:
        parts[way] = parts[TEST]._replace(captions=[describe(plan, way) for plan in plans])
    return parts


def stocks() -> dict[str, Pairs]:
    """TRUCE's prices, once for each of their captions. Each series is centred on its own mean."""
    parts = {}
    for split, name in STOCK_FILES.items():
        entries = json.loads(registry.fetch(name).read_bytes()).values()
        pairs = [(entry["series"], text) for entry in entries for text in entry["annotations"]]
        series = np.array([[values] for values, _ in pairs], np.float32)
        parts[split] = Pairs(series - series.mean(-1, keepdims=True), [text for _, text in pairs])
    scale = parts[TRAIN].series.std()
    return {split: part._replace(series=part.series / scale) for split, part in parts.items()}
