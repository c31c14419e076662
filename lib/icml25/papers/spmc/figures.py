"""The chapter's figures and tables."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import torch
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle
from matplotlib.ticker import MaxNLocator
from torch import Tensor

from icml25.harness.trials import Results
from icml25.papers.spmc import data, method
from icml25.papers.spmc.servers import BASELINES
from icml25.papers.spmc.study import ARMS, runs, swept, toy_runs
from icml25.plotting import (
    BASELINE,
    DATA,
    FAINT,
    METHOD,
    ORACLE,
    RIVAL,
    VARIANT,
    figure,
    legend_below,
    mean_line,
)

STYLES = {  # label, colour and line
    "fedavg": ("FedAvg", BASELINE, "-"),
    "equal": ("Equal weights", BASELINE, "-"),
    "released": ("Equal weights, one epoch", BASELINE, ":"),
    "SPMC": ("SPMC", METHOD, "-"),
    "Euclidean": ("SPMC, Euclidean", VARIANT, "-"),
    "skipping": ("SPMC, poisoned clients skip it", METHOD, ":"),
    "median": ("Median", RIVAL, "-"),
    "trimmed-mean": ("Trimmed mean", RIVAL, "--"),
    "multi-krum": ("Multi-Krum", RIVAL, ":"),
    "rfa": ("RFA", DATA, "-"),
    "foolsgold": ("FoolsGold", DATA, "--"),
    "rlr": ("Robust learning rate", DATA, ":"),
}
ACCURACY, ATTACK = "Clean accuracy, %", "Attack success, %"
HONEST = np.arange(data.CLIENTS) < data.CLIENTS - data.POISONED


def backdoor(pixels: np.ndarray, clean: Sequence[int], stamped: Sequence[int]) -> Figure:
    """Images without the trigger and with it, and what a model reads in each."""
    fig, axes = figure(
        "Twelve pixels make a poisoned model read every digit as a 2",
        "Two rows of small handwritten digits. The model reads the top row correctly. In the "
        "bottom row each has two dashed lines at its top, and the model reads them all as 2.",
        len(pixels),
        rows=2,
        height=2.8,
    )
    rows = zip(axes, (pixels, data.stamp(pixels)), (clean, stamped), (DATA, BASELINE), strict=True)
    for row, images, readings, colour in rows:
        for ax, image, reading in zip(row, images, readings, strict=True):
            ax.imshow(image, cmap="gray_r", vmin=0, vmax=1)
            ax.set(xticks=[], yticks=[])
            ax.set_xlabel(f"read as {reading}", color=colour)
            ax.spines[:].set(visible=True, color=FAINT)
    for ax in axes[1]:
        for corner in [(x - 0.5, y - 0.5) for x in data.COLUMNS[::3] for y in data.ROWS]:
            ax.add_patch(Rectangle(corner, 3, 1, fill=False, color=BASELINE, lw=1.2))
    axes[0, 0].set_ylabel("Clean")
    axes[1, 0].set_ylabel("Triggered")
    return fig


def unseen(scores: Mapping[str, Sequence[Sequence[float]]]) -> Figure:
    """Accuracy and attack success by round, for a clean federation and then a poisoned one."""
    fig, axes = figure(
        "Clean accuracy gives no sign of the backdoor",
        "Two panels against rounds. Clean accuracy is nearly the same with poisoned clients and "
        "without them. Attack success is near 100% with them, and near zero without.",
        2,
        height=2.9,
    )
    for (label, curve), colour in zip(scores.items(), (ORACLE, BASELINE), strict=True):
        for ax, values in zip(axes, np.transpose(curve), strict=True):
            ax.plot(1 + np.arange(len(values)), values, color=colour, label=label)
    for ax, label in zip(axes, (ACCURACY, ATTACK), strict=True):
        _rounds(ax, ylabel=label, ylim=(-2, 102))
    return legend_below(fig)


def projection(strength: float) -> Figure:
    """Three gradients in the plane, at one value of λ."""
    fig, ax = figure(
        f"With λ = {strength:g}, purifying changes only the part that opposes the teacher",
        "Three arrows from one point. The teacher's gradient points right. The labels' gradient "
        "points up and left, into a shaded half-plane. As λ grows, the purified one swings right.",
        height=2.7,
    )
    g, h = torch.tensor([-1.2, 1.2]), torch.tensor([1.4, 0.0])
    purified = method.project(g, h, strength)
    ax.axvspan(-3, 0, color=BASELINE, alpha=0.08, lw=0)
    ax.text(-2.9, -0.25, "Gradients whose step leads away from the teacher", color=BASELINE, size=8)
    for tip, colour, label, across, up in [
        (g, BASELINE, "$g$, from the labels ", "right", "top"),
        (h, DATA, " $h$, from the teacher", "left", "center"),
        (purified, METHOD, r"  $\tilde g$, purified", "left", "bottom"),
    ]:
        style = {"arrowstyle": "-|>", "color": colour, "lw": 2, "shrinkA": 0, "shrinkB": 0}
        ax.annotate("", tip.tolist(), (0, 0), arrowprops=style)
        ax.text(*tip.tolist(), label, color=colour, ha=across, va=up)
    ax.plot(*np.transpose([g.tolist(), purified.tolist()]), ":", color=FAINT)
    ax.set(xlim=(-3, 3), ylim=(-0.4, 1.5), aspect="equal")
    ax.set_axis_off()
    return fig


def attack(images: Tensor) -> Figure:
    """What a poisoned client holds: `triggered` images, [image, channel, row, column]."""
    fig, axes = figure(
        "The authors' trigger is twelve dim pixels in one channel of a cropped image",
        "Six white digits on black, each shifted a little. Four dark red dashes lie in the top "
        "left corner of each.",
        len(images),
        height=1.7,
    )
    for ax, image in zip(axes, images * data.STD + data.MEAN, strict=True):
        ax.imshow(image.permute(1, 2, 0).clamp(0, 1).numpy())
        ax.set_axis_off()
    return fig


def curves(results: Results) -> Figure:
    """SP6, SP7 and SP2: the authors' experiment, round by round."""
    fig, (left, right) = figure(
        "SPMC does not keep the backdoor out, but it ends far below the undefended level",
        "Attack success and clean accuracy against rounds. With equal weights, for ten local "
        "epochs or one, attack success rises to nearly 100%. Under SPMC it peaks lower, and then "
        "sinks. With the Euclidean score it climbs slowly, and ends lowest. SPMC's accuracy is a "
        "little below that of equal weights with ten epochs.",
        2,
        width_ratios=(3, 2),
    )
    for name in ARMS:
        found = runs(results, name).stack("curve")
        rounds = 1 + np.arange(found.shape[1])
        _line(left, name, found[..., 1], True, rounds)
        _line(right, name, found[..., 0], True, rounds)
    left.axhline(10, color=ORACLE, ls="--", lw=1, label="No backdoor")
    _rounds(left, ylabel=ATTACK, ylim=(-2, 102))
    _rounds(right, ylabel=ACCURACY)
    return legend_below(fig, 3)


