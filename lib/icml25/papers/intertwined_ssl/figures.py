"""The chapter's figures and tables."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import torch
from matplotlib.colors import hsv_to_rgb
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

from icml25.harness.intervals import for_figure
from icml25.harness.trials import Results
from icml25.papers.intertwined_ssl.data import SIDE
from icml25.papers.intertwined_ssl.experiments import (
    BASE,
    BOTH,
    CONTENT,
    FIELD,
    MASKING,
    POSITION,
    RANDOM,
)
from icml25.papers.intertwined_ssl.networks import Shape
from icml25.papers.intertwined_ssl.study import PUBLISHED, ap
from icml25.papers.intertwined_ssl.windows import WHOLE, cut
from icml25.plotting import (
    BASELINE,
    DATA,
    FAINT,
    METHOD,
    ORACLE,
    RIVAL,
    VARIANT,
    dot,
    figure,
    legend_below,
)

ARMS = {
    RANDOM: ("Random start", DATA),
    BASE: ("Base", BASELINE),
    FIELD: ("With the field", VARIANT),
    MASKING: ("With position masks", VARIANT),
    BOTH: ("With both", METHOD),
    CONTENT: ("Field, content masks only", RIVAL),
    POSITION: ("Field, position masks only", RIVAL),
}
NAMES = ("top", "trousers", "pullover", "dress", "coat", "sandal", "shirt", "shoe", "bag", "boot")
CONFIDENT = 0.3  # the least score of a box that is drawn
PATCH = Shape().patch
PATCHES = SIDE // PATCH


def opening(results: Results) -> Figure:
    """What the fine-tuned detector finds, after the whole method."""
    fig, axes = figure(
        "The task: say what each object is, and where",
        "Four scenes of clothes. Each has the true boxes, dashed, and the boxes that a detector "
        "found, with their classes.",
        4,
        height=2.6,
    )
    _detections(axes, results, BOTH)
    return legend_below(fig)


def crops(image: np.ndarray, windows: np.ndarray, point: Sequence[float], follow: bool) -> Figure:
    """Crops of `image` [y, x] over their positions, as colours. A ring marks one `point`."""
    fig, axes = figure(
        "With the field, the ringed point has the same position in every crop"
        if follow
        else "With the usual table, the ringed point has another position in every crop",
        "An image and three crops of it. Under each is its grid of position embeddings, drawn as "
        + ("colours cut from one colour wheel." if follow else "one and the same colour wheel."),
        1 + len(windows),
        rows=2,
        height=4.1,
    )
    for k, (column, window) in enumerate(zip(axes.T, [np.array(WHOLE), *windows], strict=True)):
        _picture(column[0], _cut(image[None], window, SIDE))
        _picture(column[1], _cut(_wheel(), window if follow else np.array(WHOLE), PATCHES))
        at = SIDE * (point - window[:2]) / (window[2:] - window[:2])
        for ax, ring in zip(column, (RIVAL, "black"), strict=True):
            ax.plot(*at, "o", ms=13, mfc="none", mec=ring, mew=2)
        column[0].set_title(f"Crop {k}" + ", flipped" * int(window[2] < window[0]))
        if k:
            _box(axes[0, 0], SIDE * window, VARIANT, lw=1)
    axes[0, 0].set(title="The image", ylabel="Content")
    axes[1, 0].set_ylabel("Position, as a colour")
    return fig


def placements(image: np.ndarray, s: float) -> Figure:
    """One `image` [y, x] at four random places on the field, of which it covers a share `s`."""
    fig, axes = figure(
        f"In each step the image lies somewhere else: here it covers {s:.0%} of the field",
        "A colour wheel, four times. On each lies the same image, at another place.",
        4,
        height=2.2,
    )
    side = SIDE * s**0.5
    corners = (SIDE - side) * np.random.default_rng(1).random((len(axes), 2))
    for ax, (left, top) in zip(axes, corners, strict=True):
        _picture(ax, _wheel())
        ax.imshow(image, cmap="gray", extent=(left, left + side, top + side, top), alpha=0.75)
        ax.set(xlim=(0, SIDE), ylim=(SIDE, 0))
    return fig


def masked(image: np.ndarray, content: np.ndarray, position: np.ndarray) -> Figure:
    """What the student is given of `image` [y, x] under each mask [row, column]."""
    fig, axes = figure(
        "One mask asks “what is here?”, and the other “where does this go?”",
        "An image with boxes of patches covered. Beside it, the same image with rows and "
        "columns of patches lifted out, and those patches in a shuffled heap.",
        4,
        height=2.4,
    )
    for ax, mask, colour in zip(
        axes, (0 * content, content, position), (FAINT, BASELINE, METHOD), strict=False
    ):
        _picture(ax, image[None])
        for corner in PATCH * np.argwhere(mask)[:, ::-1]:
            ax.add_patch(Rectangle(corner, PATCH, PATCH, fc=colour, ec="white", lw=0.5))
    _picture(axes[3], np.ones((3, 1, 1)))
    lost = np.random.default_rng(0).permutation(np.argwhere(position))
    for k, (y, x) in enumerate(PATCH * lost):
        top, left = 1 + (PATCH + 2) * np.array(divmod(k, 6))
        extent = (left, left + PATCH, top + PATCH, top)
        axes[3].imshow(image[y : y + PATCH, x : x + PATCH], "gray", vmin=0, vmax=1, extent=extent)
    axes[3].set(xlim=(0, SIDE), ylim=(SIDE, 0))
    titles = ("The teacher sees", "Content masked", "Positions masked…", "…and their patches")
    for ax, title in zip(axes, titles, strict=True):
        ax.set_title(title)
    return fig


def detections(results: Results) -> Figure:
    """The same test scenes, through three backbones."""
    fig, axes = figure(
        "Three backbones, each fine-tuned alike, on the first test scenes",
        "Three rows of four test scenes, for the random start, the base and the whole method. Each "
        "has the true boxes, dashed, and the boxes that were found.",
        4,
        rows=3,
        height=6.2,
    )
    for row, arm in zip(axes, (RANDOM, BASE, BOTH), strict=True):
        _detections(row, results, arm)
        row[0].set_ylabel(ARMS[arm][0])
    return legend_below(fig)


def ablations(results: Results) -> Figure:
    """IS6 and IS7: each arm's AP, beside the published one."""
    fig, (theirs, ours) = figure(
        "The paper's arms lie far apart, and none of ours beats a random start",
        "A row for each arm. On the left, the paper's AP: position masks alone get half as much as "
        "the others. On the right, our AP with intervals, and a line at the random start's.",
        2,
        sharey=True,
    )
    for y, (arm, (_, colour)) in enumerate(ARMS.items()):
        dot(ours, y, for_figure(ap(results, arm)), colour, ap(results, arm))
        theirs.plot(PUBLISHED.get(arm, np.nan), y, "D", color=ORACLE)
    ours.axvline(ap(results, RANDOM).mean(), color=DATA, lw=0.8, ls="--")
    ours.set(title="Ours, on scenes", xlabel="AP, %")
    theirs.set(title="Published, on COCO", xlabel="AP, %", ylim=(len(ARMS) - 0.5, -0.5))
    theirs.set_yticks(range(len(ARMS)), [label for label, _ in ARMS.values()])
    return fig


