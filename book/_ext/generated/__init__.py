"""A Sphinx extension that fills `<!-- generated: NAME -->` from the records and the library."""

import json
import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import yaml

from icml25 import papers
from icml25.data import registry
from icml25.harness import pages, paths


def reports() -> list[dict[str, Any]]:
    """Every paper's recorded report, in the order of the table of contents."""
    parts = yaml.safe_load((paths.ROOT / "_toc.yml").read_text(encoding="utf-8"))["parts"]
    files = [Path(chapter["file"]) for part in parts for chapter in part["chapters"]]
    slugs = [file.name for file in files if file.parent.name == "notebooks"]
    return [json.loads((paths.RESULTS / slug / "report.json").read_bytes()) for slug in slugs]


def tally() -> Iterator[str]:
    verdicts = Counter(claim["verdict"] for report in reports() for claim in report["claims"])
    counts = ", ".join(f"**{count} {verdict}**" for verdict, count in verdicts.most_common())
    yield f"The book tests {verdicts.total()} claims about {len(reports())} papers: {counts}."


def scoreboard() -> Iterator[str]:
    for report in reports():
        cost = report["provenance"]
        yield f"## {report['title']}\n"
        yield (
            f"[Read the chapter](../notebooks/{report['paper']}.ipynb). "
            f"`icml25 run {report['paper']} --profile full` recomputes its "
            f"{sum(report['trials'].values())} trials, which took {cost['seconds']:.0f} "
            f"core-seconds ({cost['hardware']}).\n"
        )
        yield f"```{{raw}} html\n{pages.verdict_table(report, details=True)}\n```\n"


def settings() -> Iterator[str]:
    yield "| Paper | Setting | `quick` | `full` |\n|---|---|---|---|"
    for study in (papers.load_study(report["paper"]) for report in reports()):
        quick, full = study.defaults("quick"), study.defaults("full")
        seeds = (study.profiles[name].seeds for name in ("quick", "full"))
        yield "| {} | `--seeds` | {} | {} |".format(study.slug, *seeds)
        for name in full:
            yield f"| | `{name}` | {json.dumps(quick[name])} | {json.dumps(full[name])} |"


def datasets() -> Iterator[str]:
    yield "| Folder | Data set | Files | Credit | Licence |\n|---|---|---|---|---|"
    files = registry.entries().values()
    counts = Counter((f.name.split("/")[0], f.dataset, f.credit, f.licence) for f in files)
    for (folder, title, credit, licence), count in counts.items():
        yield f"| {folder} | {title} | {count} | {credit} | {licence} |"


# scikit-learn adds these methods to an estimator, and their docstrings link into its own manual.
ROUTING = [f"set_{name}_request" for name in ("fit", "predict", "predict_proba", "score")]


def api() -> Iterator[str]:
    for package in ("icml25", *(papers.load_study(r["paper"]).package for r in reports())):
        yield f"## `{package}`\n"
        yield f"```{{eval-rst}}\n.. automodule:: {package}\n   :members:"
        yield f"   :exclude-members: {', '.join(ROUTING)}\n```\n"


def _benchmarks(name: str) -> Any:
    return json.loads((paths.ROOT / "benchmarks" / f"{name}.json").read_bytes())


def _rounded(value: float) -> str:
    return f"{float(f'{value:.3g}'):,g}"


def ratios() -> Iterator[str]:
    yield "| Benchmark | Peer | Ratio | Target | Met |\n|---|---|--:|--:|---|"
    for entry in (entries := _benchmarks("results")):
        peer = f"{entry['peer']} {entry['versions'].get(entry['peer'], '')}"
        met = "Yes" if entry["ratio"] >= entry["target"] else "**No**"
        ratio = _rounded(entry["ratio"])
        yield f"| {entry['name']} | {peer} | {ratio} | {entry['target']} | {met} |"
    yield f"\nMeasured on: {'; '.join(sorted({entry['hardware'] for entry in entries}))}."


def cases() -> Iterator[str]:
    yield "| Case | Ratio [range] | Ours, s | Our first call, s | Peer, s | MB: ours, peer |"
    yield "|---|--:|--:|--:|--:|--:|"
    for entry in (*_benchmarks("results"), _benchmarks("search")):
        for case in entry["cases"]:
            ours, peer = case["ours"], case["peer"]
            ratio = "{} [{}, {}]".format(
                *(_rounded(case[k]) for k in ("ratio", "lowest", "highest"))
            )
            times = map(_rounded, (ours["seconds"], ours["first_call_seconds"], peer["seconds"]))
            seen = entry["name"] != "two-workers" and ours["megabytes"] is not None
            memory = f"{ours['megabytes']:.0f}, {peer['megabytes']:.0f}" if seen else ""
            yield f"| **{entry['name']}.** {case['case']} | {' | '.join([ratio, *times, memory])} |"


def rates() -> Iterator[str]:
    yield "| Search | Expansions a second |\n|---|--:|"
    for name, rate in _benchmarks("search")["rates"].items():
        yield f"| {name} | {_rounded(rate)} |"


BLOCKS = {
    block.__name__: block
    for block in (tally, scoreboard, settings, datasets, api, ratios, cases, rates)
}


def fill(app: Any, page: str, source: list[str]) -> None:
    marker = re.compile(r"^<!-- generated: (\w+) -->$", re.MULTILINE)
    source[0] = marker.sub(lambda match: "\n".join(BLOCKS[match[1]]()), source[0])


def add_style(app: Any) -> None:
    """The verdict tables' style sheet is the library's."""
    app.config.html_static_path.append(str(pages.TEMPLATES / "verdicts.css"))
    app.add_css_file("verdicts.css")


def drop_thebe(app: Any, page: str, template: str, context: dict[str, Any], tree: Any) -> None:
    """The book runs no code in the browser, and Jupyter Book adds Thebe's script twice."""
    scripts = context["script_files"]
    scripts[:] = [s for s in scripts if "thebe" not in f"{s.filename} {s.attributes}"]


def setup(app: Any) -> dict[str, bool]:
    app.connect("source-read", fill)
    app.connect("builder-inited", add_style)
    app.connect("html-page-context", drop_thebe)
    return {"parallel_read_safe": True}
