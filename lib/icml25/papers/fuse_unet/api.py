"""Training on a user's images and masks, with whole subjects held out."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import torch

from icml25.data import tables
from icml25.data.checks import number, whole_number
from icml25.errors import InputError, RunError, warn
from icml25.papers.fuse_unet import folders, pixels, training
from icml25.papers.fuse_unet.folders import Collection
from icml25.papers.fuse_unet.networks import STRIDE
from icml25.papers.fuse_unet.segmenter import Design, Segmenter

LONGEST_SIDE = {2: 64, 3: 32}  # of a patch that we choose
BATCH = {2: 8, 3: 2}


def train_segmenter(
    images: Collection,
    masks: Collection,
    *,
    subjects: tables.Source | Sequence[Any] | None = None,
    held_out: float = 0.2,
    steps: int = 1000,
    rate: float = 0.01,
    patch: Sequence[int] | None = None,
    width: int = 8,
    encoder: str = "convolutional",
    decoder: str = "fuse",
    seed: int = 0,
    device: str = "auto",
    progress: bool = False,
) -> Segmenter:
    """Train a five-level network on 2D or 3D scans, and score it on held-out subjects.

    `images` and `masks` are two folders, or two lists of arrays or paths. Files are NIfTI, PNG,
    TIFF, BMP, GIF, JPEG or `.npy`. In folders they are matched by name, and a
    mask's may end in `_mask`, `_seg`, `_segmentation`, `_label` or `_gt`. An image has its mask's
    shape, with any channels last or first, or in files that end in `_0000`, `_0001` and so on. The
    masks' lowest label is the background. Masks in colour are numbered from the darkest.

    `subjects` is a table with the columns `scan` and `subject`, or for lists, a list. Without it
    each scan counts as a person of its own. The share `held_out` of the subjects is only scored.

    Each of the `steps` learns from random patches. The sides of `patch` are multiples of 16; by
    default, up to 64 in 2D and 32 in 3D. Two sides, for volumes, train a 2D network on slices
    across the first axis, which for NIfTI are sagittal. The finest level has `width` channels, up
    to 32. `encoder` is `convolutional` or `transformer`. `decoder` is `fuse`, `released` for the
    authors' code, or one of the baselines `unet` and `sum`.

    Unlike in the study, an image's wild pixels are clipped and its gaps filled before it is
    standardised, and NIfTI scans are resampled to their median voxel size. There may be 128
    labels. The scans are held in memory, at five bytes a voxel of one channel.
    """
    whole_number("steps", steps, 1, 1_000_000)
    whole_number("seed", seed, 0, 2**32 - 1)
    number("rate", rate, 0, 1)
    number("held_out", held_out, 0, 1, closed=True)
    pairs = folders.pair(images, masks)
    if tables.is_path(images) and isinstance(subjects, list | tuple | np.ndarray | pd.Series):
        raise InputError("For folders, subjects must be a table of `scan` and `subject`.")
    whose = dict(zip(pairs, folders.subjects_of(list(pairs), subjects), strict=True))
    held = _hold_out(list(whose.values()), held_out, seed)
    examples, labels, colours = folders.load(pairs)

    spacings = [example.spacing for example in examples if example.spacing is not None]
    spacing = np.median(spacings, axis=0).tolist() if spacings else None
    train = [example for example in examples if whose[example.name] not in held]
    shapes = [pixels.shape_at(e.mask.shape, e.spacing, spacing) for e in train]
    axes, channels = examples[0].mask.ndim, len(examples[0].image)
    patch = _fitting_patch(shapes) if patch is None else patch
    design = Design(
        encoder, decoder, width, patch, axes, channels, labels.tolist(), colours, spacing
    )
    segmenter, dims = Segmenter(design, seed, device), len(patch)
    seen = np.concatenate([pd.unique(example.mask.ravel()) for example in train])
    if unseen := np.delete(labels, seen).tolist():
        warn(f"Only held-out masks have the labels {unseen}, so those cannot be learned.")

    inputs, classes = [], []
    for example, shape in zip(train, shapes, strict=True):
        inputs.append(pixels.resized(example.image, shape))
        classes.append(pixels.resized(torch.from_numpy(example.mask)[None], shape)[0])
    batches = training.patches(inputs, classes, patch, BATCH[dims], seed)
    if not np.isfinite(training.fit(segmenter.network, batches, dims, steps, rate, progress)).all():
        raise RunError(f"Training diverged. Try a rate below {rate:g}.")

    columns, rows = [f"dice_{label}" for label in labels[1:]], []
    for name, image, mask, sides in (e for e in examples if whose[e.name] in held):
        found = segmenter._classes(image, sides)
        dice = [training.dice(found, mask, k) for k in range(1, len(labels))]
        rows.append([name, whose[name], *dice, np.mean(dice)])
    segmenter.scores = pd.DataFrame(rows, columns=["scan", "subject", *columns, "dice"])
    return segmenter


def _hold_out(subjects: Sequence[str], share: float, seed: int) -> set[str]:
    people = list(dict.fromkeys(subjects))
    if share == 0:
        return set()
    if len(people) < 2:
        raise InputError("There is only one subject, so none can be held out. Set held_out=0.")
    count = min(max(round(share * len(people)), 1), len(people) - 1)
    return {people[i] for i in np.random.default_rng(seed).permutation(len(people))[:count]}


def _fitting_patch(shapes: Sequence[Sequence[int]]) -> list[int]:
    usual = np.median(shapes, axis=0)
    return [min(STRIDE * int(np.ceil(side / STRIDE)), LONGEST_SIDE[len(usual)]) for side in usual]
