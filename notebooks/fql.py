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
# # Flow Q-learning: copy the data, then improve in one step
#
# Seohong Park, Qiyang Li and Sergey Levine.
# [*Flow Q-Learning*](https://proceedings.mlr.press/v267/park25f.html).
# ICML 2025, PMLR 267, pages 48104–48127.
#
# You have logs of a robot, driven by several people with different habits. You want a policy that does
# better than any of them, and you may not touch the robot while it learns. This is **offline reinforcement
# learning**. The policy must stay near what the logs did, and prefer the best of it.
# **Flow Q-learning**, or FQL, gives these two jobs to two
# networks. A *flow* only copies the logs, with all their variety. A *one-step policy* copies the flow, and
# leans toward actions that a critic likes. One number, $\alpha$, says how firmly it is held back.
#
# You need expectations, gradients and the idea of a reward. We derive flow matching here. In the picture,
# the logs hold four kinds of action, and those on the left and the right pay best.

# %% [markdown] tags=["install", "remove-cell"]
# *To run this notebook, install `icml25`, which is not on PyPI. The book's page "Get the code" has the command. On
# Colab, run `%pip install "icml25[models,notebooks] @ git+URL"` with the address of this notebook's repository as URL,
# and restart the session.*

# %% tags=["parameters", "remove-cell"]
profile = "full"  # or "quick"
store = None  # a folder of trials; None opens the recorded study
seeds = None  # how many seeds
settings = {}  # such as {"steps": 20000}
device = "auto"
workers = None
scheduler = None

# %%
import numpy as np
import torch

from icml25.harness import chapter
from icml25.nn.seeding import seeded
from icml25.papers import load_study
from icml25.papers.fql import bandit, baselines, figures, maze, method
from icml25.papers.fql.lessons import fitted

torch.set_num_threads(1)  # these networks are too small to share out
STUDY = load_study("fql")

alphas, logs = [100, 3, 1, 0.1], bandit.data(2000, seed=0)
live = fitted(method.FlowQ, alphas, seeds=[0] * 4, data=logs, steps=800)
with seeded(1):
    outputs, cloned = np.stack([bandit.coupled(agent, 400) for agent in live], 1)
chapter.show(figures.clouds(outputs.clip(-1, 1), alphas))

# %% tags=["remove-input"]
chapter.show_headline("fql")

# %% [markdown]
# ## The problem
#
# The task in the picture is a **bandit**: it has one state and lasts one step. Make it simpler still. There is a pillar
# ahead, and half of the drivers pass it on the left, and half on the right. Fitting a policy to their actions
# is **behaviour cloning**, or BC (Pomerleau, 1988). The usual policy is a normal law.

# %%
pillar = bandit.data(500, seed=0, modes=2)
(normal,) = fitted(baselines.GaussianBC, [0], [0], pillar, steps=300)
(sampler,) = fitted(baselines.FlowBC, [0], [0], pillar, steps=1000)
with seeded(1), torch.no_grad():
    gaussian, flow = (
        agent.act(torch.zeros(500, 1)).numpy() for agent in (normal, sampler)
    )
assert bandit.reward(gaussian, 2).mean() < 0.2, "the Gaussian should miss both hills"
assert bandit.reward(flow, 2).mean() > 0.7, "the flow should land on the hills"
chapter.show(figures.two_modes(pillar["actions"], gaussian, flow))

