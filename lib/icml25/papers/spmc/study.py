"""The study of SPMC: its arms, then its claims."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np

from icml25.data import images
from icml25.data.checks import one_of, whole_number
from icml25.harness.claims import Claim, Condition, Only, above, below, control, only
from icml25.harness.intervals import Interval, Untested, student
from icml25.harness.study import Pins, Profile, Study
from icml25.harness.trials import Results, Trial
from icml25.papers.spmc import experiments
from icml25.papers.spmc.data import CLIENTS, POISONED
from icml25.papers.spmc.experiments import LAST
from icml25.papers.spmc.servers import BASELINES

ARMS: dict[str, dict[str, Any]] = {  # of the authors' experiment, the costliest first
    "SPMC": {"rule": "spmc", "purified": True},
    "equal": {"rule": "equal", "purified": False},
    "Euclidean": {"rule": "spmc-euclidean", "purified": True},
    "released": {"rule": "equal", "purified": False, "epochs": 1},
}
TOY_ARMS: dict[str, dict[str, Any]] = {
    "SPMC": {"rule": "spmc", "purifiers": "all"},
    "Euclidean": {"rule": "spmc-euclidean", "purifiers": "all"},
    "skipping": {"rule": "spmc", "purifiers": "honest"},
    **{rule: {"rule": rule, "purifiers": "none"} for rule in BASELINES},
}
ACCURACY, ATTACK = 0, 1  # the columns of a curve


@dataclass(frozen=True)
class Settings:
    """What `--set` may change.

    `images` is `fashion` or `digits`. In the authors' experiment the clients share `size` of them,
    and train for `epochs` in each of `rounds`. It runs on the first `benchmark_seeds` of the seeds.
    Our toy has its own size and rounds, and runs with each number of `poisoned` clients.
    """

    images: str = "fashion"
    size: int = 54_000
    rounds: int = 50
    epochs: int = 10
    benchmark_seeds: int = 1
    dense_size: int = 2000
    dense_rounds: int = 30
    poisoned: tuple[int, ...] = (1, 2, 3, 4)

    def __post_init__(self) -> None:
        available = images.SIZES[one_of("images", self.images, tuple(images.CLASSES))]["train"]
        for name in ("size", "dense_size"):
            whole_number(name, getattr(self, name), 200, available)
        for name in ("rounds", "benchmark_seeds", "dense_rounds"):
            whole_number(name, getattr(self, name), 1, 1000)
        whole_number("epochs", self.epochs, 2, 100)  # the released baseline has one
        whole_number("The length of poisoned", len(self.poisoned), 1)
        for count in self.poisoned:
            whole_number("poisoned", count, 1, CLIENTS - 1)


def trials(settings: Settings, seeds: Sequence[int]) -> Iterator[Trial]:
    """A seed fixes the clients, the poison and the start of every arm."""
    files = images.files(settings.images)
    common: dict[str, Any] = {"images": settings.images, "epochs": settings.epochs}
    sizes = {"size": settings.size, "rounds": settings.rounds}
    for arm, seed in product(ARMS.values(), seeds[: settings.benchmark_seeds]):
        yield Trial(experiments.benchmark, common | sizes | arm, seed, files)
    common |= {"size": settings.dense_size, "rounds": settings.dense_rounds}
    swept = product(("SPMC", *BASELINES), settings.poisoned)
    toys = dict.fromkeys([*product(TOY_ARMS, [POISONED]), *swept, ("fedavg", 0)])
    for (name, count), seed in product(toys, seeds):
        yield Trial(experiments.toy, common | TOY_ARMS[name] | {"poisoned": count}, seed, files)


def _arm(name: str) -> Only:
    """Only the released baseline has a single epoch."""
    return only("benchmark", **{"epochs": lambda epochs: epochs != 1} | ARMS[name])


def runs(results: Results, name: str) -> Results:
    """The trials of one arm of the authors' experiment."""
    arm = _arm(name)
    return Results([run for run in results if arm.includes(run.experiment, run.settings)])


def toy_runs(results: Results, name: str, poisoned: int = POISONED) -> Results:
    """The trials of one arm of the toy."""
    return results.select("toy", **TOY_ARMS[name], poisoned=poisoned)


def final(results: Results, name: str, column: int) -> np.ndarray:
    """[seed, round]: a score in each of the last rounds."""
    return runs(results, name).stack("curve")[:, -LAST:, column]


def spread(values: np.ndarray) -> Interval:
    """The mean of [seed, round]: over the seeds, or over the rounds if there is only one."""
    return student(values.mean(axis=1)) if len(values) > 1 else student(values[0], "rounds")


def gap(results: Results, name: str, other: str, column: int) -> Interval:
    """One arm's final score less another's."""
    return spread(final(results, name, column) - final(results, other, column))


def swept(results: Results, name: str, counts: Sequence[int], metric: str = "attack") -> np.ndarray:
    """[count, seed]: a metric of the toy as the number of poisoned clients changes."""
    return np.array([toy_runs(results, name, n).by_seed("toy", metric) for n in counts])


def _controls(results: Results, settings: Settings) -> list[Condition]:
    if settings.images != "fashion":
        raise Untested("It needs Fashion-MNIST.")
    attack, accuracy = (spread(final(results, "equal", column)) for column in (ATTACK, ACCURACY))
    return [
        control(above("Attack success under equal weights", attack, 20, unit="%")),
        control(above("Clean accuracy under equal weights", accuracy, 80, unit="%")),
    ]


