"""The study of flow Q-learning: its arms, then its claims."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from icml25.data.checks import one_of, whole_number
from icml25.harness.claims import Claim, Condition, above, at_least, below, control, only, within
from icml25.harness.intervals import Untested, exact, student
from icml25.harness.stacking import Arm, stacked_trials
from icml25.harness.study import Pins, Profile, Study
from icml25.harness.trials import Results, Trial
from icml25.papers.fql import experiments, lessons
from icml25.papers.fql.data import CUBE, STAND_IN, TASKS
from icml25.papers.fql.experiments import ARMS, BC, CHECKPOINTS, FQL, IQL, JUDGED
from icml25.papers.fql.lessons import FLOW, MAZE_AGENTS

PUBLISHED = {BC: (3, 1), IQL: (85, 8), FQL: (97, 2)}  # Table 3: mean and SD of 8 seeds, in %
BANDIT_ALPHAS = (0.1, 1, 10)


@dataclass(frozen=True)
class Settings:
    """What `--set` may change.

    `task` is `cube`, which needs MuJoCo, or `stand-in`, which does without it. Its data set
    has `episodes`, and each checkpoint plays `tests`. An agent has four layers of `width`, or of
    its published width if that is less, and makes `steps` updates. BC, the cheap control, has
    `bc_seeds` more seeds than the other agents.
    """

    task: str = CUBE
    episodes: int = 1000
    width: int = 256
    steps: int = 100_000
    tests: int = 50
    bc_seeds: int = 2
    maze_steps: int = 6000
    bandit_steps: int = 1500

    def __post_init__(self) -> None:
        one_of("task", self.task, tuple(TASKS))
        whole_number("episodes", self.episodes, 1, 10_000)
        whole_number("bc_seeds", self.bc_seeds, 0, 100)
        for name in ("width", "steps", "tests", "maze_steps", "bandit_steps"):
            whole_number(name, getattr(self, name), 1)


def _lessons(settings: Settings, seeds: Sequence[int]) -> Iterator[Trial]:
    arms: list[Arm] = []
    for name in MAZE_AGENTS:
        arms.append((lessons.stitching, {"name": name, "steps": settings.maze_steps}))
    for alpha in (*BANDIT_ALPHAS, None):
        arms.append((lessons.one_step, {"alpha": alpha, "steps": settings.bandit_steps}))
    yield from stacked_trials(arms, seeds)
    yield Trial(lessons.operations, {})


def trials(settings: Settings, seeds: Sequence[int]) -> Iterator[Trial]:
    """All seeds share one data set. A seed fixes the first weights and the test episodes."""
    data = {"task": settings.task, "episodes": settings.episodes}
    for shard in experiments.shards(settings.episodes):
        yield Trial(experiments.play, data | {"shard": shard})

    common = data | {"width": settings.width, "steps": settings.steps, "tests": settings.tests}
    tests = []
    further = range(max(seeds) + 1, max(seeds) + 1 + settings.bc_seeds)
    for name, group in [*((name, seeds) for name in ARMS), (BC, further)]:
        tenths = reversed(CHECKPOINTS)  # so that a run of one claim, too, trains side by side
        arms = [(experiments.success, common | {"name": name, "tenth": k}) for k in tenths]
        tests.append(list(stacked_trials(arms, group)))
    yield from (trial for each in tests for trial in each[:1])  # these train, beside the lessons
    yield from _lessons(settings, seeds)
    yield from (trial for each in reversed(tests) for trial in each[1:])


def final_success(results: Results, name: str) -> np.ndarray:
    """Each seed's mean success over the last three checkpoints, as the paper reports it."""
    return np.mean([results.by_seed("success", "success", name=name, tenth=k) for k in JUDGED], 0)


def _cube_controls(results: Results, settings: Settings) -> list[Condition]:
    if settings.task != CUBE:
        raise Untested("It needs the cube, which the full profile runs.")
    return [
        control(above("IQL's success, %", student(final_success(results, IQL)), 50, unit="%")),
        control(below("BC's success, %", student(final_success(results, BC)), 25, unit="%")),
    ]


def _succeeds(results: Results, settings: Settings) -> list[Condition]:
    controls = _cube_controls(results, settings)
    return [within("FQL's success, %", student(final_success(results, FQL)), 90, 104), *controls]


def _beats_iql(results: Results, settings: Settings) -> list[Condition]:
    controls = _cube_controls(results, settings)
    lead = student(final_success(results, FQL) - final_success(results, IQL))
    return [above("FQL's success minus IQL's", lead, 0), *controls]


def _bounds(results: Results, settings: Settings) -> list[Condition]:
    table = results.select("one_step").table()
    least = exact((2 * table["loss"] / table["transport"]).min())
    return [at_least("Least ratio of twice the loss to the transport cost", least, 1 - 1e-9)]


def _maze_controls(results: Results) -> list[Condition]:
    cloning, iql = (student(results.by_seed("stitching", "success", name=n)) for n in (FLOW, IQL))
    return [
        control(below("Flow cloning's success in the maze, %", cloning, 60, unit="%")),
        control(above("IQL's success in the maze, %", iql, 60, unit="%")),
    ]


