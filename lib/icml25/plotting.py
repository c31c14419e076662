"""One look for every figure: the theme, what each colour means, and a figure's frame."""

from collections.abc import Mapping, Sequence
from typing import Any

import matplotlib
import numpy as np
from matplotlib.figure import Figure

# Okabe and Ito's palette, which stays distinct under colour blindness.
METHOD = "#0072B2"  # the paper's method
VARIANT = "#56B4E9"  # another form of it
BASELINE = "#D55E00"  # the baseline it is measured against
RIVAL = "#E69F00"  # a second baseline
OURS = "#CC79A7"  # something this book adds
ORACLE = "#009E73"  # the truth, or the best that could be done
DATA = "#444444"
FAINT = "#A0A0A0"

WIDTH_INCHES = 7.6

THEME: Any = {
    "font.size": 9.5,
    "figure.titlesize": 11,
    "figure.titleweight": "bold",
    "figure.facecolor": "white",
    "axes.facecolor": "white",
    "axes.titlesize": 9.5,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "axes.grid": True,
    "grid.color": "#ECECEC",
    "legend.frameon": False,
    "legend.fontsize": 9,
    "lines.linewidth": 1.6,
    "lines.markersize": 4.5,
}


def figure(
    title: str, alt: str, columns: int = 1, *, rows: int = 1, height: float = 3.3, **layout: Any
) -> tuple[Figure, Any]:
    """A figure and its axes. The `title` states its message; `alt` describes it in words."""
    matplotlib.rcParams.update(THEME)
    fig = Figure(figsize=(WIDTH_INCHES, height), layout="constrained")
    fig.suptitle(title, x=0.01, ha="left")
    fig.set_label(alt)
    return fig, fig.subplots(rows, columns, **layout)


def shade(ax: Any, x: Any, low: Any, high: Any, colour: str) -> None:
    """The band of uncertainty behind a line of this `colour`."""
    ax.fill_between(x, low, high, color=colour, alpha=0.15, lw=0)


def mean_line(ax: Any, x: Any, values: Any, colour: str, style: str = "-", **line: Any) -> None:
    """The mean of `values`, which is [seed, x], with the seeds' range as a band."""
    ax.plot(x, np.mean(values, axis=0), style, color=colour, **line)
    shade(ax, x, np.min(values, axis=0), np.max(values, axis=0), colour)


def dot(ax: Any, y: Any, interval: Sequence[float], colour: str, seeds: Any = ()) -> None:
    """A dot and a bar for (estimate, low, high). Under them is a grey dot for each of `seeds`."""
    estimate, low, high = interval
    ax.plot([low, high], [y, y], color=colour)
    ax.plot([estimate], [y], "o", color=colour)
    if len(seeds):
        ax.plot(seeds, np.full(len(seeds), y + 0.22), ".", color=FAINT)


def dots(ax: Any, intervals: Mapping[str, Sequence[float]], colours: Mapping[str, str]) -> None:
    """A labelled row for each name, with its `dot`."""
    for y, (name, interval) in enumerate(intervals.items()):
        dot(ax, y, interval, colours[name])
    ax.set_yticks(range(len(intervals)), [name[0].upper() + name[1:] for name in intervals])
    ax.set_ylim(len(intervals) - 0.5, -0.5)


def legend_below(fig: Figure, columns: int = 4) -> Figure:
    """Put one legend for all the panels under them, where it covers no data."""
    handles = {}
    for ax in fig.axes:
        for handle, label in zip(*ax.get_legend_handles_labels(), strict=True):
            handles[label] = handle
    fig.legend(handles.values(), handles.keys(), loc="outside lower center", ncols=columns)
    return fig
