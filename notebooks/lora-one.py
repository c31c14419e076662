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
# # LoRA-One: fine-tuning from one gradient
#
# Yuanhe Zhang, Fanghui Liu and Yudong Chen.
# [*LoRA-One: One-Step Full Gradient Could Suffice for Fine-Tuning Large Language Models, Provably and Efficiently*](https://proceedings.mlr.press/v267/zhang25ax.html).
# ICML 2025, PMLR 267, pages 75513–75574.
#
# To adapt a large model cheaply, we freeze its weights and learn a small correction to each: the
# product of two thin matrices. That is low-rank adaptation, or **LoRA**. Its two matrices start out
# knowing nothing. What do they learn first? The paper proves that they turn to face the very first
# gradient, the one that ordinary fine-tuning would have followed. But we can compute that gradient
# at once. **LoRA-One** does so, and starts the matrices where they were going anyway.
#
# You need to know gradient descent and the singular value decomposition (SVD).

# %% [markdown] tags=["install", "remove-cell"]
# *To run this notebook, install `icml25`, which is not on PyPI. The book's page "Get the code" has the command. On
# Colab, run `%pip install "icml25[models,notebooks] @ git+URL"` with the address of this notebook's repository as URL,
# and restart the session.*

# %% tags=["parameters", "remove-cell"]
profile = "full"  # or "quick"
store = None  # a folder of trials; None opens the recorded study
seeds = None  # how many seeds
settings = {}  # such as {"image_steps": 1000}
device = "auto"
workers = None
scheduler = None

# %%
import numpy as np

from icml25.harness import chapter
from icml25.papers.lora_one import figures, method, theory

rng = np.random.default_rng(0)
N, d, true_rank, r, eta = 1024, 48, 3, 6, 0.1
problem = figures.plaid(N, d, rng)
lora = list(
    theory.descend(problem, theory.random_start(problem, r, 1e-3, rng), eta, 200)
)
A0, B0 = theory.spectral_start(problem, r)

pictures = {
    "The change we want": problem.delta,
    "LoRA, 1 step": np.matmul(*lora[1]),
    "LoRA, 85 steps": np.matmul(*lora[85]),
    "LoRA-One, at its start": A0 @ B0,
}
chapter.show(figures.updates(pictures))

# %% tags=["remove-input"]
chapter.show_headline("lora-one")

# %% [markdown]
# ## The problem
#
# Take one linear layer, with a pretrained weight $W$ of $d$ inputs by $k$ outputs. The new task needs
# the weight $W + \Delta$, where $\Delta$ has a low rank $r^*$. We are not told $\Delta$. We see $N$
# standard normal inputs, the rows of $X$, and their labels $Y = X(W + \Delta)$.
#
# Full fine-tuning would train all $dk$ entries. LoRA trains only $A$, which is $d \times r$, and $B$,
# which is $r \times k$:
#
# $$ L(A, B) = \frac{1}{2N}\,\bigl\|X(W + AB) - Y\bigr\|_F^2. \tag{1} $$
#
# It starts with $A$ small and random, and with $B = 0$, so that the model begins unchanged. Here are
# both methods on the $\Delta$ of the opening picture, with the same step size $\eta$.

# %%
update, full = np.zeros((d, d)), []
for _ in lora:
    full.append(problem.loss(update))
    update = update + eta * problem.descent(update)

slow = [problem.loss(A @ B) for A, B in lora]
chapter.show(figures.plateau({"full": full, "LoRA": slow}))
print(f"Loss at first: {slow[0]:.3f}")
print(f"After 30 steps: full {full[30]:.3f}, LoRA {slow[30]:.3f}")

