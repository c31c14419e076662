"""The study of VerbalTS: its arms, then its claims."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from icml25.data.checks import whole_number
from icml25.harness.claims import Claim, Condition, Only, above, below, control, only
from icml25.harness.intervals import Interval, student
from icml25.harness.study import Pins, Profile, Study
from icml25.harness.trials import Results, Trial
from icml25.papers.verbal_ts import experiments
from icml25.papers.verbal_ts.data import STOCKS, SYNTH_U, files
from icml25.papers.verbal_ts.experiments import ATTRIBUTES, LEARNED, NONE, VERBAL, WORDS
from icml25.papers.verbal_ts.readers import MINILM

TRUE = "true series"
METRICS = {"fid": "FID", "jftsd": "J-FTSD", "cttp": "CTTP"}
TABLE = {"fid": (28.29, 36.52), "jftsd": (32.26, 49.92), "cttp": (37.56, 28.09)}  # text, TEdit


@dataclass(frozen=True)
class Settings:
    """What `--set` may change.

    `encoder` is a pretrained model's name, or `learned`. `train` and `test` count the series of
    each of Synth-U's 32 combinations. `samples` are drawn for each test caption. The stocks are
    few and short, so their generators get a sixth of the steps, and their judge a quarter.
    """

    encoder: str = MINILM
    train: int = 750
    test: int = 12
    samples: int = 10
    steps: int = 4800
    judge_steps: int = 600
    stocks: bool = True

    def __post_init__(self) -> None:
        whole_number("train", self.train, 1, 10_000)
        whole_number("test", self.test, 1, 1000)
        whole_number("samples", self.samples, 1, 100)
        whole_number("steps", self.steps, 6, 10_000_000)
        whole_number("judge_steps", self.judge_steps, 4, 1_000_000)


def trials(settings: Settings, seeds: Sequence[int]) -> Iterator[Trial]:
    """A seed fixes the judge, the first weights, the batches and the noise. The data are fixed."""
    common = {"data": SYNTH_U, "encoder": settings.encoder, "judge_steps": settings.judge_steps}
    synth_u = common | {"train": settings.train, "test": settings.test}
    sizes = {"steps": settings.steps, "samples": settings.samples}
    for seed in seeds:
        yield Trial(experiments.truth, synth_u, seed)
        for arm in (VERBAL, ATTRIBUTES):
            yield Trial(experiments.generator, synth_u | sizes | {"arm": arm}, seed)
    yield Trial(experiments.generator, synth_u | sizes | {"arm": WORDS, "samples": 1}, seeds[0])

    stocks = common | {"data": STOCKS, "train": 0, "test": 0}
    stocks |= {"judge_steps": settings.judge_steps // 4}
    for seed in seeds if settings.stocks else ():
        yield Trial(experiments.truth, stocks, seed, files(STOCKS))
        for arm in (VERBAL, NONE):
            own = {"arm": arm, "steps": settings.steps // 6, "samples": 1}
            yield Trial(experiments.generator, stocks | own, seed, files(STOCKS))


def runs(results: Results, arm: str, data: str = SYNTH_U) -> Results:
    """One arm's trials, or those of the true series."""
    if arm == TRUE:
        return results.select("truth", data=data)
    return results.select("generator", data=data, arm=arm)


def judged(results: Results, arm: str, metric: str, data: str = SYNTH_U) -> np.ndarray:
    """A metric of an arm's series, or of the true ones, for each seed."""
    return runs(results, arm, data).by_seed("truth" if arm == TRUE else "generator", metric)


def ratios(results: Results, metric: str) -> np.ndarray:
    """A metric with text over that with attributes, for each seed."""
    return judged(results, VERBAL, metric) / judged(results, ATTRIBUTES, metric)


def _mean(results: Results, arm: str, metric: str, data: str = SYNTH_U) -> Interval:
    return student(judged(results, arm, metric, data))


def _order(results: Results, scored: str) -> list[Condition]:
    judge = _mean(results, TRUE, "retrieval")
    return [
        *(
            (above if metric == "cttp" else below)(
                f"{name} with text over {name} with attributes",
                student(ratios(results, scored + metric)),
                1,
            )
            for metric, name in METRICS.items()
        ),
        control(above("The judge finds a series' caption among 256, %", judge, 80, unit="%")),
        *(
            control(
                above(
                    f"With attributes, samples that have the {part} asked for, %",
                    _mean(results, ATTRIBUTES, f"test: {part}"),
                    50,
                    unit="%",
                )
            )
            for part in ("trend", "season")
        ),
    ]


def _reads_people(results: Results, settings: Settings) -> list[Condition]:
    ours, theirs = (judged(results, arm, "cttp", STOCKS) for arm in (VERBAL, NONE))
    judge = _mean(results, TRUE, "retrieval", STOCKS)
    return [
        above("CTTP minus the unconditional model's", student(ours - theirs), 0),
        control(above("The judge finds a series' caption among ten, %", judge, 20, unit="%")),
    ]


def _compared(rival: str, data: str = SYNTH_U) -> tuple[Only, Only]:
    return only("truth", data=data), only("generator", data=data, arm=[VERBAL, rival])


CLAIMS = (
    Claim(
        "VT5",
        "On stock series with people's captions, VerbalTS has a higher CTTP than an unconditional "
        "model.",
        kind="ours",
        source="Our check on real captions",
        published=None,
        rule="On the test split of the stock series, CTTP is above the unconditional model's.",
        unit="CTTP",
        data="real",
        test=_reads_people,
        needs=_compared(NONE, STOCKS),
    ),
    Claim(
        "VT6",
        "On Synth-U, text gives a lower FID, a lower J-FTSD and a higher CTTP than attributes do.",
        kind="result",
        headline=True,
        match="order",
        source="Table 1",
        published="FID 28.29 against 36.52, J-FTSD 32.26 against 49.92, and CTTP 37.56 against "
        "28.09",
        rule="Synth-U is rebuilt from its recipe, and scored by a judge of our own, so only the "
        "order carries over. Each test caption gets the median of ten DDIM samples. The three "
        "ratios, paired by seed, lie on the published side of 1. Controls: the judge finds a "
        "series' caption among 256 in over 80% of cases, where a later rerun has 92.5%, and over "
        "half of the attribute model's samples have the trend and the season that were asked for.",
        unit="times",
        data="synthetic",
        test=lambda results, settings: _order(results, ""),
        needs=_compared(ATTRIBUTES),
    ),
    Claim(
        "VT7",
        "On Synth-U, text beats attributes in all three metrics when single samples are scored, "
        "and not the median of ten.",
        kind="ours",
        source="Our check of the authors' way of scoring",
        published=None,
        rule="As VT6, for the first of the ten samples.",
        unit="times",
        data="synthetic",
        test=lambda results, settings: _order(results, "single: "),
        needs=_compared(ATTRIBUTES),
    ),
)

QUICK = Settings(LEARNED, train=2, test=1, samples=1, steps=6, judge_steps=4, stocks=False)
STUDY = Study(
    title="VerbalTS: Generating Time Series from Texts",
    profiles={
        "quick": Profile(QUICK, seeds=1),
        "full": Profile(Settings(), seeds=3),
        "large": Profile(Settings(test=125, steps=262_500, judge_steps=20_000), seeds=3),
    },
    trials=trials,
    claims=CLAIMS,
    pins=Pins(
        {
            "data": SYNTH_U,
            "encoder": LEARNED,
            "train": dict.fromkeys((0, Settings.train), 2),
            "test": dict.fromkeys((0, Settings.test), 1),
            "samples": 1,
            "steps": 2,
            "judge_steps": 2,
        }
    ),
)