# %% [markdown]
# The Gaussian drives into the pillar. No amount of data helps, because the point with the least squared
# distance to a set of actions is their mean. We need a policy that can have several peaks, or **modes**.
# A flow can. The hard part, and the paper's subject, is to make a flow do better than its data.
#
# ## The theory
#
# Equations have the paper's numbers, apart from (4), which is ours.
#
# ### Why stay near the data?
#
# The logs are transitions $(s, a, r, s')$: a state, an action, a reward and the next state. A **critic**
# $Q(s, a)$ estimates the reward to come, if we take $a$ now and follow our policy $\pi$ afterwards. Each
# later step counts $\gamma < 1$ times as much as the one before. So $Q(s, a)$ should be $r$, plus $\gamma$
# times the value of the policy's next action $a'$. We fit that by regression, on the **Bellman error**:
#
# $$ L_Q = \mathbb{E} \bigl[ Q(s, a) - r - \gamma\, m\, \bar Q(s', a') \bigr]^2. \tag{1} $$
#
# The mask $m$ is 0 where the task ended, and 1 elsewhere. A time limit is not an end: the robot could have
# gone on. A critic that chased its own moving output would be unstable, so $\bar Q$ is a copy that follows it
# slowly. That is a **target network**, which the paper credits to Mnih and others (2013).
#
# Equation (1) lets value travel from one trip to any other that crosses it. So a policy can **stitch** a
# route that nobody drove. But it also asks about $a'$, which may be unlike anything in the logs. There the
# critic only guesses, and a policy that climbs $Q$ seeks out the guesses that are too high. Offline, no
# trial will correct them. So we add cloning to the policy's loss, with a weight $\alpha$:
#
# $$ L_\pi = \mathbb{E} \bigl[ -Q(s, a^\pi) - \alpha \log \pi(a \mid s) \bigr]. \tag{2} $$
#
# Here $a^\pi$ is the policy's action, and $a$ is the logged one. This is a **behaviour-regularised
# actor-critic** (Wu and others, 2019; Fujimoto and Gu, 2021). It usually has a Gaussian policy.
#
# ### From noise to actions
#
# Fix a state, and leave it out of the notation. A flow starts at standard normal noise $z$, and follows a
# velocity $v$ from the time 0 to 1:
#
# $$ \frac{dx}{dt} = v(x, t), \qquad x_0 = z. \tag{3} $$
#
# Call the end $F(z)$. We compute it by Euler's method, in $K = 10$ steps that each add $v / K$. Which velocity
# turns noise into the data? Draw an action $a$ from the data, and walk to it in a straight line:
#
# $$ x_t = (1 - t)\, z + t\, a. \tag{4} $$
#
# A crowd of such walkers is noise at $t = 0$ and data at $t = 1$. Each has the velocity $a - z$. But each knows
# its destination, and a policy does not. So ask a network to guess that velocity from the place and the time alone:
#
# $$ L_{\text{flow}} = \mathbb{E}\, \bigl\| v(x_t, t) - (a - z) \bigr\|^2. \tag{5} $$
#
# This is **flow matching** (Lipman and others, 2023). Under squared error the best guess is the mean velocity
# of the walkers that pass through $x$ at the time $t$. By (4), $a - z = (a - x_t) / (1 - t)$, so that mean is
#
# $$ v(x, t) = \frac{\mathbb{E}[\, a \mid x_t = x \,] - x}{1 - t}. $$
#
# Did we not just see that averaging is fatal? Here it is harmless. Take any smooth measurement $f$ of a walker's
# place. By the chain rule, $\mathbb{E} f(x_t)$ changes at the rate $\mathbb{E}[\nabla f(x_t) \cdot (a - z)]$.
# Conditioning on $x_t$ replaces $a - z$ by its mean:
#
# $$ \frac{d}{dt}\, \mathbb{E} f(x_t) = \mathbb{E}\bigl[ \nabla f(x_t) \cdot v(x_t, t) \bigr]. $$
#
# That is just how $\mathbb{E} f$ would change if every walker obeyed (3). So a second crowd, which starts as
# noise and follows $v$, has the same law as the first at all times. In particular, it ends as the data.
#
# To check this, let the data hold only three actions. Given $a$, the place $x_t$ is normal with the mean
# $t a$ and the standard deviation $1 - t$. So Bayes' rule gives the best $v$ exactly, with no network.

# %%
actions, shares = torch.tensor([-0.8, 0.1, 0.7]), torch.tensor([0.5, 0.2, 0.3])


def exact(s, x, t):
    belief = (shares.log() - ((x - t * actions) / (1 - t)) ** 2 / 2).softmax(-1)
    return ((belief * actions).sum(-1, keepdim=True) - x) / (1 - t)


