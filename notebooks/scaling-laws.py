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
# # Estimating scaling laws
#
# Leshem Choshen, Yang Zhang and Jacob Andreas.
# [*A Hitchhiker's Guide to Scaling Law Estimation*](https://proceedings.mlr.press/v267/choshen25a.html).
# ICML 2025, PMLR 267, pages 10683–10699.
#
# You can afford to train a large language model once. Before you do, you would like to know how
# good it will be. So you train a few small ones, fit a curve through their losses, and extend it.
# That curve is a **scaling law**. With one for each of two optimisers or data sets, you can also choose
# between them before either is run at full size. The paper asks the practical questions around it: how many small
# models, how small, which of their checkpoints to use, and how far off to expect the answer to be.
# It gathers the losses of 485 published models, fits over a thousand laws, and turns the errors
# into advice. We derive why the fit is delicate, and then test the advice on published curves.
#
# You need to know least squares, and that a language model's loss falls as it grows and as it
# reads more text.

# %% [markdown] tags=["install", "remove-cell"]
# *To run this notebook, install `icml25`, which is not on PyPI. The book's page "Get the code" has the command. On
# Colab, run `%pip install "icml25[models,notebooks] @ git+URL"` with the address of this notebook's repository as URL,
# and restart the session.*

# %% tags=["parameters", "remove-cell"]
profile = "full"  # or "quick"
store = None  # a folder of trials; None opens the recorded study
seeds = None  # how many seeds
settings = {}  # such as {"min_tokens": 2e10}
device = "auto"
workers = None
scheduler = None
data = None  # your own table, with the columns run, parameters, tokens and loss

# %%
import numpy as np
import pandas as pd

from icml25.harness import chapter
from icml25.papers.scaling_laws import families, figures, method
from icml25.papers.scaling_laws.checkpoints import target_rows, training_rows
from icml25.papers.scaling_laws.method import are, fit_law

rng = np.random.default_rng(0)
sizes = [1e8, 2e8, 4e8, 8e8, 1.6e9, 1.28e10]
family = families.simulate(sizes, 0.001, rng, noise=0.001, warmup=1.0, checkpoints=40)
family = family[(family.N == max(sizes)) | (family.D < 6e10)]  # small runs stop early

law = fit_law(family[training_rows(family)])
title = "Five short, small runs predict a long, large one"
late = family[family.D > 1e10]
chapter.show(figures.extrapolation(title, late, {"Prediction": law}))

# %% tags=["remove-input"]
chapter.show_headline("scaling-laws")

# %% [markdown]
# ## The problem
#
# A **family** is a set of models that share their architecture and their data, and differ only in
# the number of parameters $N$ and the number of tokens seen $D$. The law says that loss has three
# parts: a floor that no model gets under, a cost for being small, and a cost for having read little.
#
# $$ L(N, D) = E + \frac{A}{N^\alpha} + \frac{B}{D^\beta}. \tag{1} $$
#
# To score a law, hide the family's largest model, and predict its checkpoints over the last 30% of
# its training. These are the **target**. The score is the mean **absolute relative error**:
#
# $$ \mathrm{ARE} = \frac{1}{|\text{target}|} \sum_{i \in \text{target}}
#    \frac{|L_i - L(N_i, D_i)|}{L_i}. \tag{2} $$
#
# For scale, the paper cites reports that restarts of one training run differ by up to 3.5%. It
# takes about 4% as the best to expect, and up to 20% as still of some use in choosing between
# designs.
#
# The family above is simulated, so we know its law. Its small runs stop early, to save compute. And
# like real runs, each starts badly: its first few billion tokens lie well above the law.
#
# The usual practice is to keep one number from each run, its final loss. The opposite instinct is to
# fit every number that was logged. Let us try both.

# %%
target = family[target_rows(family)]
small = family[training_rows(family, min_tokens=0)]
fits = {
    "Checkpoints after 10B tokens": law,
    "Final losses only": fit_law(small[small.progress() == 1]),
    "Every checkpoint": fit_law(small),
}
title = "Too few checkpoints miss the target, and so do too many"
chapter.show(figures.extrapolation(title, family, fits))

scores = {name: are(f(target.N, target.D), target.loss) for name, f in fits.items()}
assert min(scores, key=scores.get) == "Checkpoints after 10B tokens", (
    "cutting the first 10B tokens should predict best"
)
for name, score in scores.items():
    print(f"{name}: ARE {score:.1%}")

