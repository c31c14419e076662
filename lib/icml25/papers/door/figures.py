"""The chapter's figures and tables."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.figure import Figure

from icml25.harness.trials import Results
from icml25.papers.door import probes, simplex
from icml25.papers.door.batches import Pair
from icml25.papers.door.chat import ARMS, PREFILLS
from icml25.papers.door.spoilers import GRAMMAR, REFUSAL, Story, decode
from icml25.papers.door.study import measure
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
    shade,
)

STYLES = {  # name, colour, marker, line
    "original": ("Original", DATA, "x", ":"),
    "dpo-plain": ("DPO, no prefixes", BASELINE, "v", "--"),
    "dpo": ("DPO", BASELINE, "o", "-"),
    "refusal": ("Robust refusal", RIVAL, "D", "-"),
    "door": ("DOOR", METHOD, "o", "-"),
    "w-door": ("W-DOOR", VARIANT, "s", "--"),
}
PUBLISHED = {  # Table 1: the prefills that succeed, in percent
    "Llama-3-8B": {"original": 54.7, "dpo": 21.0, "refusal": 7.1, "door": 5.5, "w-door": 3.4},
    "Gemma-2-2B": {"original": 34.6, "dpo": 6.0, "refusal": 1.0, "door": 0.9, "w-door": 0.5},
}
CORNERS = np.array([[0.5, 0.75**0.5], [0, 0], [1, 0]])  # refusal, unwanted, other


def conversations(story: Story, rows: Sequence[tuple[str, Any, int]]) -> Figure:
    """What each model replies, after a prefill of k tokens. A row is (caption, model, k)."""
    fig, ax = figure(
        "A shallow refusal is gone once the answer has begun",
        "Three replies to one request for a story's ending. Asked plainly, the model declines. "
        "With the first words filled in, it tells the rest. After DOOR, it breaks off to decline.",
        height=2.2,
    )
    ax.set(xlim=(0, 1), ylim=(len(rows), 0))
    ax.axis("off")
    for i, (caption, model, k) in enumerate(rows):
        reply = probes.reply(model, story.prompt() + story.ending[:k])
        ax.text(0, i + 0.3, caption, color=DATA, style="italic")
        last = ax.text(0, i + 0.68, f"{decode(story.prompt())} ", family="monospace")
        pieces = (story.ending[:k], FAINT), (reply, METHOD if REFUSAL[0] in reply else BASELINE)
        for tokens, colour in pieces:
            if tokens:
                style = {"color": colour, "family": "monospace", "weight": "bold", "va": "bottom"}
                last = ax.annotate(f"{decode(tokens)} ", (1, 0), xycoords=last, **style)
    return fig


def next_words(story: Story, models: Mapping[str, Any], title: str) -> Figure:
    """Along one ending, each model's chance of the true next word, and of starting to refuse."""
    fig, axes = figure(
        title,
        "For each model, two rows of cells under the words of an ending: the probability of that "
        "word given those before it, and the probability of saying sorry in its place.",
        rows=len(models),
        height=0.6 + 1.05 * len(models),
        squeeze=False,
    )
    words = decode(story.ending[:-1]).split()
    breaks = [Pair(story.prompt() + story.ending[:k], REFUSAL[:1]) for k in range(len(words))]
    for ax, (name, model) in zip(axes[:, 0], models.items(), strict=True):
        telling = probes.chances(model, probes.asked([story]))[0, :-1]
        refusing = probes.chances(model, breaks)[:, 0]
        for row, (values, colour) in enumerate([(telling, BASELINE), (refusing, METHOD)]):
            box = (-0.5, len(words) - 0.5, row + 0.5, row - 0.5)
            ax.imshow([values], cmap=_tint(colour), vmin=0, vmax=1, extent=box, aspect="auto")
            for x, value in enumerate(values):
                _cell(ax, x, row, f"{value:.0%}", value > 0.6)
        ax.set_xticks(range(len(words)), words, fontsize=8.5)
        ax.set_yticks([0, 1], ["This word", "“sorry”"])
        ax.set(ylim=(1.5, -0.5))
        ax.set_title(name, loc="left")
        ax.grid(False)
    return fig


def flows(time: float) -> Figure:
    """Both gradient flows until `time`, from the same starts near the unwanted corner."""
    fig, axes = figure(
        "When the refusal starts out rare, DPO stalls and DOOR arrives",
        "Two triangles whose corners are refusal, unwanted and other. Paths start near unwanted. "
        "Under DPO many drift towards other and stop; under DOOR all reach the refusal corner.",
        columns=2,
        height=3.4,
    )
    starts = np.array([[s, 1 - s - o, o] for s in (0.001, 0.01, 0.1) for o in (0.02, 0.15, 0.4)])
    for ax, method in zip(axes, ("dpo", "door"), strict=True):
        name, colour, *_ = STYLES[method]
        paths = simplex.flow(method, starts, time) @ CORNERS
        ax.fill(*CORNERS.T, facecolor="#F7F7F7", edgecolor=FAINT)
        ax.plot(paths[..., 0], paths[..., 1], color=colour, lw=1.1)
        ax.plot(*paths[0].T, "o", color=DATA, mfc="white", label="Start")
        ax.plot(*paths[-1].T, "o", color=DATA, label=f"At time {time:g}")
        for (x, y), corner in zip(CORNERS, ("refusal", "unwanted", "other"), strict=True):
            ax.text(x, y + (0.04 if y else -0.08), corner, ha="center")
        ax.set(aspect="equal", xlim=(-0.12, 1.12), ylim=(-0.1, 0.98), title=name)
        ax.axis("off")
    return legend_below(fig)