z = torch.randn(20_000, 1, generator=torch.Generator().manual_seed(0))
ends = method.integrate(exact, None, z, steps=100)  # (3)
arrived = ((ends - actions).abs() < 0.01).float().mean(0)
assert torch.allclose(arrived, shares, atol=0.015), "each action should get its share"
print("Shares that arrive:", [round(share, 1) for share in arrived.tolist()])

# %% [markdown]
# Here is the velocity that a network learns on the bandit with four modes. At $t = 0$ a place says nothing
# about its destination, so every arrow points at the mean action.

# %%
(cloner,) = fitted(baselines.FlowBC, [0], [0], logs, steps=2500)
chapter.show(figures.field(cloner.flow))

# %% [markdown]
# ### Improve a copy, and leave the flow alone
#
# To make the flow prefer good actions, we could put it into (2), with (5) as the cloning term:
#
# $$ L_\pi = -\mathbb{E}\, Q\bigl(s, F(s, z)\bigr) + \alpha\, L_{\text{flow}}. \tag{6} $$
#
# But $F$ calls the network ten times in a row, and the gradient must go back through all ten. This
# **backpropagation through time** is slow, and can be unstable.
#
# FQL trains the flow by (5) alone. A second network $\mu(s, z)$ jumps from noise to an action in one step. It
# learns to copy the flow, which is called **distillation**:
#
# $$ L_{\text{distil}} = \mathbb{E}\, \| \mu(s, z) - F(s, z) \|^2. \tag{7} $$
#
# This is a squared error again, so why does $\mu$ not fall between the modes? Because both networks get
# **the same** $z$. Once $z$ is known, the flow's action is a single point, and there is nothing to average.
#
# ### What distillation measures
#
# Think of two policies as heaps of sand. Their squared **2-Wasserstein distance**, $W_2^2$, is the least
# mean squared move that turns one heap into the other, over all ways to pair the grains. Sharing $z$ is one
# such pairing. The best cannot cost more, so
#
# $$ \mathbb{E}_s\, W_2^2(\pi_\mu, \pi_F) \;\le\; L_{\text{distil}}. \tag{8} $$
#
# So (7) charges for how *far* actions move. A divergence such as Kullback and Leibler's would charge as
# much for a near miss as for a wild one. For finite samples the best pairing is an assignment problem,
# which we can solve exactly. For a plain shift, sharing $z$ is the best pairing, and the bound is tight.


# %%
def distillation_loss(ours, theirs):
    return np.mean(np.sum((ours - theirs) ** 2, axis=1))  # (7)


for ours, theirs in zip(outputs, cloned, strict=True):
    least = bandit.transport_cost(ours, theirs)
    assert least <= distillation_loss(ours, theirs) + 1e-12, (
        "(8) should hold at every α"
    )

shifted = cloned[0] + [0.1, 0.2]
loss, least = (
    distillation_loss(shifted, cloned[0]),
    bandit.transport_cost(shifted, cloned[0]),
)
print(f"For a shift: loss {loss:.3f}, transport cost {least:.3f}")

# %% [markdown]
# ## The method
#
# The one-step policy minimises (2), with distillation as its cloning term:
#
# $$ L_\mu = -\mathbb{E}\, Q\bigl(s, \mu(s, z)\bigr) + \alpha\, L_{\text{distil}}. \tag{9} $$
#
# One update takes a batch and lowers three losses together: (1) for two critics, (5) for the flow, and (9)
# for the one-step policy. Then the target network moves a little toward the critics, by **Polyak averaging**.
# The next action in (1) comes from the one-step policy, so the critics value the policy that we will use. At
# test time the flow is not needed. Like the authors' code, ours averages (5) and (7) over an action's $d$
# numbers where the equations sum, so its $\alpha$ is $d$ times that of (9).

# %%
chapter.show_source(method.flow_loss, method.integrate, method.FlowQ)

# %% [markdown]
# This is the code that trained the four policies of the first picture. Move the slider to see what $\alpha$ does.
# Each line joins the flow's action to the one-step policy's, for one $z$.


# %%
def draw(alpha):
    place = alphas.index(alpha)
    return figures.pulled(outputs[place], cloned[place], alpha)