# %% [markdown]
# Final losses all come from one token count, so their law cannot know that reading more helps.
# Fitting everything fails in another way. Least squares cares most about the largest residuals, and
# those come from the start of training, which the law does not describe. The fit copies that steep
# fall, and then flattens too soon. The paper's questions all lie between these two extremes.
#
# ## The theory
#
# The paper is empirical, and the derivations in this section are the book's own. They say what a
# set of runs can tell us, before any of them is trained.
#
# ### What the runs can determine
#
# Write $A = \exp a$, $B = \exp b$ and $E = \exp e$, as the authors' code does, which keeps all three positive. A
# small change in the five parameters moves the loss at one checkpoint by
#
# $$ \begin{aligned}
#    \mathrm dL = E\,\mathrm de &+ \frac{A}{N^\alpha}(\mathrm da - \log N\,\mathrm d\alpha) \cr
#    &+ \frac{B}{D^\beta}(\mathrm db - \log D\,\mathrm d\beta).
#    \end{aligned} \tag{3} $$
#
# Stack these for all checkpoints in a matrix with five columns, the Jacobian. If its rank is under
# five, some change of parameters leaves every fitted loss where it was, and the data cannot choose.
#
# Count what can be seen. The law is a function of $N$ plus a function of $D$. With $k$ sizes we see
# $k - 1$ differences between sizes, and it takes two to fix $A$ and $\alpha$. Likewise for $m$ token
# counts. One overall level fixes $E$. So, when every size is seen at every token count,
#
# $$ \begin{aligned}
#    \mathrm{rank} &= 1 + \min(k - 1,\ 2) \cr
#    &\quad + \min(m - 1,\ 2).
#    \end{aligned} \tag{4} $$

# %%
truth = families.KNOWN_LAW
for k, m in [(2, 20), (5, 1), (3, 3)]:
    N, D = np.meshgrid(np.geomspace(1e8, 2e9, k), np.geomspace(1e10, 3e11, m))
    rank = np.linalg.matrix_rank(method.jacobian(truth, N.ravel(), D.ravel()))
    assert rank == 1 + min(k - 1, 2) + min(m - 1, 2), "the rank should be as (4) says"
    print(f"Sizes: {k}, token counts: {m}, rank: {rank}")

# %% [markdown]
# Two sizes are never enough, however often we log them. And final losses at one token budget say
# nothing of $B$ and $\beta$: the token term merges with $E$. That is the case for checkpoints. They
# come free with each run, and they supply the token counts.
#
# ### Why $A$ and $\alpha$ move together
#
# Rank five says that the parameters can be found, not that they can be found well. What the runs
# pin down is how fast the loss falls with $\log N$ near their central size $N_0$. That slope is
# $\alpha A / N_0^\alpha$. Any $A$ and $\alpha$ that agree on it fit almost equally well, with $E$
# making up the level. Taking logs shows that they lie on a curve that is very nearly a line:
#
# $$ \begin{gathered}
#    a \approx \text{constant} + \alpha \log N_0 - \log \alpha, \cr
#    \frac{\mathrm da}{\mathrm d\alpha} \approx \log N_0 - \frac1\alpha.
#    \end{gathered} \tag{5} $$
#
# Since $\log N_0$ is near 20, a small error in $\alpha$ is a large one in $A$. We fit 100 noisy
# copies of a single law.

# %%
laws = [fit_law(families.simulate(sizes[:-1], 0.003, rng)) for _ in range(100)]
alphas, logs = np.transpose([(fit.alpha, np.log(fit.A)) for fit in laws])
slope = np.polyfit(alphas, logs, 1)[0]

central = np.exp(np.log(sizes[:-1]).mean())
expected = np.log(central) - 1 / truth.alpha  # (5)
assert np.isclose(slope, expected, rtol=0.05), "the slope should be as (5) says"
print(f"Slope {slope:.1f}; (5) says {expected:.1f}")
chapter.show(figures.ridge(laws, central, truth))

