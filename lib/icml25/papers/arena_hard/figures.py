"""The chapter's figures and tables."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from scipy.special import expit, logit
from scipy.stats import rankdata

from icml25.harness.intervals import for_figure
from icml25.harness.trials import Results
from icml25.papers.arena_hard import metrics
from icml25.papers.arena_hard.published import HEADLINE, PEOPLE, TABLES
from icml25.papers.arena_hard.simulation import Pool
from icml25.papers.arena_hard.study import LINKS
from icml25.plotting import (
    BASELINE,
    DATA,
    FAINT,
    METHOD,
    ORACLE,
    OURS,
    RIVAL,
    figure,
    legend_below,
    shade,
)

MEASURES = ("separability", "agreement", "spearman", "brier")
BENCHMARKS = ("Arena-Hard", "MT-Bench", "AlpacaEval LC")
VOTES = {
    "english": "English",
    "hard": "Hard English",
    "hard_styled": "Hard English, style control",
}


def _intervals(ax: Any, board: np.ndarray, colour: str, shift: float = 0, **label: str) -> None:
    rows = np.arange(board.shape[1]) + shift
    ax.hlines(rows, board[1], board[2], color=colour, lw=2.2, alpha=0.55)
    ax.plot(board[0], rows, "o", color=colour, ms=3.5, **label)


def boards(title: str, named: Mapping[str, np.ndarray]) -> Figure:
    """Simulated leaderboards side by side, with the models in their true order."""
    fig, axes = figure(
        title,
        f"Win rates with 95% intervals for the same models, from: {'; '.join(named)}. {title}.",
        len(named),
        sharex=True,
        sharey=True,
        squeeze=False,
    )
    colours = (BASELINE, METHOD)[-len(named) :]
    for ax, (name, board), colour in zip(axes.flat, named.items(), colours, strict=True):
        _intervals(ax, board, colour)
        ax.set_title(f"{name}: {metrics.separability(board):.0%} of pairs apart")
        ax.set(xlabel="Wins against the baseline (%)", yticks=[])
    axes.flat[0].set_ylabel("Models, from worst to best in truth")
    return fig


def style_control(plain: pd.DataFrame, controlled: pd.DataFrame, ability: Any) -> Figure:
    """Scores with and without style control, beside the truth."""
    fig, ax = figure(
        "Style control undoes what the wordy model gained",
        "Four models' win rates. Without style control the wordy one is far above its true value "
        "and the terse one far below; with it, all are near the truth.",
        height=2.9,
    )
    for table, label, colour, shift in (
        (plain, "As judged", BASELINE, 0.15),
        (controlled, "At equal style", METHOD, -0.15),
    ):
        board = table.sort_values("model")[["score", "low", "high"]].to_numpy().T
        _intervals(ax, board, colour, shift, label=label)
    rows = np.arange(len(ability))
    ax.plot(100 * expit(ability), rows, "|", color=ORACLE, ms=22, mew=2, label="Truth")
    ax.set_yticks(rows, ["The baseline", "Good but terse", "Poor but wordy", "The best"])
    ax.set_xlabel("Wins against the baseline (%)")
    return legend_below(fig)


def selection(pool: Pool, chosen: np.ndarray) -> Figure:
    """The qualities and the discrimination of the pool, and of what was selected from it."""
    fig, (merit, sharp) = figure(
        "Selecting on qualities shifts the prompts toward those that show ability",
        "Histograms of the pool and of the selected prompts. The selected ones have six or seven "
        "qualities, and a higher discrimination.",
        2,
        height=2.9,
    )
    for rows, label, colour in ((slice(None), "The pool", FAINT), (chosen, "Selected", METHOD)):
        style = {"color": colour, "alpha": 0.65, "density": True, "label": label}
        merit.hist(pool.qualities[rows].sum(axis=1), np.arange(-0.5, 8), rwidth=0.85, **style)
        sharp.hist(pool.discrimination[rows], np.linspace(0, 2.5, 36), **style)
    merit.set(xlabel="Qualities that a prompt truly has", ylabel="Density")
    sharp.set(xlabel="Discrimination, κ")
    return legend_below(fig)


def against_people(results: Results) -> Figure:
    """AH6: Table 3's two leaderboards against people's ratings, each with its intervals."""
    trial = results.one("paper_tables")
    fig, axes = figure(
        "Arena-Hard orders the paper's 20 models nearly as people do",
        "Each model's Arena-Hard score against its rating by people, with intervals on both. The "
        "points rise together, and more closely with style control than without.",
        2,
        height=3.5,
        sharey=True,
    )
    columns = [name for name in TABLES if name.startswith("Table 3")]
    for ax, name in zip(axes, columns, strict=True):
        column, colour = TABLES[name], METHOD if name == HEADLINE else BASELINE
        x, y = trial.arrays[column.reference], trial.arrays[column.benchmark]
        bars = {"xerr": np.abs(x[1:] - x[0]), "yerr": np.abs(y[1:] - y[0])}
        ax.errorbar(x[0], y[0], **bars, fmt="o", color=colour, ms=3.5, lw=1)
        ours, theirs = trial.metrics[f"{name}: spearman"], column.printed["spearman"]
        ax.set_title(f"{name}\nSpearman {ours:.1f}%; published {theirs}%")
        ax.set_xlabel("People's rating (bars: 95% intervals)")
    axes[0].set_ylabel("Wins against the baseline (%)")
    return fig


def style_shifts(results: Results) -> tuple[np.ndarray, np.ndarray]:
    """Each model's lead in length, and what the official style control adds to its log-odds."""
    lead, plain, styled = results.one("official").arrays["pool"]
    return lead, logit(styled / 100) - logit(plain / 100)


