"""The study of FuseUNet's decoder: its arms, then its claims."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from icml25.data.checks import one_of, whole_number
from icml25.harness.claims import (
    Claim,
    Condition,
    Only,
    above,
    at_least,
    at_most,
    control,
    only,
    within,
)
from icml25.harness.intervals import Interval, Untested, exact, student
from icml25.harness.study import Pins, Profile, Study
from icml25.harness.trials import Results, Trial
from icml25.papers.fuse_unet import data, experiments, theory


class Arm(NamedTuple):
    """A network's two halves."""

    encoder: str
    decoder: str

    def using(self, decoder: str) -> "Arm":
        """The same encoder under another decoder."""
        return self._replace(decoder=decoder)


FUSE, UNET = Arm("convolutional", "fuse"), Arm("convolutional", "unet")
ATTENDING = Arm("transformer", "suited")
# AdamW's learning rates. As in Table 7, FuseUNet's is three times the backbone's, and twice on a
# Transformer. They are not tuned.
RATES = {
    UNET: 0.003,
    FUSE: 0.009,
    FUSE.using("order1"): 0.009,
    FUSE.using("sum"): 0.009,
    UNET.using("narrow"): 0.003,
    ATTENDING: 0.006,
    ATTENDING.using("unet"): 0.003,
    ATTENDING.using("fuse"): 0.006,
}
SETUPS = {
    "2D, convolutional": (2, FUSE),
    "2D, Transformer": (2, ATTENDING),
    "3D, convolutional": (3, FUSE),
}
PUBLISHED = {UNET: (89.96, 90.11, 94.55, 91.54), FUSE: (90.05, 90.18, 94.49, 91.57)}  # Table 3


@dataclass(frozen=True)
class Settings:
    """What `--set` may change.

    `scans` is `acdc` or `phantoms`. The encoder's finest level has `width` channels. A network
    trains for `steps`. A seed is a fold. The headline's two arms run on each, and the others on the
    first `side_folds`.
    """

    scans: str = data.ACDC
    width: int = 16
    steps: int = 3000
    side_folds: int = 1

    def __post_init__(self) -> None:
        one_of("scans", self.scans, tuple(data.PATCH))
        whole_number("width", self.width, 2, 64)
        for name in ("steps", "side_folds"):
            whole_number(name, getattr(self, name), 1)


def trials(settings: Settings, seeds: Sequence[int]) -> Iterator[Trial]:
    """The headline's arms on every fold, the other arms, and the exact checks."""
    scans, files = {"scans": settings.scans}, data.files(settings.scans)
    width, sides = {"width": settings.width}, [arm for arm in RATES if arm not in PUBLISHED]
    runs = [(arm, seed) for seed in seeds for arm in PUBLISHED]
    runs += [(arm, seed) for seed in seeds[: settings.side_folds] for arm in sides]
    for arm, seed in runs:
        recipe = {"steps": settings.steps, "rate": RATES[arm]}
        yield Trial(experiments.segmentation, scans | arm._asdict() | width | recipe, seed, files)
    for seed in seeds:
        yield Trial(experiments.backdrop, scans, seed, files)
    for dims, arm in [*((2, arm) for arm in RATES), (3, FUSE), (3, UNET)]:
        yield Trial(experiments.cost, {"dims": dims} | arm._asdict() | width)
    yield Trial(experiments.convergence, {})


def runs(results: Results, arm: Arm) -> Results:
    """An arm's trained networks, one a fold."""
    return results.select("segmentation", **arm._asdict())


def dice(results: Results, arm: Arm) -> np.ndarray:
    """[fold, patient]: the mean Dice over a patient's two volumes and three parts."""
    return runs(results, arm).stack("dice").mean(axis=(2, 3))


def lead(results: Results, arm: Arm, rival: str) -> np.ndarray:
    """[fold, patient]: an arm's Dice minus the `rival` decoder's, on the folds that both ran."""
    ours, theirs = dice(results, arm), dice(results, arm.using(rival))
    return ours[: len(theirs)] - theirs[: len(ours)]


def over_patients(values: np.ndarray) -> Interval:
    """The mean of [fold, patient]. From the sixth fold on, the same patients come round again."""
    return student(values[: data.FOLDS].ravel(), "patients")


def total(results: Results, arm: Arm, what: str, dims: int = 2) -> int:
    """The `parameters` or `operations` of a whole network."""
    counts = results.one("cost", dims=dims, **arm._asdict()).metrics
    return counts[f"encoder_{what}"] + counts[f"decoder_{what}"]


def share(results: Results, arm: Arm, what: str, dims: int = 2) -> float:
    """An arm's `parameters` or `operations`, over those with the U-Net's decoder."""
    return total(results, arm, what, dims) / total(results, arm.using("unet"), what, dims)


def _control(results: Results, settings: Settings, arm: Arm, floor: float = 80) -> Condition:
    if settings.scans != data.ACDC:
        raise Untested("It needs ACDC, which the full profile runs.")
    learned = over_patients(dice(results, arm.using("unet")))
    return control(above("Dice with the U-Net's decoder", learned, floor, unit="%"))


