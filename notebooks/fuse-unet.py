# ---
# jupyter:
#   jupytext:
#     cell_metadata_filter: tags,jupyter,-all
#     formats: ipynb,py:percent
#     notebook_metadata_filter: kernelspec,jupytext,-jupytext.text_representation.jupytext_version
#     text_representation:
#       extension: .py
#       format_name: percent
#       format_version: '1.3'
#   kernelspec:
#     display_name: Python 3 (ipykernel)
#     language: python
#     name: python3
# ---

# %% [markdown]
# # A decoder that solves an equation: FuseUNet
#
# Quansong He, Xiangde Min, Kaishen Wang and Tao He.
# [*FuseUNet: A Multi-Scale Feature Fusion Method for U-like Networks*](https://proceedings.mlr.press/v267/he25p.html).
# ICML 2025, PMLR 267, pages 22669–22685.
#
# To **segment** a scan is to give every pixel a label. The usual tool is a U-Net. Its encoder describes
# the scan at five or so scales, and its decoder, a second deep network, merges those descriptions into a
# mask. FuseUNet throws that decoder away. It treats the scales as moments in time, and lets a solver for
# differential equations carry one small memory through them. Almost nothing in the new decoder is
# learned, yet the paper reports masks that are just as good.
#
# You need to know convolutional networks, and what a derivative is. We build the solver from scratch.

# %% [markdown] tags=["install", "remove-cell"]
# *To run this notebook, install `icml25`, which is not on PyPI. The book's page "Get the code" has the command. On
# Colab, run `%pip install "icml25[models,notebooks] @ git+URL"` with the address of this notebook's repository as URL,
# and restart the session.*

# %% tags=["parameters", "remove-cell"]
profile = "full"  # or "quick"
store = None  # a folder of trials; None opens the recorded study
seeds = None  # how many seeds
settings = {}  # such as {"width": 8}
device = "auto"
workers = None
scheduler = None

# %%
import numpy as np
import torch

from icml25.harness import chapter, records
from icml25.papers.fuse_unet import data, experiments, figures, method, theory
from icml25.papers.fuse_unet.study import STUDY

torch.set_num_threads(1)  # these networks are too small to share out
chapter.show(figures.opening(records.load_record(STUDY).results))

# %% [markdown]
# These are real MRI slices from the recorded study, cut across the heart. A ring of muscle, the
# myocardium, encloses the left ventricle. Beside it lies the right ventricle, which is just as bright.

# %% tags=["remove-input"]
chapter.show_headline("fuse-unet")

# %% [markdown]
# ## The problem
#
# We score a mask $A$ against the true one $B$ by their overlap, the **Dice score**:
#
# $$ \mathrm{Dice} = \frac{2\,|A \cap B|}{|A| + |B|}. \tag{1} $$
#
# It is 1 for a perfect mask and 0 for a complete miss. If both are empty, we call it 1. We compute it for
# each part over a whole volume, average the three parts, and give it in percent.
#
# Each level of an encoder halves the image and doubles the channels. Its outputs are called **skips**,
# since they skip across to the decoder. Would one skip be enough? We try it on phantoms: generated scans
# of a toy heart, among blobs that are as bright as its two chambers.

# %%
train, test = data.split("phantoms", seed=0)


def trained(decoder):
    options = {"steps": 150, "rate": 0.03, "width": 4}
    return experiments.trained("phantoms", "convolutional", decoder, **options)[0]


def score(network):
    masks = [experiments.segment(network, volume, (64, 64)) for volume in test]
    return np.mean(list(map(experiments.scores, masks, test)))


finest, deepest, unet = map(trained, ["finest", "deepest", "unet"])
assert score(unet) > max(score(finest), score(deepest)) + 5, (
    "the U-Net should beat either skip alone"
)
networks = {"Finest skip": finest, "Deepest skip": deepest, "U-Net": unet}
title = "One scale is not enough, and the U-Net pays dearly to merge them"
chapter.show(figures.phantom_masks(title, test[0], networks))

