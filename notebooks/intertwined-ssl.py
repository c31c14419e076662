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
# # Learning what and where: intertwined features
#
# Kang-Jun Liu, Masanori Suganuma and Takayuki Okatani.
# [*Self-Supervised Learning of Intertwined Content and Positional Features for Object Detection*](https://proceedings.mlr.press/v267/liu25bo.html).
# ICML 2025, PMLR 267, pages 39552–39567.
#
# A network can learn from images that have no labels: show it two crops of one image, and ask it to
# describe both alike. That teaches *what* is there. But a detector must also say *where*, and a random
# crop scrambles where. This paper makes two small changes. A patch's position stays with it when the
# image is cropped. And the network is sometimes given a patch with no position, and must work out where
# it belongs.
#
# The copy of [the authors' repository](https://github.com/KJ-rc/IntertwinedSSL) that we saw, from May 2025, announces the code but does
# not yet hold it. So the method is rebuilt from their text. You need to know softmax,
# cross-entropy and what attention does.

# %% [markdown] tags=["install", "remove-cell"]
# *To run this notebook, install `icml25`, which is not on PyPI. The book's page "Get the code" has the command. On
# Colab, run `%pip install "icml25[models,notebooks] @ git+URL"` with the address of this notebook's repository as URL,
# and restart the session.*

# %% tags=["parameters", "remove-cell"]
profile = "full"  # or "quick"
store = None  # a folder of trials; None opens the recorded study
seeds = None  # how many seeds
settings = {}  # such as {"steps": 5000}
device = "auto"
workers = None
scheduler = None

# %%
import numpy as np
import torch

from icml25.harness import chapter, records
from icml25.papers.intertwined_ssl import data, figures, masks, method, networks
from icml25.papers.intertwined_ssl.study import STUDY
from icml25.papers.intertwined_ssl.windows import cut, place

torch.set_num_threads(1)  # these networks are too small to share out
torch.manual_seed(0)
rng = np.random.default_rng(0)
chapter.show(figures.opening(records.load_record(STUDY).results))

# %% [markdown]
# These are the first test scenes of our recorded study, mistakes and all. The clothes are from Zalando's
# Fashion-MNIST.

# %% tags=["remove-input"]
chapter.show_headline("intertwined-ssl")

# %% [markdown]
# ## The problem
#
# A **vision Transformer** (ViT) cuts an image into patches: here, 8 by 8 patches of 6 by 6 pixels. Each
# patch $x_i$ becomes a vector, called a token:
#
# $$ z_i = \underbrace{E\, x_i}_{\text{content}} + \underbrace{p_i}_{\text{position}}. \tag{1} $$
#
# The **position embedding** $p_i$ usually comes from a learned table, with one entry for each place in the
# grid. In training, every crop is stretched to fill that grid, and so every crop gets the same table. Let
# us draw the table's entries as colours, and follow one point of a scene of digits through three crops.

# %%
pool = data.compose("digits", "train", 256, seed=0).pixels  # [image, channel, y, x]
image = pool[1, 0]
windows = np.array(  # left, top, right, bottom
    [[0, 0, 0.6, 0.6], [0.3, 0.3, 1, 1], [0.9, 0, 0.3, 0.6]]
)
point = np.array([0.37, 0.38])
chapter.show(figures.crops(image, windows, point, follow=False))

# %% [markdown]
# The point has another colour each time. And the three crops, which show different parts of the scene,
# have exactly the same positions. Nothing tells the network that the second lies below the first. When we
# ask it to describe them alike, position is only a nuisance.
#
# ## The theory
#
# The paper has no theorem. The three facts below are the book's way of seeing why its design might work.
#
# ### A Transformer knows only the positions that it is told
#
# Attention compares every token with every other, and sums over them. A sum has no order. The rest of a
# layer treats each token alone. So if $\Pi$ shuffles the tokens, the whole network $f$ obeys
#
# $$ f(\Pi z) = \Pi f(z). \tag{2} $$
#
# One extra token, the **class token**, sums up the image, and no shuffle changes its output. So with
# $p_i = 0$, the network cannot tell a picture from a heap of its jigsaw pieces.

