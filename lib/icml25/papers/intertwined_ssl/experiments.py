"""The trials: pretraining a backbone and fine-tuning it to detect, and a check of the field."""

import dataclasses
from functools import lru_cache
from typing import Any

import numpy as np
import torch
from torch import Tensor

from icml25.harness import machine
from icml25.harness.trials import Outcome
from icml25.nn.seeding import seeded
from icml25.papers.intertwined_ssl import data, detection
from icml25.papers.intertwined_ssl.data import Scenes
from icml25.papers.intertwined_ssl.method import Distillation, Learner, train
from icml25.papers.intertwined_ssl.networks import FIELD_SIZE, Field, Shape
from icml25.papers.intertwined_ssl.views import Config
from icml25.papers.intertwined_ssl.windows import MEAN_SIDE, enclosing, place

RANDOM, BASE, FIELD, MASKING, BOTH = "random", "base", "field", "masking", "both"
CONTENT, POSITION = "content only", "position only"
ARMS = {
    RANDOM: Config(field=False, position_share=0),  # and no training
    BASE: Config(field=False, position_share=0),  # Table 2
    FIELD: Config(position_share=0),
    MASKING: Config(field=False),
    BOTH: Config(),
    CONTENT: Config(content_share=1, position_share=0),  # Table 4b
    POSITION: Config(content_share=0, position_share=1),
}
# Each network's shape, and what it changes in every arm.
NETWORKS: dict[str, tuple[Shape, dict[str, Any]]] = {
    "small": (Shape(), {}),
    "vit-tiny": (
        Shape(patch=4, side=10, width=192, depth=12),
        {"batch": 128, "prototypes": 4096, "lr": 5e-4, "momentum": 0.996},
    ),
}
LABELLED, TESTED = 8, 12  # of the pool's size, one in so many
SHOWN = 4  # test images of seed 0 that are kept for the figures


@lru_cache(1)
def load(images: str, count: int, seed: int) -> tuple[Scenes, Scenes]:
    """`count` scenes to learn from, and others to be tested on, with no item in common."""
    tested = max(count // TESTED, SHOWN)
    return data.compose(images, "train", count, seed), data.compose(images, "test", tested, seed)


def table(learner: Learner) -> Tensor:
    """The fixed positions of a whole scene. Those of a field come from its middle."""
    follows = learner.field.grid.shape[-1] == FIELD_SIZE
    return learner.field.table(data.SIDE // learner.shape.patch, MEAN_SIDE if follows else 1)


def backbone(
    images: str, arm: str, count: int, steps: int, head_steps: int, network: str, seed: int
) -> Outcome:
    """Pretrain on `count` scenes, and then fine-tune the teacher on the boxes of a few."""
    pool, test = load(images, count, seed)
    x, tested = (
        torch.tensor((part.pixels - pool.pixels.mean()) / pool.pixels.std()).to(machine.device())
        for part in (pool, test)
    )
    shape, changes = NETWORKS[network]
    model = Distillation(shape, dataclasses.replace(ARMS[arm], **changes), seed).to(x.device)
    for _ in train(model, x, steps, seed):
        pass
    with seeded(seed):
        detector = detection.Detector(model.teacher.vit, table(model.teacher)).to(x.device)
    labelled = Scenes(*(part[: count // LABELLED] for part in pool))
    detection.fine_tune(detector, x[: count // LABELLED], labelled, head_steps, seed)
    found = detection.detect(detector, tested)
    ap50, ap = detection.average_precision(found, test)

    arrays = {}
    if seed == 0:
        arrays = {name: part[:SHOWN] for name, part in found._asdict().items()}
    if seed == 0 and arm == RANDOM:
        arrays["pictures"] = np.round(255 * test.pixels[:SHOWN]).astype(np.uint8)
        arrays |= {"true boxes": test.boxes[:SHOWN], "true labels": test.labels[:SHOWN]}
    return Outcome({"ap": ap, "ap50": ap50}, arrays)


def agreement(pairs: int, seed: int) -> Outcome:
    """The largest gap between two crops' embeddings of one point, in a field of pure noise.

    The second crop is the first, moved by whole patches and perhaps flipped. `table` is the same
    gap for the usual positions, which ignore the crop.
    """
    rng, side = np.random.default_rng(seed), Shape().side
    field = Field(Shape().width, FIELD_SIZE).double().requires_grad_(False)
    field.grid.copy_(torch.tensor(rng.normal(size=field.grid.shape)))
    usual = rng.normal(size=(side, side, Shape().width))
    gaps = []
    for _ in range(pairs):
        patch, (x, y) = rng.uniform(0.03, 1 / (2 * side), 2), rng.integers(1, side, 2)
        first = np.r_[0, 0, side * patch]
        second, flip = first + np.tile(patch * (x, y), 2), rng.choice([1, -1])
        windows = np.array([[first, second if flip == 1 else second[[2, 1, 0, 3]]]])
        placed = torch.tensor(place(windows, enclosing(windows), rng)[0])
        both = (field(placed, side, side).unflatten(1, (side, side)).numpy(), (usual, usual))
        gaps.append([np.abs(a[y:, x:] - b[:, ::flip][:-y, :-x]).max() for a, b in both])
    return Outcome(dict(zip(("field", "table"), np.max(gaps, 0), strict=True)))