# %% [markdown]
# For dozens of steps, LoRA's loss hardly moves. Yet it must be doing something, because then it
# falls. What happens on the plateau?
#
# ## The theory
#
# The theorems are the paper's. The short derivations are this book's own. We write $\|\cdot\|$ for a
# matrix's largest singular value, and $\|\cdot\|_F$ for the root of the sum of its squared entries.
#
# Let $\Sigma = X^\top X / N$. With the update $AB$ in place, the negative gradient for the whole
# weight is $R = \Sigma\,(\Delta - AB)$. The chain rule passes it on to the factors:
#
# $$ A \leftarrow A + \eta\, R\, B^\top, \qquad B \leftarrow B + \eta\, A^\top R. \tag{2} $$
#
# Before any training, $R$ is the **one-step gradient** $G = \Sigma\Delta$. It has rank $r^*$. Write
# its SVD as $G = U \Lambda V^\top$, with singular values $\lambda_1 \ge \dots \ge \lambda_{r^*}$. The
# columns of $U$ span its *left space*, among the inputs, and those of $V$ its *right space*, among
# the outputs.
#
# ### B is aligned from the first step
#
# The step for $B$ is $\eta A^\top \Sigma\,(\Delta - AB)$. Each of its rows is a mixture of the rows of
# $\Delta$ and the rows of $B$. But $B$ starts at zero, so all that it ever holds are mixtures of the
# rows of $\Delta$, and those span $G$'s right space. This is the paper's Theorem 3.1.

# %%
G = problem.G
U, V = theory.top_space(G, true_rank), theory.top_space(G.T, true_rank)
assert np.allclose(G, problem.X.T @ (problem.labels - problem.X @ problem.W) / N), (
    "G should be the one-step gradient"
)
assert max(theory.share_outside(B.T, V) for _, B in lora[1:]) < 1e-12, (
    "B should stay in the right space of G"
)

# %% [markdown]
# ### A turns toward the gradient
#
# On the plateau, $AB$ is tiny, so $R \approx G$ and (2) is linear:
#
# $$ \begin{gathered}
#    A \leftarrow A + \eta\, G\, B^\top, \cr
#    B^\top \leftarrow B^\top + \eta\, G^\top A.
#    \end{gathered} \tag{3} $$
#
# Look along one singular pair $(u, v)$ of $G$, with value $\lambda$. Let $a = A^\top u$ and $b = Bv$.
# Then $a$ gains $\eta\lambda b$ and $b$ gains $\eta\lambda a$. So a step multiplies their sum by
# $1 + \eta\lambda$, and their difference by $1 - \eta\lambda$. Since $b_0 = 0$,
#
# $$ a_t = \tfrac12 \bigl[(1 + \eta\lambda)^t + (1 - \eta\lambda)^t\bigr]\, a_0. \tag{4} $$
#
# The part of $A$ inside $G$'s left space grows exponentially, and the rest does not grow at all. On
# the plateau, LoRA is finding $G$'s singular vectors by repeated multiplication: the power method.

# %%
values = np.linalg.svd(G, compute_uv=False)[:true_rank]
t = 25
growth = ((1 + eta * values) ** t + (1 - eta * values) ** t) / 2
predicted, found = growth[:, None] * (U.T @ lora[0][0]), U.T @ lora[t][0]
assert np.linalg.norm(found - predicted) < 0.01 * np.linalg.norm(found), (
    "(4) should predict A to within 1%"
)
print("In 25 steps, the three directions grow by", growth.round(1))

# %% [markdown]
# How long does that take? Let the **distance** between two spaces be the sine of the widest angle
# between them, and compare $G$'s left space with the span of $A$'s top $r^*$ singular vectors. At
# first, the random part outside is about $\sqrt{d}$ times as large as the part along any one
# direction. So the distance falls to $\theta$ once the slowest direction has grown by about
# $\sqrt{d}/\theta$, after
#
# $$ t \approx \frac{\log(\sqrt{d}/\theta)}{\log(1 + \eta\lambda_{r^*})} \tag{5} $$
#
# steps. That is Theorem 3.2. It assumes $r \ge 2r^*$, so that the random start has some weight in every
# direction, and the paper's appendix treats smaller ranks. It also needs a start small enough that $AB$ is still tiny at that time.

# %%
tiny = theory.random_start(problem, r, 1e-9, rng)
distances = [theory.distance(A, U) for A, _ in theory.descend(problem, tiny, eta, 200)]
for theta in (0.1, 0.01, 0.001):
    formula = np.log(np.sqrt(d) / theta) / np.log(1 + eta * values[-1])
    needed = np.argmax(np.array(distances) < theta)
    assert 0.7 < needed / formula < 1.3, "(5) should predict the wait to within 30%"
    print(f"θ = {theta}: {needed} steps; the formula says {formula:.0f}")