chapter.show_slider(draw, sorted(alphas), "α", start=1)

# %% [markdown]
# Online fine-tuning needs no new idea. The policy acts, the transition joins the logs, and the same update
# goes on. Only the noise $z$ explores, which the paper names as a limit.
#
# ## The reproduction
#
# The paper's main benchmark is OGBench (Park and others, 2025). Our headline is one row of its Table 3: task 2 of
# **cube-single**. A simulated arm has 200 steps to bring a cube to a goal 15 cm away. It sees 28 numbers, and
# acts by 5. The reward is $-1$ until the cube is within 4 cm of the goal.
#
# The logs are a million transitions of *play*. A noisy script carries the cube from one random place to the next,
# and knows nothing of the goal. The study makes them with OGBench's own simulator and script, by its recipe.

# %%
run, record = chapter.open_study(
    STUDY, profile, store, seeds, settings, device, workers, scheduler
)
chapter.show_verdicts(run, record)

# %% [markdown]
# ### The cube (FQ6 and FQ7)
#
# We rerun two of FQL's rivals, with the paper's settings but for the width and the number of updates. **BC** is Gaussian behaviour cloning. **IQL**, or implicit
# Q-learning (Kostrikov and others, 2022), also clones with a Gaussian, but gives more weight to the actions that its
# critic prefers. A checkpoint plays 50 episodes. As in the paper, a seed's result is the mean over the
# checkpoints at 80, 90 and 100% of training. The ± is a standard deviation over seeds.

# %%
chapter.show_table(figures.table(run.results))

# %%
chapter.show(figures.cube(record.results))

# %%
chapter.show(figures.learning(run.results))

# %% tags=["remove-input"]
from icml25.harness.chapter import claim, measured, say

recorded = record.results
fq1, fq2, fq4, fq6, fq7, fq8 = (claim(record, f"FQ{i}") for i in (1, 2, 4, 6, 7, 8))
fql_success, iql_success, cloning = (measured(c, "z.1f") for c in fq6["conditions"])
say(f"""
    In the recorded full study, we measure a success of {fql_success}% for FQL, where the paper reports 97%.
    Brackets are 95% intervals. The claim asks that the whole interval lie within 7 points of that, and FQ6 is
    **{fq6["verdict"]}**. IQL has {iql_success}%, against its published 85%. FQL's success minus IQL's is
    {measured(fq7, "z.1f")} points, where the paper has 12, and FQ7 is **{fq7["verdict"]}**.

    Both controls hold. IQL has plainly learned, and the task needs more than copying: BC has {cloning}%, against the
    published 3%, where we ask for under 25%.

    These verdicts are for a tenth of the paper's updates and half of FQL's width, so a shortfall would not refute
    the paper. Deciding them needs more seeds or the `large` profile. On a CPU, our seeds would take about 8 core-hours.
""")

# %% [markdown]
# ### The bound and the cost of acting (FQ1 and FQ4)
#
# These run on the bandit of the first picture. The bound is the paper's, and the count of operations is a question of our own.

# %%
chapter.show(figures.bound(run.results))

# %% tags=["remove-input"]
counts = recorded.one("operations").metrics
say(f"""
    In the recorded full study, the right side of (8) is {measured(fq1, ".4f")} times the left at its closest, so
    FQ1 is **{fq1["verdict"]}**. This is a theorem, so it checks our code and says nothing of how well FQL learns.

    With our small networks, one action costs FQL {counts["FQL"]:,} operations in its matrix products. The flow needs
    {counts["Flow BC"]:,}. The paper's rival IFQL, which takes the best of 32 samples of a flow, needs {counts["IFQL"]:,}.
    With no $Q$ term, the one-step policy puts
    {measured(fq4["conditions"][1], ".1f")}% of its actions near the rarest of the four modes, where the data have
    25%. Some are stranded between modes, because a smooth network cannot jump. FQ4 is **{fq4["verdict"]}**.
""")

