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
# # Spikes in the wrong order: two-phase neurons
#
# Velibor Bojković, Xiaofeng Wu and Bin Gu.
# [*Temporal Misalignment in ANN-SNN Conversion and its Mitigation via Probabilistic Spiking Neurons*](https://proceedings.mlr.press/v267/bojkovic25a.html).
# ICML 2025, PMLR 267, pages 4791–4822.
#
# In a **spiking network**, neurons send no numbers. At each step a neuron either fires or is silent,
# and on the right hardware silence costs almost no energy. The easy way to get such a network is to
# **convert** an ordinary one, so that each activation becomes a rate of firing. Only the rates ought
# to matter. Yet the paper finds that putting the spikes in a *random order* makes the network more
# accurate. It calls this **temporal misalignment**, and builds a neuron that shuffles for itself.
#
# We could open neither the paper's text nor its code. **The neuron here is our reconstruction,** and agrees with
# one that a third party derived from the paper's equations. You need to know ReLU networks and a little probability.

# %% [markdown] tags=["install", "remove-cell"]
# *To run this notebook, install `icml25`, which is not on PyPI. The book's page "Get the code" has the command. On
# Colab, run `%pip install "icml25[models,notebooks] @ git+URL"` with the address of this notebook's repository as URL,
# and restart the session.*

# %% tags=["parameters", "remove-cell"]
profile = "full"  # or "quick"
store = None  # a folder of trials; None opens the recorded study
seeds = None  # how many seeds
settings = {}  # such as {"epochs": 5}
device = "auto"
workers = None
scheduler = None

# %%
import numpy as np
import torch

from icml25.harness import chapter
from icml25.papers.tpp_snn import baselines, convert, figures, method, source, theory

torch.set_num_threads(1)  # this model is too small to share out
generator = torch.Generator().manual_seed(0)

x_train, y_train = source.load("digits", "train", None, seed=0)
x, y = source.load("digits", "test", 200, seed=0)
model = source.fit(source.build(False, seed=0), x_train, y_train, steps=100, seed=0)
calibration = x_train[:200]

trains = {
    name: convert(model, calibration, neuron, steps=16).spike_trains(x[:1])
    for name, neuron in {"Ordinary neurons": "rts", "Two-phase neurons": "tpp"}.items()
}
chapter.show(figures.rasters(trains, layers=(1, 4, 8)))

# %% [markdown]
# Each row of a panel is one neuron, and each dot a spike. The busiest neurons are at the top. The
# network is reading one handwritten digit.

# %% tags=["remove-input"]
chapter.show_headline("tpp-snn")

# %% [markdown]
# ## The problem
#
# The ordinary spiking neuron is a bucket. At step $t$ it adds its input $I_t$ to its charge $v$. If the
# charge has reached the **threshold** $\theta$, it fires, and pours that much out:
#
# $$ \begin{gathered}
#    s_t = \begin{cases} 1 & \text{if } v_{t-1} + I_t \ge \theta \cr 0 & \text{otherwise,} \end{cases} \cr
#    v_t = v_{t-1} + I_t - \theta s_t.
#    \end{gathered} \tag{1} $$
#
# To convert a network, we put one such **integrate-and-fire** neuron in place of each ReLU, and keep the
# weights. A spike is worth $\theta$ to the next layer. We show the image for $T$ steps, add the biases
# at every step, and average the output. Here is a network of eight convolutions, converted in that way.
# (The option `"rts"` adds a small correction to (1), which we derive below.)

# %%
before = source.accuracy(model(x), y)
after = {
    T: source.accuracy(convert(model, calibration, "rts", T)(x), y)
    for T in (1, 2, 4, 8, 16)
}
assert after[4] < before - 5 and after[16] > before - 5, (
    "4 steps should lose accuracy, and 16 should regain it"
)
chapter.show(figures.slow_start(after, before))

# %% [markdown]
# Every step costs time and energy, so we want $T$ small. But then the network fails. Is that simply
# because a few steps can express only a few rates? Let us test it. We put each layer's steps in a random
# order before the next layer sees them. The shuffle itself changes no neuron's count of spikes.

# %%
shuffled = convert(model, calibration, "rts", steps=4, shuffle=True)
assert before - source.accuracy(shuffled(x), y) < (before - after[4]) / 2, (
    "shuffling should win back over half of the loss"
)