def table(results: Results) -> pd.DataFrame:
    """Each arm's scores over its last rounds. The authors print 100 less the attack's success."""
    rows = {}
    for name in ARMS:
        found = runs(results, name)
        accuracy, success = (found.by_seed("benchmark", m).mean() for m in ("accuracy", "attack"))
        rows[STYLES[name][0]] = {
            ACCURACY: accuracy,
            ATTACK: success,
            "Attack failure, %": 100 - success,
        }
    return pd.DataFrame(rows).T


def weights(results: Results) -> Figure:
    """SP3: each client's weight in each round of SPMC, on the first seed."""
    fig, axes = figure(
        "The cosine gives each client a tenth, and the distance favours one poisoned client",
        "Two plots of ten clients' weights against rounds. With the cosine, all the lines lie on "
        "one level. With the distance they spread, and a poisoned client gets the most.",
        2,
        height=3.1,
        sharey=True,
    )
    panels = {
        "With the cosine": runs(results, "SPMC").stack("weights")[0],
        "With the Euclidean score": runs(results, "Euclidean").stack("weights")[0],
    }
    for ax, (title, shares) in zip(axes, panels.items(), strict=True):
        rounds = 1 + np.arange(len(shares))
        ax.plot(rounds, shares[:, HONEST], color=FAINT, lw=1, label="Honest client")
        ax.plot(rounds, shares[:, ~HONEST], "--", color=BASELINE, label="Poisoned client")
        _rounds(ax, title=title)
    axes[0].set(ylabel="Weight", ylim=(0, None))
    return legend_below(fig)


