"""Claims, the conditions they are made of, and how a verdict follows from an interval."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, Literal, get_args

from icml25.harness.intervals import Interval, Untested
from icml25.harness.trials import Results

WORST_TO_BEST = ("not supported", "inconclusive", "supported")

Kind = Literal["result", "theorem", "ours"]
KINDS: tuple[Kind, ...] = get_args(Kind)


@dataclass(frozen=True)
class Condition:
    """A statistic, its interval, and the range that it must lie in.

    It has a `unit` only where that is not its claim's.
    """

    statistic: str
    interval: Interval
    threshold: str
    floor: float = -math.inf
    ceiling: float = math.inf
    is_control: bool = False
    unit: str | None = None

    @property
    def verdict(self) -> str:
        """Whether the whole interval meets the threshold, misses it, or straddles it."""
        estimate, low, high, _ = self.interval
        if any(map(math.isnan, (estimate, low, high))):
            return "inconclusive"
        if self.floor <= low and high <= self.ceiling:
            return "supported"
        return "not supported" if high < self.floor or low > self.ceiling else "inconclusive"


def above(statistic: str, interval: Interval, bound: float, unit: str | None = None) -> Condition:
    """The statistic is strictly above `bound`."""
    floor = math.nextafter(bound, math.inf)
    return Condition(statistic, interval, f"> {bound:g}", floor=floor, unit=unit)


def below(statistic: str, interval: Interval, bound: float, unit: str | None = None) -> Condition:
    """The statistic is strictly below `bound`."""
    ceiling = math.nextafter(bound, -math.inf)
    return Condition(statistic, interval, f"< {bound:g}", ceiling=ceiling, unit=unit)


def at_least(
    statistic: str, interval: Interval, bound: float, unit: str | None = None
) -> Condition:
    """The statistic is `bound` or more."""
    return Condition(statistic, interval, f"≥ {bound:g}", floor=bound, unit=unit)


def at_most(statistic: str, interval: Interval, bound: float, unit: str | None = None) -> Condition:
    """The statistic is `bound` or less."""
    return Condition(statistic, interval, f"≤ {bound:g}", ceiling=bound, unit=unit)


def within(
    statistic: str, interval: Interval, low: float, high: float, unit: str | None = None
) -> Condition:
    """The statistic is from `low` to `high`."""
    return Condition(statistic, interval, f"{low:g} to {high:g}", low, high, unit=unit)


def control(condition: Condition) -> Condition:
    """A condition on the set-up. Unless it is supported, the claim is inconclusive."""
    return replace(condition, is_control=True)


@dataclass(frozen=True)
class Quorum:
    """A condition of the form "in at least `needed` cases". A case is a list of conditions."""

    needed: int
    cases: Sequence[Sequence[Condition]]

    @property
    def deciding(self) -> Condition:
        """The worst condition of the case that ranks `needed`-th from the best."""
        return sorted(map(_worst, self.cases), key=_rank, reverse=True)[self.needed - 1]


@dataclass(frozen=True)
class Only:
    """Some trials of some experiments. See `only`."""

    experiments: Sequence[str]
    settings: Mapping[str, Any]

    def includes(self, experiment: str, settings: Mapping[str, Any]) -> bool:
        """Whether a trial of `experiment` with these settings is one of them."""
        return experiment in self.experiments and all(
            _fits(settings.get(name), wanted) for name, wanted in self.settings.items()
        )


def only(*experiments: str, **settings: Any) -> Only:
    """The trials of `experiments` that have these settings, for a claim's `needs`.

    Give a setting as a value, as a list, tuple or range of choices, or as a test of the value.
    """
    return Only(experiments, settings)


@dataclass(frozen=True)
class Claim:
    """A testable statement, and whose it is.

    `test` gives its conditions, or raises `Untested` with the reason. It is None while the study
    lacks the experiment. It sees the trials that `needs` names, which by default are all.

    A `result` is an experiment that the paper reports, a `theorem` is a statement that it proves,
    and any other test is `ours`. A result can `match` the published `order`, or the published
    `number`: then its first condition measures what `published_value` is, in the same `unit`.
    """

    id: str
    statement: str
    source: str
    published: str | None
    rule: str
    data: Literal["real", "synthetic"]
    test: Callable[[Results, Any], Sequence[Condition | Quorum]] | None
    _: KW_ONLY
    kind: Kind = "ours"
    unit: str | None = None
    headline: bool = False
    match: Literal["number", "order"] | None = None
    published_value: float | None = None
    needs: Sequence[str | Only] | None = None

    def __post_init__(self) -> None:
        is_number = self.match == "number"
        has_value = self.published_value is not None and math.isfinite(self.published_value)
        faults = {
            f"kind must be one of {', '.join(KINDS)}": self.kind not in KINDS,
            "match must be number, order or None": self.match not in ("number", "order", None),
            "only a result can have a match": self.match and self.kind != "result",
            "a headline must be a result with a match": self.headline and not self.match,
            "a number needs a published_value and a unit": is_number
            and not (has_value and self.unit),
            "only a number has a published_value": not is_number
            and self.published_value is not None,
            "needs must be a tuple of experiments": isinstance(self.needs, str | Only),
        }
        if broken := [rule for rule, is_broken in faults.items() if is_broken]:
            raise ValueError(f"Claim {self.id}: {broken[0]}.")

    def uses(self, experiment: str, settings: Mapping[str, Any]) -> bool:
        """Whether judging the claim reads a trial of `experiment` with these settings."""
        if self.test is None:
            return False
        return self.needs is None or any(
            need == experiment if isinstance(need, str) else need.includes(experiment, settings)
            for need in self.needs
        )


def judge(claim: Claim, results: Results, settings: Any) -> dict[str, Any]:
    """The claim's entry in `report.json`, which depends only on the trials that the claim uses.

    Its figures are those of the condition that decides. Those of a `number` are always the
    published quantity's, and `reason` names any other condition that decides.
    """
    used = Results([result for result in results if claim.uses(result.experiment, result.settings)])
    entry: dict[str, Any] = {
        "id": claim.id,
        "kind": claim.kind,
        "headline": claim.headline,
        "match": claim.match,
        "statement": claim.statement,
        "source": claim.source,
        "published": claim.published,
        "published_value": claim.published_value,
        "rule": claim.rule,
        "data": claim.data if _has_real_data(used) else "synthetic",
        "unit": claim.unit,
    }
    try:
        parts = _test(claim, used, settings)
    except Untested as reason:
        blank = dict.fromkeys(("statistic", "threshold", "estimate", "low", "high", "interval"))
        return entry | blank | {"verdict": "untested", "reason": str(reason), "conditions": []}

    conditions = [c for p in parts for c in (_flatten(p) if isinstance(p, Quorum) else [p])]
    required = [part.deciding if isinstance(part, Quorum) else part for part in parts]
    judged = [condition for condition in required if not condition.is_control]
    deciding = _worst(judged)
    shown = judged[0] if claim.match == "number" else deciding
    entry |= _describe(shown) | {"unit": shown.unit or claim.unit, "reason": None}
    if shown is not deciding:
        entry |= {"verdict": deciding.verdict, "reason": f"Decided by: {deciding.statistic}."}
    if failed := [c for c in conditions if c.is_control and c.verdict != "supported"]:
        why = f"Control failed: {failed[0].statistic}, which needs {failed[0].threshold}."
        entry |= {"verdict": "inconclusive", "reason": why}
    return entry | {"conditions": [_describe(c) | {"control": c.is_control} for c in conditions]}


def _test(claim: Claim, used: Results, settings: Any) -> Sequence[Condition | Quorum]:
    if claim.test is None:
        raise Untested("The study does not run this experiment yet.")
    if claim.needs and not used:
        on = " on real data" if claim.data == "real" else ""
        raise Untested(f"This run leaves out the trials{on} that it reads.")
    if claim.data == "real" and not _has_real_data(used):
        raise Untested("It needs the real data of the full profile.")
    return claim.test(used, settings)


def _has_real_data(results: Results) -> bool:
    return any(result.datasets for result in results)


def _fits(value: Any, wanted: Any) -> bool:
    if callable(wanted):
        return bool(wanted(value))
    return value in wanted if isinstance(wanted, list | tuple | range) else value == wanted


def _rank(condition: Condition) -> int:
    return WORST_TO_BEST.index(condition.verdict)


def _worst(conditions: Sequence[Condition]) -> Condition:
    return min(conditions, key=_rank)


def _flatten(quorum: Quorum) -> list[Condition]:
    return [condition for case in quorum.cases for condition in case]


def _describe(condition: Condition) -> dict[str, Any]:
    estimate, low, high = (x if math.isfinite(x) else None for x in condition.interval[:3])
    return {
        "statistic": condition.statistic,
        "threshold": condition.threshold,
        "estimate": estimate,
        "low": low,
        "high": high,
        "interval": condition.interval.method,
        "verdict": condition.verdict,
    }
