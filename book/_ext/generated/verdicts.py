"""The scoreboard, and the counts and citations of the closing chapter."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from html import escape
from typing import Any

from generated.chapters import Chapter, chapters, raw, read_yaml
from icml25.harness import pages

VERDICTS = ("supported", "not supported", "inconclusive", "untested")
KINDS_OF_NOTE = {
    "differs": "The code and its description disagree",
    "slip": "What looks like a slip in the code",
    "protocol": "A choice in the code that changes what a comparison shows",
    "missing": "A part that is not in the released code",
}

Claim = dict[str, Any]


def claims() -> dict[str, tuple[Chapter, Claim]]:
    return {c["id"]: (chapter, c) for chapter in chapters() for c in chapter.report["claims"]}


def tally() -> Iterator[str]:
    found = Counter(claim["verdict"] for _, claim in claims().values())
    counts = ", ".join(f"**{found[verdict]} {verdict}**" for verdict in VERDICTS if found[verdict])
    yield f"The book tests {found.total()} claims about {len(chapters())} papers: {counts}."


def _menu(label: str, name: str, options: Iterable[str]) -> str:
    listed = "".join(f"<option>{escape(option)}</option>" for option in options)
    return f'<label>{label}<select name="{name}"><option value="">all{listed}</select></label>'


def scoreboard() -> Iterator[str]:
    yield raw(
        '<form id="claim-filter" hidden>'
        + _menu("Verdict", "verdict", VERDICTS)
        + _menu("Data", "kind", ("real", "synthetic"))
        + _menu("Part", "part", dict.fromkeys(chapter.part for chapter in chapters()))
        + '<label>Words<input name="words" type="search"></label>'
        + '<output></output></form><script defer src="../_static/scoreboard.js"></script>'
    )
    for chapter in chapters():
        report, cost = chapter.report, chapter.report["provenance"]
        yield f"## {chapter.title}\n"
        yield (
            f"[*{report['title']}*](../notebooks/{chapter.slug}.ipynb). "
            f"Cost: {sum(report['trials'].values())} trials, in "
            f'<span title="{escape(cost["hardware"])}">{cost["seconds"] / 60:.2g} '
            "core-minutes</span>.\n"
        )
        links = {claim["id"]: chapter.link(claim["id"]) for claim in report["claims"]}
        table = pages.verdict_table(report, links=links)
        yield raw(f'<div data-part="{escape(chapter.part)}">{table}</div>')


def _counts(heading: str, groups: dict[str, list[Claim]], shown: Iterable[str]) -> Iterator[str]:
    shown = list(shown)
    yield f"| {heading} | {' | '.join(map(str.capitalize, shown))} |"
    yield "|---|" + "--:|" * len(shown)
    for name, group in groups.items():
        found = Counter(claim["verdict"] for claim in group)
        yield f"| {name} | {' | '.join(str(found[verdict]) for verdict in shown)} |"


def by_evidence() -> Iterator[str]:
    names = ("An exact check", "An experiment on synthetic data", "An experiment on real data")
    groups: dict[str, list[Claim]] = {name: [] for name in names}
    for _, claim in claims().values():
        if claim["verdict"] != "untested":
            exact = all(each["interval"] == "exact" for each in claim["conditions"])
            groups[names[0 if exact else 1 + (claim["data"] == "real")]].append(claim)
    yield from _counts("Evidence", groups, VERDICTS[:3])


def by_part() -> Iterator[str]:
    groups: dict[str, list[Claim]] = {}
    for chapter, claim in claims().values():
        groups.setdefault(chapter.part, []).append(claim)
    yield from _counts("Part", groups, VERDICTS)


def unsettled() -> Iterator[str]:
    open_ = [claim for _, claim in claims().values() if claim["verdict"] == "inconclusive"]
    failed = sum(
        any(each["control"] and each["verdict"] != "supported" for each in claim["conditions"])
        for claim in open_
    )
    yield (
        f"Of the {len(open_)} inconclusive claims, {failed or 'none'} had a control that failed. "
        f"{'The others' if failed else 'All'} have an interval that straddles the threshold."
    )


def code_notes() -> Iterator[str]:
    notes = read_yaml("book/code-notes.yml")
    known = {chapter.slug: chapter for chapter in chapters()}

    def named(slug: str) -> str:
        return f'<a href="{known[slug].url}#what-differs-from-the-paper">{slug}</a>'

    listed = [note for kind in KINDS_OF_NOTE for note in notes[kind]]
    yield (
        f"We found the authors' code for {len(known) - len(notes['no code'])} of the "
        f"{len(known)} papers, and none for {', '.join(map(named, notes['no code']))}. "
        f"Here are {len(listed)} things to know before you build on it, from "
        f"{len({slug for note in listed for slug in note})} of the papers.\n"
    )
    for kind, heading in KINDS_OF_NOTE.items():
        yield f"### {heading} ({len(notes[kind])})\n"
        yield from (f"- {named(slug)}: {text}" for n in notes[kind] for slug, text in n.items())
        yield ""


def cite(text: str) -> str:
    """Turn `[[OC5 not supported]]` into a link. It fails the build if the record says otherwise."""

    def badge(match: re.Match[str]) -> str:
        chapter, claim = claims()[match[1]]
        if claim["verdict"] != match[2]:
            raise ValueError(f"The text has {match[0]}, but the verdict is {claim['verdict']!r}.")
        return (
            f'<a class="verdict {match[2].replace(" ", "-")}" href="{chapter.link(match[1])}" '
            f'title="{escape(claim["statement"])} Verdict: {match[2]}.">{match[1]}</a>'
        )

    return re.sub(r"\[\[([A-Z]{2}\d) ([a-z ]+)\]\]", badge, text)
