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
# # LipsNet++: a policy with a steady hand
#
# Xujie Song, Liangfa Chen, Tong Liu, Wenxuan Wang, Yinuo Wang, Shentao Qin, Yinsong Ma, Jingliang Duan and
# Shengbo Eben Li.
# [*LipsNet++: Unifying Filter and Controller into a Policy Network*](https://proceedings.mlr.press/v267/song25a.html).
# ICML 2025, PMLR 267, pages 56204–56241.
#
# A learned policy can steer a car along its lane while it saws at the wheel many times a second. The reward
# hardly notices, but the gears do. Control engineers have long had a remedy in two parts: filter the
# sensors, and keep the gain low. **LipsNet++** builds both into the policy network. Its first layer is a
# filter that learns which frequencies to keep. Its second is an ordinary network whose slope is penalised.
#
# You need gradients, matrix norms and the idea of a Fourier transform. In the picture, two trained actors
# swing up a pole through noisy sensors. One is a plain multilayer perceptron, or MLP.

# %% [markdown] tags=["install", "remove-cell"]
# *To run this notebook, install `icml25`, which is not on PyPI. The book's page "Get the code" has the command. On
# Colab, run `%pip install "icml25[models,notebooks] @ git+URL"` with the address of this notebook's repository as URL,
# and restart the session.*

# %% tags=["parameters", "remove-cell"]
profile = "full"  # or "quick"
store = None  # a folder of trials; None opens the recorded study
seeds = None  # how many seeds
settings = {}  # such as {"td3_steps": 40_000}
device = "auto"
workers = None
scheduler = None

# %%
import numpy as np
import torch

from icml25.harness import chapter, records
from icml25.papers.lipsnet import actors, denoising, figures, integrator, method
from icml25.papers.lipsnet.data import Integrator, roll_out
from icml25.papers.lipsnet.study import STUDY

torch.set_num_threads(1)  # these networks are too small to share out
torch.manual_seed(0)
chapter.show(figures.swing(records.load_record(STUDY).results))

# %% tags=["remove-input"]
chapter.show_headline("lipsnet")

# %% [markdown]
# ## The problem
#
# The paper's simplest task is the **double integrator**: bring a particle to rest at zero. The state is its
# position $x$ and velocity $v$, the action $a$ is its acceleration, and each step earns
# $-2x^2 - v^2 - a^2$. Nothing in that reward minds a force that changes quickly. So beside the return, the
# paper measures the **action fluctuation**, the mean size of the change from one step to the next:
#
# $$ \xi = \operatorname{mean}_t\, \| a_t - a_{t-1} \|. \tag{1} $$
#
# Here we know the best policy: the linear-quadratic regulator, **LQR**. A perfectly trained network would
# be just that. Let us give it sensors that are off by up to 0.2.


# %%
def play(policy, sigma):
    return roll_out(Integrator(), policy, N=8, seeds=[0], episodes=20, sigma=sigma)


noisy, exact = play(integrator.lqr, 0.2), play(integrator.lqr, 0)
assert noisy.fluctuation > 20 * exact.fluctuation, "noise should make LQR shake"
title = "Even the best policy shakes when its sensors do"
chapter.show(figures.parked(title, {"With noise": noisy, "Without": exact}))

# %% [markdown]
# So is noise the cause? Only half of it. Here is one slow signal, with and without noise, through a steep
# controller and a gentle one.

# %%
rng = np.random.default_rng(0)
truth = 0.4 * np.sin(np.arange(120) / 15)
chapter.show(figures.causes(truth + rng.normal(0, 0.12, 120), truth))

