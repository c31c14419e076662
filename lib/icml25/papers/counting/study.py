"""The study of counting in one transformer block: its arms, then its claims."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from icml25.data.checks import one_of, whole_number
from icml25.harness.claims import Claim, Condition, above, at_most, control
from icml25.harness.intervals import Untested, exact, student
from icml25.harness.study import Profile, Study, changed
from icml25.harness.trials import Results, Trial
from icml25.papers.counting.experiments import (
    SCALES,
    Scale,
    luck,
    orthogonal,
    overlapping,
    phases,
    sharp,
)
from icml25.papers.counting.method import INVENTORY, RELATION, VARIANTS

LEAST_STEPS = 4000
PAPER = {"T": 32, "L": 10}


@dataclass(frozen=True)
class Settings:
    """What `--set` may change.

    `steps` is the length of every training run, and `restarts` the number of blocks a seed at each
    width in "One step beyond". `code_dimensions` are those searched for 32 nearly orthogonal codes.
    `scale` is `small`, or `paper` for the paper's alphabet, length, widths and step size.
    """

    steps: int = 12_000
    restarts: int = 4
    code_dimensions: tuple[int, ...] = (*range(6, 16), *range(16, 28, 2), *range(28, 33))
    scale: str = "small"

    def __post_init__(self) -> None:
        one_of("scale", self.scale, tuple(SCALES))
        whole_number("steps", self.steps, 1, 1_000_000)
        whole_number("restarts", self.restarts, 1, 100)
        whole_number("The number of code_dimensions", len(self.code_dimensions), 1)
        for d in self.code_dimensions:
            whole_number("Each of code_dimensions", d, 2, PAPER["T"])


def trials(settings: Settings, seeds: Sequence[int]) -> Iterator[Trial]:
    """The arms."""
    for variant in VARIANTS:
        yield Trial(orthogonal, {"variant": variant, **PAPER})
    for code in ("binary", "circle"):
        yield Trial(sharp, {"code": code, "T": 31, "L": 10})
    yield Trial(overlapping, {**PAPER, "dimensions": sorted(set(settings.code_dimensions))})
    common = {"steps": settings.steps} | changed(settings, "scale")
    for seed in seeds:
        for variant in VARIANTS:
            yield Trial(phases, common | {"variant": variant}, seed)
        for variant in RELATION:
            yield Trial(luck, common | {"variant": variant, "restarts": settings.restarts}, seed)


def scale_of(results: Results) -> Scale:
    """The scale at which these blocks were trained."""
    return SCALES[next(iter(results.select("phases"))).settings.get("scale", "small")]


def by_seed(results: Results, variant: str, metric: str) -> np.ndarray:
    """One metric of a variant's trained blocks, for each seed."""
    return results.select("phases", variant=variant).table()[metric].to_numpy()


def mean_accuracy(results: Results, variants: Sequence[str], p: int) -> np.ndarray:
    """Accuracy at width `p` for each seed, averaged over the variants and over d = T and 2T."""
    T = scale_of(results).T
    return np.mean(
        [by_seed(results, v, f"d{d}_p{p}") for v in variants for d in (T, 2 * T)], axis=0
    )


def _needs_training(settings: Settings) -> None:
    if settings.steps < LEAST_STEPS:
        raise Untested(f"It needs {LEAST_STEPS:,} steps, and this run has {settings.steps:,}.")


def _exact(results: Results, settings: Settings) -> list[Condition]:
    return [
        at_most(f"{r.settings['variant']}: wrong counts", exact(r.metrics["mistakes"]), 0)
        for r in results.select("orthogonal")
    ]


def _few_units(results: Results, settings: Settings) -> list[Condition]:
    _needs_training(settings)
    lead = mean_accuracy(results, RELATION, 4) - mean_accuracy(results, INVENTORY, 4)
    wide = mean_accuracy(results, INVENTORY, 2 * scale_of(results).T)
    return [
        above("The lead of dot, bos and bos+sftm at p = 4, in points", student(100 * lead), 30),
        control(above("The other three learn when wide: accuracy, %", student(100 * wide), 50)),
    ]