# %% [markdown]
# At four steps, that wins back most of what was lost. So the *order* of the spikes was doing harm.
#
# ## The theory
#
# We know the paper's Theorem 1 at second hand. The arguments are this book's.
#
# ### Why conversion works at all
#
# Add up (1) over the $T$ steps, and divide by $T$. With bars for averages over the steps,
#
# $$ \theta\, \bar{s} = \bar{I} - \frac{v_T - v_0}{T}. \tag{2} $$
#
# The neuron passes on its mean input, less whatever is left in the bucket. The layers between neurons
# are affine, so they turn mean spikes into mean inputs just as they did activations.
#
# Suppose that the input is steady, from 0 to $\theta$. Then the charge stays from 0 to $\theta$ too, and
# the error in (2) is under $\theta / T$. A negative input gives no spikes, so we have a ReLU. An input
# above $\theta$ is cut off there. The choice of $\theta$ thus trades clipping against coarseness.
#
# From $v_0 = 0$, the error always rounds down. Half a threshold of extra charge centres it:
#
# $$ \sum_t s_t = \mathrm{clip}\Bigl(\Bigl\lfloor \frac{T \bar{I}}{\theta} + \frac12 \Bigr\rfloor,\ 0,\ T\Bigr).
#    \tag{3} $$
#
# A **half-charged** neuron starts with that half. The neuron of the baseline **RTS** (ReLU,
# threshold and shift) gets a $T$-th of it at each step. From here on, the code measures charge in thresholds, so that $\theta = 1$.

# %%
T = 8
level = 2 * torch.rand(1000, generator=generator, dtype=torch.float64) - 0.5
steady, wanted = level.expand(T, -1), level.clamp(0, 1)

plain = baselines.integrate_and_fire(steady)
assert (plain.mean(dim=0) - wanted).abs().max() < 1 / T, (
    "by (2), the rate should be within 1/T of the ReLU"
)
for extra in ({"start": 0.5}, {"shift": 0.5 / T}):
    count = baselines.integrate_and_fire(steady, **extra).sum(dim=0)
    assert torch.equal(count, (T * level + 0.5).floor().clamp(0, T)), (
        "the count should be the staircase (3)"
    )

# %% [markdown]
# ### Why the order matters
#
# Only the first layer has a steady input. The others get spikes. Take a neuron with two inputs, of
# weights $+1$ and $-1$, that each fire twice in four steps. Its mean input is zero, so it should be
# silent.

# %%
early, late = torch.tensor([1.0, 1, 0, 0]), torch.tensor([0.0, 0, 1, 1])
inputs = {"Positive first": early - late, "Negative first": late - early}
cases = {name: (i, baselines.integrate_and_fire(i)) for name, i in inputs.items()}
chapter.show(figures.two_orders(cases))
print({name: int(spikes.sum()) for name, (_, spikes) in cases.items()})

# %% [markdown]
# On the left, the neuron fires before it learns that it should not have. It ends in debt, and by (2) the
# debt is its error. The opposite fault is input that comes too late: a neuron fires at most once a
# step, so it ends with charge unspent.
#
# And input does come late. An empty bucket that fills at $\bar{I}$ a step first fires at step
#
# $$ t = \lceil \theta / \bar{I} \rceil. \tag{4} $$
#
# Most activations are far below the threshold, so each layer starts late, and the next waits on it. In
# the meantime, deep layers hear little but their biases, and the wrong neurons fire. Look again at
# layer 8 in the opening picture: the quiet neurons at the bottom fire early, and the busy ones late.

# %%
fires = (level >= 1 / T) & (level <= 1)
first_spike = 1 + plain.argmax(dim=0)
assert torch.equal(first_spike[fires], (1 / level[fires]).ceil().long()), (
    "the first spike should come when (4) says"
)