# %% [markdown]
# A warning before we go on. A policy that does nothing has $\xi = 0$. So smoothness means nothing alone, and
# we shall always show it beside the return.
#
# ## The theory
#
# The two causes are the paper's Section 3.1, and the slope is its Theorem 3.2. The account of what the
# filter should learn is ours.
#
# ### Two causes
#
# The policy $f$ sees $o_t = s_t + n_t$, the state plus noise. Its **Lipschitz constant** $K$ is the least
# number such that $\|f(x) - f(y)\| \le K \|x - y\|$ for all $x$ and $y$. By the triangle inequality,
#
# $$ \begin{aligned} \| a_t - a_{t-1} \| &\le K\, \| o_t - o_{t-1} \| \cr
#    &\le K\, \bigl( \| s_t - s_{t-1} \| + \| n_t - n_{t-1} \| \bigr). \end{aligned} \tag{2} $$
#
# The state must move, or the task would not get done. That leaves two things to shrink: $K$, and the noise.
#
# ### The slope
#
# Near a point $x$, the policy is almost linear, with the Jacobian matrix $J(x)$. The most that a matrix can
# stretch a vector is its largest singular value, $\sigma_1$. **Theorem 3.2** says that the **local**
# constant, over a ball of radius $\rho$ around $x$, tends to $\sigma_1(J(x))$ as the ball shrinks. Singular values are costly to find at every step. But the sum of their squares is
# just the sum of the squared entries, which is the square of the **Frobenius norm**:
#
# $$ \sigma_1(J) \;\le\; \|J\|_F \;\le\; \sqrt{r}\; \sigma_1(J). \tag{3} $$
#
# Here $r$ is the rank, at most the number of actions. So pressing down on $\|J\|_F$ presses on the local
# constant, and with one action the two are equal. We check (2) on LQR's episodes, and the theorem and (3)
# on a random network with two actions.


# %%
def change(x):
    return np.linalg.norm(np.diff(x, axis=2), axis=-1)


K = np.linalg.norm(integrator.regulator())
bound = K * (change(noisy.truths) + change(noisy.seen - noisy.truths))
assert (change(noisy.actions) <= bound).all(), "(2) should hold at every step"

f, x = method.mlp((2, 32, 2), "tanh").double(), torch.randn(1000, 2).double()
sigma_1 = torch.linalg.svdvals(method.jacobian(f, x))[:, 0]
ratio = method.jacobian_norm(f, x) / sigma_1
assert ratio.min() >= 1 and ratio.max() <= 2**0.5, "(3) should hold, with r = 2"

gaps = []
for rho in (1, 0.1, 0.01):
    u, v = x[0] + rho * (torch.rand(2, 20_000, 2).double() - 0.5)
    local = ((f(u) - f(v)).norm(dim=1) / (u - v).norm(dim=1)).max()
    gaps.append(abs(local / sigma_1[0] - 1).item())
assert gaps[0] > gaps[1] > gaps[2] < 0.01, "the local constant should tend to σ₁"

# %% [markdown]
# A penalty acts only on the states that training visits, and only on average. It is no guarantee on $K$. In
# return, the policy may stay steep in the few places where the task needs that.
#
# ### The filter
#
# Stack the last $N$ observations, each of $D$ numbers, into a **window** $X$. The newest is row 0. A real state
# changes slowly, while noise is fresh at every step, so the two live at different frequencies. Take the
# Fourier transform $\mathcal{F}$ over both axes, multiply each entry by a learned complex number, and go back:
#
# $$ \tilde X = \mathcal{F}^{-1}\bigl( H \odot \mathcal{F} X \bigr). \tag{4} $$
#
# $H$ starts near 1, so at first nothing is filtered. The controller reads only row 0 of $\tilde X$. A product of
# spectra is a circular convolution, so that row is a weighted sum of the window. With $h$ the inverse
# transform of $H$, and indices that wrap around,
#
# $$ \tilde X_{0, j} = \sum_{k=0}^{N-1} \sum_{i=0}^{D-1} h_{-k,\; j - i}\; X_{k, i}. \tag{5} $$
#
# The weights are called **taps**. Notice that they depend on the features only through $j - i$. Every feature
# gets *the same* filter on its own past. Exercise 3 shows what that costs.