def _inventory(results: Results, settings: Settings) -> list[Condition]:
    _needs_training(settings)
    T = scale_of(results).T
    return [
        above(
            f"{variant}, d = {d}: accuracy, %",
            student(100 * by_seed(results, variant, f"d{d}_p{2 * T}")),
            95,
        )
        for variant in INVENTORY
        for d in (T, 2 * T)
    ]


def _few_dimensions(results: Results, settings: Settings) -> list[Condition]:
    trial = results.one("sharp", code="binary")
    bound = math.ceil(math.log2(trial.settings["T"] + 1)) + 2
    return [
        at_most("Binary codes: wrong counts", exact(trial.metrics["mistakes"]), 0),
        at_most("Their dimension, d", exact(trial.metrics["d"]), bound),
    ]


def _mechanisms(results: Results, settings: Settings) -> list[Condition]:
    _needs_training(settings)
    T = scale_of(results).T
    relation = results.select("luck", variant="bos+sftm").table()
    inventory = results.select("phases", variant="lin+sftm").table()
    correlation, lost = relation["correlation"], inventory["lost_at_half_rank"]
    accuracies = {
        "bos+sftm": relation["best_accuracy"],
        "lin+sftm": inventory[f"d{2 * T}_p{2 * T}"],
    }
    return [
        above("bos+sftm: |rank correlation| of attention to BOS with k", student(correlation), 0.9),
        above("lin+sftm: effective rank of the first layer", student(inventory["rank"]), T / 2),
        above("lin+sftm: points lost when cut to rank T/2", student(100 * lost), 5),
        *(control(above(f"{v}: accuracy, %", student(100 * a), 50)) for v, a in accuracies.items()),
    ]


CLAIMS = (
    Claim(
        "CO1",
        "All six constructions are exact.",
        source="The constructions for d = T",
        published=None,
        rule="At T = 32 and L = 10, no count is wrong on any partition of L, each spelt in 50 "
        "random ways, or on any pair of tokens in any proportion.",
        data="synthetic",
        test=_exact,
    ),
    Claim(
        "CO2",
        "Only relation-based models count with few units.",
        source="Abstract; the phase diagrams",
        published=None,
        rule="At T = 16 and p = 4, averaged over d = 16 and 32, dot, bos and bos+sftm beat the "
        "other three by over 30 points of accuracy on average.",
        data="synthetic",
        test=_few_units,
    ),
    Claim(
        "CO3",
        "An inventory closes the gap.",
        source="Abstract; the phase diagrams",
        published=None,
        rule="At T = 16 and p = 32, each of lin, lin+sftm and dot+sftm has a mean accuracy above "
        "95%, both at d = 16 and at d = 32.",
        data="synthetic",
        test=_inventory,
    ),
    Claim(
        "CO4",
        "Softmax needs few dimensions.",
        source="Abstract; the construction for d < T",
        published="d = ⌈log₂(T + 1)⌉ + 2 (the authors' code)",
        rule="At T = 31 and L = 10, bos+sftm with binary codes, p = 1 and d = 7 gets no count "
        "wrong, on strings like those of CO1.",
        data="synthetic",
        test=_few_dimensions,
    ),
    Claim(
        "CO5",
        "Trained models use these mechanisms.",
        source="Abstract; the introspection of trained models",
        published=None,
        rule="At d = 32: in bos+sftm with p = 4 (each seed's most accurate restart), the attention "
        "to BOS has |rank correlation| above 0.9 with the count; in lin+sftm with p = 32, the "
        "first layer's effective rank is above T/2, and cutting it to rank T/2 costs over 5 "
        "points of accuracy.",
        data="synthetic",
        test=_mechanisms,
    ),
)

STUDY = Study(
    title="Counting in Small Transformers: The Delicate Interplay between Attention and "
    "Feed-Forward Layers",
    profiles={
        "quick": Profile(Settings(steps=100, restarts=1, code_dimensions=(8, 14, 31)), seeds=2),
        "full": Profile(Settings(), seeds=5),
        "large": Profile(Settings(steps=156_250, scale="paper"), seeds=5),
    },
    trials=trials,
    claims=CLAIMS,
)
