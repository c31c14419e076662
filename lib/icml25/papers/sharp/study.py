"""The study of ShaRP: its arms, then its claims."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np

from icml25.data.checks import one_of, whole_number
from icml25.harness.claims import Claim, Condition, Only, above, below, control, only, within
from icml25.harness.intervals import Interval, student
from icml25.harness.study import Pins, Profile, Study
from icml25.harness.trials import Results, Trial
from icml25.papers.sharp import benchmark, data, experiments, theorems

TABLE = {"none": 26.92, "tv": 31.08, "pnp": 31.14, "drp": 32.32, "sharp": 35.81}  # Table 2, in dB
ENSEMBLES = ("drp", "two", "four", "sharp")  # Figure 13: one, two, four and eight masks
TARGETS = {"even": (*TABLE, "denoiser"), "random": ("none", *ENSEMBLES)}

ONE_COIL = ("none", "tv", "pnp", "denoiser", "once", "sharp", "self-once", "self")
CONTESTS = {"mri-4": (*ONE_COIL, "masks"), "mri-6": ONE_COIL}
MRI = {"mri-4": "4× MRI", "mri-6": "6× MRI"}
MARGINS = {"mri-4": 3, "mri-6": 2}  # of the controls, in dB


@dataclass(frozen=True)
class Settings:
    """What `--set` may change.

    `scan` is `brain` or `phantoms`. The paper's U-Net has `width` channels and gets `updates`.
    A prior for one coil gets `training` steps. A reconstruction takes `steps`, and tuning an arm
    takes at most `tries` of those. A mean of gradients has `draws` terms.
    """

    scan: str = "brain"
    width: int = 32
    updates: int = 8000
    training: int = 2000
    steps: int = 300
    tries: int = 20
    draws: int = 50_000

    def __post_init__(self) -> None:
        one_of("scan", self.scan, ("brain", "phantoms"))
        whole_number("width", self.width, 1, 256)
        whole_number("updates", self.updates, 1)
        whole_number("training", self.training, 1, 1_000_000)
        whole_number("steps", self.steps, 1, 100_000)
        whole_number("tries", self.tries, 1, 1000)
        whole_number("draws", self.draws, theorems.CHUNK, 1_000_000)


def trials(settings: Settings, seeds: Sequence[int]) -> Iterator[Trial]:
    """The paper's experiment, the theorems, and then our questions with one coil."""
    files = data.files(settings.scan)
    common = {"images": settings.scan, "steps": settings.steps, "tries": settings.tries}
    network = {"width": settings.width, "updates": settings.updates}
    for seed, arm, target in product(seeds, benchmark.ARMS, TARGETS):
        if arm in TARGETS[target]:
            named = {"arm": arm, "target": target}
            yield Trial(benchmark.reconstruction, named | common | network, seed, files)
    for seed in seeds:
        yield Trial(theorems.unbiasedness, {"draws": settings.draws}, seed)
        yield Trial(theorems.floors, {"draws": theorems.CHUNK, "steps": 5 * settings.steps}, seed)
    for seed, arm, task in product(seeds, CONTESTS["mri-4"], CONTESTS):
        if arm in CONTESTS[task]:
            posed = {"task": task, "arm": arm, "training": settings.training}
            yield Trial(experiments.solved, posed | common, seed, files)


def psnr(results: Results, arm: str, target: str = "even") -> np.ndarray:
    """An arm's PSNR on multi-coil MRI, for each seed."""
    return results.by_seed("reconstruction", "psnr", arm=arm, target=target)


def gap(results: Results, arm: str, other: str, target: str = "even") -> Interval:
    """The PSNR of `arm` minus that of `other` on multi-coil MRI, paired by seed."""
    return student(psnr(results, arm, target) - psnr(results, other, target))


def lead(results: Results, task: str, arm: str, other: str) -> np.ndarray:
    """The PSNR of `arm` minus that of `other` with one coil, for each seed."""
    ours, theirs = (results.by_seed("solved", "psnr", task=task, arm=a) for a in (arm, other))
    return ours - theirs