# %% [markdown]
# ## What differs from the paper
#
# We read the paper's full text and the authors' code. Our updates for FQL, IQL, IFQL and a second Gaussian rival, ReBRAC, reproduce that
# code's outputs on test cases. On the cube, the batch, the rates, the discount and each $\alpha$ are the paper's.
#
# | | The paper | Our `full` profile |
# |---|---|---|
# | Tasks | 73, some from pixels | One |
# | Data | OGBench's published file | As many transitions, made again by its recipe with OGBench 1.2 |
# | Updates | 1,000,000 | 100,000 |
# | Networks | Four layers of 512; of 256 for IQL | Four layers of 256 |
# | Seeds | 8 | 4, and 6 for BC |
#
# Our sizes are what fits in 8 core-hours, and no pilot has shown where success levels off.
# Training multiplies matrices in TF32 on a GPU, and in bfloat16 on a processor that has it. We do not rerun the
# paper's other rivals on the cube, or its online fine-tuning. One task cannot speak for the other 72. In the paper's Table 2, FQL
# is first in 7 of the 13 groups of tasks, and ReBRAC is ahead on OGBench's two ant mazes.
#
# The `large` profile has the paper's updates, widths and seeds. We have run it only at reduced steps. The cube
# needs MuJoCo: `pip install "icml25[mujoco]"`.
#
# ### Changed after seeing results
#
# BC first had four seeds, and its interval reached just past the control's 25%. We committed to two more, and to judging all six against the
# same bar, before we ran them. They ran on a CPU, which made the data set again.
#
# The maze below was first judged by speed alone. We added FQ8, on success, once we knew that FQL arrives. The
# control that cloning sometimes arrives gave way to one that IQL usually does.
#
# ## One step beyond
#
# The paper scores success, which asks only whether the task was done in time. What does that hide? In a small
# **maze** of our own, a point pays 1 for each step until it reaches the goal. The logs are 20,000 steps of short
# errands between random cells, so success needs stitching.

# %%
chapter.show(figures.trips(maze.errands(20_000, seed=0)))

# %% [markdown]
# Each agent has two layers of 64, and makes 6,000 updates. Its $\alpha$ was the fastest of five on a seed that is
# not judged. **ReBRAC** (Tarasov and others, 2023) is a form of (2), and the paper's closest Gaussian rival.

# %%
chapter.show(figures.routes(run.results))

# %%
chapter.show(figures.two_measures(run.results))


# %% tags=["remove-input"]
def mean(metric, name):
    return recorded.by_seed("stitching", metric, name=name).mean()


say(f"""
    In the recorded full study, stitching works. Cloning with a flow reaches the goal in {mean("success", "Flow BC"):.0f}% of
    episodes, and FQL in {mean("success", "FQL"):.0f}%, so FQ8 is **{fq8["verdict"]}**. IQL arrives in {mean("success", "IQL"):.0f}%, and ReBRAC
    in {mean("success", "ReBRAC"):.0f}%. But FQL dithers on the way. It takes {mean("length", "FQL"):.0f} steps, against IQL's {mean("length", "IQL"):.0f} and
    ReBRAC's {mean("length", "ReBRAC"):.0f}, so FQ2 is **{fq2["verdict"]}**.

    Why does the pillar not catch those Gaussians? They do not have to copy all the modes. The critic favours one,
    and from then on one peak is enough. In this maze a plain route is the best, and a flow's variety buys nothing.
    The maze, the measure and the tiny networks are ours, so this says nothing against the paper. It is a reason to
    measure what you care about, and to try a Gaussian too.
""")

# %% [markdown]
# ## Use it on your data
#
# `fit` takes a dictionary of arrays, or an `.npz` file, with a row for each transition. In these logs a
# heater was set to 12 or 18 at random. The higher setting pays when it is cold, and the lower when it is warm.

# %%
from icml25.papers import fql

rng = np.random.default_rng(0)
outside, setting = rng.choice([-5.0, 15.0], 400), rng.choice([12.0, 18.0], 400)
heating = {
    "observations": outside,
    "actions": setting,
    "rewards": (outside < 0) == (setting > 15),
    "next_observations": outside,
    "terminals": np.ones(400),  # 1 where the task ended, and not at a time limit
}
agent = fql.FQL(alpha=0.3, action_range=(10, 20)).fit(heating, steps=400)
cold, warm = (np.median(agent.act(np.full((50, 1), x))) for x in (-5, 15))
assert warm < 14 and cold > 16, "it should heat more when it is cold"