# %% [markdown]
# ### Skip the plateau
#
# If all that time goes on an SVD of $G$, we can do the SVD ourselves. The **spectral start** is
# $A_0 = U\Lambda^{1/2}$ and $B_0 = \Lambda^{1/2} V^\top$, so that $A_0 B_0 = G = \Sigma\Delta$. It is
# aligned exactly. Better still, it is nearly the answer (Theorem 3.3):
#
# $$ \begin{aligned}
#    \|A_0 B_0 - \Delta\| &= \|(\Sigma - I)\,\Delta\| \cr
#    &\le \|\Sigma - I\|\;\|\Delta\|.
#    \end{aligned} \tag{6} $$
#
# The inputs have the identity as their true covariance, and $\Sigma$ is within about $2\sqrt{d/N}$ of
# it. With enough data, one step suffices. For the same reason, $\|AB - \Delta\|_F^2$ is the squared
# error on fresh inputs, so a bound on it is also a bound on the test loss.

# %%
error = np.linalg.norm(A0 @ B0 - problem.delta, 2)
bound = np.linalg.norm(problem.covariance - np.eye(d), 2)  # ‖Δ‖ is 1
assert error <= bound, "(6) should bound the error at the start"
print(f"Error {error:.2f}, bound {bound:.2f}; 2√(d/N) = {2 * np.sqrt(d / N):.2f}")

# %% [markdown]
# Move the slider to take the gradient on fewer examples, or on more.


# %%
def start_from(examples):
    return figures.start_at(figures.plaid(examples, d, np.random.default_rng(1)), r)


chapter.show_slider(start_from, [16, 64, 256, 1024, 4096], "N", start=256)

# %% [markdown]
# ### Weak directions learn slowly
#
# What is left must be learned by descent. Multiply out (2), and drop the term in $\eta^2$. A step
# changes the product by
#
# $$ \eta\,\bigl(A A^\top R + R\, B^\top B\bigr). \tag{7} $$
#
# Near the solution, $AA^\top$ and $B^\top B$ both have the singular values of $\Delta$. So each
# direction learns at a speed in proportion to its own size. The largest sets a limit on $\eta$, and
# the smallest then takes $\kappa$ times as long, where the **condition number** $\kappa$ is the ratio
# of the two.
#
# We can cancel those factors. **Preconditioned** descent multiplies $A$'s step by $(BB^\top)^{-1}$ on
# the right, and $B$'s by $(A^\top A)^{-1}$ on the left. Both are only $r \times r$. Then (7) becomes
#
# $$ \eta\,\bigl(P_A R + R\, P_B\bigr), \tag{8} $$
#
# where $P_A$ projects onto the columns of $A$, and $P_B$ onto the rows of $B$. The sizes have gone.

# %%
A, B = theory.spectral_start(problem, true_rank)
R, h = problem.descent(A @ B), 1e-6
P_A, P_B = A @ np.linalg.pinv(A), np.linalg.pinv(B) @ B
for preconditioned, formula in [
    (False, A @ A.T @ R + R @ B.T @ B),  # (7)
    (True, P_A @ R + R @ P_B),  # (8)
]:
    _, (A1, B1) = theory.descend(problem, (A, B), h, 1, preconditioned)
    assert np.allclose((A1 @ B1 - A @ B) / h, formula, atol=1e-7), (
        "the product should move as the formula says"
    )

# %% [markdown]
# The paper carries this over to a layer with a ReLU, provided that $\Delta$ is small beside $W$. Each
# unit is on for half the inputs, so $G \approx \Delta/2$, and the start is twice $G$'s best rank-$r$
# copy. With $r = r^*$ and preconditioning, Theorem 4.2 shrinks the error by $1 - \eta/4$ a step,
# whatever $\kappa$ is. We check that rate against the start's own error.