# %% [markdown]
# The paper sees such lines across real families. It reports that three principal components hold
# 99.49% of the variance of the five parameters, and suggests that scaling has fewer degrees of
# freedom than the law. That may be so. But here the true law never changed, and the line appeared
# anyway. So compare laws by their predictions, never by their parameters.
#
# ### Checkpoints are not replicates
#
# A run has its own luck: its seed, and the order of its data. That shifts its whole curve by an
# **offset** of variance $\tau^2$. Each checkpoint adds noise of variance $\sigma^2$. Averaging $m$
# checkpoints shrinks only the second:
#
# $$ \mathrm{Var}(\text{mean of } m \text{ checkpoints}) = \tau^2 + \frac{\sigma^2}{m}. \tag{6} $$

# %%
tau, sigma = 0.01, 0.02
for m in (1, 10, 1000):
    runs = families.simulate([1e9] * 2000, tau, rng, noise=sigma, checkpoints=m)
    means = (runs.loss / truth(runs.N, runs.D)).reshape(-1, m).mean(axis=1)
    expected = np.sqrt(tau**2 + sigma**2 / m)  # (6)
    assert np.isclose(means.std(), expected, rtol=0.1), (
        "the spread should be as (6) says"
    )
    print(f"m = {m}: the mean varies by {means.std():.2%}; (6) says {expected:.2%}")

# %% [markdown]
# A thousand checkpoints of five runs are, for the size term, five observations. Only more runs
# remove $\tau$. This is why several small runs might beat one large one, and it tells us how to put
# error bars on a law: resample runs, not rows.
#
# ### The best size for a budget
#
# Training costs about $C = 6ND$ floating-point operations. For a fixed $C$, a larger model reads
# fewer tokens. Put $D = C/6N$ in (1), and set the derivative in $\log N$ to zero. At the best size,
# what we gain from growing equals what we lose from reading less:
#
# $$ \alpha\,\frac{A}{N^\alpha} = \beta\,\frac{B}{D^\beta}. \tag{7} $$
#
# Solving for $N$ gives the **compute-optimal size**:
#
# $$ N^* = \Bigl(\frac{\alpha A}{\beta B}\Bigr)^{1/(\alpha+\beta)}
#    \Bigl(\frac{C}{6}\Bigr)^{\beta/(\alpha+\beta)}. \tag{8} $$

# %%
budgets = [1e20, 1e21, 1e22, 1e23]
tried = np.geomspace(1e7, 1e12, 100_000)
for flops in budgets:
    searched = tried[truth(tried, flops / (6 * tried)).argmin()]
    assert np.isclose(searched, method.optimal_size(truth, flops), rtol=1e-3), (
        "the search should find the size that (8) gives"
    )
chapter.show(figures.valleys(truth, budgets))

# %% [markdown]
# The valleys are wide. Being off by a factor of two in size costs little loss, and by the same
# token, losses locate the best size only roughly.
#
# ## The method
#
# The paper's advice makes a short recipe:
#
# 1. Train about five models, as near the target's size as you can afford.
# 2. Keep their intermediate checkpoints, but drop the first 10B tokens of each.
# 3. Fit (1) by least squares on the loss.
#
# The authors hand all five parameters to a general solver from one starting point, and leave a
# blank where it fails. We minimise the same sum by a route that needs no starting point. For fixed exponents, the law is linear in $E$, $A$
# and $B$, and non-negative least squares finds those exactly. That leaves a search in two
# dimensions: a coarse grid, and then a polish.

# %%
chapter.show_source(fit_law)

# %% [markdown]
# What if you have only one run? By (4), it fixes the token term and the level, and not the size
# term. The paper's **one-model law** borrows $A$ and $\alpha$ from a law that was published for
# other models, and fits the other three. It bets that families differ little in how size helps.
#
# Here are all of these on our family, with a baseline that fits nothing: it guesses the lowest
# loss that any smaller run reached.

# %%
from icml25.papers.scaling_laws import baselines

train = family[training_rows(family)]
fits = {
    "Our solver": fit_law(train),
    "The authors' solver": baselines.fit_as_published(train),
    "The 1.6B run alone": method.fit_one_model(train[train.N == 1.6e9]),
    "Best seen": baselines.best_seen(train),
}
for name, fitted in fits.items():
    print(f"{name}: ARE {are(fitted(target.N, target.D), target.loss):.1%}")


# %% [markdown]
# The two solvers agree. The single run does well here only because our simulated size term is
# close to the borrowed one. Real families will be a fairer test.
#
# The recipe's key number is the cut.
# Move it, and watch the predicted curve where it crosses the target.


