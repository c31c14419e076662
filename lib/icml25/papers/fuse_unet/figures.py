"""The chapter's figures and tables."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure

from icml25.harness.intervals import for_figure
from icml25.harness.trials import Results
from icml25.papers.fuse_unet import experiments, theory, volumes
from icml25.papers.fuse_unet.networks import Network, parameters
from icml25.papers.fuse_unet.study import FLAT, RATES, SETUPS, SOLID, Arm, dice, lead, runs, total
from icml25.plotting import (
    BASELINE,
    DATA,
    FAINT,
    METHOD,
    ORACLE,
    OURS,
    RIVAL,
    VARIANT,
    dot,
    figure,
    legend_below,
)

PARTS = {"Anterior part": "#F0E442", "Posterior part": VARIANT}
DECODERS = {
    "unet": ("U-Net", BASELINE),
    "narrow": ("Narrowed U-Net", RIVAL),
    "fuse": ("FuseUNet", METHOD),
    "released": ("Released history", VARIANT),
    "order3": ("Order 3", VARIANT),
    "order2": ("Order 2", VARIANT),
    "order1": ("Order 1", VARIANT),
    "sum": ("Plain sum", OURS),
}
COMPARED = [
    (name, arm.using(decoder))
    for name, arm in SETUPS.items()
    for decoder in ("unet", "narrow", "fuse")
    if arm.using(decoder) in RATES
]
CREDIT = "MRI and outlines: Medical Segmentation Decathlon, CC BY-SA 4.0"


def _picture(ax: Any, values: np.ndarray, **style: Any) -> Any:
    """A sagittal slice, with the face to the right."""
    ax.set(xticks=[], yticks=[])
    ax.spines[:].set_visible(False)
    return ax.imshow(values.T, origin="lower", **{"interpolation": "nearest"} | style)


def _outline(ax: Any, truth: np.ndarray, colour: str = "white", width: float = 1.0) -> None:
    for label in np.unique(truth[truth > 0]):
        ax.contour((truth == label).T, [0.5], colors=colour, linewidths=width)


def _overlay(ax: Any, grey: np.ndarray, mask: np.ndarray | None, truth: np.ndarray | None) -> None:
    _picture(ax, grey, cmap="gray", interpolation="bicubic")
    if mask is not None:
        colours = ListedColormap(list(PARTS.values()))
        _picture(ax, np.ma.masked_equal(mask, 0), cmap=colours, vmin=1, vmax=2, alpha=0.6)
    if truth is not None:
        _outline(ax, truth, "black", 1.9)
        _outline(ax, truth, "white", 0.9)


def _key(fig: Figure, results: Results | None = None, outline: bool = True) -> Figure:
    """The legend of an overlay, with the credit if `results` read the real scans."""
    ax = fig.axes[0]
    for name, colour in PARTS.items():
        ax.plot([], [], "s", ms=8, color=colour, label=name)
    if outline:
        ax.plot([], [], "s", ms=8, mfc="white", mec="black", label="True outline")
    legend = legend_below(fig).legends[0]
    if results is not None and results.one("twins").datasets:
        legend.set_title(CREDIT)
        legend.get_title().set(color=DATA, fontsize=7.5)
    return fig


def opening(results: Results) -> Figure:
    """Three held-out slices, bare and with FuseUNet's masks."""
    backdrops = results.select("backdrop").items[:3]
    fig, axes = figure(
        "FuseUNet finds the hippocampus in people it has never seen",
        "Three grey MRI slices through a hippocampus. Under each is the same slice with the "
        "network's mask, yellow at the front and blue at the back, close to the true outline.",
        len(backdrops),
        rows=2,
        height=3.8,
    )
    height = min(backdrop.arrays["grey"].shape[1] for backdrop in backdrops)
    for column, backdrop, run in zip(axes.T, backdrops, runs(results, FLAT), strict=False):
        grey, truth = backdrop.arrays["grey"], backdrop.arrays["truth"]
        _overlay(column[0], grey, None, None)
        _overlay(column[1], grey, run.arrays["slice"], truth)
        for ax in column:
            ax.set_ylim((grey.shape[1] - 1 + np.array([-height, height])) / 2)
    for ax, name in zip(axes[:, 0], ("The scan", "FuseUNet's mask"), strict=True):
        ax.set_ylabel(name)
    return _key(fig, results)


