"""The study of intertwined content and position: its arms, then its claims."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from icml25.data import images
from icml25.data.checks import one_of, whole_number
from icml25.harness.claims import Claim, Condition, above, below, control, only
from icml25.harness.intervals import Interval, Untested, exact, student
from icml25.harness.study import Pins, Profile, Study
from icml25.harness.trials import Results, Trial
from icml25.papers.intertwined_ssl import experiments
from icml25.papers.intertwined_ssl.experiments import (
    BASE,
    BOTH,
    CONTENT,
    FIELD,
    MASKING,
    POSITION,
    RANDOM,
)

# Box AP on COCO with a ViT-S, from Tables 2 and 4b.
PUBLISHED = {BASE: 41.3, FIELD: 43.2, MASKING: 43.7, BOTH: 44.8, CONTENT: 43.4, POSITION: 21.7}


@dataclass(frozen=True)
class Settings:
    """What `--set` may change.

    `pool` counts the unlabelled scenes, of which a detector sees an eighth with their boxes.
    `steps` pretrain and `head_steps` fine-tune. `network` is `small` or `vit-tiny`.
    """

    images: str = "fashion"
    pool: int = 6144
    steps: int = 800
    head_steps: int = 576  # twelve epochs, as in the paper
    network: str = "small"

    def __post_init__(self) -> None:
        one_of("images", self.images, tuple(images.CLASSES))
        whole_number("pool", self.pool, 96, 200_000)
        one_of("network", self.network, tuple(experiments.NETWORKS))
        whole_number("steps", self.steps, 1, 1_000_000)
        whole_number("head_steps", self.head_steps, 1, 1_000_000)


def trials(settings: Settings, seeds: Sequence[int]) -> Iterator[Trial]:
    """A seed fixes the scenes, the first weights, the crops and the masks."""
    yield Trial(experiments.agreement, {"pairs": 200}, 0)
    common = {"images": settings.images, "count": settings.pool, "network": settings.network}
    for seed in seeds:
        for arm in experiments.ARMS:
            steps = {"steps": 0 if arm == RANDOM else settings.steps}
            own = {"arm": arm, "head_steps": settings.head_steps} | steps
            yield Trial(experiments.backbone, common | own, seed, images.files(settings.images))


def ap(results: Results, arm: str) -> np.ndarray:
    """An arm's AP after fine-tuning, for each seed."""
    return results.by_seed("backbone", "ap", arm=arm)


def lead(results: Results, arm: str, rival: str) -> Interval:
    """An arm's AP minus a rival's, paired by seed."""
    return student(ap(results, arm) - ap(results, rival))


def _pretraining_helps(results: Results, settings: Settings) -> Condition:
    if not images.files(settings.images):
        raise Untested("It needs the real pictures of the full profile.")
    return control(above("The base's AP minus the random start's", lead(results, BASE, RANDOM), 0))


def _follows(results: Results, settings: Settings) -> list[Condition]:
    gaps = results.select("agreement").table()
    return [
        below("The largest gap at a shared point", exact(gaps["field"].max()), 1e-5),
        control(above("The same with the usual table", exact(gaps["table"].max()), 0.1)),
    ]


def _table_4b(results: Results, settings: Settings) -> list[Condition]:
    helps = _pretraining_helps(results, settings)
    return [
        above("AP with half of each minus content masks alone", lead(results, BOTH, CONTENT), 0),
        above(
            "Content masks alone minus position masks alone", lead(results, CONTENT, POSITION), 0
        ),
        helps,
    ]


def _table_2(results: Results, settings: Settings) -> list[Condition]:
    helps, names = _pretraining_helps(results, settings), {FIELD: "the field", MASKING: "the masks"}
    return [
        above("AP with both minus the base's", lead(results, BOTH, BASE), 0),
        *(above(f"With {n} minus the base's", lead(results, a, BASE), 0) for a, n in names.items()),
        *(above(f"With both minus with {n}", lead(results, BOTH, a), 0) for a, n in names.items()),
        helps,
    ]


CLAIMS = (
    Claim(
        "IS1",
        "Our field of positions gives a point the same embedding in two crops, to within 1e-5.",
        kind="ours",
        source="Our check of the field",
        published=None,
        rule="In 200 pairs of overlapping crops, about half of them flipped, the embeddings of "
        "shared points agree to 1e-5.",
        unit="units of the embedding",
        data="synthetic",
        test=_follows,
        needs=("agreement",),
    ),
    Claim(
        "IS6",
        "With a fine-tuned backbone, masking content in half of the images and position in the "
        "rest detects better than content masks alone, which detect better than position masks "
        "alone.",
        kind="result",
        headline=True,
        match="order",
        source="Table 4b",
        published="44.8, 43.4 and 21.7 box AP on COCO",
        rule="Both differences in AP are above zero, paired by seed. Control: the base's "
        "pretraining beats a random start.",
        unit="points of AP",
        data="synthetic",
        test=_table_4b,
        needs=(only("backbone", arm=[RANDOM, BASE, BOTH, CONTENT, POSITION]),),
    ),
    Claim(
        "IS7",
        "With a fine-tuned backbone, the field and position masks each detect better than the "
        "base, and both together better than either.",
        kind="result",
        match="order",
        source="Table 2",
        published="43.2 and 43.7 box AP on COCO against 41.3, and 44.8 with both",
        rule="Each difference in AP is above zero, paired by seed. The control is that of IS6.",
        unit="points of AP",
        data="synthetic",
        test=_table_2,
        needs=(only("backbone", arm=[RANDOM, BASE, FIELD, MASKING, BOTH]),),
    ),
)

STUDY = Study(
    title="Self-Supervised Learning of Intertwined Content and Positional Features for Object "
    "Detection",
    profiles={
        "quick": Profile(Settings("digits", pool=96, steps=2, head_steps=5), seeds=1),
        "full": Profile(Settings(), seeds=19),
        "large": Profile(Settings("fashion", 131_072, 102_400, 12_288, "vit-tiny"), seeds=5),
    },
    trials=trials,
    claims=CLAIMS,
    pins=Pins(
        {
            "images": images.STAND_IN["fashion"],
            "count": 96,
            "steps": 2,
            "head_steps": 3,
            "pairs": 10,
        }
    ),
)