# %%
vit = networks.ViT(networks.Shape()).requires_grad_(False)
content = vit.content(torch.tensor(pool[1:2]))  # [image, patch, width]
table, order = torch.randn(64, 48), torch.randperm(64)


def same(a, b):
    return torch.allclose(a, b, atol=1e-4)


plain, shuffled = vit(content, 0), vit(content[:, order], 0)
assert same(plain[:, 1:][:, order], shuffled[:, 1:]), (
    "by (2), shuffling the tokens should shuffle the outputs"
)
for name, p in {"With no positions": 0, "With a table": table}.items():
    blind = same(vit(content, p)[:, 0], vit(content[:, order], p)[:, 0])
    print(f"{name}, the shuffle {'goes unseen' if blind else 'is seen'}")

# %% [markdown]
# So all that a ViT knows of space comes through $p_i$. Both of the paper's changes act there.
#
# ### Positions that follow the crop
#
# Replace the table by a **field** $P(u)$: a vector for every point $u$ of a square. It is kept on a grid
# of 50 by 50, and interpolated in between. Say that a crop runs from $a$ to $b$ along one axis of the
# image, and has $n$ patches. The centre of its patch $j$ lies at
#
# $$ \begin{gathered}
#    u_j = a + \frac{j + \frac12}{n}\,(b - a), \cr
#    j = 0, \dots, n - 1.
#    \end{gathered} \tag{3} $$
#
# A flipped crop simply has $b < a$. Give the patch the embedding $P(u_j)$. That depends on the point and
# not on the crop, so **a point has the same embedding in every crop**. In code, one function cuts both the
# image and the field.

# %%
field = torch.randn(1, 48, 50, 50)
corners = torch.tensor(windows, dtype=torch.float32)
first, _, flipped = cut(field, corners[None], 6, 6)[0]  # each is [width, row, column]
# The first crop's right half is the flipped crop's right half, mirrored.
assert same(first[..., 3:], flipped[..., 3:].flip(-1)), (
    "by (3), a flipped crop should have flipped positions"
)
chapter.show(figures.crops(image, windows, point, follow=True))

# %% [markdown]
# This opens a shortcut. If the sky is always at the top, the network can learn that one colour means sky,
# and never look. So in each step, the image is first shrunk until it covers a random share $s$ of the field,
# and laid at a random place $\delta$. With $|A|$ for the area of the rectangle around its crops,
#
# $$ \begin{gathered}
#    p_j = P\bigl(\sqrt{s / |A|}\; u_j + \delta\bigr), \cr
#    s = 0.2 + 0.8\, b, \qquad b \sim \mathrm{Beta}(2, 5).
#    \end{gathered} \tag{4} $$
#
# The shift is uniform over the places where the rectangle fits. Move the slider to see how much room that leaves.

# %%
chapter.show_slider(
    lambda s: figures.placements(image, s), [0.2, 0.4, 0.6, 0.8, 1.0], "s", start=0.4
)

# %% [markdown]
# All the crops of an image share $s$ and $\delta$. So the order of points from left to right is kept, and so is every ratio
# of two distances. How much is left of a point's absolute place? Let $|A| = 1$, and let $u$ be uniform from 0 to 1, with
# the variance $\frac1{12}$. Write $c = \sqrt{s}$ and $v = cu + \delta$. For any $c$, the mean of $v$ is $\frac12$, and its
# variance is $\frac1{12}(c^2 + (1 - c)^2)$. Its covariance with $u$ is $\frac1{12} c$. Average these over
# $c$, and the share of the variance of $u$ that a line through $v$ explains is
#
# $$ R^2 = \frac{(\mathbb{E}\, c)^2}{\mathbb{E}\, c^2 + \mathbb{E}\, (1 - c)^2}. \tag{5} $$