def phantom_masks(title: str, volume: volumes.Volume, trained: Mapping[str, Network]) -> Figure:
    """What each network makes of one phantom."""
    fig, axes = figure(
        title,
        "A noisy generated slice with a bent bright body among blobs, and each network's mask over "
        f"it, with its Dice score and its decoder's size. The networks are: {', '.join(trained)}.",
        len(trained) + 1,
        height=2.3 if len(trained) > 2 else 2.7,
    )
    where = volumes.showpiece(volume, experiments.PATCH[2])
    _overlay(axes[0], volume.image[where], None, None)
    axes[0].set_title("A phantom")
    for ax, (name, network) in zip(axes[1:], trained.items(), strict=True):
        mask = experiments.segment(network, volume)
        _overlay(ax, volume.image[where], mask[where], volume.mask[where])
        score = np.mean(experiments.scores(mask, volume))
        ax.set_title(f"{name}: Dice {score:.2f}")
        ax.set_xlabel(f"Decoder: {parameters(network.decoder):,} parameters", fontsize=8.5)
    return _key(fig)


def diagram() -> Figure:
    """The path from the skips through the memory."""
    fig, ax = figure(
        "One small memory hears every skip in turn, the deepest first",
        "A diagram in three rows. Five skips grow from coarse to fine. Each is brought to one size "
        "as G. Below them a chain of memories Y runs from zero to the logits, and each link of the "
        "chain takes in one G, and peeks at the next.",
        height=3.1,
    )
    ax.set(xlim=(-1.75, 6.1), ylim=(-0.35, 2.75), aspect="equal")
    ax.axis("off")

    def box(x: float, y: float, text: str, colour: str) -> None:
        style = {"boxstyle": "round,pad=0.45", "fc": colour, "ec": "none"}
        ax.text(x, y, text, ha="center", va="center", color="white", bbox=style)

    def arrow(start: tuple[float, float], end: tuple[float, float], **style: Any) -> None:
        ax.annotate("", end, start, arrowprops={"arrowstyle": "->", "color": DATA} | style)

    mask = volumes.phantom(1).mask[2, 8:40] > 0
    for i in range(5):
        x, n = i + 0.5, 2 ** (i + 1)
        coarse = mask.reshape(n, 32 // n, n, 32 // n).mean(axis=(1, 3))
        extent = (x - 0.36, x + 0.36, 1.95, 2.67)
        ax.imshow(coarse.T, cmap="gray", origin="lower", extent=extent, vmin=-0.15)
        arrow((x, 1.92), (x, 1.42))
        box(x, 1.2, f"$G_{i + 1}$", DATA)
        arrow((x, 0.98), (x, 0.05))
        arrow((i + 0.24, 0), (i + 0.77, 0), color=METHOD, lw=1.6)
        if i:
            arrow((x - 0.15, 0.98), (x - 0.92, 0.08), color=FAINT, ls="--")
    for i in range(6):
        box(i, 0, f"$Y_{i + 1}$", METHOD)
    arrow((5.24, 0), (5.6, 0))
    ax.text(5.63, 0, "logits", va="center")
    rows = {2.3: "The skips $X_i$", 1.2: "Six channels,\nat full size", 0: "The memory,\nfrom zero"}
    for y, text in rows.items():
        ax.text(-1.75, y, text, va="center")
    return fig


def polynomials() -> Figure:
    """The polynomials that a predictor and a corrector integrate."""
    fig, axes = figure(
        "A step adds the area under a polynomial through the slopes that it knows",
        "Two plots of a curved slope against time. On the left a parabola through three past "
        "points is carried over the next step, and strays from the curve. On the right a cubic "
        "also passes through the end of the step, and stays close.",
        2,
        height=2.7,
        sharey=True,
    )
    s, ahead = np.linspace(-2.2, 1.1, 100), np.linspace(0, 1, 30)
    cases = {"Predict: Adams-Bashforth": [-2, -1, 0], "Correct: Adams-Moulton": [-2, -1, 0, 1]}

    def true(s: Any) -> np.ndarray:
        return 1.4 + np.sin(0.9 * np.asarray(s) + 0.2)

    for ax, (name, nodes) in zip(axes, cases.items(), strict=True):
        fitted = np.polynomial.Polynomial.fit(nodes, true(nodes), len(nodes) - 1)
        ax.plot(s, true(s), color=ORACLE, label="The true slope")
        ax.plot(s, fitted(s), "--", color=METHOD, label="The polynomial")
        ax.fill_between(ahead, fitted(ahead), color=METHOD, alpha=0.2, lw=0, label="The step")
        ax.plot(nodes, true(nodes), "o", color=DATA, ms=6)
        ax.set(title=name, xlabel="Time", ylim=(0, 3.2))
        ax.set_xticks([-2, -1, 0, 1], ["$t_{i-2}$", "$t_{i-1}$", "$t_i$", "$t_{i+1}$"])
    axes[0].set_ylabel("Slope $F$")
    return legend_below(fig)


def order_and_stability() -> Figure:
    """Each formula's error against the number of steps, and where the predictors are stable."""
    fig, (left, right) = figure(
        "A higher order buys accuracy, and pays in stability",
        "On the left, errors fall along straight lines on logarithmic axes, more steeply for each "
        "higher order. On the right, the stable region of the predictors shrinks with the order, "
        "and the decoder's point at minus one fifth lies inside all four.",
        2,
    )
    shades = ("#B5DCF2", VARIANT, METHOD, "#00304D")
    x, y = np.meshgrid(np.linspace(-2.1, 0.3, 81), np.linspace(-1.1, 1.1, 75))
    for formula in theory.FORMULAS.values():
        order = len(formula.weights)
        errors = [theory.formula_error(formula, L) for L in theory.STEPS]
        left.loglog(theory.STEPS, errors, "--" if formula.implicit else "-", c=shades[order - 1])
        if not formula.implicit:
            growth = theory.growth(formula, x + 1j * y)
            right.contourf(x, y, growth, [0, 1], colors=[shades[order - 1]])
            right.plot([], [], "s", ms=8, color=shades[order - 1], label=f"Order {order}")
    left.set(title="Predictors (solid) and correctors (dashed)", ylabel="Error at $t = 1$")
    left.set(xlabel="Steps $L$", xticks=theory.STEPS, xticklabels=theory.STEPS)
    left.minorticks_off()
    right.plot(-0.2, 0, "o", color=RIVAL, mec="white", ms=7, label="The decoder, with five skips")
    right.set(title="Where a predictor is stable", aspect="equal")
    right.set(xlabel=r"Real part of $h\lambda$", ylabel="Imaginary part")
    return legend_below(fig, 5)


def weights() -> Figure:
    """Each skip's weight in the last memory, where the ReLU never cuts."""
    fig, axes = figure(
        "Where the ReLU never cuts, the solver only chooses five weights",
        "Three bar charts of the weights of five skips. Order 1 gives each a fifth. The paper's "
        "scheme makes the fourth weight negative, and the released code makes the third negative.",
        3,
        height=2.4,
        sharey=True,
    )
    cases = {"order1": (1, "paper"), "fuse": (4, "paper"), "released": (4, "released")}
    for ax, (decoder, scheme) in zip(axes, cases.items(), strict=True):
        name, colour = DECODERS[decoder]
        ax.bar([f"$G_{i}$" for i in range(1, 6)], theory.skip_weights(5, *scheme), color=colour)
        ax.axhline(0, color=DATA, lw=0.8)
        ax.set(title="Order 4" if decoder == "fuse" else name, xlabel="Skip, deepest first")
    axes[0].set_ylabel("Weight $w_i$")
    return fig


def twins(results: Results) -> Figure:
    """Each volume's grey step, with the matching ones joined."""
    fig, ax = figure(
        "Volumes that share a grey step are neighbours, odd and then even",
        "A scatter of each volume's step between grey levels against its number. The steps vary "
        "widely, but many points come in level pairs, side by side.",
        height=2.9,
    )
    arrays = results.one("twins").arrays
    numbers, steps, pairs = arrays["numbers"], arrays["steps"], arrays["pairs"]
    top = 1.5 * np.median(steps)
    ax.plot(numbers, steps.clip(max=top), "o", color=FAINT, label="No match, or a step of 1")
    ax.plot(numbers[pairs].T, steps[pairs].T.clip(max=top), "o-", color=OURS)
    ax.plot([], [], "o-", color=OURS, label="Two volumes from one scan")
    for number, step in zip(numbers[steps > top], steps[steps > top], strict=True):
        ax.annotate(f"  {step:,.0f}, off the scale", (number, top), va="center", fontsize=8)
    ax.set(xlabel="The volume's number", ylabel="Step between grey levels", ylim=(0, 1.08 * top))
    return legend_below(fig)


def gallery(results: Results) -> Figure:
    """A held-out slice of each seed, under four networks."""
    arms = {
        "U-Net": FLAT.using("unet"),
        "FuseUNet": FLAT,
        "FuseUNet, Transformer": SETUPS["2D, Transformer"],
        "FuseUNet, 3D": SOLID,
    }
    backdrops = results.select("backdrop").items[:5]
    fig, axes = figure(
        "The masks differ mainly at the edges, and where the two parts meet",
        "A grid of MRI slices, a row for each held-out volume and a column for each network. The "
        "yellow and blue masks follow the true outlines, and differ mainly at their edges.",
        len(arms),
        rows=len(backdrops),
        height=1.0 + 1.27 * len(backdrops),
        squeeze=False,
    )
    tag = {"color": "white", "fontsize": 8, "bbox": {"fc": "black", "alpha": 0.6, "pad": 1.5}}
    for column, (name, arm) in zip(axes.T, arms.items(), strict=True):
        column[0].set_title(name)
        for ax, backdrop, run in zip(column, backdrops, runs(results, arm), strict=False):
            _overlay(ax, backdrop.arrays["grey"], run.arrays["slice"], backdrop.arrays["truth"])
            text = f"Dice {run.arrays['dice'][0].mean():.2f}"
            ax.text(0.97, 0.95, text, ha="right", va="top", transform=ax.transAxes, **tag)
    for ax, backdrop in zip(axes[:, 0], backdrops, strict=True):
        ax.set_ylabel(f"Volume {backdrop.metrics['number']}")
    return _key(fig, results)


def surfaces(results: Results) -> Figure:
    """The 3D network's masks of three held-out volumes, as surfaces."""
    from scipy.ndimage import gaussian_filter
    from skimage.measure import marching_cubes

    shown = runs(results, SOLID).items[:3]
    fig, axes = figure(
        "In 3D, the same decoder labels the whole organ",
        "Smoothed surfaces of the 3D network's masks of held-out volumes: a thick yellow head, and "
        "a long blue body that curves up into a tail.",
        len(shown),
        height=2.7,
        squeeze=False,
        subplot_kw={"projection": "3d"},
    )
    for ax, run in zip(axes[0], shown, strict=True):
        mask = np.pad(run.arrays["volume"], 2)
        for label, colour in enumerate(PARTS.values(), start=1):
            if (smooth := gaussian_filter((mask == label) * 1.0, 0.8)).max() > 0.4:
                points, faces, *_ = marching_cubes(smooth, 0.4)
                style = {"color": colour, "lw": 0, "antialiased": False}
                ax.plot_trisurf(*points.T, triangles=faces, **style).set_clip_on(False)
        ax.set_aspect("equal")
        ax.set_box_aspect(ax.get_box_aspect(), zoom=1.3)
        ax.view_init(elev=25, azim=15)
        ax.set_title(f"Volume {run.arrays['numbers'][0]}: Dice {run.arrays['dice'][0].mean():.2f}")
        ax.axis("off")
    return _key(fig, outline=False)


def memory(results: Results) -> Figure:
    """The six channels of the memory after each stage, on a held-out slice."""
    values = runs(results, FLAT).items[0].arrays["memory"].astype(float)
    fig, axes = figure(
        "The memory starts as a blur, and the finer skips sharpen it",
        "A grid of heat maps, with five stages across and the memory's six channels down. The "
        "first stages are smooth, and the later ones take the shape of the hippocampus's parts.",
        values.shape[0],
        rows=values.shape[1],
        height=6.3,
    )
    truth = results.select("backdrop").items[0].arrays["truth"]
    limit = np.percentile(np.abs(values), 99.5)
    for (channel, stage), ax in np.ndenumerate(axes):
        image = _picture(ax, values[stage, channel], cmap="RdBu_r", vmin=-limit, vmax=limit)
        _outline(ax, truth, "black", 0.5)
        ax.set_title("" if channel else f"After stage {stage + 1}")
        ax.set_ylabel("" if stage else f"Channel {channel + 1}")
    fig.colorbar(image, ax=axes, shrink=0.4, label="Value of $Y$", extend="both", pad=0.02)
    return fig


def side_by_side(results: Results) -> Figure:
    """Parameters, operations and Dice of the networks that the claims compare."""
    fig, axes = figure(
        "The multistep decoder removes nearly all of the decoder's cost",
        "Three panels with a row for each network. In the bars of parameters and of operations, "
        "FuseUNet's decoder is a sliver beside its encoder. The third panel has the Dice scores.",
        3,
        height=3.8,
        sharey=True,
    )
    places = [i + 0.6 * list(SETUPS).index(name) for i, (name, _) in enumerate(COMPARED)]
    for y, (_, arm) in zip(places, COMPARED, strict=True):
        counts, colour = results.one("cost", **arm._asdict()).metrics, DECODERS[arm.decoder][1]
        for ax, what in zip(axes, ("parameters", "operations"), strict=False):
            scale = 100 / total(results, arm.using("unet"), what)
            first, second = (scale * counts[f"{half}_{what}"] for half in ("encoder", "decoder"))
            ax.barh(y, first, color="#D0D0D0", label="Encoder (the decoder is in colour)")
            ax.barh(y, second, left=first, color=colour)
            ax.text(first + second + 2, y, f"{first + second:.0f}", va="center", fontsize=8.5)
            ax.set(title=what.capitalize(), xlabel="% of the U-Net's", xlim=(0, 118))
        dot(axes[2], y, for_figure(scores := dice(results, arm)), colour, scores)
    axes[2].set(title="Dice", xlabel="On held-out subjects")
    axes[0].set_yticks(places, [f"{name}: {DECODERS[a.decoder][0]}" for name, a in COMPARED])
    axes[0].invert_yaxis()
    return legend_below(fig)


def table(results: Results) -> pd.DataFrame:
    """Each arm's cost and scores."""
    rows = {}
    for name, setup in SETUPS.items():
        for decoder, (label, _) in DECODERS.items():
            if (arm := setup.using(decoder)) in RATES:
                means = runs(results, arm).table()[["anterior", "posterior", "dice"]].mean()
                rows[name, label] = {
                    "Parameters": f"{total(results, arm, 'parameters'):,}",
                    "Operations, millions": f"{total(results, arm, 'operations') / 1e6:,.1f}",
                    **means.rename(str.capitalize),
                }
    return pd.DataFrame.from_dict(rows, orient="index")


def _leads(results: Results, title: str, rivals: Mapping[str, tuple[Arm, str]]) -> Figure:
    """FuseUNet's paired lead in Dice over each of the `rivals`."""
    fig, ax = figure(
        title,
        "FuseUNet's Dice minus each rival's, as a dot for each seed and a mean with its interval, "
        f"beside a line at zero. The rivals are: {'; '.join(rivals)}.",
        height=1.2 + 0.4 * len(rivals),
    )
    for y, (arm, rival) in enumerate(rivals.values()):
        dot(ax, y, for_figure(gaps := lead(results, arm, rival)), DECODERS[rival][1], gaps)
    ax.axvline(0, color=DATA, lw=0.8)
    ax.set(xlabel="FuseUNet's Dice minus the rival's", ylim=(len(rivals) - 0.5, -0.6))
    ax.set_yticks(range(len(rivals)), list(rivals))
    return fig


def against_unets(results: Results) -> Figure:
    """The lead over the U-Net's decoder, on each encoder."""
    rivals = {
        f"{name}: {DECODERS[arm.decoder][0]}": (arm.using("fuse"), arm.decoder)
        for name, arm in COMPARED
        if arm.decoder != "fuse"
    }
    title = "FuseUNet stays near the U-Net, except on our Transformer"
    return _leads(results, title, rivals)


def against_orders(results: Results) -> Figure:
    """The lead over the lower orders."""
    rivals = {f"Order {k}": (FLAT, f"order{k}") for k in (1, 2, 3)}
    return _leads(results, "Order 4 is within a few thousandths of every lower order", rivals)


def against_no_solver(results: Results) -> Figure:
    """The lead over the decoders that do not solve the equation."""
    rivals = {
        "2D, convolutional: Released history": (FLAT, "released"),
        "2D, convolutional: Plain sum": (FLAT, "sum"),
        "2D, Transformer: Plain sum": (SETUPS["2D, Transformer"], "sum"),
    }
    return _leads(results, "A plain sum of the skips does as well as the solver", rivals)