def _is_faster(results: Results, settings: Settings) -> list[Condition]:
    ours, found = results.by_seed("stitching", "length", name=FQL), []
    for rival in (IQL, "ReBRAC"):
        saved = student(results.by_seed("stitching", "length", name=rival) - ours)
        found.append(above(f"{rival}'s steps to the goal minus FQL's", saved, 0))
    return found + _maze_controls(results)


def _stitches(results: Results, settings: Settings) -> list[Condition]:
    success = student(results.by_seed("stitching", "success", name=FQL))
    return [above("FQL's success in the maze, %", success, 90), *_maze_controls(results)]


def _is_cheap(results: Results, settings: Settings) -> list[Condition]:
    counts = results.one("operations").metrics
    rarest = student(results.by_seed("one_step", "rarest mode", alpha=None))
    return [
        at_least("The flow's operations over FQL's", exact(counts[FLOW] / counts[FQL]), 5),
        above("With no Q term, the rarest of four modes' share, %", rarest, 12.5, unit="%"),
    ]


ON_THE_CUBE = ("play", only("success", tenth=JUDGED))
CLAIMS = (
    Claim(
        "FQ1",
        "The distillation loss is at least the squared 2-Wasserstein distance between the two "
        "policies.",
        kind="theorem",
        source="Equation 8",
        published=None,
        rule="On the bandit, for every α and seed, the distillation loss summed over the two "
        "dimensions is at least the exact transport cost between the two policies' samples.",
        unit="times",
        data="synthetic",
        test=_bounds,
        needs=("one_step",),
    ),
    Claim(
        "FQ2",
        "In our point maze, FQL reaches the goal in fewer steps than IQL and ReBRAC.",
        kind="ours",
        source="The paper has no point maze, and scores OGBench by success",
        published=None,
        rule="Its episodes, which stop at 150 steps, are shorter on average than both IQL's and "
        "ReBRAC's. The controls are those of FQ8.",
        unit="steps",
        data="synthetic",
        test=_is_faster,
        needs=("stitching",),
    ),
    Claim(
        "FQ4",
        "The one-step policy acts in at most a fifth of the flow's operations, and keeps over "
        "half of each mode of our bandit.",
        kind="ours",
        source="Prompted by Figure 9, which measures time",
        published=None,
        rule="An action takes at least 5 times fewer operations than the flow's. With no Q term, "
        "each of the bandit's modes keeps over half of its share of the data.",
        unit="times",
        data="synthetic",
        test=_is_cheap,
        needs=("operations", only("one_step", alpha=None)),
    ),
    Claim(
        "FQ6",
        "On task 2 of OGBench's cube-single, FQL's success is within 7 points of 97%.",
        kind="result",
        headline=True,
        match="number",
        source="Table 3",
        published="Success 97 ± 2%, against IQL's 85 ± 8%",
        published_value=97.0,
        rule="On data made by OGBench's recipe, at the paper's α, the mean success of the last "
        "three checkpoints is from 90 to 104%. As controls, IQL's is above 50% and BC's below 25%. "
        "BC has two more seeds than the others, and all of its seeds count.",
        unit="%",
        data="synthetic",
        test=_succeeds,
        needs=ON_THE_CUBE,
    ),
    Claim(
        "FQ7",
        "On task 2 of OGBench's cube-single, FQL succeeds more often than IQL.",
        kind="result",
        match="order",
        source="Table 3",
        published="Success 97 ± 2%, against IQL's 85 ± 8%",
        rule="Over the last three checkpoints, FQL's success minus IQL's, paired by seed, is above "
        "zero. The controls are those of FQ6.",
        unit="points",
        data="synthetic",
        test=_beats_iql,
        needs=ON_THE_CUBE,
    ),
    Claim(
        "FQ8",
        "In our point maze, FQL reaches the goal in over 90% of episodes, from logs in which no "
        "trip goes from the start to the goal.",
        kind="ours",
        source="The paper has no point maze",
        published=None,
        rule="Its success within 150 steps is above 90%. As controls, flow cloning's is below 60% "
        "and IQL's above 60%.",
        unit="%",
        data="synthetic",
        test=_stitches,
        needs=(only("stitching", name=[FQL, IQL, FLOW]),),
    ),
)

STUDY = Study(
    title="Flow Q-Learning",
    profiles={
        "quick": Profile(Settings(STAND_IN, 2, 16, 2, 2, 0, 2, 20), seeds=1),
        "full": Profile(Settings(), seeds=4),
        "large": Profile(Settings(width=512, steps=1_000_000), seeds=8),
    },
    trials=trials,
    claims=CLAIMS,
    pins=Pins(
        {
            "task": STAND_IN,
            "episodes": 2,
            "shard": 1,
            "steps": 3,
            "tests": 2,
            "tenth": dict.fromkeys(CHECKPOINTS, CHECKPOINTS[-1]),
        },
        seeds=2,
    ),
)