# %% [markdown]
# ### A neuron that shuffles
#
# After a shuffle, a neuron with $n$ spikes has the chance $n / T$ of firing at *every* step. So the next
# layer's input is steady on average, which is the case that (3) handles well.
#
# The **two-phase probabilistic** (TPP) neuron gets there without a shuffle. In phase one it only
# listens, and gathers the charge $v_0 = \sum_t I_t$. In phase two it spends that. At each step, it
# spreads what it has left over the steps that remain:
#
# $$ \begin{gathered}
#    \Pr[s_t = 1] = \mathrm{clip}\Bigl(\frac{v_{t-1}}{\theta\,(T - t + 1)},\ 0,\ 1\Bigr), \cr
#    v_t = v_{t-1} - \theta s_t.
#    \end{gathered} \tag{5} $$
#
# Say that the charge is a whole number $n$ of thresholds. Then (5) is an urn with $T$ balls, $n$ of them
# spikes, drawn without replacement. Multiply the chances along any train of $n$ spikes. The denominators
# are $T, T - 1, \dots, 1$. The spikes give the numerators $n, \dots, 1$, and the silences
# $T - n, \dots, 1$:
#
# $$ \Pr[\text{train}] = \frac{n!\,(T - n)!}{T!} = 1 \Big/ \binom{T}{n}. \tag{6} $$
#
# Every arrangement is equally likely. The neuron *is* a shuffle, and so any first few steps of its
# train have the right rate on average.

# %%
patterns, chances = theory.law(charge=2, T=4)
for pattern, chance in zip(patterns[chances > 0], chances[chances > 0], strict=True):
    print(*pattern.astype(int), f"  has the probability {chance:.4f}")  # (6): 1/6
assert np.allclose(chances @ patterns, 2 / 4), (
    "every step should have the same chance of a spike"
)

# %% [markdown]
# ### Between the whole numbers
#
# A real charge $c = v_0 / \theta$ is seldom whole. Let it lie between 0 and $T$. The neuron cannot fire once its charge is spent, and
# must fire while it has a spike for every step left. So its count is one of the two whole numbers next
# to $c$. But the clipping biases the choice. For $0 \le c < 1$, it gets a new try at each step:
#
# $$ \begin{aligned}
#    \Pr[\text{a spike}] &= 1 - \prod_{k=1}^{T} \Bigl(1 - \frac{c}{k}\Bigr) \cr
#    &\approx c\,\Bigl(1 + \frac12 + \dots + \frac1T\Bigr) \cr
#    &\quad \text{for small } c.
#    \end{aligned} \tag{7} $$
#
# At $T = 4$, a faint input fires about twice as often as it should.

# %%
for c in (0.01, 0.5):
    mean = theory.mean_count(c, T=4)
    assert np.isclose(mean, 1 - np.prod(1 - c / np.arange(1, 5))), (
        "the chance of a spike should be as (7) says"
    )
    print(f"A charge of {c} gives {mean:.3f} spikes on average")

# %% [markdown]
# Move $T$, the method's one setting. The bumps stay about as high, but each spike is worth less.

# %%
chapter.show_slider(figures.bias, [1, 2, 3, 4, 6, 8], "Steps, T", start=4)

# %% [markdown]
# So a layer's rates are within $\theta / T$ of the clipped ReLU, and exact when the charge is whole. The next layer adds
# up those errors with its weights $W$. Write $\|W\|_\infty$ for the largest sum of the sizes in a row. Then the input $\tilde X$ that
# the next layer gets, averaged over the steps, is near the input $X$ that it should have got:
#
# $$ \|X - \tilde X\|_\infty \le \|W\|_\infty\, \frac{\theta}{T}. \tag{8} $$
#
# That is the paper's **Theorem 1**, parts (c) and (d). It holds in whatever order the currents came. The ordinary neuron has
# no such bound, as the neuron in debt showed.

# %%
T, W = 8, torch.randn(3, 5, generator=generator)
currents = torch.randn(T, 10_000, 3, generator=generator)
wanted, limit = currents.mean(dim=0).clamp(0, 1) @ W, W.abs().sum(dim=0).max() / T
two_phases, ordinary = (
    (spikes.mean(dim=0) @ W - wanted).abs().max()
    for spikes in (
        method.two_phase(currents, generator),
        baselines.integrate_and_fire(currents),
    )
)
assert two_phases <= limit < ordinary, "(8) should hold for TPP, and not for (1)"

# %% [markdown]
# ## The method
#
# Here are the ordinary neuron (1), the shuffle, and the two-phase neuron (5).

# %%
chapter.show_source(
    baselines.integrate_and_fire, method.shuffle, method.firing_chance, method.two_phase
)