# %%
def with_cut(billions):
    fitted = fit_law(family[training_rows(family, min_tokens=billions * 1e9)])
    error = are(fitted(target.N, target.D), target.loss)
    title = f"Without the first {billions}B tokens, the law is off by {error:.1%}"
    fig = figures.extrapolation(title, late, {"Prediction": fitted})
    fig.axes[0].set_ylim(0.95 * late.loss.min(), 1.02 * late.loss.max())
    return fig


chapter.show_slider(with_cut, [0, 2, 5, 10, 20, 30], "Tokens cut, in billions", 10)

# %% [markdown]
# ## The reproduction
#
# The paper's main experiment fits the $k$ smallest sizes of a family, each stopped after a share of its
# tokens, and predicts the largest. We rerun it for GPT-3 (eight sizes to 175B, digitised from a figure)
# and OPT (six to 175B), with the authors' data, solver and unit of loss. That is SL6, and SL7 is their
# experiment on which checkpoints to keep. The other four claims are our own questions.

# %%
from icml25.papers.scaling_laws.study import STUDY

run, record = chapter.open_study(
    STUDY, profile, store, seeds, settings, device, workers, scheduler
)
chapter.show_verdicts(run, record)

# %% [markdown]
# ### The printed grids (SL6)
#
# The authors' repository has Figures 1b and 5 with the error printed in every cell. Here are all four
# grids, with ours from the recorded full study. Start with OPT, where the authors fit the
# **perplexity**, the exponential of the loss, in place of the loss. Cutting the first 10B tokens turns most of the grid pale.

# %%
from icml25.papers.scaling_laws.published import GPT3, OPT

chapter.show(figures.printed_grid(record.results, OPT, cut=0))

# %%
chapter.show(figures.printed_grid(record.results, OPT, cut=1e10))

# %% [markdown]
# GPT-3's curves begin near 10B tokens, so the cut has next to nothing to remove. Its pattern is far from
# smooth: the three smallest sizes fail however long they train, and one more size can make a forecast worse.

# %%
chapter.show(figures.printed_grid(record.results, GPT3, cut=0))

# %%
chapter.show(figures.printed_grid(record.results, GPT3, cut=1e10))

# %% [markdown]
# Why, then, do GPT-3's two grids differ? Because they are not scored alike. The grids with no cut
# come out on the paper's target, the last 30% of the largest run. Those with the cut come out only on
# its **last checkpoint alone**, which the text does not mention. (We read these files in the repository,
# and cannot tell whether the paper's own figures were drawn from them.) OPT's laws from whole runs show it:

# %%
chapter.show_table(figures.beside_published(record.results), digits=2)

# %% tags=["remove-input"]
from icml25.harness.chapter import claim, measured, say
from icml25.papers.scaling_laws import study

sl1, sl3, sl4, sl5, sl6, sl7 = (claim(record, f"SL{i}") for i in (1, 3, 4, 5, 6, 7))
stated, printed = (study.gaps(record.results, as_printed=x) for x in (False, True))
sound = study.gaps(record.results, as_printed=True, fewest=3)
uncut, cut = (
    study.our_grid(record.results, OPT, x, as_printed=False)[-1, -1] for x in (0, 1e10)
)
say(f"""
    Over all {len(printed)} printed cells, we are {stated.mean():.2f} points away on average if we score
    every grid on the stated target, and {printed.mean():.2f} if we score each as it was printed. SL6 is
    **{sl6["verdict"]}**. Of the {len(sound)} cells with three sizes or more, {np.sum(sound < 0.005)} then agree to both
    decimals. With two sizes, equation (4) says that many laws fit equally well, so the error depends on
    where the solver happens to stop.

    The paper's advice does not hang on the scoring. On the stated target for both, the cut takes OPT's
    error from {uncut:.1f}% to {cut:.1f}%, inside the 4% to 10% that the text reports.
""")

# %% [markdown]
# ### Is the end of training enough? (SL7)
#
# Figure 4 drops more and more of each curve's start. The authors' code also stops every training run at
# 70% of its tokens, where the target begins, so each law must extrapolate in tokens as well as in size.
# Their figure has colours and no numbers, so we can compare only the order.

# %%
chapter.show(figures.windows(record.results))