# %%
for kappa in (1, 100):
    relu = theory.draw_problem(1024, 16, [1, 1 / kappa], rng, relu=True)
    path = theory.descend(relu, theory.spectral_start(relu, 2), 0.5, 40, True)
    errors = np.array([relu.error(A, B) for A, B in path])
    assert np.all(errors <= errors[0] * (1 - 0.5 / 4) ** np.arange(41)), (
        "the error should shrink at least geometrically"
    )
    rate = (errors[-1] / errors[0]) ** (1 / 40)
    print(f"κ = {kappa}: a step multiplies the error by {rate:.2f}; 1 − η/4 = 0.875")

# %% [markdown]
# ### Matching a gradient is not aligning with it
#
# An earlier method, **LoRA-GA**, also begins with the SVD of $G$. It takes the first $r$ left vectors
# for $A$, and the *next* $r$ right vectors for $B$. It subtracts $AB$ from $W$, to leave the model
# unchanged. By (7), its first step then follows the best rank-$2r$ copy of $G$, which sounds better
# than rank $r$. But its $B$ is at right angles to the top $r$ directions, where plain LoRA's $B$ was
# heading. So the paper argues that its first step is right, and its starting place wrong.

# %%
left, singular, right = np.linalg.svd(relu.G)  # this G has full rank
A, B = left[:, :2], right[2:4]
best_copy = left[:, :4] * singular[:4] @ right[:4]
assert np.allclose(A @ A.T @ relu.G + relu.G @ B.T @ B, best_copy), (
    "the first step should follow the best copy of G"
)
print(
    f"Distance of B from the top right space: {theory.distance(B.T, right[:2].T):.1f}"
)

# %% [markdown]
# ## The method
#
# In a deep network, $G$ is no longer a copy of $\Delta$, and its size differs widely from layer to
# layer. So LoRA-One keeps each layer's directions and sets the length by hand. It takes $G$ on a small
# batch, cuts its SVD to rank $r$, and uses
#
# $$ \begin{gathered}
#    W + \frac{\alpha}{\sqrt{r}}\, AB, \cr
#    A_0 = U \sqrt{\frac{\Lambda}{s\,\lambda_1}}, \qquad B_0 = \sqrt{\frac{\Lambda}{s\,\lambda_1}}\; V^\top.
#    \end{gathered} \tag{9} $$
#
# The authors' settings for LLaMA are $r = 8$, $\alpha = 16$ and $s = 128$. Nothing is subtracted from $W$: every
# layer starts one step away, of length $\alpha / (s\sqrt{r})$. From there, AdamW trains $A$ and $B$.
# The layer itself is the ordinary one of Hugging Face's PEFT library. Only these two functions are new. The second is optional:
# the paper's Algorithm 1 does not precondition.

# %%
chapter.show_source(method.spectral_start, method.precondition)

# %% [markdown]
# On the opening problem, this code gives the spectral start of the theory, if we pick the $s$ that
# undoes the division by $\lambda_1$.

# %%
import torch

torch.set_num_threads(1)  # these models are too small to share out
A, B = method.spectral_start(torch.tensor(G), r, 1 / values[0], torch.Generator())
assert np.allclose(A @ B, A0 @ B0), "both starts should have the same product"
head_start = np.argmax(np.array(slow) < problem.loss(A0 @ B0))
print(f"LoRA needs {head_start} steps to match the loss that LoRA-One starts with")

# %% [markdown]
# ## The reproduction
#
# The paper's Table 2 fine-tunes T5-base, a text model of 220 million weights, on **CoLA**, a task of the GLUE benchmark: 8,551 English sentences that linguists have marked as
# grammatical or not (Warstadt, Singh and Bowman, 2019). The model reads a sentence inside a prompt, and must answer "acceptable" or "unacceptable".
# We follow the authors' code: rank 8 on every linear layer, one epoch in batches of 32, and a step size of $10^{-4}$. The first gradient is from 8 sentences.
# All methods get the same layers and batches. On CoLA we run LoRA, LoRA-GA and LoRA-One. The other three appear in our image task below.
#
# | Method | Its start | Subtracted from $W$? |
# |---|---|---|
# | LoRA | $A$ random, $B = 0$ | Nothing to subtract |
# | LoRA+ | The same, but $B$'s step size is 16 times $A$'s | Nothing to subtract |
# | PiSSA | The top singular pairs of $W$ itself | Yes |
# | LoRA-GA | Two different sets of $G$'s singular vectors | Yes |
# | LoRA-One | The top singular pairs of $G$ | No |
# | Full fine-tuning | No adapter: the whole of $W$ is trained | |
#
# Here is what four of the models make of the 1,043 validation sentences. A model answers "acceptable" to the right of zero.