# %% [markdown]
# `convert` does the rest. It traces the network, folds each batch normalisation into the weights before
# it, and sets each layer's threshold from a few training images. On our digits, TPP at four steps beats RTS too:

# %%
two_phase = convert(model, calibration, neuron="tpp", steps=4)
assert source.accuracy(two_phase(x), y) > after[4], (
    "TPP should beat the ordinary neuron at 4 steps"
)

# %% [markdown]
# ## The reproduction
#
# The paper takes existing ways to convert, and shuffles their spikes or puts TPP in the place of their neurons. We do that
# on CIFAR-10, with a VGG-16 at a quarter of its width. The first two rows are the headline's.
#
# | Baseline | A layer's threshold | Neuron |
# |---|---|---|
# | QCFS (quantise, clip, floor, shift) | Learned, by training with the staircase (3) for a ReLU | Starts half full |
# | SNNC (calibration) | The one whose $T$ levels fit the activations best. Each channel's bias is then moved to restore its mean | Gets the half in instalments |
# | SNNC's thresholds alone | The same, with the biases left alone | The same |
# | RTS | The 99.9th percentile of its activations | The same |

# %%
from icml25.papers.tpp_snn.study import STUDY

run, record = chapter.open_study(
    STUDY, profile, store, seeds, settings, device, workers, scheduler
)
chapter.show_verdicts(run, record)

# %% [markdown]
# ### Is the misalignment there?
#
# These are the times of the spikes in the network that SNNC converted.

# %%
chapter.show(figures.timing(run.results))

# %% tags=["remove-input"]
from icml25.harness.chapter import claim, measured, say
from icml25.papers.tpp_snn.experiments import HALF, PLAIN, QCFS, ROUNDED, SNNC, TPP
from icml25.papers.tpp_snn.study import gain, right

recorded = record.results
tp3, tp5, tp6, tp7, tp8 = (claim(record, f"TP{i}") for i in (3, 5, 6, 7, 8))
early_share = {
    form: figures.step_shares(recorded, form, 8)[-1, :2].sum() for form in (PLAIN, TPP)
}
say(f"""
    In the recorded full study, with eight steps, the last layer fires {early_share[PLAIN]:.0%} of its spikes in
    the first quarter of the time. With TPP, that is {early_share[TPP]:.0%}.
""")

# %% [markdown]
# ### Shuffling and TPP on CIFAR-10 (TP6)
#
# The table has the accuracy in percent, on all 10,000 test images. We have not seen the paper's table, so only the order
# can be compared. The bars of the figure are 95% intervals over the images.

# %%
chapter.show_table(figures.headline_table(run.results), digits=1)
chapter.show(figures.gains(run.results))

# %% tags=["remove-input"]
gains = [c for c in tp6["conditions"] if not c["control"]]
met = sum(c["verdict"] == "supported" for c in gains)
say(f"""
    In the recorded full study, {met} of the {len(gains)} gains have their whole interval above zero. The headline, TP6, asks for all of
    them, and is **{tp6["verdict"]}**. As a control, the source networks are right on {right(recorded, QCFS).mean():.1f}% and
    {right(recorded, SNNC).mean():.1f}% of the images.

    The claim does not rank the two remedies. A reviewer of an earlier version read its tables as putting the shuffle ahead of TPP on SNNC,
    at four and eight steps. Here, TPP's accuracy less the shuffle's is {gain(recorded, SNNC, TPP, 4, over="Shuffled"):+.1f} and {gain(recorded, SNNC, TPP, 8, over="Shuffled"):+.1f} points.
""")

# %% [markdown]
# The next figure adds two weaker baselines, and other numbers of steps, on 400 of the images. "Rounded" is our own neuron,
# which we come to below.

# %%
chapter.show(figures.survey(run.results))

# %% tags=["remove-input"]
say(f"""
    In the recorded full study, at 32 steps, TPP's accuracy less the source network's is
    {measured(tp8["conditions"][0], "+.1f")} points on QCFS, and {measured(tp8["conditions"][1], "+.1f")} on SNNC. We asked that it lose under
    one, and TP8 is **{tp8["verdict"]}**.

    One detail of our reconstruction matters greatly. With half a threshold added to its sum, TPP at four steps gets only
    {figures.curve(recorded, QCFS, HALF)[:, 1].mean():.0f}% on QCFS. That half centres a neuron which rounds down, but
    TPP already rounds at random. By (7), a neuron with no input at all then fires
    {theory.mean_count(0.5, 4):.0%} of the time.
""")