def _beats(results: Results, task: str, arm: str, other: str, name: str) -> Condition:
    ahead = student(lead(results, task, arm, other))
    return above(f"PSNR minus that of {name}, on {MRI[task]}, in dB", ahead, 0)


def _priors_work(results: Results, task: str) -> Condition:
    name = f"The denoiser prior over zero filling, on {MRI[task]}, in dB"
    return control(above(name, student(lead(results, task, "denoiser", "none")), MARGINS[task]))


def _baselines_work(results: Results) -> list[Condition]:
    return [
        control(above(f"{name} over zero filling, in dB", gap(results, arm, "none"), 3))
        for arm, name in {"tv": "Total variation", "drp": "DRP", "pnp": "PnP-FISTA"}.items()
    ]


def _keeps_the_order(results: Results, settings: Settings) -> list[Condition]:
    return [
        above("ShaRP minus DRP, in dB", gap(results, "sharp", "drp"), 0),
        above("DRP minus PnP-FISTA, in dB", gap(results, "drp", "pnp"), 0),
        above("PnP-FISTA minus zero filling, in dB", gap(results, "pnp", "none"), 0),
        *_baselines_work(results),
    ]


def _more_masks_help(results: Results, settings: Settings) -> list[Condition]:
    learned = gap(results, "drp", "none", "random")
    return [
        above("Eight masks minus one, in dB", gap(results, "sharp", "drp", "random"), 0),
        control(above("One mask over zero filling, in dB", learned, 2)),
    ]


def _beats_stochastic_denoiser(results: Results, settings: Settings) -> list[Condition]:
    ahead = gap(results, "sharp", "denoiser")
    return [above("ShaRP minus the denoiser prior, in dB", ahead, 0), *_baselines_work(results)]


def _unbiased(results: Results, settings: Settings) -> list[Condition]:
    table = results.select("unbiasedness").table()
    return [
        below("The mean step's distance from the gradient, %", student(table["error"]), 2),
        control(above("The same with HᵀH left out, %", student(table["error_without_H"]), 10)),
    ]


def _floor(results: Results, settings: Settings) -> list[Condition]:
    table = results.select("floors").table()
    return [
        within("The log-log slope of ‖∇f‖² against ε", student(table["slope"]), 1.6, 2.4),
        below("With no bias, ‖∇f‖² over γLν²", student(table["share"]), 1, unit="times"),
    ]


def _beats_denoiser(results: Results, settings: Settings) -> list[Condition]:
    rivals = {"denoiser": "the denoiser prior", "pnp": "plug-and-play"}
    return [
        *(_beats(results, task, "sharp", *rival) for rival in rivals.items() for task in MRI),
        *(_priors_work(results, task) for task in MRI),
    ]


def _needs_no_clean_images(results: Results, settings: Settings) -> list[Condition]:
    rivals = {"self-once": "its network applied once", "tv": "total variation"}
    return [
        *(_beats(results, task, "self", *rival) for rival in rivals.items() for task in MRI),
        *(_priors_work(results, task) for task in MRI),
    ]


def _contest(tasks: Iterable[str], *arms: str) -> Only:
    return only("solved", task=list(tasks), arm=[*arms, "denoiser", "none"])