# %%
filter = method.FourierFilter(N=8, D=3)
filter.H.data = torch.randn(8, 2, 2)  # any H will do
X = torch.randn(8, 3)
h = np.fft.irfft2(torch.view_as_complex(filter.H.data).numpy(), (8, 3))
pairs = [(k, i) for k in range(8) for i in range(3)]
by_taps = [sum(h[-k, j - i] * X[k, i].item() for k, i in pairs) for j in range(3)]
assert np.allclose(by_taps, filter(X)[0].detach(), atol=1e-5), "(5) should hold"

# %% [markdown]
# ### What should H be?
#
# Look at one frequency, where the signal $S$ has the power $P$, and independent noise has the power $\sigma^2$.
# Multiplying by $H$ loses some signal, and lets some noise through. Add a penalty $\lambda |H|^2$:
#
# $$ \begin{aligned} &\mathbb{E}\, | H (S + n) - S |^2 + \lambda |H|^2 \cr
#    &\quad = |1 - H|^2 P + |H|^2 (\sigma^2 + \lambda). \end{aligned} \tag{6} $$
#
# This is a parabola in $H$, whose lowest point is
#
# $$ H^* = \frac{P}{P + \sigma^2 + \lambda}. \tag{7} $$
#
# With $\lambda = 0$ it is the **Wiener filter**: keep a frequency in proportion to the signal's share of it.
# The penalty acts like extra noise, as in ridge regression. It hardly touches a strong frequency, and shuts a
# weak one. That is how the paper can train with no noise at all: set $\sigma = 0$, and $\lambda$ takes its place.

# %%
signal, noise = rng.normal(0, 2, 200_000), rng.normal(0, 1, 200_000)
tried = np.linspace(0, 1, 101)
for lam in (0, 3):
    costs = [np.mean((H * (signal + noise) - signal) ** 2) + lam * H**2 for H in tried]
    lowest = tried[np.argmin(costs)]
    assert abs(lowest - 4 / (4 + 1 + lam)) < 0.011, "the lowest cost should be at (7)"

# %% [markdown]
# Equation (7) is for cleaning the whole window. We want only its newest row, which has no future to lean on.
# The best taps for that come from a plain least-squares fit. Can gradient descent on $H$ find them? We try it on
# three slow signals of the same kind.

# %%
examples = denoising.alike(5000, noise=0.7, seed=0)
best, learned = denoising.best_taps(*examples), denoising.learned_taps(examples)
excess = denoising.error(learned, *examples) / denoising.error(best, *examples)
assert excess < 1.02, "the filter should come within 2% of the least error"
chapter.show(figures.taps(best, learned))

# %% [markdown]
# ## The method
#
# In control, nobody gives us the clean state. The filter learns from the actor's own loss, whatever the
# algorithm, with two terms added:
#
# $$ \begin{aligned} L = L_{\text{actor}} &+ \lambda_h \textstyle\sum |H|^2 \cr
#    &+ \lambda_k\, \operatorname{mean}\, \bigl\| J(\tilde X_0) \bigr\|_F. \end{aligned} \tag{8} $$
#
# The first shuts every frequency that does not earn its keep. The second flattens the controller. They need
# each other: with only the first, $H$ could shrink while the controller grows to make up for it (exercise 1).
#
# The comments in the code give the paper's equation numbers.

# %%
chapter.show_source(method.FourierFilter, method.LipsNetPlusPlus, method.jacobian)

# %% [markdown]
# Reinforcement learning takes too long for a live cell, so we let the actor copy LQR instead, which is
# **behaviour cloning**. As in the paper, it never meets noise until the test. Move the slider to see what
# $\lambda_h$ buys, and what it costs.