# %% [markdown]
# ### The theorem (TP7, TP3)

# %% tags=["remove-input"]
say(f"""
    In the recorded full study, no train that the neuron can fire is a whole spike off. The largest error that we met at the next layer is
    {tp7["estimate"]:.0%} of the bound (8), so TP7 is **{tp7["verdict"]}**. And (6) holds for all
    {recorded.one("enumeration").metrics["cases"]} pairs of a train and a whole charge up to six steps, so TP3 is **{tp3["verdict"]}**.
""")

# %% [markdown]
# ## What differs from the paper
#
# - **We did not see the paper's text or tables.** We read its abstract, the public reviews of an earlier version, a third
#   party's restatement of Theorem 1, and another's neuron. We check parts (c) and (d) of the theorem, and not (a) and (b), which are
#   about the expected count of spikes along the way. The numbers of the equations are ours.
# - **The network is narrow, and trains briefly.** It has 16 to 128 channels, where VGG-16 has 64 to 512, and one linear layer at
#   the end. It takes 20 epochs of SGD with crops and flips, once for each kind of activation. A narrow layer averages away less of a
#   random neuron's noise. The `large` profile has the full width and 300 epochs, and has not been run.
# - **The shuffle is our guess:** one order for a whole layer, drawn anew for each image. Every image
#   also gets its own draws from TPP, so the accuracies average over the neuron's randomness.
# - **The baselines' neurons, SNNC's search and biases, and QCFS's activation match their authors' code,** and the plain neuron
#   matches `snntorch`. SNNC is its authors' light form, which leaves the first charges and the weights alone. We calibrate it for the neuron
#   in use, on 128 training images; we do not know how the paper does. QCFS has four levels, and its thresholds start at 3. Our RTS takes
#   percentile thresholds from a plain ReLU network.
# - **The paper may charge TPP some extra steps.** A review says that the earlier version's tables do. We could not see how many, so we compare at equal $T$, and count the wait below.
# - **We leave out** CIFAR-100, ImageNet, the event cameras and the residual networks. Nothing here runs on spiking hardware, and we measure no
#   energy.
#
# ## One step beyond
#
# These questions are ours, and their answers are not evidence about the paper.
#
# ### The cost in spikes (TP5)
#
# The table has TPP's spikes, divided by those of each baseline's own neuron.

# %%
chapter.show_table(figures.spike_table(run.results), digits=2)

# %% tags=["remove-input"]
two, four, eight, *_ = tp5["conditions"]
say(f"""
    In the recorded full study, TPP fires {measured(two)} times as many spikes as RTS at two steps, {measured(four)} times at
    four, and {measured(eight)} at eight. We asked for under 1.1, so TP5 is **{tp5["verdict"]}**. Only against RTS is there
    such an excess. Its thresholds do not shrink with the steps, so at two steps most charges are small, and by (7) TPP fires too often on those.
""")

# %% [markdown]
# ### The cost in time
#
# Is $T$ a fair measure of time? In an ordinary network, all layers work at once, and the answer is ready
# after $T$ steps. But a two-phase layer must hear all $T$ steps of the layer before it, and only then
# can it start. So must a shuffle. With $D$ layers of neurons, the wait for an answer is
#
# $$ \text{latency} = (D + 1)\, T. \tag{9} $$
#
# A stream of images can overlap, so the network still gives one answer every $T$ steps.

# %%
chapter.show(figures.equal_latency(run.results))

# %% [markdown]
# ### Is the chance needed?
#
# A two-phase neuron adds its input up, so it cannot tell in which order that came. In a network made of them, the random
# timing that (6) describes reaches nobody. Only the counts get through. So why draw at all? Our **rounded** neuron also
# waits, and then fires the nearest whole number of spikes.


# %% tags=["remove-input"]
def lead(baseline, T):
    return format(gain(recorded, baseline, ROUNDED, T, over=TPP), "+.1f")


