"""The chapter's figures and tables."""

import textwrap
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from icml25.harness.intervals import for_figure
from icml25.harness.trials import Results
from icml25.papers.verbal_ts.captions import REWORDINGS
from icml25.papers.verbal_ts.data import STOCKS, SYNTH_U, TEST
from icml25.papers.verbal_ts.diffusion import STEPS, stage_width
from icml25.papers.verbal_ts.experiments import ATTRIBUTES, NONE, PATCHES, VERBAL, WORDS
from icml25.papers.verbal_ts.study import METRICS, TABLE, TRUE, judged, ratios, runs
from icml25.plotting import (
    BASELINE,
    DATA,
    FAINT,
    METHOD,
    ORACLE,
    OURS,
    VARIANT,
    compare,
    dot,
    figure,
    legend_below,
)

COLOURS = {TRUE: ORACLE, VERBAL: METHOD, WORDS: OURS, ATTRIBUTES: BASELINE, NONE: FAINT}
CHECKS = ("trend", "season", "fast wave", "shapelets")


def gallery(made: Mapping[str, np.ndarray], title: str) -> Figure:
    """Samples [sample, time] under each caption."""
    fig, axes = figure(
        title,
        f"Generated series under {len(made)} captions: {' '.join(made)}",
        len(made),
        height=3.2,
        sharey=True,
        squeeze=False,
    )
    for ax, (caption, series) in zip(axes[0], made.items(), strict=True):
        _samples(ax, series, METHOD)
        ax.set_title(textwrap.fill(caption, 104 // len(made)), fontsize=9, style="italic")
        ax.set_xlabel("Time")
    axes[0, 0].set_ylabel("Value")
    return fig


def one_form(series: np.ndarray, details: Sequence[str]) -> Figure:
    """Series that a form cannot tell apart."""
    fig, axes = figure(
        "To a form, these are all the same: a linear trend, going up, with one cycle",
        "Four rising series with one slow wave. Each has a different detail, or none.",
        len(series),
        height=2.2,
        sharey=True,
    )
    for ax, values, detail in zip(axes, series, details, strict=True):
        ax.plot(values, color=DATA, lw=1)
        ax.set(title=detail, xlabel="Time")
    axes[0].set_ylabel("Value")
    return fig


def spectrum(power: np.ndarray, alpha_bar: np.ndarray) -> Figure:
    """The signal-to-noise ratio of each frequency at each step."""
    fig, ax = figure(
        "Noise drowns the fine detail first, so sampling must decide it last",
        "A heat map of the ratio of signal to noise, by step and frequency. High frequencies fall "
        "below the noise within a few steps, and the lowest last for about thirty.",
        height=3.1,
    )
    cycles, ratio = (
        np.arange(1, len(power)),
        np.log10(power[1:, None] * alpha_bar / (1 - alpha_bar)),
    )
    image = ax.pcolormesh(np.arange(STEPS), cycles, ratio, cmap="RdBu", vmin=-4, vmax=4)
    ax.contour(np.arange(STEPS), cycles, ratio, [0], colors=DATA)
    for stage, start in enumerate(range(0, STEPS, stage_width())):
        ax.axvline(start - 0.5, color=DATA, ls=":", lw=1)
        ax.text(start + 0.3, cycles[-1] + 0.7, f"Stage {stage}", va="bottom")
    ax.set(xlabel="Step t. On the black line, signal equals noise", ylabel="Cycles in the series")
    ax.set_title(" ")
    bar = fig.colorbar(image, label="Signal over noise", ticks=[-4, -2, 0, 2, 4])
    bar.set_ticklabels(["0.0001", "0.01", "1", "100", "10,000"])
    return fig


def denoising(x: np.ndarray, x_0: np.ndarray, left: int) -> Figure:
    """A series with `left` steps of sampling to go, and where the model then thinks it will end."""
    fig, ax = figure(
        f"With {left} steps left: the trend is settled first, and the details last",
        "One series as it is sampled, in grey, and the model's estimate of the clean series.",
        height=2.6,
    )
    ax.plot(x, color=FAINT, lw=1, label="The noisy series")
    ax.plot(x_0, color=METHOD, label="The estimate of the clean one")
    ax.set(xlabel="Time", ylabel="Value", ylim=(-3, 3))
    return legend_below(fig)


def looks(shares: np.ndarray, words: Sequence[str]) -> Figure:
    """`shares` [query, token]: each query's attention to each word."""
    fig, ax = figure(
        "The queries share out the caption among themselves",
        "A heat map with a row for each of seven queries and a column for each word of a caption.",
        height=3.0,
    )
    names = ["The variable", *(f"Patches of {size}" for size in PATCHES[SYNTH_U])]
    names += [f"Stage {stage}" for stage in range(3)]
    image = ax.imshow(100 * shares, cmap="Blues", aspect="auto", vmin=0)
    ax.set_xticks(range(len(words)), words, rotation=60, ha="right", rotation_mode="anchor")
    ax.set_yticks(range(len(names)), names)
    ax.hlines([0.5, 3.5], -0.5, len(words) - 0.5, "white", lw=3)
    ax.grid(False)
    fig.colorbar(image, label="Attention, %")
    return fig


def edits(original: np.ndarray, edited: Mapping[str, np.ndarray]) -> Figure:
    """One series, and the same noise under captions that differ in one place."""
    fig, axes = figure(
        "Change a word, and the series follows",
        "Three panels, each with the original series in grey and an edited one in blue.",
        len(edited),
        height=2.5,
        sharey=True,
    )
    for ax, (change, series) in zip(axes, edited.items(), strict=True):
        ax.plot(original, color=FAINT, lw=1, label="Before")
        ax.plot(series, color=METHOD, lw=1.2, label="After, from the same noise")
        ax.set(title=change, xlabel="Time")
    axes[0].set_ylabel("Value")
    return legend_below(fig)


def arms(results: Results) -> Figure:
    """What each kind of condition makes of the first three test captions with a shapelet."""
    true = _first(results, TRUE)
    fig, _ = figure(
        "Attributes give the trend and the season, and only text gives the details",
        "Three rows, one for each test caption: the true series, a sample from attributes, a "
        "sample from text, and the median of all the samples from text.",
        height=5.4,
    )
    fig.axes[0].remove()
    for row, part in enumerate(np.ravel(np.array(fig.subfigures(3)))):
        caption = textwrap.fill(f"“{true['captions'][row]}”", 100)
        part.suptitle(caption, size=8.5, weight="normal", style="italic")
        text = _first(results, VERBAL)["samples"][row, :, 0]
        panels = {
            "The true series": (true["series"][row, 0], ORACLE),
            "From attributes": (_first(results, ATTRIBUTES)["samples"][row, 0, 0], BASELINE),
            "From text": (text[0], METHOD),
            "From text: the median": (np.median(text, axis=0), VARIANT),
        }
        axes = part.subplots(1, len(panels), sharey=True)
        for ax, (name, (series, colour)) in zip(axes, panels.items(), strict=True):
            ax.plot(series, color=colour, lw=1)
            ax.set(xticks=[], xlabel=name if row == 2 else "")
        axes[0].set_ylabel("Value")
    return fig


def scores(results: Results) -> Figure:
    """VT6 and VT7: each metric with text over that with attributes, beside Table 1's ratio."""
    fig, axes = figure(
        "Scored in the authors' way, text leads by about the published ratios",
        "Three panels, for FID, J-FTSD and CTTP. Each has the published ratio of text to "
        "attributes, and ours with intervals, for the median of ten samples and for one sample.",
        3,
        height=2.4,
        sharey=True,
    )
    for ax, (metric, name) in zip(axes, METRICS.items(), strict=True):
        ax.plot([np.divide(*TABLE[metric])], [0], "D", color=ORACLE)
        for row, (scored, colour) in enumerate((("", METHOD), ("single: ", VARIANT)), 1):
            ours = ratios(results, scored + metric)
            dot(ax, row, for_figure(ours), colour, ours)
        ax.axvline(1, color=DATA, ls="--", lw=1)
        better = "higher" if metric == "cttp" else "lower"
        ax.set(title=f"{name}: {better} is better", xlabel="Text over attributes")
    axes[0].set_yticks(range(3), ["Published", "Ours, the median", "Ours, one sample"])
    axes[0].set_ylim(2.6, -0.5)
    return fig


def obedience(results: Results) -> Figure:
    """The share of single samples that have each part of their plan."""
    fig, axes = figure(
        "Both get the trend and the season, and only text gets the rest",
        "For the trend, the season, the fast wave and the shapelets: the share of samples that "
        "follow their plan, with text and with attributes, and that of the true series.",
        len(CHECKS),
        height=2.2,
        sharex=True,
        sharey=True,
    )
    for ax, part in zip(axes, CHECKS, strict=True):
        shares = {a: judged(results, a, f"{TEST}: {part}") for a in (TRUE, VERBAL, ATTRIBUTES)}
        compare(ax, shares, COLOURS)
        ax.set(title=part.capitalize(), xlim=(-4, 104))
    fig.supxlabel("As the caption says, %", size=9.5)
    return fig


def stocks(results: Results) -> Figure:
    """VT5: samples under people's captions, beside the series that they described."""
    true, made = _first(results, TRUE, STOCKS), _first(results, VERBAL, STOCKS)["samples"]
    fig, axes = figure(
        "A person's caption fixes one feature of a stock's path, and leaves the rest open",
        "Four test captions from the TRUCE data set, each with the true series in green and "
        "generated ones in blue.",
        len(made),
        height=2.9,
        sharey=True,
    )
    for ax, caption, series, samples in zip(
        axes, true["captions"], true["series"], made, strict=True
    ):
        ax.plot(samples[:, 0].T, color=METHOD, lw=0.9, alpha=0.6, label="VerbalTS")
        ax.plot(series[0], color=ORACLE, lw=2.2, label="The series that was described (TRUCE)")
        ax.set_title(textwrap.fill(f"“{caption}”", 24), style="italic", fontsize=9)
        ax.set_xlabel("Time")
    axes[0].set_ylabel("Price, centred and scaled")
    return legend_below(fig)


def rewordings(results: Results) -> pd.DataFrame:
    """The checks that pass, in percent, when captions are put in ways that training never had."""
    rows = {
        (name, "As trained" if way == TEST else way.capitalize()): {
            part.capitalize(): judged(results, arm, f"{way}: {part}").mean() for part in CHECKS
        }
        for arm, name in ((VERBAL, "Pretrained encoder"), (WORDS, "Learned words"))
        for way in (TEST, *REWORDINGS)
    }
    return pd.DataFrame.from_dict(rows, orient="index")


def table(results: Results, data: str = SYNTH_U) -> pd.DataFrame:
    """Each arm's means over the seeds. On Synth-U, the paper's Table 1 stands above them."""
    rows: dict[str, Any] = {}
    if data == SYNTH_U:
        rows |= dict(
            zip(
                ("Published: VerbalTS", "Published: TEdit"),
                np.transpose([*TABLE.values()]),
                strict=True,
            )
        )
    for arm in (VERBAL, ATTRIBUTES if data == SYNTH_U else NONE, TRUE):
        rows[_label(arm)] = [judged(results, arm, metric, data).mean() for metric in METRICS]
    return pd.DataFrame.from_dict(rows, orient="index", columns=list(METRICS.values()))


def _label(arm: str) -> str:
    return arm[0].upper() + arm[1:]


def _first(results: Results, arm: str, data: str = SYNTH_U) -> Mapping[str, np.ndarray]:
    return next(result.arrays for result in runs(results, arm, data) if result.seed == 0)


def _samples(ax: Any, series: np.ndarray, colour: str) -> None:
    ax.plot(series[1:].T, color=colour, lw=0.8, alpha=0.4)
    ax.plot(series[0], color=colour, lw=1.8)