# %%
starts = Integrator(random_starts=True)
lessons = roll_out(starts, integrator.lqr, N=8, seeds=[1], episodes=100, sigma=0)
states = np.pad(lessons.truths[0, :, :60], [(0, 0), (7, 0), (0, 0)])
shown = torch.tensor(states).float().unfold(1, 8, 1).mT.flip(2).flatten(0, 1)
copied = torch.tensor(lessons.actions[0, :, :60]).float().flatten(0, 1)


def clone(lambda_h):
    torch.manual_seed(0)
    filter, controller = method.FourierFilter(N=8, D=2), method.mlp((2, 64, 64, 1))
    actor = method.LipsNetPlusPlus(filter, controller, lambda_h, 0.01, bound=5)
    optimiser = torch.optim.Adam(actor.parameters(), 0.01)
    schedule = torch.optim.lr_scheduler.LinearLR(optimiser, 1, 0, total_iters=400)
    for rows in torch.randint(len(shown), (400, 128)):
        loss = (actor(shown[rows]) - copied[rows]).square().mean()
        optimiser.zero_grad()
        (loss + actor.penalty(shown[rows])).backward()
        optimiser.step()
        schedule.step()
    return actor


def tested(lambda_h):
    act = actors.as_policy(clone(lambda_h))
    met = {"LQR": noisy, "LipsNet++": play(lambda windows: act(windows[0])[None], 0.2)}
    return figures.parked(f"LipsNet++ copies LQR, with λₕ = {lambda_h:g}", met)


chapter.show_slider(tested, [0, 0.001, 0.01, 0.1, 1, 10], "Filter penalty, λₕ", 0.1)

# %% [markdown]
# ## The reproduction
#
# We rerun two of the paper's experiments, with its networks and penalties, on six seeds. In both, the actors train without
# noise, and are then tested with uniform noise on every sensor. On Cartpole, we hold each action for four steps of the simulator, and
# test each seed at its best **check**: a trial episode without noise, played now and then during training.
#
# | Task | Algorithm | Window | $\lambda_h$ | $\lambda_k$ |
# |---|---|---|---|---|
# | Cartpole swing-up, from the DeepMind Control Suite | **TD3**, an actor-critic method with two critics and **target networks** | 5 | 0.01 | 0.01 |
# | The double integrator | **INFADP**, which learns a value function and differentiates through the known dynamics | 8 | 1 | 0.01 |

# %%
run, record = chapter.open_study(
    STUDY, profile, store, seeds, settings, device, workers, scheduler
)
chapter.show_verdicts(run, record)

# %% [markdown]
# ### Cartpole (LN6)
#
# These are the paper's Tables 11 and 12. An episode lasts ten seconds, and can earn 1,000 at most. Brackets are
# 95% intervals over the seeds.

# %%
chapter.show_table(figures.cartpole_table(run.results))
chapter.show(figures.cartpole_seeds(run.results))

# %% tags=["remove-input"]
from icml25.harness.chapter import claim, measured, say
from icml25.papers.lipsnet.actors import AVERAGE, FILTER, LIPSNET, MLP, PENALTY
from icml25.papers.lipsnet.study import RIVALS, regulated

recorded = record.results
ln6, ln7, ln8, ln9, ln10 = (claim(record, f"LN{i}") for i in range(6, 11))
share, earned, solved = ln6["conditions"]
last = {
    name: recorded.by_seed("swing_up", "last return", name=name).mean()
    for name in (MLP, LIPSNET)
}
say(f"""
    In the recorded full study, LipsNet++ leaves {measured(share, ".0f")}% of the MLP's fluctuation under
    noise, where the paper reports {ln6["published_value"]:.0f}%. Its return is {measured(earned, ".0f")},
    against the published 825. LN6 is **{ln6["verdict"]}**. As a control, the MLP earns
    {measured(solved, ".0f")} without noise, where the paper reports 805.

    Each seed is tested at its best check. At the last step instead, the returns under noise are
    {last[MLP]:.0f} for the MLP and {last[LIPSNET]:.0f} for LipsNet++.
""")