# %% tags=["remove-input"]
def typical(family):
    whole, end = study.early_and_late(record.results, family)
    fitted = end[np.isfinite(end)]
    return (
        f"the three widest windows have a median error of {np.median(whole):.1f}%. Of the {end.size} "
        f"laws on the three narrowest, {end.size - fitted.size} fail, and the rest have a median of "
        f"{np.median(fitted):.1f}%"
    )


say(f"""
    For OPT, {typical(OPT)}. For GPT-3, {typical(GPT3)}. With a failed fit counted as the worst, SL7 is
    **{sl7["verdict"]}**. The order does not hold in every row: with many of GPT-3's sizes, a
    narrow window that fits at all can do as well as a wide one. The authors' figure shows that too.
""")

# %% [markdown]
# The questions from here on are ours. They use our solver and thresholds, and losses in nats (natural logarithms). They add
# Pythia (six sizes, from 410M to 12B), for which we have only a stand-in: nine checkpoints a run, scored
# on LAMBADA, a test of guessing a passage's last word. OLMo, with two sizes, joins for the one-model law.
# We also refit to every **subset** of three or more of the smaller sizes.
#
# Published curves have no seeds. The intervals resample the target's checkpoints (SL1, SL3, SL5) or
# the subsets (SL4). They speak of these particular runs, and since subsets overlap, they are
# if anything too short.
#
# ### Does fitting help? (SL1)

# %%
chapter.show(figures.forecasts(run.results))

# %% [markdown]
# The table has the ARE, in percent, of every method in the recorded full study, fitted to all the smaller
# sizes. The first row is the paper's recipe. The Huber loss grows only linearly with large
# residuals, where least squares grows with their square. The last three columns are variations: OPT
# scored on perplexity; Pythia with its two smallest models; and the five models of Alabdulmohsin and
# colleagues, which we call "Revisiting".

# %%
errors = figures.method_table(record.results)
chapter.show_table(errors, digits=1)

# %% tags=["remove-input"]
main = ["GPT-3", "OPT", "Pythia"]
counts = record.results.select("subsets").table().sum(numeric_only=True)
floor = record.results.one("forecast", family="OPT").metrics["E"]
recipe, naive = errors.iloc[0], errors.loc["No fit: best seen"]


def listed(values, form="{:.1f}%"):
    *first, last = map(form.format, values)
    return f"{', '.join(first)} and {last}"


say(f"""
    In the recorded full study, the recipe errs by {listed(recipe[main])} on the three families,
    where guessing the best loss seen errs by {listed(naive[main])}. That is the accuracy that the
    paper tells us to expect. SL1 is nonetheless **{sl1["verdict"]}**: Pythia has only three target
    checkpoints, and the law's error minus the guess's is {measured(sl1)} points there.

    The paper warns that Pythia's smallest models mislead, and they do. With the 70M and 160M runs
    added, the error is {recipe["Pythia from 70M"]:.1f}%, worse than fitting nothing.

    The authors' solver failed on {counts["authors_solver_failures"]:.0f} of {counts["subsets"]:.0f}
    subsets, so here the choice of solver does not matter. Nor should you read the parameters: OPT's
    fitted floor is $E = {floor:.2f}$, which no model could reach, and its forecast is still good.
""")

# %% [markdown]
# ### Which checkpoints? (SL3)
#
# Each dot below is one subset of sizes.

# %%
chapter.show(figures.which_checkpoints(run.results))

# %% tags=["remove-input"]
medians = 100 * record.results.select("subsets").table().set_index("family").filter(
    like="median"
)
whole = 100 * record.results.select("forecast").table().set_index("family").loc[
    main
].filter(like="_are")
say(f"""
    In the recorded full study, dropping the first 10B tokens removes
    {measured(sl3["conditions"][0], ".0%")} of OPT's error and
    {measured(sl3["conditions"][1], ".0%")} of Pythia's. SL3 is **{sl3["verdict"]}**. GPT-3's
    curves begin near 10B tokens, so they cannot test it.

    Final losses alone, an arm that the paper does not have, do better than you might expect. Their
    median errors are {listed(medians["final_only_median_are"])}, against
    {listed(medians["checkpoints_median_are"])} with checkpoints.

    The reason is in the test. A family's runs all end at about the same token count, and so does
    the target. A fit to final losses only has to extrapolate in size, and is spared the law's
    imperfect account of a training curve. Ask it about another budget, and it has no answer: between
    10% and 30% of the largest run it errs by {listed(whole["final_only_early_are"])}, against
    {listed(whole["checkpoints_early_are"])} with checkpoints.

    The Huber loss on the logs has lower medians than the recipe in all three families
    ({listed(medians["huber_median_are"])}). Three families do not overturn a
    survey of more than forty, but it is worth trying on your own runs.
""")

