"""The study of LipsNet++: its arms, then its claims."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from icml25.data.checks import number, whole_number
from icml25.harness.claims import Claim, Condition, above, below, control
from icml25.harness.intervals import student
from icml25.harness.stacking import Arm, stacked_trials
from icml25.harness.study import Profile, Study
from icml25.harness.trials import Results, Trial
from icml25.papers.lipsnet import experiments
from icml25.papers.lipsnet.actors import BOTH, FILTER, LADDERS, MLP, PENALTY
from icml25.papers.lipsnet.denoising import ALIKE
from icml25.papers.lipsnet.tasks import INTEGRATOR, PENDULUM, TASKS

SIGNAL_NOISE = 0.7  # on the alike signals, whose own standard deviation is 1


@dataclass(frozen=True)
class Settings:
    """What `--set` may change. A noise is a standard deviation, and `episodes` are for tests."""

    integrator_steps: int = 300
    pendulum_steps: int = 6000
    filter_steps: int = 400
    integrator_noise: float = 0.2
    pendulum_noise: float = 0.1
    episodes: int = 40

    def __post_init__(self) -> None:
        for name in ("integrator_steps", "pendulum_steps", "filter_steps"):
            whole_number(name, getattr(self, name), 1, 200_000)
        for name in ("integrator_noise", "pendulum_noise"):
            number(name, getattr(self, name), 0, 10)
        whole_number("episodes", self.episodes, 1, 500)


def trials(settings: Settings, seeds: Sequence[int]) -> Iterator[Trial]:
    """A seed fixes the first weights, the exploration, the noise and the test episodes."""
    noises = {PENDULUM: settings.pendulum_noise, INTEGRATOR: settings.integrator_noise}
    steps = {PENDULUM: settings.pendulum_steps, INTEGRATOR: settings.integrator_steps}
    episodes = settings.episodes
    arms: list[Arm] = []
    for task, noise in noises.items():
        common = {"task": task, "noise": noise, "steps": steps[task], "episodes": episodes}
        yield from (Trial(experiments.tuning, common | {"name": name}) for name in LADDERS)
        arms += [(experiments.actor, common | {"name": name}) for name in LADDERS]
        arms.append((experiments.actor, common | {"name": MLP, "noise": 0.0}))
    yield from stacked_trials(arms, seeds)
    for seed in seeds:
        for task in TASKS:
            yield Trial(experiments.flailing, {"task": task, "episodes": episodes}, seed)
        for noise in (0.0, noises[INTEGRATOR]):
            yield Trial(experiments.classical, {"noise": noise, "episodes": episodes}, seed)
        for source, noise in ({ALIKE: SIGNAL_NOISE} | noises).items():
            sizes = {"count": 250 * episodes, "steps": settings.filter_steps}
            yield Trial(experiments.denoiser, {"source": source, "noise": noise} | sizes, seed)


def noisy(results: Results, experiment: str, **settings: str) -> Results:
    """The trials of an experiment that have noise, in the order of their seeds."""
    found = [each for each in results.select(experiment, **settings) if each.settings["noise"]]
    return Results(sorted(found, key=lambda each: each.seed or 0))


def by_seed(results: Results, task: str, name: str, metric: str) -> np.ndarray:
    """One metric of an actor that was trained and tested under noise, for each seed."""
    return noisy(results, "actor", task=task, name=name).table()[metric].to_numpy()


def share(results: Results, task: str, name: str, metric: str, rival: str = MLP) -> np.ndarray:
    """An actor's metric as a percentage of a rival's, for each seed."""
    return 100 * by_seed(results, task, name, metric) / by_seed(results, task, rival, metric)


def excess(results: Results, source: str, filter: str = "learned") -> np.ndarray:
    """How far a filter's error is above the best linear filter's, in percent, for each seed."""
    errors = results.select("denoiser", source=source).table()
    return 100 * (errors[filter] / errors["best"] - 1).to_numpy()


def _solved(results: Results) -> list[Condition]:
    def returns(experiment: str, **settings: str) -> np.ndarray:
        table = results.select(experiment, noise=0.0, **settings).table()
        return table.sort_values("seed")["return"].to_numpy()

    ratio = student(returns("actor", task=INTEGRATOR) / returns("classical"))
    swung = student(returns("actor", task=PENDULUM))
    return [
        control(below("Without noise, the MLP's cost over LQR's on the integrator", ratio, 1.2)),
        control(above("Without noise, the MLP's return on the pendulum", swung, -250)),
    ]


def _denoises(results: Results, settings: Settings) -> list[Condition]:
    found = []
    for source in (*TASKS, ALIKE):
        learned, raw = (student(excess(results, source, name)) for name in ("learned", "none"))
        found.append(below(f"Error above the best filter's, on the {source}, %", learned, 10))
        found.append(control(above(f"The same with no filter, on the {source}, %", raw, 50)))
    return found


def _lowers_slope(results: Results, settings: Settings) -> list[Condition]:
    falls = {t: student(100 - share(results, t, PENALTY, "largest slope")) for t in TASKS}
    found = [above(f"Fall of the largest slope on the {t}, %", falls[t], 30) for t in TASKS]
    return found + _solved(results)


def _smoother(results: Results, settings: Settings) -> list[Condition]:
    shares = {t: student(share(results, t, BOTH, "fluctuation")) for t in TASKS}
    found = [below(f"Fluctuation on the {t}, % of the MLP's", shares[t], 50) for t in TASKS]
    return found + _solved(results)


def _keeps_return(results: Results, settings: Settings) -> list[Condition]:
    found = []
    for task in TASKS:
        plain, ours = (by_seed(results, task, name, "return") for name in (MLP, BOTH))
        random = results.select("flailing", task=task).table()["return"].to_numpy()
        lost = student(100 * (plain - ours) / (plain - random))
        found.append(below(f"Return lost on the {task}, % of the gap", lost, 5))
    return found + _solved(results)


def _needs_both(results: Results, settings: Settings) -> list[Condition]:
    return [
        below(
            f"Fluctuation on the {task}, % of that with the {alone.lower()}",
            student(share(results, task, BOTH, "fluctuation", alone)),
            100,
        )
        for task in TASKS
        for alone in (FILTER, PENALTY)
    ] + _solved(results)


CLAIMS = (
    Claim(
        "LN1",
        "The filter keeps signal and drops noise.",
        source="Abstract",
        published=None,
        rule="Trained to denoise, its held-out error is within 10% of the best linear filter's on "
        "the same window, on both tasks and on three alike signals.",
        data="synthetic",
        test=_denoises,
    ),
    Claim(
        "LN2",
        "The penalty lowers the Lipschitz constant.",
        source="Abstract",
        published=None,
        rule="On both tasks, the tuned penalty lowers an MLP's largest slope on visited states by "
        "over 30%.",
        data="synthetic",
        test=_lowers_slope,
    ),
    Claim(
        "LN3",
        "Actions are smoother.",
        source="Abstract",
        published=None,
        rule="Under noise, on both tasks, the fluctuation is under half of the MLP's.",
        data="synthetic",
        test=_smoother,
    ),
    Claim(
        "LN4",
        "Return is kept.",
        source="Abstract",
        published=None,
        rule="Under noise, on both tasks, the return falls by under 5% of the gap between random "
        "actions and the MLP.",
        data="synthetic",
        test=_keeps_return,
    ),
    Claim(
        "LN5",
        "Both layers are needed.",
        source="The authors' design",
        published=None,
        rule="On both tasks, the fluctuation is below that of each layer alone, tuned by the same "
        "rule.",
        data="synthetic",
        test=_needs_both,
    ),
)

STUDY = Study(
    title="LipsNet++: Unifying Filter and Controller into a Policy Network",
    profiles={
        "quick": Profile(Settings(1, 4, 4, episodes=1), seeds=1),
        "full": Profile(Settings(), seeds=5),
    },
    trials=trials,
    claims=CLAIMS,
)
