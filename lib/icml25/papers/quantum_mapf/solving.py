"""Running the rounds up to a limit, and reporting only what was checked."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from icml25.papers.quantum_mapf import baselines, method
from icml25.papers.quantum_mapf.instance import Instance, OutOfTime, Path, TooLarge
from icml25.papers.quantum_mapf.master import Master, Selector
from icml25.papers.quantum_mapf.validation import Place, validated_cost


@dataclass(frozen=True)
class Plan:
    """What `solve` found.

    Attributes:
        status: Why it stopped: "optimal", "unsolvable", "round limit", "time limit" or
            "size limit". Only the first two are proofs.
        cost: The sum of the arrival times, or None if no plan was found.
        lower_bound: No plan costs less.
        paths: Each agent's (x, y) at each time until it arrives for good, or None.
        history: The cost and the bound after each round. With no plan, the cost is infinite.
    """

    status: str
    cost: int | None
    lower_bound: float
    paths: list[list[Place]] | None = field(repr=False)
    history: list[tuple[float, float]] = field(repr=False)

    @property
    def proved(self) -> bool:
        """Whether the plan is proved optimal."""
        return self.status == "optimal"


def as_places(instance: Instance, paths: Sequence[Sequence[int]]) -> list[list[Place]]:
    """Cells as (x, y)."""
    return [[divmod(cell, instance.free.shape[1])[::-1] for cell in path] for path in paths]


def checked_cost(instance: Instance, plan: Sequence[Path]) -> int:
    """The cost of a plan that has passed the validator."""
    ends = list(zip(*as_places(instance, [instance.starts, instance.goals]), strict=True))
    return validated_cost(instance.free, ends, as_places(instance, plan))


def run(
    instance: Instance,
    select: Selector,
    rounds: int,
    lazy: bool = False,
    seed: int = 0,
) -> tuple[Plan, Master | None]:
    """Start from prioritised planning. Also give the last round's selection problem."""
    history = []
    plan: Sequence[Path] | None = None
    bound, master, status = float(sum(instance.alone)), None, "round limit"
    try:
        plan = baselines.prioritised(instance, seed)
        for now in method.rounds(instance, plan, select, lazy, seed):
            plan, bound, master = now
            history.append((now.cost, bound))
            if bound >= now.cost:
                status = "optimal" if plan else "unsolvable"
            if status != "round limit" or len(history) == rounds:
                break
    except TooLarge:
        status = "size limit"
    except OutOfTime:
        status = "time limit"
    if plan is None:
        return Plan(status, None, bound, None, history), master
    return Plan(
        status, checked_cost(instance, plan), bound, as_places(instance, plan), history
    ), master