# %% [markdown]
# The finest skip sees edges, but cannot tell one bright part from another. The deepest sees the whole slice,
# but has only four cells to draw with. The U-Net gets both right. At each level it enlarges what it has, joins
# on the next skip, and convolves twice. Here is the bill.

# %%
cost = experiments.cost(2, "convolutional", "unet", width=16).metrics
for what in ("parameters", "operations"):
    encoder, decoder = cost[f"encoder_{what}"], cost[f"decoder_{what}"]
    print(f"The decoder has {decoder / (encoder + decoder):.0%} of the {what}")

# %% [markdown]
# And each level meets only its neighbour. Is there a cheaper way, in which several scales meet at once?
#
# ## The theory
#
# ### Scales as time
#
# Number the $L$ skips $X_1, \dots, X_L$ from the deepest. They differ in size and in channels, so we first
# make them alike, by a $1 \times 1$ convolution and linear upsampling:
#
# $$ G_i = \mathrm{upsample}(W_i X_i + b_i). \tag{2} $$
#
# Every $G_i$ has the image's size and very few channels: twice the number of classes, and at least six.
# Now imagine that $G_i$ is a reading of some signal $G(t)$, taken at the time $t_i = (i - 1) h$, with
# $h = 1 / L$. A **memory** $Y$ of the same shape starts at zero, and listens:
#
# $$ \frac{dY}{dt} = F(Y, G) = -Y + f(Y + G). \tag{3} $$
#
# This is the paper's Eq. (3), a **neural memory ordinary differential equation**, which it credits to Yi (2023). In the released code, $f$ is a ReLU, and we take it so until further notice.
# An equation with a known start is an **initial value problem**, and to decode is now to solve it.
# At $t = 1$, a last $1 \times 1$ convolution turns the memory into each class's score, or logit. The
# dashed arrows below are a look at the next skip, which we come to in (7).

# %%
chapter.show(figures.diagram())

# %% [markdown]
# ### Stepping with a polynomial
#
# To get from one memory to the next, integrate (3):
#
# $$ Y_{i+1} = Y_i + \int_{t_i}^{t_i + h} F \, dt. \tag{4} $$
#
# We know the slope $F$ only at the times that we have passed: $F_i = F(Y_i, G_i)$, and those before it.
# Euler's method holds $F_i$ fixed for the step. A **multistep method** draws a polynomial through the
# last few slopes, and integrates that. Measure time by $s = (t - t_i) / h$, so that the known slopes lie
# at $s_j = 0, -1, -2, \dots$. Lagrange's form of the polynomial gives each slope a fixed weight:
#
# $$ \beta_j = \int_0^1 \prod_{m \ne j} \frac{s - s_m}{s_j - s_m} \, ds. \tag{5} $$
#
# With two slopes, the line is $(1 + s) F_i - s F_{i-1}$, and its area is
# $\frac32 F_i - \frac12 F_{i-1}$. With $k$ slopes we get the **Adams-Bashforth** formula, which predicts:
#
# $$ \hat{Y}_{i+1} = Y_i + h \sum_{j=0}^{k-1} \beta_j F_{i-j}. \tag{6} $$
#
# That polynomial was carried beyond its last point, which is risky. But now we can estimate the slope at
# the far end too, from $\hat{Y}_{i+1}$ and the next skip. So add the point $s = 1$, get new weights
# $\gamma$ from (5), and take the step again. This is the **Adams-Moulton** formula, which corrects:
#
# $$ \begin{aligned}
#    Y_{i+1} &= Y_i + h \Bigl( \gamma_0\, F(\hat{Y}_{i+1}, G_{i+1}) \cr
#    &\quad + \sum_{j=1}^{k-1} \gamma_j F_{i+1-j} \Bigr).
#    \end{aligned} \tag{7} $$