# %% [markdown]
# The order is the paper's, and the size of the gain is not. Read that with its reach. Our actors get under a tenth of the
# million updates that the paper times, and the penalties may need longer than the return does. And we hold each action for four
# steps, so the state moves more between two rows of the window, which leaves a filter less to average. This run does not
# refute the paper's longer one.

# %% [markdown]
# ### The double integrator (LN7, LN8)
#
# Here the paper also compares five other remedies.
#
# | Baseline | What it does |
# |---|---|
# | CAPS | Penalises a change of action over one step, and under a random nudge |
# | L2C2 | The same, for a nudge as large as the last step of the state |
# | MLP-SN | Divides each layer by its largest singular value: **spectral normalisation** |
# | LipsNet-G, LipsNet-L | The authors' earlier network, which divides its output by its own slope. Its gain is one number, or a second network |
#
# These are its Tables 4 and 3. Bands in the figure span the seeds.

# %%
chapter.show_table(figures.integrator_table(run.results, "fluctuation"), 2)
chapter.show_table(figures.integrator_table(run.results, "return"), 1)
title = "As the noise grows, each remedy slows the rise in fluctuation"
chapter.show(figures.sweeps(run.results, [*RIVALS, LIPSNET], title))


# %% tags=["remove-input"]
def mean(name, metric="fluctuation"):
    return regulated(recorded, name, metric).mean()


ours, plain, gain, near = ln7["conditions"]
nearest = min(RIVALS, key=mean)
say(f"""
    In the recorded full study, at $\\sigma = 0.2$, the MLP fluctuates by {measured(plain)} and LipsNet++
    by {measured(ours, ".3f")}. The paper reports 0.34 and 0.03. LipsNet++'s return is higher by
    {measured(gain, ".1f")}, and LN7 is **{ln7["verdict"]}**. As a control, the MLP's cost without noise is
    {measured(near, ".3f")} times LQR's. The smoothest baseline is {nearest}, at {mean(nearest):.3f}, and LN8
    is **{ln8["verdict"]}**. So here too the order comes out, with a smaller margin than the paper's. The paper does not say how long it trains here, and our training may be far shorter.
""")

# %% [markdown]
# ### Does it need both layers? (LN9)
#
# The paper's Figure 15 switches off one penalty at a time. "Filter alone" keeps the one on the filter, and
# "Penalty alone" the one on the slope.

# %%
title = "LipsNet++, and each of its two penalties alone"
chapter.show(figures.sweeps(run.results, [MLP, PENALTY, FILTER, LIPSNET], title))

# %% tags=["remove-input"]
say(f"""
    In the recorded full study, at $\\sigma = 0.2$, the filter's penalty alone leaves a fluctuation of
    {mean(FILTER):.3f}, the slope's alone {mean(PENALTY):.3f}, and both {mean(LIPSNET):.3f}. LN9 is
    **{ln9["verdict"]}**.

    What did the filter learn? The columns of $H$ are the frequencies across the features: column 0 acts on
    their sum, and the others on their differences. Every entry began at 1.
""")

# %%
chapter.show(figures.learned_filter(run.results))