# %%
from icml25.papers.lora_one.study import STUDY

run, record = chapter.open_study(
    STUDY, profile, store, seeds, settings, device, workers, scheduler
)
chapter.show(figures.margins(run.results))

# %%
chapter.show_verdicts(run, record)

# %% [markdown]
# ### Table 2 on CoLA (LO6 and LO7)
#
# About seven sentences in ten are acceptable, so a model scores that much by always saying so. The **Matthews correlation** sees through that: it is
# 0 for any answer that ignores the sentence, and 1 for a perfect one. We give it times 100. The published figures are not Table 2's, whose cells we
# have not seen. They are second-hand, from notes on another paper, GoRA, which has the same model and rank.

# %%
chapter.show(figures.cola_scores(run.results))
chapter.show_table(figures.cola_table(run.results), 1)

# %% tags=["remove-input"]
from icml25.harness.chapter import claim, measured, say

recorded = record.results
lo6, lo7, lo8, lo9 = (claim(record, f"LO{i}") for i in range(6, 10))
scores = figures.cola_table(recorded)
accuracy, matthews = scores["Accuracy"], scores["Matthews"]
say(f"""
    In the recorded full study, LoRA scores {accuracy["LoRA"]:.1f}% and LoRA-One {accuracy["LoRA-One"]:.1f}%. The difference is {measured(lo6, "+.1f")} points, and
    LO6 is **{lo6["verdict"]}**. Each is one run, so that interval is over the sentences. LoRA lands near its figure in that other paper. So does LoRA-GA at its own authors' $s = 16$.
    But LoRA-One is not the best start here: at the same $s$, LoRA-GA scores {accuracy["LoRA-GA"]:.1f}%.
    The paper tunes each method, and we do not, so this is no ranking of the two.

    The single step, with no training, takes the frozen model from {accuracy["Frozen"]:.1f}% to {accuracy["One step"]:.1f}%. That is {measured(lo7, "+.1f")} points from
    LoRA's epoch, and LO7 is **{lo7["verdict"]}**. But look at the Matthews correlation. Both the step and LoRA's epoch mostly learn to say "acceptable".
""")

# %% [markdown]
# ### The theorems, and Figure 4 (LO1 to LO3, and LO10)
#
# In the next two figures, a line is the median over the seeds, and a band is their range.

# %%
chapter.show(figures.alignment(run.results))

# %% tags=["remove-input"]
lo1, lo2, lo3, lo4, lo10 = (claim(record, f"LO{i}") for i in (1, 2, 3, 4, 10))
aligned = recorded.select("alignment")
say(f"""
    In the recorded full study, $B$ never strays further than {aligned.table()["B"].max():.0e} from
    $G$'s right space. From the smallest start, $A$ comes within
    {measured(lo1["conditions"][0], ".5f")} of the left one. LO1 is **{lo1["verdict"]}**.

    But $A$ does not stay. Once $AB$ is no longer tiny, (3) fails, and $A$ moves on to the left space of
    $\\Delta$ itself. That is {aligned.stack("A")[..., -1].mean():.2f} away from $G$'s here, because
    $\\Sigma$ is not quite the identity.
""")

# %%
chapter.show(figures.rates(run.results))

# %% tags=["remove-input"]
with_it, without = lo3["conditions"]
steps = recorded.select("conditioning", relu=True).table()
growths = {n: steps[f"{n}_100"] / steps[f"{n}_1"] for n in ("plain", "preconditioned")}
say(f"""
    The start's error falls with a slope of {measured(lo2, ".3f")}, where (6) suggests −0.5, so LO2 is
    **{lo2["verdict"]}**. As $\\kappa$ goes from 1 to 100, the steps that plain descent needs are
    multiplied by {measured(without, ".0f")}. With preconditioning, the factor is
    {measured(with_it)}, and LO3 is **{lo3["verdict"]}**. In the ReLU model, the median factors are
    {growths["plain"].median():.0f} and {growths["preconditioned"].median():.2f}.
""")