# %% [markdown]
# ### How many runs, and how large? (SL4, SL5)
#
# In the grids, more sizes are also larger sizes. Here we separate the number of runs from their distance to the target. The **scale-up** is the
# target's size over that of the largest run fitted.

# %%
chapter.show(figures.more_and_closer(run.results))

# %% tags=["remove-input"]
more, closer = sl4["conditions"][::2], sl4["conditions"][1::2]
single = 100 * record.results.select("one_model").table().set_index("family").filter(
    like="_are"
)
four = [*main, "OLMo"]
smallest = [
    100 * record.results.one("one_model", family=f).arrays["by_size"][0] for f in main
]
own = record.results.select("own_curve").table().set_index("family")["are"]
say(f"""
    In the recorded full study, going from three sizes to five changes the median error by
    {listed((c["estimate"] for c in more), "{:+.1f}")} points for GPT-3, OPT and Pythia. The rank
    correlations of error with scale-up are {listed((c["estimate"] for c in closer), "{:.2f}")}.
    Each family shows one half of our question clearly, and none shows both, so SL4 is
    **{sl4["verdict"]}**.

    One run of the second-largest size errs by {listed(single["one_model_are"][four])} on the
    three families and OLMo, against {listed(single["best_seen_are"][four])} for the best loss
    seen. SL5 is **{sl5["verdict"]}**. The run must be near the target: from the smallest size,
    the errors are {listed(smallest)}. And the borrowed term assumes nats per token. On the
    "Revisiting" losses, which are near 0.9, it errs by
    {single["one_model_are"]["Revisiting"]:.1f}%, against
    {single["best_seen_are"]["Revisiting"]:.1f}% for no fit.

    The nearest run of all is the target itself. Extending its own first 30% errs by
    {own["OPT"]:.1%} for OPT, but by {own["GPT-3"]:.1%} for GPT-3.
""")

# %% [markdown]
# The paper adds that, because seeds differ, several small runs are sometimes worth more than one
# large one. We have no real reruns, so we simulate. Both designs start with runs of 100M, 200M and
# 400M parameters, and predict a 12.8B model. One adds a single 3.2B run. The other spends the same
# compute on seven runs of 200M to 800M. Bands are 95% intervals.

# %%
chapter.show(figures.allocation(run.results))

# %% tags=["remove-input"]
calm, noisy = (record.results.select("allocation", offset=x) for x in (0, 0.03))
calm_wins, wins = (a.join("several_small") < a.join("one_large") for a in (calm, noisy))
say(f"""
    In the recorded full study, with offsets of 3%, the small runs win in {wins.mean():.0%} of
    {len(wins)} simulated families. So "sometimes" is fair, but they win about as often with no
    offset at all ({calm_wins.mean():.0%}). In this design, what the small runs gain by averaging
    is less than what they lose by extrapolating four times further.
""")

# %% [markdown]
# ### One run, beside Figure 6
#
# ARE depends on the unit. An error of 2% in a loss of 2.4 is an error of 5% in its perplexity,
# $e^{2.4}$. So for this table, from the recorded full study, we score OPT on perplexity again. Its figures
# then come close to the printed cells. OLMo's does not, and we have not found why. (For the 6.7B run,
# the paper's text has 8.7B and 37%. Its figure reaches 37% only with 30% to 50% of that run.)

# %%
chapter.show_table(figures.one_model_table(record.results), digits=2)

# %% [markdown]
# ### Compute-optimal sizes
#
# Two other collections, Chinchilla's and the over-trained models of Gadre and colleagues,
# have a separate model for each of many token budgets, so their final
# losses determine all five parameters. The backtest hides the models over half the largest size.
# The last two columns apply (8) to $10^{23}$ operations, in the recorded full study.

# %%
chapter.show_table(figures.final_loss_table(record.results))