# %%
u = rng.random((200_000, 1, 4))
v = place(u, np.tile([0.0, 0, 1, 1], (len(u), 1, 1)), rng)
c = np.sqrt(0.2 + 0.8 * rng.beta(2, 5, len(u)))
formula = c.mean() ** 2 / np.mean(c**2 + (1 - c) ** 2)
assert abs(np.corrcoef(u[:, 0, 0], v[:, 0, 0])[0, 1] ** 2 - formula) < 0.005, (
    "R² should be as (5) says"
)
print(f"R² = {formula:.2f}")

# %% [markdown]
# So the paper's placement blurs the absolute place, and does not erase it.
#
# ### Masking a position
#
# A common exercise for a ViT is to hide some patches' content. Their $E x_i$ in (1) is replaced by one
# learned vector, and the network must guess what was there. The paper adds the mirror image. For a set $M$
# of patches, it keeps the content, and replaces the position by a learned vector $m$:
#
# $$ z_i = E\, x_i + m, \qquad i \in M. \tag{6} $$

# %%
hidden, lost = (shape(1, 8, 8, rng)[0] for shape in (masks.boxes, masks.crosses))
chapter.show(figures.masked(image, hidden, lost))

# %% [markdown]
# Exchange the pixels of two patches in $M$. By (6), that only exchanges their tokens. By (2), it then
# only exchanges their outputs. So **nothing but its content can tell the network where such a patch
# belongs**. To place it, the network must see that a stroke in it continues a stroke elsewhere. That is
# the sense in which content and position become intertwined.

# %%
M = torch.tensor(lost.ravel())
positions = torch.where(M[:, None], torch.randn(48), table)  # (6)
swap = torch.arange(64)
swap[M] = swap[M].flip(0)
before, after = (vit(x, positions)[:, 1:] for x in (content, content[:, swap]))
assert same(before[:, swap], after) and not same(before, after), (
    "the swap should only exchange the two outputs"
)

# %% [markdown]
# ### What is asked of the network
#
# There are no labels, so the network makes its own. This is **self-distillation**, as in the method
# DINOv2. A small head scores a token's output against $K = 256$ learned vectors, the **prototypes**. Think of
# them as classes that nobody has named. A **student** turns its scores into a distribution $q$. A
# **teacher** turns its own into a sharper one, $t$. The student learns by cross-entropy:
#
# $$ H(t, q) = -\sum_{k=1}^{K} t_k \log q_k. \tag{7} $$
#
# The teacher gets no gradient. Its weights are a moving average of the student's. It sees two large crops
# of each image, whole. The student sees the same two with masks, and eight small crops. The paper's Eq. (6) is
#
# $$ \begin{aligned}
#    L &= L_{\text{image}} + L_{\text{content}} \cr
#    &\quad + L_{\text{position}} + L_{\text{KoLeo}}.
#    \end{aligned} \tag{8} $$
#
# | Term | What it asks of the student |
# |---|---|
# | Image | That its class token match the teacher's for *another* crop, by (7) |
# | Content | That a patch with no content match the teacher's for that patch, by (7). Half of the images get this mask |
# | Position | That a patch with no position do the same. The other half get this one |
# | KoLeo | That each image's class token lie far from its nearest neighbour in the batch |
#
# There is an easy way out: give every token the same prototype. That is called **collapse**. To bar it,
# the teacher's distributions are rescaled until the batch uses every prototype equally. Dividing by
# the sums of the columns and of the rows in turn does that, and is the **Sinkhorn** iteration (Sinkhorn and
# Knopp, 1967). Now if the student
# ignores its input, its $q$ is a constant, and its mean loss is
#
# $$ -\sum_k \frac1K \log q_k \;\ge\; \log K, \tag{9} $$
#
# since the logarithm is concave. To do better, it has to look.

# %%
scores = 0.05 * torch.randn(2000, 64)
scores[:, 0] += 0.3  # nearly every token likes prototype 0 best
t = method.sinkhorn(scores, temperature=0.04)
assert t.mean(0).max() < 1.1 / 64, "the prototypes should be used about equally"