# %%
chapter.show(figures.polynomials())

for name, (weights, corrects) in theory.FORMULAS.items():
    times = [corrects - j for j in range(len(weights))]
    exact = theory.derived_weights(times)  # (5)
    assert np.allclose(np.array(exact, float), weights), (
        "the derived weights should equal the library's table"
    )
    print(f"{name:12}", *(f"{w!s:>7}" for w in exact))

# %% [markdown]
# These are the paper's Table 1, and the pair of (6) and (7) is its Theorem 3.2. Its Algorithm 1 uses as many slopes as it
# has, up to four. So one step mixes up to five scales. The last
# stage has no next skip, and only predicts.
#
# ### Order and stability
#
# A polynomial through $k$ points misses a smooth slope by about $h^k$. One step is then off by $h^{k+1}$,
# and there are $1 / h$ steps:
#
# $$ \text{error at } t = 1 \;\approx\; C h^k. \tag{8} $$
#
# We say that the formula has **order** $k$. We check it on $Y' = G - Y$, with $G$ chosen so that the
# solution is $e^{2t} - 1$. Each formula gets exact values to start from.
#
# Errors must also not feed on themselves. On the equation $Y' = \lambda Y$, try $Y_i = \rho^i$ in (6):
#
# $$ \rho^k - \rho^{k-1} = h \lambda \sum_{j=0}^{k-1} \beta_j \rho^{k-1-j}. \tag{9} $$
#
# The formula is **stable** if no root $\rho$ is larger than 1 in size. In (3), the derivative of $F$ by
# $Y$ is 0 or $-1$. So with five skips, $h \lambda$ is at worst $-1/5$.

# %%
for formula in theory.FORMULAS.values():
    errors = [theory.formula_error(formula, L) for L in theory.STEPS]
    assert abs(theory.observed_order(errors) - len(formula.weights)) < 0.1, (
        "by (8), the order should be the number of weights"
    )
    assert theory.growth(formula, np.array(-1 / 5)) < 1, (
        "by (9), the formula should be stable"
    )
chapter.show(figures.order_and_stability())

# %% [markdown]
# ### What the solver does to skips
#
# All of that assumed a smooth signal, read at finer and finer steps. But skips are five separate feature
# maps, and there is no true $Y(1)$ to get close to. The equation is an analogy that suggests a design.
# So what does the design compute? The rest of this section is the book's own argument.
#
# Look again at (3). Where $Y + G$ is positive, the ReLU does nothing and $Y$ cancels. Elsewhere only $-Y$
# is left. In short,
#
# $$ F(Y, G) = \max(G, -Y). \tag{10} $$
#
# Wherever the first case holds at every stage, each slope is just its skip. Then (6) and (7) add the skips
# up with fixed weights:
#
# $$ \begin{gathered}
#    Y_{L+1} = \sum_i w_i G_i, \cr
#    w = \tfrac{1}{120}\,(11,\ 15,\ 61,\ -31,\ 64) \cr
#    \text{for } L = 5.
#    \end{gathered} \tag{11} $$

# %%
generator = torch.Generator().manual_seed(0)
Y, G = torch.randn(2, 5, 100, generator=generator, dtype=torch.float64)
assert torch.allclose(method.slope(Y, G), torch.maximum(G, -Y)), (
    "the slope should equal (10)"
)

memories, _ = method.integrate(list(G + 20))  # so high that nothing is cut
w = torch.tensor([11, 15, 61, -31, 64], dtype=torch.float64) / 120
assert torch.allclose(memories[-1], w @ (G + 20)), (
    "the last memory should be the weighted sum (11)"
)
schemes = {f"{order}": (order,) for order in (1, 2, 3, 4)}
schemes["4, as released"] = (4, "released")
chapter.show_slider(lambda name: figures.weights(*schemes[name]), schemes, "Order", "4")

