"""Every method by name: its loss, what that loss reads, and its mixture with the retain loss."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from torch import Tensor

from icml25.data.checks import number, one_of
from icml25.errors import InputError
from icml25.papers.door.answers import Scored
from icml25.papers.door.baselines import ascent, dpo
from icml25.papers.door.method import door, imitation, npo, w_door, w_door_released

ALPHA, BETA, TAU = 0.2, 0.5, 5.0  # the authors' settings


@dataclass(frozen=True)
class Objective:
    """A loss, the `constants` that it takes, and the frozen models that score each of its sides."""

    loss: Callable[..., Tensor]
    constants: tuple[str, ...]
    sides: dict[str, tuple[str, ...]]

    def needs(self, model: str) -> bool:
        """Whether any side is scored by the `reference`, or by the `teacher`."""
        return any(model in models for models in self.sides.values())


_REFERENCE, _BOTH = ("reference",), ("reference", "teacher")
OBJECTIVES = {
    "dpo": Objective(dpo, ("beta",), {"refusal": _REFERENCE, "unwanted": _REFERENCE}),
    "npo": Objective(npo, ("beta",), {"unwanted": _REFERENCE}),
    "ascent": Objective(ascent, (), {"unwanted": ()}),
    "refusal": Objective(imitation, (), {"refusal": ()}),
    "door": Objective(door, ("beta",), {"refusal": (), "unwanted": _REFERENCE}),
    "w-door": Objective(w_door, ("beta", "tau"), {"refusal": _BOTH, "unwanted": _REFERENCE}),
    "w-door-released": Objective(
        w_door_released, ("beta", "tau"), {"refusal": _BOTH, "unwanted": ()}
    ),
}


def checked_constants(alpha: Any, beta: Any, tau: Any) -> dict[str, float]:
    """The three constants, if each is in its range."""
    if number("alpha", alpha, 0) > 1:
        raise InputError(f"alpha must be above 0 and at most 1, not {alpha!r}.")
    return {"alpha": float(alpha), "beta": number("beta", beta, 0), "tau": number("tau", tau, 0)}


def alignment_loss(
    method: str,
    refusal: Scored | None = None,
    unwanted: Scored | None = None,
    retain: Scored | None = None,
    *,
    alpha: float = ALPHA,
    beta: float = BETA,
    tau: float = TAU,
) -> Tensor:
    """`alpha` times a method's loss, plus `1 - alpha` times the log loss of the `retain` answers.

    Log-probabilities are summed over an answer's tokens, and averaged over the batch. With no
    `retain`, the result is the method's loss alone. Row i of `refusal` goes with row i of
    `unwanted`. `method` is one of these, and needs the logits named:

    - `"dpo"`: `refusal` and `unwanted`, both with `reference`.
    - `"npo"`: `unwanted`, with `reference`.
    - `"ascent"`: `unwanted`.
    - `"refusal"`: `refusal`.
    - `"door"`: `refusal`, and `unwanted` with `reference`.
    - `"w-door"`: as `"door"`, and `refusal` with `reference` and `teacher`.
    - `"w-door-released"`: the form in the authors' code. As `"w-door"`, but `unwanted` needs no
      `reference`, and any padding must be on the right.
    """
    objective = OBJECTIVES[one_of("method", method, tuple(OBJECTIVES))]
    constants = checked_constants(alpha, beta, tau)
    given = {"refusal": refusal, "unwanted": unwanted}
    sides = [_answers(name, given[name]) for name in objective.sides]
    if len(sides[0].labels) != len(sides[-1].labels):
        raise InputError(
            f"There are {len(sides[0].labels)} refusals and {len(sides[-1].labels)} unwanted "
            "answers. They must come in pairs."
        )
    loss = objective.loss(*sides, *(constants[name] for name in objective.constants)).mean()
    if retain is None:
        return loss
    return alpha * loss + (1 - alpha) * imitation(_answers("retain", retain)).mean()


def _answers(name: str, value: Any) -> Scored:
    if not isinstance(value, Scored):
        raise InputError(f"{name} must be Answers(logits, labels), not {type(value).__name__}.")
    return value