def _orders(results: Results, settings: Settings) -> list[Condition]:
    found = results.one("convergence").metrics
    return [
        within(f"Observed order of {name}", exact(found[name]), len(w) - 0.3, len(w) + 0.3)
        for name, (w, _) in theory.FORMULAS.items()
    ]


def _smaller(results: Results, settings: Settings) -> list[Condition]:
    return [
        at_least(f"Share saved: {name}", exact(1 - share(results, a, "parameters", d)), 0.3)
        for name, (d, a) in SETUPS.items()
    ]


def _keeps_dice(results: Results, settings: Settings) -> list[Condition]:
    learned, size = _control(results, settings, FUSE), share(results, FUSE, "parameters")
    gap = over_patients(lead(results, FUSE, "unet"))
    return [
        within("FuseUNet's Dice minus the U-Net's", gap, -0.97, 1.03),
        at_most("FuseUNet's parameters, of the U-Net's", exact(100 * size), 55, unit="%"),
        learned,
    ]


def _higher_order(results: Results, settings: Settings) -> list[Condition]:
    learned, gap = _control(results, settings, FUSE), over_patients(lead(results, FUSE, "order1"))
    return [above("Dice at order 4 minus Dice at order 1", gap, 0), learned]


def _suits_a_transformer(results: Results, settings: Settings) -> list[Condition]:
    learned = _control(results, settings, ATTENDING, floor=70)
    gap = over_patients(lead(results, ATTENDING, "unet"))
    return [at_least("Dice minus that of the U-Net's decoder", gap, -2), learned]


def _compared(arm: Arm, *rivals: str) -> Only:
    return only("segmentation", encoder=arm.encoder, decoder=[arm.decoder, "unet", *rivals])


ONE_FOLD = "The interval is over one fold's patients, and leaves out the chance in training."
CLAIMS = (
    Claim(
        "FU1",
        "Each of the seven multistep formulas converges at its order, to within 0.3.",
        kind="ours",
        source="Our check of the solver",
        published=None,
        rule="On an equation with a known solution, from exact starting values, each of the seven "
        "formulas converges at its order, to within 0.3.",
        unit="log-log slope",
        data="synthetic",
        test=_orders,
        needs=("convergence",),
    ),
    Claim(
        "FU2",
        "On each of our three small encoders, FuseUNet has at least 30% fewer parameters than the "
        "U-Net.",
        kind="ours",
        source="Prompted by the paper's count for nnU-Net",
        published="14.0M parameters against 31.2M",
        rule="On each of our three encoders, the whole network has at least 30% fewer parameters "
        "than with the U-Net's decoder.",
        unit="share of parameters",
        data="synthetic",
        test=_smaller,
        needs=(only("cost", decoder=["fuse", "suited", "unet"]),),
    ),
    Claim(
        "FU6",
        "On ACDC, FuseUNet's Dice minus its backbone's is within 1 point of +0.03, with at most "
        "55% of the backbone's parameters.",
        kind="result",
        headline=True,
        match="number",
        source="Tables 3 and 12",
        published="Dice 91.57% against nnU-Net's 91.54%, with 14.0M parameters against 31.2M",
        published_value=0.03,
        rule="Five folds, split by patient, test each of the 100 patients once. The difference is "
        "paired over the held-out volumes, and a patient's two count as one. As a control, the "
        "U-Net's Dice is above 80%.",
        unit="points of Dice",
        data="real",
        test=_keeps_dice,
        needs=(_compared(FUSE), only("cost", dims=2, decoder=["fuse", "unet"])),
    ),
    Claim(
        "FU7",
        "On the first fold of ACDC, order 4 has a higher Dice than order 1.",
        kind="result",
        match="order",
        source="Table 11",
        published="Dice 92.05% against 91.75%, on one fold",
        rule=f"The paired difference is above zero. {ONE_FOLD} The control is that of FU6.",
        unit="points of Dice",
        data="real",
        test=_higher_order,
        needs=(_compared(FUSE, "order1"),),
    ),
    Claim(
        "FU8",
        "On ACDC with our Transformer encoder, and a Transformer layer as f, FuseUNet's Dice is at "
        "most 2 points below that of the U-Net's decoder.",
        kind="ours",
        source="Prompted by the paper's run on UNETR, whose f is not released",
        published="Dice 72.6% against UNETR's 71.1%, on brain tumours",
        rule=f"The paired difference is at least −2. {ONE_FOLD} As a control, Dice with the "
        "U-Net's decoder is above 70%.",
        unit="points of Dice",
        data="real",
        test=_suits_a_transformer,
        needs=(_compared(ATTENDING),),
    ),
)

STUDY = Study(
    title="FuseUNet: A Multi-Scale Feature Fusion Method for U-like Networks",
    profiles={
        "quick": Profile(Settings(data.PHANTOMS, width=2, steps=3), seeds=1),
        "full": Profile(Settings(), seeds=5),
        "large": Profile(Settings(data.ACDC, 32, 250_000, side_folds=5), seeds=5),
    },
    trials=trials,
    claims=CLAIMS,
    pins=Pins({"scans": data.PHANTOMS, "steps": 2}),
)