CLAIMS = (
    Claim(
        "SH1",
        "With the exact restoration operator, ShaRP's mean step is the gradient of its "
        "regulariser, to within 2%.",
        kind="theorem",
        source="Theorem 1",
        published=None,
        rule="With a Gaussian mixture as the prior, the mean of the step is within 2% of "
        "autograd's gradient of h.",
        unit="%",
        data="synthetic",
        test=_unbiased,
        needs=("unbiasedness",),
    ),
    Claim(
        "SH2",
        "The final squared gradient is under γLν² with no bias, and grows as the square of the "
        "bias: its log-log slope is 1.6 to 2.4.",
        kind="theorem",
        source="Proposition 1",
        published=None,
        rule="With an error added to the exact R, the final squared gradient grows with the bias ε "
        "at a log-log slope of 1.6 to 2.4. With no error, it is under γLν².",
        unit="log-log slope",
        data="synthetic",
        test=_floor,
        needs=("floors",),
    ),
    Claim(
        "SH3",
        "On our single-coil MRI, ShaRP has a higher PSNR than plug-and-play, and than our own "
        "stochastic denoiser prior.",
        kind="ours",
        source="Prompted by Table 2, which has many coils and no stochastic denoiser",
        published="35.81 dB against PnP-FISTA's 31.14, at 4×",
        rule="On MRI at 4× and 6×, ShaRP has a higher PSNR than the same iteration with a "
        "denoiser, and than plug-and-play with it.",
        unit="dB",
        data="real",
        test=_beats_denoiser,
        needs=(_contest(MRI, "sharp", "pnp"),),
    ),
    Claim(
        "SH5",
        "On our single-coil MRI, self-supervised ShaRP has a higher PSNR than its network applied "
        "once, and than total variation.",
        kind="ours",
        source="Prompted by Table 3, which has many coils",
        published="33.64 dB against SPICER's 31.67 and total variation's 28.06",
        rule="On MRI at 4× and 6×, ShaRP with the self-supervised prior has a higher PSNR than "
        "that prior's network applied once, and than total variation.",
        unit="dB",
        data="real",
        test=_needs_no_clean_images,
        needs=(_contest(MRI, "self", "self-once", "tv"),),
    ),
    Claim(
        "SH6",
        "On multi-coil MRI at 4×, ShaRP has a higher PSNR than DRP, DRP than PnP-FISTA, and "
        "PnP-FISTA than zero filling.",
        kind="result",
        headline=True,
        match="order",
        source="Table 2",
        published="35.81, 32.32, 31.14 and 26.92 dB",
        rule="At a noise of 0.01, with simulated coils, the paper's eight masks and an evenly "
        "spaced target mask, each of the three differences is above zero. As controls, total "
        "variation, DRP and PnP-FISTA each lead zero filling by over 3 dB. In the paper they lead "
        "by 4.2 to 5.4.",
        unit="dB",
        data="real",
        test=_keeps_the_order,
        needs=(only("reconstruction", target="even", arm=list(TABLE)),),
    ),
    Claim(
        "SH7",
        "On multi-coil MRI under a random 4× mask, ShaRP has a higher PSNR with eight masks in its "
        "prior than with one.",
        kind="result",
        match="order",
        source="Figure 13 and Table 6",
        published="33.57 dB against 29.37",
        rule="Each is tuned on its own, and the single mask is the best of the eight. As a "
        "control, it leads zero filling by over 2 dB. In the paper it leads by 3.6.",
        unit="dB",
        data="real",
        test=_more_masks_help,
        needs=(only("reconstruction", target="random", arm=["none", "drp", "sharp"]),),
    ),
    Claim(
        "SH8",
        "On multi-coil MRI at 4×, ShaRP has a higher PSNR than the same iteration with a denoiser.",
        kind="ours",
        source="Table 2 has no stochastic denoiser",
        published=None,
        rule="In SH6's setting and with its controls, the difference is above zero.",
        unit="dB",
        data="real",
        test=_beats_stochastic_denoiser,
        needs=(only("reconstruction", target="even"),),
    ),
)

STUDY = Study(
    title="Stochastic Deep Restoration Priors for Imaging Inverse Problems",
    profiles={
        "quick": Profile(
            Settings("phantoms", 4, 3, training=5, steps=3, tries=2, draws=1000), seeds=1
        ),
        "full": Profile(Settings(), seeds=5),
        "large": Profile(Settings(width=128, updates=200_000, steps=1000, tries=40), seeds=5),
    },
    trials=trials,
    claims=CLAIMS,
    pins=Pins(
        {
            "images": "phantoms",
            "updates": 2,
            "training": 2,
            "steps": 2,
            "tries": 2,
            "draws": theorems.CHUNK,
        }
    ),
)