constant = torch.randn(100, 64).log_softmax(1)  # a hundred students that do not look
assert (-t.mean(0) @ constant.T).min() > np.log(64), (
    "by (9), no constant student should get under log K"
)
assert -(t * t.log()).sum(1).mean() < np.log(64) - 0.5, (
    "a student that copies the teacher should get well under log K"
)

# %% [markdown]
# ## The method
#
# `Learner` is the student or the teacher. Its `forward` is (1), with the field and the two masks. The
# second function is the loss (8).

# %%
chapter.show_source(method.Learner.forward, method.Distillation.forward)

# %% [markdown]
# Here are a few seconds of training, with 64 prototypes. The student gets well under the bound (9) on the patches that have
# lost their positions. Half of the images have that term, so we double it.

# %%
from icml25.papers.intertwined_ssl import views

config = views.Config(local_crops=2, prototypes=64)
model = method.Distillation(networks.Shape(), config, seed=0)
images = torch.tensor((pool - pool.mean()) / pool.std())
batch = images[:32], views.draw(32, 6, config, rng, "cpu")
before = 2 * model(*batch)["position"]
for _ in method.train(model, images, steps=80, seed=0):
    pass
after = 2 * model(*batch)["position"]
assert after < min(before, np.log(64)) - 0.5, (
    "training should take the loss well under log K"
)
print(f"Under the bound of {np.log(64):.2f}: {bool(after < np.log(64))}")

# %% [markdown]
# After training, we throw away the student, the heads and the masks. We cut one fixed table from the middle
# of the teacher's field, and are left with an ordinary ViT: the **backbone**.
#
# ## The reproduction
#
# The paper pretrains on ImageNet, and then fine-tunes the whole backbone as a detector on COCO. We keep that
# protocol and its arms, but can afford neither data set. Our **scenes** have up to four Fashion-MNIST items, of ten
# kinds, in 48 by 48 pixels. Each of 19 seeds pretrains on 6,144 of them, with no labels. Within a seed,
# every arm starts from the same ViT and sees the same crops.
#
# | Arm | Positions | Images with content masks | With position masks |
# |---|---|---|---|
# | Base, which is DINOv2 | A table | Half | None |
# | With the field | The field | Half | None |
# | With position masks | A table | Half | Half |
# | With both | The field | Half | Half |
# | Content masks only | The field | All | None |
# | Position masks only | The field | None | All |
#
# Then we fine-tune for twelve epochs, on the boxes of 768 scenes. From the 3 by 3 patches
# around each patch, a small head predicts a class, the offset to the object's centre, and its size.
#
# A box is a hit if it has the right class, and its intersection with a true box is at least half of their
# union (IoU 0.5). Go down the boxes from the most confident, and note the share of hits so far. The mean of
# that share, over the objects to be found, is the **average precision**, AP50. Plain AP also averages over
# stricter overlaps, up to 0.95. We take both from COCO's own tool.

# %%
run, record = chapter.open_study(
    STUDY, profile, store, seeds, settings, device, workers, scheduler
)
chapter.show(figures.detections(run.results))

# %%
chapter.show_verdicts(run, record)

# %% [markdown]
# ### The control: does pretraining help at all?
#
# The arms are ways to pretrain. If the base does not beat a ViT that was never pretrained, there is no gain to share out among them.
# A grey dot is a seed, and a line is the 95% interval of the mean.

# %%
chapter.show(figures.ablations(run.results))
chapter.show_table(figures.table(run.results), 1)

# %% tags=["remove-input"]
from icml25.harness.chapter import claim, measured, say
from icml25.papers.intertwined_ssl.experiments import BASE, BOTH, RANDOM
from icml25.papers.intertwined_ssl.study import lead

recorded = record.results
is1, is6, is7 = (claim(record, f"IS{i}") for i in (1, 6, 7))
over_content, over_position, _ = (measured(c, "+.2f") for c in is6["conditions"])
say(f"""
    In the recorded full study, the base's AP minus the random start's is {lead(recorded, BASE, RANDOM):+.2f} points: our pretraining does
    slight harm. **The control fails, so our study is no evidence for the paper or against it.**
""")