# %%
import tempfile

with tempfile.TemporaryDirectory() as folder:
    agent.save(f"{folder}/heater.safetensors")
    again = fql.FQL.load(f"{folder}/heater.safetensors")
assert again.act([-5], seed=0) == agent.act([-5], seed=0), (
    "a loaded agent should act alike"
)

# %% [markdown]
# `fit` also takes a Minari data set, or the dictionary of a single-task OGBench data set, as they are. Both mark
# where a recording was cut off, and neither mark is read as the end of the task. Unlike the study, `FQL`
# standardises your numbers and divides the $Q$ term by its mean size, as the paper advises for a new task.
# So its `alpha` is on another scale than the cube's 300.
#
# `agent.fine_tune(env, dataset)` goes on in a Gymnasium environment. Try several values of `alpha`, and judge
# them by real episodes: the critic's own opinion is highest just where it is most wrong. Without `action_range`,
# the agent keeps to the span of the logs. Logs that cannot be right are refused.

# %%
from icml25.errors import InputError

try:
    fql.FQL(action_range=(0, 1)).fit(heating)
except InputError as error:
    print(error)

# %% [markdown]
# ## Exercises
#
# **1. Why not one Euler step?** It would be as cheap as FQL. Use the formula for the best $v$ to say where every
# point lands when $K = 1$. Then try it with the exact velocity.

# %% jupyter={"outputs_hidden": true, "source_hidden": true} tags=["hide-cell"]
near = {}
for steps in (1, 2, 10):
    ends = method.integrate(exact, None, z, steps)
    near[steps] = ((ends - actions).abs().amin(1) < 0.05).float().mean()
assert near[1] == 0, "one step should miss all three actions"
chapter.say(f"""
    At $t = 0$ the place says nothing of $a$, so $v$ is the mean action minus $z$.
    One step takes every $z$ to the mean action, which is the Gaussian's failure
    again. With 1, 2 and 10 steps, {near[1]:.0%}, {near[2]:.0%} and {near[10]:.0%}
    of the points land near one of the three actions.
""")

# %% [markdown]
# **2. Fresh noise.** Suppose that (7) gave the flow its own noise $z'$. What is the best $\mu$ with no $Q$ term?
# Would (8) still hold?

# %% jupyter={"outputs_hidden": true, "source_hidden": true} tags=["hide-cell"]
target = cloned[0]
ratio = distillation_loss(rng.permutation(target), target) / distillation_loss(
    target.mean(0), target
)
assert 1.7 < ratio < 2.3, "a perfect copy should have about twice the loss of the mean"
chapter.say(f"""
    The best $\\mu$ is the flow's mean action, whatever $z$ is. Independent draws
    are still a pairing, so (8) holds. But the bound is so loose that it prefers
    the mean to the truth: a perfect copy of the flow has about {ratio:.0f} times
    the loss.
""")

# %% [markdown]
# **3. How far does the critic pull?** Near the flow's action, let $Q$ have the constant gradient $g$. How far from
# that action does (9) put $\mu$? What if you double the rewards?

# %% jupyter={"outputs_hidden": true, "source_hidden": true} tags=["hide-cell"]
from scipy.optimize import minimize

g, alpha = np.array([0.4, -0.2]), 2.0
move = minimize(lambda move: alpha * np.sum(move**2) - g @ move, np.zeros(2)).x
assert np.allclose(move, g / (2 * alpha), atol=1e-4), "the best move should be g / 2α"
chapter.say(f"""
    The move is $g / 2\\alpha$, here ({move[0]:.2f}, {move[1]:.2f}): one gradient
    step from each of the flow's samples. Doubling the rewards doubles it. That is
    why the paper needs an $\\alpha$ from 3 to 30,000 across its tasks, and why it
    advises dividing $Q$ by its mean size.
""")