# %% [markdown]
# As a check on the solver, Besiroglu and colleagues are reported, second-hand, to find
# $\alpha = 0.347$ and $\beta = 0.367$ on the Chinchilla points with the Huber loss. Note how far the
# best size moves when only the objective changes. And on the over-trained collection, where the
# best smaller model is already close to the target, the law often loses to guessing its loss.
#
# ## What differs from the paper
#
# - **A handful of families,** where the paper has more than 40. We have no real reruns of one
#   model, so its figure for seed variance is not tested. Nor are its principal components, which
#   need the whole collection.
# - **Pythia's loss** is the log of LAMBADA perplexity at nine checkpoints. The paper's own loss
#   column was not available to us.
# - **Our own questions have losses in nats.** The authors use OPT's raw perplexity, and base-2 logs
#   of others.
# - **Our solver** confines the exponents to between 0.01 and 2. It drops the token term when all
#   token counts are within 10% of each other, which is how "final losses only" is fitted. SL6
#   and SL7 use the authors' solver, as we rebuilt it.
# - **The last checkpoint is kept,** except in the paper's grids, where we follow the authors'
#   strict bound. In the fits to subsets, each curve is thinned to 60 points.
# - **The target** is the last 30% of the run, as in the authors' code and the paper's words. Its formal
#   definition reads as the last 70%.
# - **What we chose after seeing results.** We found the last-checkpoint scoring by trying six targets
#   against the printed cells. So SL6 must also pass on the stated target, as its rule first read. We
#   wrote SL7's rule after seeing the authors' figure, and a trial run of its last row.
#   We also mended our own code after SL6 had failed once, with no change to its rule: OPT's token counts
#   are rounded to whole numbers, as the authors' are, and the last checkpoint includes its ties.
# - **We read the arXiv version,** 2410.11840, and not the later one of the conference. The numbers of
#   sections and figures are the preprint's.
#
# Neither the paper's law nor ours knows about the learning-rate schedule. A checkpoint from the
# middle of a long run is not the model that a short run would end with, so treat (8) with care
# when the law was fitted to checkpoints.
#
# ## One step beyond
#
# The paper tells us how wrong laws are on average. Can a single law tell us how wrong it might be?
# The usual tool is the bootstrap: refit to many resampled copies of the data, and take the middle
# 95% of their predictions. Equation (6) says that it matters what we resample. We simulate
# families of seven runs, and count how often each kind of interval holds the true law's value for a
# model four times the largest.

# %%
chapter.show(figures.error_bars(run.results))

# %% tags=["remove-input"]
by_runs, by_rows = (
    record.results.select("error_bars", offset=0.01).join("covered").mean(axis=0)
)
bars = record.results.select("real_error_bars").table()
held = {
    k: ((bars[f"{k}_low"] <= 0) & (bars[f"{k}_high"] >= 0)).sum()
    for k in ("runs", "rows")
}
say(f"""
    In the recorded full study, an offset of just 1% between runs takes the coverage of resampled
    rows down to {by_rows:.0%}. Resampled runs cover {by_runs:.0%} of the time. On the three real
    families, the interval from runs holds the largest model's last loss for {held["runs"]} of them, and the
    interval from rows for {held["rows"]}. No resampling can see an error in the form of the law,
    which is why you should also backtest.
""")

# %% [markdown]
# ## Use it on your data
#
# You need a row for each checkpoint, with the columns `run`, `parameters`, `tokens` and `loss`.
# Counts may be written as `1.3B` or `2e10`. By default the fit drops the first 10B tokens or the
# first tenth of each run, whichever is less; `min_tokens` and `min_fraction` change that.
# Plot your curves, and cut past their bad start.
#
# Raw logs have spikes, and one spike can ruin least squares. So this fit uses the Huber loss on the
# logs, gives each run the same weight however often it was logged, and leaves out what follows a
# divergence. The column `used` of `fit.table` says which rows it kept.

# %%
from icml25.papers.scaling_laws import fit_scaling_law

if data is None:
    fit = fit_scaling_law(families.as_table(family), min_tokens=1.5e10)
else:
    fit = fit_scaling_law(data, **chapter.chosen_for(fit_scaling_law, run))
    chapter.save_your_data(fit.table, run, data)