# %% [markdown]
# Move the slider to cap the order. Its last stop is the authors' released code, which we meet in the next section.
#
# Each $G_i$ comes from a learned convolution, which can undo any weight but zero. So at such pixels, every
# order can express the same functions as a plain sum of the skips. What the solver adds is the cut in
# (10), and another scale for each skip's gradient. Keep that in mind for the experiments.
#
# ## The method
#
# Here is the whole solver. `BASHFORTH` and `MOULTON` hold the weights that we derived.

# %%
chapter.show_source(
    method.slope, method.advance, method.step, method.recalled, method.integrate
)

# %% [markdown]
# Why does `recalled` have two cases? The paper's scheme takes the newest four slopes, in order. **The
# released code takes others** once there are five skips or more, through what looks like a slip in its
# indices. We offer both histories. Ours matches the authors' outputs to $10^{-8}$ with
# `"released"`, and with either history up to four skips.

# %%
for history in method.HISTORIES:
    errors = [theory.scheme_error(history, L) for L in (32, 64, 128, 256)]
    used = [method.recalled(i, 5, history) for i in (4, 5)]
    print(f"{history}: stages 4 and 5 use the slopes", *used)
    print("  errors at 32, 64, 128, 256 steps:", *(f"{e:.1e}" for e in errors))

# %% [markdown]
# With the paper's history, halving the step divides the error by eight. That is order 3, and not 4,
# because the first step has no past to draw on. The released history does not converge to the solution
# at all. We train only the paper's history, so we do not know whether a network minds.
#
# `FuseDecoder` wraps the solver with the convolutions (2) and the last one. On the phantoms:

# %%
fuse = trained("fuse")
assert score(fuse) > max(score(finest), score(deepest)) + 5, (
    "FuseUNet should beat either skip alone"
)
networks = {"U-Net": unet, "FuseUNet": fuse}
title = "FuseUNet merges the scales with a sliver of the decoder's parameters"
chapter.show(figures.phantom_masks(title, test[0], networks))

# %% [markdown]
# It does far better than either skip alone. Whether it can match the U-Net takes real scans and a longer
# training to tell.
#
# ## The reproduction
#
# The paper's Table 3 compares FuseUNet with its backbone, nnU-Net, on **ACDC**: cardiac MRI of 100 patients, each at two moments
# of the heartbeat, outlined by cardiologists (Bernard and others, 2018). We take the same scans and the same protocol. Each of five
# folds holds out 20 patients, so that every patient is tested once.
#
# The loss is nnU-Net's: cross-entropy plus a soft form of (1). As in the paper, FuseUNet gets three times the U-Net's learning rate,
# and we tune neither. But our networks are far smaller, see one slice at a time, and take 3,000 steps.
# Within a fold, every decoder gets the same batches, on an encoder that starts from the same weights.

# %%
run, record = chapter.open_study(
    STUDY, profile, store, seeds, settings, device, workers, scheduler
)
chapter.show(figures.gallery(run.results))

# %% [markdown]
# Each column is the first volume that a fold held out, and each score is that of the whole volume. A straight edge in a mask is the
# border of a window, since we predict a slice in overlapping patches. We can also watch the solver
# work. These are the eight channels of the memory $Y$ on the first of those slices, after each stage.

# %%
chapter.show(figures.memory(run.results))

# %%
chapter.show_verdicts(run, record)

# %% [markdown]
# ### The same Dice with half the parameters? (FU6 and FU2)
#
# The paper's Table 12 tests the paired difference in Dice. We too subtract the two scores on each held-out scan. Lines are 95% intervals over the patients, and the grey dots
# under ours are the five folds.

# %%
chapter.show_table(figures.table(run.results), digits=2)
chapter.show(figures.patients(run.results))

# %% tags=["remove-input"]
from icml25.harness.chapter import claim, measured, say
from icml25.harness.intervals import student
from icml25.papers.fuse_unet.study import (
    ATTENDING,
    FUSE,
    UNET,
    dice,
    lead,
    over_patients,
    share,
)