# %% [markdown]
# The paper's Figure 4 races three starts that are cut from the same $G$. **LoRA-SB** fixes $A$ and $B$ at $G$'s singular vectors, and trains only an $r \times r$
# matrix between them. Bands are the range of the seeds.

# %%
chapter.show(figures.rival_starts(run.results))

# %% tags=["remove-input"]
one, ga, sb = lo10["conditions"][:3]
say(f"""
    In the recorded full study, after 1,000 steps the relative error is {one["estimate"]:.0e} for LoRA-One, {measured(ga, ".3f")} for LoRA-GA and
    {measured(sb, ".2f")} for LoRA-SB. LO10 is **{lo10["verdict"]}**. LoRA-SB can never turn from $G$'s left space to that of $\\Delta$. LoRA-GA must undo its own
    start as well as learn $\\Delta$, which takes twice the rank that it has.
""")

# %% [markdown]
# ## What differs from the paper
#
# We read the paper's main text and the authors' code. We did not see the cells of its tables, or its appendix.
#
# - **One task, and one run of each method.** The paper tunes T5-base on five GLUE tasks, and LLaMA 2-7B for reasoning and code. An epoch of CoLA takes
#   about ten minutes on one core. The settings `text_seeds` and `text_methods` add runs, and LoRA+, PiSSA or full fine-tuning.
# - **We leave out** Table 2's baselines P-LoRA and LoRA-Pro, and its single step of full rank from 2,048 examples.
# - **Nothing is tuned for the epoch.** The paper tunes each method. We keep the step size of the authors' code, and their $s = 128$ for LLaMA, which may not suit T5. Only the single step has its $s$
#   chosen, on 128 other training sentences.
# - **Plain LoRA is scaled by $\alpha / r$,** and the methods that start from a gradient by $\alpha / \sqrt{r}$, as in the authors' code.
# - **T5 multiplies in bfloat16** on processors that do so natively, as the recording one
#   does. The adapters, the optimiser and the loss keep single precision.
# - **Figure 4's sizes are ours:** 256 examples, 32 inputs and outputs, and $r = r^* = 4$.
# - **Equation (9) follows the paper's Algorithm 1 and the authors' code.** Only the formula in their README has no square root of
#   $\Lambda$. Like the code, we take a randomised SVD of a large matrix.
# - **Directions with no gradient start as in LoRA,** which is our addition. Otherwise a layer with a
#   zero gradient would divide by zero.
# - **Preconditioning a network is our extension.** The paper has it in its theory, and not in Algorithm 1 or the code. Ours adds a ridge of $10^{-6}$ to each $r \times r$
#   matrix, and hands the preconditioned gradients to AdamW.
#
# ### Changed after seeing results
#
# We first ran LoRA-GA with $s = 128$, like LoRA-One, and it missed its control by one sentence. Its own authors' default is 16, so we added that arm, and judge the control on it.
# The table has both. Without that change, LO6 would be inconclusive.
#
# ## One step beyond
#
# ### How much is there to beat? (LO8 and LO9)
#
# Two simple rivals put our CoLA scores in scale: always answering "acceptable", and plain LoRA with a larger step size.

# %% tags=["remove-input"]
say(f"""
    In the recorded full study, the single step's accuracy minus the majority class's is {measured(lo8, "+.1f")} points, and its Matthews correlation is
    {matthews["One step"]:.0f}. LO8 is **{lo8["verdict"]}**. At ten times the step size, LoRA scores {accuracy.iloc[-1]:.1f}%. LoRA-One minus that is
    {measured(lo9, "+.1f")} points, and LO9 is **{lo9["verdict"]}**. So at the step size of the authors' code, one epoch is too short for plain LoRA, and much of what a good start buys is speed. We did not
    give LoRA-One the larger step size. The paper tunes each method, so its LoRA may be stronger than the one in LO6.
""")