# %% [markdown]
# ### The paper's two tables (IS6 and IS7)

# %% tags=["remove-input"]
say(f"""
    Half of each mask minus content masks alone is {over_content} points, where Table 4b has +1.4. That is the paper's direction.
    But half of each may just spoil less: its AP minus the random start's is {lead(recorded, BOTH, RANDOM):+.2f}. Content masks minus position masks is
    {over_position}, against +21.7. IS6 is **{is6["verdict"]}**.

    Both additions minus the base is {lead(recorded, BOTH, BASE):+.2f}, where Table 2 has +3.5 (+2.9 with Table 1's figure for the base), and IS7 is
    **{is7["verdict"]}**.

    The field itself does what it should. Two crops agree at their shared points to {measured(is1, ".0e")}, so IS1 is **{is1["verdict"]}**.
""")

# %% [markdown]
# ### What the control needs
#
# Before recording, we tried these set-ups on a seed that is not judged.
#
# | Set-up | After fine-tuning |
# |---|---|
# | Pretraining on single items, as ImageNet has them, with two sizes of patch | No better than a random start |
# | Pretraining on scenes, with other teachers, prototypes and starts of the field | No better |
# | Ten times the steps, with the patches' features centred in each crop and at each place | No better |
# | Predicting the masked pixels, in place of a teacher | Worse |
# | The first three layers of the released `facebook/dinov2-small` | Far better than the same layers at random |
# | Those layers, after a few minutes more of our base's pretraining | About half of that lead is lost |
#
# So our detector can tell a good backbone from a random one. Our pretraining may be too short, or our small recipe may be at
# fault, and we cannot tell which. The paper's networks see 128 million images, and ours see 26 thousand. Going on from the released weights would pass the
# control, but it would rank the arms by how little they spoil. The `large` profile pretrains a ViT of 12 layers on 13 million images. It needs a
# GPU, and has not been run.
#
# ## What differs from the paper
#
# We read the paper's full text. The four terms and their weights, the separate heads, the field of 50 by 50, the placement (4), the eight small
# crops, and the shapes and shares of the masks are the paper's.
#
# | | The paper | Our `full` profile |
# |---|---|---|
# | Backbone | ViT-S, of 12 layers and width 384 | Three layers of width 48 |
# | Pretraining | 100 epochs of ImageNet-1K | 800 steps of 32 scenes |
# | Base | DINOv2, which the authors train again on ImageNet-1K | A small DINOv2: 256 prototypes, a faster teacher, heads that normalise over the batch, and no change of colour but brightness |
# | Detection | COCO's boxes and masks, by the detector ViTDet | The boxes of our scenes, by a small head of our own |
# | Also | ViT-B, other methods of pretraining, segmentation on ADE20K, and the ablations of Tables 3 and 4a | Not run |
#
# These details are **our guesses**:
#
# - **The field is learned.** It starts as plane waves, and so does the base's table.
# - **The Beta draw is stretched** to run from 0.2 to 1, which is how we read Figure 3 and Table 5.
# - **The final table** is cut from the middle of the field, at the mean $s$.
#
# ### Changed after seeing results
#
# We planned three seeds, which left the control undecided. We then raised them to 19, and fixed that number before running the rest.
#
# ## One step beyond
#
# The random placement is meant to close a shortcut. Can it open one? The image term asks the class token to be alike for the crops of one image,
# and to differ between images. But an image's crops also share their place on the field. How often does that alone tell which two crops belong together?

# %%
drawn = views.draw(32 * 100, 6, views.Config(), rng, "cpu")
centres = drawn.placed[:, :2].view(100, 32, 2, 2, 2).mean(3)  # [batch, image, crop, xy]
nearest = torch.cdist(centres[:, :, 0], centres[:, :, 1]).argmin(-1)
paired = (nearest == torch.arange(32)).float().mean()
assert paired > 2 / 32, "the place should say something of the image"
print(f"Paired by their centres alone: {paired:.0%}. By chance: {1 / 32:.0%}")