# %% [markdown]
# ## What differs from the paper
#
# We read the paper's full text. The authors' code holds only the network, and ours reproduces its outputs
# and gradients on test cases. The training loops are ours, from the paper's Tables 2, 8, 9 and 10.
#
# - **The filter's penalty is $\sum |H|^2$,** as in the code. The paper's Eq. (4) has its square root. The code
#   also takes the Frobenius norm of the Jacobian, where the text has the spectral norm; with one action the two
#   are equal. We return the penalty as a value, where the code applies it in a backward hook.
# - **On Cartpole, each action is held for four steps** of the simulator, or 0.04 s, and the fluctuation is from one
#   such action to the next. The paper mentions no such repeat, and the reason for ours is below.
# - **TD3 takes 75,000 of those steps,** where the paper's timings are for a million. The first 10,000 are random,
#   for its 25,000, and updates begin after them. We have six seeds for its ten. The critics read the newest
#   observation. We use the suite's dense reward, although the paper's Appendix K calls the reward sparse.
# - **Cartpole trains without noise.** The paper says so of its other two experiments, and not of this one.
# - **On Cartpole, each seed keeps its best check.** The paper does not say which weights it tests. Every 2,500
#   steps we check the return without noise, on an episode apart from the test's.
# - **INFADP takes 10,000 iterations.** The paper gives no number, and the example for this task in the authors'
#   library, GOPS, takes 350,000. With the paper's ReLU critic and constant rates, our MLP was still far from LQR on
#   pilot seeds. So for every actor, the critic has that example's GELU, its output is multiplied by 10, and both
#   rates fall to zero over the second half. Eight particles each take one step an iteration.
# - **The integrator's test is our reading.** The paper does not give its start. We test for 15 s from $(1, 0)$, in
#   steps of 0.05 s. So returns can be compared with the paper's only in order.
# - **The baselines are our own implementations,** and the paper gives no strengths for them. Each tries five, and
#   keeps the one with the best return at $\sigma = 0.2$ on a seed that is not judged. LipsNet++ gets no tuning.
#   Our L2C2 smooths only the actor, and our LipsNet-G and LipsNet-L use tanh layers.
# - **We leave out** Reacher, Cheetah, Walker, the two older LipsNets on Cartpole, and the real vehicles.
#
# ### Changed after seeing results
#
# We first ran TD3 with no repeat, and with Table 8's 25,000 random steps, on the judged seeds. Its control failed, and
# we stopped it. After 166,000 steps, four of the six MLPs still earned under 150. After 113,000, every filter had
# shrunk to zero, and no LipsNet++ had lifted the pole. On pilot seeds, other starting weights and a later start of the
# updates did not save the filter. Our guess is that a push of 0.01 s changes the critic's value too little to outweigh
# $\lambda_h$. With a repeat of four, both actors learned on the pilot seeds, and we recorded that. No threshold changed.
# The authors' training code is not released, so we cannot say whether they repeat actions, or whether a million steps
# would have been enough without.
#
# ## One step beyond
#
# ### Would a simpler filter do? (LN10)
#
# The paper likens its two layers to a filter and a controller. On the double integrator we can build the
# classical pair: a **Kalman filter**, then LQR. It is told the dynamics and the size of the noise. No linear controller has a lower
# expected cost over the training's starts, and charging it more for force
# traces a curve of still smoother controllers. We also try the simplest filter of all, a moving average in
# front of an MLP, with its length tuned like the baselines' strengths.

# %%
chapter.show(figures.against_kalman(run.results))

# %% tags=["remove-input"]
kalman = recorded.select("classical").stack("kalman").mean(axis=0)[0]
length = recorded.one("tuning", name=AVERAGE).metrics["strength"]
say(f"""
    In the recorded full study, the classical pair has a return of {kalman[0]:.1f} and a fluctuation of
    {kalman[1]:.3f}. LipsNet++ has {mean(LIPSNET, "return"):.1f} and {mean(LIPSNET):.3f}, with no knowledge of
    the noise. An average of {length} observations has {mean(AVERAGE, "return"):.1f} and {mean(AVERAGE):.3f},
    so LN10 is **{ln10["verdict"]}**.
""")

# %% [markdown]
# ## Use it on your data
#
# `History` makes a Gymnasium environment give windows, newest row first. `LipsNet` is a PyTorch module from
# windows to actions between −1 and 1. Use it as the actor in your own loop, and add `penalty()` to its loss.
# Here the loss just imitates a script.

# %%
import gymnasium as gym

from icml25.papers.lipsnet import History, LipsNet

