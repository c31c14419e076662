"""Trials whose seeds are trained together in one stack, and then stored one by one."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from icml25.harness.sharing import shared
from icml25.harness.trials import Outcome, Trial

STACK = 5  # seeds; a larger stack outgrows the processor's cache

Arm = tuple[Callable[..., Outcome], Mapping[str, Any]]


def stacked_trials(arms: Sequence[Arm], seeds: Sequence[int], size: int = STACK) -> Iterator[Trial]:
    """A trial for each arm and seed, whose setting `stack` lists the seeds trained with it.

    The first seed of every stack comes first, so that no worker waits while there is work.
    """
    stacks = [list(seeds[i : i + size]) for i in range(0, len(seeds), size)]
    for place in range(size):
        for stack in (stack for stack in stacks if place < len(stack)):
            for function, settings in arms:
                yield Trial(function, {**settings, "stack": stack}, stack[place])


def alone(trial: Trial) -> Trial:
    """The trial with no other seed in its stack, if it has one."""
    if "stack" not in trial.settings:
        return trial
    return replace(trial, settings={**trial.settings, "stack": [trial.seed]})


def one_of_stack(
    train: Callable[..., Outcome], stack: Sequence[int], seed: int, **settings: Any
) -> Outcome:
    """One seed's part of `train(seeds=stack, **settings)`, which is computed once.

    Each array that `train` returns has a row for each seed. One with no other axis is a metric.
    """
    arrays = shared(Trial(train, {**settings, "seeds": list(stack)})).arrays
    own = {name: values[list(stack).index(seed)] for name, values in arrays.items()}
    metrics = {name: value.item() for name, value in own.items() if value.ndim == 0}
    return Outcome(metrics, {name: value for name, value in own.items() if value.ndim})