# %% [markdown]
# So a network can lower the image term a little without a look at the pixels. With the paper's far larger batches, a place names an image less well.
#
# ## Use it on your data
#
# `pretrain` takes images with no labels, grey or in colour and of any sizes, and returns a backbone.
# That is a PyTorch module, which gives a map of features for your own head.
# Leave out `steps` for a real run, and compare the result with `steps=1`. As our control shows, minutes of
# pretraining may gain you nothing.

# %%
import tempfile

from icml25.papers.intertwined_ssl import Backbone, pretrain

backbone = pretrain(pool, patch=8, steps=10)
with tempfile.TemporaryDirectory() as folder:
    backbone.save(f"{folder}/backbone.safetensors")
    backbone = Backbone.load(f"{folder}/backbone.safetensors")
print("[image, feature, row, column]:", list(backbone(pool[:5]).shape))

# %% [markdown]
# If you already have a ViT and a training loop, take only the two additions. Tell the field where each crop
# came from, and add the result to your tokens in place of your table.

# %%
from icml25.papers.intertwined_ssl import PositionField, PositionMask

follow, hide = PositionField(width=192), PositionMask(width=192)
positions = follow(windows[None], rows=14, columns=14)  # for the teacher
fewer, mask = hide(positions, rows=14, columns=14)  # for the student
print("[image, crop, patch, width]:", list(fewer.shape))
print("Masked in each crop:", mask.sum(-1)[0].tolist())

# %% [markdown]
# Each call in training draws a new scale and shift for each image. If a step needs several calls, such as one for its
# large crops and one for its small ones, give them all the same `seed`.
#
# ## Exercises
#
# **1. An area, not a length.** By (4), what share of the field's side does a whole image span, on average? What would it be if
# $b$ were taken as the side?

# %% jupyter={"outputs_hidden": true, "source_hidden": true} tags=["hide-cell"]
b = rng.beta(2, 5, 100_000)
print(f"As an area: {np.sqrt(0.2 + 0.8 * b).mean():.2f}. As a side: {b.mean():.2f}")
chapter.say("""
    As a side, images would be under half as wide. Two would seldom overlap, so a
    place would all but name its image.
""")

# %% [markdown]
# **2. A task with no answer.** Two blank patches both lose their positions. Can the student give them
# different outputs? What share of the patches in our scenes of digits are blank?

# %% jupyter={"outputs_hidden": true, "source_hidden": true} tags=["hide-cell"]
blank = pool.reshape(-1, 8, 6, 8, 6).max((2, 4)).reshape(-1, 64) == 0
unplaced = torch.where(torch.tensor(blank[1, :, None]), torch.randn(48), table)
outputs = vit(content, unplaced)[0, 1:][blank[1]]
print("All the same:", same(outputs, outputs[0]), f"  Blank: {blank.mean():.0%}")
chapter.say("""
    Their tokens are equal, so their outputs are too. On a blank background, much of the
    position term cannot be learned. Photographs have far fewer such patches.
""")

# %% [markdown]
# **3. Why a cross?** For each shape of mask, find the share of masked patches that have an unmasked
# neighbour above, below or beside them. Why might that matter more for positions than for content?

# %% jupyter={"outputs_hidden": true, "source_hidden": true} tags=["hide-cell"]
from scipy.ndimage import binary_dilation

neighbours = np.array([[[0, 1, 0], [1, 1, 1], [0, 1, 0]]])
for name, shape in masks.SHAPES.items():
    drawn = shape(2000, 14, 14, rng)
    print(f"{name}: {binary_dilation(~drawn, neighbours)[drawn].mean():.0%}")
chapter.say("""
    A jigsaw piece is placed by matching its edge to a piece that is already down. Most
    patches of a cross have one. The inside of a box has none. That reason is ours. The
    authors found crosses by experiment: they gain 0.4 points of AP in Table 4a, and
    leave no stripes in the maps of attention.
""")