env = History(gym.make("Pendulum-v1"), window=8)
windows = [env.reset(seed=0)[0]] + [env.step([0.0])[0] for _ in range(199)]
windows = torch.tensor(np.array(windows))
wanted = torch.tanh(-windows[:, 0, 2:] / 4)  # brake

torch.manual_seed(0)
actor = LipsNet(obs_dim=3, action_dim=1, window=8, lambda_h=1e-4, lambda_k=1e-3)
optimiser = torch.optim.Adam(actor.parameters(), 0.01)
for _ in range(200):
    loss = (actor(windows) - wanted).square().mean()
    optimiser.zero_grad()
    (loss + actor.penalty()).backward()
    optimiser.step()
assert loss < 0.01, "it should have learned to brake"

# %% [markdown]
# Raise the two weights together until the return starts to fall. Their right size depends on that of your
# loss. Unlike in the study, the slope is taken before the last tanh. A tanh is flat at its ends, so a
# penalty that includes it rewards actions that stick at a limit. `mix_features=False` gives each feature a filter of its own. Save the actor by its
# `state_dict`, or ship it with `torch.export`.
#
# ## Exercises
#
# **1. A free lunch?** Halve $H$, and double the controller's first weights. What happens to the actions, and to
# each term of (8)? What does that mean for the filter alone?

# %% jupyter={"outputs_hidden": true, "source_hidden": true} tags=["hide-cell"]
import copy

old, batch = clone(0.1), shown[:200]
new = copy.deepcopy(old)
new.filter.H.data /= 2
new.controller[0].weight.data *= 2
assert torch.allclose(old(batch), new(batch), atol=1e-5), (
    "the actions should not change"
)
factors = []
for weights in [(1.0, 0.0), (0.0, 1.0)]:
    old.lambda_h, old.lambda_k = new.lambda_h, new.lambda_k = weights
    factors.append((new.penalty(batch) / old.penalty(batch)).item())
say(rf"""
    The actions stay the same. The filter's term is multiplied by {factors[0]:.2f}, and the slope's by
    {factors[1]:.2f}. So with $\lambda_k = 0$, the penalty can be made as small as we like with no change of
    policy. The filter alone smooths only because training does not get that far.
""")

# %% [markdown]
# **2. The price of an average.** A moving average of $L$ steps divides the noise's standard deviation by
# $\sqrt{L}$. By how much does it divide the *fluctuation* of pure noise?

# %% jupyter={"outputs_hidden": true, "source_hidden": true} tags=["hide-cell"]
noise = rng.normal(size=200_000)
for L in (2, 4, 8):
    averaged = np.convolve(noise, np.ones(L) / L, "valid")
    gain = np.abs(np.diff(noise)).mean() / np.abs(np.diff(averaged)).mean()
    print(f"L = {L}: by {gain:.0f}, for a delay of {(L - 1) / 2} steps")
say("Two neighbouring averages differ by $(n_t - n_{t-L}) / L$, so the gain is $L$.")

# %% [markdown]
# **3. Two kinds of sensor.** Let one signal be slow and another be fast. Can the filter of (4)
# smooth the first and leave the second alone? Use (5), and then compare it with a filter over time only.

# %% jupyter={"outputs_hidden": true, "source_hidden": true} tags=["hide-cell"]
slow, fast = np.repeat(rng.normal(size=(4000, 1)), 8, 1), rng.normal(size=(4000, 8))
clean = np.stack([slow, fast], -1)
mixed = (clean + rng.normal(size=clean.shape) * [1, 0], clean[:, 0])
for name, features in {"Both axes": True, "Time only": False}.items():
    taps = denoising.learned_taps(mixed, features)
    print(
        f"{name}: the newest row has the weights {taps[0, 0]:.1f} and {taps[1, 1]:.1f}"
    )
say("By (5), the two features must share one set of taps, which suits neither.")