# %% [markdown]
# ### New kinds of clothing (LO4)
#
# The paper's Figure 1c pretrains a two-layer network on odd digits, and tunes it on even ones. We do
# the same with Fashion-MNIST, but we use AdamW, and add the rivals that the figure lacks.
# Our network, of 128 hidden units, learns trousers, dresses, sandals, sneakers and boots. Then
# it gets 2,000 images of T-shirts, pullovers, coats, shirts and bags, adapters of rank 4, and 200 steps of 64 images.
#
# This task is cheap, so each method has its own step size. On a seed and examples that are not judged, we move along a ladder
# of sizes, $\sqrt{10}$ apart, until the best has a worse one on either side.

# %%
chapter.show(figures.image_curves(run.results))
chapter.show_table(figures.table(run.results))

# %% tags=["remove-input"]
images = {name: found.table() for name, found in figures.runs(recorded).items()}
over_lora, over_ga, _ = lo4["conditions"]
starts = {
    name: found.stack("curve")[:, 0, 1].mean()
    for name, found in figures.runs(recorded).items()
}
say(f"""
    In the recorded full study, LoRA-One's test loss minus LoRA's is {measured(over_lora)}, so the start
    helps. But minus LoRA-GA's, it is {measured(over_ga)}. We ask for both to be negative, and LO4
    is **{lo4["verdict"]}**. Only the rival that we added makes it so.

    The left panel suggests why. Our network has never been rewarded for an even class, so its loss
    begins at {starts["LoRA"]:.0f}. With $s = 128$, LoRA-One's start takes that only to
    {starts["LoRA-One"]:.0f}. In the theory, the start goes nearly all the way.
""")

# %% [markdown]
# ### How long should the step be?
#
# In the theory, the step's length comes from $G$. In (9), it comes from $s$, which is the same for
# every model. Is 128 the right value? Finding out takes no training. We try each power of two on a few
# held-out examples, and keep the best. That is the table's "searched s".

# %%
chapter.show(figures.line_search(run.results))

# %% tags=["remove-input"]
from icml25.harness.intervals import student
from icml25.papers.lora_one.training import SEARCHED

from_full = student(images[SEARCHED]["loss"] - images["full"]["loss"])
say(f"""
    In the recorded full study, CoLA wants a median $s$ of {np.median(recorded.by_seed("single_step", "s")):.0f}, and the images
    {images[SEARCHED]["s"].median():.0f}. There, that one step takes the test loss from {starts["LoRA"]:.0f} to
    {starts[SEARCHED]:.1f}. After training, accuracy is {images[SEARCHED]["accuracy"].mean():.0%}, against
    {images["LoRA-One"]["accuracy"].mean():.0%} at $s = 128$ and {images["full"]["accuracy"].mean():.0%} for
    full fine-tuning. The loss minus full fine-tuning's is {from_full:+.3f}. So on the
    images the paper's idea works, once the step is long enough. We did not tune LoRA-GA's $s$ in the
    same way, and LO4's verdict stands.
""")

# %% [markdown]
# ## Use it on your data
#
# `lora_one` takes any PyTorch model, a few batches, and a function that gives a batch's loss. It adapts
# the model in place. Here a network that has learned to read digits must learn to read them in a
# mirror.

# %%
from torch import nn

from icml25.data.images import load_images
from icml25.papers.lora_one import lora_one

pixels, labels, _ = map(torch.tensor, load_images("digits", "train"))


def loss_fn(model, batch):
    return nn.functional.cross_entropy(model(batch[0]), batch[1])


def train(model, parameters, batch, steps):
    optimiser = torch.optim.AdamW(parameters, lr=0.01)
    for _ in range(steps):
        optimiser.zero_grad()
        loss_fn(model, batch).backward()
        optimiser.step()


torch.manual_seed(0)
model = nn.Sequential(nn.Flatten(), nn.Linear(64, 64), nn.ReLU(), nn.Linear(64, 10))
train(model, model.parameters(), (pixels, labels), 60)
mirrored = pixels.flip(2)
first, held_out, test = zip(mirrored.chunk(3), labels.chunk(3), strict=True)

adapter = lora_one(model, [first], loss_fn, rank=4, held_out=[held_out])
print(f"s = {adapter.s:.0f}; loss {adapter.base_loss:.1f} → {adapter.start_loss:.1f}")