print(f"A 70B model after 300B tokens: loss {fit.predict(70e9, 300e9):.3f}")
if fit.backtest:
    print(f"Backtest on the largest run: ARE {fit.backtest.error:.1%}")
    print(f"Guessing the best loss seen: ARE {fit.backtest.best_seen_error:.1%}")

# %% [markdown]
# Trust the law only if its backtest beats the guess. (With only three sizes, hiding one leaves two,
# so the backtest has to borrow an exponent, and `fit.backtest.borrowed` says so.)
#
# With four or more runs you can also ask for an interval on a new run's loss. It widens with the
# distance from your runs. With a range of token counts, you can ask for the best use of a budget.
# That rests on the exponents, which a good backtest does not vouch for.

# %%
from icml25 import InputError

try:
    low, high = fit.interval(70e9, 300e9)
    print(f"95% interval: {low:.2f} to {high:.2f}")
    for flops, N, D, _ in fit.compute_optimal([1e21, 1e23]).to_numpy():
        print(f"{flops:.0e} FLOPs: {N / 1e9:.0f}B parameters, {D / 1e9:.0f}B tokens")
except InputError as reason:
    print(reason)

# %% [markdown]
# From a shell, `icml25 run scaling-laws --data FILE` fits a file, and writes each row's
# prediction to `your_data.csv`. A row with a blank loss is predicted too.
#
# ## Exercises
#
# **1. Where to cut.** Our simulated runs' bad start fades over a few billion tokens. Simulate 30
# families whose runs stop at 60B tokens, and try cuts from 0 to 50B. Is later always better?

# %% jupyter={"outputs_hidden": true, "source_hidden": true} tags=["hide-cell"]
rng = np.random.default_rng(1)
copies = [
    families.simulate(sizes[:-1], 0.001, rng, warmup=1.0, checkpoints=100)
    for _ in range(30)
]
for cut in (0, 5e9, 1.5e10, 3e10, 5e10):
    refits = [fit_law(runs[(cut < runs.D) & (runs.D < 6e10)]) for runs in copies]
    error = np.median([are(f(1.28e10, 3e11), truth(1.28e10, 3e11)) for f in refits])
    print(f"Cut at {cut / 1e9:.0f}B: median ARE {error:.1%}")
chapter.say(r"""
    No. Early cuts leave some of the bad start in. It biases $\beta$ by an amount that
    depends on its shape, so keeping less of it is not always better. Late cuts remove
    the bias, but leave too short a range of $D$ to fix $\beta$.
""")

# %% [markdown]
# **2. Tokens per parameter.** Use (8) to find how the best ratio $D/N$ changes with the budget. When
# is it the same for every budget, as in the rule of thumb of 20 tokens per parameter?

# %% jupyter={"outputs_hidden": true, "source_hidden": true} tags=["hide-cell"]
flops = np.array([1e20, 1e24])
for beta in (0.35, 0.37):
    N = method.optimal_size(method.Law(1.8, 480, 1400, alpha=0.35, beta=beta), flops)
    print(f"beta = {beta}: {(flops / (6 * N**2)).round(1)} tokens per parameter")
chapter.say(r"""
    The ratio is $D/N = C/(6N^2)$, which goes as
    $C^{(\alpha - \beta)/(\alpha + \beta)}$. It is constant exactly when
    $\alpha = \beta$.
""")

# %% [markdown]
# **3. Two sizes.** Equation (4) says that two sizes cannot fix the size term. Build two laws that
# agree exactly at 100M and 400M parameters, for every $D$. How far apart are they at 70B?

# %% jupyter={"outputs_hidden": true, "source_hidden": true} tags=["hide-cell"]
seen, other_alpha = np.array([1e8, 4e8]), 0.15
A = np.diff(truth(seen, 3e11))[0] / np.diff(seen**-other_alpha)[0]
E = truth.E + truth.A / 1e8**truth.alpha - A / 1e8**other_alpha
twin = method.Law(E, A, truth.B, other_alpha, truth.beta)

laws = {"True": truth, "Twin": twin}
table = {name: f([1e8, 4e8, 7e10], 3e11) for name, f in laws.items()}
chapter.show_table(pd.DataFrame(table, index=["100M", "400M", "70B"]))
chapter.say(r"""
    Pick any $\alpha$. Then $A$ matches the gap between the two sizes, and $E$ the
    level.
""")