say(f"""
    In the recorded full study, rounding's accuracy less TPP's on QCFS is {lead(QCFS, 4)} points at four steps, and
    {lead(QCFS, 8)} at eight. On SNNC it is {lead(SNNC, 4)} and {lead(SNNC, 8)}. So here the gain comes
    from waiting for the whole sum, and needs no chance.
""")

# %% [markdown]
# ## Use it on your data
#
# `convert` takes a trained PyTorch model and some of its training inputs, and returns a spiking copy.
# It follows your `forward`, so residual connections and max pooling need no special care. It holds out
# half of those inputs, and doubles the steps until 95% of them get your model's answer.

# %%
from torch import nn


class Residual(nn.Module):
    def __init__(self):
        super().__init__()
        self.stem = nn.Sequential(nn.Conv2d(1, 8, 3), nn.BatchNorm2d(8), nn.ReLU())
        self.branch = nn.Sequential(nn.Conv2d(8, 8, 3, padding=1), nn.BatchNorm2d(8))
        self.head = nn.Sequential(nn.MaxPool2d(2), nn.Flatten(), nn.Linear(72, 10))

    def forward(self, x):
        x = self.stem(x)
        return self.head(torch.relu(x + self.branch(x)))


torch.manual_seed(0)
mine = source.fit(Residual(), x_train, y_train, steps=100, seed=0)

spiking = convert(mine, calibration)
activity = spiking.run(x)  # spiking(x) gives the output alone
assert source.accuracy(activity.output, y) > source.accuracy(mine(x), y) - 3, (
    "conversion should cost under 3 points"
)
print(f"{spiking.agreement:.0%} of held-out answers agree at {spiking.steps} steps")
print("Layers:", list(activity.spikes.index), " Latency:", spiking.latency)

# %% [markdown]
# `activity.spikes` has the mean number of spikes for each layer and step. To fix the number of steps
# yourself, give `steps`. A layer that has no counterpart in rates is refused by name:

# %%
import textwrap

from icml25 import InputError

mine.stem[2] = nn.GELU()
try:
    convert(mine, calibration)
except InputError as error:
    print(textwrap.fill(str(error), 80))

# %% [markdown]
# ## Exercises
#
# **1. Nothing left to lose.** QCFS trains a network with the staircase (3) of four levels. Convert one
# with rounded neurons and four steps. How far are its outputs from the source network's?

# %% jupyter={"outputs_hidden": true, "source_hidden": true} tags=["hide-cell"]
stairs = source.fit(source.build(True, seed=0), x_train, y_train, 20, seed=0).double()
exact = convert(stairs, calibration, "rounded", steps=4)
print("The same outputs:", torch.allclose(exact(x), stairs(x.double())))
chapter.say("""
    A network of rounded neurons is a quantised network that sends each number as a
    count. It has no error of timing at all.
""")

# %% [markdown]
# **2. Remove the bias.** Round the charge at random to a neighbouring whole number, so that its mean is
# right, before the second phase. What is the mean count for a charge of 0.2?

# %% jupyter={"outputs_hidden": true, "source_hidden": true} tags=["hide-cell"]
charge = torch.full((1_000_000,), 0.2)
whole = (charge + torch.rand(len(charge), generator=generator)).floor()
for name, c in {"As it is": charge, "Rounded at random": whole}.items():
    spikes = method.two_phase((c / 4).expand(4, -1), generator)
    print(f"{name}: {spikes.sum(dim=0).mean():.1f} spikes")
chapter.say("""
    By (6), a whole charge is spent exactly. So the count is now unbiased.
""")

# %% [markdown]
# **3. Shuffle by hand.** Take the neuron with the inputs $+1$ and $-1$, and try all 24 orders of its four
# steps. How many spikes does it fire on average? What would TPP do?

# %% jupyter={"outputs_hidden": true, "source_hidden": true} tags=["hide-cell"]
from itertools import permutations

orders = torch.tensor(list(permutations((early - late).tolist()))).T  # [step, order]
print(f"Shuffled: {baselines.integrate_and_fire(orders).sum(dim=0).mean():.2f} spikes")
print(f"TPP: {method.two_phase(orders, generator).sum(dim=0).mean():.2f} spikes")
chapter.say("""
    A shuffle makes the worst order rare, but does not rule it out. TPP sees the sum,
    which is zero, and is always right.
""")
