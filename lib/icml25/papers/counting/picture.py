"""A picture of what a block does to one string."""

from collections.abc import Sequence

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from icml25.papers.counting import data, method
from icml25.plotting import BASELINE, DATA, figure


def draw(
    block: method.Block, tokens: np.ndarray, labels: Sequence[str], title: str | None = None
) -> Figure:
    """The mixing matrix and the hidden units, with a row for each position, and the answers."""
    mixing, hidden, logits = (part[0].numpy() for part in method.forward(block, tokens[None]))
    said, truth = logits.argmax(axis=-1), data.counts(tokens)
    L, p = hidden.shape
    title = title or f"{block.variant} gets {np.sum(said == truth)} of {L} counts right"
    fig, (left, right) = figure(
        title,
        f"{title}. Two heat maps with a row for each position: the weight that it gives every "
        "token, and its hidden units. Beside each row is the count that the block gives.",
        2,
        height=max(3.2, 1.4 + 0.11 * L),
        width_ratios=(3 if L > 20 else 1, 1),
    )
    names, size = [_visible(label) for label in labels], min(9.5, 320 / L)
    for ax, values, name in ((left, mixing, "Mixing matrix, A"), (right, hidden, "Hidden units")):
        limit = np.abs(values).max() or 1
        style = {"cmap": "RdBu", "vmin": -limit, "vmax": limit}
        if values.min() >= 0:
            style = {"cmap": "Blues", "vmin": values.min() if np.ptp(values) else 0}
        fig.colorbar(ax.imshow(values, aspect="auto", **style), ax=ax, pad=0.03, aspect=25 + L)
        ax.set_title(name)
        ax.set_yticks(range(L), names, parse_math=False)
        ax.tick_params(labelsize=size)
        ax.grid(False)

    columns = ["BOS"] * (mixing.shape[1] - L) + names
    left.set_xticks(range(len(columns)), columns, parse_math=False)
    for label in left.get_xticklabels():  # words all stand alike, and BOS needs the room
        label.set_rotation(90 if max(map(len, [*names, label.get_text()])) > 2 else 0)
    left.set(xlabel="Token read", ylabel="Token at this position")
    right.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    right.set_xlabel(f"Unit (p = {p})")
    answers = right.secondary_yaxis("right")
    answers.set_ylabel("Count given")
    answers.tick_params(labelsize=size)
    answers.set_ticks(
        range(L), [f"{s}" if s == k else f"{s}, not {k}" for s, k in zip(said, truth, strict=True)]
    )
    for label, correct in zip(answers.get_yticklabels(), said == truth, strict=True):
        label.set_color(DATA if correct else BASELINE)
    return fig


def _visible(label: str) -> str:
    """A short label, in quotes if it would otherwise not show."""
    shown = label if label.strip() and label.isprintable() else repr(label)
    return shown if len(shown) <= 12 else shown[:11] + "…"