def table(results: Results) -> pd.DataFrame:
    """Each arm's means over the seeds, in percent."""
    rows = {
        label: {
            "Published AP": PUBLISHED.get(arm, np.nan),
            "Our AP": ap(results, arm).mean(),
            "Our AP50": results.by_seed("backbone", "ap50", arm=arm).mean(),
        }
        for arm, (label, _) in ARMS.items()
    }
    return pd.DataFrame.from_dict(rows, orient="index")


def _first(results: Results, arm: str) -> Mapping[str, np.ndarray]:
    return next(run.arrays for run in results.select("backbone", arm=arm) if run.seed == 0)


def _wheel() -> np.ndarray:
    """[3, y, x]: a field in which every point has a colour of its own."""
    y, x = np.mgrid[-1:1:100j, -1:1:100j]
    hue, saturation = np.arctan2(y, x) / (2 * np.pi) % 1, np.hypot(x, y).clip(max=1) ** 0.7
    return hsv_to_rgb(np.stack([hue, 0.8 * saturation, np.full_like(x, 0.95)], -1)).T


def _cut(source: np.ndarray, window: np.ndarray, side: int) -> np.ndarray:
    whole, corners = (torch.tensor(a, dtype=torch.float32) for a in (source, window))
    return cut(whole[None], corners[None, None], side, side)[0, 0].numpy()


def _picture(ax: Any, pixels: np.ndarray) -> None:
    """Fill the panel with `pixels` [channel, y, x], on the scale of a scene."""
    shown = pixels[0] if len(pixels) == 1 else np.moveaxis(pixels, 0, -1).clip(0, 1)
    ax.imshow(shown, "gray", vmin=0, vmax=1, extent=(0, SIDE, SIDE, 0))
    ax.set(xticks=[], yticks=[], xlim=(0, SIDE), ylim=(SIDE, 0))
    ax.spines[:].set_visible(False)


def _box(ax: Any, box: np.ndarray, colour: str, **style: Any) -> None:
    left, top, right, bottom = box
    ax.add_patch(Rectangle((left, top), right - left, bottom - top, fill=False, ec=colour, **style))


def _detections(axes: Any, results: Results, arm: str) -> None:
    truth, found = _first(results, RANDOM), _first(results, arm)
    for k, ax in enumerate(axes):
        _picture(ax, truth["pictures"][k] / 255)
        for box in truth["true boxes"][k][truth["true labels"][k] >= 0]:
            _box(ax, box, ORACLE, lw=1.2, ls="--", label="True")
        taken: list[np.ndarray] = []
        for j in np.flatnonzero(found["scores"][k] > CONFIDENT):
            box = found["boxes"][k, j].clip(0.6, SIDE - 0.6)
            _box(ax, box, METHOD, lw=1.4, label=f"Found, with a score over {CONFIDENT}")
            name, tag = NAMES[found["labels"][k, j]], {"fc": METHOD, "lw": 0, "pad": 1}
            corner = box[:2] + np.array([0.4, 0.5])
            while any((abs(corner - other) < [SIDE / 4, SIDE / 14]).all() for other in taken):
                corner[1] += 1  # slide down the box's side, clear of the other names
            taken.append(corner)
            ax.text(*corner, name, size=7, color="white", va="top", bbox=tag)