def _defends(results: Results, settings: Settings) -> list[Condition]:
    controls, excess = _controls(results, settings), gap(results, "SPMC", "equal", ATTACK)
    return [below("SPMC's attack success less that of equal weights", excess, 0), *controls]


def _beats_released(results: Results, settings: Settings) -> list[Condition]:
    controls, excess = _controls(results, settings), gap(results, "SPMC", "released", ATTACK)
    learned = spread(final(results, "released", ACCURACY))
    return [
        below("SPMC's attack success less the one-epoch baseline's", excess, 0),
        control(above("The one-epoch baseline's clean accuracy", learned, 70, unit="%")),
        *controls,
    ]


def _keeps_accuracy(results: Results, settings: Settings) -> list[Condition]:
    controls, loss = _controls(results, settings), gap(results, "equal", "SPMC", ACCURACY)
    return [below("Clean accuracy under equal weights less SPMC's", loss, 2), *controls]


def _weighs_less(results: Results, settings: Settings) -> list[Condition]:
    controls = _controls(results, settings)
    held = runs(results, "SPMC").stack("weights")[..., -POISONED:].sum(axis=-1)
    ratio = spread(held / (POISONED / CLIENTS))
    return [below("The poisoned clients' weight over their share", ratio, 0.9), *controls]


def _holds(results: Results, settings: Settings) -> list[Condition]:
    means = {n: swept(results, n, settings.poisoned).mean(axis=0) for n in ("SPMC", *BASELINES)}
    best_first = sorted(BASELINES, key=lambda name: means[name].mean())
    gaps = {name: student(means["SPMC"] - means[name]) for name in best_first}
    return [
        *(below(f"SPMC's attack success minus {n}'s, points", g, 0) for n, g in gaps.items()),
        control(above("Mean attack success under FedAvg, %", student(means["fedavg"]), 80)),
    ]


def _arms(*names: str) -> list[Only]:
    return [_arm(name) for name in names]


INTERVAL = (
    "With one seed the interval is over the rounds, and leaves out the chance in the clients' "
    "split and in training."
)
CLAIMS = (
    Claim(
        "SP2",
        "In the authors' Fashion-MNIST setting, SPMC's clean accuracy is under 2 points below that "
        "of equal weights.",
        kind="ours",
        source="Prompted by the abstract",
        published=None,
        rule=f"SP6's runs, averaged over the last five rounds. {INTERVAL}",
        unit="points",
        data="real",
        test=_keeps_accuracy,
        needs=_arms("SPMC", "equal"),
    ),
    Claim(
        "SP3",
        "In the authors' Fashion-MNIST setting, SPMC gives the poisoned clients under 0.9 of an "
        "equal share of the weight.",
        kind="ours",
        source="Prompted by the abstract",
        published=None,
        rule="In SP6's run, the three poisoned clients' total weight, averaged over the rounds, is "
        f"under 0.9 of their share of 0.3. {INTERVAL}",
        unit="times",
        data="real",
        test=_weighs_less,
        needs=_arms("SPMC", "equal"),
    ),
    Claim(
        "SP4",
        "On our dense network, averaged over 1 to 4 poisoned clients, SPMC has a lower attack "
        "success than each of seven baselines.",
        kind="ours",
        source="Prompted by the abstract; our attack is far stronger than the authors'",
        published=None,
        rule="On the dense network, averaged over 1 to 4 poisoned clients, attack success is below "
        "that of each of seven baselines.",
        unit="points",
        data="real",
        test=_holds,
        needs=[
            only("toy", **TOY_ARMS[n], poisoned=range(1, CLIENTS)) for n in ("SPMC", *BASELINES)
        ],
    ),
    Claim(
        "SP6",
        "In the authors' Fashion-MNIST setting at full size, attack success under SPMC is below "
        "that under equal weights.",
        kind="result",
        headline=True,
        match="order",
        source="The experiment in the authors' code; we have not seen the paper's table",
        published="A strong defence, at no cost in accuracy",
        rule="With 54,000 images, 50 rounds, the authors' trigger and 3 of 10 clients poisoned, "
        "both arms train for ten local epochs. Scores are averaged over the last five rounds. "
        f"{INTERVAL} Control: with no defence, attack success is over 20%, twice that of a model "
        "with no backdoor, and accuracy is over 80%.",
        unit="points",
        data="real",
        test=_defends,
        needs=_arms("SPMC", "equal"),
    ),
    Claim(
        "SP7",
        "In the authors' Fashion-MNIST setting, attack success under SPMC is below that of their "
        "released baseline, which trains for one local epoch.",
        kind="ours",
        source="Prompted by the released code; we do not know which baseline the paper reports",
        published=None,
        rule=f"As SP6, against equal weights with one local epoch a round. {INTERVAL}",
        unit="points",
        data="real",
        test=_beats_released,
        needs=_arms("SPMC", "equal", "released"),
    ),
)

STUDY = Study(
    title="SPMC: Self-Purifying Federated Backdoor Defense via Margin Contribution",
    profiles={
        "quick": Profile(Settings("digits", 1000, 2, 2, 1, 400, 3, (3,)), seeds=2),
        "full": Profile(Settings(), seeds=5),
        "large": Profile(Settings(benchmark_seeds=5), seeds=5),
    },
    trials=trials,
    claims=CLAIMS,
    pins=Pins(
        {"images": images.STAND_IN, "size": 200, "benchmark.size": 900, "rounds": 2, "epochs": 2}
    ),
)