train(model, adapter.parameters(), first, 60)
assert (model(test[0]).argmax(dim=1) == test[1]).float().mean() > 0.85, (
    "the adapted model should get 85% right"
)

# %% [markdown]
# `save` writes the adapters in PEFT's format, with anything else that has changed, and
# `peft.PeftModel.from_pretrained(base_model, folder)` loads them. `merge` adds them to the weights, so
# that the model costs no more to run than it did before.

# %%
import tempfile

with tempfile.TemporaryDirectory() as folder:
    print(sorted(path.name for path in adapter.save(folder).iterdir()))

adapted_outputs = model(test[0])
assert torch.allclose(adapter.merge()(test[0]), adapted_outputs, atol=1e-3), (
    "merging should not change the outputs"
)

# %% [markdown]
# For a Hugging Face model, name the layers that you want, and let the model compute its own loss:
#
# ```python
# adapter = lora_one(
#     model, batches, lambda model, batch: model(**batch).loss,
#     targets=["q_proj", "v_proj"], held_out=other_batches,
# )
# ```
#
# The model is then ready for a `Trainer`, whose `save_model` writes the adapters. A task head, such
# as a `classifier`, is trained and saved whole. If it is new, fit it first. To precondition, call
# `adapter.precondition()` between `backward()` and the optimiser's step. The first gradient needs as
# much memory as the adapted weights do in single precision.
#
# ## Exercises
#
# **1. A longer wait.** Make LoRA's start 100 times smaller. Use (4) to predict how many more steps it
# needs to get its loss below 0.01.

# %% jupyter={"outputs_hidden": true, "source_hidden": true} tags=["hide-cell"]
A, B = lora[0]
waits = []
for start in (A, A / 100):
    path = theory.descend(problem, (start, B), eta, 300)
    waits.append(next(t for t, (a, b) in enumerate(path) if problem.loss(a @ b) < 0.01))
formula = np.log(100) / np.log(1 + eta * values[-1])
assert abs(waits[1] - waits[0] - formula) < 0.15 * formula, (
    "the prediction should be within 15%"
)
print(f"Predicted {formula:.0f} more steps; found {waits[1] - waits[0]}")
chapter.say("""
    The weakest direction is the last to arrive, and must grow 100 times further.
""")

# %% [markdown]
# **2. Uneven inputs.** Real features are not isotropic. Scale the inputs so that their standard
# deviations run from 0.2 to 2. Does more data still bring the spectral start near $\Delta$?

# %% jupyter={"outputs_hidden": true, "source_hidden": true} tags=["hide-cell"]
for size in (1_000, 10_000, 100_000):
    X = np.random.default_rng(1).normal(size=(size, d)) * np.linspace(0.2, 2, d)
    uneven = theory.Problem(X, problem.W, problem.delta)
    error = uneven.error(*theory.spectral_start(uneven, r))
    assert error > 0.5, "more data should not bring the start near Δ"
    print(f"N = {size:,}: relative error {error:.2f}")
chapter.say(r"""
    No. $G = \Sigma\Delta$, and $\Sigma$ no longer tends to the identity. $G$ still has
    the right space of $\Delta$, but its left space leans toward the inputs that vary
    most.
""")

# %% [markdown]
# **3. An unfair split.** $(10A)(B/10)$ is the same model as $AB$. Does descent treat the two alike? Does
# preconditioned descent?

# %% jupyter={"outputs_hidden": true, "source_hidden": true} tags=["hide-cell"]
A, B = theory.spectral_start(problem, true_rank)
for preconditioned in (False, True):
    ends = [
        list(theory.descend(problem, start, 0.01, 50, preconditioned))[-1]
        for start in ((A, B), (10 * A, B / 10))
    ]
    even, lopsided = (problem.error(*end) for end in ends)
    assert np.isclose(even, lopsided) == preconditioned, (
        "only preconditioned descent should ignore the split"
    )
    print(f"Preconditioned: {preconditioned}. Errors {even:.3f} and {lopsided:.3f}")
chapter.say("""
    In (7), the split makes one term 100 times larger and the other 100 times smaller.
    In (8), the projections do not depend on it.
""")