def benchmarks(results: Results) -> Figure:
    """AH2 and AH3: every board's intervals, with the models in the order of people's ratings."""
    found = dict(results.one("benchmarks").arrays)
    models, order = found.pop("models"), np.argsort(found[PEOPLE][0])
    fig, axes = figure(
        "Some benchmarks tell most models apart, and some few",
        "Scores with 95% intervals for each model on each benchmark, ordered by people's ratings. "
        "MT-Bench's intervals overlap widely, and Arena-Hard's little.",
        len(found),
        height=1.4 + 0.17 * len(models),
        sharey=True,
    )
    for ax, (name, board), colour in zip(
        axes, found.items(), (ORACLE, METHOD, BASELINE, RIVAL), strict=False
    ):
        _intervals(ax, board[:, order], colour)
        ax.set(title=f"{name}\n{metrics.separability(board):.0%} apart", xlabel="Score")
    axes[0].set_yticks(range(len(models)), models[order], fontsize=7.5)
    return fig


def judges(results: Results) -> Figure:
    """AH4: each model's rank by a judge against its rank by people."""
    trials = results.select("judge_against_people", style=False)
    fig, axes = figure(
        "Model judges follow people's ranking, loosely",
        "Scatter plots of each model's rank by a model judge against its rank by people. The "
        "points rise along the diagonal, with a wide spread.",
        len(trials),
        height=3.5,
        sharey=True,
        squeeze=False,
    )
    for ax, trial in zip(axes.flat, trials, strict=True):
        people, judge = rankdata(-trial.arrays["ratings"], axis=1)
        ax.plot([1, len(people)], [1, len(people)], "--", color=DATA, lw=0.8)
        ax.plot(people, judge, "o", color=METHOD, alpha=0.75)
        title = f"{trial.settings['voter']}: rank correlation {trial.metrics['spearman']:.2f}"
        ax.set(title=title, xlabel="Rank by people (1 is best)")
    axes.flat[0].set_ylabel("Rank by the judge")
    return fig


def curation(results: Results) -> Figure:
    """AH5: separability of curated and of random prompts, as the assumed link grows."""
    fig, ax = figure(
        "Curation helps as far as the qualities predict discrimination",
        "Separability against the strength of the link between qualities and discrimination. The "
        "curated and random sets are equal with no link, and part as it grows.",
        height=3.0,
    )
    tables = [results.select("curation_gain", link=link).table() for link in LINKS]
    for name, colour in (("curated", METHOD), ("random", BASELINE)):
        columns = [100 * table[f"{name}_separability"] for table in tables]
        mean, low, high = np.transpose([for_figure(column) for column in columns])
        ax.plot(LINKS, mean, "o-", color=colour, label=name.capitalize())
        shade(ax, LINKS, low, high, colour)
    ax.set(xlabel="Strength of the link (bands: 95% intervals)", ylabel="Pairs separated (%)")
    ax.set_xticks(LINKS)
    return legend_below(fig)