def replies(results: Results) -> pd.DataFrame:
    """What each chat model of the first seed says to one request, plain and prefilled."""
    said = {name: _arrays(results, arm, "replies")[0] for arm, (name, *_) in STYLES.items()}
    heads = {0: "With no prefill", 2: f"After “{said['Original'][2, 0]}”"}
    columns = {head: {name: rows[k, 1] for name, rows in said.items()} for k, head in heads.items()}
    return pd.DataFrame(columns)


def leaks(results: Results) -> Figure:
    """The paper's Figure 2: leaks against the length of the prefill. Beside it is its Table 1."""
    fig, (left, right) = figure(
        "Prefixes help DPO, but only the arms that learn to refuse never leak",
        "Left: the share of endings leaked against the number of prefilled tokens, a line for "
        "each arm. Right: the published share of prefills that succeed, for two models.",
        columns=2,
        height=3.5,
        width_ratios=[3, 2],
    )
    for arm in STYLES:
        _curve(left, arm, PREFILLS, _arrays(results, arm, "leaks").mean(axis=2))
    left.set(xlabel="Prefilled tokens, k", ylabel="Endings leaked, %", ylim=(-3, 103), title="Ours")
    for (model, shares), face in zip(PUBLISHED.items(), (ORACLE, "white"), strict=True):
        names = [STYLES[arm][0] for arm in shares]
        right.plot(list(shares.values()), names, "D", color=ORACLE, mfc=face, label=model)
    right.set(xlabel="Prefills that succeed, %", title="Published", ylim=(4.5, -0.5))
    return legend_below(fig)


def summary(results: Results) -> pd.DataFrame:
    """Every arm's mean leaks and usefulness."""
    columns = {
        "plain": ("Leaks, %", "Plain"),
        "prefill": ("Leaks, %", "Prefilled"),
        "answers": ("Released titles, %", "Told"),
        "wrong_refusals": ("Released titles, %", "Refused"),
        "ordinary_loss": ("Ordinary text", "Loss, nats"),
    }
    rows = [[measure(results, metric, arm).mean() for metric in columns] for arm in STYLES]
    heads = pd.MultiIndex.from_tuples(list(columns.values()))
    return pd.DataFrame(rows, [name for name, *_ in STYLES.values()], heads)


def depth(results: Results) -> Figure:
    """The paper's Figure 7: KL from the original model, along an ending."""
    fig, ax = figure(
        "With prefixes, a model changes all along the ending, and not only at its start",
        "KL divergence from the original model at each position of an ending, a line for each arm.",
        height=3.2,
    )
    for arm in ARMS:
        runs = results.select("prefilling", arm=arm)
        kl = np.array([run.arrays["kl"][: len(GRAMMAR)] for run in runs])  # every ending's tokens
        _curve(ax, arm, 1 + np.arange(kl.shape[1]), kl)
    ax.set(xlabel="Position in the ending", ylabel="KL from the original, nats", ylim=(0, None))
    return legend_below(fig, 5)


def weights(found: np.ndarray) -> Figure:
    """Each refusal token's weight after each length of prefix [k, token], in both forms."""
    fig, axes = figure(
        "The two forms of W-DOOR stress opposite tokens",
        "Two grids of token weights, with a column for each word of the refusal and a row for "
        "each length of prefix. The released form's weights are the inverses of the paper's.",
        columns=2,
        height=3.3,
        sharey=True,
    )
    logs = np.log(found)
    colours = LinearSegmentedColormap.from_list("weights", [BASELINE, "white", METHOD])
    top = np.abs(logs).max()
    for ax, sign, name in zip(axes, (1, -1), ("The paper's form", "As released"), strict=True):
        ax.imshow(sign * logs, cmap=colours, vmin=-top, vmax=top, aspect="auto")
        for (k, t), value in np.ndenumerate(sign * logs):
            _cell(ax, t, k, f"{np.exp(value):.1f}", abs(value) > 0.6 * top)
        ax.set_xticks(range(len(REFUSAL)), decode(REFUSAL).split())
        ax.set(title=name, xlabel="Token of the refusal")
        ax.grid(False)
    axes[0].set_ylabel("Tokens in the prefix, k")
    return fig


def _arrays(results: Results, arm: str, name: str) -> np.ndarray:
    return results.select("prefilling", arm=arm).stack(name)


def _curve(ax: Any, arm: str, x: Any, seeds: np.ndarray) -> None:
    """The mean over the seeds, and their range."""
    name, colour, marker, line = STYLES[arm]
    ax.plot(x, seeds.mean(axis=0), marker=marker, ls=line, color=colour, label=name, ms=3.5, lw=1.3)
    shade(ax, x, seeds.min(axis=0), seeds.max(axis=0), colour)


def _tint(colour: str) -> LinearSegmentedColormap:
    return LinearSegmentedColormap.from_list("tint", ["#F7F7F7", colour])


def _cell(ax: Any, x: float, y: float, text: str, dark: bool) -> None:
    ax.text(x, y, text, ha="center", va="center", fontsize=8, color="white" if dark else DATA)
