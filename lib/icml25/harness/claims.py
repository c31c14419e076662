"""Claims, the conditions they are made of, and how a verdict follows from an interval."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

from icml25.harness.intervals import Interval, Untested
from icml25.harness.trials import Results

WORST_TO_BEST = ("not supported", "inconclusive", "supported")


@dataclass(frozen=True)
class Condition:
    """A statistic, its interval, and the range that it must lie in."""

    statistic: str
    interval: Interval
    threshold: str
    floor: float = -math.inf
    ceiling: float = math.inf
    is_control: bool = False

    @property
    def verdict(self) -> str:
        """Whether the whole interval meets the threshold, misses it, or straddles it."""
        estimate, low, high, _ = self.interval
        if any(map(math.isnan, (estimate, low, high))):
            return "inconclusive"
        if self.floor <= low and high <= self.ceiling:
            return "supported"
        return "not supported" if high < self.floor or low > self.ceiling else "inconclusive"


def above(statistic: str, interval: Interval, bound: float) -> Condition:
    """The statistic is strictly above `bound`."""
    return Condition(statistic, interval, f"> {bound:g}", floor=math.nextafter(bound, math.inf))


def below(statistic: str, interval: Interval, bound: float) -> Condition:
    """The statistic is strictly below `bound`."""
    return Condition(statistic, interval, f"< {bound:g}", ceiling=math.nextafter(bound, -math.inf))


def at_least(statistic: str, interval: Interval, bound: float) -> Condition:
    """The statistic is `bound` or more."""
    return Condition(statistic, interval, f"≥ {bound:g}", floor=bound)


def at_most(statistic: str, interval: Interval, bound: float) -> Condition:
    """The statistic is `bound` or less."""
    return Condition(statistic, interval, f"≤ {bound:g}", ceiling=bound)


def within(statistic: str, interval: Interval, low: float, high: float) -> Condition:
    """The statistic is from `low` to `high`."""
    return Condition(statistic, interval, f"{low:g} to {high:g}", low, high)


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
class Claim:
    """A testable statement. `test` gives its conditions, or raises `Untested` with the reason."""

    id: str
    statement: str
    source: str
    published: str | None
    rule: str
    data: Literal["real", "synthetic"]
    test: Callable[[Results, Any], Sequence[Condition | Quorum]]


def judge(claim: Claim, results: Results, settings: Any) -> dict[str, Any]:
    """The claim's entry in `report.json`. Its figures are those of the condition that decides."""
    has_real_data = any(result.datasets for result in results)
    entry: dict[str, Any] = {
        "id": claim.id,
        "statement": claim.statement,
        "source": claim.source,
        "published": claim.published,
        "rule": claim.rule,
        "data": claim.data if has_real_data else "synthetic",
    }
    try:
        if claim.data == "real" and not has_real_data:
            raise Untested("It needs the real data of the full profile.")
        parts = claim.test(results, settings)
    except Untested as reason:
        blank = dict.fromkeys(("statistic", "threshold", "estimate", "low", "high", "interval"))
        return entry | blank | {"verdict": "untested", "reason": str(reason), "conditions": []}

    conditions = [c for p in parts for c in (_flatten(p) if isinstance(p, Quorum) else [p])]
    required = [part.deciding if isinstance(part, Quorum) else part for part in parts]
    entry |= _describe(_worst([c for c in required if not c.is_control])) | {"reason": None}
    if failed := [c for c in conditions if c.is_control and c.verdict != "supported"]:
        entry |= {"verdict": "inconclusive", "reason": f"Control failed: {failed[0].statistic}."}
    return entry | {"conditions": [_describe(c) | {"control": c.is_control} for c in conditions]}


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