recorded = record.results
fu1, fu2, fu6, fu7, fu8 = (claim(record, f"FU{i}") for i in (1, 2, 6, 7, 8))
by_fold = lead(recorded, FUSE, "unet").mean(axis=1)
saved = [condition["estimate"] for condition in fu2["conditions"]]


def gap(arm, rival):
    return format(over_patients(lead(recorded, arm, rival)), "+.2f")


say(f"""
    In the recorded full study, the U-Net scores {dice(recorded, UNET).mean():.1f}% and FuseUNet {dice(recorded, FUSE).mean():.1f}%, with
    {share(recorded, FUSE, "parameters"):.0%} of the parameters and {share(recorded, FUSE, "operations"):.0%} of the operations. The paper has 45% and 66%.
    The difference in Dice is {measured(fu6, "+.2f")} points, where the paper reports +0.03. The claim asks that the whole
    interval lie within a point of that, and FU6 is **{fu6["verdict"]}**.

    That interval is over patients. The paper's, −0.24 to 0.31, is over 604 differences, which we take to be about one for each part of each scan. Ours over the five folds, which also counts the chance in training, is
    {format(student(by_fold), "+.2f")}. So our folds alone could not hold it within a point. Both of our networks score well under the paper's, as
    befits small 2D networks with about a hundredth of the steps.

    The new decoder is almost free, so the saving is about the share that the old one had. On our three encoders, one of them in 3D, that is
    {min(saved):.0%} to {max(saved):.0%} of the parameters, and FU2 is **{fu2["verdict"]}**.
""")

# %% [markdown]
# ### Does the order matter? (FU7 and FU1)
#
# The paper's Table 11 caps the solver's order, on the first fold alone. We compare its two ends. Order 1 is Euler's method, with no corrector.

# %% tags=["remove-input"]
first, fourth = (dice(recorded, FUSE.using(d))[0].mean() for d in ("order1", "fuse"))
say(f"""
    On a smooth equation each formula has its order, so FU1 is **{fu1["verdict"]}**. On skips, in the recorded full study,
    order 1 scores {first:.2f}% and order 4 {fourth:.2f}%. The difference is {measured(fu7, "+.2f")} points, where the paper has +0.30, and
    FU7 is **{fu7["verdict"]}**. A gain of the paper's size is smaller than our interval, and than the differences between our folds, so one fold cannot show it.
    The paper reports larger gains on other data, up to 1.9 points on the kidney scans of KiTS, which we did not run.
""")