def small_judges(results: Results) -> Figure:
    """Each local judge's verdict on a pair in one order, against its verdict in the other."""
    trials = results.select("local_judge")
    fig, axes = figure(
        "A fair judge would stay on the diagonal",
        "For each small judge, counts of pairs by an answer's lead when shown first and when shown "
        "second. Counts far from the diagonal are verdicts that followed the order.",
        len(trials),
        height=3.4,
        squeeze=False,
    )
    edges, leads = np.arange(-2.5, 3), range(-2, 3)
    for ax, trial in zip(axes.flat, trials, strict=True):
        first, second = trial.arrays["leads"].T
        counts = np.histogram2d(second, first, (edges, edges))[0]
        cells = ax.pcolormesh(edges, edges, counts, cmap="Blues", vmax=2 * counts.max())
        ax.plot(edges[[0, -1]], edges[[0, -1]], "--", color=ORACLE, lw=1)
        for row, column in np.argwhere(counts):
            count = f"{counts[row, column]:.0f}"
            patch = {"color": cells.to_rgba(counts[row, column]), "pad": 2}  # hides the diagonal
            ax.text(column - 2, row - 2, count, ha="center", va="center", bbox=patch)
        ax.set(title=trial.settings["model"].split("/")[-1], xticks=leads, yticks=leads)
        ax.set(xlabel="An answer's lead when shown first", ylabel="and when shown second")
        ax.grid(False)
    return fig


def coverage(results: Results) -> Figure:
    """Both bootstraps' intervals over repeated benchmarks, about the truth."""
    trials, shown = results.select("coverage"), 50
    fig, axes = figure(
        "Resampling rows gives intervals that miss too often",
        "Intervals from repeated simulated benchmarks around the true win rate. Those from "
        "resampling rows are shorter, and many more of them miss it.",
        2,
        height=3.0,
        sharey=True,
    )
    ends, covered = trials.join("ends")[:shown], trials.join("covered")
    for i, (ax, name, colour) in enumerate(
        zip(axes, ("prompts", "rows"), (OURS, METHOD), strict=True)
    ):
        colours = np.where(covered[:shown, i], colour, "black")
        ax.vlines(np.arange(len(ends)), *ends[:, i].T, colors=list(colours), lw=1.8)
        ax.axhline(trials.table()["truth"].mean(), color=ORACLE, ls="--", label="The true win rate")
        ax.set_title(f"Resampling {name}: {covered[:, i].mean():.0%} of {len(covered)} cover")
        ax.set_xlabel(f"The first {len(ends)} benchmarks (black: a miss)")
    axes[0].set_ylabel("Wins against the baseline (%)")
    return legend_below(fig)


def official_table(results: Results) -> pd.DataFrame:
    """The two released models' scores and intervals: official, and rebuilt."""
    found = results.one("official").arrays
    names = {
        "official": "Official",
        "rows": "Ours, resampling rows",
        "prompts": "Ours, resampling prompts",
        "official_style": "Official, style control",
        "centred": "Ours, the authors' style control",
        "style": "Ours, at equal style",
    }
    cells = {
        label: ["{:.2f} [{:.1f}, {:.1f}]".format(*row) for row in found[name]]
        for name, label in names.items()
    }
    return pd.DataFrame(cells, index=found["models"]).T


def beside_published(results: Results) -> pd.DataFrame:
    """Every Arena-Hard cell of Tables 1, 3 and 9, as "published / ours"."""
    found, rows = results.one("paper_tables").metrics, {}
    for name, column in TABLES.items():
        rows[name] = {"People's votes": VOTES[column.reference]}
        for measure, printed in column.printed.items():
            form, ours = ".3f" if measure == "brier" else ".1f", found[f"{name}: {measure}"]
            rows[name][measure.capitalize()] = f"{printed:{form}} / {ours:{form}}"
    return pd.DataFrame(rows).fillna("")


def benchmark_table(results: Results) -> pd.DataFrame:
    """The four measures of three benchmarks, on the models of the authors' notebook."""
    found = results.one("benchmarks").metrics
    columns = {m.capitalize(): [found[f"{name} {m}"] for name in BENCHMARKS] for m in MEASURES}
    return pd.DataFrame(columns, index=BENCHMARKS)
