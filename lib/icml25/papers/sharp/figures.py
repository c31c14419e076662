"""The chapter's figures and tables."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import torch
from matplotlib.figure import Figure
from torch import Tensor

from icml25.harness.intervals import for_figure
from icml25.harness.trials import Results
from icml25.papers.sharp import data
from icml25.papers.sharp.degradations import Degradations, multiply
from icml25.papers.sharp.experiments import ERROR_RANGE, SHOWN
from icml25.papers.sharp.method import prior_gradient
from icml25.papers.sharp.mixture import Mixture
from icml25.papers.sharp.prior import Prior
from icml25.papers.sharp.study import CONTESTS, lead
from icml25.papers.sharp.tasks import psnr
from icml25.plotting import (
    BASELINE,
    DATA,
    FAINT,
    METHOD,
    ORACLE,
    RIVAL,
    VARIANT,
    WIDTH_INCHES,
    dot,
    figure,
    legend_below,
    mean_line,
)

NAMES = {
    "none": "No prior",
    "tv": "Total variation",
    "pnp": "Plug-and-play",
    "denoiser": "Denoiser prior",
    "once": "Network, once",
    "one": "One fixed H",
    "sharp": "ShaRP",
    "self-once": "Self-supervised, once",
    "self": "Self-supervised ShaRP",
    "masks": "Supervised, bare masks",
}
COLOURS = {"none": FAINT, "denoiser": BASELINE, "pnp": BASELINE, "one": VARIANT, "self": VARIANT}
TASK_NAMES = {
    "mri-4": "MRI, 4×",
    "mri-6": "MRI, 6×",
    "super-resolution": "Super-resolution",
    "deblurring": "Deblurring",
}
NO_PRIOR = {"super-resolution": "Cubic", "deblurring": "Blurred"}


def strip(title: str, alt: str, images: Mapping[str, Any], truth: Any = None) -> Figure:
    """Grey images in a row. Given the `truth`, each of the others has its PSNR below it."""
    height = WIDTH_INCHES / len(images) + 0.55 + 0.2 * (truth is not None)
    fig, axes = figure(title, alt, len(images), height=height)
    for ax, (name, image) in zip(axes, images.items(), strict=True):
        _picture(ax, image, name)
        if truth is not None and image is not truth:
            ax.set_xlabel(f"{psnr(image, truth):.1f} dB")
    return fig


def opening(results: Results) -> Figure:
    """One slice of the brain, from a quarter of its measurements."""
    shown = {_name("mri-4", arm): _kept(results, "mri-4", arm) for arm in ("none", "tv", "sharp")}
    return strip(
        "One brain, from a quarter of its measurements",
        "Three reconstructions of one slice of a brain. The zero-filled one is smeared sideways. "
        "Total variation's is patchy. ShaRP's has a clean outline and clear ventricles.",
        {name: arrays["answer"] / 255 for name, arrays in shown.items()},
    )


def fast_scan(truth: np.ndarray, mask: Tensor, zero_filled: np.ndarray) -> Figure:
    """An image, the columns of its Fourier transform that are measured, and what they give."""
    fig = strip(
        "Skipping columns of the Fourier transform smears the image sideways",
        "A toy head made of ellipses; its Fourier transform, with a few columns in colour and the "
        "rest faded; and the zero-filled image, which has ghosts of the head to each side.",
        {"The image, x": truth, "Measured columns, y": 1 + 0 * truth, "Zero filling": zero_filled},
    )
    spectrum = np.fft.fftshift(np.log(np.abs(np.fft.fft2(truth, norm="ortho")) + 0.01))
    alpha = np.broadcast_to(np.where(np.fft.fftshift(mask), 1, 0.12), spectrum.shape)
    fig.axes[1].imshow(spectrum, "magma", alpha=alpha, interpolation="nearest", vmax=1)
    return fig


def landscape(mixture: Mixture, families: Mapping[str, Degradations], sigma: float) -> Figure:
    """For images of two pixels: the contours of h, and the mean of ShaRP's step."""
    fig, axes = figure(
        "The mean step points straight downhill on h",
        "Contour maps of the regulariser over images of two pixels, with valleys at the three "
        "likely images. Arrows cross the contours at right angles. With blurs, the valleys "
        "stretch along the direction that the degradation weakens.",
        len(families),
        height=4.1,
        sharey=True,
    )
    draws, fine, coarse = 150, np.linspace(0, 1, 33), np.linspace(0.05, 0.95, 10)

    def grid(ticks: np.ndarray) -> Tensor:
        return torch.tensor(np.stack(np.meshgrid(ticks, ticks), axis=-1)).reshape(-1, 1, 2)

    for ax, (name, family) in zip(axes, families.items(), strict=True):
        generator = torch.Generator().manual_seed(0)
        H = family.draw((draws, 1, 2), generator).repeat(len(fine) ** 2, 1, 1)
        n = torch.randn(draws // 2, 1, 2, generator=generator)
        noise = sigma * torch.cat([n, -n]).repeat(len(fine) ** 2, 1, 1)  # the same at each point
        s = multiply(H, grid(fine).repeat_interleave(draws, dim=0)) + noise
        h = -mixture.log_density(s, H, sigma).reshape(len(fine), len(fine), draws).mean(dim=2)
        ax.contourf(fine, fine, (h - h.min()).sqrt(), 14, cmap="Blues_r", alpha=0.55)
        gradient = prior_gradient(mixture.restore, family.draw, sigma, generator)
        pulls = -gradient(grid(coarse).repeat(600, 1, 1)).reshape(600, -1, 2).mean(dim=0)
        arrows = pulls / pulls.norm(dim=1, keepdim=True).sqrt()  # so that weak ones still show
        ax.quiver(*grid(coarse)[:, 0].T, *arrows.T, color=DATA, angles="xy", scale=6, width=0.005)
        ax.plot(
            *mixture.means[:, 0].T, "*", color=ORACLE, mec="white", ms=15, label="Likely images"
        )
        ax.set(title=name, xlabel="Left pixel", aspect="equal")
        ax.grid(False)
    axes[0].set_ylabel("Right pixel")
    return legend_below(fig)


@torch.no_grad()
def one_step(image: np.ndarray, prior: Prior, sigma: float) -> Figure:
    """The parts of one step of ShaRP, from `image`."""
    R, family = prior._network, prior.degradations
    x, seen = torch.tensor(image).float()[None], []

    def watched(s: Tensor, H: Tensor, level: Tensor) -> Tensor:
        seen.extend([s, R(s, H, level)])
        return seen[-1]

    gradient = prior_gradient(watched, family.draw, sigma, torch.Generator().manual_seed(0))
    pulls = -gradient(x.expand(64, -1, -1))
    images = {"The guess, x": x[0], "Damaged, s": seen[0][0], "Repaired, R(s, H)": seen[1][0]}
    steps = {"The step": pulls[0], f"Mean of {len(pulls)} steps": pulls.mean(dim=0)}
    fig = strip(
        "One step: damage the guess, repair it, and move towards the repair",
        "Five images: a smeared guess, a noisy copy of it, the network's repair, a noisy step, and "
        "the mean of many steps, which darkens the ghosts outside the head and brightens its rim.",
        images | steps,
    )
    reach = float(pulls.mean(dim=0).abs().max())
    for ax, (name, step) in zip(fig.axes[3:], steps.items(), strict=True):
        _picture(ax, step, name, "RdBu_r", -reach, reach)
    return fig


def theorems(results: Results) -> Figure:
    """SH1 and SH2."""
    fig, (left, right) = figure(
        "The step is unbiased, and a wrong R leaves a floor of ε²",
        "Left: the mean step against autograd's gradient, with all points on the diagonal, unless "
        "the factor of H is left out. Right: the final squared gradient against the bias on log "
        "axes, flat at first and then rising with slope two, along the theorem's bound.",
        2,
        height=3.6,
    )
    checks, floors = results.select("unbiasedness"), results.select("floors")
    exact = checks.join("autograd")
    left.axline((0, 0), slope=1, color=ORACLE, ls="--", lw=1, label="The theorem")
    left.plot(exact, checks.join("without_H"), ".", color=BASELINE, ms=3, label="Without HᵀH")
    left.plot(exact, checks.join("step"), ".", color=METHOD, ms=3, label="ShaRP")
    left.set(title="Theorem 1: a dot is a pixel", xlabel="Gradient of h", ylabel="Mean step")
    bias = floors.stack("bias")[:, 1:].mean(axis=0)
    dense = np.geomspace(bias[0], bias[-1])
    right.plot(dense, floors.table()["noise_term"].mean() + dense**2, "--", color=ORACLE, lw=1)
    mean_line(right, bias, floors.stack("floor")[:, 1:], METHOD, "o")
    right.set(xscale="log", yscale="log")
    right.set(title="Proposition 1: the bound is γLν² + ε²", xlabel="Bias, ε", ylabel="Final ‖∇f‖²")
    return legend_below(fig)


def gallery(results: Results, task: str, arms: Sequence[str], title: str) -> Figure:
    """Some arms' answers for one test image, above their errors."""
    names = [_name(task, arm) for arm in arms]
    photograph = task == "super-resolution"
    columns = len(arms) + photograph
    fig, axes = figure(
        title,
        f"Reconstructions of one {'photograph' if photograph else 'slice of a brain'}, each above "
        f"a map of its error, which is largest at edges: {'; '.join(names)}.",
        columns,
        rows=2,
        height=2 * WIDTH_INCHES / columns + 0.75 + 0.5 * (not photograph),
    )
    for (top, bottom), arm, name in zip(axes.T[photograph:], arms, names, strict=True):
        kept = _kept(results, task, arm)
        _picture(top, kept["answer"] / 255, name)
        errors = _picture(bottom, kept["error"] / 63 * ERROR_RANGE, "", "magma", 0, ERROR_RANGE)
        bottom.set_xlabel(f"{kept['shown_psnr'][0]:.1f} dB")
    bar: dict[str, Any] = {"label": "Absolute error, for pixels from 0 to 1", "extend": "max"}
    if photograph:
        _picture(axes[0, 0], data.load("photographs", "test")[SHOWN["photographs"]], "Original")
        axes[1, 0].axis("off")
        bar |= {"cax": axes[1, 0].inset_axes([0.8, 0.05, 0.08, 0.9]), "label": "Absolute error"}
        fig.colorbar(errors, location="left", **bar)
    else:
        fig.colorbar(errors, ax=axes[1], location="bottom", shrink=0.4, aspect=30, **bar)
    return fig


def leads(results: Results) -> Figure:
    """SH3 and SH4: how far each rival is from ShaRP, with intervals."""
    tasks, rivals = list(TASK_NAMES)[:3], ("tv", "pnp", "denoiser", "once", "one")
    fig, axes = figure(
        "With networks of one size, ShaRP does not beat the denoiser prior",
        "For MRI at two accelerations and for super-resolution, each rival's PSNR minus ShaRP's, "
        "as a dot with its interval. A vertical line at zero stands for ShaRP.",
        len(tasks),
        height=2.7,
        sharex=True,
        sharey=True,
    )
    for ax, task in zip(axes, tasks, strict=True):
        ax.axvline(0, color=METHOD)
        for row, arm in enumerate(rivals):
            dot(ax, row, for_figure(lead(results, task, arm, "sharp")), COLOURS.get(arm, RIVAL))
        ax.set_title(TASK_NAMES[task])
    axes[0].set_yticks(range(len(rivals)), [NAMES[arm] for arm in rivals])
    axes[0].set_ylim(len(rivals) - 0.5, -0.5)
    fig.supxlabel("PSNR minus ShaRP's, in dB: right of the line beats ShaRP", fontsize="medium")
    return fig


def scores(results: Results, metric: str = "psnr") -> pd.DataFrame:
    """The mean of a metric, for each arm and task."""
    columns = {
        TASK_NAMES[task]: {
            NAMES[arm]: results.by_seed("solved", metric, task=task, arm=arm).mean() for arm in arms
        }
        for task, arms in CONTESTS.items()
    }
    return pd.DataFrame(columns).loc[list(NAMES.values())]


def _name(task: str, arm: str) -> str:
    return NO_PRIOR.get(task, "Zero filling") if arm == "none" else NAMES[arm]


def _kept(results: Results, task: str, arm: str) -> Mapping[str, np.ndarray]:
    return next(r.arrays for r in results.select("solved", task=task, arm=arm) if r.seed == 0)


def _picture(
    ax: Any, image: Any, title: str, colours: str = "gray", low: float = 0, high: float = 1
) -> Any:
    ax.set(title=title, xticks=[], yticks=[])
    ax.spines[:].set_visible(False)
    return ax.imshow(np.asarray(image), colours, vmin=low, vmax=high, interpolation="nearest")