# %% [markdown]
# ## What differs from the paper
#
# We read the paper's full text and the authors' code, and the decoder is checked against that code's outputs.
#
# | | The paper | Our `full` profile |
# |---|---|---|
# | Data sets | ACDC, and four others | ACDC |
# | Network | nnU-Net in 3D, with 31.2M parameters | A U-Net in 2D, of five levels with 16 to 160 channels and batch normalisation |
# | Input | Resampled to one voxel size | Patches of 128 by 128 pixels, halved. Logits are enlarged again, and scored on the full labels |
# | Steps | 250,000, in the released code | 3,000, of eight patches |
# | Optimiser | SGD with a momentum of 0.99, at 0.01 and 0.03 | AdamW, at 0.003 and 0.009 |
# | Augmentation | nnU-Net's | Flips, quarter turns, contrast and brightness |
# | The backbone's score | Quoted from another paper | Trained by us, on the same folds |
#
# - **We use the history of Algorithm 1,** and not that of the released code. The code's memory has at least six channels, which the paper does not ask for.
# - **The paper's Table 8 counts one more 1×1 convolution** at each stage, which neither the released code nor ours has.
# - **Only the last output gets a loss,** as in the released trainer.
# - **At order $k$, we cap both the predictor and the corrector at $k$.** The released code has the
#   lower orders in comments. Its orders 1 and 3 agree with ours, and its order 2 predicts by Euler's method.
# - **Our copy of ACDC** has lost its voxel sizes, and its brightest 1% is clipped. The folds are our own draw.
# - **We count operations in our own way:** the multiplications and additions of convolutions, matrix
#   products, upsampling and the solver, on one patch. Fewer operations need not mean less time, since the
#   solver does all of its work at full size.
#
# The `large` profile has nnU-Net's widths and steps, and runs every arm on all five folds. It has not been run.
#
# ### Changed after seeing results
#
# We began with nnU-Net's SGD. In so few steps it left the first fold's U-Net far from trained, barely over our control of 80%. So we changed to
# AdamW, before any FuseUNet had been scored.
#
# Our first Transformer had one convolution a level, no ReLU after it, and half of the steps. FU8's control failed, and FuseUNet hardly learned on it.
# We mended the encoder on another fold, and ran those three arms again. No threshold changed.
#
# ## One step beyond
#
# These questions are ours. Each has one network an arm, on the first fold, so its interval leaves out the chance in training.
#
# ### Is it the solver that helps?
#
# Equation (11) suggests a blunt test. Keep the convolutions (2) and the last one, drop the equation, and **just add the skips up**. And any
# network can be made smaller. So we also thin a whole U-Net until it has FuseUNet's number of parameters, and call it **narrowed**.
# A grey dot is a patient.

# %%
title = "On this fold, a plain sum of the skips does at least as well as the solver"
chapter.show(figures.leads(run.results, title, FUSE, "order1", "sum", "narrow"))
chapter.show_table(figures.first_fold(run.results), digits=2)

# %% tags=["remove-input"]
say(f"""
    In the recorded full study, FuseUNet's Dice minus the plain sum's is {gap(FUSE, "sum")} points. Minus the narrowed U-Net's, it is
    {gap(FUSE, "narrow")}. FuseUNet trails the U-Net on this fold too, and another run could move it by a point. But we see no sign that
    the equation is what makes the saving free.
""")

# %% [markdown]
# ### On a Transformer (FU8)
#
# The paper suits $f$ in (3) to the backbone: a convolution, a Transformer or Mamba, which is a recurrent layer. Only the convolutional network is released, and its $f$ is a bare ReLU. So the Transformer's $f$ is our reading.
# Our encoder has a convolutional stem, and then two convolutions and one Transformer layer a level. We take a convolution, one more such layer and a ReLU as the $f$ of every stage.
# These networks are the last three of the table.

# %% tags=["remove-input"]
say(f"""
    In the recorded full study, FuseUNet's Dice minus that of the U-Net's decoder is {measured(fu8, "+.2f")} points. We allowed a loss of 2, so FU8 is
    **{fu8["verdict"]}**. With a bare ReLU as $f$, the difference is {gap(ATTENDING.using("fuse"), "unet")}. So a learned $f$ closes most of that gap, as the paper's design suggests. We did not test
    whether it must be a Transformer.
""")

# %% [markdown]
# ## Use it on your data
#
# `FuseDecoder` fits any 2D or 3D encoder. Tell it the channels of the skips, finest first. Their sizes
# need not divide each other. Its option `f` takes any module in place of the ReLU.

# %%
from icml25.papers.fuse_unet import FuseDecoder

decoder = FuseDecoder(skip_channels=[16, 32, 64], classes=4)
skips = [
    torch.zeros(1, 16, 9, 25, 30),
    torch.zeros(1, 32, 9, 13, 15),
    torch.zeros(1, 64, 5, 7, 8),
]
print("Logits:", tuple(decoder(skips).shape))

# %% [markdown]
# `train_segmenter` does the whole job on a folder of images and a folder of masks with matching names.
# It reads NIfTI, PNG, TIFF and other common files, and nnU-Net's names. Give it a table of who is in
# each scan, and it holds out whole people. Here we first write our phantoms out as such a folder.