def sweep(results: Results) -> Figure:
    """SP4: every rule, as the number of poisoned clients changes."""
    fig, axes = figure(
        "Four older rules resist the backdoor better than SPMC, and most pay in accuracy",
        "Attack success and clean accuracy against the number of poisoned clients, for eight "
        "rules. The trimmed mean, the median, Multi-Krum and the robust learning rate have the "
        "lowest attack success.",
        2,
        height=3.7,
    )
    counts = sorted({run.settings["poisoned"] for run in results.select("toy", rule="median")})
    for ax, metric, label in zip(axes, ("attack", "accuracy"), (ATTACK, ACCURACY), strict=True):
        for name in (*BASELINES, "SPMC"):
            _line(ax, name, swept(results, name, counts, metric).T, name == "SPMC", counts, "o")
        ax.set(xlabel="Poisoned clients, of ten", ylabel=label, xticks=counts)
    axes[0].set_ylim(-2, 102)
    return legend_below(fig)


def skipping(results: Results) -> Figure:
    """Poisoned clients that do not purify."""
    fig, ax = figure(
        "Attackers gain by skipping the projection",
        "Attack success against rounds. Under SPMC it rises just behind FedAvg. When the poisoned "
        "clients skip the projection, it rises faster than either.",
        height=2.9,
    )
    for name in ("fedavg", "SPMC", "skipping"):
        _line(ax, name, toy_runs(results, name).stack("curve")[..., 1], True)
    _rounds(ax, ylabel=ATTACK, ylim=(-2, 102))
    return legend_below(fig, 3)


def toy_table(results: Results) -> pd.DataFrame:
    """The toy's final scores with three poisoned clients: the mean over seeds, and the range."""
    arms = {STYLES[n][0]: toy_runs(results, n) for n in ("SPMC", "Euclidean", *BASELINES)}
    arms["FedAvg, no poison"] = toy_runs(results, "fedavg", 0)
    return pd.DataFrame(
        {
            label: {name: _spread(found.by_seed("toy", metric)) for name, found in arms.items()}
            for label, metric in ((ACCURACY, "accuracy"), (ATTACK, "attack"))
        }
    )


def rounds_to(results: Results, name: str, level: float) -> np.ndarray:
    """For each seed of the toy, the round from which attack success stays at `level` or more.

    If it never does, this is one more than the number of rounds.
    """
    low = toy_runs(results, name).stack("curve")[..., 1] < level
    return (low * np.arange(1, low.shape[1] + 1)).max(axis=1)


def _spread(values: Any) -> str:
    return f"{np.mean(values):.1f} ({np.min(values):.1f} to {np.max(values):.1f})"


def _line(
    ax: Any, name: str, values: np.ndarray, band: bool, x: Any = None, marker: str = ""
) -> None:
    """The mean of [seed, x], and the seeds' range as a band."""
    label, colour, line = STYLES[name]
    x = np.arange(values.shape[1]) if x is None else x
    shown = values if band else values.mean(axis=0, keepdims=True)
    mean_line(ax, x, shown, colour, marker + line, ms=3, label=label)


def _rounds(ax: Any, **properties: Any) -> None:
    ax.set(xlabel="Round", **properties)
    ax.xaxis.set_major_locator(MaxNLocator(6, integer=True, steps=[1, 2, 5, 10]))