# %%
import tempfile
from pathlib import Path

from icml25.papers.fuse_unet import Segmenter, train_segmenter

with tempfile.TemporaryDirectory() as name:
    folder, who = Path(name), {"scan": [], "subject": []}
    (folder / "images").mkdir()
    (folder / "masks").mkdir()
    for number, volume in enumerate(train):
        np.save(folder / "images" / f"scan{number}.npy", volume.image)
        np.save(folder / "masks" / f"scan{number}.npy", volume.mask)
        who["scan"].append(f"scan{number}")
        who["subject"].append(volume.patient)

    segmenter = train_segmenter(
        folder / "images",
        folder / "masks",
        subjects=who,  # or the path of a CSV or xlsx file
        patch=(48, 48),  # two sides: learn from slices. Leave it out for 3D
        steps=100,
        width=4,
        rate=0.03,
    )
    segmenter.save(folder / "model.safetensors")
    mask = Segmenter.load(folder / "model.safetensors").predict(test[0].image)

assert segmenter.scores["dice"].mean() > 0.7, "held-out Dice should be over 0.7"
print("Held out:", *segmenter.scores["scan"], " A new mask:", mask.shape)

# %% [markdown]
# Real scans need the default width, and a thousand steps or more. `decoder="unet"` and `decoder="sum"`
# train the baselines on the same split, so you can repeat our comparison on your own scans.
#
# ## Exercises
#
# **1. A fifth slope.** Derive the Adams-Bashforth formula of order 5. Would it be stable with five skips?

# %% jupyter={"outputs_hidden": true, "source_hidden": true} tags=["hide-cell"]
fifth = theory.derived_weights([0, -1, -2, -3, -4])
growth = theory.growth(theory.Formula(np.array(fifth, float), False), np.array(-1 / 5))
print(*fifth, f"\nThe largest root has the size {growth:.2f}")
chapter.say("""
    No: the root is above 1. But five skips would use this formula only once, so an
    error would have no time to grow.
""")

# %% [markdown]
# **2. Convolve first.** Equation (2) convolves and then upsamples. Show that the other way round gives the
# same result. For a skip whose sides are a sixteenth of the image's, how much more work is the convolution then?

# %% jupyter={"outputs_hidden": true, "source_hidden": true} tags=["hide-cell"]
from icml25.papers.fuse_unet.networks import operations
from icml25.papers.fuse_unet.skips import Pointwise, resize

W, small = Pointwise(128, 6), torch.randn(1, 128, 3, 2, generator=generator)
large = resize(small, (48, 32))
print("The same:", torch.allclose(resize(W(small), (48, 32)), W(large), atol=1e-5))
print(f"{operations(W, large) // operations(W, small)} times the work")
chapter.say("""
    One mixes channels and the other pixels, and both are linear. The weights of an
    interpolation add up to 1, so the bias comes through too.
""")

# %% [markdown]
# **3. Does the ReLU cut?** Equation (11) holds only where it never does. Take the network that we trained
# on phantoms. Does (11) describe it?

# %% jupyter={"outputs_hidden": true, "source_hidden": true} tags=["hide-cell"]
from icml25.papers.fuse_unet.training import standardise

with torch.no_grad():
    slices = standardise(test[0].image[..., None]).transpose(0, 1)
    G = fuse.network.decoder.align(fuse.network.encoder(fuse.pool(slices)))[::-1]
    _, slopes = method.integrate(G)
cut = (torch.stack(slopes) - torch.stack(G) > 1e-4).any(dim=0)
print("Over a tenth of the memory is ever cut:", bool(cut.float().mean() > 0.1))
chapter.say("""
    It does cut, so a trained FuseUNet is not a weighted sum. Whether it needs to cut is
    another question, which only training the plain sum can answer.
""")
